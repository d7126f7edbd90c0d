//! Reads the logs into the sketches.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use access_log::{Line, Parser};
use anyhow::{Error, Result};
use log_source::{
    LineConsumer, Lines, LogReader, Options, Progress, ReadSummary, Sources, Spaces, Watch,
};
use octo_sketch::{Adaptive, Config, Feeder, ReadHandle, Runtime, Threshold};
use sessionize_core::parallel::lock;
use sessionize_core::state::{MemoryStore, Space, StateStore};
use sessionize_engine::Rules;
use sessionize_report::Filters;
use tempfile::TempDir;

use super::hit::{self, Column, Hit, Room};
use super::sketch::{Seen, Traffic};

/// How often the logs are looked at, and the sketches brought up to date.
pub(super) const TICK: Duration = Duration::from_millis(250);
/// Each thread takes some megabytes.
const MOST_THREADS: usize = 6;
/// A read may start over, so a thread holds its hits back until it has so many bytes of them.
const HELD_BYTES: usize = 1 << 20;

/// What the view shows of the reading.
#[derive(Default)]
pub(super) struct Status {
    /// It rises whenever there is something new to show.
    pub version: AtomicU64,
    pub rejected: AtomicU64,
    /// Of the read in hand.
    pub bytes_done: AtomicU64,
    pub bytes_in_all: AtomicU64,
    pub problem: Mutex<Option<String>>,
    /// Set to end the reading.
    pub stop: Arc<AtomicBool>,
}

pub(crate) struct Feed {
    sketches: Arc<Sketches>,
    /// For the hits that were held back.
    feeder: Feeder<Traffic>,
    store: MemoryStore,
    options: Options,
    rules: Rules,
    filters: Filters,
    _pipes: TempDir,
}

struct Sketches {
    runtime: Mutex<Runtime<Traffic>>,
    status: Arc<Status>,
    /// Whether the attempt in hand has fed them, and whether an earlier read has.
    is_fed: AtomicBool,
    has_earlier_hits: AtomicBool,
}

impl Progress for Sketches {
    fn restart(&self) {
        [&self.status.bytes_done, &self.status.bytes_in_all]
            .iter()
            .for_each(|bytes| bytes.store(0, SeqCst));
        if !self.is_fed.swap(false, SeqCst) {
            return;
        }
        if self.has_earlier_hits.load(SeqCst) {
            *lock(&self.status.problem) =
                Some("a log had to be read again, so some hits count twice".into());
        } else {
            let mut runtime = lock(&self.runtime);
            // A failure shows in the next flush too.
            let _ = runtime.insert(&[], 0).and_then(|()| runtime.flush());
        }
    }

    fn add_total(&self, bytes: u64) {
        self.status.bytes_in_all.fetch_add(bytes, SeqCst);
    }

    fn advance(&self, bytes: u64) {
        self.status.bytes_done.fetch_add(bytes, SeqCst);
    }
}

impl Feed {
    pub(crate) fn new(rules: Rules, filters: Filters) -> Result<Self> {
        let (mut config, mut adaptive) = (Config::default(), Adaptive::default());
        // The threshold is also how coarsely a narrowed list is sampled.
        (adaptive.min, adaptive.max, adaptive.target_queue) =
            (Threshold::new(8), Threshold::new(32), 4);
        (config.workers, config.threshold, config.adaptive) = (1, adaptive.min, Some(adaptive));
        let mut runtime = Runtime::start(Traffic::new()?, &config)?;
        let pipes = tempfile::tempdir()?;
        let mut options = Options::new(Spaces::new(Space(0), Space(1), Space(2)), pipes.path());
        options.config = rules.config().clone();
        options.threads = options.threads.min(NonZeroUsize::MIN.saturating_add(MOST_THREADS - 1));
        let feeder = runtime.feeder();
        let sketches = Sketches {
            runtime: runtime.into(),
            status: Arc::default(),
            is_fed: false.into(),
            has_earlier_hits: false.into(),
        };
        Ok(Self {
            sketches: sketches.into(),
            feeder,
            store: MemoryStore::default(),
            options,
            rules,
            filters,
            _pipes: pipes,
        })
    }

    pub(super) fn handles(&self) -> (ReadHandle<Seen>, Arc<Status>) {
        (lock(&self.sketches.runtime).reader(), Arc::clone(&self.sketches.status))
    }

    /// How many lines could not be read so far.
    pub(crate) fn rejected(&self) -> u64 {
        self.sketches.status.rejected.load(SeqCst)
    }

