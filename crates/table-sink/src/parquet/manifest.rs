//! The record, in a table's directory, of the snapshot it holds and the parts it consists of.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::part::checksum;
use crate::error::Result;
use crate::{Snapshot, Table, disk};

/// A dot-file, which globs and Parquet readers pass over.
pub(super) const MANIFEST: &str = ".manifest";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Manifest {
    number: u64,
    id: u128,
    pub(super) layout: Layout,
    pub(super) parts: Vec<Part>,
    #[serde(default, skip_serializing_if = "Properties::is_empty")]
    pub(super) properties: Properties,
}

pub(super) type Properties = BTreeMap<String, String>;

/// What the parts' own footers do not say of the table.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Layout {
    pub(super) key: Vec<String>,
    pub(super) cut: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Part {
    pub(super) name: String,
    pub(super) rows: usize,
    pub(super) file_bytes: u64,
    pub(super) decoded_bytes: usize,
    /// The least and greatest cut value, unless there is none.
    pub(super) range: Option<(i64, i64)>,
}

impl Manifest {
    pub(super) fn new(
        table: &Table,
        snapshot: Snapshot,
        parts: Vec<Part>,
        properties: Properties,
    ) -> Self {
        Self {
            number: snapshot.number,
            id: snapshot.id,
            layout: Layout::of(table),
            parts,
            properties,
        }
    }

    /// Reads the one in `dir`. If `table` has been given a cut since, any part may hold any value.
    pub(super) fn read(dir: &Path, table: &Table) -> Result<Option<Self>> {
        let mut manifest = disk::read_record::<Self>(&dir.join(MANIFEST), dir)?;
        if let Some(Self { layout: Layout { cut: cut @ None, .. }, parts, .. }) = &mut manifest {
            *cut = Layout::of(table).cut;
            let range = cut.as_ref().map(|_| (i64::MIN, i64::MAX));
            parts.iter_mut().for_each(|part| part.range = range);
        }
        Ok(manifest)
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot { number: self.number, id: self.id }
    }
}

impl Part {
    /// Parts without one also have encodings that some readers get wrong.
    pub(super) fn has_checksum(&self) -> bool {
        checksum::split(&self.name).is_some_and(|(_, sum)| sum.is_some())
    }

    /// The number of the snapshot that wrote it. None of its rows has changed since.
    pub(super) fn written_at(&self) -> Option<u64> {
        self.name.split('-').nth(1)?.parse().ok()
    }
}

impl Layout {
    pub(super) fn of(table: &Table) -> Self {
        let name = |column: usize| table.schema().field(column).name().clone();
        Self { key: table.key().iter().copied().map(name).collect(), cut: table.cut().map(name) }
    }
}

/// `nonce` is drawn anew for each load, so not even a retry reuses a name. The part gets its
/// checksum into the name once it is written.
pub(super) fn part_name(snapshot: Snapshot, nonce: u64, index: usize) -> String {
    format!("part-{:010}-{nonce:016x}-{index:05}.parquet", snapshot.number)
}

pub(super) fn is_part_path(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str());
    let middle = name.and_then(checksum::split).and_then(|(stem, _)| stem.strip_prefix("part-"));
    let words: Vec<&str> = middle.unwrap_or_default().split('-').collect();
    matches!(words[..], [number, nonce, _] if number.len() >= 10 && nonce.len() == 16)
        && words.iter().all(|word| u64::from_str_radix(word, 16).is_ok())
}
