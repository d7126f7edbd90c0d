//! The rows of each table.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::json;

use super::Settings;
use super::event::Event;
use crate::harness::{Hit, Log, Row, SECOND};

pub(super) fn sessions_and_users(
    hits: &[Hit],
    settings: &Settings,
    sites: &[String],
) -> (Vec<Row>, Vec<Row>) {
    let mut by_user = BTreeMap::<_, Vec<_>>::new();
    for event in hits.iter().map(Event::new) {
        by_user.entry(event.user_id.clone()).or_default().push(event);
    }
    let (mut sessions, mut users) = (Vec::new(), Vec::new());
    for mut events in by_user.into_values() {
        events.sort_by_key(|event| event.hit.micros);
        let split: Vec<_> =
            events.chunk_by(|a, b| b.hit.micros - a.hit.micros <= settings.gap_micros).collect();
        sessions.extend(split.iter().enumerate().map(|(i, events)| session(i, events, sites)));
        users.push(json!({
            "user_id": text(&events[0].user_id),
            "sessions": split.len(),
            "hits": events.len(),
            "bytes_sent": bytes_sent(&events),
            "errors": count(&events, |event| event.hit.status >= 400),
            "total_duration_us": split.iter().map(|events| duration(events)).sum::<i64>(),
            "first_seen": events[0].hit.micros,
            "last_seen": events[events.len() - 1].hit.micros,
            "person_visits": people(&sessions[sessions.len() - split.len()..]),
        }));
    }
    (sessions, users)
}

fn session(index: usize, events: &[Event], sites: &[String]) -> Row {
    let redirects_from = |e: &Event| e.hit.referer.clone().filter(|_| e.hit.status == 302);
    let entry = events
        .iter()
        .min_by_key(|e| (e.hit.micros, e.is_asset(), &e.url, Reverse(redirects_from(e))))
        .unwrap();
    let landing = events.iter().min_by_key(|e| {
        let Hit { micros, referer, client_ip, user_agent, .. } = e.hit;
        (!e.is_pageview(), micros, &e.url, referer, &e.host, client_ip, user_agent)
    });
    let landing = landing.unwrap();
    let by_agent =
        landing.bot().map(|_| if landing.agent.bot.is_some() { "named" } else { "agent" });
    let reason = by_agent.or_else(|| fault(events));
    let is_pageview = |event: &Event| event.is_pageview() && reason.is_none();
    let verdict = match reason {
        Some(_) => "bot",
        None if landing.is_pageview() && events.iter().any(Event::confirms_person) => "person",
        None => "unconfirmed",
    };
    let exit = events.iter().filter(|e| is_pageview(e)).max_by_key(|e| (e.hit.micros, e.path()));
    let latencies: Vec<_> = events.iter().filter_map(|event| event.hit.latency_micros).collect();
    let mean_latency_ms = (!latencies.is_empty())
        .then(|| latencies.iter().sum::<u64>() as f64 / latencies.len() as f64 / 1000.0);
    let tagged =
        [landing, entry].into_iter().find(|e| UTM.iter().any(|name| parameter(e, name).is_some()));
    let mut row = json!({
        "user_id": text(&entry.user_id),
        "session_index": index,
        "started_at": events[0].hit.micros,
        "ended_at": events[events.len() - 1].hit.micros,
        "duration_us": duration(events),
        "hits": events.len(),
        "bytes_sent": bytes_sent(events),
        "errors": count(events, |event| event.hit.status >= 400),
        "is_mobile": events.iter().any(Event::is_mobile),
        "mean_latency_ms": mean_latency_ms,
        "entry_url": text(&entry.url),
        "pageviews": count(events, is_pageview),
        "assets": count(events, |event| event.is_asset()),
        "server_errors": count(events, |event| event.hit.status >= 500),
        "landing_path": is_pageview(landing).then(|| text(landing.path())),
        "exit_path": exit.map(|exit| text(exit.path())),
        "referer": landing.hit.referer.as_deref().map(text),
        "referer_host": landing.referer_host().as_deref().map(text),
        "is_external": landing.is_external(sites),
        "host": landing.host.as_deref().map(text),
        "client_ip": landing.hit.client_ip.as_deref().map(text),
        "user_agent": landing.hit.user_agent.as_deref().map(text),
        "bot": landing.bot().map(|(name, _)| name),
        "bot_category": landing.bot().map(|(_, category)| category),
        "verdict": verdict,
        "verdict_reason": reason,
        "browser": landing.agent.browser,
        "os": landing.agent.os,
    });
    for name in UTM {
        let value =
            tagged.and_then(|event| parameter(event, name)).filter(|value| !value.is_empty());
        row[name] = json!(value.as_deref().map(text));
    }
    for unknown in ["country", "region", "city", "asn", "as_org"] {
        row[unknown] = Row::Null;
    }
    // Whether the redirect's referer is external is judged by the landing hit's host.
    let redirect = Event { host: landing.host.clone(), ..entry.clone() };
    let redirect = Some(&redirect).filter(|_| redirects_from(entry).is_some());
    let sender = [landing].into_iter().chain(redirect).find(|event| event.is_external(sites));
    let host = sender.and_then(Event::referer_host).as_deref().map(text);
    let service = host.as_deref().and_then(|host| SERVICES.into_iter().find(|it| it.0 == host));
    let is_tagged = !row["utm_source"].is_null();
    row["channel"] = json!(match service {
        Some((_, _, channel)) if !is_tagged => channel,
        _ if sender.is_some() => "Referral",
        _ if is_tagged => "Unassigned",
        _ if landing.hit.referer.is_some() => "Internal",
        _ => "Direct",
    });
    let source = json!(service.map(|(_, name, _)| name).or(host.as_deref()));
    row["source"] = if is_tagged { row["utm_source"].clone() } else { source };
    row
}

