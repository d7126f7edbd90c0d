//! Reads what is new in the sources, exactly once.
//!
//! Lines cannot be taken back out of the consumers. So if a source fails after it has contributed,
//! or the logs rotate during the read, the attempt is dropped and another starts.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use sessionize_core::parallel::lock;
use sessionize_core::state::StateStore;
use tracing::debug;

use crate::advance::Context;
use crate::archive;
use crate::attempt::{Attempt, Listed};
use crate::catalog::{self, Catalog, Doubt, Positions};
use crate::discover::Sources;
use crate::error::{Error, ReadSummary, SourceError};
use crate::fingerprint::hash;
use crate::identify::{Identity, Planner};
use crate::leftovers::Leftovers;
use crate::lines::LineConsumer;
use crate::options::{Options, Progress};
use crate::retry::RetryState;
use crate::scratch::Scratch;
use crate::source::{Kind, Source};
use crate::stat_cache::StatCache;

/// A read takes no more objects once it has this many bytes of them, as it may keep them on disk.
const MOST_OBJECT_BYTES: u64 = 4 << 30;

/// Reads the lines of some sources that a store has not counted yet.
pub struct LogReader<'a, S> {
    store: &'a S,
    sources: &'a Sources,
    options: &'a Options,
    progress: Arc<dyn Progress>,
    scratch: Arc<Scratch>,
    /// The files as the last read found them.
    last_listing: Mutex<Option<Listed>>,
    overruled: HashMap<PathBuf, Doubt>,
}

fn path_hash(path: &Path) -> u64 {
    hash(path.as_os_str().as_bytes())
}

impl<'a, S: StateStore> LogReader<'a, S> {
    /// A reader that goes on from the positions of the store's last commit.
    pub fn new(store: &'a S, sources: &'a Sources, options: &'a Options) -> Self {
        Self {
            store,
            sources,
            options,
            progress: Arc::new(()),
            scratch: Scratch::new(&options.temp_dir),
            last_listing: Mutex::default(),
            overruled: HashMap::new(),
        }
    }

    /// Reports the bytes that are read to `progress`.
    #[must_use]
    pub fn with_progress(self, progress: Arc<dyn Progress>) -> Self {
        Self { progress, ..self }
    }

    /// Makes later reads refuse the file as edited, or take it for an old copy, as was suspected.
    pub fn overrule(&mut self, doubt: &Doubt) {
        self.overruled.insert(doubt.path.clone(), doubt.clone());
    }

    /// Passes the new lines to consumers, one per thread. There are none if nothing is new.
    ///
    /// Only the consumers that are returned count: when the read has to start over, it drops
    /// those that it has and makes new ones. The store is not written to.
    ///
    /// A second call reads the same lines again, and not those that have come meanwhile, unless a
    /// file has moved. A pipe allows that only with [`Options::comparable_from`].
    ///
    /// Piped lines that a killed [`Watch`](crate::Watch) had not committed are read too.
    pub fn read<C: LineConsumer<Error: From<Error>>>(
        &self,
        new_consumer: impl Fn() -> C,
    ) -> Result<(Vec<C>, Positions, ReadSummary), C::Error> {
        let Self {
            store, sources: named, options, ref progress, ref scratch, ref overruled, ..
        } = *self;
        let stat_cache = &StatCache::load(store, options)?;
        let context = Context { store, named, options, progress, stat_cache, scratch, overruled };
        let mut retry = RetryState::default();
        let leftovers = Leftovers::find(&options.temp_dir, named, stat_cache);
        loop {
            retry.attempts += 1;
            let last = lock(&self.last_listing).take();
            let listed = last.unwrap_or_else(|| self.list(stat_cache));
            let mut taken = listed.clone();
            // They come before the other pipes, which may repeat them.
            taken.sources.splice(..0, leftovers.sources());
            if named.skips_files() {
                retry.summary.has_waiting = true;
                taken.sources.retain(|source| source.stat().is_none());
                (taken.has_more, taken.missing) = (false, Vec::new());
            }
            retry.summary.has_waiting |= named.live_pipes.iter().any(|(_, pipe)| pipe.is_behind());
            let has_more = taken.has_more;
            let attempt = Attempt::new(&context, &mut retry, &new_consumer);
            let Some((consumers, mut positions, mut summary)) = attempt.run(taken)? else {
                debug!(attempts = retry.attempts, "starting the read over");
                continue;
            };
            summary.logs += retry.summary.logs + listed.unchanged_logs;
            summary.warnings.extend(retry.summary.warnings);
            summary.failures.extend(listed.failures.iter().filter(|_| !has_more).cloned());
            summary.failures.extend(retry.summary.failures);
            positions.spent_spools = leftovers.finish(&mut summary);
            positions.done =
                has_more.then(|| listed.sources.iter().map(|file| path_hash(&file.path)).collect());
            summary.has_more = has_more;
            summary.has_waiting |= retry.summary.has_waiting || !summary.failures.is_empty();
            if summary.logs == 0
                && summary.other_files > 0
                && summary.failures.is_empty()
                && !has_more
            {
                summary.failures.push(SourceError::NoAccessLog);
            }
            *lock(&self.last_listing) = Some(listed);
            return Ok((consumers, positions, summary));
        }
    }

