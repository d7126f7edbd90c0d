//! The hashes of hits, in records of one source and a short stretch of time.
//!
//! A key is the newest time with its bits inverted, the source and the least offset. A stored value is
//! the count, the milliseconds from the oldest hit to the newest, five bytes a hit, and runs of equal
//! times. In the shuffle that value has its length before it, and each hit's offset after it.
//! Saved state depends on [`hit_hash`], so it may not change.

use std::path::Path;

use access_log::Event;
use sessionize_core::codec::{self, DecodeError, Decoder};
use sessionize_core::key;
use sessionize_core::time::Timestamp;
use sessionize_model::PathHash;
use twox_hash::XxHash3_64;

use super::runs::Member;
use crate::error::Result;
use crate::shuffle::{Partition, ShuffleWriter};

/// No record spans more milliseconds, so those that overlap a time are found by one seek.
pub(super) const MOST_SPAN: i64 = 256_000;
const MOST_HITS: usize = 2048;
/// How many hits wait to be cut into records: few enough for the cache, or many if they must be sorted.
const WAITING: [usize; 2] = [MOST_HITS, 32 * MOST_HITS];

const CODE_BYTES: usize = 5;
/// A code is 31 bits of the hit's hash, 7 of its url's, and these two.
const SKIPPED: u64 = 1;
const MONITOR: u64 = 2;
const URL_SHIFT: u32 = 2;
const HIT_SHIFT: u32 = 9;

/// The part of a code that tells hits apart: by user, host, time, url, status and bytes.
#[inline(always)]
pub(crate) fn hit_hash(event: &Event<'_>, user_hash: u64, path: PathHash) -> u64 {
    let has_query = event.path().len() < event.url.len();
    let url = if has_query { XxHash3_64::oneshot(event.url) } else { path.get() };
    let host = if event.host.is_empty() { 0 } else { XxHash3_64::oneshot(event.host) };
    let numbers = event.bytes_sent.rotate_left(16) ^ u64::from(event.status);
    let sender = mix(user_hash ^ host.rotate_left(32) ^ event.timestamp.micros().cast_unsigned());
    let hit = mix(sender ^ mix(url ^ numbers).rotate_left(32));
    hit >> 33 << HIT_SHIFT | url >> 57 << URL_SHIFT
}

