//! Lines in, verdicts out.

mod explain;
mod retry;
#[cfg(test)]
mod tests;
mod whole;

use std::ops::Range;
use std::sync::Arc;

use memchr::{memchr, memchr_iter};

pub use self::explain::Explanation;
use self::retry::Retry;
use crate::fields::Fields;
use crate::format::detect::{MAX_WRAPPERS, Reader};
use crate::format::record::Record;
use crate::format::{json, ncsa};
use crate::scan::{self, Job, Lanes};
use crate::scratch::Scratch;
use crate::settings::Settings;
use crate::{Config, Header, Line, MAX_LINE_BYTES, Reason, trim};

/// Parses access-log lines, detecting the format of each.
///
/// A verdict depends on its line, the [`Config`] and the [`Header`] in force. A
/// parser also remembers the last line's date and key order, but only for speed. Keep one per
/// thread. Its buffer grows with the longest line or block, and it does not allocate per line.
#[derive(Debug, Default)]
pub struct Parser {
    settings: Arc<Settings>,
    /// Whether the configuration has an order of day and month, which no source overrules.
    has_date_order: bool,
    buffer: Vec<u8>,
    reader: Reader,
    day: ncsa::fast::Day,
}

impl Parser {
    /// A parser that has seen nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A parser that reads lines as `config` says.
    pub fn with_config(config: &Config) -> Self {
        let reader = Reader { templates: config.templates.clone(), ..Reader::default() };
        let has_date_order = config.settings.locale.day_first.is_some();
        Self { settings: config.settings.clone(), has_date_order, reader, ..Self::default() }
    }

    /// Parses one line, which need not be trimmed.
    ///
    /// For many lines, [`Parser::parse_block`] is several times faster.
    pub fn parse<'a>(&'a mut self, line: &'a [u8]) -> Line<'a> {
        let mut scratch =
            scratch_for(&mut self.buffer, &self.reader, line.len().min(MAX_LINE_BYTES));
        parse_any(line, &mut self.reader, &self.settings, &mut scratch)
    }

    /// Calls `each` with every line of `block`, in order: where it stands (untrimmed, without
    /// its line feed), and what [`Parser::parse`] says of it.
    ///
    /// Bytes after the last line feed are a line too. A block that fits the CPU's cache, such
    /// as 256 KiB, is the fastest.
    pub fn parse_block(&mut self, block: &[u8], mut each: impl FnMut(Range<usize>, Line<'_>)) {
        self.parse_batches(block, |batch| {
            batch.iter().for_each(|(at, line)| each(at.clone(), *line))
        });
    }

    /// Like [`Parser::parse_block`], a few dozen lines a call. A caller that looks each line up in
    /// a large table can then start all the look-ups before it waits for one.
    pub fn parse_batches(
        &mut self,
        block: &[u8],
        mut each: impl FnMut(&[(Range<usize>, Line<'_>)]),
    ) {
        scan::run(BlockJob { parser: self, block, each: &mut each });
    }

    /// The header in force after the lines seen so far.
    pub fn header(&self) -> &Header {
        &self.reader.header
    }

    /// Puts a header in force, as when reading resumes in the middle of a file.
    pub fn set_header(&mut self, header: Header) {
        self.reader.header = header;
    }

    /// Says whether the dates of the source in hand start with the day, unless the configuration does.
    pub fn set_source_day_first(&mut self, day_first: Option<bool>) {
        if !self.has_date_order && self.settings.locale.day_first != day_first {
            Arc::make_mut(&mut self.settings).locale.day_first = day_first;
        }
    }

    /// Returns nothing unless `line` has a date like 01/02/2026 whose order the configuration leaves
    /// open. Then it returns whether the day comes first, if the date can be read in only one way.
    pub fn day_first_in(&mut self, line: &[u8]) -> Option<Option<bool>> {
        let is_dated =
            |part: &[u8]| matches!(part, [b'/' | b'-', b'0'..=b'9', b'0'..=b'9' | b'/' | b'-']);
        if self.has_date_order || !line.windows(3).any(is_dated) {
            self.scan_headers(line);
            return None;
        }
        let before = self.settings.locale.day_first;
        let times = [true, false].map(|day_first| {
            self.set_source_day_first(Some(day_first));
            if let Line::Event(event) = self.parse(line) { Some(event.timestamp) } else { None }
        });
        self.set_source_day_first(None);
        let is_clear = matches!(self.parse(line), Line::Event(_));
        self.set_source_day_first(before);
        match times {
            [None, None] => None,
            [Some(one), Some(other)] if one == other => has_twin_date(line).then_some(None),
            [Some(_), Some(_)] => Some(is_clear.then_some(true)),
            [by_day, _] => Some(Some(by_day.is_some())),
        }
    }

    /// Changes the header as parsing the lines of `block` would, but far faster.
    pub fn scan_headers(&mut self, block: &[u8]) {
        let settings = &*self.settings;
        let mut start = 0;
        for end in memchr_iter(b'\n', block).chain([block.len()]) {
            let raw = &block[start..end];
            if !matches!(raw, [] | [b'0'..=b'9' | b'{', ..]) {
                self.reader.header.observe(raw, trim(raw), settings);
            }
            start = end + 1;
        }
    }
}

/// Whether `line` has a date like 03/03/2026, which reads the same in both orders.
fn has_twin_date(line: &[u8]) -> bool {
    let words = line.split(|byte| !byte.is_ascii_digit() && !b"/-".contains(byte));
    words.into_iter().any(|word| {
        let numbers = Vec::from_iter(word.split(|byte| !byte.is_ascii_digit()));
        matches!(numbers[..], [day, month, [_, _] | [_, _, _, _]] if day == month && (1..=2).contains(&day.len()))
    })
}

/// Room to read `text_len` bytes of lines in every way that may be tried.
#[inline]
fn scratch_for<'a>(buffer: &'a mut Vec<u8>, reader: &Reader, text_len: usize) -> Scratch<'a> {
    // A format copies a byte to unescape it and to join it to another, which never lengthens the
    // line. JSON may do so thrice; and in the end a host or an absolute url is normalised.
    const DETECTED_FORMATS: usize = 4 + MAX_WRAPPERS;
    let attempts = DETECTED_FORMATS + reader.templates.len() * (MAX_WRAPPERS + 1);
    // A user's id with its host takes two copies, and a hash that may be longer than a short row.
    const ID_WITH_HOST: usize = 5;
    Scratch::with_room(buffer, (3 * attempts + 1 + ID_WITH_HOST) * text_len)
}

#[inline(never)]
fn parse_any<'a>(
    raw: &'a [u8],
    reader: &mut Reader,
    settings: &Settings,
    scratch: &mut Scratch<'a>,
) -> Line<'a> {
    let line = trim(raw);
    if let Some(verdict) = reader.screen(raw, line, settings) {
        return verdict;
    }
    match reader.read(raw, line, settings, scratch) {
        Ok(fields) => identify_and_judge(fields, settings, scratch),
        Err(_) => Line::Rejected(Reason::Malformed),
    }
}

