//! The stored bytes, spelt out from the tables in the source's module docs. They may never change.

use crate::rig::*;

/// An instant below 256 in a key, and in a value.
fn instant(micros: u8) -> ([u8; 8], [u8; 8]) {
    ([0x80, 0, 0, 0, 0, 0, 0, micros], [micros, 0, 0, 0, 0, 0, 0, 0])
}

fn record(key: &[&[u8]], value: &[&[u8]]) -> (Vec<u8>, Vec<u8>) {
    (key.concat(), value.concat())
}

#[test]
fn sessions_are_pages_and_a_head() {
    let (mut rig, group) = (Rig::in_memory(), group_key("a"));
    rig.click([("a", 7), ("a", 9)]);
    let span = [&instant(7).1[..], &[2]].concat();
    // First index and summary: length, sessions, most sessions, span, active time and revision.
    let head = record(&[&group, &[1]], &[&[0, 13, 1, 1], &span, &[2, 1], &span, &[1, 1, 2]]);
    assert_eq!(rig.records(WINDOWS), [head]);
    assert_eq!(rig.header().unwrap(), [0, GAP as u8, 1]);

    rig.click((10..266).map(|n| ("a", n * 10)));
    let [page, head] = &rig.records(WINDOWS)[..] else { panic!() };
    let start = record(&[&group, &[0], &instant(7).0], &[&[0], &2640_i64.to_le_bytes(), &span]);
    assert_eq!((&page.0, &page.1[..start.1.len()]), (&start.0, &start.1[..]));
    assert_eq!(head.1[..2], [0x80, 2]);
}

#[test]
fn tumbling_windows_are_followed_by_the_next_row() {
    let (mut rig, group) = (Rig::in_memory(), group_key("a"));
    rig.apply([("a", 3, ADD), ("a", 13, ADD)]);
    rig.apply([("a", 13, ADD), ("a", 13, ADD)]);
    rig.reclaim("a", 0);
    let reclaimed = record(&[&[0], &group, &instant(0).0], &[&[0]]);
    let kept = record(&[&[0], &group, &instant(10).0], &[&[1, 2, 3]]);
    assert_eq!(rig.records(WINDOWS), [reclaimed, kept, (vec![1], vec![2])]);
    assert_eq!(rig.header().unwrap(), [1, WIDTH as u8, 2]);
}

#[test]
fn deadlines_and_marks_are_kept_by_slot_and_by_time() {
    let (mut rig, group) = (Rig::in_memory(), group_key("a"));
    rig.schedule(&[("a", Some(10), Some(25))]);
    rig.raise("a", &[25]);
    for (space, slot) in [(EXPIRY, [&group[..], &instant(10).0].concat()), (MARKS, group)] {
        let by_slot = record(&[&[0], &slot], &[&instant(25).1]);
        assert_eq!(rig.records(space), [by_slot, record(&[&[1], &instant(25).0, &slot], &[])]);
    }
}
