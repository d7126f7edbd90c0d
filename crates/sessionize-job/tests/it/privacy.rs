//! `--anonymize`, `--keep` and `erase`, judged by what is left in every file.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use sessionize_core::state::{self, Space, StateError};
use state_store::DiskStore;
use test_servers::doris::Doris;
use twox_hash::XxHash3_64;

use crate::harness::{Hit, Log, SECOND, START, Scratch, TABLES, rows};
use crate::model::AGENTS;

const WHO: &str = "203.0.113.77";
const DAY: i64 = 86_400;

/// The files that hold `text`: as they are, as rows, or as the decompressed records of a state.
fn traces(out: &Path, text: impl AsRef<[u8]>) -> Vec<String> {
    let mut found = Vec::new();
    for path in walkdir::WalkDir::new(out).into_iter().map(|entry| entry.unwrap().into_path()) {
        let mut content = fs::read(&path).unwrap_or_default();
        if path.ends_with("state.redb") {
            let store = DiskStore::open_read_only(&path).unwrap();
            for space in 0..=u8::MAX {
                let add = |key: &[u8], value: &[u8]| {
                    content.extend([key, value].concat());
                    Ok::<_, StateError>(())
                };
                state::scan_bytes(&store, Space(space), add).unwrap();
            }
        } else if path.join(".manifest").exists() {
            let table = rows(path.parent().unwrap(), path.file_name().unwrap().to_str().unwrap());
            content = json!(table).to_string().into();
        }
        found.extend(
            memchr::memmem::find(&content, text.as_ref()).map(|_| path.display().to_string()),
        );
    }
    found
}

fn hit(client: &str, seconds: i64, url: &str) -> Hit {
    Hit { user_agent: Some(AGENTS[0].text.into()), ..Hit::get(client, seconds, url) }
}

/// Five clients with a session each day, for so many days from `first`.
fn crowd(first: i64, days: i64) -> impl Iterator<Item = Hit> {
    (0..days * 20).map(move |n| {
        hit(
            &format!("192.0.2.{}", n % 5),
            first + n / 20 * DAY + n % 20,
            ["/", "/a.css", "/b"][n as usize % 3],
        )
    })
}

fn sorted(out: &Path, table: &str, keeps: impl Fn(&Value) -> bool) -> Vec<String> {
    let mut found =
        Vec::from_iter(rows(out, table).iter().filter(|row| keeps(row)).map(Value::to_string));
    found.sort();
    found
}

fn assert_mirrored(scratch: &Scratch, mirror: &Doris) {
    let status = scratch.sessionize(&["status", "--json"]).summary();
    for (table, listed) in TABLES.into_iter().zip(status["tables"].as_array().unwrap()) {
        let local = rows(&scratch.out(), table).len();
        assert_eq!(
            [mirror.rows(table).len(), listed["rows"].as_u64().unwrap() as usize],
            [local; 2],
            "{table}"
        );
    }
    let visits =
        rows(&scratch.out(), "sessions").iter().filter(|row| row["pageviews"] != 0).count();
    assert_eq!(status["visits"], visits);
}

fn all_tables(mirror: &Doris) -> String {
    format!("--to={}?tables={}", mirror.url(), TABLES.join(","))
}

