//! The ranges of tokens that a reaper scans.

/// A range of tokens, which are whatever 64-bit hash the store places its keys by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partition {
    /// The lowest token in it.
    pub first: u64,
    /// The highest token in it.
    pub last: u64,
}

impl Partition {
    /// Every token: the one partition of a store that is not divided.
    pub const WHOLE: Self = Self { first: 0, last: u64::MAX };

    /// Whether the token is in it.
    pub fn contains(&self, token: u64) -> bool {
        (self.first..=self.last).contains(&token)
    }

    /// The ranges for which `peer` is one of the `replicas` primaries, in ascending order.
    ///
    /// Each entry of `ring` ends a range, which starts after the entry before it. The primaries of
    /// that range are the first `replicas` different peers from that entry on, clockwise. The range
    /// that passes `u64::MAX` comes as two. Of peers with the same token, the least keeps it.
    ///
    /// A peer that is not in the ring has no ranges, and a [`Reaper`](crate::Reaper) without any
    /// fails every cycle.
    pub fn of_ring<P: Ord>(
        ring: impl IntoIterator<Item = (u64, P)>,
        peer: &P,
        replicas: usize,
    ) -> Vec<Self> {
        let mut ring = Vec::from_iter(ring);
        ring.sort_unstable();
        ring.dedup_by_key(|(token, _)| *token);
        let is_primary_at = |entry: usize| {
            let mut ahead = Vec::new();
            for (_, owner) in ring[entry..].iter().chain(&ring[..entry]) {
                if ahead.len() == replicas {
                    break;
                } else if owner == peer {
                    return true;
                } else if !ahead.contains(&owner) {
                    ahead.push(owner);
                }
            }
            false
        };
        let (mut partitions, mut first) = (Vec::new(), 0);
        for (entry, &(last, _)) in ring.iter().enumerate() {
            if is_primary_at(entry) {
                partitions.push(Self { first, last });
            }
            let Some(next) = last.checked_add(1) else { return partitions };
            first = next;
        }
        if is_primary_at(0) {
            partitions.push(Self { first, last: u64::MAX });
        }
        partitions
    }
}
