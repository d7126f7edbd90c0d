//! What the binary prints, and how it exits.

use std::process::Command;
use std::{fs, io};

use insta::assert_snapshot;

use crate::harness::{Hit, Log, Outcome, Scratch, TABLES, fixture, gzip, rows, schema};
use crate::model::{Settings, assert_rejects, assert_tables};

const ERROR_LOG: &str = "2026/03/02 10:00:00 [error] 7#7: *1 upstream timed out\n\
                         2026/03/02 10:00:05 [notice] 7#7: reopening logs\n";

/// A scratch directory with an `access.log`, whose pauses are the default gap and a second more.
fn with_log() -> (Scratch, Log) {
    let scratch = Scratch::new();
    let log = Log::of([0, 1800, 3601].map(|second| Hit::get("192.0.2.1", second, "/")));
    scratch.write("access.log", &log.bytes);
    (scratch, log)
}

/// Asserts exit 1 with a single message, which holds each of `parts`.
#[track_caller]
fn assert_fails(outcome: Outcome, parts: &[&str]) {
    let stderr = outcome.exits(1).says(parts).stderr;
    assert_eq!(stderr.lines().filter(|line| line.starts_with("error: ")).count(), 1, "{stderr}");
}

#[test]
fn help() {
    let scratch = Scratch::new();
    assert_snapshot!("help", scratch.sessionize(&["--help"]).exits(0).stdout);
    assert_snapshot!("run_help", scratch.sessionize(&["run", "--help"]).exits(0).stdout);
}

#[test]
fn summary() {
    let outcome = Scratch::new().sessionize(&["run", &fixture("access.log")]).exits(0);
    let (before, rest) = outcome.stdout.split_once(" in ").unwrap();
    let (seconds, after) = rest.split_once(' ').unwrap();
    assert!(seconds.parse::<f64>().is_ok(), "{seconds}");
    assert_snapshot!(format!("{before} in [time] {after}"));
    assert_eq!(outcome.stderr, "");
}

#[test]
fn json_summary() {
    let outcome = Scratch::new().sessionize(&["run", &fixture("access.log"), "--json"]).exits(0);
    let mut summary = outcome.summary();
    assert!(summary["seconds"].is_number(), "{summary}");
    summary["seconds"] = "[time]".into();
    summary.sort_all_objects();
    assert_snapshot!(format!("{summary:#}"));
}

#[test]
fn schemas() {
    let (scratch, _) = with_log();
    scratch.sessionize(&["run", "access.log"]).exits(0);
    for table in TABLES {
        assert_snapshot!(format!("{table}_schema"), schema(&scratch.out(), table));
    }
}

#[test]
fn a_missing_file_is_named() {
    assert_fails(Scratch::new().sessionize(&["run", "gone.log"]), &["gone.log", "check the path"]);
}

#[test]
fn a_damaged_archive_is_named() {
    let whole = gzip(&Log::of((0..2000).map(|second| Hit::get("192.0.2.1", second, "/"))).bytes);
    let flipped = |at: usize| {
        let mut bytes = whole.clone();
        bytes[at] ^= 0xff;
        bytes
    };
    let (middle, checksum) = (whole.len() / 2, whole.len() - 8);
    for damaged in
        [whole[..5].to_vec(), whole[..middle].to_vec(), flipped(middle), flipped(checksum)]
    {
        let scratch = Scratch::new();
        scratch.write("old.gz", damaged);
        scratch.age("old.gz");
        assert_fails(scratch.sessionize(&["run", "old.gz"]), &["old.gz", "repair or replace"]);
    }
}

#[test]
fn status_tells_an_unfinished_first_run_from_a_wrong_output() {
    let scratch = Scratch::new();
    assert_fails(scratch.sessionize(&["status"]), &["check --out"]);
    scratch.write("sessionize-out/.sessionize/lock", "");
    scratch.sessionize(&["status"]).exits(1).says(&["wait for its first run"]);
}

#[test]
fn an_unwritable_output_is_named() {
    let (scratch, _) = with_log();
    // Permissions would not stop root.
    scratch.write("file", "text\n");
    for out in ["file", "file/out"] {
        assert_fails(scratch.sessionize(&["run", "access.log", "--out", out]), &[out, "--out"]);
    }
}

#[test]
fn foreign_files_under_a_table_name_are_refused_and_kept() {
    for name in ["sessions/mine.parquet", "users/notes.txt", "rejects"] {
        let ((scratch, _), path) = (with_log(), format!("data/{name}"));
        scratch.write(&path, "precious\n");
        let table = name.split('/').next().unwrap();
        assert_fails(scratch.sessionize(&["run", "access.log", "--out", "data"]), &[table]);
        let forced = ["run", "access.log", "--out", "data", "--rebuild", "--force"];
        assert_fails(scratch.sessionize(&forced), &[table]);
        assert!(!scratch.path("data/traffic").exists());
        assert_eq!(fs::read_to_string(scratch.path(&path)).unwrap(), "precious\n");
    }
}

#[test]
fn an_error_log_alone_fails() {
    let scratch = Scratch::new();
    scratch.write("error.log", ERROR_LOG);
    assert_fails(scratch.sessionize(&["run", "error.log"]), &["error.log", "upstream timed out"]);
}

