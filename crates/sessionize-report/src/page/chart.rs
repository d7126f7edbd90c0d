//! A section's headline figures, and the chart of one of them over time.

use std::collections::HashMap;
use std::iter::successors;
use std::ops::Range;

use maud::{Markup, html};

use super::catalog::{Metric, Section, Tone, VISITS};
use super::context::Page;
use super::notices;
use super::text::{ABSENT, compact, counted, whole};
use super::view::View;
use crate::error::Result;
use crate::period::{self, Unit, word_for};
use crate::query::Subject;

const MOST_BARS: i64 = 200;
const LABELS: usize = 6;

pub(super) fn headline(page: &Page<'_>, section: &Section) -> Result<Markup> {
    let totals =
        page.ask(section.id, section.subject, &page.words(section.require, section.tiles))?;
    let Some(row) = totals.rows.first() else {
        return Ok(html! { div.card { (notices::needs_hits(page)) } });
    };
    let chosen = section
        .tiles
        .iter()
        .find(|it| page.view.get("metric") == Some(it.id))
        .unwrap_or(&section.tiles[0]);
    Ok(html! {
        div.card.headline {
            div.tiles {
                @for metric in section.tiles {
                    @let (id, now) = (format!("{}-{}", section.id, metric.id), metric.of(row));
                    a.tile id=(id) href=[page.link(&page.view.with("metric", metric.id))]
                        aria-current=[(metric.id == chosen.id).then_some("true")] {
                        span.label {
                            (metric.label)
                            @if metric.id == VISITS.id && page.leads_with_people() { " by people" }
                            @if section.id == "bots" && metric.id == "hits" { " by bots" }
                        }
                        span.value data-value=[now] { (now.map_or(ABSENT.into(), metric.show)) }
                        @if page.before.is_some() { (metric.change(row, true)) }
                    }
                }
            }
            (chart(page, section, chosen)?)
            div.remarks {
                @if section.subject == Subject::Visits { (unconfirmed(page)?) }
                (notices::of_answer(&totals))
            }
        }
    })
}

/// Sets the visits that nothing confirms beside those of people.
fn unconfirmed(page: &Page<'_>) -> Result<Markup> {
    let words = page.words(&[], &[]).without(&["compare"]).with("measures", "visits,person_visits");
    let all = page.ask("visits", Subject::Visits, &words)?;
    let [visits, people] =
        ["visits", "person_visits"].map(|name| all.rows.first().and_then(|row| row.get(name)));
    let (visits, people) = (visits.unwrap_or(0.0), people.unwrap_or(0.0));
    Ok(html! {
        p #confirmed {
            b { (counted(visits as u64, "visit")) } " in all"
            @if let Some(doubt) = page.doubt {
                ". People cannot be told from programs, as " (doubt) "."
            } @else {
                ": " (whole(people)) " by people, and " (whole(visits - people))
                " unconfirmed, which loaded no style sheet, script, image or font. "
                @let (view, text) = match page.view.get("who") {
                    Some("all") => (page.view.without(&["who"]), "Show people only"),
                    _ => (page.view.with("who", "all"), "Include the unconfirmed"),
                };
                @if let Some(href) = page.link(&view) { a #who href=(href) { (text) } }
            }
        }
    })
}

/// The figure of each unit of time that has rows, by the unit's start.
fn series(
    page: &Page<'_>,
    section: &Section,
    metric: &Metric,
    unit: Unit,
    range: &Range<i64>,
) -> Result<Option<HashMap<i64, f64>>> {
    let zone = &page.period.zone;
    let words = page.words(section.require, &[metric]).without(&["compare"]);
    let words = words.between(&word_for(range.start, zone), &word_for(range.end, zone));
    let words = words.with("by", unit.name()).with("sort", "value").with("limit", "100000");
    let is_earlier = page.period.since.is_some_and(|since| range.start < since);
    let answer = page.ask(
        &format!("{}-over-time{}", section.id, if is_earlier { "-before" } else { "" }),
        section.subject,
        &words,
    )?;
    let point = |row: &crate::Row| {
        Some((period::parse_time(&row.value.to_text()?, zone).ok()?, metric.of(row)?))
    };
    Ok((!notices::lacks_hits(&answer)).then(|| answer.rows.iter().filter_map(point).collect()))
}

struct Bar {
    start: i64,
    now: Option<f64>,
    before: Option<f64>,
    view: View,
}

fn chart(page: &Page<'_>, section: &Section, metric: &Metric) -> Result<Markup> {
    let (zone, extent) = (&page.period.zone, page.extent.clone().unwrap_or_default());
    let range = page.period.since.unwrap_or(extent.start)..page.period.until.unwrap_or(extent.end);
    // A log may have stamps in the last days of the year 9999, where the calendar ends.
    let range = range.start..range.end.min(jiff::Timestamp::MAX.as_microsecond());
    if range.is_empty() {
        return Ok(html! {});
    }
    let is_coarse_enough = |unit: &Unit| unit.steps(range.start, range.end) <= MOST_BARS;
    let unit = Unit::ALL.map(|it| it.1).into_iter().find(is_coarse_enough).unwrap_or(Unit::Year);
    let Some(now) = series(page, section, metric, unit, &range)? else {
        return Ok(notices::needs_hits(page));
    };
    let earlier = page.before.as_ref().map(|before| before.range());
    let before = earlier
        .as_ref()
        .map(|range| series(page, section, metric, unit, range))
        .transpose()?
        .flatten();
    let next = |start: &i64| {
        Some(unit.start(*start, 1, zone)).filter(|next| next > start && *next < range.end)
    };
    let bar = |(steps, start): (i64, i64)| {
        let [since, until] = [start.max(range.start), unit.start(start, 1, zone).min(range.end)];
        let counterpart = earlier.as_ref().map(|earlier| unit.start(earlier.start, steps, zone));
        Bar {
            start,
            now: now.get(&start).copied(),
            before: before
                .as_ref()
                .zip(counterpart)
                .and_then(|(all, start)| all.get(&start).copied()),
            view: page.view.between(&word_for(since, zone), &word_for(until, zone)),
        }
    };
    let bars = Vec::from_iter(
        (0..).zip(successors(Some(unit.start(range.start, 0, zone)), next)).map(bar),
    );
    Ok(html! {
        (draw(page, section.id, metric, unit, &bars))
        @if page.has_strays && page.period.since.and(page.period.until).is_none() {
            p.note { "The chart leaves out hits that are stamped far from the rest. The totals have them." }
        }
    })
}

