//! Cursors on disk: a record per destination and table, replaced by renaming.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::error::{IoContext, Result};
use crate::{Snapshot, disk};

const EXTENSION: &str = "cursor";

/// The last snapshot of a table that a destination acknowledged.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cursor {
    /// The sink's [`destination`](crate::TableSink::destination).
    pub destination: String,
    /// The table's name.
    pub table: String,
    /// The snapshot acknowledged.
    pub snapshot: Snapshot,
}

#[derive(Serialize, Deserialize)]
struct Record {
    destination: String,
    table: String,
    number: u64,
    id: u128,
}

impl Cursor {
    pub(crate) fn path(dir: &Path, destination: &str, table: &str) -> PathBuf {
        let names = format!("{table}\0{destination}");
        dir.join(format!("{:032x}.{EXTENSION}", XxHash3_128::oneshot(names.as_bytes())))
    }

    pub(crate) fn read(path: &Path) -> Result<Option<Self>> {
        Ok(disk::read_record(path, path)?.map(|Record { destination, table, number, id }| Self {
            destination,
            table,
            snapshot: Snapshot { number, id },
        }))
    }

    pub(crate) fn read_all(dir: &Path) -> Result<Vec<Self>> {
        let mut cursors = Vec::new();
        for path in disk::list(dir)? {
            if path.extension().is_some_and(|extension| extension == EXTENSION) {
                cursors.extend(Self::read(&path)?);
            }
        }
        cursors.sort_by(|a, b| (&a.destination, &a.table).cmp(&(&b.destination, &b.table)));
        Ok(cursors)
    }

    pub(crate) fn write(self, dir: &Path) -> Result<()> {
        let Self { destination, table, snapshot: Snapshot { number, id } } = self;
        let path = Self::path(dir, &destination, &table);
        // One fixed name, so that crashes cannot pile up drafts.
        let draft = path.with_extension("draft");
        let file = disk::write_record(&draft, &path, &Record { destination, table, number, id })?;
        file.sync_data().or_cannot("sync", &draft)?;
        fs::rename(&draft, &path).or_cannot("replace", &path)?;
        disk::sync_dir(dir)
    }
}
