//! One request to Doris, through its redirects, to a JSON answer.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use ureq::http::header::{AUTHORIZATION, LOCATION};
use ureq::http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport,
};
use ureq::{Agent, Body, Error};

use super::DorisSink;
use super::address::Peer;
use super::failure::{Attempt, Failure, Kind};

/// A front end may send a load to the leading one, and that one to a back end.
const MAX_REDIRECTS: usize = 3;
const CONNECT_LIMIT: Duration = Duration::from_secs(5);
/// After this the body is sent unasked, for proxies that ignore `Expect`.
const CONTINUE_LIMIT: Duration = Duration::from_secs(5);
/// Stands for "never" without overflowing a deadline.
const LONGEST_SILENCE: Duration = Duration::from_secs(365 * 86_400);

pub(super) fn agent(sink: &DorisSink) -> Agent {
    let silence = sink.silence_limit.clamp(Duration::from_millis(1), LONGEST_SILENCE);
    let mut config = Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        // After an early answer, a server may still expect the body on that connection.
        .max_idle_connections(0)
        .timeout_resolve(Some(silence))
        .timeout_connect(Some(CONNECT_LIMIT.min(silence)))
        .timeout_await_100(Some(CONTINUE_LIMIT))
        .timeout_per_read(Some(silence))
        .timeout_per_write(Some(silence));
    if sink.address.uses_tls() {
        config = config.tls_config(tls_config());
    }
    let connector = DefaultConnector::new().chain(EarlyAnswerConnector);
    Agent::with_parts(config.build(), connector, DefaultResolver::default())
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build")]
fn tls_config() -> TlsConfig {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
    TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(RootCerts::new_with_certs(&roots))
        .build()
}

pub(super) fn exchange(
    sink: &DorisSink,
    method: &Method,
    path: &str,
    headers: &[(&str, &str)],
    body: &[u8],
) -> Attempt<Value> {
    let unsendable = || Kind::Permanent.because("the request is not valid HTTP", "check the URL");
    let login = HeaderValue::try_from(format!("Basic {}", sink.address.login.token()));
    let mut login = login.map_err(|_| unsendable())?;
    login.set_sensitive(true);
    let (mut peer, url) = sink.address.route(path);
    let mut uri: Uri = url.parse().map_err(|_| unsendable())?;
    for _ in 0..=MAX_REDIRECTS {
        let request = Request::builder().method(method).uri(&uri).header(AUTHORIZATION, &login);
        let request = headers.iter().fold(request, |all, (name, value)| all.header(*name, *value));
        let request = request.body(body).map_err(|_| unsendable())?;
        let lost = |error| unreachable(sink, peer, &uri, error);
        let mut response = sink.agent().run(request).map_err(lost)?;
        if !response.status().is_redirection() {
            return answer(response.status(), &response.body_mut().read_to_vec().map_err(lost)?);
        }
        uri = redirect_target(&response, uri.scheme_str() == Some("https"))?;
        peer = Peer::Redirected;
    }
    Err(Kind::Permanent.because("its redirects do not end", "check the proxies in front of Doris"))
}

/// Doris puts the password in `Location`, so that is cut out before anything else sees it.
fn redirect_target(response: &Response<Body>, tls: bool) -> Attempt<Uri> {
    let location = response.headers().get(LOCATION).map(|to| String::from_utf8_lossy(to.as_ref()));
    let location = location.unwrap_or_default();
    let (scheme, rest) = location.split_once("://").unwrap_or_default();
    let place = rest.rsplit('@').next().unwrap_or_default().trim_end_matches('?');
    let (problem, next_step) = match (scheme, format!("{scheme}://{place}").parse()) {
        ("http", Ok(_)) if tls => (
            "it redirects to a node without TLS, as Doris's back ends take loads only in clear",
            "put a proxy with TLS before one and add back_end=https://PROXY to the URL, or add \
             back_end=http://HOST:8040 to send the rows and the password in clear",
        ),
        ("https", Ok(_)) if !tls => {
            ("it redirects to HTTPS", "use that port, usually 8050, with tls=true")
        }
        ("http" | "https", Ok(uri)) => return Ok(uri),
        _ => ("it redirects to no valid address", "check the proxies in front of Doris"),
    };
    Err(Kind::Permanent.because(problem, next_step))
}

fn answer(status: StatusCode, body: &[u8]) -> Attempt<Value> {
    let json = serde_json::from_slice(body).ok().filter(Value::is_object);
    let busy = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
    let kind = if busy { Kind::Transient } else { Kind::Permanent };
    match json {
        Some(json) if status.is_success() => Ok(json),
        Some(json) => Err(Failure::refusal(kind, &format!("HTTP {status}: {}", words(&json)))),
        None if busy || status == StatusCode::UNAUTHORIZED => {
            Err(Failure::refusal(kind, &format!("HTTP {status}")))
        }
        // Without a length, an answer that was cut short looks complete.
        None => Err(Kind::Transient.because(
            format!("the answer (HTTP {status}) is not Doris's JSON"),
            "check that the URL names a front end's HTTP port, usually 8030, or its HTTPS port \
             with tls=true",
        )),
    }
}

/// The explanation in an answer of any of Doris's shapes.
pub(super) fn words(answer: &Value) -> String {
    let parts = ["msg", "data", "Message", "FirstErrorMsg", "ErrorURL"];
    let parts = parts.iter().filter_map(|part| answer[part].as_str().map(str::trim));
    let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
    if parts.is_empty() { "no reason".into() } else { parts.join(": ") }
}

fn unreachable(sink: &DorisSink, peer: Peer, uri: &Uri, error: Error) -> Failure {
    let node = uri.authority().map_or("", |node| node.as_str());
    let (peer, next_step) = match peer {
        Peer::FrontEnd => {
            ("the front end".to_owned(), "check that Doris is up and can be reached, and try again")
        }
        Peer::BackEnd => (
            format!("the back end at {node}"),
            "check that Doris is up and that back_end in the URL is right, and try again",
        ),
        Peer::Redirected => (
            format!("the node at {node} (named by the front end)"),
            "check that it is up. If that address works only inside the cluster, as behind NAT, \
             add one that works here to the URL as back_end=http://HOST:PORT",
        ),
    };
    match error {
        Error::Timeout(ureq::Timeout::Connect) => {
            Kind::Permanent.because(format!("{peer} does not take the connection"), next_step)
        }
        Error::Timeout(_) => Kind::Permanent
            .because(format!("{peer} was silent for {:?}", sink.silence_limit), next_step),
        // This is how rustls's errors arrive.
        Error::Io(error) if error.kind() == std::io::ErrorKind::InvalidData => Kind::Permanent
            .because(
                format!("TLS with {peer} failed: {error}"),
                "check that the port speaks HTTPS (a front end's is usually 8050) with an RSA, \
                 P-256, P-384 or Ed25519 key, and name a private authority in SSL_CERT_FILE",
            ),
        Error::Protocol(error) => Kind::Transient.because(
            format!("{peer} does not answer in HTTP: {error}"),
            "check the port, and that it is asked for with TLS if it speaks HTTPS",
        ),
        Error::Io(error) => Kind::Transient.because(format!("{peer}: {error}"), next_step),
        error => Kind::Transient.because(format!("{peer}: {error}"), next_step),
    }
}

/// Lets a request read the answer of a server that hung up before it had the whole body. A back end
/// judges a load by its headers, and may answer and close while the body is on its way.
#[derive(Debug)]
struct EarlyAnswerConnector;

impl<T: Transport> Connector<T> for EarlyAnswerConnector {
    type Out = EarlyAnswerTransport<T>;

    fn connect(&self, _: &ConnectionDetails, inner: Option<T>) -> Result<Option<Self::Out>, Error> {
        Ok(inner.map(|inner| EarlyAnswerTransport { inner, hung_up: false, head_offered: false }))
    }
}

/// Discards output once the peer has hung up. If it left no answer, the next read fails.
#[derive(Debug)]
struct EarlyAnswerTransport<T> {
    inner: T,
    hung_up: bool,
    head_offered: bool,
}

impl<T: Transport> Transport for EarlyAnswerTransport<T> {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        if self.hung_up {
            return Ok(());
        }
        use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset};
        let sent = self.inner.transmit_output(amount, timeout);
        self.hung_up = matches!(&sent, Err(Error::Io(error))
            if matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset));
        if self.hung_up { Ok(()) } else { sent }
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        // When a whole answer came in place of "100 Continue", ureq reads again before it looks at
        // that. The read would fail if TLS has ended abruptly, and stall if the peer stays.
        let input = self.inner.buffers().input();
        if !self.head_offered && input.windows(4).any(|bytes| bytes == b"\r\n\r\n") {
            self.head_offered = true;
            return Ok(true);
        }
        self.inner.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        !self.hung_up && self.inner.is_open()
    }

    fn is_tls(&self) -> bool {
        self.inner.is_tls()
    }
}
