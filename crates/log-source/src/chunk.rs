//! Cuts sources into chunks, and shares those among threads that parse them independently.
//!
//! A plain file's chunk is a range, which the thread reads itself. A stream's chunk is what the
//! thread decompressed while it was its turn, so one thread unpacks while the others parse.
//! At most one source per thread is open.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use access_log::{Header, Joiner, Parser};
use sessionize_core::parallel::{self, lock};
use sessionize_core::time::Span;

use crate::error::Error;
use crate::fingerprint::{self, CellHasher, MOST_CELL_BYTES};
use crate::lines::{LineConsumer, LineSplitter, LineStats, OpenLine, SourceLabel};
use crate::options::{Options, Progress};
use crate::source::Content;
use crate::stream::{self, Stream};

/// What a thread reads and parses in one go: it stays in the second-level cache.
const BLOCK_BYTES: usize = MOST_CELL_BYTES as usize;

/// Cuts what is left of an open source. It holds the line in progress, and the hasher at the next byte.
pub(crate) struct Chunker {
    input: Input,
    open: OpenLine,
    hasher: CellHasher,
    header: Header,
    later: LaterHeaders,
}

/// How the header in force is known at the start of each chunk after the first.
pub(crate) enum LaterHeaders {
    /// The header is taken not to change, as it rarely does. The parsed chunks show whether it did.
    Guessed(Header),
    /// Each chunk is searched for header lines and open records before the next is cut, which takes turns.
    Scanned(Box<(Parser, Joiner)>),
}

impl LaterHeaders {
    /// The header after `lines`, which finish `open` and start at `offset` under `before`.
    fn after(
        &mut self,
        source: SourceLabel,
        before: &Header,
        open: &OpenLine,
        offset: u64,
        lines: &[u8],
    ) -> Header {
        match self {
            Self::Guessed(header) => header.clone(),
            Self::Scanned(scanner) => {
                let (parser, joiner) = &mut **scanner;
                parser.set_header(before.clone());
                parser.set_source_day_first(source.day_first);
                let mut splitter = LineSplitter::new(parser, source, open.clone(), offset);
                splitter.joiner = std::mem::take(joiner);
                let Ok(()) = lines.chunks(BLOCK_BYTES).try_for_each(|block| splitter.push(block));
                *joiner = splitter.joiner;
                parser.header().clone()
            }
        }
    }

    /// The records that are open where the next chunk starts.
    fn joiner(&self) -> Joiner {
        match self {
            Self::Guessed(_) => Joiner::default(),
            Self::Scanned(scanner) => scanner.1.clone(),
        }
    }
}

enum Input {
    Plain { file: Arc<File>, end: u64 },
    Stream(Stream),
}

/// The lines that one thread parses in one go.
pub(crate) struct Chunk {
    open: OpenLine,
    header: Header,
    body: Body,
}

enum Body {
    /// From the hasher's offset to `end`, and on to the end of the line in progress there.
    Plain { file: Arc<File>, hasher: CellHasher, end: u64, source_end: u64 },
    /// Whole lines at the start of the thread's buffer, unless they are the source's last.
    Buffered { range: Range<u64>, cells: Vec<u64>, is_last: bool, joiner: Box<Joiner> },
}

/// What parsing a chunk has shown.
pub(crate) struct ParsedChunk {
    /// No line of this chunk starts before here, and none of an earlier chunk here or after.
    pub start: u64,
    pub end: u64,
    /// The hashes of the cells that end in it.
    pub cells: Vec<u64>,
    pub stats: LineStats,
    /// The header that it was parsed under, and the one that it left in force.
    pub headers: (Header, Header),
    pub span: Option<Span>,
}

impl Chunker {
    /// Goes on at `open.start` under `header`, as far as `end` if there is one.
    pub(crate) fn resume(
        content: Content,
        open: OpenLine,
        end: Option<u64>,
        header: Header,
        later: LaterHeaders,
    ) -> io::Result<Self> {
        let cell_start = fingerprint::cell_at(open.start).start;
        let mut counted_of_cell = vec![0; (open.start - cell_start) as usize];
        let input = match (content, end) {
            (Content::Plain(mut file), Some(end)) => {
                file.seek(SeekFrom::Start(cell_start))?;
                file.read_exact(&mut counted_of_cell).map_err(stream::shrank)?;
                match later {
                    LaterHeaders::Guessed(_) => Input::Plain { file: Arc::new(file), end },
                    LaterHeaders::Scanned(_) => {
                        Input::Stream(stream::exactly(file, end - open.start))
                    }
                }
            }
            (Content::LivePipe(batch), _) => {
                let mut stream = batch.read_from(cell_start);
                stream.read_exact(&mut counted_of_cell)?;
                Input::Stream(stream)
            }
            (content, end) => {
                let mut stream = content.into_stream();
                io::copy(&mut stream.by_ref().take(cell_start), &mut io::sink())?;
                stream.read_exact(&mut counted_of_cell)?;
                Input::Stream(match end {
                    Some(end) => stream::exactly(stream, end - open.start),
                    None => stream,
                })
            }
        };
        let mut hasher = CellHasher::at(cell_start);
        hasher.write(&counted_of_cell);
        Ok(Self { input, open, hasher, header, later })
    }

