//! Values as people type them. An error says what to give in the place of a bad one.

use std::time::Duration;

use access_log::{Config, Hop};
use serde::{Deserialize, Serialize};

/// The value that clears a setting.
pub const NONE: &str = "none";
/// The value of `forwarded` for the first address.
pub(super) const FIRST: &str = "first";
pub(super) const UTC: &str = "UTC";

/// Reads a duration such as `30m` or `1.5h`, to whole milliseconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    parse_millis(text).map(Duration::from_millis)
}

/// Writes a duration in the largest unit that fits it exactly.
pub fn show_duration(duration: Duration) -> String {
    show_millis(&(duration.as_millis() as u64))
}

/// Reads a host. It takes a pasted address too, since only its host can be meant.
pub fn parse_host(text: &str) -> Result<String, String> {
    let mut host = Vec::new();
    access_log::referer_host(text.trim().trim_start_matches(['*', '.']).as_bytes(), &mut host);
    let host = String::from_utf8_lossy(&host).into_owned();
    if host.is_empty() || host.contains([' ', ',']) {
        return Err("give one host, as in example.com, and repeat the setting for more".into());
    }
    Ok(host)
}

pub(super) fn parse_millis(text: &str) -> Result<u64, String> {
    // humantime takes `M` for months, and whoever types `30M` here means minutes.
    let duration = humantime::parse_duration(text).ok().filter(|_| !text.contains('M'));
    let micros = duration.and_then(|duration| i64::try_from(duration.as_micros()).ok());
    let micros = micros.ok_or("give a number and one of ms, s, m, h or d, as in 30m")?;
    Ok(micros.unsigned_abs() / 1000)
}

pub(super) fn parse_keep(text: &str) -> Result<u64, String> {
    let millis = parse_millis(text).ok().filter(|millis| *millis >= 86_400_000);
    Ok(millis.ok_or("give 1d or more, as in 90d; an m is a minute")?)
}

pub(super) fn show_millis(&millis: &u64) -> String {
    let units = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
    let unit = units.iter().find(|(_, factor)| millis >= *factor && millis.is_multiple_of(*factor));
    unit.map_or("0s".into(), |(name, factor)| format!("{}{name}", millis / factor))
}

pub(super) fn parse_window_minutes(text: &str) -> Result<u32, String> {
    let millis = parse_millis(text)?;
    if !millis.is_multiple_of(60_000) || !86_400_000u64.is_multiple_of(millis) {
        return Err("give whole minutes that divide a day, as in 1m, 15m or 1h".into());
    }
    Ok((millis / 60_000) as u32)
}

pub(super) fn show_minutes(&minutes: &u32) -> String {
    show_millis(&(u64::from(minutes) * 60_000))
}

/// Returns the name as the zone database spells it.
pub(super) fn parse_timezone(text: &str) -> Result<String, String> {
    let name =
        jiff::tz::TimeZone::get(text).ok().and_then(|zone| zone.iana_name().map(String::from));
    Ok(name.ok_or("give a name from the IANA database, as in UTC or Europe/Paris")?)
}

/// Which address is the client: by default the nearest that is no proxy. It is saved as null, -1 for
/// the peer, 0 for the first address, or the place from the right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Forwarded(Option<i64>);

impl Forwarded {
    const WORDS: [(&str, Self); 3] =
        [("auto", Self(None)), (NONE, Self(Some(-1))), (FIRST, Self(Some(0)))];

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let named = Self::WORDS.iter().find(|(word, _)| *word == text).map(|(_, value)| *value);
        let nth = text.parse().ok().filter(|nth| *nth > 0).map(|nth| Self(Some(nth)));
        let problem =
            "count the addresses from the right, starting at 1, or give first, none or auto";
        Ok(named.or(nth).ok_or(problem)?)
    }

    pub(super) fn show(&self) -> String {
        let named = Self::WORDS.iter().find(|(_, value)| value == self);
        named.map_or_else(|| self.0.unwrap_or_default().to_string(), |(word, _)| (*word).into())
    }

    pub(super) fn hop(self) -> Option<Hop> {
        let from_right = |nth: usize| nth.try_into().map_or(Hop::First, Hop::FromRight);
        Some(usize::try_from(self.0?).map_or(Hop::Peer, from_right))
    }
}

pub(super) fn parse_switch(text: &str) -> Result<bool, String> {
    Ok([false, true]
        .into_iter()
        .find(|is_on| show_switch(is_on) == text)
        .ok_or("give on or off")?)
}

pub(super) fn show_switch(&is_on: &bool) -> String {
    if is_on { "on" } else { "off" }.into()
}

pub(super) fn parse_network(text: &str) -> Result<String, String> {
    Config::default()
        .with_proxy(text)
        .map(|_| text.trim().into())
        .map_err(|error| error.to_string())
}

/// A saved path must hold for a run from any directory.
pub(super) fn parse_path(text: &str) -> Result<String, String> {
    let path =
        std::path::absolute(text).ok().and_then(|path| path.into_os_string().into_string().ok());
    Ok(path.ok_or("give the absolute path of a file")?)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum DateOrder {
    Dmy,
    Mdy,
}

impl DateOrder {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let order = [Self::Dmy, Self::Mdy].into_iter().find(|order| order.show() == text);
        Ok(order.ok_or("give dmy if the day comes first, or mdy if the month does")?)
    }

    pub(super) fn show(&self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

pub(super) fn parse_user_key(text: &str) -> Result<String, String> {
    Config::default().with_user_key(text).map(|_| text.into()).map_err(|error| error.to_string())
}

pub(super) fn parse_field(text: &str) -> Result<(String, String), String> {
    let (name, path) = text
        .split_once('=')
        .ok_or("give a field and where the log keeps it, as in url=request.uri")?;
    Config::default().with_field(name, path).map_err(|error| error.to_string())?;
    Ok((name.into(), path.into()))
}

pub(super) fn parse_log_format(text: &str) -> Result<String, String> {
    Config::default().with_log_format(text).map(|_| text.into()).map_err(|error| error.to_string())
}

pub(super) fn parse_pattern(text: &str) -> Result<String, String> {
    if text.is_empty() {
        return Err("an empty pattern would match everything".into());
    }
    regex::bytes::Regex::new(text).map(|_| text.into()).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit() {
        let cases =
            [("0s", "0s"), ("200ms", "200ms"), ("1.5h", "90m"), ("1.5d", "36h"), ("30 m", "30m")];
        for (text, shown) in cases {
            assert_eq!(parse_duration(text).map(show_duration).as_deref(), Ok(shown));
        }
        for text in ["", "30", "m", "-1s", "30M", "1e3s", "999999999999d", "99999999999999999999d"]
        {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_window_divides_a_day() {
        assert_eq!(["1m", "90m", "1d"].map(parse_window_minutes), [Ok(1), Ok(90), Ok(1440)]);
        for text in ["0m", "30s", "7m", "2d"] {
            assert!(parse_window_minutes(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_zone_gets_its_usual_spelling() {
        assert_eq!(
            ["utc", "europe/paris"].map(parse_timezone),
            [Ok("UTC".into()), Ok("Europe/Paris".into())]
        );
        assert!(parse_timezone("Mars/Olympus").is_err());
    }

    #[test]
    fn a_host_may_be_pasted_as_an_address() {
        for text in ["example.com", "WWW.Example.com:443", "https://example.com/a", "*.example.com"]
        {
            assert_eq!(parse_host(text).as_deref(), Ok("example.com"));
        }
        assert!(parse_host("a.com,b.com").is_err());
    }
}
