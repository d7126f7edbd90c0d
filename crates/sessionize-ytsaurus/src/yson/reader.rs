//! Cuts a list fragment into records, in a buffer of fixed size.

use std::io::{ErrorKind, Read};

use memchr::memchr2;

use super::{DOUBLE, FALSE, INT64, STRING, StreamError, TRUE, UINT64, is_blank, is_word, varint};

/// Little enough to be in the cache still when it is decoded.
const READ_BYTES: usize = 128 << 10;
/// How much is kept of a record that is too long.
const HEAD_BYTES: usize = 64 << 10;

/// A row or a control record, without the blanks and the `;` around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    /// All of its bytes.
    Whole(&'a [u8]),
    /// The start of one that is over the limit.
    TooLong(&'a [u8]),
}

/// Reads the records of a list fragment in a buffer of fixed size.
pub struct Reader<R> {
    input: R,
    limit: usize,
    buffer: Vec<u8>,
    /// `buffer[start..end]` is read and not yet handed out.
    start: usize,
    end: usize,
    bytes_read: u64,
    needs_separator: bool,
}

impl<R: Read> Reader<R> {
    /// Holds no record of more than `limit` bytes.
    pub fn new(input: R, limit: usize) -> Self {
        let buffer = vec![0; limit + READ_BYTES];
        Self { input, limit, buffer, start: 0, end: 0, bytes_read: 0, needs_separator: false }
    }

    /// How many bytes have been taken from the input.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    /// The next record, or `None` at the end of the input.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>, StreamError> {
        if !self.find_record()? {
            return Ok(None);
        }
        let (offset, head) = (self.offset_of(self.start), HEAD_BYTES.min(self.limit));
        let (mut framer, mut len, mut is_cut) = (Framer::default(), 0, false);
        loop {
            let from = self.start + len;
            match framer.scan(&self.buffer[from..self.end]) {
                Scan::Ends(more) => break len += more,
                Scan::Continues(more) => len += more,
                Scan::Broken(at) => return Err(StreamError::NotYson(self.offset_of(from + at))),
            }
            if len > self.limit {
                self.buffer.copy_within(self.start + len..self.end, self.start + head);
                (self.end, len, is_cut) = (self.end - (len - head), head, true);
            }
            if !self.read_more()? {
                return Err(StreamError::Truncated(offset));
            }
        }
        let record = &self.buffer[self.start..][..len];
        (self.start, self.needs_separator) = (self.start + len, true);
        Ok(Some(if is_cut || len > self.limit {
            Record::TooLong(&record[..head])
        } else {
            Record::Whole(record)
        }))
    }

    /// Moves to a record's first byte, if there is another.
    #[inline]
    fn find_record(&mut self) -> Result<bool, StreamError> {
        while self.start < self.end || self.read_more()? {
            match self.buffer[self.start] {
                b';' if self.needs_separator => self.needs_separator = false,
                byte if is_blank(byte) => {}
                _ if self.needs_separator => {
                    return Err(StreamError::NotYson(self.offset_of(self.start)));
                }
                _ => return Ok(true),
            }
            self.start += 1;
        }
        Ok(false)
    }

    fn offset_of(&self, at: usize) -> u64 {
        self.bytes_read - (self.end - at) as u64
    }

    /// False at the end of the input.
    #[cold]
    fn read_more(&mut self) -> Result<bool, StreamError> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        let room_end = self.buffer.len().min(self.end + READ_BYTES);
        loop {
            match self.input.read(&mut self.buffer[self.end..room_end]) {
                Ok(len) => {
                    self.end += len;
                    self.bytes_read += len as u64;
                    return Ok(len > 0);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// Whether the record ends in a piece, with an offset into the piece.
enum Scan {
    Ends(usize),
    /// The next piece must start here. At most ten bytes are left over.
    Continues(usize),
    Broken(usize),
}

#[derive(Clone, Copy, Default)]
enum Inside {
    #[default]
    Nothing,
    /// A binary string or double, with this many bytes to go.
    Bytes(u64),
    Quotes,
    /// A text scalar that is the whole record.
    Word,
}

/// Finds where a record ends, a piece at a time and in constant memory. It follows strings and
/// counts brackets; the grammar between them is the decoder's concern.
#[derive(Default)]
struct Framer {
    depth: u64,
    inside: Inside,
}

impl Framer {
    #[inline]
    fn scan(&mut self, piece: &[u8]) -> Scan {
        let mut at = 0;
        loop {
            if !matches!(self.inside, Inside::Nothing) {
                match self.finish_scalar(&piece[at..]) {
                    Ok(len) if self.depth == 0 => return Scan::Ends(at + len),
                    Ok(len) => (at, self.inside) = (at + len, Inside::Nothing),
                    Err(len) => return Scan::Continues(at + len),
                }
            }
            self.inside = loop {
                let Some(&byte) = piece.get(at) else { return Scan::Continues(at) };
                at += 1;
                match byte {
                    STRING | INT64 | UINT64 => {
                        let (number, len) = match varint(&piece[at..]) {
                            Ok(Some(found)) => found,
                            Ok(None) => return Scan::Continues(at - 1),
                            Err(_) => return Scan::Broken(at),
                        };
                        // An odd zigzag number is negative.
                        if byte == STRING && number & 1 == 1 {
                            return Scan::Broken(at);
                        }
                        at += len;
                        if byte == STRING {
                            if number / 2 > (piece.len() - at) as u64 {
                                break Inside::Bytes(number / 2);
                            }
                            at += (number / 2) as usize;
                        }
                    }
                    DOUBLE if piece.len() - at < 8 => break Inside::Bytes(8),
                    DOUBLE => at += 8,
                    FALSE | TRUE | b'#' => {}
                    b'"' => break Inside::Quotes,
                    b'{' | b'[' | b'<' => self.depth += 1,
                    b'}' | b']' if self.depth > 0 => self.depth -= 1,
                    // Attributes are followed by their value.
                    b'>' if self.depth > 0 => {
                        self.depth -= 1;
                        continue;
                    }
                    b';' | b'=' if self.depth > 0 => {}
                    _ if is_blank(byte) => continue,
                    _ if is_word(byte) && self.depth == 0 => break Inside::Word,
                    _ if is_word(byte) => {}
                    _ => return Scan::Broken(at - 1),
                }
                if self.depth == 0 {
                    return Scan::Ends(at);
                }
                // Saves half of the jumps above.
                at += usize::from(matches!(piece.get(at), Some(b';' | b'=')));
            };
        }
    }

    /// How much of `rest` the open scalar takes: as an error if it goes on after that.
    fn finish_scalar(&mut self, rest: &[u8]) -> Result<usize, usize> {
        match self.inside {
            Inside::Nothing => Ok(0),
            Inside::Bytes(left) if left <= rest.len() as u64 => Ok(left as usize),
            Inside::Bytes(left) => {
                self.inside = Inside::Bytes(left - rest.len() as u64);
                Err(rest.len())
            }
            Inside::Quotes => closing_quote(rest).map(|at| at + 1),
            Inside::Word => rest.iter().position(|&byte| !is_word(byte)).ok_or(rest.len()),
        }
    }
}

/// Where the first unescaped quote is; or else, as an error, where to go on looking from.
pub(super) fn closing_quote(text: &[u8]) -> Result<usize, usize> {
    let mut at = 0;
    loop {
        at += memchr2(b'"', b'\\', &text[at..]).ok_or(text.len())?;
        match text[at..] {
            [b'"', ..] => return Ok(at),
            [_] => return Err(at),
            _ => at += 2,
        }
    }
}
