//! What a job gives: its output tables, and the counts of its rows.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;

use sessionize_model::access_log::Reason;

use crate::error::{Error, Result};
use crate::schema::Column;
use crate::yson::{self, Scalar};

/// What a pipe holds.
const WRITE_BYTES: usize = 64 << 10;

/// Gathers a table's rows into large writes.
pub(crate) struct Table<'a> {
    name: &'static str,
    sink: &'a mut dyn Write,
    pending: Vec<u8>,
}

impl<'a> Table<'a> {
    pub(crate) fn new(name: &'static str, sink: &'a mut dyn Write) -> Self {
        Self { name, sink, pending: Vec::new() }
    }

    /// Adds the row that `encode` appends.
    #[inline]
    pub(crate) fn push(&mut self, encode: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        encode(&mut self.pending);
        if self.pending.len() < WRITE_BYTES { Ok(()) } else { self.flush() }
    }

    #[inline]
    pub(crate) fn push_yson<const N: usize>(
        &mut self,
        columns: &[Column; N],
        cells: [Scalar<'_>; N],
    ) -> Result<()> {
        self.push(|out| yson::write::row(out, columns.iter().map(|column| column.name).zip(cells)))
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        let written = self.sink.write_all(&self.pending).and_then(|()| self.sink.flush());
        self.pending.clear();
        written.map_err(|source| Error::Write { table: self.name, source })
    }
}

/// What a job did. `Display` writes it as `name=count` words, and a line for each reason.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RowCounts {
    /// The bytes of input.
    pub bytes: u64,
    /// The rows of input, accepted or rejected.
    pub rows: u64,
    /// The rejected rows, by reason.
    pub rejected: BTreeMap<Reason, u64>,
    /// The rows that the reducer wrote, by table.
    pub written: Vec<(&'static str, u64)>,
}

impl RowCounts {
    /// The counts as a job's custom statistics: one YSON record, for descriptor 5.
    pub fn statistics(&self) -> String {
        let mut record = String::from("{");
        for (name, count) in self.totals() {
            record += &format!("{name}={count};");
        }
        for (reason, count) in &self.rejected {
            let reason = reason.as_str().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            record += &format!("rejected_{reason}={count};");
        }
        record + "};\n"
    }

    fn totals(&self) -> Vec<(&'static str, u64)> {
        let (rows, rejected) = (self.rows, self.rejected.values().sum::<u64>());
        let read =
            [("rows", rows), ("accepted", rows.saturating_sub(rejected)), ("rejected", rejected)];
        [&read[..], &self.written, &[("bytes", self.bytes)]].concat()
    }

    #[cold]
    pub(crate) fn reject(&mut self, reason: Reason) {
        *self.rejected.entry(reason).or_default() += 1;
    }
}

impl fmt::Display for RowCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.totals().into_iter().map(|(name, count)| format!("{name}={count}"));
        f.write_str(&Vec::from_iter(words).join(" "))?;
        self.rejected.iter().try_for_each(|(reason, count)| write!(f, "\n  {reason}: {count}"))
    }
}
