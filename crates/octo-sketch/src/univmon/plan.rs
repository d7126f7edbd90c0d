//! UnivMon across threads: a top-k worker for each level.

use super::{MAX_LEVELS, UnivMon, levels_reached};
use crate::traits::gather;
use crate::{
    Aggregator, CountSketchPlan, Error, Input, Plan, PlanId, Threshold, TopKDelta, TopKPlan,
    TopKWorker, Worker,
};

/// Builds a [`UnivMon`] and its workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnivMonPlan {
    levels: usize,
    level: TopKPlan<true>,
}

impl UnivMonPlan {
    /// A plan with 1 to 32 `levels`, each a Count sketch of `rows` by `width` that names `k` keys.
    ///
    /// The last level must have room for all of its keys, so `k * 2^(levels - 1)` should be well
    /// over the number of distinct keys. The error of the sums falls with the square root of `k`.
    pub fn new(
        levels: usize,
        rows: usize,
        width: usize,
        k: usize,
        seed: u64,
    ) -> Result<Self, Error> {
        Error::require((1..=MAX_LEVELS).contains(&levels), "levels", "from 1 to 32")?;
        Ok(Self { levels, level: TopKPlan::new(CountSketchPlan::new(rows, width, seed)?, k)? })
    }
}

impl Plan for UnivMonPlan {
    type Item = [u8];
    type Delta = UnivMonDelta;
    type Worker = UnivMonWorker;
    type Parent = UnivMon;

    #[inline]
    fn prepare<'a>(&self, key: &'a [u8], weight: u64) -> Input<'a> {
        self.level.prepare(key, weight)
    }

    fn worker(&self, index: usize) -> UnivMonWorker {
        let level = self.level.worker(index);
        UnivMonWorker { id: level.id.with(self.levels), total: 0, levels: vec![level; self.levels] }
    }

    fn parent(&self) -> UnivMon {
        UnivMon { total: 0, levels: vec![self.level.parent(); self.levels] }
    }
}

/// A change to a [`UnivMon`].
#[derive(Clone, Debug)]
pub struct UnivMonDelta(PlanId, Change);

#[derive(Clone, Debug)]
enum Change {
    Total(u64),
    Level(usize, TopKDelta),
}

/// The worker of a [`UnivMonPlan`]. As with a [`TopKWorker`], flush all workers twice.
#[derive(Clone, Debug)]
pub struct UnivMonWorker {
    id: PlanId,
    total: u8,
    levels: Vec<TopKWorker<true>>,
}

impl Worker for UnivMonWorker {
    type Delta = UnivMonDelta;

    #[inline]
    fn count(
        &mut self,
        input: Input<'_>,
        threshold: Threshold,
        promote: &mut impl FnMut(UnivMonDelta),
    ) {
        if let Some(weight) = gather(&mut self.total, input.weight, threshold) {
            promote(UnivMonDelta(self.id, Change::Total(weight)));
        }
        for (at, level) in self.levels.iter_mut().enumerate().take(levels_reached(input.hash)) {
            // What a level withholds counts double in the level above, so it may hold half as much.
            let threshold = Threshold::new(threshold.get() >> at.min(7));
            level.insert(input, threshold, &mut |delta| {
                promote(UnivMonDelta(self.id, Change::Level(at, delta)));
            });
        }
    }

    fn release(&mut self, promote: &mut impl FnMut(UnivMonDelta)) {
        promote(UnivMonDelta(self.id, Change::Total(std::mem::take(&mut self.total).into())));
        for (at, level) in self.levels.iter_mut().enumerate() {
            level.flush(&mut |delta| promote(UnivMonDelta(self.id, Change::Level(at, delta))));
        }
    }
}

impl Aggregator for UnivMon {
    type Delta = UnivMonDelta;

    #[inline]
    fn apply(&mut self, UnivMonDelta(plan, change): UnivMonDelta) -> Result<(), Error> {
        self.levels[0].id().with(self.levels.len()).check(plan)?;
        match change {
            Change::Total(weight) => self.total = self.total.saturating_add(weight),
            Change::Level(at, delta) => {
                self.levels.get_mut(at).ok_or(Error::ForeignDelta)?.apply(delta)?
            }
        }
        Ok(())
    }
}
