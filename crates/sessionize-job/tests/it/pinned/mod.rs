//! An output in state format 1, as the first release wrote it, can be opened and continued.
//!
//! If a test here fails, users' outputs would fail too: mend the code, never the archive.

mod logs;

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use walkdir::WalkDir;

use self::logs::Logs;
use crate::access::mode;
use crate::harness::{IN_THE_STATE, SECOND, Scratch, fixture, gzip, table_files};
use crate::model::{Settings, assert_rejects, assert_tables};

const ARCHIVE: &str = "state-format-1.tar.gz";
const OLD: &str = "logs/old.log.gz";
const LIVE: &str = "logs/access.log";
const W3C: &str = "logs/iis.log";

fn settings() -> Settings {
    let sites = vec!["example.com"];
    Settings { gap_micros: 120 * SECOND, window_minutes: 20, timezone: "Asia/Tokyo", sites }
}

fn unpacked() -> Scratch {
    let scratch = Scratch::new();
    let mut tar = Command::new("tar");
    tar.args(["-xzf", &fixture(ARCHIVE)]).current_dir(scratch.path(""));
    assert!(tar.status().unwrap().success());
    scratch
}

fn write(scratch: &Scratch, logs: &Logs) {
    scratch.write(OLD, gzip(&logs.old.bytes));
    scratch.write(LIVE, &logs.live.bytes);
    scratch.write(W3C, &logs.w3c.bytes);
}

#[track_caller]
fn assert_holds(scratch: &Scratch, logs: &Logs, settings: &Settings) {
    assert_tables(&scratch.out(), &logs.hits(), settings);
    assert_rejects(&scratch.out(), &[(OLD, &logs.old), (LIVE, &logs.live)]);
}

#[test]
fn it_goes_on_where_it_stopped() {
    let (scratch, mut logs) = (unpacked(), Logs::pinned());
    let mut known_lines = logs.live.lines + logs.w3c.lines;
    for add_lines in [Logs::add_late_lines, Logs::add_next_month] {
        add_lines(&mut logs);
        write(&scratch, &logs);
        let lines = logs.live.lines + logs.w3c.lines;
        scratch.run(&["logs"]).counts(lines - known_lines);
        assert_holds(&scratch, &logs, &settings());
        known_lines = lines;
    }
}

#[test]
fn its_sources_are_known_under_any_name() {
    let (scratch, logs) = (unpacked(), Logs::pinned());
    for (name, log) in [("a", &logs.old), ("b", &logs.live), ("c", &logs.w3c), ("d", &logs.piped)] {
        scratch.write(&format!("copies/{name}.log"), &log.bytes);
    }
    scratch.run(&["copies"]).counts(0);
    assert_holds(&scratch, &logs, &settings());
}

#[test]
fn its_state_gives_every_user_and_every_open_session() {
    let scratch = unpacked();
    fs::remove_dir_all(scratch.out().join("users")).unwrap();
    // Another site republishes the open sessions, and no sealed one has a referer from it.
    scratch.run(&["-", "--site=example.com", "--site=blog.example"]).counts(0);
    let settings = Settings { sites: vec!["example.com", "blog.example"], ..settings() };
    assert_holds(&scratch, &Logs::pinned(), &settings);

    fs::remove_dir_all(scratch.out().join("sessions")).unwrap();
    scratch.run(&["-"]).exits(1).says(&["lacks sealed rows"]);
}

#[test]
fn only_a_command_that_writes_upgrades_it_and_the_old_output_stays() {
    let scratch = unpacked();
    let files = |root: &Path| {
        let all = WalkDir::new(root).sort_by_file_name().into_iter().map(Result::unwrap);
        let kept = all.filter(|entry| entry.path().extension().is_some_and(|end| end != "json"));
        Vec::from_iter(kept.filter_map(|entry| fs::read(entry.path()).ok()))
    };
    let before = files(&scratch.out());
    for reading in [&["status"][..], &["report", "--html=page.html"], &["reap", "--dry-run"]] {
        scratch.sessionize(reading).exits(0);
    }
    assert!(files(&scratch.out()) == before);

    scratch.sessionize(&["reap"]).exits(0).says(&["upgraded", "seven days"]);
    assert_holds(&scratch, &Logs::pinned(), &settings());
    assert_eq!(mode(&scratch.out().join(".sessionize")), 0o700);
    let mut parts = IN_THE_STATE.into_iter().flat_map(|table| table_files(&scratch.out(), table));
    assert!(parts.all(|part| part.to_str().unwrap().contains("-xxh3-")));
    let kept = Vec::from_iter(fs::read_dir(scratch.out().join(".sessionize/old")).unwrap());
    assert!(kept.len() == 1 && files(&kept[0].as_ref().unwrap().path()) == before);
    assert!(scratch.sessionize(&["status"]).exits(0).stdout.contains("Upgraded at"));
    assert_eq!(scratch.sessionize(&["reap"]).exits(0).stderr, "");
}

#[test]
fn a_run_that_is_refused_leaves_it_in_its_format() {
    let scratch = unpacked();
    scratch.run(&["-", "--gap=1h"]).exits(1).says(&["--gap"]);
    fs::remove_dir_all(scratch.out().join("sessions")).unwrap();
    scratch.run(&["-"]).exits(1).says(&["lacks sealed rows"]);
    assert!(!scratch.sessionize(&["status"]).exits(0).stdout.contains("Upgraded"));
}

/// How the archive was made. It refuses to replace one.
#[test]
#[ignore = "makes a fixture"]
fn make_the_archive() {
    let (scratch, mut logs) = (Scratch::new(), Logs::pinned());
    let flags = settings().flags();
    let first = [OLD, "--lateness=2d"].into_iter().chain(flags.iter().map(String::as_str));
    write(&scratch, &logs);
    scratch.run(&Vec::from_iter(first)).counts(logs.old.lines);
    scratch.run_piped(&logs.piped.bytes).counts(logs.piped.lines);

    let (lines, half_read) = (logs.live.lines + logs.w3c.lines, logs.live.bytes.len() + 40);
    logs.add_late_lines();
    scratch.write(LIVE, &logs.live.bytes[..half_read]);
    scratch.run(&["logs"]).counts_and_leaves(lines, 1);
    scratch.sessionize(&["reap"]).exits(0);
    assert_holds(&scratch, &Logs::pinned(), &settings());

    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--numeric-owner", "-cz", "sessionize-out"]);
    tar.current_dir(scratch.path("")).stdout(File::create_new(fixture(ARCHIVE)).unwrap());
    assert!(tar.status().unwrap().success());
}
