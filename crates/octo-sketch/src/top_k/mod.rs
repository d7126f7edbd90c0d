//! The heaviest keys of a Count-Min or Count sketch. Only the parent ranks them.

mod parent;

pub use parent::TopK;

use crate::{
    CellDelta, Error, GridPlan, GridWorker, Input, Key, MisraGries, Plan, PlanId, Threshold, Worker,
};

/// A Count-Min sketch that also names its heaviest keys.
pub type CountMinTopK = TopK<false>;
/// A Count sketch that also names its heaviest keys.
pub type CountSketchTopK = TopK<true>;

const MAX_KEYS: usize = 1 << 20;

/// The plan of a [`CountSketchTopK`] if `SIGNED`, otherwise of a [`CountMinTopK`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopKPlan<const SIGNED: bool> {
    grid: GridPlan<SIGNED>,
    k: usize,
}

impl<const SIGNED: bool> TopKPlan<SIGNED> {
    /// A plan that keeps the `k` heaviest keys of `grid`.
    pub fn new(grid: GridPlan<SIGNED>, k: usize) -> Result<Self, Error> {
        Error::require((1..=MAX_KEYS).contains(&k), "k", "from 1 to 2^20")?;
        Ok(Self { grid, k })
    }
}

impl<const SIGNED: bool> Plan for TopKPlan<SIGNED> {
    type Item = [u8];
    type Delta = TopKDelta;
    type Worker = TopKWorker<SIGNED>;
    type Parent = TopK<SIGNED>;

    #[inline]
    fn prepare<'a>(&self, key: &'a [u8], weight: u64) -> Input<'a> {
        Input { key, ..self.grid.prepare(key, weight) }
    }

    fn worker(&self, index: usize) -> Self::Worker {
        let candidates = MisraGries::with_counters((2 * self.k).max(64));
        let grid = self.grid.worker(index);
        TopKWorker { id: grid.id.with(self.k), grid, candidates }
    }

    fn parent(&self) -> Self::Parent {
        TopK::new(self.grid.parent(), self.k)
    }
}

/// A change to a [`TopK`]: an amount for a counter, or a key to consider.
#[derive(Clone, Debug)]
pub struct TopKDelta(PlanId, Change);

#[derive(Clone, Debug)]
enum Change {
    Cell(CellDelta),
    Candidate(Key),
}

/// The worker of a [`TopKPlan`].
///
/// It names a key to the parent when the key triggers a promotion. A key may never do so, so each
/// flush also names every key that has more than `1 / (max(2k, 64) + 1)` of the worker's weight.
/// The parent judges them by the counters it has then: with several workers, flush all of them
/// twice, as the runtime does.
#[derive(Clone, Debug)]
pub struct TopKWorker<const SIGNED: bool> {
    grid: GridWorker<SIGNED>,
    pub(crate) id: PlanId,
    candidates: MisraGries,
}

impl<const SIGNED: bool> Worker for TopKWorker<SIGNED> {
    type Delta = TopKDelta;

    #[inline]
    fn count(
        &mut self,
        input: Input<'_>,
        threshold: Threshold,
        promote: &mut impl FnMut(TopKDelta),
    ) {
        self.candidates.insert_hashed(input.hash, input.key, input.weight);
        let mut promoted = false;
        self.grid.insert(input, threshold, &mut |cell| {
            promoted = true;
            promote(TopKDelta(self.id, Change::Cell(cell)));
        });
        if promoted {
            promote(TopKDelta(self.id, Change::Candidate(input.key.into())));
        }
    }

    fn release(&mut self, promote: &mut impl FnMut(TopKDelta)) {
        self.grid.flush(&mut |cell| promote(TopKDelta(self.id, Change::Cell(cell))));
        // The table stays, so that its guarantee covers the whole stream.
        for (key, _) in self.candidates.iter() {
            promote(TopKDelta(self.id, Change::Candidate(key.into())));
        }
    }
}
