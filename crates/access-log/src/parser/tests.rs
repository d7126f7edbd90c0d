//! The fast paths, on every kind of lanes, say what the general readers say.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

/// Keeps the line under test away from the end of the block, where fast paths give up.
const PADDING: &[u8] = &[b' '; 80];

const ORDINARY: &[&str] = &[
    r#"192.0.2.7 - - [02/Mar/2026:10:00:00 +0000] "GET /a.css?x=1 HTTP/1.1" 200 1807 "-" "Probe/2.1 (x)" 0.007"#,
    r#"2001:db8::1 - - [02/Mar/2026:23:59:59 +0000] "POST / HTTP/2.0" 304 - "https://example.com/" "-" "-""#,
    r#"192.0.2.7:443 id a b [29/Feb/2024:00:00:00 -0730] "HEAD /a b#c HTTP/1.0" 404 123456789012"#,
    r#"::1 - - [02/Mar/2026:10:00:00 +0000] "GET /x HTTP/1.1" 500 0 "r" "a" 2 "w 1.000" rt=0.5 12ms"#,
    r#"{"user_id":"u1","timestamp":1772409600318050,"url":"/a?b","referer":null,"user_agent":"A","status":200,"bytes_sent":1807,"is_mobile":false,"latency_ms":7.0}"#,
    r#"{"user_id":"u2","timestamp":1772409600,"url":"/","referer":"r","user_agent":null,"status":404,"bytes_sent":0,"is_mobile":true,"latency_ms":12}"#,
    r#"{ "status": "200", "x": {"y": [1, "\"", null]}, "url": "HTTP:\/\/A", "timestamp": "2026-03-02T10:00:00.5Z", "client_ip": "[::1]:80" }"#,
    r#"{"a_key_that_is_longer_than_one_window":1.5e3,"url":"/a","url":"http://WWW.A:1?b","host":"B","method":"GET","user_id":7,"timestamp":1772409600318,"status":200}"#,
    r#"{"ts":1772409600.5,"request":{"remote_ip":"::1","uri":"/a","headers":{"A":["b"],"User-Agent":["c"]}},"duration":0.5,"status":200,"resp_headers":{"D":["e"]}}"#,
    r#"{"date":"2026-03-02","time":"10:00:00","ip":"::1","uri":"/a","args":"b","status":"200","event":"x","size":1,"request_time":"0.012"}"#,
    r#"{"ts":1772409600,"logger":"http.log.access","request":{"uri":"/","headers":{"X-Forwarded-For":["::1"]}},"status":200}"#,
    r#"{"time":1772409600,"remote_addr":"","x_forwarded_for":"::1","url":"/","status":200}"#,
];

/// What tends to change how a line reads.
const SPLINTERS: &[&str] = &[
    "",
    " ",
    "\"",
    "\\",
    "\\\"",
    "\\x22",
    "\\ud83d",
    "\n",
    "\r",
    "\r\n",
    "\t",
    "\0",
    "-",
    "0",
    "6",
    "9",
    "00000000",
    ".",
    ",",
    ":",
    "[",
    "]",
    "{",
    "}",
    "#",
    "?",
    "/",
    "e",
    "é",
    "\" \"",
    " HTTP/",
    "null",
    "true",
    "http://",
    " rt=1",
    " [01/Jan/2020:00:00:00 +0000] \"",
    "\" 200 1 \"",
    "/sixty-three-bytes-which-move-what-follows-into-the-next-window",
];

#[derive(Clone, Copy)]
struct Agrees<'a>(&'a [u8]);

impl Job for Agrees<'_> {
    fn run(self, lanes: impl Lanes) {
        let block = self.0;
        let mut lines = block.split_inclusive(|&byte| byte == b'\n');
        let mut start = 0;
        let mut each = |range: Range<usize>, verdict: Line<'_>| {
            let line = lines.next().expect("no more verdicts than lines");
            assert_eq!(range, start..start + line.strip_suffix(b"\n").unwrap_or(line).len());
            assert_eq!(verdict, Parser::new().parse(line), "{}", line.escape_ascii());
            start += line.len();
        };
        let each =
            &mut |batch: &Batch<'_>| batch.iter().for_each(|(at, line)| each(at.clone(), *line));
        BlockJob { parser: &mut Parser::new(), block, each }.run(lanes);
        assert_eq!(lines.next(), None);
    }
}

