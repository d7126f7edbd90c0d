//! What each path held when it was last looked at, so that an unchanged file need not be opened.
//!
//! The same space records how far each spool is committed, under its id, which is no absolute path.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use sessionize_core::codec::{self, DecodeError};
use sessionize_core::state::{self, StateError, StateStore, StateWriter};

use crate::error::Error;
use crate::fingerprint::{Fingerprint, hash};
use crate::live_pipe::Committed;
use crate::options::{Options, Spaces};
use crate::record;
use crate::source::{DAY, FileStat, Origin, Source, is_url};

/// A smaller file that was no log is cheap to read again, and may as well have been written anew.
const CHEAP_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CachedStat {
    pub stat: FileStat,
    pub role: Role,
    /// Whether a last line was left for later.
    pub is_pending: bool,
    /// Whether only the two ends of what was counted have been compared, since the file last grew.
    #[serde(default)]
    pub is_unchecked: bool,
    /// For a file that was found to continue a replaced one: the absolute path of that.
    #[serde(default)]
    pub rotated_from: Option<Box<[u8]>>,
    /// Why the last look at the path came to nothing. The rest is then of an earlier look.
    #[serde(default)]
    pub problem: Option<Box<Problem>>,
}

impl CachedStat {
    pub(crate) fn new(stat: FileStat, role: Role) -> Self {
        Self {
            stat,
            role,
            is_pending: false,
            is_unchecked: false,
            rotated_from: None,
            problem: None,
        }
    }

