//! What the crate keeps on disk: directories that survive a power cut, and records.
//!
//! A record is a small file: the line `table-sink <version> <xxh3-64 of the rest, in hex>`, then
//! JSON.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use twox_hash::XxHash3_64;

use crate::access::{give_owner, inherit_access};
use crate::error::{IoContext, Result, SinkError};

const MAGIC: &str = "table-sink";
const VERSION: u32 = 1;

pub(crate) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The entries of a directory in name order; none if it is missing.
pub(crate) fn list(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = if_found(fs::read_dir(dir)).or_cannot("list", dir)?.into_iter().flatten();
    let paths: io::Result<Vec<_>> = entries.map(|entry| Ok(entry?.path())).collect();
    let mut paths = paths.or_cannot("list", dir)?;
    paths.sort_unstable();
    Ok(paths)
}

pub(crate) fn sync_dir(dir: &Path) -> Result<()> {
    use io::ErrorKind::{InvalidInput, Unsupported};
    match File::open(dir).and_then(|dir| dir.sync_all()) {
        // Some network and FUSE file systems cannot sync a directory.
        Err(error) if matches!(error.kind(), InvalidInput | Unsupported) => Ok(()),
        other => other.or_cannot("sync", dir),
    }
}

/// Creates a directory and its parents so that they survive a power cut.
pub(crate) fn create_dir(dir: &Path) -> Result<()> {
    if dir.is_dir() {
        return Ok(());
    }
    let parent = dir.parent().filter(|parent| *parent != Path::new(""));
    parent.map_or(Ok(()), create_dir)?;
    fs::create_dir_all(dir).or_cannot("create", dir)?;
    sync_dir(parent.unwrap_or(Path::new(".")))
}

/// Like [`create_dir`], for a directory that belongs to the owner of its parent.
pub(crate) fn create_inner_dir(dir: &Path) -> Result<()> {
    if dir.is_dir() {
        return Ok(());
    }
    create_dir(dir)?;
    let own = || give_owner(&File::open(dir)?, &fs::metadata(dir.join(".."))?);
    own().or_cannot("create", dir)
}

fn checksum(body: &str) -> String {
    format!("{:016x}", XxHash3_64::oneshot(body.as_bytes()))
}

/// Writes a record that will take the place of `replaced`, and that the caller has yet to sync.
pub(crate) fn write_record(path: &Path, replaced: &Path, record: &impl Serialize) -> Result<File> {
    let write = || {
        let body = serde_json::to_string(record)? + "\n";
        let mut file = File::create(path)?;
        inherit_access(&file, replaced)?;
        file.write_all(format!("{MAGIC} {VERSION} {}\n{body}", checksum(&body)).as_bytes())?;
        Ok(file)
    };
    write().or_cannot("write", path)
}

/// Reads a record if there is one. If it is damaged, the error suggests deleting `discard`.
pub(crate) fn read_record<T: DeserializeOwned>(path: &Path, discard: &Path) -> Result<Option<T>> {
    let Some(bytes) = if_found(fs::read(path)).or_cannot("read", path)? else { return Ok(None) };
    let damaged = || SinkError::Damaged {
        path: path.to_owned(),
        problem: "is damaged".into(),
        discard: discard.to_owned(),
    };
    let text = String::from_utf8_lossy(&bytes);
    let (header, body) = text.split_once('\n').ok_or_else(damaged)?;
    let mut words = header.split(' ');
    match (words.next(), words.next().and_then(|version| version.parse().ok()), words.next()) {
        (Some(MAGIC), Some(found), _) if found > VERSION => {
            Err(SinkError::Newer { path: path.to_owned(), found, supported: VERSION })
        }
        (Some(MAGIC), Some(VERSION), Some(sum)) if sum == checksum(body) => {
            serde_json::from_str(body).map(Some).map_err(|_| damaged())
        }
        _ => Err(damaged()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_directory_counts_as_empty() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("a");
        assert!(list(&path).unwrap().is_empty());
        fs::write(&path, "").unwrap();
        assert!(list(&path).is_err());
    }

    #[test]
    fn a_failed_sync_is_an_error() {
        let dir = tempfile::tempdir().unwrap();
        assert!(sync_dir(&dir.path().join("missing")).is_err());
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_file_system_that_cannot_sync_a_directory_is_accepted() {
        assert!(File::open("/proc").unwrap().sync_all().is_err());
        sync_dir(Path::new("/proc")).unwrap();
    }
}
