//! UnivMon: many statistics of a stream from the heavy keys of ever smaller samples of its keys.

mod plan;

use sessionize_core::codec::{Codec, DecodeError, Decoder, put_u64};

pub use self::plan::{UnivMonDelta, UnivMonPlan, UnivMonWorker};
use crate::hash::remix;
use crate::{CountSketchTopK, Error, Merge};

const MAX_LEVELS: usize = 32;

/// Heavy hitters, cardinality, L2 norm and entropy, from one sketch.
///
/// The first level counts every key, and each later one a random half of the keys before it.
///
/// # Encoding
///
/// The total and the number of levels as varints, then each level as a [`CountSketchTopK`].
#[derive(Clone, Debug)]
pub struct UnivMon {
    total: u64,
    /// Never empty, and all of one geometry.
    levels: Vec<CountSketchTopK>,
}

/// How many levels count a key.
#[inline]
fn levels_reached(hash: u64) -> usize {
    // No row of a Count sketch uses this lane.
    remix(hash, 1 << 32).leading_zeros() as usize + 1
}

impl UnivMon {
    /// Adds `weight` to a key.
    pub fn insert(&mut self, key: &[u8], weight: u64) {
        self.total = self.total.saturating_add(weight);
        let reached = levels_reached(self.levels[0].grid().hash(key));
        self.levels.iter_mut().take(reached).for_each(|level| level.insert(key, weight));
    }

    /// The sum of all weights added.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// The weight of a key, without bias, and so possibly negative.
    pub fn estimate(&self, key: &[u8]) -> i64 {
        self.levels[0].grid().estimate(key)
    }

    /// The heavy hitters and their weights, heaviest first.
    pub fn top(&self) -> Vec<(&[u8], i64)> {
        self.levels[0].top()
    }

    /// The number of distinct keys.
    pub fn cardinality(&self) -> f64 {
        self.sum_over_keys(|_| 1.0).max(0.0)
    }

    /// The square root of the sum of each key's squared weight.
    pub fn l2(&self) -> f64 {
        self.sum_over_keys(|weight| weight * weight).max(0.0).sqrt()
    }

    /// The Shannon entropy of the keys, in bits.
    pub fn entropy(&self) -> f64 {
        let total = self.total.max(1) as f64;
        (total.log2() - self.sum_over_keys(|weight| weight * weight.log2()) / total).max(0.0)
    }

    /// The sum of `term` of each key's weight. `term` should grow no faster than the square.
    fn sum_over_keys(&self, term: impl Fn(f64) -> f64) -> f64 {
        // Twice the next level's sum stands for this level's, but for the heavy keys: doubling
        // counted those that reach the next level twice, and the others not at all.
        self.levels.iter().enumerate().rfold(0.0, |below, (at, level)| {
            let heavy = level.top().into_iter().filter(|&(_, weight)| weight > 0);
            heavy.fold(2.0 * below, |sum, (key, weight)| {
                let reached = levels_reached(level.grid().hash(key)).min(self.levels.len());
                if reached > at + 1 { sum - term(weight as f64) } else { sum + term(weight as f64) }
            })
        })
    }
}

impl Merge for UnivMon {
    fn merge(&mut self, other: &Self) -> Result<(), Error> {
        Error::check_geometry(&("levels", self.levels.len()), &("levels", other.levels.len()))?;
        for (ours, theirs) in self.levels.iter_mut().zip(&other.levels) {
            ours.merge(theirs)?;
        }
        self.total = self.total.saturating_add(other.total);
        Ok(())
    }
}

impl Codec for UnivMon {
    fn encode(&self, out: &mut Vec<u8>) {
        put_u64(out, self.total);
        put_u64(out, self.levels.len() as u64);
        self.levels.iter().for_each(|level| level.encode(out));
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        let (total, count) = (input.u64()?, input.u64()?);
        if !(1..=MAX_LEVELS as u64).contains(&count) {
            return Err(DecodeError);
        }
        let mut scratch = self.levels[0].clone();
        let mut levels = Vec::new();
        for _ in 0..count {
            scratch.decode(input)?;
            levels.push(scratch.clone());
            // Only levels of one geometry merge.
            scratch.merge(&levels[0]).map_err(|_| DecodeError)?;
        }
        *self = Self { total, levels };
        Ok(())
    }
}
