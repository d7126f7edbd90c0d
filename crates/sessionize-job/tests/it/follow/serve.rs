use std::collections::BTreeSet;
use std::io::{Write, read_to_string};
use std::net::TcpListener;

use base64::prelude::{BASE64_STANDARD, Engine};
use test_servers::doris::Doris;

use crate::harness::Scratch;
use crate::numbered::{LOG, lines};

#[test]
fn metrics_count_what_was_read_and_each_is_described() {
    let scratch = Scratch::new();
    scratch.write(LOG, [lines(0..30), b"nonsense\n".to_vec()].concat());
    let following = scratch.follow(&[LOG]);
    following.until(|| following.metric("rows{table=\"users\"}") == Some(7.0));
    assert_eq!(following.metric("lines_total{outcome=\"accepted\"}"), Some(30.0));
    assert_eq!(following.metric("rejects_total{reason=\"malformed line\"}"), Some(1.0));
    following.until(|| following.metric("reaped_total").is_some());

    let page = following.get("/metrics");
    for sample in page.lines().filter(|line| line.starts_with("sessionize_")) {
        let name = sample.split([' ', '{']).next().unwrap();
        assert!(["HELP", "TYPE"].iter().all(|what| page.contains(&format!("# {what} {name} "))));
    }
}

/// A line of the snapshot may be added, but not changed or removed.
#[test]
fn routes_and_metrics_are_as_promised() {
    let (scratch, mirror) = (Scratch::new(), Doris::start());
    scratch.write(LOG, [lines(0..200), b"nonsense\n".to_vec()].concat());
    let following = scratch.follow(&[LOG, "--lateness=1h", "--to", &mirror.url()]);
    following.until(|| following.metric("reaped_total{bucket=\"expired_state\"}").is_some());
    let mut promised = String::new();
    for route in ["/", "/metrics", "/healthz", "/api/v1/visits"] {
        let response = following.get(route);
        let head = Vec::from_iter(
            response.lines().take(2).map(|line| line.replace("content-type", "Content-Type")),
        );
        promised += &format!("GET {route}: {}\n", head.join(", "));
    }
    let (page, name) = (following.get("/metrics"), regex::Regex::new("doris:[^\"]*").unwrap());
    let series = page.lines().filter_map(|line| match line.strip_prefix("# TYPE ") {
        Some(typed) => Some(typed),
        None => Some(line.rsplit_once(' ')?.0).filter(|series| series.ends_with('}')),
    });
    promised.extend(BTreeSet::from_iter(series.map(|line| name.replace(line, "URL") + "\n")));
    insta::assert_snapshot!(promised);
}

#[test]
fn stalled_clients_and_bad_requests_keep_nobody_out() {
    let scratch = Scratch::new();
    let following = scratch.follow(&["-"]);
    let _stalled = Vec::from_iter((0..100).map(|_| following.connect()));
    for (request, status) in [
        ("GET /healthz?x HTTP/1.1\r\nHost: [::1]:80", "200"),
        ("GET /healthz HTTP/1.0", "200"),
        ("GET /metrics HTTP/1.1\r\nHost: localhost.example.com", "403"),
        ("GET /elsewhere HTTP/1.1\r\nHost: 127.0.0.1:1", "404"),
        ("POST /metrics HTTP/1.1\r\nHost: localhost", "405"),
        ("\x01", "400"),
    ] {
        assert_eq!(
            &following.request(&format!("{request}\r\nConnection: close\r\n\r\n"))[9..12],
            status,
            "{request}"
        );
    }
}

#[test]
fn a_port_in_use_is_refused_before_anything_is_written() {
    let (scratch, taken) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    scratch.sessionize(&["follow", LOG, "--serve", &address]).exits(1).says(&["cannot serve on"]);
    assert!(!scratch.out().exists());
}

#[test]
fn the_report_follows_the_commits_and_masks_addresses() {
    let scratch = Scratch::new();
    let mut following = scratch.follow(&["-"]);
    assert!(following.get("/").starts_with("HTTP/1.1 200 OK\r\ncontent-type: text/html"));
    for (hits, visits) in [(0..20, "7 visits"), (20..40, "14 visits")] {
        following.send(lines(hits));
        following.until(|| following.get("/").contains(visits));
    }
    let page = following.get("/?view=health&tab=clients");
    assert!(page.contains(">Live<") && page.contains("192.0.2.0") && !page.contains("192.0.2.1"));
    for hidden in
        ["by=user_id", "by=query", "filter=client_ip=192.0.2.1", "filter=client_ip=192.0.2.0/30"]
    {
        assert!(
            following.get(&format!("/api/v1/hits?{hidden}")).starts_with("HTTP/1.1 400"),
            "{hidden}"
        );
    }
    let streams = Vec::from_iter((0..100).map(|_| following.connect()));
    for mut stream in &streams {
        stream.write_all(b"GET /api/v1/hits HTTP/1.0\r\n\r\n").unwrap();
    }
    assert!(streams.iter().all(|stream| read_to_string(stream).unwrap().contains(r#""hits":40"#)));
}

#[test]
fn a_password_is_made_up_where_others_could_read() {
    let scratch = Scratch::new();
    let following = scratch.follow(&["-", "--allow-host=stats.example"]);
    let said = following.stderr.text();
    let password = said.split("password is ").nth(1).unwrap().split(',').next().unwrap();
    let status = |password: &str| {
        let login = BASE64_STANDARD.encode(format!("me:{password}"));
        let request = format!(
            "GET / HTTP/1.0\r\nHost: stats.example\r\nAuthorization: Basic {login}\r\n\r\n"
        );
        following.request(&request)[9..12].to_owned()
    };
    assert_eq!([status(password), status("guess"), status("")], ["200", "401", "401"]);
    assert!(following.get("/healthz").starts_with("HTTP/1.1 200"));
    Scratch::new().sessionize(&["serve", "--listen=0"]).exits(1).says(&["check --out"]);
}
