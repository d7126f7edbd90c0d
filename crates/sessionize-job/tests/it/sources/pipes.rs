//! Standard input is known by its content too.

use serde_json::json;

use crate::harness::{Scratch, gzip};
use crate::numbered::{LOG, lines};

#[test]
fn piped_input_is_repeated_continued_or_begun_like_a_file() {
    let scratch = Scratch::new();
    scratch.run_piped(lines(0..300)).counts(300);
    scratch.run_piped(lines(0..300)).counts(0).warns_of_nothing();
    scratch.run_piped(gzip(&lines(0..400))).counts(100).warns_of_nothing();
    assert_eq!(scratch.run_piped(lines(0..250)).counts(0).summary()["old_copies"], json!(["-"]));
    scratch.run_piped("").counts(0);
    scratch.holds(0..400);
}

#[test]
fn a_pipe_and_a_file_continue_each_other() {
    let scratch = Scratch::having_read(100);
    scratch.run_piped(lines(0..110)).counts(10);
    scratch.append(LOG, lines(100..130));
    scratch.run(&[LOG]).counts(20);
    scratch.append(LOG, lines(130..140));
    scratch.pipe(&lines(0..145), &["run", "--json", "-", LOG]).counts(15);
    scratch.holds(0..145);
}

#[test]
fn piped_input_that_differs_late_is_read_again_from_its_start() {
    // Over 4 MiB pass before the difference shows, and have to be read again.
    let padding = format!("#{}\n", "-".repeat(1 << 19)).repeat(9).into_bytes();
    let input = |last| [lines(0..10), padding.clone(), lines([last])].concat();
    let scratch = Scratch::new();
    scratch.run_piped(input(10)).counts(20);
    scratch.run_piped(input(11)).counts(20);
    scratch.holds(0..12);
}

#[test]
fn piped_input_that_overlaps_earlier_piped_input_counts_once() {
    let scratch = Scratch::new();
    scratch.run_piped(lines(100..200)).counts(100);
    scratch.run_piped(lines(200..300)).counts(100).warns_of_nothing();
    scratch.run_piped(lines(50..150)).counts(100).warns_of_nothing();
    scratch.holds(50..300);
}

#[test]
fn known_input_concatenated_onto_other_known_input_counts_nothing() {
    let scratch = Scratch::new();
    scratch.run_piped(lines(0..10)).counts(10);
    scratch.run_piped(lines(10..20)).counts(10);
    assert_eq!(scratch.run_piped(lines(0..20)).counts(10).summary()["repeated"], 10);
    scratch.holds(0..20);
}
