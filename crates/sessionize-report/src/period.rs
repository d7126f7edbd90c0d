//! Periods as people name them, and the calendar's units. Times are microseconds since the epoch.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};
use serde::ser::{Serialize, SerializeMap};

use crate::error::{Result, bad, unknown};

pub(crate) const MINUTE: i64 = 60_000_000;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

/// A period as it was typed. The default is all time.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PeriodWords {
    /// Its start: a date, a time, or a duration before now such as `7d`.
    pub since: Option<String>,
    /// The first moment after it, in the same forms.
    pub until: Option<String>,
    /// In place of those: `today`, `yesterday`, `this-week`, `last-month`, `last-7-days` and the like.
    pub period: Option<String>,
    /// The zone of its dates, if not the output's.
    pub timezone: Option<String>,
}

/// From `since` up to `until`, in a zone.
#[derive(Clone, Debug)]
pub(crate) struct Period {
    pub since: Option<i64>,
    pub until: Option<i64>,
    pub zone: TimeZone,
}

/// A unit of the calendar. A week starts on Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub(crate) enum Unit {
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Year,
}

pub(crate) fn now() -> i64 {
    Timestamp::now().as_microsecond()
}

pub(crate) fn zoned(micros: i64, zone: &TimeZone) -> ZonedDateTime {
    let extreme = if micros < 0 { Timestamp::MIN } else { Timestamp::MAX };
    Timestamp::from_microsecond(micros).unwrap_or(extreme).to_zoned_datetime(zone.clone())
}

fn midnight(date: Date, zone: &TimeZone) -> Option<i64> {
    Some(zone.to_timestamp(date.into()).ok()?.as_microsecond())
}

/// A time as [`PeriodWords`] takes it: a date if that says all, else RFC 3339.
pub(crate) fn word_for(micros: i64, zone: &TimeZone) -> String {
    let time = zoned(micros, zone);
    if midnight(time.date(), zone) == Some(micros) {
        return time.date().to_string();
    }
    rfc_3339(micros, zone)
}

pub(crate) fn rfc_3339(micros: i64, zone: &TimeZone) -> String {
    let time = zoned(micros, zone);
    match time.offset().is_zero() {
        true => time.timestamp().to_string(),
        false => time.timestamp().display_with_offset(time.offset()).to_string(),
    }
}

impl Unit {
    pub(crate) const ALL: [(&str, Self); 6] = [
        ("minute", Self::Minute),
        ("hour", Self::Hour),
        ("day", Self::Day),
        ("week", Self::Week),
        ("month", Self::Month),
        ("year", Self::Year),
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|(word, _)| *word == name).map(|(_, unit)| unit)
    }

    pub(crate) fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }

    /// The start of the unit that is `steps` after the one that holds a time.
    pub(crate) fn start(self, micros: i64, steps: i64, zone: &TimeZone) -> i64 {
        let time = zoned(micros, zone);
        let (date, span) = (time.date(), Span::new());
        let by_clock = |length: i64| {
            let local = micros + i64::from(time.offset().seconds()) * 1_000_000;
            (micros - local.rem_euclid(length)).saturating_add(steps.saturating_mul(length))
        };
        let (first, later) = match self {
            Self::Minute => return by_clock(MINUTE),
            Self::Hour => return by_clock(HOUR),
            Self::Day => (date, span.try_days(steps)),
            Self::Week => {
                let into_week = i64::from(date.weekday().to_monday_zero_offset());
                (date, span.try_days(steps.saturating_mul(7) - into_week))
            }
            Self::Month => (date.first_of_month(), span.try_months(steps)),
            Self::Year => (date.first_of_year(), span.try_years(steps)),
        };
        let start = later.ok().and_then(|later| midnight(first.checked_add(later).ok()?, zone));
        start.unwrap_or(if steps > 0 { i64::MAX } else { i64::MIN })
    }

    /// How many units lie between the starts of two.
    pub(crate) fn steps(self, from: i64, to: i64) -> i64 {
        let usual =
            [MINUTE, HOUR, DAY, 7 * DAY, 2_629_746_000_000, 31_556_952_000_000][self as usize];
        to.saturating_sub(from).saturating_add(usual / 2).div_euclid(usual)
    }

    /// The value of a row for the unit that starts at a time.
    pub(crate) fn value(self, start: i64, zone: &TimeZone) -> String {
        if self < Self::Day { rfc_3339(start, zone) } else { zoned(start, zone).date().to_string() }
    }
}

/// Reads a time in any of the forms of [`PeriodWords::since`].
pub(crate) fn parse_time(text: &str, zone: &TimeZone) -> Result<i64> {
    let back = humantime::parse_duration(text).ok().filter(|_| !text.contains('M'));
    let back = back.and_then(|back| now().checked_sub(back.as_micros().try_into().ok()?));
    let today = |time: Time| zoned(now(), zone).date().to_datetime(time);
    let local = text.parse::<DateTime>().ok();
    let local = local.or_else(|| text.parse().ok().filter(|_| text.contains(':')).map(today));
    let time = text.parse::<Timestamp>().ok().or_else(|| zone.to_timestamp(local?).ok());
    back.or(time.map(Timestamp::as_microsecond)).map_or_else(
        || {
            bad(format!(
                "{text:?} is no time; give a date as in 2026-03-02, a time as in \
                 2026-03-02T10:00:00+01:00, or a duration as in 7d"
            ))
        },
        Ok,
    )
}

