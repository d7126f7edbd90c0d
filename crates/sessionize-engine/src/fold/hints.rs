//! Spots a setting that would make the tables better, from a sample of a run's lines.

use std::collections::BTreeMap;
use std::net::IpAddr;

use access_log::{Line, Parser, Reason};
use serde::{Deserialize, Serialize};
use sessionize_model::domain_of;

use super::counts::LineCounts;
use crate::settings::{Rules, Settings};

/// How many of each thread's first lines are looked at.
const SAMPLE_LINES: u64 = 1000;
const FEWEST_EVENTS: u64 = 100;
/// Clocks differ, and a log grows while it is read.
const FUTURE_SLACK_MICROS: i64 = 900_000_000;
/// A site counts if it has one hit in so many.
const LEAST_SITE_SHARE: u64 = 10;

/// A sign that another setting would make the tables better.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hint {
    /// More than one line in twenty cannot be read, so the log may need its format described.
    ManyRejects {
        /// The share of the lines that were rejected.
        percent: u64,
        /// The format that one malformed line came nearest to, and what it lacked for that.
        example: Option<(String, String)>,
    },
    /// So many hits are stamped later than the clock.
    Future(u64),
    /// The lines name no host, so `only-host` skips none.
    NoHosts,
    /// The lines lack this field, which `user-key` names.
    NoUserField(String),
    /// The lines are those of these sites, whose visitors `split-hosts` would keep apart.
    SeveralSites(Vec<String>),
}

/// What the first lines of a run are like.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Sample {
    lines: u64,
    events: u64,
    /// Events that name their host, and their user.
    with_host: u64,
    with_user: u64,
    /// The events of each registered domain.
    domains: BTreeMap<String, u64>,
    /// The format that a malformed line came nearest to, and what it lacked.
    problem: Option<(String, String)>,
    /// Of all the run's hits.
    in_future: u64,
}

impl Sample {
    pub(crate) fn is_full(&self) -> bool {
        self.lines >= SAMPLE_LINES
    }

    /// It leaves `parser` with the header that is in force at the first of `lines`.
    pub(crate) fn take(&mut self, lines: &[u8], parser: &mut Parser, rules: &Rules) {
        let header = parser.header().clone();
        for line in
            lines.split_inclusive(|byte| *byte == b'\n').take((SAMPLE_LINES - self.lines) as usize)
        {
            self.lines += 1;
            let explained = parser.explain(line);
            let Line::Event(event) = explained.line else { continue };
            if rules.skips(line, &explained.line) {
                continue;
            }
            self.events += 1;
            self.with_host += u64::from(!event.host.is_empty());
            self.with_user += u64::from(event.has_own_user);
            let host = str::from_utf8(event.host).unwrap_or_default();
            if host.contains('.') && host.len() <= 255 && host.parse::<IpAddr>().is_err() {
                *self.domains.entry(domain_of(host).into()).or_default() += 1;
            }
        }
        parser.set_header(header);
    }

    /// Notes a hit that is so far ahead of the clock.
    pub(crate) fn note_future(&mut self, micros: i64) {
        self.in_future += u64::from(micros > FUTURE_SLACK_MICROS);
    }

    pub(crate) fn note_malformed(&mut self, line: &[u8], parser: &mut Parser) {
        let explained = parser.explain(line);
        self.problem = explained.problem.map(|(_, lacked)| (explained.format, lacked.to_string()));
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.events += other.events;
        self.in_future += other.in_future;
        self.with_host += other.with_host;
        self.with_user += other.with_user;
        for (domain, events) in other.domains {
            *self.domains.entry(domain).or_default() += events;
        }
        self.problem = self.problem.take().or(other.problem);
    }

    pub(crate) fn hints(&self, counts: &LineCounts, settings: &Settings) -> Vec<Hint> {
        let mut hints = Vec::new();
        hints.extend((self.in_future > 0).then_some(Hint::Future(self.in_future)));
        // No format would mend the others, such as TLS bytes on a plain port.
        let unreadable = counts
            .rejected
            .iter()
            .filter(|(reason, _)| matches!(reason, Reason::Malformed | Reason::EmptyUserId));
        let rejected: u64 = unreadable.map(|(_, count)| count).sum();
        if rejected * 20 > counts.accepted {
            let percent = rejected * 100 / (counts.all_rejected() + counts.accepted);
            hints.push(Hint::ManyRejects { percent, example: self.problem.clone() });
        }
        if self.events >= FEWEST_EVENTS {
            if self.with_host == 0 && !settings.only_hosts.is_empty() {
                hints.push(Hint::NoHosts);
            }
            if self.with_user == 0
                && !["auto", "ip", "ip+agent", "client_ip"].contains(&&*settings.user_key)
            {
                hints.push(Hint::NoUserField(settings.user_key.clone()));
            }
        }
        let sites =
            self.domains.iter().filter(|(_, events)| *events * LEAST_SITE_SHARE >= self.events);
        let sites = Vec::from_iter(sites.map(|(domain, _)| domain.clone()));
        if sites.len() > 1 && !settings.split_hosts && settings.only_hosts.is_empty() {
            hints.push(Hint::SeveralSites(sites));
        }
        hints
    }
}
