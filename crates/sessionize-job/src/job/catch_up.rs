//! Brings tables that lag behind the state up to date, as after a crash. There is no outbox:
//! records carry the revision that last changed them, and the window is derived from that.

use std::sync::Arc;

use anyhow::{Context, Error, Result, anyhow, ensure};
use table_sink::{Held, SinkError, Snapshot};

use super::Job;
use crate::pipeline::deliver::{Durability, Mode, window};
use crate::pipeline::merge;
use crate::pipeline::tables::TableId;

impl Job {
    pub(super) fn catch_up(&self) -> Result<()> {
        self.publish_what_lags().map_err(|error| self.with_way_out_of_damage(error))
    }

    /// Only the state knows whether a damaged table can be written again.
    pub(super) fn with_way_out_of_damage(&self, error: Error) -> Error {
        let Some(SinkError::Damaged { path, problem, discard, .. }) = error.downcast_ref() else {
            return error;
        };
        let is_only_copy = TableId::ALL.into_iter().any(|table| {
            discard.ends_with(table.name()) && self.state.head.has_freed_since(table, 0)
        });
        let way_out = if is_only_copy {
            "and keep the files beside it, which alone have the table's sealed rows".into()
        } else {
            format!("or delete {} to have it written anew", discard.display())
        };
        anyhow!("{} {problem}; restore it from a backup, {way_out}", path.display())
    }

    fn publish_what_lags(&self) -> Result<()> {
        let (head, durability) = (&self.state.head, Arc::new(Durability::settled()));
        for table in TableId::ALL {
            let (from, held) = self.starting_point(table)?;
            ensure!(
                !head.has_freed_since(table, from.number),
                "{} lacks sealed rows, which the state no longer has; restore it from a backup, or \
                 start afresh with --rebuild",
                self.output.root().join(table.name()).display()
            );
            if from != head.snapshot() || self.publisher.cursor(&table.layout()?.table)? != from {
                let scratch = self.output.own_dir();
                let changed = merge::changed_since(
                    &self.state.store,
                    head,
                    table,
                    from.number,
                    &self.resources,
                    &scratch,
                )?;
                let window = window(changed, from, head, &durability)?;
                match held {
                    Some(held) => self.publisher.resume(&window, held)?,
                    None => self.publisher.publish(vec![window], Mode::Replace)?,
                }
            }
        }
        Ok(())
    }

    /// Goes by what the table holds, not by its cursor: either may have come from a backup.
    /// What a table held before a rebuild counts for nothing.
    fn starting_point(&self, id: TableId) -> Result<(Snapshot, Option<Held>)> {
        let (head, table) = (&self.state.head, &id.layout()?.table);
        let held = self.publisher.held(table);
        if head.replaces_tables
            && head.revision == 1
            && self.publisher.cursor(table)? != head.snapshot()
            && !held.as_ref().is_ok_and(|held| *held == Held::Snapshot(head.snapshot()))
        {
            return Ok((Snapshot::ORIGIN, None));
        }
        let held = held?;
        let from = match held {
            Held::Nothing => Some(Snapshot::ORIGIN),
            Held::Snapshot(snapshot) if self.state.has_made(snapshot)? => Some(snapshot),
            _ => None,
        };
        let way_out = if head.has_freed_since(id, 0) {
            "keep that directory, which alone has its sealed rows, and restore the state that wrote it"
        } else {
            "restore both from one backup, or delete that directory to have it written again"
        };
        let from = from.with_context(|| {
            let dir = self.output.root().join(table.name());
            format!("{} was not written from the state beside it; {way_out}", dir.display())
        })?;
        Ok((from, Some(held)))
    }
}
