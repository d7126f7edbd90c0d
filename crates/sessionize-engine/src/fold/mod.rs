//! Turns lines into per-thread partial results, which merge in any order.

mod calendar;
mod counts;
mod fragments;
mod hints;
mod hit_parts;
mod known_agents;
mod periods;
mod recent;
mod stored_hits;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use access_log::{Event, Line, Parser, Reason};
use arrow_array::RecordBatch;
use log_source::{LineConsumer, Lines};
use sessionize_core::parallel;
use sessionize_core::time::{Span, Timestamp};
use sessionize_model::tables::hits::StoredHits;
use sessionize_model::tables::rejects::Reject;
use sessionize_model::{Evidence, UrlClassifier};
use smallvec::SmallVec;
use table_sink::{FinishedPart, Incoming, Intake};

pub(crate) use self::calendar::DAY_MICROS;
pub use self::counts::LineCounts;
use self::fragments::{Hashes, OpenFragments};
pub(crate) use self::fragments::{SAMPLE_EVERY, parse_fragment};
pub use self::hints::Hint;
pub(crate) use self::hints::Sample;
use self::hit_parts::HitParts;
pub(crate) use self::hit_parts::PART_ROWS;
use self::periods::OpenPeriods;
pub(crate) use self::periods::{PeriodRecords, parse_period_key};
pub(crate) use self::stored_hits::Restatement;
use self::stored_hits::{BATCH, ClientFacts};
use crate::error::{Error, Result};
use crate::repeats::{self, Digest, HitHashes, Marks, Skips};
use crate::settings::{Resources, Rules};
use crate::shuffle::{self, Partition, ShuffleWriter};
use crate::state::{Head, Newest};

/// Folds the lines that one thread reads.
pub struct LineFolder {
    parser: Parser,
    fold: FoldState,
}

