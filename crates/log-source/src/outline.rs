//! Reads sources that have no saved position, in chunks that another program cuts and hands out.
//!
//! The bytes come through an [`Opener`], so they need not be in a file of this machine.

use std::hash::Hasher;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use access_log::{MAX_LINE_BYTES, Parser};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::catalog::KnownSource;
use crate::fingerprint::MOST_CELL_BYTES;
use crate::lines::{LineConsumer, LineSplitter, OpenLine, SourceLabel};
use crate::probe::{self, Tail};
use crate::source::Content;
use crate::stream::{self, Packing, Stream};

/// Room for a file's last two lines.
const TAIL_BYTES: u64 = 2 * MAX_LINE_BYTES as u64 + 4;

/// Gives a source's stored bytes from an offset on. The stream that it gave before is not read again.
pub type Opener<'a> = &'a dyn Fn(u64) -> io::Result<Box<dyn Read + Send>>;

/// What must be known of a source before another program, such as a Spark driver, cuts it into
/// chunks. That program reads the serialized form.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    /// Whether it is stored as it is parsed, and so can be cut anywhere.
    is_plain: bool,
    /// How much of its text counts, unless it is compressed.
    end: Option<u64>,
    is_pending: bool,
    /// The header in force at the first access-log line.
    header: Vec<u8>,
    title_end: u64,
    /// What it looks like, if it is no access log.
    #[serde(rename = "foreign")]
    not_a_log: Option<String>,
    /// Hashes of its first lines; only the first if it has no whole line.
    #[serde(rename = "lead")]
    prefix_hashes: Vec<u32>,
    is_empty: bool,
}

/// The lines that start after `start` and not after `end`; from 0, the first line too.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct ChunkRange {
    /// An offset in the text. Only a plain source can start elsewhere than at 0.
    pub start: u64,
    /// An offset in the text, or `None` for all the rest.
    pub end: Option<u64>,
}

impl Outline {
    /// Looks at both ends of a source of `size` stored bytes. If it `is_recent`, a last line that
    /// may be half written is left out. Unless it `is_named`, the outline of what is no log has none
    /// of its text.
    pub fn of(
        open: Opener<'_>,
        size: u64,
        is_recent: bool,
        is_named: bool,
        parser: &mut Parser,
    ) -> io::Result<Self> {
        // A named pipe is listed as empty, and opening it would wait for a writer.
        let mut stored = if size == 0 { Box::new(io::empty()) } else { open(0)? };
        let (packing, start) = stream::sniff(&mut stored)?;
        let is_plain = packing.is_none();
        let can_grow = packing.is_none_or(Packing::can_grow);
        let mut text = stream::unpack(Box::new(Cursor::new(start).chain(stored).take(size)))?;
        let mut first = [0];
        let filled = stream::fill(&mut text, &mut first)?;
        let probe =
            probe::of_text(first[..filled].chain(text), can_grow && is_recent, false, parser)?;

        let (mut end, mut is_pending) = (is_plain.then_some(size), false);
        if can_grow && is_recent && size > 0 && probe.not_a_log.is_none() {
            let from = if is_plain { size.saturating_sub(TAIL_BYTES) } else { 0 };
            let stored: Stream = Box::new(open(from)?.take(size - from));
            let text = if is_plain { stored } else { stream::unpack(stored)? };
            let tail = Tail::of(Content::Converted(text), size)?;
            let (length, waits) = tail.end_of_lines(&KnownSource::default(), true, false, parser);
            // Otherwise the last line is too long, however it goes on.
            if from == 0 || length > 0 {
                (end, is_pending) = (Some(from + length), waits);
            }
        }
        Ok(Self {
            is_plain,
            end,
            is_pending,
            header: probe.header.to_bytes(),
            title_end: probe.title_end,
            not_a_log: probe.not_a_log.map(|found| found.describe(is_named)),
            prefix_hashes: probe.opening.prefix_hashes().to_vec(),
            is_empty: filled == 0 || end == Some(0),
        })
    }

    fn text(&self, open: Opener<'_>, from: u64) -> io::Result<Stream> {
        let text = if self.is_plain { open(from)? } else { stream::unpack(open(0)?)? };
        Ok(match self.end {
            Some(end) => stream::exactly(text, end.saturating_sub(from)),
            None => text,
        })
    }

    /// The length and the hash of the text, or of its first `limit` bytes.
    pub fn digest(&self, open: Opener<'_>, limit: Option<u64>) -> io::Result<(u64, u64)> {
        let text = self.text(open, 0)?.take(limit.unwrap_or(u64::MAX));
        let mut text = BufReader::with_capacity(MOST_CELL_BYTES as usize, text);
        let (mut length, mut hasher) = (0, XxHash3_64::new());
        while let block @ [_, ..] = text.fill_buf()? {
            hasher.write(block);
            let used = block.len();
            text.consume(used);
            length += used as u64;
        }
        Ok((length, hasher.finish()))
    }

    /// Passes a chunk's lines to `consumer`, and counts them. The outer error is the consumer's,
    /// and the inner one the source's.
    pub fn read<C: LineConsumer>(
        &self,
        open: Opener<'_>,
        source_id: u64,
        &ChunkRange { start, end }: &ChunkRange,
        consumer: &mut C,
    ) -> Result<io::Result<u64>, C::Error> {
        if start > 0 && !self.is_plain {
            return Ok(Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "a packed source can only be read from its start",
            )));
        }
        let mut text = match self.text(open, start) {
            Ok(text) => text,
            Err(error) => return Ok(Err(error)),
        };
        let line = if start == 0 { OpenLine::at(0) } else { OpenLine::rest_at(start + 1) };
        let label =
            SourceLabel { id: source_id, title_end: self.title_end, ..SourceLabel::default() };
        let mut splitter = LineSplitter::new(consumer, label, line, start);
        let mut left = end.map_or(u64::MAX, |end| end.saturating_sub(start));
        let mut buffer = vec![0; left.clamp(4 << 10, MOST_CELL_BYTES) as usize];
        let is_end_of_source = loop {
            if left == 0 && !splitter.owns_open_line() {
                break false;
            }
            let wanted = if left == 0 { 4 << 10 } else { left.min(MOST_CELL_BYTES) as usize };
            let block = match stream::fill(&mut text, &mut buffer[..wanted]) {
                Ok(0) => break true,
                Ok(filled) => &buffer[..filled],
                Err(error) => return Ok(Err(error)),
            };
            if left == 0
                && let Some(line_end) = memchr::memchr(b'\n', block)
            {
                splitter.push(&block[..=line_end])?;
                break false;
            }
            splitter.push(block)?;
            left = left.saturating_sub(block.len() as u64);
        };
        let stats = splitter.finish(is_end_of_source)?;
        if stats.is_unfinished {
            let problem = "a record of several lines lies where the file was split; gzip the file, so that one task reads it";
            return Ok(Err(io::Error::new(io::ErrorKind::InvalidData, problem)));
        }
        Ok(Ok(stats.lines))
    }
}
