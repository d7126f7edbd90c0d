//! Why a connection or a statement failed, and the next step.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use rustls::AlertDescription::{HandshakeFailure, InsufficientSecurity, ProtocolVersion};
use tokio_postgres::error::SqlState;

const CHECK_SERVER: &str = "check that the server is running and can be reached, and try again";

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{0}; {CHECK_SERVER}")]
    Network(#[from] io::Error),
    #[error("the server closed the connection; {CHECK_SERVER}")]
    Closed,
    #[error("the server was silent for {0:?}; {CHECK_SERVER}")]
    Silent(Duration),
    #[error(
        "the server was silent for {limit:?}, waiting for a lock held by its process {blockers}; \
         end that transaction, and try again"
    )]
    Locked { limit: Duration, blockers: String },
    #[error("the answer is not that of a working PostgreSQL server; check the host and the port")]
    NotPostgres,
    #[error("the server takes no writes; connect to the primary")]
    ReadOnly,
    #[error("the server does not offer TLS; turn ssl on there, or lower sslmode")]
    NoTls,
    #[error("{0}")]
    TlsFiles(String),
    #[error("the TLS handshake failed: {0}; check the host's name, sslmode and sslrootcert")]
    Handshake(io::Error),
    #[error(
        "the TLS handshake failed: {0}. The server needs an algorithm that this client lacks, as \
         it does with a P-521 or Ed448 key, or with TLS before 1.2; give it a certificate with an \
         RSA, P-256, P-384 or Ed25519 key, or set sslmode=disable to send everything in clear"
    )]
    NoCommonAlgorithm(io::Error),
    #[error(
        "the server did not take up TLS at once: {0}; sslnegotiation=direct needs PostgreSQL 17 \
         with ssl on, so remove it"
    )]
    NoDirectTls(io::Error),
    #[error(
        "the server offers no TLS and asks for the password in clear text, so it was not sent; \
         turn on ssl or scram-sha-256 there, or set sslmode=disable to send it anyway"
    )]
    ClearPassword,
    #[error(
        "the server asks for a password{}; give one in the URL, in PGPASSWORD or in ~/.pgpass",
        .0.as_ref().map(|problem| format!(", and {problem}")).unwrap_or_default()
    )]
    NoPassword(Option<String>),
    #[error("{}; {}", cause(.0), next_step(.0))]
    Client(#[from] tokio_postgres::Error),
}

impl Failure {
    pub(super) fn of_login(error: tokio_postgres::Error, file_problem: Option<String>) -> Self {
        match error.source() {
            Some(cause) if cause.to_string() == "password missing" => {
                Self::NoPassword(file_problem)
            }
            _ => Self::Client(error),
        }
    }

    pub(super) fn code(&self) -> Option<&SqlState> {
        match self {
            Self::Client(error) => error.code(),
            _ => None,
        }
    }

    pub(super) fn of_handshake(error: io::Error, direct: bool) -> Self {
        match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(
                rustls::Error::AlertReceived(
                    HandshakeFailure | InsufficientSecurity | ProtocolVersion,
                )
                | rustls::Error::PeerIncompatible(_),
            ) => Self::NoCommonAlgorithm(error),
            None | Some(rustls::Error::InvalidMessage(_)) if direct => Self::NoDirectTls(error),
            _ => Self::Handshake(error),
        }
    }
}

fn cause(error: &tokio_postgres::Error) -> String {
    let Some(server) = error.as_db_error() else {
        return error.source().map_or_else(|| error.to_string(), |why| format!("{error}: {why}"));
    };
    let detail = server.detail().map(|detail| format!(": {}", detail.trim_end_matches('.')));
    format!(
        "{}{} (SQLSTATE {})",
        server.message(),
        detail.unwrap_or_default(),
        server.code().code()
    )
}

fn next_step(error: &tokio_postgres::Error) -> &'static str {
    let Some(code) = error.code().map(SqlState::code) else {
        let lost = error.is_closed() || error.source().is_some_and(|why| why.is::<io::Error>());
        return if lost { CHECK_SERVER } else { "check the URL's parameters and the server's log" };
    };
    match (code, code.get(..2).unwrap_or_default()) {
        ("28P01", _) => "check the user and the password",
        (_, "28") => {
            "check the user, sslcert and the server's pg_hba.conf, where a hostnossl line needs \
             sslmode=disable"
        }
        ("3D000", _) => "create the database, or name another",
        ("3F000", _) => "create the schema, or name another",
        ("42501", _) => "grant the user that right, or connect as another",
        ("25006", _) => "connect to a server and a database that take writes",
        ("53100", _) => "free some space on the server, and try again",
        ("53300", _) => "close other connections, and try again",
        ("55P03", _) | (_, "40") => "try again once the other transaction has ended",
        ("57014", _) => "find out what cancelled the statement, and try again",
        ("2BP01", _) => "drop what depends on the table, and try again",
        (_, "23") => "check the constraints on the table",
        (_, "08" | "57") => CHECK_SERVER,
        _ => "see the server's log, and try again",
    }
}

/// A server's message may quote a row, and must not drive the terminal that shows it.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}
