//! How tumbling windows are stored.
//!
//! | record | key | value |
//! | --- | --- | --- |
//! | header | empty | see `space.rs` |
//! | window | `00`, group, start | row, the revision that last changed it, accumulator |
//! | reclaimed window | `00`, group, start | row |
//! | next row | `01` | the first row number that was never given out |
//!
//! The next row sorts last, because a batch knows it only after its last window.

use sessionize_core::codec::{self, DecodeError, Decoder};
use sessionize_core::key;
use sessionize_core::time::Timestamp;

const WINDOW: u8 = 0;
pub(super) const FIRST_WINDOW_KEY: &[u8] = &[WINDOW];
pub(super) const NEXT_ROW_KEY: &[u8] = &[1];

pub(super) fn push_window_key(key: &mut Vec<u8>, group: &[u8], start: Timestamp) {
    key.push(WINDOW);
    key::push_group(key, group);
    key::push_time(key, start);
}

/// The group and start in a window's key, or `None` for another kind of record.
pub(super) fn split_window_key(key: &[u8]) -> Result<Option<(&[u8], Timestamp)>, DecodeError> {
    let [WINDOW, rest @ ..] = key else { return Ok(None) };
    let (group, start) = key::split_group(rest)?;
    Ok(Some((group, key::split_time(start)?.0)))
}

pub(super) struct Record<'a> {
    pub row: u64,
    /// `None` once reclaimed.
    pub contents: Option<Contents<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Contents<'a> {
    pub revision: u64,
    pub encoded: &'a [u8],
}

impl<'a> Record<'a> {
    pub(super) fn parse(value: &'a [u8]) -> Result<Self, DecodeError> {
        let mut input = Decoder::new(value);
        let row = input.u64()?;
        let contents = match input.rest() {
            [] => None,
            _ => Some(Contents { revision: input.u64()?, encoded: input.rest() }),
        };
        Ok(Self { row, contents })
    }

    /// Encodes the record over whatever `buffer` holds.
    pub(super) fn encode<'b>(&self, buffer: &'b mut Vec<u8>) -> &'b [u8] {
        buffer.clear();
        codec::put_u64(buffer, self.row);
        if let Some(Contents { revision, encoded }) = self.contents {
            codec::put_u64(buffer, revision);
            buffer.extend_from_slice(encoded);
        }
        buffer
    }
}
