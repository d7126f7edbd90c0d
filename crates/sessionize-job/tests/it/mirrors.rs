//! A mirror equals the Parquet tables, whatever happened to it in between.

use serde_json::Value;
use test_servers::doris::Doris;
use test_servers::{Postgres, sql};

use crate::harness::{Hit, Log, Outcome, Scratch, TABLES, rows};
use crate::lateness::crowd;
use crate::numbered::{LOG, lines};

/// Columns whose values every database prints as Parquet readers do.
const COMPARED: [&[&str]; 5] = [
    &["user_id", "session_index", "hits", "duration_us", "entry_url", "referer"],
    &["user_id", "sessions", "hits", "total_duration_us"],
    &["source_id", "byte_offset", "reason", "raw"],
    &["hits", "sessions", "visitors"],
    &["dimension", "rank", "value", "hits"],
];

pub(crate) type Cells = Vec<Vec<Option<String>>>;

pub(crate) trait Database {
    /// How many invalid bytes of a url it takes, with its default settings. Each becomes four.
    const URL_BYTES: u64;

    fn start() -> Self;
    fn url(&self) -> String;
    fn password(&self) -> String;
    fn set_down(&mut self, is_down: bool);
    fn select(&self, table: &str, columns: &[&str]) -> Cells;

    #[track_caller]
    fn equals(&self, scratch: &Scratch, out: &str) {
        for (table, columns) in TABLES.into_iter().zip(COMPARED) {
            let text = |value: &Value| match value {
                Value::Null => None,
                Value::String(text) => Some(text.clone()),
                other => Some(other.to_string()),
            };
            let cells = |row: &Value| Vec::from_iter(columns.iter().map(|name| text(&row[*name])));
            let mut local = Vec::from_iter(rows(&scratch.path(out), table).iter().map(cells));
            let mut mirrored = self.select(table, columns);
            local.sort();
            mirrored.sort();
            assert_eq!(mirrored, local, "{table}");
        }
    }
}

impl Database for Postgres {
    const URL_BYTES: u64 = 1_000_000;

    fn start() -> Self {
        Self::start()
    }

    fn url(&self) -> String {
        self.url()
    }

    fn password(&self) -> String {
        Self::PASSWORD.into()
    }

    fn set_down(&mut self, is_down: bool) {
        if is_down { self.stop() } else { self.start_again() }
    }

    fn select(&self, table: &str, columns: &[&str]) -> Cells {
        sql(&self.url(), &format!("select {} from {table}", columns.join(", ")))
    }
}

impl Database for Doris {
    const URL_BYTES: u64 = 260_000;

    fn start() -> Self {
        Self::start()
    }

    fn url(&self) -> String {
        self.url()
    }

    fn password(&self) -> String {
        self.password().to_string()
    }

    fn set_down(&mut self, is_down: bool) {
        Self::set_down(self, is_down);
    }

    fn select(&self, table: &str, columns: &[&str]) -> Cells {
        let all = self.columns(table);
        let place = |name: &&str| all.iter().position(|column| column == name).unwrap();
        let pick =
            |row: &Vec<_>| columns.iter().map(|name| Option::clone(&row[place(name)])).collect();
        self.rows(table).iter().map(pick).collect()
    }
}

pub(crate) const OUT: &str = "sessionize-out";

/// How many rows of `sessions` a run upserted and deleted.
pub(crate) fn sessions_sent(outcome: &Outcome) -> [u64; 2] {
    let sessions = &outcome.summary()["mirrors"][0]["tables"][0];
    ["upserted", "deleted"].map(|count| sessions[count].as_u64().unwrap())
}

fn visit(seconds: impl IntoIterator<Item = i64>) -> Vec<u8> {
    Log::of(seconds.into_iter().map(|second| Hit::get("198.51.100.1", second, "/\0'\"\\x"))).bytes
}

fn lag(scratch: &Scratch) -> Value {
    scratch.sessionize(&["status", "--json"]).summary()["mirrors"][0]["commits_behind"].clone()
}

fn is_filled_then_gets_only_changes<D: Database>() {
    let (database, scratch) = (D::start(), Scratch::having_read(200));
    let run = || scratch.run(&[LOG, "--to", &database.url()]).exits(0);
    scratch.append(LOG, [visit([0, 3000, 6000]), b"no \xff line\n".to_vec()].concat());
    assert_eq!(sessions_sent(&run()), [73, 0]);
    database.equals(&scratch, OUT);
    assert_eq!(sessions_sent(&run()), [0, 0]);

    scratch.append(LOG, visit([4500]));
    assert_eq!(sessions_sent(&run()), [1, 1]);
    database.equals(&scratch, OUT);
}

