//! When a request was made and how long it took, from the several ways to log each.

use crate::format::Failure;
use crate::format::positional::{Role, Values};
use crate::settings::Settings;
use crate::text::{seconds, whole};
use crate::value::latency::{Latency, Unit};
use crate::value::time;

/// The finest of the latencies that the line has.
pub(super) fn latency(values: &Values) -> Latency {
    let latency = match [Role::Micros, Role::Millis, Role::Seconds].map(|role| values.get(role)) {
        [micros @ [_, ..], ..] => whole(micros).map(Latency::Micros),
        [_, millis @ [_, ..], _] => Latency::parse(millis, Unit::Millis),
        [.., []] => None,
        [.., text] => seconds(text),
    };
    latency.unwrap_or_default()
}

pub(super) fn timestamp(values: &Values, settings: &Settings) -> Result<i64, Failure> {
    let micros = match values.get(Role::Time) {
        [] if !values.get(Role::Year).is_empty() => {
            let (stamp, len) = stamp(values).ok_or_else(|| {
                values.failure(Role::Year, "a time as in the log format, in UTC or with an offset")
            })?;
            settings
                .locale
                .time(&stamp[..len])
                .map_err(|expected| values.failure(Role::Year, expected))?
        }
        time => {
            settings.locale.time(time).map_err(|expected| values.failure(Role::Time, expected))?
        }
    };
    match values.get(Role::Fraction) {
        digits if digits.is_empty() || micros % 1_000_000 != 0 => Ok(micros),
        digits => {
            let fraction = values.parse(Role::Fraction, "a fraction of a second", whole)? as i64;
            Ok(micros.saturating_add(if digits.len() == 3 { fraction * 1000 } else { fraction }))
        }
    }
}

/// The parts of a `strftime` format as an RFC 3339 time, and its length.
fn stamp(values: &Values) -> Option<([u8; 25], usize)> {
    let mut stamp = *b"2000-00-00T00:00:00 +0000";
    let month = match values.get(Role::Month) {
        &[tens, ones] => [tens, ones],
        name => {
            let month = time::month(*name.first_chunk()?)? as u8;
            [b'0' + month / 10, b'0' + month % 10]
        }
    };
    stamp[5..7].copy_from_slice(&month);
    for (role, end) in
        [(Role::Year, 4), (Role::Day, 10), (Role::Hour, 13), (Role::Minute, 16), (Role::Second, 19)]
    {
        let digits = values.get(role).trim_ascii_start();
        stamp[usize::checked_sub(end, digits.len())?..end].copy_from_slice(digits);
    }
    let zone = values.get(Role::Zone);
    stamp.get_mut(20..20 + zone.len())?.copy_from_slice(zone);
    Some((stamp, if zone.is_empty() { 19 } else { 20 + zone.len() }))
}
