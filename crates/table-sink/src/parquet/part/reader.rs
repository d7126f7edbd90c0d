//! Reads a part back, never more than a row group at a time.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Encoding;

use super::{check_part, direct};
use crate::error::{IoContext, Result, SinkError};
use crate::parquet::manifest::Part;
use crate::{Batches, Table, dictionaries, keys};

const BATCH_ROWS: usize = 4096;

pub(crate) struct PartReader {
    path: PathBuf,
    file: File,
    footer: ArrowReaderMetadata,
    rows: usize,
}

impl PartReader {
    pub(crate) fn open(dir: &Path, part: &Part) -> Result<Self> {
        let path = dir.join(&part.name);
        let file = File::open(&path).or_cannot("open", &path)?;
        let footer = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())
            .map_err(|cause| damaged(&path, cause))?;
        Ok(Self { path, file, footer, rows: part.rows })
    }

    pub(crate) fn schema(&self) -> SchemaRef {
        self.footer.schema().clone()
    }

    /// Visits each of the [`batches`](Self::batches), with the number of its first row in the part.
    pub(crate) fn rows(
        &self,
        table: &Table,
        visit: impl FnMut(usize, RecordBatch) -> Result<()>,
    ) -> Result<()> {
        numbered(self.batches(table)?, visit)
    }

    /// Visits the keys of each batch, with the number of its first row in the part.
    pub(crate) fn keys(
        &self,
        table: &Table,
        mut visit: impl FnMut(usize, Vec<u128>) -> Result<()>,
    ) -> Result<()> {
        // The reader yields columns in schema order, whatever the order of the key.
        let mut columns = table.key().to_vec();
        columns.sort_unstable();
        numbered(self.project(table, &columns)?, |first_row, batch| {
            let key = table.key().iter().map(|key| columns.partition_point(|column| column < key));
            visit(first_row, keys::of_columns(&batch, key))
        })
    }

    fn footer_with_dictionaries(&self, table: &Table) -> Result<ArrowReaderMetadata> {
        if !direct::supports(table) {
            return Ok(self.footer.clone());
        }
        let metadata = self.footer.metadata();
        let is_packed = |at| {
            let mut pages = metadata
                .row_groups()
                .iter()
                .map(|group| group.column(at).page_encoding_stats_mask());
            !table.key().contains(&at)
                && pages
                    .all(|pages| pages.is_some_and(|pages| pages.is_only(Encoding::RLE_DICTIONARY)))
        };
        let schema = dictionaries::schema_with(self.footer.schema(), is_packed);
        ArrowReaderMetadata::try_new(
            metadata.clone(),
            ArrowReaderOptions::new().with_schema(schema),
        )
        .map_err(|cause| damaged(&self.path, cause))
    }

    /// The rows with all the columns that the part has, which may lack added ones.
    ///
    /// A string column outside the key that is stored as a dictionary comes as one.
    pub(crate) fn batches(&self, table: &Table) -> Result<Batches<'static>> {
        self.project(table, &Vec::from_iter(0..self.schema().fields().len()))
    }

    /// Those of the columns by these names that the table has, in its order.
    pub(crate) fn columns(&self, table: &Table, names: &[&str]) -> Result<Batches<'static>> {
        let schema = self.schema();
        self.project(
            table,
            &Vec::from_iter(names.iter().filter_map(|name| schema.index_of(name).ok())),
        )
    }

    fn project(&self, table: &Table, columns: &[usize]) -> Result<Batches<'static>> {
        check_part(&self.path, &self.file)?;
        let wanted = table.earlier_schema(self.schema().fields().len());
        if let Some(why) = crate::table::difference(&self.schema(), &wanted) {
            return Err(damaged(&self.path, why));
        }
        let footer = self.footer_with_dictionaries(table)?;
        let mask = ProjectionMask::roots(self.footer.parquet_schema(), columns.iter().copied());
        let (path, rows) = (self.path.clone(), self.rows);
        let file = self.file.try_clone().or_cannot("open", &path)?;
        let mut groups = 0..footer.metadata().num_row_groups();
        let (mut reader, mut rows_left) = (None::<ParquetRecordBatchReader>, rows);
        let mut next = move || loop {
            let miscounted = || damaged(&path, format!("it should have {rows} rows"));
            if let Some(batch) = reader.as_mut().and_then(Iterator::next) {
                let batch = batch.map_err(|cause| damaged(&path, cause))?;
                rows_left = rows_left.checked_sub(batch.num_rows()).ok_or_else(miscounted)?;
                return Ok(Some(batch));
            }
            let Some(group) = groups.next() else {
                return if rows_left == 0 { Ok(None) } else { Err(miscounted()) };
            };
            // A reader per row group, as a batch that spans several could have any size.
            let file = file.try_clone().or_cannot("open", &path)?;
            let built = ParquetRecordBatchReaderBuilder::new_with_metadata(file, footer.clone())
                .with_row_groups(vec![group])
                .with_projection(mask.clone())
                .with_batch_size(BATCH_ROWS)
                .build();
            reader = Some(built.map_err(|cause| damaged(&path, cause))?);
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}

fn numbered(
    mut batches: Batches<'_>,
    mut visit: impl FnMut(usize, RecordBatch) -> Result<()>,
) -> Result<()> {
    let mut end = 0;
    batches.try_for_each(|batch| {
        let batch = batch?;
        end += batch.num_rows();
        visit(end - batch.num_rows(), batch)
    })
}

/// A failure of the system is no damage. The Arrow reader passes one on only as text.
fn damaged(path: &Path, cause: impl std::fmt::Display) -> SinkError {
    let cause = cause.to_string();
    if cause.contains("(os error ") {
        return SinkError::Io {
            action: "read",
            path: path.to_owned(),
            cause: io::Error::other(cause),
        };
    }
    SinkError::damaged_part(path, format!("cannot be read ({cause})"))
}
