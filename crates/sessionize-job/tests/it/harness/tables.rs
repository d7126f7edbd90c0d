//! Reads a table as any other program would: every file that matches `OUT/<table>/*.parquet`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::reader::SerializedFileReader;
use parquet::record::Field;
use serde_json::Value;

pub(crate) const TABLES: [&str; 6] = ["sessions", "users", "rejects", "traffic", "top", "hits"];
/// The tables that can be written again from the state.
pub(crate) const IN_THE_STATE: [&str; 5] = ["sessions", "users", "rejects", "traffic", "top"];

/// An object with a member for each column. Times are microseconds, and dates days since 1970.
pub(crate) type Row = Value;

pub(crate) fn table_files(out: &Path, table: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(out.join(table)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|end| end == "parquet")).collect()
}

/// In no particular order.
pub(crate) fn rows(out: &Path, table: &str) -> Vec<Row> {
    let open = |path| SerializedFileReader::new(File::open(path).unwrap()).unwrap();
    let records = table_files(out, table).into_iter().flat_map(open).map(Result::unwrap);
    records.map(|record| record.into_columns().into_iter().map(cell).collect()).collect()
}

fn cell((column, field): (String, Field)) -> (String, Value) {
    let value = match field {
        Field::Null => Value::Null,
        Field::Bool(value) => value.into(),
        Field::Long(value) | Field::TimestampMicros(value) => value.into(),
        Field::Date(days) => days.into(),
        Field::Double(value) => value.into(),
        Field::Str(value) => value.into(),
        other => panic!("{column} has an unexpected type: {other:?}"),
    };
    (column, value)
}

/// A property in the file of a table that was written last.
pub(crate) fn property(out: &Path, table: &str, name: &str) -> Option<String> {
    let file = File::open(table_files(out, table).into_iter().max().unwrap()).unwrap();
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    reader.schema().metadata().get(name).cloned()
}

/// A line for each column.
pub(crate) fn schema(out: &Path, table: &str) -> String {
    let file = File::open(&table_files(out, table)[0]).unwrap();
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let columns = reader.schema().fields().iter().map(|field| {
        let nulls = if field.is_nullable() { ", nullable" } else { "" };
        format!("{}: {}{nulls}\n", field.name(), field.data_type())
    });
    columns.collect()
}
