//! A table's changes between two snapshots.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::SchemaRef;
use arrow_select::filter::filter_record_batch;

use crate::error::{Result, SinkError};
use crate::removal::Floor;
use crate::{Batches, Rows, Sieve, Snapshot, Table, dictionaries, keys};

type Backfill = dyn Fn(&RecordBatch) -> Result<RecordBatch> + Send + Sync;

/// The memory in which a database's sink looks for a repeated key.
#[cfg(any(feature = "doris", feature = "postgres"))]
const KEY_CHECK_BYTES: usize = 64 << 20;

/// A table's upserts and deletes for the snapshots `(from, to]`. Cheap to clone.
///
/// Sinks read rows through the window, which checks each batch against the table.
#[derive(Clone)]
pub struct Window {
    table: Table,
    from: Snapshot,
    to: Snapshot,
    rows: Arc<dyn Rows>,
    sequence: Option<u64>,
    exact_deletes: bool,
    unique_keys: bool,
    needs_full_reload: bool,
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    backfill: Option<Arc<Backfill>>,
    properties: BTreeMap<String, String>,
    pub(crate) floor: Option<Floor>,
    pub(crate) sieve: Option<Sieve>,
    #[cfg(feature = "parquet")]
    pub(crate) incoming: Option<crate::Incoming>,
}

impl Window {
    /// The changes that take `table` from one snapshot to another.
    ///
    /// From [`Snapshot::ORIGIN`], the upserts are the whole table.
    pub fn new(table: Table, from: Snapshot, to: Snapshot, rows: Arc<dyn Rows>) -> Self {
        Self {
            table,
            from,
            to,
            rows,
            sequence: None,
            exact_deletes: false,
            unique_keys: false,
            needs_full_reload: false,
            backfill: None,
            properties: BTreeMap::new(),
            floor: None,
            sieve: None,
            #[cfg(feature = "parquet")]
            incoming: None,
        }
    }

    /// Promises that every row of snapshot `from` that this window replaces or removes is among
    /// the deletes, with its old cut value. A sink then need not look for the upserts' keys.
    #[must_use]
    pub fn with_exact_deletes(self) -> Self {
        Self { exact_deletes: true, ..self }
    }

    /// Promises that no key is upserted twice, so that a sink does not check it.
    ///
    /// Without this promise a sink reads the keys once more, and refuses a window that repeats one.
    /// If the promise is broken, a Parquet table keeps both rows.
    #[must_use]
    pub fn with_unique_keys(self) -> Self {
        Self { unique_keys: true, ..self }
    }

    /// Sets how stored rows get the values of [added columns](Table::with_added_columns).
    ///
    /// `backfill` takes a batch with the stored, shorter schema, and returns the same rows with
    /// the table's schema. The Parquet sink calls it from several threads; without it, the values
    /// are null. A database leaves them null in the rows that the window does not upsert.
    #[must_use]
    pub fn with_backfill(self, backfill: Arc<Backfill>) -> Self {
        Self { backfill: Some(backfill), ..self }
    }

    /// Adds the rows of parts that were written ahead, none of whose keys the table may hold. Only the
    /// Parquet sink takes such a window, and [`needs_parquet`](Self::needs_parquet) tells another so.
    #[cfg(feature = "parquet")]
    #[must_use]
    pub fn with_incoming(self, incoming: crate::Incoming) -> Self {
        Self { incoming: Some(incoming), ..self }
    }

    /// Also removes the stored rows whose `column` is below `least`, before the upserts. That is a date in
    /// days, or a time in microseconds. The counts of deleted rows include these, except in Doris.
    pub fn with_floor(self, column: &str, least: i64) -> Result<Self> {
        Ok(Self { floor: Some(Floor::new(&self.table, column, least)?), ..self })
    }

    /// Also removes the stored rows that `sieve` does not keep. Only the Parquet sink takes such a window.
    #[must_use]
    pub fn with_sieve(self, sieve: Sieve) -> Self {
        Self { sieve: Some(sieve), ..self }
    }

    /// Whether it has parts that were written ahead, or a sieve.
    pub fn needs_parquet(&self) -> bool {
        #[cfg(feature = "parquet")]
        if self.incoming.is_some() {
            return true;
        }
        self.sieve.is_some()
    }

    /// Describes the table at the window's end. Unless `properties` is empty, the Parquet sink
    /// keeps it in place of the table's earlier properties. The other sinks ignore it.
    #[must_use]
    pub fn with_properties(self, properties: BTreeMap<String, String>) -> Self {
        Self { properties, ..self }
    }

    /// Sets the row version for destinations in which the highest version wins.
    #[must_use]
    pub fn with_sequence(self, sequence: u64) -> Self {
        Self { sequence: Some(sequence), ..self }
    }

    /// Says that changes cannot bring the table up to date, so that delivery refuses the window.
    #[must_use]
    pub fn with_full_reload_needed(self) -> Self {
        Self { needs_full_reload: true, ..self }
    }

    /// The table that changes.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The snapshot before the first change.
    pub fn from(&self) -> Snapshot {
        self.from
    }

    /// The snapshot after the last change.
    pub fn to(&self) -> Snapshot {
        self.to
    }

    /// See [`with_sequence`](Self::with_sequence).
    pub fn sequence(&self) -> Option<u64> {
        self.sequence
    }

    /// See [`with_exact_deletes`](Self::with_exact_deletes).
    pub fn has_exact_deletes(&self) -> bool {
        self.exact_deletes
    }

    /// See [`with_unique_keys`](Self::with_unique_keys).
    pub fn has_unique_keys(&self) -> bool {
        self.unique_keys
    }

