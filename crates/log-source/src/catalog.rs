//! The known sources: how far each was counted, and the fingerprint of its content up to there.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sessionize_core::key;
use sessionize_core::state::{self, Space, StateError, StateStore};
use sessionize_core::time::{Span, Timestamp};

use crate::error::Error;
use crate::fingerprint::{Fingerprint, PrefixIndex};
use crate::options::Spaces;
use crate::record;
use crate::stat_cache::StatUpdates;

/// A source of which some lines have been counted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KnownSource {
    /// The path as it was given when the source was first read.
    pub(crate) first_path: Vec<u8>,
    /// Where it was last read from; absolute for a file.
    pub(crate) last_path: Vec<u8>,
    /// How many bytes of the decompressed content are counted.
    pub(crate) position: u64,
    pub(crate) lines: u64,
    /// Whether the last line was counted without its line end.
    pub(crate) ends_mid_line: bool,
    /// The header in force at the position.
    pub(crate) header: Vec<u8>,
    pub(crate) prefix_hashes: Vec<u32>,
    /// The times of its first event and its last, in microseconds.
    pub(crate) span: Option<(i64, i64)>,
    #[serde(default)]
    pub(crate) format: String,
    /// Whether its dates start with the day, if a line has settled that.
    #[serde(default)]
    pub(crate) day_first: Option<bool>,
    /// The ids of the sources that it is an edited form of.
    #[serde(default)]
    pub(crate) replaces: Vec<u64>,
    /// The hashes of the requests whose further records may be still to come.
    #[serde(default)]
    pub(crate) recent_requests: Vec<u64>,
}

impl KnownSource {
    /// Where the source was last read from: an absolute path, unless it was a pipe.
    pub fn last_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.last_path))
    }

    /// How many bytes of its text are counted, after decompression.
    pub fn bytes(&self) -> u64 {
        self.position
    }

    /// How many of its lines are counted.
    pub fn lines(&self) -> u64 {
        self.lines
    }

    /// From its first event to its last, as far as the consumers have told.
    pub fn span(&self) -> Option<Span> {
        let (first, last) = self.span?;
        Some(Span::new(Timestamp::from_micros(first), Timestamp::from_micros(last)))
    }

    /// The format of its first access-log line, in words. It is empty if that was not recorded.
    pub fn format(&self) -> &str {
        &self.format
    }
}

/// The sources that `store` knows as of its last commit, by id.
pub fn known_sources(
    store: &impl StateStore,
    spaces: Spaces,
) -> Result<BTreeMap<u64, KnownSource>, Error> {
    let mut all = BTreeMap::new();
    scan(store, spaces, |id, known| drop(all.insert(id, known)))?;
    Ok(all)
}

/// The id that the next new source will get.
pub fn next_source_id(store: &impl StateStore, spaces: Spaces) -> Result<u64, Error> {
    let mut last = 0;
    scan(store, spaces, |id, _| last = id)?;
    Ok(last + 1)
}

pub(crate) fn scan(
    store: &impl StateStore,
    spaces: Spaces,
    mut visit: impl FnMut(u64, KnownSource),
) -> Result<(), StateError> {
    record::scan(store, spaces.sources, |key, known| {
        visit(key::split_u64(key)?.0, known);
        Ok(())
    })
}

/// The known sources, with what the read under way has added to them. Of the others only the index
/// is in memory, as there may be millions.
#[derive(Default)]
pub(crate) struct Catalog {
    /// Where the records are, once the catalog is loaded.
    spaces: Option<Spaces>,
    index: PrefixIndex,
    last_id: u64,
    /// The sources that advanced since the catalog was loaded.
    changed: BTreeMap<u64, (KnownSource, Fingerprint)>,
}

impl Catalog {
    pub(crate) fn load(store: &impl StateStore, spaces: Spaces) -> Result<Self, Error> {
        let mut catalog = Self { spaces: Some(spaces), ..Self::default() };
        scan(store, spaces, |id, known| {
            catalog.index.insert(&known.prefix_hashes, id);
            catalog.last_id = id;
        })?;
        Ok(catalog)
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.spaces.is_some()
    }

    pub(crate) fn next_id(&self) -> u64 {
        self.last_id + 1
    }

