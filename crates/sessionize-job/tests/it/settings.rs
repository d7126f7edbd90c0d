//! Saved settings, `--rebuild`, the writer's lock, `status`, and state that cannot be trusted.

use std::fs;
use std::io::Write;
use std::process::{Child, Stdio};

use insta::assert_snapshot;
use serde_json::Value;

use crate::harness::{Hit, IN_THE_STATE, Log, Outcome, SECOND, Scratch};
use crate::model::{Settings, assert_tables};
use crate::numbered::{LOG, hit, hits, lines};

const STATE: &str = "sessionize-out/.sessionize/state.redb";

fn gap_of_minutes(minutes: i64) -> Settings {
    Settings { gap_micros: minutes * 60 * SECOND, ..Settings::default() }
}

#[test]
fn settings_are_saved_and_may_be_repeated_in_any_spelling() {
    let scratch = Scratch::new();
    let flags: [&[&str]; 3] = [&["--gap=5m"], &["--threads=1", "--memory=1M"], &["--gap=300s"]];
    for (round, flags) in (0..).zip(flags) {
        scratch.append("access.log", lines(round * 30..(round + 1) * 30));
        scratch.run(&[&["access.log"], flags].concat()).counts(30);
    }
    assert_tables(&scratch.out(), &hits(0..90), &gap_of_minutes(5));
}

#[test]
fn another_gap_is_refused_and_changes_nothing() {
    let scratch = Scratch::having_read(50);
    scratch.append(LOG, lines(50..60));
    let before = status(&scratch);
    scratch.run(&[LOG, "--gap=5m", "--site=example.com"]).exits(1).says(&[
        "--gap 30m",
        "5m",
        "--rebuild",
    ]);
    assert_eq!(status(&scratch), before);
    scratch.run(&[LOG]).counts(10);
    scratch.holds(0..60);
}

#[test]
fn a_changed_site_republishes_the_sessions_and_is_saved() {
    let referers = ["https://example.com/", "https://blog.example.com/", "https://example.org/"];
    let referred = |n: i64| Hit { referer: Some(referers[n as usize % 3].into()), ..hit(n) };
    let steps: [(&[&str], i64, &[&str]); 6] = [
        (&[], 40, &[]),
        (&["--site=example.com"], 0, &["example.com"]),
        (&[], 40, &["example.com"]),
        (
            &["--site=example.org", "--site=blog.example.com"],
            40,
            &["example.org", "blog.example.com"],
        ),
        (&["--site=none"], 0, &[]),
        (&[], 40, &[]),
    ];
    let (scratch, mut total) = (Scratch::new(), 0);
    for (flags, more, sites) in steps {
        scratch.append("access.log", Log::of((total..total + more).map(referred)).bytes);
        total += more;
        scratch.run(&[&["access.log"], flags].concat()).counts(more as usize);
        let settings = Settings { sites: sites.to_vec(), ..Settings::default() };
        assert_tables(&scratch.out(), &Vec::from_iter((0..total).map(referred)), &settings);
    }
}

/// The path in a rebuild's note.
fn old_output(outcome: &Outcome) -> &str {
    let (_, rest) = outcome.stderr.split_once("for seven days at ").unwrap();
    rest.lines().next().unwrap()
}

#[test]
fn a_rebuild_takes_new_settings_and_leaves_the_old_output_usable() {
    let scratch = Scratch::having_read(100);
    scratch.compress(LOG);
    let rebuilt = scratch.run(&["logs", "--rebuild", "--gap=5m"]).counts(100);
    let old = old_output(&rebuilt);
    assert_tables(&scratch.path(old), &hits(0..100), &Settings::default());

    scratch.write(LOG, lines(100..110));
    scratch.run(&["logs", "--out", old]).counts(10);
    assert_tables(&scratch.out(), &hits(0..100), &gap_of_minutes(5));
    scratch.run(&["logs"]).counts(10);
    assert_tables(&scratch.path(old), &hits(0..110), &Settings::default());
    assert_tables(&scratch.out(), &hits(0..110), &gap_of_minutes(5));
}

