//! What a line turns out to be.

use std::fmt;

use crate::Event;

/// The longest line that is read, measured after [`trim`].
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// Drops NULs, byte order marks and blanks before a line, and blanks and the line end after it.
///
/// NULs are what a server leaves when its log is truncated under it.
#[inline]
pub fn trim(mut line: &[u8]) -> &[u8] {
    while let [b'\0' | b' ' | b'\t', rest @ ..] | [0xef, 0xbb, 0xbf, rest @ ..] = line {
        line = rest;
    }
    while let [rest @ .., b' ' | b'\t' | b'\r' | b'\n'] = line {
        line = rest;
    }
    line
}

/// The verdict on one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Line<'a> {
    /// A valid request.
    Event(Event<'a>),
    /// A blank line, an empty row, a header or a `#` comment.
    Skipped,
    /// Neither of those.
    Rejected(Reason),
}

/// Why a line is rejected. Where several apply, the least is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// It is longer than [`MAX_LINE_BYTES`].
    LineTooLong,
    /// It is in no known format, or lacks a user, a time, a url or a status.
    Malformed,
    /// Its user is empty, and no client can stand in.
    EmptyUserId,
    /// Its time is not after 1970-01-01 00:00:00 UTC.
    NonPositiveTimestamp,
    /// Its status is outside `100..=599`.
    StatusOutOfRange,
    /// Its latency is negative or not finite.
    BadLatency,
    /// Its url is empty.
    EmptyUrl,
    /// Its user id is longer than 1,024 bytes.
    UserIdTooLong,
    /// It is older than the caller's watermark. The parser itself never says so.
    TooLate,
}

impl Reason {
    /// Every reason, in order.
    pub const ALL: &[Self] = &[
        Self::LineTooLong,
        Self::Malformed,
        Self::EmptyUserId,
        Self::NonPositiveTimestamp,
        Self::StatusOutOfRange,
        Self::BadLatency,
        Self::EmptyUrl,
        Self::UserIdTooLong,
        Self::TooLate,
    ];

    /// The reason in words, which stay the same from release to release.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::LineTooLong => "line too long",
            Self::Malformed => "malformed line",
            Self::EmptyUserId => "empty user_id",
            Self::NonPositiveTimestamp => "non-positive timestamp",
            Self::StatusOutOfRange => "status outside 100..=599",
            Self::BadLatency => "latency_ms is negative or not finite",
            Self::EmptyUrl => "empty url",
            Self::UserIdTooLong => "user_id too long",
            Self::TooLate => "too late",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
