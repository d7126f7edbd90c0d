//! Ordered state, read and written in batches.
//!
//! A batch is one forward pass with a [`StateReader`] and one sorted pass with a [`StateWriter`],
//! over borrowed bytes. Threads each take their own pair, and [`StateStore::commit`] makes all
//! their writes visible in one step.

mod claims;
mod memory;
mod records;

pub use claims::{Claims, KeySet};
pub use memory::MemoryStore;
#[cfg(feature = "serde")]
pub use records::put_all;
pub use records::scan_bytes;

use crate::codec::DecodeError;

/// One of a store's independent key spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Space(pub u8);

/// Why state could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StateError {
    /// A batch's keys were not in ascending order.
    #[error("keys must be given in ascending order")]
    OutOfOrder,
    /// Two calls before one commit touch the same state, so the second would undo the first.
    #[error(
        "an earlier call has uncommitted changes to the same state in space {}; \
         commit or roll back between the two calls",
        .0.0
    )]
    Conflict(Space),
    /// A space was written with other settings than the caller's.
    #[error(
        "space {} holds {stored}, not {asked}; keep the stored setting, or use an empty space",
        space.0
    )]
    Mismatch {
        /// The space.
        space: Space,
        /// What it holds.
        stored: String,
        /// What the caller takes it to hold.
        asked: String,
    },
    /// A batch's revision is not above the last committed one, so consumers would miss its changes.
    #[error(
        "space {} is at revision {last}, so a batch cannot have revision {given}; give a higher one",
        space.0
    )]
    StaleRevision {
        /// The space.
        space: Space,
        /// The revision of its last committed batch, or 0 if it has none.
        last: u64,
        /// The revision of the refused batch.
        given: u64,
    },
    /// A value is not what its reader expects.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// The storage below the store failed.
    #[error(transparent)]
    Storage(Box<dyn std::error::Error + Send + Sync>),
}

/// A place that keeps ordered keys and their values.
///
/// Other crates may implement it and its two companions: any method added later will have a default.
pub trait StateStore: Sync {
    /// A reader of `space` as of the last commit. It has no entry until its first seek.
    fn reader(&self, space: Space) -> Result<impl StateReader, StateError>;

    /// A writer into `space` for the next commit.
    fn writer(&self, space: Space) -> impl StateWriter;

    /// Makes the writes of all finished writers visible, together or not at all. Where two wrote
    /// the same key, the one that finished later wins.
    fn commit(&mut self) -> Result<(), StateError>;

    /// Forgets all writes since the last commit.
    fn rollback(&mut self) -> Result<(), StateError>;

    /// Where batches that read and then write record their keys, so that one which would undo
    /// another is refused. A store keeps one [`Claims`], and starts a new one at each commit and
    /// rollback. Without one, as by default, no conflict is found.
    fn claims(&self) -> Option<&Claims> {
        None
    }
}

/// A cursor that is made for moving toward greater keys.
pub trait StateReader {
    /// Moves to the first entry whose key is at least `key`; stays if it is already there or past.
    fn seek(&mut self, key: &[u8]) -> Result<(), StateError>;

    /// The key and value at the cursor, if there is an entry.
    fn entry(&self) -> Option<(&[u8], &[u8])>;

    /// Moves past the current entry, if there is one.
    fn advance(&mut self) -> Result<(), StateError>;

    /// Moves to the first entry whose key is at least `key`, and returns the value of `key` if it
    /// has one. Ascending keys are fastest: for a key that it may have passed, a reader starts over.
    ///
    /// The default cannot start over, so a reader that has entries should override it.
    fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, StateError> {
        self.seek(key)?;
        Ok(self.entry().and_then(|(found, value)| (found == key).then_some(value)))
    }
}

/// Takes writes in strictly ascending key order. Dropping it unfinished discards them.
pub trait StateWriter {
    /// Sets the value of `key`.
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<(), StateError>;

    /// Removes `key`, whether or not it has a value.
    fn delete(&mut self, key: &[u8]) -> Result<(), StateError>;

    /// Hands the writes to the store for its next commit.
    fn finish(self) -> Result<(), StateError>;
}
