//! The settings that say how lines are read. Each is saved, and most cannot change.

use serde_json::{Value, json};

use super::filled;
use crate::harness::{SECOND, START, Scratch, rows};
use crate::numbered::{LOG, lines};

const NGINX_FORMAT: &str =
    "--log-format=$status|$remote_addr|$time_iso8601|$request_method|$request_uri|$body_bytes_sent";
const NGINX_LINE: &str = "200|<client>|<date>T<time>+00:00|GET|<url>|512";
const APACHE_FORMAT: &str = "--log-format=%m %U from %a at %{%Y-%m-%dT%H:%M:%S%z}t: %>s %b";
const APACHE_LINE: &str = "GET <url> from <client> at <date>T<time>+0000: 200 512";

fn combined(client: &str, url: &str, trailer: &str) -> String {
    format!(
        "{client} - ann [02/Mar/2026:10:00:00 +0000] \"GET {url} HTTP/1.1\" 200 9 \"-\" \"Kettle\"{trailer}\n"
    )
}

fn csv_at(stamp: &str) -> String {
    format!("user_id,timestamp,url,status\nann,{stamp},/,200\n")
}

/// Asserts that `text` makes one session with the `expected` columns under `flag`; that later runs
/// read it the same way, with or without the flag; and that `changed` is refused.
#[track_caller]
fn assert_saved(flag: &[&str], changed: &[&str], text: &str, expected: Value) {
    let (scratch, mut hits) = (Scratch::new(), Vec::new());
    for flags in [flag, &[], flag] {
        scratch.append("access.log", text);
        let summary = scratch.run(&[&["access.log"], flags].concat()).exits(0).summary();
        assert_eq!(summary["rejected"], 0, "{summary}");
        let sessions = rows(&scratch.out(), "sessions");
        assert_eq!(sessions.len(), 1, "{flags:?}: {sessions:#?}");
        for (column, value) in expected.as_object().unwrap() {
            assert_eq!(&sessions[0][column], value, "{column} with {flags:?}");
        }
        hits.push(sessions[0]["hits"].as_i64().unwrap());
    }
    assert_eq!(hits, [1, 2, 3].map(|runs| runs * hits[0]));

    let before = rows(&scratch.out(), "sessions");
    scratch.append("access.log", text);
    scratch.run(&[&["access.log"], changed].concat()).exits(1).says(&[flag[0], "--rebuild"]);
    assert_eq!(rows(&scratch.out(), "sessions"), before);
}

#[test]
fn log_formats_are_saved_and_add_up() {
    let scratch = Scratch::new();
    scratch.write(LOG, filled(NGINX_LINE, 0..30));
    scratch.run(&[LOG, NGINX_FORMAT]).accepts_and_skips(30, 0);
    scratch.append(LOG, filled(NGINX_LINE, 30..40) + &filled(APACHE_LINE, 40..50));
    scratch.run(&[LOG, APACHE_FORMAT]).accepts_and_skips(20, 0);
    scratch.append(LOG, filled(APACHE_LINE, 50..60) + &filled(NGINX_LINE, 60..70));
    scratch.append(LOG, lines(70..80));
    scratch.run(&[LOG]).accepts_and_skips(30, 0);
    scratch.holds(0..80);
}

#[test]
fn a_file_left_unread_is_read_once_its_format_is_given() {
    let scratch = Scratch::new();
    scratch.write(LOG, lines(0..30));
    scratch.write("logs/own.log", filled(NGINX_LINE, 30..60));
    scratch.age("logs/own.log");
    scratch.run(&["logs"]).counts(30).says(&["own.log", "is not an access log"]);
    scratch.run(&["logs", NGINX_FORMAT]).accepts_and_skips(30, 0).warns_of_nothing();
    scratch.holds(0..60);
}

#[test]
fn a_setting_that_cannot_work_is_wrong_usage() {
    let scratch = Scratch::new();
    scratch.write(LOG, lines(0..5));
    for (flag, cause) in [
        ("--log-format=$remote_addr $time_iso8601 $request_uri", "status"),
        ("--field=colour=shade", "user_id"),
        ("--not-page=(", "--not-page"),
        ("--exclude=[", "--exclude"),
        ("--forwarded=0", "--forwarded"),
        ("--date-order=dym", "dmy"),
    ] {
        scratch.run(&[LOG, flag]).exits(2).says(&[cause]);
    }
    assert!(!scratch.out().exists());
}

#[test]
fn a_setting_cannot_be_added_to_an_output_made_without_it() {
    let scratch = Scratch::having_read(10);
    for (flag, value) in [
        ("--field", "url=page"),
        ("--user-key", "ip"),
        ("--forwarded", "1"),
        ("--not-page", "^/api/"),
        ("--exclude", "healthz"),
        ("--only-host", "example.com"),
    ] {
        scratch.run(&[LOG, &format!("{flag}={value}")]).exits(1).says(&[flag, "--rebuild"]);
    }
    scratch.holds(0..10);
}

