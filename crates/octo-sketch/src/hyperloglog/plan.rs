//! HyperLogLog across threads: a worker passes on every hash that changes its own sketch.

use super::HyperLogLog;
use crate::{Aggregator, Error, Input, Plan, Threshold, Worker, hash_key};

/// Builds a [`HyperLogLog`] and its workers. Keys are hashed by [`hash_key`] with seed 0.
///
/// Workers ignore the threshold: changes soon become rare, and the parent never lags.
#[derive(Clone, Debug, Default)]
pub struct HyperLogLogPlan(HyperLogLog);

impl HyperLogLogPlan {
    /// A plan for the sketch that [`HyperLogLog::new`] builds.
    pub fn new(precision: u8) -> Result<Self, Error> {
        HyperLogLog::new(precision).map(Self)
    }
}

impl Plan for HyperLogLogPlan {
    type Item = [u8];
    type Delta = HyperLogLogDelta;
    type Worker = HyperLogLogWorker;
    type Parent = HyperLogLog;

    #[inline]
    fn prepare<'a>(&self, item: &'a [u8], weight: u64) -> Input<'a> {
        Input { hash: hash_key(0, item), key: &[], weight }
    }

    fn worker(&self, _: usize) -> HyperLogLogWorker {
        HyperLogLogWorker(self.parent())
    }

    fn parent(&self) -> HyperLogLog {
        self.0.clone()
    }

    fn lag(&self, _: Threshold) -> u64 {
        0
    }
}

/// A change to a [`HyperLogLog`]: a hash that may be new to it.
#[derive(Clone, Copy, Debug)]
pub struct HyperLogLogDelta {
    precision: u8,
    hash: u64,
}

/// The worker of a [`HyperLogLogPlan`].
#[derive(Clone, Debug)]
pub struct HyperLogLogWorker(HyperLogLog);

impl Worker for HyperLogLogWorker {
    type Delta = HyperLogLogDelta;

    #[inline]
    fn count(
        &mut self,
        input: Input<'_>,
        _: Threshold,
        promote: &mut impl FnMut(HyperLogLogDelta),
    ) {
        // A worker withholds new hashes only after sending enough to end the parent's exact set.
        if input.weight > 0 && self.0.observe(input.hash) {
            promote(HyperLogLogDelta { precision: self.0.precision, hash: input.hash });
        }
    }

    fn release(&mut self, _: &mut impl FnMut(HyperLogLogDelta)) {}
}

impl Aggregator for HyperLogLog {
    type Delta = HyperLogLogDelta;

    #[inline]
    fn apply(&mut self, delta: HyperLogLogDelta) -> Result<(), Error> {
        if delta.precision != self.precision {
            return Err(Error::ForeignDelta);
        }
        self.insert_hash(delta.hash);
        Ok(())
    }
}
