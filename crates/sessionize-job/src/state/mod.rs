//! The job's saved state: its key spaces, its commits and its history.
//! `docs/state-format.md` describes them.

mod head;
pub(crate) mod seal;

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sessionize_core::codec::{self, Decoder};
use sessionize_core::state::{Space, StateError, StateReader, StateStore, StateWriter};
use sessionize_core::time::Width;
use state_store::{DiskError, DiskStore};
use table_sink::Snapshot;
use window_engine::{SessionWindows, TumblingWindows};

pub(crate) use self::head::{Head, Totals};
use crate::config::settings::Settings;
use crate::output::Output;
use crate::pipeline::fold::{Activity, Ranking, Traffic, UserTotals};

const FORMAT: u32 = 1;

const HEAD: Space = Space(0);
const EPOCHS: Space = Space(1);
pub(crate) const SOURCES: Space = Space(2);
pub(crate) const FINGERPRINTS: Space = Space(3);
pub(crate) const SIGHTINGS: Space = Space(4);
const SESSIONS: Space = Space(5);
pub(crate) const REJECTS: Space = Space(6);
const TRAFFIC: Space = Space(7);
const TOP: Space = Space(8);
pub(crate) const EXPIRY: Space = Space(9);
pub(crate) const WINDOW_MARKS: Space = Space(10);

const HEAD_KEY: &[u8] = b"head";

/// A smaller file is not worth writing anew.
const SMALL_FILE_BYTES: u64 = 1 << 20;

pub(crate) fn session_windows(settings: &Settings) -> SessionWindows<Activity, UserTotals> {
    SessionWindows::new(SESSIONS, settings.gap())
}

pub(crate) fn traffic_windows(settings: &Settings) -> TumblingWindows<Traffic> {
    TumblingWindows::new(TRAFFIC, settings.window())
}

/// Partials come stamped with their local day, as if it were a day in UTC.
pub(crate) fn top_days() -> TumblingWindows<Ranking> {
    TumblingWindows::new(TOP, Width::new(Duration::from_secs(86_400)).expect("a day has a length"))
}

pub(crate) struct State {
    pub store: DiskStore,
    pub head: Head,
    epoch: u128,
    /// Where a new state goes on its first commit, which is how it comes to exist in one step.
    uninstalled: Option<PathBuf>,
}

impl State {
    pub(crate) fn create(output: &Output, settings: Settings) -> Result<Self> {
        let mut head = Head::default();
        (head.format, head.settings) = (FORMAT, settings);
        Ok(Self {
            store: DiskStore::create(output.new_state_file())?,
            head,
            epoch: rand::random(),
            uninstalled: Some(output.state_file()),
        })
    }

    pub(crate) fn open(output: &Output) -> Result<Self> {
        Self::read(output, DiskStore::open(output.state_file()))
    }

    pub(crate) fn open_read_only(output: &Output) -> Result<Self> {
        Self::read(output, DiskStore::open_read_only(output.state_file()))
    }

    fn read(output: &Output, store: Result<DiskStore, DiskError>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let (store, path) = (store?, output.state_file());
        let damaged =
            || format!("{} is damaged; restore it, or start afresh with --rebuild", path.display());
        let Some(json) = store.reader(HEAD)?.get(HEAD_KEY)?.map(<[u8]>::to_vec) else {
            bail!(damaged())
        };
        let Versioned { format } = serde_json::from_slice(&json).with_context(damaged)?;
        ensure!(
            format <= FORMAT,
            "{} has format {format}, from a newer sessionize; this one reads up to {FORMAT}, so upgrade it",
            path.display()
        );
        Ok(Self {
            head: serde_json::from_slice(&json).with_context(damaged)?,
            store,
            epoch: rand::random(),
            uninstalled: None,
        })
    }

    /// The head of the next revision.
    pub(crate) fn next(&self, settings: &Settings) -> Head {
        self.head.next(settings, self.epoch)
    }

