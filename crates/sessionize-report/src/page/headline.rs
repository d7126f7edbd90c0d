//! The top of the page: five figures, how the visits were counted, and what stands out.

use maud::{Markup, html};

use super::text::{self, ABSENT, Logged, about, count, counted, ratio, share};
use super::time;
use crate::figures::{DIRECT, INTERNAL, PeriodTotals, Span, TrafficReport};

#[derive(Clone, Copy)]
enum Unit {
    Count,
    Ratio,
    Seconds,
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Count => count(value as u64),
            Self::Ratio => text::percent(value),
            Self::Seconds => text::length(value),
        }
    }

    fn change(self, now: f64, before: f64) -> String {
        let arrow = if now > before { "▲" } else { "▼" };
        let (difference, was) = ((now - before).abs(), self.show(before));
        match self {
            _ if self.show(now) == was => "No change".into(),
            Self::Ratio => format!("{arrow} {:.1} points from {was}", difference * 100.0),
            _ if before == 0.0 => format!("{arrow} from {was}"),
            _ => format!("{arrow} {} from {was}", text::percent(difference / before)),
        }
    }
}

struct Tile {
    id: &'static str,
    label: &'static str,
    unit: Unit,
    value: Option<f64>,
    approximate: bool,
    detail: Markup,
}

fn tiles(totals: &PeriodTotals) -> [Tile; 5] {
    [
        Tile {
            id: "visits",
            label: "Visits",
            unit: Unit::Count,
            value: Some(totals.visits as f64),
            approximate: false,
            detail: html! { "with " (counted(totals.pageviews, "pageview")) },
        },
        Tile {
            id: "visitors",
            label: "Visitors",
            unit: Unit::Count,
            value: Some(totals.visitors as f64),
            approximate: totals.visitors_approximate,
            detail: html! { "each counted once" },
        },
        Tile {
            id: "bounce-rate",
            label: "Bounce rate",
            unit: Unit::Ratio,
            value: ratio(totals.bounces, totals.visits),
            approximate: false,
            detail: html! { "saw one page only" },
        },
        Tile {
            id: "median-length",
            label: "Median length",
            unit: Unit::Seconds,
            value: totals.median_visit_seconds,
            approximate: totals.median_approximate,
            detail: html! { "of all visits" },
        },
        Tile {
            id: "bot-share",
            label: "Bot share",
            unit: Unit::Ratio,
            value: ratio(totals.bot_hits, totals.hits),
            approximate: false,
            detail: html! {
                "of " (figure("hits", totals.hits)) @if totals.hits == 1 { " hit" } @else { " hits" }
            },
        },
    ]
}

fn figure(id: &str, value: u64) -> Markup {
    html! { b data-figure=(id) data-value=(value) { (count(value)) } }
}

pub(super) fn section(report: &TrafficReport) -> Markup {
    let totals = &report.totals;
    let before = report.before.as_ref().map(|(_, totals)| tiles(totals));
    let trend = report.trend.as_ref().filter(|_| before.is_none());
    let recent =
        trend.map(|[(span, last), (_, earlier)]| (name_of(*span), tiles(last), tiles(earlier)));
    let comparison = |place: usize, now: &Tile| match (&before, &recent) {
        (Some(before), _) => Some(now.unit.change(now.value?, before[place].value?)),
        (None, Some((name, last, earlier))) => {
            let (last, earlier) = (last[place].value?, earlier[place].value?);
            Some(format!("{name} {}: {}", now.unit.show(last), now.unit.change(last, earlier)))
        }
        (None, None) => None,
    };
    html! {
        section #headline aria-label="Summary" {
            div.card.summary {
                dl.tiles {
                    @for (place, now) in tiles(totals).iter().enumerate() {
                        (tile(now, comparison(place, now)))
                    }
                }
                div.workings {
                    p #reconciliation {
                        span {
                            (figure("sessions", totals.sessions))
                            @if totals.sessions == 1 { " session" } @else { " sessions" }
                        } " "
                        span { "− " (figure("bot-sessions", totals.bot_sessions)) " by bots" } " "
                        span {
                            "− " (figure("no-page-sessions", totals.no_page_sessions))
                            " without a page"
                        } " "
                        span { "= " b { (counted(totals.visits, "visit")) } }
                    }
                    @if let Some((span, _)) = report.before {
                        p.note { "Compared with " (time::period(span)) }
                    } @else if let Some([(last, _), _]) = trend {
                        p.note { (name_of(*last)) ": " (time::period(*last)) ", against the one before" }
                    } @else if report.period.is_some() {
                        p.note { "No earlier period to compare with" }
                    }
                }
            }
            @match report.period {
                Some(period) => (findings(report, period)),
                None => (nothing(report.narrowed)),
            }
        }
    }
}

