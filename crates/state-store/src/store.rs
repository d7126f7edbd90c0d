//! The store, and the state traits on top of its parts.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fmt, mem};

use redb::backends::FileBackend;
use redb::{Database, ReadableDatabase, StorageBackend};
use sessionize_core::parallel::lock;
use sessionize_core::state::{Claims, Space, StateError, StateReader, StateStore, StateWriter};

use crate::compaction::compact;
use crate::error::{DiskError, Fault, guarded};
use crate::layer::{Layer, Run, stack};
use crate::manifest::Manifest;
use crate::reader::Merge;
use crate::snapshot::Snapshot;
use crate::staging::{Access, Staging};
use crate::writer::RunWriter;
use crate::{backend, file};

#[cfg(test)]
mod faults;

/// A [`StateStore`] in one file.
///
/// Once a write to the file has failed, further writes fail with the same error, and reads may.
/// Open the store again to go on from the last commit.
pub struct DiskStore {
    path: PathBuf,
    /// `None` only while the store is dropped.
    parts: Option<Parts>,
}

struct Parts {
    /// Declared before `staging`, so that redb can free the pages it pins when it closes.
    snapshot: Snapshot,
    manifest: Manifest,
    finished: Mutex<BTreeMap<Space, Vec<Run>>>,
    claims: Claims,
    staging: Staging,
}

impl DiskStore {
    /// Makes a new, empty store. Fails if the file exists.
    ///
    /// A crash during this call can leave a file that reads as damaged. To rule that out, create
    /// the store under a scratch name and [`rename`](Self::rename) it.
    pub fn create(path: impl AsRef<Path>) -> Result<Self, DiskError> {
        let path = path.as_ref();
        Self::named(path, || {
            let file = File::create_new(path)?;
            let created = backend::lock_for_writing(FileBackend::new(file))
                .and_then(Parts::create)
                .and_then(|parts| {
                    file::sync_directory_of(path)?;
                    Ok(parts)
                });
            // A half-made file would read as damaged. The first error is the one to report.
            created.inspect_err(|_| drop(fs::remove_file(path)))
        })
    }

    /// Opens a store for reading and writing, which only one handle can do at a time.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, DiskError> {
        let path = path.as_ref();
        Self::named(path, || {
            let file = file::open_for_writing(path)?;
            match backend::if_closed(path)? {
                Some(database) => Parts::load(&database, Access::Locked(file)),
                None => Parts::recover(backend::writable(file)?),
            }
        })
    }

    /// Opens the last commit for reading, even while a writer runs or after one was killed.
    ///
    /// It does not change the file and never makes a writer fail. The store stays at that commit,
    /// and while it is open a writer cannot reuse freed space, so do not keep it for long.
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self, DiskError> {
        let path = path.as_ref();
        Self::named(path, || {
            let database = backend::read_only(FileBackend::new(File::open(path)?))?;
            Parts::load(&database, Access::ReadOnly)
        })
    }

    /// Durably renames the open store's file within its directory. Later errors give the new name.
    ///
    /// It replaces a file at `to`, unless a handle in any process has that open for writing, which
    /// is [`DiskError::InUse`]. If the handle is yours, use [`replace_with`](Self::replace_with).
    /// Read-only handles are no obstacle, and go on reading the replaced file.
    pub fn rename(&mut self, to: impl AsRef<Path>) -> Result<(), DiskError> {
        let to = to.as_ref();
        self.check_writable()?;
        if to != self.path {
            file::rename_unless_in_use(&self.path, to)?;
            self.path = to.to_owned();
        }
        self.sync_directory()
    }

    /// Durably renames the file of `new` over this store's file, and goes on as `new`. No other
    /// writer can come in between, and read-only handles go on reading the replaced file.
    ///
    /// Both stores must be open for writing, in one directory. If the file cannot be renamed, this
    /// store stays as it was.
    pub fn replace_with(&mut self, mut new: Self) -> Result<(), DiskError> {
        self.check_writable()?;
        new.check_writable()?;
        fs::rename(&new.path, &self.path).map_err(|error| Fault::from(error).at(&new.path))?;
        mem::swap(&mut self.parts, &mut new.parts);
        self.sync_directory()
    }

    fn check_writable(&self) -> Result<(), DiskError> {
        self.parts().staging.check_writable().map_err(|fault| fault.at(&self.path))
    }

    fn sync_directory(&self) -> Result<(), DiskError> {
        file::sync_directory_of(&self.path).map_err(|error| Fault::from(error).at(&self.path))
    }

    fn named(path: &Path, open: impl FnOnce() -> Result<Parts, Fault>) -> Result<Self, DiskError> {
        let parts = open()
            .map_err(|fault| backend::newer_format(path, &fault).unwrap_or(fault).at(path))?;
        Ok(Self { path: path.to_owned(), parts: Some(parts) })
    }

    fn parts(&self) -> &Parts {
        self.parts.as_ref().expect("the parts last as long as the store")
    }

    fn report<T>(&self, result: Result<T, Fault>) -> Result<T, StateError> {
        result.map_err(|fault| self.explain(fault))
    }

    /// A reader that fails because another thread's write did must name the same cause.
    #[cold]
    fn explain(&self, fault: Fault) -> StateError {
        let cause = match fault {
            Fault::AfterFailure => self.parts().staging.failure().unwrap_or(fault),
            other => other,
        };
        cause.at(&self.path).into()
    }
}

