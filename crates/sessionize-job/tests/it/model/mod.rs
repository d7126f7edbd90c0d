//! The tables, worked out the slow and obvious way: sort each user's hits, and split at pauses.
//! It shares no code with the product.

mod event;
mod tables;
mod top;
mod traffic;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Hit, Log, Row, SECOND, property, rows};

pub(crate) use event::AGENTS;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub gap_micros: i64,
    pub window_minutes: i64,
    pub timezone: &'static str,
    pub sites: Vec<&'static str>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { gap_micros: 30 * 60 * SECOND, window_minutes: 5, timezone: "UTC", sites: Vec::new() }
    }
}

impl Settings {
    pub(crate) fn flags(&self) -> Vec<String> {
        let sites = self.sites.iter().map(|site| format!("--site={site}"));
        let fixed = [
            format!("--gap={}ms", self.gap_micros / 1000),
            format!("--window={}m", self.window_minutes),
            format!("--timezone={}", self.timezone),
        ];
        sites.chain(fixed).collect()
    }
}

/// Asserts that every table but `rejects` holds what `hits` add up to.
#[track_caller]
pub(crate) fn assert_tables(out: &Path, hits: &[Hit], settings: &Settings) {
    // `people.rs` tests which hosts are found where none is given.
    let sites = match settings.sites.join(",") {
        none if none.is_empty() => property(out, "sessions", "sessionize.sites").unwrap(),
        given => given,
    };
    let sites = Vec::from_iter(sites.split_terminator(',').map(String::from));
    let (sessions, users) = tables::sessions_and_users(hits, settings, &sites);
    assert_rows("sessions", &["user_id", "session_index"], &rows(out, "sessions"), &sessions);
    assert_rows("users", &["user_id"], &rows(out, "users"), &users);
    traffic::assert_table(&rows(out, "traffic"), hits, &sessions, settings);
    top::assert_table(&rows(out, "top"), hits, settings);
}

/// Asserts that `rejects` holds the bad lines of `sources`, each a path and its log.
#[track_caller]
pub(crate) fn assert_rejects(out: &Path, sources: &[(&str, &Log)]) {
    let (mut found, mut named_ids) = (rows(out, "rejects"), BTreeSet::new());
    for row in &mut found {
        let id = row.as_object_mut().unwrap().remove("source_id").unwrap();
        named_ids.insert((id.as_i64().unwrap(), row["source"].to_string()));
    }
    let expected: Vec<_> =
        sources.iter().flat_map(|(path, log)| tables::rejects(path, log)).collect();
    assert_rows("rejects", &["source", "byte_offset"], &found, &expected);

    let ids: BTreeSet<_> = named_ids.iter().map(|(id, _)| id).collect();
    let paths: BTreeSet<_> = named_ids.iter().map(|(_, path)| path).collect();
    assert_eq!([ids.len(), paths.len()], [named_ids.len(); 2], "one id a source: {named_ids:?}");
}

/// Asserts all that a first run over `sources` leaves: the tables, and its `--json` summary.
#[track_caller]
pub(crate) fn assert_run(
    out: &Path,
    summary: &Value,
    sources: &[(&str, &Log)],
    settings: &Settings,
) {
    let logs = || sources.iter().map(|(_, log)| log);
    let hits: Vec<_> = logs().flat_map(|log| log.hits.clone()).collect();
    assert_tables(out, &hits, settings);
    assert_rejects(out, sources);

    let lines: usize = logs().map(|log| log.lines).sum();
    let mut by_reason = BTreeMap::<_, usize>::new();
    for line in logs().flat_map(|log| &log.bad_lines) {
        *by_reason.entry(line.reason).or_default() += 1;
    }
    let rejected: usize = by_reason.values().sum();
    let (sessions, users) = tables::sessions_and_users(&hits, settings, &[]);
    let expected = json!({
        "lines": lines,
        "accepted": hits.len(),
        "rejected": rejected,
        "skipped": lines - hits.len() - rejected,
        "pending": 0,
        "rejected_by_reason": by_reason,
        "sessions": sessions.len(),
        "visits": sessions.iter().filter(|session| session["pageviews"] != 0).count(),
        "person_visits": tables::people(&sessions),
        "users": users.len(),
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&summary[name], value, "{name} in {summary}");
    }
}

#[track_caller]
fn assert_rows(table: &str, key: &[&str], found: &[Row], expected: &[Row]) {
    let key_of = |row: &Row| Value::from_iter(key.iter().map(|name| row[name].clone())).to_string();
    let mut by_key: BTreeMap<_, _> = found.iter().map(|row| (key_of(row), row)).collect();
    assert_eq!(by_key.len(), found.len(), "{table} repeats a key");
    for expected in expected {
        let key = key_of(expected);
        let Some(found) = by_key.remove(&key) else { panic!("{table} lacks {key}") };
        let (found, expected) = (found.as_object().unwrap(), expected.as_object().unwrap());
        assert!(found.keys().eq(expected.keys()), "{table} has other columns than the model");
        for (column, expected) in expected {
            let found = &found[column];
            let shown = |value: &Value| format!("{:.300}", value.to_string());
            let (is, should_be) = (|| shown(found), || shown(expected));
            assert!(
                same(found, expected),
                "{table} {key}: {column} is {}, not {}",
                is(),
                should_be()
            );
        }
    }
    assert!(by_key.is_empty(), "{table} has extra rows: {:?}", by_key.keys());
}

/// A mean may differ in its last bits with the order of two divisions.
fn same(found: &Value, expected: &Value) -> bool {
    match (found.as_f64(), expected.as_f64()) {
        (Some(a), Some(b)) if expected.is_f64() => (a - b).abs() <= b * 1e-14,
        _ => found == expected,
    }
}
