//! One try at reading the sources, in rounds.
//!
//! Two sources may be copies of each other, or continue the same known source. Only one of them is
//! read in a round. The others are matched again in the next round, against what that one added.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::Arc;

use access_log::{Header, Parser};
use sessionize_core::state::StateStore;
use sessionize_core::time::Span;
use tracing::{debug, field};

use crate::catalog::{Catalog, KnownSource, Positions};
use crate::chunk::{self, Chunker, LaterHeaders, ParsedChunk};
use crate::discover::Sources;
use crate::error::{Error, ReadSummary, SourceError, Warning};
use crate::fingerprint::{self, Fingerprint, OPENING_BYTES, Opening, PrefixIndex};
use crate::identify::{Identity, Plan, Planner};
use crate::lines::{LineConsumer, OpenLine, SourceLabel};
use crate::options::{Options, Progress};
use crate::retry::RetryState;
use crate::source::{Content, Kind, Source};
use crate::stat_cache::{Role, StatCache};
use crate::stream;

/// What all attempts of a read share.
pub(crate) struct Context<'a, S> {
    pub store: &'a S,
    pub named: &'a Sources,
    pub options: &'a Options,
    pub progress: &'a Arc<dyn Progress>,
    pub stat_cache: &'a StatCache,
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
    must_restart: bool,
}

