//! Every pair of a state and an event.

use reaper_fsm::Event::{
    BatchAcknowledged, CycleError, KeyReaped, KeyScanned, SegmentDone, Shutdown, Tick,
};
use reaper_fsm::Outcome::Deleted;
use reaper_fsm::State::{Idle, Reaping, Scanning};
use reaper_fsm::{Event, Partition, Policy, Reaper, State};

use crate::rig::{DEAD, NOW, reaper, scan, secs, told};

fn idle() -> Reaper<u32> {
    reaper(|_| {})
}

/// It has found key 0.
fn scanning() -> Reaper<u32> {
    let mut reaper = idle();
    let _ = (reaper.handle(Tick, NOW), reaper.handle(KeyScanned(0, DEAD), NOW));
    reaper
}

/// Keys 0 and 1 are out, and 0 is reported.
fn reaping() -> Reaper<u32> {
    let mut reaper = idle();
    let _ = (scan(&mut reaper, &[DEAD; 2], NOW), reaper.handle(KeyReaped(0, Deleted), NOW));
    reaper
}

/// Key 0 is reaped, and 1 waits for a token.
fn throttled() -> Reaper<u32> {
    let mut reaper = reaper(|policy| policy.deletions_per_second = Some(1));
    let _ = (scan(&mut reaper, &[DEAD; 2], NOW), reaper.handle(KeyReaped(0, Deleted), NOW));
    assert_eq!(told(reaper.handle(BatchAcknowledged, NOW)), "wake 1s");
    reaper
}

#[track_caller]
fn ignores(mut reaper: Reaper<u32>, event: Event<u32>) {
    let before = format!("{reaper:?}");
    assert_eq!(reaper.handle(event, NOW + secs(2)), []);
    assert_eq!(format!("{reaper:?}"), before);
}

#[track_caller]
fn goes(mut reaper: Reaper<u32>, event: Event<u32>, to: State, actions: &str) -> Reaper<u32> {
    assert_eq!(told(reaper.handle(event, NOW + secs(2))), actions);
    assert_eq!(reaper.state(), to);
    reaper
}

#[track_caller]
fn is_stopped(mut reaper: Reaper<u32>) {
    assert_eq!(reaper.handle(Tick, NOW + secs(9999)), []);
}

fn failure() -> Event<u32> {
    CycleError("disk".into())
}

macro_rules! pairs {
    ($($name:ident: $check:expr;)*) => {
        $(#[test]
        fn $name() {
            $check;
        })*
    };
}

pairs! {
    idle_tick: goes(idle(), Tick, Scanning, "scan from 0");
    idle_key_scanned: ignores(idle(), KeyScanned(0, DEAD));
    idle_segment_done: ignores(idle(), SegmentDone);
    idle_key_reaped: ignores(idle(), KeyReaped(0, Deleted));
    idle_batch_acknowledged: ignores(idle(), BatchAcknowledged);
    idle_cycle_error: ignores(idle(), failure());
    idle_shutdown: is_stopped(goes(idle(), Shutdown, Idle, ""));

    scanning_tick: ignores(scanning(), Tick);
    scanning_key_scanned:
        goes(goes(scanning(), KeyScanned(7, DEAD), Scanning, ""), SegmentDone, Reaping, "delete [0, 7]");
    scanning_segment_done: goes(scanning(), SegmentDone, Reaping, "delete [0]");
    scanning_key_reaped: ignores(scanning(), KeyReaped(0, Deleted));
    scanning_batch_acknowledged: ignores(scanning(), BatchAcknowledged);
    scanning_cycle_error: goes(scanning(), failure(), Idle, "reaped 0 of 1 in 2s (disk), wake 300s");
    scanning_shutdown: is_stopped(goes(scanning(), Shutdown, Idle, "reaped 0 of 1 in 2s (shut down)"));

    reaping_tick: ignores(reaping(), Tick);
    reaping_key_scanned: ignores(reaping(), KeyScanned(7, DEAD));
    reaping_segment_done: ignores(reaping(), SegmentDone);
    reaping_key_reaped: goes(
        goes(reaping(), KeyReaped(1, Deleted), Reaping, ""),
        BatchAcknowledged, Idle, "reaped 2 of 2 in 2s, wake 300s"
    );
    reaping_batch_acknowledged: goes(reaping(), BatchAcknowledged, Idle, "reaped 1 of 2 in 2s, wake 300s");
    reaping_cycle_error: goes(reaping(), failure(), Idle, "reaped 1 of 2 in 2s (disk), wake 300s");
    reaping_shutdown: is_stopped(goes(reaping(), Shutdown, Idle, "reaped 1 of 2 in 2s (shut down)"));

    reaping_key_reaped_twice: ignores(reaping(), KeyReaped(0, Deleted));
    reaping_key_reaped_unasked: ignores(reaping(), KeyReaped(7, Deleted));
    throttled_tick: goes(throttled(), Tick, Reaping, "delete [1]");
    throttled_key_reaped: ignores(throttled(), KeyReaped(1, Deleted));
    throttled_batch_acknowledged: ignores(throttled(), BatchAcknowledged);
    throttled_shutdown: is_stopped(goes(throttled(), Shutdown, Idle, "reaped 1 of 2 in 2s (shut down)"));
}

#[test]
fn partitions_are_scanned_in_turn_before_anything_is_reaped() {
    let halves = [Partition { first: 0, last: 9 }, Partition { first: 10, last: 19 }];
    let reaper = goes(Reaper::new("b", Policy::default(), halves), Tick, Scanning, "scan from 0");
    let reaper = goes(reaper, KeyScanned(3, DEAD), Scanning, "");
    let reaper = goes(reaper, SegmentDone, Scanning, "scan from 10");
    goes(reaper, SegmentDone, Reaping, "delete [3]");
}

#[test]
fn a_cycle_fails_if_its_partitions_hold_no_token() {
    let ring = [(100, "a"), (200, "b")];
    for (partitions, cause) in [
        (Partition::of_ring(ring, &"stranger", 2), "this peer has a token"),
        (Partition::of_ring(ring, &"a", 0), "at least one replica"),
        (vec![Partition::WHOLE, Partition { first: 201, last: 100 }], "from 201 to 100"),
    ] {
        let outcome = told(Reaper::new("b", Policy::default(), partitions).handle(Tick, NOW));
        assert!(
            outcome.starts_with("reaped 0 of 0 in 0ns (") && outcome.contains(cause),
            "{outcome}"
        );
        assert!(outcome.ends_with("), wake 300s"), "{outcome}");
    }
}
