//! One request, borrowed from its line.

use sessionize_core::time::Timestamp;
use twox_hash::XxHash3_64;

use crate::{Served, asset};

/// A `#` and sixteen hex digits.
const AGENT_SUFFIX_BYTES: usize = 17;

/// Who made a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum User<'a> {
    /// The line names its user.
    Named(&'a [u8]),
    /// It does not, so the client's address and the user agent stand in.
    ClientAndAgent,
}

/// One valid request. Text is unescaped, not always UTF-8, and empty where the log has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event<'a> {
    /// Who made it; see [`Event::write_user_id`].
    pub user: User<'a>,
    /// When it was logged: after the epoch, and no later than the year 9999.
    pub timestamp: Timestamp,
    /// The path and query, without a scheme or host. Never empty.
    pub url: &'a [u8],
    /// The `Referer` header.
    pub referer: &'a [u8],
    /// The `User-Agent` header.
    pub user_agent: &'a [u8],
    /// The HTTP method, in upper case.
    pub method: &'a [u8],
    /// The client's address, without a port or brackets.
    pub client_ip: &'a [u8],
    /// The site asked for: lower-cased, without a port or a leading `www.`.
    pub host: &'a [u8],
    /// The HTTP status, in `100..=599`; 0 where a proxy logs that there was none.
    pub status: u16,
    /// The size of the response, saturated; 0 where the log has none.
    pub bytes_sent: u64,
    /// Whether the client is a mobile device, if the line says.
    pub is_mobile: Option<bool>,
    /// How long the request took, rounded to whole microseconds. No line has one of over a day, or with status 101.
    pub latency_us: Option<u64>,
    /// What the logged headers say was served.
    pub served: Served,
    /// The client's country in upper-case ISO 3166-1 alpha-2, if the line says.
    pub country: Option<[u8; 2]>,
    /// Whether the line itself names its user, so that no address stands in for one.
    pub has_own_user: bool,
    pub(crate) path_len: usize,
}

impl<'a> Event<'a> {
    /// An event with only the fields that every one has, for a caller that kept them of an earlier
    /// one. Nothing is checked or normalised: [`Request`](crate::Request) does that.
    #[inline]
    pub fn new(user: User<'a>, timestamp: Timestamp, url: &'a [u8], status: u16) -> Self {
        Self {
            user,
            timestamp,
            url,
            referer: b"",
            user_agent: b"",
            method: b"",
            client_ip: b"",
            host: b"",
            status,
            bytes_sent: 0,
            is_mobile: None,
            latency_us: None,
            served: Served::Unknown,
            country: None,
            has_own_user: false,
            path_len: crate::path_of(url).len(),
        }
    }

    /// The same event with another url.
    #[inline]
    #[must_use]
    pub fn with_url(self, url: &'a [u8]) -> Self {
        Self { url, path_len: crate::path_of(url).len(), ..self }
    }

    /// Appends the user's id to `out`.
    ///
    /// That is the name if there is one, else `<client>#<hash>` with the agent's 64-bit XXH3
    /// in sixteen lower-case hex digits, or `<client>` alone without an agent.
    #[inline]
    pub fn write_user_id(&self, out: &mut Vec<u8>) {
        if let User::Named(name) = self.user {
            return out.extend_from_slice(name);
        }
        out.extend_from_slice(self.client_ip);
        if !self.user_agent.is_empty() {
            out.extend_from_slice(&agent_suffix(self.user_agent));
        }
    }

    /// The url up to its `?` or `#`.
    ///
    /// The parser notes where that is: after changing `url`, use [`path_of`](crate::path_of).
    #[inline]
    pub fn path(&self) -> &'a [u8] {
        &self.url[..self.path_len.min(self.url.len())]
    }

    /// Whether the path ends like that of a style sheet, script, image, font, video or feed.
    #[inline(always)]
    pub fn is_asset(&self) -> bool {
        asset::is_asset(self.path())
    }

    /// How many bytes [`Event::write_user_id`] appends.
    #[inline]
    pub(crate) fn user_id_len(&self) -> usize {
        match self.user {
            User::Named(name) => name.len(),
            User::ClientAndAgent if self.user_agent.is_empty() => self.client_ip.len(),
            User::ClientAndAgent => self.client_ip.len() + AGENT_SUFFIX_BYTES,
        }
    }
}

/// What follows the client in the id of a user without a name.
#[inline(always)]
pub(crate) fn agent_suffix(agent: &[u8]) -> [u8; AGENT_SUFFIX_BYTES] {
    let hash = XxHash3_64::oneshot(agent);
    let mut suffix = [b'#'; AGENT_SUFFIX_BYTES];
    suffix[1..9].copy_from_slice(&hex_digits((hash >> 32) as u32));
    suffix[9..].copy_from_slice(&hex_digits(hash as u32));
    suffix
}

/// Spreads the nibbles over the bytes of a word, and turns all eight into digits at once.
#[inline]
fn hex_digits(number: u32) -> [u8; 8] {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let nibbles = u64::from(number);
    let nibbles = (nibbles | nibbles << 16) & 0x0000_ffff_0000_ffff;
    let nibbles = (nibbles | nibbles << 8) & 0x00ff_00ff_00ff_00ff;
    let nibbles = (nibbles | nibbles << 4) & (ONES * 0xf);
    let letters = (nibbles + ONES * 6) >> 4 & ONES;
    (nibbles + ONES * u64::from(b'0') + letters * u64::from(b'a' - b'9' - 1)).to_be_bytes()
}
