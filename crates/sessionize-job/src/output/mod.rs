//! The output directory: the tables, and the job's own files under `.sessionize`.

mod old_copy;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::pipeline::tables::TableId;

const OWN_DIR: &str = ".sessionize";

#[derive(Clone)]
pub(crate) struct Output {
    root: PathBuf,
}

/// The right to change an output. The system takes it back when the process ends, however it ends.
pub(crate) struct WriterLock {
    _file: File,
}

impl Output {
    pub(crate) fn at(root: &Path) -> Self {
        Self { root: root.to_owned() }
    }

    /// For a command that has nothing to do without an earlier run.
    pub(crate) fn existing(root: &Path) -> Result<Self> {
        let output = Self::at(root);
        let next_step = if output.own_dir().is_dir() {
            "wait for its first run to end, or repeat that if it was stopped"
        } else {
            "check --out, or start with sessionize run"
        };
        ensure!(output.has_state(), "{} holds no finished run; {next_step}", root.display());
        Ok(output)
    }

    /// Whether `dir` holds a table of some output, or that output's own files.
    pub(crate) fn owns(dir: &Path) -> bool {
        let is_table = TableId::ALL.iter().any(|table| dir.ends_with(table.name()));
        dir.ends_with(OWN_DIR) || is_table && dir.with_file_name(OWN_DIR).is_dir()
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn own_dir(&self) -> PathBuf {
        self.root.join(OWN_DIR)
    }

    pub(crate) fn state_file(&self) -> PathBuf {
        self.own_dir().join("state.redb")
    }

    pub(crate) fn new_state_file(&self) -> PathBuf {
        self.own_dir().join("state.new")
    }

    pub(crate) fn cursor_dir(&self) -> PathBuf {
        self.own_dir().join("cursors")
    }

    pub(crate) fn staging_dir(&self) -> PathBuf {
        self.own_dir().join("staging")
    }

    pub(crate) fn audit_file(&self) -> PathBuf {
        self.own_dir().join("reaper.json")
    }

    pub(crate) fn old_outputs_dir(&self) -> PathBuf {
        self.own_dir().join("old")
    }

    pub(crate) fn unfinished_copy_dir(&self) -> PathBuf {
        self.own_dir().join("old.new")
    }

    /// An unreadable state counts as one, so that it is reported and not replaced.
    pub(crate) fn has_state(&self) -> bool {
        use io::ErrorKind::{NotADirectory, NotFound};
        !fs::symlink_metadata(self.state_file())
            .is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
    }

    /// Creates the directory if need be, and becomes its one writer.
    pub(crate) fn lock(&self) -> Result<WriterLock> {
        let unwritable =
            || format!("cannot write to {}; choose another --out", self.root.display());
        create_dir_durably(&self.own_dir()).with_context(unwritable)?;
        let file = File::options()
            .append(true)
            .create(true)
            .open(self.own_dir().join("lock"))
            .with_context(unwritable)?;
        match file.try_lock() {
            Ok(()) => Ok(WriterLock { _file: file }),
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "another sessionize is writing to {}; wait for it, or stop it",
                    self.root.display()
                )
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(unwritable),
        }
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
