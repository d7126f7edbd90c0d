//! Where and how to connect: the URL's parameters, then the environment's, then libpq's defaults.

use std::fmt::Write;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio_postgres::config::{ChannelBinding, Config};

use super::tls::{Roots, SslMode, TlsSettings};
use super::url::{self, Parameters, SUPPORTED, UNSUPPORTED};

/// Looks up an environment variable.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// It holds the password, so it is not `Debug`.
pub(super) struct Settings {
    /// Tried in this order.
    pub(super) servers: Vec<Server>,
    pub(super) user: String,
    pub(super) database: String,
    pub(super) password: Option<String>,
    pub(super) password_file: Option<PathBuf>,
    /// What else the start-up message and the login need.
    pub(super) startup: Config,
    pub(super) connect_timeout: Option<Duration>,
    /// Whether to pass over servers that take no writes.
    pub(super) writable_only: bool,
    pub(super) tls: TlsSettings,
    pub(super) schema: Option<String>,
    pub(super) table_prefix: String,
}

#[derive(Clone)]
pub(super) struct Server {
    /// A name, an address, or the directory of a Unix socket.
    pub(super) host: String,
    /// Where to connect without looking `host` up.
    pub(super) address: Option<IpAddr>,
    pub(super) port: u16,
}

impl Settings {
    pub(super) fn read(url: &str, environment: Environment<'_>) -> Result<Self, String> {
        let variable = |name: &str| environment(name).filter(|value| !value.is_empty());
        let mut given = url::parse(url)?;
        if let Some((_, name)) = UNSUPPORTED.iter().find(|(_, name)| variable(name).is_some()) {
            return Err(format!("{name} is set and is not supported; unset it"));
        }
        for (parameter, name) in SUPPORTED {
            if let Some(value) = variable(name) {
                given.entry(parameter).or_insert(value);
            }
        }
        given.retain(|_, value| !value.is_empty());

        let home = variable("HOME").map(PathBuf::from);
        let user = given.remove("user").or_else(|| whoami::username().ok());
        let user = user.ok_or("no user is named; put one in the URL or in PGUSER")?;
        let database = given.remove("dbname").unwrap_or_else(|| user.clone());
        let writable = [("any", false), ("read-write", true), ("primary", true)];
        choice(&given, "gssencmode", &[("disable", ()), ("prefer", ())])?;
        Ok(Self {
            servers: servers(&given)?,
            startup: startup(&given, &user, &database)?,
            user,
            database,
            password: given.remove("password"),
            password_file: file(&given, "passfile", home.as_deref(), ".pgpass"),
            connect_timeout: connect_timeout(&given)?,
            writable_only: choice(&given, "target_session_attrs", &writable)?.unwrap_or(false),
            tls: tls(&given, home.as_deref())?,
            schema: given.remove("schema"),
            table_prefix: given.remove("table_prefix").unwrap_or_default(),
        })
    }

    /// A URL of what decides where the tables are, the same however that was spelled.
    pub(super) fn name(&self) -> String {
        let servers = Vec::from_iter(self.servers.iter().map(Server::name)).join(",");
        let (user, database) = (escape(&self.user), escape(&self.database));
        let mut name = format!("postgres://{user}@{servers}/{database}");
        let schema = self.schema.as_deref().unwrap_or_default();
        let places = [("schema", schema), ("table_prefix", &self.table_prefix)];
        let set = places.into_iter().filter(|(_, value)| !value.is_empty());
        for (separator, (parameter, value)) in ['?', '&'].into_iter().zip(set) {
            let _ = write!(name, "{separator}{parameter}={}", escape(value));
        }
        name
    }
}

impl Server {
    pub(super) fn is_socket(&self) -> bool {
        self.address.is_none() && self.host.starts_with('/')
    }

    pub(super) fn name(&self) -> String {
        match self.host.parse() {
            Ok(IpAddr::V6(address)) => format!("[{address}]:{}", self.port),
            _ => format!("{}:{}", escape(&self.host), self.port),
        }
    }
}

/// libpq has this compiled in: the first on Linux distributions, the second elsewhere.
pub(super) fn default_socket_directory() -> &'static str {
    const PACKAGED: &str = "/var/run/postgresql";
    if Path::new(PACKAGED).is_dir() { PACKAGED } else { "/tmp" }
}

fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED).to_string()
}