#[test]
fn field_finds_a_nested_member_and_a_column() {
    let json = r#"{"who":{"id":"ann"},"timestamp":1772445600,"url":"/","status":200}"#;
    let (changed, ann) = (["--field", "user_id=other"], json!({"user_id": "ann"}));
    assert_saved(&["--field", "user_id=who.id"], &changed, &format!("{json}\n"), ann.clone());
    let csv = csv_at("1772445600").replace("user_id", "shopper");
    assert_saved(&["--field", "user_id=shopper"], &changed, &csv, ann);
}

#[test]
fn user_key_takes_the_address_or_a_field() {
    let changed = ["--user-key", "ip+agent"];
    let line = combined("192.0.2.1", "/", "");
    let two_agents = line.replace("Kettle", "Urn") + &line;
    assert_saved(&["--user-key", "ip"], &changed, &two_agents, json!({"user_id": "192.0.2.1"}));
    let two_clients = combined("192.0.2.2", "/", "") + &line;
    assert_saved(&["--user-key", "remote_user"], &changed, &two_clients, json!({"user_id": "ann"}));
    let json = r#"{"user_id":"ann","cart":"c7","timestamp":1772445600,"url":"/","status":200}"#;
    assert_saved(&["--user-key", "cart"], &changed, &format!("{json}\n"), json!({"user_id": "c7"}));
}

#[test]
fn forwarded_takes_the_first_address_or_the_nth_from_the_right() {
    let line = combined("10.0.0.1", "/", r#" "203.0.113.1, 203.0.113.2, 203.0.113.3""#);
    for (flag, client) in [
        (&["--forwarded"][..], "203.0.113.1"),
        (&["--forwarded", "1"], "203.0.113.3"),
        (&["--forwarded", "2"], "203.0.113.2"),
    ] {
        assert_saved(flag, &["--forwarded=3"], &line, json!({"client_ip": client}));
    }
}

#[test]
fn forwarded_keeps_the_client_of_a_line_without_the_header() {
    let (line, expected) = (combined("10.0.0.1", "/", r#" "-""#), json!({"client_ip": "10.0.0.1"}));
    assert_saved(&["--forwarded"], &["--forwarded=1"], &line, expected);
}

#[test]
fn not_page_makes_assets_of_the_paths_that_match() {
    let text = combined("192.0.2.1", "/mini/cart?id=1", "") + &combined("192.0.2.1", "/tea", "");
    let text = text.replace("Kettle", "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Firefox/140.0");
    let expected = json!({"landing_path": "/tea", "exit_path": "/tea"});
    assert_saved(&["--not-page", "^/mini/cart$"], &["--not-page", "^/tea"], &text, expected);
}

#[test]
fn exclude_skips_the_lines_that_match() {
    let text = combined("192.0.2.9", "/", " probe=1") + &combined("192.0.2.1", "/", " probe=0");
    let expected = json!({"client_ip": "192.0.2.1"});
    assert_saved(&["--exclude", "probe=[1-9]$"], &["--exclude", "other"], &text, expected);
}

#[test]
fn only_host_skips_the_lines_of_other_hosts() {
    let (ours, theirs) = (combined("192.0.2.1", "/", ""), combined("192.0.2.9", "/", ""));
    let text = format!("example.org:443 {theirs}www.example.com:443 {ours}");
    let expected = json!({"host": "example.com", "client_ip": "192.0.2.1"});
    assert_saved(&["--only-host", "Example.com"], &["--only-host", "example.org"], &text, expected);
}

#[test]
fn date_order_settles_an_ambiguous_date() {
    for (order, other, stamp) in [("dmy", "mdy", "02/03/2026"), ("mdy", "dmy", "03/02/2026")] {
        let (text, expected) = (csv_at(&format!("{stamp} 10:00:00")), json!({"started_at": START}));
        assert_saved(&["--date-order", order], &["--date-order", other], &text, expected);
    }
}

#[test]
fn an_ambiguous_date_is_not_guessed_and_the_flag_is_named() {
    let scratch = Scratch::new();
    scratch.write(LOG, csv_at("02/03/2026 10:00:00"));
    scratch.run(&[LOG]).exits(1).says(&["--date-order"]);
    scratch.run(&[LOG, "--date-order=dmy"]).accepts_and_skips(1, 1);
}

#[test]
fn timezone_is_the_zone_of_stamps_that_carry_none_bar_w3c() {
    let w3c =
        "#Fields: date time c-ip cs-uri-stem sc-status\n2026-03-02 10:00:00 192.0.2.1 / 200\n";
    let summer = START + 122 * 86_400 * SECOND;
    for (text, start) in [
        (csv_at("2026-03-02 05:00:00"), START),
        (csv_at("2026-07-02 06:00:00"), summer),
        (csv_at("2026-03-02T11:00:00+01:00"), START),
        (w3c.to_owned(), START),
    ] {
        let (flag, changed) = (["--timezone", "America/New_York"], ["--timezone", "UTC"]);
        assert_saved(&flag, &changed, &text, json!({"started_at": start}));
    }
}
