//! What a log tells of itself: whose site it is, and whether it can show people at all.
//!
//! The site is found from samples of referers. A sample keeps the entries with the least hashes, so
//! it is the same in whatever order and pieces the lines come.

use std::collections::{BTreeMap, BTreeSet};

use access_log::User;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::kind::Target;
use crate::services::Service;
use crate::sites::domain_of;
use crate::vocabulary::vocabulary;
use crate::{Hit, Sites};

/// With so many referers of style sheets, scripts and fonts, those of pages are not needed.
const ENOUGH_STYLES: usize = 8;
const MOST_HOST_BYTES: usize = 253;

vocabulary! {
    /// Why a log cannot tell how many people came.
    #[non_exhaustive]
    pub enum Doubt {
        /// Most hits come from a proxy that names no client.
        ClientsAreProxies = "proxies",
        /// It has next to no style sheets, scripts, images or fonts.
        NoAssets = "no_assets",
    }
}

impl Doubt {
    /// What it means, as the end of a sentence.
    pub fn reason(self) -> &'static str {
        match self {
            Self::ClientsAreProxies => {
                "most hits come from a proxy, so the visitors behind it cannot be told apart"
            }
            Self::NoAssets => {
                "the log has next to no style sheets, scripts or images, which confirm a person"
            }
        }
    }
}

/// Sums and samples over all hits, which merge in any order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    hits: u64,
    /// Those whose user is a proxy.
    proxied: u64,
    pageviews: u64,
    /// Loaded style sheets, scripts, fonts, and images other than the site's icon.
    rendered: u64,
    /// The hosts of the referers of style sheets, scripts and fonts, by a hash of the hit.
    styles: Sample<256>,
    /// The hosts of all referers, by the hash of their path. An empty host stands for a page that
    /// was served.
    pages: Sample<1024>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "BTreeSet<(u32, String)>", into = "BTreeSet<(u32, String)>")]
struct Sample<const SIZE: usize> {
    entries: BTreeSet<(u32, String)>,
    /// No greater hash can get in.
    limit: u32,
}

impl<const SIZE: usize> Default for Sample<SIZE> {
    fn default() -> Self {
        Self { entries: BTreeSet::new(), limit: u32::MAX }
    }
}

impl<const SIZE: usize> From<BTreeSet<(u32, String)>> for Sample<SIZE> {
    fn from(entries: BTreeSet<(u32, String)>) -> Self {
        let mut sample = Self::default();
        entries.into_iter().for_each(|entry| sample.insert(entry));
        sample
    }
}

impl<const SIZE: usize> From<Sample<SIZE>> for BTreeSet<(u32, String)> {
    fn from(sample: Sample<SIZE>) -> Self {
        sample.entries
    }
}

impl<const SIZE: usize> Sample<SIZE> {
    fn insert(&mut self, entry: (u32, String)) {
        self.entries.insert(entry);
        if self.entries.len() > SIZE {
            self.limit = self.entries.pop_last().map_or(self.limit, |(hash, _)| hash);
        }
    }

    /// Adds the host of `referer`, if a site could have it.
    #[cold]
    fn insert_host(&mut self, hash: u32, referer: &[u8]) {
        let mut host = Vec::new();
        access_log::referer_host(referer, &mut host);
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-._".contains(byte);
        if (1..=MOST_HOST_BYTES).contains(&host.len()) && host.iter().all(is_plain) {
            self.insert((hash, host.into_iter().map(char::from).collect()));
        }
    }
}

/// Gathers one thread's [`Evidence`].
pub struct EvidenceBuilder {
    evidence: Evidence,
    /// The hashes of the pages and referers that were last offered, which need not be again.
    offered: Box<[u64; 1024]>,
}

impl Default for EvidenceBuilder {
    fn default() -> Self {
        Self { evidence: Evidence::default(), offered: Box::new([0; _]) }
    }
}

impl EvidenceBuilder {
    /// Takes in a hit.
    #[inline(always)]
    pub fn add(&mut self, hit: Hit<'_>) {
        let (all, event) = (&mut self.evidence, hit.event);
        all.hits += 1;
        all.pageviews += u64::from(hit.is_pageview);
        all.rendered +=
            u64::from(matches!(hit.target, Target::Style | Target::Image) & hit.has_succeeded);
        if hit.is_from_proxy {
            let is_by_client = match event.user {
                User::Named(name) => !event.has_own_user || name.starts_with(event.client_ip),
                User::ClientAndAgent => true,
            };
            all.proxied += u64::from(is_by_client);
        }
        let mixed = hit.path_hash ^ event.timestamp.micros().cast_unsigned();
        let hash = (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32;
        if (hash <= all.styles.limit) & (hit.target == Target::Style) & hit.has_succeeded {
            all.styles.insert_host(hash, event.referer);
        }
        if all.styles.entries.len() < ENOUGH_STYLES && hit.has_succeeded {
            self.add_pages(event.referer, hit.target, hit.path_hash);
        }
    }

    #[inline(never)]
    fn add_pages(&mut self, referer: &[u8], target: Target, path_hash: u64) {
        let pages = &mut self.evidence.pages;
        let mut is_new = |hash: u64| {
            std::mem::replace(&mut self.offered[hash as usize % self.offered.len()], hash) != hash
        };
        let served = path_hash as u32;
        if target == Target::Page && served <= pages.limit && is_new(path_hash) {
            pages.insert((served, String::new()));
        }
        let Some(third_slash) = memchr::memchr_iter(b'/', referer).nth(2) else { return };
        let path = access_log::path_of(&referer[third_slash..]);
        let named = XxHash3_64::oneshot(path) as u32;
        let is_absolute = !referer.starts_with(b"/");
        if path.len() > 1
            && is_absolute
            && named <= pages.limit
            && is_new(XxHash3_64::oneshot(referer))
        {
            pages.insert_host(named, referer);
        }
    }

    /// What it has gathered.
    pub fn finish(self) -> Evidence {
        self.evidence
    }
}

impl Evidence {
    /// Takes in the hits of `other` too.
    pub fn merge(&mut self, other: &Self) {
        self.hits += other.hits;
        self.proxied += other.proxied;
        self.pageviews += other.pageviews;
        self.rendered += other.rendered;
        other.styles.entries.iter().for_each(|entry| self.styles.insert(entry.clone()));
        other.pages.entries.iter().for_each(|entry| self.pages.insert(entry.clone()));
        if self.styles.entries.len() >= ENOUGH_STYLES {
            self.pages = Sample::default();
        }
    }

