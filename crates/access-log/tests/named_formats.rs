//! JSON dialects, tables, times and the configuration: the formats whose fields have names.

mod wording;

use std::fmt::Write;
use std::num::NonZeroUsize;

use access_log::{Config, Header, Hop, Line, Parser, User};
use jiff::tz::TimeZone;

const NCSA: &str =
    r#"192.0.2.7 - ann [02/Mar/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 5 "-" "A""#;

fn describe(line: Line<'_>) -> String {
    let event = match line {
        Line::Event(event) => event,
        Line::Rejected(reason) => return reason.to_string(),
        _ => return "skipped".to_owned(),
    };
    let time = jiff::Timestamp::from_microsecond(event.timestamp.micros()).unwrap();
    let mut out = format!("{time} {} {}B", event.status, event.bytes_sent);
    let user = if let User::Named(name) = event.user { name } else { b"" };
    wording::append_details(&mut out, &event, user);
    out
}

/// Each line with its explanation. A block, which has every line twice so that the second meets
/// the first one's layout, must give the same verdicts, and a scan the same header.
fn report(config: &Config, log: &str) -> String {
    let (mut alone, mut scanner) = (Parser::with_config(config), Parser::with_config(config));
    let (mut out, mut block, mut verdicts) = (String::new(), String::new(), Vec::new());
    for line in log.lines() {
        let explanation = alone.explain(line.as_bytes());
        let verdict = describe(explanation.line);
        write!(out, "{line}\n    {}: {verdict}", explanation.format).unwrap();
        out.extend(explanation.problem.map(|(at, what)| format!("; at {at} expected {what}")));
        out.push('\n');
        writeln!(block, "{line}\n{line}").unwrap();
        verdicts.extend([verdict.clone(), verdict]);
        scanner.scan_headers(line.as_bytes());
        assert_eq!(scanner.header(), alone.header(), "{line}");
        assert_eq!(&config.header_from_bytes(&alone.header().to_bytes()), alone.header());
    }
    let mut in_block = Vec::new();
    Parser::with_config(config)
        .parse_block(block.as_bytes(), |_, line| in_block.push(describe(line)));
    assert_eq!(in_block, verdicts);
    out
}

#[test]
fn json_dialects() {
    let log = r#"{"time_local":"02/Mar/2026:11:00:00 +0100","remote_addr":"192.0.2.7","request":"GET /a?b HTTP/1.1","uri":"/index.php","status":"200","bytes_sent":"300","body_bytes_sent":"5","http_referer":"-","http_user_agent":"A\x22","request_time":"0.012"}
{"msec":"1772445600.250","remote_addr":"::1","request_method":"PUT","uri":"/a","args":"b","status":201,"http_host":"Example.com"}
{"msec":1772445600,"remote_addr":"::1","request":"","status":400}
{"ts":1772445600.5,"request":{"remote_ip":"10.0.0.1","client_ip":"192.0.2.7","method":"GET","host":"example.com:443","uri":"/a","headers":{"Referer":["r"],"User-Agent":["A","B"]}},"user_id":"","duration":0.012,"size":5,"status":200,"resp_headers":{"Host":["no"]}}
{"ts":1772445600,"request":{"remote_addr":"192.0.2.7:9","uri":"/"},"duration":12000000,"status":200}
{"ts":1772445600,"request":{"remote_ip":"::1","uri":"/"},"duration":"1m2.5s","status":200}
{"level":"info","ts":1772445600.5,"msg":"serving"}
{"ClientAddr":"10.0.0.1:9","ClientHost":"192.0.2.7","DownstreamContentSize":5,"DownstreamStatus":404,"OriginStatus":200,"Duration":900,"RequestHost":"example.com","RequestMethod":"HEAD","RequestPath":"/a?b","StartUTC":"2026-03-02T10:00:00.123456789Z","request_User-Agent":"A","time":"2026-03-02T10:00:09Z"}
{"@timestamp":"2026-03-02T10:00:00Z","host":{"name":"web1"},"source":{"ip":"192.0.2.7"},"url":{"path":"/a","query":"b","domain":"example.com"},"http":{"request":{"method":"GET","referrer":"r"},"response":{"status_code":200,"body":{"bytes":5}}},"user_agent":{"original":"A"},"event":{"duration":12000000}}
{"@timestamp":"2026-03-02T10:00:00Z","client.ip":"192.0.2.7","url.original":"/a","http.response.status_code":200}
{"user_id":"u","timestamp":1772445600,"url":"/","status":200,"duration":12,"size":"large","time":"soon"}
{"timestamp":1772445600,"url":"/","status":200}
web-1  | {"user_id":"u","timestamp":1772445600,"url":"/","status":200}
{"log":"{\"user_id\":\"u\",\"timestamp\":1772445600,\"url\":\"/\",\"status\":200}\n","time":"2026-03-02T10:00:09Z"}
{"log":"192.0.2.7 - - [02/Mar/2026:10:00:00 +0000] \"GET /\\x22 HTTP/1.1\" 200 5\r\n","stream":"stdout"}
{"log":"ready\n","stream":"stderr"}"#;
    insta::assert_snapshot!(report(&Config::default(), log));
}

