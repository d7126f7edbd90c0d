//! Tells by content how a source stands to the known ones, and so what is new in it.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use access_log::{Header, Parser};
use sessionize_core::parallel;
use sessionize_core::state::StateStore;

use crate::catalog::{Catalog, KnownSource};
use crate::error::Error;
use crate::fingerprint::{self, FIRST_CELL_BYTES, Fingerprint, MOST_CELL_BYTES, Opening};
use crate::options::Options;
use crate::probe::{self, Probe, Tail};
use crate::source::{Content, Kind, Source};
use crate::stat_cache::{CachedStat, Role, StatCache};
use crate::stream;

/// Plans sources against the known ones. Many threads may share it.
pub(crate) struct Planner<'a, S> {
    pub store: &'a S,
    pub stat_cache: &'a StatCache,
    pub catalog: &'a Catalog,
    pub options: &'a Options,
}

/// What there is to read in one source.
pub(crate) struct Plan {
    pub probe: Probe,
    pub identity: Identity,
    /// The header that most likely governs the new lines.
    pub header: Header,
    /// For a file that may grow: how far to read.
    pub end: Option<u64>,
    pub is_pending: bool,
}

impl<S: StateStore> Planner<'_, S> {
    /// Plans the sources in parallel, and returns the plans in their order.
    pub(crate) fn plan_all(&self, sources: &[Source]) -> Result<Vec<io::Result<Plan>>, Error> {
        let new_parser = |_| Parser::with_config(&self.options.config);
        let mut parsers = Vec::from_iter((0..self.options.threads.get()).map(new_parser));
        parallel::map(&mut parsers, sources.iter().collect(), |parser, source| {
            self.plan(source, parser)
        })
    }

    /// The outer error is the state's, and ends the run; the inner one only ends this source.
    fn plan(&self, source: &Source, parser: &mut Parser) -> Result<io::Result<Plan>, Error> {
        if let Kind::LivePipe(batch) = &source.kind
            && let Some((id, _)) = batch.checkpoint()
        {
            return self.plan_from_checkpoint(source, id, parser);
        }
        let probe =
            match self.open(source).and_then(|content| probe::probe(source, content, parser)) {
                Ok(probe) => probe,
                Err(error) => return Ok(Err(error)),
            };
        let candidates = self.candidates(source, &probe)?;
        Ok(self.decide(source, probe, &candidates, parser))
    }

    /// Plans a live pipe whose start is gone, having been counted as that of source `id`.
    fn plan_from_checkpoint(
        &self,
        source: &Source,
        id: u64,
        parser: &mut Parser,
    ) -> Result<io::Result<Plan>, Error> {
        let fingerprint = self.catalog.fingerprint(self.store, self.options.spaces, id)?;
        let probe = Probe {
            opening: fingerprint.opening.clone(),
            is_plain: false,
            can_grow: false,
            header: Header::default(),
            title_end: 0,
            is_log: true,
            not_a_log: None,
        };
        let known = &self.catalog.sources()[&id];
        let candidate = Candidate { id, known, fingerprint, reached_here: 0, grew_in_place: false };
        Ok(self.decide(source, probe, &[candidate], parser))
    }

    fn open(&self, source: &Source) -> io::Result<Content> {
        Content::open(source, Some(&self.options.temp_dir), None)
    }

    fn candidates(&self, source: &Source, probe: &Probe) -> Result<Vec<Candidate<'_>>, Error> {
        let has_grown = |cached: &&CachedStat| {
            source
                .stat()
                .is_some_and(|now| now.size > cached.stat.size || now.is_unchanged(&cached.stat))
        };
        let grown = self.stat_cache.of_file(source).filter(has_grown).map(|cached| &cached.role);

        let mut ids = Vec::from_iter(self.catalog.candidates(probe.opening.prefix_hashes()));
        ids.extend(self.stat_cache.known_here(source).map(|(id, _)| id));
        ids.sort_unstable();
        ids.dedup();
        let known = ids.into_iter().filter_map(|id| Some((id, self.catalog.sources().get(&id)?)));
        let candidates = known.map(|(id, known)| {
            let position = known.position;
            Ok(Candidate {
                id,
                known,
                fingerprint: self.catalog.fingerprint(self.store, self.options.spaces, id)?,
                reached_here: self.stat_cache.reached(source, id),
                grew_in_place: grown == Some(&Role::Known { source: id, reached: position })
                    && source.size() >= position,
            })
        });
        candidates.collect()
    }

    fn decide(
        &self,
        source: &Source,
        probe: Probe,
        candidates: &[Candidate<'_>],
        parser: &mut Parser,
    ) -> io::Result<Plan> {
        let identity = match candidates {
            [] => Identity::New,
            _ => identify(self.open(source)?, &probe.opening, candidates)?,
        };
        let nothing = KnownSource::default();
        let counted = match identity {
            Identity::New if probe.not_a_log.is_none() => Some(&nothing),
            Identity::Continues { id, has_more: true } => self.catalog.sources().get(&id),
            _ => None,
        };
        let header = match counted {
            Some(known) if known.position > 0 => {
                self.options.config.header_from_bytes(&known.header)
            }
            _ => probe.header.clone(),
        };
        let mut plan = Plan { identity, end: None, is_pending: false, header, probe };
        if let Some(counted) = counted.filter(|_| plan.probe.can_grow) {
            parser.set_header(plan.header.clone());
            let tail = Tail::of(self.open(source)?, source.size())?;
            let (end, is_pending) = tail.end_of_lines(counted, source.is_recent(), parser);
            (plan.end, plan.is_pending) = (Some(end), is_pending);
        }
        if let Kind::LivePipe(batch) = &source.kind {
            plan.end = Some(batch.end);
        }
        Ok(plan)
    }
}

