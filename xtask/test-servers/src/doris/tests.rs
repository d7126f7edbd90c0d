//! The stand-in is only of use if it refuses what Doris refuses.

use std::io::{Read, Write};
use std::net::TcpStream;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{Doris, Fault, PASSWORD, USER};

const TABLE: &str = "CREATE TABLE `web`.`t` (k VARCHAR(4) NOT NULL, seq BIGINT NOT NULL, \
    n TINYINT NULL, seen DATETIME(6), note STRING) UNIQUE KEY(k) COMMENT 'it''s' \
    DISTRIBUTED BY HASH(k) BUCKETS AUTO PROPERTIES ('function_column.sequence_col' = 'seq')";
const LOAD: &str = "PUT /api/web/t/_stream_load";
const ROW: &str = r#"{"k":"a","seq":5}"#;

fn start() -> Doris {
    let doris = Doris::start();
    doris.sql(TABLE).unwrap();
    doris
}

fn auth() -> String {
    format!("Authorization: Basic {}", STANDARD.encode(format!("{USER}:{PASSWORD}")))
}

/// Sends the body in two chunks. The reply is empty if the connection is dropped.
fn send(address: &str, target: &str, headers: &[&str], body: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let (first, rest) = body.split_at(1);
    let chunks = format!("1\r\n{first}\r\n{:x}\r\n{rest}\r\n0\r\n\r\n", rest.len());
    let request =
        format!("{target} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n{headers}\r\n{chunks}");
    let mut reply = String::new();
    let _ = stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_string(&mut reply));
    reply
}

fn front(doris: &Doris, target: &str, headers: &[&str], body: &str) -> String {
    send(&doris.front_end.address().to_string(), target, headers, body)
}

fn parse(reply: &str) -> Value {
    reply.find('{').map_or(Value::Null, |at| serde_json::from_str(&reply[at..]).unwrap())
}

fn load(doris: &Doris, extra: &[&str], body: &str) -> Value {
    let auth = auth();
    let usual = [&*auth, "Expect: 100-continue", "format: json", "read_json_by_line: true"];
    let headers = [extra, &usual].concat();
    let redirect = front(doris, LOAD, &headers, body);
    let (_, location) = redirect.split_once(&format!("{USER}:{PASSWORD}@")).unwrap();
    parse(&send(location.split('/').next().unwrap(), LOAD, &headers, body))
}

fn column(doris: &Doris, name: &str) -> Vec<String> {
    let rows = doris.sql(&format!("SELECT {name} FROM t ORDER BY k")).unwrap();
    rows.into_iter().map(|mut row| row.remove(0).unwrap_or("NULL".into())).collect()
}

#[test]
fn refuses_bad_tables() {
    for (good, bad, reason) in [
        ("KEY(k)", "KEY(seq)", "ordered prefix"),
        ("VARCHAR(4)", "STRING", "key column"),
        ("VARCHAR(4)", "DOUBLE", "key column"),
        ("VARCHAR(4)", "VARCHAR(65534)", "out of range"),
        ("`t`", "`_t`", "Incorrect table name"),
        ("note", "rank", "reserved"),
        ("note", "SEQ", "Duplicate"),
        ("HASH(k)", "HASH(n)", "not key column"),
        ("'seq')", "'note')", "sequence type"),
        ("'seq')", "'seq', 'replication_num' = '4')", "available backends"),
        ("'seq')", "'seq', 'colour' = 'red')", "Unknown properties"),
    ] {
        let message = Doris::start().sql(&TABLE.replace(good, bad)).unwrap_err();
        assert!(message.contains(reason), "{bad}: {message}");
    }
}

#[test]
fn describes_a_table_so_that_it_can_be_made_again() {
    let doris = start();
    let types: Vec<_> =
        doris.sql("DESC t").unwrap().iter().flat_map(|row| row[1].clone()).collect();
    assert_eq!(types, ["varchar(4)", "bigint", "tinyint", "datetime(6)", "text"]);
    let shown = doris.sql("SHOW CREATE TABLE t").unwrap();
    doris.sql("DROP TABLE t").unwrap();
    doris.sql(shown[0][1].as_ref().unwrap()).unwrap();
    assert_eq!(doris.sql("SHOW CREATE TABLE t").unwrap(), shown);
}

