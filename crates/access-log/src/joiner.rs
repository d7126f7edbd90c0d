//! Makes one line of each request, where a log has several for one, or one for several.

use std::collections::VecDeque;

use memchr::{memchr, memchr_iter, memmem};
use twox_hash::XxHash3_64;

use crate::format::table::Quoting;
use crate::format::wrapper::{self, Part};
use crate::header::Columns;
use crate::text::{find, split_word, whole};
use crate::{Line, MAX_LINE_BYTES, Parser, Reason, trim};

/// A quoted cell that is still open after so many lines was opened by a stray quote.
const MOST_LINES_OF_A_ROW: usize = 100;
/// Docker cuts a line at 16 KiB.
const SURELY_CUT_BYTES: usize = 16_000;
/// Vercel's records of one request lie within so many requests of each other.
const RECENT_REQUESTS: usize = 256;

/// What to parse in place of some lines.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Joined {
    /// Where its first line starts. The copies of a repeated line take the offsets after that.
    pub offset: u64,
    /// How many lines of the log it stands for.
    pub lines: u64,
    /// One line, without a line end.
    pub text: Vec<u8>,
}

/// Joins a table's row that has line ends in a cell, and the parts of a line that CRI or Docker split. It
/// also copies syslog's `message repeated N times`, and blanks Vercel's further records of a request.
///
/// ```
/// let (mut joiner, mut parser) = (access_log::Joiner::default(), access_log::Parser::new());
/// joiner.push(b"2026-03-02T10:00:00Z stdout P one ", 0, &mut parser);
/// assert_eq!(joiner.pop(), None);
/// joiner.push(b"2026-03-02T10:00:00Z stdout F line", 35, &mut parser);
/// assert!(joiner.pop().unwrap().text.ends_with(b" one line"));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Joiner {
    ready: VecDeque<Joined>,
    /// The lines of an open row, and how many cells they have begun.
    row: (Vec<Joined>, usize),
    /// The split lines of standard output and error, each with the text that would close it.
    split: [Option<(Joined, Vec<u8>)>; 2],
    requests: VecDeque<u64>,
}

impl Joiner {
    /// One that goes on where another had these [recent requests](Self::recent_requests).
    pub fn after_requests(requests: &[u64]) -> Self {
        Self { requests: requests.iter().copied().collect(), ..Self::default() }
    }

    /// Hashes of the requests whose further records it would blank.
    pub fn recent_requests(&self) -> Vec<u64> {
        self.requests.iter().copied().collect()
    }

    /// Whether any line of `block` may be [wanted](Self::wants). It judges by the first.
    pub fn looks_at(&self, block: &[u8], is_table: bool) -> bool {
        let first = trim(&block[..memchr(b'\n', block).unwrap_or(block.len())]);
        is_table
            || self.depends_on_order()
            || wrapper::part(first).is_some()
            || first.starts_with(b"{") && memmem::find(first, b"\"deploymentId\"").is_some()
            || wrapper::strip(first).is_some()
                && memmem::find(block, b"message repeated ").is_some()
    }

    /// Whether `line` must be [pushed](Self::push). Any other can be parsed as it is.
    pub fn wants(&self, line: &[u8], is_table: bool) -> bool {
        if is_table {
            return !self.row.0.is_empty() || memchr_iter(b'"', line).count() % 2 == 1;
        }
        match wrapper::part(line) {
            Some(part) => !part.is_last || self.split[part.stream].is_some(),
            None => {
                !self.row.0.is_empty() || vercel_request(line).is_some() || repeated(line).is_some()
            }
        }
    }

    /// Takes any line. `parser` has parsed those before it.
    pub fn push(&mut self, line: &[u8], offset: u64, parser: &mut Parser) {
        let mut alone = Joined { offset, lines: 1, text: line.to_vec() };
        if parser.header().is_table() {
            return self.push_row(alone, parser);
        } else if let Some(part) = wrapper::part(line) {
            return self.push_part(alone, &part, parser);
        } else if let Some((times, message)) = repeated(line) {
            let copy = |nth| Joined {
                offset: offset + nth,
                lines: (nth + 1 == times).into(),
                text: message.to_vec(),
            };
            return self.ready.extend((0..times).map(copy));
        } else if let Some(request) = vercel_request(line) {
            if self.requests.contains(&request) {
                alone.text.clear();
            } else if is_readable(line, parser) {
                self.requests.truncate(RECENT_REQUESTS);
                self.requests.push_front(request);
            }
        }
        self.ready.push_back(alone);
    }

    /// The next line to parse.
    pub fn pop(&mut self) -> Option<Joined> {
        self.ready.pop_front()
    }