#[test]
fn tables() {
    let log = format!(
        "sep=;
Export of March;;
\u{feff}User ID;TimeStamp;URL;Status;Bytes Sent;User-Agent;Latency_ms
u;02.03.2026 10:00;/a;200;1.234;\"A; \"\"b\"\"\";12,5
u;1772445600,5;/a;200,0;1 234 567;;1.234,5
;;;;;;
u;1,77245E+15;/a;200;1;;
u;1772445600;/a;200;1;A;b;1
u;1772445600;/a;200;1;\"A
u;1772445600;/a;200
#,date,time,ip,request,status_code,size,latency_ms
1, 2026-03-02, 10:00:00, ::1, \"GET /a,b HTTP/1.1\", 200, \"1,234\", \"1,234.5\"
2,2026-03-02,10:00:00,::1,/a,200,5.0,\"0,012\",,
{NCSA}
user_id\tclient_ip\ttimestamp\turl\tstatus\tuser_agent\tlatency_ms
\t::1\t1772445600\t/a\t200\t\t
u\t\t1772445600\t/a\t200\t\"A\" b\t1,5
u\t\t1772445600\t/a\t200\t\t1,234
user_id,timestamp,url
u,1772445600,/a"
    );
    insta::assert_snapshot!(report(&Config::default(), &log));
}

fn time_of(config: &Config, text: &str) -> Result<i64, &'static str> {
    let line = format!(r#"{{"user_id":"u","url":"/","status":200,"timestamp":"{text}"}}"#);
    let mut parser = Parser::with_config(config);
    let explanation = parser.explain(line.as_bytes());
    match explanation.line {
        Line::Event(event) => Ok(event.timestamp.micros() / 1_000_000),
        _ => Err(explanation.problem.unwrap().1),
    }
}

#[test]
fn spellings_of_one_time() {
    const MARCH_14_AT_15: i64 = 1_773_500_400;
    let plain = Config::default();
    let east =
        Config::default().with_timezone(TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap());
    let local = "2026-03-14 15:00|2026/3/14 3:00 PM|14.03.2026 15:00:00|14/03/26 15:00|\
        3/14/2026 3:00:00\u{202f}pm|14-Mar-26 15:00|March 14th, 2026 at 3:00 PM|20260314T150000|\
        Sat Mar 14 15:00:00 2026|Mar 14, 2026 @ 15:00:00.000|14/Mar/2026:15:00:00|\
        2026-03-14T15:00:00|2026.03.14 15.00.00";
    for text in local.split('|') {
        assert_eq!(time_of(&plain, text), Ok(MARCH_14_AT_15), "{text}");
        assert_eq!(time_of(&east, text), Ok(MARCH_14_AT_15 - 3600), "{text}");
    }
    let zoned = "Sat, 14 Mar 2026 15:00:00 GMT|Sat Mar 14 2026 16:00:00 GMT+0100 (Mitteleuropa)|\
        2026-03-14 10:00:00 -0500 EST|2026-03-14T16:00+01:00[Europe/Paris]|20260314T150000Z|\
        Sat Mar 14 15:00:00 UTC 2026|2026-03-14 15:00:00+00";
    for text in zoned.split('|') {
        assert_eq!(time_of(&east, text), Ok(MARCH_14_AT_15), "{text}");
    }
    for text in ["2026-03-14 15:00 IST", "15:00:00", "14/14/2026 15:00", "2026-03-14 25:00"] {
        assert!(time_of(&plain, text).is_err(), "{text}");
    }
}

