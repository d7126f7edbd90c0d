//! A pipe that is counted while it stays open. A thread spools it, and each pass (one call of
//! `LogReader::read`) takes a [`Batch`].
//!
//! Its start is recognised like any source's. From then on only the last committed cell is kept,
//! which is enough to tell by content where to go on, even if nobody knows whether the last commit
//! reached the disk. Each commit also records how far it got, for whoever finds the spool after a kill.

use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use access_log::MAX_LINE_BYTES;
use serde::{Deserialize, Serialize};
use sessionize_core::parallel::lock;

use crate::fingerprint::{self, MOST_CELL_BYTES};
use crate::pipe::{POLL_INTERVAL, PipeReader};
use crate::spool::Spool;
use crate::stream::{self, Stream};

/// With this much that no pass has seen, the pipe's writer has to wait.
const MOST_UNSEEN_BYTES: u64 = 512 << 20;
/// How long a pipe has to bring what its writer had ready at the start.
const FIRST_BYTES_TIME: Duration = Duration::from_secs(2);
const READ_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(crate) struct LivePipe {
    shared: Arc<Mutex<Shared>>,
    closing: Arc<AtomicBool>,
    opened: Instant,
}

#[derive(Default)]
struct Shared {
    spool: Spool,
    /// Where in the pipe the source starts.
    origin: u64,
    /// Where in the pipe the last whole line ends.
    lines_end: u64,
    /// How far into the pipe the last pass that succeeded has looked, and the one under way.
    seen: u64,
    offered: u64,
    /// What is committed, once that is so much that the start need not be kept.
    checkpoint: Option<Checkpoint>,
    /// What the pass under way has counted.
    staged: Option<Checkpoint>,
    has_ended: bool,
    failure: Option<Arc<io::Error>>,
}

/// The known source that a pipe is, and how much of it came this way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Checkpoint {
    id: u64,
    reached: u64,
}

/// How much of a spool a commit has counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Committed {
    /// Where in the pipe the source starts.
    origin: u64,
    checkpoint: Checkpoint,
}

impl Checkpoint {
    fn kept_from(self) -> u64 {
        fingerprint::cell_at(self.reached.saturating_sub(1)).start
    }
}

impl Shared {
    fn is_full(&self) -> bool {
        self.spool.end() - self.seen >= MOST_UNSEEN_BYTES
    }

    fn push(&mut self, bytes: &[u8]) {
        if let Some(at) = memchr::memrchr(b'\n', bytes) {
            self.lines_end = self.spool.end() + at as u64 + 1;
        }
        self.spool.push(bytes);
        // Such a line is rejected however it goes on.
        if self.spool.end() - self.lines_end > 2 * MAX_LINE_BYTES as u64 {
            self.lines_end = self.spool.end();
        }
    }
}

impl LivePipe {
    /// Starts reading. The calling thread is unparked when the pipe [is urgent](Self::is_urgent).
    pub(crate) fn open(path: &Path, temp_dir: &Path) -> io::Result<Self> {
        let pipe = Self::new(Shared { spool: Spool::new(temp_dir, path), ..Shared::default() });
        let reader = PipeReader::open(path, Arc::clone(&pipe.closing))?;
        let filled = pipe.clone();
        let follower = thread::current();
        thread::Builder::new().name("pipe".into()).spawn(move || {
            let outcome = filled.fill(reader, &follower);
            let mut shared = lock(&filled.shared);
            match outcome {
                Ok(()) => {
                    shared.lines_end = shared.spool.end();
                    shared.spool.mark_ended();
                }
                Err(error) => shared.failure = Some(Arc::new(error)),
            }
            shared.has_ended = true;
            follower.unpark();
        })?;
        Ok(pipe)
    }

    fn new(shared: Shared) -> Self {
        let shared = Arc::new(Mutex::new(shared));
        Self { shared, closing: Arc::default(), opened: Instant::now() }
    }

    /// The pipe of a spool that a process has left, without a last line that was cut. There is none
    /// if the spool does not reach back to what is `committed`, as in another state than its own.
    pub(crate) fn ended(spool: Spool, committed: Option<Committed>) -> io::Result<Option<Self>> {
        let (origin, checkpoint) =
            committed.map_or((0, None), |it| (it.origin, Some(it.checkpoint)));
        let seen = origin + checkpoint.map_or(0, |it| it.reached);
        let lines_end = spool.lines_end()?;
        if lines_end > seen && spool.start() > origin + checkpoint.map_or(0, Checkpoint::kept_from)
        {
            return Ok(None);
        }
        let shared = Shared { spool, origin, lines_end, seen, checkpoint, ..Shared::default() };
        Ok(Some(Self::new(Shared { has_ended: true, ..shared })))
    }

    pub(crate) fn spool_id(&self) -> String {
        lock(&self.shared).spool.id.clone()
    }

    /// The spool's directory, if the pass under way has dealt with all its lines.
    pub(crate) fn dir_if_settled(&self) -> Option<PathBuf> {
        let shared = lock(&self.shared);
        (shared.offered >= shared.lines_end).then(|| shared.spool.dir())
    }

