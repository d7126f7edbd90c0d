//! Writes one Parquet file: directly where the table's types allow, else by `ArrowWriter`.

use std::fs::File;
use std::sync::Mutex;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;

use super::direct::{self, DirectWriter, Encoder};
use super::general;
use crate::parquet::manifest::Properties;
use crate::threads::lock;
use crate::{Table, dictionaries};

/// One table's encoders between files. Used memory is much cheaper to fill than fresh memory.
#[derive(Default)]
pub(crate) struct IdleEncoders(Mutex<Vec<Encoder>>);

pub(super) enum FileWriter {
    Direct(Box<DirectWriter>),
    General(Box<ArrowWriter<File>>, SchemaRef),
}

impl FileWriter {
    /// A writer for a file that will start with the rows of `first`.
    pub(super) fn new(
        file: File,
        table: &Table,
        first: &RecordBatch,
        idle: &IdleEncoders,
    ) -> Result<Self> {
        if direct::supports(table) {
            let encoder = lock(&idle.0).pop();
            let encoder = encoder.map_or_else(|| Encoder::new(table), Ok)?;
            return Ok(Self::Direct(Box::new(DirectWriter::new(file, encoder)?)));
        }
        let properties = general::properties(table, first);
        let writer = ArrowWriter::try_new(file, table.schema(), Some(properties))?;
        Ok(Self::General(Box::new(writer), table.schema()))
    }

    pub(super) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match self {
            Self::Direct(writer) => writer.write(batch),
            Self::General(writer, schema) => writer.write(&dictionaries::unpack(batch, schema)?),
        }
    }

    pub(super) fn end_row_group(&mut self) -> Result<()> {
        match self {
            Self::Direct(writer) => writer.end_row_group(),
            Self::General(writer, _) => writer.flush(),
        }
    }

    /// Returns the whole file, not yet synced.
    pub(super) fn finish(self, properties: &Properties, idle: &IdleEncoders) -> Result<File> {
        let pairs = properties.iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
        match self {
            Self::Direct(writer) => {
                let (file, encoder) = writer.finish(pairs)?;
                lock(&idle.0).push(encoder);
                Ok(file)
            }
            Self::General(mut writer, _) => {
                pairs.for_each(|pair| writer.append_key_value_metadata(pair));
                writer.finish()?;
                Ok(writer.inner().try_clone()?)
            }
        }
    }
}
