//! The `sessions` table, in order of `started_at`. Its merge joins fragments with the sessions in
//! the users' records, a partition per thread. A session expires once the watermark is more than the
//! gap past its end.
//!
//! A row's record has the start and the user as its key. An upsert's value is the index, the length
//! and the encoded [`Activity`]; a delete's is the index.

use arrow_array::ArrayRef;
use sessionize_core::codec::{self, DecodeError, Decoder};
use sessionize_core::state::Space;
use sessionize_core::time::{Span, Timestamp};
use sessionize_core::{key, parallel};
use sessionize_model::tables::TableSchema;
use sessionize_model::tables::sessions::{Keys, Rows, SCHEMA};
use sessionize_model::tables::traffic::Starts;
use sessionize_model::{Activity, Facts, Patterns};
use table_sink::Sieve;
use window_engine::{ExpiryIndex, Freed, Session, SessionChange};

use super::cuts::Cuts;
use super::deadlines::{self, Deadlines};
use super::rows::{BatchBuilder, RowWriter, Slicing};
use super::table::{
    Backfill, Context, Merged, Pending, Purge, ReadPublished, SealedDeletes, Since, Stage, Table,
};
use super::traffic::{self, SessionStarts};
use super::user_records::{self, Change, replay, windows};
use super::users;
use crate::error::Result;
use crate::fold::{self, Continued};
use crate::shuffle::Partition;
use crate::state::{Erased, Head, Store};

/// For each user, when their oldest session is sealed.
const DEADLINES: Space = Space(9);

pub(super) struct Sessions;

