//! Hands windows to sinks and moves cursors.
//!
//! Invariant: a cursor is written only from an acknowledgement, so it is never ahead of what its
//! destination once held.

use std::path::{Path, PathBuf};

use crate::error::{Result, SinkError};
use crate::threads::{Claim, Claims, unblocked};
use crate::{Ack, Cursor, Held, ReloadToken, Snapshot, Table, TableSink, Token, Window, disk};

/// Delivers windows, and keeps a durable cursor per destination and table.
///
/// Its async methods need a Tokio runtime of any flavour. Different tables and destinations can
/// be delivered at once. One process at a time may deliver from a cursor directory.
#[derive(Debug)]
pub struct Delivery {
    dir: PathBuf,
    under_way: Claims,
}

impl Delivery {
    /// Keeps cursors in `cursor_dir`, which is created if missing and may be moved or copied.
    pub fn open(cursor_dir: &Path) -> Result<Self> {
        disk::create_inner_dir(cursor_dir)?;
        Ok(Self { dir: cursor_dir.to_owned(), under_way: Claims::default() })
    }

    /// The last snapshot of `table` that `destination` acknowledged, or [`Snapshot::ORIGIN`].
    pub fn cursor(&self, destination: &str, table: &str) -> Result<Snapshot> {
        let cursor = Cursor::read(&Cursor::path(&self.dir, destination, table))?;
        Ok(cursor.map_or(Snapshot::ORIGIN, |cursor| cursor.snapshot))
    }

    /// Gives a table that has no cursor one at the origin, so that [`cursors`](Self::cursors) lists a
    /// destination that has yet to acknowledge anything.
    pub fn expect(&self, destination: &str, table: &str) -> Result<()> {
        let path = Cursor::path(&self.dir, destination, table);
        // A delivery that is under way will write the cursor itself.
        let Some(_claim) = self.under_way.claim(&path) else { return Ok(()) };
        if Cursor::read(&path)?.is_some() {
            return Ok(());
        }
        let (destination, table) = (destination.to_owned(), table.to_owned());
        Cursor { destination, table, snapshot: Snapshot::ORIGIN }.write(&self.dir)
    }

    /// Every cursor, by destination and then table.
    pub fn cursors(&self) -> Result<Vec<Cursor>> {
        Cursor::read_all(&self.dir)
    }

    /// Probes the sink, and returns the snapshot that the next window must start from: the
    /// cursor, which is [`Snapshot::ORIGIN`] before the first delivery.
    ///
    /// A destination that is behind its cursor or beside it has [diverged](SinkError::Diverged).
    /// So has one whose table was dropped or emptied, as changes alone cannot fill it again: give
    /// the whole table to [`resume`](Self::resume) or [`reload_table`](Self::reload_table).
    ///
    /// One that is ahead is taken to have lost an acknowledgement. Only the source knows whether
    /// that snapshot is in its history, and it can ask [`TableSink::probe`] which one it is.
    pub async fn position(&self, sink: &dyn TableSink, table: &Table) -> Result<Snapshot> {
        let held = sink.probe(table).await?;
        let cursor = self.cursor(sink.destination(), table.name())?;
        match held.bounds() {
            Some([earliest, _]) if cursor.may_lead_to(earliest) => Ok(cursor),
            _ => Err(SinkError::diverged(sink.destination(), table, held, cursor)),
        }
    }

    /// Applies a window that starts at the sink's [`position`](Self::position), then moves the
    /// cursor to its end.
    pub async fn deliver(&self, sink: &dyn TableSink, window: &Window) -> Result<Ack> {
        let claim = self.begin_changes(sink, window)?;
        starts_at(window, self.position(sink, window.table()).await?)?;
        self.apply(sink, window, claim).await
    }

    /// Like [`deliver`](Self::deliver), but goes by what the destination holds and not by the
    /// cursor, as after the restore of a backup on either side.
    ///
    /// The caller vouches that `held`, which a [probe](TableSink::probe) returned, is within its
    /// history. The window starts at or before it. It is refused if the destination holds
    /// anything else by now.
    pub async fn resume(&self, sink: &dyn TableSink, window: &Window, held: Held) -> Result<Ack> {
        let claim = self.begin_changes(sink, window)?;
        let (table, from) = (window.table(), window.from());
        let found = sink.probe(table).await?;
        if found != held || !held.is_within(window) {
            return Err(SinkError::diverged(sink.destination(), table, found, from));
        }
        self.apply(sink, window, claim).await
    }

    async fn apply(&self, sink: &dyn TableSink, window: &Window, claim: Claim) -> Result<Ack> {
        let token = Token::new(window.to());
        let serial = token.serial;
        let ack = sink.apply(window, token).await?;
        self.finish(sink, window.table().name(), claim, serial, ack).await
    }

    /// Replaces whatever the destination holds with a window from [`Snapshot::ORIGIN`], then
    /// moves the cursor to its end, backwards if need be.
    ///
    /// This destroys rows that may be someone else's: call it only on an operator's order.
    pub async fn reload_table(&self, sink: &dyn TableSink, window: &Window) -> Result<Ack> {
        let claim = self.begin(sink, window)?;
        starts_at(window, Snapshot::ORIGIN)?;
        let token = Token::new(window.to());
        let serial = token.serial;
        let ack = sink.replace(window, ReloadToken(token)).await?;
        self.finish(sink, window.table().name(), claim, serial, ack).await
    }

    fn begin_changes(&self, sink: &dyn TableSink, window: &Window) -> Result<Claim> {
        if window.needs_full_reload() {
            return Err(SinkError::NeedsFullReload { table: window.table().name().to_owned() });
        }
        self.begin(sink, window)
    }

    fn begin(&self, sink: &dyn TableSink, window: &Window) -> Result<Claim> {
        let (table, from, to) = (window.table().name(), window.from(), window.to());
        if !from.may_lead_to(to) {
            let problem =
                format!("a window cannot lead from {from} to {to}; end it at a later one");
            return Err(SinkError::invalid(table, problem));
        }
        let claim = self.under_way.claim(&Cursor::path(&self.dir, sink.destination(), table));
        claim.ok_or_else(|| SinkError::busy(window.table()))
    }

    async fn finish(
        &self,
        sink: &dyn TableSink,
        table: &str,
        claim: Claim,
        serial: u64,
        ack: Ack,
    ) -> Result<Ack> {
        let (destination, table) = (sink.destination().to_owned(), table.to_owned());
        if ack.serial != serial {
            return Err(SinkError::WrongAck { destination, table });
        }
        let (cursor, dir) =
            (Cursor { destination, table, snapshot: ack.snapshot() }, self.dir.clone());
        unblocked(move || {
            // The write goes on if this future is dropped, so the claim goes with it.
            let _claim = claim;
            cursor.write(&dir)
        })
        .await?;
        Ok(ack)
    }
}

fn starts_at(window: &Window, position: Snapshot) -> Result<()> {
    if window.from() == position {
        return Ok(());
    }
    let table = window.table().name().to_owned();
    Err(SinkError::WrongStart { table, from: window.from(), position })
}
