//! What servers append after the agent.

use super::quotes;
use crate::text::{find, present};
use crate::url::is_address;
use crate::user_key::is_named;
use crate::value::decimal::split_digits;
use crate::value::latency::{Latency, MOST_MICROS, Unit, with_units};

/// `rt=N` or `request_time=N` in seconds, else the first bare `N.NNN` (seconds) or `Nms`.
pub(super) fn latency(trailer: &[u8]) -> Latency {
    let mut first_bare = None;
    for word in Words::after_first(trailer) {
        if let Some(latency) = named(word) {
            return latency;
        }
        first_bare = first_bare.or_else(|| {
            bare(word).filter(|it| !matches!(it, Latency::Micros(micros) if *micros > MOST_MICROS))
        });
    }
    first_bare.unwrap_or_default()
}

/// The first quoted field, if it holds addresses: Traefik puts a router's name there.
pub(super) fn forwarded_for(trailer: &[u8]) -> &[u8] {
    if find(b'"', trailer).is_none() {
        return b"";
    }
    let Some([b'"', list @ .., b'"']) =
        Words::after_first(trailer).find(|word| word.starts_with(b"\""))
    else {
        return b"";
    };
    // A client can put anything at the start, but its proxy adds an address at the end.
    if is_address(list) || list.rsplit(|&byte| byte == b',').next().is_some_and(is_address) {
        list
    } else {
        b""
    }
}

/// The value of `wanted=value` or `wanted="value"`, still escaped.
pub(super) fn value<'a>(trailer: &'a [u8], wanted: &str) -> &'a [u8] {
    let value = Words::after_first(trailer).find_map(|word| {
        let (name, rest) = word.split_at_checked(wanted.len())?;
        rest.strip_prefix(b"=").filter(|_| is_named(name, wanted))
    });
    match value.unwrap_or_default() {
        [b'"', value @ .., b'"'] | value => present(value),
    }
}

fn named(word: &[u8]) -> Option<Latency> {
    let value = word.strip_prefix(b"rt=").or_else(|| word.strip_prefix(b"request_time="))?;
    let value = value.strip_prefix(b"\"").unwrap_or(value);
    let (rest, unit) = match split_digits(value) {
        ([], _) => return None,
        (_, [b'.', b'0'..=b'9', rest @ ..]) => (split_digits(rest).1, Unit::Seconds),
        // nginx always writes decimals, so this is Apache's `%D`.
        (_, rest) if word.starts_with(b"request_time=") => (rest, Unit::Micros),
        (_, rest) => (rest, Unit::Seconds),
    };
    let named_unit = rest
        .first()
        .filter(|next| next.is_ascii_alphabetic())
        .and_then(|_| with_units(value.strip_suffix(b"\"").unwrap_or(value)));
    named_unit.or_else(|| Latency::parse(&value[..value.len() - rest.len()], unit))
}

fn bare(word: &[u8]) -> Option<Latency> {
    let millis = word.strip_suffix(b"ms");
    let number = millis.unwrap_or(word);
    let fits = match split_digits(number) {
        ([], _) => false,
        (_, []) => millis.is_some(),
        (_, rest) => matches!(rest, [b'.', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9']),
    };
    let unit = if millis.is_some() { Unit::Millis } else { Unit::Seconds };
    if fits { Latency::parse(number, unit) } else { None }
}

/// The pieces between the spaces that stand outside quotes.
struct Words<'a> {
    rest: &'a [u8],
    /// Once a quote fails to close, no later one is searched for its partner.
    quotes_close: bool,
}

impl<'a> Words<'a> {
    /// Leaves out what clings to the agent's quote.
    fn after_first(text: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        Self { rest: text, quotes_close: true }.skip(1)
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        if self.rest.is_empty() {
            return None;
        }
        let mut end = 0;
        while let Some(&byte) = self.rest.get(end).filter(|&&byte| byte != b' ') {
            if byte == b'"' && self.quotes_close {
                match quotes(self.rest, end + 1).next() {
                    Some(close) => end = close,
                    None => self.quotes_close = false,
                }
            }
            end += 1;
        }
        let word = &self.rest[..end];
        self.rest = self.rest.get(end + 1..).unwrap_or_default();
        Some(word)
    }
}
