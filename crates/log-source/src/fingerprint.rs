//! Hashes by which content is recognised.
//!
//! Content is hashed in *cells*, on a grid of offsets that is the same for every source. Saved
//! state depends on that grid and on both hashes, so neither may change.

use std::collections::BTreeSet;
use std::hash::Hasher;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

pub(crate) const FIRST_CELL_BYTES: u64 = 4 << 10;
pub(crate) const MOST_CELL_BYTES: u64 = 256 << 10;
/// Lines that end within this many bytes are also hashed one by one.
pub(crate) const OPENING_BYTES: usize = 16 << 10;
const PREFIX_LINES: usize = 16;
/// Enough for a client and a time, and less than any access-log line has.
const LINE_START_BYTES: usize = 48;
const FIRST_LINE_BYTES: usize = 1 << 10;

/// The cell of the grid that holds the byte at `offset`: an eighth of the power of two below it,
/// within the limits. A copy that was cut short thus has little that cannot be checked.
pub(crate) fn cell_at(offset: u64) -> Range<u64> {
    let length = ((1 << offset.max(1).ilog2()) / 8).clamp(FIRST_CELL_BYTES, MOST_CELL_BYTES);
    let start = offset / length * length;
    start..start + length
}

/// How many cells end at or before `offset`.
pub(crate) fn cells_before(offset: u64) -> usize {
    let (mut count, mut cell) = (0, cell_at(0));
    while cell.end <= offset && cell.end - cell.start < MOST_CELL_BYTES {
        (count, cell) = (count + 1, cell_at(cell.end));
    }
    count + ((offset - cell.start) / MOST_CELL_BYTES) as usize
}

pub(crate) fn hash(bytes: &[u8]) -> u64 {
    XxHash3_64::oneshot(bytes)
}

/// A source's content up to the position reached.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    /// One hash per cell; the last covers its cell as far as the position.
    pub cells: Vec<u64>,
    pub opening: Opening,
}

/// A source's first lines.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Opening {
    /// The hash of the first line's start, then that of each whole line.
    hashes: Vec<u32>,
    /// A byte of hash for every eight bytes of the first line, for telling whether a copy that ends within it
    /// is one. The first release kept the line itself here.
    first_line: Vec<u8>,
}

impl Opening {
    pub(crate) fn of(start: &[u8]) -> Self {
        let mut lines = start[..start.len().min(OPENING_BYTES)]
            .split_inclusive(|byte| *byte == b'\n')
            .peekable();
        let first = access_log::trim(lines.peek().copied().unwrap_or_default());
        // JSON lines often start alike, and a cut one is never counted.
        let line_start = if first.starts_with(b"{") {
            first
        } else {
            &first[..first.len().min(LINE_START_BYTES)]
        };
        let whole_lines = lines.filter(|line| line.ends_with(b"\n")).map(access_log::trim);
        Self {
            hashes: [line_start]
                .into_iter()
                .chain(whole_lines)
                .map(|text| hash(text) as u32)
                .collect(),
            first_line: hash_steps(first),
        }
    }

    /// Takes one that the first release saved to today's form.
    pub(crate) fn hash_first_line(&mut self) {
        self.first_line = hash_steps(&self.first_line);
    }

    /// If one source is a prefix of another, its prefix hashes are a prefix of the other's.
    pub(crate) fn prefix_hashes(&self) -> &[u32] {
        &self.hashes[..self.hashes.len().min(1 + PREFIX_LINES)]
    }

    pub(crate) fn has_whole_line(&self) -> bool {
        self.hashes.len() > 1
    }

    /// Whether a source that opens like this cannot be the beginning of `longer`.
    pub(crate) fn contradicts(&self, longer: &Self) -> bool {
        let mut pairs = self.hashes.iter().zip(&longer.hashes).skip(1);
        !longer.first_line.starts_with(&self.first_line)
            || pairs.any(|(mine, theirs)| mine != theirs)
    }
}

fn hash_steps(line: &[u8]) -> Vec<u8> {
    (8..=line.len().min(FIRST_LINE_BYTES)).step_by(8).map(|end| hash(&line[..end]) as u8).collect()
}