#[test]
fn an_ambiguous_date_needs_an_order() {
    let (plain, date) = (Config::default(), "01/02/2026 10:00");
    assert!(time_of(&plain, date).unwrap_err().contains("--date-order"));
    for (day_first, meant) in [(true, "2026-02-01 10:00"), (false, "2026-01-02 10:00")] {
        assert_eq!(time_of(&plain.clone().with_day_first(day_first), date), time_of(&plain, meant));
    }
}

#[test]
fn settings_choose_the_user_and_the_client() {
    let log = format!(
        r#"{NCSA} "203.0.113.5, 10.0.0.2:80"
{{"user_id":"u","ts":1772445600,"status":200,"a":{{"Who":"w","took":2}},"request":{{"remote_ip":"::1","uri":"/","headers":{{"Cookie":["x=1; sid=s"],"X-Forwarded-For":["203.0.113.5","10.0.0.2"]}}}}}}
time,ip,url,status,remote_user,xff,a.who
1772445600,::1,/,200,ann,unknown,w"#
    );
    let key = |key| Config::default().with_user_key(key).unwrap();
    let own = Config::default().with_field("user_id", "a.who").unwrap();
    let configs = [
        ("ip", key("ip")),
        ("ip+agent", key("ip+agent")),
        ("user", key("user")),
        ("cookie", key("cookie:sid")),
        ("client_ip", key("client_ip")),
        ("forwarded", key("ip").with_forwarded(Hop::First)),
        (
            "last hop",
            Config::default().with_forwarded(Hop::FromRight(NonZeroUsize::new(1).unwrap())),
        ),
        ("fields", own.with_field("latency_s", "a.took").unwrap()),
    ];
    let verdicts = configs.map(|(name, config)| {
        let report = report(&config, &log);
        let verdicts = report.lines().filter(|line| line.contains("url=<"));
        format!("{name}\n{}\n", Vec::from_iter(verdicts).join("\n"))
    });
    insta::assert_snapshot!(verdicts.concat());
}

#[test]
fn bad_settings_name_the_fix() {
    let config = Config::default;
    assert!(config().with_field("agent", "a").unwrap_err().to_string().contains("user_agent"));
    assert!(config().with_field("url", " ").unwrap_err().to_string().contains("url=request.id"));
    assert!(config().with_user_key("ip+host").unwrap_err().to_string().contains("ip+agent"));
}

#[test]
fn headers_are_equal_if_they_read_alike() {
    let header = |text: &str| {
        let mut parser = Parser::new();
        parser.scan_headers(text.as_bytes());
        parser.header().clone()
    };
    assert!(header("title\nuser_id,timestamp,url,status\r\nu,1,/,200").is_table());
    assert_eq!(header("timestamp,url,status,a"), header("\"TimeStamp\",URL,Status,b"));
    assert_ne!(header("timestamp,url,status"), header("url,timestamp,status"));
    assert_eq!(header("# timestamp,url,status,host\nwords, and more, words"), Header::default());
}

#[test]
fn stored_headers_keep_their_bytes() {
    for (text, stored) in [
        ("\tTime\tIP\tURL\tStatus\r", "T\tTime\tIP\tURL\tStatus"),
        (
            "#Software: Oracle x\n#Date: 2026-03-02 10:00:00\n#Fields: Time  c-ip",
            "W#Fields: time c-ip\n#Date: 2026-03-02\n#Software: Oracle",
        ),
        ("no header", ""),
    ] {
        let mut parser = Parser::new();
        parser.scan_headers(text.as_bytes());
        assert_eq!(parser.header().to_bytes(), stored.as_bytes());
        assert_eq!(&Config::default().header_from_bytes(stored.as_bytes()), parser.header());
    }
}

#[test]
fn only_a_closed_row_or_wrapped_object_is_whole() {
    let mut parser = Parser::new();
    parser.parse(b"user_id,timestamp,url,status,referer,user_agent");
    let header = parser.header().clone();
    let lines = [
        r#"u,1772445600,/,200,"r","a b""#,
        r#"web | {"user_id":"u","timestamp":1772445600,"url":"/","status":200}"#,
    ];
    for line in lines.map(str::as_bytes) {
        let whole = (0..=line.len()).filter(|&cut| parser.is_whole(&line[..cut], Some(line)));
        assert_eq!(Vec::from_iter(whole), [line.len()]);
    }
    assert!(!parser.is_whole(b"timestamp,url,status", None));
    assert_eq!(parser.header(), &header);
}
