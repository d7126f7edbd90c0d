//! The formats. Each turns a trimmed line into [`Fields`](crate::fields::Fields), or says where it
//! lost its way.

mod choice;
pub(crate) mod custom;
pub(crate) mod detect;
mod dialects;
pub(crate) mod json;
mod logfmt;
pub(crate) mod names;
pub(crate) mod ncsa;
mod positional;
pub(crate) mod record;
mod server;
pub(crate) mod table;
pub(crate) mod w3c;
pub(crate) mod wrapper;

/// Where a line stops fitting a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    /// Counted in bytes from the start of the trimmed line.
    pub(crate) offset: usize,
    pub(crate) expected: &'static str,
}

impl Failure {
    pub(crate) fn at(offset: usize, expected: &'static str) -> Self {
        Self { offset, expected }
    }
}

/// Where the line feed is, if the line ends at `at`.
#[inline(always)]
fn line_end(text: &[u8], at: usize) -> Option<usize> {
    match text.get(at..)? {
        [b'\n', ..] => Some(at),
        [b'\r', b'\n', ..] => Some(at + 1),
        _ => None,
    }
}
