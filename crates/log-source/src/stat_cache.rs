//! What each path held when it was last looked at, so that an unchanged file need not be opened.
//!
//! The same space records how far each spool is committed, under its id, which is no absolute path.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use sessionize_core::state::{self, StateError, StateStore};

use crate::error::Error;
use crate::live_pipe::Committed;
use crate::options::{Options, Spaces};
use crate::record;
use crate::source::{FileStat, Source};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CachedStat {
    pub stat: FileStat,
    pub role: Role,
    /// Whether a last line was left for later.
    pub is_pending: bool,
}

/// What a file was found to be. Variants are stored by position, so a new one goes last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Role {
    /// It had no line to count yet.
    Empty,
    /// Its first `reached` bytes were those of a known source.
    Known { source: u64, reached: u64 },
    /// The first release's form of `Other`. Its description quotes the file, and is never shown.
    Quoted { formats_tag: u64, description: String },
    /// It was a rotated sibling that continued no known source.
    Unrelated,
    /// It was no access log in the formats with this tag. The reason has none of its text.
    Other { formats_tag: u64, reason: String },
    /// It is the spool of a pipe.
    Spool(Committed),
}

impl Role {
    pub(crate) fn source_id(&self) -> Option<u64> {
        match self {
            Self::Known { source, .. } => Some(*source),
            _ => None,
        }
    }
}

pub(crate) struct StatCache {
    working_dir: PathBuf,
    formats_tag: u64,
    by_path: HashMap<Vec<u8>, CachedStat>,
    by_inode: HashMap<(u64, u64), CachedStat>,
}

/// Entries to save, by absolute path.
pub(crate) type StatUpdates = BTreeMap<Vec<u8>, CachedStat>;

/// Stages, for the store's next commit, the removal of the first lines that the first release saved
/// of files that are no logs. A store may keep the old bytes in its file until that is written anew.
pub fn remove_saved_text(store: &impl StateStore, spaces: Spaces) -> Result<(), StateError> {
    let mut cleared = StatUpdates::new();
    record::scan(store, spaces.stat_cache, |path, mut cached: CachedStat| {
        if let Role::Quoted { description, .. } = &mut cached.role {
            description.clear();
            cleared.insert(path.to_vec(), cached);
        }
        Ok(())
    })?;
    state::put_all(store, spaces.stat_cache, &cleared)
}

impl StatCache {
    pub(crate) fn load(store: &impl StateStore, options: &Options) -> Result<Self, Error> {
        let (mut by_path, mut by_inode) = (HashMap::new(), HashMap::<_, CachedStat>::new());
        record::scan(store, options.spaces.stat_cache, |path, cached: CachedStat| {
            let stat = cached.stat;
            let latest =
                by_inode.entry((stat.device, stat.inode)).or_insert_with(|| cached.clone());
            if (latest.stat.born, latest.stat.modified) < (stat.born, stat.modified) {
                *latest = cached.clone();
            }
            by_path.insert(path.to_vec(), cached);
            Ok(())
        })?;
        Ok(Self {
            working_dir: std::env::current_dir().unwrap_or_default(),
            formats_tag: options.formats_tag,
            by_path,
            by_inode,
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_path.is_empty()
    }

    /// The absolute path, without `.` parts.
    pub(crate) fn absolute(&self, path: &Path) -> PathBuf {
        self.working_dir
            .components()
            .chain(path.components().filter(|part| *part != Component::CurDir))
            .collect()
    }

    pub(crate) fn at(&self, path: &Path) -> Option<&CachedStat> {
        self.by_path.get(&self.absolute(path).into_os_string().into_vec())
    }

    /// The last entry of this very file, under any name.
    pub(crate) fn of_file(&self, source: &Source) -> Option<&CachedStat> {
        let stat = source.stat()?;
        let mut entries =
            self.at(&source.path).into_iter().chain(self.by_inode.get(&(stat.device, stat.inode)));
        entries.find(|cached| cached.stat.is_same_file(stat))
    }

    /// What was last seen at this file's path, and in this very file.
    fn roles_here(&self, source: &Source) -> impl Iterator<Item = &Role> {
        let at_path = source.stat().and_then(|_| self.at(&source.path));
        at_path.into_iter().chain(self.of_file(source)).map(|cached| &cached.role)
    }

    /// The known sources that were seen at this file's path, or in this file, and how much of each.
    pub(crate) fn known_here(&self, source: &Source) -> impl Iterator<Item = (u64, u64)> {
        self.roles_here(source).filter_map(|role| match *role {
            Role::Known { source, reached } => Some((source, reached)),
            _ => None,
        })
    }

    /// How much of the known source `id` was seen at this path or in this file.
    pub(crate) fn reached(&self, source: &Source, id: u64) -> u64 {
        self.known_here(source)
            .filter(|known| known.0 == id)
            .map(|known| known.1)
            .max()
            .unwrap_or(0)
    }

    /// Whether this file, or the one at its path, was already found to be no access log.
    pub(crate) fn was_no_log(&self, source: &Source) -> bool {
        self.roles_here(source).any(|role| {
            matches!(*role, Role::Other { formats_tag, .. } | Role::Quoted { formats_tag, .. }
                if formats_tag == self.formats_tag)
        })
    }

    /// Drops a new entry at `path` if the old one is of an empty file.
    pub(crate) fn keep_if_empty(&self, new: &mut StatUpdates, path: &Path) {
        if self.at(path).is_some_and(|cached| cached.role == Role::Empty) {
            new.remove(&self.absolute(path).into_os_string().into_vec());
        }
    }

    /// What the file was found to be, if nothing can have changed that.
    pub(crate) fn unchanged_role(&self, source: &Source) -> Option<&Role> {
        let (stat, cached) = (source.stat()?, self.of_file(source)?);
        let is_outdated = match cached.role {
            Role::Unrelated => source.sibling_of.is_none(),
            Role::Other { formats_tag, .. } => formats_tag != self.formats_tag,
            Role::Quoted { .. } | Role::Spool(_) => true,
            _ => false,
        };
        (cached.stat.is_unchanged(stat) && !cached.is_pending && !is_outdated)
            .then_some(&cached.role)
    }

    /// How much of the spool with this id is counted.
    pub(crate) fn committed_of(&self, spool: &str) -> Option<Committed> {
        match self.by_path.get(spool.as_bytes())?.role {
            Role::Spool(committed) => Some(committed),
            _ => None,
        }
    }

    /// Adds an entry for a spool to `new`, unless the saved one is the same.
    pub(crate) fn note_spool(&self, new: &mut StatUpdates, spool: String, committed: Committed) {
        if self.committed_of(&spool) != Some(committed) {
            let (stat, role) = (FileStat::default(), Role::Spool(committed));
            new.insert(spool.into_bytes(), CachedStat { stat, role, is_pending: false });
        }
    }

    /// Adds an entry for `source` to `new`, unless the saved one is the same.
    pub(crate) fn note(
        &self,
        new: &mut StatUpdates,
        source: &Source,
        role: Role,
        is_pending: bool,
    ) {
        let Some(&stat) = source.stat() else { return };
        let (path, cached) = (
            self.absolute(&source.path).into_os_string().into_vec(),
            CachedStat { stat, role, is_pending },
        );
        if self.by_path.get(&path) != Some(&cached) {
            new.insert(path, cached);
        }
    }
}
