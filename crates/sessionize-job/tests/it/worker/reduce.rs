//! The reducer, against the local run.

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::{job, objects, row};
use crate::harness::{Hit, Scratch, rows};

fn text_row(hit: &Hit) -> String {
    row(&format!(
        "user_id={};timestamp={};url=\"{}\";status={};bytes_sent={}u;is_mobile=%{};latency_ms={:?}",
        hit.user_id.as_ref().unwrap().escape_ascii(),
        hit.micros,
        hit.url.escape_ascii(),
        hit.status,
        hit.bytes_sent,
        hit.is_mobile.unwrap(),
        hit.latency_micros.unwrap() as f64 / 1000.0,
    ))
}

#[test]
fn any_time_order_and_any_key_switches_give_the_local_runs_rows() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut hits = Vec::from_iter((0..3000).map(|_| {
        let url = ["/", "/a.css", "/b?c", "/z"][rng.random_range(0..4)];
        // On a coarse grid, ties and pauses of exactly the gap are common.
        let seconds = 30 * rng.random_range(0..200);
        Hit {
            user_id: Some(format!("u{}", rng.random_range(1..40) * rng.random_range(1..3)).into()),
            status: rng.random_range(102..600),
            bytes_sent: rng.random_range(0..5000),
            is_mobile: Some(rng.random_bool(0.1)),
            latency_micros: Some(rng.random_range(0..99_999)),
            ..Hit::get("192.0.2.1", seconds, url)
        }
    }));
    let scratch = Scratch::new();
    let log = Vec::from_iter(hits.iter().map(Hit::json)).join(&b'\n');
    scratch.pipe(&log, &["run", "--json", "--gap", "2m", "-"]).counts(hits.len());

    for noise in ["", "<key_switch=%true>#;", "{user_id=other};"] {
        hits.shuffle(&mut rng);
        hits.sort_by(|one, other| one.user_id.cmp(&other.user_id));
        let input = Vec::from_iter(hits.iter().map(text_row)).join(noise);
        let (outcome, tables) = job("reduce --gap 2m", input);
        outcome.exits(0).says(&["accepted=3000 "]);
        for (table, (name, columns)) in tables.iter().zip([("sessions", 11), ("users", 6)]) {
            let (reduced, mut local) = (objects(table), rows(&scratch.out(), name));
            assert_eq!(reduced[0].as_object().unwrap().len(), columns);
            local.sort_by_key(|row| {
                (row["user_id"].as_str().map(String::from), row["session_index"].as_i64())
            });
            for row in &mut local {
                row.as_object_mut().unwrap().retain(|column, _| reduced[0].get(column).is_some());
            }
            assert_eq!(reduced, local);
        }
    }
}

#[test]
fn sums_saturate_and_fields_stay_as_given() {
    let hit = row(r#"user_id="\xFF";url="http://A.test/\xFE";bytes_sent=18446744073709551615u"#);
    let [sessions, users] = job("reduce", hit.repeat(2)).1.map(|table| objects(&table).remove(0));
    assert_eq!(sessions["entry_url"], r"http://A.test/\xfe");
    for row in [sessions, users] {
        assert!(row["user_id"] == r"\xff" && row["hits"] == 2 && row["bytes_sent"] == u64::MAX);
    }
}
