//! The Doris table that stands for an Arrow one.

use arrow_schema::{DataType, TimeUnit};

use super::address::{Address, NAME_RULE, is_name};
use super::record;
use crate::Table;
use crate::error::{Result, SinkError};

/// A column of every table. Of two rows with one key, Doris keeps the higher.
pub(super) const SEQUENCE: &str = "_sink_sequence";
/// A key cannot be a `STRING`, and this is the longest `VARCHAR`.
pub(super) const MAX_KEY_BYTES: usize = 65533;
const MAX_DECIMAL_DIGITS: u8 = 38;

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub(super) name: String,
    pub(super) sql_type: String,
    pub(super) nullable: bool,
    pub(super) in_key: bool,
}

impl Column {
    pub(super) fn value(name: &str, sql_type: &str) -> Self {
        Self { name: name.into(), sql_type: sql_type.into(), nullable: true, in_key: false }
    }

    pub(super) fn key(name: &str, sql_type: &str, nullable: bool) -> Self {
        Self { nullable, in_key: true, ..Self::value(name, sql_type) }
    }

    pub(super) fn sequence() -> Self {
        Self { nullable: false, ..Self::value(SEQUENCE, "BIGINT") }
    }
}

/// A table's name and columns in Doris.
#[derive(Debug)]
pub(super) struct Layout {
    pub(super) name: String,
    /// The key, the values, then [`SEQUENCE`]. Values are nullable, as a delete has none.
    pub(super) columns: Vec<Column>,
    pub(super) table: Table,
}

impl Layout {
    pub(super) fn of(address: &Address, table: &Table) -> Result<Self> {
        let invalid = |problem: String| SinkError::invalid(table.name(), problem);
        let name = format!("{}{}", address.table_prefix, table.name());
        if !is_name(&name) {
            return Err(invalid(format!("with its prefix, a name in Doris must be {NAME_RULE}")));
        }
        if name.eq_ignore_ascii_case(record::TABLE) {
            return Err(invalid("the sink keeps its records under that name; use another".into()));
        }
        let schema = table.schema();
        let values = (0..schema.fields().len()).filter(|at| !table.key().contains(at));
        let mut columns = Vec::new();
        for at in table.key().iter().copied().chain(values) {
            let (field, in_key) = (schema.field(at), table.key().contains(&at));
            let (name, data_type) = (field.name(), field.data_type());
            let sql_type = sql_type(data_type, in_key).ok_or_else(|| {
                invalid(format!("column {name} is {data_type}, which Doris lacks; convert it"))
            })?;
            columns.push(match in_key {
                true => Column::key(name, &sql_type, field.is_nullable()),
                false => Column::value(name, &sql_type),
            });
        }
        columns.push(Column::sequence());
        let mut seen = std::collections::HashSet::new();
        if let Some(twin) = columns.iter().find(|column| !seen.insert(column.name.to_lowercase())) {
            return Err(invalid(format!(
                "Doris would have two columns named {}, as it ignores case; rename one",
                twin.name
            )));
        }
        Ok(Self { name, columns, table: table.clone() })
    }

    /// The columns that came after the table's first version. They stand at the same places here as
    /// in its schema, since no key column follows them.
    pub(super) fn added(&self) -> &[Column] {
        &self.columns[self.table.added_columns()]
    }
}

fn sql_type(data_type: &DataType, in_key: bool) -> Option<String> {
    use DataType::*;
    let text = || if in_key { format!("VARCHAR({MAX_KEY_BYTES})") } else { "STRING".into() };
    let name = match data_type {
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 | UInt8 => "SMALLINT",
        Int32 | UInt16 | Time32(_) => "INT",
        Int64 | UInt32 | Time64(_) | Duration(_) => "BIGINT",
        UInt64 => "LARGEINT",
        Float16 | Float32 | Float64 if in_key => return Some(text()),
        Float16 | Float32 => "FLOAT",
        Float64 => "DOUBLE",
        Date32 => "DATE",
        // Rounding would make one key of two.
        Timestamp(TimeUnit::Nanosecond, _) if in_key => "BIGINT",
        Timestamp(..) | Date64 => "DATETIME(6)",
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale) => {
            let fits = *digits <= MAX_DECIMAL_DIGITS && *scale >= 0;
            return Some(if fits { format!("DECIMAL({digits},{scale})") } else { text() });
        }
        Null | Utf8 | LargeUtf8 | Utf8View => return Some(text()),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => return Some(text()),
        Dictionary(_, values) => return sql_type(values, in_key),
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            return sql_type(item.data_type(), false).map(|_| text());
        }
        Struct(fields) => {
            return fields.iter().all(|f| sql_type(f.data_type(), false).is_some()).then(text);
        }
        _ => return None,
    };
    Some(name.into())
}

/// One spelling for the several that releases of Doris print for a type.
pub(super) fn canonical(sql_type: &str) -> String {
    let name = sql_type.to_uppercase().replace(' ', "").replace("V2", "").replace("V3", "");
    match name.split_once('(') {
        None if name == "TEXT" => "STRING".into(),
        Some(("VARCHAR", "*)")) => "VARCHAR(65533)".into(),
        Some(("TINYINT", "1)")) => "BOOLEAN".into(),
        Some((integer, _display_width)) if integer.ends_with("INT") => integer.into(),
        _ => name,
    }
}
