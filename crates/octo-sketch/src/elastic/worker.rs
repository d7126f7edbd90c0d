//! The per-thread part of an Elastic sketch.

use super::ElasticPlan;
use super::heavy::{Heavy, SLOTS};
use crate::traits::gather;
use crate::{Input, Key, PlanId, Threshold, Worker, hash_key};

/// A change to an [`Elastic`](super::Elastic) sketch.
#[derive(Clone, Debug)]
pub struct ElasticDelta {
    pub(super) plan: PlanId,
    pub(super) target: Target,
    pub(super) weight: u64,
}

#[derive(Clone, Debug)]
pub(super) enum Target {
    Heavy(Key),
    Light(usize),
}

/// The worker of an [`ElasticPlan`].
#[derive(Clone, Debug)]
pub struct ElasticWorker {
    plan: ElasticPlan,
    id: PlanId,
    /// Its counts outlive promotions, or the next new key would evict a key just promoted.
    heavy: Heavy,
    /// The weight not yet promoted, for each heavy slot.
    pending: Vec<u8>,
    light: Vec<u8>,
}

impl ElasticWorker {
    pub(super) fn new(plan: ElasticPlan) -> Self {
        let (pending, light) = (vec![0; plan.buckets * SLOTS], vec![0; plan.cells]);
        Self { plan, id: plan.id(), heavy: Heavy::new(plan.buckets), pending, light }
    }

    #[inline]
    fn add_light(&mut self, hash: u64, weight: u64, threshold: Threshold) -> Option<ElasticDelta> {
        let cell = self.plan.cell(hash);
        let weight = gather(&mut self.light[cell], weight, threshold)?;
        Some(ElasticDelta { plan: self.id, target: Target::Light(cell), weight })
    }
}

impl Worker for ElasticWorker {
    type Delta = ElasticDelta;

    #[inline]
    fn count(
        &mut self,
        Input { hash, key, weight }: Input<'_>,
        threshold: Threshold,
        promote: &mut impl FnMut(ElasticDelta),
    ) {
        let Some(placed) = self.heavy.insert(hash, key, weight) else {
            return self.add_light(hash, weight, threshold).into_iter().for_each(promote);
        };
        if let Some((evicted, _)) = placed.evicted {
            let pending = std::mem::take(&mut self.pending[placed.slot]).into();
            let hash = hash_key(self.plan.seed, &evicted);
            self.add_light(hash, pending, threshold).into_iter().for_each(&mut *promote);
        }
        if let Some(weight) = gather(&mut self.pending[placed.slot], weight, threshold) {
            promote(ElasticDelta { plan: self.id, target: Target::Heavy(key.into()), weight });
        }
    }

    fn release(&mut self, promote: &mut impl FnMut(ElasticDelta)) {
        let heavy = self.heavy.slots().zip(&mut self.pending).filter(|slot| *slot.1 > 0);
        let heavy = heavy.map(|((key, _), counter)| (Target::Heavy(key.clone()), counter));
        let light = self.light.iter_mut().enumerate().filter(|cell| *cell.1 > 0);
        let light = light.map(|(cell, counter)| (Target::Light(cell), counter));
        for (target, counter) in heavy.chain(light) {
            promote(ElasticDelta { plan: self.id, target, weight: std::mem::take(counter).into() });
        }
    }
}
