//! Turns lines into per-thread partial results, which merge in any order.

mod activity;
mod calendar;
mod fragments;
pub(crate) mod hints;
mod known_agents;
pub(crate) mod packed_agent;
mod periods;
mod recent;
mod top;
mod traffic;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use access_log::{Line, Parser, Reason};
use anyhow::Result;
use sessionize_core::time::{Span, Timestamp};

pub(crate) use self::activity::{Activity, Facts, Hit, UserTotals};
pub(crate) use self::calendar::DAY_MICROS;
use self::fragments::{OpenFragments, Place};
pub(crate) use self::fragments::{SAMPLE_EVERY, parse_fragment};
use self::periods::OpenPeriods;
pub(crate) use self::periods::SessionStarts;
pub(crate) use self::top::{Ranking, TOP_ROWS};
pub(crate) use self::traffic::Traffic;
use crate::config::resources::Resources;
use crate::config::rules::Rules;
use crate::pipeline::fold::hints::Sample;
use crate::pipeline::shuffle::{self, Partition, ShuffleWriter};
use crate::pipeline::source::{LineConsumer, Lines};
use crate::pipeline::tables::rejects::Reject;
use crate::state::Head;
use crate::state::seal::Newest;
use crate::system::parallel;

/// What became of the lines.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub accepted: u64,
    pub skipped: u64,
    pub rejected: BTreeMap<Reason, u64>,
}

impl Tally {
    pub(crate) fn changes_tables(&self) -> bool {
        self.accepted > 0 || !self.rejected.is_empty()
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.accepted += other.accepted;
        self.skipped += other.skipped;
        for (reason, count) in &other.rejected {
            *self.rejected.entry(*reason).or_default() += count;
        }
    }
}

/// One thread's share of the work.
pub(crate) struct LineFolder {
    parser: Parser,
    sample: Sample,
    judged: Judged,
}

/// Takes lines as the parser judged them.
struct Judged {
    rules: Rules,
    first_malformed: Option<Vec<u8>>,
    fragments: OpenFragments,
    periods: OpenPeriods,
    places: Vec<Place>,
    span: Option<Span>,
    watermark: Timestamp,
    newest: Newest,
    /// As yet with line numbers that count from their chunk's start.
    rejects: ShuffleWriter,
    tally: Tally,
}

/// All threads' results.
pub(crate) struct Partials {
    pub fragments: Vec<Partition>,
    /// The starts of one fragment in [`SAMPLE_EVERY`].
    pub sampled_starts: Vec<Timestamp>,
    /// Of `traffic` and `top`; the merge adds where sessions start.
    pub periods: Vec<ShuffleWriter>,
    pub rejects: Partition,
    pub tally: Tally,
    pub sample: Sample,
    pub newest: Newest,
}

impl LineFolder {
    pub(crate) fn new(head: &Head, rules: &Rules, resources: &Resources, spill_dir: &Path) -> Self {
        let (settings, eighth) = (&head.settings, resources.fragment_bytes / 8);
        let records = ShuffleWriter::new(resources.partitions(), 5 * eighth, spill_dir);
        let judged = Judged {
            rules: rules.clone(),
            first_malformed: None,
            fragments: OpenFragments::new(settings.gap(), resources.open_fragments, records),
            rejects: ShuffleWriter::new(1, eighth, spill_dir),
            periods: OpenPeriods::new(settings, rules.zone.clone(), 2 * eighth, spill_dir),
            places: Vec::new(),
            span: None,
            watermark: head.watermark().unwrap_or_default(),
            newest: Newest::default(),
            tally: Tally::default(),
        };
        Self { parser: Parser::with_config(&rules.config), sample: Sample::default(), judged }
    }

