//! Bunny CDN: `cache|status|millis|bytes|zone|client|referer|url|edge|agent|id|country`

use super::{Failure, Fields, Format, Scratch, Settings, Words};
use crate::fields::{NoStatus, country};
use crate::text::{present, size, whole};
use crate::url::{client_address, is_address};

pub(super) const FORMAT: Format = Format {
    name: "Bunny",
    resembles: |line| line.iter().find(|byte| !matches!(byte, b'A'..=b'Z' | b'-')) == Some(&b'|'),
    read,
};

fn read<'a>(line: &'a [u8], _: &Settings, _: &mut Scratch<'a>) -> Result<Fields<'a>, Failure> {
    let mut words = Words::new(line);
    let text = |value| Some(present(value));
    words.until(b'|', "a cache status", Some)?;
    let status = words.until(b'|', "a status", whole)?;
    let micros = words.until(b'|', "a time in milliseconds", |word| {
        i64::try_from(whole(word).filter(|_| word.len() == 13)? * 1000).ok()
    })?;
    let bytes_sent = words.until(b'|', "the bytes sent", size)?;
    words.until(b'|', "a pull zone", whole)?;
    let client_ip = words.until(b'|', "a client", |word| {
        (word == b"-" || is_address(word)).then(|| client_address(word))
    })?;
    let referer = words.until(b'|', "a referer", text)?;
    let url = words.until(b'|', "a url", |url| {
        (url.starts_with(b"http") || url.starts_with(b"/")).then_some(url)
    })?;
    words.until(b'|', "an edge location", Some)?;
    let user_agent = words.until(b'|', "an agent", text)?;
    words.until(b'|', "a request id", Some)?;
    let country = words.until(b'|', "", country).ok();
    let fields = Fields::of(client_ip, micros, status, NoStatus::Unknown);
    Ok(Fields { url: Some(url), referer, user_agent, bytes_sent, country, ..fields })
}
