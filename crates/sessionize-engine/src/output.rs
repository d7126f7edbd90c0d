//! The output directory: the tables, and the job's own files under `.sessionize`.

use std::fs::{self, DirBuilder, File, Metadata, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use table_sink::inherit_access;

use crate::error::{Error, Result};

const OWN_DIR: &str = ".sessionize";

/// A directory that holds the tables and their state, or will.
#[derive(Clone, Debug)]
pub struct Output {
    root: PathBuf,
    own_dir: PathBuf,
}

/// The right to change an output. The system takes it back when the process ends, however it ends.
pub(crate) struct WriterLock {
    file: File,
    path: PathBuf,
}

impl WriterLock {
    /// Whether the lock is still that of the output at its path, which may have been moved or replaced.
    pub(crate) fn is_current(&self) -> bool {
        self.file.metadata().is_ok_and(|held| FileId::at(&self.path) == Some(FileId::of(&held)))
    }
}

/// Tells a file from one that took its place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileId(u64, u64);

impl FileId {
    fn of(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }

    pub(crate) fn at(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|found| Self::of(&found))
    }
}

impl Output {
    /// The output at `root`, which need not exist.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        let root = root.into();
        Self { own_dir: root.join(OWN_DIR), root }
    }

    /// The output at `root`, for work that has nothing to do without an earlier run.
    pub fn existing(root: impl Into<PathBuf>) -> Result<Self> {
        let output = Self::at(root);
        if output.has_state() {
            Ok(output)
        } else if output.own_dir.is_dir() {
            Err(Error::FirstRunUnfinished { out: output.root })
        } else {
            Err(Error::NoOutput { out: output.root })
        }
    }

    /// The directory.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether it has had a commit. An unreadable state counts, so that it is reported and not replaced.
    pub fn has_state(&self) -> bool {
        use io::ErrorKind::{NotADirectory, NotFound};
        !fs::symlink_metadata(self.state_file())
            .is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
    }

    /// Whether `dir` holds one of the `tables` of some output, or that output's own files.
    pub(crate) fn is_part_of_any(
        dir: &Path,
        mut tables: impl Iterator<Item = &'static str>,
    ) -> bool {
        let is_table = tables.any(|table| dir.ends_with(table));
        dir.ends_with(OWN_DIR) || is_table && dir.with_file_name(OWN_DIR).is_dir()
    }

    /// Where the nameless files go that hold spilled records and piped bytes.
    pub(crate) fn temp_dir(&self) -> &Path {
        &self.own_dir
    }

    pub(crate) fn state_file(&self) -> PathBuf {
        self.own_dir.join("state.redb")
    }

    pub(crate) fn new_state_file(&self) -> PathBuf {
        self.own_dir.join("state.new")
    }

    pub(crate) fn cursor_dir(&self) -> PathBuf {
        self.own_dir.join("cursors")
    }

    pub(crate) fn staging_dir(&self) -> PathBuf {
        self.own_dir.join("staging")
    }

    /// Where parts wait between the fold that writes them and their publication.
    pub(crate) fn incoming_dir(&self) -> PathBuf {
        self.own_dir.join("incoming")
    }

    /// Deletes those, once all are published or belong to no commit.
    pub(crate) fn clear_incoming(&self) -> Result<()> {
        let entries = fs::read_dir(self.incoming_dir()).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).try_for_each(|dir| {
            fs::remove_dir_all(&dir).map_err(Error::io("delete", &dir, "check its permissions"))
        })
    }

    pub(crate) fn privacy_file(&self) -> PathBuf {
        self.own_dir.join("privacy.json")
    }

    pub(crate) fn audit_file(&self) -> PathBuf {
        self.own_dir.join("reaper.json")
    }

    pub(crate) fn old_outputs_dir(&self) -> PathBuf {
        self.own_dir.join("old")
    }

    pub(crate) fn unfinished_copy_dir(&self) -> PathBuf {
        self.own_dir.join("old.new")
    }

    /// Creates the directory if need be, and becomes its one writer.
    pub(crate) fn lock(&self) -> Result<WriterLock> {
        let unwritable = |cause| Error::Unwritable { out: self.root.clone(), cause };
        let path = self.own_dir.join("lock");
        let open = || {
            create_dir_durably(&self.root)?;
            create_closed_dir(&self.own_dir)?;
            let is_new = !path.exists();
            let file = File::options().append(true).create(true).open(&path)?;
            if is_new {
                inherit_access(&file, &self.state_file())?;
            }
            Ok(file)
        };
        let file = open().map_err(unwritable)?;
        match file.try_lock() {
            Ok(()) => Ok(WriterLock { file, path }),
            Err(TryLockError::WouldBlock) => Err(Error::Locked { out: self.root.clone() }),
            Err(TryLockError::Error(cause)) => Err(unwritable(cause)),
        }
    }

    /// Closes the job's own files, and these tables, to other users.
    pub(crate) fn close(&self, tables: impl Iterator<Item = &'static str>) -> Result<()> {
        for dir in tables.map(|table| self.root.join(table)).chain([self.own_dir.clone()]) {
            let Ok(found) = fs::metadata(&dir) else { continue };
            let closed = fs::set_permissions(&dir, Permissions::from_mode(found.mode() & !0o077));
            closed.map_err(Error::io("close to other users", &dir, "run as its owner"))?;
        }
        Ok(())
    }

    /// Makes a copy that is an output of its own, and returns where it is. Parquet files never
    /// change, so those of the `tables` are only linked.
    pub(crate) fn keep_old_copy(
        &self,
        tables: impl Iterator<Item = &'static str>,
    ) -> Result<PathBuf> {
        let copy = Self::at(self.unfinished_copy_dir());
        let now = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
        let path = self.old_outputs_dir().join(format!("{now}-{:04x}", rand::random::<u16>()));
        let make = || -> io::Result<()> {
            create_closed_dir(&copy.root)?;
            create_closed_dir(&copy.own_dir)?;
            for table in tables {
                copy_dir(&self.root.join(table), &copy.root.join(table), true)?;
            }
            copy_dir(&self.cursor_dir(), &copy.cursor_dir(), false)?;
            copy_dir(&self.incoming_dir(), &copy.incoming_dir(), true)?;
            if self.has_state() {
                copy_file(&self.state_file(), &copy.state_file())?;
                sync(&copy.own_dir)?;
            }
            create_closed_dir(&self.old_outputs_dir())?;
            fs::rename(copy.root(), &path)?;
            sync(&self.old_outputs_dir())
        };
        make().map_err(Error::io("keep the old output in", &path, "free some space there"))?;
        Ok(path)
    }
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn create_dir_durably(dir: &Path) -> io::Result<()> {
    if dir.is_dir() {
        return Ok(());
    }
    let parent =
        dir.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    create_dir_durably(parent)?;
    fs::create_dir_all(dir)?;
    sync(parent)
}

/// Creates a directory that only the owner of its parent may use, unless it is there.
fn create_closed_dir(dir: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(dir) {
        Err(_) if dir.is_dir() => return Ok(()),
        created => created?,
    }
    // Nothing is at this path, so the directory gets the owner of its parent.
    inherit_access(&File::open(dir)?, &dir.with_extension("absent"))?;
    sync(&dir.join(".."))
}

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    let copy = File::open(to)?;
    inherit_access(&copy, from)?;
    copy.sync_all()
}

fn copy_dir(from: &Path, to: &Path, may_link: bool) -> io::Result<()> {
    if !from.is_dir() {
        return Ok(());
    }
    create_closed_dir(to)?;
    for entry in fs::read_dir(from)? {
        let (from, to) = entry.map(|entry| (entry.path(), to.join(entry.file_name())))?;
        if from.is_dir() {
            copy_dir(&from, &to, may_link)?;
        } else if !(may_link && fs::hard_link(&from, &to).is_ok()) {
            copy_file(&from, &to)?;
        }
    }
    inherit_access(&File::open(to)?, from)?;
    sync(to)
}