/// Hashes consecutive bytes by cell.
pub(crate) struct CellHasher {
    offset: u64,
    /// The cell in progress, unless `offset` is at a cell's start.
    partial: Option<Box<XxHash3_64>>,
    cells: Vec<u64>,
}

impl CellHasher {
    /// A hasher that begins at `offset`, which must be the start of a cell.
    pub(crate) fn at(offset: u64) -> Self {
        Self { offset, partial: None, cells: Vec::new() }
    }

    pub(crate) fn offset(&self) -> u64 {
        self.offset
    }

    pub(crate) fn write(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let missing = (cell_at(self.offset).end - self.offset) as usize;
            let (part, rest) = bytes.split_at(missing.min(bytes.len()));
            if self.partial.is_none() && part.len() == missing {
                self.cells.push(hash(part));
            } else {
                self.partial.get_or_insert_default().write(part);
                self.cells.extend(
                    self.partial.take_if(|_| part.len() == missing).map(|cell| cell.finish()),
                );
            }
            (self.offset, bytes) = (self.offset + part.len() as u64, rest);
        }
    }

    /// The cells completed since the last call.
    pub(crate) fn take_whole(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.cells)
    }

    /// The cells not taken yet, and last the cell in progress.
    pub(crate) fn finish(mut self) -> Vec<u64> {
        self.cells.extend(self.partial.map(|cell| cell.finish()));
        self.cells
    }
}

/// Finds, among a year of sources, the few that may be a prefix or a continuation of another.
#[derive(Default)]
pub(crate) struct PrefixIndex(BTreeSet<(Vec<u32>, u64)>);

impl PrefixIndex {
    pub(crate) fn insert(&mut self, prefix_hashes: &[u32], id: u64) {
        self.0.insert((prefix_hashes.to_vec(), id));
    }

    pub(crate) fn remove(&mut self, prefix_hashes: &[u32], id: u64) {
        self.0.remove(&(prefix_hashes.to_vec(), id));
    }

    /// The sources whose prefix hashes begin, or begin with, the given ones.
    pub(crate) fn candidates<'a>(&'a self, prefix_hashes: &'a [u32]) -> impl Iterator<Item = u64> {
        let from = |prefix_hashes: &[u32]| self.0.range((prefix_hashes.to_vec(), 0)..);
        let shorter = (1..prefix_hashes.len()).flat_map(move |n| {
            from(&prefix_hashes[..n]).take_while(move |(other, _)| *other == prefix_hashes[..n])
        });
        shorter
            .chain(from(prefix_hashes).take_while(|(other, _)| other.starts_with(prefix_hashes)))
            .map(|(_, id)| *id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_tile_the_offsets() {
        let (mut offset, mut count) = (0, 0);
        while offset < 8 << 20 {
            assert_eq!(cells_before(offset), count);
            count += 1;
            let cell = cell_at(offset);
            assert_eq!((cell.start, cell_at(cell.end - 1)), (offset, cell.clone()));
            offset = cell.end;
        }
        assert_eq!(
            [0, 65_536, 1 << 40].map(cell_at),
            [0..4096, 65_536..73_728, 1 << 40..(1 << 40) + 262_144]
        );
    }

    #[test]
    fn hashes_do_not_depend_on_the_size_of_the_writes() {
        let bytes = Vec::from_iter((0..100_000u32).map(|n| (n % 251) as u8));
        let cells = [1, 777, 4096, 100_000].map(|size| {
            let mut hasher = CellHasher::at(0);
            bytes.chunks(size).for_each(|part| hasher.write(part));
            hasher.finish()
        });
        assert!(cells.iter().all(|other| *other == cells[0]));
        assert_eq!(
            (cells[0][0], cells[0].last()),
            (hash(&bytes[..4096]), Some(&hash(&bytes[98_304..])))
        );
    }

    #[test]
    fn the_index_offers_prefixes_and_continuations_only() {
        let mut index = PrefixIndex::default();
        for (id, hashes) in [&[1][..], &[1, 2], &[1, 2, 3], &[1, 4], &[2]].into_iter().enumerate() {
            index.insert(hashes, id as u64);
        }
        assert_eq!(Vec::from_iter(index.candidates(&[1, 2])), [0, 1, 2]);
        index.remove(&[1], 0);
        assert_eq!(Vec::from_iter(index.candidates(&[1, 4, 9])), [3]);
    }
}
