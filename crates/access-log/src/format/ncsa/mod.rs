//! NCSA common and combined lines:
//! `[vhost] client ident user [time] "request" status bytes`, optionally `"referer" "agent"`,
//! then anything.

pub(crate) mod fast;
mod head;
mod trailer;

use memchr::{memchr, memchr_iter, memchr2};

use self::head::Head;
use super::Failure;
use crate::fields::{Fields, NoStatus};
use crate::scratch::Scratch;
use crate::settings::Settings;
use crate::text::{login, split_request};
use crate::user_key::is_login;
use crate::value::decimal::{split_digits, value_of};
use crate::value::escape::{Escape, unescape};
use crate::value::time::{self, NCSA_STAMP_BYTES};

/// The length of `[02/Mar/2026:10:00:00 +0000] "`.
const TIME_TO_REQUEST: usize = NCSA_STAMP_BYTES + 4;

/// Whether a request or referer may hold a quote that is not escaped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum BareQuotes {
    Refused,
    Kept,
}

/// A line from its request on, still escaped.
#[derive(Default)]
struct Body<'a> {
    request: &'a [u8],
    /// Nothing for `-` or `0`.
    status: Option<u64>,
    bytes_sent: u64,
    referer: &'a [u8],
    agent: &'a [u8],
    /// What follows the agent, if there is one.
    trailer: &'a [u8],
}

pub(crate) fn read<'a>(
    line: &'a [u8],
    settings: &Settings,
    scratch: &mut Scratch<'a>,
) -> Result<Fields<'a>, Failure> {
    read_as_spaced(line, settings, scratch).or_else(|failure| match squeezed(line, scratch) {
        Some(line) => read_as_spaced(line, settings, scratch).or(Err(failure)),
        None => Err(failure),
    })
}

/// The line with one space for each run of spaces outside quotes, if that makes a difference.
fn squeezed<'a>(line: &[u8], scratch: &mut Scratch<'a>) -> Option<&'a [u8]> {
    memchr::memmem::find(line, b"  ")?;
    Some(scratch.keep(|room| {
        let (mut len, mut is_quoted, mut last) = (0, false, 0);
        for &byte in line {
            is_quoted ^= byte == b'"' && last != b'\\';
            room[len] = byte;
            len += usize::from(is_quoted || [last, byte] != *b"  ");
            last = byte;
        }
        len
    }))
}

fn read_as_spaced<'a>(
    line: &'a [u8],
    settings: &Settings,
    scratch: &mut Scratch<'a>,
) -> Result<Fields<'a>, Failure> {
    let head = Head::read(line)?;
    let (micros, bracket, body) = time_and_body(line, head.user, settings)?;
    let user_id = match settings.wanted_field() {
        None => b"",
        Some(wanted) if is_login(wanted) => login(&line[head.user..bracket - 1]),
        Some(wanted) => trailer::value(body.trailer, wanted),
    };
    let user_id = unescape(user_id, Escape::ncsa, scratch);
    Ok(Fields { user_id: Some(user_id), ..body.into_fields(&head, micros, scratch) })
}

/// The time that follows the user, where its bracket is, and the line from the request on.
fn time_and_body<'a>(
    line: &'a [u8],
    user: usize,
    settings: &Settings,
) -> Result<(i64, usize, Body<'a>), Failure> {
    // A client chooses its user name, which can thus look like a time. Trying every time stays
    // linear: each is followed by a quote, and an attempt that refuses bare ones passes only five.
    let times = memchr_iter(b'[', line).filter(|&at| at >= user + 2).filter_map(|at| {
        let rest = line[at - 1..].strip_prefix(b" [")?;
        let (stamp, rest) = rest.split_first_chunk()?;
        rest.starts_with(b"] \"").then_some((time::ncsa(stamp)?, at + TIME_TO_REQUEST))
    });
    let mut first = None;
    for (micros, request) in times {
        if let Ok(body) = Body::read(line, request, BareQuotes::Refused) {
            return Ok((micros, request - TIME_TO_REQUEST, body));
        }
        first.get_or_insert((micros, request));
    }
    let (micros, bracket, request) = match first {
        Some((micros, request)) => (micros, request - TIME_TO_REQUEST, request),
        None => other_time(line, user, settings)?,
    };
    Ok((micros, bracket, Body::read(line, request, BareQuotes::Kept)?))
}

/// A time in another spelling, such as without an offset; where its bracket is, and where the request starts.
fn other_time(
    line: &[u8],
    user: usize,
    settings: &Settings,
) -> Result<(i64, usize, usize), Failure> {
    const A_TIME: &str = "a time like [02/Mar/2026:10:00:00 +0000], then a quoted request";
    let bracket = memchr::memmem::find(&line[user..], b" [").map_or(line.len(), |at| user + at + 1);
    let end = memchr(b']', &line[bracket..])
        .map(|len| bracket + len)
        .filter(|end| line[*end..].starts_with(b"] \""));
    // A date alone, or a number, is more likely something else.
    let end = end
        .filter(|end| line[bracket..*end].contains(&b':'))
        .ok_or(Failure::at(bracket, A_TIME))?;
    let micros = settings
        .locale
        .time(&line[bracket + 1..end])
        .map_err(|expected| Failure::at(bracket, expected))?;
    Ok((micros, bracket, end + 3))
}

