//! Splits a row into cells.

use memchr::memchr;

use crate::format::Failure;
use crate::scratch::Scratch;

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub(super) start: usize,
    /// Without the quotes around it, or else without the spaces around it.
    pub(super) text: &'a [u8],
    pub(super) is_quoted: bool,
    has_doubled_quotes: bool,
}

impl<'a> Cell<'a> {
    #[inline]
    pub(super) fn unquoted(self, scratch: &mut Scratch<'a>) -> &'a [u8] {
        if !self.has_doubled_quotes {
            return self.text;
        }
        scratch.keep(|room| {
            let (mut bytes, mut len) = (self.text.iter(), 0);
            while let Some(&byte) = bytes.next() {
                if byte == b'"' {
                    bytes.next();
                }
                room[len] = byte;
                len += 1;
            }
            len
        })
    }
}

pub(super) struct Cells<'a> {
    line: &'a [u8],
    separator: u8,
    /// Whether a stray quote is text, as in much TSV.
    is_lenient: bool,
    /// Past the line's length after the last cell.
    at: usize,
}

impl<'a> Cells<'a> {
    pub(super) fn new(line: &'a [u8], separator: u8) -> Self {
        Self { is_lenient: separator == b'\t', ..Self::strict(line, separator) }
    }

    pub(super) fn strict(line: &'a [u8], separator: u8) -> Self {
        Self { line, separator, is_lenient: false, at: 0 }
    }

    #[inline]
    fn after_spaces(&self, at: usize) -> usize {
        at + self.line[at..].iter().take_while(|&&byte| byte == b' ').count()
    }

    /// The cell whose opening quote is at `start`, and its end.
    #[inline]
    fn quoted(&self, start: usize) -> Result<(Cell<'a>, usize), Failure> {
        let line = self.line;
        let (mut from, mut has_doubled_quotes) = (start + 1, false);
        loop {
            let unclosed = Failure::at(line.len(), "the cell's closing quote");
            let quote = from + memchr(b'"', &line[from..]).ok_or(unclosed)?;
            if line.get(quote + 1) == Some(&b'"') {
                (from, has_doubled_quotes) = (quote + 2, true);
                continue;
            }
            let end = self.after_spaces(quote + 1);
            if line.get(end).is_some_and(|&byte| byte != self.separator) {
                return Err(Failure::at(end, "a separator after the closing quote"));
            }
            let text = &line[start + 1..quote];
            return Ok((Cell { start, text, is_quoted: true, has_doubled_quotes }, end));
        }
    }

    #[inline]
    fn bare(&self, start: usize) -> (Cell<'a>, usize) {
        let rest = &self.line[start..];
        let len = memchr(self.separator, rest).unwrap_or(rest.len());
        let text = rest[..len].trim_ascii_end();
        (Cell { start, text, is_quoted: false, has_doubled_quotes: false }, start + len)
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = Result<Cell<'a>, Failure>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.at > self.line.len() {
            return None;
        }
        let start = self.after_spaces(self.at);
        let cell = match self.line.get(start) {
            Some(b'"') if self.is_lenient => self.quoted(start).or(Ok(self.bare(start))),
            Some(b'"') => self.quoted(start),
            _ => Ok(self.bare(start)),
        };
        self.at = cell.map_or(usize::MAX, |(_, end)| end + 1);
        Some(cell.map(|(cell, _)| cell))
    }
}
