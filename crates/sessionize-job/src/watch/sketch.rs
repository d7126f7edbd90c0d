//! All that the view knows, as one plan for `octo-sketch`'s runtime.
//!
//! Top-k sketches rank each column over everything. A CocoSketch has whole hits, by which any list can be
//! narrowed. Recent hits also go to small sketches of ten seconds each.

use std::collections::BTreeMap;

use octo_sketch::{
    Aggregator, Coco, CocoPlan, CocoWorker, CountMinPlan, CountMinTopK, DdSketch, DdSketchDelta,
    DdSketchPlan, DdSketchWorker, Error, HyperLogLog, HyperLogLogDelta, HyperLogLogPlan,
    HyperLogLogWorker, Input, KeyDelta, Plan, Threshold, TopKDelta, TopKPlan, TopKWorker, Worker,
    hash_key,
};

use super::hit::{Column, Hit, values_of};

pub(super) const SLICE_SECONDS: i64 = 10;
pub(super) const RECENT_SECONDS: i64 = 300;
/// The steps of a timeline double in length rather than outnumber this.
const MOST_STEPS: usize = 2048;

/// An item is a [packed](super::hit::pack) hit, or no bytes to forget all hits so far.
#[derive(Clone)]
pub(super) struct Traffic {
    top: TopKPlan<false>,
    hits: CocoPlan,
    recent_hits: CocoPlan,
    clients: HyperLogLogPlan,
    latencies: DdSketchPlan,
}

impl Traffic {
    pub(super) fn new() -> Result<Self, Error> {
        Ok(Self {
            top: TopKPlan::new(CountMinPlan::new(3, 1 << 15, 0)?, 100)?,
            hits: CocoPlan::new(2, 1 << 15, 0)?.with_worker_columns(1 << 11)?,
            recent_hits: CocoPlan::new(2, 1 << 9, 0)?,
            clients: HyperLogLogPlan::new(14)?,
            latencies: DdSketchPlan::new(0.01)?,
        })
    }

    fn summary(&self, hits: &CocoPlan) -> Summary {
        Summary {
            hits: hits.parent(),
            clients: self.clients.parent(),
            latencies: self.latencies.parent(),
        }
    }
}

/// Exact sums over some time.
#[derive(Clone, Copy, Default)]
pub(super) struct Sums {
    pub hits: u64,
    pub errors: u64,
    pub timed: u64,
    pub millis: f64,
}

impl Sums {
    fn of(hit: &Hit<'_>) -> Self {
        let errors =
            matches!(values_of(hit.key)[Column::Status as usize], [b'4' | b'5', ..]).into();
        Self {
            hits: 1,
            errors,
            timed: hit.latency_ms.is_some().into(),
            millis: hit.latency_ms.unwrap_or(0.0),
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        *self = Self {
            hits: self.hits + other.hits,
            errors: self.errors + other.errors,
            timed: self.timed + other.timed,
            millis: self.millis + other.millis,
        };
    }
}

pub(super) enum Delta {
    Top(usize, TopKDelta),
    Hit(KeyDelta),
    Client(HyperLogLogDelta),
    Latency(DdSketchDelta),
    Second(i64, Sums),
    /// Packed hits.
    Recent(Vec<u8>),
    Forget,
}

pub(super) struct Counters {
    top: [TopKWorker<false>; Column::ALL.len()],
    hits: CocoWorker,
    clients: HyperLogLogWorker,
    latencies: DdSketchWorker,
    /// The last second, and its hits that are not yet promoted.
    second: (i64, Sums),
    recent_from: i64,
}

pub(super) fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

impl Worker for Counters {
    type Delta = Delta;

    fn count(&mut self, input: Input<'_>, threshold: Threshold, promote: &mut impl FnMut(Delta)) {
        let Some((hit, _)) = Hit::first_of(input.key) else { return promote(Delta::Forget) };
        let mut whole = 0_u64;
        for (column, (worker, value)) in self.top.iter_mut().zip(values_of(hit.key)).enumerate() {
            let input = Input::new(hash_key(0, value), value, 1);
            // A promotion here is four deltas, and a flush soon makes up for the lag.
            worker.count(input, Threshold::MAX, &mut |delta| promote(Delta::Top(column, delta)));
            if column == Column::ClientIp as usize && !value.is_empty() {
                self.clients.count(input, threshold, &mut |delta| promote(Delta::Client(delta)));
            }
            whole = whole.rotate_left(13) ^ input.hash;
        }
        // The parent hashes a key itself, so any hash serves in a worker's own table.
        self.hits.count(Input::new(whole, hit.key, 1), threshold, &mut |delta| {
            promote(Delta::Hit(delta))
        });
        if let Some(millis) = hit.latency_ms {
            self.latencies.count(Input::new(millis.to_bits(), &[], 1), threshold, &mut |delta| {
                promote(Delta::Latency(delta))
            });
        }
        if hit.second != self.second.0 {
            let (second, sums) = std::mem::replace(&mut self.second, (hit.second, Sums::default()));
            promote(Delta::Second(second, sums));
        }
        self.second.1.add(&Sums::of(&hit));
        if hit.second >= self.recent_from {
            promote(Delta::Recent(input.key.to_vec()));
        }
    }

