//! Who causes the load: bots by name, the busiest addresses, and scanners.

use std::net::{IpAddr, Ipv4Addr};

use foldhash::HashSet;
use sessionize_core::parallel;

use super::privacy;
use super::sums::{Name, Sums, SumsByName, grow};
use super::tables::{self, Batch, MICROS, Misfit, Part, text};
use crate::error::{Error, Result};
use crate::figures::{Client, MAX_ROWS, Ranking, Span, TrafficReport};

pub(super) const COLUMNS: [&str; 9] = [
    "started_at",
    "duration_us",
    "hits",
    "bytes_sent",
    "errors",
    "pageviews",
    "client_ip",
    "bot",
    "browser",
];
/// A busy bot never pauses, so its one session may have started months ago. A session longer than
/// this many seconds is shared among the periods that it spans.
const LONG_SESSION: i64 = 3600;
/// How many of the busiest addresses, and of the suspects, are counted again.
const CANDIDATES: usize = 4096;

#[derive(Clone, Default)]
struct Load {
    hits: u64,
    bytes: u64,
    errors: u64,
    /// The hits of the largest session, and its bot or browser.
    agent: (u64, Name),
}

impl Sums for Load {
    #[inline]
    fn add(&mut self, other: &Self) {
        grow(&mut self.hits, other.hits);
        grow(&mut self.bytes, other.bytes);
        grow(&mut self.errors, other.errors);
        if other.agent > self.agent {
            self.agent = other.agent.clone();
        }
    }

    fn weight(&self) -> u64 {
        self.hits
    }
}

impl Load {
    fn only_failed(&self) -> bool {
        self.errors == self.hits
    }

    /// As if it were spread evenly. A success is never rounded away.
    fn scale(&mut self, share: f64) {
        let part = |whole: u64| (whole as f64 * share).ceil() as u64;
        let successes = part(self.hits.saturating_sub(self.errors));
        (self.hits, self.bytes) = (part(self.hits), part(self.bytes));
        self.errors = self.hits.saturating_sub(successes);
    }

    fn row(&self, name: String, agent: Option<String>) -> Client {
        Client { name, agent, hits: self.hits, bytes: self.bytes, errors: self.errors }
    }
}

/// How much of a session's load is the period's.
fn share(start: i64, micros: u64, period: Span) -> f64 {
    let length = micros as i64 / MICROS;
    if length <= LONG_SESSION {
        return f64::from(u8::from(period.holds(start)));
    }
    ((start + length).min(period.end) - start.max(period.start)).max(0) as f64 / length as f64
}

/// The files with a session that starts in `earlier` and reaches into the period.
fn reaching(parts: &[Part], earlier: Span, period: Span, threads: usize) -> Result<Vec<Part>> {
    let found = parallel::map(&mut vec![(); threads.max(1)], parts.to_vec(), |(), part| {
        let mut reaches = false;
        tables::scan(std::slice::from_ref(&part), &COLUMNS[..2], Some(earlier), |batch| {
            let (start, micros) = (batch.seconds("started_at")?, batch.counts("duration_us")?);
            let counts =
                |row| earlier.holds(start(row)) && share(start(row), micros(row), period) > 0.0;
            reaches = reaches || batch.rows().any(counts);
            Ok(())
        })?;
        Ok::<_, Error>(reaches.then_some(part))
    })?;
    Ok(found.into_iter().flatten().collect())
}

/// Passes on the address, the bot's name and the load in `period` of each session that starts in
/// `starts`. Returns whether any was shared with another period.
fn each_session(
    batch: &Batch,
    starts: Span,
    period: Span,
    mut take: impl FnMut(Option<&str>, Option<&str>, &Load),
) -> Result<bool, Misfit> {
    let (start, pageviews) = (batch.seconds("started_at")?, batch.counts("pageviews")?);
    let (hits, errors) = (batch.counts("hits")?, batch.counts("errors")?);
    let (bytes, addresses) = (batch.counts("bytes_sent")?, batch.texts("client_ip")?);
    let (bots, browsers) = (batch.texts("bot")?, batch.texts("browser")?);
    let (micros, mut is_shared) = (batch.counts("duration_us")?, false);
    for row in batch.rows().filter(|row| starts.holds(start(*row))) {
        let share = share(start(row), micros(row), period);
        if share == 0.0 {
            continue;
        }
        let bot = text(bots, row).filter(|_| pageviews(row) == 0);
        let name = bot.or_else(|| text(browsers, row)).unwrap_or_default();
        let agent = (hits(row), Name::from_slice(name.as_bytes()));
        let mut load = Load { hits: hits(row), bytes: bytes(row), errors: errors(row), agent };
        if share < 1.0 {
            load.scale(share);
            is_shared = true;
        }
        take(text(addresses, row), bot, &load);
    }
    Ok(is_shared)
}

#[derive(Clone, Default)]
pub(super) struct Clients {
    bots: SumsByName<Load>,
    addresses: SumsByName<Load>,
    /// Addresses, by their hits in sessions of nothing but errors.
    suspects: SumsByName<u64>,
    hits: u64,
    proxy_hits: u64,
    is_shared: bool,
}

