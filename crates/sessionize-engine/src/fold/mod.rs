//! Turns lines into per-thread partial results, which merge in any order.

mod calendar;
mod counts;
mod fragments;
mod hints;
mod known_agents;
mod periods;
mod recent;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use access_log::{Line, Parser, Reason};
use log_source::{LineConsumer, Lines};
use sessionize_core::parallel;
use sessionize_core::time::{Span, Timestamp};
use sessionize_model::tables::rejects::Reject;
use sessionize_model::{Evidence, UrlClassifier};

pub(crate) use self::calendar::DAY_MICROS;
pub use self::counts::LineCounts;
use self::fragments::{Hashes, OpenFragments};
pub(crate) use self::fragments::{SAMPLE_EVERY, parse_fragment};
pub use self::hints::Hint;
pub(crate) use self::hints::Sample;
use self::periods::OpenPeriods;
pub(crate) use self::periods::{PeriodRecords, parse_period_key};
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
}

/// What all threads learnt of their lines, besides the [`Partials`].
#[derive(Default)]
pub(crate) struct FoldSummary {
    pub counts: LineCounts,
    pub sample: Sample,
    pub evidence: Evidence,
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
    pub(crate) fn new(head: &Head, rules: &Rules, resources: &Resources, temp_dir: &Path) -> Self {
        let settings = &head.settings;
        let eighth = resources.fragment_bytes / 8;
        let records = ShuffleWriter::new(resources.partitions(), 5 * eighth, temp_dir);
        let fold = FoldState {
            rules: rules.clone(),
            watermark: head.watermark().unwrap_or_default(),
            urls: UrlClassifier::new(rules.patterns.clone()),
            fragments: OpenFragments::new(settings.gap(), rules, resources.open_fragments, records),
            periods: OpenPeriods::new(settings, rules.zone.clone(), 3 * eighth / 2, temp_dir),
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

    /// Closes what the folders have open, and joins their results.
    pub(crate) fn gather(mut folders: Vec<Self>) -> Result<(Partials, FoldSummary)> {
        parallel::each(&mut folders, |Self { fold, .. }| {
            fold.fragments.close_all(&mut fold.periods);
            Ok::<_, Error>(())
        })?;
        let mut partials = Partials::default();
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
        let mut count = 0;
        let mut take = |batch: &[(Range<usize>, Line<'_>)]| {
            fold.take(&lines, batch, count);
            count += batch.len() as u64;
        };
        if lines.bytes.ends_with(b"\n") {
            self.parser.parse_batches(lines.bytes, take);
        } else {
            take(&[(0..lines.bytes.len(), self.parser.parse(lines.bytes))]);
        }
        fold.fragments.spill_if_full()?;
        fold.periods.spill_if_full()?;
        fold.rejects.spill_if_full()?;
        Ok(count)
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
        let mut accepted = 0;
        let (mut first, mut last) = (Timestamp::from_micros(i64::MAX), Timestamp::default());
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
                    let (requested, hashes) = (self.urls.classify(event), self.hashes[at]);
                    let agent = self.fragments.add(event, requested, hashes, &mut self.periods);
                    if let Some((kept, _)) = &mut self.repeats {
                        let marks = Marks {
                            is_monitor: agent.is_monitor(),
                            is_skipped: false,
                            is_in_known_bytes: false,
                        };
                        let hash = repeats::hit_hash(event, hashes.user_hash);
                        kept.add(event.timestamp, hash, lines.offset + range.start as u64, marks);
                    }
                    if event.timestamp <= self.now {
                        self.summary.newest.offer(event.timestamp.micros());
                    }
                    (first, last) = (first.min(event.timestamp), last.max(event.timestamp));
                    accepted += 1;
                }
                Line::Rejected(reason) => {
                    self.reject(lines, range.clone(), earlier + at as u64, *reason)
                }
                _ => self.summary.counts.skipped += 1,
            }
        }
        self.summary.counts.accepted += accepted;
        if accepted > 0 {
            self.summary.span = cover(self.summary.span, Some(Span::new(first, last)));
            self.recent_span = cover(self.recent_span, Some(Span::new(first, last)));
        }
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
