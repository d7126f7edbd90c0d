//! What odd lines mean, and the limits.

mod wording;

use access_log::{Line, MAX_LINE_BYTES, Parser, Reason};

const HEAD: &str = "192.0.2.7 - - [02/Mar/2026:10:00:00 +0000]";

fn describe(line: Line<'_>) -> String {
    let event = match line {
        Line::Event(event) => event,
        Line::Rejected(reason) => return format!("rejected: {reason}"),
        _ => return "skipped".to_owned(),
    };
    let mut user = Vec::new();
    event.write_user_id(&mut user);
    let mut out = format!("{} {} {}B", event.timestamp.micros(), event.status, event.bytes_sent);
    wording::append_details(&mut out, &event, &user);
    out.extend(event.is_mobile.map(|is_mobile| format!(" mobile={is_mobile}")));
    out
}

/// The verdict on a line, which must be the same alone and twice over in a block.
fn verdict(line: &str) -> String {
    let mut parser = Parser::new();
    let alone = describe(parser.parse(line.as_bytes()));
    let mut verdicts = Vec::new();
    let block = format!("{line}\n{line}\n");
    parser.parse_block(block.as_bytes(), |_, line| verdicts.push(describe(line)));
    assert_eq!(verdicts, [&*alone; 2]);
    alone
}

/// Each case with the verdict on the line that `frame` makes of it.
fn table(cases: &str, frame: impl Fn(&str) -> String) -> String {
    cases.trim().lines().map(|case| format!("{case}\n    {}\n", verdict(&frame(case)))).collect()
}

