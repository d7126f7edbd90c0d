//! Turns lines into per-thread partial results, which merge in any order.

mod calendar;
mod counts;
mod fragments;
mod hints;
mod known_agents;
mod periods;
mod recent;

use std::ops::Range;
use std::path::Path;

use access_log::{Line, Parser, Reason};
use log_source::{LineConsumer, Lines};
use sessionize_core::parallel;
use sessionize_core::time::{Span, Timestamp};
use sessionize_model::tables::rejects::Reject;

pub(crate) use self::calendar::DAY_MICROS;
pub use self::counts::LineCounts;
use self::fragments::{Hashes, OpenFragments};
pub(crate) use self::fragments::{SAMPLE_EVERY, parse_fragment};
pub use self::hints::Hint;
pub(crate) use self::hints::Sample;
use self::periods::OpenPeriods;
pub(crate) use self::periods::{PeriodRecords, parse_period_key};
use crate::error::{Error, Result};
use crate::settings::{Resources, Rules};
use crate::shuffle::{self, Partition, ShuffleWriter};
use crate::state::{Head, Newest};

/// Folds the lines that one thread reads.
pub struct LineFolder {
    parser: Parser,
    sample: Sample,
    fold: FoldState,
}

/// What a thread keeps of its parsed lines. It stands apart from the parser, whose events it takes.
struct FoldState {
    rules: Rules,
    watermark: Timestamp,
    fragments: OpenFragments,
    periods: OpenPeriods,
    /// As yet with line numbers that count from their chunk's start.
    rejects: ShuffleWriter,
    /// Those of the batch in hand.
    hashes: Vec<Hashes>,
    first_malformed: Option<Vec<u8>>,
    /// Of all hits, and of those since the reader last asked.
    span: Option<Span>,
    recent_span: Option<Span>,
    newest: Newest,
    counts: LineCounts,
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
}

/// What all threads learnt of their lines, besides the [`Partials`].
#[derive(Default)]
pub(crate) struct FoldSummary {
    pub counts: LineCounts,
    pub sample: Sample,
    pub span: Option<Span>,
    pub newest: Newest,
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
            fragments: OpenFragments::new(settings.gap(), resources.open_fragments, records),
            periods: OpenPeriods::new(settings, rules.zone.clone(), 2 * eighth, temp_dir),
            rejects: ShuffleWriter::new(1, eighth, temp_dir),
            hashes: Vec::new(),
            first_malformed: None,
            span: None,
            recent_span: None,
            newest: Newest::default(),
            counts: LineCounts::default(),
        };
        Self { parser: Parser::with_config(&rules.config), sample: Sample::default(), fold }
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
        for Self { fold, mut sample, mut parser } in folders {
            let closed = fold.fragments.finish();
            fragments.push(closed.records);
            partials.sampled_starts.extend(closed.sampled_starts);
            let (windows, days) = fold.periods.finish();
            partials.windows.append(windows);
            partials.days.append(days);
            partials.rejects.append(fold.rejects.into_partition());

            if let Some(line) = &fold.first_malformed {
                sample.note_malformed(line, &mut parser);
            }
            summary.sample.merge(sample);
            summary.counts.merge(&fold.counts);
            summary.span = cover(summary.span, fold.span);
            summary.newest.merge(&fold.newest);
        }
        partials.fragments = shuffle::gather(fragments);
        Ok((partials, summary))
    }
}

impl LineConsumer for LineFolder {
    type Error = Error;

    fn consume(&mut self, lines: Lines<'_>) -> Result<u64> {
        if !self.sample.is_full() {
            self.sample.take(lines.bytes, self.parser.header(), &self.fold.rules);
        }
        let fold = &mut self.fold;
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
        let mut accepted = 0;
        let (mut first, mut last) = (i64::MAX, i64::MIN);
        for (at, (range, line)) in batch.iter().enumerate() {
            match line {
                _ if self.rules.has_filters()
                    && self.rules.skips(&lines.bytes[range.clone()], line) =>
                {
                    self.counts.skipped += 1
                }
                Line::Event(event) if event.timestamp < self.watermark => {
                    self.reject(lines, range.clone(), earlier + at as u64, Reason::TooLate)
                }
                Line::Event(event) => {
                    let is_asset = self.rules.is_asset(event);
                    self.fragments.add(event, is_asset, self.hashes[at], &mut self.periods);
                    let time = event.timestamp.micros();
                    self.newest.offer(time);
                    accepted += 1;
                    (first, last) = (first.min(time), last.max(time));
                }
                Line::Rejected(reason) => {
                    self.reject(lines, range.clone(), earlier + at as u64, *reason)
                }
                _ => self.counts.skipped += 1,
            }
        }
        if accepted > 0 {
            let span = Some(Span::new(Timestamp::from_micros(first), Timestamp::from_micros(last)));
            self.span = cover(self.span, span);
            self.recent_span = cover(self.recent_span, span);
            self.counts.accepted += accepted;
        }
    }

    /// Rejects the line at `range`, which follows `earlier` others of `lines`.
    #[cold]
    fn reject(&mut self, lines: &Lines<'_>, range: Range<usize>, earlier: u64, reason: Reason) {
        let byte_offset = lines.offset + range.start as u64;
        if byte_offset < lines.source.title_end {
            self.counts.skipped += 1;
            return;
        }
        let raw = access_log::trim(&lines.bytes[range]);
        if reason == Reason::Malformed {
            self.first_malformed.get_or_insert_with(|| raw.to_vec());
        }
        *self.counts.rejected.entry(reason).or_default() += 1;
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
