//! A table's changed rows, as the window that a sink reads.

use std::sync::{Arc, Mutex, OnceLock};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, FieldRef, Schema, SchemaRef};
use sessionize_core::parallel::lock;
use table_sink::{Batches, Rows, SinkError, Snapshot, Window};

use crate::error::{Error, Result};
use crate::shuffle::{Cursor, Partition};
use crate::state::Head;
use crate::tables::{self, Backfill, BatchBuilder, ChangedRows, RowWriter, Table};

const BATCH_ROWS: usize = 8192;
/// A batch also ends at this many bytes of records, since one value may be a megabyte.
const BATCH_BYTES: usize = 1 << 20;

/// A table as the sinks know it.
pub(crate) fn sink_table(table: &dyn Table) -> Result<table_sink::Table> {
    sink_table_of(table, 0)
}

/// With parts that suit so many rows.
fn sink_table_of(table: &dyn Table, rows: usize) -> Result<table_sink::Table> {
    let schema = table.schema();
    let added = schema.columns().count() - schema.original_columns;
    let whole = table_sink::Table::new(schema.name, Arc::new(schema.arrow()), schema.key)?
        .with_added_columns(added)?;
    let whole =
        table.full_part_rows(rows).into_iter().fold(whole, table_sink::Table::with_full_part_rows);
    Ok(schema.cut_by.into_iter().try_fold(whole, table_sink::Table::cut_by)?)
}

/// The changes from one commit to another.
pub(crate) fn window(
    mut changed: ChangedRows,
    from: Snapshot,
    to: &Head,
    durability: &Arc<Durability>,
) -> Result<Window> {
    let incoming = changed.incoming.take();
    let rows = SortedRows::new(changed, to, durability)?;
    let window = Window::new(rows.shape.clone(), from, to.snapshot(), Arc::new(rows));
    let window = incoming.into_iter().fold(window, Window::with_incoming);
    Ok(window.with_unique_keys().with_properties(to.coverage().to_properties()))
}

/// Makes a window delete the rows that have expired since its start.
pub(crate) fn with_floor(window: Window, table: &dyn Table, head: &Head) -> Result<Window> {
    let floor = tables::floor_since(table, head, window.from().number)?;
    Ok(floor
        .into_iter()
        .try_fold(window, |window, (column, least)| window.with_floor(column, least))?)
}

/// Makes a window give stored rows the columns that they lack.
pub(crate) fn with_backfill(window: Window, backfill: Backfill) -> Window {
    let schema = window.table().schema();
    window.with_backfill(Arc::new(move |stored: &RecordBatch| {
        let columns = backfill(stored).ok_or("a stored table lacks an original column");
        batch_of(&schema, columns.map_err(SinkError::source_failed)?)
            .map_err(SinkError::source_failed)
    }))
}

/// Whether a commit is on disk. Sinks stage its rows meanwhile, and publish only if it is.
#[derive(Default)]
pub(crate) struct Durability(OnceLock<bool>);

impl Durability {
    /// For a commit that is already on disk.
    pub(crate) fn settled() -> Arc<Self> {
        Arc::new(Self(true.into()))
    }

    /// Runs `commit`, and releases the sinks however it ends.
    pub(crate) fn depend_on<T>(&self, commit: impl FnOnce() -> Result<T>) -> Result<T> {
        struct FailUnlessSet<'a>(&'a OnceLock<bool>);
        impl Drop for FailUnlessSet<'_> {
            fn drop(&mut self) {
                let _ = self.0.set(false);
            }
        }
        let outcome = FailUnlessSet(&self.0);
        commit().inspect(|_| {
            let _ = outcome.0.set(true);
        })
    }
}

/// All threads' changes to a table.
pub(super) struct SortedRows {
    table: &'static dyn Table,
    shape: table_sink::Table,
    head: Head,
    upserts: Vec<Vec<Partition>>,
    deletes: Partition,
    /// The builders that have finished a shard, with the agents that they learnt from it.
    idle: Mutex<Vec<Box<dyn BatchBuilder>>>,
    durability: Arc<Durability>,
}

