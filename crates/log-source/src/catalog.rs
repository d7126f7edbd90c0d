//! The known sources: how far each was counted, and the fingerprint of its content up to there.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sessionize_core::key;
use sessionize_core::state::{self, StateError, StateStore};

use crate::error::Error;
use crate::fingerprint::{Fingerprint, PrefixIndex};
use crate::options::Spaces;
use crate::record;
use crate::spool;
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
    /// The earliest and latest timestamp that came from it through a pipe.
    pub(crate) piped_times: Option<(i64, i64)>,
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
}

/// The sources that `store` knows as of its last commit, by id.
pub fn known_sources(
    store: &impl StateStore,
    spaces: Spaces,
) -> Result<BTreeMap<u64, KnownSource>, Error> {
    Ok(Catalog::load(store, spaces)?.known)
}

/// The known sources, with what the read under way has added to them.
#[derive(Default)]
pub(crate) struct Catalog {
    known: BTreeMap<u64, KnownSource>,
    index: PrefixIndex,
    /// The fingerprints of the sources that advanced since the catalog was loaded.
    changed: BTreeMap<u64, Fingerprint>,
}

impl Catalog {
    pub(crate) fn load(store: &impl StateStore, spaces: Spaces) -> Result<Self, Error> {
        let mut catalog = Self::default();
        record::scan(store, spaces.sources, |key, known: KnownSource| {
            let id = key::split_u64(key).map_err(StateError::from)?.0;
            catalog.index.insert(&known.prefix_hashes, id);
            catalog.known.insert(id, known);
            Ok(())
        })?;
        Ok(catalog)
    }

    pub(crate) fn sources(&self) -> &BTreeMap<u64, KnownSource> {
        &self.known
    }

    pub(crate) fn next_id(&self) -> u64 {
        self.known.last_key_value().map_or(1, |(id, _)| id + 1)
    }

    pub(crate) fn candidates<'a>(&'a self, prefix_hashes: &'a [u32]) -> impl Iterator<Item = u64> {
        self.index.candidates(prefix_hashes)
    }

    pub(crate) fn fingerprint(
        &self,
        store: &impl StateStore,
        spaces: Spaces,
        id: u64,
    ) -> Result<Fingerprint, Error> {
        match self.changed.get(&id) {
            Some(fingerprint) => Ok(fingerprint.clone()),
            None => record::get(store, spaces.fingerprints, &id.to_be_bytes())?
                .ok_or(Error::MissingFingerprint { id }),
        }
    }

    pub(crate) fn advance(&mut self, id: u64, mut known: KnownSource, fingerprint: Fingerprint) {
        self.index.remove(&known.prefix_hashes, id);
        known.prefix_hashes = fingerprint.opening.prefix_hashes().to_vec();
        self.index.insert(&known.prefix_hashes, id);
        self.known.insert(id, known);
        self.changed.insert(id, fingerprint);
    }

    fn save(&self, store: &impl StateStore, spaces: Spaces) -> Result<(), StateError> {
        state::put_all(
            store,
            spaces.sources,
            self.changed.keys().map(|id| (id.to_be_bytes(), &self.known[id])),
        )?;
        state::put_all(
            store,
            spaces.fingerprints,
            self.changed.iter().map(|(id, print)| (id.to_be_bytes(), print)),
        )
    }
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
        let known = self.catalog.sources().get(&source_id).map(|known| &known.first_path);
        Some((self.remote_paths.get(&source_id).or(known)?, *lines))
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

    /// Deletes the files in which a killed [`Watch`](crate::Watch) had left piped lines for this
    /// read. Call it once the saved positions are durable.
    pub fn confirm(&self) {
        self.spent_spools.iter().for_each(|dir| spool::remove(dir));
    }
}
