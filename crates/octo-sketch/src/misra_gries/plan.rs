//! Misra-Gries across threads: workers add up repeats, and only the parent drops any weight.

use super::MisraGries;
use crate::hash::{reduce, remix};
use crate::traits::gather;
use crate::{Aggregator, Error, Input, Key, KeyDelta, Plan, PlanId, Threshold, Worker};

/// Builds a [`MisraGries`] and its workers. After a flush, all of its guarantees hold.
#[derive(Clone, Debug, Default)]
pub struct MisraGriesPlan(MisraGries);

impl MisraGriesPlan {
    /// A plan for the summary that [`MisraGries::new`] builds.
    pub fn new(counters: usize) -> Result<Self, Error> {
        MisraGries::new(counters).map(Self)
    }
}

#[inline]
fn plan_id(summary: &MisraGries) -> PlanId {
    PlanId::of([summary.counters as u64])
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
        let slots = vec![Default::default(); self.0.counters.min(1 << 14) * 4];
        MisraGriesWorker { id: plan_id(&self.0), slots }
    }

    fn parent(&self) -> MisraGries {
        self.0.clone()
    }
}

/// The worker of a [`MisraGriesPlan`]: a cache of recent keys. It promotes a key and its weight at
/// the threshold, or when another key needs the slot.
#[derive(Clone, Debug)]
pub struct MisraGriesWorker {
    id: PlanId,
    slots: Vec<(Key, u8)>,
}

impl Worker for MisraGriesWorker {
    type Delta = KeyDelta;

    #[inline]
    fn count(
        &mut self,
        input: Input<'_>,
        threshold: Threshold,
        promote: &mut impl FnMut(KeyDelta),
    ) {
        // Routing by key may have used up some bits of the hash.
        let slot = reduce(remix(input.hash, 0), self.slots.len());
        let slot = &mut self.slots[slot];
        if *slot.0 != *input.key {
            let (displaced, count) = std::mem::replace(slot, (input.key.into(), 0));
            if count > 0 {
                promote(KeyDelta(self.id, displaced, count.into()));
            }
        }
        if let Some(count) = gather(&mut slot.1, input.weight, threshold) {
            promote(KeyDelta(self.id, slot.0.clone(), count));
        }
    }

    fn release(&mut self, promote: &mut impl FnMut(KeyDelta)) {
        for (key, count) in self.slots.iter_mut().filter(|slot| slot.1 > 0).map(std::mem::take) {
            promote(KeyDelta(self.id, key, count.into()));
        }
    }
}

impl Aggregator for MisraGries {
    type Delta = KeyDelta;

    #[inline]
    fn apply(&mut self, KeyDelta(plan, key, weight): KeyDelta) -> Result<(), Error> {
        plan_id(self).check(plan).map(|()| self.insert(&key, weight))
    }
}
