//! A strict stand-in for an Apache Doris cluster: real HTTP on loopback, rows in memory.
//!
//! It follows Doris's manual and source, and has never been compared with a live cluster.
//! What Doris accepts but this does not model is refused with a message that says "stand-in".

mod back_end;
mod cluster;
mod fault;
mod front_end;
mod http;
mod listener;
mod load_plan;
mod sql;
mod table;
#[cfg(test)]
mod tests;
mod types;

use std::net::SocketAddr;
use std::sync::Arc;

use cluster::Shared;
pub use fault::{Fault, Load};
use listener::Listener;

const USER: &str = "loader";
const PASSWORD: &str = "s3cret-Pa55word";
const DATABASE: &str = "web";
/// How many back ends the cluster claims, which caps a table's replicas.
const BACK_ENDS: u64 = 3;

/// A running front end and back end with an empty database `web`. Both stop on drop.
pub struct Doris {
    shared: Arc<Shared>,
    front_end: Listener,
    back_end: Listener,
}

impl Doris {
    /// Starts the cluster on two free loopback ports.
    pub fn start() -> Self {
        let shared = Arc::new(Shared::new());
        let back_end = Listener::start(&shared, back_end::serve);
        let address = back_end.address();
        let front_end = Listener::start(&shared, move |shared, request| {
            front_end::serve(shared, request, address)
        });
        Self { shared, front_end, back_end }
    }

    /// `doris://user:password@127.0.0.1:port/web`, with the front end's HTTP port.
    pub fn url(&self) -> String {
        format!("doris://{USER}:{PASSWORD}@{}/{DATABASE}", self.front_end.address())
    }

    /// The password, spelled as in the URL, for tests that look for leaks.
    pub fn password(&self) -> &'static str {
        PASSWORD
    }

    /// The committed rows of a table of `web` in key order, visible yet or not.
    ///
    /// Values read `7`, `1.5`, `true`, `2024-01-02` and `2024-01-02 03:04:05.000000`.
    ///
    /// # Panics
    /// If there is no such table.
    pub fn rows(&self, table: &str) -> Vec<Vec<Option<String>>> {
        let table = self.shared.lock().once_published(DATABASE, table).expect("the table exists");
        table.rows().map(|row| as_text(table.to_json(row))).collect()
    }

    /// The column names of a table of `web`, in the order of [`Doris::rows`].
    ///
    /// # Panics
    /// If there is no such table.
    pub fn columns(&self, table: &str) -> Vec<String> {
        let columns = self.shared.lock().table(DATABASE, table).map(|table| table.columns.clone());
        columns.expect("the table exists").into_iter().map(|column| column.name).collect()
    }

    /// Runs a statement in `web`, as another user would: it sees published rows only.
    ///
    /// # Errors
    /// Doris's message, if it refuses the statement.
    pub fn sql(&self, statement: &str) -> Result<Vec<Vec<Option<String>>>, String> {
        let mut cluster = self.shared.lock();
        cluster.count_request();
        let answer = sql::run(&mut cluster, DATABASE, statement)?;
        Ok(answer.into_iter().flat_map(|answer| answer.rows).map(as_text).collect())
    }

    /// Lets every label expire. Loads that are still open abort.
    pub fn forget_labels(&self) {
        self.shared.lock().forget_labels();
    }

    /// Drops the tombstones of deleted rows, so that a stale upsert can revive them.
    pub fn compact(&self) {
        self.shared.lock().tables_mut().for_each(table::Table::compact);
    }

    /// Every load that reached the back end, oldest first.
    pub fn loads(&self) -> Vec<Load> {
        self.shared.lock().log.clone()
    }

    /// Sets `string_type_length_soft_limit_bytes`, the longest `STRING`, which starts at 1 MiB.
    pub fn set_string_limit(&self, bytes: usize) {
        self.shared.lock().string_limit = Some(bytes);
    }

    /// Takes the privilege to alter tables from the user, or gives it back.
    pub fn deny_alter(&self, denied: bool) {
        self.shared.lock().denies_alter = denied;
    }

    /// Turns on `enable_all_http_auth`, under which the user, who is not ADMIN, runs no statement.
    pub fn demand_admin(&self) {
        self.shared.lock().demands_admin = true;
    }

    /// Limits the user to hosts other than the front end's own, from which statements are run.
    pub fn deny_local_login(&self) {
        self.shared.lock().denies_local_login = true;
    }

    /// Redirects loads to `address`, as a cluster behind NAT does. Returns the back end's real one.
    pub fn advertise(&self, address: SocketAddr) -> SocketAddr {
        self.shared.lock().advertised = Some(address);
        self.back_end.address()
    }

    /// While down, both ports close every connection unanswered. Nothing is forgotten.
    pub fn set_down(&self, down: bool) {
        self.shared.lock().down = down;
    }

    /// Lets `after` loads of `table` pass, then applies `fault` to the next one, once.
    ///
    /// A request refused on its headers (a label in use, say) does not count as a load.
    /// Faults that fall due together apply to successive loads, in the order given.
    pub fn fail_load(&self, table: &str, after: usize, fault: Fault) {
        self.shared.lock().faults.add(table, after, fault);
    }
}

fn as_text(row: Vec<serde_json::Value>) -> Vec<Option<String>> {
    row.iter().map(types::json_text).collect()
}
