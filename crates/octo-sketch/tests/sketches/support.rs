//! Seeded streams, and the steps that every sketch is put through.

use std::borrow::Borrow;
use std::collections::BTreeMap;

use octo_sketch::{Aggregator, Error, Merge, Plan, Threshold, Worker};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::{Distribution, Zipf};
use sessionize_core::codec::{Codec, Decoder};

pub(crate) fn rng(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

/// A skewed and a uniform stream of 30,000 keys like `3/1243`: a group, then a number.
pub(crate) fn streams() -> [Vec<Vec<u8>>; 2] {
    [1.1, 0.0].map(|skew| {
        let numbers = Zipf::new(5_000.0_f64, skew).unwrap().sample_iter(rng(1)).take(30_000);
        numbers.map(|number| format!("{}/{number}", number % 10.0).into_bytes()).collect()
    })
}

pub(crate) fn exact(stream: &[Vec<u8>]) -> BTreeMap<&[u8], u64> {
    let mut counts = BTreeMap::new();
    stream.iter().for_each(|key| *counts.entry(&key[..]).or_default() += 1);
    counts
}

/// Deals the items to three workers in turn, with a flush in the middle and one at the end.
pub(crate) fn through_workers<P: Plan>(plan: &P, items: &[impl Borrow<P::Item>]) -> P::Parent {
    let mut parent = plan.parent();
    let mut promote = |delta| parent.apply(delta).unwrap();
    let mut workers = [0, 1, 2].map(|index| plan.worker(index));
    for half in items.chunks(items.len().div_ceil(2)) {
        for (at, item) in half.iter().enumerate() {
            let input = plan.prepare(item.borrow(), 1);
            workers[at % 3].insert(input, Threshold::default(), &mut promote);
        }
        // The second round lets top-k parents judge candidates by complete counters.
        for at in [0, 1, 2, 0, 1, 2] {
            workers[at].flush(&mut promote);
        }
    }
    parent
}

/// The sketch of a stream as workers build it, and as merged from two stored halves.
pub(crate) fn both_ways<P>(plan: &P, items: &[impl Borrow<P::Item>]) -> [P::Parent; 2]
where
    P: Plan<Parent: Codec + Merge>,
{
    let (first, second) = items.split_at(items.len() / 2);
    let [mut merged, rest] =
        [first, second].map(|half| reloaded(&through_workers(plan, half), plan.parent()));
    merged.merge(&rest).unwrap();
    [through_workers(plan, items), merged]
}

pub(crate) fn encoded(sketch: &impl Codec) -> Vec<u8> {
    let mut bytes = Vec::new();
    sketch.encode(&mut bytes);
    bytes
}

pub(crate) fn reloaded<S: Codec>(sketch: &S, mut into: S) -> S {
    let bytes = encoded(sketch);
    let mut input = Decoder::new(&bytes);
    into.decode(&mut input).unwrap();
    assert!(input.rest().is_empty());
    assert_eq!(encoded(&into), bytes);
    into
}

/// `other` has another geometry: it refuses a merge, and takes the geometry on by decoding.
/// Cut bytes are refused, and whatever damaged bytes decode to survives `exercise`.
pub(crate) fn check_guards<S: Codec + Merge>(sketch: &S, mut other: S, exercise: impl Fn(&mut S)) {
    assert!(matches!(other.merge(sketch), Err(Error::GeometryMismatch { .. })));
    let mut target = reloaded(sketch, other);
    let bytes = encoded(sketch);
    for at in 0..bytes.len() {
        assert!(target.decode(&mut Decoder::new(&bytes[..at])).is_err());
        for byte in [0, 1, 0x7f, 0xff] {
            let mut damaged = bytes.clone();
            damaged[at] = byte;
            let _ = target.decode(&mut Decoder::new(&damaged));
            exercise(&mut target);
        }
    }
}

#[track_caller]
pub(crate) fn assert_near(estimate: f64, truth: f64, share: f64) {
    assert!((estimate - truth).abs() <= share * truth.abs(), "{estimate} for {truth}");
}
