//! Spots a setting that would make the tables better, from a sample of a run's lines.

use std::collections::BTreeMap;

use access_log::{Line, Parser, Reason, User};
use serde::{Deserialize, Serialize};

use super::counts::LineCounts;
use crate::settings::{Rules, Settings};

/// How many of each thread's first lines are looked at.
const SAMPLE_LINES: u64 = 1000;
const FEWEST_EVENTS: u64 = 100;
const FEWEST_REFERERS: u64 = 10;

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
    /// Most clients are proxies that send X-Forwarded-For, and `forwarded` is not set.
    ClientsAreProxies,
    /// The lines name no host, so `only-host` skips none.
    NoHosts,
    /// The lines lack this field, which `user-key` names.
    NoUserField(String),
    /// Most external referers name pages of this host, which is likely the site's own.
    LikelyOwnSite(String),
}

/// What the first lines of a run are like.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Sample {
    lines: u64,
    events: u64,
    /// Events that name their host, and their user.
    with_host: u64,
    with_user: u64,
    /// Events whose X-Forwarded-For starts with another address than their client.
    relayed: u64,
    /// Per host other than the line's own: all referers, and those that name a page of it.
    referers: BTreeMap<Vec<u8>, (u64, u64)>,
    /// The format that a malformed line came nearest to, and what it lacked.
    problem: Option<(String, String)>,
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
            self.with_user += u64::from(matches!(event.user, User::Named(_)));
            self.relayed += u64::from(
                !explained.forwarded_for.is_empty()
                    && !explained.forwarded_for.starts_with(event.client_ip),
            );
            let mut host = Vec::new();
            access_log::referer_host(event.referer, &mut host);
            if !host.is_empty() && host != event.host && host.len() <= 255 {
                let names_a_page = event
                    .referer
                    .splitn(4, |byte| *byte == b'/')
                    .nth(3)
                    .is_some_and(|path| !path.is_empty());
                let (all, deep) = self.referers.entry(host).or_default();
                (*all, *deep) = (*all + 1, *deep + u64::from(names_a_page || event.is_asset()));
            }
        }
        parser.set_header(header);
    }

    pub(crate) fn note_malformed(&mut self, line: &[u8], parser: &mut Parser) {
        let explained = parser.explain(line);
        self.problem = explained.problem.map(|(_, lacked)| (explained.format, lacked.to_string()));
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.events += other.events;
        self.with_host += other.with_host;
        self.with_user += other.with_user;
        self.relayed += other.relayed;
        for (host, (all, deep)) in other.referers {
            let counts = self.referers.entry(host).or_default();
            *counts = (counts.0 + all, counts.1 + deep);
        }
        self.problem = self.problem.take().or(other.problem);
    }

    pub(crate) fn hints(&self, counts: &LineCounts, settings: &Settings) -> Vec<Hint> {
        let mut hints = Vec::new();
        let unreadable = counts.rejected.iter().filter(|(reason, _)| **reason != Reason::TooLate);
        let rejected: u64 = unreadable.map(|(_, count)| count).sum();
        if rejected * 20 > counts.accepted {
            let percent = rejected * 100 / (rejected + counts.accepted);
            hints.push(Hint::ManyRejects { percent, example: self.problem.clone() });
        }
        if settings.forwarded.is_none() && self.relayed * 2 > self.events {
            hints.push(Hint::ClientsAreProxies);
        }
        if self.events >= FEWEST_EVENTS {
            if self.with_host == 0 && !settings.only_hosts.is_empty() {
                hints.push(Hint::NoHosts);
            }
            if self.with_user == 0 && !["auto", "ip", "ip+agent"].contains(&&*settings.user_key) {
                hints.push(Hint::NoUserField(settings.user_key.clone()));
            }
        }
        // Search engines send only their home page, so a host that names its pages is likely the site.
        let sites = settings.sites();
        let external = || self.referers.iter().filter(|(host, _)| !sites.contains(host));
        let all: u64 = external().map(|(_, (all, _))| all).sum();
        let own = external().find(|(_, (_, deep))| all >= FEWEST_REFERERS && deep * 2 > all);
        hints
            .extend(own.map(|(host, _)| Hint::LikelyOwnSite(String::from_utf8_lossy(host).into())));
        hints
    }
}
