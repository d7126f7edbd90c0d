//! The `traffic` table: a row for each window of time that has a hit.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use octo_sketch::{DdSketch, HyperLogLog};
use sessionize_core::codec::{self, Codec, DecodeError, Decoder};
use sessionize_core::time::Timestamp;
use window_engine::Accumulator;

use super::columns::{Count, OptionalCount, OptionalFloat, Time, columns};
use super::{SAME_GEOMETRY, TableSchema};
use crate::{Hit, Verdict};

/// The table's name, columns and key.
pub static SCHEMA: TableSchema = TableSchema {
    name: "traffic",
    key: &["window_start"],
    cut_by: Some("window_start"),
    original_columns: 14,
    groups: [Keys::COLUMNS, Values::COLUMNS],
};

columns! {
    /// Builds the key column.
    pub struct Keys(start: Timestamp) {
        /// The first instant of the window.
        window_start: Time = start,
    }
}

columns! {
    /// Builds the columns after the key.
    pub struct Values(end: Timestamp, figures: &Figures) {
        /// The first instant after the window.
        window_end: Time = end,
        /// All hits.
        hits: Count = figures.sums.hits,
        /// Hits that are pageviews.
        pageviews: Count = figures.sums.pageviews,
        /// Hits by bots' agents.
        bot_hits: Count = figures.sums.bot_hits,
        /// Hits with status 400 or more.
        errors: Count = figures.sums.errors,
        /// Hits with status 500 or more.
        server_errors: Count = figures.sums.server_errors,
        /// The sizes of the responses together.
        bytes_sent: Count = figures.sums.bytes_sent,
        /// Sessions that start in the window.
        sessions: Count = figures.starts.sessions,
        /// Visits that start in the window.
        visits: Count = figures.starts.visits,
        /// Distinct users with a pageview; an estimate above 1,000.
        visitors: Count = figures.visitors,
        /// The median latency, within 1%.
        latency_p50_ms: OptionalFloat = figures.latencies_ms.map(|all| all[0]),
        /// The 95th percentile of latency, within 1%.
        latency_p95_ms: OptionalFloat = figures.latencies_ms.map(|all| all[1]),
        /// The 99th percentile of latency, within 1%.
        latency_p99_ms: OptionalFloat = figures.latencies_ms.map(|all| all[2]),
        /// People's visits that start in the window.
        person_visits: OptionalCount = Some(figures.starts.person_visits),
    }
}

/// The sessions that start in a window. Unlike hits, they can be taken back: a late line may move a
/// session's start, join two sessions, or show a visit to be a bot's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Starts {
    /// All sessions.
    pub sessions: u64,
    /// Those that are visits.
    pub visits: u64,
    /// Those of the visits that are people's.
    pub person_visits: u64,
}

impl Starts {
    /// The start of one session, with its verdict if it is a [visit](crate::Counts::visit).
    #[inline]
    pub fn of(visit: Option<Verdict>) -> Self {
        let person_visits = (visit == Some(Verdict::Person)).into();
        Self { sessions: 1, visits: visit.is_some().into(), person_visits }
    }

    /// Counts the sessions of `other` too.
    #[inline]
    pub fn add(&mut self, other: Self) {
        self.sessions += other.sessions;
        self.visits += other.visits;
        self.person_visits += other.person_visits;
    }

    /// Undoes an [`add`](Self::add).
    pub fn remove(&mut self, other: Self) {
        self.sessions = self.sessions.saturating_sub(other.sessions);
        self.visits = self.visits.saturating_sub(other.visits);
        self.person_visits = self.person_visits.saturating_sub(other.person_visits);
    }
}

impl Codec for Starts {
    fn encode(&self, out: &mut Vec<u8>) {
        codec::put_small_u64s(out, [self.sessions, self.visits, self.person_visits]);
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        [self.sessions, self.visits, self.person_visits] = input.small_u64s()?;
        Ok(())
    }
}

/// Gives published rows the visits that `starts` has for each window's start, in microseconds. It
/// returns all columns, or nothing if `stored` lacks an original one.
pub fn with_visits(stored: &RecordBatch, starts: &BTreeMap<i64, Starts>) -> Option<Vec<ArrayRef>> {
    let windows = stored.column_by_name("window_start")?;
    let windows = windows.as_primitive_opt::<TimestampMicrosecondType>()?.values();
    let column = |of: fn(&Starts) -> u64| -> ArrayRef {
        let count = |start| starts.get(start).map_or(0, of).cast_signed();
        Arc::new(Int64Array::from_iter_values(windows.iter().map(count)))
    };
    let mut columns = stored.columns().get(..SCHEMA.original_columns)?.to_vec();
    columns[stored.schema().index_of("visits").ok()?] = column(|starts| starts.visits);
    columns.push(column(|starts| starts.person_visits));
    Some(columns)
}

#[derive(Clone, Copy, Debug, Default)]
struct Sums {
    hits: u64,
    pageviews: u64,
    bot_hits: u64,
    errors: u64,
    server_errors: u64,
    bytes_sent: u64,
}

