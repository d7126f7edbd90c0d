//! A parent takes the deltas of its own plan, and of no other.

use octo_sketch::{
    Aggregator, CocoPlan, CountMinPlan, CountSketchPlan, DdSketchPlan, ElasticPlan, Error,
    HyperLogLogPlan, MisraGriesPlan, Plan, Threshold, TopKPlan, UnivMonPlan, Worker,
};
use sessionize_core::codec::Codec;

use crate::support::{encoded, reloaded};

/// Counts one item at the lowest and at the highest threshold, and flushes.
fn feed<P: Plan>(
    plan: &P,
    item: &P::Item,
    parent: &mut impl Aggregator<Delta = P::Delta>,
) -> Result<(), Error> {
    let (mut worker, apply) = (plan.worker(0), &mut |delta| parent.apply(delta));
    let outcomes = [Threshold::MIN, Threshold::MAX]
        .map(|threshold| worker.insert(plan.prepare(item, 1), threshold, apply));
    worker.flush(apply).and(outcomes.into_iter().collect())
}

fn check_plans<P: Plan<Parent: Codec>>(
    item: &P::Item,
    plans: impl IntoIterator<Item = Result<P, Error>>,
) {
    let plans = Vec::from_iter(plans.into_iter().map(Result::unwrap));
    for (ours, plan) in plans.iter().enumerate() {
        for (theirs, other) in plans.iter().enumerate() {
            // A decoded parent belongs to the stored plan, whichever plan built it.
            let mut parent = reloaded(&plan.parent(), other.parent());
            let outcome = feed(other, item, &mut parent);
            assert_eq!(outcome.err(), (ours != theirs).then_some(Error::ForeignDelta));
            assert_eq!(encoded(&parent) == encoded(&plan.parent()), ours != theirs);
        }
    }
}

#[test]
fn a_parent_refuses_the_deltas_of_a_plan_that_differs_in_any_setting() {
    let (key, sizes) = (&b"key"[..], [(2, 8, 1), (3, 8, 1), (2, 9, 1), (2, 8, 2), (8, 2, 1)]);
    check_plans(key, sizes.map(|(rows, width, seed)| CountMinPlan::new(rows, width, seed)));
    check_plans(key, sizes.map(|(rows, width, seed)| CountSketchPlan::new(rows, width, seed)));
    check_plans(key, sizes.map(|(rows, width, seed)| CocoPlan::new(rows, width, seed)));
    check_plans(key, sizes.map(|(buckets, cells, seed)| ElasticPlan::new(buckets, cells, seed)));
    check_plans(
        key,
        sizes.map(|(k, width, seed)| TopKPlan::new(CountMinPlan::new(2, width, seed)?, k)),
    );
    check_plans(key, sizes.map(|(levels, k, seed)| UnivMonPlan::new(levels, 2, 8, k, seed)));
    check_plans(key, [4, 5].map(HyperLogLogPlan::new));
    check_plans(key, [4, 5].map(MisraGriesPlan::new));
    check_plans(&1.5, [0.01, 0.1].map(DdSketchPlan::new));
}

#[test]
fn a_parent_refuses_another_kind_of_sketch_with_the_same_type_of_delta() -> Result<(), Error> {
    let count_min =
        feed(&CountSketchPlan::new(2, 8, 1)?, b"key", &mut CountMinPlan::new(2, 8, 1)?.parent());
    let summary = feed(&CocoPlan::new(2, 8, 1)?, b"key", &mut MisraGriesPlan::new(8)?.parent());
    assert_eq!([count_min, summary], [Err(Error::ForeignDelta), Err(Error::ForeignDelta)]);
    Ok(())
}
