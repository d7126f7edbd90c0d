//! Turns lines into per-thread partial results, which merge in any order.

mod calendar;
mod counts;
mod fragments;
mod hints;
mod hit_parts;
mod known_agents;
mod partials;
mod periods;
mod recent;
mod screen;
mod stored_hits;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use access_log::{Event, Line, Parser, Reason};
use arrow_array::RecordBatch;
use log_source::{LineConsumer, Lines};
use sessionize_core::parallel;
use sessionize_core::time::{Span, Timestamp};
use sessionize_model::UrlClassifier;
use sessionize_model::tables::hits::{Row, StoredHits};
use sessionize_model::tables::rejects::Reject;
use smallvec::SmallVec;
use table_sink::Intake;

pub(crate) use self::calendar::{Calendar, DAY_MICROS};
pub use self::counts::LineCounts;
use self::fragments::{Hashes, OpenFragments};
pub(crate) use self::fragments::{SAMPLE_EVERY, parse_fragment};
pub use self::hints::Hint;
pub(crate) use self::hints::Sample;
use self::hit_parts::HitParts;
pub(crate) use self::hit_parts::PART_ROWS;
use self::partials::cover;
pub(crate) use self::partials::{Continued, FoldSummary, Partials};
use self::periods::OpenPeriods;
pub(crate) use self::periods::{PeriodRecords, parse_period_key};
use self::screen::{Anonymised, Screen};
use self::stored_hits::{BATCH, ClientFacts};
pub(crate) use self::stored_hits::{Restatement, hash_of_stored};
use crate::error::{Error, Result};
use crate::repeats::{HitHashes, Marks, Skips};
use crate::settings::{Resources, Rules};
use crate::shuffle::{self, ShuffleWriter};
use crate::state::Head;
use sessionize_core::memory::prefetch;

/// Folds the lines that one thread reads.
pub struct LineFolder {
    parser: Parser,
    fold: FoldState,
}

/// What a thread keeps of its parsed lines. It stands apart from the parser, whose events it takes.
struct FoldState {
    rules: Rules,
    watermark: Timestamp,
    /// Nothing where no privacy setting is on.
    screen: Option<Box<Screen>>,
    room: (Vec<Anonymised>, Vec<ClientFacts>),
    urls: UrlClassifier,
    fragments: OpenFragments,
    periods: OpenPeriods,
    /// Nothing where no `hits` are kept.
    hits: Option<HitParts>,
    /// Of the hits of the batch in hand: the first time, the last, and their number.
    batch: (Timestamp, Timestamp, u64),
    /// As yet with line numbers that count from their chunk's start.
    rejects: ShuffleWriter,
    /// Those of the batch in hand.
    hashes: Vec<Hashes>,
    first_malformed: Option<Vec<u8>>,
    /// Of the hits since the reader last asked.
    recent_span: Option<Span>,
    /// Stamps beyond the clock never move the watermark.
    now: Timestamp,
    /// Nothing where repeats are not looked for.
    repeats: Option<(HitHashes, Arc<Skips>)>,
    /// The offsets of the lines in hand that are repeated.
    to_skip: Vec<u64>,
    taken_up: ShuffleWriter,
    summary: FoldSummary,
}

/// Those of one batch of lines.
type HitRows<'a> = SmallVec<[Row<'a>; BATCH]>;

const NO_HITS: (Timestamp, Timestamp, u64) =
    (Timestamp::from_micros(i64::MAX), Timestamp::from_micros(0), 0);

impl LineFolder {
    /// It writes `hits` if it is given their `intake`.
    pub(crate) fn new(
        head: &Head,
        rules: &Rules,
        intake: Option<Arc<Intake>>,
        resources: &Resources,
        temp_dir: &Path,
    ) -> Self {
        let settings = &head.settings;
        let eighth = resources.fragment_bytes / 8;
        let records = ShuffleWriter::new(resources.partitions(), 5 * eighth, temp_dir);
        let fold = FoldState {
            rules: rules.clone(),
            watermark: head.watermark().unwrap_or_default(),
            screen: Screen::new(head, rules).map(Box::new),
            room: Default::default(),
            urls: UrlClassifier::new(rules.patterns.clone()),
            fragments: OpenFragments::new(settings.gap(), rules, resources.open_fragments, records),
            periods: OpenPeriods::new(settings, rules.zone.clone(), 3 * eighth / 2, temp_dir),
            hits: intake.map(|intake| HitParts::new(intake, head, rules, resources)),
            batch: NO_HITS,
            rejects: ShuffleWriter::new(1, eighth / 2, temp_dir),
            hashes: Vec::new(),
            first_malformed: None,
            recent_span: None,
            now: Timestamp::from_micros(jiff::Timestamp::now().as_microsecond()),
            repeats: None,
            to_skip: Vec::new(),
            taken_up: ShuffleWriter::new(1, eighth / 2, temp_dir),
            summary: FoldSummary::default(),
        };
        Self { parser: Parser::with_config(&rules.config), fold }
    }

