//! Files that are appended to, renamed, compressed, copied, refilled, edited or deleted.

use std::fs::{self, File};

use serde_json::json;

use crate::harness::{Hit, Log, Scratch, gzip};
use crate::model::{Settings, assert_rejects, assert_tables};
use crate::numbered::{LOG, hit, lines};

/// In lines: one, under 4 KiB, over 4 KiB, and more than is remembered line by line.
const SIZES: [i64; 4] = [1, 10, 100, 1000];

#[test]
fn a_file_left_alone_renamed_compressed_or_copied_is_not_counted_again() {
    for size in SIZES {
        let scratch = Scratch::having_read(size);
        scratch.run(&["logs"]).counts(0);
        scratch.rename(LOG, "logs/renamed");
        scratch.run(&["logs"]).counts(0);
        scratch.compress("logs/renamed");
        scratch.run(&["logs"]).counts(0);
        scratch.write("elsewhere/copy", lines(0..size));
        scratch.run(&["elsewhere", "logs"]).counts(0).warns_of_nothing();
        scratch.holds(0..size);
    }
}

#[test]
fn only_appended_lines_are_counted() {
    for size in SIZES {
        let scratch = Scratch::having_read(size);
        scratch.append(LOG, lines(size..size + 1));
        scratch.run(&["logs"]).counts(1);
        scratch.append(LOG, lines(size + 1..size + 101));
        scratch.rename(LOG, "logs/renamed");
        scratch.run(&["logs"]).counts(100);
        scratch.append("logs/renamed", lines(size + 101..size + 104));
        scratch.compress("logs/renamed");
        scratch.run(&["logs"]).counts(3);
        scratch.append("logs/renamed.gz", gzip(&lines(size + 104..size + 109)));
        scratch.run(&["logs"]).counts(5).warns_of_nothing();
        scratch.holds(0..size + 109);
    }
}

#[test]
fn equal_lines_are_separate_hits() {
    let scratch = Scratch::having_read(1);
    for _ in 0..2 {
        scratch.append(LOG, lines([0, 0]));
        scratch.run(&["logs"]).counts(2);
    }
    scratch.holds([0; 5]);
}

#[test]
fn copies_in_one_run_count_once() {
    for size in [10, 1000] {
        let (scratch, whole) = (Scratch::new(), lines(0..size));
        scratch.write("logs/a-half", &whole[..whole.len() / 2 + 30]);
        scratch.age("logs/a-half");
        scratch.write("logs/b-older.gz", gzip(&lines(0..size - 2)));
        scratch.write("logs/c", &whole);
        scratch.write("logs/d", &whole);
        scratch.run(&["logs", "logs/c"]).counts(size as usize);
        scratch.run(&["logs"]).counts(0);
        scratch.holds(0..size);
    }
}

#[test]
fn the_beginning_of_a_known_source_counts_nothing_and_the_summary_says_so() {
    let (scratch, whole) = (Scratch::having_read(1000), lines(0..1000));
    for cut in [87, 100, 4096, 4097, 20_000, whole.len() - 1] {
        let name = format!("copy-{cut}");
        scratch.write(&name, &whole[..cut]);
        scratch.age(&name);
        assert_eq!(scratch.run(&[&name]).counts(0).summary()["old_copies"], json!([name]));
    }
    scratch.write("old.gz", gzip(&lines(0..500)));
    let summary = scratch.sessionize(&["run", "old.gz"]).exits(0).stdout;
    assert!(summary.contains("old.gz, which is the beginning of a known source"), "{summary}");
    scratch.holds(0..1000);
}

#[test]
fn a_copy_cut_within_the_first_line_counts_nothing() {
    let (scratch, first) = (Scratch::having_read(10), lines([0]));
    // What is left is a valid line of the common format.
    scratch.write("logs/copy", first.strip_suffix(b" \"-\" \"-\"\n").unwrap());
    scratch.age("logs/copy");
    scratch.run(&["logs"]).counts(0);
    scratch.holds(0..10);
}

#[test]
fn a_copy_in_progress_counts_once_it_passes_the_original() {
    let (scratch, whole) = (Scratch::having_read(300), lines(0..400));
    scratch.write("logs/copy", &whole[..10_000]);
    scratch.run(&["logs"]).counts(0);
    scratch.append("logs/copy", &whole[10_000..]);
    scratch.run(&["logs"]).counts(100);
    scratch.run(&["logs"]).counts(0);
    scratch.holds(0..400);
}

#[test]
fn a_file_truncated_and_refilled_is_counted_whole() {
    for refill in [10, 100, 300] {
        let scratch = Scratch::having_read(100);
        scratch.write(LOG, lines(100..100 + refill));
        scratch.run(&["logs"]).counts(refill as usize);
        scratch.write(LOG, "");
        scratch.run(&["logs"]).counts(0);
        scratch.append(LOG, lines(100 + refill..105 + refill));
        scratch.run(&["logs"]).counts(5).warns_of_nothing();
        scratch.holds(0..105 + refill);
    }
}

