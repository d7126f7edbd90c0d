//! What the Parquet sink encodes, the `parquet` crate's reader gives back.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Int64Type};
use arrow_array::*;
use arrow_schema::{Field, Schema};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use arrow_select::take::{take, take_record_batch};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder as Reader;
use parquet::basic::{Compression, Encoding};
use parquet::file::statistics::Statistics;
use rand::prelude::*;
use table_sink::{Delivery, MemoryRows, ParquetSink, Table, Window};
use tempfile::TempDir;

use crate::support::{at, block_on};

fn column<T>(
    rng: &mut StdRng,
    rows: usize,
    mut value: impl FnMut(&mut StdRng) -> T,
) -> Vec<Option<T>> {
    let nulls = *[0.0, 0.0, 0.01, 0.5, 1.0].choose(rng).unwrap();
    (0..rows).map(|_| (!rng.random_bool(nulls)).then(|| value(rng))).collect()
}

fn integers(rng: &mut StdRng, rows: usize) -> Vec<Option<i64>> {
    let (shift, extremes) = (rng.random_range(0..64), rng.random_bool(0.2));
    column(rng, rows, |rng| match extremes {
        true => *[i64::MIN, i64::MAX, 0, -1].choose(rng).unwrap(),
        false => rng.random::<i64>() >> shift,
    })
}

fn strings(rng: &mut StdRng, rows: usize) -> StringArray {
    let distinct = *[1, 3, 300, usize::MAX].choose(rng).unwrap();
    let value = |rng: &mut StdRng| match rng.random_range(0..distinct) {
        0 => String::new(),
        n => format!("{}{n}", "é".repeat(n % 20)),
    };
    column(rng, rows, value).into()
}

/// Rows with the ids from `first` on, as a slice of longer arrays.
fn random_batch(rng: &mut StdRng, first: i64, rows: usize) -> RecordBatch {
    let skipped = rng.random_range(0..11);
    let all = skipped + rows + 3;
    let times = TimestampMicrosecondArray::from(integers(rng, all)).with_timezone("UTC");
    let float = |rng: &mut StdRng| f64::from_bits(rng.random());
    let columns: [(_, ArrayRef, _); 9] = [
        ("id", Arc::new(Int64Array::from_iter_values((first - skipped as i64..).take(all))), false),
        ("int", Arc::new(Int64Array::from(integers(rng, all))), true),
        ("time", Arc::new(times), true),
        ("day", Arc::new(Date32Array::from(column(rng, all, |rng| rng.random()))), true),
        ("float", Arc::new(Float64Array::from(column(rng, all, float))), true),
        ("flag", Arc::new(BooleanArray::from(column(rng, all, |rng| rng.random()))), true),
        ("text", Arc::new(strings(rng, all)), true),
        ("more", Arc::new(strings(rng, all)), true),
        (
            "word",
            Arc::new(strings(rng, all).iter().map(|s| s.or(Some("-"))).collect::<StringArray>()),
            false,
        ),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap().slice(skipped, rows)
}

/// The same rows, with some string columns as dictionaries that have duplicates and nulls.
fn with_dictionaries(rng: &mut StdRng, batch: &RecordBatch) -> RecordBatch {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, column)| {
        let column: ArrayRef = match (column.as_string_opt::<i32>(), rng.random_range(0..4)) {
            (Some(text), 0) => Arc::new(text.iter().collect::<Int32DictionaryArray>()),
            (Some(text), 1) => {
                let keys = (0..text.len() as i32).collect();
                Arc::new(Int32DictionaryArray::new(keys, column.clone()))
            }
            _ => column.clone(),
        };
        (field.name(), column)
    });
    RecordBatch::try_from_iter(columns).unwrap()
}

fn parts(dir: &Path) -> impl Iterator<Item = Reader<File>> {
    parts_in(&dir.join("t"))
}

fn parts_in(dir: &Path) -> impl Iterator<Item = Reader<File>> + use<> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let parts = paths.filter(|path| path.extension().is_some());
    parts.map(|path| Reader::try_new(File::open(path).unwrap()).unwrap())
}

