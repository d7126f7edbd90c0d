//! Tells a last line that merely lacks its line end from one that is still being written.

use crate::format::wrapper;
use crate::header::Columns;
use crate::{Line, Parser, Reason, trim};

impl Parser {
    /// Whether `line`, which has no line end, cannot be a fragment: it is an access-log line, it
    /// has every field of the line `before` it, and more bytes could not change its last field.
    pub fn is_whole(&mut self, line: &[u8], before: Option<&[u8]>) -> bool {
        let header = self.header().clone();
        let is_whole = self.is_access_line(line) && self.is_closed(line, before);
        self.set_header(header);
        is_whole
    }

    /// Whether `line` has fewer fields than the access-log line `before` it, as a fragment would.
    pub fn has_fewer_fields(&mut self, line: &[u8], before: &[u8]) -> bool {
        let header = self.header().clone();
        let has_fewer = self.is_access_line(before) && {
            let is_spaced = !self.reader.found.is_json() && !header.is_table();
            let fields = |line| count_fields(unwrapped(line)).0;
            let is_cut = matches!(self.parse(line), Line::Rejected(Reason::Malformed));
            if is_spaced {
                fields(line) < fields(before) + usize::from(is_cut && is_in_quotes(line))
            } else {
                is_cut
            }
        };
        self.set_header(header);
        has_fewer
    }

    fn is_access_line(&mut self, line: &[u8]) -> bool {
        !matches!(
            self.parse(line),
            Line::Skipped | Line::Rejected(Reason::Malformed | Reason::LineTooLong)
        )
    }

    /// Judges the line that was parsed last.
    fn is_closed(&mut self, line: &[u8], before: Option<&[u8]>) -> bool {
        if self.reader.found.is_json() || line.ends_with(b"\r") {
            return true;
        }
        if let Some(Columns::Table(table)) = self.reader.header.0.as_deref()
            && self.reader.found.is_table(table)
        {
            return table.is_closed(line, trim(line));
        }
        let (fields, ends_closed) = count_fields(unwrapped(line));
        let before =
            before.filter(|before| self.is_access_line(before) && !self.reader.found.is_json());
        ends_closed && before.is_none_or(|before| fields >= count_fields(unwrapped(before)).0)
    }
}

/// A syslog prefix pads its day, so it has no fixed number of spaces.
fn unwrapped(line: &[u8]) -> &[u8] {
    wrapper::strip(trim(line)).map_or(trim(line), |(inner, _)| inner)
}

fn is_in_quotes(line: &[u8]) -> bool {
    memchr::memchr_iter(b'"', line).count() % 2 == 1
}

/// Counts the separators outside quotes, and says whether the line ends with a closing quote.
fn count_fields(line: &[u8]) -> (usize, bool) {
    let (mut fields, mut is_quoted, mut ends_closed) = (1, false, false);
    let mut bytes = line.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => is_quoted = !is_quoted,
            b' ' | b'\t' if !is_quoted => fields += 1,
            _ => {}
        }
        ends_closed = *byte == b'"' && !is_quoted;
    }
    (fields, ends_closed)
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMBINED: &str =
        r#"203.0.113.5 - - [02/Mar/2026:10:00:00 +0000] "GET / HTTP/1.1" 200 100 "-" "A \"b\" c""#;
    const JSON: &str =
        r#"{"user_id":"u","timestamp":1772445600,"request":{"a":1},"url":"/","status":200}"#;

    #[test]
    fn no_cut_of_a_line_is_whole() {
        let mut parser = Parser::new();
        for line in [COMBINED, JSON, &format!("{COMBINED} 0.012"), &format!("{COMBINED} \"-\"")] {
            let line = line.as_bytes();
            let whole = (0..=line.len()).filter(|cut| parser.is_whole(&line[..*cut], Some(line)));
            let expected = Some(line.len()).filter(|_| !line.ends_with(b"0.012"));
            assert_eq!(Vec::from_iter(whole), Vec::from_iter(expected), "{}", line.escape_ascii());
        }
    }

    #[test]
    fn a_first_line_is_whole_once_its_last_field_is_closed() {
        let mut parser = Parser::new();
        assert!(parser.is_whole(COMBINED.as_bytes(), None));
        assert!(parser.is_whole(format!("{COMBINED} 0.012\r").as_bytes(), None));
        assert!(
            !parser.is_whole(&COMBINED.as_bytes()[..COMBINED.find(" \"-\"").unwrap() + 1], None)
        );
    }
}
