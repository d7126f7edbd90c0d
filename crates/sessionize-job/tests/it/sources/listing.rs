//! `sessionize sources` and `-v` say what became of each file.

use serde_json::json;

use crate::harness::Scratch;
use crate::numbered::{LOG, lines};

#[test]
fn sources_lists_every_file_met() {
    let scratch = Scratch::having_read(20);
    scratch.write("logs/copy", lines(0..20));
    scratch.write("logs/damaged", b"\x1f\x8b\x08\0\0\0\0\0\0\0\xff\xff\xff\xff");
    scratch.age("logs/damaged");
    scratch.write("logs/half", &lines([50])[..40]);
    scratch.write("logs/notes", "hunter2\n");
    scratch.run(&["logs"]).exits(1);

    let listing = scratch.sessionize(&["sources", "--json"]).exits(0);
    assert!(!listing.stdout.contains("hunter2"));
    let rows = listing.summary()["sources"].as_array().unwrap().clone();
    let states = Vec::from_iter(rows.iter().map(|row| &row["state"]));
    assert_eq!(states, ["read", "copy", "refused", "waiting", "not a log"]);
    assert!(rows[1..].iter().all(|row| row["reason"].is_string()), "{rows:?}");
    assert_eq!(
        json!(["lines", "first_hit", "last_hit"].map(|key| &rows[0][key])),
        json!([20, "2026-03-02T10:00:00Z", "2026-03-02T10:19:00Z"])
    );
    assert!(rows[0]["path"].as_str().unwrap().ends_with(LOG) && rows[0]["format"].is_string());
}

#[test]
fn verbose_runs_log_decisions_and_then_times() {
    let scratch = Scratch::having_read(20);
    scratch.append(LOG, lines([20]));
    let once = scratch.run(&[LOG, "-v"]).counts(1).says(&["reading on in a known source", LOG]);
    assert!(!once.stderr.contains("read and folded"));
    scratch.run(&[LOG, "-vv"]).counts(0).says(&["is unchanged", "read and folded", "seconds"]);
}