    /// Returns once the sketches have all that is new in the sources.
    pub(crate) fn read(&mut self, sources: &Sources) -> Result<ReadSummary> {
        let (sketches, rules, filters) = (&self.sketches, &self.rules, &self.filters);
        let counter = || Counter {
            parser: Parser::with_config(rules.config()),
            rules,
            filters,
            sketches,
            room: Room::default(),
            held: Vec::new(),
            feeder: None,
            flushed: Instant::now(),
            rejected: 0,
        };
        let reader = LogReader::new(&self.store, sources, &self.options)
            .with_progress(Arc::clone(sketches) as _);
        let (counters, positions, summary) = reader.read(counter)?;
        let (mut feeders, status) = (Vec::new(), &sketches.status);
        for Counter { held, feeder, rejected, .. } in counters {
            feed(&mut self.feeder, &held)?;
            feeders.extend(feeder);
            status.rejected.fetch_add(rejected, SeqCst);
            sketches.has_earlier_hits.store(true, SeqCst);
        }
        // The second round names each thread's heavy values again, now that the counters are complete.
        for _ in 0..2 {
            feeders.iter_mut().chain([&mut self.feeder]).try_for_each(Feeder::flush)?;
        }
        sketches.is_fed.store(false, SeqCst);
        lock(&sketches.runtime).flush()?;
        positions.save(&self.store)?;
        self.store.commit()?;
        sources.confirm(&positions);
        status.bytes_in_all.store(0, SeqCst);
        status.version.fetch_add(1, SeqCst);
        Ok(summary)
    }

    /// Reads whatever the logs gain, until it is told to stop.
    pub(super) fn follow(mut self, names: &[PathBuf]) -> Result<()> {
        let status = Arc::clone(&self.sketches.status);
        let mut watch = Watch::new(names, &self.options, Arc::clone(&status.stop));
        let (mut last, mut waits) = (None, 0);
        while !status.stop.load(SeqCst) {
            watch.open_pipes();
            let now = Some(watch.change_hash());
            waits += 1;
            // A last line without its end counts once the file has been quiet for a while.
            if now != last || waits > 40 {
                (last, waits) = (now, 0);
                let summary = self.read(watch.sources())?;
                watch.confirm();
                let problems = summary
                    .failures
                    .iter()
                    .map(ToString::to_string)
                    .chain(summary.warnings.iter().map(ToString::to_string));
                if let Some(problem) = problems.into_iter().next() {
                    *lock(&status.problem) = Some(problem);
                }
            }
            if !watch.is_urgent() || watch.has_ended() {
                std::thread::park_timeout(TICK);
            }
        }
        Ok(())
    }
}

fn feed(feeder: &mut Feeder<Traffic>, mut packed: &[u8]) -> Result<()> {
    while let Some((_, hit)) = Hit::first_of(packed) {
        feeder.insert(hit, 1)?;
        packed = &packed[hit.len()..];
    }
    Ok(())
}

/// One reading thread.
struct Counter<'a> {
    parser: Parser,
    rules: &'a Rules,
    filters: &'a Filters,
    sketches: &'a Sketches,
    room: Room,
    /// Packed hits.
    held: Vec<u8>,
    /// Only once it has held too many.
    feeder: Option<Feeder<Traffic>>,
    flushed: Instant,
    rejected: u64,
}

impl LineConsumer for Counter<'_> {
    type Error = Error;

    fn consume(&mut self, lines: Lines<'_>) -> Result<u64> {
        let (mut count, is_filtered) = (0, self.filters.names().next().is_some());
        let mut take = |range: Range<usize>, line: Line<'_>| {
            count += 1;
            match line {
                _ if self.rules.skips(&lines.bytes[range.clone()], &line) => {}
                Line::Event(event) => {
                    let values = self.room.values(&event);
                    let allows = |(column, value): (Column, &[u8])| {
                        self.filters.allows(
                            column.name(),
                            Some(&*String::from_utf8_lossy(value)).filter(|text| !text.is_empty()),
                        )
                    };
                    if !is_filtered || Column::ALL.into_iter().zip(values).all(allows) {
                        hit::pack(&event, &values, &mut self.held);
                    }
                }
                Line::Rejected(_)
                    if lines.offset + range.start as u64 >= lines.source.title_end =>
                {
                    self.rejected += 1
                }
                _ => {}
            }
        };
        match lines.bytes {
            [] => take(0..0, Line::Skipped),
            bytes => self.parser.parse_block(bytes, take),
        }
        if self.feeder.is_some() || self.held.len() >= HELD_BYTES {
            let feeder = self.feeder.get_or_insert_with(|| lock(&self.sketches.runtime).feeder());
            self.sketches.is_fed.store(true, SeqCst);
            feed(feeder, &self.held)?;
            self.held.clear();
            if self.flushed.elapsed() > 2 * TICK {
                feeder.flush()?;
                self.flushed = Instant::now();
            }
            self.sketches.status.version.fetch_add(1, SeqCst);
        }
        Ok(count)
    }

    fn parser(&mut self) -> &mut Parser {
        &mut self.parser
    }
}