fn assert_holds(dir: &Path, table: &Table, expected: &RecordBatch) {
    let schema = ArrowSchemaConverter::new().convert(&table.schema()).unwrap();
    let mut batches = Vec::new();
    for part in parts(dir) {
        assert_eq!((part.schema(), part.parquet_schema()), (&table.schema(), &schema));
        let footer = part.metadata().file_metadata();
        assert_eq!((footer.version(), footer.column_orders().is_some()), (1, true));
        batches.extend(part.build().unwrap().map(Result::unwrap));
    }
    let found = concat_batches(&table.schema(), &batches).unwrap();
    let mut order: Vec<u32> = (0..found.num_rows() as u32).collect();
    order.sort_by_key(|&row| found.column(0).as_primitive::<Int64Type>().value(row as usize));
    assert!(&take_record_batch(&found, &UInt32Array::from(order)).unwrap() == expected);
}

/// Loads `batches` as one shard, then has every third row deleted, which rewrites the rest.
fn round_trip(rng: &mut StdRng, table: &Table, batches: &[RecordBatch]) -> TempDir {
    let dir = TempDir::new().unwrap();
    let sink = ParquetSink::new(dir.path(), &dir.path().join(".staging"));
    let sink = if rng.random() { sink.with_memory(4 << 20) } else { sink };
    let delivery = Delivery::open(&dir.path().join(".cursors")).unwrap();
    let all = concat_batches(&table.schema(), batches).unwrap();

    let given = batches.iter().map(|batch| with_dictionaries(rng, batch));
    let window =
        Window::new(table.clone(), at(0), at(1), Arc::new(MemoryRows::new().with_upserts(given)));
    let plain: Vec<_> = window.upserts(0).map(Result::unwrap).collect();
    assert!(plain.iter().eq(batches.iter().filter(|batch| batch.num_rows() > 0)));
    block_on(delivery.deliver(&sink, &window)).unwrap();
    assert_holds(dir.path(), table, &all);

    let rows_where = |keep: fn(usize) -> bool| {
        filter_record_batch(&all, &(0..all.num_rows()).map(|row| Some(keep(row))).collect())
            .unwrap()
    };
    let key_and_cut: Vec<_> = [0].into_iter().chain(table.cut()).collect();
    let deletes =
        MemoryRows::new().with_deletes(rows_where(|row| row % 3 == 1).project(&key_and_cut));
    let window = Window::new(table.clone(), at(1), at(2), Arc::new(deletes)).with_exact_deletes();
    block_on(delivery.deliver(&sink, &window)).unwrap();
    assert_holds(dir.path(), table, &rows_where(|row| row % 3 != 1));
    dir
}

fn table_of(batch: &RecordBatch) -> Table {
    Table::new("t", batch.schema(), &["id"]).unwrap()
}

#[test]
fn random_tables_come_back() {
    for seed in 0..60 {
        let (rng, mut next) = (&mut StdRng::seed_from_u64(seed), 0);
        let mut batches = Vec::new();
        for _ in 0..=seed % 4 {
            let rows = *[0, 1, 2, 8, 65, 66, 257, 258, 700, 1500].choose(rng).unwrap();
            batches.push(random_batch(rng, next, rows));
            next += rows as i64;
        }
        let table = table_of(&batches[0]).cut_by(["int", "time", "day"][seed as usize % 3]);
        round_trip(rng, &table.unwrap(), &batches);
    }
}

#[test]
fn deltas_of_every_width_come_back() {
    let rng = &mut StdRng::seed_from_u64(1);
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..300));
    let widths = (0..64).map(|shift| {
        let sums = (0..300).scan(0i64, |sum, _| {
            *sum = sum.wrapping_add_unsigned(rng.random::<u64>() >> shift);
            Some(*sum)
        });
        (format!("c{shift}"), Arc::new(Int64Array::from_iter_values(sums)) as ArrayRef)
    });
    let batch = RecordBatch::try_from_iter([("id".into(), ids)].into_iter().chain(widths)).unwrap();
    round_trip(rng, &table_of(&batch), &[batch]);
}

