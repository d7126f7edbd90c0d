//! A request written in any JSON dialect, or as a row, reads back as it was.

use access_log::{Line, Parser};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::json;

#[derive(Clone, Debug, PartialEq)]
struct Request {
    seconds: i64,
    client: String,
    url: String,
    agent: String,
    status: u16,
    bytes: u64,
    millis: u64,
}

fn request() -> impl Strategy<Value = Request> {
    let texts = ("192\\.0\\.2\\.[0-9]{1,2}", "/[!-~]{0,40}", "([A-Z][ -~é\t]{0,80}[!-~])?");
    (texts, 1..4_000_000_000_i64, 102..600_u16, 0..1_u64 << 40, 0..10_000_000_u64).prop_map(
        |((client, url, agent), seconds, status, bytes, millis)| Request {
            seconds,
            client,
            url,
            agent,
            status,
            bytes,
            millis,
        },
    )
}

fn read(log: &str) -> Vec<Request> {
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
    let mut requests = Vec::new();
    Parser::new().parse_block(log.as_bytes(), |_, line| {
        if let Line::Event(event) = line {
            requests.push(Request {
                seconds: event.timestamp.micros() / 1_000_000,
                client: text(event.client_ip),
                url: text(event.url),
                agent: text(event.user_agent),
                status: event.status,
                bytes: event.bytes_sent,
                millis: event.latency_us.unwrap() / 1000,
            });
        }
    });
    requests
}

fn json_line(request: &Request, dialect: usize) -> String {
    let Request { seconds, client, url, agent, status, bytes, millis } = request;
    let time = jiff::Timestamp::from_second(*seconds).unwrap().to_string();
    let (took, nanos) = (*millis as f64 / 1000.0, millis * 1_000_000);
    let object = match dialect {
        0 => json!({"time_iso8601": time, "remote_addr": client, "status": status.to_string(),
            "request": format!("GET {url} HTTP/1.1"), "body_bytes_sent": bytes.to_string(),
            "http_user_agent": agent, "request_time": format!("{took:.3}")}),
        1 => json!({"ts": seconds, "status": status, "size": bytes, "duration": took,
            "request": {"remote_ip": client, "uri": url, "headers": {"User-Agent": [agent]}}}),
        2 => json!({"StartUTC": time, "ClientHost": client, "RequestPath": url, "Duration": nanos,
            "DownstreamStatus": status, "DownstreamContentSize": bytes, "request_User-Agent": agent}),
        3 => json!({"@timestamp": time, "source": {"ip": client}, "url": {"original": url},
            "http": {"response": {"status_code": status, "body.bytes": bytes}},
            "user_agent": {"original": agent}, "event.duration": nanos}),
        _ => json!({"log": json_line(request, usize::from(*status) % 4), "stream": "stdout"}),
    };
    format!("{object}\n")
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(200) })]

    #[test]
    fn json_dialects(lines in prop::collection::vec((request(), 0..5_usize), 1..12)) {
        let log = String::from_iter(lines.iter().map(|(request, dialect)| json_line(request, *dialect)));
        prop_assert_eq!(read(&log), Vec::from_iter(lines.into_iter().map(|(request, _)| request)));
    }

    #[test]
    fn tables(
        requests in prop::collection::vec(request(), 1..6),
        order in Just(Vec::from_iter(0..7_usize)).prop_shuffle(),
        separator in select(&[",", ";", "\t"]),
        quotes_all in any::<bool>(),
    ) {
        let row = |cells: [String; 7]| {
            let cells = order.iter().map(|&index| &cells[index]).map(|cell| {
                let is_bare = !quotes_all && !cell.contains(['"', ',', ';', '\t', ' ']);
                if is_bare { cell.clone() } else { format!("\"{}\"", cell.replace('"', "\"\"")) }
            });
            Vec::from_iter(cells).join(separator) + "\r\n"
        };
        let names = ["Timestamp", "client ip", "URL", "User Agent", "status", "Bytes_Sent", "latency_ms"];
        let mut log = row(names.map(String::from));
        for Request { seconds, client, url, agent, status, bytes, millis } in requests.clone() {
            log += &row([seconds.to_string(), client, url, agent, status.to_string(), bytes.to_string(), millis.to_string()]);
        }
        prop_assert_eq!(read(&log), requests);
    }
}