    /// The sources that need a look, as many as one read takes.
    fn list(&self, stat_cache: &StatCache) -> Listed {
        let (mut listed, done) = (Listed::default(), lock(&self.sources.done));
        let (mut changed, mut object_bytes) = (0, 0);
        let mut take = |source: Source| {
            let unchanged = stat_cache.unchanged(&source);
            let is_settled = unchanged.filter(|cached| cached.is_counted() && !source.is_anchor());
            if is_settled.is_some()
                && source.sibling_of().is_none()
                && stat_cache.in_place(&source).is_some()
            {
                tracing::trace!(path = ?source.path, "not opening a file that is unchanged");
                listed.unchanged_logs += 1;
            } else if source.stat().is_none() {
                listed.sources.push(source);
            } else if done.contains(&path_hash(&source.path)) {
            } else if changed >= self.options.most_files || object_bytes >= MOST_OBJECT_BYTES {
                listed.has_more = true;
            } else {
                changed += 1;
                object_bytes += if let Kind::Blob(stat, _) = &source.kind { stat.size } else { 0 };
                listed.sources.push(source);
            }
        };
        let failures = self.sources.discover(&*self.options.skip_dir, &self.scratch, &mut take);
        // Pipes come after all files.
        listed.sources.retain(|source| source.stat().is_some() || !listed.has_more);
        let is_missing = |path: &&PathBuf| !path.exists() && stat_cache.at(path).is_some();
        listed.missing = self.sources.paths.iter().filter(is_missing).cloned().collect();
        Listed { failures, ..listed }
    }

    /// The last paths of the known sources that are not wholly among the given ones. Their lines
    /// would be missing from a fresh count of these sources.
    pub fn known_but_not_given(&self) -> Result<Vec<PathBuf>, Error> {
        const FILES_AT_ONCE: usize = 2000;
        let Self { store, options, .. } = *self;
        let stat_cache = &StatCache::load(store, options)?;
        let catalog = &Catalog::load(store, options.spaces)?;
        let planner = Planner { store, stat_cache, catalog, options };
        let mut sources = Vec::new();
        self.sources
            .discover(&*options.skip_dir, &self.scratch, &mut |source| sources.push(source));
        let mut given = HashSet::new();
        while !sources.is_empty() {
            let some = sources.split_off(sources.len().saturating_sub(FILES_AT_ONCE));
            for (source, plan) in some.iter().zip(planner.plan_all(&some)?) {
                let Ok(plan) = plan else { continue };
                if let Some(archive) = plan.archive_to_open(source) {
                    let members =
                        archive::members(source, archive, &options.temp_dir, &self.scratch);
                    sources.extend(members.into_iter().flatten());
                } else if let Identity::Continues { id, .. } | Identity::Edited { id, .. } =
                    plan.identity
                {
                    given.extend(plan.known.replaces.into_iter().chain([id]));
                }
            }
        }
        let mut missing = Vec::new();
        catalog::scan(store, options.spaces, |id, known| {
            missing.extend((!given.contains(&id)).then(|| known.last_path().to_owned()));
        })?;
        Ok(missing)
    }
}
