//! The Elastic sketch: heavy keys are counted by name, and the rest share plain counters.

mod heavy;
mod worker;

use std::cmp::Reverse;

use sessionize_core::codec::{Codec, DecodeError, Decoder, put_u64};

use self::heavy::Heavy;
use self::worker::Target;
pub use self::worker::{ElasticDelta, ElasticWorker};
use crate::hash::{reduce, remix};
use crate::{Aggregator, Error, Input, Merge, Plan, PlanId, hash_key};

/// Builds an [`Elastic`] sketch and its workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ElasticPlan {
    buckets: usize,
    cells: usize,
    seed: u64,
}

impl ElasticPlan {
    /// A plan with 1 to 2^20 heavy `buckets` of seven keys each, and 1 to 2^28 light `cells`.
    pub fn new(buckets: usize, cells: usize, seed: u64) -> Result<Self, Error> {
        Error::require((1..=1 << 20).contains(&buckets), "buckets", "from 1 to 2^20")?;
        Error::require((1..=1 << 28).contains(&cells), "cells", "from 1 to 2^28")?;
        Ok(Self { buckets, cells, seed })
    }

    #[inline]
    fn id(&self) -> PlanId {
        PlanId::of([self.buckets as u64, self.cells as u64, self.seed])
    }

    #[inline]
    fn cell(&self, hash: u64) -> usize {
        reduce(remix(hash, 1), self.cells)
    }
}

impl Plan for ElasticPlan {
    type Item = [u8];
    type Delta = ElasticDelta;
    type Worker = ElasticWorker;
    type Parent = Elastic;

    #[inline]
    fn prepare<'a>(&self, key: &'a [u8], weight: u64) -> Input<'a> {
        Input { hash: hash_key(self.seed, key), key, weight }
    }

    fn worker(&self, _: usize) -> ElasticWorker {
        ElasticWorker::new(*self)
    }

    fn parent(&self) -> Elastic {
        Elastic { plan: *self, heavy: Heavy::new(self.buckets), light: vec![0; self.cells] }
    }
}

/// The weights of all keys, and the names of the heavy ones.
///
/// Any worker may have counted part of a heavy key as light, so an estimate always includes the
/// key's light cell. After a flush it is therefore never under the truth.
///
/// # Encoding
///
/// Varints: buckets, cells and seed. Then each bucket: its votes, and seven times a weight and a
/// key behind its length. Then each cell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Elastic {
    plan: ElasticPlan,
    heavy: Heavy,
    light: Vec<u64>,
}

impl Elastic {
    /// Adds `weight` to a key.
    pub fn insert(&mut self, key: &[u8], weight: u64) {
        let hash = hash_key(self.plan.seed, key);
        let (hash, weight) = match self.heavy.insert(hash, key, weight).map(|placed| placed.evicted)
        {
            None => (hash, weight),
            Some(Some((evicted, weight))) => (hash_key(self.plan.seed, &evicted), weight),
            Some(None) => return,
        };
        self.add_light(self.plan.cell(hash), weight);
    }

    fn add_light(&mut self, cell: usize, weight: u64) {
        if let Some(counter) = self.light.get_mut(cell) {
            *counter = counter.saturating_add(weight);
        }
    }

    /// The weight of a key.
    pub fn estimate(&self, key: &[u8]) -> u64 {
        let hash = hash_key(self.plan.seed, key);
        self.heavy.count(hash, key).saturating_add(self.light[self.plan.cell(hash)])
    }

    /// The `n` heaviest keys of the heavy part, by falling estimate and then by key.
    pub fn top(&self, n: usize) -> Vec<(&[u8], u64)> {
        let mut top: Vec<_> = self.residents().map(|(key, _)| (key, self.estimate(key))).collect();
        top.sort_unstable_by_key(|&(key, estimate)| (Reverse(estimate), key));
        top.truncate(n);
        top
    }

    fn residents(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.heavy.slots().filter(|slot| slot.1 > 0).map(|(key, weight)| (&**key, weight))
    }
}

impl Aggregator for Elastic {
    type Delta = ElasticDelta;

    fn apply(&mut self, delta: ElasticDelta) -> Result<(), Error> {
        self.plan.id().check(delta.plan)?;
        match delta.target {
            Target::Heavy(key) => self.insert(&key, delta.weight),
            Target::Light(cell) => self.add_light(cell, delta.weight),
        }
        Ok(())
    }
}

impl Merge for Elastic {
    fn merge(&mut self, other: &Self) -> Result<(), Error> {
        Error::check_geometry(&self.plan, &other.plan)?;
        other.residents().for_each(|(key, weight)| self.insert(key, weight));
        other.light.iter().enumerate().for_each(|(cell, &weight)| self.add_light(cell, weight));
        Ok(())
    }
}

impl Codec for Elastic {
    fn encode(&self, out: &mut Vec<u8>) {
        for number in [self.plan.buckets as u64, self.plan.cells as u64, self.plan.seed] {
            put_u64(out, number);
        }
        self.heavy.encode(out);
        self.light.iter().for_each(|&weight| put_u64(out, weight));
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        let [buckets, cells] =
            [input.u64()?, input.u64()?].map(|size| size.try_into().unwrap_or(0));
        let plan = ElasticPlan::new(buckets, cells, input.u64()?);
        let plan = plan.map_err(|_| DecodeError)?;
        let heavy = Heavy::decode(plan.buckets, input)?;
        let light = (0..plan.cells).map(|_| input.u64()).collect::<Result<_, _>>()?;
        *self = Self { plan, heavy, light };
        Ok(())
    }
}