/// Spreads each bit over all others, by joining the halves of a wide product.
#[inline(always)]
fn mix(word: u64) -> u64 {
    let product = u128::from(word) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

/// Gives each hit of a stored record a random hash if `goes` takes its time and its [hash](hit_hash).
pub(super) fn scramble(
    key: &[u8],
    value: &mut [u8],
    goes: impl Fn(i64, u64) -> bool,
) -> Result<(), DecodeError> {
    let (record, mut hits) = (Record::stored(key, value)?, Vec::new());
    record.decode(&mut hits)?;
    let first = value.len() - record.bytes.len();
    for (code, hit) in value[first..].as_chunks_mut::<CODE_BYTES>().0.iter_mut().zip(hits) {
        if goes(hit.time, hit.hash() << URL_SHIFT) {
            *code = rand::random();
        }
    }
    Ok(())
}

pub(crate) fn millis(time: Timestamp) -> i64 {
    time.micros() / 1000
}

/// The start of the keys of records whose newest hit has this time.
pub(super) fn key_at(time: i64) -> [u8; 8] {
    (!time.max(0)).to_be_bytes()
}

/// What else is kept of a hit.
#[derive(Clone, Copy)]
pub(crate) struct Marks {
    pub is_monitor: bool,
    pub is_skipped: bool,
    /// Whether it lies in the bytes that its file has in common with a known source.
    pub is_in_known_bytes: bool,
}

#[derive(Clone, Copy)]
struct Waiting {
    time: i64,
    code: u64,
    /// Twice the offset from the first one that waits, plus one if it is in known bytes.
    place: u32,
}

/// One thread's hashes.
pub(crate) struct HitHashes {
    source: u64,
    first_offset: u64,
    waiting: Vec<Waiting>,
    most_waiting: usize,
    records: ShuffleWriter,
    stored: Vec<u8>,
    rest: Vec<u8>,
    run_ends: Box<[u16; MOST_HITS]>,
}

impl HitHashes {
    pub(crate) fn new(budget: usize, temp_dir: &Path) -> Self {
        Self {
            source: 0,
            first_offset: 0,
            waiting: Vec::new(),
            most_waiting: WAITING[0],
            records: ShuffleWriter::new(1, budget, temp_dir),
            stored: Vec::new(),
            rest: Vec::new(),
            run_ends: Box::new([0; _]),
        }
    }

    /// Call it before the hits of the lines from this offset on.
    pub(crate) fn start_lines(&mut self, source: u64, offset: u64) -> Result<()> {
        if source != self.source || offset.wrapping_sub(self.first_offset) >= 1 << 30 {
            self.flush();
            (self.source, self.first_offset) = (source, offset);
        }
        self.records.spill_if_full()
    }

    #[inline]
    pub(crate) fn add(&mut self, time: Timestamp, hash: u64, offset: u64, marks: Marks) {
        let code = hash
            | (u64::from(marks.is_monitor) * MONITOR)
            | (u64::from(marks.is_skipped) * SKIPPED);
        let place = ((offset - self.first_offset) as u32) << 1 | u32::from(marks.is_in_known_bytes);
        self.waiting.push(Waiting { time: millis(time), code, place });
        if self.waiting.len() >= self.most_waiting {
            self.flush();
        }
    }

    #[inline(never)]
    fn flush(&mut self) {
        let mut waiting = std::mem::take(&mut self.waiting);
        let steps_back = waiting
            .array_windows()
            .filter(|[earlier, later]| earlier.time - later.time > MOST_SPAN / 2);
        let is_shuffled = steps_back.count() * 16 > waiting.len();
        if is_shuffled {
            waiting.sort_unstable_by_key(|hit| hit.time);
        }
        self.most_waiting = WAITING[usize::from(is_shuffled)];
        let mut rest = &waiting[..];
        while let [first, ..] = rest {
            let (mut oldest, mut newest) = (first.time, first.time);
            let fits = |hit: &&Waiting| {
                let (from, to) = (oldest.min(hit.time), newest.max(hit.time));
                let fits = to - from <= MOST_SPAN;
                if fits {
                    (oldest, newest) = (from, to);
                }
                fits
            };
            let hits;
            (hits, rest) = rest.split_at(rest.iter().take(MOST_HITS).take_while(fits).count());
            self.push_record(hits, oldest, newest);
        }
        waiting.clear();
        self.waiting = waiting;
    }

    fn push_record(&mut self, hits: &[Waiting], oldest: i64, newest: i64) {
        let Self { stored, rest, run_ends: ends, .. } = self;
        stored.clear();
        codec::put_u64(stored, hits.len() as u64);
        codec::put_u64(stored, (newest - oldest).unsigned_abs());
        let start = stored.len();
        stored.resize(start + CODE_BYTES * hits.len(), 0);
        for (code, hit) in stored[start..].as_chunks_mut::<CODE_BYTES>().0.iter_mut().zip(hits) {
            code.copy_from_slice(&hit.code.to_le_bytes()[..CODE_BYTES]);
        }
        // Where a run ends cannot be foreseen, so the ends are found without a branch.
        let mut runs = 0;
        for (end, [one, other]) in (1_u16..).zip(hits.array_windows()) {
            ends[runs % MOST_HITS] = end;
            runs += usize::from(one.time != other.time);
        }
        ends[runs] = hits.len() as u16;
        let (mut time, mut start) = (oldest, 0);
        for &end in &ends[..=runs] {
            let run_time = hits[usize::from(start)].time;
            codec::put_i64(stored, run_time - time);
            codec::put_u64(stored, (end - start).into());
            (time, start) = (run_time, end);
        }

        let least = hits.iter().map(|hit| hit.place & !1).min().unwrap_or_default();
        rest.clear();
        codec::put_u64(rest, stored.len() as u64);
        let length_end = rest.len();
        rest.extend(hits.iter().flat_map(|hit| (hit.place - least).to_le_bytes()));
        let offset = self.first_offset + u64::from(least >> 1);
        let key = [key_at(newest), self.source.to_be_bytes(), offset.to_be_bytes()];
        let (length, places) = rest.split_at(length_end);
        self.records.push(0, key.as_flattened(), &[length, stored, places]);
    }

    pub(crate) fn finish(mut self) -> Partition {
        self.flush();
        self.records.into_partition()
    }
}

/// One hit of a [`Record`].
#[derive(Clone, Copy)]
pub(super) struct HashedHit {
    pub time: i64,
    code: u64,
    pub source: u64,
    /// For a new hit: twice its offset, plus one if it is in known bytes.
    place: u64,
}

const STORED: u64 = u64::MAX;

impl HashedHit {
    pub(super) fn hash(&self) -> u64 {
        self.code >> URL_SHIFT
    }

    pub(super) fn is_new(&self) -> bool {
        self.place != STORED
    }

    /// One of 128 classes of url, unless the hit is a monitor's.
    pub(super) fn evidence(&self) -> Option<u32> {
        (self.code & MONITOR == 0).then_some((self.code >> URL_SHIFT) as u32 & 127)
    }

    pub(super) fn member(&self) -> Member {
        Member {
            source: self.source,
            offset: (self.place & 1 == 0).then_some(self.place >> 1),
            is_counted: !self.is_new() && self.code & SKIPPED == 0,
        }
    }
}

/// A stored or a new record.
pub(super) struct Record {
    pub oldest: i64,
    pub newest: i64,
    pub source: u64,
    least_offset: u64,
    count: usize,
    /// The codes, the runs, and for a new record the places.
    bytes: Vec<u8>,
    is_new: bool,
}

impl Record {
    pub(super) fn new(key: &[u8], value: &[u8]) -> Result<Self, DecodeError> {
        let mut value = Decoder::new(value);
        value.u64()?;
        Ok(Self { is_new: true, ..Self::stored(key, value.rest())? })
    }

    pub(super) fn stored(key: &[u8], value: &[u8]) -> Result<Self, DecodeError> {
        let (source, rest) = key::split_u64(key::split_u64(key)?.1)?;
        let (newest, mut value) = (Self::newest_in(key)?, Decoder::new(value));
        let (count, span) = (value.u64()? as usize, value.u64()?);
        let (oldest, least_offset) =
            (newest.saturating_sub_unsigned(span), key::split_u64(rest)?.0);
        Ok(Self {
            oldest,
            newest,
            source,
            least_offset,
            count,
            bytes: value.rest().to_vec(),
            is_new: false,
        })
    }

    pub(super) fn newest_in(key: &[u8]) -> Result<i64, DecodeError> {
        key::split_u64(key).map(|(inverted, _)| !inverted.cast_signed())
    }

    pub(super) fn decode(&self, out: &mut Vec<HashedHit>) -> Result<(), DecodeError> {
        let split = self.bytes.split_at_checked(self.count.saturating_mul(CODE_BYTES));
        let (codes, rest) = split.ok_or(DecodeError)?;
        let places_start = rest.len().checked_sub(if self.is_new { 4 * self.count } else { 0 });
        let (runs, places) = rest.split_at(places_start.ok_or(DecodeError)?);
        let (mut runs, mut places) = (Decoder::new(runs), places.as_chunks::<4>().0.iter());
        let (mut time, mut left_in_run) = (self.oldest, 0);
        for &[a, b, c, d, e] in codes.as_chunks::<CODE_BYTES>().0 {
            if left_in_run == 0 {
                (time, left_in_run) = (time.wrapping_add(runs.i64()?), runs.u64()?.max(1));
            }
            left_in_run -= 1;
            let place = places
                .next()
                .map(|place| 2 * self.least_offset + u64::from(u32::from_le_bytes(*place)));
            let code = u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]);
            out.push(HashedHit { time, code, source: self.source, place: place.unwrap_or(STORED) });
        }
        Ok(())
    }
}
