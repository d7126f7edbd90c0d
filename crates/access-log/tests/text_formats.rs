//! Each text format and its oddities give the right values.

use access_log::{Config, Event, Hop, Line, Parser, User};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// 2026-03-02 10:00:00 UTC.
const TEN: i64 = 1_772_445_600_000_000;
const BODY: &str =
    r#"[02/Mar/2026:10:00:00 +0000] "GET /a?x=1 HTTP/1.1" 200 100 "-" "Probe/2 (x)""#;
const COMBINED: &str = r#"$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent""#;

/// An event's values, owned.
#[derive(Clone, Debug, Default, PartialEq)]
struct Hit {
    user: String,
    client: String,
    micros: i64,
    host: String,
    url: String,
    agent: String,
    status: u16,
    size: u64,
    latency: Option<u64>,
}

impl Hit {
    fn of(event: &Event<'_>) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            user: if let User::Named(name) = event.user { text(name) } else { String::new() },
            client: text(event.client_ip),
            micros: event.timestamp.micros(),
            host: text(event.host),
            url: text(event.url),
            agent: text(event.user_agent),
            status: event.status,
            size: event.bytes_sent,
            latency: event.latency_us,
        }
    }
}

fn usual() -> Hit {
    let (client, url, agent) = ("203.0.113.5".into(), "/a?x=1".into(), "Probe/2 (x)".into());
    Hit { client, url, agent, micros: TEN, status: 200, size: 100, ..Hit::default() }
}

fn timed() -> Hit {
    Hit { latency: Some(12_000), ..usual() }
}

/// What the last line of `text` gives. It must not matter whether a fast path has room to read it.
fn read_with(config: &Config, text: &str) -> Option<Hit> {
    let [tight, padded] = [text.to_owned(), format!("{text}\n{:200}", "")].map(|block| {
        let mut last = None;
        Parser::with_config(config).parse_block(block.as_bytes(), |_, line| match line {
            Line::Event(event) => last = Some(Hit::of(&event)),
            Line::Rejected(_) => last = None,
            _ => {}
        });
        last
    });
    assert_eq!(tight, padded, "{text}");
    tight
}

#[track_caller]
fn check_with(config: &Config, text: &str, hit: Hit) {
    assert_eq!(read_with(config, text), Some(hit), "{text}");
}

#[track_caller]
fn check(text: &str, hit: Hit) {
    check_with(&Config::default(), text, hit);
}

fn custom(format: &str) -> Config {
    Config::default().with_log_format(format).unwrap_or_else(|error| panic!("{format}: {error}"))
}

#[test]
fn a_virtual_host_is_not_the_client() {
    for (head, host, client) in [
        ("www.Example.com:443 203.0.113.5 - -", "example.com", "203.0.113.5"),
        ("example.com 203.0.113.5 id a b", "example.com", "203.0.113.5"),
        ("example.com 203.0.113.5, 192.0.2.1 - -", "example.com", "203.0.113.5"),
        ("example.com:80 pc.example.net - -", "example.com", "pc.example.net"),
        ("example.com [2001:db8::7]:1 - -", "example.com", "2001:db8::7"),
        ("192.0.2.1:80 ::1 - -", "192.0.2.1", "::1"),
        ("_ 203.0.113.5 - -", "", "203.0.113.5"),
        ("203.0.113.5 id a b", "", "203.0.113.5"),
        ("pc.example.net id ada", "", "pc.example.net"),
        ("203.0.113.5 - 192.0.2.1 - -", "", "203.0.113.5"),
        ("203.0.113.5, 192.0.2.1, 192.0.2.2 - -", "", "203.0.113.5"),
        ("\"203.0.113.5, 192.0.2.1\" 192.0.2.2 - -", "", "203.0.113.5"),
    ] {
        check(
            &format!("{head} {BODY}"),
            Hit { host: host.into(), client: client.into(), ..usual() },
        );
    }
}

#[test]
fn an_unknown_prefix_is_not_the_client() {
    for prefix in ["Day 12 web1", "2026-03-02 10:00:03", "[pod/web/nginx]", "example.com 443"] {
        assert_eq!(
            read_with(&Config::default(), &format!("{prefix} 203.0.113.5 - - {BODY}")),
            None
        );
    }
}

