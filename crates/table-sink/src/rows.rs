//! The contract between a source and its windows.

use arrow_array::RecordBatch;

use crate::SinkError;
#[cfg(doc)]
use crate::{Table, Window};

/// A blocking stream of batches.
pub type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch, SinkError>> + Send + 'a>;

/// The rows of a [`Window`]. Every method may block, and every stream can be read again.
///
/// A destination may hold any snapshot of the window, or half of an earlier load. So the rows
/// cover every key that changed at any point in it: as an upsert if the key exists at the end,
/// otherwise as a delete, even if it did not exist at the start.
pub trait Rows: Send + Sync {
    /// How many streams of upserts there are. A sink may read them in parallel.
    fn shards(&self) -> usize;

    /// The new and changed rows of a shard below [`shards`](Self::shards), with [`Table::schema`].
    ///
    /// A key is upserted at most once in all the shards, or sinks refuse the window. They prune
    /// best when each shard covers its own range of the cut column.
    ///
    /// Any batch may give a `Utf8` column as `Dictionary(Int32, Utf8)`, which spares a sink from
    /// finding the repeats. Each batch may have its own dictionary, with duplicates.
    fn upserts(&self, shard: usize) -> Batches<'_>;

    /// The keys to remove, with [`Table::delete_schema`]. An upsert of the same key wins.
    fn deletes(&self) -> Batches<'_>;

    /// Returns once the window's last snapshot can no longer be lost.
    ///
    /// A sink calls this after staging and before anything becomes visible, so that staging
    /// overlaps the source's own commit. An error abandons the load.
    fn wait_until_durable(&self) -> Result<(), SinkError> {
        Ok(())
    }
}
