//! Reaching PostgreSQL: passwords, TLS, poolers, and servers that fall silent.

use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use table_sink::{Delivery, Held, PostgresSink, SinkError, TableSink, Window};
use tempfile::TempDir;
use test_servers::{Postgres, PostgresOptions, psql, sql};

use crate::support::{Committing, at, block_on, changes, rows, table, window};

/// Long enough for a busy machine to log in, short enough to wait for.
const LIMIT: Duration = Duration::from_secs(2);

fn probe(url: &str) -> Result<Held, SinkError> {
    block_on(PostgresSink::from_url(url)?.probe(&table()))
}

fn deliver(url: &str, window: &Window) -> Result<u64, SinkError> {
    let cursors = tempfile::tempdir().unwrap();
    let sink = PostgresSink::from_url(url)?.with_silence_limit(LIMIT);
    let ack = block_on(Delivery::open(cursors.path())?.deliver(&sink, window))?;
    Ok(ack.loaded().rows_loaded)
}

#[track_caller]
fn accepted(url: &str) {
    assert_eq!(probe(url).map_err(|error| error.to_string()), Ok(Held::Nothing), "{url}");
}

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: Result<T, SinkError>, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(error.to_string().contains(cause), "{error}");
    assert!(!format!("{error} {error:?}").contains(Postgres::PASSWORD), "{error:?}");
}

/// Writes a file that only its owner can read, and returns its path.
fn private_file(dir: &TempDir, name: &str, contents: &str) -> String {
    let path = dir.path().join(name);
    fs::write(&path, contents).unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
    path.to_str().unwrap().to_owned()
}