/// A trend spans a day or a week.
fn name_of(span: Span) -> &'static str {
    if span.end - span.start > 86_400 { "Last week" } else { "Last day" }
}

fn tile(tile: &Tile, comparison: Option<String>) -> Markup {
    html! {
        div {
            dt { (tile.label) }
            dd.value {
                @if tile.approximate { small title="Approximate" { (about(true)) } }
                span data-figure=(tile.id) data-value=[tile.value] {
                    (tile.value.map_or_else(|| ABSENT.into(), |value| tile.unit.show(value)))
                }
            }
            dd.note { (tile.detail) }
            @if let Some(comparison) = comparison {
                dd.change { (comparison) }
            }
        }
    }
}

/// The first row of each list that answers a weekly question, linked to the rest.
fn findings(report: &TrafficReport, period: Span) -> Markup {
    let totals = &report.totals;
    let finding = |target: &str, label: &str, answer: Markup, detail: String| {
        html! {
            div { dt { a href={ "#" (target) } { (label) } } dd.answer { (answer) } dd.note { (detail) } }
        }
    };
    let of_visits = |visits| format!("{} of visits", share(visits, totals.visits));
    let itself = report.quality.self_referral.as_ref().map_or(INTERNAL, |source| &source.name);
    let is_other_site = |name: &str| ![DIRECT, INTERNAL, itself].contains(&name);
    let referrer = report.sources.rows.iter().find(|source| is_other_site(&source.name));
    html! {
        dl #findings {
            @if let Some(path) = report.landings.rows.first() {
                (finding("landings", "Top landing page", html! { (Logged(&path.name)) }, of_visits(path.visits)))
            }
            @if let Some(source) = referrer {
                (finding("sources", "Top referrer", html! { (Logged(&source.name)) }, of_visits(source.visits)))
            }
            @if let Some(bot) = report.bots.rows.first() {
                @let load = format!("{}, {}", counted(bot.hits, "hit"), text::bytes(bot.bytes));
                (finding("bots", "Busiest bot", html! { (Logged(&bot.name)) }, load))
            }
            @if let Some((span, worst)) = report.worst.server_errors.first() {
                @let errors = format!("{} of {}", count(worst.server_errors), counted(worst.hits, "hit"));
                (finding("health", "Most server errors", html! { (errors) }, time::window(*span, period)))
            } @else {
                (finding("health", "Server errors", html! { "None" }, format!("in {}", counted(totals.hits, "hit"))))
            }
            @if let Some((span, worst)) = report.worst.latency.first() {
                @let p95 = text::latency(worst.p95_ms.unwrap_or_default());
                (finding("health", "Worst p95 latency", html! { (about(true)) (p95) }, time::window(*span, period)))
            }
        }
    }
}

fn nothing(narrowed: bool) -> Markup {
    html! {
        div #empty .card {
            @if narrowed {
                h2 { "No hits in this period" }
                p { "Widen " code { "--since" } " and " code { "--until" } ", or leave them out to see everything." }
            } @else {
                h2 { "No hits yet" }
                p {
                    "The tables are empty. Read a log with " code { "sessionize run access.log" }
                    ", or see how its lines parse with " code { "sessionize inspect access.log" } "."
                }
            }
        }
    }
}
