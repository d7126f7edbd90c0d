//! The counters and the only heap.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use foldhash::fast::RandomState;
use sessionize_core::codec::{Codec, DecodeError, Decoder, put_bytes, put_u64};

use super::{Change, MAX_KEYS, TopKDelta};
use crate::{Aggregator, Error, Grid, Key, Merge, PlanId};

/// A [`Grid`] and its `k` heaviest keys.
///
/// # Encoding
///
/// Varints: `k` and the number of keys. Then each key behind its length, and the [`Grid`].
#[derive(Clone, Debug)]
pub struct TopK<const SIGNED: bool> {
    grid: Grid<SIGNED>,
    k: usize,
    /// Lightest first, by the estimate a key had when it was last challenged. Refreshing only
    /// then makes a promotion of a key that is already here one look-up.
    heap: BinaryHeap<Reverse<(i64, Key)>>,
    members: HashSet<Key, RandomState>,
}

impl<const SIGNED: bool> TopK<SIGNED> {
    pub(super) fn new(grid: Grid<SIGNED>, k: usize) -> Self {
        Self { grid, k, heap: BinaryHeap::new(), members: HashSet::default() }
    }

    /// Counts `key` directly, with no worker.
    pub fn insert(&mut self, key: &[u8], weight: u64) {
        let hash = self.grid.hash(key);
        self.grid.insert_hashed(hash, weight);
        self.consider(hash, key);
    }

    /// The counters, which estimate any key.
    pub fn grid(&self) -> &Grid<SIGNED> {
        &self.grid
    }

    /// At most `k` keys with their present estimates: heaviest first, then in the order of keys.
    pub fn top(&self) -> Vec<(&[u8], i64)> {
        let mut top =
            Vec::from_iter(self.members.iter().map(|key| (&**key, self.grid.estimate(key))));
        top.sort_unstable_by_key(|&(key, estimate)| (Reverse(estimate), key));
        top
    }

    #[inline]
    pub(crate) fn id(&self) -> PlanId {
        self.grid.id.with(self.k)
    }

    fn consider(&mut self, hash: u64, key: &[u8]) {
        if self.members.contains(key) {
            return;
        }
        let estimate = self.grid.estimate_hashed(hash);
        if estimate > 0 && self.make_room(estimate) {
            self.admit(estimate, key);
        }
    }

    fn admit(&mut self, estimate: i64, key: &[u8]) {
        if self.members.insert(key.into()) {
            self.heap.push(Reverse((estimate, key.into())));
        }
    }

    /// Whether there is a place for a key of this weight, if need be the lightest key's.
    fn make_room(&mut self, challenger: i64) -> bool {
        while self.heap.len() >= self.k {
            if self.heap.peek().is_some_and(|Reverse((known, _))| *known >= challenger) {
                return false;
            }
            let Some(Reverse((known, key))) = self.heap.pop() else { break };
            let present = self.grid.estimate(&key);
            if present > known {
                self.heap.push(Reverse((present, key)));
            } else {
                self.members.remove(&key);
            }
        }
        true
    }
}

impl<const SIGNED: bool> Aggregator for TopK<SIGNED> {
    type Delta = TopKDelta;

    #[inline]
    fn apply(&mut self, TopKDelta(plan, change): TopKDelta) -> Result<(), Error> {
        self.id().check(plan)?;
        match change {
            Change::Cell(cell) => self.grid.apply(cell)?,
            Change::Candidate(key) => self.consider(self.grid.hash(&key), &key),
        }
        Ok(())
    }
}

/// Counters add exactly. The keys are the heaviest of those that either side names.
impl<const SIGNED: bool> Merge for TopK<SIGNED> {
    fn merge(&mut self, other: &Self) -> Result<(), Error> {
        Error::check_geometry(&("k", self.k), &("k", other.k))?;
        self.grid.merge(&other.grid)?;
        self.members.clear();
        for Reverse((_, key)) in std::mem::take(&mut self.heap).iter().chain(&other.heap) {
            self.consider(self.grid.hash(key), key);
        }
        Ok(())
    }
}

impl<const SIGNED: bool> Codec for TopK<SIGNED> {
    fn encode(&self, out: &mut Vec<u8>) {
        put_u64(out, self.k as u64);
        put_u64(out, self.members.len() as u64);
        self.top().iter().for_each(|(key, _)| put_bytes(out, key));
        self.grid.encode(out);
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        let (k, length) = (input.u64()?, input.u64()?);
        if !(1..=MAX_KEYS as u64).contains(&k) || length > k {
            return Err(DecodeError);
        }
        let keys = (0..length).map(|_| input.bytes()).collect::<Result<Vec<_>, _>>()?;
        self.grid.decode(input)?;
        self.k = k as usize;
        self.heap.clear();
        self.members.clear();
        keys.into_iter().for_each(|key| self.admit(self.grid.estimate(key), key));
        Ok(())
    }
}