    /// Makes it keep the hashes by which repeats are found, and leave out the lines in `skips`.
    pub(crate) fn keeping_hashes(
        mut self,
        skips: &Arc<Skips>,
        resources: &Resources,
        temp_dir: &Path,
    ) -> Self {
        let hashes = HitHashes::new(resources.fragment_bytes / 8, temp_dir);
        self.fold.repeats = Some((hashes, Arc::clone(skips)));
        self
    }

    /// Counts a line that was rejected as malformed, if it can now be read.
    pub(crate) fn take_up(&mut self, source_id: u64, byte_offset: u64, raw: &[u8]) -> Result<()> {
        if matches!(self.parser.parse(raw), Line::Event(event) if event.timestamp >= self.fold.watermark)
        {
            self.fold.taken_up.push(
                0,
                [source_id, byte_offset].map(u64::to_be_bytes).as_flattened(),
                &[],
            );
            self.fold.taken_up.spill_if_full()?;
            self.consume(Lines::one(source_id, byte_offset, raw))?;
        }
        Ok(())
    }

    /// Folds rows of `hits`, as the events that `restatement` makes of them.
    pub(crate) fn take_stored(
        &mut self,
        rows: &RecordBatch,
        restatement: &Restatement,
    ) -> Result<()> {
        let stored =
            StoredHits::of(rows).ok_or_else(|| Error::Bug("hits lacks a column".into()))?;
        let mut room: [(Vec<u8>, Anonymised, ClientFacts); BATCH] = Default::default();
        let fold = &mut self.fold;
        for first in (0..rows.num_rows()).step_by(BATCH) {
            let mut batch = SmallVec::<[_; BATCH]>::new();
            for (row, (buffer, anonymised, facts)) in (first..rows.num_rows()).zip(&mut room) {
                let hit = stored.get(row);
                let mut event = restatement.event(&hit, buffer, facts)?;
                if let Some(screen) =
                    fold.screen.as_mut().filter(|_| restatement.starts_anonymizing)
                {
                    event = screen.anonymize(&event, anonymised, facts);
                }
                batch.push((fold.fragments.hash(&event), event, &*facts, hit.position));
            }
            batch.iter().for_each(|(hashes, ..)| fold.fragments.prefetch(hashes));
            let mut rows = HitRows::new();
            for (hashes, event, facts, position) in &batch {
                if let Some((kept, _)) = &mut fold.repeats {
                    kept.start_lines(position.0, position.1)?;
                }
                fold.accept(event, Some(facts), *hashes, *position, &mut rows);
            }
            fold.end_batch(&rows)?;
        }
        fold.spill_if_full()
    }

    /// Closes what the folders have open, and joins their results.
    pub(crate) fn gather(mut folders: Vec<Self>) -> Result<(Partials, FoldSummary)> {
        let hit_parts = parallel::each(&mut folders, |Self { fold, .. }| {
            fold.fragments.close_all(&mut fold.periods);
            fold.hits.take().map_or(Ok(Vec::new()), HitParts::finish)
        })?;
        let hit_parts = hit_parts.into_iter().flatten().collect();
        let mut partials = Partials { hit_parts, ..Partials::default() };
        let mut summary = FoldSummary::default();
        let mut fragments = Vec::new();
        for Self { mut fold, mut parser } in folders {
            let closed = fold.fragments.finish();
            fragments.push(closed.records);
            partials.sampled_starts.extend(closed.sampled_starts);
            let (windows, days, evidence) = fold.periods.finish();
            summary.evidence.merge(&evidence);
            partials.windows.append(windows);
            partials.days.append(days);
            partials.rejects.append(fold.rejects.into_partition());
            partials.taken_up.append(fold.taken_up.into_partition());
            partials
                .hashes
                .append(fold.repeats.map(|(hashes, _)| hashes.finish()).unwrap_or_default());

            if let Some(line) = &fold.first_malformed {
                fold.summary.sample.note_malformed(line, &mut parser);
            }
            summary.merge(fold.summary);
        }
        partials.fragments = shuffle::gather(fragments);
        Ok((partials, summary))
    }
}

impl LineConsumer for LineFolder {
    type Error = Error;

