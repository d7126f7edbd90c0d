//! What the commands that read the tables share: their options, their errors, and the server's start.

use std::env;
use std::net::SocketAddr;

use anyhow::{Error, Result, anyhow};
use rand::distr::{Alphanumeric, SampleString};
use sessionize_engine::Resources;
use sessionize_report::{Exposure, Options, Reader, Server, Writer};

use crate::cli::{AccessArgs, wrong_usage};
use crate::console;

const PASSWORD: &str = "SESSIONIZE_PASSWORD";

pub(crate) fn exposure(shows_addresses: bool) -> Exposure {
    if shows_addresses { Exposure::Addresses } else { Exposure::Masked }
}

pub(crate) fn options(resources: Resources, exposure: Exposure) -> Options {
    let mut options = Options::default();
    (options.threads, options.memory, options.exposure) =
        (resources.threads(), resources.memory(), exposure);
    options
}

/// Exits with status 2 if the question is at fault.
pub(crate) fn with_advice(error: sessionize_report::Error) -> Error {
    use sessionize_report::Error::{BadFile, BadQuestion, Damaged, NoTable, Open};
    let advice = match &error {
        BadQuestion(problem) => wrong_usage(problem),
        NoTable { table: "hits", .. } => "sessionize run --hits starts one",
        NoTable { .. } => "check --out, or start with sessionize run",
        BadFile { .. } => "check --out, or move the file away",
        Damaged { .. } => "restore it from a backup, or run sessionize verify --repair",
        Open { .. } => "check its permissions, and try again",
        _ => return error.into(),
    };
    anyhow!("{:#}; {advice}", Error::new(error))
}

/// Serves until the process ends. `flag` is the one that gave the address.
pub(crate) fn serve(
    address: SocketAddr,
    flag: &str,
    access: &AccessArgs,
    reader: Reader,
    writer: impl Writer,
) -> Result<()> {
    let mut server = Server::at(address);
    server.allowed_hosts.clone_from(&access.allow_host);
    let given = env::var_os(PASSWORD)
        .filter(|it| !it.is_empty())
        .map(|it| it.to_string_lossy().into_owned());
    let is_exposed =
        !server.is_on_loopback() || !access.allow_host.is_empty() || access.show_addresses;
    let made_up =
        (is_exposed && given.is_none()).then(|| Alphanumeric.sample_string(&mut rand::rng(), 20));
    server.password = given.or(made_up.clone());
    let address = server
        .start(reader, writer)
        .map_err(|error| anyhow!("{:#}; give {flag} another address or port", Error::new(error)))?;
    if let Some(password) = made_up {
        console::note(format_args!(
            "the password is {password}, with any user name; set {PASSWORD} to choose one"
        ));
    }
    console::note(format_args!(
        "serving http://{address}/ (the dashboard), /api/v1, /metrics and /healthz"
    ));
    Ok(())
}
