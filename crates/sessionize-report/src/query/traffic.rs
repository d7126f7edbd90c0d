//! What the `traffic` table gives: sums of hits, the timeline and the worst windows.

use arrow_array::Array;

use super::period::Periods;
use super::sums::grow;
use super::tables::{self, DAY, Part};
use crate::error::Result;
use crate::figures::{Bucket, MAX_BUCKETS, MAX_WORST, PeriodTotals, Span, Timeline, TrafficReport};

const COLUMNS: [&str; 9] = [
    "window_start",
    "hits",
    "pageviews",
    "bot_hits",
    "errors",
    "server_errors",
    "bytes_sent",
    "visits",
    "latency_p95_ms",
];
const ROUND_MINUTES: [i64; 11] = [5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880];

pub(super) fn gather(
    parts: &[Part],
    periods: &Periods,
    totals: &mut [PeriodTotals],
    report: &mut TrafficReport,
) -> Result<()> {
    let Some(shown) = periods.shown else { return Ok(()) };
    report.timeline = blank_timeline(shown, periods.window);
    report.quality.no_latency = true;
    tables::scan(parts, &COLUMNS, Some(periods.reach()), |batch| {
        let (starts, p95) = (batch.seconds("window_start")?, batch.floats("latency_p95_ms")?);
        let (hits, pageviews) = (batch.counts("hits")?, batch.counts("pageviews")?);
        let (bot_hits, bytes) = (batch.counts("bot_hits")?, batch.counts("bytes_sent")?);
        let (errors, server_errors) = (batch.counts("errors")?, batch.counts("server_errors")?);
        let visits = batch.counts("visits")?;
        for row in batch.rows() {
            let start = starts(row);
            let window = Bucket {
                visits: visits(row),
                hits: hits(row),
                bot_hits: bot_hits(row),
                client_errors: errors(row).saturating_sub(server_errors(row)),
                server_errors: server_errors(row),
                p95_ms: p95.is_valid(row).then(|| p95.value(row)).filter(|ms| ms.is_finite()),
            };
            for (_, sums) in periods.spans.iter().zip(&mut *totals).filter(|of| of.0.holds(start)) {
                grow(&mut sums.hits, window.hits);
                grow(&mut sums.bot_hits, window.bot_hits);
                grow(&mut sums.pageviews, pageviews(row));
                grow(&mut sums.client_errors, window.client_errors);
                grow(&mut sums.server_errors, window.server_errors);
                grow(&mut sums.bytes, bytes(row));
            }
            if shown.holds(start) {
                draw(report, Span { start, end: start + periods.window }, &window);
            } else if periods.own().holds(start) {
                grow(&mut report.quality.stray_hits, window.hits);
            }
        }
        Ok(())
    })
}

/// With the shortest round step that is whole windows, and needs no more buckets than there may be.
fn blank_timeline(shown: Span, window: i64) -> Timeline {
    let weeks = (0..32).map(|doublings| (7 * DAY) << doublings);
    let mut steps =
        [window].into_iter().chain(ROUND_MINUTES.map(|minutes| minutes * 60)).chain(weeks);
    let count = |step: i64| ((shown.end - 1) / step - shown.start / step + 1) as usize;
    let step = steps
        .find(|step| step % window == 0 && count(*step) <= MAX_BUCKETS)
        .expect("the last step is longer than all times");
    Timeline { start: shown.start / step * step, step, buckets: vec![None; count(step)] }
}

fn draw(report: &mut TrafficReport, span: Span, window: &Bucket) {
    let TrafficReport { timeline, worst, quality, .. } = report;
    let place = (span.start - timeline.start) / timeline.step;
    let bucket = timeline.buckets[place as usize].get_or_insert_default();
    grow(&mut bucket.visits, window.visits);
    grow(&mut bucket.hits, window.hits);
    grow(&mut bucket.bot_hits, window.bot_hits);
    grow(&mut bucket.client_errors, window.client_errors);
    grow(&mut bucket.server_errors, window.server_errors);
    if window.p95_ms > bucket.p95_ms {
        bucket.p95_ms = window.p95_ms;
    }
    quality.no_latency &= window.p95_ms.is_none();
    rank(&mut worst.server_errors, span, window, |window| window.server_errors as f64);
    rank(&mut worst.client_errors, span, window, |window| window.client_errors as f64);
    rank(&mut worst.latency, span, window, |window| window.p95_ms.unwrap_or(0.0));
}

/// Of equally bad windows, the earlier comes first.
fn rank(worst: &mut Vec<(Span, Bucket)>, span: Span, window: &Bucket, measure: fn(&Bucket) -> f64) {
    let badness = (measure(window), -span.start);
    let place = worst.partition_point(|(span, other)| (measure(other), -span.start) > badness);
    if badness.0 > 0.0 && place < MAX_WORST {
        worst.insert(place, (span, window.clone()));
        worst.truncate(MAX_WORST);
    }
}
