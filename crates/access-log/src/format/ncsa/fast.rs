//! The ordinary NCSA line, read in one pass that also finds its end.
//!
//! Invariant: where this gives an answer, the general reader gives the same. It declines
//! escapes, bare quotes, absolute urls and whatever else is rare.

use std::hint::{cold_path, select_unpredictable};

use super::head::Head;
use super::{TIME_TO_REQUEST, trailer};
use crate::fields::Fields;
use crate::format::{line_end, wrapper};
use crate::scan::word::{self, Shape};
use crate::scan::{Lanes, chunk};
use crate::url::client_address;
use crate::value::latency::Latency;
use crate::value::time::{self, MICROS_PER_SECOND};

const CLOCK: Shape = Shape::new(b"00:00:00");
const QUOTE_AND_STATUS: Shape = Shape::new(b"\" 000 ");
const QUOTE_AND_SECONDS: Shape = Shape::new(b"\" 0.000\n");

/// The date and zone of the last stamp, which leave only the time of day to read.
#[derive(Debug)]
pub(crate) struct Day {
    /// From the stamp's opening bracket on.
    text: [u8; 32],
    midnight: i64,
}

impl Default for Day {
    fn default() -> Self {
        Self { text: *b"[01/Jan/1970:00:00:00 +0000] \"  ", midnight: 0 }
    }
}

impl Day {
    const CLOCK_AT: usize = 13;
    /// The bytes of `text` that are the same all day.
    const FIXED: u32 = ((1 << TIME_TO_REQUEST) - 1) & !(0xff << Self::CLOCK_AT);

    #[inline(always)]
    fn read(&mut self, lanes: impl Lanes, text: &[u8; 32]) -> Option<i64> {
        let clock = CLOCK.read(text, Self::CLOCK_AT)?;
        // Each byte becomes the two-digit number that starts there.
        let clock = u64::from_le_bytes(clock);
        let [hour, _, _, minute, _, _, second, _] = (clock * 10 + (clock >> 8)).to_le_bytes();
        if hour >= 24 || minute >= 60 || second >= 60 {
            return None;
        }
        let seconds = i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second);
        if !lanes.equal(text, &self.text) & Self::FIXED != 0 {
            *self = Self::of(text, seconds)?;
        }
        Some(self.midnight + seconds * MICROS_PER_SECOND)
    }

    #[cold]
    fn of(text: &[u8; 32], seconds: i64) -> Option<Self> {
        let micros = time::ncsa(text.strip_prefix(b"[")?.first_chunk()?)?;
        let midnight = micros - seconds * MICROS_PER_SECOND;
        text[..TIME_TO_REQUEST].ends_with(b"] \"").then_some(Self { text: *text, midnight })
    }
}

/// Reads the line that `text` starts with, and says where its line feed is.
#[inline(always)]
pub(crate) fn read<'a>(
    lanes: impl Lanes,
    text: &'a [u8],
    day: &mut Day,
) -> Option<(Fields<'a>, usize)> {
    let (Head { host, client_ip, claim, forwarded_for: leading, .. }, bracket) =
        client(lanes, text)?;
    let micros = day.read(lanes, chunk(text, bracket)?)?;

    let request = bracket + TIME_TO_REQUEST;
    let request_end = lanes.plain_text_end(text, request)?;
    let method_end =
        request + lanes.matching(chunk(text, request)?, 0, *b" ").trailing_zeros() as usize;
    let url_end = request_end - b" HTTP/1.1".len();
    let url = text.get(method_end + 1..url_end)?;
    if text[method_end] != b' '
        || !matches!(url, [b'/'] | [b'/', .., b'!'..=u8::MAX])
        || method_end == request
        || chunk(text, url_end)? != b" HTTP/"
    {
        return None;
    }

    let status = QUOTE_AND_STATUS.read(text, request_end)?;
    let (bytes_sent, size_end) = match word::number(text, request_end + 6) {
        Some(size) => size,
        None if text[request_end + 6] == b'-' => (0, request_end + 7),
        None => return None,
    };

    let mut forwarded_for = &[][..];
    let (referer, user_agent, latency, end) = if chunk(text, size_end)? == b" \"" {
        let referer_end = lanes.plain_text_end(text, size_end + 2)?;
        if chunk(text, referer_end)? != b"\" \"" {
            return None;
        }
        let agent_end = lanes.plain_text_end(text, referer_end + 3)?;
        let (latency, end) = after_agent(lanes, text, agent_end, &mut forwarded_for)?;
        (
            header(text, size_end + 2, referer_end),
            header(text, referer_end + 3, agent_end),
            latency,
            end,
        )
    } else {
        (&[][..], &[][..], Latency::Absent, line_end(text, size_end)?)
    };
    let fields = Fields {
        user_id: Some(b""),
        micros: Some(micros),
        url: Some(url),
        path_len: Some(lanes.path_len(text, method_end + 1, url_end)?),
        referer,
        user_agent,
        method: &text[request..method_end],
        client_ip,
        host,
        forwarded_for: if leading.is_empty() { forwarded_for } else { leading },
        status: Some(three_digits(status[2], status[3], status[4])),
        bytes_sent,
        claim,
        latency,
        ..Fields::default()
    };
    Some((fields, end))
}

