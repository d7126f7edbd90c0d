//! Interns a chunk's strings, and keeps them as the very page that will be written.
//!
//! Between two batches, the other columns push a dictionary out of the cache. Unlike a library's
//! table, this one lets a group of lookups wait for memory together.

use std::hash::BuildHasher;
use std::hint::black_box;

use foldhash::fast::RandomState;

const MAX_PAGE_BYTES: usize = 1 << 20;
const MIN_SLOTS: usize = 256;
const GROUP: usize = 64;

pub(super) struct Dictionary {
    page: Vec<u8>,
    len: usize,
    /// A power of two of them, at most half in use, probed linearly.
    slots: Vec<Slot>,
    hasher: RandomState,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    /// Where the value's length stands in the page.
    at: u32,
    index: u16,
    /// High bits of the hash. Zero marks a free slot.
    tag: u16,
}

impl Default for Dictionary {
    fn default() -> Self {
        let slots = vec![Slot::default(); MIN_SLOTS];
        Self { page: Vec::new(), len: 0, slots, hasher: RandomState::default() }
    }
}

impl Dictionary {
    pub(super) fn page(&self) -> &[u8] {
        &self.page
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Whether so many more `values` may be interned. Callers must ask first.
    pub(super) fn has_room_for(&self, values: usize) -> bool {
        self.page.len() < MAX_PAGE_BYTES && self.len + values <= usize::from(u16::MAX)
    }

    pub(super) fn clear(&mut self) {
        self.page.clear();
        self.slots.fill(Slot::default());
        self.len = 0;
    }

    pub(super) fn intern(&mut self, value: &[u8]) -> u16 {
        self.find_or_add(value, self.hasher.hash_one(value))
    }

    /// Adds a value without looking for it. Nothing may be interned afterwards.
    #[inline]
    pub(super) fn append(&mut self, value: &[u8]) -> u32 {
        plain(value, &mut self.page);
        self.len += 1;
        self.len as u32 - 1
    }

    /// Appends the index of each value to `indices`.
    pub(super) fn intern_all<'a>(
        &mut self,
        mut values: impl Iterator<Item = &'a [u8]>,
        indices: &mut Vec<u64>,
    ) {
        let mut group: [(&[u8], u64); GROUP] = [(&[], 0); GROUP];
        loop {
            let mut len = 0;
            for (place, value) in group.iter_mut().zip(&mut values) {
                *place = (value, self.hasher.hash_one(value));
                len += 1;
            }
            let group = &group[..len];
            self.fetch(group);
            indices.extend(
                group.iter().map(|&(value, hash)| u64::from(self.find_or_add(value, hash))),
            );
            if len < GROUP {
                return;
            }
        }
    }

    /// Reads what the lookups will need, in loads that no branch waits for.
    fn fetch(&self, group: &[(&[u8], u64)]) {
        let Some(last) = self.page.len().checked_sub(1) else { return };
        let mut starts = [0; GROUP];
        for (start, (_, hash)) in starts.iter_mut().zip(group) {
            *start = self.slots[*hash as usize & (self.slots.len() - 1)].at as usize;
        }
        let ends = starts.iter().zip(group).map(|(&start, (value, _))| {
            self.page[start] ^ self.page[last.min(start + size_of::<u32>() + value.len())]
        });
        black_box(ends.fold(0, |all, byte| all ^ byte));
    }

    #[inline(always)]
    fn find_or_add(&mut self, value: &[u8], hash: u64) -> u16 {
        let (mask, tag) = (self.slots.len() - 1, (hash >> 48) as u16 | 1);
        let mut place = hash as usize & mask;
        loop {
            let slot = self.slots[place];
            if slot.tag == tag && self.value(slot) == value {
                return slot.index;
            }
            if slot.tag == 0 {
                break;
            }
            place = (place + 1) & mask;
        }
        let index = self.len as u16;
        self.slots[place] = Slot { at: self.page.len() as u32, index, tag };
        plain(value, &mut self.page);
        self.len += 1;
        if self.len * 2 > self.slots.len() {
            self.grow();
        }
        index
    }

    #[inline(always)]
    fn value(&self, slot: Slot) -> &[u8] {
        let stored = self.page[slot.at as usize..].split_first_chunk();
        stored.map_or(&[], |(len, rest)| &rest[..u32::from_le_bytes(*len) as usize])
    }

    #[cold]
    fn grow(&mut self) {
        let mut slots = vec![Slot::default(); self.slots.len() * 2];
        let mask = slots.len() - 1;
        for &slot in self.slots.iter().filter(|slot| slot.tag != 0) {
            let mut place = self.hasher.hash_one(self.value(slot)) as usize & mask;
            while slots[place].tag != 0 {
                place = (place + 1) & mask;
            }
            slots[place] = slot;
        }
        self.slots = slots;
    }
}

/// Appends `value` as `PLAIN`.
#[inline(always)]
fn plain(value: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(value.len() as u32).to_le_bytes());
    out.extend_from_slice(value);
}
