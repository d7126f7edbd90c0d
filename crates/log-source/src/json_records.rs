//! Turns a JSON array, or indented objects, into JSON lines. Every byte keeps its offset.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};

/// So much of what follows a record is held back. An array that gains records then has its old text as a prefix.
const HELD_BYTES: usize = 64;

/// Whether a text that starts so has records which are not lines.
pub(crate) fn is_needed(start: &[u8]) -> bool {
    match start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start() {
        [b'[', rest @ ..] => rest.trim_ascii_start().starts_with(b"{"),
        [b'{', rest @ ..] => {
            matches!(rest, [b'\n', ..] | [b'\r', b'\n', ..])
                && rest.trim_ascii_start().starts_with(b"\"")
        }
        _ => false,
    }
}

pub(crate) struct JsonRecords<R> {
    input: R,
    output: VecDeque<u8>,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    /// After so many bytes that are not yet given out.
    Between(usize),
    /// At this depth.
    Record(usize),
    Text(usize),
    Escape(usize),
    /// In a value that is no object, which becomes a malformed line.
    Other,
}

impl<R> JsonRecords<R> {
    pub(crate) fn new(input: R) -> Self {
        Self { input, output: VecDeque::new(), place: Place::Between(0) }
    }
}

impl Place {
    fn after(self, byte: u8, output: &mut VecDeque<u8>) -> Self {
        let next = match (self, byte) {
            (
                Self::Between(held),
                b' ' | b'\t' | b'\r' | b'\n' | b',' | b'[' | b']' | 0xef | 0xbb | 0xbf,
            ) => {
                output.extend((held == HELD_BYTES).then_some(b' '));
                return Self::Between(HELD_BYTES.min(held + 1));
            }
            (Self::Between(held), _) => {
                output.extend((1..=held).map(|nth| if nth == held { b'\n' } else { b' ' }));
                if byte == b'{' { Self::Record(1) } else { Self::Other }
            }
            // No string holds a line end, so a damaged record ends there.
            (Self::Text(_) | Self::Escape(_), b'\n') | (Self::Other, b'\n' | b',' | b']') => {
                return Self::Between(1);
            }
            (Self::Text(depth), b'\\') => Self::Escape(depth),
            (Self::Text(depth), b'"') => Self::Record(depth),
            (Self::Escape(depth), _) | (Self::Record(depth), b'"') => Self::Text(depth),
            (Self::Record(depth), b'{') => Self::Record(depth + 1),
            (Self::Record(1), b'}') => Self::Between(0),
            (Self::Record(depth), b'}') => Self::Record(depth - 1),
            _ => self,
        };
        output.push_back(if matches!(byte, b'\n' | b'\r') { b' ' } else { byte });
        next
    }
}

impl<R: BufRead> Read for JsonRecords<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.output.is_empty()
            && let bytes @ [_, ..] = self.input.fill_buf()?
        {
            self.place =
                bytes.iter().fold(self.place, |place, byte| place.after(*byte, &mut self.output));
            let used = bytes.len();
            self.input.consume(used);
        }
        self.output.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_record_starts_a_line_where_it_stood_and_a_cut_text_gives_a_prefix() {
        let text = "[\r\n {\r\n \"a\": \"}\\\"\", \"b\": [{}]\n },null,{}\n]\n";
        let lines = |text: &str| io::read_to_string(JsonRecords::new(text.as_bytes())).unwrap();
        assert_eq!(lines(text), "   \n{   \"a\": \"}\\\"\", \"b\": [{}]  }\nnull\n{}");
        assert!((0..text.len()).all(|cut| lines(text).starts_with(&lines(&text[..cut]))));
        assert!(is_needed(text.as_bytes()) && !is_needed(lines(text).as_bytes()));
    }
}