    /// Whether all its lines are counted, and there is nothing to say of it.
    pub(crate) fn is_counted(&self) -> bool {
        matches!(self.role, Role::Known { .. } | Role::Archive { .. }) && self.problem.is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Problem {
    /// Whether it is likely to pass by itself.
    pub is_waiting: bool,
    pub reason: String,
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
    /// It was an archive, and all its members were dealt with under the formats with this tag.
    Archive { formats_tag: u64 },
}

impl Role {
    pub(crate) fn source_id(&self) -> Option<u64> {
        match self {
            Self::Known { source, .. } => Some(*source),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct StatCache {
    working_dir: PathBuf,
    formats_tag: u64,
    entries: Vec<CachedStat>,
    /// Places among the entries. A path stands here by its hash, as there may be millions.
    by_path: HashMap<u64, u32>,
    by_inode: HashMap<(u64, u64), u32>,
    /// The paths of the files that continue a replaced one, and that may still be written to.
    rotated: Vec<PathBuf>,
}

/// Entries to save, by absolute path.
pub(crate) type StatUpdates = BTreeMap<Vec<u8>, CachedStat>;

/// Stages, for the store's next commit, the removal of the first lines that the first release saved
/// of logs and of other files. Call it once. A store may keep the old bytes in its file until that is written anew.
pub fn remove_saved_text(store: &impl StateStore, spaces: Spaces) -> Result<(), StateError> {
    let mut writer = store.writer(spaces.fingerprints);
    record::scan(store, spaces.fingerprints, |id, mut fingerprint: Fingerprint| {
        fingerprint.opening.hash_first_line();
        let mut value = Vec::new();
        codec::put_serde(&mut value, &fingerprint).map_err(|_| DecodeError)?;
        writer.put(id, &value)
    })?;
    writer.finish()?;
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
        let mut cache = Self {
            working_dir: std::env::current_dir().unwrap_or_default(),
            formats_tag: options.formats_tag,
            ..Self::default()
        };
        record::scan(store, options.spaces.stat_cache, |path, cached: CachedStat| {
            let (stat, place) = (cached.stat, cache.entries.len() as u32);
            if cached.rotated_from.is_some() && stat.age() < 2 * DAY {
                cache.rotated.push(OsStr::from_bytes(path).into());
            }
            cache.entries.push(cached);
            cache.by_path.insert(hash(path), place);
            let latest = cache.by_inode.entry((stat.device, stat.inode)).or_insert(place);
            let rank = |at: u32| {
                let CachedStat { stat, is_unchecked, .. } = &cache.entries[at as usize];
                (stat.born, stat.modified, !is_unchecked)
            };
            if rank(*latest) < rank(place) {
                *latest = place;
            }
            Ok(())
        })?;
        Ok(cache)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The absolute path, without `.` parts. A URL, and a member of what was piped, stay as they are.
    pub(crate) fn absolute(&self, path: &Path) -> PathBuf {
        if is_url(path) || path.starts_with("-") {
            return path.to_owned();
        }
        self.working_dir
            .components()
            .chain(path.components().filter(|part| *part != Component::CurDir))
            .collect()
    }

    fn key(&self, path: &Path) -> Vec<u8> {
        self.absolute(path).into_os_string().into_vec()
    }

    fn by_key(&self, key: &[u8]) -> Option<&CachedStat> {
        self.by_path.get(&hash(key)).map(|place| &self.entries[*place as usize])
    }

    pub(crate) fn at(&self, path: &Path) -> Option<&CachedStat> {
        self.by_key(&self.key(path)).filter(|cached| cached.stat != FileStat::default())
    }

    /// The entry of this very file at this very path.
    pub(crate) fn in_place(&self, source: &Source) -> Option<&CachedStat> {
        let stat = source.stat()?;
        self.at(&source.path).filter(|cached| cached.stat.is_same_file(stat))
    }

    /// The last entry of this very file, under any name.
    pub(crate) fn of_file(&self, source: &Source) -> Option<&CachedStat> {
        let stat = source.stat()?;
        let elsewhere =
            || Some(&self.entries[*self.by_inode.get(&(stat.device, stat.inode))? as usize]);
        self.in_place(source)
            .or_else(|| elsewhere().filter(|cached| cached.stat.is_same_file(stat)))
    }

    /// Whether this file was last seen under another name.
    pub(crate) fn is_renamed(&self, source: &Source) -> bool {
        self.in_place(source).is_none() && self.of_file(source).is_some()
    }

    /// Whether the file that was seen at `path` is no longer there, or has been cut back.
    pub(crate) fn has_left(&self, path: &Path) -> bool {
        let Some(CachedStat { stat: then, .. }) = self.at(path).filter(|_| !is_url(path)) else {
            return false;
        };
        let now = path.metadata().map(|found| FileStat::of(&found));
        !now.is_ok_and(|now| now.is_same_file(then) && now.size >= then.size)
    }

    /// The files that were lately found to continue a replaced one, each with the path of that.
    pub(crate) fn rotated(&self) -> impl Iterator<Item = (&Path, &Path)> {
        self.rotated.iter().filter_map(|path| {
            let anchor = self.at(path)?.rotated_from.as_deref()?;
            Some((path.as_path(), Path::new(OsStr::from_bytes(anchor))))
        })
    }

    /// For a file that was no log and has only grown since: its size then, and the reason.
    pub(crate) fn grown_other(&self, source: &Source) -> Option<(u64, &str)> {
        let CachedStat { stat, role: Role::Other { formats_tag, reason }, .. } =
            self.in_place(source)?
        else {
            return None;
        };
        let has_grown = (CHEAP_BYTES..source.size()).contains(&stat.size);
        (has_grown && *formats_tag == self.formats_tag).then_some((stat.size, reason))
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

    /// Drops a new entry at `path`, so that the next read sees the same change again.
    pub(crate) fn keep_old(&self, new: &mut StatUpdates, path: &Path) {
        new.remove(&self.key(path));
    }

    /// What the file was found to be, if nothing can have changed that.
    pub(crate) fn unchanged(&self, source: &Source) -> Option<&CachedStat> {
        let (stat, cached) = (source.stat()?, self.of_file(source)?);
        let is_outdated = match cached.role {
            _ if source.origin == Origin::Member => true,
            Role::Unrelated => source.sibling_of().is_none(),
            // Its first line is to be shown, and that is never saved.
            Role::Other { .. } if source.origin == Origin::Named && stat.size < CHEAP_BYTES => true,
            Role::Other { formats_tag, .. } | Role::Archive { formats_tag } => {
                formats_tag != self.formats_tag
            }
            Role::Quoted { .. } | Role::Spool(_) => true,
            _ => cached.is_unchecked && self.in_place(source).is_none(),
        };
        (cached.stat.is_unchanged(stat) && !cached.is_pending && !is_outdated).then_some(cached)
    }

    /// How much of the spool with this id is counted.
    pub(crate) fn committed_of(&self, spool: &str) -> Option<Committed> {
        match self.by_key(spool.as_bytes())?.role {
            Role::Spool(committed) => Some(committed),
            _ => None,
        }
    }

    /// Adds an entry for a spool to `new`, unless the saved one is the same.
    pub(crate) fn note_spool(&self, new: &mut StatUpdates, spool: String, committed: Committed) {
        self.put(
            new,
            spool.into_bytes(),
            CachedStat::new(FileStat::default(), Role::Spool(committed)),
        );
    }

    /// Adds an entry for `path` to `new`, unless the saved one is the same.
    pub(crate) fn note(&self, new: &mut StatUpdates, path: &Path, cached: CachedStat) {
        self.put(new, self.key(path), cached);
    }

    /// Notes why `path` came to nothing, and keeps what was known of it.
    pub(crate) fn note_problem(&self, new: &mut StatUpdates, path: &Path, problem: Problem) {
        let known = self.at(path).cloned();
        let known = known.unwrap_or_else(|| CachedStat::new(FileStat::default(), Role::Unrelated));
        self.note(new, path, CachedStat { problem: Some(Box::new(problem)), ..known });
    }

    fn put(&self, new: &mut StatUpdates, key: Vec<u8>, cached: CachedStat) {
        if self.by_key(&key) == Some(&cached) {
            new.remove(&key);
        } else {
            new.insert(key, cached);
        }
    }
}
