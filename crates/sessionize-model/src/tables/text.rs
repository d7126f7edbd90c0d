//! Columns of text. A log's bytes need not be UTF-8, so they are escaped on their way in.

use std::fmt::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};

use super::cells::{Run, take};
use super::columns::{ColumnType, Presence};

/// Text that is never null.
#[derive(Clone, Default)]
pub(super) struct Text {
    bytes: Vec<u8>,
    ends: Vec<i32>,
}

impl Text {
    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    fn array(&mut self, nulls: Option<NullBuffer>) -> ArrayRef {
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
        Arc::new(StringArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls))
    }
}

impl ColumnType for Text {
    type Value<'a> = &'a [u8];

    fn field(name: &str) -> Field {
        Field::new(name, DataType::Utf8, false)
    }

    #[inline]
    fn push(&mut self, text: &[u8]) {
        self.bytes.extend_from_slice(text);
        self.ends.push(self.bytes.len() as i32);
    }

    fn finish(&mut self) -> ArrayRef {
        self.array(None)
    }
}

/// Text, or null. Many such columns are null in every row, and then a null costs only a count.
#[derive(Default)]
pub(super) struct OptionalText {
    texts: Text,
    presence: Presence,
    /// Those before the first text.
    nulls: usize,
}

impl OptionalText {
    /// The length of its texts.
    pub(super) fn bytes(&self) -> usize {
        self.texts.bytes.len()
    }

    #[cold]
    fn settle_nulls(&mut self) {
        for _ in 0..std::mem::take(&mut self.nulls) {
            self.texts.push(b"");
            self.presence.push(false);
        }
    }
}

impl ColumnType for OptionalText {
    type Value<'a> = Option<&'a [u8]>;

    fn field(name: &str) -> Field {
        Field::new(name, DataType::Utf8, true)
    }

    #[inline(always)]
    fn push(&mut self, text: Option<&[u8]>) {
        if self.texts.ends.is_empty() {
            if text.is_none() {
                return self.nulls += 1;
            }
            self.settle_nulls();
        }
        self.texts.push(text.unwrap_or_default());
        self.presence.push(text.is_some());
    }

    #[inline]
    fn extend<'a>(&mut self, texts: impl Run<Self::Value<'a>>) {
        if self.texts.ends.is_empty() && texts.clone().all(|text| text.is_none()) {
            return self.nulls += texts.len();
        }
        texts.for_each(|text| self.push(text));
    }

    fn finish(&mut self) -> ArrayRef {
        if self.texts.ends.is_empty() {
            return Arc::new(StringArray::new_null(std::mem::take(&mut self.nulls)));
        }
        self.texts.array(self.presence.finish())
    }
}

/// A log's empty field is an absent one.
#[inline]
pub(super) fn unless_empty(text: &[u8]) -> Option<&[u8]> {
    (!text.is_empty()).then_some(text)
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

/// The bytes that a table's text stands for.
pub fn unescape(text: &str) -> Vec<u8> {
    let mut pieces = text.split("\\x");
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2).unwrap_or_default();
        bytes.extend(u8::from_str_radix(digits, 16));
        bytes.extend_from_slice(rest.as_bytes());
    }
    bytes
}

/// A value of a published text column, which may come as a dictionary.
pub(crate) fn text_at(column: &dyn arrow_array::Array, row: usize) -> Option<&str> {
    use arrow_array::cast::AsArray;
    let (values, at) = match column.as_dictionary_opt::<arrow_array::types::Int32Type>() {
        Some(packed) => (packed.values().as_string_opt::<i32>()?, packed.key(row)?),
        None => (column.as_string_opt::<i32>()?, row),
    };
    column.is_valid(row).then(|| values.value(at))
}

#[cfg(test)]
mod tests {
    use arrow_array::cast::AsArray;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn each_value_is_escaped_on_its_own() {
        let mut column = OptionalText::default();
        for text in [&b"caf\xc3\xa9\xc3"[..], b"\xa9\0", b"\\xFF", b"\xff", b"a\\", b"x\\n", b""] {
            column.push(unless_empty(text));
        }
        let column = column.finish();
        let escaped = [r"café\xC3", r"\xA9\x00", r"\x5CxFF", r"\xFF", r"a\", r"x\n"];
        assert!(column.as_string::<i32>().iter().eq(escaped.map(Some).into_iter().chain([None])));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_bytes_come_back(
            bytes in prop::collection::vec(prop::sample::select(&b"\\\\xx5C\0\xC3\xA9"[..]), 0..12)
        ) {
            let mut text = String::new();
            escape(&bytes, &mut text);
            prop_assert_eq!(unescape(&text), bytes);
        }
    }
}
