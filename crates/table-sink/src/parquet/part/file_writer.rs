//! Writes one Parquet file: directly where the table's types allow, else by `ArrowWriter`.

use std::fs::File;
use std::io;
use std::sync::Mutex;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::direct::{self, DirectWriter, Encoder};
use super::general;
use super::summed_file::SummedFile;
use crate::parquet::manifest::Properties;
use crate::threads::lock;
use crate::{Table, dictionaries};

/// One table's encoders between files. Used memory is much cheaper to fill than fresh memory.
#[derive(Default)]
pub(crate) struct IdleEncoders(Mutex<Vec<Encoder>>);

pub(super) enum FileWriter {
    Direct(Box<DirectWriter>),
    General(Box<ArrowWriter<SummedFile>>, SchemaRef),
}

impl FileWriter {
    /// A writer for a file that will start with the rows of `first`.
    pub(super) fn new(
        file: File,
        table: &Table,
        first: &RecordBatch,
        idle: &IdleEncoders,
    ) -> Result<Self> {
        let file = SummedFile::new(file);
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

    /// Call it only where a row group has just ended, or at the start.
    pub(super) fn write_row_group(&mut self, batch: &RecordBatch) -> Result<()> {
        if let Self::Direct(writer) = self {
            writer.take_dictionaries_as_given();
        }
        self.write(batch).and_then(|()| self.end_row_group())
    }

    pub(super) fn end_row_group(&mut self) -> Result<()> {
        match self {
            Self::Direct(writer) => writer.end_row_group(),
            Self::General(writer, _) => writer.flush(),
        }
    }

    /// Returns the whole file, not yet synced, and its checksum.
    pub(super) fn finish(
        self,
        properties: &Properties,
        idle: &IdleEncoders,
    ) -> Result<(File, u64)> {
        let pairs = properties.iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
        match self {
            Self::Direct(writer) => {
                let (mut file, encoder) = writer.finish(pairs)?;
                let columns = encoder.columns();
                lock(&idle.0).push(encoder);
                Ok(file.finish(|end| declare_type_order(end, columns))?)
            }
            Self::General(mut writer, _) => {
                pairs.for_each(|pair| writer.append_key_value_metadata(pair));
                writer.flush()?;
                writer.inner_mut().start_footer();
                let columns = writer.finish()?.file_metadata().schema_descr().num_columns();
                Ok(writer.inner_mut().finish(|end| declare_type_order(end, columns))?)
            }
        }
    }
}

/// Encodes batches as one Parquet file that every reader takes, for a pipe or a socket.
pub struct ParquetStream(ArrowWriter<Vec<u8>>);

impl ParquetStream {
    /// Starts a file with these columns.
    pub fn new(schema: SchemaRef) -> io::Result<Self> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_offset_index_disabled(true);
        Ok(Self(ArrowWriter::try_new(Vec::new(), schema, Some(properties.build()))?))
    }

    /// Adds a row group, and returns the file's next bytes.
    pub fn write(&mut self, batch: &RecordBatch) -> io::Result<Vec<u8>> {
        self.0.write(batch).and_then(|()| self.0.flush())?;
        Ok(std::mem::take(self.0.inner_mut()))
    }

    /// Returns the file's last bytes.
    pub fn finish(mut self) -> io::Result<Vec<u8>> {
        let columns = self.0.finish()?.file_metadata().schema_descr().num_columns();
        let mut end = std::mem::take(self.0.inner_mut());
        declare_type_order(&mut end, columns).map(|()| end)
    }
}

/// The end of the footer's struct, the footer's length, and the magic number.
const AFTER_ORDERS: usize = 1 + 4 + 4;

/// The `parquet` crate declares the IEEE 754 total order for every float column, and Polars up to
/// 1.41 refuses such a footer (pola-rs/polars#27893). No float column has statistics here, so the
/// order of its type is as true. The orders end the footer, as three bytes of Thrift each.
fn declare_type_order(end_of_file: &mut [u8], columns: usize) -> io::Result<()> {
    const TYPE_ORDER: [u8; 3] = [0x1C, 0, 0];
    const TOTAL_ORDER: [u8; 3] = [0x2C, 0, 0];
    let end = end_of_file.len() - AFTER_ORDERS;
    for order in end_of_file[end - 3 * columns..end].as_chunks_mut().0 {
        if ![TYPE_ORDER, TOTAL_ORDER].contains(order) {
            return Err(io::Error::other("the footer does not end with its column orders"));
        }
        *order = TYPE_ORDER;
    }
    Ok(())
}
