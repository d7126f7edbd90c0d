//! Dates and times as people, programs and spreadsheets spell them.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::decimal::{split_digits, value_of};
use super::time::{self, MICROS_PER_SECOND};
use super::zones;

const A_TIME: &str = "a time such as 2026-03-02T10:00:00Z";
const AN_ORDER: &str =
    "a date with one reading: this one could be day/month or month/day, so give --date-order";
const A_MONTH: &str = "a month's English name";
const A_ZONE: &str = "a zone with one meaning; IST or CST needs its --timezone";

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// What a time may leave unsaid.
#[derive(Clone, Debug, Default)]
pub(crate) struct Locale {
    /// `None` for UTC.
    pub(crate) zone: Option<TimeZone>,
    pub(crate) day_first: Option<bool>,
    pub(crate) has_read_local_time: crate::latch::Latch,
}

impl Locale {
    /// Reads a time in any spelling, or says what was expected.
    pub(crate) fn time(&self, text: &[u8]) -> Result<i64, &'static str> {
        let (micros, offset) = match time::rfc3339(text) {
            Some(parts) => parts,
            None => match time::count_or_stamp(text) {
                Some(micros) => return Ok(micros),
                None => {
                    let parts = Parts::read(text)?;
                    let (micros, offset) = parts.resolve(self.day_first)?;
                    (
                        micros,
                        offset
                            .map(Ok)
                            .or(parts.zone.map(|name| self.offset_of(name, micros)))
                            .transpose()?,
                    )
                }
            },
        };
        if offset.is_none() {
            self.has_read_local_time.set();
        }
        match (offset, &self.zone) {
            (None, Some(zone)) => in_zone(micros, zone).ok_or(A_TIME),
            _ => Ok(micros - offset.unwrap_or(0) * MICROS_PER_SECOND),
        }
    }

    /// What an abbreviation stands for where clocks show `micros`. The configured zone's own comes first.
    fn offset_of(&self, abbreviation: &[u8], micros: i64) -> Result<i64, &'static str> {
        let own = |days: i64| {
            let time =
                jiff::Timestamp::from_microsecond(micros + days * 86_400 * MICROS_PER_SECOND)
                    .ok()?;
            let info = self.zone.as_ref()?.to_offset_info(time);
            info.abbreviation()
                .as_bytes()
                .eq_ignore_ascii_case(abbreviation)
                .then(|| info.offset().seconds().into())
        };
        own(-1).or_else(|| own(1)).or_else(|| zones::offset_of(abbreviation)).ok_or(A_ZONE)
    }
}

/// The instant at which clocks in `zone` show `micros`; of two, the earlier.
fn in_zone(micros: i64, zone: &TimeZone) -> Option<i64> {
    let shown: DateTime =
        TimeZone::UTC.to_datetime(jiff::Timestamp::from_microsecond(micros).ok()?);
    Some(zone.to_timestamp(shown).ok()?.as_microsecond())
}

/// The pieces of a time, in whatever order they came.
#[derive(Default)]
struct Parts<'t> {
    /// The numbers of the date, each with its count of digits.
    numbers: [(i64, usize); 3],
    count: usize,
    is_dotted: bool,
    month: Option<i64>,
    /// The hour, and the microseconds since.
    clock: Option<(i64, i64)>,
    is_afternoon: Option<bool>,
    offset: Option<i64>,
    /// An abbreviation.
    zone: Option<&'t [u8]>,
}

