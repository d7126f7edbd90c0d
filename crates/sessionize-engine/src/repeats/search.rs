//! Goes through the new and the stored hashes from the newest to the oldest, and finds the hits that
//! several sources have. Where only one source has hits, it decodes nothing.

use sessionize_core::codec::{self, Decoder};
use sessionize_core::state::StateReader;

use super::hashes::{HashedHit, MOST_SPAN, Record, key_at};
use super::runs::{Member, Repeats, Runs, Times};
use crate::error::Result;
use crate::shuffle::{Partition, ShuffleWriter};

/// How many milliseconds before the new hits the evidence of a repeat is looked for.
const LONGEST_LOOK_BACK: i64 = 86_400_000;
const BLOB_BYTES: usize = 8 << 10;

/// Returns the repeats, and leaves in `shared` the hits of which a new copy may be one too many.
pub(super) fn search(
    mut stored: impl StateReader,
    new: &Partition,
    shared: &mut ShuffleWriter,
) -> Result<Repeats> {
    let mut cursor = new.cursor()?;
    let mut next_new = || -> Result<_> {
        Ok(cursor.next()?.map(|(key, value)| Record::new(key, value)).transpose()?)
    };
    let mut new = next_new()?;
    let Some(first) = &new else { return Ok(Repeats::default()) };
    stored.seek(&key_at(first.newest + MOST_SPAN))?;
    let (mut sweep, mut oldest_new) = (Sweep::new(shared), i64::MAX);
    loop {
        let stored_time = stored.entry().map(|(key, _)| Record::newest_in(key)).transpose()?;
        if let Some(record) = new.take_if(|record| Some(record.newest) > stored_time) {
            oldest_new = oldest_new.min(record.oldest);
            sweep.add(record)?;
            new = next_new()?;
            continue;
        }
        let (Some(time), Some((key, value))) = (stored_time, stored.entry()) else { break };
        let next_needed = new.as_ref().map(|record| record.newest + MOST_SPAN);
        let mut is_needed = time >= oldest_new || Some(time) <= next_needed;
        if !is_needed {
            sweep.compare_after(time)?;
            is_needed = sweep.runs.is_undecided() && oldest_new - time <= LONGEST_LOOK_BACK;
        }
        if is_needed {
            sweep.add(Record::stored(key, value)?)?;
            stored.advance()?;
        } else {
            sweep.forget();
            let Some(time) = next_needed else { break };
            stored.seek(&key_at(time))?;
        }
    }
    sweep.compare_after(i64::MIN)?;
    Ok(sweep.runs.finish())
}

struct Sweep<'a> {
    /// Records of one source that nothing overlaps so far.
    alone: Vec<Record>,
    /// Hits that a record which is still to come may overlap, and the time of the oldest.
    open: Vec<HashedHit>,
    oldest_open: i64,
    /// How many hits are open before they are compared next.
    most_open: usize,
    closed: Vec<HashedHit>,
    bits: Vec<u64>,
    runs: Runs,
    shared: &'a mut ShuffleWriter,
    blobs: u64,
}

impl<'a> Sweep<'a> {
    fn new(shared: &'a mut ShuffleWriter) -> Self {
        let (alone, open, closed, bits, runs) = Default::default();
        Self {
            alone,
            open,
            oldest_open: i64::MAX,
            most_open: 0,
            closed,
            bits,
            runs,
            shared,
            blobs: 0,
        }
    }

    /// No later record is newer than this one.
    fn add(&mut self, record: Record) -> Result<()> {
        if !self.open.is_empty()
            && (self.oldest_open > record.newest || self.open.len() > self.most_open)
        {
            self.compare_after(record.newest)?;
        }
        self.alone.retain(|earlier| earlier.oldest <= record.newest);
        let is_alone = self.alone.first().is_none_or(|earlier| earlier.source == record.source);
        self.alone.push(record);
        if !(is_alone && self.open.is_empty() && self.runs.is_empty()) {
            for record in self.alone.drain(..) {
                self.oldest_open = self.oldest_open.min(record.oldest);
                record.decode(&mut self.open)?;
            }
        }
        Ok(())
    }

