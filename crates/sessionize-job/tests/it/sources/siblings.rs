//! A file named as a source covers its rotated forms.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::harness::{Scratch, gzip};
use crate::numbered::{LOG, lines};

#[test]
fn a_sibling_that_continues_a_known_source_is_read() {
    for rotated in ["logs/access.log.1", "logs/access.log-20260302"] {
        for is_compressed in [false, true] {
            let scratch = Scratch::having_read(100);
            scratch.append(LOG, lines(100..120));
            scratch.rename(LOG, rotated);
            if is_compressed {
                scratch.compress(rotated);
            }
            scratch.write(LOG, lines(120..125));
            scratch.run(&[LOG]).counts(25).warns_of_nothing();
            scratch.run(&[LOG]).counts(0);
            scratch.holds(0..125);
        }
    }
}

#[test]
fn a_file_with_another_name_is_left_alone_while_the_named_one_stays() {
    let scratch = Scratch::having_read(10);
    for name in ["logs/access.log1", "logs/access.1.log", "logs/old/access.log.1"] {
        scratch.write(name, lines(0..20));
    }
    scratch.run(&[LOG]).counts(0);
}

#[test]
fn a_sibling_that_continues_nothing_is_read_only_when_named() {
    let scratch = Scratch::new();
    scratch.write("logs/access.log.1", lines(0..10));
    scratch.age("logs/access.log.1");
    scratch.write(LOG, lines(10..20));
    scratch.run(&[LOG]).counts(10);
    scratch.run(&[LOG]).counts(0).warns_of_nothing();
    scratch.run(&["logs/access.log.1"]).counts(10);
    scratch.holds(0..20);
}

#[test]
fn whole_rotations_between_two_runs_are_read() {
    let scratch = Scratch::having_read(10);
    scratch.rename(LOG, "logs/access.log.3");
    scratch.write("logs/access.log.2.gz", gzip(&lines(10..20)));
    scratch.write("logs/access.log.1", lines(20..30));
    scratch.write(LOG, lines(30..40));
    scratch.run(&[LOG]).counts(30).warns_of_nothing();
    scratch.run(&["logs"]).counts(0);
    scratch.holds(0..40);
}

#[test]
fn a_replaced_file_is_followed_whatever_it_is_called_now() {
    for rotated in ["access.1.log", "access-2026-03-02T10-00-00.000.log", "old/access.log.1", "x"] {
        for is_copied in [false, true] {
            let (scratch, rotated) = (Scratch::having_read(100), format!("logs/{rotated}"));
            scratch.append(LOG, lines(100..120));
            scratch.write(&rotated, lines(0..120));
            if !is_copied {
                scratch.rename(LOG, &rotated);
            }
            scratch.write("logs/another-site.log", lines(500..510));
            scratch.write(LOG, lines(120..125));
            scratch.run(&[LOG]).counts(25).warns_of_nothing();
            scratch.append(&rotated, lines([125]));
            scratch.run(&[LOG]).counts(1);
            scratch.holds(0..126);
        }
    }
}

#[test]
fn a_link_that_moves_on_covers_its_old_target() {
    for named in ["logs/current", "logs"] {
        let scratch = Scratch::new();
        let link = |target| symlink(scratch.path(target), scratch.path("logs/current")).unwrap();
        scratch.write("logs/empty", "");
        scratch.write("days/monday", lines(0..10));
        link("days/monday");
        scratch.run(&[named]).counts(10);
        scratch.append("days/monday", lines(10..15));
        scratch.write("days/tuesday", lines(15..20));
        scratch.remove("logs/current");
        link("days/tuesday");
        scratch.run(&[named]).counts(10).warns_of_nothing();
        scratch.holds(0..20);
    }
}

#[test]
fn links_to_directories_are_followed_once() {
    let scratch = Scratch::having_read(10);
    scratch.write("elsewhere/access.log", lines(10..20));
    for (target, name) in [("elsewhere", "logs/a"), ("elsewhere", "logs/b"), ("logs", "logs/up")] {
        symlink(scratch.path(target), scratch.path(name)).unwrap();
    }
    scratch.run(&["logs"]).counts(10).warns_of_nothing();
    scratch.holds(0..20);
}

#[test]
fn each_replacement_that_nothing_continues_is_warned_of() {
    let scratch = Scratch::having_read(10);
    for start in [10, 20] {
        scratch.write(LOG, lines(start..start + 10));
        scratch.run(&[LOG, "--quiet"]).counts(10).says(&["warning: ", LOG, "was replaced"]);
    }
}

