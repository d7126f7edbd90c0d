//! `--lateness` rejects what is behind the watermark, and freeing sealed state changes no row.

use std::fs;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sessionize_core::state::{Space, StateReader, StateStore};
use state_store::DiskStore;

use crate::harness::{Hit, Log, SECOND, START, Scratch, gzip, rows};
use crate::model::{Settings, assert_tables};
use crate::numbered::{LOG, lines};

/// A hundred users at one instant, which is enough to move the watermark.
pub(crate) fn crowd(second: i64) -> Vec<u8> {
    Log::of((0..100).map(|n| Hit::get(&format!("203.0.113.{n}"), second, "/"))).bytes
}

fn one(second: i64) -> Vec<u8> {
    Log::of([Hit::get("192.0.2.1", second, "/")]).bytes
}

/// In seconds after the start.
fn watermark(scratch: &Scratch) -> Option<i64> {
    let status = scratch.sessionize(&["status", "--json"]).summary();
    let time: jiff::Timestamp = status["watermark"].as_str()?.parse().unwrap();
    Some((time.as_microsecond() - START) / SECOND)
}

#[test]
fn a_new_log_that_starts_at_the_old_ones_time_is_no_edit_for_having_late_lines() {
    let scratch = Scratch::new();
    let log =
        |client, seconds: [i64; 2]| Log::of(seconds.map(|at| Hit::get(client, at, "/"))).bytes;
    scratch.write("other.log", Log::of((0..200).map(|_| Hit::get("192.0.2.9", 9000, "/"))).bytes);
    scratch.write("access.log", log("192.0.2.1", [9000, 9001]));
    scratch.run(&["access.log", "other.log", "--lateness=1h"]).exits(0);
    scratch.write("access.log", log("192.0.2.2", [9000, 0]));
    let summary = scratch.run(&["access.log"]).exits(0).summary();
    assert_eq!([&summary["accepted"], &summary["rejected"]], [1, 1]);
}

#[test]
fn the_watermark_ignores_stray_stamps_and_never_goes_back() {
    let scratch = Scratch::new();
    let run = |lines: Vec<u8>, flags: &[&str]| {
        scratch.append("access.log", lines);
        scratch.run(&[&["access.log"], flags].concat()).exits(0)
    };
    run(one(2_000_000_000).repeat(99), &["--lateness", "1h"]);
    assert_eq!(watermark(&scratch), None);
    run([crowd(10_000), one(0)].concat(), &[]).warns_of_nothing();
    assert_eq!(watermark(&scratch), Some(6400));

    let late = run([one(6399), one(6400)].concat(), &[]).says(&["1 line", "too late"]).summary();
    assert_eq!(
        (&late["accepted"], &late["rejected_by_reason"]["too late"]),
        (&1.into(), &1.into())
    );
    assert_eq!(late["hints"], serde_json::json!([]));
    for (lateness, expected) in [("2h", 6400), ("none", 6400), ("0s", 10_000)] {
        let said = run(Vec::new(), &["--lateness", lateness]).stderr;
        assert_eq!(said.contains("stay too late"), expected == 6400, "{said}");
        assert_eq!(watermark(&scratch), Some(expected));
    }

    run(crowd(2_000_000_000).repeat(2), &[]);
    assert_eq!(watermark(&scratch), Some(10_000));
}

#[test]
fn only_a_rebuild_counts_what_was_too_late() {
    let scratch = Scratch::new();
    scratch.write(LOG, crowd(10_000));
    scratch.run(&[LOG, "--lateness=1h"]).counts(100);
    scratch.append(LOG, [one(0), crowd(20_000)].concat());
    let cleared = scratch.run(&[LOG, "--lateness=none"]).says(&["stay too late", "--rebuild"]);
    assert_eq!((&cleared.summary()["rejected"], watermark(&scratch)), (&1.into(), Some(6400)));
    assert_eq!(scratch.run(&[LOG, "--rebuild"]).counts(201).summary()["rejected"], 0);
    assert_eq!(watermark(&scratch), None);
}