impl Table for Sessions {
    fn schema(&self) -> &'static TableSchema {
        &SCHEMA
    }

    fn stage(&self) -> Stage {
        Stage::Users
    }

    /// Leaves in `pending` the users that changed, and where sessions now start and no longer do.
    fn merge(&self, context: &Context<'_>, pending: &mut Pending<'_>) -> Result<Merged> {
        let threads = context.resources.threads;
        let cuts = Cuts::new(std::mem::take(&mut pending.partials.sampled_starts), threads);
        let continued = std::mem::take(&mut pending.partials.continued);
        let mut workers =
            Vec::from_iter((0..threads).map(|_| Worker::new(context, &cuts, &continued)));
        if pending.starts_sealing {
            replay(context, 0, &mut workers, |worker, change| match change {
                SessionChange::Add(session) => worker.note_deadlines(&session),
                _ => Ok(()),
            })?;
        }
        let mut fragments = std::mem::take(&mut pending.partials.fragments);
        fragments.retain(|partition| !partition.is_empty());
        parallel::map(&mut workers, fragments, Worker::merge)?;

        let mut merged = Merged::default();
        let mut due = Partition::default();
        for worker in workers {
            merged.writers.push(worker.sessions);
            merged.more_rows += worker.more_sessions;
            pending.more_visits += worker.more_visits;
            pending.more_person_visits += worker.more_person_visits;
            pending.users.writers.push(worker.users);
            pending.users.more_rows += worker.more_users;
            pending.partials.windows.append(worker.starts.finish());
            if let Some((users, windows)) = worker.deadlines {
                due.append(users.finish());
                pending.window_deadlines.append(windows.finish());
            }
        }
        deadlines::bring_forward(&ExpiryIndex::new(DEADLINES), context.store, &due)?;
        Ok(merged)
    }

    fn changes_since(&self, context: &Context<'_>, since: Since) -> Result<Vec<RowWriter>> {
        let cuts = Cuts::of_changes(context, since.revision, |change| match change {
            SessionChange::Add(session) => Some(session.span.start()),
            _ => None,
        })?;
        let is_sealed = |span| since.sealed >= Some(windows(context).sealed_at(span));
        let mut writers = user_records::row_writers(context, cuts.shards);
        replay(context, since.revision, &mut writers, |rows, change| match change {
            SessionChange::Add(session) if is_sealed(session.span) => Ok(()),
            SessionChange::Add(session) => upsert(rows, &cuts, &session),
            // Any index that the user ever had may still be in a table that lags. Its start is
            // not known any more, nor looked at: such a window does not promise exact deletes.
            SessionChange::Group { group, summary, .. } => (summary.sessions
                ..summary.most_sessions)
                .try_for_each(|index| delete(rows, group, index, summary.span.start())),
            _ => Ok(()),
        })?;
        Ok(writers)
    }

    fn upserts(&self, head: &Head) -> Result<Box<dyn BatchBuilder>> {
        Ok(Box::new(Rows::new(head.sites(), head.settings.patterns()?)))
    }

    fn deletes(&self) -> Box<dyn BatchBuilder> {
        Box::new(Keys::default())
    }

    /// The sites decide `is_external`, `source` and `channel`.
    fn is_changed_by(&self, before: &Head, after: &Head) -> bool {
        before.sites() != after.sites()
    }

    fn backfill(&self, head: &Head, _: ReadPublished<'_>) -> Result<Option<Backfill>> {
        let sites = head.sites();
        Ok(Some(Box::new(move |rows| Rows::new(sites.clone(), Patterns::default()).upgrade(rows))))
    }

    fn sealed_deletes(&self) -> SealedDeletes {
        SealedDeletes::InState
    }

    fn spaces(&self) -> &'static [Space] {
        &[user_records::SPACE, DEADLINES]
    }

    fn copy_state(&self, context: &Context<'_>, to: &Store, purge: &mut Purge) -> Result<Freed> {
        let (Purge { floor, erased, open_windows, .. }, head, windows) =
            (purge, context.head, windows(context));
        let is_sealing = head.settings.lateness().is_some() || head.watermark().is_some();
        let mut due = is_sealing.then(|| Deadlines::new(context));
        windows.copy_some(
            context.store,
            to,
            *floor,
            |user| !erased.has(Erased::User, user),
            |user, span| {
                open_windows.extend(
                    (span.start() < *floor)
                        .then(|| head.settings.window().window_of(span.start()).start()),
                );
                due.iter_mut().try_for_each(|due| due.push(user, None, windows.sealed_at(span)))
            },
        )?;
        deadlines::bring_forward(
            &ExpiryIndex::new(DEADLINES),
            to,
            &due.map(Deadlines::finish).unwrap_or_default(),
        )?;
        Ok(Freed::default())
    }

    fn expiry(&self, _: &Head, floor: Timestamp) -> Result<Option<(&'static str, i64)>> {
        Ok(Some(("ended_at", floor.micros())))
    }

    fn sieve(&self, context: &Context<'_>, since: u64) -> Result<Option<Sieve>> {
        Ok(user_records::sieve(context, since))
    }

    fn count_expired(&self, store: &Store, watermark: Timestamp) -> Result<u64> {
        Ok(ExpiryIndex::new(DEADLINES).count_due(store, watermark)?)
    }

    fn free_expired(
        &self,
        context: &Context<'_>,
        watermark: Timestamp,
        limit: usize,
    ) -> Result<Freed> {
        let index = ExpiryIndex::new(DEADLINES);
        let due = index.expire(context.store, watermark, limit)?;
        let mut next_due = index.batch(context.store)?;
        let users = due.iter().map(|entry| &entry.group);
        let freed =
            windows(context).free_sealed(context.store, users, watermark, |user, due| {
                next_due.set(user, None, due)
            })?;
        next_due.finish()?;
        Ok(freed)
    }
}

/// One thread of the merge, and what it has found changed.
struct Worker<'a> {
    context: &'a Context<'a>,
    cuts: &'a Cuts,
    continued: &'a Continued,
    sessions: RowWriter,
    users: RowWriter,
    starts: SessionStarts,
    /// Those of the users, and those of the windows in which their sessions start.
    deadlines: Option<(Deadlines, Deadlines)>,
    more_sessions: i64,
    more_visits: i64,
    more_person_visits: i64,
    more_users: i64,
}

impl<'a> Worker<'a> {
    fn new(context: &'a Context<'a>, cuts: &'a Cuts, continued: &'a Continued) -> Self {
        let eighth = context.resources.row_bytes / 8;
        let rows =
            |budget| RowWriter::new(Slicing::of_shards(cuts.shards), budget, context.temp_dir);
        Self {
            context,
            cuts,
            continued,
            sessions: rows(5 * eighth),
            users: rows(2 * eighth),
            starts: SessionStarts::new(context, eighth),
            deadlines: Deadlines::if_sealing(context).zip(Deadlines::if_sealing(context)),
            more_sessions: 0,
            more_visits: 0,
            more_person_visits: 0,
            more_users: 0,
        }
    }

