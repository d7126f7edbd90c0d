//! The executors' steps, chained as the driver chains them.

use std::fs;

use serde_json::{Value, json};

use super::host::{REMOTE, Shuffle, run_on, run_task};
use crate::harness::{Log, Scratch, TABLES, gzip, rows, schema};
use crate::model::{Settings, assert_rejects, assert_tables};
use crate::numbered::{hit, lines};

const USER_TASKS: u64 = 3;
const PERIOD_TASKS: u64 = 2;

/// Every ninth line is bad, and every tenth blank.
fn flawed_log(numbers: std::ops::Range<i64>) -> Log {
    let mut log = Log::default();
    for number in numbers {
        log.accepted(&hit(number).ncsa(), hit(number));
        if number % 9 == 0 {
            log.rejected(format!("noise {number}").as_bytes(), "malformed line");
        }
        if number % 10 == 0 {
            log.skipped(b"");
        }
    }
    log
}

fn location(scratch: &Scratch, scheme: &str, name: &str) -> String {
    format!("{scheme}{}", scratch.path(name).display())
}

fn survey(scratch: &Scratch, scheme: &str, name: &str) -> Value {
    let (location, size) =
        (location(scratch, scheme, name), fs::metadata(scratch.path(name)).unwrap().len());
    let item = json!({"number": 0, "location": location, "size": size, "is_recent": true});
    run_on("survey", &[item], 0, &mut Shuffle::new()).remove(0)["found"].take()
}

fn splits(scratch: &Scratch, scheme: &str, name: &str, id: usize, size: u64) -> Vec<Value> {
    let (outline, location) = (survey(scratch, scheme, name), location(scratch, scheme, name));
    let pieces = match outline["end"].as_u64().filter(|_| outline["is_plain"] == true) {
        Some(end) => Vec::from_iter(
            (0..end).step_by(size as usize).map(|start| (start, Some(end.min(start + size)))),
        ),
        None => vec![(0, None)],
    };
    let split = |(start, end)| {
        json!({
            "number": start, "location": location, "source_id": id, "outline": outline,
            "piece": {"start": start, "end": end}, "header": [],
        })
    };
    pieces.into_iter().map(split).collect()
}

fn fold(scratch: &Scratch, scheme: &str) -> Value {
    json!({"fold": {"staging": location(scratch, scheme, "staging")}})
}

/// Writes the tables of the files `names` to `spark/`. Every task that writes is run twice.
fn run_steps(scratch: &Scratch, scheme: &str, names: &[&str], split_size: u64) {
    let (mut partials, mut periods, mut sources) = (Shuffle::new(), Shuffle::new(), Vec::new());
    let (staging, mut written) = (location(scratch, scheme, "staging"), Vec::new());
    for (id, name) in (1..).zip(names) {
        let (all, mut starts, mut lines) =
            (splits(scratch, scheme, name, id, split_size), vec![], 0);
        for task in all.chunks(all.len().div_ceil(3)) {
            let mut reports = run_on(fold(scratch, scheme), task, USER_TASKS, &mut partials);
            written.extend(reports.pop().map(|mut report| report["written"].take()));
            for report in reports {
                let start = report["number"].as_u64().unwrap();
                starts.push((start + u64::from(start > 0), lines));
                lines += report["found"]["lines"].as_u64().unwrap();
            }
        }
        sources.push(json!({"id": id, "name": name, "splits": starts}));
    }

    let step = json!({"users": {"staging": staging, "tasks": USER_TASKS, "sources": sources}});
    for blobs in partials.values() {
        run_task(step.clone(), blobs, PERIOD_TASKS, &mut Shuffle::new());
        written.extend(run_task(step.clone(), blobs, PERIOD_TASKS, &mut periods));
    }
    let step = json!({"periods": {"staging": staging}});
    for blobs in periods.values() {
        run_task(step.clone(), blobs, 0, &mut Shuffle::new());
        written.extend(run_task(step.clone(), blobs, 0, &mut Shuffle::new()));
    }
    for (table, files) in written.iter().flat_map(|share| share["files"].as_object().unwrap()) {
        fs::create_dir_all(scratch.path(&format!("spark/{table}"))).unwrap();
        for name in files.as_array().unwrap().iter().map(|name| name.as_str().unwrap()) {
            scratch.rename(&format!("staging/{name}"), &format!("spark/{table}/{name}"));
        }
    }
}