fn servers(given: &Parameters) -> Result<Vec<Server>, String> {
    let list = |name| Vec::from_iter(given.get(name).into_iter().flat_map(|list| list.split(',')));
    let (hosts, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
    let count = hosts.len().max(addresses.len()).max(1);
    let fits = |list: &[&str]| list.is_empty() || list.len() == count;
    if !(fits(&hosts) && fits(&addresses) && (fits(&ports) || ports.len() == 1)) {
        return Err("host, hostaddr and port list different numbers of servers; \
                    give one of each for every server"
            .into());
    }
    let server = |index: usize| {
        let item = |list: &[&str], index: usize| {
            list.get(index).filter(|item| !item.is_empty()).map(|item| item.to_string())
        };
        let port = item(&ports, if ports.len() == 1 { 0 } else { index })
            .map_or(Some(5432), |port| port.trim().parse().ok().filter(|port| *port != 0))
            .ok_or(
                "the port is not a number from 1 to 65535; \
                 write the URL like postgres://user:password@host:5432/database",
            )?;
        let address = item(&addresses, index).map(|address| address.parse()).transpose();
        let address = address.map_err(|_| "hostaddr is not an IP address; give a name as host")?;
        let host = item(&hosts, index).or_else(|| item(&addresses, index));
        let host = host.unwrap_or_else(|| default_socket_directory().to_owned());
        Ok(Server { host, address, port })
    };
    (0..count).map(server).collect()
}

fn startup(given: &Parameters, user: &str, database: &str) -> Result<Config, String> {
    use ChannelBinding::{Disable, Prefer, Require};
    let bindings = [("disable", Disable), ("prefer", Prefer), ("require", Require)];
    let mut config = Config::new();
    config.user(user).dbname(database);
    config.channel_binding(choice(given, "channel_binding", &bindings)?.unwrap_or(Prefer));
    let application = given.get("application_name").or(given.get("fallback_application_name"));
    config.application_name(application.map_or(env!("CARGO_PKG_NAME"), String::as_str));
    if let Some(options) = given.get("options") {
        config.options(options);
    }
    Ok(config)
}

fn connect_timeout(given: &Parameters) -> Result<Option<Duration>, String> {
    let Some(seconds) = given.get("connect_timeout") else { return Ok(None) };
    let seconds: i64 = seconds.trim().parse().map_err(|_| {
        format!("{} is not a whole number; give it in seconds", described("connect_timeout"))
    })?;
    Ok((seconds > 0).then(|| Duration::from_secs(seconds.unsigned_abs())))
}

fn tls(given: &Parameters, home: Option<&Path>) -> Result<TlsSettings, String> {
    let mode = choice(given, "sslmode", &SslMode::NAMED)?;
    let (mode, roots) = if given.get("sslrootcert").is_some_and(|roots| roots == "system") {
        // Anyone can get a certificate from a public authority, so only the name proves anything.
        if mode.is_some_and(|mode| mode != SslMode::VerifyFull) {
            return Err("sslrootcert=system needs sslmode=verify-full; set that".into());
        }
        (SslMode::VerifyFull, Some(Roots::System))
    } else {
        let roots = file(given, "sslrootcert", home, ".postgresql/root.crt");
        (mode.unwrap_or(SslMode::Prefer), roots.map(Roots::File))
    };
    let direct = choice(given, "sslnegotiation", &[("postgres", false), ("direct", true)])?;
    let direct = direct.unwrap_or(false);
    if direct && mode < SslMode::Require {
        return Err("sslnegotiation=direct needs sslmode=require or stricter; set that".into());
    }
    let certificate = file(given, "sslcert", home, ".postgresql/postgresql.crt");
    let key = file(given, "sslkey", home, ".postgresql/postgresql.key");
    Ok(TlsSettings { mode, direct, roots, certificate, key })
}

fn file(given: &Parameters, name: &str, home: Option<&Path>, default: &str) -> Option<PathBuf> {
    given.get(name).map(PathBuf::from).or_else(|| Some(home?.join(default)))
}

fn choice<T: Copy>(given: &Parameters, name: &str, of: &[(&str, T)]) -> Result<Option<T>, String> {
    let Some(value) = given.get(name) else { return Ok(None) };
    let found = of.iter().find(|(word, _)| word == value).map(|(_, meaning)| Some(*meaning));
    found.ok_or_else(|| {
        let words = Vec::from_iter(of.iter().map(|(word, _)| *word)).join(", ");
        format!("{} has an unsupported value; use one of {words}", described(name))
    })
}

fn described(name: &str) -> String {
    match SUPPORTED.iter().find(|(parameter, _)| *parameter == name) {
        Some((_, variable)) => format!("{name} (or {variable})"),
        None => name.to_owned(),
    }
}