    fn merge(&mut self, fragments: Partition) -> Result<()> {
        let context = self.context;
        let mut cursor = fragments.cursor()?;
        let mut batch = windows(context).batch(context.store, context.head.revision)?;
        let note = &mut |change: Change<'_>| self.note(change);
        while let Some((key, value)) = cursor.next()? {
            let (user_id, span, activity) = fold::parse_fragment(key, value)?;
            batch.push_encoded(user_id, span, activity, note)?;
        }
        batch.finish(note)?;
        self.sessions.recycle(fragments);
        Ok(())
    }

    #[inline]
    fn note(&mut self, change: Change<'_>) -> Result<()> {
        match change {
            SessionChange::Add(session) => {
                self.count(&session, false)?;
                self.note_deadlines(&session)?;
                upsert(&mut self.sessions, self.cuts, &session)
            }
            SessionChange::Retract(session) => {
                self.count(&session, true)?;
                delete(&mut self.sessions, session.group, session.index, session.span.start())
            }
            SessionChange::Group { group, span_before, summary, .. } => {
                match span_before {
                    Some(span) => users::delete(&mut self.users, group, span.end())?,
                    None => self.more_users += 1,
                }
                users::upsert(&mut self.users, self.cuts, group, summary)
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn count(&mut self, session: &Session<'_, Activity>, is_retracted: bool) -> Result<()> {
        let starts = Starts::of(session.value.counts().visit(session.span));
        let change = if is_retracted { -1 } else { 1 };
        self.more_sessions += change;
        self.more_visits += change * starts.visits.cast_signed();
        self.more_person_visits += change * starts.person_visits.cast_signed();
        if self.continued.get(session.group) == Some(&session.span.start()) {
            return Ok(());
        }
        self.starts.count(session.span.start(), starts, is_retracted)
    }

    #[inline]
    fn note_deadlines(&mut self, session: &Session<'_, Activity>) -> Result<()> {
        let Some((users, window_deadlines)) = &mut self.deadlines else { return Ok(()) };
        let sealed_at = windows(self.context).sealed_at(session.span);
        let window = self.context.head.settings.window().window_of(session.span.start());
        // Until it is sealed, the session may get another verdict, which its window must then count.
        if window.end() < sealed_at {
            traffic::keep_window(window_deadlines, window, sealed_at)?;
        }
        users.push(session.group, None, sealed_at)
    }
}

fn put_identity(rows: &mut RowWriter, user_id: &[u8], index: u64, start: Timestamp) {
    key::push_time(&mut rows.key, start);
    key::push_group(&mut rows.key, user_id);
    codec::put_small_u64s(&mut rows.value, [index]);
}

/// Reads what [`put_identity`] wrote.
#[inline]
fn identity<'k>(
    key: &'k [u8],
    value: &mut Decoder<'_>,
) -> Result<(&'k [u8], u64, Timestamp), DecodeError> {
    let (start, user) = key::split_time(key)?;
    Ok((key::split_group(user)?.0, value.u64()?, start))
}

#[inline]
fn upsert(rows: &mut RowWriter, cuts: &Cuts, session: &Session<'_, Activity>) -> Result<()> {
    put_identity(rows, session.group, session.index, session.span.start());
    codec::put_u64(&mut rows.value, session.span.micros());
    rows.upsert(cuts.slice_of(session.span.start()), session.encoded)
}

fn delete(rows: &mut RowWriter, user_id: &[u8], index: u64, start: Timestamp) -> Result<()> {
    put_identity(rows, user_id, index, start);
    rows.delete()
}

impl BatchBuilder for Keys {
    fn push(&mut self, key: &[u8], value: &[u8]) -> Result<(), DecodeError> {
        let (user_id, index, start) = identity(key, &mut Decoder::new(value))?;
        self.push(user_id, index, start);
        Ok(())
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        self.finish()
    }
}

impl BatchBuilder for Rows {
    fn push(&mut self, key: &[u8], value: &[u8]) -> Result<(), DecodeError> {
        let mut value = Decoder::new(value);
        let (user_id, index, start) = identity(key, &mut value)?;
        let end = Timestamp::from_micros(start.micros().wrapping_add_unsigned(value.u64()?));
        self.push(user_id, index, Span::new(start, end), &Facts::decode(&mut value)?);
        Ok(())
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        self.finish()
    }
}
