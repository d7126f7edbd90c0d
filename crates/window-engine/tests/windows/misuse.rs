//! Calls that would lose or hide data are refused, and their harmless neighbours are not.

use std::thread;
use std::time::Duration;

use sessionize_core::key;
use sessionize_core::state::{StateError, StateStore, StateWriter};
use sessionize_core::time::{Gap, Span, Width};
use window_engine::{Count, SessionChange, SessionWindows, TumblingWindows};

use crate::rig::*;

type Outcome = Result<(), StateError>;

fn clicks(store: &impl StateStore, revision: u64, groups: &[impl AsRef<str>]) -> Outcome {
    sessions().apply(store, revision, groups.iter().map(|group| click(group.as_ref(), 0)), ignore)
}

fn hit(store: &impl StateStore, revision: u64, group: &str) -> Outcome {
    windows().apply(store, revision, [(group, at(0), ADD)], |_| Ok(())).map(drop)
}

/// How many clicks the committed sessions hold that changed after `revision`.
fn clicks_since(store: &impl StateStore, revision: u64) -> u64 {
    let mut count = 0;
    let replayed: Outcome = sessions().changes_since(store, revision, 0..=u64::MAX, |change| {
        if let SessionChange::Add(session) = change {
            count += session.value.0;
        }
        Ok(())
    });
    replayed.unwrap();
    count
}

/// Makes the call that `name` stands for, on one group.
fn call(store: &impl StateStore, name: &str, group: &str) -> Outcome {
    let bytes = group.as_bytes();
    match name {
        "click" => clicks(store, 9, &[group]),
        "free" => sessions().free_sealed(store, [group], at(99), |_, _| Ok(())).map(drop),
        "hit" => hit(store, 9, group),
        "reclaim" => windows().reclaim(store, [(group, at(0))]).map(drop),
        "forget" => windows().forget(store, [(group, at(0))]).map(drop),
        "expire" => expiry().expire(store, at(10), 9).map(drop),
        "sweep" => marks().sweep(store, at(11), 9).map(drop),
        "raise" | "raise in vain" => {
            let mut batch = marks().batch(store)?;
            batch.raise(bytes, at(if name == "raise" { 20 } else { 5 }))?;
            batch.finish()
        }
        _ => {
            let mut batch = expiry().batch(store)?;
            match name {
                "set" => batch.set(bytes, None, at(50)),
                "clear" => batch.clear(bytes, None),
                "bring forward in vain" => batch.bring_forward(bytes, None, at(30)),
                _ => panic!("no call is named {name}"),
            }?;
            batch.finish()
        }
    }
}

/// Tries each pair of calls on the group `a`, then with the second on `b`, and rolls back.
fn check_pairs(
    rig: &mut Rig<impl Backend>,
    names: &[&str],
    conflicts: fn(&str, &str, &str) -> bool,
) {
    for first in names {
        for second in names {
            for group in ["a", "b"] {
                call(rig.store(), first, "a").unwrap();
                let is_refused = match call(rig.store(), second, group) {
                    Err(StateError::Conflict(_)) => true,
                    other => other.map(|()| false).unwrap(),
                };
                assert_eq!(
                    is_refused,
                    conflicts(first, second, group),
                    "{first}, {second} {group}"
                );
                rig.rollback();
            }
        }
    }
}

fn many_groups() -> Vec<String> {
    Vec::from_iter((0..6000).map(|number| number.to_string()))
}

fn stream(store: &impl StateStore, revision: u64, groups: &[String]) -> Outcome {
    let mut batch = sessions().batch(store, revision)?;
    for group in groups {
        batch.push(group.as_bytes(), Span::at(at(0)), Count(1), &mut ignore)?;
    }
    batch.finish(&mut ignore)
}

