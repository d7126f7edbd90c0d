//! The PostgreSQL sink against a real server.

mod added_columns;
mod keys;
mod types;

use std::cell::OnceCell;
use std::sync::{Arc, Barrier, Mutex, Weak};
use std::thread;

use arrow_array::{ArrayRef, RecordBatch};
use table_sink::*;
use test_servers::{Postgres, PostgresOptions, sql};

use crate::contract::{Destination, suite};
use crate::support::*;

/// A server that overlapping tests share, and that stops with the last of their threads.
fn shared_server() -> Arc<Postgres> {
    static RUNNING: Mutex<Weak<Postgres>> = Mutex::new(Weak::new());
    thread_local!(static IN_USE: OnceCell<Arc<Postgres>> = const { OnceCell::new() });
    // Checking a password would take most of each test's time.
    let options = PostgresOptions::default().file("pg_hba.conf", "host all all 127.0.0.1/32 trust");
    let join = || {
        let mut running = RUNNING.lock().unwrap();
        let server = running.upgrade().unwrap_or_else(|| Arc::new(Postgres::start_with(options)));
        *running = Arc::downgrade(&server);
        server
    };
    IN_USE.with(|server| server.get_or_init(join).clone())
}

struct Database {
    url: String,
    sink: PostgresSink,
}

impl Database {
    fn at(url: String) -> Self {
        Self { sink: PostgresSink::from_url(&url).unwrap(), url }
    }

    /// Each row as its values with `|` between.
    fn query(&self, query: &str) -> Vec<String> {
        let value = |value: Option<String>| value.unwrap_or("null".into());
        let line = |row: Vec<_>| Vec::from_iter(row.into_iter().map(value)).join("|");
        sql(&self.url, query).into_iter().map(line).collect()
    }

    fn probe(&self) -> Result<Held, SinkError> {
        block_on(self.sink.probe(&table()))
    }

    fn deliver(&self, window: &Window) -> Result<Loaded, SinkError> {
        let cursors = tempfile::tempdir().unwrap();
        let delivery = Delivery::open(cursors.path()).unwrap();
        let held = block_on(self.sink.probe(window.table()))?;
        Ok(block_on(delivery.resume(&self.sink, window, held))?.loaded().clone())
    }

    fn reload(&self, window: &Window) -> Result<Ack, SinkError> {
        let cursors = tempfile::tempdir().unwrap();
        block_on(Delivery::open(cursors.path()).unwrap().reload_table(&self.sink, window))
    }
}

impl Destination for Database {
    fn create() -> Self {
        Self::at(shared_server().new_database())
    }

    fn sink(&self) -> &dyn TableSink {
        &self.sink
    }

    fn rows(&self) -> Vec<Row> {
        let rows = sql(&self.url, "SELECT id, at, note FROM t ORDER BY id");
        let int = |value: &Option<String>| value.as_ref().unwrap().parse().unwrap();
        rows.iter().map(|row| (int(&row[0]), int(&row[1]), row[2].clone().unwrap())).collect()
    }

    fn tags(&self) -> Vec<Option<String>> {
        sql(&self.url, "SELECT tag FROM t ORDER BY id").concat()
    }

    fn drop_table(&self) {
        self.query("DROP TABLE t");
    }
}

suite!(
    #[ignore = "needs PostgreSQL"]
    Database
);