impl Sums {
    fn counts(&self) -> [u64; 5] {
        [self.hits, self.pageviews, self.bot_hits, self.errors, self.server_errors]
    }

    fn counts_mut(&mut self) -> [&mut u64; 5] {
        let Self { hits, pageviews, bot_hits, errors, server_errors, .. } = self;
        [hits, pageviews, bot_hits, errors, server_errors]
    }
}

impl Codec for Sums {
    fn encode(&self, out: &mut Vec<u8>) {
        codec::put_small_u64s(out, self.counts());
        codec::put_u64(out, self.bytes_sent);
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        self.counts_mut().into_iter().try_for_each(|count| count.decode(input))?;
        self.bytes_sent.decode(input)
    }
}

/// What a window's [`Traffic`] comes to. It is far smaller than the sketches.
#[derive(Debug, Default)]
pub struct Figures {
    sums: Sums,
    starts: Starts,
    visitors: u64,
    latencies_ms: Option<[f64; 3]>,
}

/// They end their record.
impl Codec for Figures {
    fn encode(&self, out: &mut Vec<u8>) {
        self.sums.encode(out);
        self.starts.encode(out);
        self.visitors.encode(out);
        out.extend(self.latencies_ms.iter().flatten().flat_map(|millis| millis.to_le_bytes()));
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        self.sums.decode(input)?;
        self.starts.decode(input)?;
        self.visitors.decode(input)?;
        let mut next = || input.array().ok().map(f64::from_le_bytes);
        self.latencies_ms = next().and_then(|median| Some([median, next()?, next()?]));
        Ok(())
    }
}

/// What a window keeps of its hits, and of the sessions that start in it.
#[derive(Debug, Default)]
pub struct Traffic {
    sums: Sums,
    /// The sessions that start in the window.
    pub starts: Starts,
    visitors: HyperLogLog,
    latencies_us: DdSketch,
}

impl Traffic {
    /// Counts a user who has a pageview in the window, by the fixed hash of the user's id.
    #[inline]
    pub fn add_visitor(&mut self, user_hash: u64) {
        self.visitors.insert_hash(user_hash);
    }

    /// Replaces the hashes of its visitors, so that they still count and cannot be told.
    pub fn map_visitors(&mut self, replace: impl FnMut(u64) -> u64) {
        self.visitors.map_hashes(replace);
    }

    /// Forgets the hits and keeps the buffers.
    pub fn clear(&mut self) {
        (self.sums, self.starts) = Default::default();
        self.visitors.clear();
        self.latencies_us.clear();
    }
}

impl Accumulator for Traffic {
    type Input<'a> = Hit<'a>;
    type Output<'a> = Figures;

    #[inline(always)]
    fn add(&mut self, hit: Hit<'_>) {
        let (sums, event) = (&mut self.sums, hit.event);
        sums.hits += 1;
        sums.pageviews += u64::from(hit.is_pageview);
        sums.bot_hits += u64::from(hit.is_bot);
        sums.errors += u64::from(event.status >= 400);
        sums.server_errors += u64::from(event.status >= 500);
        sums.bytes_sent = sums.bytes_sent.saturating_add(event.bytes_sent);
        if let Some(micros) = event.latency_us {
            self.latencies_us.insert(micros as f64);
        }
    }

    fn merge(&mut self, other: &Self) {
        let (sums, more) = (&mut self.sums, other.sums);
        sums.counts_mut().into_iter().zip(more.counts()).for_each(|(count, more)| *count += more);
        sums.bytes_sent = sums.bytes_sent.saturating_add(more.bytes_sent);
        self.starts.add(other.starts);
        self.visitors.merge(&other.visitors).expect(SAME_GEOMETRY);
        self.latencies_us.merge(&other.latencies_us).expect(SAME_GEOMETRY);
    }

    fn finalize(&self) -> Figures {
        let latencies_ms = self.latencies_us.count().checked_sub(1).map(|last_rank| {
            let micros = |percent| self.latencies_us.at_rank(last_rank * percent / 100);
            [50, 95, 99].map(|percent| micros(percent).unwrap_or_default() / 1000.0)
        });
        let visitors = self.visitors.estimate();
        Figures { sums: self.sums, starts: self.starts, visitors, latencies_ms }
    }

    fn is_empty(&self) -> bool {
        self.sums.hits == 0 && self.starts.sessions == 0
    }
}

/// It ends its record. Those of the first release end before the last number.
impl Codec for Traffic {
    fn encode(&self, out: &mut Vec<u8>) {
        self.sums.encode(out);
        codec::put_i64(out, self.starts.sessions.cast_signed());
        codec::put_i64(out, self.starts.visits.cast_signed());
        self.visitors.encode(out);
        self.latencies_us.encode(out);
        codec::put_u64(out, self.starts.person_visits);
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        self.sums.decode(input)?;
        self.starts.sessions = input.i64()?.unsigned_abs();
        self.starts.visits = input.i64()?.unsigned_abs();
        self.visitors.decode(input)?;
        self.latencies_us.decode(input)?;
        self.starts.person_visits = if input.rest().is_empty() { 0 } else { input.u64()? };
        Ok(())
    }
}
