//! Passes the new lines of some sources to the consumers, and moves each source past them.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use access_log::{Joiner, Parser};
use sessionize_core::state::StateStore;
use sessionize_core::time::Span;

use crate::catalog::{Catalog, Doubt, KnownSource, Positions};
use crate::chunk::{self, Chunker, LaterHeaders, ParsedChunk, SourceOutcome};
use crate::discover::Sources;
use crate::error::{Error, ReadSummary, Warning};
use crate::fingerprint::{self, Fingerprint, OPENING_BYTES, Opening};
use crate::identify::{Identity, Plan};
use crate::lines::{LineConsumer, OpenLine, SourceLabel};
use crate::options::{Options, Progress};
use crate::scratch::Scratch;
use crate::source::{Content, Source};
use crate::stat_cache::StatCache;
use crate::stream;

/// What all attempts of a read share.
pub(crate) struct Context<'a, S> {
    pub store: &'a S,
    pub named: &'a Sources,
    pub options: &'a Options,
    pub progress: &'a Arc<dyn Progress>,
    pub stat_cache: &'a StatCache,
    pub scratch: &'a Arc<Scratch>,
    /// The files whose [`Doubt`] has proved true.
    pub overruled: &'a HashMap<PathBuf, Doubt>,
}

/// A source with new lines, and what was known of it before.
pub(crate) struct Task {
    pub source: Source,
    pub plan: Plan,
    pub id: u64,
    pub known: KnownSource,
}

