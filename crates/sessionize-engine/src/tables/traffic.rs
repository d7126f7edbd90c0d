//! The `traffic` table. Hits are never taken back, so no window is ever removed.
//!
//! A row's record has the window's start as its key, and its end and its encoded [`Figures`] as an
//! upsert's value. A window expires once the watermark is past its end, and has sealed each session
//! that starts in it.

use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use sessionize_core::codec::{self, Codec, DecodeError, Decoder};
use sessionize_core::key;
use sessionize_core::state::Space;
use sessionize_core::time::{Span, Timestamp, Width};
use sessionize_model::tables::TableSchema;
use sessionize_model::tables::traffic::{
    Figures, Keys, SCHEMA, Starts, Traffic, Values, with_visits,
};
use table_sink::Sieve;
use window_engine::{
    Accumulator, Freed, HighWaterMarks, Retractable, TumblingChange, TumblingWindows, Window,
};

use super::deadlines::{self, Deadlines};
use super::rows::{BatchBuilder, KeysThen, RowWriter};
use super::table::{Backfill, Context, Merged, Pending, Purge, ReadPublished, Since, Stage, Table};
use super::{SESSIONS, published, recount};
use crate::error::{Error, Result};
use crate::fold::{PeriodRecords, parse_period_key};
use crate::shuffle::Partition;
use crate::state::{Head, Store};

const SPACE: Space = Space(7);
/// For each window, the last instant at which a line can change it.
const DEADLINES: Space = Space(10);

/// The key suffixes of the partials of session starts; those of hits have none. Retractions sort
/// last, so that a window whose state has expired holds what is taken out of it.
const ADDED: &[u8] = &[0];
const RETRACTED: &[u8] = &[1];

pub(super) struct TrafficTable;

/// A window as the merge sees it: hits come as partials, and session starts as events, which can be
/// retracted.
#[derive(Default)]
struct StoredTraffic(Traffic);

impl Accumulator for StoredTraffic {
    type Input<'a> = Starts;
    type Output<'a> = Figures;

    fn add(&mut self, starts: Starts) {
        self.0.starts.add(starts);
    }

    fn merge(&mut self, other: &Self) {
        self.0.merge(&other.0);
    }

    fn finalize(&self) -> Figures {
        self.0.finalize()
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Retractable for StoredTraffic {
    fn remove(&mut self, starts: Starts) {
        self.0.starts.remove(starts);
    }

    fn unmerge(&mut self, _: &Self) {
        unreachable!("partials of hits are never retracted, as their sketches cannot be")
    }
}

impl Codec for StoredTraffic {
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        self.0.decode(input)
    }
}

fn windows(context: &Context<'_>) -> TumblingWindows<StoredTraffic> {
    TumblingWindows::new(SPACE, context.head.settings.window())
}

/// Shows `visit` the stored windows that changed after revision `since`.
fn replay(
    context: &Context<'_>,
    since: u64,
    mut visit: impl FnMut(Window<'_, StoredTraffic>) -> Result<()>,
) -> Result<()> {
    windows(context).changes_since(context.store, since, |change| match change {
        TumblingChange::Update { now, .. } => visit(now),
        _ => Ok(()),
    })
}

impl Table for TrafficTable {
    fn schema(&self) -> &'static TableSchema {
        &SCHEMA
    }

    fn stage(&self) -> Stage {
        Stage::Periods
    }

    fn merge(&self, context: &Context<'_>, pending: &mut Pending<'_>) -> Result<Merged> {
        let mut rows = context.small_rows();
        let mut more_rows = 0;
        let mut due = Deadlines::if_sealing(context);
        let mut keep = |window: Span| {
            due.iter_mut().try_for_each(|due| keep_window(due, window, window.end()))
        };
        if pending.starts_sealing {
            replay(context, 0, |window| keep(window.span))?;
        }
        let note = &mut |change: TumblingChange<'_, StoredTraffic>| match change {
            TumblingChange::Insert(window) => {
                more_rows += 1;
                keep(window.span)?;
                upsert(&mut rows, &window)
            }
            TumblingChange::Update { now, .. } => {
                key::push_time(&mut rows.key, now.span.start());
                rows.delete()?;
                upsert(&mut rows, &now)
            }
            _ => Err(Error::Bug("a traffic window lost its hits".into())),
        };

        let partials = std::mem::take(&mut pending.partials.windows);
        let mut cursor = partials.cursor()?;
        let mut batch = windows(context).batch(context.store, context.head.revision)?;
        while let Some((key, encoded)) = cursor.next()? {
            let (group, start, suffix) = parse_period_key(key)?;
            let starts = || {
                let mut starts = Starts::default();
                starts.decode(&mut Decoder::new(encoded)).map(|()| starts)
            };
            match suffix {
                ADDED => batch.add(group, start, starts()?, note)?,
                RETRACTED => batch.remove(group, start, starts()?, note)?,
                _ => batch.push_encoded(group, start, encoded, note)?,
            }
        }
        batch.finish(note)?;

        let mut all_due = std::mem::take(&mut pending.window_deadlines);
        all_due.append(due.map(Deadlines::finish).unwrap_or_default());
        deadlines::put_off(&HighWaterMarks::new(DEADLINES), context.store, &all_due)?;
        Ok(Merged { writers: vec![rows], more_rows, incoming: None })
    }

