//! What the `sessions` table gives: the headline figures, and the lists of visits.

use arrow_array::Array;
use foldhash::HashMap;
use octo_sketch::{DdSketch, HyperLogLog};
use twox_hash::XxHash3_64;

use super::clients::{self, Clients};
use super::period::Periods;
use super::privacy;
use super::sources::{Arrivals, Sources};
use super::sums::SumsByName;
use super::tables::{self, Batch, MICROS, Misfit, Part, text};
use super::top::Site;
use crate::error::Result;
use crate::figures::{PeriodTotals, Span, TrafficReport};

/// Those beyond [`clients::COLUMNS`].
const COLUMNS: [&str; 8] = [
    "user_id",
    "is_mobile",
    "landing_path",
    "exit_path",
    "referer",
    "referer_host",
    "is_external",
    "os",
];
const UNKNOWN: &str = "Unknown";

/// One thread's sums.
#[derive(Clone, Default)]
struct SessionSums {
    headlines: Vec<HeadlineSums>,
    landings: SumsByName<Arrivals>,
    exits: SumsByName<u64>,
    browsers: SumsByName<u64>,
    systems: SumsByName<u64>,
    sources: Sources,
    clients: Clients,
    has_referer: bool,
    has_known_agent: bool,
}

pub(super) fn gather(
    parts: &[Part],
    periods: &Periods,
    site: &Site,
    threads: usize,
    totals: &mut [PeriodTotals],
    report: &mut TrafficReport,
) -> Result<()> {
    let headlines = vec![HeadlineSums::default(); periods.spans.len()];
    let mut workers = vec![SessionSums { headlines, ..SessionSums::default() }; threads.max(1)];
    let (columns, masked) = ([&clients::COLUMNS[..], &COLUMNS].concat(), report.masked);
    tables::scan_in_parallel(
        parts,
        &columns,
        Some(periods.reach()),
        &mut workers,
        |sums, batch| {
            sums.add(batch, periods, site, masked)?;
            sums.clients.add(batch, periods.own(), periods.own())
        },
    )?;
    let sums = workers.into_iter().reduce(SessionSums::merged).unwrap_or_default();

    for (headline, totals) in sums.headlines.into_iter().zip(&mut *totals) {
        headline.finish(totals);
    }
    report.landings = sums.landings.list(Arrivals::entry);
    report.exits = sums.exits.counts();
    report.browsers = sums.browsers.counts();
    report.systems = sums.systems.counts();
    report.quality.no_referers = totals[0].visits > 0 && !sums.has_referer;
    report.quality.no_agents =
        totals[0].sessions > 0 && !sums.has_known_agent && !has_agent(parts, periods.own())?;
    sums.sources.finish(site, report);
    sums.clients.finish(parts, periods.own(), threads, report)
}

/// The agents are the widest column, so they are read only if no other column tells.
fn has_agent(parts: &[Part], period: Span) -> Result<bool> {
    let mut found = false;
    tables::scan(parts, &["started_at", "user_agent"], Some(period), |batch| {
        let (start, agents) = (batch.seconds("started_at")?, batch.texts("user_agent")?);
        found = found || batch.rows().any(|row| agents.is_valid(row) && period.holds(start(row)));
        Ok(())
    })?;
    Ok(found)
}

impl SessionSums {
    fn add(
        &mut self,
        batch: &Batch,
        periods: &Periods,
        site: &Site,
        masked: bool,
    ) -> Result<(), Misfit> {
        let (starts, users) = (batch.seconds("started_at")?, batch.texts("user_id")?);
        let (pageviews, micros) = (batch.counts("pageviews")?, batch.counts("duration_us")?);
        let (mobile, external) = (batch.flags("is_mobile")?, batch.flags("is_external")?);
        let (landings, exits) = (batch.texts("landing_path")?, batch.texts("exit_path")?);
        let (referers, hosts) = (batch.texts("referer")?, batch.texts("referer_host")?);
        let (bots, browsers) = (batch.texts("bot")?, batch.texts("browser")?);
        let systems = batch.texts("os")?;
        for row in batch.rows() {
            let (start, is_bounce) = (starts(row), pageviews(row) == 1);
            let kind = match pageviews(row) {
                0 if bots.is_valid(row) => SessionKind::Bot,
                0 => SessionKind::NoPage,
                _ => SessionKind::Visit {
                    user_hash: XxHash3_64::oneshot(users.value(row).as_bytes()),
                    micros: micros(row),
                    is_bounce,
                    is_mobile: mobile.value(row),
                },
            };
            for (span, headline) in periods.spans.iter().zip(&mut self.headlines) {
                if span.holds(start) {
                    headline.add(kind);
                }
            }
            if !periods.own().holds(start) {
                continue;
            }
            self.has_referer |= referers.is_valid(row);
            self.has_known_agent |= bots.is_valid(row) || browsers.is_valid(row);
            if pageviews(row) == 0 {
                continue;
            }
            let path = |column| privacy::path(text(column, row).unwrap_or_default(), masked);
            let arrival = Arrivals::one(is_bounce);
            self.landings.add(&*path(landings), &arrival);
            self.exits.add(&*path(exits), &1);
            self.browsers.add(text(browsers, row).unwrap_or(UNKNOWN), &1);
            self.systems.add(text(systems, row).unwrap_or(UNKNOWN), &1);
            let host = external.value(row).then(|| text(hosts, row).unwrap_or_default());
            self.sources.add(text(referers, row), host, site, arrival);
        }
        Ok(())
    }

