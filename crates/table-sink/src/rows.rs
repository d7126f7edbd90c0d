//! The contract between a source and its windows, and a source for rows that are in memory.

use std::collections::HashSet;

use arrow_array::cast::AsArray;
use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::ArrowError;
use arrow_select::filter::filter_record_batch;

#[cfg(doc)]
use crate::Window;
use crate::error::{Result, SinkError};
use crate::{Table, keys};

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

/// [`Rows`] held in memory.
#[derive(Clone, Debug, Default)]
pub struct MemoryRows {
    shards: Vec<Vec<RecordBatch>>,
    deletes: Vec<RecordBatch>,
}

impl MemoryRows {
    /// No changes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a shard of upserts.
    #[must_use]
    pub fn with_upserts(mut self, batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        self.shards.push(batches.into_iter().collect());
        self
    }

    /// Adds deletes.
    #[must_use]
    pub fn with_deletes(mut self, batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        self.deletes.extend(batches);
        self
    }

    /// Splits a changelog, oldest first, whose batches have the table's columns and a UTF-8
    /// column named `tag`.
    ///
    /// `INSERT`, `UPDATE_AFTER` and `UPDATE` upsert, `DELETE` deletes, `UPDATE_BEFORE` is
    /// dropped, and any other tag is an error. Of several changes to a key, the last one counts.
    pub fn from_changelog(table: &Table, changelog: &[RecordBatch], tag: &str) -> Result<Self> {
        let invalid = |problem: String| SinkError::invalid(table.name(), problem);
        let failed = |error: ArrowError| invalid(error.to_string());
        let mut delete_columns = table.key().to_vec();
        delete_columns.extend(table.cut().filter(|cut| !table.key().contains(cut)));

        let (mut upserts, mut deletes, mut settled) = (Vec::new(), Vec::new(), HashSet::new());
        for batch in changelog.iter().rev() {
            let no_tags = || invalid(format!("the changelog needs a UTF-8 column named {tag}"));
            let mut rows = batch.clone();
            let tags = rows.remove_column(batch.schema().index_of(tag).map_err(|_| no_tags())?);
            let tags = tags.as_string_opt::<i32>().ok_or_else(no_tags)?;
            let rows = table.conform(rows, &table.schema())?;

            let mut upserted = vec![false; rows.num_rows()];
            let mut deleted = upserted.clone();
            for (row, (tag, key)) in
                tags.iter().zip(keys::of_upserts(table, &rows)).enumerate().rev()
            {
                match tag.unwrap_or("null") {
                    "INSERT" | "UPDATE_AFTER" | "UPDATE" => upserted[row] = settled.insert(key),
                    "DELETE" => deleted[row] = settled.insert(key),
                    "UPDATE_BEFORE" => {}
                    other => {
                        return Err(invalid(format!(
                            "the changelog has the tag {other}; \
                             use INSERT, UPDATE, UPDATE_BEFORE, UPDATE_AFTER or DELETE"
                        )));
                    }
                }
            }
            let keys = rows.project(&delete_columns).map_err(failed)?;
            upserts
                .push(filter_record_batch(&rows, &BooleanArray::from(upserted)).map_err(failed)?);
            deletes.push(filter_record_batch(&keys, &BooleanArray::from(deleted)).map_err(failed)?);
        }
        Ok(Self::new().with_upserts(upserts.into_iter().rev()).with_deletes(deletes))
    }
}

impl Rows for MemoryRows {
    fn shards(&self) -> usize {
        self.shards.len()
    }

    fn upserts(&self, shard: usize) -> Batches<'_> {
        Box::new(self.shards.get(shard).into_iter().flatten().cloned().map(Ok))
    }

    fn deletes(&self) -> Batches<'_> {
        Box::new(self.deletes.iter().cloned().map(Ok))
    }
}
