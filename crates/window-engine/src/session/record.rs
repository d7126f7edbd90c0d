//! How a group's sessions are stored.
//!
//! Most groups are one record, the head. A group with many sessions keeps its older ones in pages,
//! which sort before the head, so that a writer can end with the figures it has just worked out.
//!
//! | record | key | value |
//! | --- | --- | --- |
//! | page | group, `00`, its first session's start | first index, last end, sessions |
//! | head | group, `01` | first index, length-prefixed summary, sessions |
//!
//! The space's header, which `space.rs` describes, comes before them all.
//! A session is its span, the revision that last changed it, and its length-prefixed accumulator.

use sessionize_core::codec::{self, Codec, DecodeError, Decoder};
use sessionize_core::key;
use sessionize_core::time::{Span, Timestamp};

use super::Group;

const PAGE: u8 = 0;
const HEAD: u8 = 1;

pub(super) fn push_page_suffix(key: &mut Vec<u8>, first_start: Timestamp) {
    key.push(PAGE);
    key::push_time(key, first_start);
}

pub(super) fn push_head_suffix(key: &mut Vec<u8>) {
    key.push(HEAD);
}

pub(super) struct Record<'a> {
    pub first_index: u64,
    pub kind: Kind<'a>,
    pub sessions: &'a [u8],
}

pub(super) enum Kind<'a> {
    /// From its first session's start to its last one's end.
    Page(Span),
    /// The encoded [`Group`].
    Head(&'a [u8]),
}

impl<'a> Record<'a> {
    /// Reads the record whose key goes on with `suffix` after the group.
    pub(super) fn parse(suffix: &[u8], value: &'a [u8]) -> Result<Self, DecodeError> {
        let mut input = Decoder::new(value);
        let first_index = input.u64()?;
        let kind = match suffix {
            [PAGE, start @ ..] => Kind::Page(Span::new(key::split_time(start)?.0, input.time()?)),
            [HEAD] => Kind::Head(input.bytes()?),
            _ => return Err(DecodeError),
        };
        Ok(Self { first_index, kind, sessions: input.rest() })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        codec::put_small_u64s(out, [self.first_index]);
        match self.kind {
            Kind::Page(span) => codec::put_time(out, span.end()),
            Kind::Head(summary) => codec::put_bytes(out, summary),
        }
        out.extend_from_slice(self.sessions);
    }
}

pub(super) struct StoredSession<'a> {
    pub span: Span,
    pub revision: u64,
    pub encoded: &'a [u8],
}

impl<'a> StoredSession<'a> {
    pub(super) fn parse(input: &mut Decoder<'a>) -> Result<Self, DecodeError> {
        Ok(Self { span: input.span()?, revision: input.u64()?, encoded: input.bytes()? })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        codec::put_span(out, self.span);
        codec::put_small_u64s(out, [self.revision]);
        codec::put_bytes(out, self.encoded);
    }
}

impl<T: Codec> Codec for Group<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        codec::put_small_u64s(out, [self.sessions, self.most_sessions]);
        codec::put_span(out, self.span);
        codec::put_u64(out, self.active_micros);
        codec::put_small_u64s(out, [self.revision]);
        self.totals.encode(out);
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        [self.sessions, self.most_sessions] = input.small_u64s()?;
        self.span = input.span()?;
        self.active_micros = input.u64()?;
        self.revision = input.u64()?;
        self.totals.decode(input)
    }
}