/// The well-known hosts in the tests' logs, with their names and channels.
const SERVICES: [(&str, &str, &str); 2] =
    [("google.com", "Google", "Organic Search"), ("t.co", "X", "Organic Social")];

/// What a session's conduct gives away.
fn fault(events: &[Event]) -> Option<&'static str> {
    let scale = if events.iter().any(Event::confirms_person) { 3 } else { 1 };
    let pageviews = count(events, |event| event.is_pageview());
    let misses = count(events, |e| e.is_page() && matches!(e.hit.status, 400 | 403..=405 | 410));
    let is_faster =
        |seconds_a_page: i64| duration(events) < pageviews as i64 * seconds_a_page * SECOND;
    let is_too_fast = pageviews >= 10 * scale && is_faster(2) || pageviews > 800 && is_faster(108);
    let signs = [
        ("probe", count(events, |event| event.is_probe()) >= scale),
        ("errors", misses >= 10 * scale && misses > pageviews),
        ("rate", is_too_fast && !events.iter().any(|event| event.hit.is_earlier)),
    ];
    let is_judged = !events.iter().any(Event::is_from_proxy);
    signs.into_iter().find(|(_, applies)| is_judged && *applies).map(|(reason, _)| reason)
}

pub(super) fn people<'a>(sessions: impl IntoIterator<Item = &'a Row>) -> usize {
    sessions.into_iter().filter(|session| session["verdict"] == "person").count()
}

const UTM: [&str; 5] = ["utm_source", "utm_medium", "utm_campaign", "utm_term", "utm_content"];

/// The decoded value of the first parameter by this name.
fn parameter(event: &Event, name: &str) -> Option<Vec<u8>> {
    let url = String::from_utf8_lossy(&event.url);
    let (_, query) = url.split('#').next()?.split_once('?')?;
    let value = query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
    let spaced = value.replace('+', " ");
    let mut pieces = spaced.split('%');
    let mut decoded = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        decoded.push(u8::from_str_radix(&piece[..2], 16).unwrap());
        decoded.extend(piece[2..].bytes());
    }
    Some(decoded)
}

/// Without `source_id`, which is the product's to choose.
pub(super) fn rejects(source: &str, log: &Log) -> Vec<Row> {
    let rows = log.bad_lines.iter().map(|line| {
        let start = line.text.iter().position(|byte| !b"\0 \t".contains(byte)).unwrap();
        let trimmed = line.text[start..].trim_ascii_end();
        json!({
            "byte_offset": line.byte_offset,
            "source": source,
            "line_number": line.line_number,
            "reason": line.reason,
            "raw": text(&trimmed[..trimmed.len().min(64 << 10)]),
        })
    });
    rows.collect()
}

pub(super) fn count(events: &[Event], counts: impl Fn(&Event) -> bool) -> usize {
    events.iter().filter(|event| counts(event)).count()
}

fn duration(events: &[Event]) -> i64 {
    events[events.len() - 1].hit.micros - events[0].hit.micros
}

pub(super) fn bytes_sent(events: &[Event]) -> i64 {
    let sum: u128 = events.iter().map(|event| u128::from(event.hit.bytes_sent)).sum();
    sum.try_into().unwrap_or(i64::MAX)
}

/// Bytes as a table shows them.
pub(super) fn text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += &chunk.valid().replace(r"\x", r"\x5Cx").replace('\0', r"\x00");
        text.extend(chunk.invalid().iter().map(|byte| format!(r"\x{byte:02X}")));
    }
    text
}
