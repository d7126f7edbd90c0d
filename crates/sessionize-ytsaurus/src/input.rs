//! Input rows, whichever format they come in. A YSON stream's control records are no rows.

use std::io::Read;

use sessionize_model::access_log::{Reason, Request};

use crate::error::Result;
use crate::output::RowCounts;
use crate::schema::INPUT;
use crate::skiff::Cell;
use crate::yson::{self, Reader, Record, Scalar, Value};

/// How a YSON row is decoded. Both ways give the same cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decoder {
    /// Straight into the known columns, with no allocation.
    Typed,
    /// Through a [`Value`], which is slower and serves to measure what that costs.
    Dynamic,
}

impl Decoder {
    #[inline]
    pub(crate) fn decode<'a>(
        self,
        record: Record<'a>,
        scratch: &'a mut Vec<u8>,
    ) -> Result<Row<'a>, Reason> {
        let Record::Whole(raw) = record else { return Err(Reason::LineTooLong) };
        let cells = match self {
            Self::Typed => yson::columns(raw, &INPUT, scratch),
            Self::Dynamic => Value::parse(raw, scratch).and_then(|value| value.columns(&INPUT)),
        };
        Row::new(cells.map_err(|_| Reason::Malformed)?)
    }
}

/// Calls `each` with every row, and with its index if the stream tells. It returns why the row
/// was rejected, if it was.
#[inline]
pub(crate) fn each_row(
    input: impl Read,
    limit: usize,
    mut each: impl FnMut(Record<'_>, Option<i64>) -> Result<Option<Reason>>,
) -> Result<RowCounts> {
    let (mut reader, mut counts) = (Reader::new(input, limit), RowCounts::default());
    let (mut row_index, mut scratch) = (None, Vec::new());
    while let Some(record) = reader.next_record()? {
        if let Record::Whole(raw @ [b'<', .., b'#']) = record
            && let Ok(Value::Attributed(attributes, value)) = Value::parse(raw, &mut scratch)
            && *value == Value::Scalar(Scalar::Entity)
        {
            // No other attribute matters: tables are read alike, and the reducer compares keys.
            for attribute in attributes {
                if let (b"row_index", Value::Scalar(Scalar::Int64(index))) = attribute {
                    row_index = Some(index);
                }
            }
            continue;
        }
        counts.rows += 1;
        if let Some(reason) = each(record, row_index)? {
            counts.reject(reason);
        }
        row_index = row_index.and_then(|index| index.checked_add(1));
    }
    counts.bytes = reader.bytes_read();
    Ok(counts)
}

/// The nine event fields, of the right types and not yet checked.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    user_id: &'a [u8],
    timestamp: i64,
    url: &'a [u8],
    referer: &'a [u8],
    user_agent: &'a [u8],
    status: i64,
    bytes_sent: u64,
    is_mobile: bool,
    latency_ms: f64,
}

impl<'a> Row<'a> {
    /// Takes cells in the order of [`INPUT`](crate::schema::INPUT).
    #[inline]
    pub(crate) fn new(cells: [Option<Scalar<'a>>; 9]) -> Result<Self, Reason> {
        let [
            Some(Scalar::String(user_id)),
            Some(Scalar::Int64(timestamp)),
            Some(Scalar::String(url)),
            Some(referer @ (Scalar::String(_) | Scalar::Entity)),
            Some(Scalar::String(user_agent)),
            Some(Scalar::Int64(status)),
            Some(Scalar::Uint64(bytes_sent)),
            Some(Scalar::Boolean(is_mobile)),
            Some(Scalar::Double(latency_ms)),
        ] = cells
        else {
            return Err(Reason::Malformed);
        };
        let referer = if let Scalar::String(text) = referer { text } else { b"" };
        Ok(Self {
            user_id,
            timestamp,
            url,
            referer,
            user_agent,
            status,
            bytes_sent,
            is_mobile,
            latency_ms,
        })
    }

    #[inline]
    pub(crate) fn request(&self) -> Request<'a> {
        let mut request = Request::new(self.user_id, self.timestamp, self.url, self.status);
        request.referer = self.referer;
        request.user_agent = self.user_agent;
        request.bytes_sent = self.bytes_sent;
        request.is_mobile = Some(self.is_mobile);
        request.latency_ms = Some(self.latency_ms);
        request
    }

    /// The cells of [`EVENTS`](crate::schema::EVENTS).
    #[inline]
    pub(crate) fn event(&self, is_external: bool) -> [Scalar<'a>; 9] {
        [
            Scalar::String(self.user_id),
            Scalar::Int64(self.timestamp),
            Scalar::String(self.url),
            Scalar::String(self.user_agent),
            Scalar::Int64(self.status),
            Scalar::Uint64(self.bytes_sent),
            Scalar::Boolean(self.is_mobile),
            Scalar::Double(self.latency_ms),
            Scalar::Boolean(is_external),
        ]
    }
}

#[inline]
pub(crate) fn from_skiff(cell: Cell<'_>) -> Scalar<'_> {
    match cell {
        Cell::Null => Scalar::Entity,
        Cell::Boolean(value) => Scalar::Boolean(value),
        Cell::Int64(value) => Scalar::Int64(value),
        Cell::Uint64(value) => Scalar::Uint64(value),
        Cell::Double(value) => Scalar::Double(value),
        Cell::String(value) => Scalar::String(value),
    }
}

#[inline]
pub(crate) fn to_skiff(scalar: Scalar<'_>) -> Cell<'_> {
    match scalar {
        Scalar::Entity => Cell::Null,
        Scalar::Boolean(value) => Cell::Boolean(value),
        Scalar::Int64(value) => Cell::Int64(value),
        Scalar::Uint64(value) => Cell::Uint64(value),
        Scalar::Double(value) => Cell::Double(value),
        Scalar::String(value) => Cell::String(value),
    }
}
