//! Lines that say how to read the lines below them.

use std::sync::Arc;

use crate::format::table::Table;
use crate::format::w3c;
use crate::settings::Settings;
use crate::{Config, MAX_LINE_BYTES, trim};

/// What a W3C `#Fields` line or a CSV header puts in force. The default is none.
///
/// Two headers are equal if they read lines alike. A clone is cheap.
///
/// ```
/// use access_log::{Config, Line, Parser};
///
/// let mut first = Parser::new();
/// first.scan_headers(b"user_id,timestamp,url,status\nann,1772445600,/a,200\n");
/// let saved = first.header().to_bytes();
///
/// let mut later = Parser::new();
/// later.set_header(Config::default().header_from_bytes(&saved));
/// assert!(matches!(later.parse(b"bob,1772445601,/b,200"), Line::Event(_)));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header(pub(crate) Option<Arc<Columns>>);

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Columns {
    W3c(w3c::Columns),
    Table(Table),
}

const W3C_TAG: u8 = b'W';
const TABLE_TAG: u8 = b'T';

impl Header {
    /// Whether it comes from a CSV or TSV header.
    pub fn is_table(&self) -> bool {
        matches!(self.0.as_deref(), Some(Columns::Table(_)))
    }

    /// A form to store, which [`Config::header_from_bytes`] reads in this release and later ones.
    /// Empty for no header.
    pub fn to_bytes(&self) -> Vec<u8> {
        match self.0.as_deref() {
            None => Vec::new(),
            Some(Columns::W3c(columns)) => [&[W3C_TAG], &columns.to_bytes()[..]].concat(),
            Some(Columns::Table(table)) => [&[TABLE_TAG], table.source()].concat(),
        }
    }

    /// Takes note of `raw`, which trims to `line`, and says whether it is a header or a comment.
    #[inline]
    pub(crate) fn observe(&mut self, raw: &[u8], line: &[u8], settings: &Settings) -> bool {
        if line.len() > MAX_LINE_BYTES {
            return line[0] == b'#';
        }
        if let Some(table) = Table::from_header(raw, line, settings) {
            self.0 = Some(Arc::new(Columns::Table(table)));
            return true;
        }
        if !line.starts_with(b"#") {
            return false;
        }
        let current = match self.0.as_deref() {
            Some(Columns::W3c(columns)) => Some(columns),
            // A comment in a table may look like a W3C directive; only new fields end the table.
            Some(Columns::Table(_))
                if !line.get(..7).is_some_and(|word| word.eq_ignore_ascii_case(b"#Fields")) =>
            {
                return true;
            }
            _ => None,
        };
        if let Some(columns) = w3c::Columns::after_directive(current, line) {
            self.0 = Some(Arc::new(Columns::W3c(columns)));
        }
        true
    }
}

impl Config {
    /// The header that [`Header::to_bytes`] stored. Any other bytes give none.
    pub fn header_from_bytes(&self, bytes: &[u8]) -> Header {
        let columns = match bytes {
            [W3C_TAG, stored @ ..] => w3c::Columns::from_bytes(stored).map(Columns::W3c),
            [TABLE_TAG, raw @ ..] => {
                Table::from_header(raw, trim(raw), &self.settings).map(Columns::Table)
            }
            _ => None,
        };
        Header(columns.map(Arc::new))
    }
}

#[cfg(test)]
mod tests {
    use crate::{Line, Parser};

    #[test]
    fn a_count_of_days_in_a_table_is_no_time() {
        let mut parser = Parser::new();
        parser.parse(b"user_id;timestamp;url;status");
        for row in ["u1;46095;/a;200", "u1;46095,4167;/a;200", "u1;46095.4167;/a;200"] {
            let problem = parser.explain(row.as_bytes()).problem;
            assert!(
                problem.is_some_and(|(_, expected)| expected.contains("count of days")),
                "{row}"
            );
        }
    }

    #[test]
    fn a_comment_does_not_end_a_table() {
        let mut parser = Parser::new();
        for line in ["user_id,timestamp,url,status", "#Date: 2026-03-02 10:00:00"] {
            assert_eq!(parser.parse(line.as_bytes()), Line::Skipped);
        }
        assert!(matches!(parser.parse(b"u1,1772445600,/a,200"), Line::Event(_)));
    }
}