    /// Why the hits cannot tell how many people came, unless they can.
    pub fn doubt(&self) -> Option<Doubt> {
        if self.proxied * 2 > self.hits {
            return Some(Doubt::ClientsAreProxies);
        }
        (self.rendered * 20 < self.pageviews).then_some(Doubt::NoAssets)
    }

    /// The site's own hosts.
    pub fn sites(&self) -> Sites {
        let mut hosts = elected(self.styles.entries.iter().map(|(_, host)| &**host), 1);
        if self.styles.entries.len() < ENOUGH_STYLES {
            let is_served = |hash: u32| self.pages.entries.contains(&(hash, String::new()));
            let own =
                self.pages.entries.iter().filter(|(at, host)| !host.is_empty() && is_served(*at));
            hosts.extend(elected(own.map(|(_, host)| &**host), 2));
        }
        let is_below = |host: &str, other: &str| {
            host.strip_suffix(other).is_some_and(|front| front.ends_with('.'))
        };
        Sites::new(hosts.iter().copied().filter(|host| !hosts.iter().any(|it| is_below(host, it))))
    }
}

/// The hosts of each domain that has three votes and 3% of all, or `fewest` and most of them. Three or
/// more hosts of one domain stand for all of it.
fn elected<'a>(votes: impl Iterator<Item = &'a str>, fewest: usize) -> BTreeSet<&'a str> {
    let (mut all, mut by_domain) = (0, BTreeMap::<_, (usize, BTreeSet<_>)>::new());
    for host in votes {
        all += 1;
        if Service::at(host.as_bytes()).is_none() {
            let (count, hosts) = by_domain.entry(domain_of(host)).or_default();
            *count += 1;
            hosts.insert(host);
        }
    }
    by_domain.retain(|_, (count, _)| {
        *count >= 3 && *count * 100 >= all * 3 || *count >= fewest && *count * 2 > all
    });
    let hosts = |(domain, (_, hosts)): (_, (_, BTreeSet<_>))| {
        if hosts.len() >= 3 { BTreeSet::from([domain]) } else { hosts }
    };
    by_domain.into_iter().flat_map(hosts).collect()
}

#[cfg(test)]
mod tests {
    use access_log::{Line, Parser};

    use super::*;
    use crate::{Patterns, Sender, UrlClassifier};

    /// The sites that these paths and referers give, which is the same in three orders and pieces.
    fn sites(hits: impl Iterator<Item = (String, String)>) -> Vec<String> {
        let lines = Vec::from_iter(hits.enumerate().map(|(n, (url, referer))| {
            format!(r#"{{"user_id":"u","timestamp":{n}1,"url":"{url}","referer":"{referer}","status":200}}"#)
        }));
        let found = [1, 2, 7].map(|pieces| {
            let (mut parser, mut urls) = (Parser::new(), UrlClassifier::new(Patterns::default()));
            let (mut all, sender) =
                (Evidence::default(), Sender::new(Patterns::default().agent(b""), b""));
            for piece in (0..pieces).rev() {
                let mut builder = EvidenceBuilder::default();
                for line in lines.iter().skip(piece).step_by(pieces) {
                    let Line::Event(event) = parser.parse(line.as_bytes()) else {
                        panic!("{line}")
                    };
                    builder.add(Hit::new(&event, urls.classify(&event), sender));
                }
                all.merge(&builder.finish());
            }
            (all.styles.entries.clone(), all.pages.entries.clone(), all.sites())
        });
        assert!(found[0] == found[1] && found[1] == found[2]);
        found[0].2.hosts().to_vec()
    }

    #[test]
    fn the_site_is_whoever_embeds_its_styles() {
        let referer = |n: usize| match n % 200 {
            0 => "https://thief.example/",
            1..30 => "https://www.google.com/",
            30..60 => "https://shop.co.uk/a",
            _ => "https://www.shop.com/b",
        };
        let hits = (0..9000).map(|n| ("/a.css".into(), referer(n).into()));
        assert_eq!(sites(hits), ["shop.co.uk", "shop.com"]);
        let hits = (0..900).map(|n| ("/a.js".into(), format!("https://u{n}.host.com/")));
        assert_eq!(sites(hits), ["host.com"]);
    }

    #[test]
    fn without_assets_it_is_whoever_has_its_pages() {
        let hits = (0..9000).map(|n| {
            let from =
                ["https://own.org/p", "https://forum.org/thread", "https://forum.org/?"][n % 3];
            (format!("/p{}", n % 2000), format!("{from}{}", n % 1999))
        });
        assert_eq!(sites(hits), ["own.org"]);
    }
}
