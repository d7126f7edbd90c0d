//! Folds hits into partials by time: `traffic` windows, `top` days, and the evidence of the whole log.

use std::path::Path;

use sessionize_core::codec::{Codec, DecodeError};
use sessionize_core::key;
use sessionize_core::time::{Span, Timestamp, Width};
use sessionize_model::tables::top::DayRankings;
use sessionize_model::tables::traffic::Traffic;
use sessionize_model::{Evidence, EvidenceBuilder, Hit};
use window_engine::Accumulator;

use super::calendar::{Calendar, DAY_MICROS};
use super::recent::Recent;
use crate::error::Result;
use crate::settings::Settings;
use crate::shuffle::{Partition, ShuffleWriter};

// What an open period takes at most, bar long values.
const WINDOW_BYTES: usize = 48 << 10;
const DAY_BYTES: usize = 512 << 10;

/// Partials on their way to the shuffle. A record's key is a group, the period's start and a
/// suffix, and its value is the encoded partial. Traffic is all one group, and a ranking's group is
/// its dimension.
pub(crate) struct PeriodRecords {
    writer: ShuffleWriter,
    key: Vec<u8>,
    value: Vec<u8>,
}

/// Splits the key of one of the [`PeriodRecords`] into the group, the start and the suffix.
pub(crate) fn parse_period_key(key: &[u8]) -> Result<(&[u8], Timestamp, &[u8]), DecodeError> {
    let (group, rest) = key::split_group(key)?;
    let (start, suffix) = key::split_time(rest)?;
    Ok((group, start, suffix))
}

impl PeriodRecords {
    pub(crate) fn new(budget: usize, temp_dir: &Path) -> Self {
        Self { writer: ShuffleWriter::new(1, budget, temp_dir), key: Vec::new(), value: Vec::new() }
    }

    pub(crate) fn push(&mut self, group: &str, micros: i64, suffix: &[u8], partial: &impl Codec) {
        self.key.clear();
        key::push_group(&mut self.key, group.as_bytes());
        key::push_time(&mut self.key, Timestamp::from_micros(micros));
        self.key.extend_from_slice(suffix);
        self.value.clear();
        partial.encode(&mut self.value);
        self.writer.push(0, &self.key, &[&self.value]);
    }

    pub(crate) fn spill_if_full(&mut self) -> Result<()> {
        self.writer.spill_if_full()
    }

    pub(crate) fn finish(self) -> Partition {
        self.writer.into_partition()
    }

    fn take_window(&mut self) -> impl FnMut(i64, &mut Traffic) {
        |start, traffic| {
            self.push("", start, &[], traffic);
            traffic.clear();
        }
    }

    /// A local day is stamped as if it were a day in UTC.
    fn take_day(&mut self) -> impl FnMut(i64, &mut DayRankings) {
        |day, rankings| {
            rankings
                .drain(|dimension, ranking| self.push(dimension, day * DAY_MICROS, &[], ranking))
        }
    }
}

/// One thread's open windows and days.
pub(super) struct OpenPeriods {
    width: Width,
    /// The window of the last hit.
    window: Span,
    windows: Recent<Traffic>,
    closed_windows: PeriodRecords,
    calendar: Calendar,
    days: Recent<DayRankings>,
    day_budget: usize,
    closed_days: PeriodRecords,
    evidence: EvidenceBuilder,
}

impl OpenPeriods {
    pub(super) fn new(
        settings: &Settings,
        zone: jiff::tz::TimeZone,
        budget: usize,
        temp_dir: &Path,
    ) -> Self {
        let third = budget / 3;
        Self {
            width: settings.window(),
            window: Span::default(),
            windows: Recent::new((third / WINDOW_BYTES).clamp(2, 4096)),
            closed_windows: PeriodRecords::new(third / 2, temp_dir),
            calendar: Calendar::new(zone),
            days: Recent::new((third / DAY_BYTES).clamp(2, 400)),
            day_budget: third.max(2 * DAY_BYTES),
            closed_days: PeriodRecords::new(third / 2, temp_dir),
            evidence: EvidenceBuilder::default(),
        }
    }

    #[inline]
    pub(super) fn day_of(&mut self, time: Timestamp) -> i32 {
        self.calendar.day_of(time)
    }

    /// Counts all of a hit but its client and its visitor, which mostly repeat. Returns its window.
    #[inline(always)]
    pub(super) fn add(&mut self, hit: Hit<'_>, day: i32) -> (Timestamp, &mut Traffic) {
        self.days.get(day.into(), self.closed_days.take_day()).add(hit);
        self.evidence.add(hit);
        let time = hit.event.timestamp;
        if !(self.window.start()..self.window.end()).contains(&time) {
            self.window = self.width.window_of(time);
        }
        let start = self.window.start();
        let traffic = self.windows.get(start.micros(), self.closed_windows.take_window());
        traffic.add(hit);
        (start, traffic)
    }

    pub(super) fn count_client(&mut self, day: i32, client: &[u8], hits: u64) {
        self.days.get(day.into(), self.closed_days.take_day()).add_client(client, hits);
    }

    pub(super) fn spill_if_full(&mut self) -> Result<()> {
        if self.days.values().map(DayRankings::heap_bytes).sum::<usize>() > self.day_budget {
            self.days.release(self.closed_days.take_day());
        }
        self.closed_windows.spill_if_full()?;
        self.closed_days.spill_if_full()
    }

    /// The partials of the windows, those of the days, and the evidence.
    pub(super) fn finish(mut self) -> (Partition, Partition, Evidence) {
        self.windows.release(self.closed_windows.take_window());
        self.days.release(self.closed_days.take_day());
        (self.closed_windows.finish(), self.closed_days.finish(), self.evidence.finish())
    }
}
