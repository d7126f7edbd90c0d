use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use super::{Following, counted};
use crate::harness::{Scratch, gzip, rows};
use crate::numbered::{LOG, lines};

fn make_pipe(scratch: &Scratch, name: &str) {
    assert!(Command::new("mkfifo").arg(scratch.path(name)).status().unwrap().success());
}

#[test]
fn a_pipe_is_committed_as_it_flows_and_stays_one_source() {
    let (scratch, mut sent) = (Scratch::new(), 0);
    let mut following = scratch.follow(&["-"]);
    // Past the length at which its start is dropped, and in pieces that end within a line.
    let all = lines(0..7000);
    for count in [1, 50, 3500, 3501, 6500] {
        let end = lines(0..count).len() + 20;
        following.send(&all[sent..end]);
        sent = end;
        following.counts(count as u64);
    }
    following.send(&all[sent..]);
    assert_eq!(counted(&following.end_input().exits(0).stdout), 7000);
    scratch.holds(0..7000);
    scratch.run_piped(&all).counts(0);
}

#[test]
fn a_pipe_that_repeats_a_known_source_adds_only_what_follows() {
    let scratch = Scratch::having_read(4000);
    let mut following = scratch.follow(&["-"]);
    following.send(lines(0..3500));
    following.send(lines(3500..4010));
    following.counts(10);
    following.end_input().exits(0);
    scratch.holds(0..4010);
}

#[test]
fn a_compressed_pipe_of_many_megabytes_is_read_whole() {
    let scratch = Scratch::new();
    let padding = format!("#{}\n", "x".repeat(9999)).repeat(500).into_bytes();
    let text = [lines(0..10), padding.clone(), lines(10..20), padding, lines(20..30)].concat();
    scratch.pipe(&gzip(&text), &["follow", "-", "--quiet"]).exits(0).warns_of_nothing();
    scratch.holds(0..30);
    scratch.run_piped(&text).counts(0);
}

#[test]
fn a_pipe_goes_on_when_a_file_continues_its_source_differently() {
    let scratch = Scratch::new();
    scratch.write(LOG, "");
    let mut following = scratch.follow(&["-", LOG]);
    following.send(lines(0..3500));
    following.counts(3500);
    scratch.write("new.log", lines(0..3510));
    scratch.rename("new.log", LOG);
    following.counts(3510);
    following.send(lines(3510..3600));
    following.counts(3600);
    scratch.holds(0..3600);
}

#[test]
fn a_signal_commits_what_was_piped_without_waiting_for_the_interval() {
    let scratch = Scratch::new();
    let args = ["follow", "-", "--json", "--interval", "1h", "--serve", "0"];
    let mut following = Following::start(scratch.command(&args));
    following.until(|| following.metric("commits_total") == Some(1.0));
    following.send(lines(0..100));
    following.stop();
    scratch.holds(0..100);
    assert!(rows(&scratch.out(), "rejects").is_empty());
}

#[test]
fn a_named_pipe_outlives_its_writers_and_a_silent_one_delays_nothing() {
    let scratch = Scratch::new();
    make_pipe(&scratch, "silent");
    scratch.write(LOG, lines(0..10));
    let following = scratch.follow(&["silent", "later", LOG]);
    following.counts(10);
    make_pipe(&scratch, "later");
    for count in [20, 30, 40] {
        if count == 40 {
            fs::remove_file(scratch.path("later")).unwrap();
            make_pipe(&scratch, "later");
        }
        let mut writer = File::options().write(true).open(scratch.path("later")).unwrap();
        writer.write_all(lines(count - 10..count).trim_ascii_end()).unwrap();
        drop(writer);
        following.counts(count as u64);
    }
    following.stop();
    scratch.holds(0..40);
}

const SPOOLS: &str = "sessionize-out/.sessionize/pipes";

fn spool_files(scratch: &Scratch) -> Vec<PathBuf> {
    let list = |dir| fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    list(scratch.path(SPOOLS)).flat_map(list).collect()
}

/// Leaves what a `follow` does that has committed some lines and is killed with `rest` in its spool.
fn killed_follow(scratch: &Scratch, committed: &[u8], rest: &[u8]) {
    let args = ["follow", "-", "--json", "--interval", "20ms", "--serve", "0"];
    let mut following = Following::start(scratch.command(&args));
    following.send(committed);
    following.counts(committed.iter().filter(|byte| **byte == b'\n').count() as u64);
    following.looks_again();
    // A pass could take whole lines at any moment, so only part of one goes through the pipe.
    following.send(&rest[..10]);
    let holds_start = |file: &PathBuf| fs::read(file).is_ok_and(|it| it.ends_with(&rest[..10]));
    following.until(|| spool_files(scratch).iter().any(holds_start));
    drop(following);
    let last = spool_files(scratch).into_iter().find(holds_start).unwrap();
    File::options().append(true).open(last).unwrap().write_all(&rest[10..]).unwrap();
}

