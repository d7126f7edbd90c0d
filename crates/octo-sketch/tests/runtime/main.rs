//! The threaded runtime: what it counts, and how it ends.

mod threads;

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use octo_sketch::{
    Adaptive, Aggregator, Config, CountMinPlan, CountSketchPlan, Error, GridPlan, Input, Plan,
    Routing, Runtime, Threshold, TopKPlan, Worker,
};

fn config(change: impl FnOnce(&mut Config)) -> Config {
    let mut config = Config::default();
    change(&mut config);
    config
}

fn count_min() -> CountMinPlan {
    CountMinPlan::new(3, 256, 7).unwrap()
}

fn equals_one_thread<const SIGNED: bool>(plan: GridPlan<SIGNED>, config: &Config) {
    let mut runtime = Runtime::start(plan, config).unwrap();
    let (reader, mut single) = (runtime.reader(), plan.parent());
    for index in 1..=6000_u64 {
        let (key, weight) = ((index * index % 701).to_le_bytes(), index % 5);
        runtime.insert(&key, weight).unwrap();
        single.insert(&key, weight);
        if index % 2500 == 0 {
            runtime.flush().unwrap();
            assert_eq!(reader.lag(), 0);
            assert!(reader.read(|parent| *parent == single).unwrap());
        } else if index % 50 == 0 {
            let lag = reader.lag();
            let live = reader.read(|parent| parent.estimate(&key)).unwrap();
            assert!(live.abs_diff(single.estimate(&key)) <= lag);
        }
    }
    assert_eq!(runtime.finish().unwrap(), single);
    assert_eq!(reader.read(|_| ()), Err(Error::Closed));
}

#[test]
fn lags_within_its_bound_and_equals_one_thread_after_a_flush() {
    for routing in [Routing::ByKey, Routing::RoundRobin] {
        for (workers, adaptive) in [(1, None), (3, None), (3, Some(Adaptive::default()))] {
            let config = config(|config| {
                (config.workers, config.routing, config.adaptive) = (workers, routing, adaptive);
                (config.batch_items, config.pin_cores) = (16, workers == 1);
            });
            equals_one_thread(count_min(), &config);
            equals_one_thread(CountSketchPlan::new(3, 256, 7).unwrap(), &config);
        }
    }
}

#[test]
fn dispatch_brings_the_lag_down_to_what_workers_hold() {
    let mut runtime = Runtime::start(count_min(), &Config::default()).unwrap();
    let reader = runtime.reader();
    (0..100).for_each(|_| runtime.insert(b"key", 1).unwrap());
    assert_eq!(reader.lag(), 100);
    runtime.dispatch().unwrap();
    while reader.lag() > 2 * 30 {
        thread::yield_now();
    }
    assert_eq!(reader.read(|parent| parent.estimate(b"key")), Ok(3 * 31));
}

#[test]
fn top_k_finds_keys_spread_too_thinly_to_promote() {
    let config = config(|config| (config.workers, config.routing) = (4, Routing::RoundRobin));
    let mut runtime = Runtime::start(TopKPlan::new(count_min(), 2).unwrap(), &config).unwrap();
    (0..40).for_each(|_| runtime.insert(b"thin", 1).unwrap());
    runtime.insert(b"second", 20).unwrap();
    runtime.insert(b"third", 15).unwrap();
    assert_eq!(runtime.finish().unwrap().top(), [(&b"thin"[..], 40), (&b"second"[..], 20)]);
}

#[test]
fn the_threshold_falls_while_the_aggregator_keeps_up() {
    let mut adaptive = Adaptive::default();
    (adaptive.interval, adaptive.min) = (Duration::ZERO, Threshold::new(4));
    let mut runtime =
        Runtime::start(count_min(), &config(|c| c.adaptive = Some(adaptive))).unwrap();
    for _ in 0..40 {
        runtime.insert(b"key", 1).unwrap();
        runtime.flush().unwrap();
    }
    assert_eq!(runtime.reader().threshold(), adaptive.min);
}

#[test]
fn a_full_queue_blocks_the_caller_and_loses_nothing() {
    let config = config(|c| (c.workers, c.batch_items, c.queue_batches) = (1, 1, 1));
    let mut runtime = Runtime::start(count_min(), &config).unwrap();
    let reader = runtime.reader();
    let (progress, inserted) = mpsc::channel();
    let produce = move || {
        for _ in 0..1000 {
            runtime.insert(b"key", 1).unwrap();
            progress.send(()).unwrap();
        }
        runtime.finish().unwrap()
    };
    // A read stalls the aggregator. It, the worker and the two queues then hold one item each.
    let (producer, beyond_capacity) = reader
        .read(|_| {
            let producer = thread::spawn(produce);
            (0..4).for_each(|_| inserted.recv().unwrap());
            while reader.lag() < 5 {
                thread::yield_now();
            }
            (producer, inserted.try_iter().count())
        })
        .unwrap();
    assert_eq!(beyond_capacity, 0);
    assert_eq!(producer.join().unwrap().estimate(b"key"), 1000);
}

