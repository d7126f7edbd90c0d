//! A stored table as the source of a window.

use std::fs;
use std::path::PathBuf;

use super::manifest::Part;
use super::part::PartReader;
use super::staging::{self, LeftoverKind};
use super::{ParquetSink, inspect};
use crate::error::{Result, SinkError};
use crate::threads::Claim;
use crate::{Batches, Rows, Snapshot, Table, disk};

/// One version of a Parquet table's rows; see [`ParquetSink::read`].
///
/// They are all upserts, as the files do not say which rows were deleted. Until it is dropped,
/// it keeps its own links to the parts, under the staging directory.
#[derive(Debug)]
pub struct StoredRows {
    table: Table,
    snapshot: Snapshot,
    dir: PathBuf,
    /// The table's own directory, by which an error names a part.
    live: PathBuf,
    parts: Vec<Part>,
    _claim: Option<Claim>,
}

impl StoredRows {
    pub(super) fn pin(sink: &ParquetSink, table: &Table, since: Snapshot) -> Result<Option<Self>> {
        let live = sink.dir_of(table);
        let _no_load = sink.in_use.claim(&live).ok_or_else(|| SinkError::busy(table))?;
        let Some(stored) = inspect::stored(sink, table)? else { return Ok(None) };
        if stored.lacks_columns {
            let problem = "its files lack added columns; deliver a window to them before reading";
            return Err(SinkError::invalid(table.name(), problem));
        }
        let snapshot = stored.manifest.snapshot();
        let mut parts = stored.manifest.parts;
        if since != Snapshot::ORIGIN {
            parts.retain(|part| part.written_at().is_none_or(|number| number > since.number));
        }
        let dir = LeftoverKind::Unfinished.new_path(sink, table);
        let _claim = sink.in_use.claim(&dir);
        disk::create_inner_dir(&sink.staging)?;
        staging::create_version_dir(&dir, &live)?;
        let rows = Self { table: table.clone(), snapshot, dir, live, parts, _claim };
        for part in &rows.parts {
            staging::link_or_copy(&rows.live.join(&part.name), &rows.dir.join(&part.name))?;
        }
        Ok(Some(rows))
    }

    /// The snapshot that the rows belong to.
    pub fn snapshot(&self) -> Snapshot {
        self.snapshot
    }

    /// A shard's rows with only those of these columns that the table has, in its order.
    pub fn columns(&self, shard: usize, names: &[&str]) -> Batches<'_> {
        let Some(part) = self.parts.get(shard) else { return Box::new(std::iter::empty()) };
        let batches = PartReader::open(&self.dir, part)
            .and_then(|reader| reader.columns(&self.table, names))
            .unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
        Box::new(batches.map(|batch| match batch {
            Err(SinkError::Damaged { problem, .. }) => {
                Err(SinkError::damaged_part(&self.live.join(&part.name), problem))
            }
            other => other,
        }))
    }

    /// The size of the file that holds a shard.
    pub fn file_bytes(&self, shard: usize) -> u64 {
        self.parts.get(shard).map_or(0, |part| part.file_bytes)
    }
}

impl Rows for StoredRows {
    fn shards(&self) -> usize {
        self.parts.len()
    }

    fn upserts(&self, shard: usize) -> Batches<'_> {
        let schema = self.table.schema();
        self.columns(
            shard,
            &Vec::from_iter(schema.fields().iter().map(|field| field.name().as_str())),
        )
    }

    fn deletes(&self) -> Batches<'_> {
        Box::new(std::iter::empty())
    }
}

impl Drop for StoredRows {
    fn drop(&mut self) {
        // What cannot be removed is listed as a leftover.
        let _ = fs::remove_dir_all(&self.dir);
    }
}