    /// Whether another joiner would make something else of the lines to come.
    pub fn depends_on_order(&self) -> bool {
        !self.row.0.is_empty()
            || self.split.iter().any(Option::is_some)
            || !self.requests.is_empty()
    }

    /// Gives up on what is open, as at the end of a log. It returns where a record starts whose rest may be
    /// on its way.
    pub fn finish(&mut self, parser: &mut Parser) -> Option<u64> {
        let is_stray = self.row.0.last().is_some_and(|last| is_readable(&last.text, parser));
        let row = self.row.0.first().filter(|_| !is_stray);
        let open = self
            .split
            .iter()
            .flatten()
            .map(|(line, _)| line)
            .chain(row)
            .map(|line| line.offset)
            .min();
        while !self.row.0.is_empty() {
            self.give_up_row(parser);
        }
        (0..2).for_each(|stream| self.close_split(stream));
        open
    }

    fn push_row(&mut self, line: Joined, parser: &mut Parser) {
        let Some(Columns::Table(table)) = parser.header().0.as_deref() else {
            return self.ready.push_back(line);
        };
        let (lines, cells) = &mut self.row;
        let quoting = table.quoting(trim(&line.text), (!lines.is_empty()).then_some(*cells));
        lines.push(line);
        let bytes: usize = lines.iter().map(|line| line.text.len()).sum();
        match quoting {
            Quoting::Open(begun)
                if lines.len() <= MOST_LINES_OF_A_ROW && bytes <= 4 * MAX_LINE_BYTES =>
            {
                *cells = begun
            }
            Quoting::Closed if lines.len() > 1 => {
                let text = Vec::from_iter(lines.iter().map(|line| trim(&line.text))).join(&b' ');
                self.ready.push_back(Joined {
                    offset: lines[0].offset,
                    lines: lines.len() as u64,
                    text,
                });
                lines.clear();
            }
            _ => self.give_up_row(parser),
        }
    }

    /// The row's first line stands alone, and the others may be rows.
    fn give_up_row(&mut self, parser: &mut Parser) {
        let mut lines = std::mem::take(&mut self.row.0).into_iter();
        self.ready.extend(lines.next());
        lines.for_each(|line| self.push_row(line, parser));
    }

    fn push_part(&mut self, line: Joined, part: &Part, parser: &mut Parser) {
        // Docker marks only a last part, by its line end, and other programs write its JSON without that.
        let is_docker = line.text.starts_with(b"{");
        if is_docker
            && !part.is_last
            && part.text.len() < SURELY_CUT_BYTES
            && is_readable(&line.text, parser)
        {
            self.close_split(part.stream);
            return self.ready.push_back(line);
        }
        let start = || {
            (Joined { lines: 0, text: line.text[..part.text.start].to_vec(), ..line }, Vec::new())
        };
        let (joined, closing) = self.split[part.stream].get_or_insert_with(start);
        if joined.text.len() <= 2 * MAX_LINE_BYTES {
            joined.text.extend_from_slice(&line.text[part.text.clone()]);
        }
        (joined.lines, *closing) = (joined.lines + 1, line.text[part.text.end..].to_vec());
        if part.is_last {
            self.close_split(part.stream);
        }
    }

    fn close_split(&mut self, stream: usize) {
        if let Some((mut joined, closing)) = self.split[stream].take() {
            joined.text.extend(closing);
            self.ready.push_back(joined);
        }
    }
}

fn is_readable(line: &[u8], parser: &mut Parser) -> bool {
    let header = parser.header().clone();
    let is_readable =
        !matches!(parser.parse(line), Line::Skipped | Line::Rejected(Reason::Malformed));
    parser.set_header(header);
    is_readable
}

/// How often, and which message. Each copy needs an offset of its own within the line.
fn repeated(line: &[u8]) -> Option<(u64, &[u8])> {
    let line = trim(line).strip_suffix(b"]")?;
    let (times, rest) = split_word(wrapper::strip(line)?.0.strip_prefix(b"message repeated ")?)?;
    Some((
        whole(times).filter(|times| (1..=line.len() as u64).contains(times))?,
        rest.strip_prefix(b"times: [")?,
    ))
}

/// A hash of the request's id. Each line that a function prints has a record with the whole request.
fn vercel_request(line: &[u8]) -> Option<u64> {
    const KEY: &[u8] = b"\"requestId\":";
    let line = Some(trim(line)).filter(|line| line.starts_with(b"{"))?;
    let id = line[memmem::find(line, KEY)? + KEY.len()..].trim_ascii_start().strip_prefix(b"\"")?;
    memmem::find(line, b"\"deploymentId\"")?;
    Some(XxHash3_64::oneshot(&id[..find(b'"', id).filter(|len| *len > 0)?]))
}
