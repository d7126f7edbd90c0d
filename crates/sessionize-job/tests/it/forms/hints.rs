//! The summary names the flag that would help, and only when one would.

use crate::harness::{Hit, Scratch};
use crate::numbered::{LOG, hit, lines};

const LINES: i64 = 1000;

/// The hints of a first run over `text`, which both kinds of summary must give.
#[track_caller]
fn hints(text: &[u8], flags: &[&str]) -> Vec<String> {
    let scratch = Scratch::new();
    scratch.write(LOG, text);
    let summary = scratch.run(&[&[LOG], flags].concat()).exits(0).summary();
    let hints: Vec<String> = serde_json::from_value(summary["hints"].clone()).unwrap();
    let plain = scratch.sessionize(&[&["run", LOG, "--out=plain"], flags].concat()).exits(0);
    let printed = plain.stdout + &plain.stderr;
    assert!(hints.iter().all(|hint| printed.contains(hint)), "not all of {hints:?} in {printed}");
    hints
}

#[track_caller]
fn assert_hint(text: &[u8], parts: &[&str]) {
    let hints = hints(text, &[]);
    assert!(hints.len() == 1 && parts.iter().all(|part| hints[0].contains(part)), "{hints:?}");
}

#[track_caller]
fn assert_no_hint(text: &[u8], flags: &[&str]) {
    assert_eq!(hints(text, flags), [""; 0]);
}

#[test]
fn many_rejects_suggest_a_log_format() {
    let with_rejects = |count| [lines(0..LINES), b"200|tea|12\n".repeat(count)].concat();
    assert_hint(&with_rejects(1000), &["--log-format"]);
    assert_no_hint(&with_rejects(2), &[]);
}

#[test]
fn a_setting_that_finds_nothing_in_the_lines_is_pointed_out() {
    let log = |hit: fn(i64) -> Hit| -> Vec<u8> {
        (0..200).flat_map(|number| [hit(number).json(), b"\n".into()].concat()).collect()
    };
    let bare = log(hit);
    let full = log(|n| Hit { host: Some("a.example".into()), user_id: Some("u".into()), ..hit(n) });
    for (flag, part) in [("--only-host=a.example", "no host"), ("--user-key=user_id", "no user_id")]
    {
        assert!(hints(&bare, &[flag]).concat().contains(part), "{flag}");
        assert_no_hint(&full, &[flag]);
    }
}
