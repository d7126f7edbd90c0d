//! Names and lists the directories that no table needs.

use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::random;
use crate::error::Result;
use crate::{ParquetSink, Table, disk};

/// A directory under `staging` that no table needs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leftover {
    /// The directory. Its files may be hard links to live parts: remove them, never edit them.
    pub path: PathBuf,
    /// The name of the table whose files these are.
    pub table: String,
    /// How it came to be left.
    pub kind: LeftoverKind,
    /// When it was superseded or begun, to the second.
    pub since: SystemTime,
}

/// Why a [`Leftover`] is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LeftoverKind {
    /// An earlier version of a table, which a reader may still be listing.
    Superseded,
    /// The debris of a crash.
    Unfinished,
}

impl LeftoverKind {
    fn prefix(self) -> &'static str {
        match self {
            Self::Superseded => "superseded",
            Self::Unfinished => "unfinished",
        }
    }

    pub(crate) fn new_path(self, sink: &ParquetSink, table: &Table) -> PathBuf {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        sink.staging.join(format!("{}-{now}-{:016x}-{}", self.prefix(), random(), table.name()))
    }
}

pub(crate) fn leftovers(sink: &ParquetSink) -> Result<Vec<Leftover>> {
    let recognise = |path: PathBuf| {
        let mut words = path.file_name()?.to_str()?.splitn(4, '-');
        let (prefix, seconds) = (words.next()?, words.next()?.parse().ok()?);
        let table = words.nth(1)?.to_owned();
        let kinds = [LeftoverKind::Superseded, LeftoverKind::Unfinished];
        let kind = kinds.into_iter().find(|kind| kind.prefix() == prefix)?;
        let since = UNIX_EPOCH.checked_add(Duration::from_secs(seconds))?;
        let _unused = sink.in_use.claim(&path)?;
        path.exists().then_some(Leftover { path, table, kind, since })
    };
    let mut leftovers: Vec<_> =
        disk::list(&sink.staging)?.into_iter().filter_map(recognise).collect();
    leftovers.sort_by_key(|leftover| leftover.since);
    Ok(leftovers)
}
