//! `query`, `export` and `report`: their figures, and how they treat files and flags.

mod command;
mod export;
mod figures;
mod naive;
mod privacy;

use serde_json::Value;

use crate::harness::{Hit, Scratch};

const DAY: i64 = 86_400;
const FIREFOX: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:130.0) Gecko/20100101 Firefox/130.0";

impl Scratch {
    /// A scratch directory after a run over these hits, as JSON lines.
    #[track_caller]
    pub(crate) fn with_hits(hits: impl IntoIterator<Item = Hit>, flags: &[&str]) -> Self {
        let scratch = Self::new();
        let lines = Vec::from_iter(hits.into_iter().map(|hit| [hit.json(), b"\n".into()].concat()));
        scratch.write("access.log", lines.concat());
        scratch.run(&[&["access.log"], flags].concat()).counts(lines.len());
        scratch
    }

    #[track_caller]
    fn report(&self, flags: &[&str]) -> Value {
        self.sessionize(&[&["report", "--json"], flags].concat()).exits(0).summary()
    }

    #[track_caller]
    fn query(&self, words: &[&str]) -> Value {
        self.sessionize(&[&["query", "--json"], words].concat()).exits(0).summary()
    }

    #[track_caller]
    fn page(&self, flags: &[&str]) -> String {
        self.sessionize(&[&["report", "--html=-"], flags].concat()).exits(0).stdout
    }
}

fn referred(client: &str, referer: &str) -> Hit {
    Hit { referer: Some(referer.into()), ..Hit::get(client, 0, "/") }
}

/// An answer as an object from each row's value to its `figure`.
fn by_value(answer: &Value, figure: &str) -> Value {
    let name = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    answer["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (name(&row["value"]), row[figure].clone()))
        .collect()
}