#[test]
fn a_session_is_open_until_the_watermark_is_more_than_the_gap_past_it() {
    let scratch = Scratch::new();
    scratch.write(LOG, [one(0), crowd(1800)].concat());
    scratch.run(&[LOG, "--lateness=0s"]).counts(101);
    scratch.append(LOG, one(1800));
    let summary = scratch.run(&[LOG]).counts(1).summary();
    assert_eq!((&summary["accepted"], &summary["sessions"]), (&1.into(), &101.into()));
}

#[test]
fn a_missing_or_damaged_source_holds_the_watermark() {
    let scratch = Scratch::new();
    scratch.write(LOG, crowd(10_000));
    scratch.run(&[LOG, "old.gz", "--lateness=1h"]).exits(1);
    scratch.write("old.gz", &gzip(&one(0))[..40]);
    scratch.age("old.gz");
    scratch.append(LOG, crowd(20_000));
    scratch.run(&[LOG, "old.gz"]).exits(1);
    assert_eq!(watermark(&scratch), None);
    scratch.write("old.gz", gzip(&one(0)));
    assert_eq!(scratch.run(&[LOG, "old.gz"]).counts(1).summary()["accepted"], 1);
    assert_eq!(watermark(&scratch), Some(16_400));
}

#[test]
fn many_files_take_several_commits_and_a_damaged_one_holds_the_watermark_through_all() {
    let scratch = Scratch::new();
    for number in 0..2010 {
        scratch.write(&format!("logs/{number:04}"), lines([2009 - number]));
    }
    scratch.write("damaged.gz", &gzip(&lines([5000]))[..40]);
    scratch.age("damaged.gz");
    let args = ["damaged.gz", "logs", "--lateness=1h", "--memory=4M", "-vv"];
    let outcome = scratch.run(&args).exits(1).says(&["cannot read damaged.gz"]);
    assert_eq!(outcome.stderr.matches("merged, committed and published").count(), 2);
    assert_eq!((&outcome.summary()["accepted"], watermark(&scratch)), (&2010.into(), None));
    scratch.run(&["logs"]).counts(0);
    scratch.holds(0..2010);
}

#[test]
fn no_deadline_is_saved_without_lateness() {
    let scratch = Scratch::having_read(200);
    let has_deadlines = || {
        let store = DiskStore::open(scratch.out().join(".sessionize/state.redb")).unwrap();
        [9, 10].map(|space| {
            let mut reader = store.reader(Space(space)).unwrap();
            reader.seek(b"").unwrap();
            reader.entry().is_some()
        })
    };
    assert_eq!(has_deadlines(), [false; 2]);
    scratch.run(&[LOG, "--lateness=1h"]).counts(0);
    assert_eq!(has_deadlines(), [true; 2]);
}

#[test]
fn an_archive_that_is_being_written_holds_the_watermark() {
    let scratch = Scratch::new();
    let archive = crate::harness::gzip(&lines(0..300));
    scratch.write("logs/old.log.gz", &archive[..archive.len() - 20]);
    scratch.write(LOG, crowd(1_000_000));
    scratch.run(&["logs", "--lateness", "1h"]).counts(100);
    scratch.write("logs/old.log.gz", archive);
    assert_eq!(scratch.run(&["logs"]).counts(300).summary()["rejected"], 0);
    assert_eq!(watermark(&scratch), Some(1_000_000 - 3600));
}