impl<'a> Body<'a> {
    /// Reads on from `start`, just inside the request's quote.
    fn read(line: &'a [u8], start: usize, bare: BareQuotes) -> Result<Self, Failure> {
        let candidates =
            |from| quotes(line, from).take(if bare == BareQuotes::Kept { usize::MAX } else { 1 });
        let mut readings = candidates(start).filter_map(|end| {
            let (status, bytes_sent, rest) = status_and_size(&line[end + 1..])?;
            let request = &line[start..end];
            Some((Self { request, status, bytes_sent, ..Self::default() }, rest))
        });
        let (body, rest) = readings.next().ok_or_else(|| match quotes(line, start).next() {
            Some(quote) => Failure::at(quote + 1, "a status and a size"),
            None => Failure::at(line.len(), "the request's closing quote"),
        })?;
        if readings.next().is_some() && quotes(body.request, 0).next().is_some() {
            return Err(Failure::at(start, "a request that can end in only one place"));
        }
        let Some(headers) = rest.trim_ascii_start().strip_prefix(b"\"") else { return Ok(body) };
        let referer = line.len() - headers.len();
        let referer_end = candidates(referer)
            .find(|&end| line[end..].starts_with(b"\" \""))
            .ok_or(Failure::at(referer - 1, "a quoted referer and a quoted agent"))?;
        let agent = referer_end + 3;
        let agent_end =
            agent_end(line, agent).ok_or(Failure::at(line.len(), "the agent's closing quote"))?;
        Ok(Self {
            referer: &line[referer..referer_end],
            agent: &line[agent..agent_end],
            trailer: &line[agent_end + 1..],
            ..body
        })
    }

    fn into_fields(self, head: &Head<'a>, micros: i64, scratch: &mut Scratch<'a>) -> Fields<'a> {
        let (method, url) = split_request(unescape(self.request, Escape::ncsa, scratch));
        let mut header = |text: &'a [u8]| match text {
            b"-" => &[][..],
            _ => unescape(text, Escape::ncsa, scratch),
        };
        Fields {
            micros: Some(micros),
            url: Some(url),
            referer: header(self.referer),
            user_agent: header(self.agent),
            method,
            client_ip: head.client_ip,
            claim: head.claim,
            host: head.host,
            forwarded_for: if head.forwarded_for.is_empty() {
                trailer::forwarded_for(self.trailer)
            } else {
                head.forwarded_for
            },
            status: Some(self.status.unwrap_or(0)),
            // Traefik's lines end with their milliseconds.
            no_status: if self.status.is_none() && self.trailer.ends_with(b"ms") {
                NoStatus::Unknown
            } else {
                NoStatus::Rejected
            },
            bytes_sent: self.bytes_sent,
            latency: trailer::latency(self.trailer),
            ..Fields::default()
        }
    }
}

/// The offsets of the quotes from `from` on that no backslash escapes.
pub(super) fn quotes(text: &[u8], mut from: usize) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        loop {
            let at = from + memchr2(b'"', b'\\', text.get(from..)?)?;
            from = at + 1;
            if text[at] == b'"' {
                return Some(at);
            }
            from += 1;
        }
    })
}

/// Reads ` 200 1234` or ` 200 -`, and returns what follows too.
fn status_and_size(text: &[u8]) -> Option<(Option<u64>, u64, &[u8])> {
    fn number(text: &[u8]) -> Option<(&[u8], &[u8])> {
        match text.strip_prefix(b" ")? {
            [b'-', rest @ ..] => Some((b"0", rest)),
            text => Some(split_digits(text)).filter(|(digits, _)| !digits.is_empty()),
        }
    }
    let (status, rest) = number(text)?;
    let absent =
        [&b" n/a"[..], b" -1", b" REDACTED"].iter().find_map(|word| rest.strip_prefix(*word));
    let (size, rest) = absent.map(|rest| (&b"0"[..], rest)).or_else(|| number(rest))?;
    matches!(rest, [] | [b' ' | b'\t', ..])
        .then(|| ((status != b"0").then(|| value_of(status)), value_of(size), rest))
}

/// The quote that closes an agent. Anything may follow it, so bare quotes leave a choice: the
/// best ends a word, and either the later quotes pair up or the next one opens a field.
fn agent_end(line: &[u8], start: usize) -> Option<usize> {
    let mut later = quotes(line, start).count();
    let mut first_word_end = None;
    for quote in quotes(line, start) {
        later -= 1;
        if !matches!(line.get(quote + 1), None | Some(b' ' | b'\t')) {
            continue;
        }
        let opens_a_field = |next: usize| matches!(line[next - 1], b' ' | b'=');
        if later.is_multiple_of(2) || quotes(line, quote + 1).next().is_some_and(opens_a_field) {
            return Some(quote);
        }
        first_word_end.get_or_insert(quote);
    }
    first_word_end.or_else(|| quotes(line, start).next())
}
