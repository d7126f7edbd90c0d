//! Squid's own format: `seconds.millis ms client result/status bytes method url user hierarchy/peer type`

use super::{Failure, Fields, Format, Scratch, Settings, Words, millis};
use crate::fields::NoStatus;
use crate::role::Hint;
use crate::text::{find, present, size, whole};
use crate::url::client_address;
use crate::user_key::is_login;

pub(super) const FORMAT: Format = Format {
    name: "Squid",
    resembles: |line| {
        matches!(line.get(9..15), Some([b'0'..=b'9', b'.', _, _, _, b' ']))
            && whole(&line[..9]).is_some()
    },
    read,
};

fn read<'a>(
    line: &'a [u8],
    settings: &Settings,
    _: &mut Scratch<'a>,
) -> Result<Fields<'a>, Failure> {
    let mut words = Words::new(line);
    let micros = words.next("a time", |word| {
        Some(whole(word.get(..10)?)? * 1_000_000 + whole(word.get(11..)?)? * 1000)
    })?;
    let latency = words.next("the elapsed milliseconds", |word| Some(millis(word)))?;
    let client_ip = words.next("a client", |word| Some(client_address(word)))?;
    let status =
        words.next("a result like TCP_MISS/200", |word| whole(&word[find(b'/', word)? + 1..]))?;
    let bytes_sent = words.next("the bytes sent", size)?;
    let (method, url, login) =
        (words.next("a method", Some)?, words.next("a url", Some)?, words.next("a user", Some)?);
    let content_type = words.skip(1, "a peer").and_then(|()| words.next("a content type", Some))?;
    let mut fields = Fields {
        user_id: Some(if settings.wanted_field().is_some_and(is_login) {
            present(login)
        } else {
            b""
        }),
        url: Some(if url.starts_with(b"error:") { b"" } else { url }),
        method,
        bytes_sent,
        // A tunnel's time is that of its connection.
        latency: if method == b"CONNECT" { Default::default() } else { latency },
        ..Fields::of(client_ip, micros as i64, status, NoStatus::Unknown)
    };
    fields.note(Hint::ContentType, content_type);
    Ok(fields)
}
