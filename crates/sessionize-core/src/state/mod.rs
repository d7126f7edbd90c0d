//! Ordered state, read and written in batches.
//!
//! A batch is one forward pass with a [`StateReader`] and one sorted pass with a [`StateWriter`],
//! over borrowed bytes. Threads each take their own pair, and [`StateStore::commit`] makes all
//! their writes visible in one step.

mod memory;
mod records;

pub use memory::MemoryStore;
pub use records::scan_bytes;
#[cfg(feature = "serde")]
pub use records::{get, put_all, scan};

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
}

/// A cursor that only moves toward greater keys.
pub trait StateReader {
    /// Moves to the first entry whose key is at least `key`; stays if it is already there or past.
    fn seek(&mut self, key: &[u8]) -> Result<(), StateError>;

    /// The key and value at the cursor, if there is an entry.
    fn entry(&self) -> Option<(&[u8], &[u8])>;

    /// Moves past the current entry, if there is one.
    fn advance(&mut self) -> Result<(), StateError>;

    /// Seeks `key`, and returns its value if it has one.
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
