//! Seeded hashing. Stored sketches depend on the hashes of keys, so those may not change.

use twox_hash::XxHash3_64;

use crate::Error;

/// The 64-bit XXH3 of `key`, which is the same on every platform and in every release.
#[inline]
pub fn hash_key(seed: u64, key: &[u8]) -> u64 {
    XxHash3_64::oneshot_with_seed(seed, key)
}

/// Another hash of the same key for each `lane`, such as a row, without reading the key again.
#[inline]
pub(crate) fn remix(hash: u64, lane: u64) -> u64 {
    let salted = hash ^ lane.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let product = u128::from(salted) * 0xd6e8_feb8_6659_fd93;
    (product >> 64) as u64 ^ product as u64
}

/// Maps `hash` evenly to `0..size` by its high bits, without a division.
#[inline]
pub(crate) fn reduce(hash: u64, size: usize) -> usize {
    ((u128::from(hash) * size as u128) >> 64) as usize
}

/// A hash of a plan's dimensions and seed, which every delta carries to its parent. It has 32 bits
/// so that a delta to a counter fits in 16 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PlanId(u32);

impl PlanId {
    #[inline]
    pub(crate) fn of<const N: usize>(settings: [u64; N]) -> Self {
        Self(
            (settings
                .into_iter()
                .fold(remix(N as u64, 0), |hash, setting| remix(hash ^ setting, 0))
                >> 32) as u32,
        )
    }

    /// The id of a plan that adds a setting to this one.
    #[inline]
    pub(crate) fn with(self, setting: usize) -> Self {
        Self::of([self.0.into(), setting as u64])
    }

    /// Refuses a delta from a worker of another plan.
    #[inline]
    pub(crate) fn check(self, of_delta: Self) -> Result<(), Error> {
        if self == of_delta { Ok(()) } else { Err(Error::ForeignDelta) }
    }
}
