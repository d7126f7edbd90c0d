//! What is deleted under the output, and when.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde_json::Value;

use crate::harness::{Hit, Log, Outcome, Scratch, TABLES, rows};
use crate::numbered::{LOG, lines};

const OWN: &str = "sessionize-out/.sessionize";
const NOBODY: u32 = 65_534;

fn plant(scratch: &Scratch, name: &str) {
    scratch.write(&format!("{OWN}/{name}"), "x");
}

fn has(scratch: &Scratch, name: &str) -> bool {
    scratch.path(&format!("{OWN}/{name}")).exists()
}

/// Plants a superseded version, and returns its directory.
fn superseded(scratch: &Scratch, second: i64, table: &str) -> String {
    let dir = format!("staging/superseded-{second}-00-{table}");
    plant(scratch, &format!("{dir}/part.parquet"));
    dir
}

/// Plants an output from before a rebuild, and returns its directory.
fn old_output(scratch: &Scratch, hours_ago: u64) -> String {
    let made = Timestamp::now() - Duration::from_secs(hours_ago * 3600);
    let dir = format!("old/{}-0000", made.strftime("%Y%m%dT%H%M%SZ"));
    plant(scratch, &format!("{dir}/users/part.parquet"));
    dir
}

/// Too recent for its grace to end, however slow the test is.
fn soon() -> i64 {
    Timestamp::now().as_second() + 3600
}

fn reaped(audits: &Value) -> Vec<u64> {
    let audits = audits.as_array().unwrap();
    let buckets = Vec::from_iter(audits.iter().map(|audit| &audit["bucket"]));
    assert_eq!(buckets, ["debris", "superseded", "old_outputs", "expired_state"]);
    audits.iter().map(|audit| audit["reaped"].as_u64().unwrap()).collect()
}

fn reap(scratch: &Scratch, args: &[&str]) -> Value {
    scratch.sessionize(&[&["reap", "--json"], args].concat()).exits(0).summary()
}

fn last_audits(scratch: &Scratch) -> Value {
    scratch.sessionize(&["status", "--json"]).exits(0).summary()["reaper"].take()
}

fn everything(scratch: &Scratch) -> BTreeMap<PathBuf, (SystemTime, Option<Vec<u8>>)> {
    let describe = |entry: walkdir::DirEntry| {
        let modified = entry.metadata().unwrap().modified().unwrap();
        (entry.path().to_owned(), (modified, fs::read(entry.path()).ok()))
    };
    walkdir::WalkDir::new(scratch.out()).into_iter().map(|entry| describe(entry.unwrap())).collect()
}

/// One user an hour, so that all but the newest hundred lines are behind any short watermark.
fn hourly(hours: std::ops::Range<i64>) -> Vec<u8> {
    let hit = |hour| {
        Hit::get(&format!("10.0.{}.{}", hour / 256, hour % 256), hour * 3600 - (1 << 28), "/")
    };
    Log::of(hours.map(hit)).bytes
}

#[test]
fn a_run_clears_debris_and_status_says_so() {
    let scratch = Scratch::having_read(50);
    let debris = ["state.new", "old.new/users/x", "staging/unfinished-9999999999-00-users/x"];
    let others =
        ["staging/aside-other/x", "staging/notes", "old/20200101T000000Z-0000-keep/x", "notes"];
    debris.iter().chain(&others).for_each(|name| plant(&scratch, name));

    scratch.run_piped("").counts(0).warns_of_nothing();
    assert_eq!(debris.map(|name| has(&scratch, name)), [false; 3]);
    assert_eq!(others.map(|name| has(&scratch, name)), [true; 4]);
    assert_eq!(reaped(&last_audits(&scratch)), [3, 0, 0, 0]);
    let status = scratch.sessionize(&["status"]).exits(0).stdout;
    assert!(status.contains("debris         3 of 3"), "{status}");
    scratch.holds(0..50);
}

#[test]
fn debris_goes_even_if_the_run_then_fails() {
    let scratch = Scratch::having_read(50);
    plant(&scratch, "state.new");
    scratch.pipe(b"", &["run", "-", "--gap=1m"]).exits(1);
    assert!(!has(&scratch, "state.new"));
    assert_eq!(reaped(&last_audits(&scratch))[0], 1);
}

#[test]
fn only_the_newest_version_of_a_table_has_a_grace_which_reap_skips() {
    let scratch = Scratch::having_read(50);
    let versions = [
        superseded(&scratch, soon() - 5, "users"),
        superseded(&scratch, soon(), "users"),
        superseded(&scratch, soon() - 5, "top"),
        superseded(&scratch, Timestamp::now().as_second() - 11, "sessions"),
    ];
    let kept = || versions.each_ref().map(|dir| has(&scratch, dir));
    scratch.run_piped("").counts(0);
    assert_eq!(kept(), [false, true, true, false]);
    assert_eq!(reaped(&reap(&scratch, &[])["buckets"]), [0, 2, 0, 0]);
    assert_eq!(kept(), [false; 4]);
}

#[test]
fn quick_commits_do_not_pile_up_versions() {
    let scratch = Scratch::having_read(50);
    for from in (50..110).step_by(10) {
        scratch.run_piped(lines(from..from + 10)).counts(10);
        let versions = fs::read_dir(scratch.path(&format!("{OWN}/staging"))).unwrap().count();
        assert!(versions <= TABLES.len(), "{versions}");
    }
    scratch.holds(0..110);
}

