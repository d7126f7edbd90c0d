//! Brings tables that lag behind the state up to date, as after a crash. There is no outbox:
//! records carry the revision that last changed them, and the window is derived from that.

use table_sink::{Held, Snapshot};

use super::open::Job;
use crate::deliver::{Durability, Mode, window, with_backfill};
use crate::error::{Error, Result};
use crate::tables::{self, TABLES, Table};

impl Job {
    pub(super) fn catch_up(&self) -> Result<()> {
        TABLES.into_iter().try_for_each(|table| self.publish_if_behind(table))
    }

    /// Writes a table again that has gone missing since the last pass, and fails if the output was
    /// moved or replaced. A program that waits between passes calls it now and then.
    pub fn check(&self) -> Result<()> {
        self.state.check_in_place()?;
        let _no_mirror_looks = self.writer.publisher.exclusively();
        self.catch_up()
    }

    /// Whether every table has the last commit, as it does unless a pass has failed.
    pub(super) fn is_published(&self) -> Result<bool> {
        for table in TABLES {
            if self.writer.publisher.cursor(table)? != self.state.head.snapshot() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn publish_if_behind(&self, table: &'static dyn Table) -> Result<()> {
        let (head, publisher) = (&self.state.head, &self.writer.publisher);
        let (from, held) = self.starting_point(table)?;
        if from == head.snapshot() && publisher.cursor(table)? == from {
            return Ok(());
        }
        let changed = tables::changes_since(table, &self.context(), from.number)?;
        let mut window = window(changed, from, head, &Durability::settled())?;
        if held.is_some()
            && publisher.parquet().lacks_columns(window.table())?
            && let Some(backfill) = table.backfill(head, &|other| publisher.read(other))?
        {
            window = with_backfill(window, backfill);
        }
        match held {
            Some(held) => publisher.resume(&window, held),
            None => publisher.publish(vec![window], Mode::Replace),
        }
    }

    /// Where a table's next window starts, and what it holds unless that is to be replaced. This goes
    /// by the files, not by the cursor: either may have come from a backup.
    pub(super) fn starting_point(&self, table: &dyn Table) -> Result<(Snapshot, Option<Held>)> {
        let (head, publisher) = (&self.state.head, &self.writer.publisher);
        let is_ours = |snapshot| {
            Ok::<_, Error>(snapshot != Snapshot::ORIGIN && self.state.has_made(snapshot)?)
        };
        let held = publisher.held(table);
        let our_snapshot = match held {
            Ok(Held::Snapshot(snapshot)) if self.state.has_made(snapshot)? => Some(snapshot),
            _ => None,
        };
        // What a table held before a rebuild counts for nothing.
        if head.replaces_tables_at == Some(head.revision)
            && our_snapshot.is_none()
            && !is_ours(publisher.cursor(table)?)?
        {
            return Ok((Snapshot::ORIGIN, None));
        }
        let (held, totals) = (held?, head.table(table.name()));
        let dir = self.writer.output.root().join(table.name());
        match our_snapshot.or((held == Held::Nothing).then_some(Snapshot::ORIGIN)) {
            None => Err(Error::ForeignTable { dir, has_sealed_rows: totals.has_freed_since(0) }),
            Some(from) if totals.has_freed_since(from.number) => {
                Err(Error::SealedRowsMissing { dir })
            }
            Some(from) => Ok((from, Some(held))),
        }
    }
}
