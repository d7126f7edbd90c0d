//! Derives the rows that a mirror lacks, from the state or from the files. There is no outbox.

use std::sync::Arc;

use table_sink::{Batches, MemoryRows, Rows, Snapshot, StoredRows, Window};

use super::publisher::Publisher;
use super::window::{Durability, SortedRows, sink_table, with_floor};
use crate::error::{Error, Result};
use crate::output::Output;
use crate::settings::Resources;
use crate::state::{Head, State};
use crate::tables::{self, Context, SealedDeletes, Table};

/// An output, as a [`Mirror`](crate::Mirror) on another thread sees it.
#[derive(Clone)]
pub struct Upstream {
    pub(crate) output: Output,
    pub(crate) resources: Resources,
    pub(crate) publisher: Arc<Publisher>,
}

impl Upstream {
    pub(super) fn has_made(&self, [earliest, latest]: [Snapshot; 2]) -> Result<bool> {
        let state = State::open_read_only(&self.output)?;
        Ok(state.has_made(earliest)? && state.has_made(latest)?)
    }

    pub(super) fn head(&self) -> Result<Head> {
        Ok(State::open_read_only(&self.output)?.head)
    }

    /// The changes to a table from a snapshot of this history to the last commit.
    pub(super) fn window(&self, table: &'static dyn Table, mut from: Snapshot) -> Result<Window> {
        let no_commit = self.publisher.exclusively();
        let State { store, head, .. } = State::open_read_only(&self.output)?;
        let totals = head.table(table.name());
        if from.number < totals.refilled_at() {
            from = Snapshot::ORIGIN;
        }
        if !table.is_on(&head) {
            let nothing = Arc::new(MemoryRows::new());
            return Ok(Window::new(sink_table(table)?, from, head.snapshot(), nothing)
                .with_sequence(head.revision));
        }
        // Only the files know what became of sealed rows when the table was republished.
        let is_in_state = from != Snapshot::ORIGIN
            && !totals.has_freed_since(from.number)
            && from.number >= totals.republished_at;
        if !is_in_state && table.sealed_deletes() == SealedDeletes::Unknown {
            from = Snapshot::ORIGIN;
        }
        let stored = (!is_in_state).then(|| self.stored(table, from, &head)).transpose()?;
        drop(no_commit);

        let derive = || {
            let (resources, temp_dir) = (&self.resources, self.output.temp_dir());
            let context = Context { store: &store, head: &head, resources, temp_dir };
            let changed = tables::changes_since(table, &context, from.number)?;
            SortedRows::new(changed, &head, &Durability::settled())
        };
        let has_deletes =
            table.sealed_deletes() == SealedDeletes::InState && from != Snapshot::ORIGIN;
        let rows: Arc<dyn Rows> = match stored {
            None if from == head.snapshot() => Arc::new(MemoryRows::new()),
            None => Arc::new(derive()?),
            Some(upserts) if has_deletes => Arc::new(Spliced { upserts, deletes: derive()? }),
            Some(upserts) => Arc::new(upserts),
        };
        let window = Window::new(sink_table(table)?, from, head.snapshot(), rows);
        with_floor(window.with_unique_keys().with_sequence(head.revision), table, &head)
    }

    fn stored(&self, table: &dyn Table, since: Snapshot, head: &Head) -> Result<StoredRows> {
        let stored = self.publisher.parquet().read(&sink_table(table)?, since)?;
        let current = stored.filter(|stored| stored.snapshot() == head.snapshot());
        current.ok_or(Error::TableNotPublished(table.name()))
    }
}

/// Upserts from the files, and deletes from records that never expire.
struct Spliced {
    upserts: StoredRows,
    deletes: SortedRows,
}

impl Rows for Spliced {
    fn shards(&self) -> usize {
        self.upserts.shards()
    }

    fn upserts(&self, shard: usize) -> Batches<'_> {
        self.upserts.upserts(shard)
    }

    fn deletes(&self) -> Batches<'_> {
        self.deletes.deletes()
    }
}