    fn changes_since(&self, context: &Context<'_>, since: Since) -> Result<Vec<RowWriter>> {
        let mut rows = context.small_rows();
        replay(context, since.revision, |window| upsert(&mut rows, &window))?;
        Ok(vec![rows])
    }

    fn upserts(&self, _: &Head) -> Result<Box<dyn BatchBuilder>> {
        Ok(Box::new(KeysThen::<Keys, Values>::default()))
    }

    fn deletes(&self) -> Box<dyn BatchBuilder> {
        Box::new(Keys::default())
    }

    fn backfill(&self, head: &Head, read: ReadPublished<'_>) -> Result<Option<Backfill>> {
        let starts = recount::starts_by_window(&read(SESSIONS)?, &head.settings, |_| Ok(()))?;
        Ok(Some(Box::new(move |rows| with_visits(rows, &starts))))
    }

    fn spaces(&self) -> &'static [Space] {
        &[SPACE]
    }

    /// The rows stay, but not the hashes by which a visitor could be told.
    fn copy_state(&self, context: &Context<'_>, to: &Store, purge: &mut Purge) -> Result<Freed> {
        Ok(windows(context).copy_some(context.store, to, |_, window, traffic| {
            let is_expired = window.end() <= purge.floor;
            traffic.0.map_visitors(|hash| {
                if is_expired || purge.user_hashes.contains(&hash) { rand::random() } else { hash }
            });
            !is_expired || purge.open_windows.contains(&window.start())
        })?)
    }

    /// A recompute keeps the rows whose hits have expired, and makes the others anew.
    fn sieve(&self, context: &Context<'_>, since: u64) -> Result<Option<Sieve>> {
        let cleared =
            context.head.table(self.name()).cleared_from.filter(|(revision, _)| *revision > since);
        Ok(cleared.map(|(_, from)| {
            published::sieve(&["window_start"], move |rows, row| rows.number(0, row) >= from)
        }))
    }

    fn count_expired(&self, store: &Store, watermark: Timestamp) -> Result<u64> {
        Ok(HighWaterMarks::new(DEADLINES).count_below(store, watermark)?)
    }

    fn free_expired(
        &self,
        context: &Context<'_>,
        watermark: Timestamp,
        limit: usize,
    ) -> Result<Freed> {
        let starts = HighWaterMarks::new(DEADLINES).sweep(context.store, watermark, limit)?;
        let window = |start: &Vec<u8>| Decoder::new(start).time().map(|start| ("", start));
        let due: Vec<_> = starts.iter().map(window).collect::<Result<_, _>>()?;
        Ok(windows(context).forget(context.store, due)?)
    }
}

