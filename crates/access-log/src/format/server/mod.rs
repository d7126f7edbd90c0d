//! The formats that one server or service has to itself. To add one, list it in [`FORMATS`].

mod balancer;
mod bunny;
mod envoy;
mod haproxy;
mod proxy_manager;
mod s3;
mod squid;

use memchr::memchr_iter;

use super::Failure;
use crate::fields::Fields;
use crate::scratch::Scratch;
use crate::settings::Settings;
use crate::text::{find, is_escaped, present, whole};
use crate::url::unmapped;
use crate::value::latency::Latency;

pub(super) struct Format {
    pub(super) name: &'static str,
    /// A quick look at the start of a line. It need not be sure.
    pub(super) resembles: fn(&[u8]) -> bool,
    pub(super) read:
        for<'a> fn(&'a [u8], &Settings, &mut Scratch<'a>) -> Result<Fields<'a>, Failure>,
}

pub(super) const FORMATS: &[Format] = &[
    envoy::FORMAT,
    proxy_manager::FORMAT,
    squid::FORMAT,
    balancer::FORMAT,
    haproxy::FORMAT,
    s3::FORMAT,
    bunny::FORMAT,
];

/// An address whose port is always there, even after an IPv6 address without brackets.
fn with_port(word: &[u8]) -> Option<&[u8]> {
    let colon = word.iter().rposition(|&byte| byte == b':')?;
    whole(&word[colon + 1..])?;
    match &word[..colon] {
        [b'[', address @ .., b']'] | address => Some(unmapped(address)),
    }
}

fn millis(word: &[u8]) -> Latency {
    whole(word).map_or(Latency::Absent, |millis| Latency::Micros(millis.saturating_mul(1000)))
}

/// Steps through the fields of a line.
struct Words<'a> {
    line: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Words<'a> {
    fn new(line: &'a [u8]) -> Self {
        Self { line, rest: line }
    }

    fn failure(&self, expected: &'static str) -> Failure {
        Failure::at(self.line.len() - self.rest.len(), expected)
    }

    /// The text up to `end`, or else all that is left.
    #[inline(always)]
    fn until<T>(
        &mut self,
        end: u8,
        expected: &'static str,
        read: impl FnOnce(&'a [u8]) -> Option<T>,
    ) -> Result<T, Failure> {
        let len = find(end, self.rest).unwrap_or(self.rest.len());
        let value = (!self.rest.is_empty())
            .then(|| read(&self.rest[..len]))
            .flatten()
            .ok_or(self.failure(expected))?;
        self.pass(len + 1);
        Ok(value)
    }

    #[inline(always)]
    fn pass(&mut self, len: usize) {
        self.rest = self.rest.get(len..).unwrap_or_default();
        while let [b' ', rest @ ..] = self.rest {
            self.rest = rest;
        }
    }

    #[inline(always)]
    fn next<T>(
        &mut self,
        expected: &'static str,
        read: impl FnOnce(&'a [u8]) -> Option<T>,
    ) -> Result<T, Failure> {
        self.until(b' ', expected, read)
    }

    /// Passes over so many words.
    #[inline(always)]
    fn skip(&mut self, count: usize, expected: &'static str) -> Result<(), Failure> {
        (0..count).try_for_each(|_| self.next(expected, |_| Some(())))
    }

    #[inline(always)]
    fn time_in_brackets(&mut self, settings: &Settings) -> Result<i64, Failure> {
        self.until(b']', "a time in brackets", |text| {
            settings.locale.time(text.strip_prefix(b"[")?).ok()
        })
    }

    /// A quoted field, in which a quote that does not end a word is kept. `-` is empty, with or without quotes.
    #[inline]
    fn quoted(&mut self, expected: &'static str) -> Result<&'a [u8], Failure> {
        let Some(text) = self.rest.strip_prefix(b"\"") else {
            return self.next(expected, |word| (word == b"-").then_some(&word[..0]));
        };
        let end = memchr_iter(b'"', text)
            .find(|&at| matches!(text.get(at + 1), None | Some(b' ')) && !is_escaped(text, at))
            .ok_or(Failure::at(self.line.len(), "a closing quote"))?;
        self.pass(end + 2);
        Ok(present(&text[..end]))
    }
}
