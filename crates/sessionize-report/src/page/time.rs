//! Times as the page writes them, all in UTC, and the ticks of a time axis.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};

use super::text::counted;
use crate::figures::Span;

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
/// The most intervals between an axis's ticks.
const MAX_TICKS: i64 = 8;

fn civil(second: i64) -> DateTime {
    EPOCH.saturating_add(SignedDuration::from_secs(second))
}

fn format(second: i64, pattern: &str) -> String {
    civil(second).strftime(pattern).to_string()
}

/// A span with its year: `2 Mar 2026, 10:00–10:05`.
pub(super) fn period(span: Span) -> String {
    describe(span, "%-d %b %Y")
}

/// A span within a longer one: `Mon 2 Mar, 10:00–10:05`, with a year only where that is in doubt.
pub(super) fn window(span: Span, within: Span) -> String {
    if within.end - within.start > 365 * DAY { period(span) } else { describe(span, "%a %-d %b") }
}

fn describe(Span { start, end }: Span, date: &str) -> String {
    let (first_day, last_day) = (format(start, date), format(end - 1, date));
    let one_day = start.div_euclid(DAY) == (end - 1).div_euclid(DAY);
    let from = format(start, "%H:%M");
    let to = if end % DAY == 0 { "24:00".into() } else { format(end, "%H:%M") };
    match (start % DAY == 0 && end % DAY == 0, one_day) {
        (true, true) => first_day,
        (true, false) => format!("{first_day} – {last_day}"),
        (false, true) => format!("{first_day}, {from}–{to}"),
        (false, false) => format!("{first_day}, {from} – {last_day}, {to}"),
    }
}

/// A bucket's length, to follow "per": `hour`, `5 minutes`.
pub(super) fn step(seconds: i64) -> String {
    let (unit, name) = [(7 * DAY, "week"), (DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")]
        .into_iter()
        .find(|(unit, _)| seconds % unit == 0)
        .unwrap_or((1, "second"));
    if seconds == unit { name.into() } else { counted((seconds / unit).unsigned_abs(), name) }
}

/// The shortest round multiple of `step` that cuts `length` into at most `parts`, up to a day.
pub(super) fn coarser(step: i64, length: i64, parts: i64) -> i64 {
    round_steps()
        .filter(|round| round % step == 0)
        .find(|&round| round >= DAY || length <= round * parts)
        .unwrap_or(step)
}

fn round_steps() -> impl Iterator<Item = i64> {
    let minutes = [1, 2, 5, 10, 15, 30].map(|n| n * MINUTE);
    minutes.into_iter().chain([1, 2, 3, 6, 12, 24, 48, 96, 168, 336].map(|n| n * HOUR))
}

/// Round times within `span`, at least `least` seconds apart, with their labels.
pub(super) fn ticks(span: Span, least: i64) -> Vec<(i64, String)> {
    let fits = |step: &i64| *step >= least && span.end - span.start <= step * MAX_TICKS;
    let Some(step) = round_steps().find(fits) else {
        return month_ticks(span);
    };
    let first = span.start + (-span.start).rem_euclid(step);
    let label = |at| format(at, if at % DAY == 0 { "%-d %b" } else { "%H:%M" });
    (first..span.end).step_by(step as usize).map(|at| (at, label(at))).collect()
}

fn month_ticks(span: Span) -> Vec<(i64, String)> {
    let month_of = |at| i64::from(civil(at).year()) * 12 + i64::from(civil(at).month()) - 1;
    let (first, last) = (month_of(span.start), month_of(span.end));
    let least = (last - first) / MAX_TICKS + 1;
    let step = [1, 2, 3, 6].into_iter().find(|&n| n >= least).unwrap_or((least + 11) / 12 * 12);
    (first..=last)
        .filter(|month| month % step == 0)
        .filter_map(|month| Date::new((month / 12) as i16, (month % 12 + 1) as i8, 1).ok())
        .map(|date| date.duration_since(EPOCH.date()).as_secs())
        .filter(|at| (span.start..span.end).contains(at))
        .map(|at| (at, format(at, if step < 12 { "%b %Y" } else { "%Y" })))
        .collect()
}
