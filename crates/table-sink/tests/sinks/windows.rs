//! Windows and changelogs check their rows, and tell keys apart.

use std::sync::Arc;

use arrow_array::*;
use table_sink::*;

use crate::support::*;

#[test]
fn a_window_can_be_read_again_and_carries_its_sequence() {
    let window = window(0, 1, &rows(0..3, "a"), &[]);
    let read = || window.upserts(1).flat_map(|batch| unbatch(&batch.unwrap())).collect::<Vec<_>>();
    assert_eq!([read(), read()], [rows([0], "a"), rows([0], "a")]);
    assert_eq!((window.sequence(), window.with_sequence(7).sequence()), (None, Some(7)));
}

#[test]
fn a_delete_whose_key_is_upserted_is_dropped() {
    let window = window(0, 1, &rows([1], ""), &rows([1, 2, 2], ""));
    let net: Vec<_> = window.net_deletes().unwrap().map(Result::unwrap).collect();
    assert_eq!(net[0].columns(), &batch(&rows([2], "")).columns()[..2]);
}

#[test]
fn a_changelog_splits_by_tag() {
    let split = |last: &str| {
        let log = record_batch!(
            ("tag", Utf8, ["INSERT", "INSERT", "DELETE", "UPDATE_AFTER", "UPDATE_BEFORE", last]),
            ("id", Int64, [1, 2, 1, 2, 3, 4]),
            ("at", Int64, [1, 2, 1, 2, 3, 4]),
            ("note", Utf8, ["a", "a", "a", "b", "a", "b"])
        );
        MemoryRows::from_changelog(&table(), &[log.unwrap()], "tag")
    };
    let changes = split("UPDATE").unwrap();
    assert_eq!(unbatch(&changes.upserts(0).next().unwrap().unwrap()), rows([2, 4], "b"));
    let deletes = changes.deletes().next().unwrap().unwrap();
    assert_eq!(deletes.columns(), &batch(&rows([1], "")).columns()[..2]);
    assert!(split("MERGE").unwrap_err().to_string().contains("the tag MERGE"));
}

#[test]
fn bad_tables_and_batches_are_errors() {
    assert!(Table::new("../t", table().schema(), &["id"]).is_err());
    assert!(Table::new("t", table().schema(), &[]).is_err());
    assert!(table().cut_by("note").is_err());
    let added = |table: Table, count| table.with_added_columns(count).unwrap_err().to_string();
    assert!(added(wide_table(2), 3).contains("column note takes no nulls"));
    assert!(added(wide_table(2), 9).contains("column id is in the key"));
    let rows = MemoryRows::new().with_upserts([record_batch!(("id", Int32, [1])).unwrap()]);
    let window = Window::new(table(), at(0), at(1), Arc::new(rows));
    let error = window.upserts(0).next().unwrap().unwrap_err();
    insta::assert_snapshot!(error, @"table t: a batch does not fit: column id is Int32, not Int64");
}

#[test]
fn a_long_value_that_repeats_is_unpacked_a_little_at_a_time() {
    let values = Arc::new(StringArray::from(vec!["x".repeat(1 << 20)]));
    let notes = Int32DictionaryArray::new(vec![0; 4096].into(), values);
    let plain = batch(&rows(0..4096, ""));
    let columns = [plain.column(0).clone(), plain.column(1).clone(), Arc::new(notes)];
    let packed = RecordBatch::try_from_iter(["id", "at", "note"].into_iter().zip(columns));
    let rows = MemoryRows::new().with_upserts([packed.unwrap()]);
    let window = Window::new(table(), at(0), at(1), Arc::new(rows));
    let second = unbatch(&window.upserts(0).nth(1).unwrap().unwrap());
    assert_eq!((second.len(), second[0].0, second[0].2.len()), (16, 16, 1 << 20));
}

/// How many of `deleted` are left once those with a key in `upserted` are dropped.
fn net_deletes(upserted: Vec<ArrayRef>, deleted: Vec<ArrayRef>) -> usize {
    let names = &["a", "b"][..upserted.len()];
    let batch = |columns: Vec<ArrayRef>| {
        let nullable = names.iter().zip(columns).map(|(name, column)| (name, column, true));
        RecordBatch::try_from_iter_with_nullable(nullable).unwrap()
    };
    let (upserts, deletes) = (batch(upserted), batch(deleted));
    let table = Table::new("t", upserts.schema(), names).unwrap();
    let rows = MemoryRows::new().with_upserts([upserts]).with_deletes([deletes]);
    let window = Window::new(table, at(0), at(1), Arc::new(rows));
    window.net_deletes().unwrap().map(|batch| batch.unwrap().num_rows()).sum()
}

#[test]
fn keys_of_every_type_are_equal_when_their_values_are() {
    let text = [Some("a"), Some("b"), None];
    let bytes = text.map(|text| text.map(str::as_bytes));
    let columns: [ArrayRef; 10] = [
        Arc::new(StringArray::from_iter(text)),
        Arc::new(LargeStringArray::from_iter(text)),
        Arc::new(StringViewArray::from_iter(text)),
        Arc::new(BinaryArray::from_iter(bytes)),
        Arc::new(LargeBinaryArray::from_iter(bytes)),
        Arc::new(BinaryViewArray::from_iter(bytes)),
        Arc::new(
            FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes.into_iter(), 1).unwrap(),
        ),
        Arc::new(BooleanArray::from_iter([Some(true), Some(false), None])),
        Arc::new(Int16Array::from_iter([Some(256), Some(0), None])),
        Arc::new(Decimal128Array::from_iter([Some(1 << 100), Some(0), None])),
    ];
    for column in columns {
        for (upserted, deleted) in (0..9).map(|pair| (pair / 3, pair % 3)) {
            let left = net_deletes(vec![column.slice(upserted, 1)], vec![column.slice(deleted, 1)]);
            assert_eq!(left, usize::from(upserted != deleted), "{}", column.data_type());
        }
    }
}

#[test]
fn each_column_of_a_key_counts_in_its_own_place() {
    let values = ["", "a", "b", "ab", "bc", "c"];
    let pairs = Vec::from_iter(values.iter().flat_map(|a| values.map(|b| [*a, b])));
    let columns = |pairs: &[[&str; 2]]| {
        let column =
            |at| StringArray::from_iter_values(pairs.iter().map(|pair: &[&str; 2]| pair[at]));
        vec![Arc::new(column(0)) as ArrayRef, Arc::new(column(1))]
    };
    assert_eq!(net_deletes(columns(&pairs[..1]), columns(&pairs)), pairs.len() - 1);
}

#[test]
fn a_key_cannot_be_nested() {
    let lists = ListArray::from_iter_primitive::<types::Int32Type, _, _>([Some([Some(1)])]);
    let batch = RecordBatch::try_from_iter([("list", Arc::new(lists) as ArrayRef)]).unwrap();
    let error = Table::new("t", batch.schema(), &["list"]).unwrap_err();
    assert!(error.to_string().contains("key column list"), "{error}");
}
