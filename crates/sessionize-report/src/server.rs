//! Serves the dashboard and the JSON routes, behind a password if there is one.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::{iter, thread};

use axum::Router;
use axum::extract::{Path, RawQuery, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use crate::error::{Error, Result};
use crate::page::{self, Liveness};
use crate::query::Question;
use crate::tables::Reader;

/// A program that writes the output while it is served. `()` is none.
pub trait Writer: Send + Sync + 'static {
    /// Whether it keeps the tables up to date.
    fn is_following(&self) -> bool {
        true
    }

    /// The body of `/metrics`, in Prometheus's text format.
    fn metrics(&self) -> String;

    /// Why its last pass failed, if it did. `/healthz` then answers 503.
    fn trouble(&self) -> Option<String> {
        None
    }

    /// Whether its sources hold a file that it cannot read as an access log.
    fn has_unread_files(&self) -> bool {
        false
    }
}

impl Writer for () {
    fn is_following(&self) -> bool {
        false
    }

    fn metrics(&self) -> String {
        "# HELP sessionize_up The dashboard is served.\n# TYPE sessionize_up gauge\nsessionize_up 1\n".into()
    }
}

/// Where and for whom to serve.
#[derive(Clone)]
#[non_exhaustive]
pub struct Server {
    /// The address to listen on.
    pub address: SocketAddr,
    /// What every route but `/healthz` and `/metrics` asks for, by HTTP Basic with any user name.
    pub password: Option<String>,
    /// The names, besides the machine's own, under which a server on loopback answers.
    pub allowed_hosts: Vec<String>,
}

struct Shared {
    server: Server,
    reader: Reader,
    writer: Box<dyn Writer>,
    /// A question takes all of the reader's threads and memory, so the others wait their turn.
    turn: Arc<Semaphore>,
}

impl Server {
    /// A server at `address`, with no password.
    pub fn at(address: SocketAddr) -> Self {
        Self { address, password: None, allowed_hosts: Vec::new() }
    }

    /// Whether only this machine can reach it.
    pub fn is_on_loopback(&self) -> bool {
        self.address.ip().to_canonical().is_loopback()
    }

    /// Serves on a thread of its own until the process ends, and returns the address that it listens on.
    pub fn start(self, reader: Reader, writer: impl Writer) -> Result<SocketAddr> {
        let address = self.address;
        let shared = Arc::new(Shared {
            server: self,
            reader,
            writer: Box::new(writer),
            turn: Semaphore::new(1).into(),
        });
        let routes = Router::new()
            .route("/", get(dashboard))
            .route("/api/v1/{question}", get(question))
            .route("/version", get(version))
            .route("/metrics", get(metrics))
            .route("/healthz", get(health))
            .fallback(|| async {
                (StatusCode::NOT_FOUND, "try /, /api/v1/visits, /metrics or /healthz\n")
            })
            .layer(middleware::from_fn_with_state(Arc::clone(&shared), guard))
            .with_state(shared);
        let start = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let listener = TcpListener::bind(address)?;
            let bound = listener.set_nonblocking(true).and_then(|()| listener.local_addr())?;
            let listener =
                runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
            let serve = move || runtime.block_on(axum::serve(listener, routes).into_future());
            thread::Builder::new().name("serve".into()).spawn(serve).map(|_| bound)
        };
        start().map_err(|source| Error::Serve { address, source })
    }

    /// A web page could otherwise read this through a name of its own that resolves to loopback.
    fn admits(&self, host: &str) -> bool {
        let has_port = |(_, port): &(&str, &str)| port.bytes().all(|byte| byte.is_ascii_digit());
        let name = host.rsplit_once(':').filter(has_port).map_or(host, |(name, _)| name);
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        let mut names = self.allowed_hosts.iter().map(String::as_str).chain(["localhost"]);
        !self.is_on_loopback()
            || address.is_ok_and(|ip| ip.to_canonical().is_loopback())
            || names.any(|allowed| allowed.eq_ignore_ascii_case(name) || allowed == host)
    }

    /// It compares digests, so the time that it takes says nothing of the password.
    fn lets_in(&self, headers: &HeaderMap) -> bool {
        let given = || {
            let (scheme, encoded) =
                headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
            let pair = BASE64_STANDARD
                .decode(encoded.trim())
                .ok()
                .filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
            Some(Sha256::digest(&pair[pair.iter().position(|byte| *byte == b':')? + 1..]))
        };
        self.password.as_ref().is_none_or(|password| given() == Some(Sha256::digest(password)))
    }
}

