//! One try at reading the sources: first the files that were given, then those into which they were
//! rotated, and then the pipes.
//!
//! Each of those is read in rounds. Two sources may be copies of each other, or continue the same
//! known source. Only one of them is read in a round. The others are matched again in the next round,
//! against what that one added.

mod verdict;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use sessionize_core::parallel::lock;
use sessionize_core::state::StateStore;
use tracing::{debug, field, trace};

use crate::advance::{self, Context, Task};
use crate::catalog::{Catalog, KnownSource, Positions};
use crate::error::{Error, ReadSummary, SourceError, Warning};
use crate::fingerprint::PrefixIndex;
use crate::identify::{Identity, Plan, Planner};
use crate::lines::LineConsumer;
use crate::retry::RetryState;
use crate::source::{FileStat, Kind, Origin, Source};
use crate::stat_cache::{CachedStat, Problem, Role};
use crate::{archive, rotation};

/// What a listing has found.
#[derive(Clone, Default)]
pub(crate) struct Listed {
    pub sources: Vec<Source>,
    /// The logs that need no look, and so are not among those.
    pub unchanged_logs: usize,
    /// The named files that were there before, and are not now.
    pub missing: Vec<PathBuf>,
    pub failures: Vec<SourceError>,
    /// Whether changed files are left for the next read.
    pub has_more: bool,
}

/// What an attempt that got to its end hands over.
type Finished<C> = (Vec<C>, Positions, ReadSummary);

pub(crate) struct Attempt<'a, S, C> {
    context: &'a Context<'a, S>,
    retry: &'a mut RetryState,
    new_consumer: &'a dyn Fn() -> C,
    consumers: Vec<C>,
    positions: Positions,
    summary: ReadSummary,
    /// The named files and links that no longer hold what they did.
    replaced: HashSet<PathBuf>,
    /// The known sources that some file still holds.
    continued: HashSet<u64>,
    archives: Vec<Source>,
    /// Whether no source was known before this read.
    knows_nothing: bool,
    must_restart: bool,
}

impl<'a, S: StateStore, C: LineConsumer<Error: From<Error>>> Attempt<'a, S, C> {
    pub(crate) fn new(
        context: &'a Context<'a, S>,
        retry: &'a mut RetryState,
        new_consumer: &'a dyn Fn() -> C,
    ) -> Self {
        Self {
            context,
            retry,
            new_consumer,
            consumers: Vec::new(),
            positions: Positions::new(context.options.spaces),
            summary: ReadSummary::default(),
            replaced: HashSet::new(),
            continued: HashSet::new(),
            archives: Vec::new(),
            knows_nothing: false,
            must_restart: false,
        }
    }

