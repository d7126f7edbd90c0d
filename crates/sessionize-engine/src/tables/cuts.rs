//! Divides `sessions` and `users` by time, so that each of their parts covers a short range.

use sessionize_core::time::Timestamp;

use super::rows::Slicing;
use super::table::Context;
use super::user_records::{Change, replay};
use crate::error::Result;
use crate::fold::SAMPLE_EVERY;

/// About how many rows make a shard: fewer if threads would idle.
const SHARD_ROWS: [usize; 2] = [18_000, 40_000];
const MOST_SHARDS: usize = 512;

/// The instants that divide rows into slices of about equal size.
pub(super) struct Cuts {
    instants: Vec<Timestamp>,
    pub shards: usize,
}

impl Cuts {
    /// `times` has that of one row in [`SAMPLE_EVERY`].
    pub(super) fn new(mut times: Vec<Timestamp>, threads: usize) -> Self {
        times.sort_unstable();
        let samples = times.len();
        let [least, most] = SHARD_ROWS.map(|rows| rows / SAMPLE_EVERY);
        let per_shard = samples.div_ceil(threads).clamp(least, most);
        let shards = samples.div_ceil(per_shard).clamp(1, MOST_SHARDS);
        let Slicing { slices, .. } = Slicing::of_shards(shards);
        let start_of = |slice| times.get(slice * samples / slices).copied();
        Self { instants: (1..slices).filter_map(start_of).collect(), shards }
    }

    /// For the stored changes after revision `since` to which `time_of` gives a time.
    pub(super) fn of_changes(
        context: &Context<'_>,
        since: u64,
        time_of: fn(Change<'_>) -> Option<Timestamp>,
    ) -> Result<Self> {
        let threads = context.resources.threads;
        let mut samples = vec![(0usize, Vec::new()); threads];
        replay(context, since, &mut samples, |(count, times), change| {
            if let Some(time) = time_of(change) {
                times.extend(count.is_multiple_of(SAMPLE_EVERY).then_some(time));
                *count += 1;
            }
            Ok(())
        })?;
        Ok(Self::new(samples.into_iter().flat_map(|(_, times)| times).collect(), threads))
    }

    #[inline]
    pub(super) fn slice_of(&self, time: Timestamp) -> usize {
        self.instants.partition_point(|cut| *cut <= time)
    }
}
