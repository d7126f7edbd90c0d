//! The rankings: each a table, with a bar for its first figure.

use maud::{Markup, html};

use super::text::{self, Logged, about, count, ratio, share};
use crate::figures::{Client, EntryPoint, NamedCount, Ranking, TrafficReport};

/// The rows shown before the reader asks for all.
const FIRST_ROWS: usize = 10;

pub(super) fn journeys(report: &TrafficReport) -> Markup {
    let totals = &report.totals;
    html! {
        @if totals.visits > 0 {
            div.cards.pairs {
                (entries("Path", &report.landings).card("landings", "Landing pages"))
                (entries("Source", &report.sources).card("sources", "Sources"))
                (counts("Path", "Views", &report.pages, totals.pageviews).card("pages", "Top pages"))
                (counts("Path", "Visits", &report.exits, totals.visits).card("exits", "Exit pages"))
            }
        }
    }
}

pub(super) fn failures(report: &TrafficReport) -> Markup {
    let totals = &report.totals;
    html! {
        div.cards {
            @if totals.server_errors > 0 {
                (counts("Path", "5xx", &report.server_error_paths, totals.server_errors)
                    .card("server-error-paths", "Paths with server errors"))
            }
            @if totals.client_errors > 0 {
                (counts("Path", "4xx", &report.client_error_paths, totals.client_errors)
                    .card("client-error-paths", "Paths with client errors"))
            }
            (statuses(report).card("statuses", "Statuses"))
        }
    }
}

pub(super) fn robots(report: &TrafficReport) -> Markup {
    html! {
        @if report.masked {
            p.lead.note { "Each address has its own row, but only its network is shown, so names may repeat." }
        }
        div.cards.pairs {
            (clients("Bot", &report.bots).card("bots", "Bots"))
            (clients("Address", &report.clients).card("clients", "Busiest clients"))
            (clients("Address", &report.scanners).card("scanners", "Scanners: only ever got errors"))
        }
    }
}

pub(super) fn audience(report: &TrafficReport) -> Markup {
    let totals = &report.totals;
    html! {
        p.lead {
            @if totals.visits == 0 {
                "There were no visits."
            } @else if report.quality.no_agents && totals.mobile_visits == 0 {
                "Without user agents, the log says nothing of browsers or devices."
            } @else {
                b data-figure="mobile-share" { (share(totals.mobile_visits, totals.visits)) }
                " of visits came from a mobile device."
            }
        }
        div.cards {
            @if totals.visits > 0 && !report.quality.no_agents {
                (counts("Browser", "Visits", &report.browsers, totals.visits).card("browsers", "Browsers"))
                (counts("System", "Visits", &report.systems, totals.visits).card("systems", "Systems"))
            }
            @if !report.hosts.rows.is_empty() {
                (counts("Host", "Hits", &report.hosts, totals.hits).card("hosts", "Hosts"))
            }
        }
    }
}

struct RankingCard<'a> {
    /// The headings of the name, the count, and each of a row's `cells`.
    columns: Vec<&'a str>,
    rows: Vec<Row<'a>>,
    approximate: bool,
}

struct Row<'a> {
    name: &'a str,
    remark: Option<&'a str>,
    count: u64,
    cells: Vec<String>,
}

fn counts<'a>(
    name: &'a str,
    unit: &'a str,
    list: &'a Ranking<NamedCount>,
    total: u64,
) -> RankingCard<'a> {
    let rows = list.rows.iter().map(|row| Row {
        name: &row.name,
        remark: None,
        count: row.count,
        // Counts of whole days can pass the total of a shorter period.
        cells: vec![if row.count > total { text::ABSENT.into() } else { share(row.count, total) }],
    });
    let columns = vec![name, unit, "Share"];
    RankingCard { columns, rows: rows.collect(), approximate: list.approximate }
}

fn entries<'a>(name: &'a str, list: &'a Ranking<EntryPoint>) -> RankingCard<'a> {
    let rows = list.rows.iter().map(|row| Row {
        name: &row.name,
        remark: None,
        count: row.visits,
        cells: vec![share(row.bounces, row.visits)],
    });
    let columns = vec![name, "Visits", "Bounce"];
    RankingCard { columns, rows: rows.collect(), approximate: list.approximate }
}

fn clients<'a>(name: &'a str, list: &'a Ranking<Client>) -> RankingCard<'a> {
    let rows = list.rows.iter().map(|row| Row {
        name: &row.name,
        remark: row.agent.as_deref(),
        count: row.hits,
        cells: vec![text::bytes(row.bytes), count(row.errors)],
    });
    let columns = vec![name, "Hits", "Sent", "Errors"];
    RankingCard { columns, rows: rows.collect(), approximate: list.approximate }
}

fn statuses(report: &TrafficReport) -> RankingCard<'_> {
    let mut ranking = counts("Status", "Hits", &report.statuses, report.totals.hits);
    for row in &mut ranking.rows {
        row.remark = status_meaning(row.name);
    }
    ranking
}

fn status_meaning(status: &str) -> Option<&'static str> {
    Some(match status {
        "200" => "OK",
        "201" => "Created",
        "204" => "No content",
        "206" => "Partial content",
        "301" | "308" => "Moved permanently",
        "302" | "303" | "307" => "Redirected",
        "304" => "Not modified",
        "400" => "Bad request",
        "401" => "Unauthorized",
        "403" => "Forbidden",
        "404" => "Not found",
        "405" => "Method not allowed",
        "408" => "Request timeout",
        "410" => "Gone",
        "416" => "Bad range",
        "429" => "Too many requests",
        "499" => "Client hung up",
        "500" => "Internal error",
        "502" => "Bad gateway",
        "503" => "Unavailable",
        "504" => "Gateway timeout",
        _ => return None,
    })
}

impl RankingCard<'_> {
    fn card(&self, id: &str, title: &str) -> Markup {
        html! {
            div.card.ranking id=(id) {
                div.caption {
                    h3 { (title) }
                    @if self.approximate && !self.rows.is_empty() { p.note { (about(true)) "approximate" } }
                }
                @if self.rows.is_empty() { p.note { "None in this period" } } @else { (self.table(title)) }
                @if self.rows.len() > FIRST_ROWS {
                    // The style sheet hides the later rows while this is closed.
                    details id={ (id) "-more" } {
                        summary id={ (id) "-toggle" } { (self.rows.len() - FIRST_ROWS) " more" }
                    }
                }
            }
        }
    }

    fn table(&self, title: &str) -> Markup {
        let most = self.rows.iter().map(|row| row.count).max().unwrap_or(0);
        html! {
            table aria-label=(title) {
                thead { tr { @for name in &self.columns { th scope="col" { (name) } } } }
                tbody {
                    @for (place, row) in self.rows.iter().enumerate() {
                        @let bar = ratio(row.count, most).unwrap_or(0.0) * 100.0;
                        tr class=[(place >= FIRST_ROWS).then_some("later")] {
                            th scope="row" {
                                svg aria-hidden="true" { rect width=(format!("{bar:.1}%")) height="100%" rx="3" {} }
                                (Logged(row.name))
                                @if let Some(remark) = row.remark { " " small { (Logged(remark)) } }
                            }
                            td { (count(row.count)) }
                            @for cell in &row.cells { td { (cell) } }
                        }
                    }
                }
            }
        }
    }
}
