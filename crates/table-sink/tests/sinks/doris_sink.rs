//! The Doris sink against a stand-in. With `TABLE_SINK_DORIS_URL` (plain HTTP, with the password,
//! naming a database that exists), the tests that need no faults use that cluster.

mod answers;
mod environment;
mod faults;
mod history;
mod types;

use std::time::Duration;

use serde_json::{Value, json};
use table_sink::{Ack, Delivery, DorisSink, Held, SinkError, TableSink, Window};
use test_servers::doris::Doris;

use crate::contract::{Destination, Rig, suite};
use crate::support::*;

/// With `STAND_IN`, never a real cluster.
struct Cluster<const STAND_IN: bool> {
    stand_in: Option<Doris>,
    url: String,
    prefix: String,
    sink: DorisSink,
}

type AnyCluster = Cluster<false>;
type StandIn = Cluster<true>;

/// Makes a chunk of every few rows, and retries at once.
fn sink_at(url: &str) -> DorisSink {
    DorisSink::from_url(url).unwrap().with_chunk_bytes(500).with_back_off(Duration::from_millis(1))
}

impl<const STAND_IN: bool> Destination for Cluster<STAND_IN> {
    fn create() -> Self {
        let Some(url) = std::env::var("TABLE_SINK_DORIS_URL").ok().filter(|_| !STAND_IN) else {
            let doris = Doris::start();
            let url = doris.url();
            return Self { sink: sink_at(&url), url, prefix: String::new(), stand_in: Some(doris) };
        };
        let prefix = format!("test_{:016x}_", getrandom::u64().unwrap());
        let joint = if url.contains('?') { '&' } else { '?' };
        let sink = sink_at(&format!("{url}{joint}table_prefix={prefix}"));
        Self { stand_in: None, url, prefix, sink: sink.with_back_off(Duration::from_millis(150)) }
    }

    fn sink(&self) -> &dyn TableSink {
        &self.sink
    }

    fn rows(&self) -> Vec<Row> {
        let rows = self.sql("SELECT `id`, `at`, `note` FROM {t} ORDER BY `id`");
        let int = |value: &Value| value.as_i64().unwrap();
        let row = |row: &Value| (int(&row[0]), int(&row[1]), row[2].as_str().unwrap().to_owned());
        rows.iter().map(row).collect()
    }

    fn tags(&self) -> Vec<Option<String>> {
        let rows = self.sql("SELECT `tag` FROM {t} ORDER BY `id`");
        rows.iter().map(|row| row[0].as_str().map(String::from)).collect()
    }

    fn drop_table(&self) {
        self.sql("DROP TABLE IF EXISTS {t}");
    }
}

impl<const STAND_IN: bool> Cluster<STAND_IN> {
    /// Runs a statement in which `{t}` stands for the table.
    fn sql(&self, statement: &str) -> Vec<Value> {
        let place = self.url.strip_prefix("doris://").unwrap().split('?').next().unwrap();
        let (server, database) = place.rsplit_once('/').unwrap();
        let statement = statement.replace("{t}", &format!("`{}t`", self.prefix));
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let request = agent.post(format!("http://{server}/api/query/internal/{database}"));
        let request = request.header("X-Doris-Stream", "false").content_type("application/json");
        let mut answer = request.send(json!({ "stmt": statement }).to_string()).unwrap();
        let answer: Value = serde_json::from_reader(answer.body_mut().as_reader()).unwrap();
        assert_eq!(answer["code"], 0, "{answer}");
        answer["data"]["data"].as_array().cloned().unwrap_or_default()
    }

    fn held(&self) -> Held {
        block_on(self.sink.probe(&table())).unwrap()
    }
}

impl StandIn {
    fn doris(&self) -> &Doris {
        self.stand_in.as_ref().unwrap()
    }
}

impl<const STAND_IN: bool> Drop for Cluster<STAND_IN> {
    fn drop(&mut self) {
        if self.stand_in.is_none() && !std::thread::panicking() {
            self.drop_table();
        }
    }
}

fn reload<const STAND_IN: bool>(
    rig: &Rig<Cluster<STAND_IN>>,
    all: &Window,
) -> Result<Ack, SinkError> {
    block_on(rig.delivery.reload_table(&rig.destination.sink, all))
}

/// Delivers with cursors of its own.
fn deliver_to(sink: &DorisSink, window: &Window) -> Result<Ack, SinkError> {
    let cursors = tempfile::tempdir().unwrap();
    block_on(Delivery::open(cursors.path()).unwrap().deliver(sink, window))
}

#[track_caller]
fn assert_says(error: &SinkError, words: &str) {
    assert!(error.to_string().contains(words), "{error}");
}

suite!(AnyCluster);
