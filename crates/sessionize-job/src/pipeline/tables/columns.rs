//! Builds Arrow columns a row at a time.

use std::fmt::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray, TimestampMicrosecondArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, TimeUnit};
use sessionize_core::time::Timestamp;

pub(super) fn count_field(name: &str) -> Field {
    Field::new(name, DataType::Int64, false)
}

pub(super) fn time_field(name: &str) -> Field {
    Field::new(name, DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())), false)
}

pub(super) fn text_field(name: &str) -> Field {
    Field::new(name, DataType::Utf8, false)
}

pub(super) fn optional(field: Field) -> Field {
    field.with_nullable(true)
}

/// Takes a column's values, and leaves room for as many again, or for what a full batch took.
fn take<T>(values: &mut Vec<T>) -> Vec<T> {
    const MOST_KEPT_BYTES: usize = 256 << 10;
    let kept = values.capacity().min(MOST_KEPT_BYTES / size_of::<T>());
    let room = Vec::with_capacity(kept.max(values.len() + values.len() / 8));
    std::mem::replace(values, room)
}

#[derive(Default)]
pub(super) struct Counts(Vec<i64>);

impl Counts {
    #[inline]
    pub(super) fn push(&mut self, count: u64) {
        self.0.push(i64::try_from(count).unwrap_or(i64::MAX));
    }

    pub(super) fn finish(&mut self) -> ArrayRef {
        Arc::new(Int64Array::from(take(&mut self.0)))
    }
}

#[derive(Default)]
pub(super) struct Times(Vec<i64>);

impl Times {
    #[inline]
    pub(super) fn push(&mut self, time: Timestamp) {
        self.0.push(time.micros());
    }

    pub(super) fn finish(&mut self) -> ArrayRef {
        Arc::new(TimestampMicrosecondArray::from(take(&mut self.0)).with_timezone("UTC"))
    }
}

/// Bytes from a log, which become UTF-8 in [`escape`]'s way.
#[derive(Clone, Default)]
pub(super) struct Texts {
    bytes: Vec<u8>,
    ends: Vec<i32>,
    absent: Vec<usize>,
}

impl Texts {
    #[inline]
    pub(super) fn push(&mut self, text: &[u8]) {
        self.bytes.extend_from_slice(text);
        self.ends.push(self.bytes.len() as i32);
    }

    #[inline]
    pub(super) fn push_option(&mut self, text: Option<&[u8]>) {
        if text.is_none() {
            self.absent.push(self.ends.len());
        }
        self.push(text.unwrap_or_default());
    }

    #[inline]
    pub(super) fn push_unless_empty(&mut self, text: &[u8]) {
        self.push_option(Some(text).filter(|text| !text.is_empty()));
    }

    pub(super) fn finish(&mut self) -> ArrayRef {
        let mut bytes = take(&mut self.bytes);
        let mut offsets = Vec::from_iter([0].into_iter().chain(self.ends.drain(..)));
        // One look at the whole column settles the usual case, in which nothing needs escaping.
        if !bytes.is_ascii() || memchr::memchr2(0, b'\\', &bytes).is_some() {
            let (mut escaped, mut start) = (String::with_capacity(bytes.len()), 0);
            for end in &mut offsets {
                escape(&bytes[start..*end as usize], &mut escaped);
                (start, *end) = (*end as usize, escaped.len() as i32);
            }
            bytes = escaped.into_bytes();
        }
        let nulls = (!self.absent.is_empty()).then(|| {
            let mut present = arrow_buffer::BooleanBufferBuilder::new(offsets.len());
            present.append_n(offsets.len() - 1, true);
            self.absent.drain(..).for_each(|row| present.set_bit(row, false));
            NullBuffer::new(present.finish())
        });
        Arc::new(StringArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls))
    }
}

/// Writes an invalid byte or NUL as `\xNN`, and a backslash before an `x` as `\x5C`, so that no
/// two values become one.
fn escape(bytes: &[u8], out: &mut String) {
    for chunk in bytes.utf8_chunks() {
        let (valid, mut copied) = (chunk.valid(), 0);
        for at in memchr::memchr2_iter(0, b'\\', valid.as_bytes()) {
            if let [byte @ 0, ..] | [byte @ b'\\', b'x', ..] = valid.as_bytes()[at..] {
                let _ = write!(out, "{}\\x{byte:02X}", &valid[copied..at]);
                copied = at + 1;
            }
        }
        out.push_str(&valid[copied..]);
        for byte in chunk.invalid() {
            let _ = write!(out, "\\x{byte:02X}");
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::cast::AsArray;

    use super::*;

    #[test]
    fn each_value_is_escaped_on_its_own() {
        let mut column = Texts::default();
        for text in [&b"caf\xc3\xa9\xc3"[..], b"\xa9\0", b"\\xFF", b"\xff", b"a\\", b"x\\n", b""] {
            column.push_unless_empty(text);
        }
        let column = column.finish();
        let escaped = [r"café\xC3", r"\xA9\x00", r"\x5CxFF", r"\xFF", r"a\", r"x\n"];
        assert!(column.as_string::<i32>().iter().eq(escaped.map(Some).into_iter().chain([None])));
    }
}
