//! Simulates a site's visitors, and yields their hits in the order a server would log them.
//!
//! Only the hits of visits under way are held, so memory follows the rate, not the log's length.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};

use super::site::{EXTERNAL_REFERERS, Site};
use super::{DAY, HOUR, Random, SECOND};

/// How many visits start in each hour of the day, relatively.
pub(super) const RHYTHM: [u64; 24] =
    [3, 2, 2, 2, 3, 4, 6, 9, 12, 15, 17, 18, 19, 20, 20, 19, 18, 16, 15, 14, 12, 9, 6, 4];
const MEAN_HITS_PER_VISIT: u32 = 9;
/// The clock's step. Visits are planned one step at a time.
const TICK: u64 = 10 * SECOND;

pub(crate) struct Plan {
    pub(crate) seed: u64,
    pub(crate) lines: u64,
    /// The days in which visits start, from the epoch.
    pub(crate) days: Range<u64>,
    /// The share of lines that robots make, evenly around the clock.
    pub(crate) robot_percent: u64,
    /// Gives each of people's hits a client of its own.
    pub(crate) one_hit_clients: bool,
    pub(crate) damage_one_in: u32,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Hit<'a> {
    /// First, as it orders the log. It trails `time`, which leaves neighbours out of order.
    logged_at: u64,
    pub(super) time: u64,
    pub(super) client: u64,
    pub(super) agent: &'a str,
    pub(super) url: &'a str,
    /// A path if it is a page of the site itself.
    pub(super) referer: Option<&'a str>,
    pub(super) status: u16,
    pub(super) bytes: u32,
    pub(super) latency_ms: u32,
    /// Whether the line breaks off early.
    pub(super) truncated: bool,
}

struct Request<'a> {
    time: u64,
    client: u64,
    url: &'a str,
    referer: Option<&'a str>,
    /// Known for a static file.
    size: Option<u32>,
}

pub(crate) struct Traffic<'a> {
    site: &'a Site,
    plan: Plan,
    random: Random,
    /// Every visit that starts before this time has been planned.
    clock: u64,
    /// The sum of [`RHYTHM`] over the ticks so far.
    activity: u64,
    robot_hits: u64,
    human_hits: u64,
    pending: BinaryHeap<Reverse<Hit<'a>>>,
}

impl<'a> Traffic<'a> {
    pub(crate) fn new(site: &'a Site, plan: Plan) -> Self {
        Self {
            site,
            random: Random::seed_from_u64(plan.seed),
            clock: plan.days.start * DAY,
            plan,
            activity: 0,
            robot_hits: 0,
            human_hits: 0,
            pending: BinaryHeap::new(),
        }
    }

    /// Plans as many hits as keep each kind on course for its exact share of the lines.
    fn tick(&mut self) {
        let (start, days) = (self.plan.days.start * DAY, self.plan.days.end - self.plan.days.start);
        let now = self.clock..self.clock + TICK;
        self.activity += RHYTHM[(self.clock % DAY / HOUR) as usize];
        self.clock = now.end;

        let robot_lines = share(self.plan.lines, self.plan.robot_percent, 100);
        while self.robot_hits < share(robot_lines, now.end - start, days * DAY) {
            let time = self.random.random_range(now.clone());
            self.crawl(time);
        }
        let human_lines = self.plan.lines - robot_lines;
        let all_activity = days * RHYTHM.iter().sum::<u64>() * (HOUR / TICK);
        while self.human_hits < share(human_lines, self.activity, all_activity) {
            let time = self.random.random_range(now.clone());
            self.visit(time, human_lines);
        }
    }

    fn crawl(&mut self, time: u64) {
        let Site { robots, pages, .. } = self.site;
        let robot = popular(self.random.random(), robots.len());
        let page = &pages[self.random.random_range(0..pages.len())];
        let url = robots[robot].polls.unwrap_or(page);
        self.serve(Request { time, client: robot as u64, url, referer: None, size: None });
        self.robot_hits += 1;
    }

