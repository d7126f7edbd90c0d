//! Seeded traffic. Its values come from short lists, so that hits tie and every tie-break is used.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::harness::{Hit, Log, SECOND, START};
use crate::model::{AGENTS, Settings};

const URLS: &[&[u8]] = &[
    b"/",
    b"/a",
    b"/a?z=1",
    b"/a?utm_source=news+letter&utm_term=%FF&utm_medium=",
    b"/a.css?x&utm_campaign=spring%20sale#utm_term=no",
    b"/a#top",
    b"/a/b",
    b"/a b\"c",
    b"/Logo.PNG",
    b"/a.css?v=2",
    b"/font.woff2",
    b"/find?q=a.js",
    b"/a.jsx",
    b"/.env",
    b"/api/cart",
    b"/%7ea;sid=1",
    b"/caf\xc3\xa9",
    b"/caf\xe9",
    b"/caf\\xE9",
    b"/nul\0",
    b"/back\\slash\\",
    b"http://example.com",
    b"https://WWW.Example.com:8443/a",
    b"https://shop.example.org/a.css",
];
const REFERERS: &[&[u8]] = &[
    b"/a",
    b"https://example.com/",
    b"http://www.EXAMPLE.com:8080?q",
    b"https://blog.example.com/post#end",
    b"https://notexample.com/",
    b"https://www.google.com/",
    b"https://shop.example.org/",
    b"search.example.net/?q=\xff\0\\x",
    b"android-app://org.example.reader",
];
const HOSTS: &[&[u8]] = &[b"example.com", b"WWW.Example.com:443", b"shop.example.org"];
const CLIENTS: &[&[u8]] = &[b"192.0.2.1", b"192.0.2.10", b"2001:db8::1"];
/// Pairs of these would collapse into one user under careless escaping.
const USER_ENDINGS: &[&[u8]] = &[b"", b"\0", b"\\x00", b"\xff", b"\\xFF", b"\xc3\xa9"];
const BAD_LINES: &[(&[u8], &str)] = &[
    (b"not a log line \xff\0\\x41", "malformed line"),
    (
        br#"192.0.2.1 - - [02/Mar/2026:10:00:00 +0000] "GET / HTTP/1.1" 200 1 "-" "cut"#,
        "malformed line",
    ),
    (br#"{"user_id":"u","timestamp":1,"url":"/""#, "malformed line"),
    (br#"{"user_id":"","timestamp":0,"url":"/","status":200}"#, "empty user_id"),
    (br#"{"user_id":"u","timestamp":0,"url":"/","status":99}"#, "non-positive timestamp"),
    (br#"{"user_id":"u","timestamp":1,"url":"","status":600}"#, "status outside 100..=599"),
    (
        br#"{"user_id":"u","timestamp":1,"url":"","status":200,"latency_ms":-1}"#,
        "latency_ms is negative or not finite",
    ),
    (br#"192.0.2.1 - - [02/Mar/2026:10:00:00 +0000] "-" 400 0 "-" "-""#, "empty url"),
];

pub(crate) fn pick<T: Copy>(rng: &mut StdRng, choices: &[T]) -> T {
    *choices.choose(rng).unwrap()
}

fn maybe(rng: &mut StdRng, choices: &[&[u8]]) -> Option<Vec<u8>> {
    rng.random_bool(0.7).then(|| pick(rng, choices).to_vec())
}

pub(crate) fn settings(rng: &mut StdRng) -> Settings {
    let sites: [&[&str]; 3] = [&[], &["example.com"], &["example.org", "blog.example.com"]];
    Settings {
        window_minutes: pick(rng, &[1, 5, 45, 1440]),
        // In Auckland, which is on summer time, a day ends an hour after the first hits.
        timezone: pick(rng, &["UTC", "Pacific/Auckland", "Australia/Adelaide", "Asia/Kolkata"]),
        gap_micros: pick(rng, &[0, SECOND / 4, SECOND, 90 * SECOND, 1800 * SECOND]),
        sites: pick(rng, &sites).to_vec(),
    }
}

/// The hits of `users` users, in time order. Many pauses are none, or the gap give or take a tick.
pub(crate) fn hits(rng: &mut StdRng, users: usize, settings: &Settings) -> Vec<Hit> {
    let (mut hits, gap) = (Vec::new(), settings.gap_micros);
    for user in 0..users {
        let first = hit(rng, user);
        let tick = if first.user_id.is_some() { 1 } else { SECOND };
        let (mut micros, mut url) = (START + rng.random_range(0..3) * gap, first.url.clone());
        for _ in 0..pick(rng, &[1, 2, 5, 20, 60]) {
            let pauses = [0, 0, 0, 0, 0, tick, gap - tick, gap, gap, gap + tick, 3 * gap + tick];
            micros += pick(rng, &pauses).max(0);
            let mut next = Hit { micros, user_id: first.user_id.clone(), ..hit(rng, user) };
            if first.user_id.is_some() {
                vary_json_fields(rng, &mut next, &url);
            } else {
                (next.client_ip, next.user_agent) =
                    (first.client_ip.clone(), first.user_agent.clone());
            }
            url.clone_from(&next.url);
            hits.push(next);
        }
    }
    hits.sort_by_key(|hit| hit.micros);
    hits
}

fn hit(rng: &mut StdRng, user: usize) -> Hit {
    let name = [format!("u{}", user / 8).as_bytes(), pick(rng, USER_ENDINGS)].concat();
    let huge = pick(rng, &[1 << 32, 1 << 62, i64::MAX as u64]);
    Hit {
        user_id: rng.random_bool(0.5).then_some(name),
        client_ip: Some(
            format!("{}.0.{}.{}", 10 + user / 2 % 4, user / 512, user / 2 % 256).into(),
        ),
        method: Some(pick(rng, &["GET", "GET", "GET", "GET", "POST", "HEAD"])),
        url: pick(rng, URLS).to_vec(),
        status: pick(rng, &[200, 200, 200, 200, 200, 100, 206, 302, 304, 399, 400, 499, 500, 599]),
        bytes_sent: if rng.random_bool(0.05) { huge } else { rng.random_range(0..5000) },
        referer: maybe(rng, REFERERS),
        user_agent: maybe(rng, &AGENTS.map(|agent| agent.text)),
        latency_micros: pick(rng, &[None, Some(1), Some(1000), Some(5_000_000_000)])
            .map(|limit| rng.random_range(0..limit)),
        ..Hit::default()
    }
}

/// A named user may change address and agent, which decide only between hits that are otherwise alike.
fn vary_json_fields(rng: &mut StdRng, hit: &mut Hit, previous_url: &[u8]) {
    if rng.random_bool(0.7) {
        (hit.url, hit.referer, hit.status, hit.method) = (previous_url.to_vec(), None, 200, None);
    }
    if hit.url.starts_with(b"/") {
        hit.host = maybe(rng, HOSTS);
    }
    hit.client_ip = maybe(rng, CLIENTS);
    hit.is_mobile = pick(rng, &[None, None, Some(false), Some(false), Some(true)]);
}

/// `hits` as NCSA and JSON lines, among bad and blank ones. No log begins as one of another `number`.
pub(crate) fn log(rng: &mut StdRng, number: usize, hits: &[Hit]) -> Log {
    let mut log = Log::of([Hit::get("198.51.100.1", number as i64, "/first")]);
    for hit in hits {
        let line = if hit.fits_ncsa() && rng.random_bool(0.8) { hit.ncsa() } else { hit.json() };
        log.accepted(&padded(rng, &line), hit.clone());
        if rng.random_bool(0.06) {
            let (line, reason) = pick(rng, BAD_LINES);
            log.rejected(&padded(rng, line), reason);
        }
        if rng.random_bool(0.03) {
            let line = pick(rng, &["", "# a comment"]);
            log.skipped(&padded(rng, line.as_bytes()));
        }
    }
    log
}

fn padded(rng: &mut StdRng, line: &[u8]) -> Vec<u8> {
    if rng.random_bool(0.9) {
        return line.to_vec();
    }
    let (before, after) = (pick(rng, &["", "\0\0", " \0\t"]), pick(rng, &["", "\r", " \t\r"]));
    [before.as_bytes(), line, after.as_bytes()].concat()
}