/// A server that does not append goes on writing at its old offset, after a hole.
#[test]
fn a_file_refilled_after_nuls_is_counted_whole_each_time() {
    for size in [10, 300] {
        let scratch = Scratch::having_read(size);
        for round in 1..4 {
            let (hole, start) = (fs::metadata(scratch.path(LOG)).unwrap().len(), round * size);
            scratch.write(LOG, [vec![0; hole as usize], lines(start..start + 4)].concat());
            scratch.run(&["logs"]).counts(4);
            scratch.append(LOG, lines(start + 4..start + size));
            scratch.run(&["logs"]).counts(size as usize - 4);
        }
        scratch.compress(LOG);
        scratch.run(&["logs"]).counts(0);
        scratch.holds(0..4 * size);
    }
}

#[test]
fn an_edited_file_is_refused_by_name_until_it_is_restored() {
    let scratch = Scratch::having_read(1000);
    let changed = |at| Log::of((0..1000).map(|n| if n == at { edited(n) } else { hit(n) })).bytes;
    let same_length = [lines(0..999), Log::of([Hit { status: 404, ..hit(999) }]).bytes].concat();
    let inserted = lines((0..500).chain([5000]).chain(500..1000));
    for content in [changed(60), changed(500), changed(999), same_length, inserted] {
        scratch.write(LOG, content);
        scratch.run(&["logs"]).exits(1).says(&[LOG, "edited", "--force", "--rebuild"]);
    }
    scratch.write("logs/other.log", lines(2000..2010));
    scratch.run(&["logs"]).exits(1).says(&[LOG, "edited"]);
    scratch.holds((0..1000).chain(2000..2010));
    scratch.write(LOG, lines(0..1001));
    scratch.run(&["logs"]).counts(1);
    scratch.holds((0..1001).chain(2000..2010));
}

fn edited(number: i64) -> Hit {
    Hit { bytes_sent: 5, ..hit(number) }
}

#[test]
fn a_changed_last_line_is_told_from_a_new_one_of_the_same_second() {
    let at_once = |url: &str| Hit { url: url.into(), ..hit(200) };
    let log = |first, urls: &[&str]| {
        let early = (0..200).filter(|n| *n != first).map(hit);
        Log::of(early.chain(urls.iter().map(|url| at_once(url)))).bytes
    };
    let scratch = Scratch::new();
    scratch.write(LOG, log(-1, &["/a", "/b"]));
    scratch.run(&[LOG]).counts(202);
    scratch.write(LOG, log(-1, &["/a", "/c"]));
    scratch.run(&[LOG]).exits(1).says(&["edited"]);
    scratch.write(LOG, log(100, &["/a", "/b", "/c"]));
    assert_eq!(scratch.run(&[LOG]).exits(0).summary()["accepted"], 1);
}

#[test]
fn force_counts_the_changed_lines_of_an_edited_file_as_new() {
    let scratch = Scratch::having_read(200);
    scratch.write(LOG, Log::of((0..210).map(|n| if n == 100 { edited(n) } else { hit(n) })).bytes);
    scratch.run(&[LOG]).exits(1);
    assert_eq!(scratch.run(&[LOG, "--force"]).counts(210).summary()["repeated"], 199);
    scratch.append(LOG, lines([210]));
    scratch.run(&[LOG]).counts(1);
    let all = Vec::from_iter((0..211).map(hit).chain([edited(100)]));
    assert_tables(&scratch.out(), &all, &Settings::default());
}

/// Which is why appending to a large file costs little.
#[test]
fn the_middle_of_a_file_that_grew_in_place_is_not_read_again() {
    let scratch = Scratch::having_read(20_000);
    let mut grown = lines(0..20_010);
    let middle = grown.len() / 2;
    grown[middle] ^= 1;
    scratch.write(LOG, grown);
    scratch.run(&["logs"]).counts(10);
    scratch.holds(0..20_010);
}

#[test]
fn a_file_that_lost_one_of_its_last_lines_is_not_counted_twice_when_it_grows() {
    let scratch = Scratch::having_read(1000);
    scratch.write(LOG, lines((0..1000).filter(|n| *n != 997)));
    scratch.run(&["logs"]);
    scratch.append(LOG, lines(1000..1100));
    scratch.run(&["logs"]).exits(0);
    scratch.holds(0..1100);
}

#[test]
fn a_file_refilled_after_its_first_lines_counts_those_once() {
    let scratch = Scratch::having_read(100);
    scratch.write(LOG, lines((0..20).chain(200..280)));
    scratch.run(&["logs"]).counts(100);
    scratch.holds((0..100).chain(200..280));
}

