//! Which rows a report counts, which stretch it draws, and what it is compared with.

use std::collections::BTreeMap;

use super::Options;
use super::tables::{self, DAY, Misfit, Part};
use crate::error::Result;
use crate::figures::Span;

const WEEK: i64 = 7 * DAY;
/// Beyond every time in a table, and far from overflow.
const FOREVER: i64 = 1 << 50;
/// The first second of the year 10000.
const END_OF_TIMES: i64 = 253_402_300_800;
/// Hits this far from the rest are strays, however many they are.
const LONGEST_SILENCE: i64 = 3 * 365 * DAY;

impl Span {
    #[inline]
    pub(super) fn holds(self, second: i64) -> bool {
        self.start <= second && second < self.end
    }

    pub(super) fn joined(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    fn length(self) -> i64 {
        self.end - self.start
    }

    fn previous(self) -> Self {
        Self { start: self.start - self.length(), end: self.start }
    }
}

pub(super) struct Periods {
    /// What is counted: the report's own rows; then the period before, or the two of a trend.
    pub spans: Vec<Span>,
    /// The report's own period, without strays and without the time before and after the log.
    pub shown: Option<Span>,
    /// The width of a `traffic` row, in seconds.
    pub window: i64,
}

impl Periods {
    pub(super) fn own(&self) -> Span {
        self.spans[0]
    }

    /// All the time that is counted.
    pub(super) fn reach(&self) -> Span {
        self.spans.iter().copied().fold(self.own(), Span::joined)
    }

    pub(super) fn find(traffic: &[Part], options: Options) -> Result<Self> {
        let since = options.since.unwrap_or(-FOREVER).clamp(-FOREVER, FOREVER);
        let until = options.until.unwrap_or(FOREVER).clamp(-FOREVER, FOREVER);
        let (mut all, mut asked, mut window) = (HitsByDay::default(), HitsByDay::default(), 1);
        tables::scan(traffic, &["window_start", "window_end", "hits"], None, |batch| {
            let (start, end) = (batch.seconds("window_start")?, batch.seconds("window_end")?);
            let hits = batch.counts("hits")?;
            for row in batch.rows() {
                let span = Span { start: start(row), end: end(row) };
                window = span.length();
                if window <= 0 || DAY % window != 0 || !(0..END_OF_TIMES).contains(&span.start) {
                    return Err(Misfit::Window);
                }
                all.add(span, hits(row));
                if span.end > since && span.start < until {
                    asked.add(span, hits(row));
                }
            }
            Ok(())
        })?;

        // Whole windows, so that hits and sessions are of the same time.
        let own = Span {
            start: since - since.rem_euclid(window),
            end: until + (-until).rem_euclid(window),
        };
        let mut periods = Self { spans: vec![own], shown: None, window };
        let (Some(log), Some(mut shown)) = (all.bulk(), asked.bulk()) else { return Ok(periods) };
        // Silence at either end is shown if the log goes on beyond it.
        if log.holds(shown.start) {
            shown =
                shown.joined(Span { start: own.start.max(log.start), end: own.end.min(log.end) });
        }
        periods.shown = Some(shown);

        // A quiet site's log starts a little after the midnight at which it was opened.
        let is_covered = |span: Span| log.start <= span.start + span.length() / 100;
        if options.since.is_none() {
            let last = |length| Span { start: shown.end - length, end: shown.end };
            let recent = [WEEK, DAY].map(last).into_iter().find(|last| is_covered(last.previous()));
            periods.spans.extend(recent.into_iter().flat_map(|last| [last, last.previous()]));
        } else if shown.start == own.start && is_covered(shown.previous()) {
            periods.spans.push(shown.previous());
        }
        Ok(periods)
    }
}

/// For each day with a hit, from its first window to its last, and its hits.
#[derive(Default)]
struct HitsByDay(BTreeMap<i64, (Span, u64)>);

impl HitsByDay {
    fn add(&mut self, window: Span, hits: u64) {
        let day = self.0.entry(window.start / DAY).or_insert((window, 0));
        *day = (day.0.joined(window), day.1.saturating_add(hits));
    }

    /// Grows from the busiest day, and stops at a long silence with few hits beyond it.
    fn bulk(&self) -> Option<Span> {
        let days = Vec::from_iter(self.0.values().copied());
        let sum = |days: &[(Span, u64)]| days.iter().map(|day| u128::from(day.1)).sum::<u128>();
        let (busiest, &(mut bulk, _)) = days.iter().enumerate().max_by_key(|(_, day)| day.1)?;
        let (mut earlier, mut later, all) = (&days[..busiest], &days[busiest + 1..], sum(&days));
        loop {
            let is_near = |silence| silence <= WEEK.max(2 * bulk.length());
            let belongs = |silence, beyond| {
                is_near(silence) || silence < LONGEST_SILENCE && sum(beyond) * 20 > all
            };
            if let [rest @ .., (day, _)] = earlier
                && belongs(bulk.start - day.end, earlier)
            {
                (bulk, earlier) = (bulk.joined(*day), rest);
            } else if let [(day, _), rest @ ..] = later
                && belongs(day.start - bulk.end, later)
            {
                (bulk, later) = (bulk.joined(*day), rest);
            } else {
                return Some(bulk);
            }
        }
    }
}
