//! The newest timestamps accepted, from which the watermark follows.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// So many stray stamps move nothing.
const RANK: usize = 100;
const MOST_HELD: usize = 2048;

/// The [`RANK`] newest timestamps, and for a while some more.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Newest {
    micros: Vec<i64>,
    /// Enough of those held are at least this new.
    #[serde(skip)]
    floor: i64,
}

impl Newest {
    #[inline]
    pub(crate) fn offer(&mut self, micros: i64) {
        if micros > self.floor {
            self.micros.push(micros);
            if self.micros.len() >= MOST_HELD {
                self.thin_out();
            }
        }
    }

    /// In an ordered log the last ones are the newest, which spares most of the selection.
    #[cold]
    fn thin_out(&mut self) {
        let last = self.micros.iter().rev().take(RANK).copied();
        let floor = last.min().unwrap_or(self.floor);
        self.micros.retain(|micros| *micros >= floor);
        self.trim();
    }

    fn trim(&mut self) {
        if self.micros.len() >= RANK {
            self.floor = *self.micros.select_nth_unstable_by_key(RANK - 1, |at| Reverse(*at)).1;
            self.micros.truncate(RANK);
        }
    }

    /// Drops the stamps beyond the clock, which the first release kept.
    pub(crate) fn forget_after(&mut self, now: jiff::Timestamp) {
        self.micros.retain(|micros| *micros <= now.as_microsecond());
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.micros.extend(&other.micros);
        self.trim();
    }

    /// Nothing until enough lines have been accepted. Call it after [`merge`](Self::merge).
    pub(crate) fn watermark(&self, now: jiff::Timestamp, lateness: Duration) -> Option<i64> {
        let newest = self.micros.iter().min().filter(|_| self.micros.len() == RANK)?;
        let lateness = i64::try_from(lateness.as_micros()).unwrap_or(i64::MAX);
        Some(now.as_microsecond().min(*newest) - lateness).filter(|micros| *micros > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_watermark_follows_the_hundredth_newest_in_any_order() {
        let orders: [fn(i64) -> i64; 4] =
            [|n| n, |n| 20_000 - n, |n| n * 7919 % 10_007, |n| n / 3000];
        for (order, count) in
            orders.into_iter().flat_map(|order| [99, 100, 9999].map(|n| (order, n)))
        {
            let mut times = Vec::from_iter((0..count).map(|n| 50 + order(n)));
            let (mut all, mut threads) =
                (Newest::default(), [Newest::default(), Newest::default()]);
            (0..).zip(&times).for_each(|(n, time)| threads[usize::from(n % 5 == 0)].offer(*time));
            threads.iter().for_each(|thread| all.merge(thread));
            times.sort_unstable_by_key(|time| Reverse(*time));
            let found = all.watermark(jiff::Timestamp::MAX, Duration::from_micros(7));
            assert_eq!(found, times.get(99).map(|time| time - 7));
        }
    }
}
