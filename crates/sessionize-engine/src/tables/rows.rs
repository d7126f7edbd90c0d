//! A table's changed rows, as records in a shuffle. Each table says what its records hold.

use std::path::Path;

use arrow_array::ArrayRef;
use sessionize_core::codec::DecodeError;

use crate::error::Result;
use crate::shuffle::{self, Partition, ShuffleWriter};

/// Turns records into the columns of a batch.
pub(crate) trait BatchBuilder: Send {
    fn push(&mut self, key: &[u8], value: &[u8]) -> Result<(), DecodeError>;

    /// Takes the rows so far.
    fn finish(&mut self) -> Vec<ArrayRef>;
}

/// For a table that has no records.
pub(super) struct NoRows;

impl BatchBuilder for NoRows {
    fn push(&mut self, _: &[u8], _: &[u8]) -> Result<(), DecodeError> {
        Err(DecodeError)
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        Vec::new()
    }
}

/// The upserts of a table whose records' keys are read by `K`, and their values by `V`.
#[derive(Default)]
pub(super) struct KeysThen<K, V>(K, V);

impl<K: BatchBuilder, V: BatchBuilder> BatchBuilder for KeysThen<K, V> {
    #[inline]
    fn push(&mut self, key: &[u8], value: &[u8]) -> Result<(), DecodeError> {
        self.0.push(key, value)?;
        self.1.push(key, value)
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        [self.0.finish(), self.1.finish()].concat()
    }
}

/// How a table's upserts are divided: into shards, which a sink reads in parallel, and each of
/// those into slices, which are small enough to be sorted and read within the cache.
#[derive(Clone, Copy)]
pub(super) struct Slicing {
    pub slices: usize,
    per_shard: usize,
}

impl Slicing {
    pub(super) const WHOLE: Self = Self { slices: 1, per_shard: 1 };

    pub(super) fn of_shards(shards: usize) -> Self {
        const MOST_SLICES: usize = 256;
        let per_shard = (MOST_SLICES / shards).clamp(1, 8);
        Self { slices: shards * per_shard, per_shard }
    }
}

/// One thread's share of a table's changes.
pub(crate) struct RowWriter {
    /// A partition per slice of upserts, then one for the deletes.
    records: ShuffleWriter,
    slices_per_shard: usize,
    /// The record that is being made.
    pub(super) key: Vec<u8>,
    pub(super) value: Vec<u8>,
}

impl RowWriter {
    pub(super) fn new(slicing: Slicing, budget: usize, temp_dir: &Path) -> Self {
        Self {
            records: ShuffleWriter::new(slicing.slices + 1, budget, temp_dir),
            slices_per_shard: slicing.per_shard,
            key: Vec::new(),
            value: Vec::new(),
        }
    }

    /// Reuses the memory of a partition that has been read.
    pub(super) fn recycle(&mut self, partition: Partition) {
        self.records.recycle(partition);
    }

    /// Takes the record in `key`, `value` and `rest_of_value` as an upsert.
    #[inline]
    pub(super) fn upsert(&mut self, slice: usize, rest_of_value: &[u8]) -> Result<()> {
        self.records.push(slice, &self.key, &[&self.value, rest_of_value]);
        self.key.clear();
        self.value.clear();
        self.records.spill_if_full()
    }

    /// Takes the record in `key` and `value` as a delete.
    pub(super) fn delete(&mut self) -> Result<()> {
        self.upsert(self.records.partitions() - 1, &[])
    }

    /// Joins all threads' changes: the slices of each shard that has upserts, and the deletes.
    pub(crate) fn gather(writers: Vec<Self>) -> (Vec<Vec<Partition>>, Partition) {
        let per_shard = writers.first().map_or(1, |writer| writer.slices_per_shard);
        let mut slices = shuffle::gather(writers.into_iter().map(|writer| writer.records));
        let deletes = slices.pop().unwrap_or_default();
        let filled = |shard: &mut [Partition]| {
            shard.iter_mut().map(std::mem::take).filter(|slice| !slice.is_empty()).collect()
        };
        let mut shards: Vec<Vec<_>> = slices.chunks_mut(per_shard).map(filled).collect();
        shards.retain(|shard| !shard.is_empty());
        (shards, deletes)
    }
}
