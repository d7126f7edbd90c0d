//! The heavy part of an Elastic sketch: buckets of keys, from which the lightest is voted out.

use sessionize_core::codec::{DecodeError, Decoder, put_bytes, put_u64};

use crate::Key;
use crate::hash::{reduce, remix};

pub(super) const SLOTS: usize = 7;
/// How many times its own weight it takes to vote a key out.
const EVICTION_RATIO: u64 = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Bucket {
    /// The weight turned away since the last eviction.
    votes: u64,
    /// Zero in a free slot.
    counts: [u64; SLOTS],
    keys: [Key; SLOTS],
}

impl Bucket {
    #[inline]
    fn find(&self, key: &[u8]) -> Option<usize> {
        (0..SLOTS).find(|&at| self.counts[at] > 0 && *self.keys[at] == *key)
    }
}

/// Where a key was counted.
pub(super) struct Placement {
    /// Counted over all buckets.
    pub(super) slot: usize,
    /// The key that lost the slot, and its weight.
    pub(super) evicted: Option<(Key, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Heavy(Vec<Bucket>);

impl Heavy {
    pub(super) fn new(buckets: usize) -> Self {
        Self(vec![Bucket::default(); buckets])
    }

    #[inline]
    fn bucket_of(&self, hash: u64) -> usize {
        reduce(remix(hash, 0), self.0.len())
    }

    /// Counts the key, or returns `None` if it belongs in the light part.
    #[inline]
    pub(super) fn insert(&mut self, hash: u64, key: &[u8], weight: u64) -> Option<Placement> {
        let number = self.bucket_of(hash);
        let bucket = &mut self.0[number];
        if let Some(at) = bucket.find(key) {
            bucket.counts[at] = bucket.counts[at].saturating_add(weight);
            return Some(Placement { slot: number * SLOTS + at, evicted: None });
        }
        let (lightest, at) = bucket.counts.into_iter().zip(0..).min()?;
        bucket.votes = bucket.votes.saturating_add(weight);
        if weight == 0 || bucket.votes < lightest.saturating_mul(EVICTION_RATIO) {
            return None;
        }
        (bucket.votes, bucket.counts[at]) = (0, weight);
        let former = std::mem::replace(&mut bucket.keys[at], key.into());
        let evicted = (lightest > 0).then_some((former, lightest));
        Some(Placement { slot: number * SLOTS + at, evicted })
    }

    pub(super) fn count(&self, hash: u64, key: &[u8]) -> u64 {
        let bucket = &self.0[self.bucket_of(hash)];
        bucket.find(key).map_or(0, |at| bucket.counts[at])
    }

    /// Every slot in order, free ones included.
    pub(super) fn slots(&self) -> impl Iterator<Item = (&Key, u64)> {
        self.0.iter().flat_map(|bucket| bucket.keys.iter().zip(bucket.counts))
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        for bucket in &self.0 {
            put_u64(out, bucket.votes);
            for (key, count) in bucket.keys.iter().zip(bucket.counts) {
                put_u64(out, count);
                put_bytes(out, key);
            }
        }
    }

    pub(super) fn decode(buckets: usize, input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let decode_bucket = |_| {
            let mut bucket = Bucket { votes: input.u64()?, ..Bucket::default() };
            for (key, count) in bucket.keys.iter_mut().zip(&mut bucket.counts) {
                (*count, *key) = (input.u64()?, input.bytes()?.into());
            }
            Ok(bucket)
        };
        (0..buckets).map(decode_bucket).collect::<Result<_, _>>().map(Self)
    }
}
