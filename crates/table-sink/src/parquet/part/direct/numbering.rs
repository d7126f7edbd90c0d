//! Gives each distinct 64-bit key the next index, for a chunk's dictionary.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

const MIN_SLOTS: usize = 256;
/// So few slots are in use that the first one probed mostly settles a look-up.
const SLOTS_A_KEY: usize = 4;

pub(super) struct Numbering {
    keys: Vec<u64>,
    /// A power of two of them, probed linearly. Each is a key's index plus one, or zero if free.
    slots: Vec<u16>,
    hasher: RandomState,
}

impl Default for Numbering {
    fn default() -> Self {
        Self { keys: Vec::new(), slots: vec![0; MIN_SLOTS], hasher: RandomState::default() }
    }
}

impl Numbering {
    /// Callers must stay within this many keys.
    pub(super) const MOST: usize = u16::MAX as usize;

    /// In the order of their indices.
    pub(super) fn keys(&self) -> &[u64] {
        &self.keys
    }

    pub(super) fn clear(&mut self) {
        if !self.keys.is_empty() {
            self.keys.clear();
            self.slots.fill(0);
        }
    }

    /// The index of `key`. It calls `is_new` if it had none.
    #[inline(always)]
    pub(super) fn index_of(&mut self, key: u64, is_new: impl FnOnce()) -> u16 {
        let place = self.place_of(key);
        self.slots[place].checked_sub(1).unwrap_or_else(|| {
            is_new();
            self.add(key, place)
        })
    }

    /// The slot that has `key`, or else the free one that would.
    #[inline(always)]
    fn place_of(&self, key: u64) -> usize {
        let mask = self.slots.len() - 1;
        let mut place = self.hasher.hash_one(key) as usize & mask;
        while self
            .keys
            .get(usize::from(self.slots[place]).wrapping_sub(1))
            .is_some_and(|it| *it != key)
        {
            place = (place + 1) & mask;
        }
        place
    }

    #[inline]
    fn add(&mut self, key: u64, place: usize) -> u16 {
        self.keys.push(key);
        self.slots[place] = self.keys.len() as u16;
        if self.keys.len() * SLOTS_A_KEY > self.slots.len() {
            self.grow();
        }
        self.keys.len() as u16 - 1
    }

    #[cold]
    fn grow(&mut self) {
        self.slots = vec![0; self.slots.len() * 2];
        for (index, key) in self.keys.iter().enumerate() {
            let place = self.place_of(*key);
            self.slots[place] = index as u16 + 1;
        }
    }
}