    /// Returns the next chunk, and the chunker unless that was its last.
    pub(crate) fn next(
        self,
        source: SourceLabel,
        buffer: &mut Vec<u8>,
        options: &Options,
    ) -> io::Result<(Chunk, Option<Self>)> {
        let Self { mut input, mut open, mut hasher, header, mut later } = self;
        match &mut input {
            &mut Input::Plain { ref file, end: source_end } => {
                let length = options.chunk_bytes(source_end - hasher.offset());
                let end = fingerprint::cell_at(hasher.offset() + length - 1).end.min(source_end);
                let body = Body::Plain { file: Arc::clone(file), hasher, end, source_end };
                let next_header = later.after(source, &header, &open, end, &[]);
                // A line that starts exactly at the cut is still this chunk's.
                let rest = Self {
                    input,
                    open: OpenLine::rest_at(end + 1),
                    hasher: CellHasher::at(end),
                    header: next_header,
                    later,
                };
                Ok((Chunk { open, header, body }, (end < source_end).then_some(rest)))
            }
            Input::Stream(stream) => loop {
                let (buffer, start) = (at_least(buffer, options.stream_bytes()), hasher.offset());
                let filled = stream::fill(stream, buffer)?;
                hasher.write(&buffer[..filled]);
                if filled < buffer.len() {
                    let (range, cells) = (start..hasher.offset(), hasher.finish());
                    return Ok((
                        Chunk {
                            open,
                            header,
                            body: Body::Buffered {
                                range,
                                cells,
                                is_last: true,
                                joiner: later.joiner().into(),
                            },
                        },
                        None,
                    ));
                }
                let Some(last) = memchr::memrchr(b'\n', buffer) else {
                    open.extend(buffer);
                    continue;
                };
                let range = start..start + last as u64 + 1;
                let mut next = OpenLine::at(range.end);
                next.extend(&buffer[last + 1..]);
                let body = Body::Buffered {
                    range,
                    cells: hasher.take_whole(),
                    is_last: false,
                    joiner: later.joiner().into(),
                };
                let next_header = later.after(source, &header, &open, start, &buffer[..=last]);
                let rest = Self { input, open: next, hasher, header: next_header, later };
                return Ok((Chunk { open, header, body }, Some(rest)));
            },
        }
    }
}

fn at_least(buffer: &mut Vec<u8>, length: usize) -> &mut [u8] {
    if buffer.len() < length {
        *buffer = vec![0; length];
    }
    &mut buffer[..length]
}

impl Chunk {
    /// The outer error is the consumer's, and ends the run; the inner one only ends this source.
    pub(crate) fn parse<C: LineConsumer>(
        self,
        source: SourceLabel,
        buffer: &mut Vec<u8>,
        consumer: &mut C,
        progress: &dyn Progress,
        is_abandoned: impl Fn() -> bool,
    ) -> Result<io::Result<ParsedChunk>, C::Error> {
        let start = self.open.start;
        consumer.parser().set_header(self.header.clone());
        consumer.parser().set_source_day_first(source.day_first);
        match self.body {
            Body::Buffered { range, cells, is_last, joiner } => {
                let mut splitter = LineSplitter::new(consumer, source, self.open, range.start);
                splitter.joiner = *joiner;
                let mut blocks = buffer[..(range.end - range.start) as usize].chunks(BLOCK_BYTES);
                blocks.try_for_each(|block| splitter.push(block))?;
                let stats = splitter.finish(is_last)?;
                let headers = (self.header, consumer.parser().header().clone());
                Ok(Ok(ParsedChunk {
                    start,
                    end: range.end,
                    cells,
                    stats,
                    headers,
                    span: consumer.take_span(),
                }))
            }
            Body::Plain { file, mut hasher, end, source_end } => {
                let (buffer, offset) = (at_least(buffer, BLOCK_BYTES), hasher.offset());
                let mut blocks = Blocks { file: &file, buffer, offset, failure: None };
                let mut splitter = LineSplitter::new(consumer, source, self.open, offset);
                while !is_abandoned()
                    && let Some(block) = blocks.next(BLOCK_BYTES, end)
                {
                    hasher.write(block);
                    splitter.push(block)?;
                }
                let mut is_in_line = splitter.owns_open_line();
                while is_in_line && let Some(block) = blocks.next(4 << 10, source_end) {
                    let line_end = memchr::memchr(b'\n', block);
                    splitter.push(&block[..line_end.map_or(block.len(), |at| at + 1)])?;
                    is_in_line = line_end.is_none();
                }
                progress.advance(end - offset);
                let stats = splitter.finish(is_in_line)?;
                let headers = (self.header, consumer.parser().header().clone());
                let parsed = ParsedChunk {
                    start,
                    end,
                    cells: hasher.finish(),
                    stats,
                    headers,
                    span: consumer.take_span(),
                };
                Ok(blocks.failure.map_or(Ok(parsed), Err))
            }
        }
    }
}

