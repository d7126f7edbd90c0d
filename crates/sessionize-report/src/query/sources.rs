//! Where visits come from.

use super::privacy;
use super::sums::{Sums, SumsByName};
use super::top::Site;
use crate::figures::{DIRECT, EntryPoint, INTERNAL, NamedCount, TrafficReport};

/// Services by their hosts and Android apps. A final `*` stands for any country's ending.
const SERVICES: [(&str, &[&str]); 19] = [
    ("Google", &["google.*", "com.google.android.googlequicksearchbox"]),
    ("Gmail", &["mail.google.com", "com.google.android.gm"]),
    ("Bing", &["bing.com", "com.microsoft.bing"]),
    ("DuckDuckGo", &["duckduckgo.com", "com.duckduckgo.mobile.android"]),
    ("Yahoo", &["yahoo.*"]),
    ("Yandex", &["yandex.*", "ya.ru", "ru.yandex.searchplugin"]),
    ("Baidu", &["baidu.com"]),
    ("Ecosia", &["ecosia.org"]),
    ("Brave Search", &["search.brave.com"]),
    ("Qwant", &["qwant.com"]),
    ("Startpage", &["startpage.com"]),
    ("Naver", &["naver.com"]),
    ("Facebook", &["facebook.com", "com.facebook.katana"]),
    ("Instagram", &["instagram.com", "com.instagram.android"]),
    ("X (Twitter)", &["t.co", "x.com", "twitter.com", "com.twitter.android"]),
    ("LinkedIn", &["linkedin.com", "lnkd.in", "com.linkedin.android"]),
    ("Reddit", &["reddit.com", "com.reddit.frontpage"]),
    ("YouTube", &["youtube.com", "com.google.android.youtube"]),
    ("Telegram", &["t.me", "org.telegram.messenger"]),
];
/// Subdomains that are the service itself. Others, such as `docs.google.com`, stay apart.
const SAME_SERVICE: [&str; 15] = [
    "m",
    "l",
    "lm",
    "r",
    "mobile",
    "search",
    "images",
    "encrypted",
    "html",
    "lite",
    "cn",
    "old",
    "out",
    "www",
    "www2",
];

fn service(mut host: &str) -> Option<&'static str> {
    // As in `uk.search.yahoo.com`.
    if let Some((_, engine)) = host.split_once(".search.") {
        host = engine;
    }
    let is_country = |ending: &str| match ending.split_once('.') {
        Some((kind, country)) => matches!(kind, "co" | "com") && country.len() == 2,
        None => ending == "com" || ending.len() == 2,
    };
    loop {
        let fits = |pattern: &&str| match pattern.strip_suffix('*') {
            Some(name) => host.strip_prefix(name).is_some_and(is_country),
            None => host == *pattern,
        };
        if let Some((name, _)) = SERVICES.iter().find(|(_, hosts)| hosts.iter().any(fits)) {
            return Some(name);
        }
        host = host.split_once('.').filter(|(label, _)| SAME_SERVICE.contains(label))?.1;
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Arrivals {
    visits: u64,
    bounces: u64,
    /// Those whose referer has the path of one of this site's pages.
    from_own_page: u64,
}

impl Arrivals {
    pub(super) fn one(is_bounce: bool) -> Self {
        Self { visits: 1, bounces: is_bounce.into(), from_own_page: 0 }
    }

    pub(super) fn entry(name: String, sums: &Self) -> EntryPoint {
        EntryPoint { name, visits: sums.visits, bounces: sums.bounces }
    }
}

impl Sums for Arrivals {
    #[inline]
    fn add(&mut self, other: &Self) {
        self.visits += other.visits;
        self.bounces += other.bounces;
        self.from_own_page += other.from_own_page;
    }

    fn weight(&self) -> u64 {
        self.visits
    }
}

#[derive(Clone, Default)]
pub(super) struct Sources {
    direct: Arrivals,
    internal: Arrivals,
    /// By host as logged, since naming each visit's source would take longer.
    external: SumsByName<Arrivals>,
}

impl Sources {
    #[inline]
    pub(super) fn add(
        &mut self,
        referer: Option<&str>,
        external_host: Option<&str>,
        site: &Site,
        mut visit: Arrivals,
    ) {
        match (referer, external_host) {
            (None, _) => self.direct.add(&visit),
            (Some(_), None) => self.internal.add(&visit),
            (Some(referer), Some(host)) => {
                let path = path_of(referer).filter(|path| *path != "/");
                let is_own = |path| {
                    site.pages.contains(path) || site.pages.contains(&*privacy::path(path, true))
                };
                visit.from_own_page = path.is_some_and(is_own).into();
                self.external.add(host, &visit);
            }
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.direct.add(&other.direct);
        self.internal.add(&other.internal);
        self.external.merge(other.external);
    }

    pub(super) fn finish(self, site: &Site, report: &mut TrafficReport) {
        let mut named = SumsByName::default();
        named.has_forgotten = self.external.has_forgotten;
        for (name, sums) in [(DIRECT, self.direct), (INTERNAL, self.internal)] {
            if sums.visits > 0 {
                named.add(name, &sums);
            }
        }
        for (host, sums) in self.external.iter() {
            let host = privacy::host(host, report.masked);
            match service(&host) {
                Some(name) => named.add(name, &Arrivals { from_own_page: 0, ..*sums }),
                None => named.add(&*host, sums),
            }
        }
        report.sources = named.list(Arrivals::entry);
        let is_own = |(host, sums): &(&str, &Arrivals)| {
            let names_own_pages = sums.from_own_page >= 3 && sums.from_own_page * 4 >= sums.visits;
            *host != privacy::NO_HOST && (names_own_pages || site.hosts.contains(*host))
        };
        let own = named.iter().filter(is_own).max_by_key(|(host, sums)| (sums.visits, *host));
        report.quality.self_referral =
            own.map(|(host, sums)| NamedCount { name: privacy::shown(host), count: sums.visits });
    }
}

fn path_of(referer: &str) -> Option<&str> {
    let path = &referer[memchr::memchr_iter(b'/', referer.as_bytes()).nth(2)?..];
    Some(&path[..memchr::memchr3(b'?', b'#', b';', path.as_bytes()).unwrap_or(path.len())])
}
