//! Folds the partials of `traffic` windows and `top` days into tumbling windows.
//! Hits are never taken back, so no window is ever removed.

use anyhow::Result;
use sessionize_core::key;
use sessionize_core::state::StateStore;
use window_engine::{Accumulator, TumblingChange, TumblingWindows};

use super::{ChangedRows, Context, Periods};
use crate::pipeline::fold::TOP_ROWS;
use crate::pipeline::shuffle::{self, Partition};
use crate::pipeline::tables::{RowWriter, TableId, top, traffic};
use crate::state::seal::Deadlines;
use crate::state::{Totals, top_days, traffic_windows};

pub(super) fn merge(
    context: &Context<'_, impl StateStore>,
    Periods { partials, mut deadlines }: Periods,
) -> Result<([ChangedRows; 2], Totals)> {
    let [windows, days]: [Partition; 2] = shuffle::gather(partials).try_into().unwrap_or_default();
    let (mut traffic_rows, mut top_rows, mut growth) =
        (context.small_rows(), context.small_rows(), Totals::default());
    let mut due = context.deadlines();

    apply(context, &traffic_windows(&context.head.settings), windows, |change| match change {
        TumblingChange::Insert(window) => {
            growth.traffic += 1;
            due.iter_mut().try_for_each(|due| due.note_window(window.span))?;
            traffic::upsert(&mut traffic_rows, &window)
        }
        TumblingChange::Update { now, .. } => {
            traffic::delete(&mut traffic_rows, now.span.start())?;
            traffic::upsert(&mut traffic_rows, &now)
        }
        _ => Ok(()),
    })?;

    apply(context, &top_days(), days, |change| {
        let (rows_before, day) = match change {
            TumblingChange::Insert(day) => (0, day),
            TumblingChange::Update { prior, now, .. } => {
                (prior.map_or(TOP_ROWS, |prior| prior.finalize().len()), now)
            }
            _ => return Ok(()),
        };
        due.iter_mut().try_for_each(|due| due.note_day(&day))?;
        top::delete(&mut top_rows, &day, 1..=rows_before)?;
        growth.top += top::upsert(&mut top_rows, &day)? as i64 - rows_before as i64;
        Ok(())
    })?;

    deadlines.extend(due);
    Deadlines::save(deadlines, context.store)?;

    let changed = [(TableId::Traffic, traffic_rows), (TableId::Top, top_rows)];
    Ok((changed.map(|(table, rows)| ChangedRows { table, writers: vec![rows] }), growth))
}

fn apply<A: Accumulator>(
    context: &Context<'_, impl StateStore>,
    windows: &TumblingWindows<A>,
    partials: Partition,
    mut note: impl FnMut(TumblingChange<'_, A>) -> Result<()>,
) -> Result<()> {
    let (mut cursor, mut batch) =
        (partials.cursor()?, windows.batch(context.store, context.head.revision)?);
    while let Some((key, encoded)) = cursor.next()? {
        let (group, time) = key::split_group(key)?;
        batch.push_encoded(group, key::split_time(time)?.0, encoded, &mut note)?;
    }
    batch.finish(&mut note)?;
    Ok(())
}

pub(super) fn traffic_since(
    context: &Context<'_, impl StateStore>,
    since: u64,
) -> Result<RowWriter> {
    let mut rows = context.small_rows();
    traffic_windows(&context.head.settings).changes_since(context.store, since, |change| {
        match change {
            TumblingChange::Update { now, .. } => traffic::upsert(&mut rows, &now),
            _ => Ok(()),
        }
    })?;
    Ok(rows)
}

pub(super) fn top_since(context: &Context<'_, impl StateStore>, since: u64) -> Result<RowWriter> {
    let mut rows = context.small_rows();
    top_days().changes_since(context.store, since, |change| {
        let TumblingChange::Update { now, .. } = change else { return Ok(()) };
        let ranks = top::upsert(&mut rows, &now)?;
        top::delete(&mut rows, &now, ranks + 1..=TOP_ROWS)
    })?;
    Ok(rows)
}

pub(super) fn stored_deadlines(
    context: &Context<'_, impl StateStore>,
) -> Result<Option<Deadlines>> {
    let Some(mut deadlines) = context.deadlines() else { return Ok(None) };
    traffic_windows(&context.head.settings).changes_since(
        context.store,
        0,
        |change| match change {
            TumblingChange::Update { now, .. } => deadlines.note_window(now.span),
            _ => Ok(()),
        },
    )?;
    top_days().changes_since(context.store, 0, |change| match change {
        TumblingChange::Update { now, .. } => deadlines.note_day(&now),
        _ => Ok(()),
    })?;
    Ok(Some(deadlines))
}
