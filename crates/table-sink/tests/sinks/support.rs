//! A small table, its model, and a source whose commit can be scripted.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use table_sink::{Batches, MemoryRows, Rows, SinkError, Snapshot, Table, Window};

/// `(id, at, note)`, keyed by `id` and cut by `at`.
pub(crate) type Row = (i64, i64, String);
pub(crate) type Model = BTreeMap<i64, Row>;

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

pub(crate) fn at(number: u64) -> Snapshot {
    Snapshot { number, id: u128::from(number) << 100 }
}

pub(crate) fn rows(ids: impl IntoIterator<Item = i64>, note: &str) -> Vec<Row> {
    ids.into_iter().map(|id| (id, id, note.to_owned())).collect()
}

pub(crate) fn batch(rows: &[Row]) -> RecordBatch {
    let columns: [(_, ArrayRef); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0)))),
        ("at", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.1)))),
        ("note", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.2)))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

pub(crate) fn unbatch(batch: &RecordBatch) -> Vec<Row> {
    let int = |column, row| batch.column(column).as_primitive::<Int64Type>().value(row);
    let notes = batch.column(2).as_string::<i32>();
    (0..batch.num_rows()).map(|row| (int(0, row), int(1, row), notes.value(row).into())).collect()
}

pub(crate) fn table() -> Table {
    Table::new("t", batch(&[]).schema(), &["id"]).unwrap().cut_by("at").unwrap()
}

pub(crate) fn changes(upserts: &[Row], deletes: &[Row]) -> MemoryRows {
    let rows = MemoryRows::new().with_deletes([batch(deletes).project(&[0, 1]).unwrap()]);
    let shards = upserts.chunks(upserts.len().div_ceil(3).max(1));
    shards
        .fold(rows.with_upserts([]), |rows, shard| rows.with_upserts(shard.chunks(3000).map(batch)))
}

pub(crate) fn window(from: u64, to: u64, upserts: &[Row], deletes: &[Row]) -> Window {
    Window::new(table(), at(from), at(to), Arc::new(changes(upserts, deletes)))
}

/// [`table`] with the first `added` of the columns `tag` and `rank`.
pub(crate) fn wide_table(added: usize) -> Table {
    let table = Table::new("t", widened(&batch(&[]), added).schema(), &["id"]).unwrap();
    table.cut_by("at").unwrap().with_added_columns(added).unwrap()
}

/// The rows with `added` more columns: `tag` is the note and the id, and `rank` is the id.
pub(crate) fn widened(batch: &RecordBatch, added: usize) -> RecordBatch {
    let tags = unbatch(batch).into_iter().map(|(id, _, note)| format!("{note}{id}"));
    let column = |name, at: usize, nullable| (name, batch.column(at).clone(), nullable);
    let tag = ("tag", Arc::new(StringArray::from_iter_values(tags)) as ArrayRef, true);
    let columns = [
        column("id", 0, false),
        column("at", 1, false),
        column("note", 2, false),
        tag,
        column("rank", 0, true),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().take(3 + added)).unwrap()
}

pub(crate) fn wide_window(added: usize, from: u64, to: u64, upserts: &[Row]) -> Window {
    let rows = MemoryRows::new().with_upserts([widened(&batch(upserts), added)]);
    Window::new(wide_table(added), at(from), at(to), Arc::new(rows))
}

/// Values of the column `tag`, in which the empty text stands for null.
pub(crate) fn tags<const N: usize>(tags: [&str; N]) -> Vec<Option<String>> {
    tags.map(|tag| (!tag.is_empty()).then(|| tag.to_owned())).into()
}

/// The statement that a refusal asks the table's owner to run.
#[cfg(any(feature = "doris", feature = "postgres"))]
pub(crate) fn statement_in(error: SinkError) -> String {
    match error {
        SinkError::NeedsAlter { statement, .. } => statement,
        other => panic!("{other}"),
    }
}

/// Rows that call a function in place of waiting for their commit.
pub(crate) struct Committing<F>(pub(crate) MemoryRows, pub(crate) F);

impl<F: Fn() -> Result<(), SinkError> + Send + Sync> Rows for Committing<F> {
    fn shards(&self) -> usize {
        self.0.shards()
    }

    fn upserts(&self, shard: usize) -> Batches<'_> {
        self.0.upserts(shard)
    }

    fn deletes(&self) -> Batches<'_> {
        self.0.deletes()
    }

    fn wait_until_durable(&self) -> Result<(), SinkError> {
        self.1()
    }
}
