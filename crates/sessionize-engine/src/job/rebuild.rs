//! A new state from the given sources, which replaces the old one at its first commit.

use std::path::PathBuf;

use log_source::{LogReader, Sources};

use super::notice::Notice;
use super::open::{Job, Writer};
use super::retention::cutoff_now;
use crate::error::{Error, Result};
use crate::output::Output;
use crate::settings::{Overrides, Resources, Rules};
use crate::state::{Head, Promises, Scrub, State};
use crate::tables::{SESSIONS, TRAFFIC, tables_of};

impl Job {
    /// Opens the output to start afresh from `sources`, which the first pass must be given. Any setting
    /// may change. Unless forced, it refuses if that might lose lines that the old tables hold.
    pub fn rebuild(
        output: Output,
        overrides: &Overrides,
        resources: Resources,
        sources: &Sources,
        is_forced: bool,
    ) -> Result<Self> {
        let mut writer = Writer::new(output, resources)?;
        let replaces_tables = writer.output.has_state() || writer.has_tables().unwrap_or(true);
        let mut saved = None;
        if replaces_tables {
            match sources_not_given(&writer, sources, &mut saved) {
                Ok(lost) if lost.is_empty() => {}
                Ok(lost) if is_forced => writer.notices.push(Notice::SourcesDropped(lost)),
                Ok(lost) => return Err(Error::SourcesNotGiven(lost)),
                Err(_) if is_forced => {}
                Err(error) => return Err(Error::UnknownLoss(Box::new(error))),
            }
            writer.notices.extend(saved.is_none().then_some(Notice::SettingsLost));
        }
        // What stays of expired lines, and what a shorter keep would delete, needs force here too.
        if let Some(old) = saved.as_ref().filter(|_| !is_forced)
            && let Some((cutoff, hits)) = cutoff_now(&old.settings.overridden_by(overrides))
                .max(old.privacy.cutoff)
                .zip(old.span())
            && hits.start().micros() < cutoff
        {
            let rows =
                [SESSIONS, TRAFFIC].map(|it| (it.name(), old.table(it.name()).rows.unsigned_abs()));
            return Err(Error::WouldDelete {
                cause: "a rebuild skips the lines that are too old to keep, and so in part".into(),
                rows: rows.into(),
            });
        }
        let (before, mut privacy) = match saved {
            Some(old) => (old.settings, old.privacy.for_rebuild()),
            None => Promises::read(&writer.output)
                .map(|promises| (promises.settings(), promises.privacy))?,
        };
        if is_forced
            && !privacy.erasures.iter().any(|erasure| erasure.is_keyed)
            && overrides.has("anonymize")
        {
            privacy.key_check = None;
        }
        let settings = before.overridden_by(overrides);
        let mut state = State::create(&writer.output, settings.clone(), privacy)?;
        state.head.scrub = (settings.anonymize && !before.anonymize).then_some(Scrub::Everything);
        tables_of(&state.head).try_for_each(|table| writer.publisher.check_replaceable(table))?;
        state.head.replaces_tables_at = replaces_tables.then_some(1);
        let rules = Rules::new(&settings)?;
        let mut job = Self { writer, state, settings, rules, forced_at: None };
        if is_forced {
            job.force();
        }
        if !replaces_tables {
            job.catch_up()?;
        }
        Ok(job)
    }
}

/// Reads the old state's head into `saved`, and finds its sources that are not among `given`.
fn sources_not_given(
    writer: &Writer,
    given: &Sources,
    saved: &mut Option<Head>,
) -> Result<Vec<PathBuf>> {
    let old = State::open(&writer.output)?;
    let options = writer.source_options(&Rules::new(&saved.insert(old.head.clone()).settings)?);
    Ok(LogReader::new(&old.store, given, &options).known_but_not_given()?)
}
