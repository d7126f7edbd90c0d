//! Directories that survive a power cut, and files that may be missing.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{IoContext, Result};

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
