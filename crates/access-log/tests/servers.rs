//! The formats of proxies, CDNs and clouds, and lines that are easy to misread.

mod wording;

use std::fmt::Write;
use std::fs;

use access_log::{Config, Joiner, Line, Parser, User};

/// The logs are those that `cargo xtask record-logs` made real servers write.
#[test]
fn real_servers_log_the_requests_that_they_got() {
    let logs = Vec::from_iter(
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded")).unwrap(),
    );
    assert_eq!(logs.len(), 8);
    for path in logs.into_iter().map(|entry| entry.unwrap().path()) {
        let (log, name) =
            (fs::read_to_string(&path).unwrap(), path.file_stem().unwrap().to_str().unwrap());
        let recorded: jiff::Timestamp = log.split(' ').nth(1).unwrap().parse().unwrap();
        let mut found = Vec::new();
        Parser::new().parse_block(log.as_bytes(), |_, line| {
            let Line::Event(event) = line else { return };
            assert!(
                (event.timestamp.micros() - recorded.as_microsecond()).abs() < 3_000_000,
                "{name}"
            );
            assert_eq!(event.client_ip, b"127.0.0.1", "{name}");
            assert_eq!(
                event.host,
                if name == "traefik" { "" } else { "example.com" }.as_bytes(),
                "{name}"
            );
            let headers = ["Mozilla/5.0 (X11; Linux x86_64) Probe/2", "https://example.org/?q=1"];
            assert_eq!(
                [event.user_agent, event.referer],
                if name == "squid" { [""; 2] } else { headers }.map(str::as_bytes),
                "{name}"
            );
            assert_eq!(
                event.latency_us.is_some_and(|micros| micros < 1_000_000),
                name != "varnish",
                "{name}"
            );
            assert!((100..500).contains(&event.bytes_sent), "{name}");
            found.push(format!(
                "{} {} {}",
                event.method.escape_ascii(),
                event.url.escape_ascii(),
                event.status
            ));
        });
        assert_eq!(found, ["GET /a?x=1 200", "POST /b%20c 200", "GET /missing 404"], "{name}");
    }
}

/// Each record of `text` and what it gives, which is the same with and without the fast paths.
fn transcript(config: &Config, text: &str) -> String {
    let (mut joiner, mut parser, mut out) =
        (Joiner::default(), Parser::with_config(config), String::new());
    let mut take = |joiner: &mut Joiner, parser: &mut Parser| {
        while let Some(record) = joiner.pop() {
            let header = parser.header().clone();
            let explained = parser.explain(&record.text);
            write!(out, "{}\n    ", String::from_utf8_lossy(&record.text).replace('\x1b', "^["))
                .unwrap();
            match explained.line {
                Line::Event(event) => {
                    let time = jiff::Timestamp::from_microsecond(event.timestamp.micros()).unwrap();
                    write!(
                        out,
                        "{}: {time} {} {}B",
                        explained.format, event.status, event.bytes_sent
                    )
                    .unwrap();
                    wording::append_details(
                        &mut out,
                        &event,
                        if let User::Named(name) = event.user { name } else { b"" },
                    );
                }
                other => write!(out, "{other:?}").unwrap(),
            }
            out.push('\n');
            let (slow, block) = (
                format!("{:?}", explained.line),
                [&record.text, &b"\n"[..], &[b' '; 200]].concat(),
            );
            parser.set_header(header);
            parser.parse_block(&block, |at, fast| {
                assert!(at.start > 0 || format!("{fast:?}") == slow, "{fast:?}\n{slow}")
            });
        }
    };
    for line in text.lines().map(|line| line.replace("^[", "\x1b")) {
        joiner.push(line.as_bytes(), 0, &mut parser);
        take(&mut joiner, &mut parser);
    }
    joiner.finish(&mut parser);
    take(&mut joiner, &mut parser);
    out
}

#[test]
fn composed_lines_give_their_values() {
    insta::assert_snapshot!(transcript(
        &Config::default(),
        include_str!("../fuzz/seeds/lines/servers")
    ));
}

#[test]
fn a_zone_gives_the_offset_that_a_line_lacks_and_settles_its_own_abbreviations() {
    let line = |time| format!("192.0.2.1 - - [02/Mar/2026:{time}] \"GET / HTTP/1.1\" 200 1\n");
    let config = Config::default().with_timezone(jiff::tz::TimeZone::get("Asia/Kolkata").unwrap());
    let read = transcript(
        &config,
        &["15:30:00", "15:30:00 IST", "11:00:00 CET", "04:00:00 CST"].map(line).concat(),
    );
    assert_eq!(
        (read.matches("T10:00:00Z").count(), read.matches("Malformed").count()),
        (3, 1),
        "{read}"
    );
}

#[test]
fn a_cell_that_never_closes_costs_only_its_own_line() {
    for rows in [3, 150] {
        let text = format!(
            "user_id,timestamp,url,status\nu,1,\"/open,200\n{}",
            "u,1,/,200\n".repeat(rows)
        );
        let read = transcript(&Config::default(), &text);
        assert_eq!((read.matches("CSV:").count(), read.matches("Malformed").count()), (rows, 1));
    }
}