#[test]
fn the_tables_are_those_of_the_lines_that_came_in_time() {
    for seed in 0..4 {
        println!("seed {seed}");
        let (scratch, mut rng) = (Scratch::new(), StdRng::seed_from_u64(seed));
        let (mut accepted, mut too_late, mut watermark) = (Vec::<Hit>::new(), 0, 0);
        for run in 0..12 {
            let hits = Vec::from_iter((0..150).map(|n| {
                let second = run * 30_000 + rng.random_range(-3000..3000) + n % 2 * 30_000;
                let url = ["/", "/a.css", "/b.css", "/c.css"][rng.random_range(0..4)];
                Hit::get(&format!("192.0.2.{}", rng.random_range(0..20)), second, url)
            }));
            too_late += hits.iter().filter(|hit| hit.micros < watermark).count();
            accepted.extend(hits.iter().filter(|hit| hit.micros >= watermark).cloned());
            // The newest lines are those that the next run's fall among.
            let crowd =
                (0..100).map(|n| Hit::get("192.0.2.99", run * 30_000 + 30_600, &format!("/{n}")));
            accepted.extend(crowd.clone());
            scratch.append("access.log", Log::of(hits.into_iter().chain(crowd)).bytes);

            let is_set = run >= seed as i64 && (seed, run) != (2, 6);
            let memory = ["--memory=16K", "--memory=1G"][rng.random_range(0..2)];
            let lateness = if is_set { "--lateness=20m" } else { "--lateness=none" };
            scratch.run(&["access.log", lateness, memory]).counts(250);
            if is_set {
                let mut times = Vec::from_iter(accepted.iter().map(|hit| hit.micros));
                times.sort_unstable();
                watermark = watermark.max(times[times.len() - 100] - 1200 * SECOND);
            }
        }
        assert_tables(&scratch.out(), &accepted, &Settings::default());
        assert!(too_late > 0 && rows(&scratch.out(), "rejects").len() == too_late);
    }
}

#[test]
fn sealed_state_gives_its_space_back() {
    let scratch = Scratch::new();
    let long = |n: i64| {
        String::from_iter(
            (0..50)
                .map(|part| format!("/{:x}", (n * 50 + part).wrapping_mul(0x5851_f42d_4c95_7f2d))),
        )
    };
    let hits = Vec::from_iter(
        (0..4000).map(|n| Hit::get(&format!("192.0.2.{}", n % 9), n * 2000, &long(n))),
    );
    scratch.write(LOG, Log::of(hits.clone()).bytes);
    let size = || fs::metadata(scratch.out().join(".sessionize/state.redb")).unwrap().len();
    scratch.run(&[LOG]).counts(4000);
    let before = size();
    scratch.run(&[LOG, "--lateness", "1h"]).counts(0);
    assert!(size() < before / 4, "{} of {before} bytes", size());

    let next = Hit::get("192.0.2.1", 4001 * 2000, "/");
    scratch.append(LOG, Log::of([next.clone()]).bytes);
    scratch.run(&[LOG]).counts(1);
    assert_tables(&scratch.out(), &[hits, vec![next]].concat(), &Settings::default());
}

#[test]
fn a_deleted_table_is_written_again_only_while_the_state_has_it() {
    let scratch = Scratch::having_read(400);
    scratch.run(&[LOG, "--lateness", "1h"]).counts(0);
    fs::remove_dir_all(scratch.out().join("users")).unwrap();
    scratch.run(&[LOG]).counts(0);
    scratch.holds(0..400);
    fs::remove_dir_all(scratch.out().join("sessions")).unwrap();
    scratch.run(&[LOG]).exits(1).says(&["lacks sealed rows", "--rebuild"]);
    scratch.run(&[LOG, "--rebuild"]).counts(400);
    scratch.holds(0..400);
}

#[test]
fn another_site_leaves_sealed_sessions_as_they_are() {
    let scratch = Scratch::new();
    let referer = Some(b"https://example.com/".to_vec());
    let hit = |second| Hit { referer: referer.clone(), ..Hit::get("192.0.2.1", second, "/") };
    scratch.write(LOG, [Log::of([hit(0), hit(9000)]).bytes, crowd(10_000)].concat());
    scratch.run(&[LOG, "--lateness", "10m"]).counts(102);
    scratch.run(&[LOG, "--site", "example.com"]).counts(0);
    let mut sessions = rows(&scratch.out(), "sessions");
    sessions.retain(|row| row["user_id"] == "192.0.2.1");
    sessions.sort_by_key(|row| row["session_index"].as_i64());
    assert_eq!(Vec::from_iter(sessions.iter().map(|row| &row["is_external"])), [true, false]);
}

