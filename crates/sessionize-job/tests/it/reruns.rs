//! After any number of runs, the tables are those of one run over every line.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use sessionize_core::state::{Space, StateStore, StateWriter};
use state_store::DiskStore;

use crate::any_order::traffic::{self, pick};
use crate::harness::{Hit, IN_THE_STATE, Log, Scratch, TABLES, rows, table_files};
use crate::model::{Settings, assert_rejects, assert_tables};
use crate::numbered::{LOG, hits, lines};

#[test]
fn any_split_of_shuffled_lines_over_runs() {
    for seed in 0..6 {
        println!("seed {seed}");
        let (scratch, mut rng) = (Scratch::new(), StdRng::seed_from_u64(seed));
        let settings = traffic::settings(&mut rng);
        let mut hits = traffic::hits(&mut rng, 2 + 5 * seed as usize, &settings);
        hits.shuffle(&mut rng);
        let (first, second) = hits.split_at(hits.len() / 2);
        let logs = [traffic::log(&mut rng, 0, first), traffic::log(&mut rng, 1, second)];
        let sources = [("a.log", &logs[0]), ("b.log", &logs[1])];
        let mut unwritten = logs
            .each_ref()
            .map(|log| Vec::from_iter(log.bytes.split_inclusive(|byte| *byte == b'\n')));

        let (mut flags, mut counted, mut summary) = (settings.flags(), 0, serde_json::Value::Null);
        for runs_left in (1..=8).rev() {
            for ((name, _), lines) in sources.iter().zip(&mut unwritten) {
                let most = lines.len() * 2 / runs_left;
                let count = if runs_left == 1 { lines.len() } else { rng.random_range(0..=most) };
                scratch.append(name, Vec::from_iter(lines.drain(..count)).concat());
            }
            flags.push(format!("--threads={}", rng.random_range(1..=4)));
            flags.push(format!("--memory={}", pick(&mut rng, &["16K", "1M", "1G"])));
            let args = Vec::from_iter(flags.iter().map(String::as_str).chain(["a.log", "b.log"]));
            summary = scratch.run(&args).exits(0).summary();
            counted += summary["lines"].as_u64().unwrap() as usize;
            flags.clear();
        }
        assert_eq!(counted, logs[0].lines + logs[1].lines);
        assert_tables(&scratch.out(), &[&logs[0].hits[..], &logs[1].hits].concat(), &settings);
        assert_rejects(&scratch.out(), &sources);
        let sessions = rows(&scratch.out(), "sessions");
        assert_eq!(summary["sessions"], sessions.len());
        assert_eq!(summary["visits"], sessions.iter().filter(|row| row["pageviews"] != 0).count());
        assert_eq!(summary["users"], rows(&scratch.out(), "users").len());
    }
}

/// Appends one user's hits at each step's seconds, and expects that step's number of sessions.
fn check_steps(steps: &[(&[i64], usize)]) {
    let (scratch, mut all) = (Scratch::new(), Vec::new());
    for (seconds, sessions) in steps {
        let log = Log::of(seconds.iter().map(|at| Hit::get("192.0.2.1", *at, &format!("/{at}"))));
        scratch.append("access.log", log.bytes);
        all.extend(log.hits);
        let summary = scratch.run(&["access.log"]).counts(seconds.len()).summary();
        assert_eq!(summary["sessions"], *sessions);
        assert_tables(&scratch.out(), &all, &Settings::default());
    }
}

#[test]
fn a_late_line_extends_a_session_by_up_to_the_gap() {
    check_steps(&[(&[0, 100], 1), (&[50], 1), (&[-1800], 1), (&[1900], 1), (&[3701], 2)]);
}

#[test]
fn a_late_line_joins_two_sessions_and_renumbers_the_later_ones() {
    check_steps(&[(&[0, 3600, 10_000, 20_000], 4), (&[1800], 3)]);
}

#[test]
fn a_late_session_renumbers_the_later_ones() {
    check_steps(&[(&[0, 10_000, 20_000], 3), (&[5000], 4), (&[-1801], 5)]);
}

#[test]
fn a_user_with_a_thousand_sessions() {
    let hours = Vec::from_iter((0..1000).map(|hour| hour * 3600));
    let half_hours = Vec::from_iter(hours.iter().map(|hour| hour + 1800));
    check_steps(&[
        (&hours, 1000),
        (&[1000 * 3600], 1001),
        (&[-3600], 1002),
        (&[500 * 3600 + 1800], 1001),
        (&half_hours, 2),
        (&[-7200, 2000 * 3600], 4),
    ]);
}

#[test]
fn a_moved_and_a_copied_output_go_on_independently() {
    let scratch = Scratch::having_read(100);
    scratch.copy_tree("sessionize-out", "copied");
    scratch.rename("sessionize-out", "moved");
    scratch.append(LOG, lines(100..110));
    scratch.run(&[LOG, "--out=moved"]).counts(10);
    assert_tables(&scratch.path("copied"), &hits(0..100), &Settings::default());
    scratch.append(LOG, lines(110..120));
    scratch.run(&[LOG, "--out=copied"]).counts(20);
    assert_tables(&scratch.path("moved"), &hits(0..110), &Settings::default());
    assert_tables(&scratch.path("copied"), &hits(0..120), &Settings::default());
    assert!(!scratch.out().exists());
}