#[test]
fn lines_that_were_read_outlast_a_kill() {
    for next in [&["run", LOG][..], &["follow", "-"]] {
        let scratch = Scratch::new();
        scratch.write(LOG, "");
        let args = ["follow", "-", "--json", "--interval", "1h", "--serve", "0"];
        let mut following = Following::start(scratch.command(&args));
        following.until(|| following.metric("commits_total") == Some(1.0));
        let sent = &lines(0..101)[..lines(0..101).len() - 9];
        following.send(sent);
        let is_whole = |file: &PathBuf| fs::read(file).unwrap() == sent;
        following.until(|| spool_files(&scratch).iter().any(is_whole));
        drop(following);
        assert!(
            spool_files(&scratch).iter().all(|it| it.metadata().unwrap().mode() & 0o777 == 0o600)
        );
        scratch.pipe(b"", next).exits(0).warns_of_nothing();
        scratch.holds(0..100);
        assert!(rows(&scratch.out(), "rejects").is_empty() && !scratch.path(SPOOLS).exists());
    }
}

#[test]
fn a_spool_counts_once_though_it_is_found_again() {
    for committed in [5, 15_000] {
        let scratch = Scratch::new();
        killed_follow(&scratch, &lines(0..committed), &lines(committed..committed + 50));
        scratch.copy_tree(SPOOLS, "copy");
        scratch.write(LOG, "");
        scratch.run(&[LOG]).counts(50);
        // As if the run had been killed between its commit and the deletion.
        scratch.rename("copy", SPOOLS);
        scratch.run(&[LOG]).counts(0).warns_of_nothing();
        scratch.holds(0..committed + 50);
        assert!(!scratch.path(SPOOLS).exists());
    }
}

#[test]
fn a_spool_adds_nothing_that_the_next_sources_repeat() {
    for source in [LOG, "-"] {
        let scratch = Scratch::new();
        killed_follow(&scratch, &lines(0..3500), &lines(3500..3550));
        scratch.write(LOG, lines(0..3600));
        scratch.pipe(&lines(0..if source == LOG { 0 } else { 3600 }), &["run", source]).exits(0);
        scratch.holds(0..3600);
    }
}

#[test]
fn a_spool_drops_what_is_committed_and_goes_with_its_pipe() {
    let scratch = Scratch::new();
    let mut following = scratch.follow(&["-"]);
    let padding = format!("#{}\n", "x".repeat(9999)).repeat(110).into_bytes();
    for round in 0..8 {
        following.send([lines([round]), padding.clone()].concat());
        following.looks_again();
    }
    let size = |file: &PathBuf| file.metadata().map_or(0, |it| it.len());
    following.until(|| spool_files(&scratch).iter().map(size).sum::<u64>() < 4 << 20);
    following.end_input().exits(0);
    scratch.holds(0..8);
    assert!(!scratch.path(SPOOLS).exists());
}

#[test]
fn a_pipe_that_ends_without_being_a_log_fails() {
    Scratch::new().pipe(b"hello\n", &["follow", "-"]).exits(1).says(&["not an access log"]);
}

#[test]
fn a_pipe_that_starts_with_files_is_not_late() {
    let scratch = Scratch::new();
    scratch.write(LOG, crate::lateness::crowd(1_000_000));
    let mut following = scratch.follow(&["-", LOG, "--lateness", "1h"]);
    following.send(lines(0..50));
    following.counts(150);
    assert_eq!(rows(&scratch.out(), "rejects").len(), 0);
}

#[test]
fn a_commit_waits_for_the_rest_of_a_split_line() {
    let scratch = Scratch::new();
    let part = |mark: &[u8], text: &[u8]| [b"2026-03-02T10:00:00Z stdout ", mark, text].concat();
    let (mut following, split) = (scratch.follow(&["-"]), lines(1..2));
    following.send([part(b"F ", &lines(0..1)), part(b"P ", &split[..30]), b"\n".into()].concat());
    following.counts(1);
    following.send(part(b"F ", &split[30..]));
    following.counts(2);
    following.end_input().exits(0);
    scratch.holds(0..2);
}
