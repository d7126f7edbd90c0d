//! TLS, and the variables that the sink reads or ignores, which takes a process of its own.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::*;

const URL_TO_PROBE: &str = "TABLE_SINK_TEST_PROBE";
const LOAD_FIRST: &str = "TABLE_SINK_TEST_LOAD";

/// What a probe of `url` finds in a process with these variables.
fn probe_with(url: &str, variables: &[(&str, &str)]) -> String {
    let mut test = Command::new(std::env::current_exe().unwrap());
    test.args(["--nocapture", "the_password_may_come_from_the_environment_and_proxies_do_not"]);
    test.env_clear().env(URL_TO_PROBE, url).envs(variables.iter().copied());
    String::from_utf8(test.output().unwrap().stderr).unwrap()
}

#[test]
fn the_password_may_come_from_the_environment_and_proxies_do_not() {
    if let Ok(url) = std::env::var(URL_TO_PROBE) {
        if std::env::var_os(LOAD_FIRST).is_some()
            && let Err(error) = deliver_to(&sink_at(&url), &window(0, 1, &rows(0..3, "a"), &[]))
        {
            return eprint!("{error}");
        }
        return eprint!("{:?}", block_on(sink_at(&url).probe(&table())));
    }
    let (doris, proxy) = (Doris::start(), Doris::start());
    proxy.set_down(true);
    let proxy_url = format!("http://{}", proxy.url().rsplit_once('@').unwrap().1);
    let url = doris.url().replace(&format!(":{}", doris.password()), "");
    let variables = [("DORIS_PASSWORD", doris.password()), ("ALL_PROXY", &proxy_url)];
    assert_eq!(probe_with(&url, &variables), "Ok(Nothing)");
    assert!(probe_with(&url, &[]).contains("Access denied"));
    assert_eq!(probe_with(&doris.url(), &[("DORIS_PASSWORD", "other")]), "Ok(Nothing)");
}

/// Passes on what has arrived, and returns whether the connection goes on.
fn relay(from: &mut impl Read, to: &mut impl Write) -> bool {
    let mut bytes = [0; 4096];
    match from.read(&mut bytes) {
        Ok(count) => count > 0 && to.write_all(&bytes[..count]).and_then(|()| to.flush()).is_ok(),
        Err(error) => error.kind() == ErrorKind::WouldBlock,
    }
}

/// A proxy that puts TLS before `node`. Returns its address and certificate.
fn with_tls(node: String) -> (String, String) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    #[allow(deprecated, reason = "the sink is built with ring alone")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![identity.cert.der().clone()], key.into());
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for socket in listener.incoming() {
            let (mut socket, mut plain) = (socket.unwrap(), TcpStream::connect(&node).unwrap());
            let mut tls = ServerConnection::new(config.clone()).unwrap();
            if tls.complete_io(&mut socket).is_ok() {
                for end in [&socket, &plain] {
                    end.set_read_timeout(Some(Duration::from_millis(1))).unwrap();
                }
                let mut secure = StreamOwned::new(tls, socket);
                while relay(&mut secure, &mut plain) && relay(&mut plain, &mut secure) {}
            }
        }
    });
    (address.to_string(), identity.cert.pem())
}

#[test]
fn tls_checks_the_certificate_and_is_given_up_only_on_request() {
    for scheme in ["http", "https"] {
        let (doris, file) = (Doris::start(), tempfile::NamedTempFile::new().unwrap());
        let plain = doris.url().rsplit_once('@').unwrap().1.replace("/web", "");
        let (front_end, mut roots) = with_tls(plain.clone());
        let mut back_end = doris.advertise(plain.parse().unwrap()).to_string();
        if scheme == "https" {
            let (proxy, certificate) = with_tls(back_end);
            (back_end, roots) = (proxy, roots + &certificate);
        }
        std::fs::write(&file, roots).unwrap();
        let load = [("SSL_CERT_FILE", file.path().to_str().unwrap()), (LOAD_FIRST, "yes")];
        let url = format!("{}?tls=true", doris.url().replace(&plain, &front_end));

        let (untrusted, downgraded) = (probe_with(&url, &[]), probe_with(&url, &load));
        assert!(untrusted.contains("name a private authority in SSL_CERT_FILE"), "{untrusted}");
        assert!(downgraded.contains("back_end=https://PROXY"), "{downgraded}");
        assert_eq!(doris.loads(), []);
        let loaded = probe_with(&format!("{url}&back_end={scheme}://{back_end}"), &load);
        assert!(loaded.starts_with("Ok(Snapshot"), "{loaded}");
        assert_eq!(doris.rows("t").len(), 3);
    }
}

#[test]
fn the_suite_runs_against_the_cluster_that_a_variable_names() {
    let (doris, mut tests) = (Doris::start(), Command::new(std::env::current_exe().unwrap()));
    tests.args(["doris_sink::replays_change_nothing", "doris_sink::a_dropped_table_starts_over"]);
    let output = tests.env("TABLE_SINK_DORIS_URL", doris.url()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    let records = doris.sql("SELECT table_name FROM table_sink_state").unwrap();
    assert_eq!((records.len(), doris.sql("SHOW TABLES").unwrap().len()), (2, 1));
}
