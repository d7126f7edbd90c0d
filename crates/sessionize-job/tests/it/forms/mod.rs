//! Logs as servers and spreadsheets really write them, and the flags that say how to read them.

mod encodings;
mod flags;
mod headers;
mod hints;
mod inspect;
mod records;

use jiff::Timestamp;

use crate::harness::{Hit, Outcome};
use crate::numbered::hit;

const CSV_HEADER: &str = "client_ip,timestamp,method,url,status,bytes_sent\n";

/// A line for each numbered hit, from `template` with its `<name>`s filled in.
fn filled(template: &str, numbers: impl IntoIterator<Item = i64>) -> String {
    let line = |Hit { client_ip, micros, url, .. }| {
        let time = Timestamp::from_microsecond(micros).unwrap();
        let line = template
            .replace("<client>", str::from_utf8(&client_ip.unwrap()).unwrap())
            .replace("<url>", str::from_utf8(&url).unwrap())
            .replace("<date>", &time.strftime("%F").to_string())
            .replace("<time>", &time.strftime("%T").to_string());
        line + "\n"
    };
    numbers.into_iter().map(hit).map(line).collect()
}

/// The rows that go under [`CSV_HEADER`].
fn csv_rows(numbers: impl IntoIterator<Item = i64>) -> String {
    filled("<client>,<date>T<time>Z,GET,<url>,200,512", numbers)
}

impl Outcome {
    /// Asserts success, with this many lines accepted and skipped, and no other line.
    #[track_caller]
    fn accepts_and_skips(self, accepted: usize, skipped: usize) -> Self {
        let outcome = self.counts(accepted + skipped);
        let summary = outcome.summary();
        assert!(
            summary["accepted"] == accepted && summary["skipped"] == skipped,
            "not {accepted} accepted and {skipped} skipped: {outcome:#?}"
        );
        outcome
    }
}