/// What a thread keeps of its parsed lines. It stands apart from the parser, whose events it takes.
struct FoldState {
    rules: Rules,
    watermark: Timestamp,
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

/// The records that all threads made of their lines, for the tables to merge.
#[derive(Default)]
pub(crate) struct Partials {
    /// Parts of sessions, partitioned by user.
    pub fragments: Vec<Partition>,
    /// The starts of one fragment in [`SAMPLE_EVERY`].
    pub sampled_starts: Vec<Timestamp>,
    pub rejects: Partition,
    pub windows: Partition,
    pub days: Partition,
    pub hashes: Partition,
    /// The keys of the rejects that have become hits.
    pub taken_up: Partition,
    hit_parts: Vec<FinishedPart>,
    /// Those parts, once they are durable.
    pub hits: Option<Incoming>,
}

impl Partials {
    /// Makes the parts of `hits` durable, in the intake that the folders were given.
    pub(crate) fn seal_hits(&mut self, intake: Option<&Intake>) -> Result<()> {
        let sealed = intake.map(|intake| intake.seal(std::mem::take(&mut self.hit_parts)));
        self.hits = sealed.transpose()?.flatten();
        Ok(())
    }
}

const NO_HITS: (Timestamp, Timestamp, u64) =
    (Timestamp::from_micros(i64::MAX), Timestamp::from_micros(0), 0);

/// What all threads learnt of their lines, besides the [`Partials`].
#[derive(Default)]
pub(crate) struct FoldSummary {
    pub counts: LineCounts,
    pub sample: Sample,
    pub evidence: Evidence,
    /// Whether any line names its user.
    pub has_names: bool,
    pub span: Option<Span>,
    pub newest: Newest,
    /// The lines that were left out by the [`Skips`].
    pub skipped: Digest,
    /// The sources that have lines which are too late.
    pub too_late_in: BTreeSet<u64>,
    /// How many lines of each source were rejected for any other reason.
    pub unreadable_in: BTreeMap<u64, u64>,
}

impl FoldSummary {
    fn merge(&mut self, other: Self) {
        self.counts.merge(&other.counts);
        self.sample.merge(other.sample);
        self.has_names |= other.has_names;
        self.span = cover(self.span, other.span);
        self.newest.merge(&other.newest);
        self.skipped.merge(other.skipped);
        self.too_late_in.extend(other.too_late_in);
        for (source_id, lines) in other.unreadable_in {
            *self.unreadable_in.entry(source_id).or_default() += lines;
        }
    }
}

fn cover(one: Option<Span>, other: Option<Span>) -> Option<Span> {
    one.into_iter().chain(other).reduce(Span::cover)
}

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
        let mut room: [(Vec<u8>, ClientFacts); BATCH] = Default::default();
        let fold = &mut self.fold;
        for first in (0..rows.num_rows()).step_by(BATCH) {
            let mut batch = SmallVec::<[_; BATCH]>::new();
            for (row, (buffer, facts)) in (first..rows.num_rows()).zip(&mut room) {
                let hit = stored.get(row);
                let event = restatement.event(&hit, buffer, facts)?;
                batch.push((fold.fragments.hash(&event), event, &*facts, hit.position));
            }
            batch.iter().for_each(|(hashes, ..)| fold.fragments.prefetch(hashes));
            for (hashes, event, facts, position) in &batch {
                if let Some((kept, _)) = &mut fold.repeats {
                    kept.start_lines(position.0, position.1)?;
                }
                fold.accept(event, Some(facts), *hashes, *position);
            }
            fold.end_batch()?;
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
                fold.take(&lines, batch, count);
                count += batch.len() as u64;
                if let Err(error) = fold.end_batch() {
                    outcome = Err(error);
                }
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
    /// Takes a batch of parsed lines that follows `earlier` others of `lines`.
    fn take(&mut self, lines: &Lines<'_>, batch: &[(Range<usize>, Line<'_>)], earlier: u64) {
        self.hashes.clear();
        self.hashes.extend(batch.iter().map(|(_, line)| match line {
            Line::Event(event) => self.fragments.hash(event),
            _ => Hashes::default(),
        }));
        self.hashes.iter().for_each(|hashes| self.fragments.prefetch(hashes));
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
                    self.accept(event, None, self.hashes[at], position);
                }
                Line::Rejected(reason) => {
                    self.reject(lines, range.clone(), earlier + at as u64, *reason)
                }
                _ => self.summary.counts.skipped += 1,
            }
        }
    }

    /// Counts the event at an offset of a source.
    #[inline(always)]
    fn accept(
        &mut self,
        event: &Event<'_>,
        facts: Option<&ClientFacts>,
        hashes: Hashes,
        position: (u64, u64),
    ) {
        let rows = self.hits.as_mut().map(|hits| (&mut hits.rows, position));
        let requested = self.urls.classify(event);
        let agent = self.fragments.add(event, requested, facts, hashes, &mut self.periods, rows);
        if let Some((kept, _)) = &mut self.repeats {
            let is_monitor = agent.is_monitor();
            let marks = Marks { is_monitor, is_skipped: false, is_in_known_bytes: false };
            kept.add(
                event.timestamp,
                repeats::hit_hash(event, hashes.user_hash),
                position.1,
                marks,
            );
        }
        if event.timestamp <= self.now {
            self.summary.newest.offer(event.timestamp.micros());
        }
        self.summary.has_names |= event.has_own_user;
        let (first, last, count) = self.batch;
        self.batch = (first.min(event.timestamp), last.max(event.timestamp), count + 1);
    }

    #[inline]
    fn end_batch(&mut self) -> Result<()> {
        let (first, last, count @ 1..) = std::mem::replace(&mut self.batch, NO_HITS) else {
            return Ok(());
        };
        let span = Span::new(first, last);
        self.summary.counts.accepted += count;
        self.summary.span = cover(self.summary.span, Some(span));
        self.recent_span = cover(self.recent_span, Some(span));
        self.hits.as_mut().map_or(Ok(()), |hits| hits.write_if_full(span))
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
            let is_monitor = self.fragments.agent_of(event, hashes).is_monitor();
            let marks = Marks { is_monitor, is_skipped: true, is_in_known_bytes };
            kept.add(event.timestamp, repeats::hit_hash(event, hashes.user_hash), offset, marks);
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
            raw,
        };
        let (key, value) = reject.encode();
        self.rejects.push(0, &key, &[&value]);
    }
}