impl Clients {
    pub(super) fn add(&mut self, batch: &Batch, starts: Span, period: Span) -> Result<(), Misfit> {
        self.is_shared |= each_session(batch, starts, period, |address, bot, load| {
            grow(&mut self.hits, load.hits);
            if let Some(bot) = bot {
                self.bots.add(bot, load);
            }
            let Some(address) = address else { return };
            self.addresses.add(address, load);
            if load.only_failed() {
                self.suspects.add(address, &load.hits);
            }
            if is_proxy(address) {
                grow(&mut self.proxy_hits, load.hits);
            }
        })?;
        Ok(())
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.is_shared |= other.is_shared;
        self.bots.merge(other.bots);
        self.addresses.merge(other.addresses);
        self.suspects.merge(other.suspects);
        grow(&mut self.hits, other.hits);
        grow(&mut self.proxy_hits, other.proxy_hits);
    }

    pub(super) fn finish(
        mut self,
        parts: &[Part],
        period: Span,
        threads: usize,
        report: &mut TrafficReport,
    ) -> Result<()> {
        let earlier = Span { start: i64::MIN, end: period.start };
        let older = reaching(parts, earlier, period, threads)?;
        tables::scan(&older, &COLUMNS, Some(earlier), |batch| self.add(batch, earlier, period))?;

        report.quality.proxy_hits = Some(self.proxy_hits).filter(|hits| *hits > self.hits / 2);
        report.bots = self.bots.list(|name, load| load.row(name, None));
        report.bots.approximate |= self.is_shared;
        let approximate = self.addresses.has_forgotten || self.is_shared;
        let addresses = if self.addresses.has_forgotten {
            self.count_again([(parts, period), (&older, earlier)], period, threads)?
        } else {
            self.addresses
        };
        let list = |is_wanted: fn(&Load) -> bool| {
            let row = |(address, load): (&str, &Load)| {
                let agent = privacy::shown(&String::from_utf8_lossy(&load.agent.1));
                let name = privacy::shown(&privacy::client(address, report.masked));
                load.row(name, Some(agent).filter(|agent| !agent.is_empty()))
            };
            let rows = addresses.head(MAX_ROWS, is_wanted).into_iter().map(row).collect();
            Ranking { rows, approximate }
        };
        (report.clients, report.scanners) = (list(|_| true), list(Load::only_failed));
        Ok(())
    }

    /// A second pass, so that no address is called a scanner because its successes were forgotten.
    fn count_again(
        &self,
        scans: [(&[Part], Span); 2],
        period: Span,
        threads: usize,
    ) -> Result<SumsByName<Load>> {
        let busiest = self.addresses.head(CANDIDATES, |_| true).into_iter().map(|of| of.0);
        let suspects = self.suspects.head(CANDIDATES, |_| true).into_iter().map(|of| of.0);
        // Names no longer than a host's all fit in the sums, which then forgets none.
        let candidates = HashSet::from_iter(busiest.chain(suspects).filter(|of| of.len() <= 255));
        let mut workers = vec![SumsByName::default(); threads.max(1)];
        for (parts, starts) in scans {
            tables::scan_in_parallel(
                parts,
                &COLUMNS,
                Some(starts),
                &mut workers,
                |sums, batch| {
                    each_session(batch, starts, period, |address, _, load| {
                        if let Some(address) =
                            address.filter(|address| candidates.contains(address))
                        {
                            sums.add(address, load);
                        }
                    })
                    .map(drop)
                },
            )?;
        }
        let mut all = SumsByName::default();
        workers.into_iter().for_each(|sums| all.merge(sums));
        Ok(all)
    }
}

/// The shared address space of RFC 6598, and Cloudflare's IPv4 networks.
const PROXY_NETWORKS: [([u8; 4], u32); 16] = [
    ([100, 64, 0, 0], 10),
    ([103, 21, 244, 0], 22),
    ([103, 22, 200, 0], 22),
    ([103, 31, 4, 0], 22),
    ([104, 16, 0, 0], 13),
    ([104, 24, 0, 0], 14),
    ([108, 162, 192, 0], 18),
    ([131, 0, 72, 0], 22),
    ([141, 101, 64, 0], 18),
    ([162, 158, 0, 0], 15),
    ([172, 64, 0, 0], 13),
    ([173, 245, 48, 0], 20),
    ([188, 114, 96, 0], 20),
    ([190, 93, 240, 0], 20),
    ([197, 234, 240, 0], 22),
    ([198, 41, 128, 0], 17),
];

/// Whether an address stands for a proxy rather than for a visitor.
fn is_proxy(client: &str) -> bool {
    match client.parse().map(|address: IpAddr| address.to_canonical()) {
        Ok(IpAddr::V4(address)) => {
            let is_in = |&(network, bits): &([u8; 4], u32)| {
                (address.to_bits() ^ Ipv4Addr::from(network).to_bits()) >> (32 - bits) == 0
            };
            address.is_private()
                || address.is_loopback()
                || address.is_link_local()
                || PROXY_NETWORKS.iter().any(is_in)
        }
        Ok(IpAddr::V6(address)) => {
            address.is_loopback() || address.is_unique_local() || address.is_unicast_link_local()
        }
        // What nginx logs for a proxy on a Unix socket.
        Err(_) => client == "unix:",
    }
}
