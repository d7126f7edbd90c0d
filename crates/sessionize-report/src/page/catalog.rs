//! What each section of the page shows.

use maud::{Markup, html};

use super::text::{ABSENT, bytes, latency, percent, whole};
use crate::query::Row;
use crate::query::Subject::{self, Hits, Visits};

/// Stands for `verdict=person`, where the page leads with people.
pub(super) const PEOPLE: &str = "people";

/// A figure that follows from a row's measures.
pub(super) struct Metric {
    pub id: &'static str,
    pub label: &'static str,
    /// If there is one alone, rows can be ranked by the figure.
    pub measures: &'static [&'static str],
    combine: fn(f64, f64) -> f64,
    pub show: fn(f64) -> String,
    pub tone: Tone,
}

/// How a figure is drawn, and whether more of it is good news.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tone {
    Good,
    Neutral,
    Bad,
}

impl Metric {
    const fn plain(label: &'static str, measure: &'static [&'static str; 1], tone: Tone) -> Self {
        Self {
            id: measure[0],
            label,
            measures: measure,
            combine: |only, _| only,
            show: whole,
            tone,
        }
    }

    fn from(&self, measure: impl Fn(&str) -> Option<f64>) -> Option<f64> {
        let (first, last) = (self.measures.first()?, self.measures.last()?);
        Some((self.combine)(measure(first)?, measure(last)?)).filter(|it| it.is_finite())
    }

    pub(super) fn of(&self, row: &Row) -> Option<f64> {
        self.from(|name| row.get(name))
    }

    pub(super) fn before(&self, row: &Row) -> Option<f64> {
        self.from(|name| row.get_before(name))
    }

    /// How a row's figure differs from that of the period before, which `is_spelled_out` or a tip.
    pub(super) fn change(&self, row: &Row, is_spelled_out: bool) -> Markup {
        let (now, before) = (self.of(row), self.before(row));
        let rise = now
            .zip(before)
            .filter(|(_, before)| *before > 0.0)
            .map(|(now, before)| now / before - 1.0);
        let text = match rise {
            None if before.is_some() && now > before => "new".into(),
            None => ABSENT.into(),
            Some(0.0) => "±0%".into(),
            Some(rise) if rise >= 9.0 => format!("↑ {:.0}×", rise + 1.0),
            Some(rise) => {
                format!("{} {:.0}%", if rise > 0.0 { '↑' } else { '↓' }, 100.0 * rise.abs())
            }
        };
        let is_news = self.tone != Tone::Neutral && rise.is_some_and(|rise| rise != 0.0);
        let is_better = (rise > Some(0.0)) == (self.tone == Tone::Good);
        let from = format!("from {}", before.map_or(ABSENT.into(), self.show));
        html! {
            span.change.better[is_news && is_better].worse[is_news && !is_better] title=(from) data-before=[before] {
                (text) @if is_spelled_out && before.is_some() { " " span { (from) } }
            }
        }
    }
}

pub(super) const VISITS: Metric = Metric::plain("Visits", &["visits"], Tone::Good);
const VISITORS: Metric = Metric::plain("Visitors", &["visitors"], Tone::Good);
const PAGEVIEWS: Metric = Metric::plain("Pageviews", &["pageviews"], Tone::Good);
const DEPTH: Metric = Metric {
    id: "depth",
    label: "Pages per visit",
    measures: &["pageviews", "visits"],
    combine: |pageviews, visits| pageviews / visits,
    show: |pages| format!("{pages:.2}"),
    tone: Tone::Good,
};
const BOUNCE_RATE: Metric = Metric {
    id: "bounce_rate",
    label: "Bounce rate",
    measures: &["bounces", "visits"],
    show: percent,
    tone: Tone::Bad,
    ..DEPTH
};
const HITS: Metric = Metric::plain("Hits", &["hits"], Tone::Neutral);
const ERRORS: Metric = Metric::plain("Errors", &["errors"], Tone::Bad);
const SERVER_ERRORS: Metric = Metric::plain("Server errors", &["server_errors"], Tone::Bad);
const CLIENT_ERRORS: Metric = Metric {
    id: "client_errors",
    label: "Client errors",
    measures: &["errors", "server_errors"],
    combine: |all, server| all - server,
    ..ERRORS
};
const BYTES: Metric =
    Metric { show: bytes, ..Metric::plain("Sent", &["bytes_sent"], Tone::Neutral) };
const LATENCY: Metric =
    Metric { show: latency, ..Metric::plain("Latency, p95", &["latency_p95_ms"], Tone::Bad) };

/// The values of a column, ranked by the first of its metrics.
pub(super) struct List {
    pub id: &'static str,
    pub title: &'static str,
    pub subject: Subject,
    pub by: &'static str,
    /// What its rows must have, besides the view's filters.
    pub require: &'static [&'static str],
    /// A card shows the first two, and the open list all.
    pub metrics: &'static [&'static Metric],
    /// What a row without a value is called.
    pub null: &'static str,
    /// Rows with fewer hits are left out.
    pub least: u32,
    pub remark: &'static str,
}

