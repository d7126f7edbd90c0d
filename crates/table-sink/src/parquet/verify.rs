//! Finds all that is damaged in a table, and takes damaged parts out of it.

use std::fs::File;
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use super::manifest::{MANIFEST, Manifest, Part};
use super::part::{PartReader, check_part};
use super::staging::Draft;
use super::{ParquetSink, staging};
use crate::error::{IoContext, Result, SinkError};
use crate::{Table, disk};

/// A file of a table that is missing or damaged.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it, as the rest of a sentence that starts with its path.
    pub problem: String,
    /// How many rows it held, if it is a part that the manifest lists.
    pub rows: Option<u64>,
    /// The least cut value of those rows, if it is known.
    pub least_cut: Option<i64>,
}

pub(super) fn verify(
    sink: &ParquetSink,
    table: &Table,
    on_read: &dyn Fn(u64),
) -> Result<Vec<Damage>> {
    let dir = &sink.dir_of(table);
    // A load may replace the table meanwhile, so damage counts only if the table stayed as it was.
    loop {
        let before = disk::list(dir)?;
        let found = damage_in(dir, &before, table, on_read)?;
        if found.is_empty() || disk::list(dir)? == before {
            return Ok(found);
        }
    }
}

fn damage_in(
    dir: &Path,
    files: &[PathBuf],
    table: &Table,
    on_read: &dyn Fn(u64),
) -> Result<Vec<Damage>> {
    let mut found = Vec::new();
    let mut note = |checked: Result<()>, part: Option<&Part>| {
        let (path, problem) = match checked {
            Err(SinkError::Damaged { path, problem, .. }) => (path, problem),
            Err(SinkError::Io { path, cause, .. }) if cause.kind() == NotFound => {
                (path, "is missing".into())
            }
            other => return other,
        };
        let (rows, range) = (part.map(|part| part.rows as u64), part.and_then(|part| part.range));
        found.push(Damage { path, problem, rows, least_cut: range.map(|range| range.0) });
        Ok(())
    };
    let check = |path: &Path| {
        let file = File::open(path).or_cannot("open", path)?;
        on_read(file.metadata().or_cannot("read", path)?.len());
        check_part(path, &file)
    };
    let mut parts =
        files.iter().filter(|path| path.extension().is_some_and(|end| end == "parquet"));
    match Manifest::read(dir, table) {
        Ok(Some(manifest)) => {
            for part in &manifest.parts {
                let decode = || PartReader::open(dir, part)?.rows(table, |_, _| Ok(()));
                let checked = check(&dir.join(&part.name));
                note(
                    checked.and_then(|has_sum| if has_sum { Ok(()) } else { decode() }),
                    Some(part),
                )?;
            }
            return Ok(found);
        }
        // Parts that were gathered from several sinks have other names, and no manifest.
        Ok(None) if !parts.clone().any(|path| super::manifest::is_part_path(path)) => {}
        Ok(None) => note(Err(SinkError::damaged_part(&dir.join(MANIFEST), "is missing")), None)?,
        Err(error) => note(Err(error), None)?,
    }
    parts.try_for_each(|path| note(check(path).map(drop), None))?;
    Ok(found)
}

pub(super) fn drop_parts(sink: &ParquetSink, table: &Table, damage: &[Damage]) -> Result<()> {
    let dir = &sink.dir_of(table);
    let _no_load = sink.in_use.claim(dir).ok_or_else(|| SinkError::busy(table))?;
    staging::recover(sink, table)?;
    let path = dir.join(MANIFEST);
    let manifest = Manifest::read(dir, table)?;
    let mut manifest = manifest.ok_or_else(|| SinkError::damaged_part(&path, "is missing"))?;
    manifest.parts.retain(|part| damage.iter().all(|damage| !damage.path.ends_with(&part.name)));

    let mut draft = Draft::begin(sink, table, manifest.snapshot(), manifest.properties)?;
    manifest.parts.iter().try_for_each(|part| draft.keep(dir, part))?;
    draft.seal(manifest.parts)?;
    disk::sync_dir(draft.dir())?;
    draft.publish()
}

pub(super) fn count_rows(sink: &ParquetSink, table: &Table) -> Result<u64> {
    let stored = super::inspect::stored(sink, table)?;
    Ok(stored.iter().flat_map(|stored| &stored.manifest.parts).map(|part| part.rows as u64).sum())
}
