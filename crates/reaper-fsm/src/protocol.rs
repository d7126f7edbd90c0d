//! What goes into the machine, and what comes out.

use std::time::Duration;

use crate::Partition;

/// What a key is. Times are on the clock that is given to [`Reaper::handle`](crate::Reaper::handle).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyClass {
    /// In use. It is never reaped, however old.
    Live,
    /// Deleted or superseded on purpose, and kept for whoever may still look.
    Tombstone {
        /// When it became one.
        since: Duration,
    },
    /// Written beside a live key by something that never finished.
    OrphanedSibling {
        /// When it was written.
        since: Duration,
    },
}

/// A key to delete, provided that it is still what the scan saw.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Candidate<K> {
    /// The key.
    pub key: K,
    /// What the scan saw.
    pub class: KeyClass,
}

impl<K> Candidate<K> {
    /// What must become of the key, given what it is now (`None` if it is absent). Delete it only
    /// on [`Outcome::Deleted`], and in one step with the look if others write to the store.
    pub fn verdict(&self, current: Option<KeyClass>) -> Outcome {
        match current {
            None => Outcome::AlreadyGone,
            Some(class) if class == self.class => Outcome::Deleted,
            // Even a newer tombstone: the key has lived in between, so its age starts again.
            Some(_) => Outcome::Revived,
        }
    }
}

/// What became of a [`Candidate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It was deleted, and counts as reaped.
    Deleted,
    /// Something else had deleted it. It counts as reaped.
    AlreadyGone,
    /// It has changed since the scan, and survives.
    Revived,
}

/// Where a [`Reaper`](crate::Reaper) is in its cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// Between cycles, or shut down.
    Idle,
    /// Being told the keys of a partition.
    Scanning,
    /// Waiting for a batch to be deleted, or for the throttle.
    Reaping,
}

/// Something that happened. One that does not fit the state is ignored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event<K> {
    /// Time has passed. It starts a cycle or a batch, if one is due; an early tick does no harm.
    Tick,
    /// The scan found a key. If it finds one twice, the later class holds.
    KeyScanned(K, KeyClass),
    /// The scan of the partition is complete.
    SegmentDone,
    /// A key of the batch was dealt with. Only the first report of each one counts.
    KeyReaped(K, Outcome),
    /// The batch is over. Keys that were not reported are left to the next cycle.
    BatchAcknowledged,
    /// The scan or the batch failed, which ends the cycle.
    CycleError(String),
    /// Ends the cycle, if there is one, and starts no other.
    Shutdown,
}

/// Something for the caller to do. A cycle needs each one carried out, so there will be no others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action<K> {
    /// Send [`Event::KeyScanned`] for each key of the partition, then [`Event::SegmentDone`].
    Scan(Partition),
    /// Deal with each key as [`Candidate::verdict`] says and send [`Event::KeyReaped`], then
    /// [`Event::BatchAcknowledged`]. The keys are in ascending order, and there is at least one.
    Delete(Vec<Candidate<K>>),
    /// Send [`Event::Tick`] at this time or later. It replaces any earlier timer.
    WakeAt(Duration),
    /// A cycle has ended.
    Record(Audit),
}

/// The record of one cycle, however it ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Audit {
    /// The name that the reaper was made with.
    pub bucket: String,
    /// How many keys the scan reported, live ones included.
    pub scanned: u64,
    /// How many were deleted, or found to be gone.
    pub reaped: u64,
    /// From the tick that started the cycle to its end, waits for the throttle included.
    pub duration: Duration,
    /// Why it ended early: the text of [`Event::CycleError`], `shut down`, or what is wrong with
    /// the reaper's partitions.
    pub error: Option<String>,
}
