//! Sums by name in bounded memory.
//!
//! A frequency sketch keeps one number for each name, and these lists need several.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::privacy;
use crate::figures::{MAX_ROWS, NamedCount, Ranking};

/// Room for some 40,000 names.
const MOST_BYTES: usize = 4 << 20;
const BYTES_PER_ENTRY: usize = 80;

/// Most names are short, and need no allocation.
pub(super) type Name = SmallVec<[u8; 24]>;

#[inline]
pub(super) fn grow(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

/// What is summed for a name.
pub(super) trait Sums: Clone {
    fn add(&mut self, other: &Self);
    /// What it is ranked by.
    fn weight(&self) -> u64;
}

impl Sums for u64 {
    fn add(&mut self, other: &Self) {
        grow(self, *other);
    }

    fn weight(&self) -> u64 {
        *self
    }
}

/// Exact until it is full. Then it forgets the lighter half of its names, so sums may be too low.
#[derive(Clone, Default)]
pub(super) struct SumsByName<S> {
    sums: HashMap<Name, S>,
    bytes: usize,
    pub has_forgotten: bool,
}

impl<S: Sums> SumsByName<S> {
    #[inline]
    pub(super) fn add(&mut self, name: impl AsRef<[u8]>, more: &S) {
        let name = name.as_ref();
        if let Some(sums) = self.sums.get_mut(name) {
            return sums.add(more);
        }
        if self.bytes > MOST_BYTES {
            self.forget();
        }
        self.bytes += name.len() + BYTES_PER_ENTRY;
        self.sums.insert(Name::from_slice(name), more.clone());
    }

    #[cold]
    fn forget(&mut self) {
        self.has_forgotten = true;
        while self.bytes > MOST_BYTES / 4 * 3 {
            let mut weights = Vec::from_iter(self.sums.values().map(S::weight));
            let middle = (weights.len() - 1) / 2;
            let (lighter, &mut median, _) = weights.select_nth_unstable(middle);
            // Only as many of the median's weight go as it takes to make half.
            let mut ties = 1 + lighter.iter().filter(|weight| **weight == median).count();
            self.sums.retain(|name, sums| {
                let is_tie = sums.weight() == median && ties > 0;
                ties -= usize::from(is_tie);
                let goes = is_tie || sums.weight() < median;
                self.bytes -= if goes { name.len() + BYTES_PER_ENTRY } else { 0 };
                !goes
            });
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.has_forgotten |= other.has_forgotten;
        other.sums.iter().for_each(|(name, sums)| self.add(name, sums));
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &S)> {
        self.sums.iter().map(|(name, sums)| (str::from_utf8(name).unwrap_or_default(), sums))
    }

    /// The heaviest of those that `is_wanted`, and equals in order of name.
    pub(super) fn head(&self, most: usize, is_wanted: impl Fn(&S) -> bool) -> Vec<(&str, &S)> {
        let order = |a: &(&str, &S), b: &(&str, &S)| {
            b.1.weight().cmp(&a.1.weight()).then_with(|| a.0.cmp(b.0))
        };
        let mut head = Vec::from_iter(self.iter().filter(|(_, sums)| is_wanted(sums)));
        if head.len() > most {
            head.select_nth_unstable_by(most, order);
            head.truncate(most);
        }
        head.sort_unstable_by(order);
        head
    }

    pub(super) fn list<Row>(&self, row: impl Fn(String, &S) -> Row) -> Ranking<Row> {
        let head = self.head(MAX_ROWS, |_| true).into_iter();
        let rows = head.map(|(name, sums)| row(privacy::shown(name), sums)).collect();
        Ranking { rows, approximate: self.has_forgotten }
    }

    pub(super) fn counts(&self) -> Ranking<NamedCount> {
        self.list(|name, sums| NamedCount { name, count: sums.weight() })
    }
}
