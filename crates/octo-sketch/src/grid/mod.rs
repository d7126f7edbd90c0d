//! Count-Min and Count sketch: rows of counters, in each of which a key has one cell.
//!
//! The two differ only in whether a key's weight gets a sign per row, and in how rows combine.

mod parent;
mod worker;

pub use parent::Grid;
pub use worker::{CellDelta, GridWorker};

use crate::hash::{reduce, remix};
use crate::{Error, Input, Plan, PlanId, hash_key};

/// Estimates how often a key occurred, never too low once every worker has flushed.
pub type CountMin = Grid<false>;
/// The plan of a [`CountMin`].
pub type CountMinPlan = GridPlan<false>;
/// Estimates how often a key occurred, without bias.
pub type CountSketch = Grid<true>;
/// The plan of a [`CountSketch`].
pub type CountSketchPlan = GridPlan<true>;

const MAX_ROWS: usize = 32;
const MAX_CELLS: usize = 1 << 28;

/// A [`CountSketchPlan`] if `SIGNED`, otherwise a [`CountMinPlan`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GridPlan<const SIGNED: bool> {
    rows: usize,
    width: usize,
    seed: u64,
}

impl<const SIGNED: bool> GridPlan<SIGNED> {
    /// A plan for 1 to 32 `rows` of `width` counters, at most 2^28 in all.
    pub fn new(rows: usize, width: usize, seed: u64) -> Result<Self, Error> {
        Error::require((1..=MAX_ROWS).contains(&rows), "rows", "from 1 to 32")?;
        let fits = (1..=MAX_CELLS / rows).contains(&width);
        Error::require(fits, "width", "at least 1, and at most 2^28 over all rows")?;
        Ok(Self { rows, width, seed })
    }

    /// A plan whose error exceeds `epsilon` times the stream's norm with a probability below
    /// `delta`. The norm is the total weight for Count-Min, and the L2 norm for Count sketch.
    pub fn for_error(epsilon: f64, delta: f64, seed: u64) -> Result<Self, Error> {
        Error::require(epsilon > 0.0 && epsilon < 1.0, "epsilon", "between 0 and 1")?;
        Error::require(delta > 0.0 && delta < 1.0, "delta", "between 0 and 1")?;
        let bits = -delta.log2();
        // A signed row errs with probability 1/8, and the median only if half of the rows do:
        // at most (4 * 1/8 * 7/8)^(rows / 2), or 0.596 bits a row.
        let (rows, width) =
            if SIGNED { (bits / 0.596, 8.0 / (epsilon * epsilon)) } else { (bits, 2.0 / epsilon) };
        Self::new(rows.ceil() as usize, width.ceil() as usize, seed)
    }

    fn id(self) -> PlanId {
        PlanId::of([SIGNED.into(), self.rows as u64, self.width as u64, self.seed])
    }

    fn cells(self) -> usize {
        self.rows * self.width
    }

    /// The key's cell in each row, and the sign that its weight has there.
    #[inline]
    fn locate(self, hash: u64) -> impl Iterator<Item = (usize, i64)> {
        (0..self.rows).map(move |row| {
            let mixed = remix(hash, row as u64);
            let sign = if SIGNED { 1 - 2 * (mixed & 1).cast_signed() } else { 1 };
            (row * self.width + reduce(mixed, self.width), sign)
        })
    }
}

impl<const SIGNED: bool> Plan for GridPlan<SIGNED> {
    type Item = [u8];
    type Delta = CellDelta;
    type Worker = GridWorker<SIGNED>;
    type Parent = Grid<SIGNED>;

    #[inline]
    fn prepare<'a>(&self, key: &'a [u8], weight: u64) -> Input<'a> {
        Input { hash: hash_key(self.seed, key), key: &[], weight }
    }

    fn worker(&self, _: usize) -> Self::Worker {
        GridWorker::new(*self)
    }

    fn parent(&self) -> Self::Parent {
        Grid::new(*self)
    }
}

#[inline]
fn saturate(weight: u64) -> i64 {
    i64::try_from(weight).unwrap_or(i64::MAX)
}
