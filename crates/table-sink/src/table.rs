//! A table's name, columns, key and cut column.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Schema, SchemaRef};

use crate::error::{Result, SinkError};
use crate::{dictionaries, keys};

/// Leaves room for a prefix within the 255 bytes of a file name.
const MAX_NAME_BYTES: usize = 128;

/// What a sink must know of a table. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Table {
    name: Arc<str>,
    schema: SchemaRef,
    delete_schema: SchemaRef,
    key: Arc<[usize]>,
    cut: Option<usize>,
    first_added: usize,
    #[cfg_attr(not(feature = "parquet"), allow(dead_code))]
    full_part_rows: usize,
}

impl Table {
    /// Describes a table whose rows are told apart by the columns in `key`.
    ///
    /// The name must be usable as a file name. A key column is a number, time, boolean, string
    /// or binary value; keys are equal when their bytes are, and a null equals a null.
    pub fn new(name: &str, schema: SchemaRef, key: &[&str]) -> Result<Self> {
        let invalid = |problem: String| Err(SinkError::invalid(name, problem));
        check_name(name)?;
        let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        if let Some(twice) = repeated(&names).or(repeated(key)) {
            return invalid(format!("column {twice} is named twice; name it once"));
        }
        if key.is_empty() {
            return invalid("the key is empty; name at least one column".into());
        }
        let key: Arc<[usize]> =
            key.iter().map(|column| index_of(name, &schema, column)).collect::<Result<_>>()?;
        let fields: Vec<_> = key.iter().map(|&index| schema.field(index).clone()).collect();
        if let Some(field) = fields.iter().find(|field| !keys::can_be_key(field.data_type())) {
            return invalid(format!(
                "key column {} is {}; use a number, time, boolean, string or binary column",
                field.name(),
                field.data_type()
            ));
        }
        let delete_schema = Arc::new(Schema::new(fields));
        let first_added = schema.fields().len();
        Ok(Self {
            name: name.into(),
            schema,
            delete_schema,
            key,
            cut: None,
            first_added,
            full_part_rows: 1 << 14,
        })
    }

    /// Names the int64, timestamp or date column by whose ranges a sink may skip stored rows.
    pub fn cut_by(mut self, column: &str) -> Result<Self> {
        use DataType::{Date32, Date64, Int64, Timestamp};
        let cut = index_of(&self.name, &self.schema, column)?;
        let field = self.schema.field(cut);
        if !matches!(field.data_type(), Int64 | Timestamp(..) | Date32 | Date64) {
            let found = field.data_type();
            let problem =
                format!("cut column {column} is {found}; use an int64, timestamp or date");
            return Err(SinkError::invalid(&self.name, problem));
        }
        let mut fields = self.delete_schema.fields()[..self.key.len()].to_vec();
        if !self.key.contains(&cut) {
            fields.push(Arc::new(field.clone().with_nullable(true)));
        }
        self.delete_schema = Arc::new(Schema::new(fields));
        self.cut = Some(cut);
        Ok(self)
    }

    /// Says that the last `count` columns came after the table's first version, so that a
    /// destination may lack any trailing run of them. They are nullable, and none is in the key.
    ///
    /// A probe accepts such a destination, and the next load adds the columns.
    pub fn with_added_columns(self, count: usize) -> Result<Self> {
        let first_added = self.schema.fields().len().saturating_sub(count);
        for (at, field) in self.schema.fields().iter().enumerate().skip(first_added) {
            let problem = if self.key.contains(&at) {
                "is in the key; count only the columns that came later"
            } else if !field.is_nullable() {
                "takes no nulls; make it nullable"
            } else {
                continue;
            };
            let problem = format!("the added column {} {problem}", field.name());
            return Err(SinkError::invalid(&self.name, problem));
        }
        Ok(Self { first_added, ..self })
    }

    /// Makes the Parquet sink join small parts until they have so many rows, and not 16,384. No
    /// part gets over four times as many. Large parts make few files, and small ones make a change cheap.
    #[must_use]
    pub fn with_full_part_rows(self, full_part_rows: usize) -> Self {
        Self { full_part_rows, ..self }
    }

