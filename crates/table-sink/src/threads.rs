//! Work on other threads: blocking calls under an async caller, locks that survive a panic, and
//! claims that keep two loads of one table from overlapping.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::error::{Result, SinkError};

/// Runs `work` off the async runtime's threads. A panic in it becomes an error.
pub(crate) async fn unblocked<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(SinkError::destination_failed)?
}

/// Locks a mutex whose contents stay valid, or are thrown away, if a holder panics.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The paths that this process is working on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Claims(Arc<Mutex<HashSet<PathBuf>>>);

/// Gives its path back when dropped.
#[derive(Debug)]
pub(crate) struct Claim {
    claims: Claims,
    path: PathBuf,
}

impl Claims {
    pub(crate) fn claim(&self, path: &Path) -> Option<Claim> {
        let free = lock(&self.0).insert(path.to_owned());
        free.then(|| Claim { claims: self.clone(), path: path.to_owned() })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        lock(&self.claims.0).remove(&self.path);
    }
}
