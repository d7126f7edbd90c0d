//! An output in each state format, as its release wrote it, can be opened and continued.
//!
//! If a test here fails, users' outputs would fail too: mend the code, never an archive.

mod logs;

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use walkdir::WalkDir;

use self::logs::{Logs, REGULAR};
use crate::access::mode;
use crate::harness::{Hit, IN_THE_STATE, Log, SECOND, Scratch, fixture, gzip, rows, table_files};
use crate::model::{Settings, assert_rejects, assert_tables};

const FORMATS: [u32; 2] = [1, 2];
const SECRET: (&str, &str) = ("SESSIONIZE_SECRET", "the pinned output has no other secret");
const OLD: &str = "logs/old.log.gz";
const LIVE: &str = "logs/access.log";
const W3C: &str = "logs/iis.log";

fn settings() -> Settings {
    let sites = vec!["example.com"];
    Settings { gap_micros: 120 * SECOND, window_minutes: 20, timezone: "Asia/Tokyo", sites }
}

fn archive(format: u32) -> String {
    fixture(&format!("state-format-{format}.tar.gz"))
}

fn unpacked(format: u32) -> Scratch {
    let scratch = Scratch::new();
    let mut tar = Command::new("tar");
    tar.args(["-xzf", &archive(format)]).current_dir(scratch.path(""));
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
    for format in FORMATS {
        let (scratch, mut logs) = (unpacked(format), Logs::pinned(format));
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
}

#[test]
fn its_sources_are_known_under_any_name() {
    for format in FORMATS {
        let (scratch, logs) = (unpacked(format), Logs::pinned(format));
        for (name, log) in
            [("a", &logs.old), ("b", &logs.live), ("c", &logs.w3c), ("d", &logs.piped)]
        {
            scratch.write(&format!("copies/{name}.log"), &log.bytes);
        }
        scratch.run(&["copies"]).counts(0);
        assert_holds(&scratch, &logs, &settings());
    }
}

#[test]
fn the_hashes_of_format_2_know_its_hits_again_and_its_hits_give_the_tables() {
    let (scratch, logs) = (unpacked(2), Logs::pinned(2));
    let excerpt = Log::of(logs.live.hits.iter().skip(1000).cloned());
    scratch.write("excerpt.log", &excerpt.bytes);
    assert_eq!(scratch.run(&["excerpt.log"]).exits(0).summary()["accepted"], 0);
    scratch.sessionize(&["recompute", "--window=1h"]).exits(0);
    assert_holds(&scratch, &logs, &Settings { window_minutes: 60, ..settings() });
}

fn anonymous(scratch: &Scratch, args: &[&str]) -> Vec<serde_json::Value> {
    let mut command = scratch.command(&[args, &["--out=anonymous"]].concat());
    assert!(command.env(SECRET.0, SECRET.1).status().unwrap().success());
    rows(&scratch.path("anonymous"), "users")
}

#[test]
fn format_2_keeps_its_pseudonyms_and_its_erasures() {
    let (scratch, mut logs) = (unpacked(2), Logs::pinned(2));
    logs.add_next_month();
    let (old, later) = (&logs.old.hits, &logs.live.hits[logs.live.hits.len() - 120..][..60]);
    let erased = old.iter().filter(|hit| hit.ncsa().starts_with(REGULAR.as_bytes()));
    let again = erased.map(|hit| Hit { url: "/other".into(), ..hit.clone() });
    scratch.write("more.log", Log::of(again.chain(later.iter().cloned())).bytes);
    let users = anonymous(&scratch, &["run", "more.log"]);
    assert!(users.len() == 12 && users.iter().all(|user| user["hits"] == 10), "{users:?}");
}

#[test]
fn its_state_gives_every_user_and_every_open_session() {
    FORMATS.into_iter().for_each(assert_state_gives_rows);
}

fn assert_state_gives_rows(format: u32) {
    let scratch = unpacked(format);
    fs::remove_dir_all(scratch.out().join("users")).unwrap();
    // Another site republishes the open sessions, and no sealed one has a referer from it.
    scratch.run(&["-", "--site=example.com", "--site=blog.example"]).counts(0);
    let settings = Settings { sites: vec!["example.com", "blog.example"], ..settings() };
    assert_holds(&scratch, &Logs::pinned(format), &settings);

    fs::remove_dir_all(scratch.out().join("sessions")).unwrap();
    scratch.run(&["-"]).exits(1).says(&["lacks sealed rows"]);
}

#[test]
fn only_a_command_that_writes_upgrades_it_and_the_old_output_stays() {
    let scratch = unpacked(1);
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
    assert_holds(&scratch, &Logs::pinned(1), &settings());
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
    let scratch = unpacked(1);
    scratch.run(&["-", "--gap=1h"]).exits(1).says(&["--gap"]);
    fs::remove_dir_all(scratch.out().join("sessions")).unwrap();
    scratch.run(&["-"]).exits(1).says(&["lacks sealed rows"]);
    assert!(!scratch.sessionize(&["status"]).exits(0).stdout.contains("Upgraded"));
}

/// How the archive of the newest format was made. It refuses to replace one.
#[test]
#[ignore = "makes a fixture"]
fn make_the_archive() {
    let (scratch, mut logs) = (Scratch::new(), Logs::pinned(2));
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
    assert_holds(&scratch, &Logs::pinned(2), &settings());
    anonymous(&scratch, &["run", OLD, "--anonymize"]);
    anonymous(&scratch, &["erase", "--client", REGULAR, "--force"]);

    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--numeric-owner", "-cz", "sessionize-out", "anonymous"]);
    tar.current_dir(scratch.path("")).stdout(File::create_new(archive(2)).unwrap());
    assert!(tar.status().unwrap().success());
}
