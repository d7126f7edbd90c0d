//! A table's names and column types in PostgreSQL.

use std::fmt;

use arrow_schema::DataType;

use crate::Table;
use crate::error::{Result, SinkError};

/// The server cuts a longer name short, and two names could become one.
const MAX_NAME_BYTES: usize = 63;
const RECORDS: &str = "table_sink_snapshots";

/// A [`Table`] that PostgreSQL can hold.
pub(super) struct Layout {
    pub(super) table: Table,
    /// With the prefix, not quoted.
    pub(super) name: String,
    /// The bookkeeping table's name, likewise.
    pub(super) records: String,
    pub(super) columns: Vec<Column>,
}

pub(super) struct Column {
    pub(super) name: String,
    pub(super) quoted: String,
    pub(super) sql_type: SqlType,
    pub(super) nullable: bool,
    pub(super) in_key: bool,
}

impl Layout {
    pub(super) fn new(table: &Table, prefix: &str) -> Result<Self> {
        let invalid = |problem: String| SinkError::invalid(table.name(), problem);
        let checked = |what: &str, name: String| {
            if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains('\0') {
                return Ok(name);
            }
            Err(invalid(format!(
                "PostgreSQL cannot name a {what} {name:?}; \
                 use 1 to {MAX_NAME_BYTES} bytes with no NUL"
            )))
        };
        let name = checked("table", format!("{prefix}{}", table.name()))?;
        let records = checked("table", format!("{prefix}{RECORDS}"))?;
        if name == records {
            return Err(invalid("the sink keeps its records under this name; use another".into()));
        }
        let mut columns = Vec::new();
        for (at, field) in table.schema().fields().iter().enumerate() {
            let name = checked("column", field.name().clone())?;
            let Some(sql_type) = SqlType::of(field.data_type()) else {
                return Err(invalid(format!(
                    "column {name} is {}, which the PostgreSQL sink cannot store; \
                     cast it to a number, time, boolean, string or binary type",
                    field.data_type()
                )));
            };
            let in_key = table.key().contains(&at);
            let nullable = field.is_nullable() && !in_key;
            columns.push(Column { quoted: quote(&name), name, sql_type, nullable, in_key });
        }
        Ok(Self { table: table.clone(), name, records, columns })
    }

    /// The columns that came after the table's first version.
    pub(super) fn added(&self) -> &[Column] {
        &self.columns[self.table.added_columns()]
    }

    /// The key's columns, in key order.
    pub(super) fn key(&self) -> Vec<&Column> {
        self.table.key().iter().map(|&at| &self.columns[at]).collect()
    }
}

impl Column {
    /// Its part of `CREATE TABLE`.
    pub(super) fn definition(&self) -> String {
        // Keys are equal when their bytes are, and bytes sort much faster than words.
        let collation =
            if self.in_key && self.sql_type == SqlType::Text { " COLLATE \"C\"" } else { "" };
        let nulls = if self.nullable { "" } else { " NOT NULL" };
        format!("{} {}{collation}{nulls}", self.quoted, self.sql_type)
    }
}

pub(super) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A piece of SQL for each column, with commas between.
pub(super) fn list<'a>(
    columns: impl IntoIterator<Item = &'a Column>,
    sql: impl Fn(&Column) -> String,
) -> String {
    columns.into_iter().map(sql).collect::<Vec<_>>().join(", ")
}

pub(super) fn names<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    list(columns, |column| column.quoted.clone())
}

/// The PostgreSQL type that holds an Arrow type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SqlType {
    Text,
    Bytea,
    Numeric {
        precision: u16,
        scale: u16,
    },
    /// A type of fixed width, as `format_type` spells it.
    Fixed(&'static str),
}

impl SqlType {
    pub(super) fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        Some(match data_type {
            Boolean => Self::Fixed("boolean"),
            Int8 | UInt8 | Int16 => Self::Fixed("smallint"),
            UInt16 | Int32 => Self::Fixed("integer"),
            UInt32 | Int64 => Self::Fixed("bigint"),
            UInt64 => Self::Numeric { precision: 20, scale: 0 },
            Float16 | Float32 => Self::Fixed("real"),
            Float64 => Self::Fixed("double precision"),
            Decimal32(digits, scale)
            | Decimal64(digits, scale)
            | Decimal128(digits, scale)
            | Decimal256(digits, scale) => {
                // Servers before version 15 know no negative scale.
                let (digits, places) = (u16::from(*digits), u16::from(scale.unsigned_abs()));
                match scale {
                    ..0 => Self::Numeric { precision: digits + places, scale: 0 },
                    0.. => Self::Numeric { precision: digits.max(places), scale: places },
                }
            }
            Utf8 | LargeUtf8 | Utf8View => Self::Text,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Bytea,
            Date32 | Date64 => Self::Fixed("date"),
            Time32(_) | Time64(_) => Self::Fixed("time without time zone"),
            Timestamp(_, None) => Self::Fixed("timestamp without time zone"),
            Timestamp(_, Some(_)) => Self::Fixed("timestamp with time zone"),
            Duration(_) => Self::Fixed("interval"),
            Dictionary(_, values) => return Self::of(values),
            _ => return None,
        })
    }

    /// Whether a value can be too long for a B-tree.
    pub(super) fn is_unbounded(self) -> bool {
        matches!(self, Self::Text | Self::Bytea)
    }

    /// Whether a column of type `found` takes the same bytes in a binary COPY, and loses nothing.
    pub(super) fn fits(self, found: &str) -> bool {
        found == self.to_string()
            || match self {
                Self::Text => found == "character varying",
                Self::Bytea => false,
                Self::Numeric { .. } => found == "numeric",
                // Microseconds, spelled out.
                Self::Fixed(name) => found.replace("(6)", "") == name,
            }
    }
}

impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text => f.write_str("text"),
            Self::Bytea => f.write_str("bytea"),
            Self::Numeric { precision, scale } => write!(f, "numeric({precision},{scale})"),
            Self::Fixed(name) => f.write_str(name),
        }
    }
}