#[test]
fn a_full_dictionary_still_takes_every_value() {
    let batch = |n: i64| {
        let huge = n.to_string().repeat(1 << 20);
        let text = StringArray::from(vec![Some("a"), None, Some(&huge[..]), Some("")]);
        let ids = Int64Array::from_iter_values(n * 4..n * 4 + 4);
        RecordBatch::try_from_iter([("id", Arc::new(ids) as ArrayRef), ("text", Arc::new(text))])
            .unwrap()
    };
    let batches: Vec<_> = (0..3).map(batch).collect();
    for seed in 0..6 {
        let dir = round_trip(&mut StdRng::seed_from_u64(seed), &table_of(&batches[0]), &batches);
        let sink = ParquetSink::new(dir.path(), &dir.path().join(".staging"));
        let first_version = sink.leftovers().unwrap().remove(0).path;
        let part = parts_in(&first_version).next().unwrap();
        let pages = part.metadata().row_group(0).column(1).page_encoding_stats_mask().unwrap();
        assert!(pages.is_only(Encoding::RLE_DICTIONARY));
    }
}

#[test]
fn other_types_and_keys_take_dictionaries_too() {
    let batch = record_batch!(
        ("id", Int64, [1, 2, 3]),
        ("n", Int16, [1, 1, 2]),
        ("s", Utf8, ["a", "b", "a"])
    );
    let batch = batch.unwrap();
    for seed in 0..8 {
        round_trip(
            &mut StdRng::seed_from_u64(seed),
            &table_of(&batch),
            std::slice::from_ref(&batch),
        );
    }

    let keys = Int32DictionaryArray::from_iter(["a", "b"]);
    let plain = take(keys.values(), keys.keys(), None).unwrap();
    let schema = Schema::new(vec![Field::new("s", plain.data_type().clone(), false)]);
    let table = Table::new("t", Arc::new(schema), &["s"]).unwrap();
    let dir = TempDir::new().unwrap();
    let sink = ParquetSink::new(dir.path(), &dir.path().join(".staging"));
    let delivery = Delivery::open(&dir.path().join(".cursors")).unwrap();
    for (from, column) in [(0, plain), (1, Arc::new(keys))] {
        let rows = MemoryRows::new().with_upserts(RecordBatch::try_from_iter([("s", column)]));
        let window = Window::new(table.clone(), at(from), at(from + 1), Arc::new(rows));
        block_on(delivery.deliver(&sink, &window)).unwrap();
    }
    let rows = parts(dir.path()).map(|part| part.metadata().file_metadata().num_rows());
    assert_eq!(rows.sum::<i64>(), 2);
}

#[test]
fn the_cut_column_alone_has_statistics() {
    let days = PrimitiveArray::<Date32Type>::from(vec![Some(7), Some(0), None, Some(-3)]);
    let columns: [(_, ArrayRef); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..4))),
        ("int", Arc::new(Int64Array::from(vec![i64::MAX, 0, i64::MIN, 1]))),
        ("day", Arc::new(days)),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let int = Statistics::int64(Some(i64::MIN), Some(i64::MAX), None, Some(0), false);
    let day = Statistics::int32(Some(-3), Some(7), None, Some(1), false);
    for (cut, expected) in [("int", [None, Some(&int), None]), ("day", [None, None, Some(&day)])] {
        let table = table_of(&batch).cut_by(cut).unwrap();
        let dir = round_trip(&mut StdRng::seed_from_u64(0), &table, std::slice::from_ref(&batch));
        let part = parts(dir.path()).next().unwrap();
        let columns = part.metadata().row_group(0).columns().iter();
        assert_eq!(columns.map(|column| column.statistics()).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_dictionary_runs_out_of_indices() {
    let rows = 70_000;
    // Early repeats commit the column to a dictionary; no later value repeats.
    let text = (0..rows).map(|row: i64| format!("{:x}", (row - 2000).max(0)));
    let columns: [(_, ArrayRef); 2] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..rows))),
        ("text", Arc::new(StringArray::from_iter_values(text))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    for seed in 0..2 {
        round_trip(
            &mut StdRng::seed_from_u64(seed),
            &table_of(&batch),
            std::slice::from_ref(&batch),
        );
    }
}

