//! Rows that a window removes by a rule, and not by their keys.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, TimeUnit};

use crate::Table;
use crate::error::{Result, SinkError};

/// The least value that stays in a column.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Floor {
    pub column: usize,
    pub least: i64,
}

impl Floor {
    pub(crate) fn new(table: &Table, name: &str, least: i64) -> Result<Self> {
        let schema = table.schema();
        let is_fit = |column: &usize| {
            let kind = schema.field(*column).data_type();
            matches!(kind, DataType::Date32 | DataType::Timestamp(TimeUnit::Microsecond, _))
        };
        let problem =
            || format!("a floor needs a date or a time in microseconds, and {name} is none");
        let column = schema.index_of(name).ok().filter(is_fit);
        Ok(Self {
            column: column.ok_or_else(|| SinkError::invalid(table.name(), problem()))?,
            least,
        })
    }

    /// The least value as the text of a date, or of a time in UTC.
    #[cfg(any(feature = "doris", feature = "postgres"))]
    pub(crate) fn text(&self, table: &Table) -> String {
        use arrow_array::temporal_conversions::{date32_to_datetime, timestamp_us_to_datetime};
        match table.schema().field(self.column).data_type() {
            DataType::Date32 => {
                date32_to_datetime(self.least as i32).unwrap_or_default().date().to_string()
            }
            _ => timestamp_us_to_datetime(self.least).unwrap_or_default().to_string(),
        }
    }
}

type Stays = dyn Fn(&RecordBatch) -> Vec<bool> + Send + Sync;

/// A rule that tells which stored rows stay; see [`Window::with_sieve`](crate::Window::with_sieve).
#[derive(Clone)]
pub struct Sieve {
    columns: &'static [&'static str],
    stays: Arc<Stays>,
}

impl Sieve {
    /// `stays` gets batches with at least these `columns`, of which one of text may be a dictionary. It
    /// returns whether each row stays.
    pub fn new(
        columns: &'static [&'static str],
        stays: impl Fn(&RecordBatch) -> Vec<bool> + Send + Sync + 'static,
    ) -> Self {
        Self { columns, stays: Arc::new(stays) }
    }

    /// The columns that it looks at.
    pub fn columns(&self) -> &'static [&'static str] {
        self.columns
    }

    /// Whether each row stays.
    pub fn stays(&self, rows: &RecordBatch) -> Vec<bool> {
        (self.stays)(rows)
    }
}
