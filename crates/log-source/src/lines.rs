//! Cuts blocks of bytes at line ends, and holds no more of a line than can matter.

use std::convert::Infallible;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;

use access_log::{Joined, Joiner, MAX_LINE_BYTES, Parser};
use sessionize_core::time::Span;

/// What a consumer needs to know of a source.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct SourceLabel {
    /// The source's number, which stays the same when its file is renamed or compressed.
    pub id: u64,
    /// Unreadable lines before this offset are the title of a table.
    pub title_end: u64,
    /// For a [`Doubt`](crate::Doubt): the lines that end before this offset are counted already.
    pub counted_until: u64,
    /// Whether its dates start with the day, if a line of it has settled that.
    pub day_first: Option<bool>,
}

/// Consecutive lines of one source.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Lines<'a> {
    /// Either whole lines, each with its line end, or one line without, which may be empty.
    pub bytes: &'a [u8],
    /// The source that the lines are from.
    pub source: SourceLabel,
    /// Where the first line starts in the source's text.
    pub offset: u64,
    /// How many lines of the chunk came before these.
    /// [`Positions::locate`](crate::Positions::locate) tells how many came before the chunk.
    pub earlier_in_chunk: u64,
}

impl<'a> Lines<'a> {
    /// One line of a known source, for a caller that has kept it.
    pub fn one(source_id: u64, offset: u64, bytes: &'a [u8]) -> Self {
        let source = SourceLabel { id: source_id, ..SourceLabel::default() };
        Self { bytes, source, offset, earlier_in_chunk: 0 }
    }

    /// Whether the line that ends at this place in the bytes [is counted](SourceLabel::counted_until).
    pub fn is_counted(&self, end: usize) -> bool {
        self.offset + (end as u64) < self.source.counted_until
    }

    /// Each line without its line feed.
    pub fn iter(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.bytes.strip_suffix(b"\n").unwrap_or(self.bytes).split(|byte| *byte == b'\n')
    }
}

/// Takes the lines that one thread reads. Chunks come in any order.
pub trait LineConsumer: Send {
    /// An error of the consumer's own, which ends the whole read.
    type Error: Send;

    /// Parses the lines with [`parser`](Self::parser), and returns how many there were.
    fn consume(&mut self, lines: Lines<'_>) -> Result<u64, Self::Error>;

    /// The consumer's parser. The reader sets its header before a chunk, and saves it afterwards.
    fn parser(&mut self) -> &mut Parser;

    /// The span of the events since the last call, which is saved with their source.
    fn take_span(&mut self) -> Option<Span> {
        None
    }
}

/// A line whose end has not been read yet.
#[derive(Clone)]
pub(crate) struct OpenLine {
    pub start: u64,
    /// The text so far, without the leading blanks that the parser drops, and cut just past the longest legal line.
    text: Vec<u8>,
    /// Whether this is only the rest of a line that is counted elsewhere.
    is_rest: bool,
}

impl OpenLine {
    pub(crate) fn at(start: u64) -> Self {
        Self { start, text: Vec::new(), is_rest: false }
    }

    pub(crate) fn rest_at(start: u64) -> Self {
        Self { is_rest: true, ..Self::at(start) }
    }

    pub(crate) fn text(&self) -> &[u8] {
        &self.text
    }

    pub(crate) fn is_blank(&self) -> bool {
        access_log::trim(&self.text).is_empty()
    }

    pub(crate) fn extend(&mut self, mut bytes: &[u8]) {
        if self.text.is_empty() {
            bytes = &bytes[bytes.iter().take_while(|byte| b"\0 \t".contains(byte)).count()..];
        }
        let room = MAX_LINE_BYTES.saturating_sub(self.text.len());
        let (kept, beyond) = bytes.split_at(room.min(bytes.len()));
        self.text.extend_from_slice(kept);
        if self.text.len() == MAX_LINE_BYTES {
            // Blanks may trail without limit; one byte of anything else makes the line too long.
            self.text.extend(beyond.iter().find(|byte| !b" \t\r".contains(byte)));
        }
    }
}

/// A bare parser only follows the header lines, and counts nothing.
impl LineConsumer for Parser {
    type Error = Infallible;

    fn consume(&mut self, lines: Lines<'_>) -> Result<u64, Infallible> {
        self.scan_headers(lines.bytes);
        Ok(0)
    }

    fn parser(&mut self) -> &mut Parser {
        self
    }
}

/// What a [`LineSplitter`] has come across.
#[derive(Default)]
pub(crate) struct LineStats {
    pub lines: u64,
    /// Whether it passed over text as the rest of a line.
    pub ignored_text: bool,
    /// Where the last line starts, if the source ended within it.
    pub open_line_at: Option<u64>,
    /// Whether the next chunk cannot be read without this one, as a record of several lines goes on there.
    pub is_unfinished: bool,
    /// Where such a record starts, if the source ended within it.
    pub open_record_at: Option<u64>,
    pub recent_requests: Vec<u64>,
}

/// Passes one chunk's lines to a consumer.
pub(crate) struct LineSplitter<'c, C> {
    consumer: &'c mut C,
    source: SourceLabel,
    open: OpenLine,
    /// It holds the records of several lines that are open.
    pub joiner: Joiner,
    /// Where the next block starts.
    offset: u64,
    stats: LineStats,
}