#[test]
fn the_old_output_goes_after_seven_days() {
    let scratch = Scratch::having_read(10);
    let rebuilt = scratch.run(&[LOG, "--rebuild"]).counts(10);
    let mut old = old_output(&rebuilt).to_owned();
    for (hours, is_kept) in [(7 * 24 - 1, true), (7 * 24 + 1, false)] {
        let made = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(hours);
        let older =
            format!("{}/{}-0000", old.rsplit_once('/').unwrap().0, made.strftime("%Y%m%dT%H%M%SZ"));
        scratch.rename(&old, &older);
        old = older;
        scratch.run(&[LOG]).counts(0);
        assert_eq!(scratch.path(&old).exists(), is_kept);
    }
}

#[test]
fn a_rebuild_names_the_sources_it_would_lose_and_needs_force() {
    let scratch = Scratch::having_read(100);
    scratch.rename(LOG, "logs/access.log.1");
    scratch.append("logs/access.log.1", lines(100..105));
    scratch.write(LOG, lines(105..110));
    scratch.run(&[LOG]).counts(10);

    scratch.run(&[LOG, "--rebuild"]).exits(1).says(&["1 source", "access.log.1", "--force"]);
    scratch.write("old-copy", lines(0..50));
    scratch.run(&[LOG, "old-copy", "--rebuild"]).exits(1).says(&["access.log.1"]);
    scratch.run(&[LOG, "--force"]).counts(0);
    scratch.holds(0..110);

    let forced = scratch.run(&[LOG, "--rebuild", "--force"]).counts(5).says(&["access.log.1"]);
    scratch.holds(105..110);
    assert_tables(&scratch.path(old_output(&forced)), &hits(0..110), &Settings::default());
}

#[test]
fn a_rebuild_accepts_an_edited_file_and_keeps_the_saved_settings() {
    let scratch = Scratch::new();
    scratch.write(LOG, lines(0..200));
    scratch.run(&[LOG, "--gap=5m"]).counts(200);
    let edited = || (0..200).filter(|n| *n != 100);
    scratch.write(LOG, lines(edited()));
    scratch.run(&[LOG, "--rebuild"]).counts(199);
    assert_tables(&scratch.out(), &hits(edited()), &gap_of_minutes(5));
}

#[test]
fn a_rebuild_clears_each_optional_setting_that_is_given_as_none() {
    let scratch = Scratch::having_read(10);
    let defaults = status(&scratch)["settings"].clone();
    let flags = [
        ("forwarded", "2"),
        ("date-order", "dmy"),
        ("field", "url=page"),
        ("not-page", "^/api/"),
        ("exclude", "healthz"),
        ("only-host", "example.com"),
        ("log-format", "$remote_addr $msec $request_uri $status"),
        ("site", "example.com"),
        ("lateness", "1h"),
    ];
    let rebuild = |words: [String; 9]| {
        let words = words.iter().map(String::as_str);
        scratch.run(&Vec::from_iter([LOG, "--rebuild"].into_iter().chain(words))).counts(10);
        status(&scratch)["settings"].clone()
    };
    let set = rebuild(flags.map(|(flag, value)| format!("--{flag}={value}")));
    assert!(
        flags.iter().all(|(flag, value)| set[flag] == *value || set[flag][0] == *value),
        "{set}"
    );
    let clear =
        |(flag, _)| format!("--{flag}={}", if flag == "forwarded" { "auto" } else { "none" });
    assert_eq!(rebuild(flags.map(clear)), defaults);
}

#[test]
fn a_rebuild_with_a_source_that_fails_changes_nothing() {
    let scratch = Scratch::having_read(50);
    scratch.run(&[LOG, "typo.log", "--rebuild", "--gap=5m"]).exits(1).says(&["typo.log"]);
    scratch.run(&[LOG]).counts(0);
    scratch.holds(0..50);
}

