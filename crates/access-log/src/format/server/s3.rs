//! S3's server access log:
//! `owner bucket [time] client requester id operation key "request" status error sent size ms ms "referer" "agent"
//! version host_id signature cipher auth host ...`

use super::{Failure, Fields, Format, Scratch, Settings, Words, millis};
use crate::fields::NoStatus;
use crate::text::{present, size, split_request, split_word, whole_or_none};
use crate::url::client_address;

pub(super) const FORMAT: Format = Format {
    name: "S3 server access",
    resembles: |line| {
        let time = split_word(line).and_then(|(_, rest)| split_word(rest)).map(|(_, rest)| rest);
        time.is_some_and(|time| {
            time.starts_with(b"[") && time.get(29).is_some_and(|byte| *byte != b'"')
        })
    },
    read,
};

fn read<'a>(
    line: &'a [u8],
    settings: &Settings,
    _: &mut Scratch<'a>,
) -> Result<Fields<'a>, Failure> {
    let mut words = Words::new(line);
    words.skip(2, "an owner and a bucket")?;
    let micros = words.time_in_brackets(settings)?;
    let client_ip = words.next("a client", |word| Some(client_address(word)))?;
    words.skip(4, "a requester, a request id, an operation and a key")?;
    let (method, url) = split_request(words.quoted("a quoted request")?);
    let status = words.next("a status", whole_or_none)?;
    words.skip(1, "an error code")?;
    let bytes_sent = words.next("the bytes sent", size)?;
    words.skip(1, "the object's size")?;
    let latency = words.next("the total time", |word| Some(millis(word)))?;
    words.skip(1, "the turn-around time")?;
    let (referer, user_agent) =
        (words.quoted("a quoted referer")?, words.quoted("a quoted agent")?);
    let host =
        words.skip(5, "").and_then(|()| words.next("", Some)).map(present).unwrap_or_default();
    let fields = Fields::of(client_ip, micros, status, NoStatus::Unknown);
    Ok(Fields { url: Some(url), method, referer, user_agent, host, bytes_sent, latency, ..fields })
}
