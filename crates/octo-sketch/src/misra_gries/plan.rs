//! Misra-Gries across threads: workers add up repeats, and only the parent drops any weight.

use super::MisraGries;
use crate::hash::{reduce, remix};
use crate::narrow::gather;
use crate::{Aggregator, Input, Key, KeyDelta, Plan, Threshold, Worker};

/// Builds a [`MisraGries`] and its workers. After a flush, all of its guarantees hold.
#[derive(Clone, Debug, Default)]
pub struct MisraGriesPlan(MisraGries);

impl MisraGriesPlan {
    /// A plan for the summary that [`MisraGries::new`] builds.
    pub fn new(counters: usize) -> Result<Self, crate::Error> {
        MisraGries::new(counters).map(Self)
    }
}

impl Plan for MisraGriesPlan {
    type Item = [u8];
    type Delta = KeyDelta;
    type Worker = MisraGriesWorker;
    type Parent = MisraGries;

    #[inline]
    fn prepare<'a>(&self, key: &'a [u8], weight: u64) -> Input<'a> {
        Input { hash: MisraGries::hash(key), key, weight }
    }

    fn worker(&self, _: usize) -> MisraGriesWorker {
        MisraGriesWorker(vec![Default::default(); self.0.counters.min(1 << 14) * 4])
    }

    fn parent(&self) -> MisraGries {
        self.0.clone()
    }
}

/// The worker of a [`MisraGriesPlan`]: a cache of recent keys. It promotes a key and its weight at
/// the threshold, or when another key needs the slot.
#[derive(Clone, Debug)]
pub struct MisraGriesWorker(Vec<(Key, u8)>);

impl Worker for MisraGriesWorker {
    type Delta = KeyDelta;

    #[inline]
    fn insert(
        &mut self,
        input: Input<'_>,
        threshold: Threshold,
        promote: &mut impl FnMut(KeyDelta),
    ) {
        // Routing by key may have used up some bits of the hash.
        let slot = reduce(remix(input.hash, 0), self.0.len());
        let slot = &mut self.0[slot];
        if *slot.0 != *input.key {
            let (displaced, count) = std::mem::replace(slot, (input.key.into(), 0));
            if count > 0 {
                promote(KeyDelta(displaced, count.into()));
            }
        }
        if let Some(count) = gather(&mut slot.1, input.weight, threshold) {
            promote(KeyDelta(slot.0.clone(), count));
        }
    }

    fn flush(&mut self, promote: &mut impl FnMut(KeyDelta)) {
        for (key, count) in self.0.iter_mut().filter(|slot| slot.1 > 0).map(std::mem::take) {
            promote(KeyDelta(key, count.into()));
        }
    }
}

impl Aggregator for MisraGries {
    type Delta = KeyDelta;

    #[inline]
    fn apply(&mut self, KeyDelta(key, weight): KeyDelta) {
        self.insert(&key, weight);
    }
}
