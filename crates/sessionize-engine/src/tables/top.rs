//! The `top` table. Its state is a tumbling window for each dimension and day, which expires once
//! the watermark is past that day's end in any zone.
//!
//! A row's record has the day, the dimension and the rank as its key, and the hits and then the text
//! as an upsert's value.

use std::ops::RangeInclusive;
use std::time::Duration;

use arrow_array::ArrayRef;
use sessionize_core::codec::{self, Codec, DecodeError, Decoder};
use sessionize_core::key;
use sessionize_core::state::Space;
use sessionize_core::time::{Timestamp, Width};
use sessionize_model::tables::TableSchema;
use sessionize_model::tables::top::{CLIENTS, Keys, MOST_RANKS, Ranking, SCHEMA, Values};
use table_sink::Sieve;
use window_engine::{Accumulator, ExpiryIndex, Freed, TumblingChange, TumblingWindows, Window};

use super::deadlines::{self, Deadlines};
use super::published;
use super::rows::{BatchBuilder, KeysThen, RowWriter};
use super::table::{Context, Merged, Pending, Purge, SealedDeletes, Since, Stage, Table};
use crate::error::Result;
use crate::fold::{Calendar, DAY_MICROS, parse_period_key};
use crate::state::{Erased, ErasedValues, Head, Store};

const SPACE: Space = Space(8);
const DEADLINES: Space = Space(11);

pub(super) struct Top;

type Day<'a> = Window<'a, Ranking>;

fn days() -> TumblingWindows<Ranking> {
    TumblingWindows::new(SPACE, Width::new(Duration::from_hours(24)).expect("a day has a length"))
}

/// Shows `visit` the stored days that changed after revision `since`.
fn replay(store: &Store, since: u64, mut visit: impl FnMut(Day<'_>) -> Result<()>) -> Result<()> {
    days().changes_since(store, since, |change| match change {
        TumblingChange::Update { now, .. } => visit(now),
        _ => Ok(()),
    })
}

impl Table for Top {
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
        let mut keep = |day: &Day<'_>| due.iter_mut().try_for_each(|due| keep_day(due, day));
        if pending.starts_sealing {
            replay(context.store, 0, |day| keep(&day))?;
        }
        let note = &mut |change: TumblingChange<'_, Ranking>| -> Result<()> {
            let (ranks_before, day) = match change {
                TumblingChange::Insert(day) => (0, day),
                TumblingChange::Update { prior, now, .. } => {
                    (prior.map_or(MOST_RANKS, |prior| prior.finalize().len()), now)
                }
                _ => return Ok(()),
            };
            keep(&day)?;
            delete(&mut rows, &day, 1..=ranks_before)?;
            more_rows += upsert(&mut rows, &day)? as i64 - ranks_before as i64;
            Ok(())
        };

        let partials = std::mem::take(&mut pending.partials.days);
        let mut cursor = partials.cursor()?;
        let mut batch = days().batch(context.store, context.head.revision)?;
        while let Some((key, encoded)) = cursor.next()? {
            let (dimension, start, _) = parse_period_key(key)?;
            batch.push_encoded(dimension, start, encoded, note)?;
        }
        batch.finish(note)?;

        let due = due.map(Deadlines::finish).unwrap_or_default();
        deadlines::bring_forward(&ExpiryIndex::new(DEADLINES), context.store, &due)?;
        Ok(Merged { writers: vec![rows], more_rows, incoming: None })
    }

    fn changes_since(&self, context: &Context<'_>, since: Since) -> Result<Vec<RowWriter>> {
        let mut rows = context.small_rows();
        replay(context.store, since.revision, |day| {
            let ranks = upsert(&mut rows, &day)?;
            delete(&mut rows, &day, ranks + 1..=MOST_RANKS)
        })?;
        Ok(vec![rows])
    }

    fn upserts(&self, _: &Head) -> Result<Box<dyn BatchBuilder>> {
        Ok(Box::new(KeysThen::<Keys, Values>::default()))
    }

    fn deletes(&self) -> Box<dyn BatchBuilder> {
        Box::new(Keys::default())
    }

    /// The files cannot tell which ranks a day has lost, and the table is small.
    fn sealed_deletes(&self) -> SealedDeletes {
        SealedDeletes::Unknown
    }

    fn spaces(&self) -> &'static [Space] {
        &[SPACE]
    }

    fn copy_state(&self, context: &Context<'_>, to: &Store, purge: &mut Purge) -> Result<Freed> {
        let first_day = self.expiry(context.head, purge.floor)?.map_or(0, |(_, day)| day);
        days().copy_some(context.store, to, |dimension, day, ranking| {
            ranking.retain(|value| !is_erased(&purge.erased, dimension, value));
            day.start().micros() / DAY_MICROS >= first_day
        })?;
        Ok(Freed::default())
    }

    fn expiry(&self, head: &Head, floor: Timestamp) -> Result<Option<(&'static str, i64)>> {
        Ok(Some(("day", Calendar::new(head.settings.zone()?).day_of(floor).into())))
    }

    fn sieve(&self, context: &Context<'_>, since: u64) -> Result<Option<Sieve>> {
        let erased = Some(context.head.privacy.erased_after(Some(since)))
            .filter(|erased| !erased.is_empty());
        Ok(erased.map(|erased| {
            published::sieve(&["dimension", "value"], move |rows, row| {
                is_erased(&erased, &rows.text(0, row), &rows.text(1, row))
            })
        }))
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
        let due = ExpiryIndex::new(DEADLINES).expire(context.store, watermark, limit)?;
        let due = due.iter().filter_map(|entry| Some((&entry.group, entry.window?)));
        Ok(days().forget(context.store, due)?)
    }
}