#[test]
fn logs_that_start_alike_repeat_each_other_only_if_they_share_enough() {
    for (shared, own) in [(1, 1), (1, 200), (60, 1), (60, 200), (500, 1), (500, 200)] {
        for is_same_run in [false, true] {
            println!("{shared} shared lines, {own} of its own, in the same run: {is_same_run}");
            let (scratch, first, twin) =
                (Scratch::new(), 0..shared + 5, (0..shared).chain(2000..2000 + own));
            scratch.write("logs/web1", lines(first.clone()));
            if !is_same_run {
                scratch.run(&["logs"]).exits(0);
            }
            scratch.write("logs/web2", lines(twin.clone()));
            scratch.run(&["logs"]).exits(0);
            scratch.append("logs/web1", lines([3000]));
            scratch.append("logs/web2", lines([4000]));
            scratch.run(&["logs"]).counts(2);
            let twin = twin.skip(if shared < 8 { 0 } else { shared as usize });
            scratch.holds(first.chain(twin).chain([3000, 4000]));
        }
    }
}

#[test]
fn a_twin_that_was_a_mere_beginning_adds_its_own_lines_once_it_differs() {
    let scratch = Scratch::having_read(300);
    scratch.write("logs/web2", lines(0..200));
    scratch.run(&["logs"]).counts(0);
    scratch.append("logs/web2", lines(1000..1200));
    scratch.run(&["logs"]).counts(400);
    scratch.holds((0..300).chain(1000..1200));
}

#[test]
fn two_different_continuations_count_their_common_start_once() {
    for is_same_run in [false, true] {
        let scratch = Scratch::having_read(100);
        scratch.append(LOG, lines(100..110));
        if !is_same_run {
            scratch.run(&["logs"]).counts(10);
        }
        scratch.write("logs/a-fork", lines((0..100).chain(200..220)));
        scratch.run(&["logs"]).counts(if is_same_run { 130 } else { 120 });
        scratch.run(&["logs"]).counts(0);
        scratch.holds((0..110).chain(200..220));
    }
}

#[test]
fn a_source_that_is_gone_keeps_its_rows_and_is_known_when_it_returns() {
    let scratch = Scratch::having_read(100);
    scratch.remove(LOG);
    scratch.run(&["logs"]).counts(0);
    scratch.run(&[LOG]).exits(1).says(&[LOG]);
    scratch.holds(0..100);
    scratch.write("logs/restored", lines(0..101));
    scratch.run(&["logs"]).counts(1);
    scratch.holds(0..101);
}

#[test]
fn an_unchanged_file_is_not_opened() {
    let scratch = Scratch::having_read(100);
    // Other lines behind the same size and time would be counted by a run that looked.
    let modified = fs::metadata(scratch.path(LOG)).unwrap().modified().unwrap();
    scratch.write(LOG, lines(100..200));
    File::options().write(true).open(scratch.path(LOG)).unwrap().set_modified(modified).unwrap();
    scratch.run(&["logs"]).counts(0);
    scratch.rename(LOG, "logs/renamed");
    scratch.run(&["logs"]).counts(0);
    scratch.age("logs/renamed");
    scratch.run(&["logs"]).counts(100);
}

#[test]
fn rejects_keep_their_line_numbers_offsets_and_first_path_across_runs() {
    let (scratch, mut log) = (Scratch::new(), Log::default());
    for (round, name) in (0..).zip([LOG, LOG, "logs/renamed", "logs/packed.gz", "-"]) {
        for number in round * 150..(round + 1) * 150 {
            log.accepted(&hit(number).ncsa(), hit(number));
            match number % 50 {
                0 | 49 => log.rejected(format!("nonsense {number}").as_bytes(), "malformed line"),
                7 => log.skipped(b""),
                _ => {}
            }
        }
        let content = if name.ends_with(".gz") { gzip(&log.bytes) } else { log.bytes.clone() };
        if name != "-" {
            scratch.write(name, &content);
        }
        scratch.pipe(&content, &["run", "--json", "--memory=16K", name]).counts(159);
        assert_rejects(&scratch.out(), &[(LOG, &log)]);
    }
    assert_tables(&scratch.out(), &log.hits, &Settings::default());
}

#[test]
fn a_log_whose_addresses_were_masked_is_refused_where_it_lies_and_once_rotated() {
    for (name, changed) in [(LOG, 1), (LOG, 100), ("logs/access.log.1", 100)] {
        let scratch = Scratch::having_read(100);
        let text = String::from_utf8(lines(0..110)).unwrap();
        scratch.write(LOG, lines(110..110));
        scratch.write(name, text.replacen("192.0.2.", "192.0.0.", changed));
        scratch.run(&[LOG]).exits(1).says(&[name, "--force"]);
        scratch.holds(0..100);
        let forced = scratch.run(&[LOG, "--force"]).exits(0).summary();
        assert_eq!(forced["accepted"], changed + 10);
    }
}
