//! AWS load balancers, classic and application:
//! `[type] time name client:port target t1 t2 t3 status status received sent "request" "agent" ...`

use super::{Failure, Fields, Format, Scratch, Settings, Words, with_port};
use crate::fields::NoStatus;
use crate::text::{is_iso_stamp, seconds, size, split_request, split_word, whole_or_none};
use crate::value::escape::{Escape, unescape};
use crate::value::latency::Latency;

pub(super) const FORMAT: Format = Format {
    name: "AWS load balancer",
    resembles: |line| {
        is_iso_stamp(line) || split_word(line).is_some_and(|(_, rest)| is_iso_stamp(rest))
    },
    read,
};

fn read<'a>(
    line: &'a [u8],
    settings: &Settings,
    scratch: &mut Scratch<'a>,
) -> Result<Fields<'a>, Failure> {
    let mut words = Words::new(line);
    if !is_iso_stamp(line) {
        words.next("a load balancer's request type, such as https", |word| {
            matches!(word, b"http" | b"https" | b"h2" | b"h3" | b"grpcs" | b"ws" | b"wss")
                .then_some(())
        })?;
    }
    let micros = words
        .next("a time like 2026-03-02T10:00:00.000000Z", |word| settings.locale.time(word).ok())?;
    words.skip(1, "the load balancer's name")?;
    let client_ip = words.next("a client's address and port", with_port)?;
    words.skip(1, "the target's address")?;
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
    let status = words.next("an HTTP status", whole_or_none)?;
    words.skip(2, "the target's status and the bytes received")?;
    let bytes_sent = words.next("the bytes sent", size)?;
    let request = words.quoted("a quoted request")?;
    // The oldest classic logs end with the request.
    let agent = if words.rest.is_empty() { b"" } else { words.quoted("a quoted agent")? };
    let (method, url) = split_request(unescape(request, Escape::ncsa, scratch));
    Ok(Fields {
        url: Some(if method == b"-" { b"" } else { url }),
        user_agent: unescape(agent, Escape::ncsa, scratch),
        method,
        bytes_sent,
        latency,
        ..Fields::of(client_ip, micros, status, NoStatus::Unknown)
    })
}
