//! URLs, passwords, and answers that the stand-in never gives.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use super::*;

/// A front end that gives `answer` to loads of the table without reading their bodies, and
/// redirects every other request to the stand-in. Also returns the labels that it was sent.
fn answering(doris: &Doris, answer: String) -> (DorisSink, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = doris.url();
    let real = url.rsplit_once('@').unwrap().1.trim_end_matches("/web").to_owned();
    let sink = sink_at(&url.replace(&real, &listener.local_addr().unwrap().to_string()));
    let (labels, seen) = mpsc::channel();
    let serve = move |mut stream: &TcpStream| {
        let mut reader = BufReader::new(stream);
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let path = head[0].split(' ').nth(1).unwrap();
        if path.ends_with("/t/_stream_load") {
            let label = head.iter().find_map(|line| line.strip_prefix("label: ")).unwrap();
            labels.send(label.to_owned()).unwrap();
            return stream.write_all(answer.as_bytes());
        }
        stream.write_all(redirect(&format!("http://{real}{path}")).as_bytes())?;
        // A proxy may keep the connection open.
        reader.read_to_end(&mut Vec::new()).map(drop)
    };
    std::thread::spawn(move || {
        listener.incoming().for_each(|stream| drop(serve(&stream.unwrap())))
    });
    (sink, seen)
}