    fn consume(&mut self, lines: Lines<'_>) -> Result<u64> {
        let fold = &mut self.fold;
        if !fold.summary.sample.is_full() {
            fold.summary.sample.take(lines.bytes, &mut self.parser, &fold.rules);
        }
        if let Some((hashes, skips)) = &mut fold.repeats {
            hashes.start_lines(lines.source.id, lines.offset)?;
            let offsets = lines.offset..lines.offset + lines.bytes.len() as u64;
            skips.within(lines.source.id, offsets, &mut fold.to_skip)?;
        }
        let (mut count, mut outcome) = (0, Ok(()));
        let mut take = |batch: &[(Range<usize>, Line<'_>)]| {
            if outcome.is_ok() {
                outcome = match fold.screen {
                    None => fold.take(&lines, batch, count, |_| None),
                    Some(_) => fold.screen_and_take(&lines, batch, count),
                };
                count += batch.len() as u64;
            }
        };
        if lines.bytes.ends_with(b"\n") {
            self.parser.parse_batches(lines.bytes, take);
        } else {
            take(&[(0..lines.bytes.len(), self.parser.parse(lines.bytes))]);
        }
        outcome.and_then(|()| fold.spill_if_full()).map(|()| count)
    }

    fn parser(&mut self) -> &mut Parser {
        &mut self.parser
    }

    fn take_span(&mut self) -> Option<Span> {
        self.fold.recent_span.take()
    }
}

impl FoldState {
    /// Like [`take`](Self::take), for what the screen lets through.
    #[inline(never)]
    fn screen_and_take(
        &mut self,
        lines: &Lines<'_>,
        batch: &[(Range<usize>, Line<'_>)],
        earlier: u64,
    ) -> Result<()> {
        let Some(screen) = &mut self.screen else { return Ok(()) };
        let (mut room, mut facts) = std::mem::take(&mut self.room);
        room.resize_with(room.len().max(batch.len()), Anonymised::default);
        facts.resize_with(room.len(), ClientFacts::default);
        let (mut screened, is_anonymizing) = (SmallVec::<[_; BATCH]>::new(), screen.is_anonymizing);
        for (((range, line), room), facts) in batch.iter().zip(&mut room).zip(&mut facts) {
            let line = match line {
                _ if screen.drops(&lines.bytes[range.clone()], line, &mut self.summary.counts) => {
                    Line::Skipped
                }
                Line::Event(event) if is_anonymizing => {
                    screen.look_up(event, facts);
                    Line::Event(screen.anonymize(event, room, facts))
                }
                line => *line,
            };
            screened.push((range.clone(), line));
        }
        let outcome = self.take(lines, &screened, earlier, |at| is_anonymizing.then(|| &facts[at]));
        drop(screened);
        self.room = (room, facts);
        outcome
    }

    /// Takes a batch of parsed lines that follows `earlier` others of `lines`. What `facts` does not give of
    /// a line's client is looked up.
    fn take<'f>(
        &mut self,
        lines: &Lines<'_>,
        batch: &[(Range<usize>, Line<'_>)],
        earlier: u64,
        facts: impl Fn(usize) -> Option<&'f ClientFacts>,
    ) -> Result<()> {
        self.hashes.clear();
        self.hashes.extend(batch.iter().map(|(_, line)| match line {
            Line::Event(event) => {
                let hashes = self.fragments.hash(event);
                prefetch(self.urls.cell(hashes.path_hash), 1);
                hashes
            }
            _ => Hashes::default(),
        }));
        for hashes in &self.hashes {
            self.fragments.prefetch(hashes);
        }
        let mut rows = HitRows::new();
        let may_skip = !self.to_skip.is_empty() || lines.offset < lines.source.counted_until;
        for (at, (range, line)) in batch.iter().enumerate() {
            match line {
                _ if self.rules.has_filters()
                    && self.rules.skips(&lines.bytes[range.clone()], line) =>
                {
                    self.summary.counts.skipped += 1
                }
                _ if may_skip && self.skip_if_repeated(lines, range, line, self.hashes[at]) => {}
                Line::Event(event) if event.timestamp < self.watermark => {
                    self.reject(lines, range.clone(), earlier + at as u64, Reason::TooLate)
                }
                Line::Event(event) => {
                    let position = (lines.source.id, lines.offset + range.start as u64);
                    self.accept(event, facts(at), self.hashes[at], position, &mut rows)
                }
                Line::Rejected(reason) => {
                    self.reject(lines, range.clone(), earlier + at as u64, *reason)
                }
                _ => self.summary.counts.skipped += 1,
            }
        }
        self.end_batch(&rows)
    }

    /// Counts the event at an offset of a source, and adds to `rows` if `hits` are kept.
    #[inline(always)]
    fn accept<'a>(
        &mut self,
        event: &'a Event<'a>,
        facts: Option<&ClientFacts>,
        hashes: Hashes,
        position @ (_, offset): (u64, u64),
        rows: &mut HitRows<'a>,
    ) {
        let requested = self.urls.classify_hashed(event, hashes.path_hash);
        let requested = facts
            .and_then(|facts| facts.requested)
            .map_or(requested, |whole| requested.of_kind(whole));
        let agent = self.fragments.add(
            event,
            requested,
            facts,
            hashes,
            &mut self.periods,
            #[inline(always)]
            |hit, sender, known| {
                if let Some(hits) = &mut self.hits {
                    rows.push(hits.rows.prepare(position, event, hit, sender, known));
                }
            },
        );
        if let Some((kept, _)) = &mut self.repeats {
            let is_monitor = agent.is_monitor() | requested.is_polled();
            let marks = Marks { is_monitor, is_skipped: false, is_in_known_bytes: false };
            kept.add(event.timestamp, hashes.of_hit(event), offset, marks);
        }
        if event.timestamp <= self.now {
            self.summary.newest.offer(event.timestamp.micros());
        } else {
            self.summary.sample.note_future(event.timestamp.micros() - self.now.micros());
        }
        self.summary.has_names |= event.has_own_user;
        let (first, last, count) = self.batch;
        self.batch = (first.min(event.timestamp), last.max(event.timestamp), count + 1);
    }

    #[inline]
    fn end_batch(&mut self, rows: &[Row<'_>]) -> Result<()> {
        let (first, last, count @ 1..) = std::mem::replace(&mut self.batch, NO_HITS) else {
            return Ok(());
        };
        let span = Span::new(first, last);
        self.summary.counts.accepted += count;
        self.summary.span = cover(self.summary.span, Some(span));
        self.recent_span = cover(self.recent_span, Some(span));
        self.hits.as_mut().map_or(Ok(()), |hits| hits.extend(rows, span))
    }

    fn spill_if_full(&mut self) -> Result<()> {
        self.fragments.spill_if_full()?;
        self.periods.spill_if_full()?;
        self.rejects.spill_if_full()
    }

    /// Returns whether the line at `range` is counted from another source. Its hash is kept all the same,
    /// since a hit counts as often as the source that has it most.
    #[cold]
    fn skip_if_repeated(
        &mut self,
        lines: &Lines<'_>,
        range: &Range<usize>,
        line: &Line<'_>,
        hashes: Hashes,
    ) -> bool {
        let offset = lines.offset + range.start as u64;
        let is_in_known_bytes = lines.is_counted(range.end);
        if !is_in_known_bytes && self.to_skip.binary_search(&offset).is_err() {
            return false;
        }
        self.summary.counts.skipped += 1;
        self.summary.counts.repeated += u64::from(*line != Line::Skipped);
        if !is_in_known_bytes {
            self.summary.skipped.add(lines.source.id, offset);
        }
        if let (Line::Event(event), Some((kept, _))) = (line, &mut self.repeats) {
            self.recent_span = cover(self.recent_span, Some(Span::at(event.timestamp)));
            let is_monitor = self.fragments.agent_of(event, hashes).is_monitor()
                || self.urls.classify_hashed(event, hashes.path_hash).is_polled();
            let marks = Marks { is_monitor, is_skipped: true, is_in_known_bytes };
            kept.add(event.timestamp, hashes.of_hit(event), offset, marks);
        }
        true
    }

    /// Rejects the line at `range`, which follows `earlier` others of `lines`.
    #[cold]
    fn reject(&mut self, lines: &Lines<'_>, range: Range<usize>, earlier: u64, reason: Reason) {
        let byte_offset = lines.offset + range.start as u64;
        if byte_offset < lines.source.title_end {
            self.summary.counts.skipped += 1;
            return;
        }
        let raw = access_log::trim(&lines.bytes[range]);
        if reason == Reason::Malformed {
            self.first_malformed.get_or_insert_with(|| raw.to_vec());
        }
        *self.summary.counts.rejected.entry(reason).or_default() += 1;
        if reason == Reason::TooLate {
            self.summary.too_late_in.insert(lines.source.id);
        } else {
            *self.summary.unreadable_in.entry(lines.source.id).or_default() += 1;
        }
        let reject = Reject {
            source_id: lines.source.id,
            byte_offset,
            source: b"",
            line_number: lines.earlier_in_chunk + earlier + 1,
            reason: reason.as_str().as_bytes(),
            raw: if self.screen.as_ref().is_some_and(|screen| screen.hides(raw)) {
                b""
            } else {
                raw
            },
        };
        let (key, value) = reject.encode();
        self.rejects.push(0, &key, &[&value]);
    }
}
