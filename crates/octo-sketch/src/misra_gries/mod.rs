//! The most frequent keys, with an error bound that is certain.

mod plan;

use hashbrown::{HashTable, hash_table};
use sessionize_core::codec::{Codec, DecodeError, Decoder, put_bytes, put_u64};

pub use self::plan::{MisraGriesPlan, MisraGriesWorker};
use crate::{Error, Merge};

/// Keeps twice as many positions within a `u32`.
const MAX_COUNTERS: usize = 1 << 30;

/// A mergeable summary of the heaviest keys.
///
/// After any inserts, merges and encodings, in any order, a count is never over the truth and at
/// most [`max_error`](Self::max_error) under it, which is at most `total / (counters + 1)`. With
/// `2n` counters, [`top(n)`](Self::top) holds every key heavier than `total / n`. With no more
/// distinct keys than counters, every count is exact.
///
/// In memory it holds up to twice `counters` keys, so that it drops light ones in batches.
///
/// # Encoding
///
/// Four varints: the counters, the total, the maximum error and the number of entries, which is at
/// most the counters. Then each entry, in no promised order: its count as a varint, and its key
/// behind its length as a varint.
#[derive(Clone, Debug)]
pub struct MisraGries {
    counters: usize,
    total: u64,
    /// The sum of what each purge took from every count.
    error: u64,
    /// Positions in `entries`.
    index: HashTable<u32>,
    entries: Vec<Entry>,
    /// The keys of `entries`, end to end and in the same order.
    keys: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    hash: u64,
    count: u64,
    key_end: usize,
}

#[inline]
fn key_at<'a>(entries: &[Entry], keys: &'a [u8], at: usize) -> &'a [u8] {
    let start = entries.get(at.wrapping_sub(1)).map_or(0, |before| before.key_end);
    &keys[start..entries[at].key_end]
}

/// A summary with 400 counters.
impl Default for MisraGries {
    fn default() -> Self {
        Self::with_counters(400)
    }
}

impl MisraGries {
    /// An empty summary. Fails unless `counters` is 1 to 2^30.
    pub fn new(counters: usize) -> Result<Self, Error> {
        Error::require((1..=MAX_COUNTERS).contains(&counters), "counters", "from 1 to 2^30")?;
        Ok(Self::with_counters(counters))
    }

    pub(crate) fn with_counters(counters: usize) -> Self {
        let (index, entries, keys) = Default::default();
        Self { counters: counters.min(MAX_COUNTERS), total: 0, error: 0, index, entries, keys }
    }

    #[inline]
    fn hash(key: &[u8]) -> u64 {
        crate::hash_key(0, key)
    }

    /// Adds `weight` to a key.
    #[inline]
    pub fn insert(&mut self, key: &[u8], weight: u64) {
        self.insert_hashed(Self::hash(key), key, weight);
    }

    /// Keys are compared by their bytes, so any hash will do that is always the same for a key.
    #[inline]
    pub(crate) fn insert_hashed(&mut self, hash: u64, key: &[u8], weight: u64) {
        if weight > 0 {
            self.total = self.total.saturating_add(weight);
            self.add(hash, key, weight);
        }
    }

    #[inline]
    fn add(&mut self, hash: u64, key: &[u8], weight: u64) {
        let Self { index, entries, keys, .. } = self;
        let is_key = |&at: &u32| key_at(entries, keys, at as usize) == key;
        match index.entry(hash, is_key, |&at| entries[at as usize].hash) {
            hash_table::Entry::Occupied(slot) => {
                let count = &mut entries[*slot.get() as usize].count;
                *count = count.saturating_add(weight);
            }
            hash_table::Entry::Vacant(slot) => {
                slot.insert(entries.len() as u32);
                keys.extend_from_slice(key);
                entries.push(Entry { hash, count: weight, key_end: keys.len() });
                if entries.len() >= 2 * self.counters {
                    self.purge();
                }
            }
        }
    }

    /// What to take from every count so that at most `counters` stay positive. More than
    /// `counters` keys lose all of it, which is what bounds the error.
    fn cut(&self) -> u64 {
        let Some(lightest_to_drop) = self.entries.len().checked_sub(self.counters + 1) else {
            return 0;
        };
        let mut counts: Vec<u64> = self.entries.iter().map(|entry| entry.count).collect();
        *counts.select_nth_unstable(lightest_to_drop).1
    }