#[test]
fn an_error_log_among_access_logs_is_left_unread_with_a_warning() {
    let (scratch, log) = with_log();
    scratch.write("error.log", ERROR_LOG);
    let outcome = scratch.sessionize(&["run", ".", "--json"]).exits(0);
    assert_eq!(outcome.summary()["lines"], log.lines);
    assert!(!outcome.says(&["warning: ", "error.log"]).stderr.contains("upstream timed out"));
    assert_tables(&scratch.out(), &log.hits, &Settings::default());
    assert_rejects(&scratch.out(), &[]);
}

#[test]
fn a_file_is_a_log_however_late_its_first_hit_comes() {
    let (scratch, log) = with_log();
    scratch.write("other.log", ["nonsense\n".repeat(5000).into(), log.bytes].concat());
    scratch.run(&["other.log"]).counts(5003).says(&["5,000 lines of", "other.log were rejected"]);
}

#[test]
fn quiet_runs_warn_of_an_error_log_once_unless_they_fail() {
    let (scratch, _) = with_log();
    scratch.write("error.log", ERROR_LOG);
    scratch.run(&[".", "--quiet"]).counts(3).says(&["error.log"]);
    scratch.run(&[".", "--quiet"]).counts(0).warns_of_nothing();
    scratch.append("error.log", ERROR_LOG);
    scratch.run(&[".", "--quiet"]).counts(0).warns_of_nothing();
    scratch.rename("error.log", "error.log.1");
    scratch.run(&[".", "--quiet"]).counts(0).warns_of_nothing();
    scratch.run(&["."]).counts(0).says(&["error.log.1"]);
    assert_fails(scratch.run(&["error.log.1", "--quiet"]), &["upstream timed out"]);
}

#[test]
fn a_scan_takes_regular_files_and_skips_every_output() {
    let (scratch, log) = with_log();
    assert!(Command::new("mkfifo").arg(scratch.path("pipe")).status().unwrap().success());
    scratch.write("one/notes.log", Log::of([Hit::get("192.0.2.9", 0, "/")]).bytes);
    scratch.run(&[".", "--out=one"]).counts(log.lines).warns_of_nothing();
    scratch.remove("one/notes.log");
    scratch.run(&[".", "--out=two"]).counts(log.lines).warns_of_nothing();
}

#[test]
fn the_output_as_a_source_is_refused() {
    let (scratch, log) = with_log();
    assert_fails(scratch.run(&[".", "--out=."]), &["is an output", "--out"]);
    scratch.run(&["access.log", "--out=."]).counts(log.lines);
}

#[test]
fn wrong_usage_exits_2_and_writes_nothing() {
    let (scratch, _) = with_log();
    for (flag, advice) in [
        ("--gap=30", "as in 30m"),
        ("--gap=-1s", "as in 30m"),
        ("--memory=0M", "as in 512M"),
        ("--memory=lots", "as in 512M"),
        ("--threads=0", "--threads"),
        ("--site=a.com,b.com", "repeat the setting"),
        ("--thread=2", "--threads"),
    ] {
        scratch.sessionize(&["run", "access.log", flag]).exits(2).says(&[advice]);
    }
    scratch.run(&["access.log", "--forwarded", "last"]).exits(2).says(&["from the right"]);
    scratch.sessionize(&["run"]).exits(2).says(&["<SOURCE>"]);
    scratch.sessionize(&[]).exits(2).says(&["Usage:"]);
    assert!(!scratch.out().exists());
}

#[test]
fn quiet_prints_nothing() {
    let (scratch, log) = with_log();
    for command in [&["run", "access.log"][..], &["report"], &["reap"]] {
        let outcome = scratch.sessionize(&[command, &["--quiet"]].concat()).exits(0);
        assert_eq!([outcome.stdout, outcome.stderr], ["", ""]);
    }
    assert_tables(&scratch.out(), &log.hits, &Settings::default());
}

#[test]
fn quiet_keeps_warnings_and_json() {
    let (scratch, log) = with_log();
    scratch.write("error.log", ERROR_LOG);
    let outcome = scratch.sessionize(&["run", ".", "--quiet", "--json"]).exits(0);
    assert_eq!(outcome.says(&["error.log"]).summary()["accepted"], log.hits.len());
}

#[test]
fn a_closed_stdout_is_no_error() {
    for args in [&["run", "access.log"][..], &["run", "access.log", "--json"]] {
        let (scratch, _) = with_log();
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let outcome = Outcome::from(scratch.command(args).stdout(writer).output().unwrap());
        assert_eq!(outcome.exits(0).stderr, "");
        assert_eq!(rows(&scratch.out(), "sessions").len(), 2);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_result_that_cannot_be_written_is_a_failure() {
    let (scratch, _) = with_log();
    for args in [
        &["run", "access.log", "--json"][..],
        &["status", "--json"],
        &["inspect", "access.log"],
        &["reap"],
        &["report", "--html=-"],
        &["yt-spec"],
    ] {
        let full = fs::File::options().write(true).open("/dev/full").unwrap();
        let outcome = scratch.command(args).stdout(full).output().unwrap().into();
        assert_fails(outcome, &["standard output"]);
    }
}
