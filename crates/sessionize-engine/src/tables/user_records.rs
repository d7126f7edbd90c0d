//! The key space behind both `sessions` and `users`. A user is one record, with totals and sessions.

use sessionize_core::state::Space;
use sessionize_core::time::Span;
use sessionize_core::{key, parallel};
use sessionize_model::{Activity, UserTotals};
use table_sink::Sieve;
use window_engine::{SessionChange, SessionWindows};

use super::published;
use super::rows::{RowWriter, Slicing};
use super::table::Context;
use crate::error::Result;
use crate::state::Erased;

pub(super) const SPACE: Space = Space(5);

pub(super) type Change<'a> = SessionChange<'a, Activity, UserTotals>;

pub(super) fn windows(context: &Context<'_>) -> SessionWindows<Activity, UserTotals> {
    SessionWindows::new(SPACE, context.head.settings.gap())
}

/// Shows each worker a share of the sessions and users that changed after revision `since`.
pub(super) fn replay<W: Send>(
    context: &Context<'_>,
    since: u64,
    workers: &mut [W],
    note: impl Fn(&mut W, Change<'_>) -> Result<()> + Sync,
) -> Result<()> {
    let count = context.resources.partitions();
    parallel::map(workers, (0..count).collect(), |worker, partition| {
        let hashes = key::partition_hashes(partition, count);
        windows(context).changes_since(context.store, since, hashes, |change| note(worker, change))
    })?;
    Ok(())
}

/// Takes out the rows of the users who were erased after revision `since`.
pub(super) fn sieve(context: &Context<'_>, since: u64) -> Option<Sieve> {
    let erased =
        Some(context.head.privacy.erased_after(Some(since))).filter(|erased| !erased.is_empty())?;
    Some(published::sieve(&["user_id"], move |rows, row| {
        erased.has(Erased::User, &rows.text(0, row))
    }))
}

/// A writer for each thread of a [`replay`].
pub(super) fn row_writers(context: &Context<'_>, shards: usize) -> Vec<RowWriter> {
    let Context { resources, temp_dir, .. } = context;
    let writer = |_| RowWriter::new(Slicing::of_shards(shards), resources.row_bytes, temp_dir);
    (0..resources.threads).map(writer).collect()
}

/// From the first hit to the last, as the users' totals tell, which never expire.
pub(crate) fn span_of_all_hits(context: &Context<'_>) -> Result<Option<Span>> {
    let mut spans = vec![None; context.resources.threads];
    replay(context, 0, &mut spans, |span: &mut Option<Span>, change| {
        if let SessionChange::Group { summary, .. } = change {
            *span = Some(span.unwrap_or(summary.span).cover(summary.span));
        }
        Ok(())
    })?;
    Ok(spans.into_iter().flatten().reduce(Span::cover))
}
