//! YSON, binary and text alike. A [`Reader`] cuts a stream into records; [`columns()`] or
//! [`Value::parse`] decodes one.

// The fuzz targets include this module by its path, so it must not use the rest of the crate.

mod decode;
mod lexer;
mod reader;
pub mod write;

pub use self::decode::{Value, columns};
pub use self::lexer::Scalar;
pub use self::reader::{Reader, Record};

/// How many maps, lists and attributes may be open at once, the row itself included.
const MAX_DEPTH: usize = 64;

const STRING: u8 = 1;
const INT64: u8 = 2;
const DOUBLE: u8 = 3;
const FALSE: u8 = 4;
const TRUE: u8 = 5;
const UINT64: u8 = 6;

/// A record is not valid YSON, is nested too deeply, or has the wrong shape. The next may be fine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

/// The stream cannot be read on, as there is no telling where the next record starts.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StreamError {
    /// The input ends inside the record that starts at this offset.
    #[error("the input is truncated inside the record at byte {0}; run the job again on all of it")]
    Truncated(u64),
    /// The byte at this offset cannot stand there.
    #[error("the input is not a YSON list fragment at byte {0}; set the job's format to yson")]
    NotYson(u64),
    /// Reading failed.
    #[error("cannot read the input")]
    Io(#[from] std::io::Error),
}

#[inline]
fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Whether `byte` can be part of a number, a `%` literal or a bare string.
#[inline]
fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-' | b'+' | b'%')
}

/// A varint and its length, or `None` if `bytes` end first.
#[inline(always)]
fn varint(bytes: &[u8]) -> Result<Option<(u64, usize)>, Malformed> {
    if let [byte @ ..0x80, ..] = *bytes {
        return Ok(Some((byte.into(), 1)));
    }
    let mut number = 0;
    for (at, &byte) in bytes.iter().enumerate() {
        if at == 9 && byte > 1 {
            return Err(Malformed);
        }
        number |= u64::from(byte & 0x7f) << (7 * at);
        if byte < 0x80 {
            return Ok(Some((number, at + 1)));
        }
    }
    Ok(None)
}