#[test]
fn a_drop_without_finish_flushes_for_readers() {
    let mut runtime = Runtime::start(count_min(), &Config::default()).unwrap();
    let reader = runtime.reader();
    runtime.insert(b"key", 3).unwrap();
    drop(runtime);
    assert_eq!(reader.read(|parent| parent.estimate(b"key")), Ok(3));
}

#[test]
fn a_closed_runtime_refuses_inserts_and_keeps_its_counts() {
    let mut runtime = Runtime::start(count_min(), &Config::default()).unwrap();
    runtime.insert(b"key", 3).unwrap();
    assert_eq!((runtime.close(), runtime.close()), (Ok(()), Ok(())));
    assert_eq!(runtime.insert(b"key", 1), Err(Error::Closed));
    assert_eq!(runtime.flush(), Err(Error::Closed));
    assert_eq!(runtime.finish().unwrap().estimate(b"key"), 3);
}

#[test]
fn impossible_settings_are_named() {
    let refused = |change: fn(&mut Config)| match Runtime::start(count_min(), &config(change)) {
        Err(Error::InvalidParameter { name, .. }) => name,
        _ => "nothing",
    };
    assert_eq!(refused(|c| c.workers = 0), "workers");
    assert_eq!(refused(|c| c.batch_items = 0), "batch_items");
    assert_eq!(refused(|c| c.queue_batches = usize::MAX), "queue_batches");
    let unreachable =
        |c: &mut Config| (c.queue_batches, c.adaptive) = (1, Some(Adaptive::default()));
    assert_eq!(refused(unreachable), "target_queue");
}

#[test]
fn the_threshold_for_an_error_is_shared_by_the_workers_a_key_reaches() {
    let threshold = |routing, norm| {
        let mut config = config(|c| (c.workers, c.routing) = (4, routing));
        config.target_error(0.01, norm);
        config.threshold.get()
    };
    assert_eq!(threshold(Routing::ByKey, 8000.0), 80);
    assert_eq!(threshold(Routing::RoundRobin, 8000.0), 20);
    assert_eq!([0.0, f64::NAN, 1e9].map(|norm| threshold(Routing::ByKey, norm)), [1, 1, 127]);
}

/// A sketch that panics in one of its steps.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Faulty {
    Insert,
    Flush,
    Apply,
    Refuse,
}

impl Worker for Faulty {
    type Delta = ();

    fn count(&mut self, _: Input<'_>, _: Threshold, promote: &mut impl FnMut(())) {
        assert!(*self != Self::Insert, "broken Insert");
        promote(());
    }

    fn release(&mut self, _: &mut impl FnMut(())) {
        assert!(*self != Self::Flush, "broken Flush");
    }
}

impl Aggregator for Faulty {
    type Delta = ();

    fn apply(&mut self, (): ()) -> Result<(), Error> {
        assert!(*self != Self::Apply, "broken Apply");
        if *self == Self::Refuse { Err(Error::ForeignDelta) } else { Ok(()) }
    }
}

impl Plan for Faulty {
    type Item = u64;
    type Delta = ();
    type Worker = Self;
    type Parent = Self;

    fn prepare<'a>(&self, &hash: &'a u64, weight: u64) -> Input<'a> {
        Input::new(hash, &[], weight)
    }

    fn worker(&self, index: usize) -> Self {
        // As a worker, `Apply` is healthy.
        if index == 0 { *self } else { Self::Apply }
    }

    fn parent(&self) -> Self {
        *self
    }
}

#[test]
fn a_panic_on_any_thread_is_an_error_from_then_on() {
    let config = config(|config| {
        (config.batch_items, config.queue_batches, config.routing) = (1, 1, Routing::RoundRobin);
    });
    for fault in [Faulty::Insert, Faulty::Flush, Faulty::Apply] {
        let thread = if fault == Faulty::Apply { "octo-aggregator" } else { "octo-worker-0" };
        let check = |result: Result<(), Error>| {
            let Err(Error::ThreadFailed { thread: named, cause, .. }) = result else {
                panic!("{result:?}")
            };
            assert_eq!((&*named, cause), (thread, format!("broken {fault:?}")));
        };
        for items in [2, 500] {
            let mut runtime = Runtime::start(fault, &config).unwrap();
            let inserted = (0..items).try_for_each(|item| runtime.insert(&item, 1));
            check(inserted.and_then(|()| runtime.flush()));
            check(runtime.insert(&0, 1));
            check(runtime.reader().read(|_| ()));
            check(runtime.finish().map(drop));
        }
    }
}

#[test]
fn a_delta_that_the_parent_refuses_is_an_error_from_then_on() {
    let mut runtime = Runtime::start(Faulty::Refuse, &config(|_| {})).unwrap();
    runtime.insert(&1, 1).unwrap();
    assert_eq!(runtime.flush(), Err(Error::ForeignDelta));
    assert_eq!(runtime.reader().read(|_| ()), Err(Error::ForeignDelta));
}
