//! HAProxy's `option httplog`:
//! `client:port [time] frontend backend/server TR/Tw/Tc/Tr/Ta status bytes - - flags counts queues {headers} "request"`

use super::{Failure, Fields, Format, Scratch, Settings, Words, millis, with_port};
use crate::fields::NoStatus;
use crate::text::{find, split_request, split_word, whole};
use crate::url::is_address;
use crate::value::escape::{Escape, unescape_by};

pub(super) const FORMAT: Format = Format {
    name: "HAProxy",
    resembles: |line| {
        split_word(line).is_some_and(|(_, rest)| matches!(rest, [b'[', _, _, b'/', ..]))
    },
    read,
};

fn read<'a>(
    line: &'a [u8],
    settings: &Settings,
    scratch: &mut Scratch<'a>,
) -> Result<Fields<'a>, Failure> {
    let mut words = Words::new(line);
    let client_ip = words.next("a client's address and port", with_port)?;
    let micros = words.time_in_brackets(settings)?;
    words.skip(2, "a frontend and a backend")?;
    // `option logasap` puts a plus before the figures that are not final yet.
    let latency = words.next("the five timers of option httplog", |timers| {
        timers.split(|byte| *byte == b'/').nth(4).map(millis)
    })?;
    let status =
        words.next("a status", |word| if word == b"-1" { Some(0) } else { whole(word) })?;
    let bytes_sent =
        words.next("the bytes sent", |word| whole(word.strip_prefix(b"+").unwrap_or(word)))?;
    words.skip(5, "two cookies, a termination state, and the counts of connections")?;
    let mut fields =
        Fields { bytes_sent, latency, ..Fields::of(client_ip, micros, status, NoStatus::Unknown) };
    for is_request in [true, false] {
        if words.rest.starts_with(b"{") {
            let headers = words.until(b'}', "captured headers", |text| text.get(1..))?;
            for header in headers.split(|byte| *byte == b'|').filter(|_| is_request) {
                note_header(unescape_by(b'#', header, Escape::haproxy, scratch), &mut fields);
            }
        }
    }
    // A long request is cut off, and its closing quote with it.
    let request = words.rest.strip_prefix(b"\"").ok_or(words.failure("a quoted request"))?;
    let request = &request[..find(b'"', request).unwrap_or(request.len())];
    let url;
    (fields.method, url) = split_request(unescape_by(b'#', request, Escape::haproxy, scratch));
    Ok(Fields { url: Some(url), ..fields })
}

/// The log does not name the captured headers, so only those count whose shape tells.
fn note_header<'a>(value: &'a [u8], fields: &mut Fields<'a>) {
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_');
    let (name, rest) = value.split_at(value.iter().take_while(|byte| is_name(byte)).count());
    let field = match (name, rest) {
        (b"http" | b"https" | b"android-app", [b':', b'/', b'/', ..]) => &mut fields.referer,
        _ if is_address(value) => &mut fields.forwarded_for,
        ([b'a'..=b'z' | b'A'..=b'Z', ..], [b'/', b'0'..=b'9', ..]) => &mut fields.user_agent,
        ([.., b'a'..=b'z'], [] | [b':', b'0'..=b'9', ..]) if name.contains(&b'.') => {
            &mut fields.host
        }
        ([b'A'..=b'Z', ..], _) if crate::Agent::classify(value).is_bot() => &mut fields.user_agent,
        _ => return,
    };
    if field.is_empty() {
        *field = value;
    }
}