/// Later keys win, so `members` can replace any of the defaults.
fn json_with(members: &str) -> String {
    format!(r#"{{"user_id":"u","timestamp":1,"url":"/","status":200,{members}}}"#)
}

#[test]
fn ncsa_heads() {
    let cases = r#"
[2001:db8::7]:4433 - - [02/Mar/2026:10:00:00 +0000]
2001:db8::7 - - [02/Mar/2026:11:30:00 +0130]
192.0.2.7:80 - a b [c] [02/mar/2026:05:00:00 -0500]
192.0.2.7, 192.0.2.8 - - [02/Mar/2026:10:00:00 +0000]
"192.0.2.7, 192.0.2.8" 192.0.2.9 - - [02/Mar/2026:10:00:00 +0000]
h - [01/Jan/2000:00:00:00 +0000] "x [02/Mar/2026:10:00:00 +0000]
- - - [02/Mar/2026:10:00:00 +0000]
h - [02/Mar/2026:10:00:00 +0000]
h - - [29/Feb/2100:10:00:00 +0000]
h - - [02/Mar/2026:24:00:00 +0000]
h - - [01/Jan/1970:00:00:00 +0000]
h - - [31/Dec/9999:23:59:59 +0000]
h - - [31/Dec/9999:23:59:59 -0100]
# h - - [02/Mar/2026:10:00:00 +0000]"#;
    insta::assert_snapshot!(table(cases, |head| format!(r#"{head} "GET /" 200 1"#)));
}

#[test]
fn ncsa_bodies() {
    let cases = r#"
"GET  /a b HTTP/x  HTTP/1.1" 200 - "-" "-"
"GET https://WWW.Example.com:443?q HTTP/1.1" 200 1
"GET /a"b HTTP/1.1" 200 1 "r"s" "a "b" c" 0.001
"GET /a"b" 200 1 x" 404 2
"GET /\x22\xff\q\\" 200 1 "\x2D" "8\" \t\xC3\xA9"
"GET /" 200 1 "r" "never closes
"GET /" 200 1 "r" "a" "192.0.2.
"GET /" 200 1 "r" "a" "
"GET /" 200 1 "r" "a" 7 "unclosed "b" 3ms
"GET /" 200 1 "r"
"GET /" 200 1x
"GET /" 200 1 0.123
"GET /" 200 99999999999999999999999
"GET /" 99999999999999999999999 1
"-" 400 0
"GET HTTP/1.1" 400 0
"-" 999 0
"GET /" 200 1 "-" "-" 0.012 0.001, 0.003
"GET /" 200 1 "-" "-" "x 9.000 rt=9" 1.000 urt=8 rt=2,
"GET /" 200 1 "-" "-" request_time=0.0000015
"GET /" 200 1 "-" "-" 262 1.25 1.2345 12ms"#;
    insta::assert_snapshot!(table(cases, |body| format!("{HEAD} {body}")));
}

#[test]
fn json_times() {
    let cases = r#"
99999999999
100000000000
100000000000000
100000000000000999
1772445600.1234567
"1.7724456e9"
1e999999999999999999999
0.0000001
-5
"2026-03-02T11:00:00.25+01:00"
"2026-03-02 10:00:00,123456789"
"2026/03/02 05:00:00 -0500"
"2016-12-31T23:59:60Z"
"[02/Mar/2026:10:00:00 +0000]"
"2026-02-30T10:00:00Z"
null"#;
    insta::assert_snapshot!(table(cases, |time| json_with(&format!(r#""timestamp":{time}"#))));
}

#[test]
fn json_members() {
    let cases = r#"
"user_id":"\ud83d\ude00\u00e9\ud83d\x22\/\f"
"\u0075ser_id" : 42 , "x" : [ { "url" : "}" } , [ ] ]
"user_id":""
"user_id":null
"user_id":"","client_ip":"192.0.2.7:1","user_agent":"abc"
"url":"http://A.example/b","host":"other","method":"PUT"
"host":"WWW.A.example:8080","referer":null,"is_mobile":"1"
"url":""
"url":["/"]
"status":"404","bytes_sent":"-","latency_ms":""
"status":-200
"status":200.5
"bytes_sent":1e30
"bytes_sent":-1
"latency_ms":0.0025
"latency_ms":-0.0
"latency_ms":1e300
"latency_ms":1e999
"latency_ms":NaN
"latency_ms":-1,"url":""
"latency_ms":-1,"status":0
"status":0,"timestamp":0
"timestamp":0,"user_id":""
"x":nul"#;
    insta::assert_snapshot!(table(cases, json_with));
}

#[test]
fn padding_is_no_part_of_a_line() {
    let line = format!(r#"{HEAD} "GET /" 200 1"#);
    let padded = format!("{} \t{line} \t\r", "\0".repeat(2 * MAX_LINE_BYTES));
    assert_eq!(verdict(&padded), verdict(&line));
    assert_eq!(verdict("\0 \r"), "skipped");
}

#[test]
fn a_tab_is_no_part_of_a_client() {
    assert_eq!(verdict(&format!("1\t{HEAD} \"GET /\" 200 1")), "rejected: malformed line");
}

fn reason(line: &str) -> Option<String> {
    verdict(line).strip_prefix("rejected: ").map(str::to_owned)
}

/// The line that `make` gives is accepted at `limit`, and rejected just past it.
fn assert_limit(limit: usize, past_it: Reason, make: impl Fn(usize) -> String) {
    assert_eq!(reason(&make(limit)), None);
    assert_eq!(reason(&make(limit + 1)), Some(past_it.to_string()));
}

#[test]
fn limits_are_exact() {
    let fill = |len: usize| "a".repeat(len);
    let frame = format!(r#"{HEAD} "GET / HTTP/1.1" 200 1"#);
    assert_limit(MAX_LINE_BYTES, Reason::LineTooLong, |len| {
        frame.replace("GET /", &format!("GET /{}", fill(len - frame.len())))
    });
    assert_limit(1024, Reason::UserIdTooLong, |len| {
        json_with(&format!(r#""user_id":"{}""#, fill(len)))
    });
    assert_limit(1024, Reason::UserIdTooLong, |len| {
        format!(r#"{} "-" "agent""#, frame.replace("192.0.2.7", &fill(len - 17)))
    });
    assert_limit(64, Reason::Malformed, |depth| {
        json_with(&format!(r#""x":{}{}"#, "[".repeat(depth - 1), "]".repeat(depth - 1)))
    });
}

#[test]
fn a_url_that_is_copied_twice_fits_the_buffer() {
    let query = "q".repeat(100_000);
    let line = json_with(&format!(r#""url":"http:\/\/A?{query}""#));
    assert!(verdict(&line).ends_with(&format!("host=<a> url=</?{query}>")));
}

/// Each of these would take minutes if the parser went back over the line for every repeat.
#[test]
fn long_repetitive_lines_get_a_verdict() {
    let long = |unit: &str| unit.repeat(900_000 / unit.len());
    let malformed = Some(Reason::Malformed.to_string());
    assert_eq!(reason(&long(&format!("{HEAD} \""))), malformed);
    assert_eq!(reason(&format!("{HEAD} \"{}", long("\" 1"))), malformed);
    assert_eq!(reason(&format!(r#"{HEAD} "GET /" 200 1 "r" "a{}"#, long("\"x"))), None);
    assert_eq!(reason(&format!(r#"{HEAD} "GET /" 200 1 "r" "a" "{}"#, long(" \\\""))), None);
    assert_eq!(reason(&json_with(&long("\"x\":["))), malformed);
}

#[test]
fn a_dash_is_no_user() {
    for client in [r#""client_ip":"192.0.2.7","#, ""] {
        let with_user = |id: &str| verdict(&json_with(&format!(r#"{client}"user_id":"{id}""#)));
        assert_eq!(with_user("-"), with_user(""));
    }
}

#[test]
fn an_empty_url_counts_before_a_long_user() {
    let user = format!(r#""user_id":"{}""#, "u".repeat(1025));
    assert!(verdict(&json_with(&user)).contains("user_id too long"));
    assert!(verdict(&json_with(&format!(r#"{user},"url":"""#))).contains("empty url"));
}