struct Blocks<'a> {
    file: &'a File,
    buffer: &'a mut [u8],
    offset: u64,
    failure: Option<io::Error>,
}

impl Blocks<'_> {
    /// The bytes up to the next multiple of `step`, or to `end`; none after a failure.
    fn next(&mut self, step: usize, end: u64) -> Option<&[u8]> {
        let length =
            (self.offset + 1).next_multiple_of(step as u64).min(end).checked_sub(self.offset)?;
        if length == 0 || self.failure.is_some() {
            return None;
        }
        let block = &mut self.buffer[..length as usize];
        self.failure = self.file.read_exact_at(block, self.offset).map_err(stream::shrank).err();
        self.offset += length;
        self.failure.is_none().then_some(block)
    }
}

/// What came of reading one source.
#[derive(Default)]
pub(crate) struct SourceOutcome {
    /// The chunks in the order of their offsets.
    pub chunks: Vec<ParsedChunk>,
    pub failure: Option<io::Error>,
    /// Whether any of its lines may have reached a consumer.
    pub contributed: bool,
}

/// The sources that are waiting for a thread, open ones first.
struct Queue {
    state: Mutex<Waiting>,
    changed: Condvar,
}

struct Waiting {
    chunkers: VecDeque<(usize, Option<Chunker>)>,
    /// How many chunkers are with a thread, and so may come back.
    lent: usize,
    abandoned: bool,
}

/// Gives a chunker back to the queue, even on a panic.
struct Loan<'q> {
    queue: &'q Queue,
    source: usize,
    chunker: Option<Chunker>,
}

impl Queue {
    fn borrow(&self) -> Option<Loan<'_>> {
        let is_idle = |state: &mut Waiting| state.chunkers.is_empty() && state.lent > 0;
        let mut state = self
            .changed
            .wait_while(lock(&self.state), is_idle)
            .unwrap_or_else(PoisonError::into_inner);
        let (source, chunker) = state.chunkers.pop_front().filter(|_| !state.abandoned)?;
        state.lent += 1;
        Some(Loan { queue: self, source, chunker })
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.queue.state);
        state.lent -= 1;
        if let Some(chunker) = self.chunker.take() {
            state.chunkers.push_front((self.source, Some(chunker)));
        }
        self.queue.changed.notify_all();
    }
}

/// Feeds every line of the sources with these `labels` to one of the consumers. `open` is given a
/// source's place among them. Once `is_abandoned`, the outcomes mean nothing.
pub(crate) fn read_all<C: LineConsumer<Error: From<Error>>>(
    labels: &[SourceLabel],
    open: impl Fn(usize) -> io::Result<Chunker> + Sync,
    is_abandoned: impl Fn() -> bool + Sync,
    consumers: &mut [C],
    options: &Options,
    progress: &dyn Progress,
) -> Result<Vec<SourceOutcome>, C::Error> {
    let chunkers = (0..labels.len()).map(|source| (source, None)).collect();
    let queue = Queue {
        state: Mutex::new(Waiting { chunkers, lent: 0, abandoned: false }),
        changed: Condvar::new(),
    };
    let next_chunk = |mut loan: Loan<'_>, buffer: &mut Vec<u8>| -> io::Result<Chunk> {
        let chunker = loan.chunker.take().map_or_else(|| open(loan.source), Ok)?;
        let chunk;
        (chunk, loan.chunker) = chunker.next(labels[loan.source], buffer, options)?;
        Ok(chunk)
    };
    let outcomes = Mutex::new(Vec::from_iter(labels.iter().map(|_| SourceOutcome::default())));
    let work = |consumer: &mut C| -> Result<(), C::Error> {
        let mut buffer = Vec::new();
        while !is_abandoned()
            && let Some(loan) = queue.borrow()
        {
            let source = loan.source;
            let chunk = next_chunk(loan, &mut buffer);
            let contributed = chunk.is_ok();
            let parsed = match chunk {
                Ok(chunk) => {
                    chunk.parse(labels[source], &mut buffer, consumer, progress, &is_abandoned)
                }
                Err(error) => Ok(Err(error)),
            };
            let parsed = parsed.inspect_err(|_| lock(&queue.state).abandoned = true)?;
            let outcome = &mut lock(&outcomes)[source];
            outcome.contributed |= contributed;
            match parsed {
                Ok(parsed) => outcome.chunks.push(parsed),
                Err(error) => outcome.failure = Some(error),
            }
        }
        Ok(())
    };
    let results = parallel::each(consumers, |consumer| Ok::<_, Error>(work(consumer)))?;
    results.into_iter().collect::<Result<(), _>>()?;
    let mut outcomes = std::mem::take(&mut *lock(&outcomes));
    outcomes
        .iter_mut()
        .for_each(|outcome| outcome.chunks.sort_unstable_by_key(|chunk| chunk.start));
    Ok(outcomes)
}
