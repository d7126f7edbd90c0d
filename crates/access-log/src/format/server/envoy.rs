//! Envoy's default line, and Istio's, which has the fields in angle brackets too:
//! `[time] "request" status flags <details> received sent ms upstream_ms "xff" "agent" "id" "host" "upstream"
//! <cluster address address client>`

use super::{Failure, Fields, Format, Scratch, Settings, Words, millis, with_port};
use crate::client::last_hop;
use crate::fields::NoStatus;
use crate::text::{is_iso_stamp, size, split_request, whole_or_none};

pub(super) const FORMAT: Format = Format {
    name: "Envoy",
    resembles: |line| line.strip_prefix(b"[").is_some_and(is_iso_stamp),
    read,
};

fn read<'a>(
    line: &'a [u8],
    settings: &Settings,
    _: &mut Scratch<'a>,
) -> Result<Fields<'a>, Failure> {
    let mut words = Words::new(line);
    let micros = words.time_in_brackets(settings)?;
    let (method, url) = split_request(words.quoted("a quoted request")?);
    let status = words.next("a status", whole_or_none)?;
    words.skip(1, "the response's flags")?;
    while !words.rest.first().is_some_and(u8::is_ascii_digit) {
        if words.rest.starts_with(b"\"") {
            words.quoted("the reason for a failure")?;
        } else {
            words.skip(1, "the bytes received")?;
        }
    }
    words.skip(1, "the bytes received")?;
    let bytes_sent = words.next("the bytes sent", size)?;
    let latency = words.next("a duration", |word| Some(millis(word)))?;
    words.skip(1, "the upstream's time")?;
    let forwarded_for = words.quoted("a quoted X-Forwarded-For")?;
    let user_agent = words.quoted("a quoted agent")?;
    words.quoted("a quoted request id")?;
    let host = words.quoted("a quoted authority")?;
    words.quoted("a quoted upstream")?;
    let peer = words.skip(3, "").and_then(|()| words.next("", with_port));
    Ok(Fields {
        // A TCP connection has `- - -` for its request.
        url: Some(if method == b"-" { b"" } else { url }),
        method,
        user_agent,
        host,
        forwarded_for,
        bytes_sent,
        latency,
        ..Fields::of(
            peer.unwrap_or_else(|_| last_hop(forwarded_for)),
            micros,
            status,
            NoStatus::CLIENT_LEFT,
        )
    })
}
