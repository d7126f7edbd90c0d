//! One Stream Load, repeated under its label until Doris has settled it.

use serde_json::Value;
use ureq::http::Method;

use super::chunks::{Change, Chunk};
use super::columns::MAX_KEY_BYTES;
use super::failure::{Attempt, Failure, Kind, retry};
use super::{DorisSink, http};

/// The default of the back ends' `string_type_length_soft_limit_bytes`.
const DEFAULT_STRING_LIMIT: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Committed {
    Now,
    /// By an earlier load under this label, and so with this content.
    Earlier,
}

pub(super) fn send(
    sink: &DorisSink,
    table: &str,
    label: &str,
    chunk: &Chunk,
) -> Attempt<Committed> {
    let path = format!("/api/{}/{table}/_stream_load", sink.address.database);
    let merge_type = match chunk.change {
        Change::Upsert => "APPEND",
        Change::Delete => "DELETE",
    };
    let headers = [
        ("Expect", "100-continue"),
        ("label", label),
        ("format", "json"),
        ("read_json_by_line", "true"),
        ("merge_type", merge_type),
        ("strict_mode", "true"),
        ("max_filter_ratio", "0"),
        ("timezone", "+00:00"),
        ("timeout", "600"),
    ];
    retry(sink, || {
        judge(&http::exchange(sink, &Method::PUT, &path, &headers, &chunk.lines)?, chunk)
    })
}

fn judge(answer: &Value, chunk: &Chunk) -> Attempt<Committed> {
    let label = answer["Label"].as_str().unwrap_or_default();
    match (answer["Status"].as_str(), answer["ExistingJobStatus"].as_str()) {
        (Some("Success" | "Publish Timeout"), _) => check_counts(answer, chunk),
        (Some("Label Already Exists"), Some("FINISHED")) => Ok(Committed::Earlier),
        (Some("Label Already Exists"), Some("PRECOMMITTED")) => Err(Kind::Permanent.because(
            format!("someone's two-phase load is PRECOMMITTED under the label {label}"),
            "abort that transaction, and try again",
        )),
        (Some("Label Already Exists"), state) => Err(Kind::Pending.because(
            format!("an earlier load under the label {label} is {}", state.unwrap_or("open")),
            "try again once it has ended, which takes at most ten minutes",
        )),
        (Some("Fail"), _) if blames_rows(answer) => {
            let problem = format!("Doris refused rows: {}", http::words(answer));
            Err(Kind::Permanent.because(problem, advice_on_rows(chunk)))
        }
        (Some("Fail") | None, _) => Err(Failure::refusal(Kind::Transient, &http::words(answer))),
        (Some(unknown), _) => {
            Err(Failure::refusal(Kind::Permanent, &format!("{unknown}: {}", http::words(answer))))
        }
    }
}

fn check_counts(answer: &Value, chunk: &Chunk) -> Attempt<Committed> {
    let counts = ["Total", "Loaded", "Filtered", "Unselected"];
    let counts = counts.map(|count| answer[format!("Number{count}Rows")].as_u64().unwrap_or(0));
    if counts == [chunk.rows, chunk.rows, 0, 0] {
        return Ok(Committed::Now);
    }
    let [total, loaded, filtered, unselected] = counts;
    let problem = format!(
        "of {} rows sent, Doris read {total}, loaded {loaded}, filtered {filtered} and left out \
         {unselected}",
        chunk.rows
    );
    Err(Kind::Miscounted
        .because(problem, "look for the cause in the back end's log, and try again"))
}

fn blames_rows(answer: &Value) -> bool {
    let message = answer["Message"].as_str().unwrap_or_default();
    let signs = ["DATA_QUALITY_ERROR", "too many filtered rows", "string_type_length_soft_limit"];
    answer["NumberFilteredRows"].as_u64().is_some_and(|rows| rows > 0)
        || signs.iter().any(|sign| message.contains(sign))
}

fn advice_on_rows(chunk: &Chunk) -> String {
    if chunk.longest_value > DEFAULT_STRING_LIMIT {
        let bytes = chunk.longest_value.next_power_of_two();
        format!(
            "a value may be longer than Doris allows by default, so set \
             string_type_length_soft_limit_bytes = {bytes} on every back end, and try again"
        )
    } else if chunk.longest_key > MAX_KEY_BYTES {
        format!("keep each key value within {MAX_KEY_BYTES} bytes")
    } else {
        "see Doris's error log for which, and check that the table has a partition for them".into()
    }
}
