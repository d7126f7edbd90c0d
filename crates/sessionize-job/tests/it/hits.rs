//! The `hits` table, and `recompute`.

use serde_json::{Value, json};
use test_servers::doris::Doris;

use crate::harness::{Hit, Log, SECOND, Scratch, rows, table_files};
use crate::model::{Settings, assert_tables};
use crate::numbered::{LOG, lines};

fn hits() -> Vec<Hit> {
    (0..300)
        .map(|n| Hit::get(&format!("192.0.2.{}", n % 7), n * 100, &format!("/p/{}?n={n}", n % 11)))
        .collect()
}

#[test]
fn each_line_has_one_row_at_its_offset_in_few_files() {
    let (scratch, log) = (Scratch::new(), Log::of(hits()).bytes);
    for some in Vec::from_iter(log.split_inclusive(|byte| *byte == b'\n')).chunks(10) {
        scratch.append(LOG, some.concat());
        scratch.run(&[LOG]).counts(10);
    }
    let mut found = rows(&scratch.out(), "hits");
    found.sort_by_key(|row| row["byte_offset"].as_u64());
    assert_eq!(found.len(), 300);
    for (row, hit) in found.iter().zip(hits()) {
        assert!(log[row["byte_offset"].as_u64().unwrap() as usize..].starts_with(&hit.ncsa()));
        let url = format!("{}?{}", row["path"].as_str().unwrap(), row["query"].as_str().unwrap());
        assert_eq!((url.into_bytes(), &row["timestamp"]), (hit.url, &json!(hit.micros)));
    }
    assert!(table_files(&scratch.out(), "hits").len() < 10);
}

#[test]
fn a_url_is_kept_whole_unless_its_path_and_query_spell_it() {
    let expected = [
        ("/a", json!(["/a", null, null])),
        ("/a?", json!(["/a", null, "/a?"])),
        ("/a?b?#c", json!(["/a", "b?#c", null])),
        ("/a#b?c", json!(["/a", null, "/a#b?c"])),
        ("/%61;v=1?b", json!(["/a", "b", "/%61;v=1?b"])),
    ];
    let scratch = Scratch::new();
    let hits = (0..).zip(&expected).map(|(n, (url, _))| Hit::get("192.0.2.1", n, url));
    scratch.write(LOG, Log::of(hits).bytes);
    scratch.run(&[LOG]).counts(5);
    let found = rows(&scratch.out(), "hits").into_iter();
    let found = found.map(|row| json!(["path", "query", "logged_url"].map(|name| &row[name])));
    assert_eq!(Vec::from_iter(found), expected.map(|(_, row)| row));
}

#[test]
fn recompute_needs_no_logs_and_mirrors_follow() {
    let (scratch, mirror, log) = (Scratch::new(), Doris::start(), Log::of(hits()).bytes);
    let url = mirror.url() + "?tables=sessions,hits";
    scratch.write(LOG, [&log[..], b"nonsense\n"].concat());
    scratch.run(&[LOG, "--to", &url]).counts(301);
    assert_eq!((mirror.rows("hits").len(), mirror.rows("sessions").len()), (300, 7));
    assert!(mirror.sql("DESC `users`").is_err());
    scratch.run(&[LOG, "--gap=1m"]).exits(1).says(&["sessionize recompute"]);

    scratch.rename(LOG, "elsewhere");
    let settings = Settings {
        gap_micros: 60 * SECOND,
        window_minutes: 60,
        timezone: "Asia/Tokyo",
        ..Settings::default()
    };
    let flags = settings.flags();
    let words = ["recompute", "--to", &url].into_iter().chain(flags.iter().map(String::as_str));
    scratch.sessionize(&Vec::from_iter(words)).exits(0);
    assert_tables(&scratch.out(), &hits(), &settings);
    assert_eq!((mirror.rows("hits").len(), mirror.rows("sessions").len()), (300, 300));
    assert_eq!(rows(&scratch.out(), "rejects").len(), 1);
    scratch.run(&["elsewhere"]).counts(0);
    scratch
        .sessionize(&["recompute", "--exclude=/p/1"])
        .exits(1)
        .says(&["needs the lines", "--rebuild"]);
}

#[test]
fn the_table_goes_only_by_force_and_a_late_one_is_not_recomputed() {
    let scratch = Scratch::having_read(20);
    scratch.run(&[LOG, "--no-hits"]).exits(1).says(&["20", "--force"]);
    scratch.run(&[LOG, "--no-hits", "--force"]).counts(0);
    assert!(!scratch.out().join("hits").exists());
    scratch.sessionize(&["recompute"]).exits(1).says(&["--hits"]);

    scratch.append(LOG, lines(20..30));
    scratch.run(&[LOG, "--hits"]).counts(10);
    assert_eq!(rows(&scratch.out(), "hits").len(), 10);
    assert!(scratch.sessionize(&["status"]).stdout.contains("10 rows, of the lines read since"));
    let answer: Value = scratch.sessionize(&["query", "hits", "--json"]).summary();
    assert!(answer["notes"].to_string().contains("lacks the lines"), "{answer}");
    scratch.sessionize(&["recompute"]).exits(1).says(&["--rebuild"]);
}
