//! The parts of urls, hosts and client addresses.

use memchr::{memchr, memchr2, memchr3};

/// A url up to its `?` or `#`.
#[inline]
pub fn path_of(url: &[u8]) -> &[u8] {
    &url[..memchr2(b'?', b'#', url).unwrap_or(url.len())]
}

/// Appends a referer's host to `out`: lower-cased, without a port or a leading `www.`.
///
/// The host follows `://`, if there is one, and ends at `/`, `?` or `#`.
///
/// ```
/// let mut host = Vec::new();
/// access_log::referer_host(b"https://WWW.Example.com:8443/a?b", &mut host);
/// assert_eq!(host, b"example.com");
/// ```
pub fn referer_host(referer: &[u8], out: &mut Vec<u8>) {
    let scheme_end = referer.windows(3).position(|three| three == b"://");
    let (authority, _) = split_authority(&referer[scheme_end.map_or(0, |at| at + 3)..]);
    out.extend(bare_host(authority).iter().map(u8::to_ascii_lowercase));
}

/// The authority of an `http://` or `https://` url, and what follows it.
pub(crate) fn split_absolute(url: &[u8]) -> Option<(&[u8], &[u8])> {
    url.strip_prefix(b"http://").or_else(|| url.strip_prefix(b"https://")).map(split_authority)
}

fn split_authority(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(memchr3(b'/', b'?', b'#', text).unwrap_or(text.len()))
}

/// A host without its port or a leading `www.`, in the letter case given.
pub(crate) fn bare_host(authority: &[u8]) -> &[u8] {
    let host = without_port(authority);
    match host.split_at_checked(4) {
        Some((prefix, rest)) if prefix.eq_ignore_ascii_case(b"www.") => rest,
        _ => host,
    }
}

fn without_port(authority: &[u8]) -> &[u8] {
    let digits = authority.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    match &authority[..authority.len() - digits] {
        [host @ .., b':'] if digits > 0 => host,
        _ => authority,
    }
}

/// The first address of a list, without quotes, brackets or a port. Empty for `-`.
pub(crate) fn client_address(client: &[u8]) -> &[u8] {
    let first = up_to(b',', client).trim_ascii();
    let first = first.strip_prefix(b"\"").map_or(first, |quoted| up_to(b'"', quoted));
    let address = match first {
        b"-" => b"",
        [b'[', bracketed @ ..] if bracketed.contains(&b']') => up_to(b']', bracketed),
        // The last group of a bare IPv6 address is no port.
        _ if without_port(first).contains(&b':') => first,
        _ => return without_port(first),
    };
    unmapped(address)
}

/// `a.b.c.d` for `::ffff:a.b.c.d`, which is how a socket for both families shows an IPv4 peer.
#[inline]
pub(crate) fn unmapped(address: &[u8]) -> &[u8] {
    match address.split_at_checked(7) {
        Some((prefix, rest)) if prefix.eq_ignore_ascii_case(b"::ffff:") && rest.contains(&b'.') => {
            without_port(rest)
        }
        _ => address,
    }
}

/// Whether a text is shaped like an IP address, or like a list that starts with one.
pub(crate) fn is_address(text: &[u8]) -> bool {
    let (mut dots, mut colons, mut has_letters) = (0, 0, false);
    let address = client_address(text);
    for byte in address {
        match byte {
            b'0'..=b'9' => {}
            b'.' => dots += 1,
            b':' => colons += 1,
            b'a'..=b'f' | b'A'..=b'F' => has_letters = true,
            b'%' if colons > 0 => break,
            _ => return false,
        }
    }
    match colons {
        0 => dots == 3 && !has_letters,
        // A time of day has colons too.
        1..6 => address.windows(2).any(|two| two == b"::"),
        _ => true,
    }
}

fn up_to(end: u8, text: &[u8]) -> &[u8] {
    &text[..memchr(end, text).unwrap_or(text.len())]
}