#[inline(never)]
fn identify_and_judge<'a>(
    mut fields: Fields<'a>,
    settings: &Settings,
    scratch: &mut Scratch<'a>,
) -> Line<'a> {
    settings.judge(&mut fields, scratch)
}

/// A batch ends at either limit, so that its lines are still in the first-level cache.
const BATCH_LINES: usize = 32;
const BATCH_BYTES: usize = 16 << 10;

type Batch<'a> = [(Range<usize>, Line<'a>)];

struct BlockJob<'a> {
    parser: &'a mut Parser,
    block: &'a [u8],
    each: &'a mut dyn FnMut(&Batch<'_>),
}

impl Job for BlockJob<'_> {
    #[inline(always)]
    fn run(self, lanes: impl Lanes) {
        let Self { parser: Parser { settings, buffer, reader, day, .. }, block, each } = self;
        let settings = &**settings;
        let is_plain = settings.is_plain() && reader.templates.is_empty();
        let mut start = 0;
        while start < block.len() {
            let last_start = block.len().min(start + BATCH_BYTES);
            // A line that a fast path gives up on is read twice.
            let most_read = 2 * (block.len() - start).min(BATCH_BYTES + MAX_LINE_BYTES);
            let mut scratch = scratch_for(buffer, reader, most_read);
            let mut batch = [const { (0..0, Line::Skipped) }; BATCH_LINES];
            let mut lines = 0;
            let mut is_usual = is_plain && reader.header.0.is_none();
            while lines < BATCH_LINES && start < last_start {
                let (rest, (range, line)) = (&block[start..], &mut batch[lines]);
                // A fast path reads on until it meets a line feed, so it cannot accept too long a line.
                let text = &rest[..rest.len().min(MAX_LINE_BYTES)];
                let len = 'read: {
                    if !is_usual {
                        std::hint::cold_path();
                    } else if rest[0] == b'{' {
                        let mut record = Record::default();
                        if let Some(len) = json::fast::read(
                            lanes,
                            text,
                            &reader.layout,
                            &mut record,
                            settings,
                            &mut scratch,
                        ) {
                            settings.find_client(&mut record.fields);
                            *line = record.fields.judge(&mut scratch);
                            break 'read len;
                        }
                    } else if let Some((mut fields, len)) = ncsa::fast::read(lanes, text, day) {
                        settings.find_client(&mut fields);
                        *line = fields.judge(&mut scratch);
                        break 'read len;
                    }
                    std::hint::cold_path();
                    let len = memchr(b'\n', rest).unwrap_or(rest.len());
                    let retry = Retry { text, len, was_tried: is_usual, day, reader, settings };
                    *line = retry
                        .parse(&mut scratch)
                        .unwrap_or_else(|| parse_any(&rest[..len], reader, settings, &mut scratch));
                    is_usual = is_plain && reader.header.0.is_none();
                    len
                };
                *range = start..start + len;
                (start, lines) = (start + len + 1, lines + 1);
            }
            each(&batch[..lines]);
        }
    }
}
