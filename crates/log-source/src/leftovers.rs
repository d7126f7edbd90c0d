//! Takes up the piped lines that a killed process had read but not committed.
//!
//! Each commit records how far it got in each spool, so a spool can be taken up any number of times
//! and its lines still count once.

use std::io;
use std::path::{Path, PathBuf};

use crate::discover::Sources;
use crate::error::{ReadSummary, SourceError, Warning};
use crate::live_pipe::LivePipe;
use crate::source::{Kind, Source};
use crate::spool::{self, Spool};
use crate::stat_cache::StatCache;

/// The spools that belong to no live pipe.
#[derive(Default)]
pub(crate) struct Leftovers {
    pipes: Vec<(PathBuf, LivePipe)>,
    /// The directories of those that have nothing to count.
    spent: Vec<PathBuf>,
    summary: ReadSummary,
}

impl Leftovers {
    pub(crate) fn find(temp_dir: &Path, named: &Sources, stat_cache: &StatCache) -> Self {
        let (mut found, mut failures) = (Self::default(), Vec::new());
        let mut fail = |id: &str, cause: io::Error| {
            let path = spool::dir_of(temp_dir, id);
            failures.push(SourceError::UnreadableSpool { path, cause: cause.into() });
        };
        for id in spool::list(temp_dir).map_err(|error| fail("", error)).unwrap_or_default() {
            if named.live_pipes.iter().all(|(_, pipe)| pipe.spool_id() != id)
                && let Err(error) = found.add(temp_dir, &id, stat_cache)
            {
                fail(&id, error);
            }
        }
        found.summary.failures = failures;
        found
    }

    fn add(&mut self, temp_dir: &Path, id: &str, stat_cache: &StatCache) -> io::Result<()> {
        let Some(spool) = Spool::reopen(temp_dir, id)? else { return Ok(()) };
        let (name, dir, has_gap) = (spool.name.clone(), spool.dir(), spool.has_gap);
        let pipe = LivePipe::ended(spool, stat_cache.committed_of(id))?;
        if has_gap || pipe.is_none() {
            self.summary.warnings.push(Warning::PipedLinesLost { path: name.clone() });
        }
        match pipe.filter(LivePipe::has_unseen_lines) {
            Some(pipe) => self.pipes.push((name, pipe)),
            None => self.spent.push(dir),
        }
        Ok(())
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = Source> {
        self.pipes.iter().map(|(path, pipe)| Source::named(path, Kind::LivePipe(pipe.batch())))
    }

    /// Adds what there is to say to `summary`, and returns the directories that the read is done with.
    pub(crate) fn finish(mut self, summary: &mut ReadSummary) -> Vec<PathBuf> {
        summary.warnings.extend(self.summary.warnings);
        summary.failures.extend(self.summary.failures);
        self.spent.extend(self.pipes.iter().filter_map(|(_, pipe)| pipe.dir_if_settled()));
        self.spent
    }
}
