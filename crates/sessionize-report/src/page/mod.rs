//! Draws a [`TrafficReport`] as one HTML page that needs no network, and no script to be read.
//!
//! `maud` escapes whatever is spliced into markup, so a log's text stays text. Only this module's
//! own style sheet and script bypass it, and the page's policy allows nothing but those two.

mod chart;
mod headline;
mod lists;
mod notices;
#[cfg(test)]
mod tests;
mod text;
mod time;
mod timeline;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use crate::figures::{Span, TrafficReport};
use text::Logged;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

impl TrafficReport {
    /// The whole page, as one HTML document.
    pub fn to_html(&self) -> String {
        render(self, None)
    }
}

/// The whole page. With `refresh_seconds` it fetches itself anew that often, so it must be served.
pub(crate) fn render(report: &TrafficReport, refresh_seconds: Option<u32>) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy(refresh_seconds.is_some()));
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                meta name="robots" content="noindex";
                @if let Some(seconds) = refresh_seconds {
                    noscript { meta http-equiv="refresh" content=(seconds); }
                }
                title { "Traffic report" }
                // Without an icon, a browser asks the server for one.
                link rel="icon" href="data:,";
                style { (PreEscaped(STYLE)) }
            }
            body data-refresh=[refresh_seconds] {
                p #stale role="alert" hidden {
                    "The server does not answer. These are the last figures it sent."
                }
                main {
                    (masthead(report, refresh_seconds))
                    (headline::section(report))
                    (notices::section(report))
                    @if let Some(period) = report.period { (details(report, period)) }
                    (definitions(report))
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}

fn policy(refreshes: bool) -> String {
    let hash = |source: &str| BASE64_STANDARD.encode(Sha256::digest(source));
    format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; img-src data:; \
         base-uri 'none'; form-action 'none'{}",
        hash(STYLE),
        hash(SCRIPT),
        if refreshes { "; connect-src 'self'" } else { "" },
    )
}

fn masthead(report: &TrafficReport, refresh_seconds: Option<u32>) -> Markup {
    // A host with nearly all the hits names the site.
    let site = report.hosts.rows.first().filter(|host| host.count > report.totals.hits / 10 * 9);
    html! {
        header {
            div {
                h1 { "Traffic report" @if let Some(site) = site { " for " (Logged(&site.name)) } }
                p.period {
                    @if let Some(period) = report.period { (time::period(period)) " UTC" }
                    @if let Some(seconds) = refresh_seconds {
                        " " span.live { "Live, every " (seconds) " s" }
                    }
                }
            }
            @if report.period.is_some() {
                nav aria-label="Sections" {
                    a href="#visits" { "Visits" }
                    a href="#health" { "Errors" }
                    a href="#robots" { "Bots" }
                    a href="#audience" { "Audience" }
                    a href="#definitions" { "Definitions" }
                }
            }
        }
    }
}

fn details(report: &TrafficReport, period: Span) -> Markup {
    html! {
        section #visits {
            h2 { "Visits" }
            (timeline::visits(&report.timeline))
            (lists::journeys(report))
        }
        section #health {
            h2 { "Load, errors and latency" }
            (timeline::health(report))
            (timeline::worst(&report.worst, period))
            (lists::failures(report))
        }
        section #robots { h2 { "Bots and heavy clients" } (lists::robots(report)) }
        section #audience { h2 { "Audience" } (lists::audience(report)) }
    }
}

const TERMS: [(&str, &str); 9] = [
    ("Hit", "One request: a line of the log."),
    ("Session", "One user’s hits, up to a long pause: 30 minutes, unless --gap was set."),
    (
        "Bot",
        "A client that names itself a crawler, monitor or HTTP library. One that poses as a browser counts as a person.",
    ),
    ("Pageview", "A successful GET by no bot, for no image, script, style sheet or other asset."),
    ("Visit", "A session with a pageview. Its length runs from its first hit to its last."),
    ("Visitor", "A user with a visit: the log’s user ID, or else an address with its browser."),
    (
        "Source",
        "The site that referred a visit. “Direct” had no referer; “This site” mostly resumed after a long pause.",
    ),
    ("Bounce", "A visit with exactly one pageview."),
    ("p95 latency", "The time within which 95% of a window’s hits were answered, to within 1%."),
];

fn definitions(report: &TrafficReport) -> Markup {
    html! {
        section #definitions {
            h2 { "Definitions" }
            dl { @for (term, meaning) in TERMS { div { dt { (term) } dd { (meaning) } } } }
            p.note {
                "≈ marks an approximate figure. Times are UTC. Query strings are left out"
                @if report.masked { ", and addresses are masked" }
                ". Made by sessionize " (env!("CARGO_PKG_VERSION")) "."
            }
        }
    }
}