    /// Drops what is open, as the sweep jumps over a time without new hits.
    fn forget(&mut self) {
        self.alone.clear();
        self.open.clear();
        self.oldest_open = i64::MAX;
        self.runs.pass_gap();
    }

    /// Compares the open hits that are newer than `time`.
    fn compare_after(&mut self, time: i64) -> Result<()> {
        self.closed.clear();
        self.closed.extend(self.open.extract_if(.., |hit| hit.time > time));
        self.most_open = 2 * self.open.len() + 4096;
        if self.open.is_empty() {
            self.oldest_open = i64::MAX;
        }

        let mut twice = self.maybe_twice();
        twice.sort_unstable_by_key(|hit| (!hit.time, hit.hash(), hit.source, hit.member().offset));
        let is_shared = |copies: &&[HashedHit]| copies[0].source != copies[copies.len() - 1].source;
        let copies = twice.chunk_by(|a, b| (a.time, a.hash()) == (b.time, b.hash()));
        let shared = Vec::from_iter(copies.filter(is_shared));
        if shared.is_empty() && self.runs.is_empty() {
            return Ok(());
        }
        let mut times = Times::default();
        for hits in self.closed.chunk_by(|a, b| a.source == b.source).rev() {
            times.entry(hits[0].source).or_default().extend(hits.iter().map(|hit| hit.time));
        }
        times.values_mut().for_each(|times| times.sort());

        let mut blob = Vec::new();
        for at_once in shared.chunk_by(|a, b| a[0].time == b[0].time) {
            for copies in at_once {
                self.runs.add(copies, &times);
                if copies.iter().any(HashedHit::is_new) {
                    put_copies(&mut blob, copies);
                }
                if blob.len() >= BLOB_BYTES {
                    self.keep(&mut blob)?;
                }
            }
            self.runs.end_time(at_once[0][0].time, &times);
        }
        self.runs.end_stretch(&times, time);
        self.keep(&mut blob)
    }

    /// The closed hits but for most of those whose hash comes only once, which spares sorting them.
    fn maybe_twice(&mut self) -> Vec<HashedHit> {
        let words = self.closed.len().next_power_of_two();
        self.bits.clear();
        self.bits.resize(2 * words, 0);
        let (once, twice) = self.bits.split_at_mut(words);
        let place = |hit: &HashedHit| {
            ((hit.hash() >> 13) as usize & (words - 1), 1 << (hit.hash() >> 7 & 63))
        };
        for (word, bit) in self.closed.iter().map(place) {
            twice[word] |= once[word] & bit;
            once[word] |= bit;
        }
        let is_twice = |hit: &&HashedHit| twice[place(hit).0] & place(hit).1 != 0;
        self.closed.iter().filter(is_twice).copied().collect()
    }

    fn keep(&mut self, blob: &mut Vec<u8>) -> Result<()> {
        if !blob.is_empty() {
            self.shared.push(0, &self.blobs.to_be_bytes(), &[blob]);
            self.blobs += 1;
            blob.clear();
        }
        self.shared.spill_if_full()
    }
}

fn put_copies(blob: &mut Vec<u8>, copies: &[HashedHit]) {
    codec::put_i64(blob, copies[0].time);
    codec::put_u64(blob, copies.len() as u64);
    for Member { source, offset, is_counted } in copies.iter().map(HashedHit::member) {
        codec::put_u64(blob, source);
        codec::put_u64(blob, offset.map_or(is_counted.into(), |offset| offset + 2));
    }
}

/// Shows `visit` the time and the copies of each hit that a [`search`] left in `shared`.
pub(super) fn each_shared(
    shared: &Partition,
    mut visit: impl FnMut(i64, &[Member]) -> Result<()>,
) -> Result<()> {
    let (mut cursor, mut members) = (shared.cursor()?, Vec::new());
    while let Some((_, mut blob)) = cursor.next()? {
        while !blob.is_empty() {
            let mut copies = Decoder::new(blob);
            let time = copies.i64()?;
            members.clear();
            for _ in 0..copies.u64()? {
                let (source, place) = (copies.u64()?, copies.u64()?);
                members.push(Member {
                    source,
                    offset: place.checked_sub(2),
                    is_counted: place == 1,
                });
            }
            visit(time, &members)?;
            blob = copies.rest();
        }
    }
    Ok(())
}
