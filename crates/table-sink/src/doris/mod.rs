//! Tables in Apache Doris, changed by Stream Load.
//!
//! Invariant: no row changes until a visible record says that the table is on its way to the
//! window's end, and a record names a snapshot only once all of its chunks are committed.

mod address;
mod chunks;
mod columns;
mod failure;
mod http;
mod inspect;
mod json;
mod load;
mod query;
mod record;
mod sql;
mod stream_load;

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;

use self::address::Address;
use self::columns::Layout;
use self::failure::{Attempt, Kind};
use self::inspect::Found;
use crate::error::{Result, SinkError};
use crate::threads::{Claims, unblocked};
use crate::{Ack, Held, ReloadToken, Table, TableSink, Token, Window};

/// Keeps each table as a Unique Key table in a database of Apache Doris.
///
/// Doris commits each chunk apart, so a reader may see part of a window. The
/// [crate's page](crate#the-doris-sink) describes the tables. One process at a time may write one.
///
/// ```
/// use table_sink::{DorisSink, TableSink};
///
/// let sink = DorisSink::from_url("doris://loader:secret@fe/shop?table_prefix=eu_&replicas=1")?;
/// assert_eq!(sink.destination(), "doris://fe:8030/shop?table_prefix=eu_");
/// # Ok::<(), table_sink::SinkError>(())
/// ```
#[derive(Clone)]
pub struct DorisSink {
    address: Address,
    destination: String,
    silence_limit: Duration,
    back_off: Duration,
    chunk_bytes: usize,
    agent: Arc<OnceLock<ureq::Agent>>,
    /// Tables being loaded.
    in_use: Claims,
}

impl DorisSink {
    /// Reads `doris://user:password@front-end:8030/database?option=value&...` without connecting.
    ///
    /// The user defaults to `root`, the password to `DORIS_PASSWORD`, and the front end's HTTP
    /// port to 8030. The options are `table_prefix`, `replicas` (of the tables that the sink
    /// creates), `tls=true` and `back_end` (a URL that takes the loads). No error quotes the URL.
    pub fn from_url(url: &str) -> Result<Self, SinkError> {
        let address = Address::parse(url, std::env::var("DORIS_PASSWORD").ok()).map_err(|why| {
            SinkError::destination_failed(format!(
                "cannot use the Doris URL: {why}; write it as doris://user@host:8030/database"
            ))
        })?;
        Ok(Self {
            destination: address.destination(),
            address,
            silence_limit: Duration::from_secs(60),
            back_off: Duration::from_millis(150),
            chunk_bytes: 16 << 20,
            agent: Arc::default(),
            in_use: Claims::default(),
        })
    }

    /// Gives up on a server that neither reads nor answers for this long, and on a load that
    /// stays open or invisible for this long. Default: 60 s.
    #[must_use]
    pub fn with_silence_limit(self, limit: Duration) -> Self {
        Self { silence_limit: limit, agent: Arc::default(), ..self }
    }

    /// Sets the pause after the first of a request's five attempts. Later pauses double, up to
    /// 2 s. Default: 150 ms.
    #[must_use]
    pub fn with_back_off(self, first_pause: Duration) -> Self {
        Self { back_off: first_pause.max(Duration::from_millis(1)), ..self }
    }

    /// Ends each Stream Load with the row that takes it to this size. A table being loaded keeps
    /// one in memory. Default: 16 MiB.
    #[must_use]
    pub fn with_chunk_bytes(self, bytes: usize) -> Self {
        Self { chunk_bytes: bytes.max(1), ..self }
    }

    fn agent(&self) -> &ureq::Agent {
        self.agent.get_or_init(|| http::agent(self))
    }
}

#[async_trait]
impl TableSink for DorisSink {
    fn destination(&self) -> &str {
        &self.destination
    }

    async fn probe(&self, table: &Table) -> Result<Held> {
        let (sink, table) = (self.clone(), table.clone());
        let layout = Layout::of(&sink.address, &table)?;
        unblocked(move || Found::in_doris(&sink, &layout)?.held(&sink, &table)).await
    }

    async fn apply(&self, window: &Window, token: Token) -> Result<Ack> {
        let (sink, window) = (self.clone(), window.clone());
        Ok(token.acknowledge(unblocked(move || load::apply(&sink, &window)).await?))
    }

    async fn replace(&self, window: &Window, token: ReloadToken) -> Result<Ack> {
        let (sink, window) = (self.clone(), window.clone());
        Ok(token.acknowledge(unblocked(move || load::replace(&sink, &window)).await?))
    }
}

impl fmt::Debug for DorisSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DorisSink").field("destination", &self.destination).finish_non_exhaustive()
    }
}

/// A number that no earlier call returned, in any process.
fn nonce() -> Attempt<u128> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| {
        Kind::Permanent.because(format!("the system gives no random numbers: {error}"), "try again")
    })?;
    Ok(u128::from_le_bytes(bytes))
}
