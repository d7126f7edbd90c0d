//! The `top` table: each day's most frequent values, in several dimensions.

use std::borrow::Cow;

use octo_sketch::MisraGries;
use sessionize_core::codec::{Codec, DecodeError, Decoder};
use twox_hash::XxHash3_64;
use window_engine::Accumulator;

use super::columns::{Count, Date, columns};
use super::text::Text;
use super::{SAME_GEOMETRY, TableSchema};
use crate::Hit;

/// The table's name, columns and key.
pub static SCHEMA: TableSchema = TableSchema {
    name: "top",
    key: &["day", "dimension", "rank"],
    cut_by: Some("day"),
    original_columns: 5,
    groups: [Keys::COLUMNS, Values::COLUMNS],
};

columns! {
    /// Builds the key columns. A day is counted from 1970-01-01.
    pub struct Keys(day: i32, dimension: &[u8], rank: u64) {
        /// A date in the output's zone.
        day: Date = day,
        /// What is counted.
        dimension: Text = dimension,
        /// The value's place in the day and dimension, from 1.
        rank: Count = rank,
    }
}

columns! {
    /// Builds the columns after the key.
    pub struct Values(value: &[u8], hits: u64) {
        /// The value, as text.
        value: Text = value,
        /// How often it came, at least.
        hits: Count = hits,
    }
}

/// The most rows of a day and dimension. The summary has twice as many counters, which makes it
/// certain that every value with more than one hit in this many is listed.
pub const MOST_RANKS: usize = 200;
/// Servers refuse longer requests by default, and hundreds of such values would not fit in memory.
const MOST_VALUE_BYTES: usize = 8 << 10;

#[derive(Clone, Copy)]
enum Dimension {
    Path,
    ErrorPath,
    ServerErrorPath,
    Status,
    Host,
    ClientIp,
}

const NAMES: [&str; 6] = ["path", "error_path", "server_error_path", "status", "host", "client_ip"];

/// The most frequent values of a day and dimension.
#[derive(Debug)]
pub struct Ranking(MisraGries);

impl Default for Ranking {
    fn default() -> Self {
        Self(MisraGries::new(2 * MOST_RANKS).expect("a summary can have so many counters"))
    }
}

/// The dimension whose values are clients.
pub const CLIENTS: &str = NAMES[Dimension::ClientIp as usize];

impl Ranking {
    /// Forgets the values that `keeps` refuses.
    pub fn retain(&mut self, keeps: impl FnMut(&[u8]) -> bool) {
        self.0.retain(keeps);
    }
}

impl Accumulator for Ranking {
    /// A value and its number of hits.
    type Input<'a> = (&'a [u8], u64);
    type Output<'a> = Vec<(&'a [u8], u64)>;

    #[inline]
    fn add(&mut self, (value, hits): (&[u8], u64)) {
        self.0.insert(&shortened(value), hits);
    }

    fn merge(&mut self, other: &Self) {
        self.0.merge(&other.0).expect(SAME_GEOMETRY);
    }

    fn finalize(&self) -> Vec<(&[u8], u64)> {
        self.0.top(MOST_RANKS)
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// An overlong value is cut, and ends in its hash so that it stays distinct.
#[inline]
fn shortened(value: &[u8]) -> Cow<'_, [u8]> {
    if value.len() <= MOST_VALUE_BYTES {
        return value.into();
    }
    [&value[..MOST_VALUE_BYTES], format!("#{:016x}", XxHash3_64::oneshot(value)).as_bytes()]
        .concat()
        .into()
}

impl Codec for Ranking {
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        self.0.decode(input)
    }
}

/// The rankings of one day in every dimension.
pub struct DayRankings {
    rankings: [Ranking; NAMES.len()],
    /// Counted apart, as every hit has one and there are few.
    statuses: Box<[u64; 600]>,
}

impl Default for DayRankings {
    fn default() -> Self {
        Self { rankings: Default::default(), statuses: Box::new([0; 600]) }
    }
}

impl DayRankings {
    /// Counts a hit in every dimension but its client, which mostly repeats.
    #[inline(always)]
    pub fn add(&mut self, hit: Hit<'_>) {
        let event = hit.event;
        self.statuses[usize::from(event.status)] += 1;
        if hit.is_pageview | (event.status >= 400) {
            let dimension = match event.status {
                ..400 => Dimension::Path,
                400..500 => Dimension::ErrorPath,
                500.. => Dimension::ServerErrorPath,
            };
            self.count(dimension, hit.path, 1);
        }
        if !event.host.is_empty() {
            self.count(Dimension::Host, event.host, 1);
        }
    }

    /// Counts a number of hits from one client.
    #[inline]
    pub fn add_client(&mut self, client_ip: &[u8], hits: u64) {
        self.count(Dimension::ClientIp, client_ip, hits);
    }

    #[inline]
    fn count(&mut self, dimension: Dimension, value: &[u8], hits: u64) {
        self.rankings[dimension as usize].add((value, hits));
    }

    /// The memory that the rankings take.
    pub fn heap_bytes(&self) -> usize {
        self.rankings.iter().map(|ranking| ranking.0.heap_bytes()).sum()
    }

    /// Passes on each dimension's name and ranking, and empties them.
    pub fn drain(&mut self, mut take: impl FnMut(&str, &Ranking)) {
        // A hit without a status has none to list.
        self.statuses[0] = 0;
        for (status, hits) in self.statuses.iter_mut().enumerate().filter(|(_, hits)| **hits > 0) {
            let digits = [100, 10, 1].map(|place| b'0' + (status / place % 10) as u8);
            self.rankings[Dimension::Status as usize].add((&digits, std::mem::take(hits)));
        }
        for (name, ranking) in
            NAMES.iter().zip(&mut self.rankings).filter(|(_, ranking)| !ranking.is_empty())
        {
            take(name, ranking);
            ranking.0.clear();
        }
    }
}
