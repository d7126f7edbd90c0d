//! Tells a silent server from one that is busy with our statement.
//!
//! Time is counted in short sleeps, so a stretch in which the caller kept the runtime from running
//! counts as one of them, however long it was.

use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use tokio::time::sleep;
use tokio_postgres::error::SqlState;

use super::dial::Endpoint;
use super::failure::Failure;
use super::settings::Settings;
use super::wire::Traffic;

const STEPS: u32 = 16;

/// Runs `work`, and gives up on it once the limit has passed.
pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::select! {
        biased;
        outcome = work => outcome,
        _ = lasts(limit, || true) => Err(Failure::Silent(limit)),
    }
}

/// Whether `condition` holds all through `time`.
async fn lasts(time: Duration, condition: impl Fn() -> bool) -> bool {
    for _ in 0..STEPS {
        sleep(time / STEPS).await;
        if !condition() {
            return false;
        }
    }
    true
}

/// Watches one connection.
pub(super) struct Watch<'a> {
    pub(super) settings: &'a Settings,
    pub(super) endpoint: Endpoint,
    /// The id of the server process that has the current transaction.
    pub(super) process: &'a AtomicI32,
    pub(super) traffic: Traffic,
    pub(super) limit: Duration,
}

impl Watch<'_> {
    /// Returns once the server has sent and read nothing for the limit, and was not seen working.
    pub(super) async fn until_silent(&self) -> Failure {
        let half = self.limit / 2;
        loop {
            let start = self.traffic.awaited();
            let stalled = || start.is_some() && self.traffic.awaited() == start;
            if !lasts(half, stalled).await {
                continue;
            }
            let mut blockers = None;
            let silent = tokio::select! {
                biased;
                () = self.until_seen_working(&mut blockers) => false,
                silent = lasts(half, stalled) => silent,
            };
            match blockers {
                _ if !silent => {}
                Some(blockers) => return Failure::Locked { limit: self.limit, blockers },
                None => return Failure::Silent(self.limit),
            }
        }
    }

    async fn until_seen_working(&self, blockers: &mut Option<String>) {
        loop {
            match self.observe(blockers).await {
                Ok(()) => return,
                // A server with no room for an observer is alive, and that is all we can learn.
                Err(failure) if failure.code() == Some(&SqlState::TOO_MANY_CONNECTIONS) => return,
                Err(_) => sleep(self.limit / STEPS).await,
            }
        }
    }

    /// Looks at our process through a second connection until it is at work.
    async fn observe(&self, blockers: &mut Option<String>) -> Result<(), Failure> {
        let query = format!(
            "SELECT wait_event_type, array_to_string(pg_blocking_pids(pid), ', ') \
             FROM pg_stat_activity WHERE pid = {} AND pid <> pg_backend_pid()",
            self.process.load(Ordering::Relaxed)
        );
        let mut observer = self.endpoint.log_in(self.settings).await?;
        loop {
            *blockers = match observer.ask(&query).await?.as_deref() {
                Some([wait, processes]) if wait == "Lock" => Some(processes.clone()),
                Some([wait, _]) if wait != "Client" => return Ok(()),
                _ => None,
            };
            sleep(self.limit / STEPS).await;
        }
    }
}