    pub(crate) fn candidates<'a>(&'a self, prefix_hashes: &'a [u32]) -> impl Iterator<Item = u64> {
        self.index.candidates(prefix_hashes)
    }

    pub(crate) fn source(&self, store: &impl StateStore, id: u64) -> Result<KnownSource, Error> {
        let changed = self.changed.get(&id).map(|(known, _)| known.clone());
        changed.map_or_else(|| self.stored(store, |spaces| spaces.sources, id), Ok)
    }

    pub(crate) fn fingerprint(
        &self,
        store: &impl StateStore,
        id: u64,
    ) -> Result<Fingerprint, Error> {
        let changed = self.changed.get(&id).map(|(_, fingerprint)| fingerprint.clone());
        changed.map_or_else(|| self.stored(store, |spaces| spaces.fingerprints, id), Ok)
    }

    fn stored<T: DeserializeOwned>(
        &self,
        store: &impl StateStore,
        space: fn(Spaces) -> Space,
        id: u64,
    ) -> Result<T, Error> {
        let found = self.spaces.map(|spaces| record::get(store, space(spaces), &id.to_be_bytes()));
        found.transpose()?.flatten().ok_or(Error::MissingFingerprint { id })
    }

    pub(crate) fn advance(&mut self, id: u64, mut known: KnownSource, fingerprint: Fingerprint) {
        self.index.remove(&known.prefix_hashes, id);
        known.prefix_hashes = fingerprint.opening.prefix_hashes().to_vec();
        self.index.insert(&known.prefix_hashes, id);
        self.last_id = self.last_id.max(id);
        self.changed.insert(id, (known, fingerprint));
    }

    /// Frees what only planning needs.
    pub(crate) fn drop_index(&mut self) {
        self.index = PrefixIndex::default();
    }

    fn save(&self, store: &impl StateStore, spaces: Spaces) -> Result<(), StateError> {
        let changed = || self.changed.iter().map(|(id, records)| (id.to_be_bytes(), records));
        state::put_all(store, spaces.sources, changed().map(|(id, (known, _))| (id, known)))?;
        state::put_all(store, spaces.fingerprints, changed().map(|(id, (_, print))| (id, print)))
    }
}

/// A file that was read as a new source, though it starts as a known one does. The caller compares
/// their events, and may [overrule](crate::LogReader::overrule) the reading.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Doubt {
    /// The file.
    pub path: PathBuf,
    /// The id under which it was read.
    pub id: u64,
    /// The id of the known source.
    pub known_id: u64,
    /// From that source's first event to its last.
    pub known_span: Option<Span>,
    /// Whether it may be an edited form of that source. Otherwise it may be an old copy.
    pub may_be_edited: bool,
    /// Whether it starts with that source's bytes. If not, it has taken that one's place and starts at
    /// the same time, as after all its addresses were masked.
    pub starts_alike: bool,
    /// Where its last line starts, if that has no line end and so may be cut.
    pub open_line_at: Option<u64>,
}

/// How far a read has got in each source. Until this is saved and committed, the next read finds
/// the same lines again.
#[derive(Default)]
#[must_use = "lines are read again unless their positions are saved"]
pub struct Positions {
    /// Where the records go, unless the sources were read elsewhere.
    spaces: Option<Spaces>,
    pub(crate) catalog: Catalog,
    pub(crate) stat_updates: StatUpdates,
    /// Per source, where each chunk starts and how many lines came before it.
    pub(crate) chunks: HashMap<u64, Vec<(u64, u64)>>,
    /// The directories of the spools that a killed process left, and that this read is done with.
    pub(crate) spent_spools: Vec<PathBuf>,
    pub(crate) doubts: Vec<Doubt>,
    /// The hashes of the paths that this read has dealt with, if it left others for the next.
    pub(crate) done: Option<Vec<u64>>,
    /// The first paths of the sources that were read elsewhere.
    remote_paths: HashMap<u64, Vec<u8>>,
}

impl Positions {
    pub(crate) fn new(spaces: Spaces) -> Self {
        Self { spaces: Some(spaces), ..Self::default() }
    }

    /// The source's first path, and how many lines came before the chunk of the line at `offset`.
    pub fn locate(&self, source_id: u64, offset: u64) -> Option<(&[u8], u64)> {
        let chunks = self.chunks.get(&source_id)?;
        let (_, lines) = chunks[..chunks.partition_point(|(start, _)| *start <= offset)].last()?;
        let known = self.catalog.changed.get(&source_id).map(|(known, _)| &known.first_path);
        Some((self.remote_paths.get(&source_id).or(known)?, *lines))
    }

    /// The files that may be edited forms or old copies of known sources.
    pub fn doubts(&self) -> &[Doubt] {
        &self.doubts
    }

    /// Where a source was read from, and how many new lines it had.
    pub fn new_lines(&self, source_id: u64) -> Option<(&Path, u64)> {
        let ((known, _), chunks) =
            (self.catalog.changed.get(&source_id)?, self.chunks.get(&source_id)?);
        Some((known.last_path(), known.lines - chunks.first()?.1))
    }

    /// Lets [`locate`](Self::locate) find the lines of a source that was read through an
    /// [`Outline`](crate::Outline). Each chunk is its start and the number of lines before it.
    /// Such a source has no position to save.
    pub fn add_chunks(&mut self, source_id: u64, path: Vec<u8>, mut chunks: Vec<(u64, u64)>) {
        chunks.sort_unstable();
        self.remote_paths.insert(source_id, path);
        self.chunks.insert(source_id, chunks);
    }

    /// Stages the positions for the store's next commit.
    pub fn save(&self, store: &impl StateStore) -> Result<(), StateError> {
        let Some(spaces) = self.spaces else { return Ok(()) };
        self.catalog.save(store, spaces)?;
        state::put_all(store, spaces.stat_cache, &self.stat_updates)
    }
}
