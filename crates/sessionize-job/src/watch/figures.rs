//! What the sketches say of a span of time, under the rows that were chosen.

use std::cmp::Reverse;

use foldhash::HashMap;
use octo_sketch::{DdSketch, HyperLogLog, Merge};

use super::hit::{Column, values_of};
use super::sketch::{RECENT_SECONDS, SLICE_SECONDS, Seen, Sums};

const MOST_ROWS: usize = 100;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Span {
    Minute,
    FiveMinutes,
    #[default]
    Everything,
}

/// The value that is chosen in each column, if any.
pub(super) type Choice = [Option<Vec<u8>>; Column::ALL.len()];

#[derive(Default)]
pub(crate) struct Figures {
    pub(super) sums: Sums,
    /// The seconds that the charts cover, and the first second and the sums of each step with hits.
    pub(super) seconds: std::ops::Range<i64>,
    pub(super) timeline: Vec<(i64, Sums)>,
    pub(super) step: i64,
    pub(super) clients: u64,
    /// The median, and the 95th and 99th percentiles.
    pub(super) latencies_ms: Option<[f64; 3]>,
    /// How many hits have all the chosen values.
    pub(super) chosen_hits: u64,
    /// Each column's heaviest values among the hits that have those chosen in the others.
    pub(crate) lists: [Vec<(Vec<u8>, u64)>; Column::ALL.len()],
}

impl Figures {
    pub(crate) fn hits(&self) -> u64 {
        self.sums.hits
    }

    pub(super) fn of(seen: &Seen, span: Span, choice: &Choice, now: i64) -> Self {
        let copied = |(second, sums): (&i64, &Sums)| (*second, *sums);
        let mut figures = Self { step: 1, ..Self::default() };
        let summaries = if span == Span::Everything {
            (figures.timeline, figures.step) =
                (seen.timeline.iter().map(copied).collect(), seen.step);
            // A stamp in the future would squeeze the chart.
            let last = figures
                .timeline
                .iter()
                .rfind(|(start, _)| *start <= now + RECENT_SECONDS)
                .or(figures.timeline.last());
            figures.seconds = figures
                .timeline
                .first()
                .zip(last)
                .map_or(0..0, |(first, last)| first.0..last.0 + seen.step);
            vec![&seen.all]
        } else {
            let start = now - if span == Span::Minute { 60 } else { RECENT_SECONDS };
            figures.seconds = start - start % SLICE_SECONDS..now + 1;
            figures.timeline = seen.seconds.range(figures.seconds.start..).map(copied).collect();
            seen.slices.range(figures.seconds.start..).map(|(_, slice)| slice).collect()
        };
        figures.timeline.iter().for_each(|(_, sums)| figures.sums.add(sums));
        if let [first, rest @ ..] = &summaries[..] {
            let (mut clients, mut latencies): (HyperLogLog, DdSketch) =
                (first.clients.clone(), first.latencies.clone());
            for other in rest {
                clients
                    .merge(&other.clients)
                    .and(Merge::merge(&mut latencies, &other.latencies))
                    .expect("they have one plan");
            }
            let quantile = |q| latencies.quantile(q);
            figures.clients = clients.estimate();
            figures.latencies_ms = quantile(0.5)
                .map(|median| [0.5, 0.95, 0.99].map(|q| quantile(q).unwrap_or(median)));
        }

        let is_ranked = |column: usize| {
            span == Span::Everything
                && choice.iter().enumerate().all(|(at, it)| at == column || it.is_none())
        };
        let mut groups = <[HashMap<&[u8], u64>; Column::ALL.len()]>::default();
        let needs_hits = !(0..groups.len()).all(is_ranked);
        for (key, hits) in
            summaries.iter().filter(|_| needs_hits).flat_map(|summary| summary.hits.iter())
        {
            let values = values_of(key);
            let mut unmet = (0..values.len())
                .filter(|at| choice[*at].as_ref().is_some_and(|chosen| chosen != values[*at]));
            let columns = match (unmet.next(), unmet.next()) {
                (None, _) => 0..values.len(),
                (Some(own), None) => own..own + 1,
                _ => continue,
            };
            figures.chosen_hits += if columns.len() > 1 { hits } else { 0 };
            columns
                .filter(|at| !is_ranked(*at))
                .for_each(|at| *groups[at].entry(values[at]).or_default() += hits);
        }
        for (column, (list, groups)) in figures.lists.iter_mut().zip(groups).enumerate() {
            let ranked = is_ranked(column).then(|| seen.top[column].top()).into_iter().flatten();
            let mut rows = Vec::from_iter(
                ranked.map(|(value, hits)| (value, hits.unsigned_abs())).chain(groups),
            );
            rows.sort_unstable_by_key(|&(value, hits)| (Reverse(hits), value));
            list.extend(
                rows.into_iter().take(MOST_ROWS).map(|(value, hits)| (value.to_vec(), hits)),
            );
        }
        figures
    }
}
