//! The ways to feed one sketch from several threads. Each is timed from its first item until it
//! holds them all, and is queried after each segment without a flush.

use std::ops::Range;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use asap_sketchlib::{
    DataInput, OctoAggregator, OctoConfig, OctoPlan, OctoRuntime, OctoThreshold, OctoWorker,
};
use octo_sketch::{Aggregator, Config, Merge, Plan, Runtime, Threshold, Worker};

use crate::stream::{Stream, Truth};

pub const THRESHOLD: u8 = 31;
/// Items that a thread counts before it takes the parent's lock, as in a batch of the runtime.
const BATCH: usize = 1024;
const HEALTHY: &str = "no thread panics";

#[derive(Clone, Copy)]
pub struct Outcome {
    pub items_per_second: f64,
    pub live_error: f64,
}

pub struct Bench<'a> {
    pub stream: &'a Stream<'a>,
    pub threads: usize,
}

/// One of our sketches: its plan, its items, how to count one directly, and how wrong it is.
pub struct Case<P, Item, Insert, Error> {
    pub plan: P,
    pub item: Item,
    pub insert: Insert,
    pub error: Error,
}

impl Bench<'_> {
    /// `feed` takes a segment and returns the error of a query after it.
    fn measure<S>(
        &self,
        mut state: S,
        mut feed: impl FnMut(&mut S, Range<usize>, &Truth) -> f64,
        finish: impl FnOnce(S),
    ) -> Outcome {
        let Stream { segments, keys, .. } = self.stream;
        let start = Instant::now();
        let errors = segments.iter().map(|(range, truth)| feed(&mut state, range.clone(), truth));
        let live_error = errors.sum::<f64>() / segments.len() as f64;
        finish(state);
        Outcome { items_per_second: keys.len() as f64 / start.elapsed().as_secs_f64(), live_error }
    }

    pub fn peer<L, A>(
        &self,
        plan: L,
        parent: impl FnOnce(&L) -> A,
        input: impl Fn(usize) -> DataInput<'static>,
        error: impl Fn(&A, &Truth) -> f64,
    ) -> Outcome
    where
        L: OctoPlan,
        A: OctoAggregator<Delta = <L::Worker as OctoWorker>::Delta> + Send + Sync + 'static,
    {
        let config = OctoConfig {
            num_workers: self.threads,
            pin_cores: false,
            threshold: OctoThreshold::new(THRESHOLD.into()),
            ..OctoConfig::default()
        };
        let parent = parent(&plan);
        let runtime = OctoRuntime::new(&config, plan, || parent);
        let feed = |runtime: &mut OctoRuntime<L, A>, range: Range<usize>, truth: &Truth| {
            range.for_each(|at| runtime.update(input(at)));
            runtime.read_handle().with_parent(|parent| error(parent, truth))
        };
        self.measure(runtime, feed, |runtime| drop(runtime.finish()))
    }
}

/// Gives each of `states` a thread and an equal part of `range`.
fn in_parallel<S: Send>(
    states: &mut [S],
    range: Range<usize>,
    work: impl Fn(&mut S, Range<usize>) + Sync,
) {
    let parts = states.len();
    let edge = |part: usize| range.start + range.len() * part / parts;
    thread::scope(|scope| {
        for (part, state) in states.iter_mut().enumerate() {
            let (work, share) = (&work, edge(part)..edge(part + 1));
            scope.spawn(move || work(state, share));
        }
    });
}

