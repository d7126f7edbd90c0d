//! What tumbling windows report, and how they number their rows.

use sessionize_core::codec::{Codec, DecodeError, Decoder};
use sessionize_core::state::{MemoryStore, StateError};
use window_engine::TumblingEvent::{Add, Merge, Remove, Unmerge};
use window_engine::{Accumulator, Count, Retractable, TumblingChange, TumblingWindows};

use crate::rig::*;
use crate::spy::Spy;

/// A maximum, which cannot give events back.
#[derive(Debug, Default)]
struct Peak(u64);

impl Accumulator for Peak {
    type Input<'a> = u64;
    type Output<'a> = u64;

    fn add(&mut self, height: u64) {
        self.0 = self.0.max(height);
    }

    fn merge(&mut self, other: &Self) {
        self.add(other.0);
    }

    fn finalize(&self) -> u64 {
        self.0
    }

    fn is_empty(&self) -> bool {
        self.0 == 0
    }
}

impl Codec for Peak {
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        self.0.decode(input)
    }
}

/// A number of events and their sum, which is left over if the wrong one is taken back.
#[derive(Debug, Default)]
struct Sum(u64, u64);

impl Accumulator for Sum {
    type Input<'a> = u64;
    type Output<'a> = u64;

    fn add(&mut self, amount: u64) {
        self.merge(&Self(1, amount));
    }

    fn merge(&mut self, other: &Self) {
        *self = Self(self.0 + other.0, self.1 + other.1);
    }

    fn finalize(&self) -> u64 {
        self.1
    }

    fn is_empty(&self) -> bool {
        self.0 == 0
    }
}

impl Retractable for Sum {
    fn remove(&mut self, amount: u64) {
        self.unmerge(&Self(1, amount));
    }

    fn unmerge(&mut self, other: &Self) {
        *self = Self(self.0 - other.0, self.1 - other.1);
    }
}

impl Codec for Sum {
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
        self.1.encode(out);
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        self.0.decode(input).and_then(|()| self.1.decode(input))
    }
}

#[test]
fn what_an_emptied_window_still_held_is_not_carried_on() {
    let mut sums = Vec::new();
    let events = [Add(10), Remove(9), Add(5)].map(|event| ("a", at(0), event));
    let windows = TumblingWindows::<Sum>::new(WINDOWS, width());
    let applied = windows.apply(&MemoryStore::new(), 1, events, |change| {
        let TumblingChange::Insert(window) = change else { panic!("unexpected {change:?}") };
        sums.push(window.value.finalize());
        Ok::<(), StateError>(())
    });
    assert_eq!((applied.unwrap(), sums), (0, vec![5]));
}

