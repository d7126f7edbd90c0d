//! What came of a pass or a Spark job, in words.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Error, Result};
use log_source::{Sources, Warning};
use sessionize_engine::{Doubt, Job, LineCounts, Totals};

use crate::{advice, console};

#[derive(Default)]
pub(crate) struct Outcome {
    pub counts: LineCounts,
    /// Last lines that wait for their line end.
    pub pending: u64,
    /// Sources that are only the beginning of a known one.
    pub old_copies: Vec<PathBuf>,
    pub hints: Vec<String>,
    pub warnings: Vec<String>,
    pub failures: Vec<Error>,
    /// Whether a file was met that cannot be read as an access log.
    pub has_unread_files: bool,
    /// Whether the sources gave a warning for the first time.
    pub has_news: bool,
    /// Nothing if there are no tables, because there was no log to make them from.
    pub totals: Option<Totals>,
    /// The site's own hosts as the log shows them, if they have changed.
    pub found_sites: Option<Vec<String>>,
    /// Whether the doubt about the totals is another than before.
    pub has_new_doubt: bool,
    /// How long it took to merge, commit and publish, if any table changed.
    pub commit_time: Option<Duration>,
}

impl Outcome {
    /// Makes a pass. If `is_quiet`, it drops the warnings that an earlier run gave too, so that cron
    /// mails each once, unless they are the reasons for a failure.
    pub(crate) fn of_pass(job: &mut Job, sources: &Sources, is_quiet: bool) -> Result<Self> {
        let pass = job.pass(sources)?;
        let read = pass.sources;
        let is_unread = |warning: &Warning| matches!(warning, Warning::NotALog { .. });
        let has_unread_files = read.warnings.iter().chain(&read.reminders).any(is_unread);
        let reminders = read.reminders.iter().filter(|_| !is_quiet || read.logs == 0);
        let mut warnings = Vec::from_iter(read.warnings.iter().map(Warning::to_string));
        warnings.extend(advice::sort_out(job.take_notices()));
        let has_news = !warnings.is_empty();
        warnings.extend(reminders.map(Warning::to_string));
        Ok(Self {
            has_unread_files,
            counts: pass.counts,
            pending: read.pending,
            old_copies: read.old_copies,
            hints: pass.hints.iter().map(advice::hint).collect(),
            warnings,
            failures: read.failures.into_iter().map(Error::new).collect(),
            has_news,
            totals: pass.totals,
            found_sites: pass.found_sites,
            has_new_doubt: pass.has_new_doubt,
            commit_time: pass.commit_time,
        })
    }

    /// Says once that the visitors cannot be known, for a command that prints no summary.
    pub(crate) fn warn_of_proxies(&self) {
        let doubt = self.totals.as_ref().and_then(|totals| totals.doubt);
        if self.has_new_doubt && doubt == Some(Doubt::ClientsAreProxies) {
            console::warn(advice::doubt(Doubt::ClientsAreProxies));
        }
    }
}
