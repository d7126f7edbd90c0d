//! Finds a server, negotiates TLS and logs in.

use std::io;
use std::net::{Shutdown, SocketAddr};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream, lookup_host};
use tokio_postgres::config::{SslMode as Encryption, SslNegotiation};
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect, TlsStream};
use tokio_postgres::{Client, SimpleQueryMessage};

use super::failure::Failure;
use super::password_file;
use super::settings::{Server, Settings};
use super::silence::within;
use super::tls::SslMode;
use super::wire::{Negotiated, Traffic, Wire};

const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

/// One address of a server.
#[derive(Clone)]
pub(super) struct Endpoint {
    server: Server,
    /// `None` for a Unix socket.
    address: Option<SocketAddr>,
}

/// A connection that has logged in. Its client works only while its driver is polled.
pub(super) struct Session {
    pub(super) client: Client,
    pub(super) driver: tokio_postgres::Connection<Wire, Wire>,
    pub(super) traffic: Traffic,
    pub(super) hang_up: HangUp,
}

/// Ends a connection when dropped, even if the runtime that holds its socket is not running.
pub(super) struct HangUp(std::net::TcpStream);

impl HangUp {
    fn new(socket: &impl AsFd) -> io::Result<Self> {
        Ok(Self(socket.as_fd().try_clone_to_owned()?.into()))
    }
}

impl Drop for HangUp {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

impl Session {
    /// The first row of a query's answer, as text, while no task drives the connection.
    pub(super) async fn ask(&mut self, query: &str) -> Result<Option<Vec<String>>, Failure> {
        let messages = tokio::select! {
            biased;
            messages = self.client.simple_query(query) => messages?,
            ended = &mut self.driver => return Err(ended.err().map_or(Failure::Closed, Into::into)),
        };
        Ok(messages.iter().find_map(|message| {
            let SimpleQueryMessage::Row(row) = message else { return None };
            Some((0..row.len()).map(|at| row.get(at).unwrap_or_default().to_owned()).collect())
        }))
    }
}

/// A session on the first server that gives one, with its endpoint.
pub(super) async fn first_available(
    settings: &Settings,
    silence_limit: Duration,
) -> Result<(Session, Endpoint), String> {
    let limit = settings.connect_timeout.map_or(silence_limit, |own| own.min(silence_limit));
    let mut problems = Vec::new();
    for server in &settings.servers {
        let mut note = |failure: Failure| {
            let problem = match settings.servers.len() {
                1 => failure.to_string(),
                _ => format!("{}: {failure}", server.name()),
            };
            problems.push(problem);
        };
        let found = within(limit, endpoints(server)).await;
        for endpoint in found.map_err(&mut note).unwrap_or_default() {
            let attempt = async {
                let mut session = endpoint.log_in(settings).await?;
                if settings.writable_only {
                    check_writable(&mut session).await?;
                }
                Ok(session)
            };
            match within(limit, attempt).await {
                Ok(session) => return Ok((session, endpoint)),
                Err(failure) => note(failure),
            }
        }
    }
    problems.dedup();
    Err(problems.join(". Then: "))
}

async fn endpoints(server: &Server) -> Result<Vec<Endpoint>, Failure> {
    let addresses = match server.address {
        Some(address) => vec![Some(SocketAddr::new(address, server.port))],
        None if server.is_socket() => vec![None],
        None => lookup_host((&*server.host, server.port)).await?.map(Some).collect(),
    };
    Ok(addresses.into_iter().map(|address| Endpoint { server: server.clone(), address }).collect())
}

async fn check_writable(session: &mut Session) -> Result<(), Failure> {
    match session.ask("SHOW transaction_read_only").await?.as_deref() {
        Some([read_only]) if read_only == "on" => Err(Failure::ReadOnly),
        Some([_]) => Ok(()),
        _ => Err(Failure::NotPostgres),
    }
}

impl Endpoint {
    /// Unlike libpq, it never gives up TLS with a server that offers it.
    pub(super) async fn log_in(&self, settings: &Settings) -> Result<Session, Failure> {
        let mode = if self.address.is_some() { settings.tls.mode } else { SslMode::Disable };
        match self.attempt(settings, mode != SslMode::Disable).await {
            Err(Failure::NoTls) if mode == SslMode::Prefer => self.attempt(settings, false).await,
            outcome => outcome,
        }
    }

    async fn attempt(&self, settings: &Settings, tls: bool) -> Result<Session, Failure> {
        let (wire, hang_up) = self.open(settings, tls).await?;
        let traffic = wire.traffic();
        let is_remote = self.address.is_some_and(|to| !to.ip().to_canonical().is_loopback());
        if is_remote && !tls && settings.tls.mode != SslMode::Disable {
            traffic.forbid_clear_password();
        }
        let mut config = settings.startup.clone();
        config.ssl_negotiation(SslNegotiation::Direct);
        config.ssl_mode(if tls { Encryption::Require } else { Encryption::Disable });
        let password = match &settings.password {
            Some(password) => Ok(Some(password.clone())),
            None => password_file::look_up(settings, &self.server),
        };
        if let Ok(Some(password)) = &password {
            config.password(password);
        }
        match config.connect_raw(wire, Negotiated).await {
            Ok((client, driver)) => Ok(Session { client, driver, traffic, hang_up }),
            Err(_) if traffic.withholds_password() => Err(Failure::ClearPassword),
            Err(error) => Err(Failure::of_login(error, password.err())),
        }
    }

    async fn open(&self, settings: &Settings, tls: bool) -> Result<(Wire, HangUp), Failure> {
        let Server { host, port, .. } = &self.server;
        let Some(address) = self.address else {
            let path = Path::new(host).join(format!(".s.PGSQL.{port}"));
            let socket = UnixStream::connect(path).await?;
            let hang_up = HangUp::new(&socket)?;
            return Ok((Wire::new(Box::new(socket), None), hang_up));
        };
        let mut socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let hang_up = HangUp::new(&socket)?;
        if !tls {
            return Ok((Wire::new(Box::new(socket), None), hang_up));
        }

        if !settings.tls.direct {
            socket.write_all(&TLS_REQUEST).await?;
            match socket.read_u8().await? {
                b'S' => {}
                b'N' => return Err(Failure::NoTls),
                _ => return Err(Failure::NotPostgres),
            }
        }
        // Only `verify-full` needs a host that is fit to appear in a certificate.
        let unfit = rustls::pki_types::ServerName::try_from(&**host).is_err();
        let by_address = unfit && settings.tls.mode != SslMode::VerifyFull;
        let name = if by_address { address.ip().to_string() } else { host.clone() };
        let mut connector = settings.tls.connector().map_err(Failure::TlsFiles)?;
        let Ok(handshake) = MakeTlsConnect::<TcpStream>::make_tls_connect(&mut connector, &name);
        let stream = handshake.connect(socket).await;
        let stream = stream.map_err(|error| Failure::of_handshake(error, settings.tls.direct))?;
        let binding = stream.channel_binding();
        Ok((Wire::new(Box::new(stream), Some(binding)), hang_up))
    }
}
