//! What an output holds, and how far behind its copies are.

use std::path::PathBuf;

use serde::Serialize;
use table_sink::{Cursor, Delivery};

use super::commit::Commit;
use crate::deliver::PARQUET;
use crate::error::Result;
use crate::output::Output;
use crate::reap::{self, Audit};
use crate::state::{SOURCE_SPACES, State};
use crate::tables::tables_of;

/// An output at one moment.
#[derive(Debug)]
#[non_exhaustive]
pub struct Status {
    /// The last commit.
    pub commit: Commit,
    /// Each table.
    pub tables: Vec<TableStatus>,
    /// The mirrors that were ever given to a run.
    pub mirrors: Vec<MirrorLag>,
    /// The reaper's last cycle of each bucket.
    pub audits: Vec<Audit>,
    /// The sources that have been counted.
    pub sources: Vec<SourceStatus>,
}

/// One table of a [`Status`].
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct TableStatus {
    /// Its name.
    pub name: &'static str,
    /// Its rows as of the last commit.
    pub rows: u64,
    /// How many commits its files lack.
    pub commits_behind: u64,
    /// When it was turned on or lost rows, if it lacks the lines that were read before.
    pub since: Option<String>,
}

/// One mirror of a [`Status`].
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct MirrorLag {
    /// The mirror, without a password.
    pub destination: String,
    /// How many commits the table that lags most lacks. Nothing if it holds another history.
    pub commits_behind: Option<u64>,
    /// Whether it has never acknowledged a table.
    pub is_empty: bool,
}

/// One source of a [`Status`].
#[derive(Debug)]
#[non_exhaustive]
pub struct SourceStatus {
    /// Its `source_id` in the tables.
    pub id: u64,
    /// Where it was last seen.
    pub path: PathBuf,
    /// The lines that have been counted.
    pub lines: u64,
    /// Their length, decompressed.
    pub bytes: u64,
}

impl Status {
    /// This takes no lock and changes nothing, so it works while another process writes.
    pub fn read(output: &Output) -> Result<Self> {
        let delivery = Delivery::open(&output.cursor_dir())?;
        // They are read before the state, so that a writer cannot move them past it.
        let cursors = delivery.cursors()?;
        let state = State::open_read_only(output)?;
        let commit = Commit::of(&state.head);
        let table = |name| {
            let commits_behind =
                commit.revision.saturating_sub(delivery.cursor(PARQUET, name)?.number);
            let since = state.head.table(name).whole_since.map(jiff::Timestamp::from_second);
            let since = since.and_then(Result::ok).map(|since| since.to_string());
            Ok(TableStatus { name, rows: commit.totals.rows(name), commits_behind, since })
        };
        let known = log_source::known_sources(&state.store, SOURCE_SPACES)?;
        let sources = known.iter().map(|(id, known)| SourceStatus {
            id: *id,
            path: known.last_path().into(),
            lines: known.lines(),
            bytes: known.bytes(),
        });
        Ok(Self {
            tables: commit.totals.tables().map(table).collect::<Result<_>>()?,
            mirrors: mirror_lags(&state, cursors)?,
            audits: reap::last_audits(output),
            sources: sources.collect(),
            commit,
        })
    }
}

/// Every file that the output's runs have met, and what became of it. This takes no lock.
pub fn files_met(output: &Output) -> Result<Vec<log_source::FileMet>> {
    Ok(log_source::files_met(&State::open_read_only(output)?.store, SOURCE_SPACES)?)
}

fn mirror_lags(state: &State, mut cursors: Vec<Cursor>) -> Result<Vec<MirrorLag>> {
    let mut lags = Vec::new();
    cursors.retain(|cursor| {
        cursor.destination != PARQUET && tables_of(&state.head).any(|it| it.name() == cursor.table)
    });
    for cursors in cursors.chunk_by(|a, b| a.destination == b.destination) {
        let (revision, mut is_ours) = (state.head.revision, true);
        let mut oldest = revision;
        for cursor in cursors {
            is_ours &= state.has_made(cursor.snapshot)?;
            oldest = oldest.min(cursor.snapshot.number);
        }
        let destination = cursors[0].destination.clone();
        let is_empty = cursors.iter().all(|cursor| cursor.snapshot.number == 0);
        lags.push(MirrorLag {
            destination,
            is_empty,
            commits_behind: is_ours.then(|| revision - oldest),
        });
    }
    Ok(lags)
}
