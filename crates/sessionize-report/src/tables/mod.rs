//! Finds the tables' files as a plain glob does, and reads their columns a row group at a time.

mod columns;
mod part;
mod select;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io, thread};

use jiff::tz::TimeZone;
use sessionize_core::parallel::{self, lock};
use sessionize_model::Coverage;
use sessionize_model::tables::{TableSchema, sessions};

pub(crate) use self::columns::Coded;
pub(crate) use self::part::RowGroup;
use self::part::{CacheRoom, Footer, Part};
pub(crate) use self::select::Selection;
use crate::error::{Error, Result};
use crate::privacy::Exposure;

/// A commit mostly replaces a table's newest files. Holding this many open keeps them readable.
const HELD_OPEN: usize = 64;
/// How often a question starts again because a commit took a file away.
const MOST_ATTEMPTS: usize = 8;

/// How a [`Reader`] works.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Options {
    /// How many threads a question takes. The default is all cores.
    pub threads: usize,
    /// The bytes of memory that a question takes, besides one row group for each thread. With less, it
    /// reads the tables more often. The default is 1 GiB.
    pub memory: usize,
    /// Whether a third of that keeps decoded columns for the questions that follow, as by default.
    pub keeps_columns: bool,
    /// What answers may show.
    pub exposure: Exposure,
}

impl Default for Options {
    fn default() -> Self {
        let threads = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self { threads, memory: 1 << 30, keeps_columns: true, exposure: Exposure::default() }
    }
}

/// Answers questions about an output. It takes no lock, and sees each commit as it comes.
pub struct Reader {
    pub(crate) out: PathBuf,
    pub(crate) options: Options,
    /// A name is never reused for other contents, so what is known of a file holds while it is there.
    known: Mutex<HashMap<&'static str, HashMap<PathBuf, Arc<Footer>>>>,
    room: Arc<CacheRoom>,
}

/// One version of each table, as far as a question has looked at them.
pub(crate) struct Tables<'a> {
    pub reader: &'a Reader,
    pub coverage: Coverage,
    pub zone: TimeZone,
    opened: Mutex<HashMap<&'static str, Arc<Table>>>,
}

/// One version of a table.
pub(crate) struct Table {
    parts: Vec<Part>,
}

impl Reader {
    /// A reader of the output in `out`, which is not looked at yet.
    pub fn new(out: impl Into<PathBuf>, options: Options) -> Self {
        let room = CacheRoom::new(if options.keeps_columns { options.memory / 3 } else { 0 });
        let options = Options { threads: options.threads.max(1), ..options };
        Self { out: out.into(), options, known: Mutex::default(), room }
    }

    /// The tables as they are now.
    pub(crate) fn tables(&self) -> Result<Tables<'_>> {
        let sessions = Arc::new(self.open(&sessions::SCHEMA)?);
        // Spark's output has no manifest, but all its files are of one time.
        let sink = table_sink::ParquetSink::new(&self.out, &self.out.join(".sessionize/staging"));
        let recorded = sink.properties(sessions::SCHEMA.name).ok().filter(|it| !it.is_empty());
        let coverage =
            Coverage::from_properties(&recorded.unwrap_or_else(|| sessions.parts[0].properties()));
        let zone = coverage.timezone.as_deref().and_then(|name| TimeZone::get(name).ok());
        let opened = Mutex::new([(sessions::SCHEMA.name, sessions)].into());
        Ok(Tables { reader: self, coverage, zone: zone.unwrap_or(TimeZone::UTC), opened })
    }

    /// Does `work` on the tables, and again if a commit has taken one of their files away meanwhile.
    pub(crate) fn with_tables<T>(&self, work: impl Fn(&Tables<'_>) -> Result<T>) -> Result<T> {
        let mut attempts = 1;
        loop {
            match self.tables().and_then(|tables| work(&tables)) {
                Err(Error::Open { source, .. })
                    if source.kind() == io::ErrorKind::NotFound && attempts < MOST_ATTEMPTS =>
                {
                    attempts += 1;
                }
                done => return done,
            }
        }
    }

    /// A number that changes with every commit.
    pub(crate) fn version(&self) -> u64 {
        let names =
            ["sessions", "rejects", "traffic", "hits"].map(|name| list(&self.out, name).ok());
        twox_hash::XxHash3_64::oneshot(format!("{names:?}").as_bytes())
    }

    fn open(&self, schema: &'static TableSchema) -> Result<Table> {
        let paths = list(&self.out, schema.name)?;
        let known = lock(&self.known).get(schema.name).cloned().unwrap_or_default();
        let first_held = paths.len().saturating_sub(HELD_OPEN);
        let open = |_: &mut (), (at, path): (usize, PathBuf)| {
            let footer = known.get(&path).cloned();
            Part::open(path, schema, footer, at >= first_held, &self.room)
        };
        let threads = self.options.threads.min(paths.len().div_ceil(8));
        let parts =
            parallel::map(&mut vec![(); threads], paths.into_iter().enumerate().collect(), open)?;
        lock(&self.known).insert(schema.name, parts.iter().map(Part::known).collect());
        Ok(Table { parts })
    }
}

impl Tables<'_> {
    pub(crate) fn get(&self, schema: &'static TableSchema) -> Result<Arc<Table>> {
        let mut opened = lock(&self.opened);
        if let Some(table) = opened.get(schema.name) {
            return Ok(Arc::clone(table));
        }
        let table = Arc::new(self.reader.open(schema)?);
        Ok(Arc::clone(opened.entry(schema.name).or_insert(table)))
    }

    /// Nothing if the output does not have the table.
    pub(crate) fn get_if_there(&self, schema: &'static TableSchema) -> Result<Option<Arc<Table>>> {
        match self.get(schema) {
            Err(Error::NoTable { source, .. }) if source.kind() == io::ErrorKind::NotFound => {
                Ok(None)
            }
            opened => opened.map(Some),
        }
    }
}

impl Table {
    /// The row groups that may have a time within `range` in the column by which the table is cut.
    pub(crate) fn groups(
        &self,
        range: &std::ops::Range<i64>,
        exposure: Exposure,
    ) -> Vec<RowGroup<'_>> {
        let all = self.parts.iter().flat_map(|part| part.groups(exposure));
        let is_near = |(least, most)| least < range.end && most >= range.start;
        all.filter(|group| group.rows > 0 && group.range.is_none_or(is_near)).collect()
    }

    /// Whether its files have a column. Those of an earlier release lack some.
    pub(crate) fn has(&self, column: &str) -> bool {
        self.parts.iter().all(|part| part.has(column))
    }
}

fn list(out: &Path, table: &'static str) -> Result<Vec<PathBuf>> {
    let dir = out.join(table);
    let glob = || -> io::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for entry in fs::read_dir(&dir)? {
            let name = entry?.file_name();
            let bytes = name.as_encoded_bytes();
            if bytes.ends_with(b".parquet") && !bytes.starts_with(b".") {
                paths.push(dir.join(name));
            }
        }
        paths.sort_unstable();
        Ok(paths)
    };
    let steady = || loop {
        // A directory that is swapped out and emptied meanwhile would list in part.
        match glob()? {
            paths if paths != glob()? => {}
            paths if paths.is_empty() => {
                return Err(io::Error::new(io::ErrorKind::NotFound, "no .parquet file"));
            }
            paths => return Ok(paths),
        }
    };
    steady().map_err(|source| Error::NoTable { table, dir: out.to_owned(), source })
}