#[test]
fn an_intakes_row_groups_come_back_in_every_codec() {
    let (rng, rows) = (&mut StdRng::seed_from_u64(1), 20_000);
    let mut texts = |distinct: usize, first_row: usize, text: fn(&mut StdRng) -> String| {
        let values = StringArray::from_iter_values((0..distinct).map(|_| text(rng)));
        let key =
            |row| (row >= first_row).then(|| rng.random_range(0..=row * distinct / rows) as i32);
        Arc::new(Int32DictionaryArray::new((0..rows).map(key).collect(), Arc::new(values)))
    };
    let client = texts(3000, 0, |rng| format!("{:x}", rng.random::<u64>()));
    let path = texts(3000, 9000, |rng| format!("/a/rather/long/path/to/{}", rng.random::<u8>()));
    let columns: [(_, ArrayRef); 5] = [
        ("id", Arc::new(Int64Array::from_iter_values((0..rows as i64).map(|row| row * 211)))),
        (
            "size",
            Arc::new(Int64Array::from_iter_values((0..rows).map(|_| rng.random_range(0..1 << 30)))),
        ),
        (
            "millis",
            Arc::new(Float64Array::from(column(rng, rows, |rng| f64::from(rng.random::<u8>())))),
        ),
        ("client", client),
        ("path", path),
    ];
    let packed = RecordBatch::try_from_iter(columns.clone()).unwrap();
    let unpacked = columns.map(|(name, column)| match column.as_any_dictionary_opt() {
        Some(packed) => (name, take(packed.values(), packed.keys(), None).unwrap()),
        None => (name, column),
    });
    let expected = RecordBatch::try_from_iter(unpacked).unwrap();

    let (dir, table) = (TempDir::new().unwrap(), table_of(&expected));
    let sink = ParquetSink::new(dir.path(), &dir.path().join(".staging"));
    let intake = sink.intake(&table, 1, &dir.path().join(".incoming"));
    let part = intake.start(packed).unwrap().finish(&Default::default()).unwrap();
    let window = Window::new(table.clone(), at(0), at(1), Arc::new(MemoryRows::new()))
        .with_incoming(intake.seal(vec![part]).unwrap().unwrap());
    let delivery = Delivery::open(&dir.path().join(".cursors")).unwrap();
    block_on(delivery.deliver(&sink, &window)).unwrap();
    assert_holds(dir.path(), &table, &expected);
    let part = parts(dir.path()).next().unwrap();
    let columns = part.metadata().row_group(0).columns().iter();
    let is_snappy = columns.map(|column| column.compression() == Compression::SNAPPY);
    assert_eq!(Vec::from_iter(is_snappy), [false, false, true, false, true]);
}

#[test]
fn numbers_come_back_when_they_stop_repeating() {
    let batch = |first: i64| {
        let ids = first..first + 3000;
        let number = |id: i64| if id < 7000 { id % 50 } else { id };
        let columns: [(_, ArrayRef); 3] = [
            ("id", Arc::new(Int64Array::from_iter_values(ids.clone()))),
            ("int", Arc::new(Int64Array::from_iter_values(ids.clone().map(number)))),
            ("float", Arc::new(Float64Array::from_iter_values(ids.map(|id| -(number(id) as f64))))),
        ];
        RecordBatch::try_from_iter(columns).unwrap()
    };
    let batches = [0, 3000, 6000, 9000, 12_000, 15_000].map(batch);
    round_trip(&mut StdRng::seed_from_u64(1), &table_of(&batches[0]), &batches);
}