#[test]
fn the_steps_write_the_tables_of_a_local_run() {
    let (plain, packed) = (flawed_log(0..400), flawed_log(400..600));
    for scheme in ["", REMOTE] {
        let scratch = Scratch::new();
        scratch.write("a.log", plain.bytes.trim_ascii_end());
        scratch.write("b.gz", gzip(&packed.bytes));
        run_steps(&scratch, scheme, &["a.log", "b.gz"], 1000);

        let spark = scratch.path("spark");
        assert_tables(&spark, &[&plain.hits[..], &packed.hits].concat(), &Settings::default());
        scratch.age("a.log");
        scratch.run(&["a.log", "b.gz"]).exits(0);
        for table in TABLES {
            assert_eq!(schema(&spark, table), schema(&scratch.out(), table));
            let [found, local] = [&spark, &scratch.out()].map(|out| {
                let mut rows = Vec::from_iter(rows(out, table).iter().map(Value::to_string));
                rows.sort();
                rows
            });
            assert!(table == "top" || found == local, "{table} differs");
        }
    }
}

#[test]
fn a_cut_at_any_byte_neither_loses_nor_repeats_a_line() {
    let (scratch, log) = (Scratch::new(), flawed_log(0..12));
    scratch.write("a.log", &log.bytes);
    run_steps(&scratch, REMOTE, &["a.log"], 1);
    assert_tables(&scratch.path("spark"), &log.hits, &Settings::default());
    assert_rejects(&scratch.path("spark"), &[("a.log", &log)]);
}

#[test]
fn a_survey_finds_half_a_last_line_and_files_that_are_no_logs() {
    let (scratch, whole) = (Scratch::new(), lines(0..5));
    scratch.write("a.log", [&whole[..], &whole[..30]].concat());
    scratch.write("error.log", "[error] no such file\n");
    let outline = survey(&scratch, REMOTE, "a.log");
    assert_eq!((&outline["end"], &outline["is_pending"]), (&json!(whole.len()), &json!(true)));
    let foreign = &survey(&scratch, REMOTE, "error.log")["foreign"];
    assert!(!foreign.as_str().unwrap().contains("no such file"));
    let location = location(&scratch, REMOTE, "error.log");
    let named =
        json!({"number": 0, "location": location, "size": 21, "is_recent": true, "is_named": true});
    let found = run_on("survey", &[named], 0, &mut Shuffle::new()).remove(0);
    assert!(found["found"]["foreign"].as_str().unwrap().contains("[error] no such file"));
}

#[test]
fn a_header_is_followed_from_split_to_split() {
    let scratch = Scratch::new();
    let (first, second) = ("user_id,timestamp,url,status", "status,url,timestamp,user_id");
    let (above, below) = ("u,1772445600,/,200\n".repeat(9), "200,/,1772445600,u\n".repeat(9));
    scratch.write("a.csv", format!("{first}\n{above}{second}\n{below}"));
    let reports = run_on("headers", &splits(&scratch, "", "a.csv", 1, 100), 0, &mut Shuffle::new());
    let is_second = reports.iter().map(|report| {
        let header: Vec<u8> = serde_json::from_value(report["found"]["header"].clone()).unwrap();
        assert!(header.ends_with(first.as_bytes()) || header.ends_with(second.as_bytes()));
        header.ends_with(second.as_bytes())
    });
    assert_eq!(Vec::from_iter(is_second), [false, true, true, true]);
}

#[test]
fn a_cut_archive_is_reported_and_does_not_fail_the_task() {
    let (scratch, packed) = (Scratch::new(), gzip(&lines(0..3000)));
    scratch.write("a.gz", &packed[..packed.len() - 100]);
    let reports =
        run_on(fold(&scratch, ""), &splits(&scratch, "", "a.gz", 1, 1000), 1, &mut Shuffle::new());
    assert!(reports[0]["failure"].is_string(), "{reports:?}");
}
