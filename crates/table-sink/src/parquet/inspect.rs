//! Decides whether a table's directory is ours, whole, and of the right shape.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use arrow_schema::Schema;

use super::manifest::{Layout, MANIFEST, Manifest, Part, Properties, is_part_path};
use super::part::PartReader;
use super::{ParquetSink, staging};
use crate::error::{IoContext, Result, SinkError};
use crate::table::{check_name, difference};
use crate::threads::lock;
use crate::{Table, disk};

/// macOS leaves this in any directory that is looked at.
const FINDER_FILE: &str = ".DS_Store";

/// A table that is whole and fits.
pub(super) struct Stored {
    pub(super) manifest: Manifest,
    /// Whether its parts lack some of the added columns.
    pub(super) lacks_columns: bool,
}

impl Stored {
    /// Whether the next load must write every part anew.
    pub(super) fn is_outdated(&self) -> bool {
        self.lacks_columns || !self.manifest.parts.iter().all(Part::has_checksum)
    }
}

/// Checks the table's directory. Returns `None` if there is no table.
pub(super) fn stored(sink: &ParquetSink, table: &Table) -> Result<Option<Stored>> {
    let _swapping = lock(&sink.swapping);
    staging::recover(sink, table)?;
    let dir = sink.dir_of(table);
    let mut sizes = part_sizes(&dir, table)?;
    let damaged = |name: &str, problem: String| SinkError::Damaged {
        path: dir.join(name),
        problem,
        discard: dir.clone(),
    };
    let Some(manifest) = Manifest::read(&dir, table)? else {
        return if sizes.is_empty() {
            Ok(None)
        } else {
            Err(damaged(MANIFEST, "is missing".into()))
        };
    };
    for part in &manifest.parts {
        match sizes.remove(&part.name) {
            None => return Err(damaged(&part.name, "is missing".into())),
            Some(size) if size != part.file_bytes => {
                let problem = format!("has {size} bytes instead of {}", part.file_bytes);
                return Err(damaged(&part.name, problem));
            }
            Some(_) => {}
        }
    }
    if let Some(unlisted) = sizes.keys().next() {
        return Err(foreign(table, dir.join(unlisted)));
    }
    // All parts have one schema.
    let schema = match manifest.parts.first() {
        Some(part) => PartReader::open(&dir, part)?.schema(),
        None => table.schema(),
    };
    let lacks_columns = schema.fields().len() < table.schema().fields().len();
    match misfit(&schema, table, &manifest) {
        None => Ok(Some(Stored { manifest, lacks_columns })),
        Some(difference) => Err(SinkError::misfit(&sink.root.to_string_lossy(), table, difference)),
    }
}

/// Reads the manifest alone, where it is: a crash may have left the table between two renames.
pub(super) fn properties(sink: &ParquetSink, table_name: &str) -> Result<Properties> {
    check_name(table_name)?;
    let _swapping = lock(&sink.swapping);
    for dir in [sink.root.join(table_name), staging::aside(sink, table_name)] {
        if let Some(manifest) = disk::read_record::<Manifest>(&dir.join(MANIFEST), &dir)? {
            return Ok(manifest.properties);
        }
    }
    Ok(Properties::new())
}

/// Lets a reload replace a table that is damaged or of another shape, but nobody else's files.
pub(super) fn check_replaceable(sink: &ParquetSink, table: &Table) -> Result<()> {
    match stored(sink, table) {
        Ok(_) | Err(SinkError::Damaged { .. } | SinkError::Misfit { .. }) => Ok(()),
        Err(error) => Err(error),
    }
}

fn foreign(table: &Table, path: PathBuf) -> SinkError {
    SinkError::Foreign { table: table.name().to_owned(), path }
}

/// The size of each file that is named like a part. Any other entry is refused.
fn part_sizes(dir: &Path, table: &Table) -> Result<BTreeMap<String, u64>> {
    let found = disk::if_found(fs::symlink_metadata(dir)).or_cannot("read", dir)?;
    // A swap would replace a symbolic link, and leave its target stale.
    if found.is_some_and(|found| !found.is_dir()) {
        return Err(foreign(table, dir.to_owned()));
    }
    let mut sizes = BTreeMap::new();
    for path in disk::list(dir)? {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        if is_part_path(&path) {
            sizes.insert(name.to_owned(), fs::metadata(&path).or_cannot("read", &path)?.len());
        } else if name != MANIFEST && name != FINDER_FILE {
            // A later release may keep files that this one does not know.
            return match disk::read_record::<Manifest>(&dir.join(MANIFEST), dir) {
                Err(newer @ SinkError::Newer { .. }) => Err(newer),
                _ => Err(foreign(table, path)),
            };
        }
    }
    Ok(sizes)
}

fn misfit(found: &Schema, table: &Table, manifest: &Manifest) -> Option<String> {
    let wanted = table.earlier_schema(found.fields().len());
    let mut pairs = found.fields().iter().zip(wanted.fields());
    let nulls = pairs.find(|(found, wanted)| found.is_nullable() != wanted.is_nullable());
    let nulls = nulls.map(|(found, _)| {
        let takes = if found.is_nullable() { "takes" } else { "does not take" };
        format!("column {} {takes} nulls", found.name())
    });
    if let Some(difference) = difference(found, &wanted).or(nulls) {
        return Some(difference);
    }
    let describe = |layout: &Layout| {
        let cut = layout.cut.as_deref().unwrap_or("no column");
        format!("keyed by ({}) and cut by {cut}", layout.key.join(", "))
    };
    let (found, wanted) = (&manifest.layout, &Layout::of(table));
    (found != wanted).then(|| format!("it is {}, not {}", describe(found), describe(wanted)))
}
