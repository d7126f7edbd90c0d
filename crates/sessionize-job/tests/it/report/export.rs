use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{Hit, Scratch, TABLES, rows};

#[test]
fn a_csv_opens_right_in_a_spreadsheet() {
    let hits = ["/a,\"b\"", "=1+1", "/é"]
        .into_iter()
        .zip([0, 1, 9000])
        .map(|(url, at)| Hit::get("192.0.2.1", at, url));
    let scratch = Scratch::with_hits(hits, &["--timezone=Asia/Tokyo"]);
    let export = |more: &[&str]| {
        scratch
            .sessionize(
                &[&["export", "hits", "--columns=timestamp,path,session_index,bot"], more].concat(),
            )
            .exits(0)
            .stdout
    };
    let ascii = "timestamp,path,session_index,bot\n2026-03-02 19:00:00,\"/a,\"\"b\"\"\",0,\n2026-03-02 19:00:01,'=1+1,0,\n";
    assert_eq!(export(&["--until=2026-03-02T20:00"]), ascii);
    assert_eq!(export(&[]), format!("\u{feff}{ascii}2026-03-02 21:30:00,/é,1,\n"));
    assert!(export(&["--raw", "--filter=path==*"]).ends_with("bot\n2026-03-02 19:00:01,=1+1,0,\n"));
    let row: Value =
        serde_json::from_str(&export(&["--format=jsonl", "--filter=path=/é"])).unwrap();
    assert_eq!(
        row,
        json!({"timestamp": "2026-03-02T21:30:00+09:00", "path": "/é", "session_index": 1, "bot": null})
    );
}

#[test]
fn parquet_has_every_tables_own_rows() {
    let scratch = Scratch::having_read(60);
    for table in TABLES {
        let file = scratch
            .command(&["export", table, "--format=parquet", "--memory=1K"])
            .output()
            .unwrap();
        scratch.write(&format!("copy/{table}/all.parquet"), file.stdout);
        let [mut found, mut stored] =
            [scratch.path("copy"), scratch.out()].map(|out| rows(&out, table));
        for row in found.iter_mut().filter(|_| table == "hits") {
            assert!(row.as_object_mut().unwrap().remove("session_index").unwrap().is_u64());
        }
        found.sort_by_key(Value::to_string);
        stored.sort_by_key(Value::to_string);
        assert_eq!(found, stored, "{table}");
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly_and_a_wrong_name_loudly() {
    let scratch = Scratch::having_read(2000);
    let mut child = scratch
        .command(&["export", "hits"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    crate::harness::Outcome::from(child.wait_with_output().unwrap()).exits(0).warns_of_nothing();
    scratch.sessionize(&["export", "visits"]).exits(2).says(&["sessions"]);
    scratch.sessionize(&["export", "users", "--filter=path=/"]).exits(2).says(&["first_seen"]);
    scratch.sessionize(&["export", "rejects", "--since=1d"]).exits(2).says(&["has no time"]);
}