fn catches_up_after_an_outage<D: Database>() {
    let (mut database, scratch) = (D::start(), Scratch::having_read(50));
    let url = database.url();
    scratch.append(LOG, visit([0, 3000, 6000]));
    scratch.run(&[LOG, "--to", &url]).exits(0);
    database.set_down(true);
    scratch.append(LOG, visit([1500, 4500]));
    let failed = scratch.run(&[LOG, "--to", &url]).exits(1).says(&["is behind the local tables"]);
    assert_eq!(failed.summary()["accepted"], 2);
    assert!(!format!("{failed:?}").contains(&database.password()));
    scratch.append(LOG, lines(50..90));
    scratch.run(&[LOG]).counts(40);
    assert_eq!(lag(&scratch), 2);
    assert!(scratch.sessionize(&["status"]).stdout.contains("2 commits behind"));

    database.set_down(false);
    scratch.run(&[LOG, "--to", &url]).counts(0);
    database.equals(&scratch, OUT);
    assert_eq!(lag(&scratch), 0);
}

fn one_that_is_down_holds_up_no_other<D: Database>() {
    let (mut first, second, scratch) = (D::start(), D::start(), Scratch::having_read(50));
    first.set_down(true);
    scratch.run(&[LOG, "--to", &first.url(), "--to", &second.url()]).exits(1).says(&["is behind"]);
    second.equals(&scratch, OUT);

    let password = second.password();
    for entry in walkdir::WalkDir::new(scratch.out()).into_iter().map(Result::unwrap) {
        let saved = std::fs::read(entry.path()).unwrap_or_default();
        let text = entry.path().display().to_string() + &String::from_utf8_lossy(&saved);
        assert!(!text.contains(&password), "{entry:?}");
    }
}

fn gets_sealed_rows_from_the_files<D: Database>() {
    let (database, scratch) = (D::start(), Scratch::new());
    let url = database.url();
    scratch.write(LOG, visit([0, 3000, 6000]));
    scratch.run(&[LOG, "--lateness", "1h", "--to", &url]).exits(0);
    // While the mirror is away, its sessions are joined, sealed and freed.
    scratch.append(LOG, [visit([1500, 4500]), b"no line\n".to_vec(), crowd(500_000)].concat());
    scratch.run(&[LOG]).exits(0);
    scratch.append(LOG, visit([500_000]));
    assert_eq!(sessions_sent(&scratch.run(&[LOG, "--to", &url]).exits(0))[1], 1);
    database.equals(&scratch, OUT);

    scratch.append(LOG, visit([500_001]));
    assert_eq!(sessions_sent(&scratch.run(&[LOG, "--to", &url]).exits(0))[0], 1);
    let added_later = D::start();
    scratch.run(&[LOG, "--to", &added_later.url()]).counts(0);
    added_later.equals(&scratch, OUT);
}

fn catches_up_on_another_site<D: Database>() {
    let (database, scratch) = (D::start(), Scratch::new());
    let url = database.url();
    let referer = Some(b"https://example.com/".to_vec());
    let hit = |second| Hit { referer: referer.clone(), ..Hit::get("192.0.2.1", second, "/") };
    scratch.write(LOG, [Log::of([hit(0), hit(9000)]).bytes, crowd(10_000)].concat());
    scratch.run(&[LOG, "--lateness", "10m", "--to", &url]).counts(102);
    scratch.run(&[LOG, "--site", "example.com"]).counts(0);
    scratch.append(LOG, crowd(500_000));
    scratch.run(&[LOG]).counts(100);
    scratch.run(&[LOG, "--to", &url]).counts(0);
    database.equals(&scratch, OUT);
    // Each database prints booleans in its own way. The sealed session stays external.
    let flags = database.select("sessions", &["is_external"]).into_iter().flatten().flatten();
    assert_eq!(flags.filter(|flag| flag.starts_with(['t', '1'])).count(), 1);
}

