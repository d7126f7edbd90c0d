//! Skiff: rows without names or lengths, which only their schema can tell apart.

// The fuzz targets include this module by its path, so it must not use the rest of the crate.

use std::io::{ErrorKind, Read};

const READ_BYTES: usize = 128 << 10;
const TABLE_INDEX_BYTES: usize = 2;

/// A column's wire type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    /// One byte, 0 or 1.
    Boolean,
    /// Eight bytes, signed and little-endian.
    Int64,
    /// Eight bytes, unsigned and little-endian.
    Uint64,
    /// Eight bytes of IEEE 754, little-endian.
    Double,
    /// A length in four bytes, and that many bytes.
    String32,
    /// `variant8<nothing;string32>`
    OptionalString32,
}

/// One column's value in a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    /// An optional column without a value.
    Null,
    /// A boolean.
    Boolean(bool),
    /// A signed integer.
    Int64(i64),
    /// An unsigned integer.
    Uint64(u64),
    /// A floating-point number.
    Double(f64),
    /// Any bytes.
    String(&'a [u8]),
}

/// A row of `N` columns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Row<'a, const N: usize> {
    /// Its cells, in the order of the schema.
    Whole([Cell<'a>; N]),
    /// One that was over the limit, and was passed over.
    TooLong,
}

/// The stream cannot be read on, as there is no telling where the next row starts.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StreamError {
    #[error(
        "the input is truncated inside the row at byte {0}; check the job's Skiff schema, and run it again on all of the input"
    )]
    /// The input ends inside the row that starts at this offset.
    Truncated(u64),
    /// The row that starts at this offset has a byte that its schema rules out.
    #[error("the row at byte {0} does not fit this mode's Skiff schema; check the job's format")]
    WrongSchema(u64),
    /// Reading failed.
    #[error("cannot read the input")]
    Io(#[from] std::io::Error),
}

/// Reads rows in a buffer of fixed size. All input tables must have the one schema.
pub struct Reader<R, const N: usize> {
    input: R,
    schema: [Wire; N],
    limit: usize,
    buffer: Vec<u8>,
    /// The current row is at `start`, and is read up to `at`; the buffer is filled up to `end`.
    start: usize,
    at: usize,
    end: usize,
    bytes_read: u64,
    row_offset: u64,
}

impl<R: Read, const N: usize> Reader<R, N> {
    /// Holds no row of more than `limit` bytes.
    pub fn new(input: R, schema: [Wire; N], limit: usize) -> Self {
        let buffer = vec![0; limit + READ_BYTES];
        Self { input, schema, limit, buffer, start: 0, at: 0, end: 0, bytes_read: 0, row_offset: 0 }
    }

    /// How many bytes have been taken from the input.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    /// The next row, or `None` at the end of the input.
    #[inline]
    pub fn next_row(&mut self) -> Result<Option<Row<'_, N>>, StreamError> {
        (self.start, self.row_offset) = (self.at, self.offset());
        if self.at == self.end && !self.read_more()? {
            return Ok(None);
        }
        self.take::<TABLE_INDEX_BYTES>()?;
        // The buffer may move until the row is whole, so strings are first noted as ranges in it.
        let (mut cells, mut strings) = ([Cell::Null; N], [None; N]);
        for (column, wire) in self.schema.into_iter().enumerate() {
            match wire {
                Wire::Boolean => cells[column] = Cell::Boolean(self.flag()?),
                Wire::Int64 => cells[column] = Cell::Int64(i64::from_le_bytes(self.take()?)),
                Wire::Uint64 => cells[column] = Cell::Uint64(u64::from_le_bytes(self.take()?)),
                Wire::Double => cells[column] = Cell::Double(f64::from_le_bytes(self.take()?)),
                Wire::OptionalString32 if !self.flag()? => {}
                Wire::String32 | Wire::OptionalString32 => {
                    let len = u32::from_le_bytes(self.take()?) as usize;
                    strings[column] = Some((self.at - self.start, len));
                    self.pass(len)?;
                }
            }
        }
        if self.is_too_long() {
            return Ok(Some(Row::TooLong));
        }
        for (cell, string) in cells.iter_mut().zip(strings) {
            if let Some((from, len)) = string {
                *cell = Cell::String(&self.buffer[self.start + from..][..len]);
            }
        }
        Ok(Some(Row::Whole(cells)))
    }

    fn offset(&self) -> u64 {
        self.bytes_read - (self.end - self.at) as u64
    }

    fn is_too_long(&self) -> bool {
        self.offset() - self.row_offset > self.limit as u64
    }

    /// A boolean, or the tag of an optional column.
    #[inline]
    fn flag(&mut self) -> Result<bool, StreamError> {
        match self.take()? {
            [byte @ (0 | 1)] => Ok(byte == 1),
            _ => Err(StreamError::WrongSchema(self.row_offset)),
        }
    }

    #[inline]
    fn take<const LEN: usize>(&mut self) -> Result<[u8; LEN], StreamError> {
        loop {
            if let Some(&bytes) = self.buffer[self.at..self.end].first_chunk() {
                self.at += LEN;
                return Ok(bytes);
            }
            self.need_more()?;
        }
    }

    #[inline]
    fn pass(&mut self, mut len: usize) -> Result<(), StreamError> {
        while len > self.end - self.at {
            (len, self.at) = (len - (self.end - self.at), self.end);
            self.need_more()?;
        }
        self.at += len;
        Ok(())
    }

    fn need_more(&mut self) -> Result<(), StreamError> {
        if self.read_more()? { Ok(()) } else { Err(StreamError::Truncated(self.row_offset)) }
    }

    /// False at the end of the input.
    #[cold]
    fn read_more(&mut self) -> Result<bool, StreamError> {
        let kept_from = if self.is_too_long() { self.at } else { self.start };
        if kept_from > 0 {
            self.buffer.copy_within(kept_from..self.end, 0);
            (self.start, self.at, self.end) = (0, self.at - kept_from, self.end - kept_from);
        }
        let room_end = self.buffer.len().min(self.end + READ_BYTES);
        loop {
            match self.input.read(&mut self.buffer[self.end..room_end]) {
                Ok(len) => {
                    self.end += len;
                    self.bytes_read += len as u64;
                    return Ok(len > 0);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// Appends a row that has no optional columns, so a null takes no bytes.
///
/// # Panics
///
/// If a string has 4 GiB or more.
#[inline]
pub fn write_row<'a>(out: &mut Vec<u8>, cells: impl IntoIterator<Item = Cell<'a>>) {
    // Each output descriptor has a schema of one table.
    out.extend_from_slice(&[0; TABLE_INDEX_BYTES]);
    for cell in cells {
        match cell {
            Cell::Null => {}
            Cell::Boolean(value) => out.push(value.into()),
            Cell::Int64(value) => out.extend_from_slice(&value.to_le_bytes()),
            Cell::Uint64(value) => out.extend_from_slice(&value.to_le_bytes()),
            Cell::Double(value) => out.extend_from_slice(&value.to_le_bytes()),
            Cell::String(bytes) => {
                let len = u32::try_from(bytes.len()).expect("a Skiff string is under 4 GiB");
                out.extend_from_slice(&len.to_le_bytes());
                out.extend_from_slice(bytes);
            }
        }
    }
}
