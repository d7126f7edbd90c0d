//! The contract between delivery and a destination.

use std::fmt;

use async_trait::async_trait;

use crate::{Ack, ReloadToken, SinkError, Snapshot, Table, Token, Window};

/// A place that keeps tables equal to their source. [`Delivery`](crate::Delivery) drives it.
///
/// The destination records which snapshot each table holds, so correctness never depends on it
/// remembering a request. A sink that is not atomic also records which window it has begun.
///
/// Implement it with the `async-trait` crate. Reading a window blocks, so a sink with real work
/// to do reads it off the runtime's threads.
///
/// ```
/// use std::sync::Mutex;
/// use table_sink::{Ack, Held, Loaded, ReloadToken, SinkError, Table, TableSink, Token, Window};
///
/// /// Knows how many rows the latest window of one table upserted.
/// struct Gauge(Mutex<(Held, u64)>);
///
/// impl Gauge {
///     fn measure(&self, window: &Window) -> Result<Loaded, SinkError> {
///         let mut loaded = Loaded::default();
///         for batch in (0..window.shards()).flat_map(|shard| window.upserts(shard)) {
///             loaded.rows_loaded += batch?.num_rows() as u64;
///         }
///         window.wait_until_durable()?;
///         *self.0.lock().unwrap() = (Held::Snapshot(window.to()), loaded.rows_loaded);
///         Ok(loaded)
///     }
/// }
///
/// #[async_trait::async_trait]
/// impl TableSink for Gauge {
///     fn destination(&self) -> &str {
///         "gauge"
///     }
///
///     async fn probe(&self, _: &Table) -> Result<Held, SinkError> {
///         Ok(self.0.lock().unwrap().0)
///     }
///
///     async fn apply(&self, window: &Window, token: Token) -> Result<Ack, SinkError> {
///         Ok(token.acknowledge(self.measure(window)?))
///     }
///
///     async fn replace(&self, window: &Window, token: ReloadToken) -> Result<Ack, SinkError> {
///         Ok(token.acknowledge(self.measure(window)?))
///     }
/// }
/// ```
#[async_trait]
pub trait TableSink: Send + Sync {
    /// The name under which this destination's cursors are kept.
    ///
    /// It is saved and printed, so it holds no password, and it stays the same for the life of
    /// the destination.
    fn destination(&self) -> &str;

    /// Says what the destination holds of `table`, and refuses one that could not take its rows.
    ///
    /// A table that lacks only [added columns](Table::with_added_columns) fits: a load adds them.
    async fn probe(&self, table: &Table) -> Result<Held, SinkError>;

    /// Takes the table from any snapshot in `from..=to` to `to`, durably, creating it if need be.
    ///
    /// A window from [`Snapshot::ORIGIN`] is the whole table, so rows that it lacks go.
    /// Applying a window again changes nothing. Nothing becomes visible before
    /// [`Window::wait_until_durable`] has returned.
    async fn apply(&self, window: &Window, token: Token) -> Result<Ack, SinkError>;

    /// Makes the window's upserts the whole table, whatever it held.
    async fn replace(&self, window: &Window, token: ReloadToken) -> Result<Ack, SinkError>;
}

/// What a destination says it holds of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Held {
    /// No table, or one without rows or a record of a snapshot.
    Nothing,
    /// This snapshot.
    Snapshot(Snapshot),
    /// One snapshot, and perhaps part of a window that leads to another.
    Between {
        /// The last snapshot that was loaded whole.
        from: Snapshot,
        /// The latest of which it may hold rows. The next window must end there or after it.
        to: Snapshot,
    },
    /// Rows without a record of a snapshot: someone else's.
    Unknown,
}

impl Held {
    /// The earliest and the latest snapshot that the rows may come from, unless that is unknown.
    pub fn bounds(self) -> Option<[Snapshot; 2]> {
        match self {
            Self::Nothing => Some([Snapshot::ORIGIN; 2]),
            Self::Snapshot(snapshot) => Some([snapshot; 2]),
            Self::Between { from, to } => Some([from, to]),
            Self::Unknown => None,
        }
    }

    /// Whether all that is held comes from the window's snapshots or those between them, so that
    /// [applying](TableSink::apply) it is safe.
    pub fn is_within(self, window: &Window) -> bool {
        self.bounds().is_some_and(|[earliest, latest]| {
            window.from().may_lead_to(earliest) && latest.may_lead_to(window.to())
        })
    }
}

impl fmt::Display for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("nothing"),
            Self::Snapshot(snapshot) => snapshot.fmt(f),
            Self::Between { from, to } => write!(f, "{from} and part of {to}"),
            Self::Unknown => f.write_str("rows of unknown origin"),
        }
    }
}
