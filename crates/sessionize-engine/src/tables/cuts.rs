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
/// So many that few steps have a cut within them.
const STEP_BITS: u32 = 12;

/// The instants that divide rows into slices of about equal size.
pub(super) struct Cuts {
    instants: Vec<Timestamp>,
    /// How many instants come before each equal step of time from the first, which spares most searches.
    before_step: Vec<u16>,
    shift: u32,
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
        Self::at((1..slices).filter_map(start_of).collect(), shards)
    }

    fn at(instants: Vec<Timestamp>, shards: usize) -> Self {
        let since_first = |time: &Timestamp| time.micros().abs_diff(instants[0].micros());
        let whole = instants.last().map_or(0, since_first);
        let shift = (u64::BITS - whole.leading_zeros()).saturating_sub(STEP_BITS);
        let before = |step| instants.partition_point(|cut| since_first(cut) >> shift < step) as u16;
        let before_step = (0..=(whole >> shift) + 1).map(before).collect();
        Self { instants, before_step, shift, shards }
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
        let Some(first) = self.instants.first().filter(|first| **first <= time) else { return 0 };
        let step = (time.micros().abs_diff(first.micros()) >> self.shift) as usize;
        let Some(&[from, to, ..]) = self.before_step.get(step..) else {
            return self.instants.len();
        };
        let within = &self.instants[from.into()..to.into()];
        usize::from(from) + within.partition_point(|cut| *cut <= time)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_slice_is_the_number_of_cuts_up_to_a_time(
            times in prop::collection::vec((any::<i64>(), 2..64_u32), 1..40)
        ) {
            let times = Vec::from_iter(times.into_iter().map(|(bits, shift)| bits >> shift));
            let mut instants = Vec::from_iter(times[1..].iter().copied().map(Timestamp::from_micros));
            instants.sort_unstable();
            let cuts = Cuts::at(instants.clone(), 1);
            for time in times.iter().flat_map(|time| [time - 1, *time, time + 1]) {
                let expected = instants.iter().filter(|cut| cut.micros() <= time).count();
                prop_assert_eq!(cuts.slice_of(Timestamp::from_micros(time)), expected);
            }
        }
    }
}
