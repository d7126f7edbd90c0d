//! Counts distinct items: exactly while they are few, and in fixed space from then on.

mod estimator;
mod plan;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use sessionize_core::codec::{Codec, DecodeError, Decoder, put_u64};

pub use self::plan::{HyperLogLogDelta, HyperLogLogPlan, HyperLogLogWorker};
use crate::{Error, Merge};

const PRECISIONS: std::ops::RangeInclusive<u8> = 4..=18;
const REGISTER_BITS: usize = 6;

/// The number of distinct 64-bit hashes seen.
///
/// The sketch is the set of hashes itself for as long as that is no larger than the registers:
/// up to 1,536 at the default precision of 14. Beyond that the standard error is
/// `1.04 / sqrt(2^precision)`, by default 0.81%. Its estimate, equality and encoding depend only on
/// the set, whatever the order of inserts and merges.
///
/// # Encoding
///
/// The precision in one byte, then a varint `n`. If `n` is not 0, `n - 1` hashes follow in rising
/// order, as eight little-endian bytes each. If it is 0, the registers follow, six bits each, four
/// to a little-endian group of three bytes. A hash's top `precision` bits pick its register, which
/// holds the highest position, from 1, of the first set bit among the remaining bits.
#[derive(Clone, Debug)]
pub struct HyperLogLog {
    precision: u8,
    /// Empty once there are registers.
    hashes: HashTable<u64>,
    /// Empty while the count is exact.
    registers: Vec<u8>,
}

impl Default for HyperLogLog {
    fn default() -> Self {
        Self { precision: 14, hashes: HashTable::new(), registers: Vec::new() }
    }
}

impl HyperLogLog {
    /// An empty sketch that grows to `2^precision` registers. Fails unless `precision` is 4 to 18.
    pub fn new(precision: u8) -> Result<Self, Error> {
        Error::require(PRECISIONS.contains(&precision), "precision", "from 4 to 18")?;
        Ok(Self { precision, ..Self::default() })
    }

    /// Adds an item by its hash, all of whose bits must be well mixed.
    #[inline]
    pub fn insert_hash(&mut self, hash: u64) {
        self.observe(hash);
    }

    /// Adds a hash, and tells whether that changed the sketch.
    #[inline]
    fn observe(&mut self, hash: u64) -> bool {
        if !self.is_exact() {
            return raise(&mut self.registers, self.precision, hash);
        }
        let Entry::Vacant(slot) = self.hashes.entry(hash, |&held| held == hash, |&held| held)
        else {
            return false;
        };
        slot.insert(hash);
        if self.hashes.len() > self.exact_limit() {
            self.switch_to_registers();
        }
        true
    }

    /// Replaces each hash that it still holds whole, so that the count stays and the item cannot be told.
    pub fn map_hashes(&mut self, replace: impl FnMut(u64) -> u64) {
        std::mem::take(&mut self.hashes)
            .into_iter()
            .map(replace)
            .for_each(|hash| self.insert_hash(hash));
    }

    /// The number of distinct hashes.
    pub fn estimate(&self) -> u64 {
        if self.is_exact() {
            return self.hashes.len() as u64;
        }
        // Registers exist only once the set has outgrown the limit.
        estimator::estimate(&self.registers, self.precision).max(self.exact_limit() as u64 + 1)
    }

    /// Whether [`estimate`](Self::estimate) is still an exact count.
    #[inline]
    pub fn is_exact(&self) -> bool {
        self.registers.is_empty()
    }

    /// Whether nothing has been added.
    pub fn is_empty(&self) -> bool {
        self.is_exact() && self.hashes.is_empty()
    }

    /// Forgets every hash, and keeps the buffers.
    pub fn clear(&mut self) {
        self.hashes.clear();
        self.registers.clear();
    }

    /// The bytes allocated.
    pub fn heap_bytes(&self) -> usize {
        self.hashes.allocation_size() + self.registers.capacity()
    }