#[test]
fn an_old_output_stays_for_seven_days_even_under_reap() {
    let scratch = Scratch::having_read(50);
    let (young, old) = (old_output(&scratch, 7 * 24 - 1), old_output(&scratch, 7 * 24 + 1));
    let buckets = &reap(&scratch, &[])["buckets"];
    assert_eq!(buckets[2]["scanned"], 2);
    assert_eq!(buckets[2]["paths"], serde_json::json!([format!(".sessionize/{old}")]));
    assert!(has(&scratch, &young) && !has(&scratch, &old));
}

#[test]
fn a_dry_run_changes_nothing_and_names_what_reap_then_takes() {
    let scratch = Scratch::having_read(50);
    plant(&scratch, "state.new");
    superseded(&scratch, 4_000_000_000, "users");
    plant(&scratch, "old/20200101T000000Z-0000/x");

    let before = everything(&scratch);
    let foretold = scratch.sessionize(&["reap", "--dry-run"]).exits(0).stdout;
    assert!(everything(&scratch) == before);
    let told = scratch.sessionize(&["reap"]).exits(0).stdout;
    assert_eq!(foretold.replace("Would reap", "Reaped"), told);
    insta::assert_snapshot!(told, @r"
    Reaped
      debris         1 of 1
        .sessionize/state.new
      superseded     1 of 1
        .sessionize/staging/superseded-4000000000-00-users
      old_outputs    1 of 1
        .sessionize/old/20200101T000000Z-0000
      expired_state  0 of 0
    ");
    assert_eq!(reaped(&reap(&scratch, &["--dry-run"])["buckets"]), [0; 4]);
}

#[test]
fn a_run_frees_every_batch_of_expired_state_and_the_rows_stay() {
    let (sealed, open) = (Scratch::new(), Scratch::new());
    sealed.pipe(&hourly(0..600), &["run", "-", "--lateness=1h", "--memory=1M"]).exits(0);
    open.run_piped(hourly(0..600)).counts(600);
    assert!(reaped(&last_audits(&sealed))[3] > 1);
    assert_eq!(reaped(&reap(&sealed, &["--dry-run"])["buckets"]), [0; 4]);
    for table in ["sessions", "users", "traffic"] {
        assert_eq!(rows(&sealed.out(), table), rows(&open.out(), table));
    }
}

#[test]
fn a_damaged_audit_file_is_no_error() {
    let scratch = Scratch::having_read(50);
    scratch.write(&format!("{OWN}/reaper.json"), [b'['; 5000]);
    assert_eq!(last_audits(&scratch), serde_json::json!([]));
    scratch.run_piped("").counts(0).warns_of_nothing();
    assert_eq!(reaped(&last_audits(&scratch)), [0; 4]);
}

#[test]
fn what_cannot_be_reaped_is_reported_and_stops_nothing_else() {
    let scratch = Scratch::having_read(50);
    plant(&scratch, "old");
    let version = superseded(&scratch, 1, "users");
    scratch.run_piped(lines(50..60)).exits(1).says(&["reaping old_outputs", ".sessionize/old"]);
    scratch.holds(0..60);
    assert!(!has(&scratch, &version));
    scratch.sessionize(&["reap"]).exits(1).says(&["reaping old_outputs"]);
    assert!(last_audits(&scratch)[2]["error"].is_string());
}

#[test]
fn a_failed_deletion_does_not_shield_the_next_one() {
    let scratch = Scratch::having_read(50);
    let (stuck, next) = (superseded(&scratch, 1, "users"), superseded(&scratch, 2, "users"));
    let dir = scratch.path(&format!("{OWN}/{stuck}"));
    fs::set_permissions(&dir, Permissions::from_mode(0o555)).unwrap();
    // Another user may have no way into the build directory, so the binary is copied. A copy that
    // this process wrote could still be open in a child of another test, and would not start.
    scratch.copy_tree(env!("CARGO_BIN_EXE_sessionize"), "sessionize");
    // Permissions do not bind root, who therefore hands the directory to another user.
    let mut user = fs::metadata(&dir).unwrap().uid();
    if user == 0 {
        user = NOBODY;
        for entry in walkdir::WalkDir::new(scratch.path("")) {
            chown(entry.unwrap().path(), Some(user), None).unwrap();
        }
    }
    for args in [&["run", LOG][..], &["reap"]] {
        let mut command = Command::new(scratch.path("sessionize"));
        command.args(args).current_dir(scratch.path("")).uid(user);
        let output = command.output().expect("the binary starts");
        Outcome::from(output).exits(1).says(&["cannot delete", &stuck]);
        assert!(!has(&scratch, &next));
    }
    fs::set_permissions(&dir, Permissions::from_mode(0o755)).unwrap();
    assert_eq!(reaped(&reap(&scratch, &[])["buckets"]), [0, 1, 0, 0]);
}

#[test]
fn reap_without_an_output_fails_and_creates_none() {
    let scratch = Scratch::new();
    scratch.sessionize(&["reap"]).exits(1).says(&["sessionize-out", "--out"]);
    assert!(!scratch.out().exists());
}