fn another_history_is_refused_until_reload<D: Database>() {
    let (database, scratch) = (D::start(), Scratch::having_read(50));
    let url = database.url();
    scratch.copy_tree(OUT, "copy");
    scratch.write("other.log", lines(100..120));
    scratch.run(&["other.log", "--out", "copy", "--to", &url]).exits(0);
    scratch.append(LOG, lines(50..60));
    scratch.run(&[LOG, "--to", &url]).exits(1).says(&["did not make", "sessionize reload"]);
    database.equals(&scratch, "copy");

    scratch.sessionize(&["reload", "--to", &url]).exits(0);
    database.equals(&scratch, OUT);
    scratch.run(&[LOG, "--rebuild", "--gap", "1m", "--to", &url]).exits(1).says(&["reload"]);
    assert_eq!(lag(&scratch), Value::Null);
    scratch.sessionize(&["reload", "--to", &url]).exits(0);
    scratch.append(LOG, lines(60..70));
    scratch.run(&[LOG, "--to", &url]).counts(10);
    database.equals(&scratch, OUT);
}

fn the_largest_rows_fit<D: Database>() {
    let (database, scratch) = (D::start(), Scratch::new());
    let noise = |count: u64| {
        Vec::from_iter(
            (0..count).map(|n| twox_hash::XxHash3_64::oneshot(&n.to_le_bytes()) as u8 | 0x80),
        )
    };
    let hit = Hit {
        user_id: Some(noise(1024)),
        url: [b"/".to_vec(), noise(D::URL_BYTES)].concat(),
        micros: 253_402_100_000_000_000,
        bytes_sent: u64::MAX,
        ..Hit::get("192.0.2.1", 0, "/")
    };
    scratch.write(LOG, [hit.json(), b"\n".to_vec()].concat());
    assert_eq!(sessions_sent(&scratch.run(&[LOG, "--to", &database.url()]).exits(0)), [1, 0]);
    database.equals(&scratch, OUT);
}

/// Makes a test for each database of each of these functions.
fn follows_expiry_and_erasure<D: Database>() {
    let (database, scratch) = (D::start(), Scratch::new());
    let now = jiff::Timestamp::now().as_second() - crate::harness::START / crate::harness::SECOND;
    let hit = |n: i64| Hit::get(&format!("192.0.2.{}", n % 3), now - n * 86_400 - 60, "/");
    scratch.write(LOG, Log::of((0..9).chain(50..60).map(hit)).bytes);
    let to = format!("--to={}", database.url());
    scratch.run(&[LOG, &to]).counts(19);
    assert_eq!(scratch.run(&[LOG, "--keep=30d", "--force", &to]).exits(0).summary()["sessions"], 9);
    database.equals(&scratch, "sessionize-out");
    scratch.sessionize(&["erase", "--client=192.0.2.1", &to]).exits(0);
    assert_eq!(database.select("sessions", &["hits"]).len(), 6);
    database.equals(&scratch, "sessionize-out");
}

macro_rules! in_each_database {
    ($($test:ident),*) => {
        mod postgres {$(
            #[test]
            #[ignore = "needs PostgreSQL"]
            fn $test() {
                super::$test::<super::Postgres>();
            }
        )*}
        mod doris {$(
            #[test]
            fn $test() {
                super::$test::<super::Doris>();
            }
        )*}
    };
}

in_each_database!(
    is_filled_then_gets_only_changes,
    catches_up_after_an_outage,
    one_that_is_down_holds_up_no_other,
    gets_sealed_rows_from_the_files,
    catches_up_on_another_site,
    another_history_is_refused_until_reload,
    the_largest_rows_fit,
    follows_expiry_and_erasure
);

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_with_one_misfit_gets_no_table() {
    let (database, scratch) = (Postgres::start(), Scratch::having_read(50));
    let url = database.url();
    sql(&url, "create table top (day text)");
    scratch.run(&[LOG, "--to", &url]).exits(1).says(&["table top does not fit", "reload"]);
    assert_eq!(sql(&url, "select to_regclass('sessions')::text"), [[None]]);
}

#[test]
fn wrong_usage_shows_no_password_and_writes_nothing() {
    let scratch = Scratch::new();
    scratch.write(LOG, lines(0..3));
    for args in [
        &["run", LOG, "postgres://me:hunter2@127.0.0.1:1/db"][..],
        &["run", LOG, "--to", "mysql://me:hunter2@127.0.0.1:1/db"],
        &["run", LOG, "--to=postgres://me:hunter2@127.0.0.1:port/db"],
        &["reload", "doris://me:hunter2@127.0.0.1:1/db"],
        &["run", LOG, "--to postgres://me:hunter2@127.0.0.1:1/db"],
        &["run", LOG, "jdbc:postgresql://127.0.0.1:1/db?password=hunter2"],
        &["reload"],
    ] {
        let outcome = scratch.sessionize(args).exits(2).says(&["--to"]);
        assert!(!outcome.stderr.contains("hunter2") && !scratch.out().exists(), "{outcome:?}");
    }
}
