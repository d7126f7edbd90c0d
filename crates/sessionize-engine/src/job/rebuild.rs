//! A new state from the given sources, which replaces the old one at its first commit.

use std::path::PathBuf;

use log_source::{LogReader, Sources};

use super::notice::Notice;
use super::open::{Job, Writer};
use crate::error::{Error, Result};
use crate::output::Output;
use crate::settings::{Overrides, Resources, Rules, Settings};
use crate::state::State;
use crate::tables::tables_of;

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
        let settings = saved.unwrap_or_default().overridden_by(overrides);
        let mut state = State::create(&writer.output, settings.clone())?;
        tables_of(&state.head).try_for_each(|table| writer.publisher.check_replaceable(table))?;
        state.head.replaces_tables_at = replaces_tables.then_some(1);
        let rules = Rules::new(&settings)?;
        let job = Self { writer, state, settings, rules, is_forced };
        if !replaces_tables {
            job.catch_up()?;
        }
        Ok(job)
    }
}

/// Reads the old state's settings into `saved`, and finds its sources that are not among `given`.
fn sources_not_given(
    writer: &Writer,
    given: &Sources,
    saved: &mut Option<Settings>,
) -> Result<Vec<PathBuf>> {
    let old = State::open(&writer.output)?;
    let options = writer.source_options(&Rules::new(saved.insert(old.head.settings.clone()))?);
    Ok(LogReader::new(&old.store, given, &options).known_but_not_given()?)
}