/// A known source that the content may be.
struct Candidate<'a> {
    id: u64,
    known: &'a KnownSource,
    fingerprint: Fingerprint,
    /// How much of it was seen at this source's path, if any.
    reached_here: u64,
    /// Whether this is the very file that it was read from, and has not shrunk or been rewritten.
    grew_in_place: bool,
}

/// How a source stands to the known ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Identity {
    New,
    /// It has all that was counted of a known source.
    Continues {
        id: u64,
        has_more: bool,
    },
    /// It ends before the position that a known source has reached.
    Begins {
        id: u64,
        length: u64,
    },
    /// It starts as the source known at its path did, and then differs.
    Edited {
        id: u64,
    },
}

/// How content compares with one candidate.
#[derive(Clone, Copy)]
enum Match {
    Whole,
    Shorter,
    Edited,
    Unlike,
}

fn identify(
    content: Content,
    opening: &Opening,
    candidates: &[Candidate<'_>],
) -> io::Result<Identity> {
    if let Content::Plain(file) = &content {
        for candidate in candidates.iter().filter(|candidate| candidate.grew_in_place) {
            if has_both_ends(file, candidate)? {
                return Ok(Identity::Continues { id: candidate.id, has_more: true });
            }
        }
    }
    let start = match &content {
        Content::LivePipe(batch) => batch.checkpoint().map_or(0, |(_, start)| start),
        _ => 0,
    };
    let (matches, length) = compare(content.into_stream(), start, opening, candidates)?;
    let verdicts =
        candidates.iter().zip(matches).map(|(Candidate { id, known, .. }, found)| match found {
            Match::Whole => (
                (3, known.position),
                Identity::Continues { id: *id, has_more: length > known.position },
            ),
            Match::Shorter => ((2, 0), Identity::Begins { id: *id, length }),
            Match::Edited => ((1, 0), Identity::Edited { id: *id }),
            Match::Unlike => ((0, 0), Identity::New),
        });
    Ok(verdicts.max_by_key(|(weight, _)| *weight).map_or(Identity::New, |(_, identity)| identity))
}

/// Checks the first cell and the last two, which spares reading a large log again for each append.
fn has_both_ends(file: &File, candidate: &Candidate<'_>) -> io::Result<bool> {
    let (position, cells) = (candidate.known.position, &candidate.fingerprint.cells);
    let last = position.saturating_sub(1);
    let before_last = fingerprint::cell_at(last).start.saturating_sub(1);
    let indexes = [0, cells.len().saturating_sub(2), cells.len().saturating_sub(1)];
    for (offset, index) in [0, before_last, last].into_iter().zip(indexes) {
        if Some(&fingerprint::hash(&read_cell(file, offset, position)?)) != cells.get(index) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn read_cell(file: &File, offset: u64, position: u64) -> io::Result<Vec<u8>> {
    let cell = fingerprint::cell_at(offset);
    let mut bytes = vec![0; (cell.end.min(position) - cell.start) as usize];
    file.read_exact_at(&mut bytes, cell.start).map_err(stream::shrank)?;
    Ok(bytes)
}

/// Reads until every candidate is decided. The length is the content's own if that ended, and else
/// beyond the position of every candidate that it has whole. The stream begins at the cell `start`.
fn compare(
    mut stream: impl Read,
    start: u64,
    opening: &Opening,
    candidates: &[Candidate<'_>],
) -> io::Result<(Vec<Match>, u64)> {
    let mut decided: Vec<Option<Match>> = vec![None; candidates.len()];
    let (mut buffer, mut offset) = (vec![0; MOST_CELL_BYTES as usize], start);
    let mut starts_blank = false;
    for index in fingerprint::cells_before(start).. {
        if decided.iter().all(Option::is_some) {
            break;
        }
        let cell = fingerprint::cell_at(offset);
        let filled = stream::fill(&mut stream, &mut buffer[..(cell.end - offset) as usize])?;
        let bytes = &buffer[..filled];
        // A log that is truncated under its server restarts with NULs, the same each time.
        starts_blank |= index == 0 && access_log::trim(bytes).is_empty();
        for (candidate, decision) in
            candidates.iter().zip(&mut decided).filter(|(_, d)| d.is_none())
        {
            let end = cell.end.min(candidate.known.position);
            let expected = candidate.fingerprint.cells.get(index).copied();
            let is_edit =
                offset >= FIRST_CELL_BYTES && end <= candidate.reached_here && !starts_blank;
            let differs = if is_edit { Match::Edited } else { Match::Unlike };
            *decision = match bytes.get(..(end - offset) as usize) {
                Some(bytes) if Some(fingerprint::hash(bytes)) != expected => Some(differs),
                Some(_) => (end == candidate.known.position).then_some(Match::Whole),
                None if opening.contradicts(&candidate.fingerprint.opening) => Some(differs),
                None if original_differs(candidate.known, offset, expected, bytes) => Some(differs),
                None => Some(Match::Shorter),
            };
        }
        offset += filled as u64;
    }
    offset += stream::fill(&mut stream, &mut buffer[..1])? as u64;
    Ok((decided.into_iter().flatten().collect(), offset))
}

/// Whether the known source's own file, if it is still there, differs from `start_of_cell`. A hash
/// cannot tell that, since it covers the whole cell.
fn original_differs(
    known: &KnownSource,
    offset: u64,
    expected: Option<u64>,
    start_of_cell: &[u8],
) -> bool {
    let path = Some(known.last_path()).filter(|path| path.is_file());
    let cell =
        path.and_then(|path| read_cell(&File::open(path).ok()?, offset, known.position).ok());
    cell.is_some_and(|cell| {
        Some(fingerprint::hash(&cell)) == expected && !cell.starts_with(start_of_cell)
    })
}
