//! The step that every format shares: its fields are normalised, then judged.

use sessionize_core::time::Timestamp;

use crate::client::Claim;
use crate::event::agent_suffix;
use crate::role::Hint;
use crate::scratch::Scratch;
use crate::served::{self, Signs};
use crate::value::latency::{Latency, MOST_MICROS};
use crate::{Event, Line, Reason, Served, User, text, url};

const MAX_USER_ID_BYTES: usize = 1024;
/// 10000-01-01 00:00:00 UTC, in microseconds.
const END_OF_TIME: i64 = 253_402_300_800_000_000;

/// What a server means by a status of 0 or `-`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum NoStatus {
    #[default]
    Rejected,
    /// A hit that is neither an error nor a pageview.
    Unknown,
    Means(u16),
}

impl NoStatus {
    /// nginx's status for it.
    pub(crate) const CLIENT_LEFT: Self = Self::Means(499);
}

/// What a format found in a line: unescaped and in common units, but not yet checked.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Fields<'a> {
    /// `None` if the line has no place for a user, as opposed to an empty one.
    pub(crate) user_id: Option<&'a [u8]>,
    pub(crate) micros: Option<i64>,
    pub(crate) url: Option<&'a [u8]>,
    /// The length of the path, if the url starts with `/` and the format happens to know.
    pub(crate) path_len: Option<usize>,
    pub(crate) referer: &'a [u8],
    pub(crate) user_agent: &'a [u8],
    pub(crate) method: &'a [u8],
    /// As [`url::client_address`] gives it.
    pub(crate) client_ip: &'a [u8],
    /// The `X-Forwarded-For` list as it stands.
    pub(crate) forwarded_for: &'a [u8],
    pub(crate) claim: Claim<'a>,
    pub(crate) signs: Signs,
    pub(crate) country: Option<[u8; 2]>,
    /// Whether `user_id` is only another of the event's fields, such as the client.
    pub(crate) is_user_borrowed: bool,
    pub(crate) host: &'a [u8],
    pub(crate) status: Option<u64>,
    pub(crate) no_status: NoStatus,
    pub(crate) bytes_sent: u64,
    pub(crate) is_mobile: Option<bool>,
    pub(crate) latency: Latency,
}

impl<'a> Fields<'a> {
    /// Those of a line that names no user, as yet without its url.
    #[inline]
    pub(crate) fn of(client_ip: &'a [u8], micros: i64, status: u64, no_status: NoStatus) -> Self {
        Self {
            user_id: Some(b""),
            client_ip,
            micros: Some(micros),
            status: Some(status),
            no_status,
            ..Self::default()
        }
    }

    /// Takes in a header. Of several that say the same thing, the first that tells counts.
    pub(crate) fn note(&mut self, hint: Hint, text: &'a [u8]) {
        let signs = &mut self.signs;
        match hint {
            Hint::Client(source) => self.claim.offer(source, text),
            Hint::Purpose => signs.is_prefetch |= served::is_prefetch(text),
            Hint::Destination if signs.destination == Served::Unknown => {
                signs.destination = served::by_destination(text);
            }
            Hint::ContentType if signs.content == Served::Unknown => {
                signs.content = served::by_content_type(text);
            }
            Hint::Destination | Hint::ContentType => {}
            Hint::Country => self.country = self.country.or_else(|| country(text)),
        }
    }