impl<P, Item, Insert, Error> Case<P, Item, Insert, Error>
where
    P: Plan<Delta: Send, Worker: Send, Parent: Merge + Send + Sync> + Clone + Sync + 'static,
    Item: Fn(usize) -> &'static P::Item + Sync,
    Insert: Fn(&mut P::Parent, &P::Item) + Sync,
    Error: Fn(&P::Parent, &Truth) -> f64 + Sync,
{
    pub fn runtime(&self, bench: &Bench) -> Outcome {
        let mut config = Config::default();
        (config.workers, config.threshold) = (bench.threads, Threshold::new(THRESHOLD));
        let runtime = Runtime::start(self.plan.clone(), &config).expect("the settings are valid");
        let feed = |runtime: &mut Runtime<P>, range: Range<usize>, truth: &Truth| {
            range.for_each(|at| runtime.insert((self.item)(at), 1).expect(HEALTHY));
            runtime.reader().read(|parent| (self.error)(parent, truth)).expect(HEALTHY)
        };
        bench.measure(runtime, feed, |runtime| drop(runtime.finish().expect(HEALTHY)))
    }

    pub fn own_threads(&self, bench: &Bench) -> Outcome {
        let parent = Mutex::new(self.plan.parent());
        let count = |worker: &mut P::Worker, share: Range<usize>| {
            let mut deltas = Vec::new();
            for start in share.clone().step_by(BATCH) {
                for at in start..share.end.min(start + BATCH) {
                    let input = self.plan.prepare((self.item)(at), 1);
                    worker
                        .insert(input, Threshold::new(THRESHOLD), &mut |delta| deltas.push(delta));
                }
                let mut parent = parent.lock().expect(HEALTHY);
                deltas.drain(..).for_each(|delta| parent.apply(delta).expect(HEALTHY));
            }
        };
        let workers = Vec::from_iter((0..bench.threads).map(|index| self.plan.worker(index)));
        let finish = |workers: Vec<P::Worker>| {
            let mut parent = parent.lock().expect(HEALTHY);
            workers.into_iter().for_each(|mut worker| {
                worker.flush(&mut |delta| parent.apply(delta).expect(HEALTHY))
            });
        };
        self.shared(bench, &parent, workers, count, finish)
    }

    pub fn mutex(&self, bench: &Bench) -> Outcome {
        let parent = Mutex::new(self.plan.parent());
        let count = |(): &mut (), share: Range<usize>| {
            share.for_each(|at| (self.insert)(&mut parent.lock().expect(HEALTHY), (self.item)(at)));
        };
        self.shared(bench, &parent, vec![(); bench.threads], count, drop)
    }

    /// Each thread merges its own sketch into the parent after every `period` of its items.
    pub fn merging(&self, bench: &Bench, period: usize) -> Outcome {
        let parent = Mutex::new(self.plan.parent());
        let merge = |local: &P::Parent| {
            parent.lock().expect(HEALTHY).merge(local).expect("both come from one plan");
        };
        let count = |(local, held): &mut (P::Parent, usize), share: Range<usize>| {
            for at in share {
                (self.insert)(local, (self.item)(at));
                *held += 1;
                if *held == period {
                    merge(local);
                    (*local, *held) = (self.plan.parent(), 0);
                }
            }
        };
        let locals = (0..bench.threads).map(|_| (self.plan.parent(), 0)).collect();
        self.shared(bench, &parent, locals, count, |all| {
            all.iter().for_each(|(local, _)| merge(local))
        })
    }

    fn shared<S: Send>(
        &self,
        bench: &Bench,
        parent: &Mutex<P::Parent>,
        states: Vec<S>,
        count: impl Fn(&mut S, Range<usize>) + Sync,
        finish: impl FnOnce(Vec<S>),
    ) -> Outcome {
        let feed = |states: &mut Vec<S>, range: Range<usize>, truth: &Truth| {
            // A thread moves its state to its own stack, so that no two share a cache line.
            let mut slots = Vec::from_iter(states.drain(..).map(Some));
            in_parallel(&mut slots, range, |slot, share| {
                *slot = slot.take().map(|mut state| {
                    count(&mut state, share);
                    state
                });
            });
            states.extend(slots.into_iter().flatten());
            (self.error)(&parent.lock().expect(HEALTHY), truth)
        };
        bench.measure(states, feed, finish)
    }
}