/// The window after snapshot `from` that upserts these nullable columns, keyed by the first.
fn upserting(name: &str, from: u64, columns: &[(&str, ArrayRef)]) -> Window {
    let nullable = columns.iter().map(|(name, array)| (name, array.clone(), true));
    let batch = RecordBatch::try_from_iter_with_nullable(nullable).unwrap();
    let table = Table::new(name, batch.schema(), &[columns[0].0]).unwrap();
    Window::new(table, at(from), at(from + 1), Arc::new(MemoryRows::new().with_upserts([batch])))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn odd_names_are_quoted_and_long_ones_refused() {
    let (db, column) = (Database::create(), |at| batch(&rows([1], "a")).column(at).clone());
    let longest = "é".repeat(31) + "x";
    let columns = [("a \"B\"; --", column(0)), ("select", column(2)), (&longest, column(1))];
    for name in ["excluded", "Odd \"name\".'$1", "table_sink_upserts", &longest] {
        for from in 0..2 {
            db.deliver(&upserting(name, from, &columns)).unwrap();
        }
        assert_eq!(db.query(&format!("TABLE \"{}\"", name.replace('"', "\"\""))), ["1|a|1"]);
    }
    let too_long = longest.clone() + "x";
    for window in [upserting(&too_long, 0, &columns), upserting("t", 0, &[(&too_long, column(0))])]
    {
        assert!(db.deliver(&window).unwrap_err().to_string().contains("use 1 to 63 bytes"));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_made_by_hand_is_used_if_it_fits() {
    let db = Database::create();
    let misfits = [
        "id bigint PRIMARY KEY, at bigint",
        "id integer PRIMARY KEY, at bigint, note text",
        "id bigint PRIMARY KEY, at bigint, note varchar(9)",
        "id bigint PRIMARY KEY, at bigint GENERATED ALWAYS AS (id) STORED, note text",
        "id bigint PRIMARY KEY, at bigint, note text, more date NOT NULL",
        "id bigint, at bigint, note text",
        "id bigint, at bigint, note text, PRIMARY KEY (id, at)",
        "id bigint PRIMARY KEY DEFERRABLE, at bigint, note text",
    ];
    let differences = misfits.map(|columns| {
        db.query(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t ({columns})"));
        match db.probe() {
            Err(SinkError::Misfit { difference, .. }) => difference,
            other => panic!("{columns}: {other:?}"),
        }
    });
    insta::assert_snapshot!(differences.join("\n"), @r#"
    column note is missing
    column id is integer, not bigint
    column note is character varying(9), not text
    column at is generated
    column "more" is not expected, and needs a value
    it lacks the primary key (id)
    its primary key is (id, at), not (id)
    its primary key is deferrable
    "#);
    db.reload(&window(0, 1, &rows([1], "a"), &[])).unwrap();
    assert_eq!((db.probe().unwrap(), db.rows()), (Held::Snapshot(at(1)), rows([1], "a")));

    db.query("DROP TABLE t; CREATE TABLE t (note varchar, n serial, at int8, id int8 PRIMARY KEY)");
    db.deliver(&window(0, 1, &rows([1], "a"), &[])).unwrap();
    db.deliver(&window(1, 2, &rows(1..3, "b"), &[])).unwrap();
    assert_eq!(db.rows(), rows(1..3, "b"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_reload_keeps_views_and_lets_readers_in() {
    let db = Database::create();
    db.deliver(&window(0, 5, &rows(0..2, "old"), &[])).unwrap();
    db.query("CREATE VIEW notes AS SELECT note FROM t");
    let reader = Database::at(db.url.clone());
    let source = Committing(changes(&rows([1], "new"), &[]), move || {
        assert_eq!(reader.query("SET lock_timeout = '5s'; TABLE notes"), ["old", "old"]);
        Ok(())
    });
    db.reload(&Window::new(table(), at(0), at(1), Arc::new(source))).unwrap();
    assert_eq!(db.query("TABLE notes"), ["new"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_record_vouches_only_for_its_own_table() {
    let db = Database::create();
    let recreate = "ALTER TABLE t RENAME TO u; CREATE TABLE t (LIKE u INCLUDING ALL)";
    for (change, held) in [
        ("VACUUM FULL", Held::Snapshot(at(1))),
        ("TRUNCATE t", Held::Nothing),
        ("DROP TABLE table_sink_snapshots", Held::Unknown),
        (&format!("{recreate}; DROP TABLE u"), Held::Nothing),
        (&format!("{recreate}; INSERT INTO t TABLE u"), Held::Unknown),
    ] {
        db.reload(&window(0, 1, &rows(0..2, "a"), &[])).unwrap();
        db.query(change);
        assert_eq!(db.probe().unwrap(), held, "{change}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn first_loads_share_a_new_schema_and_prefix() {
    let db = Database::at(shared_server().new_database() + "?schema=My%20Schema&table_prefix=web_");
    let (ids, start) = (batch(&rows(0..2, "")).column(0).clone(), Barrier::new(4));
    thread::scope(|scope| {
        for name in ["a", "b", "c", "d"] {
            let (window, db, start) = (upserting(name, 0, &[("id", ids.clone())]), &db, &start);
            scope.spawn(move || {
                start.wait();
                db.reload(&window).unwrap()
            });
        }
    });
    let plain = Database::at(db.url.split('?').next().unwrap().to_owned());
    let records = plain
        .query(r#"SELECT relation FROM "My Schema".web_table_sink_snapshots ORDER BY table_name"#);
    assert_eq!(records, ["a", "b", "c", "d"].map(|name| format!("\"My Schema\".web_{name}")));
    assert_eq!(plain.query(r#"TABLE "My Schema".web_d"#), ["0", "1"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_role_that_cannot_create_keeps_tables_up_to_date() {
    let owner = Database::create();
    owner.deliver(&window(0, 1, &rows(0..2, "a"), &[])).unwrap();
    owner.query(
        "CREATE ROLE loader LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC;
         GRANT SELECT, INSERT, UPDATE, DELETE ON t, table_sink_snapshots TO loader",
    );
    let loader = Database::at(owner.url.replace("//postgres:", "//loader:"));
    loader.deliver(&window(1, 2, &rows([1], "b"), &rows([0], ""))).unwrap();
    assert_eq!(owner.rows(), rows([1], "b"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn of_two_histories_that_race_one_is_refused() {
    let (db, start) = (Database::create(), Barrier::new(2));
    db.deliver(&window(0, 1, &[], &[])).unwrap();
    let load = |id| {
        let to = Snapshot { number: 2, id: id as u128 };
        let window = Window::new(table(), at(1), to, Arc::new(changes(&rows([id], "a"), &[])));
        start.wait();
        db.deliver(&window)
    };
    let (winner, loser) = thread::scope(|scope| {
        let other = scope.spawn(|| load(2));
        match (load(1), other.join().unwrap()) {
            (Ok(_), loser) => (1, loser),
            (loser, _) => (2, loser),
        }
    });
    assert!(matches!(loser, Err(SinkError::Diverged { .. })), "{loser:?}");
    assert_eq!(db.rows(), rows([winner], "a"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_that_stops_mid_way_keeps_the_old_snapshot() {
    let server = Arc::new(Mutex::new(Postgres::start()));
    let (db, stopping) = (Database::at(server.lock().unwrap().url()), server.clone());
    db.deliver(&window(0, 1, &rows(0..3, "a"), &[])).unwrap();
    let source = Committing(changes(&rows(1..5, "b"), &rows([0], "")), move || {
        stopping.lock().unwrap().stop();
        Ok(())
    });
    let error = db.deliver(&Window::new(table(), at(1), at(2), Arc::new(source))).unwrap_err();
    assert!(matches!(error, SinkError::Destination(_)), "{error}");
    assert!(!format!("{error} {error:?} {:?}", db.sink).contains(Postgres::PASSWORD));

    server.lock().unwrap().start_again();
    assert_eq!((db.probe().unwrap(), db.rows()), (Held::Snapshot(at(1)), rows(0..3, "a")));
    db.deliver(&window(1, 2, &rows(1..5, "b"), &rows([0], ""))).unwrap();
    assert_eq!(db.rows(), rows(1..5, "b"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_cannot_hold_all_text_is_refused() {
    let url = shared_server().url();
    sql(&url, "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    let db = Database::at(format!("{}/latin", url.rsplit_once('/').unwrap().0));
    assert!(db.probe().unwrap_err().to_string().contains("its encoding, LATIN1, cannot hold"));
}
