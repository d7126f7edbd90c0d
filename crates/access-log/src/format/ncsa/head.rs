//! What stands before the time: `[vhost] client ident user`.
//!
//! A user name may hold spaces, so the number of words does not tell the forms apart. The second
//! word does: an ident is nearly always `-`, and a client nearly always an address.

use crate::client::Claim;
use crate::format::Failure;
use crate::proxy::is_local;
use crate::text::{self, split_word};
use crate::url::{bare_host, client_address, is_address};

#[derive(Default)]
pub(super) struct Head<'a> {
    pub(super) host: &'a [u8],
    pub(super) client_ip: &'a [u8],
    pub(super) claim: Claim<'a>,
    pub(super) forwarded_for: &'a [u8],
    /// Where the user starts.
    pub(super) user: usize,
}

impl<'a> Head<'a> {
    /// Reads the start of `line`, and looks no further than the start of its time.
    pub(super) fn read(line: &'a [u8]) -> Result<Self, Failure> {
        let at = |rest: &[u8], expected| Failure::at(line.len() - rest.len(), expected);
        let (first, rest) = list(line).ok_or(at(b"", "a space after the client"))?;
        let (second, after_second) = list(rest).ok_or(at(rest, "an ident"))?;
        let head = |host, client: &'a [u8], user: &[u8]| {
            let from = &line[client.as_ptr().addr() - line.as_ptr().addr()..];
            let claim = match client.ends_with(b",").then(|| list(from)).flatten() {
                Some((_, after)) => Claim::of_client(&from[..from.len() - after.len()]),
                None => Claim::of_client(client),
            };
            Ok(Self {
                host,
                client_ip: client_address(client),
                claim,
                forwarded_for: b"",
                user: line.len() - user.len(),
            })
        };
        let is_prefix = at(line, "a client's address, or a virtual host and then one");
        if second.starts_with(b"(") {
            let list = &rest[..rest.len() - after_second.len() - 1];
            if let ([b'(', list @ .., b')'], Some((_, user))) = (list, word(after_second)) {
                let user = if user.starts_with(b"[") { after_second } else { user };
                return head(b"", first, user)
                    .map(|head| Self { forwarded_for: text::present(list), ..head });
            }
        }
        if second == b"-" {
            return match after_second {
                [b'-', b' ', b'[', ..] => head(b"", first, after_second),
                _ if first.starts_with(b"<") => Err(is_prefix),
                [b'-', b' ', b'-', b' ', b'[', ..] if is_host(first) && !is_address(first) => {
                    head(first, second, &after_second[2..])
                }
                _ => head(b"", first, after_second),
            };
        }
        let (third, after_third) = word(after_second).ok_or(at(after_second, "a user"))?;
        if after_third.starts_with(b"[") && second != b"|" && !is_address(second) {
            let is_name = second.contains(&b'.') && is_host(second);
            return head(if is_name { second } else { b"" }, first, after_second);
        }
        if (third == b"-" && is_host(second)) || is_address(second) || is_list(second) {
            let is_proxied = || {
                client_address(first) == first
                    && is_address(first)
                    && is_local(client_address(second))
                    && !is_local(first)
            };
            return if let ([b'[', b'"', name @ .., b'"', b']'] | [b'[', name @ .., b']'], false) =
                (first, is_address(first))
            {
                // LiteSpeed's log of the whole server.
                if is_host(name) { head(name, second, after_third) } else { Err(is_prefix) }
            } else if is_host(first) && !is_proxied() {
                head(text::host(first), second, after_third)
            } else if is_list(first) || is_address(first) {
                // X-Forwarded-For, then the proxy that sent it.
                head(b"", first, after_third)
            } else {
                Err(is_prefix)
            };
        }
        if third == b"-" && second == b"unix:" && is_host(first) {
            return head(first, second, after_third);
        }
        if is_address(first) && second != b"|" {
            head(b"", first, after_second)
        } else {
            Err(is_prefix)
        }
    }
}

/// A word without control bytes, and what follows its space.
#[inline]
fn word(text: &[u8]) -> Option<(&[u8], &[u8])> {
    split_word(text).filter(|(word, _)| {
        !word.is_empty() && !word.iter().any(|byte| matches!(byte, b'\t'..=b'\r'))
    })
}

/// A word, or the first of several that commas join; and what follows them all.
#[inline]
fn list(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (first, mut rest) = word(text)?;
    let mut last = first;
    while last.ends_with(b",") && !rest.starts_with(b"- ") {
        (last, rest) = word(rest)?;
    }
    Some((first, rest))
}

fn is_list(word: &[u8]) -> bool {
    word.starts_with(b"unknown,") || word == b"\"-\""
}

/// Whether a word is shaped like `name[:port]`.
fn is_host(word: &[u8]) -> bool {
    let is_name = |byte: &u8| {
        byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_' | b'*' | 0x80..)
    };
    match bare_host(word) {
        [b'[', .., b']'] => is_address(word),
        name => name.iter().all(is_name),
    }
}