fn is_erased(erased: &ErasedValues, dimension: &[u8], value: &[u8]) -> bool {
    let is_client = dimension == CLIENTS.as_bytes();
    is_client && erased.has(Erased::Client, value)
        || (is_client || dimension.ends_with(b"path")) && erased.has(Erased::Listed, value)
}

/// Shows `visit` each value that a stored day counts, whether it has a row or not.
pub(crate) fn each_ranked_value(store: &Store, mut visit: impl FnMut(&[u8])) -> Result<()> {
    replay(store, 0, |day| {
        let mut ranking = Ranking::default();
        ranking.decode(&mut Decoder::new(day.encoded))?;
        ranking.retain(|value| {
            visit(value);
            true
        });
        Ok(())
    })
}

/// A local day is stamped as if it were one in UTC, and no zone lags by a whole day.
fn keep_day(due: &mut Deadlines, day: &Day<'_>) -> Result<()> {
    let over = Timestamp::from_micros(day.span.end().micros() + DAY_MICROS);
    due.push(day.group, Some(day.span.start()), over)
}

/// Stages the move of the days' deadlines out of the index in `shared`, for an upgrade.
pub(crate) fn take_deadlines_from(shared: Space, context: &Context<'_>) -> Result<()> {
    let mut due = Deadlines::new(context);
    replay(context.store, 0, |day| keep_day(&mut due, &day))?;
    let due = due.finish();
    deadlines::clear(&ExpiryIndex::new(shared), context.store, &due)?;
    deadlines::bring_forward(&ExpiryIndex::new(DEADLINES), context.store, &due)
}

fn put_key(rows: &mut RowWriter, day: &Day<'_>, rank: usize) {
    key::push_time(&mut rows.key, day.span.start());
    codec::put_bytes(&mut rows.key, day.group);
    key::push_u64(&mut rows.key, rank as u64);
}

/// Returns how many rows the day and dimension have.
fn upsert(rows: &mut RowWriter, day: &Day<'_>) -> Result<usize> {
    // Encoding drops surplus counters. Rows come from what is stored, so that they can be derived again.
    let mut stored = Ranking::default();
    stored.decode(&mut Decoder::new(day.encoded))?;
    let ranked = stored.finalize();
    for (rank, (value, hits)) in (1..).zip(&ranked) {
        put_key(rows, day, rank);
        codec::put_u64(&mut rows.value, *hits);
        rows.upsert(0, value)?;
    }
    Ok(ranked.len())
}

fn delete(rows: &mut RowWriter, day: &Day<'_>, mut ranks: RangeInclusive<usize>) -> Result<()> {
    ranks.try_for_each(|rank| {
        put_key(rows, day, rank);
        rows.delete()
    })
}

impl BatchBuilder for Keys {
    fn push(&mut self, key: &[u8], _: &[u8]) -> Result<(), DecodeError> {
        let (midnight, rest) = key::split_time(key)?;
        let mut rest = Decoder::new(rest);
        let dimension = rest.bytes()?;
        let (rank, _) = key::split_u64(rest.rest())?;
        self.push((midnight.micros() / DAY_MICROS) as i32, dimension, rank);
        Ok(())
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        self.finish()
    }
}

impl BatchBuilder for Values {
    fn push(&mut self, _: &[u8], value: &[u8]) -> Result<(), DecodeError> {
        let mut value = Decoder::new(value);
        value.u64().map(|hits| self.push(value.rest(), hits))
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        self.finish()
    }
}
