//! Interns a chunk's strings, and keeps them as the very page that will be written.
//!
//! A string is known by a 64-bit hash with a random seed. Comparing it too would wait for the page,
//! which the other columns push out of the cache between two batches.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;

use super::numbering::Numbering;

const MAX_PAGE_BYTES: usize = 1 << 20;
/// So many strings are hashed before any is looked up, so that the look-ups overlap.
const GROUP: usize = 64;

#[derive(Default)]
pub(super) struct Dictionary {
    page: Vec<u8>,
    len: usize,
    hashes: Numbering,
    hasher: RandomState,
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
        self.page.len() < MAX_PAGE_BYTES && self.len + values <= Numbering::MOST
    }

    pub(super) fn clear(&mut self) {
        self.page.clear();
        self.hashes.clear();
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
            let index = |&(value, hash): &(&[u8], u64)| u64::from(self.find_or_add(value, hash));
            indices.extend(group[..len].iter().map(index));
            if len < GROUP {
                return;
            }
        }
    }

    #[inline(always)]
    fn find_or_add(&mut self, value: &[u8], hash: u64) -> u16 {
        self.hashes.index_of(hash, || {
            plain(value, &mut self.page);
            self.len += 1;
        })
    }
}

/// Appends `value` as `PLAIN`.
#[inline(always)]
fn plain(value: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(value.len() as u32).to_le_bytes());
    out.extend_from_slice(value);
}