impl Parts {
    fn new(snapshot: Snapshot, manifest: Manifest, staging: Staging) -> Self {
        Self { snapshot, manifest, finished: Mutex::default(), claims: Claims::default(), staging }
    }

    fn create(storage: impl StorageBackend) -> Result<Self, Fault> {
        let manifest = Manifest::empty();
        let access = Access::Open(backend::writable(storage)?);
        let staging = Staging::new(access, manifest.next_page_id);
        Ok(Self::new(staging.commit(&manifest, &[])?, manifest, staging))
    }

    fn load(database: &impl ReadableDatabase, access: Access) -> Result<Self, Fault> {
        let (snapshot, manifest) = Snapshot::load(database)?;
        let staging = Staging::new(access, manifest.next_page_id);
        Ok(Self::new(snapshot, manifest, staging))
    }

    fn recover(database: Database) -> Result<Self, Fault> {
        match Snapshot::load(&database) {
            Ok((snapshot, manifest)) => {
                let staging = Staging::new(Access::Open(database), manifest.next_page_id);
                Ok(Self::new(snapshot, manifest, staging))
            }
            Err(fault) => {
                close(database);
                Err(fault)
            }
        }
    }

    fn commit(&mut self) -> Result<(), Fault> {
        self.claims = Claims::default();
        let finished = mem::take(&mut *lock(&self.finished));
        if finished.is_empty() {
            return self.rollback();
        }
        self.commit_runs(finished).inspect_err(|_| drop(self.rollback()))
    }

    fn commit_runs(&mut self, finished: BTreeMap<Space, Vec<Run>>) -> Result<(), Fault> {
        let pages = finished.values().flatten().flat_map(|run| &run.pages);
        let kept: HashSet<u64> = pages.map(|entry| entry.page.id).collect();
        // So far the dead pages are those of writers that did not finish.
        let mut dead: Vec<u64> =
            self.staging.ids_since(&self.manifest).filter(|id| !kept.contains(id)).collect();

        let mut manifest = self.manifest.clone();
        for layers in manifest.spaces.values_mut() {
            compact(layers, &self.snapshot, &self.staging, &mut dead)?;
        }
        for (space, runs) in finished {
            for runs in stack(runs) {
                let layer = Arc::new(Layer::build(runs, &self.staging)?);
                manifest.spaces.entry(space).or_default().push(layer);
            }
        }
        manifest.next_page_id = self.staging.ids_since(&self.manifest).end;
        self.snapshot = self.staging.commit(&manifest, &dead)?;
        self.manifest = manifest;
        Ok(())
    }

    fn rollback(&mut self) -> Result<(), Fault> {
        self.claims = Claims::default();
        lock(&self.finished).clear();
        self.staging.discard(&self.manifest)
    }
}

