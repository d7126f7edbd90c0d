//! Folds the partial results into state, and collects the rows that this changes.

mod periods;
mod rejects;
mod sessions;

use std::path::Path;

use anyhow::Result;
use sessionize_core::state::StateStore;

use crate::config::resources::Resources;
use crate::pipeline::fold::Partials;
use crate::pipeline::shuffle::ShuffleWriter;
use crate::pipeline::source::Positions;
use crate::pipeline::tables::{RowWriter, Slicing, TableId};
use crate::state::Head;
use crate::state::seal::Deadlines;

/// A table's changes, as the threads found them.
pub(crate) struct ChangedRows {
    pub table: TableId,
    pub writers: Vec<RowWriter>,
}

/// What the users' merge leaves for [`merge_periods`].
pub(crate) struct Periods {
    partials: Vec<ShuffleWriter>,
    deadlines: Vec<Deadlines>,
}

/// What every part of the merge works with.
struct Context<'a, S> {
    store: &'a S,
    head: &'a Head,
    resources: &'a Resources,
    scratch: &'a Path,
}

impl<S> Context<'_, S> {
    /// For a table that one thread fills.
    fn small_rows(&self) -> RowWriter {
        RowWriter::new(Slicing::WHOLE, self.resources.fragment_bytes / 4, self.scratch)
    }

    fn deadlines(&self) -> Option<Deadlines> {
        Deadlines::new(&self.head.settings, self.resources.row_bytes / 8, self.scratch)
    }
}

impl Periods {
    /// For partials that other processes gave up with [`into_partials`](Self::into_partials).
    pub(crate) fn from_partials(partials: Vec<ShuffleWriter>) -> Self {
        Self { partials, deadlines: Vec::new() }
    }

    pub(crate) fn into_partials(self) -> Vec<ShuffleWriter> {
        self.partials
    }

    /// Gives deadlines to the state that was stored without `--lateness`.
    pub(crate) fn add_stored_deadlines(
        &mut self,
        store: &impl StateStore,
        head: &Head,
        resources: &Resources,
        scratch: &Path,
    ) -> Result<()> {
        let context = Context { store, head, resources, scratch };
        self.deadlines.extend(sessions::stored_deadlines(&context)?);
        self.deadlines.extend(periods::stored_deadlines(&context)?);
        Ok(())
    }
}

/// Stages the users, sessions and rejects of revision `next`, and brings its totals up to date.
pub(crate) fn merge_users(
    store: &impl StateStore,
    next: &mut Head,
    partials: Partials,
    positions: &Positions,
    resources: &Resources,
    scratch: &Path,
) -> Result<(Vec<ChangedRows>, Periods)> {
    let (context, mut periods) = (
        Context { store, head: next, resources, scratch },
        Periods { partials: partials.periods, deadlines: Vec::new() },
    );
    let (rejects, new_rejects) = rejects::merge(&context, partials.rejects, positions)?;
    let ([sessions, users], growth) =
        sessions::merge(&context, partials.fragments, partials.sampled_starts, &mut periods)?;
    next.totals.add(growth);
    next.totals.rejects += new_rejects;
    Ok((vec![sessions, users, rejects], periods))
}

/// The same for `traffic` and `top`. It takes one thread, and so runs while the others encode rows.
pub(crate) fn merge_periods(
    store: &impl StateStore,
    next: &mut Head,
    periods: Periods,
    resources: &Resources,
    scratch: &Path,
) -> Result<Vec<ChangedRows>> {
    let (changed, growth) =
        periods::merge(&Context { store, head: next, resources, scratch }, periods)?;
    next.totals.add(growth);
    Ok(changed.into())
}

/// Derives from the state what has changed in a table after revision `since`.
pub(crate) fn changed_since(
    store: &impl StateStore,
    head: &Head,
    table: TableId,
    since: u64,
    resources: &Resources,
    scratch: &Path,
) -> Result<ChangedRows> {
    let context = Context { store, head, resources, scratch };
    let writers = match table {
        TableId::Sessions => sessions::sessions_since(&context, since)?,
        TableId::Users => sessions::users_since(&context, since)?,
        TableId::Rejects => vec![rejects::since(&context, since)?],
        TableId::Traffic => vec![periods::traffic_since(&context, since)?],
        TableId::Top => vec![periods::top_since(&context, since)?],
    };
    Ok(ChangedRows { table, writers })
}
