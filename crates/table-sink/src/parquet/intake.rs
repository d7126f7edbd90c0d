//! Parts that a source writes by itself, before the window that adds them to a table.
//!
//! They suit rows that are too many to keep anywhere else: the source makes them durable, names them in
//! its own commit, and delivers them afterwards, again after a crash if need be.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use arrow_array::RecordBatch;

use super::ParquetSink;
use super::manifest::{MANIFEST, Manifest, Part, Properties};
use super::part::{IdleEncoders, OpenPart};
use super::staging::Draft;
use crate::error::{IoContext, Result, SinkError};
use crate::threads::lock;
use crate::{Snapshot, Table, dictionaries, disk};

/// A directory of parts in the making; see [`ParquetSink::intake`]. Dropped unsealed, it removes itself.
pub struct Intake {
    sink: ParquetSink,
    table: Table,
    snapshot: Snapshot,
    dir: PathBuf,
    /// Begun with the first part, so that an intake without rows touches no disk.
    draft: Mutex<Option<Arc<Draft>>>,
    idle: Arc<IdleEncoders>,
}

/// One thread's part of an [`Intake`].
pub struct IntakePart {
    draft: Arc<Draft>,
    idle: Arc<IdleEncoders>,
    open: OpenPart,
}

/// A part that is whole, and counts if it is given to [`Intake::seal`].
#[derive(Debug)]
pub struct FinishedPart(Part);

/// The durable parts of a sealed [`Intake`], for [`Window::with_incoming`](crate::Window::with_incoming).
#[derive(Clone, Debug)]
pub struct Incoming {
    pub(super) dir: PathBuf,
    pub(super) parts: Vec<Part>,
}

impl Intake {
    pub(super) fn new(sink: &ParquetSink, table: &Table, number: u64, dir: &Path) -> Self {
        Self {
            sink: sink.clone(),
            table: table.clone(),
            snapshot: Snapshot { number, id: 0 },
            dir: dir.to_owned(),
            draft: Mutex::default(),
            idle: Arc::default(),
        }
    }

    /// Starts a part with a first [row group](IntakePart::write). Any thread may. Blocks.
    pub fn start(&self, rows: RecordBatch) -> Result<IntakePart> {
        let draft = match &mut *lock(&self.draft) {
            Some(draft) => Arc::clone(draft),
            none => {
                let Self { sink, table, snapshot, dir, .. } = self;
                let draft =
                    Draft::begin_at(dir.clone(), sink, table, *snapshot, Properties::new())?;
                Arc::clone(none.insert(Arc::new(draft)))
            }
        };
        let open = OpenPart::start(&draft, &self.idle, &rows)?;
        let mut part = IntakePart { draft, idle: Arc::clone(&self.idle), open };
        part.write(rows).map(|()| part)
    }

    /// Makes `parts` durable, and deletes any other. There is nothing to deliver without a part. It
    /// fails while one is still open. Blocks.
    pub fn seal(&self, parts: Vec<FinishedPart>) -> Result<Option<Incoming>> {
        let Some(draft) = lock(&self.draft).take().filter(|_| !parts.is_empty()) else {
            return Ok(None);
        };
        let is_open = || SinkError::invalid(self.table.name(), "a part is open; finish or drop it");
        let mut draft = Arc::into_inner(draft).ok_or_else(is_open)?;
        let parts = Vec::from_iter(parts.into_iter().map(|part| part.0));
        let wanted = HashSet::<_>::from_iter(parts.iter().map(|part| self.dir.join(&part.name)));
        for path in disk::list(&self.dir)?.into_iter().filter(|path| !wanted.contains(path)) {
            fs::remove_file(&path).or_cannot("delete", &path)?;
        }
        draft.seal(parts.clone())?;
        disk::sync_dir(&self.dir)?;
        disk::sync_dir(&self.dir.join(".."))?;
        draft.leave();
        Ok(Some(Incoming { dir: self.dir.clone(), parts }))
    }
}

impl IntakePart {
    /// Writes rows with the table's columns as one row group. A text column may be a dictionary,
    /// which is then stored as it is given. Blocks.
    pub fn write(&mut self, rows: RecordBatch) -> Result<()> {
        let table = self.draft.table();
        let stays = |at| rows.columns().get(at).is_some_and(dictionaries::has_no_null_value);
        let schema = dictionaries::schema_with(&table.schema(), stays);
        self.open.write_row_group(&table.conform(rows, &schema)?, table)
    }

    /// Ends the part, whose metadata will hold `properties`. Blocks.
    pub fn finish(self, properties: &BTreeMap<String, String>) -> Result<FinishedPart> {
        self.open.close(&self.draft, &self.idle, properties).map(FinishedPart)
    }
}

impl Incoming {
    /// The parts that were sealed in `dir`, unless it is gone. Blocks.
    pub fn open(dir: &Path) -> Result<Option<Self>> {
        let manifest = disk::read_record::<Manifest>(&dir.join(MANIFEST), dir)?;
        Ok(manifest.map(|manifest| Self { dir: dir.to_owned(), parts: manifest.parts }))
    }

    /// Their directory.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// How many rows they have.
    pub fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.rows as u64).sum()
    }

    /// Their files.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.parts.iter().map(|part| self.dir.join(&part.name))
    }
}
