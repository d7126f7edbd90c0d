//! A table's changed rows, from the threads that find them to the sinks that read them.

use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, FieldRef, Schema, SchemaRef};
use sessionize_core::codec::DecodeError;
use table_sink::{Batches, Rows, SinkError, Table};

use crate::config::settings::Settings;
use crate::pipeline::deliver::Durability;
use crate::pipeline::shuffle::{self, Cursor, Partition, ShuffleWriter};
use crate::system::parallel::lock;

const BATCH_ROWS: usize = 8192;
/// A batch also ends at this many bytes of records, since one value may be a megabyte.
const BATCH_BYTES: usize = 1 << 20;

/// Turns records into the columns of a batch.
pub(crate) trait Columns: Send {
    fn push(&mut self, key: &[u8], value: &[u8]) -> Result<(), DecodeError>;
    fn finish(&mut self) -> Vec<ArrayRef>;
}

/// The upserts of a table whose records' keys are read by `K`, and their values by `V`.
#[derive(Default)]
pub(super) struct KeysThen<K, V>(K, V);

impl<K: Columns, V: Columns> Columns for KeysThen<K, V> {
    #[inline]
    fn push(&mut self, key: &[u8], value: &[u8]) -> Result<(), DecodeError> {
        self.0.push(key, value)?;
        self.1.push(key, value)
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        [self.0.finish(), self.1.finish()].concat()
    }
}

/// A table, and how to read the records of its upserts and deletes.
#[derive(Clone)]
pub(crate) struct Layout {
    pub table: Table,
    pub(super) upserts: fn(&Settings) -> Box<dyn Columns>,
    pub(super) deletes: fn() -> Box<dyn Columns>,
}

/// How a table's upserts are divided: into shards, which a sink reads in parallel, and each of
/// those into slices, which are small enough to be sorted and read within the cache.
#[derive(Clone, Copy)]
pub(crate) struct Slicing {
    pub(super) slices: usize,
    pub(super) per_shard: usize,
}

impl Slicing {
    pub(crate) fn of_shards(shards: usize) -> Self {
        const MOST_SLICES: usize = 256;
        let per_shard = (MOST_SLICES / shards).clamp(1, 8);
        Self { slices: shards * per_shard, per_shard }
    }

    pub(crate) const WHOLE: Self = Self { slices: 1, per_shard: 1 };
}

/// One thread's share of a table's changes.
pub(crate) struct RowWriter {
    /// A partition per slice of upserts, then one for the deletes.
    records: ShuffleWriter,
    slices_per_shard: usize,
    pub(super) key: Vec<u8>,
    pub(super) value: Vec<u8>,
}

impl RowWriter {
    pub(crate) fn new(slicing: Slicing, budget: usize, spill_dir: &Path) -> Self {
        Self {
            records: ShuffleWriter::new(slicing.slices + 1, budget, spill_dir),
            slices_per_shard: slicing.per_shard,
            key: Vec::new(),
            value: Vec::new(),
        }
    }

    /// Reuses the memory of a partition that has been read.
    pub(crate) fn recycle(&mut self, partition: Partition) {
        self.records.recycle(partition);
    }

    pub(super) fn slices(&self) -> usize {
        self.records.partitions() - 1
    }

    /// Takes the record in `key`, `value` and `rest_of_value`.
    #[inline]
    pub(super) fn upsert(&mut self, slice: usize, rest_of_value: &[u8]) -> Result<()> {
        self.records.push(slice, &self.key, &[&self.value, rest_of_value]);
        self.key.clear();
        self.value.clear();
        self.records.spill_if_full()
    }

    pub(super) fn delete(&mut self) -> Result<()> {
        self.upsert(self.slices(), &[])
    }
}

/// All threads' changes to a table.
pub(crate) struct SortedRows {
    pub layout: Layout,
    settings: Settings,
    upserts: Vec<Vec<Partition>>,
    deletes: Partition,
    /// Those that have finished a shard, with what they learnt from it.
    idle: Mutex<Vec<Box<dyn Columns>>>,
    durability: Arc<Durability>,
}

