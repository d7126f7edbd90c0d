//! The `traffic` table: a row for each window of time that has a hit.

use octo_sketch::{DdSketch, HyperLogLog};
use sessionize_core::codec::{self, Codec, DecodeError, Decoder};
use sessionize_core::time::Timestamp;
use window_engine::Accumulator;

use super::columns::{Count, OptionalFloat, Time, columns};
use super::{SAME_GEOMETRY, TableSchema};
use crate::{Counts, Hit};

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
    pub struct Values(end: Timestamp, traffic: &Traffic) {
        /// The first instant after the window.
        window_end: Time = end,
        /// All hits.
        hits: Count = traffic.hits,
        /// Hits that are pageviews.
        pageviews: Count = traffic.pageviews,
        /// Hits by bots' agents.
        bot_hits: Count = traffic.bot_hits,
        /// Hits with status 400 or more.
        errors: Count = traffic.errors,
        /// Hits with status 500 or more.
        server_errors: Count = traffic.server_errors,
        /// The sizes of the responses together.
        bytes_sent: Count = traffic.bytes_sent,
        /// Sessions that start in the window.
        sessions: Count = traffic.starts.sessions,
        /// Visits that start in the window.
        visits: Count = traffic.starts.visits,
        /// Distinct users with a pageview; an estimate above 1,000.
        visitors: Count = traffic.visitors.estimate(),
        /// The median latency, within 1%.
        latency_p50_ms: OptionalFloat = traffic.latency_ms(50),
        /// The 95th percentile of latency, within 1%.
        latency_p95_ms: OptionalFloat = traffic.latency_ms(95),
        /// The 99th percentile of latency, within 1%.
        latency_p99_ms: OptionalFloat = traffic.latency_ms(99),
    }
}

/// The sessions that start in a window. Unlike hits, they can be taken back: a late line may move a
/// session's start, or join two sessions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Starts {
    /// All sessions.
    pub sessions: u64,
    /// Those that are visits.
    pub visits: u64,
}

impl Starts {
    /// The start of one session.
    #[inline]
    pub fn of(session: &Counts) -> Self {
        Self { sessions: 1, visits: session.is_visit().into() }
    }

    /// Counts the sessions of `other` too.
    #[inline]
    pub fn add(&mut self, other: Self) {
        self.sessions += other.sessions;
        self.visits += other.visits;
    }

    /// Undoes an [`add`](Self::add).
    pub fn remove(&mut self, other: Self) {
        self.sessions = self.sessions.saturating_sub(other.sessions);
        self.visits = self.visits.saturating_sub(other.visits);
    }
}

impl Codec for Starts {
    fn encode(&self, out: &mut Vec<u8>) {
        codec::put_i64(out, self.sessions.cast_signed());
        codec::put_i64(out, self.visits.cast_signed());
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        (self.sessions, self.visits) = (input.i64()?.unsigned_abs(), input.i64()?.unsigned_abs());
        Ok(())
    }
}

/// What a window keeps of its hits, and of the sessions that start in it.
#[derive(Debug, Default)]
pub struct Traffic {
    hits: u64,
    pageviews: u64,
    bot_hits: u64,
    errors: u64,
    server_errors: u64,
    bytes_sent: u64,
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

    /// Forgets the hits and keeps the buffers.
    pub fn clear(&mut self) {
        self.counts_mut().into_iter().for_each(|count| *count = 0);
        (self.bytes_sent, self.starts) = Default::default();
        self.visitors.clear();
        self.latencies_us.clear();
    }

    fn counts(&self) -> [u64; 5] {
        [self.hits, self.pageviews, self.bot_hits, self.errors, self.server_errors]
    }

    fn counts_mut(&mut self) -> [&mut u64; 5] {
        let Self { hits, pageviews, bot_hits, errors, server_errors, .. } = self;
        [hits, pageviews, bot_hits, errors, server_errors]
    }

    fn latency_ms(&self, percent: u64) -> Option<f64> {
        let last_rank = self.latencies_us.count().checked_sub(1)?;
        Some(self.latencies_us.at_rank(last_rank * percent / 100).unwrap_or_default() / 1000.0)
    }
}

impl Accumulator for Traffic {
    type Input<'a> = Hit<'a>;
    /// The columns read what they need from the window itself.
    type Output<'a> = &'a Self;

    #[inline]
    fn add(&mut self, hit: Hit<'_>) {
        let event = hit.event;
        self.hits += 1;
        self.pageviews += u64::from(hit.is_pageview);
        self.bot_hits += u64::from(hit.is_bot);
        self.errors += u64::from(event.status >= 400);
        self.server_errors += u64::from(event.status >= 500);
        self.bytes_sent = self.bytes_sent.saturating_add(event.bytes_sent);
        if let Some(micros) = event.latency_us {
            self.latencies_us.insert(micros as f64);
        }
    }

    fn merge(&mut self, other: &Self) {
        self.counts_mut().into_iter().zip(other.counts()).for_each(|(count, more)| *count += more);
        self.bytes_sent = self.bytes_sent.saturating_add(other.bytes_sent);
        self.starts.add(other.starts);
        self.visitors.merge(&other.visitors).expect(SAME_GEOMETRY);
        self.latencies_us.merge(&other.latencies_us).expect(SAME_GEOMETRY);
    }

    fn finalize(&self) -> &Self {
        self
    }

    fn is_empty(&self) -> bool {
        self.hits == 0 && self.starts.sessions == 0
    }
}

impl Codec for Traffic {
    fn encode(&self, out: &mut Vec<u8>) {
        codec::put_small_u64s(out, self.counts());
        codec::put_u64(out, self.bytes_sent);
        self.starts.encode(out);
        self.visitors.encode(out);
        self.latencies_us.encode(out);
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        self.counts_mut().into_iter().try_for_each(|count| count.decode(input))?;
        self.bytes_sent = input.u64()?;
        self.starts.decode(input)?;
        self.visitors.decode(input)?;
        self.latencies_us.decode(input)
    }
}
