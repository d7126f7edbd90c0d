//! A small HTTP server: one request for each connection, and a bounded number of connections.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use super::metrics::Shared;
use crate::report::LivePage;
use crate::system::console;
use crate::system::parallel::lock;

/// One more closes the oldest, so stalled clients cannot keep others out.
const MOST_CONNECTIONS: usize = 32;
const MOST_REQUEST_BYTES: usize = 16 << 10;
const SILENCE_LIMIT: Duration = Duration::from_secs(10);

/// What is served.
struct Content {
    metrics: Shared,
    report: LivePage,
}

struct Response {
    status: &'static str,
    content_type: &'static str,
    body: String,
}

impl Response {
    fn text(status: &'static str, line: &str) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", body: format!("{line}\n") }
    }
}

fn route(path: &str, Content { metrics, report }: &Content) -> Response {
    match path {
        "/" => match report.html() {
            Ok(body) => {
                Response { status: "200 OK", content_type: "text/html; charset=utf-8", body }
            }
            Err(error) => Response::text("503 Service Unavailable", &format!("{error:#}")),
        },
        "/metrics" => Response {
            status: "200 OK",
            content_type: "text/plain; version=0.0.4; charset=utf-8",
            body: lock(metrics).to_text(),
        },
        "/healthz" if lock(metrics).is_failing => {
            Response::text("503 Service Unavailable", "the last pass failed; see the warnings")
        }
        "/healthz" => Response::text("200 OK", "ok"),
        _ => Response::text("404 Not Found", "try /, /metrics or /healthz"),
    }
}

/// Serves until the process ends.
pub(super) fn start(address: SocketAddr, metrics: &Shared, out: &Path) -> Result<()> {
    let unusable = || format!("cannot serve on {address}; give --serve another address or port");
    let listener = TcpListener::bind(address).with_context(unusable)?;
    let address = listener.local_addr()?;
    let content = Arc::new(Content { metrics: metrics.clone(), report: LivePage::of(out) });
    let is_private = address.ip().to_canonical().is_loopback();
    thread::Builder::new()
        .name("serve".into())
        .spawn(move || accept(&listener, is_private, &content))?;
    console::note(format_args!("serving http://{address}/ (the report), /metrics and /healthz"));
    Ok(())
}

fn accept(listener: &TcpListener, is_private: bool, content: &Arc<Content>) {
    let mut open = VecDeque::<Weak<TcpStream>>::new();
    for stream in listener.incoming() {
        let Ok(stream) = stream.map(Arc::new) else {
            // Most likely there are no file descriptors left just now.
            thread::sleep(Duration::from_millis(100));
            continue;
        };
        open.retain(|stream| stream.strong_count() > 0);
        if open.len() >= MOST_CONNECTIONS
            && let Some(oldest) = open.pop_front().and_then(|oldest| oldest.upgrade())
        {
            let _ = oldest.shutdown(Shutdown::Both);
        }
        open.push_back(Arc::downgrade(&stream));
        let content = Arc::clone(content);
        let _ = thread::Builder::new().spawn(move || converse(&stream, is_private, &content));
    }
}

fn converse(mut stream: &TcpStream, is_private: bool, content: &Content) -> io::Result<()> {
    stream.set_read_timeout(Some(SILENCE_LIMIT))?;
    stream.set_write_timeout(Some(SILENCE_LIMIT))?;
    let (mut buffer, mut filled) = (vec![0; MOST_REQUEST_BYTES], 0);
    let (Response { status, content_type, body }, is_head) = loop {
        let read = stream.read(&mut buffer[filled..])?;
        filled += read;
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&buffer[..filled]) {
            Ok(parsed) if parsed.is_complete() => {
                break (answer(&request, is_private, content), request.method == Some("HEAD"));
            }
            Ok(_) if read > 0 => {}
            _ => break (Response::text("400 Bad Request", "send a short HTTP/1 request"), false),
        }
    };
    let (length, body) = (body.len(), if is_head { "" } else { &body });
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {length}\r\n\
         Allow: GET, HEAD\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n\
         Connection: close\r\n\r\n{body}"
    );
    stream.write_all(response.as_bytes())
}

fn answer(request: &httparse::Request<'_, '_>, is_private: bool, content: &Content) -> Response {
    let mut hosts =
        request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case("host"));
    // A web page could otherwise read this through a name of its own that resolves to loopback.
    if is_private && !hosts.all(|host| str::from_utf8(host.value).is_ok_and(is_local)) {
        return Response::text(
            "403 Forbidden",
            "ask for localhost, or give --serve another address",
        );
    }
    if !matches!(request.method, Some("GET" | "HEAD")) {
        return Response::text("405 Method Not Allowed", "use GET");
    }
    route(request.path.and_then(|target| target.split('?').next()).unwrap_or("/"), content)
}

fn is_local(host: &str) -> bool {
    let has_port = |(_, port): &(&str, &str)| port.bytes().all(|byte| byte.is_ascii_digit());
    let name = host.rsplit_once(':').filter(has_port).map_or(host, |(name, _)| name);
    let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
    name.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|ip| ip.to_canonical().is_loopback())
}