    #[inline(never)]
    fn purge(&mut self) {
        let cut = self.cut();
        self.error = self.error.saturating_add(cut);
        let (mut read, mut written) = (0, 0);
        self.entries.retain_mut(|entry| {
            let key = std::mem::replace(&mut read, entry.key_end)..entry.key_end;
            if entry.count <= cut {
                return false;
            }
            if key.start != written {
                self.keys.copy_within(key.clone(), written);
            }
            written += key.len();
            (entry.count, entry.key_end) = (entry.count - cut, written);
            true
        });
        self.keys.truncate(written);
        self.index.clear();
        for (at, entry) in (0..).zip(&self.entries) {
            self.index.insert_unique(entry.hash, at, |&at| self.entries[at as usize].hash);
        }
    }

    /// Forgets the keys that `keeps` refuses. The total and the bound for the others stay.
    pub fn retain(&mut self, mut keeps: impl FnMut(&[u8]) -> bool) {
        let mut kept =
            Self { total: self.total, error: self.error, ..Self::with_counters(self.counters) };
        for (entry, (key, count)) in
            self.entries.iter().zip(self.iter()).filter(|(_, (key, _))| keeps(key))
        {
            kept.add(entry.hash, key, count);
        }
        *self = kept;
    }

    /// The keys held and their counts, in no promised order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], u64)> {
        let entries = self.entries.iter().enumerate();
        entries.map(|(at, entry)| (key_at(&self.entries, &self.keys, at), entry.count))
    }

    /// The `n` heaviest keys, by falling count and then by key.
    pub fn top(&self, n: usize) -> Vec<(&[u8], u64)> {
        let mut top: Vec<_> = self.iter().collect();
        top.sort_unstable_by_key(|&(key, count)| (std::cmp::Reverse(count), key));
        top.truncate(n);
        top
    }

    /// The sum of all weights added.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// The most by which any count is under the truth, and so the most an absent key can weigh.
    pub fn max_error(&self) -> u64 {
        self.error
    }

    /// Whether nothing has been added.
    pub fn is_empty(&self) -> bool {
        self.total == 0
    }

    /// Forgets every key, and keeps the buffers.
    pub fn clear(&mut self) {
        (self.total, self.error) = (0, 0);
        self.index.clear();
        self.entries.clear();
        self.keys.clear();
    }

    /// The bytes allocated.
    pub fn heap_bytes(&self) -> usize {
        let entries = self.entries.capacity() * size_of::<Entry>();
        self.index.allocation_size() + entries + self.keys.capacity()
    }

    /// Adds everything `other` has seen. Fails if the numbers of counters differ.
    pub fn merge(&mut self, other: &Self) -> Result<(), Error> {
        Error::check_geometry(&("counters", self.counters), &("counters", other.counters))?;
        self.total = self.total.saturating_add(other.total);
        self.error = self.error.saturating_add(other.error);
        for (entry, (key, count)) in other.entries.iter().zip(other.iter()) {
            self.add(entry.hash, key, count);
        }
        Ok(())
    }

    fn decode_into_empty(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        let [counters, total, error, length] =
            [input.u64()?, input.u64()?, input.u64()?, input.u64()?];
        if !(1..=MAX_COUNTERS as u64).contains(&counters) || length > counters || error > total {
            return Err(DecodeError);
        }
        (self.counters, self.total, self.error) = (counters as usize, total, error);
        let room = input.rest().len().min(length as usize);
        self.index.reserve(room, |&at| self.entries[at as usize].hash);
        self.entries.reserve(room);
        for _ in 0..length {
            let (count, key) = (input.u64()?, input.bytes()?);
            self.add(Self::hash(key), key, count);
            if !(1..=total).contains(&count) {
                return Err(DecodeError);
            }
        }
        Ok(())
    }
}

impl Merge for MisraGries {
    fn merge(&mut self, other: &Self) -> Result<(), Error> {
        Self::merge(self, other)
    }
}

impl Codec for MisraGries {
    fn encode(&self, out: &mut Vec<u8>) {
        let cut = self.cut();
        let kept = || self.iter().filter(|&(_, count)| count > cut);
        let error = self.error.saturating_add(cut);
        for number in [self.counters as u64, self.total, error, kept().count() as u64] {
            put_u64(out, number);
        }
        for (key, count) in kept() {
            put_u64(out, count - cut);
            put_bytes(out, key);
        }
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        self.clear();
        self.decode_into_empty(input).inspect_err(|_| self.clear())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_with_one_hash_stay_apart() {
        let mut summary = MisraGries::with_counters(2);
        for (key, weight) in [(b"b", 5), (b"a", 3), (b"b", 1)] {
            summary.insert_hashed(0, key, weight);
        }
        assert_eq!(summary.top(2), [(&b"b"[..], 6), (b"a", 3)]);
    }
}
