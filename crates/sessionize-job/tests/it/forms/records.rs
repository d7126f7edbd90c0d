//! Records that span lines count once, wherever a chunk, a pipe's buffer or a run ends.

use serde_json::json;

use crate::harness::{Scratch, rows};

const STAMP: &str = "2026-03-02T10:00:00Z";

fn csv(n: usize) -> String {
    format!("u{n},\"a note\nu,of,{STAMP},/no,200\r\nlines\",{STAMP},/{n},200\n")
}

fn cri(n: usize) -> String {
    format!(
        "{STAMP} stdout P {{\"user_id\":\"u{n}\",\"timestamp\":\n{STAMP} stdout F \"{STAMP}\",\"url\":\"/{n}\",\"status\":200}}\n"
    )
}

fn element(n: usize) -> String {
    format!(
        "{:#},\n",
        json!({"user_id": format!("u{n}"), "timestamp": STAMP, "url": format!("/{n}"), "status": 200})
    )
}

#[test]
fn each_is_one_hit_at_its_first_byte() {
    type Form = (&'static str, fn(usize) -> String);
    let forms: [Form; 3] =
        [("user_id,note,timestamp,url,status\n", csv), ("", cri), ("[\n", element)];
    for (start, record) in forms {
        let (mut text, mut offsets) = (start.to_owned(), Vec::new());
        for n in 0..20_000 {
            offsets.push(text.len() as u64);
            text += &record(n);
        }
        let (file, piped) = (Scratch::new(), Scratch::new());
        let cut = offsets[19_990] as usize + record(19_990).find('\n').unwrap() + 1;
        file.write("access.log", &text[..cut]);
        let first = file.run(&["access.log", "--threads=4", "--memory=16M"]).exits(0).summary();
        assert_eq!(
            [&first["accepted"], &first["rejected"], &first["pending"]],
            [19_990, 0, 1],
            "{start}"
        );
        file.append("access.log", &text[cut..]);
        assert_eq!(file.run(&["access.log"]).exits(0).summary()["accepted"], 10);
        piped.run_piped(text.as_bytes()).exits(0);
        for out in [file.out(), piped.out()] {
            let mut found = Vec::from_iter(
                rows(&out, "hits").iter().map(|row| row["byte_offset"].as_u64().unwrap()),
            );
            found.sort_unstable();
            assert!(found == offsets && rows(&out, "rejects").is_empty(), "{start}");
        }
    }
}

#[test]
fn the_summary_advises_no_flag_that_cannot_help_and_names_the_future() {
    let line = |year, request| {
        format!("192.0.2.1 - - [02/Mar/{year}:10:00:00 +0000] \"{request}\" 400 0 \"-\" \"-\"\n")
    };
    let scratch = Scratch::new();
    scratch.write(
        "access.log",
        line(2026, "\\x16\\x03\\x01").repeat(5) + &line(2926, "GET / HTTP/1.1"),
    );
    let hints = scratch.run(&["access.log"]).counts(6).summary()["hints"].to_string();
    assert!(
        hints.contains("1 hit stamped in the future") && !hints.contains("--log-format"),
        "{hints}"
    );
}

#[test]
fn a_request_that_vercel_logs_across_two_runs_is_one_hit() {
    let record = |request: u32, message: &str| {
        let proxy = serde_json::json!({
            "timestamp": 1_772_445_600_000_u64, "method": "GET", "host": "a.example", "path": "/",
            "statusCode": 200, "clientIp": "192.0.2.1",
        });
        format!(
            r#"{{"deploymentId":"d","requestId":"r{request}","message":"{message}","proxy":{proxy}}}"#
        ) + "\n"
    };
    let scratch = Scratch::new();
    scratch.write("access.log", record(1, "start"));
    scratch.run(&["access.log"]).exits(0);
    scratch.append("access.log", record(1, "end") + &record(2, "start"));
    scratch.run(&["access.log"]).exits(0);
    assert_eq!(rows(&scratch.out(), "hits").len(), 2);
}