const fn visits(id: &'static str, title: &'static str, by: &'static str) -> List {
    let metrics = &[&VISITS, &BOUNCE_RATE, &VISITORS, &PAGEVIEWS, &DEPTH];
    List {
        id,
        title,
        subject: Visits,
        by,
        require: &[PEOPLE],
        metrics,
        null: "Unknown",
        least: 0,
        remark: "",
    }
}

const fn hits(
    id: &'static str,
    title: &'static str,
    by: &'static str,
    require: &'static [&'static str],
) -> List {
    List {
        subject: Hits,
        require,
        metrics: &[&HITS, &BYTES, &ERRORS, &LATENCY],
        ..visits(id, title, by)
    }
}

pub(super) struct Card {
    pub title: &'static str,
    pub lists: &'static [List],
}

pub(super) struct Section {
    pub id: &'static str,
    pub title: &'static str,
    pub subject: Subject,
    pub require: &'static [&'static str],
    pub tiles: &'static [&'static Metric],
    pub cards: &'static [Card],
}

const PLACES: &str = "Places come from a country in the log, or from a --geoip database.";
const BOT: &str = "verdict=bot";
const AI: &[&str] = &["bot_category=ai_*"];
const SCANNERS: &[&str] = &["verdict_reason=probe", "verdict_reason=errors", "verdict_reason=rate"];