fn subject(common_name: &str, alternative_names: &[&str]) -> CertificateParams {
    let names = Vec::from_iter(alternative_names.iter().map(|name| name.to_string()));
    let mut params = CertificateParams::new(names).unwrap();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = subject(name, &[]);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// A certificate and its key, in PEM.
fn issue(params: CertificateParams, by: &CertifiedIssuer<'_, KeyPair>) -> (String, String) {
    let key = KeyPair::generate().unwrap();
    (params.signed_by(&key, by).unwrap().pem(), key.serialize_pem())
}

fn with_tls((certificate, key): (String, String)) -> PostgresOptions {
    let options = PostgresOptions::default().setting("ssl", "on");
    options.file("server.crt", certificate).file("server.key", key)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_without_tls_checks_the_login() {
    let (mut server, dir) = (Postgres::start(), tempfile::tempdir().unwrap());
    let url = server.url();
    accepted(&url);
    refused(probe(&format!("{url}?sslmode=require")), "does not offer TLS");
    refused(probe(&format!("{url}?password=hunter2x")), "check the user and the password");
    refused(probe(&format!("{url}?dbname=absent")), "create the database");
    let read_only = "options=-c%20default_transaction_read_only%3Don";
    refused(probe(&format!("{url}?{read_only}&target_session_attrs=read-write")), "no writes");

    let from_file = |line| format!("{url}?password=&passfile={}", private_file(&dir, "pass", line));
    accepted(&from_file("127.0.0.1:*:*:postgres:hunter2"));
    refused(probe(&from_file("elsewhere:*:*:postgres:hunter2")), "asks for a password");

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let ports = format!("{},{}", silent.local_addr().unwrap().port(), server.port());
    accepted(&format!("{url}?host=127.0.0.1,127.0.0.1&port={ports}&connect_timeout=2"));

    server.stop();
    refused(probe(&url), "check that the server is running");
    server.start_again();
    accepted(&url);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_unix_socket_ignores_sslmode() {
    let dir = tempfile::tempdir().unwrap();
    fs::set_permissions(dir.path(), Permissions::from_mode(0o777)).unwrap();
    let dir = dir.path().to_str().unwrap();
    let options = PostgresOptions::default().setting("unix_socket_directories", dir);
    let server = Postgres::start_with(options);
    accepted(&format!("{}?host={dir}&sslmode=verify-full", server.url()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_sslmode_means_what_it_does_in_libpq_but_never_gives_up_tls() {
    let (ours, dir) = (authority("ours"), tempfile::tempdir().unwrap());
    let rules = "hostssl postgres all all scram-sha-256\n\
                 hostnossl db0 all all scram-sha-256\n\
                 hostssl db1 all all cert\n";
    let options = with_tls(issue(subject("other.test", &["db.test"]), &ours));
    let options = options.file("ca.crt", ours.pem()).setting("ssl_ca_file", "ca.crt");
    let server = Postgres::start_with(options.file("pg_hba.conf", rules));
    let (tls_only, plain_only) = (server.url(), server.new_database());
    let good = private_file(&dir, "good", &ours.pem());
    let bad = private_file(&dir, "bad", &authority("theirs").pem());
    let absent = format!("{good}.absent");

    for url in [&tls_only, &plain_only] {
        for mode in ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] {
            for roots in [&good, &bad, &absent] {
                for host in ["db.test", "other.test"] {
                    let place = format!("host={host}&hostaddr=127.0.0.1");
                    let url = format!("{url}?{place}&sslmode={mode}&sslrootcert={roots}");
                    // The server offers TLS, and so gets it.
                    let strict = url.replace("=allow", "=require").replace("=prefer", "=require");
                    let libpq = psql(&strict).args(["-c", "SELECT"]).output().unwrap();
                    let outcome = probe(&url);
                    assert_eq!(outcome.is_ok(), libpq.status.success(), "{url}: {outcome:?}");
                }
            }
        }
    }
    refused(probe(&plain_only), "a hostnossl line needs sslmode=disable");
    let named = format!("{tls_only}?host=db.test&hostaddr=127.0.0.1");
    accepted(&format!("{named}&sslmode=verify-full&sslrootcert={good}&channel_binding=require"));
    refused(probe(&format!("{named}&sslrootcert=system")), "UnknownIssuer");
    refused(probe(&format!("{named}&sslmode=verify-ca&sslrootcert={absent}")), "set sslrootcert");

    let by_certificate = format!("{}?sslmode=require", server.new_database());
    let (certificate, key) = issue(subject("postgres", &[]), &ours);
    let (certificate, key) =
        (private_file(&dir, "crt", &certificate), private_file(&dir, "key", &key));
    refused(probe(&by_certificate), "requires a valid client certificate");
    let by_certificate = format!("{by_certificate}&sslcert={certificate}&sslkey={key}");
    accepted(&by_certificate);
    fs::set_permissions(key, Permissions::from_mode(0o644)).unwrap();
    refused(probe(&by_certificate), "others have access");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_self_signed_certificate_with_only_a_common_name_can_be_verified() {
    let (own, dir) = (authority("db.test"), tempfile::tempdir().unwrap());
    let server = Postgres::start_with(with_tls((own.pem(), own.key().serialize_pem())));
    let roots = private_file(&dir, "root", &own.pem());
    let url = format!("{}?sslmode=verify-full&sslrootcert={roots}", server.url());
    accepted(&format!("{url}&host=db.test&hostaddr=127.0.0.1"));
    refused(probe(&url), "not valid for name");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_certificate_that_cannot_be_used_is_no_reason_to_talk_in_clear() {
    // ring cannot make such a key either.
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:secp521r1 -nodes \
                   -subj /CN=db.test -keyout key -out crt";
    let dir = tempfile::tempdir().unwrap();
    Command::new("openssl").args(request.split(' ')).current_dir(&dir).output().unwrap();
    let read = |name| fs::read_to_string(dir.path().join(name)).unwrap();
    let options = with_tls((read("crt"), read("key"))).setting("log_connections", "on");
    let server = Postgres::start_with(options);
    for mode in ["allow", "prefer", "require"] {
        refused(probe(&format!("{}?sslmode={mode}", server.url())), "P-521");
    }
    assert!(!server.log().contains("connection authorized"), "{}", server.log());
    accepted(&format!("{}?sslmode=disable", server.url()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_password_in_clear_text_needs_loopback_or_consent() {
    let rules = "host postgres all all password\nhost db0 all all scram-sha-256\n";
    let server = Postgres::start_with(PostgresOptions::default().file("pg_hba.conf", rules));
    // This reaches the same server, by an address that is not a loopback one.
    let remote = |url: String| url.replace("127.0.0.1", "0.0.0.0");
    accepted(&server.url());
    refused(probe(&remote(server.url())), "asks for the password in clear text");
    // Had a wrong one been sent, the server would say so.
    refused(probe(&format!("{}?password=wrong", remote(server.url()))), "it was not sent");
    accepted(&format!("{}?sslmode=disable", remote(server.url())));
    accepted(&remote(server.new_database()));
    assert!(!server.log().contains("authentication failed"), "{}", server.log());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn direct_tls_works_where_the_server_knows_it() {
    let server = Postgres::start_with(with_tls(issue(subject("db", &[]), &authority("ours"))));
    let url = |way| format!("{}?sslmode=require&sslnegotiation={way}", server.url());
    accepted(&url("postgres"));
    let version = sql(&server.url(), "SHOW server_version_num").remove(0).remove(0).unwrap();
    match version.parse().unwrap() {
        170_000u32.. => accepted(&url("direct")),
        _ => refused(probe(&url("direct")), "needs PostgreSQL 17"),
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_user_without_temporary_tables_is_refused_before_the_first_load() {
    let server = Postgres::start();
    let setup = "CREATE ROLE ann LOGIN PASSWORD 'hunter2'; GRANT CREATE ON SCHEMA public TO ann; \
                 REVOKE TEMP ON DATABASE postgres FROM PUBLIC";
    sql(&server.url(), setup);
    let (url, grant) =
        (format!("{}?user=ann", server.url()), "GRANT TEMP ON DATABASE postgres TO ann");
    let load = window(0, 1, &rows(0..3, "a"), &[]);
    refused(probe(&url), grant);
    refused(deliver(&url, &load), grant);
    sql(&server.url(), grant);
    assert_eq!(deliver(&url, &load).unwrap(), 3);
}

#[test]
fn a_listener_that_never_answers_is_given_up() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    for mode in ["disable", "prefer"] {
        let url = format!("postgres://a:hunter2@{}?sslmode={mode}", listener.local_addr().unwrap());
        let sink = PostgresSink::from_url(&url).unwrap().with_silence_limit(LIMIT / 20);
        refused(block_on(sink.probe(&table())), "silent for 100ms");
    }
}

/// A way to `server` on which each connection stalls once the client has sent `budget` bytes.
fn stalling_url(server: &Postgres, budget: u64) -> String {
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.port());
    let url = format!("{}?port={}", server.url(), listener.local_addr().unwrap().port());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let upstream = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let (mut from, mut to) = (upstream.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
            thread::spawn(move || {
                let mut allowed = client.take(budget);
                let _ = io::copy(&mut allowed, &mut &upstream);
                if allowed.limit() > 0 {
                    let _ = upstream.shutdown(Shutdown::Both);
                }
            });
        }
    });
    url
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_connection_that_stalls_fails_though_the_server_lives() {
    let server = Postgres::start();
    // The first fits the socket's buffers and gets no reply. The second blocks a write.
    for (name, count) in [("small", 30), ("large", 30_000)] {
        sql(&server.url(), &format!("CREATE DATABASE {name}"));
        let url = format!("{}&dbname={name}", stalling_url(&server, 20_000));
        let load = window(0, 1, &rows(0..count, &"x".repeat(1000)), &[]);
        refused(deliver(&url, &load), "silent for 2s");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_long_statement_is_not_silence_and_outlasts_the_servers_timeout() {
    let server = Postgres::start();
    slow_down_once(&server);
    assert_eq!(deliver(&server.url(), &window(0, 1, &rows(0..3, "a"), &[])).unwrap(), 3);
    assert_eq!(sql(&server.url(), "SELECT is_called FROM calls"), [[Some("t".to_owned())]]);
}

/// Makes the first `ALTER TABLE` outlast both the silence limit and the `statement_timeout`.
fn slow_down_once(server: &Postgres) {
    let statements = "CREATE SEQUENCE calls; \
        CREATE FUNCTION slow() RETURNS event_trigger LANGUAGE plpgsql \
        AS $$ BEGIN IF nextval('calls') = 1 THEN PERFORM pg_sleep(5); END IF; END $$; \
        CREATE EVENT TRIGGER slow ON ddl_command_start WHEN TAG IN ('ALTER TABLE') \
        EXECUTE FUNCTION slow(); \
        ALTER DATABASE postgres SET statement_timeout = '2s'";
    sql(&server.url(), statements);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_pooler_may_lend_another_process_for_each_transaction() {
    let server = Postgres::start();
    slow_down_once(&server);
    let pooler = server.pooler();
    let url = pooler.url();
    let each_process = |query: &str| {
        let query = format!("SELECT {query}, pg_sleep(0.5)");
        let ask = || sql(&url, &query).remove(0).remove(0).unwrap();
        thread::scope(|scope| [(); 3].map(|()| scope.spawn(ask)).map(|asked| asked.join().unwrap()))
    };
    let traces = "concat_ws(' ', current_setting('statement_timeout'), \
                  current_setting('lock_timeout'), (SELECT count(*) FROM pg_prepared_statements))";
    assert_eq!(each_process(traces), ["2s 0 0"; 3]);

    let cursors = tempfile::tempdir().unwrap();
    let delivery = Delivery::open(cursors.path()).unwrap();
    let sink = PostgresSink::from_url(&url).unwrap().with_silence_limit(LIMIT);
    for step in 0..5 {
        let load = window(step, step + 1, &rows(0..3000, &step.to_string()), &[]);
        block_on(delivery.deliver(&sink, &load)).unwrap();
        assert_eq!(probe(&url).unwrap(), Held::Snapshot(at(step + 1)));
    }
    assert_eq!(sql(&url, "SELECT count(*) FROM t WHERE note = '4'"), [[Some("3000".to_owned())]]);
    assert_eq!(each_process(traces), ["2s 0 0"; 3]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_slow_source_is_not_silence() {
    let server = Postgres::start();
    let slow = Committing(changes(&rows(0..3, "a"), &[]), || {
        thread::sleep(LIMIT * 2);
        Ok(())
    });
    let load = Window::new(table(), at(0), at(1), Arc::new(slow));
    assert_eq!(deliver(&server.url(), &load).unwrap(), 3);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_wait_for_a_lock_names_its_holder() {
    let server = Postgres::start();
    let load = window(0, 1, &rows(0..3, "a"), &[]);
    deliver(&server.url(), &load).unwrap();
    let mut command = psql(&server.url());
    let mut holder =
        command.arg("-At").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(holder.stdin.as_mut().unwrap(), "BEGIN; LOCK t; SELECT pg_backend_pid();").unwrap();
    let process = BufReader::new(holder.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    refused(deliver(&server.url(), &load), &format!("a lock held by its process {process};"));
    holder.wait().unwrap();
}
