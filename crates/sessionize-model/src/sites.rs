//! Which referers are the site's own.

use crate::services::public_ending;

/// The name that was registered for a host: `example.co.uk` for `shop.example.co.uk`. It knows the
/// usual endings only. An address is its own domain.
pub fn domain_of(host: &str) -> &str {
    if host.ends_with(|last: char| last.is_ascii_digit()) {
        return host;
    }
    let stem = &host[..host.len() - public_ending(host.as_bytes()).len()];
    &host[stem.rfind('.').map_or(0, |dot| dot + 1)..]
}

/// The hosts of a site. Their subdomains belong to it too.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sites(Vec<String>);

impl Sites {
    /// Each host is in lower case, without a port or a leading `www.`.
    pub fn new(hosts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(hosts.into_iter().map(Into::into).collect())
    }

    /// The hosts, as they were given.
    pub fn hosts(&self) -> &[String] {
        &self.0
    }

    /// Whether `host` is one of the hosts, or below one.
    #[inline]
    pub fn contains(&self, host: &[u8]) -> bool {
        let below = |site: &String| host.strip_suffix(site.as_bytes());
        self.0.iter().filter_map(below).any(|front| front.is_empty() || front.ends_with(b"."))
    }

    /// Whether `referer` names another site than this one and the line's own `host`. The referer's
    /// host is left in `referer_host`.
    #[inline]
    pub fn is_external(&self, referer: &[u8], host: &[u8], referer_host: &mut Vec<u8>) -> bool {
        referer_host.clear();
        access_log::referer_host(referer, referer_host);
        let is_internal = matches!(referer, [] | [b'/', ..])
            || (!host.is_empty() && host == referer_host)
            || self.contains(referer_host);
        !is_internal
    }
}
