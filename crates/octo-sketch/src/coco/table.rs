//! The buckets of CocoSketch, with narrow counters in a worker and wide ones in the parent.

use super::CocoPlan;
use crate::Key;
use crate::hash::{reduce, remix};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Table<C> {
    pub(super) plan: CocoPlan,
    /// Row after row.
    pub(super) buckets: Vec<(Key, C)>,
    /// The state of the random numbers.
    pub(super) draws: u64,
}

impl<C: Copy + Default + Into<u64>> Table<C> {
    pub(super) fn new(plan: CocoPlan, draws: u64) -> Self {
        Self { plan, buckets: vec![Default::default(); plan.rows * plan.columns], draws }
    }

    /// The buckets in which a key may stand.
    #[inline]
    pub(super) fn candidates(&self, hash: u64) -> impl Iterator<Item = usize> + use<C> {
        let CocoPlan { rows, columns, .. } = self.plan;
        (0..rows).map(move |row| row * columns + reduce(remix(hash, row as u64), columns))
    }

    /// The bucket that the caller must add `weight` to: the key's own, or else the lightest, which
    /// the key takes over with a chance equal to its share. That keeps every estimate unbiased.
    #[inline]
    pub(super) fn claim(&mut self, hash: u64, key: &[u8], weight: u64) -> &mut (Key, C) {
        let mut lightest = (u64::MAX, usize::MAX);
        for at in self.candidates(hash) {
            if *self.buckets[at].0 == *key {
                return &mut self.buckets[at];
            }
            lightest = lightest.min((self.buckets[at].1.into(), at));
        }
        let (count, at) = lightest;
        self.draws = self.draws.wrapping_add(1);
        let random = remix(remix(self.plan.seed, self.draws), 0);
        if (u128::from(random) * u128::from(count.saturating_add(weight))) >> 64 < weight.into() {
            self.buckets[at].0.replace(key);
        }
        &mut self.buckets[at]
    }
}