/// What stands before the time, and where the time's bracket is.
#[inline(always)]
fn client(lanes: impl Lanes, text: &[u8]) -> Option<(Head<'_>, usize)> {
    let ends = lanes.matching_at(text, 0, b'!', *b",")?;
    let len = ends.trailing_zeros() as usize;
    // Addresses and names start in this range; comments, quotes, brackets and `-` do not.
    if ends == 0 || !matches!(text[0], b'0'..=b'Z' | b'a'..=b'z') {
        return None;
    }
    let colons = lanes.matching_at(text, 0, 0, *b":")? & (ends ^ (ends - 1));
    let has_dot = lanes.matching_at(text, 0, 0, *b".")? & (ends ^ (ends - 1)) != 0;
    // One colon may come before a port or after a file's name. More make an IPv6 address, if no dot is among them.
    let address = if (colons != 0)
        & (colons.is_power_of_two() | has_dot | (colons & 0x1e == 0) | (colons & 1 != 0))
    {
        if wrapper::after_file_name(&text[..=len]).is_some() {
            return None;
        }
        client_address(&text[..len])
    } else {
        &text[..len]
    };
    if chunk(text, len)? == b" - - [" {
        return Some((Head { client_ip: address, user: len + 3, ..Head::default() }, len + 5));
    }
    cold_path();
    let bracket = lanes.find(text, len, b' ', *b"[")?;
    // The general reader looks no further than the time's bracket either.
    let head = Head::read(&text[..=bracket]).ok()?;
    (bracket >= head.user + 2 && text[bracket - 1] == b' ').then_some((head, bracket))
}

/// A referer or an agent. Absent ones come at random, so this does not branch on them.
#[inline(always)]
fn header(text: &[u8], start: usize, end: usize) -> &[u8] {
    let is_absent = (end - start == 1) & (text[start] == b'-');
    &text[start..select_unpredictable(is_absent, start, end)]
}

/// The latency after the agent's closing quote, and where the line feed is.
#[inline(always)]
fn after_agent<'a>(
    lanes: impl Lanes,
    text: &'a [u8],
    agent_end: usize,
    forwarded_for: &mut &'a [u8],
) -> Option<(Latency, usize)> {
    // nginx's stock format adds X-Forwarded-For, which is mostly absent.
    let quote = if chunk(text, agent_end)? == b"\" \"-\"" { agent_end + 4 } else { agent_end };
    if let Some(time) = QUOTE_AND_SECONDS.read(text, quote) {
        let millis = u64::from(time[2]) * 1000 + three_digits(time[4], time[5], time[6]);
        return Some((Latency::Micros(millis * 1000), quote + 7));
    }
    if text[quote] != b'"' {
        return None;
    }
    if let Some(end) = line_end(text, quote + 1) {
        return Some((Latency::Absent, end));
    }
    let trailer_end = lanes.find(text, quote + 1, b' ', *b"\\")?;
    let end = line_end(text, trailer_end)?;
    let trailer = &text[quote + 1..trailer_end];
    if quote == agent_end {
        *forwarded_for = trailer::forwarded_for(trailer);
    }
    let quotes = trailer.iter().filter(|&&byte| byte == b'"').count();
    (trailer.starts_with(b" ") && quotes.is_multiple_of(2))
        .then(|| (trailer::latency(trailer), end))
}

#[inline(always)]
fn three_digits(hundreds: u8, tens: u8, ones: u8) -> u64 {
    u64::from(hundreds) * 100 + u64::from(tens) * 10 + u64::from(ones)
}