impl SortedRows {
    pub(crate) fn new(
        layout: Layout,
        writers: Vec<RowWriter>,
        settings: &Settings,
        durability: &Arc<Durability>,
    ) -> Self {
        let per_shard = writers.first().map_or(1, |writer| writer.slices_per_shard);
        let mut slices = shuffle::gather(writers.into_iter().map(|writer| writer.records));
        let deletes = slices.pop().unwrap_or_default();
        let filled = |shard: &mut [Partition]| {
            shard.iter_mut().map(std::mem::take).filter(|slice| !slice.is_empty()).collect()
        };
        let mut upserts: Vec<Vec<_>> = slices.chunks_mut(per_shard).map(filled).collect();
        upserts.retain(|shard| !shard.is_empty());
        Self {
            layout,
            settings: settings.clone(),
            upserts,
            deletes,
            idle: Mutex::default(),
            durability: Arc::clone(durability),
        }
    }
}

impl Rows for SortedRows {
    fn shards(&self) -> usize {
        self.upserts.len()
    }

    fn upserts(&self, shard: usize) -> Batches<'_> {
        let idle = lock(&self.idle).pop();
        let columns = idle.unwrap_or_else(|| (self.layout.upserts)(&self.settings));
        let retire = |columns| lock(&self.idle).push(columns);
        batches(&self.upserts[shard], self.layout.table.schema(), columns, retire)
    }

    fn deletes(&self) -> Batches<'_> {
        let (schema, columns) = (self.layout.table.delete_schema(), (self.layout.deletes)());
        batches(std::slice::from_ref(&self.deletes), schema, columns, drop)
    }

    fn wait_until_durable(&self) -> Result<(), SinkError> {
        self.durability.wait()
    }
}

/// `retire` gets the columns back, empty, if all went well.
fn batches<'a>(
    slices: &'a [Partition],
    schema: SchemaRef,
    columns: Box<dyn Columns>,
    retire: impl Fn(Box<dyn Columns>) + Send + 'a,
) -> Batches<'a> {
    let (mut slices, mut cursor, mut held) = (slices.iter(), None, Some(columns));
    Box::new(std::iter::from_fn(move || {
        let mut columns = held.take()?;
        let batch = next_batch(&mut slices, &mut cursor, &schema, &mut *columns).transpose();
        match batch {
            Some(Ok(_)) => held = Some(columns),
            Some(Err(_)) => {}
            None => retire(columns),
        }
        batch.map(|batch| batch.map_err(SinkError::source_failed))
    }))
}

fn next_batch<'a>(
    slices: &mut impl Iterator<Item = &'a Partition>,
    cursor: &mut Option<Cursor<'a>>,
    schema: &SchemaRef,
    columns: &mut dyn Columns,
) -> Result<Option<RecordBatch>> {
    let (mut rows, mut bytes) = (0, 0);
    while rows < BATCH_ROWS && bytes < BATCH_BYTES {
        if let Some(cursor) = cursor
            && let Some((key, value)) = cursor.next()?
        {
            columns.push(key, value)?;
            (rows, bytes) = (rows + 1, bytes + key.len() + value.len());
        } else {
            *cursor = None;
            let Some(slice) = slices.next() else { break };
            *cursor = Some(slice.cursor()?);
        }
    }
    if rows == 0 {
        return Ok(None);
    }
    // A text column may come as a dictionary.
    let columns = columns.finish();
    let typed = |(field, column): (&FieldRef, &ArrayRef)| {
        Field::clone(field).with_data_type(column.data_type().clone())
    };
    let schema = Schema::new(Vec::from_iter(schema.fields().iter().zip(&columns).map(typed)));
    Ok(Some(RecordBatch::try_new(Arc::new(schema), columns)?))
}
