//! Who was a person, whose site it is, and where visitors are, with no flag unless one is the point.

use serde_json::{Value, json};

use crate::harness::{Hit, Log, Scratch, fixture, rows};
use crate::model::{AGENTS, Settings, assert_tables};

const CLIENT: &str = "203.0.113.5";

fn hit(seconds: i64, url: &str, status: u16) -> Hit {
    let (referer, user_agent) =
        (Some(b"https://shop.example/".into()), Some(AGENTS[0].text.into()));
    Hit { status, referer, user_agent, ..Hit::get(CLIENT, seconds, url) }
}

/// Asserts that `log` gives one session, with these columns.
#[track_caller]
fn assert_session(log: &[u8], flags: &[&str], expected: Value) {
    let scratch = Scratch::new();
    scratch.write("access.log", log);
    scratch.run(&[&["access.log"], flags].concat()).exits(0);
    let [session] = &rows(&scratch.out(), "sessions")[..] else { panic!("not one session") };
    for (column, value) in expected.as_object().unwrap() {
        assert_eq!(&session[column], value, "{column} in {session}");
    }
}

fn lines(hits: impl IntoIterator<Item = Hit>) -> Vec<u8> {
    Log::of(hits).bytes
}

#[test]
fn later_lines_change_a_verdict_and_every_count_follows() {
    let (scratch, mut all) = (Scratch::new(), Vec::new());
    let steps = [
        (vec![hit(0, "/", 200)], [1, 0]),
        (vec![hit(400, "/site.css", 200)], [1, 1]),
        (Vec::from_iter((0..30).map(|n| hit(900 + n, &format!("/x{n}"), 404))), [0, 0]),
    ];
    for (hits, visits) in steps {
        let summary = scratch.run_piped(lines(hits.clone())).exits(0).summary();
        assert_eq!([&summary["visits"], &summary["person_visits"]], visits);
        all.extend(hits);
        assert_tables(&scratch.out(), &all, &Settings::default());
    }
}

#[test]
fn logging_in_or_meeting_an_outage_makes_nobody_a_bot() {
    let post = |status| Hit { method: Some("POST"), ..hit(9, "/wp-login.php", status) };
    let login = |status| lines([hit(0, "/wp-login.php", 200), post(status)]);
    assert_session(&login(302), &[], json!({ "verdict": "unconfirmed" }));
    assert_session(&login(200), &[], json!({ "verdict": "bot", "verdict_reason": "probe" }));
    let outage = lines((0..40).map(|n| hit(n, "/", 503)));
    assert_session(&outage, &[], json!({ "verdict": "unconfirmed" }));
}

#[test]
fn patterns_correct_the_lists() {
    let log =
        lines([hit(0, "/api/reference", 200), hit(1, "/api/cart", 200), hit(2, "/a.css", 200)]);
    assert_session(&log, &[], json!({ "pageviews": 0, "assets": 1 }));
    assert_session(
        &log,
        &["--page=^/api", "--not-page=cart"],
        json!({ "pageviews": 1, "assets": 2 }),
    );
    let bot =
        json!({ "verdict": "bot", "bot": "Firefox/140", "bot_category": "other", "browser": null });
    assert_session(&log, &["--bot=Firefox/[0-9]+"], bot);
}

#[test]
fn the_site_is_found_and_named_once_and_earlier_rows_follow() {
    let scratch = Scratch::new();
    let channels = || {
        Vec::from_iter(rows(&scratch.out(), "sessions").iter().map(|row| row["channel"].clone()))
    };
    assert_eq!(scratch.run_piped(lines([hit(0, "/", 200)])).summary()["found_sites"], Value::Null);
    assert_eq!(channels(), ["Referral"]);
    let summary = scratch.run_piped(lines([hit(9000, "/site.css", 200)])).summary();
    assert_eq!(summary["found_sites"], json!(["shop.example"]));
    assert_eq!(channels(), ["Internal"; 2]);
    assert_eq!(
        scratch.run_piped(lines([hit(9001, "/a.js", 200)])).summary()["found_sites"],
        Value::Null
    );

    scratch.run(&["-", "--site=other.example"]).exits(0);
    assert_eq!(channels(), ["Referral"; 2]);
    scratch.run(&["-", "--site=none"]).exits(0);
    assert_eq!(channels(), ["Internal"; 2]);

    let summary = Scratch::new().run(&[&fixture("access.log")]).exits(0).summary();
    assert!(summary["found_sites"].as_array().unwrap().len() == 1 && summary["hints"] == json!([]));
}