    pub(crate) fn gather(mut folders: Vec<Self>) -> Result<Partials> {
        parallel::each(&mut folders, |Self { judged, .. }| {
            judged.fragments.close_all(&mut judged.periods);
            Ok(())
        })?;
        let (mut fragments, mut periods, mut rejects) = (Vec::new(), Vec::new(), Vec::new());
        let (mut sampled_starts, mut tally, mut all_samples) =
            (Vec::new(), Tally::default(), Sample::default());
        let mut newest = Newest::default();
        for Self { judged, mut sample, mut parser } in folders {
            if let Some(line) = &judged.first_malformed {
                sample.note_malformed(line, &mut parser);
            }
            all_samples.merge(sample);
            let closed = judged.fragments.finish();
            periods.push(judged.periods.finish());
            fragments.push(closed.records);
            sampled_starts.extend(closed.sampled_starts);
            rejects.push(judged.rejects);
            tally.merge(&judged.tally);
            newest.merge(&judged.newest);
        }
        let rejects = shuffle::gather(rejects).pop().unwrap_or_default();
        Ok(Partials {
            fragments: shuffle::gather(fragments),
            sampled_starts,
            periods,
            rejects,
            tally,
            sample: all_samples,
            newest,
        })
    }
}

impl LineConsumer for LineFolder {
    fn consume(&mut self, lines: Lines<'_>) -> Result<u64> {
        if !self.sample.is_full() {
            self.sample.take(lines.bytes, self.parser.header(), &self.judged.rules);
        }
        let (judged, mut count) = (&mut self.judged, 0);
        let mut take = |batch: &[(Range<usize>, Line<'_>)]| {
            judged.take(&lines, batch, count);
            count += batch.len() as u64;
        };
        if lines.bytes.ends_with(b"\n") {
            self.parser.parse_batches(lines.bytes, take);
        } else {
            take(&[(0..lines.bytes.len(), self.parser.parse(lines.bytes))]);
        }
        judged.fragments.spill_if_full()?;
        judged.periods.spill_if_full()?;
        judged.rejects.spill_if_full()?;
        Ok(count)
    }

    fn parser(&mut self) -> &mut Parser {
        &mut self.parser
    }

    fn take_span(&mut self) -> Option<Span> {
        self.judged.span.take()
    }
}

impl Judged {
    /// Takes a batch that follows `earlier` of `lines`.
    fn take(&mut self, lines: &Lines<'_>, batch: &[(Range<usize>, Line<'_>)], earlier: u64) {
        self.places.clear();
        self.places.extend(batch.iter().map(|(_, line)| match line {
            Line::Event(event) => self.fragments.locate(event),
            _ => Place::default(),
        }));
        self.places.iter().for_each(|place| self.fragments.prefetch(place));
        let (mut accepted, mut first, mut last) = (0, i64::MAX, i64::MIN);
        for (at, (range, line)) in batch.iter().enumerate() {
            match line {
                _ if self.rules.has_filters()
                    && self.rules.skips(&lines.bytes[range.clone()], line) =>
                {
                    self.tally.skipped += 1
                }
                Line::Event(event) if event.timestamp < self.watermark => {
                    self.reject(lines, range.clone(), earlier + at as u64, Reason::TooLate)
                }
                Line::Event(event) => {
                    self.fragments.add(
                        event,
                        self.rules.is_asset(event),
                        self.places[at],
                        &mut self.periods,
                    );
                    let time = event.timestamp.micros();
                    self.newest.offer(time);
                    (accepted, first, last) = (accepted + 1, first.min(time), last.max(time));
                }
                Line::Rejected(reason) => {
                    self.reject(lines, range.clone(), earlier + at as u64, *reason)
                }
                _ => self.tally.skipped += 1,
            }
        }
        if accepted > 0 {
            let span = Span::new(Timestamp::from_micros(first), Timestamp::from_micros(last));
            self.span = Some(self.span.unwrap_or(span).cover(span));
            self.tally.accepted += accepted;
        }
    }

    #[cold]
    fn reject(&mut self, lines: &Lines<'_>, range: Range<usize>, place: u64, reason: Reason) {
        let byte_offset = lines.offset + range.start as u64;
        if byte_offset < lines.source.title_end {
            self.tally.skipped += 1;
            return;
        }
        let raw = access_log::trim(&lines.bytes[range]);
        if reason == Reason::Malformed {
            self.first_malformed.get_or_insert_with(|| raw.to_vec());
        }
        *self.tally.rejected.entry(reason).or_default() += 1;
        let reject = Reject {
            source_id: lines.source.id,
            byte_offset,
            source: b"",
            line_number: lines.earlier_in_chunk + place + 1,
            reason: reason.as_str().as_bytes(),
            raw,
        };
        let (key, value) = reject.encode();
        self.rejects.push(0, &key, &[&value]);
    }
}
