//! The output directory: the tables, and the job's own files under `.sessionize`.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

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
    _file: File,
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
        create_dir_durably(&self.own_dir).map_err(unwritable)?;
        let path = self.own_dir.join("lock");
        let file = File::options().append(true).create(true).open(path).map_err(unwritable)?;
        match file.try_lock() {
            Ok(()) => Ok(WriterLock { _file: file }),
            Err(TryLockError::WouldBlock) => Err(Error::Locked { out: self.root.clone() }),
            Err(TryLockError::Error(cause)) => Err(unwritable(cause)),
        }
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
            create_dir_durably(&copy.own_dir)?;
            for table in tables {
                copy_dir(&self.root.join(table), &copy.root.join(table), true)?;
            }
            copy_dir(&self.cursor_dir(), &copy.cursor_dir(), false)?;
            if self.has_state() {
                copy_file(&self.state_file(), &copy.state_file())?;
                sync(&copy.own_dir)?;
            }
            create_dir_durably(&self.old_outputs_dir())?;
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

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    sync(to)
}

fn copy_dir(from: &Path, to: &Path, may_link: bool) -> io::Result<()> {
    if !from.is_dir() {
        return Ok(());
    }
    create_dir_durably(to)?;
    for entry in fs::read_dir(from)? {
        let (from, to) = entry.map(|entry| (entry.path(), to.join(entry.file_name())))?;
        if from.is_dir() {
            copy_dir(&from, &to, may_link)?;
        } else if !(may_link && fs::hard_link(&from, &to).is_ok()) {
            copy_file(&from, &to)?;
        }
    }
    sync(to)
}
