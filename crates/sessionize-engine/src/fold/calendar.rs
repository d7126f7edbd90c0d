//! Which local day an instant falls on.

use std::ops::Range;

use jiff::tz::TimeZone;
use sessionize_core::time::Timestamp;

pub(crate) const DAY_MICROS: i64 = 86_400_000_000;

/// Remembers the zone's offset, which changes a few times a year at most.
pub(crate) struct Calendar {
    zone: TimeZone,
    offset_micros: i64,
    valid: Range<i64>,
}

impl Calendar {
    pub(crate) fn new(zone: TimeZone) -> Self {
        Self { zone, offset_micros: 0, valid: 0..0 }
    }

    /// Days since 1970-01-01.
    #[inline]
    pub(crate) fn day_of(&mut self, time: Timestamp) -> i32 {
        if !self.valid.contains(&time.micros()) {
            self.look_up(time.micros());
        }
        (time.micros() + self.offset_micros).div_euclid(DAY_MICROS) as i32
    }

    #[cold]
    fn look_up(&mut self, micros: i64) {
        // Offsets change on whole seconds.
        let second = |second| jiff::Timestamp::from_second(second).unwrap_or(jiff::Timestamp::MAX);
        let (now, next) = (second(micros / 1_000_000), second(micros / 1_000_000 + 1));
        let start =
            self.zone.preceding(next).next().map(|change| change.timestamp().as_microsecond());
        let end = self.zone.following(now).next().map(|change| change.timestamp().as_microsecond());
        self.offset_micros = i64::from(self.zone.to_offset(now).seconds()) * 1_000_000;
        self.valid = start.unwrap_or(i64::MIN)..end.unwrap_or(i64::MAX);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_follow_the_zone_through_its_changes_in_any_order() {
        // São Paulo changed its clocks at midnight, and Apia skipped a day.
        for name in ["UTC", "America/Sao_Paulo", "Pacific/Apia", "Asia/Kolkata"] {
            let zone = TimeZone::get(name).unwrap();
            let mut calendar = Calendar::new(zone.clone());
            let half_hours = (0..40_000i64).flat_map(|n| [n, n * 7919 % 40_000]);
            for micros in
                half_hours.flat_map(|n| [0, -1].map(|less| (720_000 + n) * 1_800_000_000 + less))
            {
                let date =
                    zone.to_datetime(jiff::Timestamp::from_microsecond(micros).unwrap()).date();
                let days = (date - jiff::civil::date(1970, 1, 1)).get_days();
                assert_eq!(
                    calendar.day_of(Timestamp::from_micros(micros)),
                    days,
                    "{name} {micros}"
                );
            }
        }
    }
}