/// A run that has the lock and waits for the end of its input, which has hits `50..3000`.
fn waiting_writer(scratch: &Scratch) -> Child {
    let mut command = scratch.command(&["run", "--json", "-"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut writer = command.spawn().unwrap();
    // This is more than a pipe holds, so it returns only once the run is reading.
    writer.stdin.as_mut().unwrap().write_all(&lines(50..3000)).unwrap();
    writer
}

#[test]
fn during_a_write_a_second_writer_is_refused_and_status_works() {
    let scratch = Scratch::having_read(50);
    let (before, writer) = (status(&scratch), waiting_writer(&scratch));
    scratch.run(&[LOG]).exits(1).says(&["another sessionize", "sessionize-out"]);
    scratch.run(&[LOG, "--rebuild", "--force"]).exits(1).says(&["another sessionize"]);
    assert_eq!(status(&scratch), before);
    Outcome::from(writer.wait_with_output().unwrap()).counts(2950);
    scratch.holds(0..3000);
}

#[test]
fn a_killed_writer_leaves_no_lock_and_no_lines() {
    let scratch = Scratch::having_read(50);
    let mut writer = waiting_writer(&scratch);
    writer.kill().unwrap();
    writer.wait().unwrap();
    assert_eq!(status(&scratch)["commit"], 1);
    scratch.holds(0..50);
    scratch.run_piped(lines(50..3000)).counts(2950);
    scratch.holds(0..3000);
}

fn status(scratch: &Scratch) -> Value {
    scratch.sessionize(&["status", "--json"]).exits(0).summary()
}

#[test]
fn status_shows_settings_tables_and_sources() {
    let scratch = Scratch::having_read(50);
    let input = [lines(50..60), b"nonsense\n".to_vec()].concat();
    scratch.pipe(&input, &["run", "-", "--site=example.com"]).exits(0);

    // The second leaves records that do not depend on how long the first run's grace has run.
    for _ in 0..2 {
        scratch.sessionize(&["reap"]).exits(0);
    }
    let mut json = status(&scratch);
    for audit in json["reaper"].as_array_mut().unwrap() {
        audit["seconds"] = 0.into();
    }
    json.sort_all_objects();
    let (time, dir) =
        (json["committed_at"].as_str().unwrap(), scratch.path("").canonicalize().unwrap());
    assert!(time.parse::<jiff::Timestamp>().is_ok(), "{time}");
    let times = regex::Regex::new(r"\d{4}-[\d-]+T[\d:]+Z").unwrap();
    let steady =
        |text: String| times.replace_all(&text, "[time]").replace(dir.to_str().unwrap(), "[dir]");
    assert_snapshot!("status", steady(scratch.sessionize(&["status"]).exits(0).stdout));
    assert_snapshot!("json_status", steady(format!("{json:#}")));
}

#[test]
fn status_without_an_output_fails_and_creates_none() {
    let scratch = Scratch::new();
    scratch.sessionize(&["status"]).exits(1).says(&["sessionize-out", "--out"]);
    scratch.sessionize(&["inspect", "-", "--out=sessionize-out"]).exits(1).says(&["check --out"]);
    assert!(!scratch.out().exists());
}

#[test]
fn damaged_state_is_refused_by_name_until_a_forced_rebuild() {
    let damages: [fn(&mut Vec<u8>); 4] = [
        Vec::clear,
        |state| state.truncate(state.len() / 2),
        |state| state[..64].fill(b'x'),
        |state| state[4096..].fill(b'x'),
    ];
    for damage in damages {
        let scratch = Scratch::having_read(50);
        let mut state = fs::read(scratch.path(STATE)).unwrap();
        damage(&mut state);
        scratch.write(STATE, state);
        scratch.append(LOG, lines(50..60));
        for args in [&["run", LOG][..], &["status"], &["run", LOG, "--rebuild"]] {
            let stderr = scratch.sessionize(args).exits(1).says(&[STATE]).stderr;
            assert!(!stderr.contains("panicked"), "{stderr}");
        }
        scratch.holds(0..50);
        scratch.run(&[LOG, "--rebuild", "--force"]).counts(60).says(&["no saved settings"]);
        scratch.holds(0..60);
    }
}

#[test]
fn tables_without_their_state_are_refused() {
    let scratch = Scratch::having_read(50);
    scratch.remove(STATE);
    scratch.run(&[LOG]).exits(1).says(&["sessionize-out", "--rebuild --force"]);
    scratch.holds(0..50);
}

#[test]
fn tables_ahead_of_their_state_are_refused() {
    let scratch = Scratch::having_read(50);
    scratch.run(&[LOG, "--no-hits", "--force"]).counts(0);
    let backup = fs::read(scratch.path(STATE)).unwrap();
    scratch.append(LOG, lines(50..60));
    scratch.run(&[LOG]).counts(10);
    scratch.write(STATE, backup);
    scratch.run(&[LOG]).exits(1).says(&["sessionize-out/sessions", "delete that directory"]);
    scratch.holds(0..60);

    for table in IN_THE_STATE {
        fs::remove_dir_all(scratch.out().join(table)).unwrap();
    }
    scratch.run(&[LOG]).counts(10);
    scratch.holds(0..60);
}