on_both_stores! {
    fn an_accumulator_need_not_be_retractable(rig) {
        let mut peaks = Vec::new();
        let mut report = |change: TumblingChange<'_, Peak>| {
            let TumblingChange::Insert(window) = change else { panic!("unexpected {change:?}") };
            peaks.push(window.value.finalize());
            Ok::<(), StateError>(())
        };
        let mut batch = TumblingWindows::new(WINDOWS, width()).batch(rig.store(), 1).unwrap();
        batch.add(b"a", at(5), 7, &mut report).unwrap();
        batch.push(b"a", at(1), &Peak(9), &mut report).unwrap();
        batch.add(b"a", at(10), 2, &mut report).unwrap();
        batch.finish(&mut report).unwrap();
        rig.commit_and_restart();
        assert_eq!(peaks, [9, 2]);
    }

    fn partial_accumulators_are_as_good_as_events(rig) {
        let events = [("a", 1, ADD), ("a", 2, Merge(Count(4))), ("a", 3, Unmerge(Count(2)))];
        assert_eq!(rig.apply(events), ["insert a@0 #0 3"]);

        let mut log = Vec::new();
        let mut report = log_to(&mut log);
        let mut batch = windows().batch(rig.store(), 2).unwrap();
        for (time, count) in [(9, 1), (0, 2), (10, 5), (25, 1), (20, 1), (30, 0)] {
            batch.push_encoded(b"a", at(time), &[count], &mut report).unwrap();
        }
        batch.finish(&mut report).unwrap();
        drop(report);
        rig.commit_and_restart();
        assert_eq!(log, ["update a@0 #0 3 -> 6", "insert a@10 #1 5", "insert a@20 #2 2"]);
    }

    fn a_window_keeps_its_row_from_insert_to_remove(rig) {
        let events = [("a", 10, ADD), ("a", 9, ADD), ("a", 19, ADD)];
        assert_eq!(rig.apply(events), ["insert a@0 #0 1", "insert a@10 #1 2"]);
        assert_eq!(rig.apply([("a", 11, ADD), ("a", 12, ADD)]), ["update a@10 #1 2 -> 4"]);
        assert_eq!(rig.apply([("a", 11, REMOVE)]), ["update a@10 #1 4 -> 3"]);
        assert_eq!(rig.apply([("a", 11, Unmerge(Count(3)))]), ["remove a@10 #1 3"]);
    }

    fn changes_come_in_one_order_whatever_the_arrival_order(rig) {
        let events = || [("b", 20, ADD), ("a", 0, ADD), ("c", -5, ADD), ("b", 3, ADD)];
        assert_eq!(rig.apply(events()), Rig::in_memory().apply(events().into_iter().rev()));
    }

    fn a_window_that_publishes_nothing_takes_no_row(rig) {
        assert!(rig.apply([("a", 0, ADD), ("a", 0, REMOVE), ("a", 10, Merge(Count(0)))]).is_empty());
        assert!(rig.records(WINDOWS).is_empty());
        assert_eq!(rig.apply([("a", 20, ADD)]), ["insert a@20 #0 1"]);
    }

    fn an_emptied_window_is_removed_and_releases_its_row(rig) {
        rig.apply([("a", 0, Merge(Count(2)))]);
        assert_eq!(rig.apply([("a", 0, REMOVE), ("a", 0, REMOVE)]), ["remove a@0 #0 2"]);
        assert_eq!(rig.records(WINDOWS).len(), 1, "only the next row number is left");
        assert_eq!(rig.apply([("a", 0, ADD)]), ["insert a@0 #1 1"]);
    }

    fn a_retraction_on_an_empty_window_is_dropped_and_counted(rig) {
        let events = [("a", 0, REMOVE), ("a", 0, ADD), ("a", 10, Unmerge(Count(5)))];
        assert_eq!(rig.apply(events), ["insert a@0 #0 1"]);
        assert_eq!(rig.dropped, 2);
        assert_eq!(rig.apply([("a", 0, REMOVE), ("a", 0, REMOVE)]), ["remove a@0 #0 1"]);
        assert_eq!(rig.dropped, 1);
    }

    fn a_reclaimed_window_is_updated_and_never_inserted_again(rig) {
        rig.apply([("a", 0, Merge(Count(5)))]);
        rig.reclaim("a", 7);
        assert!(rig.apply([("a", 0, REMOVE)]).is_empty());
        assert_eq!(rig.dropped, 1);
        assert_eq!(rig.apply([("a", 0, ADD)]), ["update a@0 #0 ? -> 1"]);
    }

    fn freeing_says_what_went_and_an_update_writes_one_record(rig) {
        rig.apply([("a", 0, ADD), ("a", 10, ADD), ("a", 20, ADD)]);
        let spy = Spy::on(rig.store());
        let update = [("a", at(0), Merge(Count(200)))];
        windows().apply(&spy, 2, update, |_| Ok::<(), StateError>(())).unwrap();
        assert_eq!(spy.writes(), 1);
        rig.commit_and_restart();

        for expected in [(2, 3, 2, 2), (0, 0, 0, 0)] {
            let spy = Spy::on(rig.store());
            let freed = windows().reclaim(&spy, [15, 0, 10, 99].map(|time| ("a", at(time)))).unwrap();
            assert_eq!((freed.windows, freed.bytes, freed.last_revision, spy.writes()), expected);
            rig.commit_and_restart();
        }
        let freed = windows().forget(rig.store(), [("a", at(0)), ("a", at(20))]).unwrap();
        assert_eq!((freed.windows, freed.bytes, freed.last_revision), (1, 1, 1));
    }

    fn a_forgotten_window_leaves_no_record(rig) {
        rig.apply([("a", 0, ADD)]);
        rig.forget("a", 7);
        assert_eq!(rig.records(WINDOWS).len(), 1, "only the next row number is left");
        assert_eq!(rig.apply([("a", 0, ADD)]), ["insert a@0 #1 1"]);
    }

    fn groups_that_share_a_window_stay_apart(rig) {
        assert_eq!(rig.apply([("a", 0, ADD)]), ["insert a@0 #0 1"]);
        assert_eq!(rig.apply([("ab", 0, ADD)]), ["insert ab@0 #1 1"]);
        assert_eq!(rig.apply([("", 0, ADD), ("b", 0, REMOVE)]), ["insert @0 #2 1"]);
        assert_eq!(rig.apply([("a", 0, REMOVE)]), ["remove a@0 #0 1"]);
        assert_eq!(rig.apply([("ab", 0, ADD)]), ["update ab@0 #1 1 -> 2"]);
    }

    fn changes_since_reports_what_later_batches_changed(rig) {
        rig.apply([("a", 0, ADD), ("a", 10, ADD)]);
        rig.apply([("a", 0, ADD), ("a", 0, REMOVE), ("a", 10, ADD)]);
        assert_eq!(rig.changes_since(0), ["update a@0 #0 ? -> 1", "update a@10 #1 ? -> 2"]);
        assert_eq!(rig.changes_since(1), ["update a@10 #1 ? -> 2"]);
        assert!(rig.changes_since(2).is_empty());
    }

    fn a_reader_finds_the_committed_window_that_holds_a_time(rig) {
        rig.apply([("a", 0, ADD), ("a", 20, Merge(Count(3))), ("a", 30, ADD)]);
        rig.reclaim("a", 30);
        let mut reader = windows().reader(rig.store()).unwrap();
        let found = [9, 0, 10, 25, 30, 40].map(|time| reader.get(b"a", at(time)).unwrap().copied());
        assert_eq!(found, [Some(1), Some(1), None, Some(3), None, None].map(|n| n.map(Count)));
    }

    fn bad_input_is_refused_and_leaves_nothing(rig) {
        let mut log = Vec::new();
        let mut push = |time, encoded: &[u8]| {
            let (mut batch, mut report) = (windows().batch(rig.store(), 1)?, log_to(&mut log));
            batch.add(b"a", at(10), (), &mut report)?;
            batch.push_encoded(b"a", at(time), encoded, &mut report)
        };
        assert!(matches!(push(9, &[1]), Err(StateError::OutOfOrder)));
        assert!(matches!(push(20, &[0x80]), Err(StateError::Decode(_))));
        rig.commit_and_restart();
        assert!(rig.records(WINDOWS).is_empty());
    }
}
