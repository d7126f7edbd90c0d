use octo_sketch::{ElasticPlan, Plan};

use crate::support::*;

#[test]
fn estimates_are_close_and_never_under() {
    for stream in streams() {
        let truth = exact(&stream);
        for sketch in both_ways(&ElasticPlan::new(32, 16_384, 7).unwrap(), &stream) {
            let top = sketch.top(20);
            let mut excess = 0;
            for (key, &weight) in &truth {
                let estimate = sketch.estimate(key);
                assert!(estimate >= weight);
                excess += estimate - weight;
                if weight > 300 {
                    assert!(top.contains(&(key, estimate)));
                    assert_near(estimate as f64, weight as f64, 0.05);
                }
            }
            // A cell holds under two of the 30,000 on average.
            assert!(excess < 2 * truth.len() as u64, "{excess}");
        }
    }
}

#[test]
fn geometry_and_bytes_are_checked() {
    let sketch = through_workers(&ElasticPlan::new(1, 8, 7).unwrap(), &streams()[0][..50]);
    let other = ElasticPlan::new(1, 9, 7).unwrap().parent();
    check_guards(&sketch, other, |sketch| sketch.insert(b"", u64::MAX));
    assert!(ElasticPlan::new(1, 0, 7).is_err());
}