pub(super) static SECTIONS: [Section; 3] = [
    Section {
        id: "people",
        title: "People",
        subject: Visits,
        require: &[PEOPLE],
        tiles: &[&VISITS, &VISITORS, &PAGEVIEWS, &DEPTH, &BOUNCE_RATE],
        cards: &[
            Card {
                title: "Where they came from",
                lists: &[
                    visits("channels", "Channels", "channel"),
                    List { null: "Direct or internal", ..visits("sources", "Sources", "source") },
                    List {
                        null: "No campaign",
                        ..visits("campaigns", "Campaigns", "utm_campaign")
                    },
                ],
            },
            Card {
                title: "What they saw",
                lists: &[
                    visits("landings", "Landing pages", "landing_path"),
                    List {
                        require: &[PEOPLE, "is_pageview=true"],
                        metrics: &[&VISITS, &VISITORS],
                        ..visits("pages", "Top pages", "path")
                    },
                    visits("exits", "Exit pages", "exit_path"),
                ],
            },
            Card {
                title: "What they used",
                lists: &[
                    visits("browsers", "Browsers", "browser"),
                    visits("systems", "Systems", "os"),
                    visits("devices", "Devices", "is_mobile"),
                ],
            },
            Card {
                title: "Where they were",
                lists: &[
                    List { remark: PLACES, ..visits("countries", "Countries", "country") },
                    List { remark: PLACES, ..visits("regions", "Regions", "region") },
                    List { remark: PLACES, ..visits("cities", "Cities", "city") },
                    List { remark: PLACES, ..visits("networks", "Networks", "as_org") },
                ],
            },
        ],
    },
    Section {
        id: "health",
        title: "Health",
        subject: Hits,
        require: &[],
        tiles: &[&HITS, &SERVER_ERRORS, &CLIENT_ERRORS, &LATENCY, &BYTES],
        cards: &[
            Card {
                title: "Failing paths",
                lists: &[
                    hits("server-errors", "Server errors", "path", &["status=5xx"]),
                    hits("client-errors", "Client errors", "path", &["status=4xx"]),
                ],
            },
            Card {
                title: "Clients",
                lists: &[
                    hits(
                        "failing-clients",
                        "With errors",
                        "client_ip",
                        &["status=4xx", "status=5xx"],
                    ),
                    hits("clients", "Busiest", "client_ip", &[]),
                ],
            },
            Card {
                title: "Costly paths",
                lists: &[
                    List {
                        metrics: &[&BYTES, &HITS, &ERRORS, &LATENCY],
                        ..hits("heaviest", "Heaviest", "path", &[])
                    },
                    List {
                        metrics: &[&LATENCY, &HITS, &ERRORS, &BYTES],
                        least: 5,
                        remark: "Paths with at least five hits.",
                        ..hits("slowest", "Slowest", "path", &[])
                    },
                    hits("busiest", "Busiest", "path", &[]),
                ],
            },
            Card {
                title: "Requests",
                lists: &[
                    List { null: "No response", ..hits("statuses", "Statuses", "status", &[]) },
                    hits("kinds", "Kinds", "kind", &[]),
                    hits("methods", "Methods", "method", &[]),
                    hits("hosts", "Hosts", "host", &[]),
                ],
            },
        ],
    },
    Section {
        id: "bots",
        title: "Bots",
        subject: Hits,
        require: &[BOT],
        tiles: &[&HITS, &BYTES, &ERRORS],
        cards: &[
            Card {
                title: "Who they are",
                lists: &[
                    List {
                        null: "Posing as browsers",
                        ..hits("categories", "Categories", "bot_category", &[BOT])
                    },
                    hits("names", "Names", "bot", &["bot!="]),
                ],
            },
            Card {
                title: "Scanners",
                lists: &[
                    hits("verdicts", "Verdicts", "verdict_reason", SCANNERS),
                    hits("scanners", "Clients", "client_ip", SCANNERS),
                    hits("probes", "Paths", "path", SCANNERS),
                ],
            },
            Card {
                title: "What AI takes",
                lists: &[
                    hits("ai-crawlers", "Crawlers", "bot", AI),
                    hits("ai-paths", "Paths", "path", AI),
                ],
            },
            Card {
                title: "Visits that AI sends",
                lists: &[
                    List {
                        require: &[PEOPLE, "channel=AI Assistant"],
                        ..visits("assistants", "Assistants", "source")
                    },
                    List {
                        require: &[PEOPLE, "channel=AI Assistant"],
                        ..visits("ai-landings", "Landing pages", "landing_path")
                    },
                ],
            },
        ],
    },
];

/// The plain words for a value that the tables keep as a code.
pub(super) fn label(column: &str, value: &str) -> Option<&'static str> {
    Some(match (column, value) {
        ("is_mobile", "true") => "Mobile",
        ("is_mobile", "false") => "Desktop",
        ("verdict_reason", "probe") => "Probed for weak spots",
        ("verdict_reason", "errors") => "Got mostly errors",
        ("verdict_reason", "rate") => "Too many pages, too fast",
        ("bot_category", "search") => "Search engines",
        ("bot_category", "ai_training") => "AI training",
        ("bot_category", "ai_search") => "AI search",
        ("bot_category", "ai_user") => "AI assistants",
        ("bot_category", "seo") => "SEO tools",
        ("bot_category", "monitor") => "Monitors",
        ("bot_category", "feed") => "Feed readers",
        ("bot_category", "preview") => "Link previews",
        ("bot_category", "library") => "HTTP libraries",
        ("bot_category", "scanner") => "Scanners",
        ("bot_category", "other") => "Other bots",
        _ => return None,
    })
}