#[test]
fn front_end_fails_with_200_and_cuts_answers_short() {
    let doris = start();
    let reply = front(&doris, LOAD, &[&auth()], ROW);
    assert!(reply.starts_with("HTTP/1.1 200"));
    assert_eq!(parse(&reply)["status"], "FAILED");
    assert_eq!(parse(&front(&doris, LOAD, &["Expect: 100-continue"], ROW))["code"], 401);

    let rows: String = (0..1001).map(|k| format!("{{\"k\":{k},\"seq\":1}}\n")).collect();
    assert_eq!(load(&doris, &[], &rows)["NumberLoadedRows"], 1001);
    let auth = auth();
    let (headers, query) = ([&*auth, "X-Doris-Stream: false"], r#"{"stmt":"SELECT seq FROM t"}"#);
    let reply = parse(&front(&doris, "POST /api/query/internal/web", &headers, query));
    assert_eq!(reply["data"]["data"], json!(vec![[1]; 1000]));
    assert_eq!(parse(&front(&doris, "POST /api/query/internal/none", &headers, query))["code"], 1);

    doris.set_down(true);
    assert_eq!(front(&doris, LOAD, &[&auth], ROW), "");
}

#[test]
fn one_bad_header_or_row_fails_the_whole_load() {
    let doris = start();
    for header in ["label: a.b", "columns: k", "merge_type: MERGE", "Authorization: Basic eDp5"] {
        let headers = [header, &auth(), "format: json", "read_json_by_line: true"];
        let reply = send(&doris.back_end.address().to_string(), LOAD, &headers, ROW);
        assert_eq!(parse(&reply)["Status"], "Fail", "{header}");
    }
    for bad in [r#"{"k":"ééé","seq":1}"#, r#"{"k":"b"}"#, r#"{"k":"b","seq":1,"n":128}"#, "{"] {
        let reply = load(&doris, &["label: same", "strict_mode: true"], &format!("{ROW}\n{bad}"));
        assert_eq!((&reply["Status"], &reply["NumberFilteredRows"]), (&json!("Fail"), &json!(1)));
    }
    assert!(doris.rows("t").is_empty());
}

#[test]
fn defaults_lose_values_and_shift_times() {
    let doris = start();
    let row = r#"{"k":"a","seq":1,"n":128,"seen":"2024-01-01T20:00:00.5Z"}"#;
    load(&doris, &[], row);
    assert_eq!(column(&doris, "n"), ["NULL"]);
    assert_eq!(column(&doris, "seen"), ["2024-01-02 04:00:00.500000"]);
    load(&doris, &["timezone: +00:00"], row);
    assert_eq!(column(&doris, "seen"), ["2024-01-01 20:00:00.500000"]);
}

#[test]
fn decimals_are_rounded_and_bounded() {
    let doris = Doris::start();
    doris.sql(&TABLE.replace("TINYINT", "DECIMAL(4, 2)")).unwrap();
    for (sent, kept) in [("-0.055", "-0.06"), ("12", "12.00"), ("99.995", "NULL")] {
        load(&doris, &[], &json!({"k": "a", "seq": 1, "n": sent}).to_string());
        assert_eq!(column(&doris, "n"), [kept]);
    }
}

#[test]
fn the_sequence_orders_upserts_and_deletes() {
    let doris = start();
    let hidden = "hidden_columns: __DORIS_DELETE_SIGN__";
    load(&doris, &[], ROW);
    load(&doris, &["merge_type: DELETE"], r#"{"k":"a","seq":4}"#);
    assert_eq!(column(&doris, "seq"), ["5"]);
    let delete = r#"{"k":"a","seq":6,"__DORIS_DELETE_SIGN__":1}"#;
    load(&doris, &[hidden, "columns: k,seq"], delete);
    assert_eq!(column(&doris, "seq"), ["6"]);
    load(&doris, &[hidden], delete);
    load(&doris, &[], ROW);
    assert!(doris.rows("t").is_empty());
    doris.compact();
    load(&doris, &[], ROW);
    assert_eq!(column(&doris, "seq"), ["5"]);
    let merge = ["merge_type: MERGE", "delete: gone=1", "columns: k,seq,gone"];
    load(&doris, &merge, r#"{"k":"a","seq":5,"gone":1}"#);
    assert!(doris.rows("t").is_empty());
}

#[test]
fn a_resent_label_tells_what_became_of_the_first_load() {
    let running = |commits| Fault::Running { tries: 2, commits };
    for (fault, replies) in [
        (Fault::DropBeforeCommit, "none Success FINISHED"),
        (Fault::DropAfterCommit, "none FINISHED FINISHED"),
        (Fault::NoStatus, "none Success FINISHED"),
        (Fault::Fail, "Fail Success FINISHED"),
        (Fault::Precommitted, "PRECOMMITTED PRECOMMITTED PRECOMMITTED"),
        (running(true), "RUNNING RUNNING FINISHED"),
        (running(false), "RUNNING RUNNING Success"),
    ] {
        let doris = start();
        doris.fail_load("t", 0, fault);
        let send = || {
            let reply = load(&doris, &["label: one"], ROW);
            let status = reply["ExistingJobStatus"].as_str().or(reply["Status"].as_str());
            status.unwrap_or("none").to_owned()
        };
        assert_eq!([send(), send(), send()].join(" "), replies);
        assert_eq!(doris.rows("t").is_empty(), fault == Fault::Precommitted);
        doris.forget_labels();
        assert_eq!(send(), "Success");
    }
}

#[test]
fn a_publish_timeout_shows_later() {
    let doris = start();
    doris.fail_load("t", 1, Fault::PublishTimeout);
    assert_eq!(load(&doris, &[], ROW)["Status"], "Success");
    assert_eq!(load(&doris, &[], r#"{"k":"a","seq":6}"#)["Status"], "Publish Timeout");
    assert_eq!(doris.rows("t")[0][1].as_deref(), Some("6"));
    let seen: Vec<_> = (0..4).flat_map(|_| column(&doris, "seq")).collect();
    assert_eq!(seen, ["5", "5", "5", "6"]);
    assert!(doris.loads().iter().all(|load| load.committed && load.rows == 1));
}
