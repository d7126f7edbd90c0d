//! The `traffic` table: exact counts, and estimates within their bounds.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::event::Event;
use super::tables::{bytes_sent, count, people};
use super::{Settings, assert_rows};
use crate::harness::{Hit, Row, SECOND};

const MOST_EXACT_VISITORS: u64 = 1000;
const PERCENTILES: [(&str, usize); 3] =
    [("latency_p50_ms", 50), ("latency_p95_ms", 95), ("latency_p99_ms", 99)];

#[track_caller]
pub(super) fn assert_table(found: &[Row], hits: &[Hit], sessions: &[Row], settings: &Settings) {
    let mut expected = windows(hits, sessions, settings.window_minutes * 60 * SECOND);
    for row in found {
        if let Some(exact) = expected.get_mut(&row["window_start"].as_i64().unwrap()) {
            accept_estimates(row, exact);
        }
    }
    assert_rows("traffic", &["window_start"], found, &Vec::from_iter(expected.into_values()));
}

/// Puts each estimate that is within its bound in the place of the exact value.
fn accept_estimates(found: &Row, exact: &mut Row) {
    let is_crowded = exact["visitors"].as_u64() > Some(MOST_EXACT_VISITORS);
    let latencies = PERCENTILES.map(|(column, _)| (column, 0.01 + 1e-12));
    for (column, bound) in latencies.into_iter().chain(is_crowded.then_some(("visitors", 0.03))) {
        if let (Some(estimate), Some(truth)) = (found[column].as_f64(), exact[column].as_f64())
            && (estimate - truth).abs() <= truth * bound
        {
            exact[column] = found[column].clone();
        }
    }
}

fn windows(hits: &[Hit], sessions: &[Row], width: i64) -> BTreeMap<i64, Row> {
    let mut by_start = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for hit in hits {
        by_start.entry(hit.micros / width * width).or_default().0.push(Event::new(hit));
    }
    for session in sessions {
        let start = session["started_at"].as_i64().unwrap() / width * width;
        by_start.entry(start).or_default().1.push(session);
    }
    let rows = by_start.into_iter().map(|(start, (events, sessions))| {
        let viewers = events.iter().filter(|event| event.is_pageview()).map(|event| &event.user_id);
        let mut row = json!({
            "window_start": start,
            "window_end": start + width,
            "hits": events.len(),
            "pageviews": count(&events, |event| event.is_pageview()),
            "bot_hits": count(&events, |event| event.is_bots()),
            "errors": count(&events, |event| event.hit.status >= 400),
            "server_errors": count(&events, |event| event.hit.status >= 500),
            "bytes_sent": bytes_sent(&events),
            "sessions": sessions.len(),
            "visits": sessions.iter().filter(|session| session["pageviews"] != 0).count(),
            "person_visits": people(sessions.iter().copied()),
            "visitors": BTreeSet::from_iter(viewers).len(),
        });
        let mut latencies = Vec::from_iter(events.iter().filter_map(|e| e.hit.latency_micros));
        latencies.sort_unstable();
        for (column, percent) in PERCENTILES {
            let rank = latencies.len().saturating_sub(1) * percent / 100;
            row[column] = json!(latencies.get(rank).map(|micros| *micros as f64 / 1000.0));
        }
        (start, row)
    });
    rows.collect()
}