    fn merged(mut self, other: Self) -> Self {
        for (headline, other) in self.headlines.iter_mut().zip(other.headlines) {
            headline.merge(other);
        }
        self.landings.merge(other.landings);
        self.exits.merge(other.exits);
        self.browsers.merge(other.browsers);
        self.systems.merge(other.systems);
        self.sources.merge(other.sources);
        self.clients.merge(other.clients);
        self.has_referer |= other.has_referer;
        self.has_known_agent |= other.has_known_agent;
        self
    }
}

/// Exact up to 24,576 visitors, and then with a standard error of 0.2%.
const VISITOR_PRECISION: u8 = 18;
const MOST_LENGTHS: usize = 50_000;
const LENGTH_ERROR: f64 = 0.01;
const SAME_GEOMETRY: &str = "the sketches are all made alike, from valid constants";

/// Every session is exactly one of these.
#[derive(Clone, Copy)]
enum SessionKind {
    Visit { user_hash: u64, micros: u64, is_bounce: bool, is_mobile: bool },
    Bot,
    NoPage,
}

/// What the headline figures of one period are made from.
#[derive(Clone)]
struct HeadlineSums {
    bots: u64,
    no_page: u64,
    visits: u64,
    bounces: u64,
    mobile: u64,
    visitors: HyperLogLog,
    /// Visits by length in µs. Logs in whole seconds have few lengths, however many visits.
    lengths: HashMap<u64, u64>,
    /// What did not fit there.
    overflow: DdSketch,
}

impl Default for HeadlineSums {
    fn default() -> Self {
        Self {
            bots: 0,
            no_page: 0,
            visits: 0,
            bounces: 0,
            mobile: 0,
            visitors: HyperLogLog::new(VISITOR_PRECISION).expect(SAME_GEOMETRY),
            lengths: HashMap::default(),
            overflow: DdSketch::new(LENGTH_ERROR).expect(SAME_GEOMETRY),
        }
    }
}

impl HeadlineSums {
    #[inline]
    fn add(&mut self, session: SessionKind) {
        match session {
            SessionKind::Bot => self.bots += 1,
            SessionKind::NoPage => self.no_page += 1,
            SessionKind::Visit { user_hash, micros, is_bounce, is_mobile } => {
                self.visits += 1;
                self.bounces += u64::from(is_bounce);
                self.mobile += u64::from(is_mobile);
                self.visitors.insert_hash(user_hash);
                self.add_length(micros, 1);
            }
        }
    }

    fn add_length(&mut self, micros: u64, visits: u64) {
        *self.lengths.entry(micros).or_default() += visits;
        if self.lengths.len() > MOST_LENGTHS {
            self.spill_lengths();
        }
    }

    fn spill_lengths(&mut self) {
        for (micros, visits) in self.lengths.drain() {
            self.overflow.insert_many(micros as f64 / MICROS as f64, visits);
        }
    }

    fn merge(&mut self, other: Self) {
        self.bots += other.bots;
        self.no_page += other.no_page;
        self.visits += other.visits;
        self.bounces += other.bounces;
        self.mobile += other.mobile;
        self.visitors.merge(&other.visitors).expect(SAME_GEOMETRY);
        self.overflow.merge(&other.overflow).expect(SAME_GEOMETRY);
        other.lengths.into_iter().for_each(|(micros, visits)| self.add_length(micros, visits));
    }

    fn finish(mut self, totals: &mut PeriodTotals) {
        totals.sessions = self.bots + self.no_page + self.visits;
        (totals.bot_sessions, totals.no_page_sessions) = (self.bots, self.no_page);
        (totals.visits, totals.bounces) = (self.visits, self.bounces);
        totals.mobile_visits = self.mobile;
        totals.visitors = self.visitors.estimate().min(self.visits);
        totals.visitors_approximate = !self.visitors.is_exact();
        totals.median_approximate = !self.overflow.is_empty();
        totals.median_visit_seconds = if totals.median_approximate {
            self.spill_lengths();
            self.overflow.quantile(0.5)
        } else {
            self.exact_median()
        };
    }

    fn exact_median(&self) -> Option<f64> {
        let mut lengths = Vec::from_iter(&self.lengths);
        lengths.sort_unstable();
        let at_rank = |rank: u64| {
            let mut seen = 0;
            let found = lengths.iter().find(|(_, visits)| {
                seen += **visits;
                seen > rank
            });
            found.map(|(micros, _)| **micros as f64)
        };
        let sum = at_rank(self.visits.checked_sub(1)? / 2)? + at_rank(self.visits / 2)?;
        Some(sum / 2.0 / MICROS as f64)
    }
}
