//! AWS load balancers, classic and application:
//! `[type] time name client:port target t1 t2 t3 status status received sent "request" "agent" ...`

use memchr::memchr_iter;

use super::Failure;
use crate::fields::Fields;
use crate::scratch::Scratch;
use crate::settings::Settings;
use crate::text::{is_escaped, present, seconds, size, split_request, split_word, whole};
use crate::url::unmapped;
use crate::value::escape::{Escape, unescape};
use crate::value::latency::Latency;

pub(crate) fn read<'a>(
    line: &'a [u8],
    settings: &Settings,
    scratch: &mut Scratch<'a>,
) -> Result<Fields<'a>, Failure> {
    let mut words = Words { line, rest: line };
    if line.first().is_some_and(u8::is_ascii_lowercase) {
        words.next("a load balancer's request type, such as https", |word| {
            matches!(word, b"http" | b"https" | b"h2" | b"h3" | b"grpcs" | b"ws" | b"wss")
                .then_some(())
        })?;
    }
    let micros = words.next("a time like 2026-03-02T10:00:00.000000Z", |word| {
        (word.get(10) == Some(&b'T')).then(|| settings.locale.time(word).ok())?
    })?;
    words.next("the load balancer's name", Some)?;
    let client_ip = words.next("a client's address and port", client)?;
    words.next("the target's address", Some)?;
    let mut latency = Latency::Micros(0);
    for _ in 0..3 {
        let part = words.next("a processing time in seconds, or -1", |word| match word {
            b"-1" | b"-" => Some(Latency::Absent),
            _ => seconds(word),
        })?;
        latency = match (latency, part) {
            (Latency::Micros(sum), Latency::Micros(part)) => {
                Latency::Micros(sum.saturating_add(part))
            }
            (Latency::Absent, _) | (_, Latency::Absent) => Latency::Absent,
            _ => Latency::Invalid,
        };
    }
    let status = words.next("an HTTP status, which TCP listeners do not log", whole)?;
    words.next("the target's status", Some)?;
    words.next("the bytes received", Some)?;
    let bytes_sent = words.next("the bytes sent", size)?;
    let request = words.quoted("a quoted request")?;
    // The oldest classic logs end with the request.
    let agent = if words.rest.is_empty() { b"" } else { words.quoted("a quoted agent")? };
    let (method, url) = split_request(unescape(request, Escape::ncsa, scratch));
    Ok(Fields {
        user_id: Some(b""),
        micros: Some(micros),
        url: Some(if method == b"-" { b"" } else { url }),
        user_agent: unescape(present(agent), Escape::ncsa, scratch),
        method,
        client_ip,
        status: Some(status),
        bytes_sent,
        latency,
        ..Fields::default()
    })
}

/// The port is always there, even after an IPv6 address without brackets.
fn client(word: &[u8]) -> Option<&[u8]> {
    let colon = word.iter().rposition(|&byte| byte == b':')?;
    whole(&word[colon + 1..])?;
    match &word[..colon] {
        [b'[', address @ .., b']'] | address => Some(unmapped(address)),
    }
}

struct Words<'a> {
    line: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Words<'a> {
    fn failure(&self, expected: &'static str) -> Failure {
        Failure::at(self.line.len() - self.rest.len(), expected)
    }

    #[inline(always)]
    fn next<T>(
        &mut self,
        expected: &'static str,
        read: impl FnOnce(&'a [u8]) -> Option<T>,
    ) -> Result<T, Failure> {
        let (word, rest) = split_word(self.rest).ok_or(self.failure(expected))?;
        let value = read(word).ok_or(self.failure(expected))?;
        self.rest = rest;
        Ok(value)
    }

    /// A quoted field, in which a quote that does not end a word is kept.
    #[inline]
    fn quoted(&mut self, expected: &'static str) -> Result<&'a [u8], Failure> {
        let text = self.rest.strip_prefix(b"\"").ok_or(self.failure(expected))?;
        let end = memchr_iter(b'"', text)
            .find(|&at| matches!(text.get(at + 1), None | Some(b' ')) && !is_escaped(text, at))
            .ok_or(Failure::at(self.line.len(), "a closing quote"))?;
        self.rest = text.get(end + 2..).unwrap_or_default();
        Ok(&text[..end])
    }
}
