//! Tells by content how a source stands to the known ones, and so what is new in it.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use access_log::{Header, Parser};
use sessionize_core::parallel;
use sessionize_core::state::StateStore;

use crate::catalog::{Catalog, KnownSource};
use crate::error::Error;
use crate::fingerprint::{
    self, FIRST_CELL_BYTES, Fingerprint, MOST_CELL_BYTES, OPENING_BYTES, Opening,
};
use crate::options::Options;
use crate::probe::{self, NotALog, Probe, Tail};
use crate::source::{Content, DAY, Kind, Origin, Source};
use crate::stat_cache::{CachedStat, Role, StatCache};
use crate::stream::{self, Archive};

/// How many objects are fetched at once.
const REMOTE_READERS: usize = 16;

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
    /// The source that the identity names.
    pub known: KnownSource,
    /// Whether only the two ends of what was counted have been compared.
    pub is_unchecked: bool,
    /// Whether its dates start with the day, if a line has settled that.
    pub day_first: Option<bool>,
    /// Whether it has dates that cannot be read until that is settled.
    pub is_date_order_open: bool,
    /// The header that most likely governs the new lines.
    pub header: Header,
    /// For a file that may grow: how far to read.
    pub end: Option<u64>,
    pub is_pending: bool,
}

impl Plan {
    /// Archives do not nest, and one that only lies beside a named file is not opened.
    pub(crate) fn archive_to_open(&self, source: &Source) -> Option<Archive> {
        let is_given = matches!(source.origin, Origin::Named | Origin::Link | Origin::Found)
            && !matches!(source.kind, Kind::LivePipe(_));
        self.probe.archive.filter(|archive| is_given && archive.can_be_opened())
    }
}

