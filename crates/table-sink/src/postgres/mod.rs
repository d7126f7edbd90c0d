//! Tables in a PostgreSQL database.
//!
//! Invariant: a table's rows and the record of its snapshot change in one transaction, which holds
//! the lock on that record from before it looks at either.

mod catalog;
mod connect;
mod copy;
mod key;
mod layout;
mod load;
mod records;
mod session;
mod values;

use std::time::Duration;

use async_trait::async_trait;

use self::connect::Target;
use self::layout::Layout;
use self::load::Mode;
use self::session::{Purpose, Session};
use crate::error::Result;
use crate::threads::unblocked;
use crate::{Ack, Held, Loaded, ReloadToken, Table, TableSink, Token, Window};

const DEFAULT_SILENCE_LIMIT: Duration = Duration::from_secs(60);

/// Keeps tables in a PostgreSQL database, a transaction per window.
///
/// Every call makes its own connection, so different tables load at once. It needs a Tokio runtime
/// with I/O and timers. The [crate's page](crate#the-postgresql-sink) describes the tables.
#[derive(Clone, Debug)]
pub struct PostgresSink {
    target: Target,
    silence_limit: Duration,
}

impl PostgresSink {
    /// Reads a `postgres://` URL and the `PG*` variables. It does not connect.
    pub fn from_url(url: &str) -> Result<Self> {
        Ok(Self { target: Target::parse(url)?, silence_limit: DEFAULT_SILENCE_LIMIT })
    }

    /// Gives up on a server that has been silent for this long. Default: 60 s.
    #[must_use]
    pub fn with_silence_limit(self, silence_limit: Duration) -> Self {
        Self { silence_limit, ..self }
    }

    async fn load(&self, window: &Window, mode: Mode) -> Result<Loaded> {
        let layout = Layout::new(window.table(), self.target.table_prefix())?;
        let checked = window.clone();
        unblocked(move || checked.check_unique_keys()).await?;
        let connection = self.target.connect(self.silence_limit).await?;
        let session = Session::open(&connection, &self.target, &layout, Purpose::Load).await?;
        load::run(&session, window, mode).await
    }
}

#[async_trait]
impl TableSink for PostgresSink {
    fn destination(&self) -> &str {
        self.target.name()
    }

    async fn probe(&self, table: &Table) -> Result<Held> {
        let layout = Layout::new(table, self.target.table_prefix())?;
        let connection = self.target.connect(self.silence_limit).await?;
        let session = Session::open(&connection, &self.target, &layout, Purpose::Probe).await?;
        let held = match catalog::inspect(&session).await?.unless_misfit(&session)? {
            Some(_) => records::held(&session).await?,
            None => Held::Nothing,
        };
        session.run("COMMIT").await?;
        Ok(held)
    }

    async fn apply(&self, window: &Window, token: Token) -> Result<Ack> {
        Ok(token.acknowledge(self.load(window, Mode::Apply).await?))
    }

    async fn replace(&self, window: &Window, token: ReloadToken) -> Result<Ack> {
        Ok(token.acknowledge(self.load(window, Mode::Replace).await?))
    }
}