    fn release(&mut self, promote: &mut impl FnMut(Delta)) {
        for (column, worker) in self.top.iter_mut().enumerate() {
            worker.release(&mut |delta| promote(Delta::Top(column, delta)));
        }
        self.hits.release(&mut |delta| promote(Delta::Hit(delta)));
        self.latencies.release(&mut |delta| promote(Delta::Latency(delta)));
        promote(Delta::Second(self.second.0, std::mem::take(&mut self.second.1)));
        self.recent_from = now() - RECENT_SECONDS - SLICE_SECONDS;
    }
}

/// The hits of some time.
pub(super) struct Summary {
    pub hits: Coco,
    pub clients: HyperLogLog,
    pub latencies: DdSketch,
}

pub(super) struct Seen {
    plan: Traffic,
    pub top: [CountMinTopK; Column::ALL.len()],
    pub all: Summary,
    /// By their first second.
    pub slices: BTreeMap<i64, Summary>,
    /// The recent seconds.
    pub seconds: BTreeMap<i64, Sums>,
    /// All time, in steps of `step` seconds.
    pub timeline: BTreeMap<i64, Sums>,
    pub step: i64,
}

impl Seen {
    fn add_second(&mut self, second: i64, sums: &Sums) {
        self.timeline.entry(second - second % self.step).or_default().add(sums);
        while self.timeline.len() > MOST_STEPS {
            self.step *= 2;
            for (start, sums) in std::mem::take(&mut self.timeline) {
                self.timeline.entry(start - start % self.step).or_default().add(&sums);
            }
        }
    }

    fn add_recent(&mut self, hit: &Hit<'_>) {
        let now = now();
        let from = now - RECENT_SECONDS - SLICE_SECONDS;
        // A server's clock may be a little ahead.
        if !(from..now + RECENT_SECONDS).contains(&hit.second) {
            return;
        }
        let second = hit.second.min(now);
        let start = second - second % SLICE_SECONDS;
        if !self.slices.contains_key(&start) {
            self.slices.retain(|start, _| *start >= from - SLICE_SECONDS);
            self.seconds.retain(|second, _| *second >= from);
        }
        self.seconds.entry(second).or_default().add(&Sums::of(hit));
        let slice =
            self.slices.entry(start).or_insert_with(|| self.plan.summary(&self.plan.recent_hits));
        slice.hits.insert(hit.key, 1);
        if let client @ [_, ..] = values_of(hit.key)[Column::ClientIp as usize] {
            slice.clients.insert_hash(hash_key(0, client));
        }
        hit.latency_ms.into_iter().for_each(|millis| slice.latencies.insert(millis));
    }
}

impl Aggregator for Seen {
    type Delta = Delta;

    fn apply(&mut self, delta: Delta) -> Result<(), Error> {
        match delta {
            Delta::Top(column, delta) => self.top[column].apply(delta)?,
            Delta::Hit(delta) => self.all.hits.apply(delta)?,
            Delta::Client(delta) => self.all.clients.apply(delta)?,
            Delta::Latency(delta) => self.all.latencies.apply(delta)?,
            Delta::Second(_, Sums { hits: 0, .. }) => {}
            Delta::Second(second, sums) => self.add_second(second, &sums),
            Delta::Recent(packed) => {
                Hit::first_of(&packed).iter().for_each(|(hit, _)| self.add_recent(hit))
            }
            Delta::Forget => *self = self.plan.parent(),
        }
        Ok(())
    }
}

impl Plan for Traffic {
    type Item = [u8];
    type Delta = Delta;
    type Worker = Counters;
    type Parent = Seen;

    fn prepare<'a>(&self, packed: &'a [u8], weight: u64) -> Input<'a> {
        Input::new(0, packed, weight)
    }

    fn worker(&self, index: usize) -> Counters {
        Counters {
            top: std::array::from_fn(|_| self.top.worker(index)),
            hits: self.hits.worker(index),
            clients: self.clients.worker(index),
            latencies: self.latencies.worker(index),
            second: Default::default(),
            recent_from: now() - RECENT_SECONDS - SLICE_SECONDS,
        }
    }

    fn parent(&self) -> Seen {
        Seen {
            plan: self.clone(),
            top: std::array::from_fn(|_| self.top.parent()),
            all: self.summary(&self.hits),
            slices: BTreeMap::new(),
            seconds: BTreeMap::new(),
            timeline: BTreeMap::new(),
            step: 1,
        }
    }
}
