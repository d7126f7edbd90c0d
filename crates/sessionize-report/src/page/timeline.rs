//! The charts over time, their values as a table, and the worst windows.

use maud::{Markup, html};

use super::chart::{Chart, Shape, axis, bucket_name, bucket_span};
use super::text::{self, ABSENT, about, count, share};
use super::time;
use crate::figures::{Bucket, Span, Timeline, TrafficReport, WorstWindows};

/// The bars that the chart of visits aims to stay within.
const VISIT_BARS: i64 = 100;

const VISITS: Chart = Chart {
    title: "Visits",
    class: "visits",
    measure: |bucket| Some(bucket.visits as f64),
    shape: Shape::Bars,
    value: |n| count(n as u64),
    tick: text::compact,
};
const HITS: Chart = Chart {
    title: "Hits",
    class: "hits",
    measure: |bucket| Some(bucket.hits as f64),
    shape: Shape::SplitBars(|bucket| Some(bucket.hits.saturating_sub(bucket.bot_hits) as f64)),
    ..VISITS
};
const CLIENT_ERRORS: Chart = Chart {
    title: "Client errors (4xx)",
    class: "client-errors",
    measure: |bucket| Some(bucket.client_errors as f64),
    ..VISITS
};
const SERVER_ERRORS: Chart = Chart {
    title: "Server errors (5xx)",
    class: "server-errors",
    measure: |bucket| Some(bucket.server_errors as f64),
    ..VISITS
};
const LATENCY: Chart = Chart {
    title: "p95 latency",
    class: "latency",
    measure: |bucket| bucket.p95_ms,
    shape: Shape::Line,
    value: p95,
    tick: text::latency,
};

fn p95(ms: f64) -> String {
    format!("{}{}", about(true), text::latency(ms))
}

pub(super) fn visits(timeline: &Timeline) -> Markup {
    if timeline.buckets.len() < 2 {
        return html! { p.lead { "All hits fall in one window, so there is no trend to draw yet." } };
    }
    let timeline = &merge_visits(timeline);
    let title = format!("Visits per {}", time::step(timeline.step));
    let Some(chart) = Chart { title: &title, ..VISITS }.draw(timeline, html! {}) else {
        return html! { p.lead { "There were no visits." } };
    };
    html! {
        div.card {
            (plot("visits-chart", "Visits over time", timeline, chart, ""))
            (values("visits-values", timeline, ["Visits"], |bucket| [count(bucket.visits)]))
        }
    }
}

/// Visits alone, in longer buckets: they are far fewer than hits, and short ones show only noise.
fn merge_visits(timeline: &Timeline) -> Timeline {
    let length = timeline.step * timeline.buckets.len() as i64;
    let step = time::coarser(timeline.step, length, VISIT_BARS);
    let start = timeline.start - timeline.start.rem_euclid(step);
    let mut buckets: Vec<Option<Bucket>> = Vec::new();
    for (place, bucket) in timeline.buckets.iter().enumerate() {
        let merged = ((bucket_span(timeline, place).start - start) / step) as usize;
        buckets.resize(merged + 1, None);
        if let Some(bucket) = bucket {
            let sum = buckets[merged].get_or_insert_default();
            sum.visits = sum.visits.saturating_add(bucket.visits);
        }
    }
    Timeline { start, step, buckets }
}

pub(super) fn health(report: &TrafficReport) -> Markup {
    let timeline = &report.timeline;
    if timeline.buckets.len() < 2 {
        return html! {};
    }
    let legend = html! {
        @if report.totals.bot_hits > 0 {
            p.note { (key("upper")) "bots (above) " (key("lower")) "others" }
        }
    };
    let mut charts = Vec::from_iter(HITS.draw(timeline, legend));
    let mut note = format!("Per {}. ", time::step(timeline.step));
    for (chart, if_drawn, if_not) in [
        (CLIENT_ERRORS, "", "No client errors. "),
        (SERVER_ERRORS, "", "No server errors. "),
        (LATENCY, "Latency is that of the slowest window in each. ", ""),
    ] {
        let drawn = chart.draw(timeline, html! {});
        note += if drawn.is_some() { if_drawn } else { if_not };
        charts.extend(drawn);
    }
    let charts = html! { @for chart in charts { (chart) } };
    let cells = |b: &Bucket| {
        let latency = b.p95_ms.map_or_else(|| ABSENT.into(), p95);
        [count(b.hits), count(b.bot_hits), count(b.client_errors), count(b.server_errors), latency]
    };
    html! {
        div.card {
            (plot("health-chart", "Hits, errors and latency over time", timeline, charts, &note))
            (values("health-values", timeline, ["Hits", "By bots", "4xx", "5xx", "p95"], cells))
        }
    }
}

fn key(class: &str) -> Markup {
    html! { svg.key aria-hidden="true" { rect class=(class) width="100%" height="100%" {} } }
}

/// Charts on one time axis, which the script gives one cursor.
fn plot(id: &str, label: &str, timeline: &Timeline, charts: Markup, note: &str) -> Markup {
    html! {
        div.plot id=(id) role="group" aria-label=(label) { (charts) (axis(timeline)) }
        p.note {
            (note) "Times are UTC."
            @if timeline.buckets.iter().any(Option::is_none) { " " (key("gap")) "No hits logged." }
            span.hint { " For values, point at the chart, or tab to it and press ← or →." }
        }
    }
}

/// One row per bucket. The script takes its read-outs from here.
fn values<const N: usize>(
    id: &str,
    timeline: &Timeline,
    columns: [&str; N],
    cells: fn(&Bucket) -> [String; N],
) -> Markup {
    html! {
        details id=(id) {
            summary id={ (id) "-toggle" } { "Values as a table" }
            div.pane id={ (id) "-pane" } tabindex="0" role="group" aria-label="Values over time" {
                table {
                    thead { tr {
                        th scope="col" { "Time (UTC)" }
                        @for name in columns { th scope="col" { (name) } }
                    } }
                    tbody {
                        @for (place, bucket) in timeline.buckets.iter().enumerate() {
                            tr {
                                th { (bucket_name(timeline, place)) }
                                @if let Some(bucket) = bucket {
                                    @for cell in cells(bucket) { td { (cell) } }
                                } @else {
                                    td colspan=(N) { "No hits logged" }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

pub(super) fn worst(worst: &WorstWindows, period: Span) -> Markup {
    html! {
        div #worst .cards {
            (windows(period, "Most server errors", ["5xx", "Of hits"], &worst.server_errors, |b| {
                [count(b.server_errors), share(b.server_errors, b.hits)]
            }))
            (windows(period, "Most client errors", ["4xx", "Of hits"], &worst.client_errors, |b| {
                [count(b.client_errors), share(b.client_errors, b.hits)]
            }))
            (windows(period, "Slowest responses", ["p95", "Hits"], &worst.latency, |b| {
                [p95(b.p95_ms.unwrap_or_default()), count(b.hits)]
            }))
        }
    }
}

fn windows(
    period: Span,
    title: &str,
    columns: [&str; 2],
    rows: &[(Span, Bucket)],
    cells: fn(&Bucket) -> [String; 2],
) -> Markup {
    html! {
        @if !rows.is_empty() {
            div.card {
                h3 { (title) }
                table aria-label=(title) {
                    thead { tr {
                        th scope="col" { "Window (UTC)" }
                        @for name in columns { th scope="col" { (name) } }
                    } }
                    tbody {
                        @for (span, bucket) in rows {
                            tr {
                                th scope="row" { (time::window(*span, period)) }
                                @for cell in cells(bucket) { td { (cell) } }
                            }
                        }
                    }
                }
            }
        }
    }
}