impl<S: StateStore> Context<'_, S> {
    /// Reads the tasks. It returns nothing if the process is about to end, and files are abandoned.
    pub(crate) fn read<C: LineConsumer<Error: From<Error>>>(
        &self,
        tasks: &[Task],
        keeps_pipe: bool,
        read_in_order: &HashSet<PathBuf>,
        consumers: &mut [C],
    ) -> Result<Option<Vec<SourceOutcome>>, C::Error> {
        let Self { named, options, progress, .. } = *self;
        let bytes = |task: &Task| {
            let end = task.plan.end.filter(|_| task.plan.probe.is_plain);
            end.map_or(task.source.size(), |end| end - task.known.position)
        };
        progress.add_total(tasks.iter().map(bytes).sum());

        let temp_dir = keeps_pipe.then_some(options.temp_dir.as_path());
        let open = |at: usize| {
            let Task { source, plan, known, .. } = &tasks[at];
            let line = if known.ends_mid_line { OpenLine::rest_at } else { OpenLine::at };
            let content = Content::open(source, temp_dir, Some(progress))?;
            // A pipe cannot be read again, should a guess prove wrong.
            let joiner = Joiner::after_requests(&known.recent_requests);
            let later = if source.stat().is_none()
                || read_in_order.contains(&source.path)
                || joiner.depends_on_order()
            {
                LaterHeaders::Scanned(Box::new((Parser::with_config(&options.config), joiner)))
            } else {
                LaterHeaders::Guessed(plan.header.clone())
            };
            let header = options.config.header_from_bytes(&known.header);
            Chunker::resume(content, line(known.position), plan.end, header, later)
        };
        let labels = Vec::from_iter(tasks.iter().map(|Task { id, plan, .. }| SourceLabel {
            id: *id,
            title_end: plan.probe.title_end,
            counted_until: match plan.identity {
                Identity::Begins { checked, .. } | Identity::Edited { checked, .. } => checked,
                _ => 0,
            },
            day_first: plan.day_first,
        }));
        let has_files = tasks.iter().any(|task| task.source.stat().is_some());
        let is_abandoned = || has_files && named.skips_files();
        let outcomes =
            chunk::read_all(&labels, open, is_abandoned, consumers, options, &**progress)?;
        Ok(Some(outcomes).filter(|_| !is_abandoned()))
    }

    /// Moves a source's position and fingerprint past the lines that were read, and returns that position.
    pub(crate) fn advance(
        &self,
        Task { source, plan, id, known }: &Task,
        chunks: &[ParsedChunk],
        positions: &mut Positions,
        summary: &mut ReadSummary,
    ) -> Result<u64, Error> {
        let (mut known, mut cells) = (known.clone(), Vec::new());
        if known.position > 0 {
            cells = positions.catalog.fingerprint(self.store, *id)?.cells;
            // An unfinished cell has been hashed again, with its new bytes.
            cells.pop_if(|_| fingerprint::cell_at(known.position).start < known.position);
        }
        if known.ends_mid_line && chunks.first().is_some_and(|chunk| chunk.stats.ignored_text) {
            summary
                .warnings
                .push(Warning::LineGrew { path: source.path.clone(), line: known.lines });
        }
        let open_line_at = chunks.iter().find_map(|chunk| chunk.stats.open_line_at);
        known.ends_mid_line = open_line_at.is_some();
        for chunk in chunks {
            positions.chunks.entry(*id).or_default().push((chunk.start, known.lines));
            (known.position, known.lines) = (chunk.end, known.lines + chunk.stats.lines);
            cells.extend(&chunk.cells);
            if !chunk.stats.recent_requests.is_empty() {
                known.recent_requests.clone_from(&chunk.stats.recent_requests);
            }
        }
        if known.position == 0 {
            return Ok(0);
        }
        known.header = chunks.last().map_or(known.header, |chunk| chunk.headers.1.to_bytes());
        let span =
            chunks.iter().filter_map(|chunk| chunk.span).chain(known.span()).reduce(Span::cover);
        known.span = span.map(|span| (span.start().micros(), span.end().micros()));
        let path =
            source.stat().map_or(source.path.clone(), |_| self.stat_cache.absolute(&source.path));
        known.last_path = path.into_os_string().into_vec();
        known.day_first = plan.day_first;
        if known.format.is_empty() {
            known.format.clone_from(&plan.probe.format);
        }
        if let Identity::Begins { id: known_id, .. } | Identity::Edited { id: known_id, .. } =
            plan.identity
        {
            let may_be_edited = matches!(plan.identity, Identity::Edited { .. });
            if may_be_edited {
                known.replaces = [&plan.known.replaces[..], &[known_id]].concat();
            }
            let (path, known_span) = (source.path.clone(), plan.known.span());
            positions.doubts.push(Doubt {
                path,
                id: *id,
                known_id,
                known_span,
                may_be_edited,
                starts_alike: true,
                open_line_at,
            });
        } else if plan.identity == Identity::New {
            positions.doubts.extend(self.doubt_of_new(source, *id, &known, &positions.catalog)?);
        }
        let position = known.position;
        positions.catalog.advance(
            *id,
            known,
            Fingerprint { cells, opening: plan.probe.opening.clone() },
        );
        Ok(position)
    }

    /// Suspects a new source of being the one whose place it has, if it starts at the same time.
    fn doubt_of_new(
        &self,
        source: &Source,
        id: u64,
        new: &KnownSource,
        catalog: &Catalog,
    ) -> Result<Option<Doubt>, Error> {
        let rotated = source.sibling_of().and_then(|anchor| self.stat_cache.at(anchor));
        let here = self.stat_cache.known_here(source).map(|(id, _)| id);
        let start = |known: &KnownSource| known.span().map(|span| span.start());
        for known_id in here.chain(rotated.and_then(|cached| cached.role.source_id())) {
            let old = catalog.source(self.store, known_id)?;
            if self.options.comparable_from.is_some_and(|least| known_id >= least)
                && new.lines >= old.lines
                && start(new).is_some_and(|time| start(&old) == Some(time))
            {
                return Ok(Some(Doubt {
                    path: source.path.clone(),
                    id,
                    known_id,
                    known_span: old.span(),
                    may_be_edited: true,
                    starts_alike: false,
                    open_line_at: None,
                }));
            }
        }
        Ok(None)
    }
}

/// Whether a chunk was parsed under another header than the one before it left in force, or began amid a record.
pub(crate) fn guessed_wrong(chunks: &[ParsedChunk]) -> bool {
    chunks
        .array_windows()
        .any(|[earlier, later]| earlier.headers.1 != later.headers.0 || earlier.stats.is_unfinished)
}

/// A plain file that was truncated and refilled while it was read no longer starts as it did.
pub(crate) fn check_not_replaced(task: &Task) -> io::Result<()> {
    if !task.plan.probe.is_plain {
        return Ok(());
    }
    let (file, mut start) = (Content::open(&task.source, None, None)?.into_plain()?, Vec::new());
    file.take(task.source.size().min(OPENING_BYTES as u64)).read_to_end(&mut start)?;
    if Opening::of(&start) == task.plan.probe.opening { Ok(()) } else { Err(stream::moved()) }
}
