//! Sorts more records than fit in memory, in partitions that are read in parallel.
//!
//! Each thread appends to its own [`ShuffleWriter`], which spills a sorted run when it is over its
//! budget. [`gather`] then regroups the writers' pieces by partition, and a [`Cursor`] merges them.

mod cursor;
mod segments;

use std::io::{BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use self::cursor::Cursor;
use self::cursor::SpilledRun;
use self::segments::{Segments, Supply};
use crate::error::{Error, Result};

/// One thread's records.
pub(crate) struct ShuffleWriter {
    partitions: Vec<Partition>,
    held_bytes: usize,
    budget: usize,
    supply: Supply,
    temp_dir: PathBuf,
    /// Has no name, so a crash leaves nothing behind.
    spill_file: Option<Arc<std::fs::File>>,
}

/// The records of one partition, in no order until they are read.
#[derive(Default)]
pub(crate) struct Partition {
    held: Segments,
    spilled: Vec<SpilledRun>,
}

impl ShuffleWriter {
    pub(crate) fn new(partitions: usize, budget: usize, temp_dir: &Path) -> Self {
        Self {
            partitions: (0..partitions).map(|_| Partition::default()).collect(),
            held_bytes: 0,
            budget,
            supply: Supply::new(1 << (budget / partitions / 8).clamp(1 << 10, 16 << 10).ilog2()),
            temp_dir: temp_dir.to_owned(),
            spill_file: None,
        }
    }

    pub(crate) fn partitions(&self) -> usize {
        self.partitions.len()
    }

    /// Adds a record. Call [`spill_if_full`](Self::spill_if_full) now and then.
    #[inline]
    pub(crate) fn push(&mut self, partition: usize, key: &[u8], value: &[&[u8]]) {
        self.held_bytes += self.partitions[partition].held.push(key, value, &mut self.supply);
    }

    /// Loads the memory that the partition's next record will take.
    #[inline]
    pub(crate) fn prefetch(&self, partition: usize) {
        self.partitions[partition].held.prefetch_end();
    }

    /// Reuses the memory of a partition that has been read.
    pub(crate) fn recycle(&mut self, partition: Partition) {
        self.supply.take_back(partition.held);
    }

    #[inline]
    pub(crate) fn spill_if_full(&mut self) -> Result<()> {
        if self.held_bytes <= self.budget {
            return Ok(());
        }
        self.spill().map_err(|cause| Error::Spill { dir: self.temp_dir.clone(), cause })
    }

    /// All the records, of a writer that has one partition.
    pub(crate) fn into_partition(self) -> Partition {
        self.partitions.into_iter().collect()
    }

    fn spill(&mut self) -> std::io::Result<()> {
        let file = match &self.spill_file {
            Some(file) => file,
            None => self.spill_file.insert(Arc::new(tempfile::tempfile_in(&self.temp_dir)?)),
        };
        let mut end = (&**file).stream_position()?;
        let mut out = BufWriter::with_capacity(256 << 10, &**file);
        for partition in self.partitions.iter_mut().filter(|partition| !partition.held.is_empty()) {
            let (start, held) = (end, std::mem::take(&mut partition.held));
            let mut sorted = held.sorted();
            while let Some(record) = sorted.peek() {
                out.write_all(record.framed())?;
                end += record.framed().len() as u64;
                sorted.advance();
            }
            partition.spilled.push(SpilledRun { file: Arc::clone(file), range: start..end });
            self.supply.take_back(held);
        }
        self.held_bytes = 0;
        out.flush()
    }
}

/// Joins what the writers hold for each partition.
pub(crate) fn gather(writers: impl IntoIterator<Item = ShuffleWriter>) -> Vec<Partition> {
    let mut writers = writers.into_iter();
    let mut all = writers.next().map_or_else(Vec::new, |writer| writer.partitions);
    for writer in writers {
        all.iter_mut().zip(writer.partitions).for_each(|(into, from)| into.append(from));
    }
    all
}

impl FromIterator<Self> for Partition {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let mut all = Self::default();
        parts.into_iter().for_each(|part| all.append(part));
        all
    }
}

impl Partition {
    pub(crate) fn append(&mut self, other: Self) {
        self.held.append(other.held);
        self.spilled.extend(other.spilled);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.held.is_empty() && self.spilled.is_empty()
    }

    /// Reads the records in key order. Equal keys come in any order.
    pub(crate) fn cursor(&self) -> Result<Cursor<'_>> {
        Cursor::new(self.held.sorted(), &self.spilled)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn records_come_back_sorted_whatever_was_spilled(
            records in vec((0..3usize, vec(0..2u8, 0..20), prop_oneof![9 => 0..40usize, 1 => 0..200_000usize]), 0..120),
            budget in prop_oneof![0..20_000usize, Just(usize::MAX)],
        ) {
            let dir = tempfile::tempdir()?;
            let mut writers = [(); 2].map(|()| ShuffleWriter::new(3, budget, dir.path()));
            let mut expected = Vec::new();
            for (n, (partition, key, length)) in records.into_iter().enumerate() {
                let value = vec![n as u8; length];
                writers[n % 2].push(partition, &key, &[&value[..length / 2], &value[length / 2..]]);
                writers[n % 2].spill_if_full().unwrap();
                expected.push((partition, key, value));
            }
            let mut found = Vec::new();
            for (number, partition) in gather(writers).iter().enumerate() {
                let mut cursor = partition.cursor().unwrap();
                while let Some((key, value)) = cursor.next().unwrap() {
                    found.push((number, key.to_vec(), value.to_vec()));
                }
            }
            prop_assert!(found.is_sorted_by_key(|(partition, key, _)| (*partition, key.clone())));
            found.sort();
            expected.sort();
            prop_assert!(found == expected);
        }
    }
}
