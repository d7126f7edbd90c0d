//! Encodes batches into new parts, within limits on row groups and on files.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use parquet::errors::ParquetError;

use super::checksum;
use super::file_writer::{FileWriter, IdleEncoders};
use super::measure::{decoded_bytes, stored_bytes, widen};
use crate::Table;
use crate::error::{IoContext, Result, SinkError};
use crate::parquet::manifest::{Part, Properties};
use crate::parquet::staging::Draft;

/// A part ends at either limit, so that changing one row never rewrites more. The first is in parts that
/// count as full.
const MAX_PART_FULLS: usize = 4;
const MAX_PART_BYTES: usize = 64 << 20;
/// Dictionaries are interned with 16-bit indices.
const MAX_GROUP_ROWS: usize = 1 << 16;

/// Writes as many parts as its rows need: none for none.
pub(crate) struct PartWriter<'a> {
    draft: &'a Draft,
    idle: &'a IdleEncoders,
    row_group_bytes: usize,
    open: Option<OpenPart>,
    /// The rows and bytes of its last row group.
    in_group: (usize, usize),
    closed: Vec<Part>,
}

pub(crate) struct OpenPart {
    path: PathBuf,
    writer: FileWriter,
    part: Part,
}

impl<'a> PartWriter<'a> {
    pub(crate) fn new(draft: &'a Draft, idle: &'a IdleEncoders, row_group_bytes: usize) -> Self {
        Self { draft, idle, row_group_bytes, open: None, in_group: (0, 0), closed: Vec::new() }
    }

    /// Writes a batch of the table's rows. Even one without rows starts a part.
    pub(crate) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (rows, bytes, table) = (batch.num_rows(), decoded_bytes(batch), self.draft.table());
        let most_rows = MAX_PART_FULLS.saturating_mul(table.full_part_rows()).max(1);
        let room = most_rows - self.open.as_ref().map_or(0, |open| open.part.rows);
        if rows > room {
            self.write(&batch.slice(0, room))?;
            return self.write(&batch.slice(room, rows - room));
        }
        if rows > 1 && (bytes > self.row_group_bytes / 4 || rows > MAX_GROUP_ROWS / 4) {
            self.write(&batch.slice(0, rows / 2))?;
            return self.write(&batch.slice(rows / 2, rows - rows / 2));
        }
        let mut open = match self.open.take() {
            Some(open) => open,
            None => OpenPart::start(self.draft, self.idle, batch)?,
        };
        if self.in_group.1 + bytes > self.row_group_bytes || self.in_group.0 >= MAX_GROUP_ROWS {
            open.writer.end_row_group().map_err(|cause| failed(&open.path, cause))?;
            self.in_group = (0, 0);
        }
        open.writer.write(batch).map_err(|cause| failed(&open.path, cause))?;
        open.count(batch, bytes, table);
        self.in_group = (self.in_group.0 + rows, self.in_group.1 + bytes);
        let Part { rows, decoded_bytes, .. } = open.part;
        self.open = Some(open);
        if rows == most_rows || decoded_bytes >= MAX_PART_BYTES {
            self.close()?;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<Vec<Part>> {
        self.close().map(|()| self.closed)
    }

    fn close(&mut self) -> Result<()> {
        if let Some(open) = self.open.take() {
            self.closed.push(open.close(self.draft, self.idle, self.draft.properties())?);
        }
        self.in_group = (0, 0);
        Ok(())
    }
}

impl OpenPart {
    pub(crate) fn start(draft: &Draft, idle: &IdleEncoders, first: &RecordBatch) -> Result<Self> {
        let name = draft.next_part_name();
        let path = draft.dir().join(&name);
        let file = File::create_new(&path).or_cannot("create", &path)?;
        draft.adopt(&file).or_cannot("create", &path)?;
        let writer = FileWriter::new(file, draft.table(), first, idle)
            .map_err(|cause| failed(&path, cause))?;
        Ok(Self { path, writer, part: Part { name, ..Part::default() } })
    }

    fn count(&mut self, batch: &RecordBatch, bytes: usize, table: &Table) {
        self.part.rows += batch.num_rows();
        self.part.decoded_bytes += bytes;
        if let Some(cut) = table.cut() {
            self.part.range = widen(self.part.range, batch.column(cut));
        }
    }

    /// Writes a batch as a row group of its own.
    pub(crate) fn write_row_group(&mut self, batch: &RecordBatch, table: &Table) -> Result<()> {
        self.writer.write_row_group(batch).map_err(|cause| failed(&self.path, cause))?;
        self.count(batch, stored_bytes(batch), table);
        Ok(())
    }

    pub(crate) fn close(
        self,
        draft: &Draft,
        idle: &IdleEncoders,
        properties: &Properties,
    ) -> Result<Part> {
        let Self { path, writer, mut part } = self;
        let (file, sum) = writer.finish(properties, idle).map_err(|cause| failed(&path, cause))?;
        part.file_bytes = file.metadata().or_cannot("read", &path)?.len();
        part.name = checksum::named(&part.name, sum);
        let named = path.with_file_name(&part.name);
        fs::rename(&path, &named).or_cannot("rename", &path)?;
        draft.sync_later(named, file);
        Ok(part)
    }
}

/// Keeps the system's own error, so that a full disk is reported as one.
fn failed(path: &Path, cause: ParquetError) -> SinkError {
    let cause = match cause {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |io| *io),
        other => io::Error::other(other),
    };
    SinkError::Io { action: "write", path: path.to_owned(), cause }
}