/// A round number that is at least `most`, and whose half is round too.
fn ceiling(most: f64, metric: &Metric) -> f64 {
    let unit = if metric.id == "bytes_sent" {
        1024_f64.powi(most.max(1.0).log(1024.0) as i32)
    } else {
        1.0
    };
    let power = unit * 10_f64.powf((most / unit).log10().floor());
    let round = [1.0, 2.0, 4.0, 6.0, 8.0, 10.0]
        .map(|times| times * power)
        .into_iter()
        .find(|it| *it >= most);
    round.unwrap_or(most).max(if metric.measures.len() == 1 { 2.0 } else { 0.02 })
}

fn draw(page: &Page<'_>, id: &str, metric: &Metric, unit: Unit, bars: &[Bar]) -> Markup {
    let most = bars.iter().flat_map(|bar| [bar.now, bar.before]).flatten().fold(0.0, f64::max);
    let (top, width) = (ceiling(most, metric), 100.0 / bars.len() as f64);
    let percent = |share: f64| format!("{share:.3}%");
    let height = |value: f64| if value > 0.0 { (100.0 * value / top).max(0.6) } else { 0.0 };
    let is_sum =
        metric.measures.len() == 1 && metric.id != "latency_p95_ms" || metric.id == "client_errors";
    let show =
        |value: Option<f64>| value.or(is_sum.then_some(0.0)).map_or(ABSENT.into(), metric.show);
    let (long, short) = match unit {
        Unit::Minute => ("%a %-d %b %Y, %H:%M", "%H:%M"),
        Unit::Hour if bars.len() <= 48 => ("%a %-d %b %Y, %H:%M", "%H:%M"),
        Unit::Hour => ("%a %-d %b %Y, %H:%M", "%-d %b"),
        Unit::Day => ("%a %-d %b %Y", "%-d %b"),
        Unit::Week => ("Week of %-d %b %Y", "%b %Y"),
        Unit::Month => ("%B %Y", "%b %Y"),
        Unit::Year => ("%Y", "%Y"),
    };
    let time =
        |bar: &Bar, form| period::zoned(bar.start, &page.period.zone).strftime(form).to_string();
    // Where the labels are dates, they stand at midnights.
    let marked = Vec::from_iter((0..bars.len()).filter(|at| {
        *at > 0 && time(&bars[at - 1], short) != time(&bars[*at], short)
            || bars.len() <= 48 && *at == 0
    }));
    html! {
        div.plot {
            svg.chart.bad[metric.tone == Tone::Bad] id={ (id) "-chart" } role="group"
                aria-label={ (metric.label) " by " (unit.name()) } {
                @for share in [0.0, 0.5, 1.0] {
                    @let (y, value) = (percent(100.0 - 100.0 * share), top * share);
                    line x1="0" x2="100%" y1=(y) y2=(y) {}
                    text.level x="-8" y=(y) dy="4" aria-hidden="true" {
                        (if is_sum && metric.id != "bytes_sent" { compact(value) } else { (metric.show)(value) })
                    }
                }
                @for (number, at) in marked.iter().step_by(marked.len().div_ceil(LABELS).max(1)).enumerate() {
                    text.time.minor[number % 2 == 1] x=(percent((*at as f64 + 0.5) * width)) y="100%" dy="18" aria-hidden="true" {
                        (time(&bars[*at], short))
                    }
                }
                @for (at, bar) in bars.iter().enumerate() {
                    @let (x, inner) = (percent((at as f64 + 0.1) * width), percent(0.8 * width));
                    @let before = page.before.as_ref().map(|_| format!(", before: {}", show(bar.before)));
                    a.bar id={ (id) "-bar-" (bar.start / 1_000_000) } href=[page.link(&bar.view)] tabindex="-1"
                        role=[page.liveness.is_none().then_some("img")] data-value=[bar.now]
                        aria-label={ (time(bar, long)) "\n" (metric.label) ": " (show(bar.now)) (before.unwrap_or_default()) } {
                        rect.slot x=(percent(at as f64 * width)) width=(percent(width)) height="100%" {}
                        @if let Some(before) = bar.before.map(height) {
                            rect.before x=(x) width=(inner) y=(percent(100.0 - before)) height=(percent(before)) {}
                        }
                        @if let Some(now) = bar.now.map(height) {
                            rect.now x=(x) width=(inner) y=(percent(100.0 - now)) height=(percent(now)) {}
                        }
                    }
                }
            }
        }
    }
}