#[test]
fn a_deleted_table_is_written_again_without_the_logs() {
    let (scratch, mut log) = (Scratch::having_read(100), Log::of(hits(0..100)));
    log.rejected(b"nonsense", "malformed line");
    scratch.write(LOG, &log.bytes);
    scratch.run(&["logs"]).counts(1);
    scratch.remove(LOG);
    for table in IN_THE_STATE {
        fs::remove_dir_all(scratch.out().join(table)).unwrap();
        scratch.run(&["logs"]).counts(0);
        scratch.holds(0..100);
        assert_rejects(&scratch.out(), &[(LOG, &log)]);
    }
    fs::remove_dir_all(scratch.out().join("hits")).unwrap();
    scratch.run(&["logs"]).exits(1).says(&["kept nowhere else", "backup"]);
}

/// What a crash between saving the state and publishing leaves.
#[test]
fn tables_behind_the_state_catch_up() {
    let scratch = Scratch::having_read(100);
    scratch.run(&[LOG, "--no-hits", "--force"]).counts(0);
    scratch.copy_tree("sessionize-out", "behind");
    // A hit in each pause joins sessions, so that rows have to go as well.
    let late = Log::of((1..=4).map(|n| Hit::get("192.0.2.1", 1200 * n, "/late")));
    for line in late.bytes.split_inclusive(|byte| *byte == b'\n') {
        scratch.append(LOG, line);
        scratch.run(&[LOG]).counts(1);
    }
    scratch.rename("sessionize-out/.sessionize/state.redb", "behind/.sessionize/state.redb");
    scratch.run(&[LOG, "--out=behind"]).counts(0);
    assert_tables(
        &scratch.path("behind"),
        &[hits(0..100), late.hits].concat(),
        &Settings::default(),
    );
}

#[test]
fn a_table_from_an_older_backup_catches_up() {
    let scratch = Scratch::having_read(100);
    scratch.copy_tree("sessionize-out", "backup");
    for end in [110, 120] {
        scratch.append(LOG, lines(end - 10..end));
        scratch.run(&[LOG]).counts(10);
    }
    for table in IN_THE_STATE {
        fs::remove_dir_all(scratch.out().join(table)).unwrap();
        scratch.rename(&format!("backup/{table}"), &format!("sessionize-out/{table}"));
        scratch.run(&[LOG]).counts(0);
        scratch.holds(0..120);
    }
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let scratch = Scratch::having_read(10);
    let mut store = DiskStore::open(scratch.out().join(".sessionize/state.redb")).unwrap();
    let mut writer = store.writer(Space(0));
    writer.put(b"head", br#"{"format": 3}"#).unwrap();
    writer.finish().unwrap();
    store.commit().unwrap();
    drop(store);
    for args in [&["run", LOG][..], &["status"], &["reap"]] {
        scratch.sessionize(args).exits(1).says(&["format 3", "upgrade"]);
    }
    scratch.holds(0..10);
}

fn files(scratch: &Scratch, table: &str) -> BTreeSet<PathBuf> {
    table_files(&scratch.out(), table).into_iter().collect()
}

#[test]
fn a_run_with_nothing_new_changes_no_table_file() {
    let scratch = Scratch::having_read(100);
    let before = TABLES.map(|table| files(&scratch, table));
    scratch.compress(LOG);
    scratch.run(&["logs"]).counts(0);
    assert_eq!(TABLES.map(|table| files(&scratch, table)), before);
}

#[test]
fn untouched_parts_keep_their_files() {
    // More sessions than one part holds.
    let visit = |n: i64| Hit::get(&format!("192.0.2.{}", n % 200), n / 200 * 3600, "/");
    let scratch = Scratch::new();
    scratch.write(LOG, Log::of((0..70_000).map(visit)).bytes);
    scratch.run(&[LOG]).counts(70_000);
    let before = files(&scratch, "sessions");
    scratch.append(LOG, Log::of([visit(0)]).bytes);
    assert_eq!(scratch.run(&[LOG]).counts(1).summary()["sessions"], 70_000);
    let after = files(&scratch, "sessions");
    assert!(before.len() > 1, "{before:?}");
    assert_eq!(before.difference(&after).count(), 1, "{before:?} became {after:?}");
}

#[test]
fn a_file_name_is_never_used_for_other_contents() {
    let (scratch, mut seen) = (Scratch::having_read(20), std::collections::HashMap::new());
    for (round, flags) in (1..).zip([&[][..], &["--rebuild"], &["--rebuild", "--gap=1m"], &[]]) {
        scratch.append(LOG, lines(round * 20..round * 20 + 20));
        scratch.run(&[&[LOG], flags].concat()).exits(0);
        for path in TABLES.iter().flat_map(|table| table_files(&scratch.out(), table)) {
            let content = fs::read(&path).unwrap();
            assert!(*seen.entry(path.clone()).or_insert(content.clone()) == content, "{path:?}");
        }
    }
}

#[test]
fn users_who_come_back_rewrite_only_their_own_parts() {
    let scratch = Scratch::new();
    let hit = |user: i64, second| Hit::get(&format!("2001:db8::{user:x}"), second, "/");
    let mut log = Log::of((0..15_000).map(|user| hit(user, user)));
    scratch.write("access.log", &log.bytes);
    scratch.run(&["access.log"]).counts(15_000);
    let before = table_files(&scratch.out(), "users");

    for back in [hit(1, 20_000), hit(2, 20_000), hit(5000, 20_000)] {
        log.accepted(&back.ncsa(), back);
    }
    scratch.write("access.log", &log.bytes);
    scratch.run(&["access.log"]).counts(3);
    let after = table_files(&scratch.out(), "users");
    let rewritten = before.iter().filter(|part| !after.contains(part)).count();
    assert!(before.len() >= 9 && rewritten == 2, "{rewritten} of {}", before.len());
    assert_tables(&scratch.out(), &log.hits, &Settings::default());
}
