//! Requests written as servers write them are read back, and urls split as a naive model says.

use access_log::{Event, Line, Parser, User, path_of, referer_host};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const MONTHS: &str = "JanFebMarAprMayJunJulAugSepOctNovDec";
const ASSETS: &str = ".css .js .mjs .map .png .jpg .jpeg .gif .svg .ico .webp .avif .bmp .woff \
    .woff2 .ttf .otf .eot .mp4 .webm .mp3 .txt .xml .json .rss .atom .webmanifest";

#[derive(Debug)]
struct Request {
    seconds: u64,
    url: Vec<u8>,
    referer: Vec<u8>,
    agent: Vec<u8>,
    status: u16,
    bytes_sent: u64,
    latency_ms: u64,
}

fn text() -> impl Strategy<Value = Vec<u8>> {
    let plain = "[a-z ?#.-]{0,150}".prop_map(String::into_bytes);
    prop_oneof![3 => plain, 1 => prop::collection::vec(any::<u8>(), 0..40)]
        .prop_map(|text| text.trim_ascii().to_vec())
        .prop_filter("a dash means absent", |text| text != b"-")
}

/// Numbers of every length are equally likely.
fn below_bits(bits: u32) -> impl Strategy<Value = u64> {
    (any::<u64>(), 64 - bits..64).prop_map(|(number, shift)| number >> shift)
}

prop_compose! {
    fn request()(
        seconds in 100_000_000..8_000_000_000_u64,
        (url, referer, agent) in (text(), text(), text()),
        status in 102..600_u16,
        bytes_sent in below_bits(64),
        latency_ms in below_bits(26),
    ) -> Request {
        let url = [b"/", &url[..], b"x"].concat();
        Request { seconds, url, referer, agent, status, bytes_sent, latency_ms }
    }
}

/// Finds the date by counting off months.
fn stamp(seconds: u64, hours_ahead: i64) -> String {
    let local = seconds.saturating_add_signed(hours_ahead * 3600);
    let (mut days, mut year, mut month) = (local / 86_400, 1970, 0);
    loop {
        let february = 28 + u64::from(year % 4 == 0 && year % 100 != 0 || year % 400 == 0);
        let len = [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month];
        let Some(left) = days.checked_sub(len) else { break };
        (days, year, month) = (left, year + month / 11, (month + 1) % 12);
    }
    let (day, month) = (days + 1, &MONTHS[3 * month..][..3]);
    let (hour, minute, second) = (local / 3600 % 24, local / 60 % 60, local % 60);
    format!("{day:02}/{month}/{year}:{hour:02}:{minute:02}:{second:02} {hours_ahead:+03}00")
}

fn nginx_escape(text: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b' '..=b'~' if !matches!(byte, b'"' | b'\\') => char::from(byte).to_string(),
        _ => format!("\\x{byte:02X}"),
    };
    text.iter().map(escape).collect()
}

fn assert_read_back(requests: &[Request], user: User<'_>, render: impl Fn(&Request) -> String) {
    let block: String = requests.iter().map(|request| render(request) + "\n").collect();
    let mut requests = requests.iter();
    Parser::new().parse_block(block.as_bytes(), |range, line| {
        let Line::Event(event) = line else { panic!("{line:?} for {}", &block[range]) };
        let request = requests.next().unwrap();
        assert_eq!(event.user, user);
        assert_eq!(event.timestamp.micros(), request.seconds as i64 * 1_000_000);
        assert_eq!(
            [event.url, event.referer, event.user_agent],
            [&request.url, &request.referer, &request.agent]
        );
        assert_eq!(event.path(), path_of(&request.url));
        assert_eq!((event.status, event.bytes_sent), (request.status, request.bytes_sent));
        assert_eq!(event.latency_us, Some(request.latency_ms * 1000));
    });
    assert!(requests.next().is_none());
}