#[test]
fn an_erased_client_leaves_every_file_and_a_mirror_that_was_away_and_stays_away() {
    for flags in [&[][..], &["--lateness=1h"], &["--no-hits"]] {
        let (scratch, mirror) = (Scratch::new(), Doris::start());
        let to = if flags == ["--no-hits"] {
            format!("--to={}", mirror.url())
        } else {
            all_tables(&mirror)
        };
        let theirs =
            [hit(WHO, -DAY, "/diary"), Hit::get(WHO, 0, "/diary"), hit(WHO, 9 * DAY, "/diary")];
        let mut log =
            Log::of(theirs.into_iter().chain(crowd(0, 10)).chain([hit("203.0.113.7", 5, "/")]));
        log.rejected(format!("{WHO} nonsense").as_bytes(), "malformed line");
        log.rejected(b"203.0.113.7 nonsense", "malformed line");
        scratch.write("access.log", &log.bytes);
        scratch.run(&[&["access.log"], flags].concat()).exits(0);
        scratch.run(&["access.log", "--rebuild", &to]).exits(0);
        scratch.sessionize(&["report", "--show-addresses"]).exits(0);
        let out = scratch.out();
        let others = || {
            ["sessions", "users", "rejects", "traffic"]
                .map(|table| sorted(&out, table, |row| !row.to_string().contains(WHO)))
        };
        let (before, theirs) =
            (others(), sorted(&out, "users", |row| row.to_string().contains(WHO)));
        let id = serde_json::from_str::<Value>(&theirs[0]).unwrap()["user_id"]
            .as_str()
            .unwrap()
            .to_owned();

        let erase = |more: &[&str]| {
            scratch.sessionize(&[&["erase", "--json", "--client", WHO], more].concat()).exits(0)
        };
        assert_eq!(erase(&["--dry-run"]).summary()["users"], 2);
        assert!(traces(&out, WHO).len() > 8);
        let said = erase(&[]).says(&["report.html", ".sessionize/old/"]).summary();
        assert_eq!(
            [&said["rows"]["sessions"], &said["rows"]["rejects"], &said["mirrors_to_follow"][1]],
            [&json!(3), &json!(1), &Value::Null]
        );
        assert_eq!(traces(&out, WHO), [""; 0], "{flags:?}");
        assert_eq!(traces(&out, XxHash3_64::oneshot(id.as_bytes()).to_le_bytes()), [""; 0]);
        assert_eq!(others(), before);

        scratch.append(
            "access.log",
            Log::of([hit("192.0.2.1", 9 * DAY + 50, "/"), hit(WHO, 9 * DAY + 50, "/")]).bytes,
        );
        assert_eq!(scratch.run(&["access.log", &to]).counts(2).summary()["erased"], 1);
        assert!(
            !format!("{:?}", ["sessions", "top", "rejects"].map(|table| mirror.rows(table)))
                .contains(WHO)
        );
        if flags != ["--no-hits"] {
            assert_mirrored(&scratch, &mirror);
        }
        scratch.write("sessionize-out/.sessionize/state.redb", "damaged");
        assert_eq!(
            scratch.run(&["access.log", "--rebuild", "--force"]).exits(0).summary()["erased"],
            5
        );
        assert!(!json!(TABLES.map(|table| rows(&out, table))).to_string().contains(WHO));
    }
}

#[test]
fn an_address_that_many_share_needs_force_and_a_user_is_erased_alone() {
    let named = |n: i64| Hit { user_id: Some(format!("user{n}").into()), ..hit(WHO, n, "/") };
    let scratch = Scratch::with_hits((0..22).map(named), &[]);
    scratch.sessionize(&["erase", "--user=user1"]).exits(0);
    assert_eq!(rows(&scratch.out(), "users").len(), 21);
    assert!(json!(rows(&scratch.out(), "top")).to_string().contains(WHO));
    scratch.sessionize(&["erase", "--client", WHO]).exits(1).says(&["21 users", "--force"]);
    scratch.sessionize(&["erase", "--client", WHO, "--force"]).exits(0);
    assert_eq!(traces(&scratch.out(), "user2"), [""; 0]);
    scratch.sessionize(&["erase", "--client=203.0.113"]).exits(2);
}

