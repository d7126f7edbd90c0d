//! Finds the tables' files as a plain glob does, and streams some of their columns.
//!
//! Row groups outside a period are skipped.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{
    Array, BooleanArray, Date32Array, Float64Array, Int64Array, RecordBatch, StringViewArray,
    TimestampMicrosecondArray,
};
use arrow_schema::{DataType, Field, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;
use sessionize_core::parallel;
use sessionize_model::tables::{self as model, TableSchema};

use crate::error::{Error, Result};
use crate::figures::Span;

pub(super) const MICROS: i64 = 1_000_000;
pub(super) const DAY: i64 = 86_400;
const BATCH_ROWS: i64 = 4096;
const BATCH_BYTES: i64 = 8 << 20;
static READ: [&TableSchema; 4] = [
    &model::sessions::SCHEMA,
    &model::traffic::SCHEMA,
    &model::top::SCHEMA,
    &model::rejects::SCHEMA,
];
/// A commit mostly replaces a table's newest files. Holding this many open keeps them readable.
const HELD_OPEN: usize = 24;

/// The names of the files that a report reads. A name is never reused for other contents, so equal
/// listings give equal reports.
#[derive(PartialEq, Eq)]
pub(crate) struct FileListing([Vec<PathBuf>; 4]);

impl FileListing {
    pub(crate) fn of(out: &Path) -> Result<Self> {
        let [sessions, traffic, top, rejects] = READ.map(|table| list(out, table.name));
        Ok(Self([sessions?, traffic?, top?, rejects?]))
    }
}

fn list(out: &Path, table: &'static str) -> Result<Vec<PathBuf>> {
    let dir = out.join(table);
    let glob = || -> io::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for entry in fs::read_dir(&dir)? {
            let name = entry?.file_name();
            let bytes = name.as_encoded_bytes();
            if bytes.ends_with(b".parquet") && !bytes.starts_with(b".") {
                paths.push(dir.join(name));
            }
        }
        paths.sort_unstable();
        Ok(paths)
    };
    let steady = || loop {
        // A directory that is swapped out and emptied meanwhile would list in part.
        let paths = glob()?;
        if paths.is_empty() {
            return Err(io::Error::new(io::ErrorKind::NotFound, "no .parquet file"));
        } else if paths == glob()? {
            return Ok(paths);
        }
    };
    steady().map_err(|source| Error::NoTable { table, dir: out.to_owned(), source })
}

/// One file of a table.
#[derive(Clone)]
pub(super) struct Part {
    path: PathBuf,
    held: Option<Arc<File>>,
}

impl Part {
    /// Copies share a position, so one thread at a time may read a part.
    fn open(&self) -> Result<File> {
        let file = self.held.as_deref().map_or_else(|| File::open(&self.path), File::try_clone);
        let path = self.path.clone();
        let file = file.map_err(|source| Error::Open { path: path.clone(), source })?;
        match table_sink::check_part(&path, &file) {
            Ok(_) => Ok(file),
            Err(table_sink::SinkError::Io { cause, .. }) => {
                Err(Error::Open { path, source: cause })
            }
            Err(_) => Err(Error::Damaged { path }),
        }
    }
}

/// One version of each table.
pub(super) struct Tables {
    pub sessions: Vec<Part>,
    pub traffic: Vec<Part>,
    pub top: Vec<Part>,
    pub rejects: Vec<Part>,
}

impl Tables {
    pub(super) fn open(out: &Path) -> Result<Self> {
        let [sessions, traffic, top, rejects] = FileListing::of(out)?.0.map(hold_newest);
        Ok(Self { sessions: sessions?, traffic: traffic?, top: top?, rejects: rejects? })
    }
}

fn hold_newest(mut paths: Vec<PathBuf>) -> Result<Vec<Part>> {
    paths.sort_by_cached_key(|path| Reverse(path.metadata().and_then(|file| file.modified()).ok()));
    let part = |(place, path): (usize, PathBuf)| {
        let held = (place < HELD_OPEN).then(|| File::open(&path).map(Arc::new)).transpose();
        Ok(Part { held: held.map_err(|source| Error::Open { path: path.clone(), source })?, path })
    };
    paths.into_iter().enumerate().map(part).collect()
}

