//! Writes flat tables of common types straight from Arrow buffers to Parquet pages.
//!
//! The `parquet` crate supplies the schema, the page headers and the footer, so readers see the
//! same columns as from its own writer. Every buffer outlives the file, to serve the next one.

mod bits;
mod chunk;
mod dictionary;
mod narrow;
mod numbering;
mod numbers;
mod pages;
mod strings;

use std::io::Write;
use std::mem;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowSchemaConverter, encode_arrow_schema};
use parquet::errors::Result;
use parquet::file::metadata::{
    FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::schema::types::SchemaDescPtr;

use self::chunk::{Chunk, Scratch};
use super::summed_file::SummedFile;
use crate::Table;

const MAGIC: &[u8] = b"PAR1";
/// The format asks writers for 1, whichever pages and encodings they use.
const FORMAT_VERSION: i32 = 1;
const CREATED_BY: &str = concat!("table-sink version ", env!("CARGO_PKG_VERSION"));

/// Whether every column of `table` has a type that is encoded here.
pub(super) fn supports(table: &Table) -> bool {
    use DataType::{Boolean, Date32, Float64, Int64, Timestamp, Utf8};
    let supported =
        |kind: &_| matches!(kind, Int64 | Timestamp(..) | Date32 | Float64 | Boolean | Utf8);
    table.schema().fields().iter().all(|field| supported(field.data_type()))
}

/// The schema and the buffers for one file at a time of a table that is [supported](supports).
pub(super) struct Encoder {
    schema: SchemaDescPtr,
    arrow_schema: KeyValue,
    chunks: Vec<Chunk>,
    scratch: Scratch,
}

impl Encoder {
    pub(super) fn new(table: &Table) -> Result<Self> {
        let schema = Arc::new(ArrowSchemaConverter::new().convert(&table.schema())?);
        let arrow_schema =
            KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(&table.schema()));
        let chunk = |at| Chunk::new(schema.column(at), table.cut() == Some(at));
        let chunks = (0..schema.num_columns()).map(chunk).collect();
        Ok(Self { schema, arrow_schema, chunks, scratch: Scratch::default() })
    }

    pub(super) fn columns(&self) -> usize {
        self.chunks.len()
    }
}

pub(super) struct DirectWriter {
    encoder: Encoder,
    file: SummedFile,
    offset: i64,
    groups: Vec<RowGroupMetaData>,
    rows_in_group: usize,
}

impl DirectWriter {
    pub(super) fn new(mut file: SummedFile, encoder: Encoder) -> Result<Self> {
        file.write_all(MAGIC)?;
        Ok(Self { encoder, file, offset: MAGIC.len() as i64, groups: Vec::new(), rows_in_group: 0 })
    }

    /// Takes the table's columns, or for `Utf8` a dictionary whose values are not null.
    pub(super) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        self.rows_in_group += batch.num_rows();
        let Encoder { chunks, scratch, .. } = &mut self.encoder;
        chunks
            .iter_mut()
            .zip(batch.columns())
            .try_for_each(|(chunk, array)| chunk.push(array, scratch))
    }

    /// Says that the next batch is a whole row group.
    pub(super) fn take_dictionaries_as_given(&mut self) {
        self.encoder.chunks.iter_mut().for_each(|chunk| chunk.is_whole = true);
    }

    pub(super) fn end_row_group(&mut self) -> Result<()> {
        if self.rows_in_group == 0 {
            return Ok(());
        }
        let (start, mut columns) = (self.offset, Vec::new());
        for chunk in &mut self.encoder.chunks {
            let column = chunk.flush(&mut self.file, self.offset, &mut self.encoder.scratch)?;
            self.offset += column.compressed_size();
            columns.push(column);
        }
        let group = RowGroupMetaData::builder(self.encoder.schema.clone())
            .set_num_rows(mem::take(&mut self.rows_in_group) as i64)
            .set_total_byte_size(columns.iter().map(|column| column.uncompressed_size()).sum())
            .set_column_metadata(columns)
            .set_file_offset(start);
        self.groups.push(group.build()?);
        Ok(())
    }

    /// Writes the footer, and gives the encoder back for another file.
    pub(super) fn finish(
        mut self,
        properties: impl Iterator<Item = KeyValue>,
    ) -> Result<(SummedFile, Encoder)> {
        self.end_row_group()?;
        let Self { encoder, mut file, groups, .. } = self;
        let about = FileMetaData::new(
            FORMAT_VERSION,
            groups.iter().map(RowGroupMetaData::num_rows).sum(),
            Some(CREATED_BY.into()),
            Some(properties.chain([encoder.arrow_schema.clone()]).collect()),
            encoder.schema.clone(),
            None,
        );
        file.start_footer();
        ParquetMetaDataWriter::new(&mut file, &ParquetMetaData::new(about, groups)).finish()?;
        Ok((file, encoder))
    }
}
