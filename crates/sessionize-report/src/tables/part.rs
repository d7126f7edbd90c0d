//! One file of a table: its footer, its checksum, and the columns of its row groups.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, Float64Array, Int64Array, new_null_array};
use arrow_schema::{DataType, Field, Schema};
use bytes::{Buf, Bytes};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;
use sessionize_core::parallel::lock;
use sessionize_model::tables::TableSchema;

use super::columns::{self, Coded, Users};
use crate::error::{Error, Result};
use crate::privacy::Exposure;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// The bytes that decoded columns may still take.
pub(super) struct CacheRoom(AtomicUsize);

impl CacheRoom {
    pub(super) fn new(bytes: usize) -> Arc<Self> {
        Arc::new(Self(bytes.into()))
    }
}

/// A row group, a column, and the type that it was decoded to.
type CacheKey = (usize, usize, std::any::TypeId);

/// What is known of a file. It goes when the file does, and frees its room.
pub(super) struct Footer {
    /// It reads text as dictionaries.
    metadata: ArrowReaderMetadata,
    columns: Mutex<HashMap<CacheKey, Arc<dyn Any + Send + Sync>>>,
    column_bytes: AtomicUsize,
    room: Arc<CacheRoom>,
}

impl Drop for Footer {
    fn drop(&mut self) {
        self.room.0.fetch_add(*self.column_bytes.get_mut(), Relaxed);
    }
}

pub(super) struct Part {
    path: PathBuf,
    schema: &'static TableSchema,
    footer: Arc<Footer>,
    held: Option<Arc<File>>,
    is_checked: Mutex<bool>,
}

/// Some rows of a table. A column that their file lacks is null.
#[derive(Clone, Copy)]
pub(crate) struct RowGroup<'a> {
    part: &'a Part,
    index: usize,
    exposure: Exposure,
    pub rows: usize,
    /// The least and greatest time, if the table is cut by one.
    pub range: Option<(i64, i64)>,
}

impl Part {
    pub(super) fn open(
        path: PathBuf,
        schema: &'static TableSchema,
        known: Option<Arc<Footer>>,
        is_held: bool,
        room: &Arc<CacheRoom>,
    ) -> Result<Self> {
        let open =
            || File::open(&path).map_err(|source| Error::Open { path: path.clone(), source });
        let (footer, file) = match known {
            Some(footer) => (footer, is_held.then(open).transpose()?),
            None => {
                let file = open()?;
                let metadata = read_footer(&file, schema).map_err(|source| {
                    check(&path, &file)
                        .err()
                        .unwrap_or(Error::BadFile { path: path.clone(), source })
                })?;
                let (columns, column_bytes) = Default::default();
                let footer = Footer { metadata, columns, column_bytes, room: Arc::clone(room) };
                (Arc::new(footer), is_held.then_some(file))
            }
        };
        Ok(Self { path, schema, footer, held: file.map(Arc::new), is_checked: Mutex::new(false) })
    }

    pub(super) fn known(&self) -> (PathBuf, Arc<Footer>) {
        (self.path.clone(), Arc::clone(&self.footer))
    }

    pub(super) fn properties(&self) -> BTreeMap<String, String> {
        let pairs = self.footer.metadata.metadata().file_metadata().key_value_metadata();
        pairs
            .into_iter()
            .flatten()
            .filter_map(|it| Some((it.key.clone(), it.value.clone()?)))
            .collect()
    }

    fn place(&self, column: &str) -> Option<usize> {
        self.footer.metadata.schema().fields().iter().position(|field| field.name() == column)
    }

    pub(super) fn has(&self, column: &str) -> bool {
        self.place(column).is_some()
    }

    pub(super) fn groups(&self, exposure: Exposure) -> impl Iterator<Item = RowGroup<'_>> {
        let cut = self.schema.cut_by.and_then(|column| self.place(column));
        let groups = self.footer.metadata.metadata().row_groups().iter().enumerate();
        groups.map(move |(index, group)| {
            let range = cut.and_then(|cut| match group.column(cut).statistics()? {
                Statistics::Int64(times) => times.min_opt().copied().zip(times.max_opt().copied()),
                _ => None,
            });
            RowGroup { part: self, index, exposure, rows: group.num_rows() as usize, range }
        })
    }

    /// The file, once it is known to have its checksum.
    fn file(&self) -> Result<Arc<File>> {
        let opened = self.held.clone().map_or_else(|| File::open(&self.path).map(Arc::new), Ok);
        let file = opened.map_err(|source| Error::Open { path: self.path.clone(), source })?;
        let mut is_checked = lock(&self.is_checked);
        if !*is_checked {
            check(&self.path, &file)?;
            *is_checked = true;
        }
        Ok(file)
    }
}

fn check(path: &std::path::Path, file: &File) -> Result<()> {
    match table_sink::check_part(path, file) {
        Ok(_) => Ok(()),
        Err(table_sink::SinkError::Io { cause, .. }) => {
            Err(Error::Open { path: path.into(), source: cause })
        }
        Err(_) => Err(Error::Damaged { path: path.into() }),
    }
}