on_both_stores! {
    fn session_calls_conflict_over_a_group(rig) {
        rig.click([("a", 0), ("b", 0)]);
        check_pairs(&mut rig, &["click", "free"], |_, _, group| group == "a");
    }

    fn tumbling_calls_conflict_over_a_window_and_batches_over_row_numbers(rig) {
        rig.apply([("a", 0, ADD)]);
        check_pairs(&mut rig, &["hit", "reclaim", "forget"], |first, second, group| {
            group == "a" || [first, second] == ["hit"; 2]
        });
    }

    fn deadlines_conflict_unless_an_expired_one_is_overwritten(rig) {
        rig.schedule(&[("a", None, Some(10)), ("b", None, Some(20))]);
        let names = ["set", "clear", "bring forward in vain", "expire"];
        check_pairs(&mut rig, &names, |first, second, group| match (first, second) {
            ("expire", "set" | "clear") => false,
            _ => group == "a" || second == "expire",
        });
    }

    fn marks_conflict_unless_a_swept_one_is_overwritten(rig) {
        rig.raise("a", &[10]);
        rig.raise("b", &[15]);
        check_pairs(&mut rig, &["raise", "raise in vain", "sweep"], |first, second, group| {
            (first, second) != ("sweep", "raise") && (group == "a" || second == "sweep")
        });
    }

    fn a_refused_call_stages_and_claims_nothing(rig) {
        clicks(rig.store(), 1, &["a"]).unwrap();
        assert!(matches!(clicks(rig.store(), 5, &["a", "b"]), Err(StateError::Conflict(WINDOWS))));
        clicks(rig.store(), 1, &["b"]).unwrap();
        rig.commit();
        clicks(rig.store(), 2, &["a", "b"]).unwrap();
        rig.commit();
        assert_eq!(clicks_since(rig.store(), 0), 4);
    }

    fn applies_with_interleaved_groups_share_a_commit(rig) {
        for groups in many_groups().chunks(2000) {
            clicks(rig.store(), 1, groups).unwrap();
        }
        rig.commit();
        assert_eq!(clicks_since(rig.store(), 0), 6000);
    }

    fn threads_share_a_commit_by_ranges_of_groups(rig) {
        let mut groups = many_groups();
        groups.sort_by_key(|group| key::group_hash(group.as_bytes()));
        for revision in [1, 2] {
            let store = rig.store();
            thread::scope(|scope| {
                for range in groups.chunks(1500) {
                    scope.spawn(move || stream(store, revision, range).unwrap());
                }
            });
            for again in [0..1, 1400..1401, 5999..6000, 0..6000] {
                assert!(matches!(stream(store, revision, &groups[again]), Err(StateError::Conflict(_))));
            }
            rig.commit();
        }
        assert_eq!(clicks_since(rig.store(), 1), 12_000);
    }

    fn a_revision_must_rise_and_may_skip(rig) {
        assert!(matches!(hit(rig.store(), 0, "a"), Err(StateError::StaleRevision { .. })));
        for (revision, groups) in [(5, &["a"][..]), (7, &[]), (6, &["b"])] {
            clicks(rig.store(), revision, groups).unwrap();
        }
        rig.commit_and_restart();
        for revision in [1, 7] {
            let refused = clicks(rig.store(), revision, &["c"]).unwrap_err();
            assert!(matches!(refused, StateError::StaleRevision { last: 7, given, .. } if given == revision));
        }
        clicks(rig.store(), 9, &["c"]).unwrap();
        rig.rollback();
        clicks(rig.store(), 8, &["c"]).unwrap();
    }

    fn sessions_refuse_another_gap(rig) {
        let other = SessionWindows::<Count>::new(WINDOWS, Gap::new(Duration::from_secs(60)));
        clicks(rig.store(), 1, &["a"]).unwrap();
        let uncommitted = other.apply(rig.store(), 1, [click("b", 0)], ignore);
        rig.commit_and_restart();
        for refused in [
            uncommitted,
            other.batch(rig.store(), 2).map(drop),
            other.changes_since(rig.store(), 0, 0..=u64::MAX, ignore),
            other.free_sealed(rig.store(), ["a"], at(0), |_, _| Ok(())).map(drop),
        ] {
            let message = refused.unwrap_err().to_string();
            let expected = "space 0 holds sessions with a gap of 5µs, not sessions with a gap of 60s;";
            assert!(message.starts_with(expected), "{message}");
        }
    }

    fn tumbling_windows_refuse_another_width_and_sessions(rig) {
        rig.apply([("a", 0, ADD)]);
        let other = TumblingWindows::<Count>::new(WINDOWS, Width::new(Duration::from_secs(1)).unwrap());
        for refused in [
            other.batch(rig.store(), 2).map(drop),
            other.reader(rig.store()).map(drop),
            other.changes_since(rig.store(), 0, |_| Ok(())),
            other.reclaim(rig.store(), [("a", at(0))]).map(drop),
            other.forget(rig.store(), [("a", at(0))]).map(drop),
            clicks(rig.store(), 2, &["a"]),
        ] {
            assert!(matches!(refused, Err(StateError::Mismatch { .. })), "{refused:?}");
        }
    }

    fn a_space_without_a_header_takes_that_of_its_next_batch(rig) {
        rig.click([("a", 0)]);
        let mut writer = rig.store().writer(WINDOWS);
        writer.delete(&[]).unwrap();
        writer.finish().unwrap();
        rig.commit_and_restart();
        assert_eq!((rig.header(), clicks_since(rig.store(), 0)), (None, 1));
        rig.click([("a", 1)]);
        assert_eq!((rig.header(), clicks_since(rig.store(), 1)), (Some(vec![0, GAP as u8, 2]), 2));
    }
}
