//! Everything the page shows: bounded in size, however large the tables are.
//!
//! Text is already safe to pass on (no query strings, addresses masked unless asked for), but it is
//! still the log's text: the page escapes and shortens it. Times are whole seconds since the epoch,
//! and the page shows them in UTC.

use serde::Serialize;

/// The most buckets in a [`Timeline`].
pub const MAX_BUCKETS: usize = 400;
/// The most rows in a list. The page shows the first few, and the rest on request.
pub const MAX_ROWS: usize = 25;
/// The most windows in each list of [`WorstWindows`].
pub const MAX_WORST: usize = 5;

/// One period of the tables. The default is the report on empty tables.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct TrafficReport {
    /// What the report covers; `None` if no hit falls in it.
    pub period: Option<Span>,
    /// Whether `since` or `until` narrowed the period.
    pub narrowed: bool,
    /// The period's headline figures.
    pub totals: PeriodTotals,
    /// The equally long period before, if the tables cover it.
    pub before: Option<(Span, PeriodTotals)>,
    /// Without `since`: the period's last week (or day, in a shorter log) and the one before.
    pub trend: Option<[(Span, PeriodTotals); 2]>,
    /// Traffic over time.
    pub timeline: Timeline,
    /// The windows in which things went worst.
    pub worst: WorstWindows,
    /// Visits by landing path.
    pub landings: Ranking<EntryPoint>,
    /// Visits by source: a host, a search engine's name, or [`DIRECT`].
    pub sources: Ranking<EntryPoint>,
    /// Visits by exit path.
    pub exits: Ranking<NamedCount>,
    /// Pageviews by path.
    pub pages: Ranking<NamedCount>,
    /// Hits answered with 4xx, by path.
    pub client_error_paths: Ranking<NamedCount>,
    /// Hits answered with 5xx, by path.
    pub server_error_paths: Ranking<NamedCount>,
    /// Hits by status, in digits.
    pub statuses: Ranking<NamedCount>,
    /// Hits by host; empty if the log names none.
    pub hosts: Ranking<NamedCount>,
    /// Visits by browser.
    pub browsers: Ranking<NamedCount>,
    /// Visits by operating system.
    pub systems: Ranking<NamedCount>,
    /// Bots by name, most hits first.
    pub bots: Ranking<Client>,
    /// Addresses, most hits first.
    pub clients: Ranking<Client>,
    /// Addresses that only ever got errors, most hits first.
    pub scanners: Ranking<Client>,
    /// Whether addresses are masked.
    pub masked: bool,
    /// What the reader should know about the data.
    pub quality: DataQuality,
}

/// The source of visits that no other site referred.
pub const DIRECT: &str = "Direct";
/// The source of visits that a page of the site itself referred, as after a long pause.
pub const INTERNAL: &str = "This site";

/// A stretch of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Span {
    /// Its first second.
    pub start: i64,
    /// The second after its last.
    pub end: i64,
}

/// A period's sums. `sessions - bot_sessions - no_page_sessions == visits`.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct PeriodTotals {
    /// Sessions that start in the period.
    pub sessions: u64,
    /// Those of a bot, without a pageview.
    pub bot_sessions: u64,
    /// The others without a pageview.
    pub no_page_sessions: u64,
    /// Those with a pageview.
    pub visits: u64,
    /// Visits with exactly one pageview.
    pub bounces: u64,
    /// Visits from a mobile device.
    pub mobile_visits: u64,
    /// Distinct users with a visit.
    pub visitors: u64,
    /// Whether `visitors` is an estimate.
    pub visitors_approximate: bool,
    /// The median length of a visit, bounces included; `None` without a visit.
    pub median_visit_seconds: Option<f64>,
    /// Whether `median_visit_seconds` is an estimate.
    pub median_approximate: bool,
    /// Requests.
    pub hits: u64,
    /// Hits by bots.
    pub bot_hits: u64,
    /// Hits that are pageviews.
    pub pageviews: u64,
    /// Hits answered with 4xx.
    pub client_errors: u64,
    /// Hits answered with 5xx.
    pub server_errors: u64,
    /// Bytes sent.
    pub bytes: u64,
}

/// Equally long, adjoining buckets of time.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Timeline {
    /// Where the first bucket starts: a multiple of `step`.
    pub start: i64,
    /// A bucket's length in seconds; best a round one, such as 5 minutes, an hour or a day.
    pub step: i64,
    /// At most [`MAX_BUCKETS`]; `None` where the log has no hit.
    pub buckets: Vec<Option<Bucket>>,
}

/// The traffic of one bucket or window.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Bucket {
    /// Visits that start in it.
    pub visits: u64,
    /// Requests.
    pub hits: u64,
    /// Hits by bots.
    pub bot_hits: u64,
    /// Hits answered with 4xx.
    pub client_errors: u64,
    /// Hits answered with 5xx.
    pub server_errors: u64,
    /// The highest p95 latency among its windows, as percentiles cannot be merged.
    pub p95_ms: Option<f64>,
}

/// Rows of `traffic`, worst first, at most [`MAX_WORST`] each, and none whose measure is zero.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct WorstWindows {
    /// By hits answered with 5xx.
    pub server_errors: Vec<(Span, Bucket)>,
    /// By hits answered with 4xx.
    pub client_errors: Vec<(Span, Bucket)>,
    /// By p95 latency.
    pub latency: Vec<(Span, Bucket)>,
}

/// The head of a ranking.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Ranking<Row> {
    /// At most [`MAX_ROWS`], largest first.
    pub rows: Vec<Row>,
    /// Whether the counts may be off: they come from a sketch, or from whole days that reach
    /// beyond the period.
    pub approximate: bool,
}

impl<Row> Default for Ranking<Row> {
    fn default() -> Self {
        Self { rows: Vec::new(), approximate: false }
    }
}

/// A value, and how often it occurs.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct NamedCount {
    /// The value.
    pub name: String,
    /// Visits, pageviews or hits, as the list says.
    pub count: u64,
}

/// A way into the site.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct EntryPoint {
    /// A path or a source.
    pub name: String,
    /// Visits that came this way.
    pub visits: u64,
    /// Those with exactly one pageview.
    pub bounces: u64,
}

/// A bot or an address, and the load it caused.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Client {
    /// The bot's name, or the address.
    pub name: String,
    /// For an address, the bot or browser it mostly calls itself, if known.
    pub agent: Option<String>,
    /// Requests.
    pub hits: u64,
    /// Bytes sent to it.
    pub bytes: u64,
    /// Hits answered with 4xx or 5xx.
    pub errors: u64,
}

/// Facts that limit what the figures can say. The default has nothing to report.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct DataQuality {
    /// Rejected lines by reason, most first. They have no time, so these are of the whole log.
    pub rejects: Vec<NamedCount>,
    /// There are hits, and none has a latency.
    pub no_latency: bool,
    /// There are sessions, and none has an agent.
    pub no_agents: bool,
    /// There are visits, and no session has a referer.
    pub no_referers: bool,
    /// A source that seems to be the site itself, with its visits.
    pub self_referral: Option<NamedCount>,
    /// The hits from private, loopback or CDN addresses, if so many that a proxy seems to hide the
    /// real clients.
    pub proxy_hits: Option<u64>,
    /// Hits stamped far from all others: they are in the totals, but outside `period` and the charts.
    pub stray_hits: u64,
}
