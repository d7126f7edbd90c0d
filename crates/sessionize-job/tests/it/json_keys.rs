//! What `--json` prints, as it is promised. A line of a snapshot may be added, but not changed or removed.

use std::collections::BTreeSet;

use insta::assert_snapshot;
use serde_json::Value;
use test_servers::doris::Doris;

use crate::harness::Scratch;
use crate::numbered::{LOG, lines};

/// Adds a line for each key, with the type of its value.
fn collect(path: &str, value: &Value, keys: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(members) => {
            return members
                .iter()
                .for_each(|(key, at)| collect(&format!("{path}.{key}"), at, keys));
        }
        Value::Array(items) if !items.is_empty() => {
            return items.iter().for_each(|item| collect(&format!("{path}[]"), item, keys));
        }
        Value::Array(_) => "list",
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
    };
    keys.insert(format!("{path}: {kind}\n"));
}

fn keys(value: &Value) -> String {
    let mut keys = BTreeSet::new();
    collect("", value, &mut keys);
    keys.into_iter().collect()
}

#[test]
fn each_command() {
    let (scratch, mirror) = (Scratch::having_read(200), Doris::start());
    let json = |args: &[&str]| scratch.sessionize(&[args, &["--json"]].concat()).exits(0).summary();
    scratch.append(LOG, "nonsense\n");
    scratch.write("logs/copy.log", lines(0..100));
    let run = json(&["run", "logs", "--lateness=1h", "--site=example.com", "--to", &mirror.url()]);
    assert_snapshot!("run", keys(&run));
    assert_snapshot!("status", keys(&json(&["status"])));
    assert_snapshot!("reload", keys(&json(&["reload", "--to", &mirror.url()])));
    scratch.write("sessionize-out/.sessionize/state.new", "debris");
    assert_snapshot!("reap", keys(&json(&["reap", "--dry-run"])));
    assert_snapshot!(
        "query",
        keys(&json(&["query", "hits", "--by=path", "--since=2026-03-02", "--compare"]))
    );

    let followed = scratch.pipe(&lines(200..210), &["follow", "-", "--json"]).exits(0).summary();
    assert!(followed.as_object().unwrap().keys().eq(run.as_object().unwrap().keys()));
}
