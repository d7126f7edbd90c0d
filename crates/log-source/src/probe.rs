//! Looks at the two ends of a source before any of it is counted.
//!
//! The start tells whether it is an access log. The end tells whether a last line without a line
//! end is counted now or later.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;

use access_log::{Header, Joiner, Line, MAX_LINE_BYTES, Parser, Reason};

use crate::catalog::KnownSource;
use crate::fingerprint::{OPENING_BYTES, Opening};
use crate::lines::{OpenLine, each_line};
use crate::source::{Content, Source};
use crate::stream::{self, Archive};

/// What is no text is no access log if none of this many lines is an access-log line.
pub const LINES_TO_TRY: u64 = 1000;

/// What the first lines of a source show.
#[derive(Default)]
pub(crate) struct Probe {
    pub opening: Opening,
    pub is_plain: bool,
    /// Whether it is a file to which text may be added.
    pub can_grow: bool,
    /// The header in force at the first access-log line.
    pub header: Header,
    /// Where a table's header starts, if only a title is above it.
    pub title_end: u64,
    /// Whether any line is an access-log line, and not just a header.
    pub is_log: bool,
    /// What the source looks like, if there are lines and none is an access-log line.
    pub not_a_log: Option<NotALog>,
    pub archive: Option<Archive>,
    /// The format of the first access-log line, in words.
    pub format: String,
    /// Whether that line has a date like 01/02/2026, which the configuration leaves open.
    pub has_open_date: bool,
}

/// Why a source is no access log.
pub(crate) struct NotALog {
    /// This has none of the source's text, so it may be saved.
    pub reason: String,
    pub first_line: Option<String>,
}

impl NotALog {
    /// What to tell the user. A file that was only found may hold anything, such as passwords.
    pub(crate) fn describe(&self, is_named: bool) -> String {
        match self.first_line.as_ref().filter(|_| is_named) {
            Some(line) => format!("it begins: {line}\n  {}", self.reason),
            None => self.reason.clone(),
        }
    }
}

/// The search for a first access-log line.
#[derive(Default)]
struct LineTrial {
    unreadable_lines: u64,
    first_unreadable: Option<NotALog>,
    title_end: Option<u64>,
    is_log: bool,
    format: String,
    has_open_date: bool,
    /// Whether to go on to the end, as a server may write any amount of noise before its first hit.
    is_patient: bool,
    joiner: Joiner,
}

impl LineTrial {
    /// The source ends with a line that `is_last`.
    fn try_line(&mut self, parser: &mut Parser, line: &OpenLine, is_last: bool) -> ControlFlow<()> {
        self.joiner.push(line.text(), line.start, parser);
        if is_last {
            self.joiner.finish(parser);
        }
        while let Some(record) = self.joiner.pop() {
            self.try_record(parser, &record.text, record.offset)?;
        }
        ControlFlow::Continue(())
    }