impl SortedRows {
    pub(super) fn new(
        ChangedRows { table, writers, .. }: ChangedRows,
        head: &Head,
        durability: &Arc<Durability>,
    ) -> Result<Self> {
        let (upserts, deletes) = RowWriter::gather(writers);
        Ok(Self {
            table,
            shape: sink_table_of(table, head.table(table.name()).rows.max(0) as usize)?,
            head: head.clone(),
            upserts,
            deletes,
            idle: Mutex::default(),
            durability: Arc::clone(durability),
        })
    }
}

impl Rows for SortedRows {
    fn shards(&self) -> usize {
        self.upserts.len()
    }

    fn upserts(&self, shard: usize) -> Batches<'_> {
        let idle = lock(&self.idle).pop();
        let builder = match idle.map_or_else(|| self.table.upserts(&self.head), Ok) {
            Ok(builder) => builder,
            Err(error) => return Box::new(std::iter::once(Err(SinkError::source_failed(error)))),
        };
        let retire = |builder| lock(&self.idle).push(builder);
        batches(&self.upserts[shard], self.shape.schema(), builder, retire)
    }

    fn deletes(&self) -> Batches<'_> {
        let slices = std::slice::from_ref(&self.deletes);
        batches(slices, self.shape.delete_schema(), self.table.deletes(), drop)
    }

    fn wait_until_durable(&self) -> Result<(), SinkError> {
        let is_saved = *self.durability.0.wait();
        is_saved.then_some(()).ok_or_else(|| SinkError::source_failed("the state was not saved"))
    }
}

/// `retire` gets the builder back, empty, if all went well.
fn batches<'a>(
    slices: &'a [Partition],
    schema: SchemaRef,
    builder: Box<dyn BatchBuilder>,
    retire: impl Fn(Box<dyn BatchBuilder>) + Send + 'a,
) -> Batches<'a> {
    let (mut slices, mut cursor, mut held) = (slices.iter(), None, Some(builder));
    Box::new(std::iter::from_fn(move || {
        let mut builder = held.take()?;
        let batch = next_batch(&mut slices, &mut cursor, &schema, &mut *builder).transpose();
        match batch {
            Some(Ok(_)) => held = Some(builder),
            Some(Err(_)) => {}
            None => retire(builder),
        }
        batch.map(|batch| batch.map_err(SinkError::source_failed))
    }))
}

fn next_batch<'a>(
    slices: &mut impl Iterator<Item = &'a Partition>,
    cursor: &mut Option<Cursor<'a>>,
    schema: &SchemaRef,
    builder: &mut dyn BatchBuilder,
) -> Result<Option<RecordBatch>> {
    let (mut rows, mut bytes) = (0, 0);
    while rows < BATCH_ROWS && bytes < BATCH_BYTES {
        if let Some(cursor) = cursor
            && let Some((key, value)) = cursor.next()?
        {
            builder.push(key, value)?;
            (rows, bytes) = (rows + 1, bytes + key.len() + value.len());
        } else {
            *cursor = None;
            let Some(slice) = slices.next() else { break };
            *cursor = Some(slice.cursor()?);
        }
    }
    (rows > 0).then(|| batch_of(schema, builder.finish())).transpose()
}

/// A text column may come as a dictionary, so the columns give the types.
fn batch_of(schema: &Schema, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
    let typed = |(field, column): (&FieldRef, &ArrayRef)| {
        Field::clone(field).with_data_type(column.data_type().clone())
    };
    let schema = Schema::new(Vec::from_iter(schema.fields().iter().zip(&columns).map(typed)));
    RecordBatch::try_new(Arc::new(schema), columns).map_err(|error| Error::Bug(error.to_string()))
}
