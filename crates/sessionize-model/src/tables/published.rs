//! Reads cells of a table's published rows.

use std::borrow::Cow;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, RecordBatch};

use super::text::{text_at, unescape};

/// Some columns of a batch, by their places in a list of names. A null, and a column that the batch lacks,
/// reads as empty or as 0.
pub struct PublishedRows<'a>(Vec<Option<&'a ArrayRef>>);

impl<'a> PublishedRows<'a> {
    /// The columns by these names.
    pub fn of(batch: &'a RecordBatch, names: &[&str]) -> Self {
        Self(names.iter().map(|name| batch.column_by_name(name)).collect())
    }

    /// The bytes that a text stands for.
    pub fn text(&self, column: usize, row: usize) -> Cow<'a, [u8]> {
        let text = self.0[column].and_then(|column| text_at(column, row)).unwrap_or_default();
        if text.contains('\\') { unescape(text).into() } else { text.as_bytes().into() }
    }

    /// A count, a time in microseconds, or a date in days.
    pub fn number(&self, column: usize, row: usize) -> i64 {
        let Some(column) = self.0[column].filter(|column| column.is_valid(row)) else { return 0 };
        let count = column.as_primitive_opt::<Int64Type>().map(|it| it.value(row));
        let time = || column.as_primitive_opt::<TimestampMicrosecondType>().map(|it| it.value(row));
        let date = || column.as_primitive_opt::<Date32Type>().map(|it| it.value(row).into());
        count.or_else(time).or_else(date).unwrap_or_default()
    }
}