/// The line twice around its damaged copy, so that each meets what the other left in the parser.
fn check(line: &str, damaged: &[u8]) {
    let line = line.as_bytes();
    scan::run_each(Agrees(&[line, damaged, line, PADDING, damaged].join(&b'\n')));
    let wrapped = [b"Mar 12 10:00:03 web1 nginx: ", damaged].concat();
    scan::run_each(Agrees(&[line, &wrapped, PADDING].join(&b'\n')));
}

fn splice(line: &mut Vec<u8>, at: usize, removed: usize, added: &[u8]) {
    line.splice(at..line.len().min(at + removed), added.iter().copied());
}

#[test]
fn ordinary_lines_take_a_fast_path() {
    #[derive(Clone, Copy)]
    struct IsFast(&'static str, &'static str);

    impl Job for IsFast {
        fn run(self, lanes: impl Lanes) {
            let Self(line, line_end) = self;
            let mut parser = Parser::new();
            assert!(matches!(parser.parse(line.as_bytes()), Line::Event(_)), "{line}");
            let text = [line.as_bytes(), line_end.as_bytes(), PADDING].concat();
            let mut scratch = scratch_for(&mut parser.buffer, &parser.reader, text.len());
            let end = if line.starts_with('{') {
                json::fast::read(
                    lanes,
                    &text,
                    &parser.reader.layout,
                    &mut Record::default(),
                    &parser.settings,
                    &mut scratch,
                )
            } else {
                ncsa::fast::read(lanes, &text, &mut parser.day).map(|(_, end)| end)
            };
            assert_eq!(end, Some(line.len() + line_end.len() - 1), "{line}");
        }
    }

    for line in ORDINARY {
        scan::run_each(IsFast(line, "\n"));
        scan::run_each(IsFast(line, "\r\n"));
    }
}

#[test]
fn a_line_cut_anywhere_reads_the_same() {
    for line in ORDINARY {
        (0..=line.len()).for_each(|len| check(line, &line.as_bytes()[..len]));
    }
}

#[test]
fn a_layout_too_long_to_keep_is_not_used() {
    let line = format!("{{{}{}", r#""k":"v","#.repeat(300), &ORDINARY[4][1..]);
    (250..260).for_each(|keys| check(&line, &line.as_bytes()[..8 * keys]));
}

#[test]
fn failures_say_where_and_what() {
    let time = "h - - [02/Mar/2026:10:00:00 +0000]";
    let lines = [
        "word".to_owned(),
        "h  - x".to_owned(),
        r#"h - - [30/Feb/2026:10:00:00 +0000] "GET /" 200 1"#.to_owned(),
        format!(r#"{time} "GET /"#),
        format!(r#"{time} "GET /" OK 1"#),
        format!(r#"{time} "GET /" 200 1 "r""#),
        format!(r#"{time} "GET /" 200 1 "r" "a"#),
        r#"{"url" 1}"#.to_owned(),
        r#"{"url":"\q"}"#.to_owned(),
        r#"{"status":"OK"}"#.to_owned(),
        r#"{"a":[1 2]}"#.to_owned(),
        r#"{"a":1,}"#.to_owned(),
        r#"{} x"#.to_owned(),
    ];
    let failures = lines.map(|line| {
        let (offset, expected) = Parser::new().explain(line.as_bytes()).problem.unwrap();
        format!("{line}\n    expected {expected} at byte {offset}\n")
    });
    insta::assert_snapshot!(failures.concat());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(6000) })]

    #[test]
    fn a_damaged_line_reads_the_same(
        line in select(ORDINARY),
        edits in prop::collection::vec(
            (
                any::<Index>(),
                prop_oneof![4 => 0..2_usize, 1 => 0..20_usize],
                prop_oneof![
                    4 => select(SPLINTERS).prop_map(|splinter| splinter.as_bytes().to_vec()),
                    1 => any::<u8>().prop_map(|byte| vec![byte]),
                ],
            ),
            1..4,
        ),
    ) {
        let mut damaged = line.as_bytes().to_vec();
        for (at, removed, added) in edits {
            let at = at.index(damaged.len() + 1);
            splice(&mut damaged, at, removed, &added);
        }
        check(line, &damaged);
    }
}