async fn guard(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let (server, headers) = (&shared.server, request.headers());
    let is_open = matches!(request.uri().path(), "/healthz" | "/metrics");
    let mut hosts = headers.get_all(header::HOST).iter();
    let mut response = if !hosts.all(|host| host.to_str().is_ok_and(|host| server.admits(host))) {
        (StatusCode::FORBIDDEN, "ask for localhost, or have the server allow this host\n")
            .into_response()
    } else if !is_open && !server.lets_in(headers) {
        let challenge =
            [(header::WWW_AUTHENTICATE, r#"Basic realm="sessionize", charset="UTF-8""#)];
        (StatusCode::UNAUTHORIZED, challenge, "give the password, with any user name\n")
            .into_response()
    } else {
        next.run(request).await
    };
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::REFERRER_POLICY, "no-referrer"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Does `work` off the server's thread, when it is its turn.
async fn in_turn(
    shared: Arc<Shared>,
    work: impl FnOnce(&Shared) -> Response + Send + 'static,
) -> Response {
    let turn = Arc::clone(&shared.turn).acquire_owned().await;
    let done = tokio::task::spawn_blocking(move || (work(&shared), turn).0).await;
    done.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

fn parameters(query: Option<String>) -> Vec<(String, String)> {
    form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect()
}

fn status_of(error: &Error) -> StatusCode {
    match error {
        Error::BadQuestion(_) => StatusCode::BAD_REQUEST,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}

fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = iter::successors(Some(error), |error| error.source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}

fn liveness(Shared { reader, writer, .. }: &Shared) -> Liveness {
    Liveness {
        version: reader.version(),
        is_following: writer.is_following(),
        is_failing: writer.trouble().is_some(),
        has_unread_files: writer.has_unread_files(),
    }
}

async fn dashboard(State(shared): State<Arc<Shared>>, RawQuery(query): RawQuery) -> Response {
    in_turn(shared, |shared| {
        let (parameters, liveness) = (parameters(query), liveness(shared));
        match page::dashboard(&shared.reader, &parameters, liveness) {
            Ok(html) => Html(html).into_response(),
            Err(error) => (status_of(&error), Html(page::failure(&with_causes(&error), liveness)))
                .into_response(),
        }
    })
    .await
}

async fn question(
    State(shared): State<Arc<Shared>>,
    Path(subject): Path<String>,
    RawQuery(query): RawQuery,
) -> Response {
    in_turn(shared, move |shared| {
        let all = parameters(query);
        let (formats, words): (Vec<_>, Vec<_>) =
            all.iter().map(|(name, value)| (&**name, &**value)).partition(|it| it.0 == "format");
        let json = [(header::CONTENT_TYPE, "application/json")];
        match Question::parse(&subject, words).and_then(|question| shared.reader.ask(&question)) {
            Ok(answer) if formats.contains(&("format", "csv")) => {
                let file = format!("attachment; filename=\"{subject}.csv\"");
                let headers = [
                    (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
                    (header::CONTENT_DISPOSITION, &file),
                ];
                (headers, answer.to_csv()).into_response()
            }
            Ok(answer) => {
                (json, serde_json::to_string(&answer).unwrap_or_default()).into_response()
            }
            Err(error) => {
                let body = serde_json::json!({ "error": with_causes(&error) });
                (status_of(&error), json, body.to_string()).into_response()
            }
        }
    })
    .await
}

/// What an open page asks, to learn whether it should be drawn again.
async fn version(State(shared): State<Arc<Shared>>) -> Response {
    in_turn(shared, |shared| liveness(shared).to_string().into_response()).await
}

async fn metrics(State(shared): State<Arc<Shared>>) -> Response {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], shared.writer.metrics())
        .into_response()
}

async fn health(State(shared): State<Arc<Shared>>) -> Response {
    match shared.writer.trouble() {
        None => "ok\n".into_response(),
        Some(trouble) => (StatusCode::SERVICE_UNAVAILABLE, trouble + "\n").into_response(),
    }
}