#[test]
fn trailers_give_the_latency() {
    for trailer in [
        r#"262 "web@docker" "http://192.0.2.1:80" 12ms"#,
        "412 0.012 [shop-web-80] [] 192.0.2.1:80, 192.0.2.2:80 0, 100 0.001, 0.010 502, 200 9f2c",
        r#""198.51.100.7, 192.0.2.1" rt=0.012"#,
    ] {
        check(&format!("203.0.113.5 - - {BODY} {trailer}"), timed());
    }
}

#[test]
fn prefixes_are_dropped() {
    for prefix in [
        "Mar  2 10:00:03 web1 nginx: ",
        "Mar 12 10:00:03.123456 192.0.2.1 nginx[7]: ",
        "<190>Mar  2 10:00:03 nginx: ",
        "<190>2026-03-02T10:00:03Z web1 nginx: ",
        "2026-03-02T10:00:03+0100 web1 nginx[7]: ",
        "Mon 2026-03-02 10:00:03 UTC web1 nginx[7]: ",
        "1772445603.123456 web1 nginx[7]: ",
        "<190>1 2026-03-02T10:00:03Z web1 nginx 7 - - \u{feff}",
        r#"<190>1 - web1 nginx - - [a b="\] "][c] "#,
        "web-1  | ",
        "web-1 | 2026-03-02T10:00:03.1Z ",
        "\x1b[36mweb_1  |\x1b[0m ",
        "2026-03-02T10:00:03.123456789Z stdout F ",
        "2026-03-02T10:00:03.123456789Z ",
    ] {
        check(&format!("{prefix}203.0.113.5 - - {BODY}"), usual());
        check(
            &format!("{prefix}a.test 203.0.113.5 - - {BODY}"),
            Hit { host: "a.test".into(), ..usual() },
        );
        check(&format!("{prefix}{}", json(r#""remote_addr":"203.0.113.5""#)), usual());
    }
}

/// The usual hit without its client, and then `members`.
fn json(members: &str) -> String {
    format!(
        r#"{{"ts":1772445600,"request":{{"uri":"/a?x=1"}},"status":200,"size":100,"ua":"Probe/2 (x)",{members}}}"#
    )
}

#[test]
fn caddy_counts_a_request_once_whichever_logs_share_its_file() {
    let line = |logger: &str| json(&format!(r#""ip":"203.0.113.5","logger":"{logger}""#));
    let access = line("http.log.access.log0");
    check(&format!("{access}\n{access}"), usual());
    for other in ["http.log.error", "http.log.error.log0", "http.handlers.reverse_proxy"] {
        assert_eq!(read_with(&Config::default(), &format!("{access}\n{}", line(other))), None);
    }
    check(
        &line("http.log.error").replace(r#""request":{"uri":"/a?x=1"}"#, r#""url":"/a?x=1""#),
        usual(),
    );
}

#[test]
fn a_line_with_no_user_or_client_takes_its_forwarded_address() {
    let line = |members: &str| json(&format!(r#""remote_addr":"",{members}"#));
    let ingress = line(r#""x_forwarded_for":"203.0.113.5, 192.0.2.1""#);
    check(&format!("{ingress}\n{ingress}"), usual());
    let named = Hit { user: "u".into(), client: String::new(), ..usual() };
    check(&line(r#""user_id":"u","x_forwarded_for":"203.0.113.5""#), named);
    assert_eq!(read_with(&Config::default(), &line(r#""x_forwarded_for":"unknown""#)), None);
}

#[test]
fn ecs_has_more_places_for_the_host_and_the_forwarded_client() {
    let line = json(
        r#""source":{"ip":"192.0.2.1"},"destination":{"domain":"a.test"},"network":{"forwarded_ip":"203.0.113.5"}"#,
    );
    let hit = Hit { host: "a.test".into(), ..usual() };
    check_with(&Config::default().with_forwarded(Hop::First), &line, hit);
}

#[test]
fn the_catch_all_server_is_no_host() {
    check(&json(r#""ip":"203.0.113.5","server_name":"_""#), usual());
    let config = custom(&format!("$server_name {COMBINED}"));
    check_with(&config, &format!("_ 203.0.113.5 - - {BODY}"), usual());
}

#[test]
fn a_user_is_the_same_in_a_log_format_and_without() {
    let template = custom(&format!(r#"{COMBINED} team="$team""#));
    for config in [Config::default(), template] {
        let user = |key: &str, login: &str| {
            let line = format!(r#"203.0.113.5 - {login} {BODY} team="r\xC3\xA9d""#);
            read_with(&config.clone().with_user_key(key).unwrap(), &line).unwrap().user
        };
        assert_eq!(user("team", "-"), "réd");
        assert_eq!(user("user", r"\xC3\xA9va"), "éva");
        assert_eq!(user("user", r#""""#), "");
    }
}

#[test]
fn a_template_does_not_swallow_a_prefix() {
    let config = custom(r#"%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i" %D"#);
    for prefix in ["Mar  2 10:00:03 web1 httpd: ", "web-1 | ", "2026-03-02T10:00:03Z stdout F "] {
        check_with(&config, &format!("{prefix}203.0.113.5 - - {BODY} 12000"), timed());
    }
}

#[test]
fn the_forwarded_client_is_the_first_quoted_field_of_addresses() {
    let config = Config::default().with_forwarded(Hop::First);
    for (trailer, client) in [
        (r#""198.51.100.7, 192.0.2.1""#, "198.51.100.7"),
        (r#"7 "2001:db8::7" "192.0.2.1""#, "2001:db8::7"),
        (r#""-" "192.0.2.1""#, "203.0.113.5"),
        (r#"262 "cafe.de" "192.0.2.1:80""#, "203.0.113.5"),
    ] {
        let hit = Hit { client: client.into(), ..usual() };
        check_with(&config, &format!("203.0.113.5 - - {BODY} {trailer}"), hit);
    }
}

#[test]
fn a_named_field_identifies_the_user() {
    let iis = "#Fields: date time c-ip cs-uri-stem sc-status cs-username cs(Cookie) cs(X-Team)\n\
               2026-03-02 10:00:00 203.0.113.5 / 200 ada a=1;+SID=s7 red";
    let ncsa = format!("203.0.113.5 - ada l {BODY} team=\"red\"");
    let plain = Config::default();
    let template = custom(&format!(r#"{COMBINED} "$http_cookie" $cookie_b $http_x_team"#));
    let own = format!(r#"203.0.113.5 - ada {BODY} "a=1; SID=s7" b2 red"#);
    for (config, text, key, user) in [
        (&plain, &ncsa[..], "user", "ada l"),
        (&plain, &ncsa, "team", "red"),
        (&plain, iis, "remote_user", "ada"),
        (&plain, iis, "cookie:SID", "s7"),
        (&plain, iis, "X-Team", "red"),
        (&template, &own, "remote_user", "ada"),
        (&template, &own, "cookie_SID", "s7"),
        (&template, &own, "cookie:b", "b2"),
        (&template, &own, "http_x_team", "red"),
    ] {
        let hit = read_with(&config.clone().with_user_key(key).unwrap(), text);
        assert_eq!(hit.unwrap().user, user, "{key} in {text}");
    }
}

#[test]
fn balancers_sum_their_times_and_drop_the_port() {
    let line = |client: &str, times: &str| {
        format!(
            r#"2026-03-02T10:00:00.000000Z shop {client} - {times} 200 - 9 100 "GET https://A.test:443/a?x=1 HTTP/2.0" "Probe/2 (x)" - -"#
        )
    };
    let host = || "a.test".to_owned();
    check(&line("203.0.113.5:1", "0.001 0.011 -1"), Hit { host: host(), ..usual() });
    check(&line("203.0.113.5:4433", "0.000500 0.011 0.0005"), Hit { host: host(), ..timed() });
    let no_target = format!("h2 {}", line("2001:db8::7:4433", "0.001 -1 -1"));
    check(&no_target, Hit { host: host(), client: "2001:db8::7".into(), ..usual() });
}

#[test]
fn w3c_rows_follow_their_directives() {
    let rest = "c-ip cs-uri-stem cs-uri-query sc-status sc-bytes cs(User-Agent) time-taken";
    for log in [
        format!(
            "#Fields: date time {rest}\n2026-03-02 10:00:00 203.0.113.5 /a x=1 200 100 Probe/2+(x) 12 extra"
        ),
        format!(
            "#Fields: c-ip\n#Fields:  Date  Time {rest}\n2026-03-02   10:00  203.0.113.5 /a?x=1 - 200 100  \"Probe/2 (x)\"  0.012"
        ),
        format!(
            "#Date: 2026-03-01 00:00:00\n#Fields: time {rest}\n#Date: 2026-03-02 00:00:00\n10:00:00 203.0.113.5 /a x=1 200 100 Probe/2+(x) 12"
        ),
        format!(
            "#Date: 2026-03-02 00:00:00\n#Fields: time {rest}\n10:00:00 203.0.113.5 /a x=1 200 100 Probe/2+(x) 12"
        ),
    ] {
        check(&log, timed());
    }
    check(
        &format!(
            "#Fields: date time x-edge-location {rest}\n2026-03-02\t10:00:00\tAAA1\t203.0.113.5\t/a%2520b\t%zz\t200\t100\ta+b%20c\t0.012"
        ),
        Hit { url: "/a%20b?%zz".into(), agent: "a+b c".into(), ..timed() },
    );
}

#[test]
fn a_format_may_be_pasted_in_many_ways() {
    let apache = r#"%h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\""#;
    let (head, tail) = COMBINED.split_at(COMBINED.find("$status").unwrap());
    for format in [
        COMBINED.to_owned(),
        COMBINED.replace("$status", "${status}"),
        format!("'{COMBINED}'"),
        format!("main '{COMBINED}';"),
        format!("log_format main escape=default '{head}' # first half\n    '{tail}';"),
        format!("log_format main \"{}\";", COMBINED.replace('"', "\\\"")),
        apache.to_owned(),
        apache.replace('\\', "").replace("%{Referer}", "%!200,304{Referer}"),
        format!("\"{apache}\" combined"),
        format!("LogFormat \"{}\" combined", apache.replace("%b ", "%b \\\n")),
        format!(r#"LogFormat "{apache}\r" crlf"#),
        apache.replace("%t", "[%{%d/%b/%Y:%T %z}t]"),
    ] {
        check_with(&custom(&format), &format!("203.0.113.5 - a b {BODY}"), usual());
    }
}

#[test]
fn templates_find_the_ends_of_awkward_values() {
    for (format, line) in [
        (
            "$msec $remote_addr:$remote_port $upstream_status $status $uri$is_args$args $bytes_sent $http_user_agent $request_time",
            "1772445600.000 203.0.113.5:4433 502, 404 : 200 200 /a?x=1 100 Probe/2 (x) 0.012",
        ),
        (
            r#"$time_local $http_x_forwarded_for $request $status $bytes_sent "$http_user_agent" $odd $request_time"#,
            r#"02/Mar/2026:11:00:00 +0100 203.0.113.5, 192.0.2.1 GET /a?x=1 HTTP/1.1 200 100 "Probe/2 (x)" ? 0.012"#,
        ),
        (
            r#"log_format j escape=json '{"t":"$time_iso8601","a":"$remote_addr","p":"$uri","q":"$args",' '"s":$status,"b":$bytes_sent,"u":"$http_user_agent","d":$request_time}';"#,
            r#"{"t":"2026-03-02T10:00:00+00:00","a":"203.0.113.5","p":"/a","q":"x=1","s":200,"b":100,"u":"Probe/2\u0020(x)","d":0.012}"#,
        ),
        (
            r"%{%F %T}t.%{msec_frac}t\t%a\t%m\t%U%q\t%s\t%>s\t%B\t%{User-agent}i\t%T\t%D",
            "2026-03-02 10:00:00.000\t203.0.113.5\tGET\t/a?x=1\t302\t200\t100\tProbe/2 (x)\t0\t12000",
        ),
        (
            "%{msec}t|%h|%r|%s|%O|%{User-Agent}i|%{ms}T|100%%",
            "1772445600000|203.0.113.5|GET /a?x=1 HTTP/1.1|200|100|Probe/2 (x)|12|100%",
        ),
    ] {
        check_with(&custom(format), line, timed());
    }
}

#[test]
fn a_bad_format_is_refused_with_its_cause() {
    for (format, cause) in [
        ("$time_local $request $status", "a client or user"),
        ("%h %r %>s", "a time"),
        ("$remote_addr $msec $status", "a url"),
        ("%h %t %r", "a status"),
        ("combined", "no variables"),
        ("$remote_addr $msec $uri $status$bytes_sent", "nothing between status and bytes_sent"),
        ("log_format main '$remote_addr", "quotes"),
        ("%h %{Referer", "lacks a }"),
    ] {
        let error = Config::default().with_log_format(format).unwrap_err().to_string();
        assert!(error.contains(cause), "{format}: {error}");
    }
}

/// Replaces each of `special` by `prefix` and two hex digits.
fn encode(text: &str, prefix: &str, special: &str) -> String {
    let encode =
        |c: char| if special.contains(c) { format!("{prefix}{:02X}", c as u8) } else { c.into() };
    text.chars().map(encode).collect()
}

prop_compose! {
    fn hits()(
        client in "192\\.0\\.2\\.[1-9]|2001:db8::[1-9a-f]{1,4}",
        second in 0..60_i64,
        host in "[a-v]{1,9}\\.test",
        url in "/[a-z%\"\\\\|é]{0,40}(\\?[a-z=&+]{1,9})?",
        agent in "[A-Z][ -*,-~é]{0,90}",
        status in 100..600_u16,
        size: u64,
        millis in 0..100_000_u64,
    ) -> Hit {
        let (micros, latency) = (TEN + second * 1_000_000, Some(millis * 1000));
        Hit { user: String::new(), client, micros, host, url, agent, status, size, latency }
    }
}

/// The hit in every format, each with the configuration that reads it.
fn spellings(hit: &Hit) -> Vec<(Config, String)> {
    let Hit { client, host, status, size, .. } = hit;
    let clock = format!("10:00:{:02}", (hit.micros - TEN) / 1_000_000);
    let millis = hit.latency.unwrap() / 1000;
    let seconds = format!("{}.{:03}", millis / 1000, millis % 1000);
    let [url, agent] = [&hit.url, &hit.agent].map(|text| encode(text, "\\x", "\"\\"));
    let ncsa = format!(
        r#"{host} {client} - - [02/Mar/2026:{clock} +0000] "GET {url} HTTP/1.1" {status} {size} "-" "{agent}" {seconds}"#
    );
    let (path, query) = hit.url.split_once('?').unwrap_or((&hit.url, "-"));
    let fields = "#Fields: date time c-ip cs-host cs-uri-stem cs-uri-query sc-status sc-bytes cs(User-Agent) time-taken";
    let w3c = |path: &str, agent: &str| {
        format!("2026-03-02 {clock} {client} {host} {path} {query} {status} {size} {agent}")
    };
    let [edge_path, edge_agent] = [path, &hit.agent].map(|text| encode(text, "%", "% \"\\|"));
    let detected = [
        ncsa.clone(),
        format!("Mar  2 {clock} web1 nginx: {ncsa}"),
        format!(
            r#"h2 2026-03-02T{clock}.000000Z lb {client}:1 - 0.000 {seconds} 0.000 {status} - 0 {size} "GET http://{host}:80{url} HTTP/1.1" "{agent}" - -"#
        ),
        format!("{fields}\n{} {millis}", w3c(path, &hit.agent.replace(' ', "+"))),
        format!(
            "{fields} x-edge-location\n{}\t{seconds}\tAAA1",
            w3c(&edge_path, &edge_agent).replace(' ', "\t")
        ),
    ];
    let mut all = Vec::from(detected.map(|text| (Config::default(), text)));
    all.push((custom(&format!("$host {COMBINED} $request_time")), ncsa));
    all.push((
        custom("%{%FT%T}t %a %v %U%q %>s %B %{User-Agent}i %D"),
        format!(
            "2026-03-02T{clock} {client} {host} {url} {status} {size} {agent} {}",
            millis * 1000
        ),
    ));
    all
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(200) })]

    #[test]
    fn every_format_gives_back_what_was_written(hit in hits()) {
        for (config, text) in spellings(&hit) {
            prop_assert_eq!(read_with(&config, &text), Some(hit.clone()), "{}", text);
        }
    }

    #[test]
    fn a_damaged_line_reads_the_same_wherever_it_stands(hit in hits(), at: prop::sample::Index, removed in 0..30_usize, added in "[ \t\"\\\\,:%\\[-]{0,3}") {
        for (config, mut text) in spellings(&hit) {
            let start = text.floor_char_boundary(at.index(text.len()));
            text.replace_range(start..text.floor_char_boundary(start + removed), &added);
            read_with(&config, &text);
        }
    }
}