fn with_json_url<T>(url_literal: &str, look: impl Fn(Event<'_>) -> T) -> T {
    let line = format!(r#"{{"user_id":"u","timestamp":1,"status":200,"url":{url_literal}}}"#);
    match Parser::new().parse(line.as_bytes()) {
        Line::Event(event) => look(event),
        other => panic!("{other:?} for {line}"),
    }
}

#[test]
fn hosts_are_normalised() {
    let host = |write: fn(&[u8], &mut Vec<u8>), text: &str| {
        let mut out = b">".to_vec();
        write(text.as_bytes(), &mut out);
        String::from_utf8(out).unwrap()
    };
    assert_eq!(host(referer_host, "WWW.Example.com:8080"), ">example.com");
    assert_eq!(host(referer_host, "www.www.a:"), ">www.a:");
    assert_eq!(host(referer_host, "[::1]:80"), ">[::1]");
    assert_eq!(host(referer_host, "https://www.A.example:1?b/c"), ">a.example");
    assert_eq!(host(referer_host, "a.example#b"), ">a.example");
    assert_eq!(host(referer_host, "/a"), ">");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn combined_lines(requests in prop::collection::vec(request(), 1..6), zone in -12..15_i64) {
        assert_read_back(&requests, User::ClientAndAgent, |request| {
            let Request { status, bytes_sent, latency_ms, .. } = request;
            let [url, referer, agent] =
                [&request.url, &request.referer, &request.agent].map(|text| nginx_escape(text));
            let time = stamp(request.seconds, zone);
            let took = format!("{}.{:03}", latency_ms / 1000, latency_ms % 1000);
            format!(r#"::1 - - [{time}] "GET {url} HTTP/1.1" {status} {bytes_sent} "{referer}" "{agent}" {took}"#)
        });
    }

    #[test]
    fn json_lines(
        requests in prop::collection::vec(request(), 1..6),
        order in Just([0, 1, 2, 3, 4, 5, 6, 7]).prop_shuffle(),
        unit in 0..4_u32,
        blank in " ?",
    ) {
        assert_read_back(&requests, User::Named(b"u"), |request| {
            let quoted = |text| format!("\"{}\"", nginx_escape(text));
            let members = [
                ("user_id", quoted(b"u")),
                ("timestamp", (request.seconds * 1000_u64.pow(unit)).to_string()),
                ("url", quoted(&request.url)),
                ("referer", quoted(&request.referer)),
                ("user_agent", quoted(&request.agent)),
                ("status", request.status.to_string()),
                ("bytes_sent", request.bytes_sent.to_string()),
                ("latency_ms", request.latency_ms.to_string()),
            ];
            let members = members.map(|(key, value)| format!("{blank}\"{key}\":{blank}{value}"));
            format!("{{{}}}", order.map(|index: usize| &*members[index]).join(","))
        });
    }

    #[test]
    fn json_strings_in_either_spelling(url in "/(?s:.){0,20}x") {
        let units: String = url.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
        for literal in [serde_json::to_string(&url).unwrap(), format!("\"{units}\"")] {
            prop_assert_eq!(with_json_url(&literal, |event| event.url.to_vec()), url.as_bytes());
        }
    }

    #[test]
    fn assets_end_in_a_listed_way(stem in "[/.a\u{e}]{0,9}", tail in "[?#./a2\u{12}]{1,2}", flip: bool) {
        for ending in ASSETS.split(' ') {
            let ending = if flip { ending.to_uppercase() } else { ending.to_owned() };
            let (dotless, short) = (&ending[1..], &ending[..ending.len() - 1]);
            for rest in [&ending, dotless, short, &format!("{ending}{tail}"), &format!("{short}{tail}")] {
                let url = format!("{stem}{rest}");
                let path = url.split(['?', '#']).next().unwrap().to_lowercase();
                let expected = ASSETS.split(' ').any(|ending| path.ends_with(ending));
                let literal = serde_json::to_string(&url).unwrap();
                prop_assert_eq!(with_json_url(&literal, |event| event.is_asset()), expected, "{}", url);
            }
        }
    }
}