    /// See [`with_properties`](Self::with_properties).
    pub fn properties(&self) -> &BTreeMap<String, String> {
        &self.properties
    }

    /// See [`with_full_reload_needed`](Self::with_full_reload_needed).
    pub fn needs_full_reload(&self) -> bool {
        self.needs_full_reload
    }

    /// See [`Rows::shards`].
    pub fn shards(&self) -> usize {
        self.rows.shards()
    }

    /// One shard's upserts, with exactly [`Table::schema`], in batches that are not empty. Blocks.
    pub fn upserts(&self, shard: usize) -> Batches<'_> {
        let pieces = self.rows.upserts(shard).flat_map(|batch| match batch {
            Ok(batch) => Box::new(dictionaries::pieces(batch).map(Ok)) as Batches<'_>,
            Err(error) => Box::new(std::iter::once(Err(error))),
        });
        self.checked(Box::new(pieces), self.table.schema())
    }

    /// Like [`upserts`](Self::upserts), but leaves dictionaries as they are given, unless they
    /// are in the key or have a null among their values.
    #[cfg(feature = "parquet")]
    pub(crate) fn packed_upserts(&self, shard: usize) -> Batches<'_> {
        Box::new(filled(self.rows.upserts(shard)).map(|batch| self.conform_packed(batch?)))
    }

    #[cfg(feature = "parquet")]
    fn conform_packed(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let stays = |at| {
            !self.table.key().contains(&at)
                && batch.columns().get(at).is_some_and(dictionaries::has_no_null_value)
        };
        let schema = dictionaries::schema_with(&self.table.schema(), stays);
        self.table.conform(batch, &schema)
    }

    /// Gives stored rows the added columns that they lack.
    #[cfg(feature = "parquet")]
    pub(crate) fn backfilled(&self, stored: RecordBatch) -> Result<RecordBatch> {
        let (rows, columns, schema) =
            (stored.num_rows(), stored.num_columns(), self.table.schema());
        if columns == schema.fields().len() {
            return Ok(stored);
        }
        let stored = self.table.conform(stored, &self.table.earlier_schema(columns))?;
        let Some(backfill) = &self.backfill else {
            let added = schema.fields()[columns..].iter();
            let nulls = added.map(|field| arrow_array::new_null_array(field.data_type(), rows));
            let columns = stored.columns().iter().cloned().chain(nulls).collect();
            return RecordBatch::try_new(schema, columns).map_err(SinkError::destination_failed);
        };
        let filled = backfill(&stored)?;
        if filled.num_rows() != rows {
            let found = filled.num_rows();
            let problem = format!("the backfill made {found} rows of {rows}; return each row once");
            return Err(SinkError::invalid(self.table.name(), problem));
        }
        self.conform_packed(filled)
    }

    /// Refuses a window that upserts a key twice, unless it promises not to. Blocks.
    #[cfg(any(feature = "doris", feature = "postgres"))]
    pub(crate) fn check_unique_keys(&self) -> Result<()> {
        if self.needs_parquet() {
            let problem =
                "the window has a sieve, or parts that were written ahead; deliver it to Parquet";
            return Err(SinkError::invalid(self.table.name(), problem));
        }
        if self.unique_keys {
            return Ok(());
        }
        keys::check_unique(&self.table, KEY_CHECK_BYTES, |visit| {
            let mut batches = (0..self.shards()).flat_map(|shard| self.upserts(shard));
            batches.try_for_each(|batch| visit(keys::of_upserts(&self.table, &batch?)))
        })
    }

    /// All deletes, in batches that are not empty, for a sink that applies them first. Blocks.
    pub fn deletes(&self) -> Batches<'_> {
        self.checked(self.rows.deletes(), self.table.delete_schema())
    }

    /// The deletes whose key is not also upserted, each once, to apply in any order. Blocks.
    ///
    /// If there are deletes, this reads the upserts and keeps a hash per deleted key in memory.
    pub fn net_deletes(&self) -> Result<Batches<'_>> {
        let mut gone = HashSet::new();
        for batch in self.deletes() {
            gone.extend(keys::of_deletes(&self.table, &batch?));
        }
        if !gone.is_empty() {
            for batch in (0..self.shards()).flat_map(|shard| self.upserts(shard)) {
                for key in keys::of_upserts(&self.table, &batch?) {
                    gone.remove(&key);
                }
            }
        }
        let net = self.deletes().map(move |batch| {
            let batch = batch?;
            let keys = keys::of_deletes(&self.table, &batch);
            let keep: Vec<bool> = keys.iter().map(|key| gone.remove(key)).collect();
            filter_record_batch(&batch, &BooleanArray::from(keep)).map_err(SinkError::source_failed)
        });
        Ok(self.checked(Box::new(net), self.table.delete_schema()))
    }

    /// See [`Rows::wait_until_durable`]. Blocks.
    pub fn wait_until_durable(&self) -> Result<()> {
        self.rows.wait_until_durable()
    }

    fn checked<'a>(&'a self, batches: Batches<'a>, schema: SchemaRef) -> Batches<'a> {
        Box::new(filled(batches).map(move |batch| self.table.conform(batch?, &schema)))
    }
}

fn filled(batches: Batches<'_>) -> impl Iterator<Item = Result<RecordBatch>> {
    batches.filter(|batch| !matches!(batch, Ok(batch) if batch.num_rows() == 0))
}

impl fmt::Debug for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window")
            .field("table", &self.table.name())
            .field("from", &self.from)
            .field("to", &self.to)
            .finish_non_exhaustive()
    }
}
