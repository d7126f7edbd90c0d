//! Scoped threads that stop at the first error.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{io, panic, thread};

/// The system refused to start another thread.
#[derive(Debug, thiserror::Error)]
#[error("cannot start a thread: {0}")]
pub struct SpawnError(io::Error);

/// Locks even after a panic elsewhere, which is on its way up already.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits for a thread, and passes its panic on.
pub fn join<T>(handle: thread::ScopedJoinHandle<'_, T>) -> T {
    handle.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
}

/// Runs `work` on one thread per worker, and returns the results in the workers' order.
pub fn each<W: Send, T: Send, E: From<SpawnError> + Send>(
    workers: impl IntoIterator<Item = W>,
    work: impl Fn(W) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    thread::scope(|scope| {
        let spawn = |worker| thread::Builder::new().spawn_scoped(scope, || work(worker));
        let threads: Result<Vec<_>, _> = workers.into_iter().map(spawn).collect();
        threads.map_err(SpawnError)?.into_iter().map(join).collect()
    })
}

/// Shares `items` among the workers, and returns the results in the items' order.
///
/// # Panics
///
/// If there are items but no workers.
pub fn map<W: Send, I: Send, T: Send, E: From<SpawnError> + Send>(
    workers: &mut [W],
    items: Vec<I>,
    work: impl Fn(&mut W, I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    assert!(items.is_empty() || !workers.is_empty(), "items need a worker");
    let needed = items.len();
    let queue = Mutex::new(Some(items.into_iter().enumerate()));
    let next = || lock(&queue).as_mut()?.next();
    let done = each(workers.iter_mut().take(needed), |worker| {
        let mut done = Vec::new();
        while let Some((place, item)) = next() {
            done.push((place, work(worker, item).inspect_err(|_| *lock(&queue) = None)?));
        }
        Ok::<_, E>(done)
    })?;
    let mut done: Vec<_> = done.into_iter().flatten().collect();
    done.sort_unstable_by_key(|(place, _)| *place);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}
