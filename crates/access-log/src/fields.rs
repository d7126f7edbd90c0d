//! The step that every format shares: its fields are normalised, then judged.

use sessionize_core::time::Timestamp;

use crate::scratch::Scratch;
use crate::value::latency::Latency;
use crate::{Event, Line, Reason, Served, User, url};

const MAX_USER_ID_BYTES: usize = 1024;
/// 10000-01-01 00:00:00 UTC, in microseconds.
const END_OF_TIME: i64 = 253_402_300_800_000_000;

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
    pub(crate) host: &'a [u8],
    pub(crate) status: Option<u64>,
    pub(crate) bytes_sent: u64,
    pub(crate) is_mobile: Option<bool>,
    pub(crate) latency: Latency,
}

impl<'a> Fields<'a> {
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
        if !(100..=599).contains(&status) {
            return reject(Reason::StatusOutOfRange);
        }
        let latency_us = match self.latency {
            Latency::Absent => None,
            Latency::Micros(micros) => Some(micros),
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
            referer: self.referer,
            user_agent: self.user_agent,
            method: self.method,
            client_ip: self.client_ip,
            host,
            status: status as u16,
            bytes_sent: self.bytes_sent,
            is_mobile: self.is_mobile,
            latency_us,
            served: Served::Unknown,
            country: None,
            has_own_user: matches!(user, User::Named(_)),
            path_len,
        };
        if event.user_id_len() > MAX_USER_ID_BYTES {
            return reject(Reason::UserIdTooLong);
        }
        Line::Event(event)
    }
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
