//! What the job asks of every table.

use std::collections::BTreeSet;
use std::path::Path;

use arrow_array::{ArrayRef, RecordBatch};
use log_source::Positions;
use sessionize_core::state::Space;
use sessionize_core::time::Timestamp;
use sessionize_model::tables::TableSchema;
use table_sink::{Incoming, Sieve, StoredRows};
use window_engine::Freed;

use super::rows::{BatchBuilder, RowWriter, Slicing};
use crate::error::Result;
use crate::fold::Partials;
use crate::settings::Resources;
use crate::shuffle::Partition;
use crate::state::{ErasedValues, Head, Store};

/// Makes all of a table's columns for rows that were published with fewer, if their shape is known.
pub(crate) type Backfill = Box<dyn Fn(&RecordBatch) -> Option<Vec<ArrayRef>> + Send + Sync>;

/// Reads the files of a table, which must have today's columns.
pub(crate) type ReadPublished<'a> = &'a dyn Fn(&dyn Table) -> Result<StoredRows>;

/// A table's state: how new partials merge into it, what has changed in it, and when it expires.
pub(crate) trait Table: Sync {
    fn schema(&self) -> &'static TableSchema;

    fn name(&self) -> &'static str {
        self.schema().name
    }

    /// Whether an output has the table as of this head.
    fn is_on(&self, _: &Head) -> bool {
        true
    }

    /// Whether its rows never change and are in its files alone. A mirror takes such a table only if it
    /// asks for it.
    fn only_grows(&self) -> bool {
        false
    }

    /// How many of its `rows` make a full part, unless the sink's default suits it.
    fn full_part_rows(&self, _rows: usize) -> Option<usize> {
        None
    }

    fn stage(&self) -> Stage;

    /// Takes its partials out of `pending`, and stages them as the revision of the context's head.
    fn merge(&self, context: &Context<'_>, pending: &mut Pending<'_>) -> Result<Merged>;

    /// The rows that have changed since a revision, as far as the state still has them.
    fn changes_since(&self, context: &Context<'_>, since: Since) -> Result<Vec<RowWriter>>;

    /// Reads the records of its upserts.
    fn upserts(&self, head: &Head) -> Result<Box<dyn BatchBuilder>>;

    /// Reads the records of its deletes.
    fn deletes(&self) -> Box<dyn BatchBuilder>;

    /// Whether rows that were made under one of these heads differ under the other.
    fn is_changed_by(&self, _before: &Head, _after: &Head) -> bool {
        false
    }

    /// How sealed rows get the values of a new column. Without one, they get nulls.
    fn backfill(&self, _: &Head, _: ReadPublished<'_>) -> Result<Option<Backfill>> {
        Ok(None)
    }

    fn sealed_deletes(&self) -> SealedDeletes {
        SealedDeletes::Never
    }

    /// The key spaces that [`copy_state`](Self::copy_state) fills.
    fn spaces(&self) -> &'static [Space] {
        &[]
    }

    /// Stages in `to` its state without what `purge` takes. It returns what is now only in its files.
    fn copy_state(&self, _: &Context<'_>, _to: &Store, _: &mut Purge) -> Result<Freed> {
        Ok(Freed::default())
    }

    /// The column by which its rows expire, and the least value there that `floor` keeps.
    fn expiry(&self, _: &Head, _floor: Timestamp) -> Result<Option<(&'static str, i64)>> {
        Ok(None)
    }

    /// What else takes rows out of files that hold the revision `since`.
    fn sieve(&self, _: &Context<'_>, _since: u64) -> Result<Option<Sieve>> {
        Ok(None)
    }

    /// How many of its records may have state behind `watermark`.
    fn count_expired(&self, store: &Store, watermark: Timestamp) -> Result<u64>;

    /// Stages the deletion of that state, for up to `limit` of those records.
    fn free_expired(
        &self,
        context: &Context<'_>,
        watermark: Timestamp,
        limit: usize,
    ) -> Result<Freed>;
}

/// What is deleted for good.
pub(crate) struct Purge {
    /// Rows from before it go.
    pub floor: Timestamp,
    pub erased: ErasedValues,
    /// Those of the erased users' ids, and of their hits by millisecond.
    pub user_hashes: BTreeSet<u64>,
    pub hit_hashes: BTreeSet<(i64, u64)>,
    /// The windows before the floor in which a session starts that stays.
    pub(super) open_windows: BTreeSet<Timestamp>,
}

impl Purge {
    pub(crate) fn new(floor: Timestamp, erased: ErasedValues) -> Self {
        let (user_hashes, hit_hashes, open_windows) = Default::default();
        Self { floor, erased, user_hashes, hit_hashes, open_windows }
    }
}

/// When a table merges.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    /// First, from partials that are divided by user or by source.
    Users,
    /// Then, from partials that are divided by time. This takes one thread, and so runs while the
    /// others encode the rows of the first stage.
    Periods,
}

/// How a mirror that lags behind freed state learns which rows to delete.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SealedDeletes {
    /// A key that had a row always has one.
    Never,
    /// Records that never expire tell the deletes.
    InState,
    /// Nothing tells them, so the mirror gets the whole table.
    Unknown,
}

/// Which changes a destination lacks.
#[derive(Clone, Copy)]
pub(crate) struct Since {
    pub revision: u64,
    /// The destination has the rows that this watermark sealed, and they must stay as they are.
    pub sealed: Option<Timestamp>,
}

/// What a table works with.
pub(crate) struct Context<'a> {
    pub store: &'a Store,
    pub head: &'a Head,
    pub resources: &'a Resources,
    pub temp_dir: &'a Path,
}

impl Context<'_> {
    /// For a table that one thread fills.
    pub(super) fn small_rows(&self) -> RowWriter {
        RowWriter::new(Slicing::WHOLE, self.resources.fragment_bytes / 4, self.temp_dir)
    }
}

/// What a merge did to a table.
#[derive(Default)]
pub(crate) struct Merged {
    pub writers: Vec<RowWriter>,
    /// By how many rows the table grew.
    pub more_rows: i64,
    /// The parts that the fold wrote for it.
    pub incoming: Option<Incoming>,
}

/// What is still to be merged: the fold's partials, and what one table's merge leaves for another's.
pub(crate) struct Pending<'a> {
    pub partials: Partials,
    pub(super) positions: &'a Positions,
    /// Whether the stored state needs deadlines too, as it does when lateness is first set.
    pub(super) starts_sealing: bool,
    /// Users change with their sessions.
    pub(super) users: Merged,
    /// How long the `traffic` windows must be kept for the sessions that start in them.
    pub(super) window_deadlines: Partition,
    pub(super) more_visits: i64,
    pub(super) more_person_visits: i64,
}

impl<'a> Pending<'a> {
    pub(crate) fn new(partials: Partials, positions: &'a Positions, starts_sealing: bool) -> Self {
        Self {
            partials,
            positions,
            starts_sealing,
            users: Merged::default(),
            window_deadlines: Partition::default(),
            more_visits: 0,
            more_person_visits: 0,
        }
    }
}