    fn try_record(&mut self, parser: &mut Parser, line: &[u8], start: u64) -> ControlFlow<()> {
        let verdict = match parser.parse(line) {
            Line::Event(_) => None,
            Line::Rejected(reason) => Some(Line::Rejected(reason)),
            _ => Some(Line::Skipped),
        };
        match verdict {
            Some(Line::Skipped) => {
                if self.title_end.is_none() && parser.header().is_table() {
                    *self = Self {
                        title_end: Some(start),
                        is_patient: self.is_patient,
                        joiner: std::mem::take(&mut self.joiner),
                        ..Self::default()
                    };
                }
            }
            Some(Line::Rejected(Reason::Malformed | Reason::LineTooLong))
                if parser.day_first_in(line).is_none() =>
            {
                self.unreadable_lines += 1;
                self.first_unreadable.get_or_insert_with(|| describe(parser, line));
            }
            _ => {
                self.has_open_date = parser.day_first_in(line).is_some();
                (self.is_log, self.format) = (true, parser.explain(line).format);
            }
        }
        if self.is_log || self.unreadable_lines == LINES_TO_TRY && !self.is_patient {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}

fn describe(parser: &mut Parser, line: &[u8]) -> NotALog {
    let shown = String::from_utf8_lossy(access_log::trim(line)).chars().take(200).collect();
    let explanation = parser.explain(line);
    let reason = match explanation.problem {
        Some((_, expected)) => format!("as {}, it lacks {expected}", explanation.format),
        None => "its first line fits no format".into(),
    };
    NotALog { reason, first_line: Some(shown) }
}

pub(crate) fn probe(source: &Source, content: Content, parser: &mut Parser) -> io::Result<Probe> {
    let is_plain = matches!(content, Content::Plain(_));
    let can_grow = !matches!(content, Content::Stream(_) | Content::LivePipe(_));
    let is_live = matches!(&content, Content::LivePipe(batch) if !batch.is_last);
    let stream = content.into_stream().take(if is_plain { source.size() } else { u64::MAX });
    let probe = of_text(stream, can_grow && source.is_recent(), is_live, parser)?;
    Ok(Probe { is_plain, can_grow, ..probe })
}

/// Probes a stream of text. The result takes it for neither plain nor able to grow.
pub(crate) fn of_text(
    mut stream: impl Read,
    is_being_written: bool,
    is_live: bool,
    parser: &mut Parser,
) -> io::Result<Probe> {
    let mut start = vec![0; OPENING_BYTES];
    let filled = stream::fill(&mut stream, &mut start)?;
    let (start, mut trial) = (&start[..filled], LineTrial::default());
    parser.set_header(Header::default());
    parser.set_source_day_first(None);
    let archive = Archive::starting_with(start);
    trial.is_patient = !is_live && !access_log::trim(start).contains(&0);
    if let Some(archive) = archive {
        trial.first_unreadable =
            Some(NotALog { reason: archive.advice().into(), first_line: None });
    } else if let Some((last, _)) =
        each_line(start.chain(stream), |line| trial.try_line(parser, &line, false))?
    {
        // A first line that is half written says nothing yet.
        if !is_being_written || trial.unreadable_lines > 0 {
            let _ = trial.try_line(parser, &last, true);
        }
    }
    // A live pipe can neither be kept for ever nor read later, so its lines are rejects.
    trial.is_log |= is_live && trial.unreadable_lines >= LINES_TO_TRY;
    Ok(Probe {
        opening: Opening::of(start),
        is_plain: false,
        can_grow: false,
        header: parser.header().clone(),
        title_end: trial.title_end.unwrap_or(0),
        is_log: trial.is_log,
        not_a_log: trial.first_unreadable.filter(|_| !trial.is_log),
        archive,
        format: trial.format,
        has_open_date: trial.has_open_date,
    })
}

/// Whether the first date that can be read in only one way starts with its day. If there is none, it
/// also returns whether some line cannot be read for that reason.
pub(crate) fn find_day_first(
    text: impl Read,
    parser: &mut Parser,
) -> io::Result<(Option<bool>, bool)> {
    parser.set_header(Header::default());
    let (mut found, mut is_open) = (None, false);
    let mut look = |line: OpenLine| {
        let order = parser.day_first_in(line.text());
        found = order.flatten();
        is_open |= order.is_some() && matches!(parser.parse(line.text()), Line::Rejected(_));
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    if let Some((last, _)) = each_line(text, &mut look)? {
        let _ = look(last);
    }
    Ok((found, is_open && found.is_none()))
}

/// Whether a text file that was no log up to `checked` has gained no access-log line or header.
/// This spares reading a growing error log from its start each time.
pub(crate) fn is_still_no_log(
    mut file: File,
    checked: u64,
    size: u64,
    parser: &mut Parser,
) -> io::Result<bool> {
    let start = line_start(&file, checked)?;
    file.seek(SeekFrom::Start(start))?;
    let rest = of_text(file.take(size - start), true, false, parser)?;
    Ok(!rest.is_log && rest.header == Header::default())
}

const STEP_BYTES: u64 = 64 << 10;

/// A file's last line, which has no line end, and the one before it.
pub(crate) struct Tail {
    before: Option<OpenLine>,
    last: OpenLine,
    length: u64,
}

impl Tail {
    pub(crate) fn of(content: Content, size: u64) -> io::Result<Self> {
        let Content::Plain(file) = content else {
            let mut before = None;
            let keep = |line| {
                before = Some(line);
                ControlFlow::Continue(())
            };
            let (last, length) =
                each_line(content.into_stream(), keep)?.ok_or_else(stream::moved)?;
            return Ok(Self { before, last, length });
        };
        let line_to = |end| read_line(&file, line_start(&file, end)?, end);
        let last = line_to(size)?;
        let before =
            last.start.checked_sub(1).filter(|_| !last.is_blank()).map(line_to).transpose()?;
        Ok(Self { before, last, length: size })
    }

    /// How far to read, and whether a line is left pending beyond that. A line that lacks fields
    /// waits as long as the file `may_go_on`, since a server may hold the rest in its buffer for hours.
    pub(crate) fn end_of_lines(
        &self,
        known: &KnownSource,
        is_recent: bool,
        may_go_on: bool,
        parser: &mut Parser,
    ) -> (u64, bool) {
        let without_last = self.last.start.max(known.position);
        if known.ends_mid_line && self.last.start < known.position || self.last.is_blank() {
            return (without_last, false);
        }
        let (last, before) = (self.last.text(), self.before.as_ref().map(OpenLine::text));
        let is_pending = is_recent && !parser.is_whole(last, before)
            || may_go_on && before.is_some_and(|before| parser.has_fewer_fields(last, before));
        (if is_pending { without_last } else { self.length }, is_pending)
    }
}

/// Where the line that goes on at `end` starts.
fn line_start(file: &File, mut end: u64) -> io::Result<u64> {
    let mut block = Vec::new();
    while end > 0 {
        let start = end.saturating_sub(if block.is_empty() { 1 << 10 } else { STEP_BYTES });
        read(file, &mut block, start, end)?;
        if let Some(at) = memchr::memrchr(b'\n', &block) {
            return Ok(start + at as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

fn read_line(file: &File, mut start: u64, end: u64) -> io::Result<OpenLine> {
    let (mut line, mut block) = (OpenLine::at(start), Vec::new());
    while start < end && line.text().len() <= MAX_LINE_BYTES {
        read(file, &mut block, start, end.min(start + STEP_BYTES))?;
        line.extend(&block);
        start += STEP_BYTES;
    }
    Ok(line)
}

fn read(file: &File, block: &mut Vec<u8>, start: u64, end: u64) -> io::Result<()> {
    block.resize((end - start) as usize, 0);
    file.read_exact_at(block, start).map_err(stream::shrank)
}
