//! The well-known services that send visitors. `data/services.tsv` lists them.

use std::sync::LazyLock;

use crate::vocabulary::vocabulary;

vocabulary! {
    pub(crate) enum ServiceKind {
        Search = "search",
        Ai = "ai",
        Email = "email",
        Social = "social",
        Video = "video",
        Shopping = "shopping",
        Other = "other",
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Service {
    pub(crate) name: &'static str,
    pub(crate) kind: ServiceKind,
}

#[derive(Default)]
struct Services {
    by_host: foldhash::HashMap<&'static [u8], Service>,
    /// By a host without its country's ending.
    by_stem: foldhash::HashMap<&'static [u8], Service>,
    by_word: foldhash::HashMap<Vec<u8>, Service>,
}

static SERVICES: LazyLock<Services> = LazyLock::new(|| {
    let mut all = Services::default();
    for line in include_str!("../data/services.tsv").lines().filter(|line| !line.starts_with('#')) {
        let mut cells = line.split('\t');
        let [name, kind, hosts] =
            [(); 3].map(|()| cells.next().expect("a service has three cells"));
        let service = Service { name, kind: ServiceKind::named(kind).expect("a kind is known") };
        all.by_word.insert(name.to_ascii_lowercase().into(), service);
        for host in hosts.split(' ') {
            match host.strip_suffix(".*") {
                Some(stem) => all.by_stem.insert(stem.as_bytes(), service),
                None if host.contains('.') => all.by_host.insert(host.as_bytes(), service),
                None => all.by_word.insert(host.into(), service),
            };
        }
    }
    all
});

impl Service {
    /// The service at a host in lower case.
    pub(crate) fn at(host: &[u8]) -> Option<Self> {
        let Services { by_host, by_stem, .. } = &*SERVICES;
        let stem_length = host.len() - public_ending(host).len();
        let mut start = 0;
        loop {
            let by_stem = || by_stem.get(host.get(start..stem_length)?);
            if let Some(service) = by_host.get(&host[start..]).or_else(by_stem) {
                return Some(*service);
            }
            start += memchr::memchr(b'.', &host[start..])? + 1;
        }
    }

    /// The service that a `utm_source` in lower case names.
    pub(crate) fn called(word: &[u8]) -> Option<Self> {
        SERVICES.by_word.get(word).copied().or_else(|| Self::at(word))
    }
}

/// The end of a host under which anyone may register a name, as in `.com` or `.co.uk`.
pub(crate) fn public_ending(host: &[u8]) -> &[u8] {
    let mut dots = memchr::memrchr_iter(b'.', host);
    let Some(last) = dots.next() else { return b"" };
    let is_public = |dot: &usize| match &host[dot + 1..last] {
        b"co" | b"com" | b"org" | b"net" | b"ac" | b"edu" | b"gov" | b"go" | b"ne" | b"or" => {
            host.len() - last == ".uk".len()
        }
        b"github" | b"gitlab" | b"herokuapp" | b"netlify" | b"vercel" | b"pages" | b"workers"
        | b"blogspot" | b"wordpress" | b"appspot" | b"azurewebsites" | b"cloudfront"
        | b"amazonaws" | b"readthedocs" | b"myshopify" => true,
        _ => false,
    };
    &host[dots.next().filter(is_public).unwrap_or(last)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_host_wins() {
        for (host, name) in [
            ("google.co.uk", Some("Google")),
            ("images.google.de", Some("Google")),
            ("mail.google.com", Some("Gmail")),
            ("uk.search.yahoo.com", Some("Yahoo")),
            ("l.facebook.com", Some("Facebook")),
            ("com.google.android.gm", Some("Gmail")),
            ("google.example.com", None),
            ("notgoogle.com", None),
            ("", None),
            (".", None),
        ] {
            assert_eq!(Service::at(host.as_bytes()).map(|service| service.name), name, "{host}");
        }
    }
}