/// Leaves in `pending` what gives each stored window the starts that `right` has for it.
pub(super) fn correct_starts(
    context: &Context<'_>,
    right: &BTreeMap<i64, Starts>,
    pending: &mut Pending<'_>,
) -> Result<()> {
    let mut changes = SessionStarts::new(context, context.resources.row_bytes);
    replay(context, 0, |window| {
        let start = window.span.start();
        changes.count(start, right.get(&start.micros()).copied().unwrap_or_default(), false)?;
        changes.count(start, window.value.0.starts, true)
    })?;
    pending.partials.windows.append(changes.finish());
    Ok(())
}

/// Keeps a window's state for as long as the watermark is before `until`.
pub(super) fn keep_window(due: &mut Deadlines, window: Span, until: Timestamp) -> Result<()> {
    let last_instant = Timestamp::from_micros(until.micros() - 1);
    due.push(&window.start().micros().to_le_bytes(), None, last_instant)
}

fn upsert(rows: &mut RowWriter, window: &Window<'_, StoredTraffic>) -> Result<()> {
    key::push_time(&mut rows.key, window.span.start());
    codec::put_time(&mut rows.value, window.span.end());
    window.value.finalize().encode(&mut rows.value);
    rows.upsert(0, &[])
}

impl BatchBuilder for Keys {
    fn push(&mut self, key: &[u8], _: &[u8]) -> Result<(), DecodeError> {
        key::split_time(key).map(|(start, _)| self.push(start))
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        self.finish()
    }
}

impl BatchBuilder for Values {
    fn push(&mut self, _: &[u8], value: &[u8]) -> Result<(), DecodeError> {
        let (mut value, mut figures) = (Decoder::new(value), Figures::default());
        let end = value.time()?;
        figures.decode(&mut value).map(|()| self.push(end, &figures))
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        self.finish()
    }
}

/// One thread's sessions that now start in each window, and those that no longer do.
pub(super) struct SessionStarts {
    width: Width,
    /// Sessions come by user, so their windows come at random: small entries stay in the cache.
    windows: foldhash::HashMap<(Timestamp, IsRetracted), Starts>,
    /// Changes wait here, so that their look-ups miss the cache together.
    waiting: Vec<((Timestamp, IsRetracted), Starts)>,
    most_windows: usize,
    records: PeriodRecords,
}

type IsRetracted = bool;

impl SessionStarts {
    pub(super) fn new(context: &Context<'_>, budget: usize) -> Self {
        Self {
            width: context.head.settings.window(),
            windows: Default::default(),
            waiting: Vec::new(),
            most_windows: (budget / 160).min(1 << 20),
            records: PeriodRecords::new(budget / 2, context.temp_dir),
        }
    }

    #[inline]
    pub(super) fn count(
        &mut self,
        start: Timestamp,
        session: Starts,
        is_retracted: bool,
    ) -> Result<()> {
        const MOST_WAITING: usize = 256;
        self.waiting.push(((self.width.window_of(start).start(), is_retracted), session));
        if self.waiting.len() < MOST_WAITING {
            return Ok(());
        }
        self.add_waiting();
        if self.windows.len() > self.most_windows {
            self.drain();
            self.records.spill_if_full()?;
        }
        Ok(())
    }

    fn add_waiting(&mut self) {
        for (window, session) in self.waiting.drain(..) {
            self.windows.entry(window).or_default().add(session);
        }
    }

    fn drain(&mut self) {
        for ((start, is_retracted), starts) in self.windows.drain() {
            let suffix = if is_retracted { RETRACTED } else { ADDED };
            self.records.push("", start.micros(), suffix, &starts);
        }
    }

    /// The partials, for the merge of the table.
    pub(super) fn finish(mut self) -> Partition {
        self.add_waiting();
        self.drain();
        self.records.finish()
    }
}
