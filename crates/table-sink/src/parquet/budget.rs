//! Shares threads and memory among the tables that one sink loads at once.
//!
//! Half of the memory is for one table's key set at a time, and half is split among the workers.
//! A worker never waits for the key set, so the two cannot deadlock.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::error::Result;
use crate::threads::lock;

const MIN_WORKER_BYTES: usize = 8 << 20;
/// Also bounds what a later run with less memory has to read at once.
const MAX_ROW_GROUP_BYTES: usize = 16 << 20;
/// Below this, footers would take more memory than smaller row groups save.
const MIN_ROW_GROUP_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Budget {
    pub(super) threads: usize,
    pub(super) memory: usize,
    workers: usize,
    idle: Mutex<usize>,
    freed: Condvar,
    key_set: Mutex<()>,
}

/// A permit to keep one thread busy. Dropping it lets another thread work.
pub(super) struct Worker<'a>(&'a Budget);

impl Budget {
    pub(super) fn new(threads: usize, memory: usize) -> Self {
        let workers = threads.min(memory / 2 / MIN_WORKER_BYTES).max(1);
        let (idle, freed, key_set) = (Mutex::new(workers), Condvar::new(), Mutex::new(()));
        Self { threads, memory, workers, idle, freed, key_set }
    }

    /// The decoded size at which a row group ends. A worker holds up to four times this: rows
    /// read, rows filtered, rows set aside and pages encoded.
    pub(super) fn row_group_bytes(&self) -> usize {
        (self.memory / 2 / self.workers / 4).clamp(MIN_ROW_GROUP_BYTES, MAX_ROW_GROUP_BYTES)
    }

    /// Waits for the key set's memory, and says how many bytes it is.
    pub(super) fn key_set(&self) -> (MutexGuard<'_, ()>, usize) {
        (lock(&self.key_set), self.memory / 2)
    }

    pub(super) fn worker(&self) -> Worker<'_> {
        let idle = self.freed.wait_while(lock(&self.idle), |idle| *idle == 0);
        *idle.unwrap_or_else(PoisonError::into_inner) -= 1;
        Worker(self)
    }

    /// Calls `work` with each number below `tasks`, in parallel, until one call fails.
    pub(super) fn run(
        &self,
        tasks: usize,
        work: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<()> {
        let next = AtomicUsize::new(0);
        let drain = || {
            while next.load(Relaxed) < tasks {
                let _worker = self.worker();
                let task = next.fetch_add(1, Relaxed);
                if task < tasks {
                    work(task).inspect_err(|_| next.store(tasks, Relaxed))?;
                }
            }
            Ok(())
        };
        thread::scope(|scope| {
            // If the system refuses a thread, the others do its share.
            let others: Vec<_> = (1..self.workers.min(tasks))
                .filter_map(|_| thread::Builder::new().spawn_scoped(scope, drain).ok())
                .collect();
            let mut outcome = drain();
            for other in others {
                let theirs = other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                outcome = outcome.and(theirs);
            }
            outcome
        })
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        *lock(&self.0.idle) += 1;
        self.0.freed.notify_one();
    }
}