#[test]
fn a_log_last_seen_empty_is_followed_through_its_rotation() {
    let rotations: [fn(&Scratch); 3] = [
        |scratch| scratch.rename(LOG, "logs/access.log.1"),
        |scratch| scratch.write("logs/access.log.1", lines(0..10)),
        |scratch| scratch.write("logs/access.log.1.gz", gzip(&lines(0..10))),
    ];
    for rotate in rotations {
        let scratch = Scratch::having_read(0);
        scratch.append(LOG, lines(0..10));
        rotate(&scratch);
        scratch.write(LOG, lines(10..15));
        scratch.run(&[LOG]).counts(15).warns_of_nothing();
        scratch.holds(0..15);
    }
}

#[test]
fn a_log_seen_empty_after_one_rotation_is_followed_through_the_next() {
    let scratch = Scratch::having_read(10);
    scratch.rename(LOG, "logs/access.log.2");
    scratch.write(LOG, "");
    let summary = scratch.run(&[LOG]).counts(0).summary();
    scratch.append(LOG, lines(10..20));
    scratch.rename(LOG, "logs/access.log.1");
    scratch.write(LOG, "");
    scratch.run(&[LOG]).counts(10).warns_of_nothing();
    scratch.holds(0..20);
    assert_eq!(summary["old_copies"], json!([]), "an empty log is no copy");
}

#[test]
fn a_log_seen_with_half_a_line_after_one_rotation_is_followed_through_the_next() {
    let (scratch, next) = (Scratch::having_read(10), lines(10..20));
    scratch.rename(LOG, "logs/access.log.2");
    scratch.compress("logs/access.log.2");
    scratch.write(LOG, &next[..40]);
    scratch.run(&[LOG]).counts_and_leaves(0, 1);
    scratch.append(LOG, &next[40..]);
    scratch.rename(LOG, "logs/access.log.1");
    scratch.write(LOG, "");
    scratch.run(&[LOG]).counts(10);
    scratch.holds(0..20);
}

#[test]
fn the_unfinished_archive_of_a_log_last_seen_empty_is_read_by_the_next_run() {
    let (scratch, archive) = (Scratch::having_read(0), gzip(&lines(0..100)));
    let (start, rest) = archive.split_at(archive.len() / 2);
    scratch.write("logs/access.log.1.gz", start);
    scratch.write(LOG, lines(100..105));
    scratch.run(&[LOG]).counts(5).says(&["waits for the next run"]);
    scratch.append("logs/access.log.1.gz", rest);
    scratch.run(&[LOG]).counts(100);
    scratch.holds(0..105);
}

#[test]
fn a_sibling_may_continue_what_was_piped() {
    let scratch = Scratch::new();
    scratch.run_piped(lines(0..10)).counts(10);
    scratch.write("logs/access.log.1", lines(0..20));
    scratch.write(LOG, lines(20..25));
    scratch.run(&[LOG]).counts(15);
    scratch.holds(0..25);
}

#[test]
fn a_log_seen_with_only_its_header_is_followed_through_its_rotation() {
    const HEADER: &str = "user_id,timestamp,url,status\n";
    let scratch = Scratch::new();
    scratch.write(LOG, HEADER);
    scratch.run(&[LOG]).counts(1);
    for day in 1..=3 {
        scratch.append(LOG, format!("ada,{},/,200\n", 1_772_445_600 + day * 86_400));
        let rotated = format!("{LOG}-{day}");
        scratch.rename(LOG, &rotated);
        if day == 3 {
            scratch.compress(&rotated);
        }
        scratch.write(LOG, HEADER);
        let summary = scratch.run(&[LOG]).exits(0).warns_of_nothing().summary();
        assert_eq!((&summary["sessions"], &summary["old_copies"]), (&json!(day), &json!([])));
    }
}

#[test]
fn another_sites_log_is_no_rotation() {
    let scratch = Scratch::having_read(10);
    scratch.rename(LOG, "logs/access.log.1");
    for (at, name) in (1..).zip(["shop/access.log", "access_8080.log"]) {
        scratch.write(&format!("logs/{name}.1"), lines(at * 100..at * 100 + 10));
        scratch.write(&format!("logs/{name}"), lines(at * 100 + 10..at * 100 + 20));
    }
    scratch.write(LOG, lines(10..20));
    scratch.run(&[LOG]).counts(10).warns_of_nothing();
    scratch.holds(0..20);
}
