//! Finds the batches of one commit that would undo each other.
//!
//! A reader sees the last commit, so a batch that reads a key and writes it back loses what an
//! earlier batch staged for that key. Each batch therefore names its keys before it finishes, and
//! is refused if an earlier one has changed any of them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::{Space, StateError};
use crate::parallel::lock;

/// Keys, given in ascending order. Past its limit, the set holds every key from its first to its
/// last, and so takes no more memory.
#[derive(Clone, Debug)]
pub struct KeySet {
    limit: usize,
    /// Whether the set is a range, of which only the two ends are listed.
    is_range: bool,
    /// The listed keys end to end, and where each starts.
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl KeySet {
    /// An empty set that holds exactly the keys that it is given.
    pub fn exact() -> Self {
        Self::exact_up_to(usize::MAX)
    }

    /// An empty set that becomes a range once it is given more than `limit` keys.
    pub fn exact_up_to(limit: usize) -> Self {
        Self { limit: limit.max(1), is_range: false, bytes: Vec::new(), starts: Vec::new() }
    }

    /// Adds a key, which must not be less than the one before.
    #[inline]
    pub fn push(&mut self, key: &[u8]) -> Result<(), StateError> {
        match self.last().map(|last| last.cmp(key)) {
            Some(std::cmp::Ordering::Greater) => return Err(StateError::OutOfOrder),
            Some(std::cmp::Ordering::Equal) => return Ok(()),
            _ => {}
        }
        if self.is_range || self.starts.len() == self.limit {
            self.is_range = true;
            self.bytes.truncate(self.key(0).len());
            self.starts.truncate(1);
        }
        self.starts.push(self.bytes.len());
        self.bytes.extend_from_slice(key);
        Ok(())
    }

    /// Whether it was given no key.
    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    #[inline]
    fn key(&self, index: usize) -> &[u8] {
        let end = self.starts.get(index + 1).copied().unwrap_or(self.bytes.len());
        &self.bytes[self.starts[index]..end]
    }

    #[inline]
    fn last(&self) -> Option<&[u8]> {
        self.starts.last().map(|start| &self.bytes[*start..])
    }

    /// The first and last key of each range in the set, in ascending order.
    fn ranges(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let step = usize::from(self.is_range);
        (step..self.starts.len()).map(move |last| (self.key(last - step), self.key(last)))
    }

    fn intersects(&self, other: &Self) -> bool {
        let Some((our_last, their_last)) = self.last().zip(other.last()) else { return false };
        if our_last < other.key(0) || their_last < self.key(0) {
            return false;
        }
        let mut theirs = other.ranges().peekable();
        self.ranges().any(|(first, last)| {
            while theirs.next_if(|(_, their_last)| *their_last < first).is_some() {}
            theirs.peek().is_some_and(|(their_first, _)| *their_first <= last)
        })
    }
}

/// What the batches since a store's last commit have changed; see
/// [`StateStore::claims`](super::StateStore::claims).
#[derive(Debug, Default)]
pub struct Claims(Mutex<BTreeMap<Space, SpaceClaims>>);

#[derive(Debug, Default)]
struct SpaceClaims {
    changed: Vec<KeySet>,
    shared: Vec<u8>,
}

impl Claims {
    /// Records that a batch changes the keys in `changed`. It is a [`StateError::Conflict`] if an
    /// earlier batch has changed one of them, or one that this batch only `read`. The keys need not
    /// be stored ones, as long as all batches on the space name things alike.
    ///
    /// Unless there is a conflict, `admit` runs under the lock, with bytes that the space's batches
    /// share until the next commit. They start empty. If `admit` fails, nothing is recorded.
    pub fn add(
        &self,
        space: Space,
        read: &[KeySet],
        mut changed: Vec<KeySet>,
        admit: impl FnOnce(&mut Vec<u8>) -> Result<(), StateError>,
    ) -> Result<(), StateError> {
        let mut spaces = lock(&self.0);
        let earlier = spaces.entry(space).or_default();
        let is_taken = |keys: &KeySet| earlier.changed.iter().any(|taken| taken.intersects(keys));
        if read.iter().chain(&changed).any(is_taken) {
            return Err(StateError::Conflict(space));
        }
        admit(&mut earlier.shared)?;
        for keys in &mut changed {
            keys.bytes.shrink_to_fit();
            keys.starts.shrink_to_fit();
        }
        earlier.changed.extend(changed.into_iter().filter(|keys| !keys.is_empty()));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_set;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn sets_intersect_as_their_keys_or_ranges_do(
            given in [(btree_set(0..30_usize, 0..6), 1..6_usize), (btree_set(0..30_usize, 0..6), 1..6_usize)],
        ) {
            let [(ours, our_numbers), (theirs, their_numbers)] = given.map(|(mut numbers, limit)| {
                let mut keys = KeySet::exact_up_to(limit);
                numbers.iter().for_each(|&length| keys.push(&vec![7; length]).unwrap());
                if numbers.len() > limit {
                    numbers = (*numbers.first().unwrap()..=*numbers.last().unwrap()).collect();
                }
                (keys, numbers)
            });
            prop_assert_eq!(ours.intersects(&theirs), !our_numbers.is_disjoint(&their_numbers));
        }
    }
}
