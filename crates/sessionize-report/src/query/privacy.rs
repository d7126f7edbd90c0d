//! Makes a log's text safe to pass on.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use sessionize_model::mask;

use crate::text::escape;

/// Stands for text in a host's place, which could be anything.
pub(super) const NO_HOST: &str = "(not a host name)";
const HIDDEN_CLIENT: &str = "(name hidden)";
const MOST_CHARS: usize = 300;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a valid constant")
}

/// From where parameters start, also if a broken link has escaped or dropped its `?`.
static PARAMETERS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?si)[?#;].*|(?:&|%3f|%3b|%23|%26).*(?:=|%3d).*"));
/// ASP.NET's session in a path, as in `/(S(lit3py55t21z5v55vlm25s55))/cart`.
static SESSION_SEGMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"/\((?:[A-Z]\([^/()]*\))+\)"));
/// What leads up to a host, its user and password, and the host.
static AUTHORITY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^[^/]*//|://|^)([^/]*@)?([^/]*)"));

/// A path as a page shows it. If `masked`, that is without email addresses and tokens.
#[inline]
pub(super) fn path(path: &str, masked: bool) -> Cow<'_, str> {
    let path = bare_path(path, masked);
    if masked && let Cow::Owned(bytes) = mask::path(path.as_bytes()) {
        return String::from_utf8_lossy(&bytes).into_owned().into();
    }
    path
}

/// Without parameters, sessions and passwords. A request meant for a proxy may name a host too.
#[inline]
fn bare_path(path: &str, masked: bool) -> Cow<'_, str> {
    let is_special =
        |byte| matches!(byte, b'?' | b'#' | b';' | b'&' | b'=' | b'%' | b'(' | b':' | b'@');
    if path.starts_with('/') && !path.bytes().fold(false, |any, byte| any | is_special(byte)) {
        return path.into();
    }
    let path = PARAMETERS.replace(path, "");
    let path = SESSION_SEGMENT.replace_all(&path, "");
    let path = AUTHORITY.replace_all(&path, |found: &Captures<'_>| {
        let network = address_in(&found[3]).filter(|_| masked).map(network);
        format!("{}{}", &found[1], network.as_deref().unwrap_or(&found[3]))
    });
    if path.is_empty() { "/".into() } else { path.into_owned().into() }
}

/// A referer's host or the site's, without a user and password.
pub(super) fn host(host: &str, masked: bool) -> Cow<'_, str> {
    let host = host.rsplit_once('@').map_or(host, |(_, host)| host.trim_start_matches("www."));
    let host = host.trim_end_matches('.');
    let is_name = |c: char| c.is_alphanumeric() || matches!(c, '.' | '-' | '_');
    match address_in(host) {
        Some(address) if masked => network(address).into(),
        None if host.is_empty() || !host.chars().all(is_name) => NO_HOST.into(),
        _ => host.into(),
    }
}

/// A client that is no address may be a machine's name or a person's, so none of it is kept.
pub(super) fn client(client: &str, masked: bool) -> Cow<'_, str> {
    match address_in(client) {
        _ if !masked => client.into(),
        Some(address) => network(address).into(),
        None => HIDDEN_CLIENT.into(),
    }
}

/// Cuts `text` to a bounded length, and escapes what a terminal would obey.
pub(super) fn shown(text: &str) -> String {
    match text.char_indices().nth(MOST_CHARS) {
        Some((end, _)) => escape(&text[..end], char::is_control) + "…",
        None => escape(text, char::is_control),
    }
}

/// The address that `host` is, with or without brackets, a zone or a port.
fn address_in(host: &str) -> Option<IpAddr> {
    let bare = host.trim_start_matches('[').split([']', '%']).next()?;
    let address = bare.parse().or_else(|_| bare.split(':').next().unwrap_or_default().parse());
    address.ok().map(|address: IpAddr| address.to_canonical())
}

fn network(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => format!("{}/24", Ipv4Addr::from_bits(address.to_bits() >> 8 << 8)),
        IpAddr::V6(address) => format!("{}/48", Ipv6Addr::from_bits(address.to_bits() >> 80 << 80)),
    }
}
