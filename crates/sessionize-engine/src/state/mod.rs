//! The job's saved state: its commits and its history. Each table has key spaces of its own beside
//! those here, and `docs/state-format.md` describes them all.

mod format_1;
mod head;
mod store;
mod watermark;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use log_source::Spaces;
use serde::Deserialize;
use sessionize_core::codec::Decoder;
use sessionize_core::state::{self, Space, StateReader, StateStore, StateWriter};
use state_store::DiskStore;
use table_sink::Snapshot;

pub(crate) use self::head::{FORMAT, Head};
pub(crate) use self::store::Store;
pub(crate) use self::watermark::Newest;
use crate::error::{Error, Result};
use crate::output::Output;
use crate::settings::Settings;

const HEAD: Space = Space(0);
const EPOCHS: Space = Space(1);
pub(crate) const SOURCE_SPACES: Spaces = Spaces::new(Space(2), Space(3), Space(4));

const HEAD_KEY: &[u8] = b"head";

/// A smaller file is not worth writing anew.
const SMALL_FILE_BYTES: u64 = 1 << 20;

pub(crate) struct State {
    pub store: Store,
    pub head: Head,
    epoch: u128,
    /// Where a new state goes on its first commit, which is how it comes to exist in one step.
    uninstalled: Option<PathBuf>,
}

impl State {
    pub(crate) fn create(output: &Output, settings: Settings) -> Result<Self> {
        Ok(Self {
            store: Store(Some(DiskStore::create(output.new_state_file())?)),
            head: Head::new(settings),
            epoch: rand::random(),
            uninstalled: Some(output.state_file()),
        })
    }

    /// The state may be of an earlier format, and must then be upgraded before any other commit.
    pub(crate) fn open(output: &Output) -> Result<Self> {
        Self::read(DiskStore::open(output.state_file())?, &output.state_file())
    }

    pub(crate) fn open_read_only(output: &Output) -> Result<Self> {
        Self::read(DiskStore::open_read_only(output.state_file())?, &output.state_file())
    }

    fn read(store: DiskStore, path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let damaged = || Error::DamagedState { path: path.to_owned() };
        let json = store.reader(HEAD)?.get(HEAD_KEY)?.map(<[u8]>::to_vec).ok_or_else(damaged)?;
        let Versioned { format } = serde_json::from_slice(&json).map_err(|_| damaged())?;
        let head = match format {
            1 => format_1::read_head(&json),
            FORMAT => serde_json::from_slice(&json),
            found => {
                return Err(Error::NewerFormat { path: path.into(), found, supported: FORMAT });
            }
        };
        let head = head.map_err(|_| damaged())?;
        Ok(Self { store: Store(Some(store)), head, epoch: rand::random(), uninstalled: None })
    }

    /// The head of the next revision.
    pub(crate) fn next(&self, settings: &Settings) -> Head {
        self.head.next(settings, self.epoch)
    }

    /// Makes what was staged durable, together with `head`.
    pub(crate) fn commit(&mut self, head: Head) -> Result<()> {
        stage_head(&self.store, &head)?;
        if head.epoch != self.head.epoch {
            state::put_all(&self.store, EPOCHS, [(epoch_key(head.revision), &head.epoch)])?;
        }
        self.store.commit()?;
        if let Some(path) = self.uninstalled.take() {
            self.disk().rename(path)?;
        }
        self.head = head;
        Ok(())
    }

    /// Makes the sources' positions durable, when no table has changed.
    pub(crate) fn commit_positions(&mut self) -> Result<()> {
        Ok(self.store.commit()?)
    }

    /// Whether `snapshot` is in this state's history, as the origin is in every one.
    pub(crate) fn has_made(&self, snapshot: Snapshot) -> Result<bool> {
        let mut epochs = self.store.reader(EPOCHS)?;
        epochs.seek(&epoch_key(snapshot.number))?;
        let Some((_, epoch)) = epochs.entry() else { return Ok(snapshot == Snapshot::ORIGIN) };
        let id = head::commit_id(Decoder::new(epoch).serde()?, snapshot.number);
        Ok(snapshot.number <= self.head.revision && snapshot.id == id)
    }

    /// Writes the file anew once much of it has been freed, since it never shrinks by itself.
    pub(crate) fn shrink_if_sparse(&mut self, output: &Output) -> Result<()> {
        let path = output.state_file();
        let metadata = path.metadata().map_err(Error::io("read", &path, "check the output"))?;
        let size = metadata.blocks() * 512;
        if size < SMALL_FILE_BYTES || self.head.freed_bytes < size / 4 {
            return Ok(());
        }
        let mut smaller = DiskStore::create(output.new_state_file())?;
        for space in (0..=u8::MAX).map(Space).filter(|space| *space != HEAD) {
            let mut writer = smaller.writer(space);
            state::scan_bytes(&self.store, space, |key, value| writer.put(key, value))?;
            writer.finish()?;
        }
        let head = Head { freed_bytes: 0, ..self.head.clone() };
        stage_head(&smaller, &head)?;
        smaller.commit()?;
        self.disk().replace_with(smaller)?;
        self.head = head;
        Ok(())
    }

    fn disk(&mut self) -> &mut DiskStore {
        self.store.0.as_mut().expect("a state is made with a store")
    }
}

fn stage_head(store: &impl StateStore, head: &Head) -> Result<()> {
    let json = serde_json::to_vec(head).map_err(|error| Error::Bug(error.to_string()))?;
    let mut writer = store.writer(HEAD);
    writer.put(HEAD_KEY, &json)?;
    Ok(writer.finish()?)
}

/// Later revisions sort first, so that a seek finds the epoch that a revision is in.
fn epoch_key(revision: u64) -> [u8; 8] {
    (!revision).to_be_bytes()
}