impl PeriodWords {
    /// Takes a parameter, and returns whether it is one of a period's.
    pub(crate) fn take(&mut self, name: &str, value: &str) -> bool {
        let word = match name {
            "since" => &mut self.since,
            "until" => &mut self.until,
            "period" => &mut self.period,
            "timezone" => &mut self.timezone,
            _ => return false,
        };
        *word = Some(value.to_owned()).filter(|value| !value.is_empty());
        true
    }

    pub(crate) fn resolve(&self, output_zone: &TimeZone) -> Result<Period> {
        let zone = match &self.timezone {
            None => output_zone.clone(),
            Some(name) => TimeZone::get(name).or_else(|_| {
                bad(format!("{name:?} is no zone; give a name as in UTC or Europe/Paris"))
            })?,
        };
        let time =
            |word: &Option<String>| word.as_ref().map(|it| parse_time(it, &zone)).transpose();
        let (since, until) = match (&self.period, time(&self.since)?, time(&self.until)?) {
            (None, Some(since), Some(until)) if since >= until => {
                return bad("since must be before until, which is the first moment left out");
            }
            (None, since, until) => (since, until),
            (Some(name), None, None) => named(name, &zone)?,
            _ => return bad("give a period by its name, or by since and until, but not both"),
        };
        Ok(Period { since, until, zone })
    }
}

fn named(name: &str, zone: &TimeZone) -> Result<(Option<i64>, Option<i64>)> {
    let units = |unit: &str| Unit::named(unit.strip_suffix('s')?);
    let steps = match Vec::from_iter(name.split('-'))[..] {
        ["all"] => return Ok((None, None)),
        ["today"] => Some((Unit::Day, 0, 1)),
        ["yesterday"] => Some((Unit::Day, -1, 0)),
        ["this", unit] => Unit::named(unit).map(|unit| (unit, 0, 1)),
        ["last", unit] => Unit::named(unit).map(|unit| (unit, -1, 0)),
        ["last", count, unit] => {
            let count = count.parse::<u16>().ok().filter(|count| *count > 0);
            units(unit).zip(count).map(|(unit, count)| (unit, 1 - i64::from(count), 1))
        }
        _ => None,
    };
    let Some((unit, first, end)) = steps else {
        let known =
            "today yesterday this-week last-week this-month last-month this-year last-7-days all";
        return unknown("period", name, known.split(' '));
    };
    let now = now();
    Ok((Some(unit.start(now, first, zone)), Some(unit.start(now, end, zone))))
}

impl Period {
    pub(crate) fn range(&self) -> std::ops::Range<i64> {
        self.since.unwrap_or(i64::MIN)..self.until.unwrap_or(i64::MAX)
    }

    pub(crate) fn is_all(&self) -> bool {
        self.since.is_none() && self.until.is_none()
    }

    /// The period that is one of its own lengths later, or with -1 earlier. Whole months and days stay
    /// whole. One without an end ends now, and one without a start has no length.
    pub(crate) fn shifted(&self, direction: i64) -> Option<Self> {
        let (since, zone) = (self.since?, &self.zone);
        let until = self.until.or(Some(now()).filter(|now| *now > since))?;
        let is_whole = |unit: Unit| [since, until].iter().all(|at| unit.start(*at, 0, zone) == *at);
        let [first, end] = [since, until].map(|at| zoned(at, zone).date());
        let months = |date: Date| i64::from(date.year()) * 12 + i64::from(date.month());
        let shift = |at: i64| match () {
            () if is_whole(Unit::Month) => {
                Unit::Month.start(at, direction * (months(end) - months(first)), zone)
            }
            () if is_whole(Unit::Day) => {
                Unit::Day.start(at, direction * i64::from((end - first).get_days()), zone)
            }
            () => at.saturating_add(direction * until.saturating_sub(since)),
        };
        Some(Self { since: Some(shift(since)), until: Some(shift(until)), zone: zone.clone() })
    }
}

impl Serialize for Period {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        for (name, time) in [("since", self.since), ("until", self.until)] {
            map.serialize_entry(name, &time.map(|time| rfc_3339(time, &self.zone)))?;
        }
        map.serialize_entry("timezone", self.zone.iana_name().unwrap_or("UTC"))?;
        map.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_period_before_keeps_to_the_calendar() {
        let zone = TimeZone::get("Europe/Paris").unwrap();
        for (since, until, before) in [
            ("2026-03-01", "2026-04-01", "2026-02-01"),
            ("2026-03-29", "2026-03-30", "2026-03-28"),
            ("2026-03-30", "2026-04-06", "2026-03-23"),
            ("2026-03-02T10:00", "2026-03-02T10:30", "2026-03-02T09:30:00+01:00"),
        ] {
            let words = PeriodWords {
                since: Some(since.into()),
                until: Some(until.into()),
                ..Default::default()
            };
            let period = words.resolve(&zone).unwrap();
            let earlier = period.shifted(-1).unwrap();
            assert_eq!(
                (word_for(earlier.since.unwrap(), &zone), earlier.until),
                (before.into(), period.since)
            );
        }
    }

    #[test]
    fn units_start_in_the_zone() {
        let zone = TimeZone::get("Asia/Kathmandu").unwrap();
        let time = parse_time("2026-03-04T20:00:00Z", &zone).unwrap();
        let starts = [Unit::Hour, Unit::Day, Unit::Week, Unit::Month]
            .map(|unit| unit.value(unit.start(time, 0, &zone), &zone));
        assert_eq!(starts, ["2026-03-05T01:00:00+05:45", "2026-03-05", "2026-03-02", "2026-03-01"]);
    }
}
