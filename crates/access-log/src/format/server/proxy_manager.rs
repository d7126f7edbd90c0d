//! Nginx Proxy Manager, whose redirection hosts leave out the fields in angle brackets:
//! `[time] <cache upstream_status> status - method scheme host "url" [Client a] [Length n] [Gzip r] <[Sent-to s]>
//! "agent" "referer"`

use super::{Failure, Fields, Format, Scratch, Settings, Words};
use crate::fields::NoStatus;
use crate::text::{host, present, size, whole};
use crate::url::client_address;
use crate::value::escape::{Escape, unescape};

pub(super) const FORMAT: Format = Format {
    name: "Nginx Proxy Manager",
    resembles: |line| matches!(line, [b'[', b'0'..=b'3', _, b'/', ..]),
    read,
};

fn read<'a>(
    line: &'a [u8],
    settings: &Settings,
    scratch: &mut Scratch<'a>,
) -> Result<Fields<'a>, Failure> {
    let mut words = Words::new(line);
    let micros = words.time_in_brackets(settings)?;
    // The upstream's status may be a list, so these are counted from their end.
    let (status, method, site) =
        words.until(b'"', "a status, a method, a scheme and a host", |head| {
            let mut back = head.strip_suffix(b" ")?.rsplit(|byte| *byte == b' ');
            let (site, method) = (back.next()?, back.nth(1)?);
            Some((whole(back.nth(1)?)?, present(method), host(site)))
        })?;
    let url = words.until(b'"', "a quoted url", |url| Some(present(url)))?;
    let client_ip = words.until(b']', "[Client ADDRESS]", |text| {
        text.strip_prefix(b"[Client ").map(client_address)
    })?;
    let mut bytes_sent = 0;
    while words.rest.starts_with(b"[") {
        let length = words
            .until(b']', "a size", |text| text.strip_prefix(b"[Length ").map_or(Some(0), size))?;
        bytes_sent = length.max(bytes_sent);
    }
    let texts = [url, words.quoted("a quoted agent")?, words.quoted("a quoted referer")?];
    let [url, user_agent, referer] = texts.map(|text| unescape(text, Escape::ncsa, scratch));
    let fields = Fields::of(client_ip, micros, status, NoStatus::Rejected);
    Ok(Fields { url: Some(url), method, host: site, user_agent, referer, bytes_sent, ..fields })
}
