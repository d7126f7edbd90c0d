//! The lines that a pass leaves out as repeated. There may be as many as there are lines, so they are
//! kept in a file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use twox_hash::XxHash3_64;

use crate::error::{Error, Result};
use crate::shuffle::Partition;

const BLOCK_LINES: usize = 1024;

/// A line's source and offset, big-endian.
type Key = [u8; 16];

fn key(source: u64, offset: u64) -> Key {
    (u128::from(source) << 64 | u128::from(offset)).to_be_bytes()
}

/// Stands for a set of lines, in whatever order they are added.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Digest(u64);

impl Digest {
    pub(crate) fn add(&mut self, source: u64, offset: u64) {
        self.merge(Self(XxHash3_64::oneshot(&key(source, offset))));
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.0 = self.0.wrapping_add(other.0);
    }
}

#[derive(Default)]
pub(crate) struct Skips {
    /// The keys in order, unless there are none.
    file: Option<File>,
    count: usize,
    /// The first key of each block.
    firsts: Vec<Key>,
    pub digest: Digest,
}

impl Skips {
    /// `lines` has a record with each line's key.
    pub(super) fn write(lines: &Partition, temp_dir: &Path) -> Result<Self> {
        let failed = |cause| Error::Spill { dir: temp_dir.to_owned(), cause };
        let (mut skips, mut cursor) = (Self::default(), lines.cursor()?);
        let mut file = BufWriter::new(tempfile::tempfile_in(temp_dir).map_err(failed)?);
        while let Some((key, _)) = cursor.next()? {
            if skips.count.is_multiple_of(BLOCK_LINES) {
                skips.firsts.extend(Key::try_from(key));
            }
            skips.count += 1;
            skips.digest.merge(Digest(XxHash3_64::oneshot(key)));
            file.write_all(key).map_err(failed)?;
        }
        skips.file = Some(file.into_inner().map_err(|error| failed(error.into_error()))?);
        Ok(skips)
    }

    /// Replaces `found` with the offsets of the lines that start within `offsets` of a source, in order.
    pub(crate) fn within(
        &self,
        source: u64,
        offsets: Range<u64>,
        found: &mut Vec<u64>,
    ) -> Result<()> {
        found.clear();
        let Some(file) = &self.file else { return Ok(()) };
        let wanted = key(source, offsets.start)..key(source, offsets.end);
        let first_block =
            self.firsts.partition_point(|first| *first <= wanted.start).saturating_sub(1);
        let end_block = self.firsts.partition_point(|first| *first < wanted.end);
        let lines = first_block * BLOCK_LINES..self.count.min(end_block * BLOCK_LINES);
        let mut keys = vec![Key::default(); lines.len()];
        let read =
            file.read_exact_at(keys.as_flattened_mut(), (lines.start * size_of::<Key>()) as u64);
        read.map_err(|cause: io::Error| Error::Io {
            action: "read back a spill file".into(),
            cause,
            next_step: "check the disk and run again",
        })?;
        found.extend(
            keys.iter()
                .filter(|key| wanted.contains(key))
                .map(|key| u128::from_be_bytes(*key) as u64),
        );
        Ok(())
    }
}