impl<'t> Parts<'t> {
    fn read(mut text: &'t [u8]) -> Result<Self, &'static str> {
        let mut parts = Self::default();
        while let [first, rest @ ..] = text {
            text = match first {
                b'0'..=b'9' => parts.number(text).ok_or(A_TIME)?,
                b'+' | b'-' if parts.clock.is_some() => parts.zone(*first, rest).ok_or(A_TIME)?,
                // The zone's name, after its offset.
                b'(' | b'[' if parts.offset.is_some() => b"",
                b'a'..=b'z' | b'A'..=b'Z' => parts.word(text)?,
                b' ' | b',' | b'.' | b'/' | b'-' | b':' | b'_' | b'@' | b'[' | b']' => rest,
                _ => ["\u{a0}", "\u{202f}"]
                    .iter()
                    .find_map(|space| text.strip_prefix(space.as_bytes()))
                    .ok_or(A_TIME)?,
            };
        }
        Ok(parts)
    }

    fn number(&mut self, text: &'t [u8]) -> Option<&'t [u8]> {
        let (digits, rest) = split_digits(text);
        let has_date = self.count + usize::from(self.month.is_some()) == 3;
        let two = |at: usize| value_of(&digits[at..at + 2]) as i64;
        match (digits.len(), rest) {
            (1 | 2, [b':', ..]) => self.clock_from(text),
            (1 | 2, [b'.' | b'-', ..]) if has_date => self.clock_from(text),
            (6, _) if has_date => self.set_clock([two(0), two(2), two(4)], rest),
            (8, _) if self.count == 0 => {
                (self.numbers, self.count) =
                    ([(two(0) * 100 + two(2), 4), (two(4), 2), (two(6), 2)], 3);
                Some(rest)
            }
            (1 | 2 | 4, _) => {
                *self.numbers.get_mut(self.count)? = (value_of(digits) as i64, digits.len());
                self.is_dotted |= self.count == 0 && rest.starts_with(b".");
                self.count += 1;
                Some(rest)
            }
            _ => None,
        }
    }

    /// Reads `9:05` or `09:05:00.5`.
    fn clock_from(&mut self, text: &'t [u8]) -> Option<&'t [u8]> {
        let (hour, mut rest) = split_digits(text);
        let (mut clock, mark) = ([value_of(hour) as i64, 0, 0], *rest.first()?);
        for (index, part) in clock.iter_mut().enumerate().skip(1) {
            match rest.strip_prefix(&[mark]).map(split_digits) {
                Some((digits @ [_, _], after)) => (*part, rest) = (value_of(digits) as i64, after),
                None if index == 2 => return self.set_clock(clock, b"").and(Some(rest)),
                _ => return None,
            }
        }
        self.set_clock(clock, rest)
    }

    fn set_clock(&mut self, [hour, minute, second]: [i64; 3], rest: &'t [u8]) -> Option<&'t [u8]> {
        let (fraction, rest) = time::fraction(rest).unwrap_or((0, rest));
        let micros = (minute * 60 + second) * MICROS_PER_SECOND + fraction;
        let is_first = self.clock.replace((hour, micros)).is_none();
        (is_first && hour < 24 && minute < 60 && second <= 60).then_some(rest)
    }

    /// Reads what follows the sign of `+1`, `+0100` or `+01:00`.
    fn zone(&mut self, sign: u8, text: &'t [u8]) -> Option<&'t [u8]> {
        let (hours, minutes, rest) = match split_digits(text) {
            (hours @ ([_] | [_, _]), [b':', rest @ ..]) => {
                let (minutes, rest) = rest.split_at_checked(2)?;
                (hours, minutes, rest)
            }
            (hours @ ([_] | [_, _]), rest) => (hours, &b"00"[..], rest),
            (digits @ [_, _, _, _], rest) => (&digits[..2], &digits[2..], rest),
            _ => return None,
        };
        let earlier = self.offset.replace(time::offset(sign, hours, minutes)?);
        (earlier.unwrap_or(0) == 0).then_some(rest)
    }

    fn word(&mut self, text: &'t [u8]) -> Result<&'t [u8], &'static str> {
        let (word, rest) =
            text.split_at(text.iter().take_while(|b| b.is_ascii_alphabetic()).count());
        let is =
            |names: &[&str]| names.iter().any(|name| word.eq_ignore_ascii_case(name.as_bytes()));
        let shortens = |name: &&str| {
            let start = name.as_bytes().get(..word.len());
            word.len() >= 3 && start.is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        if let Some(index) = MONTHS.iter().position(shortens) {
            if self.month.replace(index as i64 + 1).is_some() {
                return Err(A_TIME);
            }
        } else if is(&["am", "pm"]) {
            self.is_afternoon = Some(is(&["pm"]));
        } else if is(&["z", "utc", "gmt", "ut"]) {
            self.offset.get_or_insert(0);
        } else if !(is(&["t", "at", "st", "nd", "rd", "th"])
            || WEEKDAYS.iter().any(shortens)
            || self.offset.is_some())
        {
            let is_zone = self.clock.is_some() && self.zone.replace(word).is_none();
            return is_zone.then_some(rest).ok_or(if self.count == 0 || self.clock.is_some() {
                A_TIME
            } else {
                A_MONTH
            });
        }
        Ok(rest)
    }

    /// The microseconds that the clock shows, and its offset if it gives one.
    fn resolve(&self, day_first: Option<bool>) -> Result<(i64, Option<i64>), &'static str> {
        let (year, month, day) = match (self.month, &self.numbers[..self.count]) {
            (Some(month), &[year @ (_, 4), (day, _)] | &[(day, _), year]) => (year, month, day),
            (None, &[year @ (_, 4), (month, _), (day, _)]) => (year, month, day),
            (None, &[(first, _), (second, _), year]) => match day_first {
                Some(true) => (year, second, first),
                Some(false) => (year, first, second),
                // Nobody writes the month first with dots.
                None if self.is_dotted || first > 12 || first == second => (year, second, first),
                None if second > 12 => (year, first, second),
                None => return Err(AN_ORDER),
            },
            _ => return Err(A_TIME),
        };
        let year = match year {
            (year, 4) => year,
            (year @ 69.., 2) => 1900 + year,
            (year, 2) => 2000 + year,
            _ => return Err(A_TIME),
        };
        let (hour, micros) = self.clock.unwrap_or_default();
        let hour = match self.is_afternoon {
            Some(is_afternoon) if hour <= 12 => hour % 12 + 12 * i64::from(is_afternoon),
            Some(false) => return Err(A_TIME),
            _ => hour,
        };
        let seconds = time::midnight(year, month, day).ok_or("a date that exists")? + hour * 3600;
        Ok((seconds * MICROS_PER_SECOND + micros, self.offset))
    }
}
