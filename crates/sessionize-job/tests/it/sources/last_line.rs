//! A last line without a line end.

use crate::harness::{Hit, Log, Scratch, gzip};
use crate::model::{Settings, assert_rejects, assert_tables};
use crate::numbered::{LOG, hit, lines};

/// Its line ends in a bare number, which more bytes could change.
fn timed(number: i64) -> Hit {
    Hit { latency_micros: Some(123_456), ..hit(number) }
}

#[test]
fn a_fragment_is_pending_until_it_is_finished() {
    let (scratch, log) = (Scratch::having_read(0), Log::of((0..3).map(timed)));
    let length = log.bytes.len() / 3;
    // In the last line, the cuts fall in the time, in the size, and after each later field.
    let in_last_line = [20, 77, 78, 82, 86, length - 3, length - 1].map(|cut| 2 * length + cut);
    let (mut written, mut counted) = (0, 0);
    for cut in [20, 77].into_iter().chain(in_last_line) {
        scratch.append(LOG, &log.bytes[written..cut]);
        scratch.run(&[LOG]).counts_and_leaves(cut / length - counted, 1);
        (written, counted) = (cut, cut / length);
    }
    scratch.run(&[LOG]).counts_and_leaves(0, 1);
    scratch.append(LOG, "\n");
    scratch.run(&[LOG]).counts(1).warns_of_nothing();
    assert_tables(&scratch.out(), &log.hits, &Settings::default());
    assert_rejects(&scratch.out(), &[]);
}

#[test]
fn a_line_that_cannot_be_a_fragment_is_taken() {
    for (before, form, line_end) in
        [(0, Hit::ncsa as fn(&Hit) -> Vec<u8>, "\n"), (5, Hit::ncsa, "\r\n"), (5, Hit::json, "\n")]
    {
        let scratch = Scratch::new();
        scratch.write(LOG, Vec::from_iter((0..=before).map(|n| form(&hit(n)))).join(&b'\n'));
        scratch.run(&[LOG]).counts(before as usize + 1);
        scratch.append(LOG, [line_end.into(), lines(before + 1..10)].concat());
        scratch.compress(LOG);
        scratch.run(&["logs"]).counts(9 - before as usize).warns_of_nothing();
        scratch.holds(0..10);
    }
}

#[test]
fn a_doubtful_line_is_taken_if_compressed_piped_or_a_minute_old() {
    let routes: [fn(&Scratch, &[u8]); 3] = [
        |scratch, bytes| {
            scratch.write("log.gz", gzip(bytes));
            scratch.run(&["log.gz"]).counts(1);
        },
        |scratch, bytes| drop(scratch.run_piped(bytes).counts(1)),
        |scratch, _| {
            scratch.age_by(LOG, 30);
            scratch.run(&[LOG]).counts_and_leaves(0, 1);
            scratch.age_by(LOG, 61);
            scratch.run(&[LOG]).counts(1);
        },
    ];
    let log = Log::of((0..3).map(timed));
    for take in routes {
        let (scratch, unended) = (Scratch::new(), log.bytes.trim_ascii_end());
        scratch.write(LOG, unended);
        scratch.run(&[LOG]).counts_and_leaves(2, 1);
        take(&scratch, unended);
        scratch.run(&[LOG]).counts(0);
        assert_tables(&scratch.out(), &log.hits, &Settings::default());
    }
}

#[test]
fn the_rest_of_a_taken_line_is_ignored_with_a_warning() {
    let (scratch, mut log) = (Scratch::new(), Log::of((0..3).map(hit)));
    scratch.write(LOG, log.bytes.trim_ascii_end());
    scratch.run(&[LOG]).counts(3);
    scratch.append(LOG, " rt=0.");
    scratch.run(&[LOG]).counts(0);
    scratch.append(LOG, "5\nnonsense\n");
    scratch.run(&[LOG]).counts(1).says(&["warning: ", "line 3", LOG, "ignored"]);
    scratch.run(&[LOG]).counts(0).warns_of_nothing();

    log.bytes.splice(log.bytes.len() - 1.., *b" rt=0.5\n");
    log.rejected(b"nonsense", "malformed line");
    scratch.holds(0..3);
    assert_rejects(&scratch.out(), &[(LOG, &log)]);
}

#[test]
fn a_pending_line_is_finished_in_the_rotated_file() {
    let (scratch, whole) = (Scratch::new(), lines(0..10));
    let (start, rest) = whole.split_at(whole.len() - 30);
    scratch.write(LOG, start);
    let summary = scratch.sessionize(&["run", LOG]).exits(0).stdout;
    assert!(summary.contains("Left 1 line without a line end"), "{summary}");
    scratch.rename(LOG, "logs/access.log.1");
    scratch.append("logs/access.log.1", rest);
    scratch.write(LOG, lines(10..12));
    scratch.run(&[LOG]).counts(3);
    scratch.holds(0..12);
}
