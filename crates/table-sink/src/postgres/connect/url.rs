//! Reads a URL as libpq's parameters.
//!
//! In a malformed URL any part may be a piece of the password, so no message quotes one.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use tokio_postgres::config::{Config, Host};

/// Decoded values by parameter name. It holds the password.
pub(super) type Parameters = BTreeMap<&'static str, String>;

/// Each parameter, with the variable that stands in for it if there is one.
pub(super) const SUPPORTED: &[(&str, &str)] = &[
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("fallback_application_name", ""),
    ("gssencmode", "PGGSSENCMODE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("schema", ""),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("table_prefix", ""),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("user", "PGUSER"),
];

/// Ignoring one of these would reach another server, or check less than the user asked for.
pub(super) const UNSUPPORTED: &[(&str, &str)] = &[
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("requiressl", "PGREQUIRESSL"),
    ("service", "PGSERVICE"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslpassword", ""),
];

/// The silence limit does the job of most of these, and text always travels as UTF-8.
const IGNORED: &[&str] = &[
    "client_encoding",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "sslcompression",
    "tcp_user_timeout",
];

const ESCAPE: &str = "in a user name or password, write @ as %40, / as %2F, ? as %3F, & as %26 \
                      and % as %25, or put the password in PGPASSWORD";

pub(super) fn parse(url: &str) -> Result<Parameters, String> {
    let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
    let rest = rest.ok_or("the URL does not start with postgres:// or postgresql://")?;
    let (login, rest) = split_login(rest)?;
    check_escapes(url)?;
    // tokio-postgres knows libpq's lists of hosts and its sockets, but few of its parameters.
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let config: Config = format!("postgres://{login}@{place}").parse().map_err(|_| {
        format!("the port is not a number, or an IPv6 address is not like [::1]:5432; {ESCAPE}")
    })?;
    let mut parameters = parameters_of(&config, place);
    for (index, pair) in query.split('&').filter(|pair| !pair.is_empty()).enumerate() {
        add_parameter(&mut parameters, index + 1, pair)?;
    }
    let swallowed = |(name, value): (&&str, &String)| {
        *name != "password" && value.to_ascii_lowercase().contains("password=")
    };
    if parameters.iter().any(swallowed) {
        return Err("the URL has password= inside another value; \
                    put ? before the first parameter and & between parameters"
            .into());
    }
    Ok(parameters)
}

/// Refuses a URL in which it is unclear where the password ends.
fn split_login(text: &str) -> Result<(&str, &str), String> {
    let is_login = |login: &str| {
        !login.contains('/') && !login.split_once('?').is_some_and(|(_, query)| query.contains('='))
    };
    let (login, rest) =
        text.split_once('@').filter(|(login, _)| is_login(login)).unwrap_or(("", text));
    if let Some((before, _)) = rest.rsplit_once('@')
        && (login.contains(':') || before.contains(':') || !before.contains(['/', '?']))
    {
        return Err(format!("the URL has an @ that may or may not end a password; {ESCAPE}"));
    }
    Ok((login, rest))
}

/// The login, servers and database that `config` has read from a URL with this `place`.
fn parameters_of(config: &Config, place: &str) -> Parameters {
    let hosts = config.get_hosts().iter().map(|host| match host {
        Host::Tcp(name) => name.clone(),
        Host::Unix(directory) => directory.to_string_lossy().into_owned(),
    });
    // tokio-postgres gives a host without a port 5432, where libpq first looks at PGPORT.
    let names_port = place.split('/').next().is_some_and(|servers| servers.ends_with(":5432"));
    let ports = Some(config.get_ports()).filter(|ports| names_port || *ports != [5432]);
    let password = String::from_utf8_lossy(config.get_password().unwrap_or_default());
    let parameters = [
        ("user", config.get_user().unwrap_or_default().to_owned()),
        ("password", password.into_owned()),
        ("host", Vec::from_iter(hosts).join(",")),
        ("port", Vec::from_iter(ports.into_iter().flatten().map(u16::to_string)).join(",")),
        ("dbname", config.get_dbname().unwrap_or_default().to_owned()),
    ];
    parameters.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

fn add_parameter(parameters: &mut Parameters, position: usize, pair: &str) -> Result<(), String> {
    let (name, value) = pair
        .split_once('=')
        .ok_or_else(|| format!("parameter {position} of the URL has no =; {ESCAPE}"))?;
    let [name, value] = [name, value].map(|text| percent_decode_str(text).decode_utf8_lossy());
    let find = |list: &[(&'static str, _)]| list.iter().map(|p| p.0).find(|known| *known == name);
    if let Some(name) = find(SUPPORTED) {
        parameters.insert(name, value.into_owned());
    } else if name == "ssl" && value == "true" {
        parameters.insert("sslmode", "require".into());
    } else if let Some(name) = find(UNSUPPORTED) {
        return Err(format!("the parameter {name} is not supported; remove it from the URL"));
    } else if !IGNORED.contains(&&*name) {
        let known = Vec::from_iter(SUPPORTED.iter().map(|(name, _)| *name)).join(", ");
        return Err(format!("parameter {position} of the URL is unknown; use one of {known}"));
    }
    Ok(())
}

/// Refuses what libpq does: a decoder would keep a stray `%` as it is, and pass a NUL on.
fn check_escapes(url: &str) -> Result<(), String> {
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let is_text = percent_decode_str(url).decode_utf8().is_ok_and(|text| !text.contains('\0'));
    if is_text && url.split('%').skip(1).all(is_escape) {
        return Ok(());
    }
    Err(format!("the URL has a % escape that is not text in UTF-8; {ESCAPE}"))
}
