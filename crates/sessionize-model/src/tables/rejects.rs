//! The `rejects` table: a row for each line that could not be counted.

use access_log::Reason;
use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use sessionize_core::codec::{self, DecodeError, Decoder};
use sessionize_core::key;

use super::TableSchema;
use super::columns::{Count, columns};
use super::text::{Text, text_at, unescape};

const RAW_BYTES: usize = 64 << 10;

/// The table's name, columns and key.
pub static SCHEMA: TableSchema = TableSchema {
    name: "rejects",
    key: &["source_id", "byte_offset"],
    cut_by: None,
    original_columns: 6,
    groups: [Keys::COLUMNS, Values::COLUMNS],
};

columns! {
    /// Builds the key columns.
    pub struct Keys(source_id: u64, byte_offset: u64) {
        /// The number of the source.
        source_id: Count = source_id,
        /// Where the line starts in the source's decompressed content.
        byte_offset: Count = byte_offset,
    }
}

columns! {
    /// Builds the columns after the key.
    pub struct Values(reject: &Reject<'_>) {
        /// The source's path when it was first read.
        source: Text = reject.source,
        /// The line's number, from 1.
        line_number: Count = reject.line_number,
        /// Why the line was rejected.
        reason: Text = reject.reason,
        /// The first 64 KiB of the trimmed line.
        raw: Text = reject.raw,
    }
}

/// A rejected line.
pub struct Reject<'a> {
    /// The number of its source.
    pub source_id: u64,
    /// Where it starts in the source.
    pub byte_offset: u64,
    /// The path of its source.
    pub source: &'a [u8],
    /// Its number in the source, from 1.
    pub line_number: u64,
    /// Why it was rejected.
    pub reason: &'a [u8],
    /// Its text, without outer blanks.
    pub raw: &'a [u8],
}

impl<'a> Reject<'a> {
    /// The key and the value of its record, which keeps the first 64 KiB of the text.
    pub fn encode(&self) -> (Vec<u8>, Vec<u8>) {
        let (mut key, mut value) = (Vec::new(), Vec::new());
        key::push_u64(&mut key, self.source_id);
        key::push_u64(&mut key, self.byte_offset);
        codec::put_u64(&mut value, self.line_number);
        for text in [self.source, self.reason, &self.raw[..self.raw.len().min(RAW_BYTES)]] {
            codec::put_bytes(&mut value, text);
        }
        (key, value)
    }

    /// Reads the source's number and the offset from a record's key.
    pub fn decode_key(key: &[u8]) -> Result<(u64, u64), DecodeError> {
        let (source_id, rest) = key::split_u64(key)?;
        Ok((source_id, key::split_u64(rest)?.0))
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(key: &[u8], value: &'a [u8]) -> Result<Self, DecodeError> {
        let (source_id, byte_offset) = Self::decode_key(key)?;
        let mut value = Decoder::new(value);
        let line_number = value.u64()?;
        let (source, reason, raw) = (value.bytes()?, value.bytes()?, value.bytes()?);
        Ok(Self { source_id, byte_offset, source, line_number, reason, raw })
    }
}

/// The source, the offset and the text of each malformed line that these published rows hold whole.
pub fn malformed_lines(rows: &RecordBatch) -> Vec<(u64, u64, Vec<u8>)> {
    let counts = |name| rows.column_by_name(name)?.as_primitive_opt::<Int64Type>();
    let line = |row| {
        let count = |name| Some(counts(name)?.value(row).unsigned_abs());
        let text = |name| text_at(rows.column_by_name(name)?, row);
        let raw = unescape(text("raw")?);
        let is_whole = text("reason")? == Reason::Malformed.as_str() && raw.len() < RAW_BYTES;
        is_whole.then_some((count("source_id")?, count("byte_offset")?, raw.to_vec()))
    };
    (0..rows.num_rows()).filter_map(line).collect()
}
