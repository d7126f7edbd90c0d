//! Damaged files are named, never read, and written again by `verify --repair`.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::{IN_THE_STATE, Outcome, Scratch, rows, table_files};
use crate::numbered::{LOG, lines};

/// Flips a bit, and returns the file's name.
fn spoil(path: &Path) -> String {
    let mut bytes = fs::read(path).unwrap();
    bytes[40] ^= 4;
    // A superseded version may share the file.
    fs::remove_file(path).unwrap();
    fs::write(path, bytes).unwrap();
    path.file_name().unwrap().to_str().unwrap().to_owned()
}

#[test]
fn a_flipped_bit_in_any_table_is_named_and_repaired() {
    for table in IN_THE_STATE {
        let scratch = Scratch::having_read(50);
        scratch.sessionize(&["verify"]).exits(0);
        let part = spoil(&table_files(&scratch.out(), table)[0]);
        scratch.sessionize(&["verify"]).exits(1).says(&[&part, "--repair"]);
        scratch.sessionize(&["verify", "--repair"]).exits(0);
        scratch.sessionize(&["verify"]).exits(0);
        scratch.holds(0..50);
    }
}

#[test]
fn damaged_hits_are_dropped_only_by_force() {
    let scratch = Scratch::having_read(50);
    let part = spoil(&table_files(&scratch.out(), "hits")[0]);
    scratch
        .sessionize(&["recompute"])
        .exits(1)
        .says(&[&format!("/hits/{part}"), "verify --repair"]);
    scratch.sessionize(&["verify", "--repair"]).exits(1).says(&[&part, "--force"]);
    scratch.sessionize(&["verify", "--repair", "--force"]).exits(0);
    scratch.sessionize(&["verify"]).exits(0);
    scratch.sessionize(&["recompute"]).exits(1).says(&["--rebuild"]);
}

#[test]
fn a_damaged_part_reaches_no_new_part_and_no_page() {
    let scratch = Scratch::having_read(50);
    let part = spoil(&table_files(&scratch.out(), "sessions")[0]);
    scratch.sessionize(&["report"]).exits(1).says(&[&part, "verify --repair"]);
    scratch.append(LOG, lines(50..60));
    scratch.run(&[LOG]).exits(1).says(&[&part, "verify --repair"]);
    scratch.sessionize(&["verify", "--repair"]).exits(0);
    scratch.holds(0..60);
}

#[test]
fn a_damaged_manifest_or_cursor_is_repaired_but_not_a_damaged_state() {
    let scratch = Scratch::having_read(50);
    spoil(&scratch.out().join("users/.manifest"));
    let mut cursors = fs::read_dir(scratch.out().join(".sessionize/cursors")).unwrap();
    let cursor = spoil(&cursors.next().unwrap().unwrap().path());
    scratch.sessionize(&["verify"]).exits(1).says(&[".manifest", &cursor]);
    scratch.sessionize(&["verify", "--repair"]).exits(0);
    scratch.run(&[LOG]).counts(0);
    scratch.holds(0..50);

    let state = scratch.out().join(".sessionize/state.redb");
    let mut bytes = fs::read(&state).unwrap();
    let places = Vec::from_iter(memchr::memmem::find_iter(&bytes, b"/page/0000"));
    places.into_iter().for_each(|at| bytes[at] ^= 1);
    fs::write(state, bytes).unwrap();
    scratch.sessionize(&["verify"]).exits(1).says(&["state.redb is damaged"]);
    scratch.sessionize(&["verify", "--repair"]).exits(1).says(&["state.redb"]);
}

#[test]
fn sealed_rows_are_dropped_only_by_force_and_the_loss_is_named() {
    let scratch = Scratch::new();
    scratch.write(LOG, lines(0..400));
    scratch.run(&[LOG, "--lateness=1h"]).counts(400);
    let before = rows(&scratch.out(), "sessions").len();
    let part = spoil(&table_files(&scratch.out(), "sessions")[0]);
    scratch.sessionize(&["verify", "--repair"]).exits(1).says(&[&part, "--force"]);
    let forced = scratch.sessionize(&["verify", "--repair", "--force"]).exits(0);
    let left = rows(&scratch.out(), "sessions").len();
    assert!(0 < left && left < before);
    forced.says(&[&format!("sessions has lost {} rows", before - left)]);
    assert_eq!(scratch.run(&[LOG]).counts(0).summary()["sessions"], left);
}

#[test]
fn too_few_file_descriptors_are_no_damage() {
    let scratch = Scratch::having_read(50);
    let mut failures = 0;
    for (limit, line) in (6..24).zip(50..) {
        scratch.append(LOG, lines([line]));
        let script = format!("ulimit -n {limit}; exec \"$0\" run {LOG}");
        let mut run = Command::new("sh");
        run.args(["-c", &script, env!("CARGO_BIN_EXE_sessionize")]).current_dir(scratch.path(""));
        let outcome = Outcome::from(run.output().unwrap());
        let said = &outcome.stderr;
        assert!(outcome.code == Some(0) || said.contains("open files"), "{outcome:?}");
        assert!(!said.contains("backup") && !said.contains("panicked"), "{outcome:?}");
        failures += usize::from(outcome.code != Some(0));
    }
    assert!(failures > 0);
    scratch.run(&[LOG]).exits(0);
    scratch.holds(0..68);
}