#[test]
fn anonymising_changes_no_count_whether_first_or_later() {
    let personal = Hit {
        referer: Some(b"https://me:hunter2@a.example/?id=hunter2".into()),
        ..hit(WHO, 0, "/u/ann@example.org?t=hunter2&gclid=hunter2")
    };
    let mut log = Log::of(
        [personal, hit("203.0.113.78", 0, "/"), hit(WHO, 1, "/3f9a61c07be24d58a1f0c9e7.css")]
            .into_iter()
            .chain(crowd(0, 10)),
    );
    log.rejected(format!("{WHO} nonsense").as_bytes(), "malformed line");
    let scratch = Scratch::new();
    scratch.write("access.log", &log.bytes);
    let shape = |out: &str| {
        let columns = ["started_at", "hits", "pageviews", "session_index", "verdict", "channel"];
        let mut all = Vec::from_iter(
            rows(&scratch.path(out), "sessions")
                .iter()
                .map(|row| json!(columns.map(|it| &row[it])).to_string()),
        );
        all.sort();
        (all, sorted(&scratch.path(out), "traffic", |_| true))
    };
    scratch.run(&["access.log", "--out=later", "--lateness=1h"]).exits(0);
    scratch.run(&["access.log", "--out=later", "--rebuild"]).exits(0);
    let plain = shape("later");
    scratch
        .run(&["access.log", "--out=first", "--anonymize"])
        .exits(1)
        .says(&["SESSIONIZE_SECRET"]);
    scratch
        .run(&["access.log", "--out=first", "--anonymize", "--secret-file=first/key"])
        .exits(1)
        .says(&["outside"]);
    scratch.run(&["access.log", "--out=first", "--anonymize", "--secret-file=key"]).exits(0);
    scratch.run(&["access.log", "--out=later", "--anonymize"]).exits(1).says(&["recompute"]);
    scratch
        .sessionize(&["recompute", "--out=later", "--anonymize", "--secret-file=key"])
        .exits(0)
        .says(&["old/"]);
    let key = fs::read_to_string(scratch.path("key")).unwrap();
    for out in ["first", "later"] {
        assert_eq!(shape(out), plain);
        for text in [WHO, "hunter2", "ann@", "3f9a61", "nonsense", key.trim()] {
            assert_eq!(traces(&scratch.path(out), text), [""; 0], "{text}");
        }
        scratch.write("copy.log", Log::of(crowd(9 * DAY, 1)).bytes);
        assert_eq!(
            scratch.run(&["copy.log", "--out", out]).summary()["accepted"],
            0,
            "repeats are still found"
        );
    }
    for table in ["sessions", "users", "hits", "rejects"] {
        assert_eq!(
            sorted(&scratch.path("first"), table, |row| row["reason"] != "too late"),
            sorted(&scratch.path("later"), table, |row| row["reason"] != "too late")
        );
    }

    assert_eq!(
        scratch.sessionize(&["erase", "--out=first", "--json", "--client", WHO]).summary()["users"],
        1
    );
    assert_eq!(
        scratch.run(&["access.log", "copy.log", "--out=first", "--rebuild"]).summary()["erased"],
        2
    );
    scratch.write("key", "another");
    scratch.run(&["access.log", "--out=first"]).exits(1).says(&["another secret"]);
    scratch.remove("key");
    scratch.run(&["access.log", "--out=first"]).exits(1).says(&["put it back"]);
}