pub(super) fn ok(body: Value) -> String {
    let body = body.to_string();
    format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

pub(super) fn redirect(location: &str) -> String {
    format!("HTTP/1.1 307 Temporary Redirect\r\nLocation: {location}\r\nContent-Length: 0\r\n\r\n")
}

#[test]
fn every_shape_of_refusal_is_told_without_the_password() {
    let doris = Doris::start();
    let secret = doris.password();
    let empty = |status| format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n");
    let echo = format!("no node\u{1b} for {secret} at http://u:s3cret%2DPa55word@be/");
    for (answer, words, attempts) in [
        (ok(json!({"status": "FAILED", "msg": echo})), "no node  for *** at http://be/", 5),
        (ok(json!({"code": 401, "msg": "Unauthorized", "data": secret})), "DORIS_PASSWORD", 1),
        (ok(json!({"Status": "Fail", "Message": "[NOT_AUTHORIZED]no"})), "its privileges", 1),
        (ok(json!({"Status": "Novel", "Message": "what"})), "Novel: what", 1),
        (ok(json!("text")), "is not Doris's JSON", 5),
        (empty("503 Busy"), "HTTP 503", 5),
        (empty("401 Unauthorized"), "DORIS_PASSWORD", 1),
        (redirect(&format!("http://u:{secret}@no such/")), "redirects to no valid address", 1),
        (redirect(&format!("https://u:{secret}@127.0.0.1:1/")), "tls=true", 1),
    ] {
        let (sink, labels) = answering(&doris, answer);
        let error = deliver_to(&sink, &window(0, 1, &rows([0], "a"), &[])).unwrap_err();
        assert_says(&error, words);
        assert!(!format!("{error} {error:?} {sink:?}").contains("Pa55word"), "{error}");
        assert_eq!(labels.try_iter().count(), attempts, "{error}");
    }
}

#[test]
fn a_success_with_other_counts_fails_and_gives_up_its_label() {
    let mut rig = Rig::<StandIn>::empty();
    let answer = json!({"Status": "Success", "NumberTotalRows": 2, "NumberLoadedRows": 1});
    let (miscounting, labels) = answering(rig.destination.doris(), ok(answer));
    rig.deliver(&window(0, 1, &rows([0], "a"), &[])).unwrap();
    rig.destination.sink = miscounting;
    let second = window(1, 2, &rows(1..3, "a"), &[]);
    for _ in 0..2 {
        let resumed = rig.delivery.resume(&rig.destination.sink, &second, rig.destination.held());
        assert_says(&block_on(resumed).unwrap_err(), "of 2 rows sent, Doris read 2, loaded 1");
    }
    assert_ne!(labels.recv().unwrap(), labels.recv().unwrap());
}

#[test]
fn an_answer_in_mid_body_is_heard() {
    let doris = Doris::start();
    let refusal = ok(json!({"Status": "Fail", "Message": "body exceeds the size limit"}));
    let (sink, _labels) = answering(&doris, format!("HTTP/1.1 100 Continue\r\n\r\n{refusal}"));
    let error = deliver_to(&sink, &window(0, 1, &rows([0], &"x".repeat(8 << 20)), &[]));
    assert_says(&error.unwrap_err(), "body exceeds the size limit");
}

#[test]
fn a_wrong_password_is_explained_and_not_shown() {
    let doris = Doris::start();
    let sink = sink_at(&doris.url().replace(doris.password(), "hunter2"));
    let error = block_on(sink.probe(&table())).unwrap_err();
    assert_says(&error, "Access denied");
    assert_says(&error, "DORIS_PASSWORD");
    assert!(!format!("{error} {error:?} {sink:?}").contains("hunter2"));
}

#[test]
fn an_account_that_may_run_no_statements_is_told_why() {
    let doris = Doris::start();
    let refusal = || block_on(sink_at(&doris.url()).probe(&table())).unwrap_err();
    doris.deny_local_login();
    assert_says(&refusal(), "create the user for that host too");
    doris.demand_admin();
    assert_says(&refusal(), "grant the user ADMIN_PRIV");
}

#[test]
fn behind_nat_loads_go_to_the_back_end_that_the_url_names() {
    let (doris, unreachable) = (Doris::start(), Doris::start());
    unreachable.set_down(true);
    let inner = unreachable.url().rsplit_once('@').unwrap().1.replace("/web", "");
    let outer = doris.advertise(inner.parse().unwrap());
    let load = window(0, 1, &rows(0..3, "a"), &[]);
    let error = deliver_to(&sink_at(&doris.url()), &load).unwrap_err();
    assert_says(&error, &inner);
    assert_says(&error, "back_end=http://HOST:PORT");
    deliver_to(&sink_at(&format!("{}?back_end=http://{outer}", doris.url())), &load).unwrap();
    assert_eq!(doris.rows("t").len(), 3);
}

#[test]
fn a_password_may_be_percent_encoded() {
    let doris = Doris::start();
    let sink = sink_at(&doris.url().replace('-', "%2D"));
    assert_eq!(block_on(sink.probe(&table())).unwrap(), Held::Nothing);
}

#[test]
fn the_destination_names_only_the_place() {
    for (url, destination) in [
        ("doris://FE/web/", "doris://fe:8030/web"),
        ("doris://u:a@b/c?d@fe:1/web?tls=true&replicas=2", "doris://fe:1/web"),
        ("doris://u@[::1]/web?table_prefix=x_", "doris://[::1]:8030/web?table_prefix=x_"),
    ] {
        assert_eq!(sink_at(url).destination(), destination);
    }
}

#[test]
fn a_malformed_url_is_explained_and_not_quoted() {
    for (url, words) in [
        ("mysql://u:hunter2@fe/web", "does not start with doris://"),
        ("doris://u:hunter2/web", "host or port"),
        ("doris://u:hunter2@/web", "host or port"),
        ("doris://u:hunter2@fe:99999/web", "host or port"),
        ("doris://u:hunter2@fe", "needs a database name"),
        ("doris://u:hunter2%ff@fe/web", "not UTF-8"),
        ("doris://fe/web?password=hunter2", "an option other than"),
        ("doris://fe/web?tls=hunter2", "true or false"),
        ("doris://fe/web?back_end=hunter2:8040", "back_end must be"),
        ("doris://fe/web?replicas=0", "from 1"),
        ("doris://fe/web?table_prefix=hunter2'", "table_prefix must be"),
    ] {
        let error = DorisSink::from_url(url).unwrap_err();
        assert_says(&error, words);
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }
}