    /// The event, or the first reason against it.
    #[inline(always)]
    pub(crate) fn judge(&self, scratch: &mut Scratch<'a>) -> Line<'a> {
        let (Some(micros @ ..END_OF_TIME), Some(url), Some(status)) =
            (self.micros, self.url, self.status)
        else {
            return reject(Reason::Malformed);
        };
        let user = match self.user_id {
            Some(name @ [_, ..]) => User::Named(name),
            _ if !self.client_ip.is_empty() => User::ClientAndAgent,
            Some(_) => return reject(Reason::EmptyUserId),
            None => return reject(Reason::Malformed),
        };
        if micros <= 0 {
            return reject(Reason::NonPositiveTimestamp);
        }
        let status = match (status, self.no_status) {
            (100..=599, _) | (0, NoStatus::Unknown) => status,
            (0, NoStatus::Means(status)) => status.into(),
            _ => return reject(Reason::StatusOutOfRange),
        };
        let latency_us = match self.latency {
            Latency::Absent => None,
            // With status 101 it is the life of a connection.
            Latency::Micros(micros) => {
                ((micros <= MOST_MICROS) & (status != 101)).then_some(micros)
            }
            Latency::Invalid => return reject(Reason::BadLatency),
        };
        if url.is_empty() {
            return reject(Reason::EmptyUrl);
        }
        let (host, url, path_len) = match self.path_len {
            Some(path_len) if self.host.is_empty() => (self.host, url, path_len),
            _ => locate(self.host, url, scratch),
        };
        let event = Event {
            user,
            timestamp: Timestamp::from_micros(micros),
            url,
            referer: unredacted(self.referer),
            user_agent: unredacted(self.user_agent),
            method: if self.method == b"GET" {
                self.method
            } else {
                upper_case(self.method, scratch)
            },
            client_ip: self.client_ip,
            host,
            status: status as u16,
            bytes_sent: self.bytes_sent,
            is_mobile: self.is_mobile,
            latency_us,
            served: self.signs.served(status),
            country: self.country,
            has_own_user: matches!(user, User::Named(_)) && !self.is_user_borrowed,
            path_len,
        };
        if event.user_id_len() > MAX_USER_ID_BYTES {
            return reject(Reason::UserIdTooLong);
        }
        Line::Event(event)
    }
}

/// A header, unless it is withheld. Its length tells for nearly all.
#[inline(always)]
fn unredacted(header: &[u8]) -> &[u8] {
    if matches!(header.len(), 3 | 8) {
        std::hint::cold_path();
        return if text::is_withheld(header) { b"" } else { header };
    }
    header
}

#[inline]
fn upper_case<'a>(method: &'a [u8], scratch: &mut Scratch<'a>) -> &'a [u8] {
    if !method.iter().any(u8::is_ascii_lowercase) {
        return method;
    }
    let copy = scratch.concat(method, b"");
    copy.make_ascii_uppercase();
    copy
}

/// A country's code. Cloudflare writes `XX` for an unknown one, and MaxMind's old lists write
/// `EU` and `AP` for a continent.
pub(crate) fn country(text: &[u8]) -> Option<[u8; 2]> {
    let code = <[u8; 2]>::try_from(text).ok()?.map(|byte| byte.to_ascii_uppercase());
    let is_none = matches!(&code, b"XX" | b"ZZ" | b"EU" | b"AP");
    (code.iter().all(u8::is_ascii_uppercase) && !is_none).then_some(code)
}

/// The event with `@` and its host after its user's id.
pub(crate) fn on_its_host<'a>(event: Event<'a>, scratch: &mut Scratch<'a>) -> Line<'a> {
    if event.host.is_empty() {
        return Line::Event(event);
    }
    if event.user_id_len() + 1 + event.host.len() > MAX_USER_ID_BYTES {
        return reject(Reason::UserIdTooLong);
    }
    let (name, suffix) = match event.user {
        User::Named(name) => (name, None),
        User::ClientAndAgent if event.user_agent.is_empty() => (event.client_ip, None),
        User::ClientAndAgent => (event.client_ip, Some(agent_suffix(event.user_agent))),
    };
    let id = scratch.keep(|room| {
        let parts = [name, suffix.as_slice().as_flattened(), b"@", event.host];
        parts.iter().fold(0, |len, part| {
            room[len..][..part.len()].copy_from_slice(part);
            len + part.len()
        })
    });
    Line::Event(Event { user: User::Named(id), ..event })
}

/// Marks a branch as rare, so that the accepted line runs straight through.
#[inline(always)]
fn reject(reason: Reason) -> Line<'static> {
    std::hint::cold_path();
    Line::Rejected(reason)
}

/// The normalised host, the url within it, and the length of that url's path.
fn locate<'a>(
    host: &'a [u8],
    url: &'a [u8],
    scratch: &mut Scratch<'a>,
) -> (&'a [u8], &'a [u8], usize) {
    let (authority, url) = match url::split_absolute(url) {
        Some((authority, rest @ [b'/', ..])) => (authority, rest),
        Some((authority, rest)) => (authority, &*scratch.concat(b"/", rest)),
        None => (host, url),
    };
    let mut host = url::bare_host(if authority.is_empty() { host } else { authority });
    if host.iter().any(u8::is_ascii_uppercase) {
        let copy = scratch.concat(host, b"");
        copy.make_ascii_lowercase();
        host = copy;
    }
    (host, url, url::path_of(url).len())
}
