//! Encodes batches into new parts, within limits on row groups and on files.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use parquet::errors::ParquetError;

use super::checksum;
use super::file_writer::{FileWriter, IdleEncoders};
use super::measure::{decoded_bytes, widen};
use crate::Table;
use crate::error::{IoContext, Result, SinkError};
use crate::parquet::manifest::Part;
use crate::parquet::staging::Draft;

/// A part ends at either limit, so that changing one row never rewrites more.
const MAX_PART_ROWS: usize = 1 << 16;
const MAX_PART_BYTES: usize = 64 << 20;

/// Writes as many parts as its rows need: none for none.
pub(crate) struct PartWriter<'a> {
    draft: &'a Draft<'a>,
    table: &'a Table,
    idle: &'a IdleEncoders,
    row_group_bytes: usize,
    open: Option<OpenPart>,
    closed: Vec<Part>,
}

struct OpenPart {
    path: PathBuf,
    writer: FileWriter,
    part: Part,
    bytes_in_group: usize,
}

impl<'a> PartWriter<'a> {
    pub(crate) fn new(
        draft: &'a Draft<'a>,
        table: &'a Table,
        idle: &'a IdleEncoders,
        row_group_bytes: usize,
    ) -> Self {
        Self { draft, table, idle, row_group_bytes, open: None, closed: Vec::new() }
    }

    /// Writes a batch of the table's rows. Even one without rows starts a part.
    pub(crate) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (rows, bytes) = (batch.num_rows(), decoded_bytes(batch));
        if rows > 1 && (bytes > self.row_group_bytes / 4 || rows > MAX_PART_ROWS / 4) {
            self.write(&batch.slice(0, rows / 2))?;
            return self.write(&batch.slice(rows / 2, rows - rows / 2));
        }
        let mut open = match self.open.take() {
            Some(open) => open,
            None => self.start(batch)?,
        };
        if open.bytes_in_group + bytes > self.row_group_bytes {
            open.writer.end_row_group().map_err(|cause| failed(&open.path, cause))?;
            open.bytes_in_group = 0;
        }
        open.writer.write(batch).map_err(|cause| failed(&open.path, cause))?;
        open.bytes_in_group += bytes;
        open.part.rows += rows;
        open.part.decoded_bytes += bytes;
        if let Some(cut) = self.table.cut() {
            open.part.range = widen(open.part.range, batch.column(cut));
        }
        if open.part.rows >= MAX_PART_ROWS || open.part.decoded_bytes >= MAX_PART_BYTES {
            return self.close(open);
        }
        self.open = Some(open);
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<Vec<Part>> {
        if let Some(open) = self.open.take() {
            self.close(open)?;
        }
        Ok(self.closed)
    }

    fn start(&self, first: &RecordBatch) -> Result<OpenPart> {
        let name = self.draft.next_part_name();
        let path = self.draft.dir().join(&name);
        let file = File::create_new(&path).or_cannot("create", &path)?;
        self.draft.adopt(&file).or_cannot("create", &path)?;
        let writer = FileWriter::new(file, self.table, first, self.idle)
            .map_err(|cause| failed(&path, cause))?;
        Ok(OpenPart { path, writer, part: Part { name, ..Part::default() }, bytes_in_group: 0 })
    }

    fn close(&mut self, open: OpenPart) -> Result<()> {
        let OpenPart { path, writer, mut part, .. } = open;
        let file = writer
            .finish(self.draft.properties(), self.idle)
            .map_err(|cause| failed(&path, cause))?;
        part.file_bytes = file.metadata().or_cannot("read", &path)?.len();
        part.name = checksum::named(&part.name, &file).or_cannot("read", &path)?;
        let named = path.with_file_name(&part.name);
        fs::rename(&path, &named).or_cannot("rename", &path)?;
        self.draft.sync_later(named, file);
        self.closed.push(part);
        Ok(())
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
