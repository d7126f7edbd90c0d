//! Stored sketches must stay readable: a change to a hash, a layout or a cell's place fails here.
//! The three smallest encodings are also spelt out beside their sketches' tests.

use octo_sketch::{
    CocoPlan, CountMinPlan, CountSketchPlan, DdSketchPlan, ElasticPlan, HyperLogLogPlan,
    MisraGriesPlan, Plan, TopKPlan, UnivMonPlan, hash_key,
};
use sessionize_core::codec::Codec;

use crate::support::*;

fn digest(plan: impl Plan<Item = [u8], Parent: Codec>) -> u64 {
    let keys = Vec::from_iter(
        (0..600_u32).map(|n| format!("/{}", n * n % 101 % (n / 9 + 1)).into_bytes()),
    );
    hash_key(0, &encoded(&through_workers(&plan, &keys)))
}

#[test]
fn hashes_seeds_and_layouts_are_pinned() {
    let values = Vec::from_iter((-50..500).map(|n| f64::from(n * n * n) / 7.0));
    let signed = CountSketchPlan::new(3, 64, 7).unwrap();
    let found = [
        hash_key(7, b"/checkout"),
        digest(CountMinPlan::new(3, 64, 7).unwrap()),
        digest(signed),
        digest(TopKPlan::new(signed, 4).unwrap()),
        digest(UnivMonPlan::new(4, 3, 64, 4, 7).unwrap()),
        digest(CocoPlan::new(2, 8, 7).unwrap()),
        digest(ElasticPlan::new(2, 16, 7).unwrap()),
        digest(HyperLogLogPlan::default()),
        digest(HyperLogLogPlan::new(6).unwrap()),
        digest(MisraGriesPlan::new(8).unwrap()),
        hash_key(0, &encoded(&through_workers(&DdSketchPlan::default(), &values))),
    ];
    let pinned = [
        0x912b0d85be26371e,
        0x92a4afbc70b47421,
        0xf3128d0f7ca3e392,
        0x5c7431511041f4cc,
        0x6800a869a47e2b6d,
        0x3bc6ec473a822904,
        0x63389335c2eb4881,
        0x20dbb6795df7b7df,
        0xd47aabbd92937651,
        0x51f22f05bab55f1f,
        0xe5603226e1abc608,
    ];
    assert_eq!(found, pinned, "{found:#018x?}");
}
