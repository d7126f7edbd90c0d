//! The job's saved state: its commits and its history. Each table has key spaces of its own beside
//! those here, and `docs/state-format.md` describes them all.

mod format_1;
mod head;
mod privacy;
mod store;
mod watermark;

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use log_source::Spaces;
use serde::Deserialize;
use sessionize_core::codec::Decoder;
use sessionize_core::state::{self, Space, StateReader, StateStore, StateWriter};
use state_store::DiskStore;
use table_sink::Snapshot;

pub(crate) use self::head::{FORMAT, Head, Scrub};
pub(crate) use self::privacy::{Erased, ErasedValues, Privacy, Promises};
pub(crate) use self::store::Store;
pub(crate) use self::watermark::Newest;
use crate::error::{Error, Result};
use crate::output::{FileId, Output};
use crate::settings::Settings;

const HEAD: Space = Space(0);
const EPOCHS: Space = Space(1);
pub(crate) const SOURCE_SPACES: Spaces = Spaces::new(Space(2), Space(3), Space(4));

/// The commits and the sources, which a recompute carries over.
pub(crate) const HISTORY_SPACES: [Space; 4] = [EPOCHS, Space(2), Space(3), Space(4)];

const HEAD_KEY: &[u8] = b"head";

/// A smaller file is not worth writing anew.
const SMALL_FILE_BYTES: u64 = 1 << 20;

pub(crate) struct State {
    pub store: Store,
    pub head: Head,
    epoch: u128,
    output: Output,
    /// A new state is written aside until its first commit, so that it comes to exist in one step.
    is_installed: bool,
    /// The file that is open.
    file: Option<FileId>,
}

/// An empty store beside the output's state, with the owner and mode of that.
fn create_aside(output: &Output) -> Result<DiskStore> {
    let path = output.new_state_file();
    let store = DiskStore::create(&path)?;
    let inherited =
        File::open(&path).and_then(|new| table_sink::inherit_access(&new, &output.state_file()));
    inherited.map_err(Error::io("create", &path, "check the output")).map(|()| store)
}

impl State {
    pub(crate) fn create(output: &Output, settings: Settings, privacy: Privacy) -> Result<Self> {
        Ok(Self {
            store: Store(Some(create_aside(output)?)),
            head: Head { privacy, ..Head::new(settings) },
            epoch: rand::random(),
            output: output.clone(),
            is_installed: false,
            file: FileId::at(&output.new_state_file()),
        })
    }

    /// The state may be of an earlier format, and must then be upgraded before any other commit.
    pub(crate) fn open(output: &Output) -> Result<Self> {
        Self::read(DiskStore::open(output.state_file())?, output)
    }

    pub(crate) fn open_read_only(output: &Output) -> Result<Self> {
        Self::read(DiskStore::open_read_only(output.state_file())?, output)
    }

    fn read(store: DiskStore, output: &Output) -> Result<Self> {
        let path = &output.state_file();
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
        let (store, file) = (Store(Some(store)), FileId::at(path));
        Ok(Self {
            store,
            head,
            epoch: rand::random(),
            output: output.clone(),
            is_installed: true,
            file,
        })
    }

    /// Fails if the file that is open is no longer the output's. A commit to it would be lost, and
    /// the tables would run ahead of the state that is there now.
    pub(crate) fn check_in_place(&self) -> Result<()> {
        let path =
            if self.is_installed { self.output.state_file() } else { self.output.new_state_file() };
        if FileId::at(&path) == self.file {
            return Ok(());
        }
        Err(Error::OutputMoved { out: self.output.root().to_owned() })
    }

    /// Reads every record, which checks every page against its checksum.
    pub(crate) fn verify(&self) -> Result<()> {
        (0..=u8::MAX)
            .try_for_each(|space| state::scan_bytes(&self.store, Space(space), |_, _| Ok(())))
    }

    /// The head of the next revision.
    pub(crate) fn next(&self, settings: &Settings) -> Head {
        self.head.next(settings, self.epoch)
    }

    /// Makes what was staged durable, together with `head`.
    pub(crate) fn commit(&mut self, head: Head) -> Result<()> {
        self.stage(&self.store, &head)?;
        self.commit_positions()?;
        if !self.is_installed {
            let path = self.output.state_file();
            self.disk().rename(path)?;
            self.is_installed = true;
        }
        self.head = head;
        Ok(())
    }

    /// Makes the sources' positions durable, when no table has changed.
    pub(crate) fn commit_positions(&mut self) -> Result<()> {
        self.check_in_place()?;
        self.store.commit()?;
        self.check_in_place()
    }

    /// Whether `snapshot` is in this state's history, as the origin is in every one.
    pub(crate) fn has_made(&self, snapshot: Snapshot) -> Result<bool> {
        let mut epochs = self.store.reader(EPOCHS)?;
        epochs.seek(&epoch_key(snapshot.number))?;
        let Some((_, epoch)) = epochs.entry() else { return Ok(snapshot == Snapshot::ORIGIN) };
        let id = head::commit_id(Decoder::new(epoch).serde()?, snapshot.number);
        Ok(snapshot.number <= self.head.revision && snapshot.id == id)
    }

    /// Writes the file anew once a good part of it has been freed, since it never shrinks by itself.
    /// Freeing also leaves replaced records and tombstones, which take several times what was freed.
    pub(crate) fn shrink_if_sparse(&mut self) -> Result<()> {
        let path = self.output.state_file();
        let metadata = path.metadata().map_err(Error::io("read", &path, "check the output"))?;
        let size = metadata.blocks() * 512;
        if size < SMALL_FILE_BYTES || self.head.freed_bytes < size / 10 {
            return Ok(());
        }
        self.replace_with(self.copy_but(&[])?, self.head.clone())
    }

    /// A store aside, in which all but the head and these spaces is staged.
    pub(crate) fn copy_but(&self, left_out: &[Space]) -> Result<Store> {
        let copy = Store(Some(create_aside(&self.output)?));
        for space in
            (0..=u8::MAX).map(Space).filter(|space| *space != HEAD && !left_out.contains(space))
        {
            self.store.copy_space(space, &copy)?;
        }
        Ok(copy)
    }

    /// Commits a [copy](Self::copy_but) with `head`, and puts it in the file's place in one step.
    pub(crate) fn replace_with(&mut self, mut copy: Store, head: Head) -> Result<()> {
        let head = Head { freed_bytes: 0, ..head };
        self.stage(&copy, &head)?;
        copy.commit()?;
        self.check_in_place()?;
        self.disk().replace_with(copy.0.expect("a copy is made with a store"))?;
        (self.file, self.head) = (FileId::at(&self.output.state_file()), head);
        Ok(())
    }

    fn stage(&self, store: &Store, head: &Head) -> Result<()> {
        let json = serde_json::to_vec(head).map_err(|error| Error::Bug(error.to_string()))?;
        let mut writer = store.writer(HEAD);
        writer.put(HEAD_KEY, &json)?;
        writer.finish()?;
        if head.epoch != self.head.epoch {
            state::put_all(store, EPOCHS, [(epoch_key(head.revision), &head.epoch)])?;
        }
        Ok(())
    }

    fn disk(&mut self) -> &mut DiskStore {
        self.store.0.as_mut().expect("a state is made with a store")
    }
}

/// Later revisions sort first, so that a seek finds the epoch that a revision is in.
fn epoch_key(revision: u64) -> [u8; 8] {
    (!revision).to_be_bytes()
}
