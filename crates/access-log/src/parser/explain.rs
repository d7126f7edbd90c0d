//! How a line was read, for a person to see.

use super::scratch_for;
use crate::{Line, MAX_LINE_BYTES, Parser, Reason, trim};

/// A verdict, and how it came about. Its wording is for people, and may change in any release.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation<'a> {
    /// What [`Parser::parse`] says.
    pub line: Line<'a>,
    /// The format in words; for a malformed line, the one that got furthest.
    pub format: String,
    /// The `X-Forwarded-For` list, or nothing.
    pub forwarded_for: &'a [u8],
    /// For a malformed line: an offset in the [trimmed](trim) line, and what was expected there.
    pub problem: Option<(usize, &'static str)>,
}

impl Parser {
    /// Like [`Parser::parse`], but slower, and says more.
    ///
    /// ```
    /// let mut parser = access_log::Parser::new();
    /// let explanation = parser.explain(br#"::1 - - [02/Mar/2026:10:00:00 +0000] "GET /" OK"#);
    /// assert_eq!(explanation.format, "NCSA");
    /// assert_eq!(explanation.problem, Some((44, "a status and a size")));
    /// ```
    pub fn explain<'a>(&'a mut self, line: &'a [u8]) -> Explanation<'a> {
        let (raw, line) = (line, trim(line));
        let settings = &*self.settings;
        let bare = |line, format: &str| Explanation {
            line,
            format: format.to_owned(),
            forwarded_for: b"",
            problem: None,
        };
        match self.reader.screen(raw, line, settings) {
            Some(Line::Skipped) if line.starts_with(b"#") => {
                return bare(Line::Skipped, "a comment or directive");
            }
            Some(Line::Skipped) if line.iter().any(u8::is_ascii_alphabetic) => {
                return bare(Line::Skipped, "a CSV or TSV header");
            }
            Some(Line::Skipped) => return bare(Line::Skipped, "a blank line"),
            Some(verdict) => return bare(verdict, "unknown"),
            None => {}
        }
        let mut scratch =
            scratch_for(&mut self.buffer, &self.reader, line.len().min(MAX_LINE_BYTES));
        let reading = self.reader.read(raw, line, settings, &mut scratch);
        let found = self.reader.found;
        let mut fields = match reading {
            Ok(fields) => fields,
            Err(failure) => {
                let problem = Some((failure.offset.min(line.len()), failure.expected));
                let verdict = Line::Rejected(Reason::Malformed);
                return Explanation { problem, ..bare(verdict, &found.describe(None)) };
            }
        };
        let verdict = settings.judge(&mut fields, &mut scratch);
        let expected = match fields.user_id {
            None if fields.client_ip.is_empty() => {
                "a user or a client (--field user_id=NAME says where it is)"
            }
            _ => "a time before the year 10000",
        };
        Explanation {
            line: verdict,
            format: found.describe(Some(&fields)),
            forwarded_for: if fields.forwarded_for == b"-" { b"" } else { fields.forwarded_for },
            problem: (verdict == Line::Rejected(Reason::Malformed))
                .then_some((line.len(), expected)),
        }
    }
}
