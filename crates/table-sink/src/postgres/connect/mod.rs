//! From a URL to a connection that does not wait for ever.

mod dial;
mod failure;
mod password_file;
mod settings;
mod silence;
#[cfg(test)]
mod tests;
mod tls;
mod url;
mod verifier;
mod wire;

use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio_postgres::{Client, SimpleQueryMessage};

use self::dial::{HangUp, Session};
use self::failure::Failure;
pub(crate) use self::failure::printable;
use self::settings::{Environment, Settings};
use self::silence::Watch;
use crate::SinkError;
use crate::threads::lock;

/// A database, and the place in it where the tables go.
#[derive(Clone)]
pub(crate) struct Target(Arc<Shared>);

struct Shared {
    name: String,
    settings: Settings,
    /// Why a connection last ended. Its pending calls learn only that it is closed.
    last_loss: Mutex<Option<Failure>>,
}

impl Target {
    /// Reads `url` and the `PG*` variables. It connects to nothing.
    pub(crate) fn parse(url: &str) -> Result<Self, SinkError> {
        Self::parse_in(url, &|name| std::env::var(name).ok())
    }

    fn parse_in(url: &str, environment: Environment<'_>) -> Result<Self, SinkError> {
        let settings = Settings::read(url, environment).map_err(|problem| {
            SinkError::destination_failed(format!("cannot use the PostgreSQL settings: {problem}"))
        })?;
        Ok(Self(Arc::new(Shared { name: settings.name(), settings, last_loss: Mutex::default() })))
    }

    /// A URL without the password, the same however the place was spelled.
    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn schema(&self) -> Option<&str> {
        self.0.settings.schema.as_deref()
    }

    pub(crate) fn table_prefix(&self) -> &str {
        &self.0.settings.table_prefix
    }

    /// Opens a connection whose calls fail once the server has been silent for the limit.
    pub(crate) async fn connect(&self, silence_limit: Duration) -> Result<Connection, SinkError> {
        let (Session { client, mut driver, traffic, hang_up }, endpoint) =
            dial::first_available(&self.0.settings, silence_limit).await.map_err(|problem| {
                error(&format!("cannot connect to {}: {problem}", self.name()))
            })?;
        *self.last_loss() = None;
        let process = Arc::<AtomicI32>::default();
        let (target, watched) = (self.clone(), Arc::clone(&process));
        let task = tokio::spawn(async move {
            let (settings, process) = (&target.0.settings, &*watched);
            let watch = Watch { settings, endpoint, process, traffic, limit: silence_limit };
            let loss = tokio::select! {
                biased;
                ended = &mut driver => ended.err().map(Failure::from),
                silence = watch.until_silent() => Some(silence),
            };
            if loss.is_some() {
                *target.last_loss() = loss;
            }
            // Only now may the pending calls fail, and look for the reason.
            drop(driver);
        });
        Ok(Connection { client, process, silence_limit, task, _hang_up: hang_up })
    }

    /// The error for a failed call. `action` completes "cannot ...".
    pub(crate) fn failed(&self, action: &str, cause: tokio_postgres::Error) -> SinkError {
        let problem = match &*self.last_loss() {
            Some(loss) if cause.is_closed() => loss.to_string(),
            _ => Failure::from(cause).to_string(),
        };
        error(&format!("cannot {action} in {}: {problem}", self.name()))
    }

    fn last_loss(&self) -> MutexGuard<'_, Option<Failure>> {
        lock(&self.0.last_loss)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Target").field(&self.name()).finish()
    }
}

fn error(message: &str) -> SinkError {
    SinkError::destination_failed(printable(message))
}

/// A client and the task that drives it. Dropping it rolls back what is not committed.
pub(crate) struct Connection {
    client: Client,
    process: Arc<AtomicI32>,
    silence_limit: Duration,
    task: JoinHandle<()>,
    _hang_up: HangUp,
}

impl Connection {
    /// Begins a transaction that may take any time, and whose commit is on disk once acknowledged.
    ///
    /// A pooler lends a server process for one transaction, so its id is asked for each time, and
    /// no setting outlasts it.
    pub(crate) async fn begin(&self, isolation: &str) -> Result<(), tokio_postgres::Error> {
        // A process that waits for a lock does not notice that we left, and would hold up others.
        let lock_timeout = (self.silence_limit.as_millis() * 2).clamp(1, i32::MAX as u128);
        let statements = format!(
            "BEGIN ISOLATION LEVEL {isolation};
             SET LOCAL statement_timeout = 0;
             SELECT pg_backend_pid(),
                 CASE WHEN current_setting('transaction_timeout', true) <> '0'
                     THEN set_config('transaction_timeout', '0', true) END,
                 CASE WHEN current_setting('lock_timeout') = '0'
                     THEN set_config('lock_timeout', '{lock_timeout}', true) END,
                 CASE WHEN current_setting('synchronous_commit') = 'off'
                     THEN set_config('synchronous_commit', 'local', true) END"
        );
        self.process.store(0, Ordering::Relaxed);
        let process = self.simple_query(&statements).await?.iter().find_map(|message| {
            let SimpleQueryMessage::Row(row) = message else { return None };
            row.try_get(0).ok()??.parse().ok()
        });
        self.process.store(process.unwrap_or(0), Ordering::Relaxed);
        Ok(())
    }
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}