/// Why a file is no part of a table.
#[derive(Debug, thiserror::Error)]
pub(super) enum Misfit {
    #[error("it has no column {0}")]
    NoColumn(String),
    #[error("its column {0} has another type")]
    ColumnType(String),
    #[error("one of its windows is no part of a day from 1970 to 9999")]
    Window,
    #[error(transparent)]
    Parquet(#[from] parquet::errors::ParquetError),
    #[error(transparent)]
    Arrow(#[from] arrow_schema::ArrowError),
}

/// Some rows. Each getter fails if the column has another type.
pub(super) struct Batch(RecordBatch);

impl Batch {
    pub(super) fn rows(&self) -> std::ops::Range<usize> {
        0..self.0.num_rows()
    }

    fn column<A: 'static>(&self, name: &str) -> Result<&A, Misfit> {
        let column = self.0.column_by_name(name).and_then(|column| column.as_any().downcast_ref());
        column.ok_or_else(|| Misfit::ColumnType(name.into()))
    }

    pub(super) fn texts(&self, name: &str) -> Result<&StringViewArray, Misfit> {
        self.column(name)
    }

    pub(super) fn flags(&self, name: &str) -> Result<&BooleanArray, Misfit> {
        self.column(name)
    }

    pub(super) fn floats(&self, name: &str) -> Result<&Float64Array, Misfit> {
        self.column(name)
    }

    pub(super) fn counts<'a>(
        &'a self,
        name: &str,
    ) -> Result<impl Fn(usize) -> u64 + use<'a>, Misfit> {
        let values = self.column::<Int64Array>(name)?.values();
        Ok(move |row: usize| values[row].max(0) as u64)
    }

    /// Times, as whole seconds since the epoch.
    pub(super) fn seconds<'a>(
        &'a self,
        name: &str,
    ) -> Result<impl Fn(usize) -> i64 + use<'a>, Misfit> {
        let values = self.column::<TimestampMicrosecondArray>(name)?.values();
        Ok(move |row: usize| values[row].div_euclid(MICROS))
    }

    /// Dates, as their first second in UTC.
    pub(super) fn midnights<'a>(
        &'a self,
        name: &str,
    ) -> Result<impl Fn(usize) -> i64 + use<'a>, Misfit> {
        let values = self.column::<Date32Array>(name)?.values();
        Ok(move |row: usize| i64::from(values[row]) * DAY)
    }
}

#[inline]
pub(super) fn text(column: &StringViewArray, row: usize) -> Option<&str> {
    column.is_valid(row).then(|| column.value(row))
}

/// Shares the files among the workers. `within` bounds the first of `columns`, a time or a date;
/// rows outside it may still come.
pub(super) fn scan_in_parallel<W: Send>(
    parts: &[Part],
    columns: &[&str],
    within: Option<Span>,
    workers: &mut [W],
    take: impl Fn(&mut W, &Batch) -> Result<(), Misfit> + Sync,
) -> Result<()> {
    let read = |worker: &mut W, part| {
        scan(std::slice::from_ref(part), columns, within, |batch| take(worker, batch))
    };
    parallel::map(workers, parts.iter().collect(), read).map(drop)
}

/// As [`scan_in_parallel`], on this thread.
pub(super) fn scan(
    parts: &[Part],
    columns: &[&str],
    within: Option<Span>,
    mut take: impl FnMut(&Batch) -> Result<(), Misfit>,
) -> Result<()> {
    parts.iter().try_for_each(|part| {
        read(part.open()?, columns, within, &mut take)
            .map_err(|misfit| Error::BadFile { path: part.path.clone(), source: misfit.into() })
    })
}

fn read(
    file: File,
    columns: &[&str],
    within: Option<Span>,
    take: &mut dyn FnMut(&Batch) -> Result<(), Misfit>,
) -> Result<(), Misfit> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let stored = ArrowReaderMetadata::load(&file, options)?;
    let place = |name: &&str| {
        let mut leaves = stored.parquet_schema().columns().iter();
        let place = leaves.position(|leaf| leaf.path().parts() == [*name]);
        place.ok_or_else(|| Misfit::NoColumn((*name).into()))
    };
    let places = columns.iter().map(place).collect::<Result<Vec<_>, _>>()?;

    let (mut groups, mut batch_rows) = (Vec::new(), BATCH_ROWS);
    for (number, group) in stored.metadata().row_groups().iter().enumerate() {
        if within.is_none_or(|span| may_overlap(group, places[0], span)) {
            groups.push(number);
            let row_bytes = group.total_byte_size() / group.num_rows().max(1);
            batch_rows = batch_rows.min(BATCH_BYTES / row_bytes.max(1)).max(1);
        }
    }
    let projection = ProjectionMask::leaves(stored.parquet_schema(), places);
    let options = ArrowReaderOptions::new().with_schema(with_views(stored.schema()));
    let viewed = ArrowReaderMetadata::try_new(Arc::clone(stored.metadata()), options)?;
    let mut batches = ParquetRecordBatchReaderBuilder::new_with_metadata(file, viewed)
        .with_projection(projection)
        .with_row_groups(groups)
        .with_batch_size(batch_rows as usize)
        .build()?;
    batches.try_for_each(|batch| take(&Batch(batch?)))
}

/// A view points into the file's dictionary or page, so no text is copied.
fn with_views(schema: &Schema) -> Arc<Schema> {
    let viewed = |field: &Arc<Field>| match field.data_type() {
        DataType::Utf8 => Field::clone(field).with_data_type(DataType::Utf8View),
        _ => Field::clone(field),
    };
    Arc::new(Schema::new(Vec::from_iter(schema.fields().iter().map(viewed))))
}

fn may_overlap(group: &RowGroupMetaData, column: usize, span: Span) -> bool {
    let [least, most] = match group.column(column).statistics() {
        Some(Statistics::Int64(times)) => [times.min_opt(), times.max_opt()]
            .map(|micros| micros.map(|micros| micros.div_euclid(MICROS))),
        Some(Statistics::Int32(days)) => {
            [days.min_opt(), days.max_opt()].map(|day| day.map(|day| i64::from(*day) * DAY))
        }
        _ => return true,
    };
    least.is_none_or(|least| least < span.end) && most.is_none_or(|most| most >= span.start)
}