impl<'c, C: LineConsumer> LineSplitter<'c, C> {
    /// `open` holds the bytes of the line in progress up to `offset`.
    pub(crate) fn new(
        consumer: &'c mut C,
        source: SourceLabel,
        open: OpenLine,
        offset: u64,
    ) -> Self {
        Self {
            consumer,
            source,
            open,
            joiner: Joiner::default(),
            offset,
            stats: LineStats::default(),
        }
    }

    /// Whether the line in progress is this chunk's to finish.
    pub(crate) fn owns_open_line(&self) -> bool {
        !self.open.is_rest
    }

    pub(crate) fn push(&mut self, block: &[u8]) -> Result<(), C::Error> {
        let start = self.offset;
        self.offset += block.len() as u64;
        let (Some(first), Some(last)) =
            (memchr::memchr(b'\n', block), memchr::memrchr(b'\n', block))
        else {
            self.open.extend(block);
            return Ok(());
        };
        self.open.extend(&block[..first]);
        self.end_line(start + last as u64 + 1)?;
        if first < last {
            self.pass(&block[first + 1..=last], start + first as u64 + 1)?;
        }
        self.open.extend(&block[last + 1..]);
        Ok(())
    }

    /// If the source ends here, passes on a last line that has no line end.
    pub(crate) fn finish(mut self, is_end_of_source: bool) -> Result<LineStats, C::Error> {
        if is_end_of_source && (self.open.is_rest || !self.open.is_blank()) {
            self.stats.open_line_at = Some(self.open.start);
            self.end_line(self.offset)?;
        }
        if is_end_of_source {
            self.stats.open_record_at = self.joiner.finish(self.consumer.parser());
            self.pass_joined()?;
        }
        Ok(LineStats {
            is_unfinished: !is_end_of_source && self.joiner.depends_on_order(),
            recent_requests: self.joiner.recent_requests(),
            ..self.stats
        })
    }

    fn end_line(&mut self, next_start: u64) -> Result<(), C::Error> {
        let line = std::mem::replace(&mut self.open, OpenLine::at(next_start));
        if line.is_rest {
            self.stats.ignored_text = !line.is_blank();
            return Ok(());
        }
        self.pass(line.text(), line.start)
    }

    fn pass(&mut self, bytes: &[u8], offset: u64) -> Result<(), C::Error> {
        let is_table = self.consumer.parser().header().is_table()
            || offset <= self.source.title_end && self.source.title_end > 0;
        let (mut passed, mut end) = (0, 0);
        if self.joiner.looks_at(bytes, is_table) {
            for line_end in memchr::memchr_iter(b'\n', bytes)
                .chain((!bytes.ends_with(b"\n")).then_some(bytes.len()))
            {
                let start = std::mem::replace(&mut end, line_end + 1);
                if self.joiner.wants(&bytes[start..line_end], is_table) {
                    if passed < start {
                        self.stats.lines +=
                            self.consume(&bytes[passed..start], offset + passed as u64)?;
                    }
                    self.joiner.push(
                        &bytes[start..line_end],
                        offset + start as u64,
                        self.consumer.parser(),
                    );
                    self.pass_joined()?;
                    passed = end;
                }
            }
        }
        if passed == 0 || passed < bytes.len() {
            self.stats.lines += self.consume(&bytes[passed..], offset + passed as u64)?;
        }
        Ok(())
    }

    fn pass_joined(&mut self) -> Result<(), C::Error> {
        while let Some(Joined { offset, lines, text, .. }) = self.joiner.pop() {
            self.consume(&text, offset)?;
            self.stats.lines += lines;
        }
        Ok(())
    }

    fn consume(&mut self, bytes: &[u8], offset: u64) -> Result<u64, C::Error> {
        self.consumer.consume(Lines {
            bytes,
            source: self.source,
            offset,
            earlier_in_chunk: self.stats.lines,
        })
    }
}

/// Shows `visit` each line that has an end, until it breaks. If it never does, returns the last
/// line, which has none, and the length of the stream.
pub(crate) fn each_line(
    stream: impl Read,
    mut visit: impl FnMut(OpenLine) -> ControlFlow<()>,
) -> io::Result<Option<(OpenLine, u64)>> {
    let (mut stream, mut line, mut offset) =
        (BufReader::with_capacity(16 << 10, stream), OpenLine::at(0), 0);
    loop {
        let bytes = stream.fill_buf()?;
        if bytes.is_empty() {
            return Ok(Some((line, offset)));
        }
        let line_end = memchr::memchr(b'\n', bytes);
        line.extend(&bytes[..line_end.unwrap_or(bytes.len())]);
        let used = line_end.map_or(bytes.len(), |at| at + 1);
        stream.consume(used);
        offset += used as u64;
        if line_end.is_some()
            && visit(std::mem::replace(&mut line, OpenLine::at(offset))).is_break()
        {
            return Ok(None);
        }
    }
}