#[test]
fn old_rows_go_by_force_and_totals_stay_through_a_recompute() {
    for flags in [&[][..], &["--lateness=1h"]] {
        let (scratch, mirror) = (Scratch::new(), Doris::start());
        let (now, to) = (jiff::Timestamp::now().as_second() - START / SECOND, all_tables(&mirror));
        let hits = [hit(WHO, now - 200 * DAY, "/")]
            .into_iter()
            .chain(crowd(now - 100 * DAY, 3))
            .chain(crowd(now - 9 * DAY, 8));
        scratch.write("access.log", Log::of(hits).bytes);
        scratch.run(&[&["access.log", &to], flags].concat()).exits(0);
        let out = scratch.out();
        let lasting = || {
            ["users", "traffic"]
                .map(|table| sorted(&out, table, |row| !row.to_string().contains(WHO)))
        };
        let before = lasting();

        scratch.run(&["access.log", "--keep=90"]).exits(2);
        scratch.run(&["access.log", "--keep=90m"]).exits(2).says(&["1d"]);
        scratch.run(&["access.log", "--keep=90d"]).exits(1).says(&["61 rows of hits", "--force"]);
        assert_eq!(
            scratch.run(&["access.log", "--keep=90d", "--force", &to]).exits(0).summary()["sessions"],
            40
        );
        assert_mirrored(&scratch, &mirror);
        assert_eq!(traces(&out, WHO), [""; 0]);
        let sessions = sorted(&out, "sessions", |row| row["session_index"].as_u64() >= Some(3));
        assert_eq!((sessions.len(), lasting()), (40, before.clone()));

        scratch.sessionize(&["recompute", "--gap=1h", &to]).exits(0);
        assert_eq!((sorted(&out, "sessions", |_| true), lasting()), (sessions, before));
        assert_mirrored(&scratch, &mirror);
        scratch.sessionize(&["recompute", "--window=1h"]).exits(1).says(&["expired"]);
        scratch.run(&["access.log", "--rebuild"]).exits(1).says(&["traffic", "--force"]);

        scratch.append(
            "access.log",
            Log::of([hit(WHO, now - 95 * DAY, "/"), hit("192.0.2.1", now - 60, "/")]).bytes,
        );
        assert_eq!(
            scratch.run(&["access.log", "--keep=400d", &to]).counts(2).summary()["expired"],
            1
        );
        assert_eq!(sorted(&out, "sessions", |row| row["session_index"] == 11).len(), 1);
        assert_mirrored(&scratch, &mirror);
    }
}

#[test]
fn the_paths_that_only_an_erased_user_had_leave_top() {
    for flags in [&[][..], &["--no-hits"]] {
        let scratch = Scratch::new();
        let theirs = [hit(WHO, 0, &format!("/whois/{WHO}")), hit(WHO, 1, "/b")];
        scratch.write("access.log", Log::of(theirs.into_iter().chain(crowd(0, 1))).bytes);
        scratch.run(&[&["access.log"], flags].concat()).exits(0);
        scratch.sessionize(&["erase", "--client", WHO]).exits(0);
        assert_eq!(traces(&scratch.out(), WHO), [""; 0]);
        assert!(rows(&scratch.out(), "top").iter().any(|row| row["value"] == "/b"));
    }
}

#[test]
fn a_mistyped_erasure_deletes_no_old_copy() {
    let scratch = Scratch::having_read(10);
    scratch.sessionize(&["recompute"]).exits(0);
    scratch.sessionize(&["erase", "--user=nobody"]).exits(1).says(&["old copies", "--force"]);
    scratch.sessionize(&["erase", "--user=nobody", "--force"]).exits(0);
}

#[test]
fn an_anonymised_client_is_found_however_the_log_spelled_it() {
    for spelling in ["2001:DB8::A", "2001:db8:0:0:0:0:0:a"] {
        let scratch = Scratch::new();
        scratch.write("access.log", Log::of([hit(spelling, 0, "/")]).bytes);
        scratch.run(&["access.log", "--anonymize", "--secret-file=key"]).exits(0);
        let erased = scratch.sessionize(&["erase", "--client=2001:db8::a", "--json"]).exits(0);
        assert_eq!(erased.summary()["users"], 1);
    }
}

#[test]
fn a_recompute_keeps_the_time_and_the_one_start_of_a_session_that_began_before_the_cut_off() {
    let (scratch, now) = (Scratch::new(), jiff::Timestamp::now().as_second() - START / SECOND);
    scratch.write(
        "access.log",
        Log::of((0..500).map(|n| hit(WHO, now - 4 * DAY + n * 600, "/"))).bytes,
    );
    scratch.run(&["access.log"]).exits(0);
    scratch.run(&["access.log", "--keep=2d", "--force"]).exits(0);
    let lasting = || ["users", "traffic"].map(|table| sorted(&scratch.out(), table, |_| true));
    let before = lasting();
    for _ in 0..2 {
        scratch.sessionize(&["recompute"]).exits(0);
        assert_eq!(lasting(), before);
    }
}
