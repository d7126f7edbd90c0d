//! A window's keys in bounded memory, one range of hashes at a time, and a file for the rest.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use hashbrown::HashTable;

use crate::error::{IoContext, Result};

/// A 17-byte slot at the lowest load, with the table that it outgrew still allocated.
const BYTES_PER_KEY: usize = 60;
const MIN_KEYS: usize = 256;
/// The lowest bit of a hash in the set says that its key is upserted.
const UPSERTED: u128 = 1;

/// What a window does with a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Deleted,
    Upserted,
    /// Upserted by a window with exact deletes: the key displaces a row only if it is deleted too.
    UpsertedAndAmongDeletes,
}

/// The keys whose hashes' upper halves lie in `first..=last`. The range narrows when it is full.
pub(super) struct KeySet {
    hashes: HashTable<u128>,
    capacity: usize,
    first: u64,
    last: u64,
}

fn upper(key: u128) -> u64 {
    (key >> 64) as u64
}

fn slot(key: &u128) -> u64 {
    (key >> 1) as u64
}

fn same_as(key: u128) -> impl Fn(&u128) -> bool {
    move |other| other | UPSERTED == key | UPSERTED
}

impl KeySet {
    pub(super) fn within(bytes: usize) -> Self {
        let capacity = (bytes / BYTES_PER_KEY).max(MIN_KEYS);
        Self { hashes: HashTable::new(), capacity, first: 0, last: u64::MAX }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    /// Whether keys above its range were left for a later pass.
    pub(super) fn is_partial(&self) -> bool {
        self.last < u64::MAX
    }

    #[inline]
    fn covers(&self, key: u128) -> bool {
        upper(key).wrapping_sub(self.first) <= self.last - self.first
    }

    #[inline]
    pub(super) fn add(&mut self, role: Role, key: u128) {
        if !self.covers(key) {
            return;
        }
        if role != Role::UpsertedAndAmongDeletes {
            self.insert(key);
        }
        if role != Role::Deleted {
            self.mark_upserted(key);
        }
    }

    fn insert(&mut self, key: u128) {
        self.hashes.entry(slot(&key), same_as(key), slot).or_insert(key & !UPSERTED);
        if self.hashes.len() > self.capacity {
            self.last = self.first.midpoint(self.last);
            self.hashes.retain(|key| upper(*key) <= self.last);
        }
    }

    fn mark_upserted(&mut self, key: u128) {
        if let Some(found) = self.hashes.find_mut(slot(&key), same_as(key)) {
            *found |= UPSERTED;
        }
    }

    /// `None` if the key is not in the set.
    pub(super) fn is_upserted(&self, key: u128) -> Option<bool> {
        self.covers(key)
            .then(|| self.hashes.find(slot(&key), same_as(key)))?
            .map(|found| found & UPSERTED != 0)
    }

    /// Moves on to a range as wide as the last, if any hashes remain.
    pub(super) fn next_range(&mut self) -> bool {
        let Some(first) = self.last.checked_add(1) else { return false };
        (self.first, self.last) = (first, first.saturating_add(self.last - self.first));
        self.hashes.clear();
        true
    }
}

const HASH_BYTES: usize = size_of::<u128>();
const HASHES_PER_READ: usize = 8192;

/// An array of hashes in a temporary file, so that a search of many passes decodes its keys only
/// twice.
pub(super) struct HashFile<'a> {
    file: File,
    dir: &'a Path,
}

impl<'a> HashFile<'a> {
    pub(super) fn new(dir: &'a Path) -> Result<Self> {
        Ok(Self { file: tempfile::tempfile_in(dir).or_cannot("spill to", dir)?, dir })
    }

    pub(super) fn write(&self, first: usize, hashes: &[u128]) -> Result<()> {
        let bytes = Vec::from_iter(hashes.iter().map(|hash| hash.to_ne_bytes()));
        self.file
            .write_all_at(bytes.as_flattened(), (first * HASH_BYTES) as u64)
            .or_cannot("spill to", self.dir)
    }

    /// Visits the hashes at `places`, each with its distance from the first.
    pub(super) fn read(
        &self,
        places: Range<usize>,
        mut visit: impl FnMut(usize, u128),
    ) -> Result<()> {
        let mut buffer = vec![[0; HASH_BYTES]; HASHES_PER_READ];
        let read =
            places.clone().step_by(HASHES_PER_READ).try_for_each(|first| -> io::Result<()> {
                let hashes = &mut buffer[..HASHES_PER_READ.min(places.end - first)];
                self.file.read_exact_at(hashes.as_flattened_mut(), (first * HASH_BYTES) as u64)?;
                (first - places.start..)
                    .zip(hashes)
                    .for_each(|(at, hash)| visit(at, u128::from_ne_bytes(*hash)));
                Ok(())
            });
        read.or_cannot("read back from", self.dir)
    }
}