/// A source with new lines, and what was known of it before.
struct Task {
    source: Source,
    plan: Plan,
    id: u64,
    known: KnownSource,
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
            must_restart: false,
        }
    }

    /// Reads the sources. Returns `None` if another attempt is needed.
    pub(crate) fn run(mut self, mut sources: Vec<Source>) -> Result<Option<Finished<C>>, C::Error> {
        if sources.iter().any(|source| self.context.stat_cache.unchanged_role(source).is_none()) {
            self.positions.catalog =
                Catalog::load(self.context.store, self.context.options.spaces)?;
        }
        sources.retain(|source| self.needs_opening(source));
        self.context.progress.restart();
        let (mut files, pipes): (Vec<_>, Vec<_>) =
            sources.into_iter().partition(|source| source.stat().is_some());
        while !files.is_empty() && !self.must_restart {
            files = self.round(files, true)?;
        }
        // Pipes come last: only what may have to be read again need be kept on disk.
        for (later, pipe) in (0..pipes.len()).rev().zip(pipes) {
            if !self.must_restart {
                self.round(vec![pipe], later > 0)?;
            }
        }
        // A sibling that waits will be wanted only while its log is still remembered as empty.
        for given in &self.retry.logs_with_siblings_left_out {
            self.context.stat_cache.keep_if_empty(&mut self.positions.stat_updates, given);
        }
        Ok((!self.must_restart).then_some((self.consumers, self.positions, self.summary)))
    }

    /// Settles a source that the stat cache answers for, and tells whether it is any other.
    fn needs_opening(&mut self, source: &Source) -> bool {
        let knows_nothing =
            self.context.stat_cache.is_empty() && self.positions.catalog.sources().is_empty();
        let is_unrelated = source.sibling_of.is_some() && knows_nothing;
        let role = self
            .context
            .stat_cache
            .unchanged_role(source)
            .or(is_unrelated.then_some(&Role::Unrelated));
        let Some(role) = role else { return true };
        debug!(path = ?source.path, sibling_of = source.sibling_of.as_deref().map(field::debug), known_as = self.known_as(role.source_id()), "not opening a file that {}", if is_unrelated { "has no known source to continue" } else { "is unchanged" });
        if let Role::Other { reason, .. } = role {
            self.warn_of_no_log(source, reason.clone());
        }
        self.settle(source, role.clone(), false);
        false
    }

    fn warn_of_no_log(&mut self, source: &Source, description: String) {
        let ReadSummary { reminders, warnings, .. } = &mut self.summary;
        let list = if self.context.stat_cache.was_no_log(source) { reminders } else { warnings };
        if source.sibling_of.is_none() {
            list.push(Warning::NotALog { path: source.path.clone(), description });
        }
    }

    /// Notes what a source is, once this attempt is done with it.
    fn settle(&mut self, source: &Source, role: Role, is_pending: bool) {
        match &role {
            _ if source.sibling_of.is_some() => {}
            Role::Other { .. } => self.summary.other_files += 1,
            _ => self.summary.logs += 1,
        }
        if let Kind::LivePipe(batch) = &source.kind {
            let is_whole = |id, reached| self.positions.catalog.sources()[&id].position == reached;
            let counted = batch.settle(match role {
                Role::Known { source: id, reached } if is_whole(id, reached) => Some((id, reached)),
                _ => None,
            });
            if let Some((spool, committed)) = counted {
                self.context.stat_cache.note_spool(
                    &mut self.positions.stat_updates,
                    spool,
                    committed,
                );
            }
        }
        self.summary.pending += u64::from(is_pending);
        self.context.stat_cache.note(&mut self.positions.stat_updates, source, role, is_pending);
    }

    /// The path by which a known source was last read, for the log of decisions.
    fn known_as(&self, id: Option<u64>) -> Option<field::DebugValue<&Path>> {
        Some(field::debug(self.positions.catalog.sources().get(&id?)?.last_path()))
    }

    /// Reads the sources that cannot be copies of each other, and returns the others.
    fn round(&mut self, sources: Vec<Source>, keep_pipe: bool) -> Result<Vec<Source>, C::Error> {
        let Context { store, stat_cache, options, .. } = *self.context;
        let planner = Planner { store, stat_cache, catalog: &self.positions.catalog, options };
        let plans = planner.plan_all(&sources)?;
        let mut contenders = Vec::new();
        for (source, plan) in sources.into_iter().zip(plans) {
            match plan {
                Ok(plan) if self.has_new_lines(&source, &plan) => contenders.push((source, plan)),
                Ok(_) => {}
                Err(error) => {
                    self.must_restart |=
                        self.retry.note(&source, error, source.sibling_of.is_none())
                }
            }
        }
        // A file that was read before goes first. Then the compressed and the long, since a short
        // plain copy may be cut within a line.
        let mut order = Vec::from_iter(0..contenders.len());
        order.sort_by_cached_key(|at| {
            let (source, plan) = &contenders[*at];
            (
                self.context.stat_cache.of_file(source).is_none(),
                plan.probe.can_grow,
                Reverse(source.size()),
            )
        });
        let mut prefixes = PrefixIndex::default();
        let mut continued_by = HashMap::new();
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
            match rival {
                Some(rival) => {
                    debug!(path = ?source.path, after = ?contenders[rival].0.path, "putting off a possible copy")
                }
                None => chosen[at] = true,
            }
            prefixes.insert(prefix_hashes, at as u64);
        }

        let (mut tasks, mut waiting) = (Vec::new(), Vec::new());
        let mut next_id = self.positions.catalog.next_id();
        for ((source, plan), is_chosen) in contenders.into_iter().zip(chosen) {
            if !is_chosen {
                waiting.push(source);
            } else if let Identity::Continues { id, .. } = plan.identity {
                debug!(path = ?source.path, known_as = self.known_as(Some(id)), id, "reading on in a known source");
                tasks.push(Task {
                    known: self.positions.catalog.sources()[&id].clone(),
                    source,
                    plan,
                    id,
                });
            } else {
                debug!(path = ?source.path, id = next_id, "reading a new source");
                let known = KnownSource {
                    first_path: source.path.as_os_str().as_bytes().to_vec(),
                    ..KnownSource::default()
                };
                tasks.push(Task { source, plan, id: next_id, known });
                next_id += 1;
            }
        }
        if !tasks.is_empty() && !self.must_restart {
            self.read(tasks, keep_pipe)?;
        }
        Ok(waiting)
    }

    /// Tells whether `source` has lines to read. If it has none, this notes what it is instead.
    fn has_new_lines(&mut self, source: &Source, plan: &Plan) -> bool {
        if let Kind::LivePipe(batch) = &source.kind
            && batch.checkpoint().is_some()
            && plan.identity == Identity::New
        {
            debug!(path = ?source.path, "another source has continued this pipe, whose rest is new");
            batch.branch_off();
            self.must_restart = true;
            return false;
        }
        let role = match plan.identity {
            Identity::Edited { id } => {
                debug!(path = ?source.path, known_as = self.known_as(Some(id)), "refusing an edited file");
                self.summary.has_waiting = true;
                self.summary.failures.push(SourceError::Edited { path: source.path.clone() });
                return false;
            }
            Identity::Begins { length: 0, .. } => Role::Empty,
            // Part of a first line may as well become a new log.
            Identity::Begins { .. }
                if !plan.probe.opening.has_whole_line() && source.is_recent() =>
            {
                debug!(path = ?source.path, "waiting for a whole first line");
                self.settle(source, Role::Empty, true);
                return false;
            }
            // So may a header alone, which a server writes at each rotation.
            Identity::Begins { .. } | Identity::Continues { has_more: false, .. }
                if plan.probe.opening.has_whole_line()
                    && !plan.probe.is_log
                    && plan.probe.not_a_log.is_none() =>
            {
                Role::Empty
            }
            Identity::Begins { id, length } => {
                self.summary.old_copies.push(source.path.clone());
                // Should it have been cut back and now grow differently, that is an edit.
                Role::Known {
                    source: id,
                    reached: length.max(self.context.stat_cache.reached(source, id)),
                }
            }
            Identity::Continues { id, has_more } => {
                let reached = self.positions.catalog.sources()[&id].position;
                if has_more && plan.end != Some(reached) {
                    return true;
                }
                Role::Known { source: id, reached }
            }
            Identity::New => match &plan.probe.not_a_log {
                Some(found) => {
                    self.warn_of_no_log(source, found.describe(source.is_named));
                    let formats_tag = self.context.options.formats_tag;
                    Role::Other { formats_tag, reason: found.reason.clone() }
                }
                None if !self.is_wanted(source, plan) => Role::Unrelated,
                None if plan.end == Some(0) => Role::Empty,
                // Comments alone make no log, and a known source's first line is saved.
                None if !source.is_named
                    && !plan.probe.is_log
                    && plan.header == Header::default() =>
                {
                    Role::Empty
                }
                None => return true,
            },
        };
        let is_pending = plan.is_pending && role != Role::Unrelated;
        let reason = match (&role, plan.identity) {
            (Role::Empty, _) => "has no line to count yet",
            (Role::Known { .. }, Identity::Begins { .. }) => "is an old copy",
            (Role::Known { .. }, _) => "has no new line",
            (Role::Other { .. }, _) => "is no access log",
            _ => "continues no known source",
        };
        debug!(path = ?source.path, sibling_of = source.sibling_of.as_deref().map(field::debug), known_as = self.known_as(role.source_id()), is_pending, "skipping a source that {reason}");
        self.settle(source, role, is_pending);
        false
    }

    /// A new source counts if it was given, or is the rotated form of one that was last seen empty.
    fn is_wanted(&mut self, source: &Source, plan: &Plan) -> bool {
        let (Some(given), Some(stat)) = (&source.sibling_of, source.stat()) else { return true };
        // The server may write on to a log that was still empty when it was renamed.
        if self.context.stat_cache.of_file(source).is_some_and(|seen| seen.role == Role::Empty) {
            return true;
        }
        let was_unrelated = self
            .context
            .stat_cache
            .of_file(source)
            .is_some_and(|seen| seen.role == Role::Unrelated);
        let Some(seen) = self
            .context
            .stat_cache
            .at(given)
            .filter(|seen| stat.modified >= seen.stat.modified && !was_unrelated)
        else {
            return false;
        };
        if seen.role != Role::Empty && plan.probe.is_log {
            self.summary.has_waiting = true;
            self.summary.warnings.push(Warning::UnrelatedSibling {
                path: source.path.clone(),
                named: given.clone(),
            });
        }
        seen.role == Role::Empty
    }

    /// Passes the tasks' new lines to the consumers, and finds out whether the attempt can keep them.
    fn read(&mut self, tasks: Vec<Task>, keep_pipe: bool) -> Result<(), C::Error> {
        let Context { named, options, progress, .. } = *self.context;
        self.consumers.resize_with(options.threads.get(), self.new_consumer);
        let bytes = |task: &Task| {
            task.plan
                .end
                .filter(|_| task.plan.probe.is_plain)
                .map_or(task.source.size(), |end| end - task.known.position)
        };
        progress.add_total(tasks.iter().map(bytes).sum());

        let temp_dir = keep_pipe.then_some(options.temp_dir.as_path());
        let read_in_order = &self.retry.read_in_order;
        let open = |at: usize| {
            let Task { source, plan, known, .. } = &tasks[at];
            let line = if known.ends_mid_line { OpenLine::rest_at } else { OpenLine::at };
            let content = Content::open(source, temp_dir, Some(progress))?;
            // A pipe cannot be read again, should a guess prove wrong.
            let later = if source.stat().is_none() || read_in_order.contains(&source.path) {
                LaterHeaders::Scanned(Box::new(Parser::with_config(&options.config)))
            } else {
                LaterHeaders::Guessed(plan.header.clone())
            };
            Chunker::resume(
                content,
                line(known.position),
                plan.end,
                options.config.header_from_bytes(&known.header),
                later,
            )
        };
        let labels = Vec::from_iter(
            tasks
                .iter()
                .map(|task| SourceLabel { id: task.id, title_end: task.plan.probe.title_end }),
        );
        let has_files = tasks.iter().any(|task| task.source.stat().is_some());
        let is_abandoned = || has_files && named.skips_files();
        let outcomes = chunk::read_all(
            &labels,
            open,
            is_abandoned,
            &mut self.consumers,
            options,
            &**progress,
        )?;
        if is_abandoned() {
            self.must_restart = true;
            return Ok(());
        }
        let span = self.consumers.iter_mut().filter_map(C::take_span).reduce(Span::cover);

        for (task, outcome) in tasks.into_iter().zip(outcomes) {
            match outcome.failure.map_or_else(|| check_not_replaced(&task), Err) {
                Ok(())
                    if guessed_wrong(&outcome.chunks)
                        && task.source.stat().is_some()
                        && self.retry.read_in_order.insert(task.source.path.clone()) =>
                {
                    debug!(path = ?task.source.path, "the header changes, so the file is read in order");
                    self.must_restart = true;
                }
                Ok(()) => self.advance(task, &outcome.chunks, span)?,
                Err(error) => {
                    self.must_restart |=
                        self.retry.note(&task.source, error, true) || outcome.contributed
                }
            }
        }
        Ok(())
    }

    /// Moves a source's position and fingerprint past the lines that were read.
    fn advance(
        &mut self,
        task: Task,
        chunks: &[ParsedChunk],
        span: Option<Span>,
    ) -> Result<(), Error> {
        let Task { source, plan, id, mut known } = task;
        let mut cells = Vec::new();
        if known.position > 0 {
            cells = self
                .positions
                .catalog
                .fingerprint(self.context.store, self.context.options.spaces, id)?
                .cells;
            // An unfinished cell has been hashed again, with its new bytes.
            cells.pop_if(|_| fingerprint::cell_at(known.position).start < known.position);
        }
        if known.ends_mid_line && chunks.first().is_some_and(|chunk| chunk.stats.ignored_text) {
            self.summary
                .warnings
                .push(Warning::LineGrew { path: source.path.clone(), line: known.lines });
        }
        known.ends_mid_line = chunks.iter().any(|chunk| chunk.stats.ends_mid_line);
        for chunk in chunks {
            self.positions.chunks.entry(id).or_default().push((chunk.start, known.lines));
            (known.position, known.lines) = (chunk.end, known.lines + chunk.stats.lines);
            cells.extend(&chunk.cells);
        }
        known.header = chunks.last().map_or(known.header, |chunk| chunk.headers.1.to_bytes());
        if known.position == 0 {
            self.settle(&source, Role::Empty, false);
            return Ok(());
        }
        let path = if source.stat().is_some() {
            self.context.stat_cache.absolute(&source.path)
        } else {
            source.path.clone()
        };
        known.last_path = path.into_os_string().into_vec();
        if let (None, Some(span)) = (source.stat(), span) {
            self.note_piped(id, &mut known, span);
        }
        let role = Role::Known { source: id, reached: known.position };
        self.positions.catalog.advance(
            id,
            known,
            Fingerprint { cells, opening: plan.probe.opening },
        );
        self.settle(&source, role, plan.is_pending);
        Ok(())
    }

    /// Files that were concatenated are not recognised, but their times give them away.
    fn note_piped(&mut self, id: u64, known: &mut KnownSource, span: Span) {
        let (first, last) = (span.start().micros(), span.end().micros());
        let others = self.positions.catalog.sources().iter().filter(|(other, _)| **other != id);
        if others
            .filter_map(|(_, other)| other.piped_times)
            .any(|(from, to)| from < last && first < to)
        {
            self.summary.warnings.push(Warning::PipedOverlap);
        }
        known.piped_times = Some(
            known.piped_times.map_or((first, last), |(from, to)| (from.min(first), to.max(last))),
        );
    }
}

/// Whether a chunk was parsed under another header than the one before it left in force.
fn guessed_wrong(chunks: &[ParsedChunk]) -> bool {
    chunks.array_windows().any(|[earlier, later]| earlier.headers.1 != later.headers.0)
}

/// A plain file that was truncated and refilled while it was read no longer starts as it did.
fn check_not_replaced(task: &Task) -> io::Result<()> {
    if !task.plan.probe.is_plain {
        return Ok(());
    }
    let (file, mut start) = (Content::open(&task.source, None, None)?.into_plain()?, Vec::new());
    file.take(task.source.size().min(OPENING_BYTES as u64)).read_to_end(&mut start)?;
    if Opening::of(&start) == task.plan.probe.opening { Ok(()) } else { Err(stream::moved()) }
}
