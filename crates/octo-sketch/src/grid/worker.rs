//! The one-byte counters of Count-Min and Count sketch.

use super::{GridPlan, saturate};
use crate::{Input, PlanId, Threshold, Worker};

/// An amount to add to one counter of a [`Grid`](super::Grid).
#[derive(Clone, Copy, Debug)]
pub struct CellDelta {
    pub(super) plan: PlanId,
    pub(super) cell: u32,
    pub(super) amount: i64,
}

/// The worker of a [`GridPlan`]: a byte for each counter, and no keys.
#[derive(Clone, Debug)]
pub struct GridWorker<const SIGNED: bool> {
    plan: GridPlan<SIGNED>,
    pub(crate) id: PlanId,
    counters: Box<[i8]>,
}

impl<const SIGNED: bool> GridWorker<SIGNED> {
    pub(super) fn new(plan: GridPlan<SIGNED>) -> Self {
        Self { plan, id: plan.id(), counters: vec![0; plan.cells()].into() }
    }
}

impl<const SIGNED: bool> Worker for GridWorker<SIGNED> {
    type Delta = CellDelta;

    #[inline]
    fn count(
        &mut self,
        input: Input<'_>,
        threshold: Threshold,
        promote: &mut impl FnMut(CellDelta),
    ) {
        let weight = saturate(input.weight);
        for (cell, sign) in self.plan.locate(input.hash) {
            let counter = &mut self.counters[cell];
            let amount = (sign * weight).saturating_add(i64::from(*counter));
            if amount.unsigned_abs() < u64::from(threshold.get()) {
                *counter = amount as i8;
            } else {
                *counter = 0;
                promote(CellDelta { plan: self.id, cell: cell as u32, amount });
            }
        }
    }

    fn release(&mut self, promote: &mut impl FnMut(CellDelta)) {
        for (cell, counter) in self.counters.iter_mut().enumerate() {
            if *counter != 0 {
                promote(CellDelta {
                    plan: self.id,
                    cell: cell as u32,
                    amount: std::mem::take(counter).into(),
                });
            }
        }
    }
}
