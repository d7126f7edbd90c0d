//! The full-width counters of Count-Min and Count sketch.

use sessionize_core::codec::{Codec, DecodeError, Decoder, put_i64, put_u64};

use super::{CellDelta, GridPlan, MAX_ROWS, saturate};
use crate::{Aggregator, Error, Merge, PlanId, hash_key};

/// A [`CountSketch`](super::CountSketch) if `SIGNED`, otherwise a [`CountMin`](super::CountMin).
/// Counters saturate at the limits of `i64`.
///
/// # Encoding
///
/// Varints: 1 if signed or else 0, rows, width and seed. Then, row after row, each counter as a
/// zigzag varint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grid<const SIGNED: bool> {
    plan: GridPlan<SIGNED>,
    pub(crate) id: PlanId,
    counters: Vec<i64>,
}

impl<const SIGNED: bool> Grid<SIGNED> {
    pub(super) fn new(plan: GridPlan<SIGNED>) -> Self {
        Self { plan, id: plan.id(), counters: vec![0; plan.cells()] }
    }

    /// Counts `key` directly, with no worker.
    #[inline]
    pub fn insert(&mut self, key: &[u8], weight: u64) {
        self.insert_hashed(self.hash(key), weight);
    }

    /// The weight of `key`: the least of its counters for Count-Min, and their median, which may
    /// be negative, for Count sketch.
    pub fn estimate(&self, key: &[u8]) -> i64 {
        self.estimate_hashed(self.hash(key))
    }

    #[inline]
    pub(crate) fn hash(&self, key: &[u8]) -> u64 {
        hash_key(self.plan.seed, key)
    }

    #[inline]
    pub(crate) fn insert_hashed(&mut self, hash: u64, weight: u64) {
        for (cell, sign) in self.plan.locate(hash) {
            self.add(cell, sign * saturate(weight));
        }
    }

    #[inline]
    fn add(&mut self, cell: usize, amount: i64) {
        if let Some(counter) = self.counters.get_mut(cell) {
            *counter = counter.saturating_add(amount);
        }
    }

    pub(crate) fn estimate_hashed(&self, hash: u64) -> i64 {
        let cells = self.plan.locate(hash);
        let votes = cells.map(|(cell, sign)| self.counters[cell].saturating_mul(sign));
        if !SIGNED {
            return votes.min().unwrap_or(0);
        }
        let rows = self.plan.rows;
        let mut sorted = [0; MAX_ROWS];
        sorted.iter_mut().zip(votes).for_each(|(slot, vote)| *slot = vote);
        sorted[..rows].sort_unstable();
        sorted[(rows - 1) / 2].midpoint(sorted[rows / 2])
    }
}

impl<const SIGNED: bool> Aggregator for Grid<SIGNED> {
    type Delta = CellDelta;

    #[inline]
    fn apply(&mut self, delta: CellDelta) -> Result<(), Error> {
        self.id.check(delta.plan).map(|()| self.add(delta.cell as usize, delta.amount))
    }
}

impl<const SIGNED: bool> Merge for Grid<SIGNED> {
    fn merge(&mut self, other: &Self) -> Result<(), Error> {
        Error::check_geometry(&self.plan, &other.plan)?;
        for (ours, theirs) in self.counters.iter_mut().zip(&other.counters) {
            *ours = ours.saturating_add(*theirs);
        }
        Ok(())
    }
}

/// Decoding takes on the stored dimensions and seed.
impl<const SIGNED: bool> Codec for Grid<SIGNED> {
    fn encode(&self, out: &mut Vec<u8>) {
        let GridPlan { rows, width, seed } = self.plan;
        for number in [SIGNED.into(), rows as u64, width as u64, seed] {
            put_u64(out, number);
        }
        self.counters.iter().for_each(|&counter| put_i64(out, counter));
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        if input.u64()? != u64::from(SIGNED) {
            return Err(DecodeError);
        }
        let mut size = || usize::try_from(input.u64()?).map_err(|_| DecodeError);
        let (rows, width) = (size()?, size()?);
        let plan = GridPlan::new(rows, width, input.u64()?).map_err(|_| DecodeError)?;
        let counters = (0..plan.cells()).map(|_| input.i64()).collect::<Result<_, _>>()?;
        *self = Self { plan, id: plan.id(), counters };
        Ok(())
    }
}