    /// Makes what was staged durable, together with `head`.
    pub(crate) fn commit(&mut self, head: Head) -> Result<()> {
        let mut writer = self.store.writer(HEAD);
        writer.put(HEAD_KEY, &serde_json::to_vec(&head)?)?;
        writer.finish()?;
        if head.epoch != self.head.epoch {
            put_all(&self.store, EPOCHS, [(epoch_key(head.revision), &head.epoch)])?;
        }
        self.store.commit()?;
        if let Some(path) = self.uninstalled.take() {
            self.store.rename(path)?;
        }
        self.head = head;
        Ok(())
    }

    /// Makes the sources' positions durable, when no table has changed.
    pub(crate) fn commit_positions(&mut self) -> Result<()> {
        Ok(self.store.commit()?)
    }

    /// Whether `snapshot` is in this state's history.
    pub(crate) fn has_made(&self, snapshot: Snapshot) -> Result<bool> {
        let mut epochs = self.store.reader(EPOCHS)?;
        epochs.seek(&epoch_key(snapshot.number))?;
        let Some((_, epoch)) = epochs.entry() else { return Ok(snapshot == Snapshot::ORIGIN) };
        let id = head::commit_id(Decoder::new(epoch).serde()?, snapshot.number);
        Ok(snapshot.number <= self.head.revision && snapshot.id == id)
    }

    /// Writes the file anew once much of it has been freed, since it never shrinks by itself.
    pub(crate) fn shrink_if_sparse(&mut self, output: &Output) -> Result<()> {
        let size = std::fs::metadata(output.state_file())?.blocks() * 512;
        if size < SMALL_FILE_BYTES || self.head.freed_bytes < size / 4 {
            return Ok(());
        }
        let mut smaller = Self::create(output, self.head.settings.clone())?;
        for space in (0..=u8::MAX).map(Space).filter(|space| *space != HEAD) {
            let mut writer = smaller.store.writer(space);
            scan_bytes(&self.store, space, |key, value| Ok(writer.put(key, value)?))?;
            writer.finish()?;
        }
        (smaller.head, smaller.epoch) = (self.head.clone(), self.epoch);
        smaller.head.freed_bytes = 0;
        smaller.commit(smaller.head.clone())?;
        *self = smaller;
        Ok(())
    }
}

/// Later revisions sort first, so that a seek finds the epoch that a revision is in.
fn epoch_key(revision: u64) -> [u8; 8] {
    (!revision).to_be_bytes()
}

pub(crate) fn get<T: DeserializeOwned>(
    store: &impl StateStore,
    space: Space,
    key: &[u8],
) -> Result<Option<T>> {
    Ok(store.reader(space)?.get(key)?.map(|value| Decoder::new(value).serde()).transpose()?)
}

/// Visits every record of a space, in key order.
pub(crate) fn scan_bytes(
    store: &impl StateStore,
    space: Space,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    let mut reader = store.reader(space)?;
    reader.seek(b"")?;
    while let Some((key, value)) = reader.entry() {
        visit(key, value)?;
        reader.advance()?;
    }
    Ok(())
}

pub(crate) fn scan<T: DeserializeOwned>(
    store: &impl StateStore,
    space: Space,
    mut visit: impl FnMut(&[u8], T) -> Result<()>,
) -> Result<()> {
    scan_bytes(store, space, |key, value| visit(key, Decoder::new(value).serde()?))
}

/// Stages records that come in key order.
pub(crate) fn put_all<'v, T: Serialize + 'v>(
    store: &impl StateStore,
    space: Space,
    records: impl IntoIterator<Item = (impl AsRef<[u8]>, &'v T)>,
) -> Result<()> {
    let (mut writer, mut encoded) = (store.writer(space), Vec::new());
    for (key, value) in records {
        encoded.clear();
        codec::put_serde(&mut encoded, value).map_err(StateError::Storage)?;
        writer.put(key.as_ref(), &encoded)?;
    }
    Ok(writer.finish()?)
}
