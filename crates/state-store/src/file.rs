//! Opens and renames a store's file, so that no writer is ever left with a file that has no name.
//!
//! Invariant: only the holder of a file's write lock replaces that file.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use redb::backends::FileBackend;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::backend;
use crate::error::{DiskError, Fault};

/// Opens the file at `path`, and takes its write lock.
pub(crate) fn open_for_writing(path: &Path) -> Result<FileBackend, Fault> {
    lock_if_at(File::options().read(true).write(true).open(path)?, path)
}

/// Another writer may have replaced `file`, and released its lock, since it was opened.
fn lock_if_at(file: File, path: &Path) -> Result<FileBackend, Fault> {
    let opened = file.metadata()?;
    let locked = backend::lock_for_writing(FileBackend::new(file))?;
    let named = fs::metadata(path)?;
    let is_at_path = (opened.dev(), opened.ino()) == (named.dev(), named.ino());
    is_at_path.then_some(locked).ok_or(Fault::InUse)
}

/// Renames `from` to `to`, unless a writer has a file at `to` open.
pub(crate) fn rename_unless_in_use(from: &Path, to: &Path) -> Result<(), DiskError> {
    let renamed = match open_for_writing(to) {
        Ok(_locked) => fs::rename(from, to),
        Err(Fault::Io(error)) if error.kind() == ErrorKind::NotFound => rename_to_new(from, to),
        Err(fault) => return Err(fault.at(to)),
    };
    renamed.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Fault::InUse.at(to),
        _ => Fault::from(error).at(from),
    })
}

/// Fails if a file has appeared at `to` meanwhile, on the file systems that can tell.
fn rename_to_new(from: &Path, to: &Path) -> io::Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => fs::rename(from, to),
        // A link that leads nowhere is no writer's file.
        Err(Errno::EXIST) if !to.exists() => fs::rename(from, to),
        other => Ok(other?),
    }
}

pub(crate) fn sync_directory_of(path: &Path) -> io::Result<()> {
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    File::open(directory.unwrap_or(Path::new(".")))?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_was_replaced_before_it_was_locked_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        let [path, newer] = ["state", "newer"].map(|name| directory.path().join(name));
        let opened = File::create_new(&path).unwrap();
        File::create_new(&newer).unwrap();
        fs::rename(&newer, &path).unwrap();
        assert!(matches!(lock_if_at(opened, &path), Err(Fault::InUse)));
    }
}