#[test]
fn proxies_are_looked_through_or_else_named_once_under_quiet() {
    let via = |peer: &str, seconds, forwarded: &str| {
        let line = Hit { client_ip: Some(peer.into()), ..hit(seconds, "/", 200) }.ncsa();
        [line, format!(" \"{forwarded}\"\n").into()].concat()
    };
    let log = via("192.0.2.9", 0, "198.51.100.1, 203.0.113.5, 10.0.0.1");
    assert_session(&log, &[], json!({ "client_ip": "192.0.2.9" }));
    assert_session(&log, &["--proxy=192.0.2.0/24"], json!({ "client_ip": CLIENT }));
    assert_session(
        &via("10.0.0.1", 0, CLIENT),
        &["--forwarded=none"],
        json!({ "client_ip": "10.0.0.1" }),
    );

    let (scratch, quiet) = (Scratch::new(), ["run", "-", "--quiet"]);
    scratch.pipe(&via("10.0.0.1", 0, "-"), &quiet).exits(0).says(&["proxy", "X-Forwarded-For"]);
    scratch.pipe(&via("10.0.0.1", 1, "-"), &quiet).exits(0).warns_of_nothing();
    assert!(scratch.sessionize(&["run", "-"]).stdout.contains("people cannot be counted"));
}

#[test]
fn several_sites_get_a_hint_until_they_are_split() {
    let on = |host: &str| [format!("{host} ").into(), lines([hit(0, "/", 200)])].concat();
    let log = [on("a.example"), on("b.example")].concat();
    assert!(
        Scratch::new().run_piped(&log).summary()["hints"][0]
            .as_str()
            .unwrap()
            .contains("--split-hosts")
    );
    let summary = Scratch::new().pipe(&log, &["run", "--json", "--split-hosts", "-"]).summary();
    assert_eq!((&summary["users"], &summary["hints"]), (&json!(2), &json!([])));
}

/// A value in the MaxMind DB encoding. Texts and maps are short.
fn encoded(value: &Value) -> Vec<u8> {
    match value {
        Value::String(text) if text.len() < 29 => {
            [&[0x40 | text.len() as u8], text.as_bytes()].concat()
        }
        Value::String(text) => [&[0x40 | 29, text.len() as u8 - 29], text.as_bytes()].concat(),
        Value::Number(n) => [&[0xC4], &(n.as_u64().unwrap() as u32).to_be_bytes()[..]].concat(),
        Value::Array(all) => {
            [all.len() as u8, 4].into_iter().chain(all.iter().flat_map(encoded)).collect()
        }
        Value::Object(all) => {
            let pairs =
                all.iter().flat_map(|(key, value)| [encoded(&json!(key)), encoded(value)].concat());
            [0xE0 | all.len() as u8].into_iter().chain(pairs).collect()
        }
        _ => unreachable!(),
    }
}

/// A database of one node, in which the upper half of IPv4 has `record`.
fn database(record: &Value) -> Vec<u8> {
    let mut about = encoded(
        &json!({ "node_count": 1, "database_type": "Test", "languages": ["en"], "description": {} }),
    );
    let shorts = [
        ("binary_format_major_version", 2),
        ("binary_format_minor_version", 0),
        ("ip_version", 4),
        ("record_size", 24),
    ];
    about.extend(
        shorts.into_iter().flat_map(|(key, n)| [encoded(&json!(key)), vec![0xA1, n]].concat()),
    );
    about.extend([encoded(&json!("build_epoch")), vec![1, 2, 1]].concat());
    about[0] += 5;
    [&[0, 0, 1, 0, 0, 17][..], &[0; 16], &encoded(record), b"\xAB\xCD\xEFMaxMind.com", &about]
        .concat()
}

#[test]
fn places_come_from_databases_and_a_missing_one_fails_the_run() {
    let scratch = Scratch::new();
    let named = |name| json!({ "names": { "en": name } });
    let city = json!({ "country": { "iso_code": "NZ" }, "subdivisions": [named("Tasman")], "city": named("Nelson") });
    let network =
        json!({ "autonomous_system_number": 64500, "autonomous_system_organization": "Net" });
    let [city, network, flat] =
        [("city", city), ("asn", network), ("flat", json!({ "country_code": "PT" }))].map(
            |(name, record)| {
                scratch.write(name, database(&record));
                format!("--geoip={}", scratch.path(name).display())
            },
        );
    let log = lines([hit(0, "/", 200)]);
    let all = json!({ "country": "NZ", "region": "Tasman", "city": "Nelson", "asn": 64500, "as_org": "Net" });
    assert_session(&log, &[&city, &network], all);
    assert_session(&log, &[&flat], json!({ "country": "PT", "city": null }));
    assert_session(&lines([Hit::get("11.0.0.1", 0, "/")]), &[&city], json!({ "country": null }));

    scratch.write("access.log", log);
    scratch.run(&["access.log", "--geoip=access.log"]).exits(1).says(&["no MaxMind database"]);
    scratch.run(&["access.log", "--geoip=city"]).counts(1);
    scratch.rename("city", "moved");
    scratch.run(&["access.log"]).exits(1).says(&["city", "new path"]);
    scratch.run(&["access.log", "--geoip=moved"]).counts(0);
}
