//! Reads what is new in the sources, exactly once.
//!
//! Lines cannot be taken back out of the consumers. So if a source fails after it has contributed,
//! or the logs rotate during the read, the attempt is dropped and another starts.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use sessionize_core::state::StateStore;
use tracing::debug;

use crate::attempt::{Attempt, Context};
use crate::catalog::{Catalog, Positions};
use crate::discover::Sources;
use crate::error::{Error, ReadSummary, SourceError};
use crate::identify::{Identity, Planner};
use crate::leftovers::Leftovers;
use crate::lines::LineConsumer;
use crate::options::{Options, Progress};
use crate::retry::RetryState;
use crate::stat_cache::StatCache;

/// Reads the lines of some sources that a store has not counted yet.
pub struct LogReader<'a, S> {
    store: &'a S,
    sources: &'a Sources,
    options: &'a Options,
    progress: Arc<dyn Progress>,
}

impl<'a, S: StateStore> LogReader<'a, S> {
    /// A reader that goes on from the positions of the store's last commit.
    pub fn new(store: &'a S, sources: &'a Sources, options: &'a Options) -> Self {
        Self { store, sources, options, progress: Arc::new(()) }
    }

    /// Reports the bytes that are read to `progress`.
    #[must_use]
    pub fn with_progress(self, progress: Arc<dyn Progress>) -> Self {
        Self { progress, ..self }
    }

    /// Passes the new lines to consumers, one per thread. There are none if nothing is new.
    ///
    /// Only the consumers that are returned count: when the read has to start over, it drops
    /// those that it has and makes new ones. The store is not written to.
    ///
    /// Piped lines that a killed [`Watch`](crate::Watch) had not committed are read too.
    pub fn read<C: LineConsumer<Error: From<Error>>>(
        &self,
        new_consumer: impl Fn() -> C,
    ) -> Result<(Vec<C>, Positions, ReadSummary), C::Error> {
        let Self { store, sources: named, options, ref progress } = *self;
        let stat_cache = &StatCache::load(store, options)?;
        let context = Context { store, named, options, progress, stat_cache };
        let mut retry = RetryState::default();
        let leftovers = Leftovers::find(&options.temp_dir, named, stat_cache);
        loop {
            retry.attempts += 1;
            let (mut sources, unlisted) = named.discover(&*options.skip_dir);
            // They come before the other pipes, which may repeat them.
            sources.splice(..0, leftovers.sources());
            sources.retain(|source| !retry.left_out.contains(&source.path));
            if named.skips_files() {
                retry.summary.has_waiting = true;
                sources.retain(|source| source.stat().is_none());
            }
            retry.summary.has_waiting |= named.live_pipes.iter().any(|(_, pipe)| pipe.is_behind());
            let attempt = Attempt::new(&context, &mut retry, &new_consumer);
            let Some((consumers, mut positions, mut summary)) = attempt.run(sources)? else {
                debug!(attempts = retry.attempts, "starting the read over");
                continue;
            };
            summary.has_waiting |= retry.summary.has_waiting;
            summary.logs += retry.summary.logs;
            summary.warnings.extend(retry.summary.warnings);
            summary.failures.extend(unlisted.into_iter().chain(retry.summary.failures));
            positions.spent_spools = leftovers.finish(&mut summary);
            if summary.logs == 0 && summary.other_files > 0 && summary.failures.is_empty() {
                summary.failures.push(SourceError::NoAccessLog);
            }
            return Ok((consumers, positions, summary));
        }
    }

    /// The last paths of the known sources that are not wholly among the given ones. Their lines
    /// would be missing from a fresh count of these sources.
    pub fn known_but_not_given(&self) -> Result<Vec<PathBuf>, Error> {
        let Self { store, options, .. } = *self;
        let stat_cache = &StatCache::load(store, options)?;
        let catalog = &Catalog::load(store, options.spaces)?;
        let (sources, _) = self.sources.discover(&*options.skip_dir);
        let plans = Planner { store, stat_cache, catalog, options }.plan_all(&sources)?;
        let given = plans.into_iter().flatten().filter_map(|plan| match plan.identity {
            Identity::Continues { id, .. } | Identity::Edited { id } => Some(id),
            Identity::New | Identity::Begins { .. } => None,
        });
        let given = BTreeSet::from_iter(given);
        let missing = catalog.sources().iter().filter(|(id, _)| !given.contains(id));
        Ok(missing.map(|(_, known)| known.last_path().to_owned()).collect())
    }
}
