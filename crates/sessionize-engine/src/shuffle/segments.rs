//! Records in memory: framed one after another in segments that never move.

use sessionize_core::memory::prefetch;

/// A record's frame: the lengths of its key and its value, each a little-endian `u32`.
pub(super) const FRAME: usize = 8;

pub(super) fn lengths(frame: [u8; FRAME]) -> (usize, usize) {
    let both = u64::from_le_bytes(frame);
    (both as u32 as usize, (both >> 32) as usize)
}

/// A key's first 16 bytes as a number, which settles nearly every comparison.
pub(super) fn prefix(key: &[u8]) -> (u64, u64) {
    let padded = key.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..key.len()].copy_from_slice(key);
        padded
    });
    let prefix = u128::from_be_bytes(padded);
    ((prefix >> 64) as u64, prefix as u64)
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a>(&'a [u8]);

impl<'a> Record<'a> {
    fn first_of(bytes: &'a [u8]) -> Option<Self> {
        let (key, value) = lengths(*bytes.first_chunk()?);
        Some(Self(&bytes[..FRAME + key + value]))
    }

    pub(super) fn framed(self) -> &'a [u8] {
        self.0
    }

    pub(super) fn key_and_value(self) -> (&'a [u8], &'a [u8]) {
        let key_length = self.0.first_chunk().map_or(0, |frame| lengths(*frame).0);
        self.0[FRAME..].split_at(key_length)
    }
}

type Entry<'a> = ((u64, u64), Record<'a>);

/// Where segments come from. Memory that is fresh from the kernel costs more than the records
/// written into it, so used segments are taken first.
pub(super) struct Supply {
    segment_bytes: usize,
    used: Vec<Vec<u8>>,
}

impl Supply {
    pub(super) fn new(segment_bytes: usize) -> Self {
        Self { segment_bytes, used: Vec::new() }
    }

    fn segment_after(&mut self, last_capacity: usize, at_least: usize) -> Vec<u8> {
        // Segments start small, so that a run of ten lines touches little memory.
        let capacity = (last_capacity * 16).max(1 << 10).min(self.segment_bytes).max(at_least);
        let used = self.used.pop_if(|used| used.capacity() >= at_least);
        used.unwrap_or_else(|| Vec::with_capacity(capacity))
    }

    pub(super) fn take_back(&mut self, segments: Segments) {
        let fits = |segment: &Vec<u8>| segment.capacity() == self.segment_bytes;
        for mut segment in segments.full.into_iter().chain([segments.open]).filter(fits) {
            segment.clear();
            self.used.push(segment);
        }
    }
}

#[derive(Default)]
pub(super) struct Segments {
    full: Vec<Vec<u8>>,
    open: Vec<u8>,
    records: usize,
}

impl Segments {
    /// Returns the memory that this took, with what sorting will need.
    #[inline]
    pub(super) fn push(&mut self, key: &[u8], value: &[&[u8]], supply: &mut Supply) -> usize {
        let value_length: usize = value.iter().map(|piece| piece.len()).sum();
        let length = FRAME + key.len() + value_length;
        let mut taken = size_of::<(Entry<'_>, u64)>();
        if self.open.capacity() - self.open.len() < length {
            let next = supply.segment_after(self.open.capacity(), length);
            taken += next.capacity();
            self.full.push(std::mem::replace(&mut self.open, next));
        }
        self.open
            .extend_from_slice(&(key.len() as u64 | (value_length as u64) << 32).to_le_bytes());
        self.open.extend_from_slice(key);
        for piece in value {
            self.open.extend_from_slice(piece);
        }
        // Many partitions are filled by turns, more than the processor follows by itself.
        self.prefetch_end();
        self.records += 1;
        taken
    }

    #[inline]
    pub(super) fn prefetch_end(&self) {
        prefetch(&self.open[self.open.len()..], RECORD_LINES);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.records == 0
    }

    pub(super) fn append(&mut self, other: Self) {
        self.full.extend(other.full);
        self.full.push(other.open);
        self.records += other.records;
    }

    pub(super) fn sorted(&self) -> Sorted<'_> {
        let mut entries = Vec::with_capacity(self.records);
        let mut segments = self.full.iter().chain([&self.open]).peekable();
        while let Some(segment) = segments.next() {
            let next = segments.peek().map_or(&[][..], |next| &next[..]);
            let mut rest = &segment[..];
            while let Some(record) = Record::first_of(rest) {
                let ahead = rest.get(SCAN_AHEAD..).or_else(|| next.get(SCAN_AHEAD - rest.len()..));
                prefetch(ahead.unwrap_or(rest), 3);
                entries.push((prefix(record.key_and_value().0), record));
                rest = &rest[record.0.len()..];
            }
        }
        Sorted { order: order_of(&entries), entries, at: 0 }
    }
}

/// The places of the entries in key order.
///
/// Sorting plain numbers is several times faster than sorting entries. Each holds the first bits in
/// which the keys differ and then a place, which leaves few ties.
fn order_of(entries: &[Entry<'_>]) -> Vec<u64> {
    let firsts = || entries.iter().map(|(prefix, _)| prefix.0);
    let (least, greatest) = (firsts().min().unwrap_or(0), firsts().max().unwrap_or(0));
    let shift = ((greatest - least) | 1).leading_zeros();
    let place_bits = entries.len().next_power_of_two() as u64 - 1;
    let number = |(place, first): (u64, u64)| (first - least) << shift & !place_bits | place;
    let mut order = Vec::from_iter((0..).zip(firsts()).map(number));
    order.sort_unstable();
    for ties in order.chunk_by_mut(|a, b| a ^ b <= place_bits).filter(|ties| ties.len() > 1) {
        ties.sort_unstable_by(|a, b| {
            let [a, b] = [a, b].map(|number| &entries[(number & place_bits) as usize]);
            a.0.cmp(&b.0).then_with(|| a.1.key_and_value().0.cmp(b.1.key_and_value().0))
        });
    }
    order.iter_mut().for_each(|number| *number &= place_bits);
    order
}

pub(super) struct Sorted<'a> {
    entries: Vec<Entry<'a>>,
    order: Vec<u64>,
    at: usize,
}

impl<'a> Sorted<'a> {
    #[inline]
    fn entry(&self, ahead: usize) -> Option<&Entry<'a>> {
        self.entries.get(*self.order.get(self.at + ahead)? as usize)
    }

    #[inline]
    pub(super) fn peek(&self) -> Option<Record<'a>> {
        self.entry(0).map(|(_, record)| *record)
    }

    #[inline]
    pub(super) fn advance(&mut self) {
        self.at += 1;
        self.entry(2 * PREFETCH_AHEAD).inspect(|entry| prefetch(*entry, 1));
        self.entry(PREFETCH_AHEAD).inspect(|(_, record)| prefetch(record.0, RECORD_LINES));
    }
}

/// Sorted records lie scattered over more memory than the cache holds.
const PREFETCH_AHEAD: usize = 8;
const SCAN_AHEAD: usize = 1536;
/// The cache lines that most records touch.
const RECORD_LINES: usize = 4;