    fn fill(&self, reader: PipeReader, follower: &Thread) -> io::Result<()> {
        let (mut text, mut buffer) = (as_text(reader)?, vec![0; READ_BYTES]);
        loop {
            let read = text.read(&mut buffer)?;
            if read == 0 {
                return Ok(());
            }
            lock(&self.shared).push(&buffer[..read]);
            while !self.has_room() && !self.closing.load(Ordering::Relaxed) {
                follower.unpark();
                thread::sleep(POLL_INTERVAL);
            }
        }
    }

    fn has_room(&self) -> bool {
        let mut shared = lock(&self.shared);
        !shared.is_full() && shared.spool.has_room()
    }

    /// Makes the pipe end soon, at a line end if one comes.
    pub(crate) fn close(&self) {
        self.closing.store(true, Ordering::Relaxed);
    }

    pub(crate) fn has_ended(&self) -> bool {
        lock(&self.shared).has_ended
    }

    /// Whether the spool can take no more before a pass.
    pub(crate) fn is_urgent(&self) -> bool {
        lock(&self.shared).is_full()
    }

    /// Whether its writer is likely to have lines ready that have not come yet.
    pub(crate) fn is_behind(&self) -> bool {
        let shared = lock(&self.shared);
        !shared.has_ended && (shared.is_full() || self.opened.elapsed() < FIRST_BYTES_TIME)
    }

    pub(crate) fn has_unseen_lines(&self) -> bool {
        let shared = lock(&self.shared);
        shared.lines_end > shared.seen
    }

    /// Why the pipe ended early.
    pub(crate) fn failure(&self) -> Option<Arc<io::Error>> {
        lock(&self.shared).failure.clone()
    }

    /// The whole lines so far.
    pub(crate) fn batch(&self) -> Batch {
        let mut shared = lock(&self.shared);
        (shared.staged, shared.offered) = (None, shared.seen);
        Batch {
            pipe: self.clone(),
            origin: shared.origin,
            checkpoint: shared.checkpoint,
            end: shared.lines_end - shared.origin,
            is_last: shared.has_ended,
        }
    }

    /// Frees what the pass counted, which must be durable.
    pub(crate) fn confirm(&self) {
        let mut shared = lock(&self.shared);
        shared.seen = shared.offered;
        if let Some(checkpoint) = shared.staged.take().filter(|at| at.reached > MOST_CELL_BYTES) {
            let offset = shared.origin + checkpoint.kept_from();
            shared.checkpoint = Some(checkpoint);
            shared.spool.free_before(offset);
        }
        if shared.has_ended && shared.seen >= shared.lines_end {
            shared.spool.unlink();
        }
    }
}

/// Packing is told from the first read alone, since a slow pipe may send no more for a long time.
fn as_text(mut reader: PipeReader) -> io::Result<Stream> {
    let mut start = vec![0; READ_BYTES];
    let mut filled = 0;
    while filled < 5 && !start[..filled].contains(&b'\n') {
        match reader.read(&mut start[filled..])? {
            0 => break,
            read => filled += read,
        }
    }
    start.truncate(filled);
    let is_text = stream::sniff(&start[..])?.0.is_none();
    reader.is_text = is_text;
    let stream = Box::new(Cursor::new(start).chain(reader));
    if is_text { Ok(stream) } else { stream::unpack(stream) }
}

/// A pipe as one pass sees it. Offsets count from the start of the source.
#[derive(Clone)]
pub(crate) struct Batch {
    pipe: LivePipe,
    origin: u64,
    checkpoint: Option<Checkpoint>,
    pub end: u64,
    /// Whether no more will come.
    pub is_last: bool,
}

impl Batch {
    /// The known source that the batch continues, and the first offset that can still be read.
    pub(crate) fn checkpoint(&self) -> Option<(u64, u64)> {
        self.checkpoint.map(|checkpoint| (checkpoint.id, checkpoint.kept_from()))
    }

    pub(crate) fn read_from(&self, offset: u64) -> Stream {
        let reader = SpoolReader { pipe: self.pipe.clone(), offset: self.origin + offset };
        Box::new(reader.take(self.end.saturating_sub(offset)))
    }

    /// Notes that the pass is done with the batch. `counted` is the id and the length of a known
    /// source that the batch holds whole. Returns what the commit must record, and of which spool.
    pub(crate) fn settle(&self, counted: Option<(u64, u64)>) -> Option<(String, Committed)> {
        let mut shared = lock(&self.pipe.shared);
        shared.offered = self.origin + self.end;
        shared.staged = counted.map(|(id, reached)| Checkpoint { id, reached });
        Some((
            shared.spool.id.clone(),
            Committed { origin: self.origin, checkpoint: shared.staged? },
        ))
    }

    /// Makes what is not yet counted a source of its own, as another has continued the known one.
    pub(crate) fn branch_off(&self) {
        let mut shared = lock(&self.pipe.shared);
        shared.origin += shared.checkpoint.take().map_or(0, |checkpoint| checkpoint.reached);
    }
}

struct SpoolReader {
    pipe: LivePipe,
    offset: u64,
}

impl Read for SpoolReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = lock(&self.pipe.shared).spool.read_at(buffer, self.offset)?;
        self.offset += read as u64;
        Ok(read)
    }
}
