//! Small steps that all the text formats take.

use memchr::memchr;

use crate::value::decimal::{split_digits, value_of};
use crate::value::latency::{Latency, Unit};

/// Where `needle` first is. Most fields end before a call of `memchr` would pay off.
#[inline(always)]
pub(crate) fn find(needle: u8, text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let mut at = 0;
    while at < 24 {
        let Some(word) = text[at..].first_chunk() else {
            return text[at..].iter().position(|&byte| byte == needle).map(|len| at + len);
        };
        let word = u64::from_le_bytes(*word) ^ (ONES * u64::from(needle));
        let zeros = word.wrapping_sub(ONES) & !word & (ONES << 7);
        if zeros != 0 {
            return Some(at + zeros.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    memchr(needle, &text[at..]).map(|len| at + len)
}

/// The text before the first space, and that after it.
#[inline(always)]
pub(crate) fn split_word(text: &[u8]) -> Option<(&[u8], &[u8])> {
    find(b' ', text).map(|len| (&text[..len], &text[len + 1..]))
}

/// Whether an odd number of backslashes stands before `at`.
#[inline]
pub(crate) fn is_escaped(text: &[u8], at: usize) -> bool {
    text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

/// A value, or nothing for `-`.
#[inline]
pub(crate) fn present(value: &[u8]) -> &[u8] {
    if value == b"-" { b"" } else { value }
}

/// Whether a server wrote this in place of a value. Traefik writes `REDACTED` for one that it was told to hide.
#[inline]
pub(crate) fn is_withheld(value: &[u8]) -> bool {
    matches!(value, b"n/a" | b"REDACTED")
}

/// The name that a client logged in with. Apache writes an empty one as `""`.
pub(crate) fn login(name: &[u8]) -> &[u8] {
    if name == b"\"\"" { b"" } else { present(name) }
}

/// A host, or nothing for `_`, the usual name of nginx's catch-all server.
#[inline]
pub(crate) fn host(name: &[u8]) -> &[u8] {
    if matches!(name, b"_" | b"-") { b"" } else { name }
}

/// The value of a text that is all digits.
#[inline]
pub(crate) fn whole(text: &[u8]) -> Option<u64> {
    if text.len() > 19 {
        return split_digits(text).1.is_empty().then(|| value_of(text));
    }
    let mut value = 0;
    for byte in text {
        value = value * 10 + u64::from(byte.is_ascii_digit().then(|| byte - b'0')?);
    }
    (!text.is_empty()).then_some(value)
}

/// The same, with 0 for `-`.
#[inline]
pub(crate) fn whole_or_none(text: &[u8]) -> Option<u64> {
    if present(text).is_empty() { Some(0) } else { whole(text) }
}

/// A response's size, which is 0 if absent. Other text may be a field that has slipped into its place.
#[inline]
pub(crate) fn size(text: &[u8]) -> Option<u64> {
    let is_absent = || {
        ["n/a", "na", "null", "none", "unknown", "redacted"]
            .iter()
            .any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
    };
    whole_or_none(text).or_else(|| is_absent().then_some(0))
}

pub(crate) fn is_iso_stamp(text: &[u8]) -> bool {
    matches!(text, [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', ..])
}

/// A latency in seconds, with a short cut for the usual `0.012` and `0.000036`.
#[inline]
pub(crate) fn seconds(text: &[u8]) -> Option<Latency> {
    if let [ones @ b'0'..=b'9', b'.', fraction @ ..] = text
        && let (3 | 6, Some(value)) = (fraction.len(), whole(fraction))
    {
        let micros = if fraction.len() == 3 { value * 1000 } else { value };
        return Some(Latency::Micros(u64::from(ones - b'0') * 1_000_000 + micros));
    }
    Latency::parse(text, Unit::Seconds)
}

/// The method and url of `GET /a HTTP/1.1`.
#[inline]
pub(crate) fn split_request(request: &[u8]) -> (&[u8], &[u8]) {
    let request = match request.trim_ascii_start() {
        trimmed @ [b'A'..=b'Z' | b'a'..=b'z', ..] => trimmed,
        _ => request,
    };
    let protocol = request.windows(6).rposition(|six| six == b" HTTP/");
    let request = &request[..protocol.unwrap_or(request.len())];
    let (method, mut url) = request.split_at(find(b' ', request).unwrap_or(request.len()));
    while let [b' ', rest @ ..] | [rest @ .., b' '] = url {
        url = rest;
    }
    (method, url)
}
