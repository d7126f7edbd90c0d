//! What the driver says when the job is over.

use std::path::PathBuf;

use anyhow::{Error, Result};
use serde::Deserialize;
use sessionize_engine::stages::Folded;
use sessionize_engine::{Settings, Totals};

use crate::advice;
use crate::outcome::Outcome;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DriverReport {
    counts: Folded,
    /// Nothing if no tables were published.
    totals: Option<Totals>,
    pending: u64,
    old_copies: Vec<PathBuf>,
    warnings: Vec<String>,
    failures: Vec<String>,
}

impl DriverReport {
    pub(super) fn into_outcome(self, settings: &Settings) -> Result<Outcome> {
        let (counts, hints) = self.counts.counts_and_hints(settings)?;
        let evidence = &self.counts.evidence;
        let found = Some(evidence.sites().hosts().to_vec()).filter(|hosts| !hosts.is_empty());
        let mut totals = self.totals;
        totals.iter_mut().for_each(|totals| totals.doubt = evidence.doubt());
        Ok(Outcome {
            found_sites: found.filter(|_| !settings.names_sites()),
            has_new_doubt: true,
            counts,
            hints: hints.iter().map(advice::hint).collect(),
            totals,
            pending: self.pending,
            old_copies: self.old_copies,
            warnings: self.warnings,
            failures: self.failures.into_iter().map(Error::msg).collect(),
            ..Outcome::default()
        })
    }
}
