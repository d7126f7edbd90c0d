//! Runs statements through the front end's HTTP interface. A repeated one does no harm.

use serde_json::{Value, json};
use ureq::http::Method;

use super::failure::{Attempt, Failure, Kind, retry};
use super::{DorisSink, http, sql};

/// The most rows that a statement may be asked for.
const MAX_ROWS: usize = 10_000;

/// Each value as text, with null as the empty one.
pub(super) type Row = Vec<String>;

pub(super) fn run(sink: &DorisSink, statement: &str) -> Attempt<Vec<Row>> {
    run_in(sink, &sink.address.database, statement)
}

pub(super) fn create_database(sink: &DorisSink) -> Attempt<()> {
    run_in(sink, sql::SYSTEM_DATABASE, &sql::create_database(&sink.address)).map(drop)
}

/// The names of the database's tables, unless it is missing.
pub(super) fn tables(sink: &DorisSink) -> Attempt<Option<Vec<String>>> {
    match run(sink, sql::SHOW_TABLES) {
        Ok(rows) if rows.len() >= MAX_ROWS => Err(Kind::Permanent.because(
            format!("the database has {MAX_ROWS} tables or more, which is more than Doris lists"),
            "use another database",
        )),
        Ok(rows) => Ok(Some(rows.into_iter().filter_map(|row| row.into_iter().next()).collect())),
        Err(failure) if failure.problem.contains("Unknown database") => Ok(None),
        Err(failure) => Err(failure),
    }
}

pub(super) fn has_rows(sink: &DorisSink, table: &str) -> Attempt<bool> {
    Ok(!run(sink, &sql::any_row(&sink.address, table))?.is_empty())
}

fn run_in(sink: &DorisSink, database: &str, statement: &str) -> Attempt<Vec<Row>> {
    let path = format!("/api/query/internal/{database}");
    let headers = [("Content-Type", "application/json"), ("X-Doris-Stream", "false")];
    let body = json!({ "stmt": statement, "limit": MAX_ROWS }).to_string();
    let answer = retry(sink, || {
        let answer = http::exchange(sink, &Method::POST, &path, &headers, body.as_bytes())?;
        if answer["code"] == 0 {
            return Ok(answer);
        }
        // A front end runs two statements at a time, and turns away a third.
        let words = http::words(&answer);
        let kind = if words.contains("rejected from") { Kind::Pending } else { Kind::Permanent };
        Err(Failure::refusal(kind, &words))
    })?;
    let text = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let rows = answer["data"]["data"].as_array().into_iter().flatten();
    Ok(rows.map(|row| row.as_array().into_iter().flatten().map(text).collect()).collect())
}
