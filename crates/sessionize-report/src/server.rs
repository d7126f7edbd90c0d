//! A small HTTP server for the page of an output that keeps changing.
//!
//! It takes one request for each connection, and a bounded number of connections.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};
use std::{iter, thread};

use sessionize_core::parallel::lock;

use crate::error::{Error, Result};
use crate::figures::TrafficReport;
use crate::page;
use crate::query::{self, FileListing, Options};

/// One more connection closes the oldest, so stalled clients cannot keep others out.
const MOST_CONNECTIONS: usize = 32;
const MOST_REQUEST_BYTES: usize = 16 << 10;
const SILENCE_LIMIT: Duration = Duration::from_secs(10);

/// What is served.
struct Content {
    metrics: Box<dyn Fn() -> String + Send + Sync>,
    health: Box<dyn Fn() -> Result<(), String> + Send + Sync>,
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

fn route(path: &str, Content { metrics, health, report }: &Content) -> Response {
    match path {
        "/" => match report.html() {
            Ok(body) => {
                Response { status: "200 OK", content_type: "text/html; charset=utf-8", body }
            }
            Err(error) => Response::text("503 Service Unavailable", &with_causes(&error)),
        },
        "/metrics" => Response {
            status: "200 OK",
            content_type: "text/plain; version=0.0.4; charset=utf-8",
            body: metrics(),
        },
        "/healthz" => match health() {
            Ok(()) => Response::text("200 OK", "ok"),
            Err(trouble) => Response::text("503 Service Unavailable", &trouble),
        },
        _ => Response::text("404 Not Found", "try /, /metrics or /healthz"),
    }
}

fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = iter::successors(Some(error), |error| error.source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}

/// Serves on a thread of its own until the process ends, and returns the address that it listens on.
///
/// `/` is the page of all rows in `out`, with addresses masked. `/metrics` is what `metrics` returns,
/// which must be in Prometheus's text format. `/healthz` answers 200, or 503 with the error of
/// `health`. On a loopback address, a request for any host but a local one is refused.
pub fn serve(
    address: SocketAddr,
    out: &Path,
    metrics: impl Fn() -> String + Send + Sync + 'static,
    health: impl Fn() -> Result<(), String> + Send + Sync + 'static,
) -> Result<SocketAddr> {
    let cannot_serve = |source| Error::Serve { address, source };
    let listener = TcpListener::bind(address).map_err(cannot_serve)?;
    let bound = listener.local_addr().map_err(cannot_serve)?;
    let content = Arc::new(Content {
        metrics: Box::new(metrics),
        health: Box::new(health),
        report: LivePage::of(out),
    });
    let is_private = bound.ip().to_canonical().is_loopback();
    thread::Builder::new()
        .name("serve".into())
        .spawn(move || accept(&listener, is_private, &content))
        .map_err(cannot_serve)?;
    Ok(bound)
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
        let _ =
            thread::Builder::new().spawn(move || handle_connection(&stream, is_private, &content));
    }
}

fn handle_connection(
    mut stream: &TcpStream,
    is_private: bool,
    content: &Content,
) -> io::Result<()> {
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
        return Response::text("403 Forbidden", "ask for localhost, or serve on another address");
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

const REFRESH_SECONDS: u32 = 30;

/// Builds the page when it is asked for, and keeps it until the tables change.
struct LivePage {
    out: PathBuf,
    /// Locked during a build, so that there is one at a time.
    last: Mutex<Option<BuiltPage>>,
}

struct BuiltPage {
    started: Instant,
    listing: Option<FileListing>,
    html: String,
}

impl LivePage {
    fn of(out: &Path) -> Self {
        Self { out: out.to_owned(), last: Mutex::default() }
    }

    fn html(&self) -> Result<String> {
        let asked = Instant::now();
        let mut last = lock(&self.last);
        let (started, listing) = (Instant::now(), FileListing::of(&self.out).ok());
        // Requests that waited for one build share the next, however fast commits come.
        let is_current = |built: &&BuiltPage| {
            built.started >= asked || listing.is_some() && built.listing == listing
        };
        if let Some(built) = last.as_ref().filter(is_current) {
            return Ok(built.html.clone());
        }
        let report = if listing.is_none() && last.as_ref().is_none_or(|of| of.listing.is_none()) {
            // The first commit is still to come.
            TrafficReport::default()
        } else {
            // One thread leaves the other cores to whoever writes the tables.
            query::read(&self.out, Options { threads: 1, ..Options::default() })?
        };
        let html = page::render(&report, Some(REFRESH_SECONDS));
        Ok(last.insert(BuiltPage { started, listing, html }).html.clone())
    }
}