    #[cfg(feature = "parquet")]
    pub(crate) fn full_part_rows(&self) -> usize {
        self.full_part_rows
    }

    /// Where the [added columns](Self::with_added_columns) stand in [`schema`](Self::schema).
    pub fn added_columns(&self) -> Range<usize> {
        self.first_added..self.schema.fields().len()
    }

    /// The table's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The columns of its rows, and so of upserts.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The columns of deletes: the key, then the cut column (nullable) unless it is in the key.
    ///
    /// A null cut value means "not known", and makes a sink look everywhere.
    pub fn delete_schema(&self) -> SchemaRef {
        self.delete_schema.clone()
    }

    /// Where the key columns stand in [`schema`](Self::schema), in key order.
    pub fn key(&self) -> &[usize] {
        &self.key
    }

    /// Where the cut column stands in [`schema`](Self::schema).
    pub fn cut(&self) -> Option<usize> {
        self.cut
    }

    /// The columns of an earlier version of the table, which had `count` of them.
    #[cfg(feature = "parquet")]
    pub(crate) fn earlier_schema(&self, count: usize) -> SchemaRef {
        let fields =
            &self.schema.fields()[..count.clamp(self.first_added, self.schema.fields().len())];
        Arc::new(Schema::new_with_metadata(fields, self.schema.metadata().clone()))
    }

    /// Returns `batch` with exactly `schema`, provided that names, types and nulls agree with it.
    pub(crate) fn conform(&self, batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
        if Arc::ptr_eq(batch.schema_ref(), schema) {
            return Ok(batch);
        }
        let refuse = |why| SinkError::invalid(&self.name, format!("a batch does not fit: {why}"));
        let packed = dictionaries::data_type();
        let is_packed =
            |at| batch.columns().get(at).is_some_and(|c: &ArrayRef| c.data_type() == &packed);
        let allowed = dictionaries::schema_with(schema, is_packed);
        if let Some(why) = difference(batch.schema_ref(), &allowed) {
            return Err(refuse(why));
        }
        dictionaries::unpack(&batch, schema).map_err(|error| refuse(error.to_string()))
    }
}

/// Refuses a name that could not be that of a table's directory.
pub(crate) fn check_name(name: &str) -> Result<()> {
    if (1..=MAX_NAME_BYTES).contains(&name.len())
        && !name.starts_with('.')
        && !name.contains(['/', '\\', '\0'])
    {
        return Ok(());
    }
    let rule =
        format!("use a name of 1 to {MAX_NAME_BYTES} bytes with no slash, NUL or leading dot");
    Err(SinkError::invalid(name, rule))
}

/// The first column whose name or type differs, in words.
pub(crate) fn difference(found: &Schema, wanted: &Schema) -> Option<String> {
    let (found, wanted) = (found.fields(), wanted.fields());
    (0..found.len().max(wanted.len())).find_map(|at| match (found.get(at), wanted.get(at)) {
        (Some(found), Some(wanted)) if found.name() != wanted.name() => {
            Some(format!("column {} stands where {} should", found.name(), wanted.name()))
        }
        (Some(found), Some(wanted)) if found.data_type() != wanted.data_type() => {
            let name = found.name();
            Some(format!("column {name} is {}, not {}", found.data_type(), wanted.data_type()))
        }
        (Some(found), None) => Some(format!("column {} is not expected", found.name())),
        (None, Some(wanted)) => Some(format!("column {} is missing", wanted.name())),
        _ => None,
    })
}

fn index_of(table: &str, schema: &Schema, column: &str) -> Result<usize> {
    let missing = |_| SinkError::invalid(table, format!("its schema has no column {column}"));
    schema.index_of(column).map_err(missing)
}

fn repeated<'a>(names: &[&'a str]) -> Option<&'a str> {
    let mut seen = std::collections::HashSet::new();
    names.iter().copied().find(|name| !seen.insert(*name))
}
