//! Folds hits into partials by time: `traffic` windows and `top` days.
//!
//! A partial leaves as a record of (group, time) and its encoded accumulator. Traffic is all one
//! group, and a ranking's group is its dimension.

use std::path::Path;

use anyhow::Result;
use sessionize_core::codec::Codec;
use sessionize_core::key;
use sessionize_core::time::{Span, Timestamp, Width};
use window_engine::Accumulator;

use super::activity::Hit;
use super::calendar::{Calendar, DAY_MICROS};
use super::recent::Recent;
use super::top::{DayTops, Dimension};
use super::traffic::Traffic;
use crate::config::settings::Settings;
use crate::pipeline::shuffle::ShuffleWriter;

/// The partitions of the records.
const TRAFFIC: usize = 0;
const TOP: usize = 1;

// What an open period takes at most, bar long values.
const WINDOW_BYTES: usize = 48 << 10;
const DAY_BYTES: usize = 512 << 10;

struct Records {
    writer: ShuffleWriter,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Records {
    fn new(budget: usize, spill_dir: &Path) -> Self {
        Self {
            writer: ShuffleWriter::new(2, budget, spill_dir),
            key: Vec::new(),
            value: Vec::new(),
        }
    }

    fn push(&mut self, partition: usize, group: &str, micros: i64, partial: &impl Codec) {
        self.key.clear();
        key::push_group(&mut self.key, group.as_bytes());
        key::push_time(&mut self.key, Timestamp::from_micros(micros));
        self.value.clear();
        partial.encode(&mut self.value);
        self.writer.push(partition, &self.key, &[&self.value]);
    }

    fn take_window(&mut self) -> impl FnMut(i64, &mut Traffic) {
        |start, traffic| {
            self.push(TRAFFIC, "", start, traffic);
            traffic.clear();
        }
    }

    fn take_day(&mut self) -> impl FnMut(i64, &mut DayTops) {
        |day, tops| {
            tops.drain(|dimension, ranking| self.push(TOP, dimension, day * DAY_MICROS, ranking))
        }
    }
}

/// One thread's open windows and days.
pub(super) struct OpenPeriods {
    width: Width,
    /// The window of the last hit.
    window: Span,
    calendar: Calendar,
    windows: Recent<Traffic>,
    days: Recent<DayTops>,
    day_budget: usize,
    records: Records,
}

impl OpenPeriods {
    pub(super) fn new(
        settings: &Settings,
        zone: jiff::tz::TimeZone,
        budget: usize,
        spill_dir: &Path,
    ) -> Self {
        let third = budget / 3;
        Self {
            width: settings.window(),
            window: Span::default(),
            calendar: Calendar::new(zone),
            windows: Recent::new((third / WINDOW_BYTES).clamp(2, 4096)),
            days: Recent::new((third / DAY_BYTES).clamp(2, 400)),
            day_budget: third.max(2 * DAY_BYTES),
            records: Records::new(third, spill_dir),
        }
    }

    #[inline]
    pub(super) fn day_of(&mut self, time: Timestamp) -> i32 {
        self.calendar.day_of(time)
    }

    /// Counts all of a hit but its client and its visitor, which mostly repeat. Returns its window.
    #[inline]
    pub(super) fn add(&mut self, hit: Hit<'_>, day: i32) -> (Timestamp, &mut Traffic) {
        self.days.get(day.into(), self.records.take_day()).add(hit);
        let time = hit.event.timestamp;
        if !(self.window.start()..self.window.end()).contains(&time) {
            self.window = self.width.window_of(time);
        }
        let traffic = self.windows.get(self.window.start().micros(), self.records.take_window());
        traffic.add(hit);
        (self.window.start(), traffic)
    }

    pub(super) fn count_client(&mut self, day: i32, client: &[u8], hits: u64) {
        self.days.get(day.into(), self.records.take_day()).count(Dimension::ClientIp, client, hits);
    }

    pub(super) fn spill_if_full(&mut self) -> Result<()> {
        if self.days.values().map(DayTops::heap_bytes).sum::<usize>() > self.day_budget {
            self.days.release(self.records.take_day());
        }
        self.records.writer.spill_if_full()
    }

    pub(super) fn finish(mut self) -> ShuffleWriter {
        self.windows.release(self.records.take_window());
        self.days.release(self.records.take_day());
        self.records.writer
    }
}

/// One thread's changes to the sessions and visits that start in each window.
pub(crate) struct SessionStarts {
    width: Width,
    /// Sessions come by user, so their windows come at random: small entries stay in the cache.
    windows: foldhash::HashMap<Timestamp, [i64; 2]>,
    /// Changes wait here, so that their look-ups miss the cache together.
    waiting: Vec<(Timestamp, [i64; 2])>,
    most_windows: usize,
    records: Records,
}

impl SessionStarts {
    pub(crate) fn new(settings: &Settings, budget: usize, spill_dir: &Path) -> Self {
        Self {
            width: settings.window(),
            windows: Default::default(),
            waiting: Vec::new(),
            most_windows: (budget / 128).min(1 << 20),
            records: Records::new(budget / 2, spill_dir),
        }
    }

    /// `change` is 1 for a session that is added, and -1 for one that is retracted.
    #[inline]
    pub(crate) fn count(&mut self, start: Timestamp, change: i64, is_visit: bool) -> Result<()> {
        const MOST_WAITING: usize = 256;
        let window = self.width.window_of(start).start();
        self.waiting.push((window, [change, change * i64::from(is_visit)]));
        if self.waiting.len() < MOST_WAITING {
            return Ok(());
        }
        self.add_waiting();
        if self.windows.len() > self.most_windows {
            self.drain();
            self.records.writer.spill_if_full()?;
        }
        Ok(())
    }

    fn add_waiting(&mut self) {
        for (window, [more_sessions, more_visits]) in self.waiting.drain(..) {
            let [sessions, visits] = self.windows.entry(window).or_default();
            (*sessions, *visits) = (*sessions + more_sessions, *visits + more_visits);
        }
    }

    fn drain(&mut self) {
        for (start, changes) in self.windows.drain() {
            self.records.push(TRAFFIC, "", start.micros(), &Traffic::of_starts(changes));
        }
    }

    pub(crate) fn finish(mut self) -> ShuffleWriter {
        self.add_waiting();
        self.drain();
        self.records.writer
    }
}
