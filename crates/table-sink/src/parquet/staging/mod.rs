//! The staging directory: a table's next version, its publication, and what that leaves behind.

mod draft;
mod leftover;

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub(super) use self::draft::Draft;
pub(super) use self::leftover::leftovers;
pub use self::leftover::{Leftover, LeftoverKind};
use super::ParquetSink;
use crate::error::{IoContext, Result};
use crate::{Table, disk};

/// Where a table waits between two renames. It is no leftover: it may be the only copy.
pub(super) fn aside(sink: &ParquetSink, table_name: &str) -> PathBuf {
    sink.staging.join(format!("aside-{table_name}"))
}

/// Ends a swap by two renames: the old version is superseded, or put back if no new one came.
pub(super) fn recover(sink: &ParquetSink, table: &Table) -> Result<()> {
    let (aside, live) = (aside(sink, table.name()), sink.dir_of(table));
    if !aside.try_exists().or_cannot("read", &aside)? {
        return Ok(());
    }
    if live.try_exists().or_cannot("read", &live)? {
        disk::sync_dir(&sink.root)?;
        rename(&aside, &LeftoverKind::Superseded.new_path(sink, table))
    } else {
        rename(&aside, &live)?;
        disk::sync_dir(&sink.root)
    }
}

/// Returns the copy, if the file system has no hard links.
pub(super) fn link_or_copy(old: &Path, new: &Path) -> Result<Option<File>> {
    if fs::hard_link(old, new).is_ok() {
        return Ok(None);
    }
    let mut copy = File::create_new(new).or_cannot("create", new)?;
    let mut original = File::open(old).or_cannot("open", old)?;
    io::copy(&mut original, &mut copy).or_cannot("write", new)?;
    Ok(Some(copy))
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).or_cannot("move", from)
}

fn random() -> u64 {
    RandomState::new().hash_one((SystemTime::now(), std::process::id()))
}