fn read_footer(file: &File, schema: &TableSchema) -> Result<ArrowReaderMetadata, Cause> {
    let stored =
        ArrowReaderMetadata::load(file, ArrowReaderOptions::new().with_skip_arrow_metadata(true))?;
    for (at, wanted) in schema.arrow().fields().iter().enumerate() {
        match stored.schema().field_with_name(wanted.name()) {
            Ok(found) if found.data_type() == wanted.data_type() => {}
            Ok(_) => return Err(format!("its column {} has another type", wanted.name()).into()),
            Err(_) if at >= schema.original_columns => {}
            Err(_) => return Err(format!("it has no column {}", wanted.name()).into()),
        }
    }
    let packed = |field: &Arc<Field>| match field.data_type() {
        DataType::Utf8 => Field::clone(field)
            .with_data_type(DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())),
        _ => Field::clone(field),
    };
    let packed = Schema::new(Vec::from_iter(stored.schema().fields().iter().map(packed)));
    let options = ArrowReaderOptions::new().with_schema(Arc::new(packed));
    Ok(ArrowReaderMetadata::try_new(Arc::clone(stored.metadata()), options)?)
}

/// The bytes of one column chunk. Threads share a file, so none may move its position.
struct Chunk {
    start: u64,
    bytes: Bytes,
}

impl Length for Chunk {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Chunk {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.get_bytes(start, self.len().saturating_sub(start) as usize).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let at = start.checked_sub(self.start).map(|at| at as usize);
        let range =
            at.map(|at| at..at.saturating_add(length)).filter(|it| it.end <= self.bytes.len());
        let outside = || ParquetError::EOF("a page lies outside its column".into());
        Ok(self.bytes.slice(range.ok_or_else(outside)?))
    }
}

impl RowGroup<'_> {
    /// A column as it is stored, with text as a dictionary.
    pub(crate) fn array(&self, name: &str) -> Result<ArrayRef> {
        let Some(place) = self.part.place(name) else {
            return Ok(new_null_array(&DataType::Null, self.rows));
        };
        let (file, path) = (self.part.file()?, || self.part.path.clone());
        let metadata = &self.part.footer.metadata;
        let (start, length) = metadata.metadata().row_group(self.index).column(place).byte_range();
        let unreadable = |source| Error::Open { path: path(), source };
        let mut bytes = vec![0; length.min(file.metadata().map_err(unreadable)?.len()) as usize];
        file.read_exact_at(&mut bytes, start).map_err(unreadable)?;
        let decode = || -> Result<ArrayRef, Cause> {
            let chunk = Chunk { start, bytes: bytes.into() };
            let mut batches =
                ParquetRecordBatchReaderBuilder::new_with_metadata(chunk, metadata.clone())
                    .with_projection(ProjectionMask::roots(metadata.parquet_schema(), [place]))
                    .with_row_groups(vec![self.index])
                    .with_batch_size(self.rows)
                    .build()?;
            let batch = batches.next().transpose()?.filter(|batch| batch.num_rows() == self.rows);
            Ok(Arc::clone(batch.ok_or("a column has too few rows")?.column(0)))
        };
        decode().map_err(|source| Error::BadFile { path: path(), source })
    }

    fn cached<T: Any + Send + Sync>(
        &self,
        name: &str,
        make: impl FnOnce(ArrayRef) -> (T, usize),
    ) -> Result<Arc<T>> {
        let footer = &self.part.footer;
        let key =
            self.part.place(name).map(|place| (self.index, place, std::any::TypeId::of::<T>()));
        let known = key.and_then(|key| lock(&footer.columns).get(&key).cloned()?.downcast().ok());
        if let Some(known) = known {
            return Ok(known);
        }
        let (column, bytes) = make(self.array(name)?);
        let column = Arc::new(column);
        let take = |room: usize| room.checked_sub(bytes);
        if let Some(key) =
            key.filter(|_| footer.room.0.fetch_update(Relaxed, Relaxed, take).is_ok())
        {
            footer.column_bytes.fetch_add(bytes, Relaxed);
            lock(&footer.columns).insert(key, Arc::clone(&column) as _);
        }
        Ok(column)
    }

    /// A column of any type as text, masked as far as need be.
    pub(crate) fn coded(&self, name: &str) -> Result<Arc<Coded>> {
        self.cached(name, |array| {
            let mut coded = Coded::of(&array);
            if let Some(mask) = self.exposure.mask(name) {
                coded.change_values(mask);
            }
            let bytes = coded.bytes();
            (coded, bytes)
        })
    }

    /// Counts, times in microseconds, or dates in days.
    pub(crate) fn integers(&self, name: &str) -> Result<Arc<Int64Array>> {
        self.cached(name, |array| (columns::as_int64(&array), 8 * array.len()))
    }

    pub(crate) fn floats(&self, name: &str) -> Result<Arc<Float64Array>> {
        self.cached(name, |array| {
            let floats = array.as_primitive_opt::<Float64Type>().cloned();
            (floats.unwrap_or_else(|| Float64Array::new_null(array.len())), 8 * array.len())
        })
    }

    pub(crate) fn users(&self) -> Result<Arc<Users>> {
        self.cached("user_id", |array| {
            let users = Users::of(Coded::of(&array));
            let bytes = 4 * users.keys.len() + 8 * users.hashes.len();
            (users, bytes)
        })
    }
}
