//! What the caller tells a reader, and how it hears of the progress.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use access_log::Config;
use sessionize_core::state::Space;

/// The three key spaces of a store that hold this crate's records, and nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spaces {
    pub(crate) sources: Space,
    pub(crate) fingerprints: Space,
    pub(crate) stat_cache: Space,
}

impl Spaces {
    /// Names the spaces of the known sources, of their fingerprints and of the stat cache.
    ///
    /// # Panics
    ///
    /// If two of them are the same. In a constant, that is a compile error.
    pub const fn new(sources: Space, fingerprints: Space, stat_cache: Space) -> Self {
        assert!(
            sources.0 != fingerprints.0
                && sources.0 != stat_cache.0
                && fingerprints.0 != stat_cache.0,
            "the three spaces must differ"
        );
        Self { sources, fingerprints, stat_cache }
    }
}

/// How sources are read. Start from [`Options::new`], and set the fields that should differ.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// Where the positions are kept.
    pub spaces: Spaces,
    /// An existing directory for piped bytes. A [`Watch`](crate::Watch) keeps them in `pipes` in
    /// it, where the next read finds them after a kill, so each store needs a directory of its own.
    pub temp_dir: PathBuf,
    /// How many threads read, each with a consumer of its own. The default is one per core.
    pub threads: NonZeroUsize,
    /// Each thread's memory budget. Below the default of 2 MiB, chunks shrink with it to 4 KiB.
    pub thread_bytes: usize,
    /// How lines are parsed. The consumers' parsers must have the same configuration.
    pub config: Config,
    /// Stands for the formats that `config` reads. A file that was no access log is looked at
    /// again when the tag changes.
    pub formats_tag: u64,
    /// How many changed files one read takes at most. Each takes about 3 KiB until its position is
    /// saved. If there are more, the summary [says so](crate::ReadSummary::has_more).
    pub most_files: usize,
    /// The least id from which the caller can tell a known source's lines when they come again. A
    /// file that may be an edited form or an old copy of such a source is then read, as a
    /// [`Doubt`](crate::Doubt). By default it is refused, or taken for a copy.
    pub comparable_from: Option<u64>,
    /// Tells the directories that are never searched, such as the program's own output. Naming
    /// one as a source is a [`SkippedDirectory`](crate::SourceError::SkippedDirectory).
    pub skip_dir: Arc<dyn Fn(&Path) -> bool + Send + Sync>,
}

impl Options {
    /// The defaults: all cores, the built-in formats, and no directory passed over.
    pub fn new(spaces: Spaces, temp_dir: impl Into<PathBuf>) -> Self {
        Self {
            spaces,
            temp_dir: temp_dir.into(),
            threads: thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            thread_bytes: 2 << 20,
            config: Config::default(),
            formats_tag: 0,
            most_files: usize::MAX,
            comparable_from: None,
            skip_dir: Arc::new(|_| false),
        }
    }

    /// How much of a file with `remaining` bytes to hand to one thread. Long chunks keep
    /// neighbouring lines on one thread; short ones at the end let the threads finish together.
    pub(crate) fn chunk_bytes(&self, remaining: u64) -> u64 {
        let shortest = self.thread_bytes.clamp(4 << 10, 1 << 20);
        (remaining / 2 / self.threads.get() as u64).clamp(shortest as u64, 64 << 20)
    }

    /// How much of a stream to decompress before another thread may take over.
    pub(crate) fn stream_bytes(&self) -> usize {
        self.thread_bytes.clamp(4 << 10, 2 << 20)
    }
}

/// Hears how far a read has got, in bytes as they are stored. `()` ignores it all.
pub trait Progress: Send + Sync {
    /// The read starts, or starts over: the total and the bytes done are both zero.
    fn restart(&self);

    /// Another `bytes` are to be read. A pipe's length is not known, and adds nothing.
    fn add_total(&self, bytes: u64);

    /// Another `bytes` have been read. Every reading thread calls this.
    fn advance(&self, bytes: u64);
}

impl Progress for () {
    fn restart(&self) {}

    fn add_total(&self, _: u64) {}

    fn advance(&self, _: u64) {}
}
