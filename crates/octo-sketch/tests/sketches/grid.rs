//! Count-Min and Count sketch, with and without top-k, against exact counts.

use octo_sketch::{
    Aggregator, CountMinPlan, CountSketchPlan, Error, GridPlan, Merge, Plan, Threshold, TopKPlan,
    Worker, hash_key,
};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand_distr::{Distribution, Zipf};
use sessionize_core::codec::{Codec, Decoder};

const KEYS: usize = 2000;
const SKEWED: f64 = 1.1;
const UNIFORM: f64 = 0.0;

fn key(id: usize) -> [u8; 8] {
    (id as u64).to_le_bytes()
}

/// Weighted keys, and the exact weight of each key.
fn weighted_ids(skew: f64) -> (Vec<(usize, u64)>, Vec<i64>) {
    let ranks = Zipf::new(KEYS as f64, skew).unwrap().sample_iter(StdRng::seed_from_u64(5));
    let items =
        Vec::from_iter(ranks.zip(0..30_000).map(|(rank, at)| (rank as usize - 1, 1 + at % 3)));
    let mut exact = vec![0; KEYS];
    items.iter().for_each(|&(id, weight)| exact[id] += weight as i64);
    (items, exact)
}

/// Deals `items` to three workers, under a threshold that keeps changing.
fn with_changing_threshold<P: Plan<Item = [u8]>>(plan: &P, items: &[(usize, u64)]) -> P::Parent {
    let (mut parent, mut workers) = (plan.parent(), [0, 1, 2].map(|index| plan.worker(index)));
    let apply = &mut |delta| parent.apply(delta).unwrap();
    for (at, &(id, weight)) in items.iter().enumerate() {
        let threshold = Threshold::new(127 - (at / 100 % 127) as u8);
        workers[at % 3].insert(plan.prepare(&key(id), weight), threshold, apply);
    }
    (0..6).for_each(|turn| workers[turn % 3].flush(apply));
    parent
}

fn errors<const SIGNED: bool>(plan: GridPlan<SIGNED>, skew: f64) -> (Vec<i64>, Vec<i64>) {
    let (items, exact) = weighted_ids(skew);
    let (parent, mut single) = (with_changing_threshold(&plan, &items), plan.parent());
    items.iter().for_each(|&(id, weight)| single.insert(&key(id), weight));
    assert!(parent == single, "a flush lost something");
    ((0..KEYS).map(|id| parent.estimate(&key(id)) - exact[id]).collect(), exact)
}

#[test]
fn count_min_is_never_low_and_seldom_beyond_its_bound() {
    for skew in [SKEWED, UNIFORM] {
        let (errors, exact) = errors(CountMinPlan::for_error(0.002, 0.05, 1).unwrap(), skew);
        let bound = exact.iter().sum::<i64>() / 500;
        assert!(errors.iter().all(|&error| error >= 0));
        assert!(errors.iter().filter(|&&error| error > bound).count() < KEYS / 20);
    }
}

#[test]
fn count_sketch_is_unbiased_and_seldom_beyond_its_bound() {
    for skew in [SKEWED, UNIFORM] {
        let (errors, exact) = errors(CountSketchPlan::for_error(0.1, 0.05, 1).unwrap(), skew);
        let bound = exact.iter().map(|count| count * count).sum::<i64>().isqrt() / 10;
        assert!(errors.iter().filter(|error| error.abs() > bound).count() < KEYS / 20);
        assert!(errors.iter().sum::<i64>().abs() < 2 * KEYS as i64);
    }
}

fn finds_the_heaviest<const SIGNED: bool>(skew: f64) {
    let (items, exact) = weighted_ids(skew);
    let plan = TopKPlan::new(GridPlan::<SIGNED>::new(9, 1 << 15, 3).unwrap(), 10).unwrap();
    let mut ranked = exact.clone();
    ranked.sort_unstable_by(|a, b| b.cmp(a));
    let mut single = plan.parent();
    items.iter().for_each(|&(id, weight)| single.insert(&key(id), weight));
    // No key of a uniform stream stands out enough for a worker to be sure to name it.
    let least = if skew == SKEWED { ranked[9] } else { 1 };
    for (parent, least) in [(single, ranked[9]), (with_changing_threshold(&plan, &items), least)] {
        assert_eq!(parent.top().len(), 10);
        for (found, estimate) in parent.top() {
            let count = exact[u64::from_le_bytes(found.try_into().unwrap()) as usize];
            assert!(count >= least && count == estimate, "{count} estimated as {estimate}");
        }
    }
}

#[test]
fn top_k_finds_the_heaviest_keys() {
    for skew in [SKEWED, UNIFORM] {
        finds_the_heaviest::<false>(skew);
        finds_the_heaviest::<true>(skew);
    }
}

#[test]
fn merged_halves_equal_the_whole_and_survive_encoding() {
    let (items, _) = weighted_ids(SKEWED);
    let plan = TopKPlan::new(CountSketchPlan::new(3, 256, 9).unwrap(), 5).unwrap();
    let (left, right) = items.split_at(11_000);
    let mut merged = with_changing_threshold(&plan, left);
    merged.merge(&with_changing_threshold(&plan, right)).unwrap();
    let mut bytes = Vec::new();
    merged.encode(&mut bytes);

    let mut decoded = TopKPlan::new(CountSketchPlan::new(1, 1, 0).unwrap(), 1).unwrap().parent();
    for length in 0..bytes.len() {
        assert!(decoded.decode(&mut Decoder::new(&bytes[..length])).is_err());
    }
    decoded.decode(&mut Decoder::new(&bytes)).unwrap();
    let whole = with_changing_threshold(&plan, &items);
    assert_eq!((decoded.top(), decoded.grid()), (whole.top(), whole.grid()));

    let mut unsigned = TopKPlan::new(CountMinPlan::new(3, 256, 9).unwrap(), 5).unwrap().parent();
    assert!(unsigned.decode(&mut Decoder::new(&bytes)).is_err());
}

#[test]
fn other_or_impossible_geometries_are_errors() {
    let mut ours = CountMinPlan::new(3, 64, 1).unwrap().parent();
    for (rows, width, seed) in [(2, 64, 1), (3, 65, 1), (3, 64, 2)] {
        let theirs = CountMinPlan::new(rows, width, seed).unwrap().parent();
        assert!(matches!(ours.merge(&theirs), Err(Error::GeometryMismatch { .. })));
    }
    let [mut two, three] =
        [2, 3].map(|k| TopKPlan::new(CountMinPlan::new(3, 64, 1).unwrap(), k).unwrap().parent());
    assert!(matches!(two.merge(&three), Err(Error::GeometryMismatch { .. })));
    for (rows, width) in [(0, 1), (33, 1), (1, 0), (2, usize::MAX)] {
        assert!(CountMinPlan::new(rows, width, 0).is_err());
    }
    assert!(CountSketchPlan::for_error(f64::NAN, 0.1, 0).is_err());
}

#[test]
fn huge_weights_saturate() {
    let parent =
        with_changing_threshold(&CountSketchPlan::new(4, 8, 0).unwrap(), &[(1, u64::MAX); 5]);
    assert_eq!(parent.estimate(&key(1)), i64::MAX);
}

#[test]
fn keys_are_hashed_by_seeded_xxh3() {
    assert_eq!(hash_key(0, b""), 0x2d06_8005_38d3_94c2);
    assert_ne!(hash_key(1, b""), hash_key(0, b""));
}