    fn visit(&mut self, mut time: u64, human_lines: u64) {
        let Site { robots, pages, assets, .. } = self.site;
        // Squaring favours low numbers: they are the visitors who return.
        let audience = 1.5 * human_lines as f64 / f64::from(MEAN_HITS_PER_VISIT);
        let draw: f64 = self.random.random();
        let mut person = (draw * draw * audience) as u64;
        // Three visits in seven come with no referer.
        let mut referer = EXTERNAL_REFERERS.get(self.random.random_range(0..7)).copied();
        let (mut opens_page, mut asset) = (true, 0);
        loop {
            if self.plan.one_hit_clients {
                person = self.random.random_range(0..8 * human_lines);
            }
            let client = robots.len() as u64 + person;
            if opens_page {
                let url = &pages[popular(self.random.random(), pages.len())];
                self.serve(Request { time, client, url, referer, size: None });
                referer = Some(url);
                // A page loads a run of assets, so it does not ask for one twice in a row.
                asset = popular(self.random.random(), assets.len());
            } else {
                let (url, size) = &assets[asset % assets.len()];
                asset += 1;
                self.serve(Request { time, client, url, referer, size: Some(*size) });
            }
            self.human_hits += 1;
            if self.human_hits == human_lines || self.random.random_ratio(1, MEAN_HITS_PER_VISIT) {
                return;
            }
            opens_page = self.random.random_bool(0.28);
            time += if opens_page {
                self.log_normal(36.0 * SECOND as f64, 1.6)
            } else {
                self.random.random_range(0..SECOND * 2 / 5)
            };
        }
    }

    fn serve(&mut self, request: Request<'a>) {
        let Request { time, client, mut url, referer, size } = request;
        let Site { outages, dead_links, .. } = self.site;
        let in_outage = outages.iter().any(|outage| outage.contains(&time));
        let mut status = match self.random.random_range(0..100) {
            0..70 if in_outage => 502,
            0..82 => 200,
            82..92 => 304,
            92..96 => 404,
            96..99 => 301,
            _ => 500,
        };
        if status == 404 && !dead_links.is_empty() {
            url = &dead_links[popular(self.random.random(), dead_links.len())];
        }
        let bytes = match status {
            200 => size.unwrap_or_else(|| self.log_normal(5_000.0, 1.4) as u32),
            304 => 0,
            _ => 162,
        };
        let latency_ms = self.log_normal(if in_outage { 900.0 } else { 30.0 }, 1.1) as u32;

        let mut truncated = false;
        if self.random.random_ratio(1, self.plan.damage_one_in) {
            match self.random.random_range(0..3) {
                0 => status = 999,
                1 => url = "",
                _ => truncated = true,
            }
        }
        let delay = self.random.sample::<f64, _>(Exp1) * (SECOND / 2) as f64;
        self.pending.push(Reverse(Hit {
            logged_at: time + delay as u64,
            time,
            client,
            agent: self.agent(client),
            url,
            referer,
            status,
            bytes,
            latency_ms,
            truncated,
        }));
    }

    /// A function of the client alone, so a visitor keeps one browser from log to log.
    fn agent(&self, client: u64) -> &'a str {
        let Site { robots, browsers, .. } = self.site;
        match robots.get(client as usize) {
            Some(robot) => robot.agent,
            None => &browsers[popular(Random::seed_from_u64(client).random(), browsers.len())],
        }
    }

    fn log_normal(&mut self, median: f64, sigma: f64) -> u64 {
        (median * (sigma * self.random.sample::<f64, _>(StandardNormal)).exp()) as u64
    }
}

impl<'a> Iterator for Traffic<'a> {
    type Item = Hit<'a>;

    fn next(&mut self) -> Option<Hit<'a>> {
        while self.clock < self.plan.days.end * DAY
            && self.pending.peek().is_none_or(|Reverse(hit)| hit.logged_at >= self.clock)
        {
            self.tick();
        }
        self.pending.pop().map(|Reverse(hit)| hit)
    }
}

fn share(total: u64, part: u64, whole: u64) -> u64 {
    (u128::from(total) * u128::from(part) / u128::from(whole)) as u64
}

/// Turns a uniform draw from 0..1 into a rank below `count`, by Zipf's law.
pub(super) fn popular(draw: f64, count: usize) -> usize {
    (((count + 1) as f64).powf(draw) as usize - 1).min(count - 1)
}
