//! Ties an acknowledgement to the delivery that asked for it.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::Snapshot;

/// What a sink did with a window. A sink starts from the default, and sets what it knows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loaded {
    /// Rows upserted.
    pub rows_loaded: u64,
    /// Rows that a delete removed and no upsert replaced, as far as the destination can tell.
    pub rows_deleted: u64,
    /// Upserts left out because the destination had them from an earlier attempt.
    pub rows_already_seen: u64,
    /// The names under which the destination knows the loads, if it names them.
    pub labels: Vec<String>,
}

#[cfg(any(feature = "doris", feature = "postgres"))]
impl Loaded {
    /// Counts the upserts of a window that the destination already holds. Blocks.
    pub(crate) fn of_replay(window: &crate::Window) -> crate::error::Result<Self> {
        let mut loaded = Self::default();
        for batch in (0..window.shards()).flat_map(|shard| window.upserts(shard)) {
            loaded.rows_already_seen += batch?.num_rows() as u64;
        }
        Ok(loaded)
    }
}

/// The right to acknowledge one window, once.
///
/// ```
/// # use table_sink::{Ack, Loaded, Token};
/// fn finish(token: Token) -> Ack {
///     token.acknowledge(Loaded::default())
/// }
/// ```
///
/// Only delivery makes one:
///
/// ```compile_fail,E0624
/// let token = table_sink::Token::new(table_sink::Snapshot::ORIGIN);
/// ```
///
/// ```compile_fail,E0451
/// let token = table_sink::Token { serial: 0, snapshot: table_sink::Snapshot::ORIGIN };
/// ```
///
/// It cannot be copied, or used twice:
///
/// ```compile_fail,E0599
/// fn copy(token: table_sink::Token) -> table_sink::Token {
///     token.clone()
/// }
/// ```
///
/// ```compile_fail,E0382
/// # use table_sink::{Ack, Loaded, Token};
/// fn twice(token: Token) -> [Ack; 2] {
///     [token.acknowledge(Loaded::default()), token.acknowledge(Loaded::default())]
/// }
/// ```
#[derive(Debug)]
pub struct Token {
    pub(crate) serial: u64,
    snapshot: Snapshot,
}

impl Token {
    pub(crate) fn new(snapshot: Snapshot) -> Self {
        static ISSUED: AtomicU64 = AtomicU64::new(0);
        Self { serial: ISSUED.fetch_add(1, Ordering::Relaxed), snapshot }
    }

    /// States that the destination durably holds the window's last snapshot.
    pub fn acknowledge(self, loaded: Loaded) -> Ack {
        Ack { serial: self.serial, snapshot: self.snapshot, loaded }
    }
}

/// The right to replace a table, which only
/// [`Delivery::reload_table`](crate::Delivery::reload_table) grants.
///
/// An ordinary token does not reach [`TableSink::replace`](crate::TableSink::replace):
///
/// ```compile_fail,E0308
/// # use table_sink::{TableSink, Token, Window};
/// async fn wipe(sink: &dyn TableSink, window: &Window, token: Token) {
///     let _ = sink.replace(window, token).await;
/// }
/// ```
///
/// ```compile_fail,E0423
/// # use table_sink::{ReloadToken, Token};
/// fn promote(token: Token) -> ReloadToken {
///     ReloadToken(token)
/// }
/// ```
#[derive(Debug)]
pub struct ReloadToken(pub(crate) Token);

impl ReloadToken {
    /// States that the destination durably holds the window's rows and no others.
    pub fn acknowledge(self, loaded: Loaded) -> Ack {
        self.0.acknowledge(loaded)
    }
}

/// A sink's confirmation that it holds a snapshot. It is made only by consuming a token:
///
/// ```compile_fail,E0451
/// # use table_sink::{Ack, Loaded, Snapshot};
/// let ack = Ack { serial: 0, snapshot: Snapshot::ORIGIN, loaded: Loaded::default() };
/// ```
#[derive(Debug)]
pub struct Ack {
    pub(crate) serial: u64,
    snapshot: Snapshot,
    loaded: Loaded,
}

impl Ack {
    /// The snapshot that the destination holds.
    pub fn snapshot(&self) -> Snapshot {
        self.snapshot
    }

    /// Counts and labels.
    pub fn loaded(&self) -> &Loaded {
        &self.loaded
    }
}
