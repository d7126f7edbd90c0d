//! Joins fragments with stored sessions, a partition per thread.

use anyhow::Result;
use sessionize_core::key;
use sessionize_core::state::StateStore;
use sessionize_core::time::Timestamp;
use window_engine::{Session, SessionChange, SessionWindows};

use super::{ChangedRows, Context, Periods};
use crate::pipeline::fold::{self, Activity, SAMPLE_EVERY, SessionStarts, UserTotals};
use crate::pipeline::shuffle::Partition;
use crate::pipeline::tables::sessions::Cuts;
use crate::pipeline::tables::{RowWriter, Slicing, TableId, sessions, users};
use crate::state::seal::Deadlines;
use crate::state::{self, Totals};
use crate::system::parallel;

type Change<'a> = SessionChange<'a, Activity, UserTotals>;

fn windows(context: &Context<'_, impl StateStore>) -> SessionWindows<Activity, UserTotals> {
    state::session_windows(&context.head.settings)
}

/// What one thread found changed.
struct Found {
    sessions: RowWriter,
    users: RowWriter,
    starts: SessionStarts,
    deadlines: Option<Deadlines>,
    growth: Totals,
}

impl Found {
    #[inline]
    fn count(&mut self, session: &Session<'_, Activity>, change: i64) -> Result<()> {
        let is_visit = session.value.counts().pageviews > 0;
        self.growth.sessions += change;
        self.growth.visits += change * i64::from(is_visit);
        self.starts.count(session.span.start(), change, is_visit)
    }

    #[inline]
    fn note(&mut self, cuts: &Cuts, change: Change<'_>) -> Result<()> {
        match change {
            SessionChange::Add(session) => {
                self.count(&session, 1)?;
                self.deadlines.iter_mut().try_for_each(|due| due.note_session(&session))?;
                sessions::upsert(&mut self.sessions, cuts, &session)
            }
            SessionChange::Retract(session) => {
                self.count(&session, -1)?;
                sessions::delete(
                    &mut self.sessions,
                    session.group,
                    session.index,
                    session.span.start(),
                )
            }
            SessionChange::Group { group, is_new, summary, .. } => {
                if is_new {
                    self.growth.users += 1;
                } else {
                    users::delete(&mut self.users, group)?;
                }
                users::upsert(&mut self.users, group, summary)
            }
            _ => Ok(()),
        }
    }
}

/// Returns the changes to `sessions` and `users`, and how much the tables grew. Adds to `periods`
/// where sessions now start, and no longer do.
pub(super) fn merge(
    context: &Context<'_, impl StateStore>,
    mut fragments: Vec<Partition>,
    sampled_starts: Vec<Timestamp>,
    periods: &mut Periods,
) -> Result<([ChangedRows; 2], Totals)> {
    let cuts = Cuts::new(sampled_starts, context.resources.threads);
    let eighth = context.resources.row_bytes / 8;
    let mut found = Vec::from_iter((0..context.resources.threads).map(|_| Found {
        sessions: RowWriter::new(Slicing::of_shards(cuts.shards), 5 * eighth, context.scratch),
        users: RowWriter::new(
            Slicing::of_shards(cuts.shards.div_ceil(2)),
            2 * eighth,
            context.scratch,
        ),
        starts: SessionStarts::new(&context.head.settings, eighth, context.scratch),
        deadlines: context.deadlines(),
        growth: Totals::default(),
    }));
    fragments.retain(|partition| !partition.is_empty());
    parallel::map(&mut found, fragments, |found, partition| {
        let mut note = |change: Change<'_>| found.note(&cuts, change);
        let (mut cursor, mut batch) =
            (partition.cursor()?, windows(context).batch(context.store, context.head.revision)?);
        while let Some((key, value)) = cursor.next()? {
            let (user_id, span, activity) = fold::parse_fragment(key, value)?;
            batch.push_encoded(user_id, span, activity, &mut note)?;
        }
        batch.finish(&mut note)?;
        found.sessions.recycle(partition);
        Ok(())
    })?;

    let (mut sessions, mut users, mut growth) = (Vec::new(), Vec::new(), Totals::default());
    for found in found {
        sessions.push(found.sessions);
        users.push(found.users);
        periods.partials.push(found.starts.finish());
        periods.deadlines.extend(found.deadlines);
        growth.add(found.growth);
    }
    let changed = [(TableId::Sessions, sessions), (TableId::Users, users)];
    Ok((changed.map(|(table, writers)| ChangedRows { table, writers }), growth))
}

/// Shows each worker a share of what changed after `since`.
fn replay<W: Send>(
    context: &Context<'_, impl StateStore>,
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

fn row_writers(context: &Context<'_, impl StateStore>, shards: usize) -> Vec<RowWriter> {
    let resources = context.resources;
    (0..resources.threads)
        .map(|_| RowWriter::new(Slicing::of_shards(shards), resources.row_bytes, context.scratch))
        .collect()
}

pub(super) fn sessions_since(
    context: &Context<'_, impl StateStore>,
    since: u64,
) -> Result<Vec<RowWriter>> {
    let site_changed_at = context.head.all_sessions_changed_at;
    let rows_since = if since < site_changed_at { 0 } else { since };
    // Of the sessions that the last commit's `--site` reaches, the sealed ones stay as they are.
    let sealed = context.head.sealed_before_site_change.filter(|_| since + 1 == site_changed_at);
    let is_sealed = |span| sealed >= Some(windows(context).sealed_at(span).micros());
    let mut samples = vec![(0usize, Vec::new()); context.resources.threads];
    replay(context, rows_since, &mut samples, |(count, starts), change| {
        if let SessionChange::Add(session) = change {
            starts.extend(count.is_multiple_of(SAMPLE_EVERY).then(|| session.span.start()));
            *count += 1;
        }
        Ok(())
    })?;
    let starts = samples.into_iter().flat_map(|(_, starts)| starts).collect();
    let cuts = Cuts::new(starts, context.resources.threads);

    let mut writers = row_writers(context, cuts.shards);
    replay(context, rows_since, &mut writers, |rows, change| match change {
        SessionChange::Add(session) if is_sealed(session.span) => Ok(()),
        SessionChange::Add(session) => sessions::upsert(rows, &cuts, &session),
        // Any index that the user ever had may still be in a table that lags. Its start is
        // not known any more, nor looked at: such a window does not promise exact deletes.
        SessionChange::Group { group, summary, .. } => (summary.sessions..summary.most_sessions)
            .try_for_each(|index| sessions::delete(rows, group, index, summary.span.start())),
        _ => Ok(()),
    })?;
    Ok(writers)
}

pub(super) fn users_since(
    context: &Context<'_, impl StateStore>,
    since: u64,
) -> Result<Vec<RowWriter>> {
    let mut writers = row_writers(context, context.resources.partitions());
    replay(context, since, &mut writers, |rows, change| match change {
        SessionChange::Group { group, summary, .. } => users::upsert(rows, group, summary),
        _ => Ok(()),
    })?;
    Ok(writers)
}

pub(super) fn stored_deadlines(context: &Context<'_, impl StateStore>) -> Result<Vec<Deadlines>> {
    let mut all =
        Vec::from_iter((0..context.resources.threads).filter_map(|_| context.deadlines()));
    replay(context, 0, &mut all, |deadlines, change| match change {
        SessionChange::Add(session) => deadlines.note_session(&session),
        _ => Ok(()),
    })?;
    Ok(all)
}