    /// Reads the sources. Returns `None` if another attempt is needed.
    pub(crate) fn run(mut self, listed: Listed) -> Result<Option<Finished<C>>, C::Error> {
        self.context.progress.restart();
        self.knows_nothing = self.context.stat_cache.is_empty() && self.catalog()?.next_id() == 1;
        let (files, pipes): (Vec<_>, Vec<_>) =
            listed.sources.into_iter().partition(|source| source.stat().is_some());
        let mut seen =
            files.iter().filter_map(Source::stat).map(|stat| (stat.device, stat.inode)).collect();
        let anchors = files.iter().filter(|file| file.is_anchor()).map(|file| file.path.clone());
        let anchors = Vec::from_iter(anchors.chain(listed.missing.iter().cloned()));
        let (given, mut siblings): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| file.sibling_of().is_none());
        self.read_in_rounds(given, true)?;
        if self.context.named.with_rotated_siblings {
            self.replaced.extend(listed.missing.iter().cloned());
            siblings.extend(self.rotations(&anchors, &mut seen));
            self.read_in_rounds(siblings, true)?;
            self.warn_of_lost_tails(&listed.missing);
        }
        // Pipes come last: only what may have to be read again need be kept on disk.
        for (later, pipe) in (0..pipes.len()).rev().zip(pipes) {
            let may_repeat =
                self.context.options.comparable_from.is_some() && self.catalog()?.next_id() > 1;
            self.read_in_rounds(vec![pipe], later > 0 || may_repeat)?;
        }
        self.note_what_is_left();
        self.positions.catalog.drop_index();
        Ok((!self.must_restart).then_some((self.consumers, self.positions, self.summary)))
    }

    /// It is loaded only once a source must be opened.
    fn catalog(&mut self) -> Result<&Catalog, Error> {
        if !self.positions.catalog.is_loaded() {
            self.positions.catalog =
                Catalog::load(self.context.store, self.context.options.spaces)?;
        }
        Ok(&self.positions.catalog)
    }

    /// The files outside the listing into which these named files and links may have been rotated.
    fn rotations(&self, anchors: &[PathBuf], seen: &mut HashSet<(u64, u64)>) -> Vec<Source> {
        let Context { stat_cache, options, named, .. } = self.context;
        let mut found = Vec::new();
        let mut rotated = HashMap::<&Path, Vec<&Path>>::new();
        stat_cache
            .rotated()
            .for_each(|(path, anchor)| rotated.entry(anchor).or_default().push(path));
        for anchor in anchors {
            let modified = |path: &Path| stat_cache.at(path).map(|cached| cached.stat.modified);
            let mut since = modified(anchor).filter(|_| self.replaced.contains(anchor));
            // The server may write on to a file that was renamed, until that is packed in its turn.
            for &path in rotated.get(&*stat_cache.absolute(anchor)).into_iter().flatten() {
                match path.metadata().ok().filter(|_| !stat_cache.has_left(path)) {
                    Some(now) => {
                        let kind = Kind::File(FileStat::of(&now));
                        found.push(Source {
                            path: path.into(),
                            kind,
                            origin: Origin::Near(anchor.clone()),
                        });
                    }
                    None => since = since.into_iter().chain(modified(path)).min(),
                }
            }
            found.extend(
                since
                    .into_iter()
                    .flat_map(|at| rotation::files_near(anchor, at, &*options.skip_dir)),
            );
        }
        found.retain(|file| file.stat().is_some_and(|stat| seen.insert((stat.device, stat.inode))));
        *lock(&named.rotated) = found.iter().map(|file| file.path.clone()).collect();
        found
    }

    fn warn_of_lost_tails(&mut self, missing: &[PathBuf]) {
        for path in self.replaced.iter().filter(|path| !missing.contains(path)) {
            let held = self.context.stat_cache.at(path).and_then(|cached| cached.role.source_id());
            if held.is_some_and(|id| !self.continued.contains(&id))
                && !self.retry.anchors_left_open.contains(path)
            {
                self.summary.warnings.push(Warning::NotContinued { path: path.clone() });
            }
        }
    }

    /// Records the sources that came to nothing, and keeps open whatever waits for them.
    fn note_what_is_left(&mut self) {
        let (stat_cache, updates) = (self.context.stat_cache, &mut self.positions.stat_updates);
        for anchor in &self.retry.anchors_left_open {
            stat_cache.keep_old(updates, anchor);
        }
        for (path, problem) in
            self.retry.left_out.iter().filter(|(path, _)| *path != Path::new("-"))
        {
            stat_cache.note_problem(updates, path, problem.clone());
        }
        // An archive that was opened is a log only through its members.
        let logs = self.summary.logs;
        for archive in std::mem::take(&mut self.archives) {
            if !self.retry.left_out.keys().any(|path| path.starts_with(&archive.path)) {
                let role = Role::Archive { formats_tag: self.context.options.formats_tag };
                self.settle(&archive, role, None);
            }
        }
        self.summary.logs = logs;
    }

    fn read_in_rounds(
        &mut self,
        mut sources: Vec<Source>,
        keeps_pipe: bool,
    ) -> Result<(), C::Error> {
        sources.retain(|source| self.needs_opening(source));
        while !sources.is_empty() && !self.must_restart {
            sources.retain(|source| !self.retry.left_out.contains_key(&source.path));
            sources = self.round(sources, keeps_pipe)?;
        }
        Ok(())
    }

    /// Settles a source that the stat cache answers for, and tells whether it is any other.
    fn needs_opening(&mut self, source: &Source) -> bool {
        let stat_cache = self.context.stat_cache;
        let is_unrelated = source.sibling_of().is_some() && self.knows_nothing;
        let role = stat_cache.unchanged(source).map(|cached| cached.role.clone());
        let Some(role) = role.or(is_unrelated.then_some(Role::Unrelated)) else { return true };
        trace!(path = ?source.path, "not opening a file that {}", if is_unrelated { "has no known source to continue" } else { "is unchanged" });
        if let Role::Other { reason, .. } = &role {
            self.warn_of_no_log(source, reason.clone());
        }
        self.continued.extend(role.source_id());
        self.settle(source, role, None);
        false
    }

    fn warn_of_no_log(&mut self, source: &Source, description: String) {
        if source.sibling_of().is_none() {
            let was_said = self.context.stat_cache.was_no_log(source);
            let is_named = source.origin == Origin::Named;
            self.summary.note_no_log(&source.path, description, is_named, was_said);
        }
    }

    /// Notes what a source is, once this attempt is done with it. It has a `plan` if it was opened.
    fn settle(&mut self, source: &Source, role: Role, plan: Option<&Plan>) {
        let stat_cache = self.context.stat_cache;
        match &role {
            _ if source.sibling_of().is_some() => {}
            Role::Other { .. } => self.summary.other_files += 1,
            _ => self.summary.logs += 1,
        }
        let is_pending = plan.is_some_and(|plan| plan.is_pending)
            && matches!(role, Role::Empty | Role::Known { .. });
        self.summary.pending += u64::from(is_pending);
        let Some(&stat) = source.stat() else { return };
        if let Some(before) = stat_cache.at(&source.path).filter(|_| source.is_anchor()) {
            let holds_it = before.role.source_id().map_or(before.stat.is_same_file(&stat), |id| {
                role.source_id() == Some(id) && stat.size >= before.stat.size
                    || plan.is_some_and(|plan| matches!(plan.identity, Identity::Edited { .. }))
            });
            self.replaced.extend((!holds_it).then(|| source.path.clone()));
        }
        let is_counted = matches!(role, Role::Empty | Role::Known { .. });
        if !is_counted && matches!(source.origin, Origin::Near(_)) {
            return;
        }
        let was_unchecked = || stat_cache.of_file(source).is_some_and(|cached| cached.is_unchecked);
        let anchor =
            source.sibling_of().filter(|_| is_counted).map(|anchor| stat_cache.absolute(anchor));
        let cached = CachedStat {
            is_pending,
            is_unchecked: plan.map_or_else(was_unchecked, |plan| plan.is_unchecked),
            rotated_from: anchor.map(|anchor| anchor.into_os_string().into_vec().into()),
            ..CachedStat::new(stat, role)
        };
        stat_cache.note(&mut self.positions.stat_updates, &source.path, cached);
    }

    /// Like [`settle`](Self::settle), for a source that was opened. `whole` is the id and the length of
    /// a known source that it holds all of.
    fn settle_opened(
        &mut self,
        source: &Source,
        plan: &Plan,
        role: Role,
        whole: Option<(u64, u64)>,
    ) {
        self.continued.extend(whole.map(|(id, _)| id));
        if let Kind::LivePipe(batch) = &source.kind
            && let Some((spool, committed)) = batch.settle(whole)
        {
            self.context.stat_cache.note_spool(&mut self.positions.stat_updates, spool, committed);
        }
        self.settle(source, role, Some(plan));
    }

    fn refuse(&mut self, source: &Source, error: SourceError, reason: &str) {
        debug!(path = ?source.path, "refusing a source, as {reason}");
        self.retry
            .left_out
            .insert(source.path.clone(), Problem { is_waiting: false, reason: reason.into() });
        self.retry.anchors_left_open.extend(source.sibling_of().map(PathBuf::from));
        self.retry.summary.failures.push(error);
    }

    /// Reads the sources that cannot be copies of each other, and returns the others.
    fn round(&mut self, sources: Vec<Source>, keeps_pipe: bool) -> Result<Vec<Source>, C::Error> {
        let Context { store, stat_cache, options, scratch, .. } = *self.context;
        let plans =
            Planner { store, stat_cache, catalog: self.catalog()?, options }.plan_all(&sources)?;
        let (mut contenders, mut waiting) = (Vec::new(), Vec::new());
        for (mut source, plan) in sources.into_iter().zip(plans) {
            let taken = plan.and_then(|mut plan| {
                if let Some(archive) = plan.archive_to_open(&source) {
                    debug!(path = ?source.path, "opening an archive");
                    waiting.extend(archive::members(&source, archive, &options.temp_dir, scratch)?);
                    self.archives.push(source.clone());
                    return Ok(None);
                }
                if let Some(&start) = self.retry.open_records.get(&source.path) {
                    (plan.end, plan.is_pending) = (Some(start), true);
                    if let Kind::LivePipe(batch) = &mut source.kind {
                        batch.end = start;
                    }
                }
                Ok(self.has_new_lines(&source, &mut plan).then_some(plan))
            });
            match taken {
                Ok(plan) => contenders.extend(plan.map(|plan| (source, plan))),
                Err(error) => {
                    let is_wanted = self.is_covered(&source);
                    self.must_restart |= self.retry.note(&source, error, is_wanted);
                }
            }
        }

        let chosen = self.choose(&contenders);
        let (mut tasks, mut next_id) = (Vec::new(), self.positions.catalog.next_id());
        for ((source, plan), is_chosen) in contenders.into_iter().zip(chosen) {
            if !is_chosen {
                waiting.push(source);
            } else if let Identity::Continues { id, .. } = plan.identity {
                debug!(path = ?source.path, known_as = ?plan.known.last_path(), id, "reading on in a known source");
                tasks.push(Task { known: plan.known.clone(), source, plan, id });
            } else {
                let starts_as =
                    plan.identity.known_id().map(|_| field::debug(plan.known.last_path()));
                debug!(path = ?source.path, id = next_id, starts_as, "reading a new source");
                let first_path = source.path.as_os_str().as_bytes().to_vec();
                let known = KnownSource { first_path, ..KnownSource::default() };
                tasks.push(Task { source, plan, id: next_id, known });
                next_id += 1;
            }
        }
        if !tasks.is_empty() && !self.must_restart {
            self.read(&tasks, keeps_pipe)?;
        }
        Ok(waiting)
    }

    /// Which of the contenders are read in this round. A file that was read before goes first. Then the
    /// compressed and the long, since a short plain copy may be cut within a line.
    fn choose(&self, contenders: &[(Source, Plan)]) -> Vec<bool> {
        let mut order = Vec::from_iter(0..contenders.len());
        order.sort_by_cached_key(|at| {
            let (source, plan) = &contenders[*at];
            (
                self.context.stat_cache.of_file(source).is_none(),
                plan.probe.can_grow,
                Reverse(source.size()),
            )
        });
        let (mut prefixes, mut continued_by) = (PrefixIndex::default(), HashMap::new());
        let mut chosen = vec![false; order.len()];
        for at in order {
            let (source, plan) = &contenders[at];
            let prefix_hashes = plan.probe.opening.prefix_hashes();
            let first_to_continue = match plan.identity {
                Identity::Continues { id, .. } => Some(*continued_by.entry(id).or_insert(at)),
                _ => None,
            };
            let rival = first_to_continue
                .filter(|first| *first != at)
                .or_else(|| prefixes.candidates(prefix_hashes).next().map(|other| other as usize));
            if let Some(rival) = rival {
                debug!(path = ?source.path, after = ?contenders[rival].0.path, "putting off a possible copy");
            }
            chosen[at] = rival.is_none();
            prefixes.insert(prefix_hashes, at as u64);
        }
        chosen
    }

    /// Passes the tasks' new lines to the consumers, and finds out whether the attempt can keep them.
    fn read(&mut self, tasks: &[Task], keeps_pipe: bool) -> Result<(), C::Error> {
        let context = self.context;
        self.consumers.resize_with(context.options.threads.get(), self.new_consumer);
        let Some(outcomes) =
            context.read(tasks, keeps_pipe, &self.retry.read_in_order, &mut self.consumers)?
        else {
            self.must_restart = true;
            return Ok(());
        };
        for (task, outcome) in tasks.iter().zip(outcomes) {
            let Task { source, plan, id, .. } = task;
            let may_go_on = match &source.kind {
                Kind::LivePipe(batch) => !batch.is_last,
                _ => plan.probe.can_grow && source.is_recent(),
            };
            match outcome.failure.map_or_else(|| advance::check_not_replaced(task), Err) {
                Ok(())
                    if advance::guessed_wrong(&outcome.chunks)
                        && source.stat().is_some()
                        && self.retry.read_in_order.insert(source.path.clone()) =>
                {
                    debug!(path = ?source.path, "the header changes or records span lines, so the file is read in order");
                    self.must_restart = true;
                }
                Ok(())
                    if may_go_on
                        && let Some(start) =
                            outcome.chunks.iter().find_map(|chunk| chunk.stats.open_record_at) =>
                {
                    debug!(path = ?source.path, "the last record is not whole yet");
                    self.retry.open_records.insert(source.path.clone(), start);
                    self.must_restart = true;
                }
                Ok(()) => match context.advance(
                    task,
                    &outcome.chunks,
                    &mut self.positions,
                    &mut self.summary,
                )? {
                    0 => self.settle_opened(source, plan, Role::Empty, None),
                    reached => self.settle_opened(
                        source,
                        plan,
                        Role::Known { source: *id, reached },
                        Some((*id, reached)),
                    ),
                },
                Err(error) => {
                    self.must_restart |= self.retry.note(source, error, true) || outcome.contributed
                }
            }
        }
        Ok(())
    }
}