impl<S: StateStore> Planner<'_, S> {
    /// Plans the sources in parallel, and returns the plans in their order.
    pub(crate) fn plan_all(&self, sources: &[Source]) -> Result<Vec<io::Result<Plan>>, Error> {
        let new_parser = |_| Parser::with_config(&self.options.config);
        let is_remote =
            |source: &Source| matches!(&source.kind, Kind::Blob(_, blob) if blob.is_remote());
        let least = if sources.iter().any(is_remote) { REMOTE_READERS } else { 1 };
        let mut parsers =
            Vec::from_iter((0..self.options.threads.get().max(least)).map(new_parser));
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
        let probe = match self.probe(source, parser) {
            Ok(probe) => probe,
            Err(error) => return Ok(Err(error)),
        };
        let candidates = self.candidates(source, &probe)?;
        Ok(self.decide(source, probe, &candidates, parser))
    }

    fn probe(&self, source: &Source, parser: &mut Parser) -> io::Result<Probe> {
        if let Some((checked, reason)) = self.stat_cache.grown_other(source)
            && let Content::Plain(file) = self.open(source)?
            && probe::is_still_no_log(file, checked, source.size(), parser)?
        {
            let not_a_log = Some(NotALog { reason: reason.to_owned(), first_line: None });
            return Ok(Probe { not_a_log, ..Probe::default() });
        }
        probe::probe(source, self.open(source)?, parser)
    }

    /// Plans a live pipe whose start is gone, having been counted as that of source `id`.
    fn plan_from_checkpoint(
        &self,
        source: &Source,
        id: u64,
        parser: &mut Parser,
    ) -> Result<io::Result<Plan>, Error> {
        let fingerprint = self.catalog.fingerprint(self.store, id)?;
        let probe =
            Probe { opening: fingerprint.opening.clone(), is_log: true, ..Probe::default() };
        let known = self.catalog.source(self.store, id)?;
        let candidate = Candidate {
            id,
            known,
            fingerprint,
            reached_here: 0,
            grew_in_place: false,
            has_moved: false,
        };
        Ok(self.decide(source, probe, &[candidate], parser))
    }

    fn open(&self, source: &Source) -> io::Result<Content> {
        Content::open(source, Some(&self.options.temp_dir), None)
    }

    fn candidates(&self, source: &Source, probe: &Probe) -> Result<Vec<Candidate>, Error> {
        if probe.opening == Opening::default() || probe.archive.is_some() {
            return Ok(Vec::new());
        }
        let has_grown = |cached: &&CachedStat| {
            source
                .stat()
                .is_some_and(|now| now.size > cached.stat.size || now.is_unchanged(&cached.stat))
        };
        // A file that has been renamed is checked in full.
        let here = self.stat_cache.in_place(source);
        let grown = here.filter(has_grown).map(|cached| &cached.role);

        let mut ids = Vec::from_iter(self.catalog.candidates(probe.opening.prefix_hashes()));
        ids.extend(self.stat_cache.known_here(source).map(|(id, _)| id));
        ids.sort_unstable();
        ids.dedup();
        let candidates = ids.into_iter().map(|id| {
            let known = self.catalog.source(self.store, id)?;
            let position = known.position;
            Ok(Candidate {
                id,
                has_moved: self.stat_cache.has_left(known.last_path()),
                known,
                fingerprint: self.catalog.fingerprint(self.store, id)?,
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
        candidates: &[Candidate],
        parser: &mut Parser,
    ) -> io::Result<Plan> {
        let (identity, is_unchecked) = match candidates {
            [] => (Identity::New, false),
            _ => identify(self.open(source)?, &probe.opening, candidates)?,
        };
        let named = candidates.iter().find(|candidate| Some(candidate.id) == identity.known_id());
        let known = named.map(|candidate| candidate.known.clone()).unwrap_or_default();
        let nothing = KnownSource::default();
        let counted = match identity {
            Identity::Continues { has_more, .. } => Some(&known).filter(|_| has_more),
            Identity::Begins { checked, length, .. } if checked == length => None,
            _ => Some(&nothing).filter(|_| probe.not_a_log.is_none()),
        };
        let header = match counted {
            Some(known) if known.position > 0 => {
                self.options.config.header_from_bytes(&known.header)
            }
            _ => probe.header.clone(),
        };
        let mut day_first = known.day_first;
        let mut is_date_order_open = false;
        if counted.is_some() && probe.has_open_date && day_first.is_none() {
            (day_first, is_date_order_open) =
                probe::find_day_first(self.open(source)?.into_stream(), parser)?;
        }
        parser.set_source_day_first(day_first);
        let (end, is_pending, known) = (None, false, known.clone());
        let mut plan = Plan {
            identity,
            known,
            is_unchecked,
            day_first,
            is_date_order_open,
            end,
            is_pending,
            header,
            probe,
        };
        if let Some(counted) = counted.filter(|_| plan.probe.can_grow) {
            parser.set_header(plan.header.clone());
            let tail = Tail::of(self.open(source)?, source.size())?;
            let is_rotated = source.sibling_of().is_some() || self.stat_cache.is_renamed(source);
            let may_go_on = !is_rotated && source.stat().is_some_and(|stat| stat.age() < DAY);
            let (end, is_pending) =
                tail.end_of_lines(counted, source.is_recent(), may_go_on, parser);
            (plan.end, plan.is_pending) = (Some(end), is_pending);
        }
        if let Kind::LivePipe(batch) = &source.kind {
            plan.end = Some(batch.end);
        }
        Ok(plan)
    }
}

/// A known source that the content may be.
struct Candidate {
    id: u64,
    known: KnownSource,
    fingerprint: Fingerprint,
    /// How much of it was seen at this source's path, if any.
    reached_here: u64,
    /// Whether this is the very file that it was read from, and has not shrunk or been rewritten.
    grew_in_place: bool,
    /// Whether the file that it was last read from has left its path.
    has_moved: bool,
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
    /// It ends before the position that a known source has reached, and is equal to it as far as
    /// `checked`. A hash covers a whole cell, so the last bytes may be beyond telling.
    Begins {
        id: u64,
        length: u64,
        checked: u64,
    },
    /// It is a known source as far as `checked`, and differs after that.
    Edited {
        id: u64,
        checked: u64,
    },
}

impl Identity {
    pub(crate) fn known_id(self) -> Option<u64> {
        match self {
            Self::New => None,
            Self::Continues { id, .. } | Self::Begins { id, .. } | Self::Edited { id, .. } => {
                Some(id)
            }
        }
    }
}

/// How content compares with one candidate, and up to where it is surely equal.
#[derive(Clone, Copy)]
enum Match {
    Whole,
    Shorter(u64),
    Edited(u64),
    Unlike,
}

/// It also returns whether only the two ends were compared.
fn identify(
    content: Content,
    opening: &Opening,
    candidates: &[Candidate],
) -> io::Result<(Identity, bool)> {
    if let Content::Plain(file) = &content {
        for candidate in candidates.iter().filter(|candidate| candidate.grew_in_place) {
            if has_both_ends(file, candidate)? {
                return Ok((Identity::Continues { id: candidate.id, has_more: true }, true));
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
            Match::Shorter(checked) => {
                ((2, checked), Identity::Begins { id: *id, length, checked })
            }
            Match::Edited(checked) => ((1, checked), Identity::Edited { id: *id, checked }),
            Match::Unlike => ((0, 0), Identity::New),
        });
    let best = verdicts.max_by_key(|(weight, _)| *weight);
    Ok((best.map_or(Identity::New, |(_, identity)| identity), false))
}

/// Checks the first cell and the last two, which spares reading a large log again for each append.
fn has_both_ends(file: &File, candidate: &Candidate) -> io::Result<bool> {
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
    candidates: &[Candidate],
) -> io::Result<(Vec<Match>, u64)> {
    let mut decided: Vec<Option<Match>> = vec![None; candidates.len()];
    let (mut buffer, mut offset) = (vec![0; MOST_CELL_BYTES as usize], start);
    let mut starts_blank = false;
    // Where each candidate first differed, while its later cells may still show it to be an edit.
    let mut differed_at = vec![None; candidates.len()];
    for index in fingerprint::cells_before(start).. {
        if decided.iter().all(Option::is_some) {
            break;
        }
        let cell = fingerprint::cell_at(offset);
        let filled = stream::fill(&mut stream, &mut buffer[..(cell.end - offset) as usize])?;
        let bytes = &buffer[..filled];
        // A log that is truncated under its server restarts with NULs, the same each time.
        starts_blank |= index == 0 && access_log::trim(bytes).is_empty();
        let open = candidates.iter().zip(&mut decided).zip(&mut differed_at);
        for ((candidate, decision), differed_at) in
            open.filter(|((_, decision), _)| decision.is_none())
        {
            let end = cell.end.min(candidate.known.position);
            let is_last = end == candidate.known.position;
            let expected = candidate.fingerprint.cells.get(index).copied();
            let is_equal = bytes
                .get(..(end - offset) as usize)
                .map(|bytes| Some(fingerprint::hash(bytes)) == expected);
            let starts_alike = offset >= FIRST_CELL_BYTES && !starts_blank;
            let is_edit = starts_alike && end <= candidate.reached_here;
            let differs = if is_edit { Match::Edited(offset) } else { Match::Unlike };
            *decision = match (is_equal, *differed_at) {
                (Some(true), Some(at)) => Some(Match::Edited(at)),
                (Some(false), Some(_)) if !is_last => None,
                (_, Some(_)) => Some(Match::Unlike),
                (Some(true), None) => is_last.then_some(Match::Whole),
                (Some(false), None)
                    if starts_alike && !is_edit && candidate.has_moved && !is_last =>
                {
                    *differed_at = Some(offset);
                    None
                }
                (Some(false), None) => Some(differs),
                (None, None) if opening.contradicts(&candidate.fingerprint.opening) => {
                    Some(differs)
                }
                (None, None) => {
                    let length = offset + filled as u64;
                    Some(match original_starts_with(&candidate.known, offset, expected, bytes) {
                        Some(false) => differs,
                        // The lines of an opening are hashed one by one.
                        None if length > OPENING_BYTES as u64 => Match::Shorter(offset),
                        _ => Match::Shorter(length),
                    })
                }
            };
        }
        offset += filled as u64;
    }
    offset += stream::fill(&mut stream, &mut buffer[..1])? as u64;
    Ok((decided.into_iter().flatten().collect(), offset))
}

/// Whether the known source's cell has `start_of_cell`, if its own file is still there to tell.
fn original_starts_with(
    known: &KnownSource,
    offset: u64,
    expected: Option<u64>,
    start_of_cell: &[u8],
) -> Option<bool> {
    let path = Some(known.last_path()).filter(|path| path.is_file());
    let cell =
        path.and_then(|path| read_cell(&File::open(path).ok()?, offset, known.position).ok());
    let cell = cell.filter(|cell| Some(fingerprint::hash(cell)) == expected)?;
    Some(cell.starts_with(start_of_cell))
}
