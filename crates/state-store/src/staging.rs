//! Carries pages from many writers into redb's single write transaction.

use std::mem;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use redb::backends::FileBackend;
use redb::{Database, WriteTransaction};
use sessionize_core::parallel::lock;

use crate::backend;
use crate::error::{Fault, guarded};
use crate::manifest::Manifest;
use crate::page::{PageRef, checksum};
use crate::snapshot::{MANIFEST, PAGES, SEAL_ID, Snapshot, seal};

/// A writer that finds more than this queued waits for the disk.
const QUEUE_BYTES: usize = 2 << 20;

/// How far the store has gone toward writing its file.
pub(crate) enum Access {
    ReadOnly,
    /// Opening and closing redb for writing takes five syncs, so it waits for the first page.
    Locked(FileBackend),
    Open(Database),
}

struct Sink {
    transaction: Option<WriteTransaction>,
    access: Access,
    /// A failure may have lost any writer's pages, so nothing is written after one.
    failure: Option<Fault>,
}

impl Sink {
    fn attempt<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        step(self).inspect_err(|failure| self.failure = Some(failure.clone()))
    }

    fn database(&mut self) -> Result<&Database, Fault> {
        self.access = match mem::replace(&mut self.access, Access::ReadOnly) {
            Access::Locked(file) => Access::Open(backend::writable(file)?),
            other => other,
        };
        match &self.access {
            Access::Open(database) => Ok(database),
            _ => Err(Fault::ReadOnly),
        }
    }

    fn take_transaction(&mut self) -> Result<WriteTransaction, Fault> {
        if let Some(transaction) = self.transaction.take() {
            return Ok(transaction);
        }
        let database = self.database()?;
        guarded(|| Ok(database.begin_write()?))
    }

    fn insert(&mut self, pages: Vec<(u64, Vec<u8>)>) -> Result<(), Fault> {
        let transaction = self.take_transaction()?;
        let transaction = self.transaction.insert(transaction);
        guarded(|| {
            let mut table = transaction.open_table(PAGES)?;
            for (id, page) in pages {
                table.insert(id, &page[..])?;
            }
            Ok(())
        })
    }
}

/// The pages of the next commit.
pub(crate) struct Staging {
    next_id: AtomicU64,
    queue: Mutex<Vec<(u64, Vec<u8>)>>,
    sink: Mutex<Sink>,
}

impl Staging {
    pub(crate) fn new(access: Access, next_id: u64) -> Self {
        let sink = Sink { transaction: None, access, failure: None };
        Self { next_id: next_id.into(), queue: Mutex::default(), sink: sink.into() }
    }

    /// The ids handed out since `manifest` was committed.
    pub(crate) fn ids_since(&self, manifest: &Manifest) -> Range<u64> {
        manifest.next_page_id..self.next_id.load(Relaxed)
    }

    /// Why nothing more can be written, if so. It waits for a write that is failing just now.
    pub(crate) fn failure(&self) -> Option<Fault> {
        lock(&self.sink).failure.clone()
    }

    /// Fails unless the store holds its file's write lock.
    pub(crate) fn check_writable(&self) -> Result<(), Fault> {
        let sink = lock(&self.sink);
        match sink.access {
            Access::ReadOnly => Err(sink.failure.clone().unwrap_or(Fault::ReadOnly)),
            Access::Locked(_) | Access::Open(_) => Ok(()),
        }
    }

    /// Queues a page, and drains the queue unless another thread is doing so.
    pub(crate) fn add_page(&self, page: Vec<u8>) -> Result<PageRef, Fault> {
        let checksum = checksum(&page);
        let mut queue = lock(&self.queue);
        // Ids are drawn under the lock so that redb sees them ascend, and only ever appends.
        let id = self.next_id.fetch_add(1, Relaxed);
        queue.push((id, page));
        let is_full = queue.iter().map(|(_, page)| page.capacity()).sum::<usize>() > QUEUE_BYTES;
        drop(queue);

        let sink = if is_full { Some(lock(&self.sink)) } else { self.sink.try_lock().ok() };
        if let Some(mut sink) = sink {
            self.drain(&mut sink)?;
        }
        Ok(PageRef { id, checksum })
    }

    fn drain(&self, sink: &mut Sink) -> Result<(), Fault> {
        let pages = mem::take(&mut *lock(&self.queue));
        sink.attempt(|sink| sink.insert(pages))
    }

    /// Makes the staged pages, the removal of `dead` ones and `manifest` durable in one step.
    pub(crate) fn commit(&self, manifest: &Manifest, dead: &[u64]) -> Result<Snapshot, Fault> {
        let mut sink = lock(&self.sink);
        self.drain(&mut sink)?;
        sink.attempt(|sink| {
            let mut transaction = sink.take_transaction()?;
            let record = manifest.encode();
            guarded(|| {
                let mut pages = transaction.open_table(PAGES)?;
                for id in dead {
                    pages.remove(id)?;
                }
                pages.insert(SEAL_ID, &seal(&record)[..])?;
                drop(pages);
                transaction.open_table(MANIFEST)?.insert((), &record[..])?;
                transaction.set_quick_repair(true);
                Ok(transaction.commit()?)
            })?;
            Snapshot::latest(sink.database()?)
        })
    }

    /// Forgets the pages staged since `manifest` was committed.
    pub(crate) fn discard(&self, manifest: &Manifest) -> Result<(), Fault> {
        lock(&self.queue).clear();
        self.next_id.store(manifest.next_page_id, Relaxed);
        let mut sink = lock(&self.sink);
        let Some(transaction) = sink.transaction.take() else { return Ok(()) };
        let aborted = guarded(|| Ok(transaction.abort()?));
        sink.attempt(|_| aborted)
    }
}
