//! Brings tables that lag behind the state up to date, as after a crash. There is no outbox:
//! records carry the revision that last changed them, and the window is derived from that.

use table_sink::{Held, Incoming, Snapshot, Window};

use super::open::{Job, Writer};
use crate::deliver::{Durability, Mode, sink_table, window, with_backfill, with_floor};
use crate::error::{Error, Result};
use crate::state::Promises;
use crate::tables::{self, TABLES, Table};

impl Job {
    pub(super) fn catch_up(&self) -> Result<()> {
        self.tables().try_for_each(|table| self.publish_if_behind(table))?;
        self.clear_away()
    }

    /// The tables that the last commit has, and the next will have too.
    pub(super) fn tables(&self) -> impl Iterator<Item = &'static dyn Table> + use<> {
        let next = self.state.next(&self.settings);
        tables::tables_of(&self.state.head).filter(move |table| table.is_on(&next))
    }

    /// Removes what the published tables have no more use for.
    pub(super) fn clear_away(&self) -> Result<()> {
        let (head, Writer { publisher, output, .. }) = (&self.state.head, &self.writer);
        if head.revision > 0 {
            Promises::of(&head.privacy, &head.settings).save(output)?;
        }
        if self.tables().count() < tables::tables_of(head).count() {
            // A table that is about to be turned off has not caught up, and the pass may yet be refused.
            return Ok(());
        }
        for table in TABLES.into_iter().filter(|table| head.revision > 0 && !table.is_on(head)) {
            publisher.parquet().remove(&sink_table(table)?)?;
        }
        output.clear_incoming()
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
        for table in self.tables() {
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
        let mut changed = tables::changes_since(table, &self.context(), from.number)?;
        changed.incoming = self.incoming_after(table, from)?;
        let window = with_floor(window(changed, from, head, &Durability::settled())?, table, head)?;
        let mut window =
            table.sieve(&self.context(), from.number)?.into_iter().fold(window, Window::with_sieve);
        if held.is_some()
            && publisher.parquet().lacks_columns(window.table())?
            && let Some(backfill) = table.backfill(head, &|other| publisher.read(other))?
        {
            window = with_backfill(window, backfill);
        }
        match held {
            Some(held) => publisher.resume(&window, held),
            None => publisher.publish(vec![(window, Mode::Replace)]),
        }
    }

    /// The parts that take a table without state from snapshot `from` to the last commit, if there are any.
    pub(super) fn incoming_after(
        &self,
        table: &dyn Table,
        from: Snapshot,
    ) -> Result<Option<Incoming>> {
        let totals = self.state.head.table(table.name());
        match totals.incoming {
            Some((name, before))
                if totals.has_freed_since(from.number) && before <= from.number =>
            {
                Ok(Incoming::open(&tables::incoming_dir(&self.writer.output, name))?)
            }
            _ => Ok(None),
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
        let totals = head.table(table.name());
        let dir = self.writer.output.root().join(table.name());
        // What a table held before a rebuild or a recompute counts for nothing.
        let is_replaced = match our_snapshot {
            Some(snapshot) => snapshot.number < totals.replaced_at,
            None => {
                let cursor = publisher.cursor(table)?;
                head.replaces_tables_at == Some(head.revision) && !is_ours(cursor)?
                    || cursor.number < totals.replaced_at && matches!(held, Ok(Held::Nothing))
            }
        };
        let (from, held) = if is_replaced {
            (Snapshot::ORIGIN, None)
        } else {
            let held = held?;
            let Some(from) = our_snapshot.or((held == Held::Nothing).then_some(Snapshot::ORIGIN))
            else {
                return Err(Error::ForeignTable {
                    dir,
                    has_sealed_rows: totals.has_freed_since(0),
                });
            };
            (from, Some(held))
        };
        if totals.has_freed_since(from.number) && self.incoming_after(table, from)?.is_none() {
            let is_hits = table.only_grows();
            return Err(if is_hits {
                Error::HitsMissing { dir }
            } else {
                Error::SealedRowsMissing { dir }
            });
        }
        Ok((from, held))
    }
}