/// Drops what holds a database. Closing only spares the next open a recovery, so it may fail.
fn close<T>(holder: T) {
    let _ = guarded(|| {
        drop(holder);
        Ok(())
    });
}

impl Drop for DiskStore {
    fn drop(&mut self) {
        close(self.parts.take());
    }
}

impl fmt::Debug for DiskStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DiskStore").field("path", &self.path).finish_non_exhaustive()
    }
}

impl StateStore for DiskStore {
    fn reader(&self, space: Space) -> Result<impl StateReader, StateError> {
        let Parts { snapshot, manifest, .. } = self.parts();
        let layers = manifest.spaces.get(&space).map_or(&[][..], Vec::as_slice);
        let merge = self.report(Merge::new(snapshot, layers))?;
        Ok(Reader { store: self, layers, merge, last_get: Vec::new(), has_moved: false })
    }

    fn writer(&self, space: Space) -> impl StateWriter {
        Writer { store: self, space, run: RunWriter::new(&self.parts().staging) }
    }

    fn commit(&mut self) -> Result<(), StateError> {
        let result = self.parts.as_mut().map_or(Ok(()), Parts::commit);
        self.report(result)
    }

    fn rollback(&mut self) -> Result<(), StateError> {
        let result = self.parts.as_mut().map_or(Ok(()), Parts::rollback);
        self.report(result)
    }

    fn claims(&self) -> Option<&Claims> {
        Some(&self.parts().claims)
    }
}

struct Reader<'a> {
    store: &'a DiskStore,
    layers: &'a [Arc<Layer>],
    merge: Merge<'a>,
    /// The key of the last `get`, and whether a `seek` or an `advance` has come since.
    last_get: Vec<u8>,
    has_moved: bool,
}

impl Reader<'_> {
    #[inline]
    fn may_have_passed(&self, key: &[u8]) -> bool {
        if self.has_moved {
            self.entry().is_none_or(|(at, _)| key < at)
        } else {
            key < &self.last_get[..]
        }
    }

    #[cold]
    fn start_over(&mut self) -> Result<(), StateError> {
        self.merge = self.store.report(Merge::new(&self.store.parts().snapshot, self.layers))?;
        Ok(())
    }

    fn skip_tombstones(&mut self) -> Result<(), StateError> {
        while let Some((_, None)) = self.merge.entry() {
            self.store.report(self.merge.advance())?;
        }
        Ok(())
    }
}

impl StateReader for Reader<'_> {
    fn seek(&mut self, key: &[u8]) -> Result<(), StateError> {
        self.has_moved = true;
        self.store.report(self.merge.seek(key))?;
        self.skip_tombstones()
    }

    #[inline]
    fn entry(&self) -> Option<(&[u8], &[u8])> {
        self.merge.entry().and_then(|(key, value)| Some((key, value?)))
    }

    fn advance(&mut self) -> Result<(), StateError> {
        self.has_moved = true;
        self.store.report(self.merge.advance())?;
        self.skip_tombstones()
    }

    fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, StateError> {
        if self.may_have_passed(key) {
            self.start_over()?;
        }
        self.seek(key)?;
        key.clone_into(&mut self.last_get);
        self.has_moved = false;
        Ok(self.entry().and_then(|(found, value)| (found == key).then_some(value)))
    }
}

struct Writer<'a> {
    store: &'a DiskStore,
    space: Space,
    run: RunWriter<'a>,
}

impl Writer<'_> {
    fn push(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), StateError> {
        if !self.run.accepts(key) {
            return Err(StateError::OutOfOrder);
        }
        self.store.report(self.run.push(key, value))
    }
}

impl StateWriter for Writer<'_> {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<(), StateError> {
        self.push(key, Some(value))
    }

    fn delete(&mut self, key: &[u8]) -> Result<(), StateError> {
        self.push(key, None)
    }

    fn finish(self) -> Result<(), StateError> {
        if let Some(run) = self.store.report(self.run.finish())? {
            lock(&self.store.parts().finished).entry(self.space).or_default().push(run);
        }
        Ok(())
    }
}