#[test]
fn an_edited_source_holds_the_watermark_until_it_is_restored() {
    let scratch = Scratch::having_read(200);
    let edited = String::from_utf8(lines(0..300)).unwrap().replace("/000100", "/was-edited");
    scratch.write(LOG, edited);
    scratch.write("logs/other.log", crowd(1_000_000));
    scratch.run(&["logs", "--lateness", "1h"]).exits(1).says(&["was edited"]);
    scratch.write(LOG, lines(0..300));
    assert_eq!(scratch.run(&["logs"]).counts(100).summary()["rejected"], 0);
}

#[test]
fn a_whole_rotation_between_two_runs_is_not_too_late() {
    let scratch = Scratch::having_read(200);
    scratch.rename(LOG, "logs/access.log.2");
    scratch.write("logs/access.log.1", lines(200..300));
    scratch.write(LOG, crowd(1_000_000));
    assert_eq!(scratch.run(&[LOG, "--lateness", "1h"]).counts(200).summary()["rejected"], 0);
}

#[test]
fn a_rotation_without_hits_does_not_hold_the_watermark() {
    for nothing in [gzip(b""), b"\n".to_vec(), b"#Software: a server\n".to_vec()] {
        let scratch = Scratch::having_read(200);
        scratch.rename(LOG, "logs/access.log.2");
        scratch.write("logs/access.log.1", nothing);
        scratch.write(LOG, crowd(1_000_000));
        scratch.run(&[LOG, "--lateness", "1h"]).counts(100).warns_of_nothing();
        scratch.append(LOG, lines(200..210));
        assert_eq!(scratch.run(&[LOG]).counts(10).summary()["rejected"], 10);
    }
}

#[test]
fn the_only_copy_of_sealed_rows_is_never_offered_for_deletion() {
    let scratch = Scratch::having_read(400);
    scratch.run(&[LOG, "--lateness", "1h"]).counts(0);
    scratch.copy_tree("sessionize-out/.sessionize", "backup");
    scratch.append(LOG, lines(400..500));
    scratch.run(&[LOG]).counts(100);
    fs::remove_dir_all(scratch.out().join(".sessionize")).unwrap();
    scratch.rename("backup", "sessionize-out/.sessionize");
    scratch.run(&[LOG]).exits(1).says(&["keep that directory"]);
}

#[test]
fn a_year_of_single_hits_leaves_little_state_for_each_user() {
    const USERS: u64 = 20_000;
    let line = |user| {
        let second = 1_600_000_000 + user * 1576;
        format!(
            r#"{{"user_id":"{:016x}","timestamp":{second},"url":"/","status":200}}"#,
            user * 0x9e37_79b9_7f4a
        ) + "\n"
    };
    let scratch = Scratch::new();
    scratch.write(LOG, String::from_iter((0..USERS).map(line)));
    scratch.run(&[LOG, "--lateness", "1h", "--window", "1d"]).counts(USERS as usize);
    let state = fs::metadata(scratch.out().join(".sessionize/state.redb")).unwrap();
    let bytes = std::os::unix::fs::MetadataExt::blocks(&state) * 512;
    assert!(bytes <= 150 * USERS, "{bytes}");
}

#[test]
fn tables_with_sealed_rows_outlive_their_cursors() {
    for flags in [&[][..], &["--rebuild"]] {
        let scratch = Scratch::having_read(400);
        scratch.run(&[&[LOG, "--lateness", "1h"], flags].concat()).exits(0);
        fs::remove_dir_all(scratch.out().join(".sessionize/cursors")).unwrap();
        scratch.append(LOG, lines(400..500));
        scratch.run(&[LOG]).counts(100);
        scratch.holds(0..500);
    }
}