    /// Adds every hash of `other`. Fails if the precisions differ.
    pub fn merge(&mut self, other: &Self) -> Result<(), Error> {
        Error::check_geometry(&("precision", self.precision), &("precision", other.precision))?;
        if other.is_exact() {
            if self.is_exact() {
                let missing = other.hashes.len().saturating_sub(self.hashes.len());
                self.hashes.reserve(missing, |&held| held);
            }
            other.hashes.iter().for_each(|&hash| self.insert_hash(hash));
            return Ok(());
        }
        if self.is_exact() {
            self.switch_to_registers();
        }
        for (ours, &theirs) in self.registers.iter_mut().zip(&other.registers) {
            *ours = theirs.max(*ours);
        }
        Ok(())
    }

    /// The most hashes whose encoding is no larger than that of the registers.
    #[inline]
    fn exact_limit(&self) -> usize {
        (REGISTER_BITS << self.precision) / 64
    }

    #[cold]
    fn switch_to_registers(&mut self) {
        self.registers.resize(1 << self.precision, 0);
        for hash in std::mem::take(&mut self.hashes) {
            raise(&mut self.registers, self.precision, hash);
        }
    }

    fn sorted_hashes(&self) -> Vec<u64> {
        let mut hashes: Vec<u64> = self.hashes.iter().copied().collect();
        hashes.sort_unstable();
        hashes
    }

    fn decode_hashes(&mut self, count: u64, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        if count > self.exact_limit() as u64 {
            return Err(DecodeError);
        }
        self.hashes.reserve(count as usize, |&held| held);
        let mut previous = None;
        for _ in 0..count {
            let hash = u64::from_le_bytes(input.array()?);
            if previous.replace(hash) >= Some(hash) {
                return Err(DecodeError);
            }
            self.hashes.insert_unique(hash, hash, |&held| held);
        }
        Ok(())
    }

    fn decode_registers(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        self.registers.resize(1 << self.precision, 0);
        for group in self.registers.as_chunks_mut::<4>().0 {
            let [low, middle, high] = input.array()?;
            let packed = u32::from_le_bytes([low, middle, high, 0]);
            *group = std::array::from_fn(|at| (packed >> (at * REGISTER_BITS)) as u8 & 0x3f);
        }
        let highest = self.registers.iter().copied().max().unwrap_or(0);
        if (1..=65 - self.precision).contains(&highest) { Ok(()) } else { Err(DecodeError) }
    }
}

#[inline]
fn raise(registers: &mut [u8], precision: u8, hash: u64) -> bool {
    // The extra bit stops the count at the end of the hash.
    let rank = (hash << precision | 1 << (precision - 1)).leading_zeros() as u8 + 1;
    let register = &mut registers[(hash >> (64 - precision)) as usize];
    let rises = rank > *register;
    *register = rank.max(*register);
    rises
}

impl PartialEq for HyperLogLog {
    fn eq(&self, other: &Self) -> bool {
        self.precision == other.precision
            && self.registers == other.registers
            && self.sorted_hashes() == other.sorted_hashes()
    }
}

impl Eq for HyperLogLog {}

impl Merge for HyperLogLog {
    fn merge(&mut self, other: &Self) -> Result<(), Error> {
        Self::merge(self, other)
    }
}

impl Codec for HyperLogLog {
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.precision);
        if self.is_exact() {
            put_u64(out, self.hashes.len() as u64 + 1);
            out.extend(self.sorted_hashes().into_iter().flat_map(u64::to_le_bytes));
            return;
        }
        put_u64(out, 0);
        for group in self.registers.as_chunks::<4>().0 {
            let packed =
                group.iter().rfold(0, |packed, &rank| packed << REGISTER_BITS | u32::from(rank));
            out.extend_from_slice(&packed.to_le_bytes()[..3]);
        }
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        self.clear();
        let [precision] = input.array()?;
        if !PRECISIONS.contains(&precision) {
            return Err(DecodeError);
        }
        self.precision = precision;
        let decoded = match input.u64()?.checked_sub(1) {
            Some(count) => self.decode_hashes(count, input),
            None => self.decode_registers(input),
        };
        decoded.inspect_err(|_| self.clear())
    }
}
