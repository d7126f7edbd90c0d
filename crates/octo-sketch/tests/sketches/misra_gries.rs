use std::collections::BTreeMap;

use octo_sketch::{MisraGries, MisraGriesPlan};
use rand::RngExt;

use crate::support::*;

fn check_guarantees(summary: &MisraGries, counters: usize, truth: &BTreeMap<&[u8], u64>) {
    let total: u64 = truth.values().sum();
    assert_eq!(summary.total(), total);
    assert!(summary.max_error() <= total / (counters as u64 + 1));
    assert!(truth.len() > counters || summary.max_error() == 0);
    let held: BTreeMap<_, _> = summary.iter().collect();
    let top = summary.top(counters / 2);
    for (key, &weight) in truth {
        let count = held.get(key).copied().unwrap_or(0);
        assert!((count..=count + summary.max_error()).contains(&weight));
        assert!(weight * (counters as u64 / 2) <= total || top.contains(&(key, count)));
    }
}

#[test]
fn guarantees_hold_through_workers_and_merges() {
    for stream in streams() {
        for summary in both_ways(&MisraGriesPlan::default(), &stream) {
            check_guarantees(&summary, 400, &exact(&stream));
            assert!(reloaded(&summary, MisraGries::default()).iter().len() <= 400);
        }
    }
}

#[test]
fn guarantees_hold_for_any_mix_of_weights_merges_and_reloads() {
    for seed in 0..300 {
        let mut rng = rng(seed);
        let (counters, keys) = (rng.random_range(1..10), rng.random_range(1..40));
        let (mut truth, mut parts) =
            (BTreeMap::new(), [(); 2].map(|()| MisraGries::new(counters).unwrap()));
        for _ in 0..200 {
            let key = &[b'k'; 40][..rng.random_range(0..keys)];
            let weight = 300 / rng.random_range(1..400);
            *truth.entry(key).or_default() += weight;
            parts[0].insert(key, weight);
            match rng.random_range(0..30) {
                0 => parts[0] = reloaded(&parts[0], MisraGries::default()),
                1 => parts = folded(parts),
                2 | 3 => parts.reverse(),
                _ => {}
            }
        }
        check_guarantees(&folded(parts)[0], counters, &truth);
    }
}

fn folded([mut first, mut second]: [MisraGries; 2]) -> [MisraGries; 2] {
    first.merge(&second).unwrap();
    second.clear();
    [first, second]
}

#[test]
fn the_encoding_is_stable_and_checked() {
    assert!(MisraGries::new(0).is_err());
    let mut summary = MisraGries::new(2).unwrap();
    assert_eq!(summary.heap_bytes(), 0);
    for (key, weight) in [(b"b", 5), (b"c", 1), (b"a", 5)] {
        summary.insert(key, weight);
    }
    assert_eq!(summary.top(2), [(&b"a"[..], 5), (b"b", 5)]);
    assert_eq!(encoded(&summary), [2, 11, 1, 2, 4, 1, b'b', 4, 1, b'a']);
    check_guards(&summary, MisraGries::default(), |summary| summary.insert(b"d", u64::MAX));
}
