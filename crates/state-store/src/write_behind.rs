//! Storage that syncs a large commit while it is still being staged, so that neither the writers
//! nor the commit wait long for the disk.

use std::ops::Bound;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use redb::StorageBackend;
use sessionize_core::parallel::lock;

use crate::backend::Outcome;
use crate::written::Written;

const BYTES_BETWEEN_SYNCS: usize = 8 << 20;

#[derive(Debug)]
pub(crate) struct WriteBehind<B> {
    storage: Arc<B>,
    progress: Mutex<Progress>,
}

#[derive(Debug, Default)]
struct Progress {
    unsynced_bytes: usize,
    syncing: Option<JoinHandle<Outcome<()>>>,
    /// Whether the last call made the file longer.
    has_just_grown: bool,
    is_length_unsynced: bool,
    written: Written,
}

impl Progress {
    /// The system reports a failed sync only once, so this one's outcome must not be dropped.
    fn finish_syncing(&mut self) -> Outcome<()> {
        let finish = |thread: JoinHandle<_>| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        self.syncing.take().map_or(Ok(()), finish)
    }

    fn sync(&mut self, storage: &impl StorageBackend) -> Outcome<()> {
        self.finish_syncing()?;
        storage.sync_data()?;
        (self.unsynced_bytes, self.is_length_unsynced) = (0, false);
        Ok(())
    }
}

impl<B> WriteBehind<B> {
    pub(crate) fn new(storage: B) -> Self {
        Self { storage: Arc::new(storage), progress: Mutex::default() }
    }
}

impl<B: StorageBackend> StorageBackend for WriteBehind<B> {
    fn set_len(&self, len: u64) -> Outcome<()> {
        let mut progress = lock(&self.progress);
        progress.has_just_grown = len > self.storage.len()?;
        if !progress.has_just_grown {
            progress.written.forget();
        }
        self.storage.set_len(len)
    }

    /// redb syncs as soon as the file has grown, only so that the header never names a length that
    /// a power cut could take back. That can wait until the header is written.
    fn sync_data(&self) -> Outcome<()> {
        let mut progress = lock(&self.progress);
        if std::mem::take(&mut progress.has_just_grown) {
            progress.is_length_unsynced = true;
            return Ok(());
        }
        progress.written.forget();
        progress.sync(&*self.storage)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Outcome<()> {
        let mut progress = lock(&self.progress);
        progress.has_just_grown = false;
        if offset == 0 && progress.is_length_unsynced {
            progress.sync(&*self.storage)?;
        }
        if progress.written.repeats(offset, data) {
            return Ok(());
        }
        self.storage.write(offset, data).inspect_err(|_| progress.written.forget())?;
        progress.unsynced_bytes += data.len();
        if progress.unsynced_bytes >= BYTES_BETWEEN_SYNCS
            && progress.syncing.as_ref().is_none_or(JoinHandle::is_finished)
        {
            progress.finish_syncing()?;
            let storage = Arc::clone(&self.storage);
            // Without a thread, the commit's own sync does the work.
            progress.syncing = thread::Builder::new().spawn(move || storage.sync_data()).ok();
            progress.unsynced_bytes = 0;
        }
        Ok(())
    }

    fn close(&self) -> Outcome<()> {
        lock(&self.progress).finish_syncing().and(self.storage.close())
    }

    fn len(&self) -> Outcome<u64> {
        self.storage.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
        self.storage.read(offset, out)
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.storage.try_lock_range(start, end)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.storage.try_lock_shared_range(start, end)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.storage.lock_range(start, end)
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.storage.lock_shared_range(start, end)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.storage.unlock_range(start, end)
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.storage.query_lock_range(start, end)
    }
}
