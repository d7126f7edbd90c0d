//! Reads a `doris://` URL. No error quotes any of it, as any part may be a misplaced password.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use ureq::http::uri::{Authority, Uri};

const DEFAULT_PORT: u16 = 8030;
const MAX_NAME_BYTES: usize = 64;
pub(super) const NAME_RULE: &str = "up to 64 ASCII letters, digits, _ or -, starting with a letter";

#[derive(Clone, Debug)]
pub(super) struct Address {
    /// `host:port`.
    pub(super) front_end: String,
    pub(super) database: String,
    pub(super) table_prefix: String,
    pub(super) replicas: Option<u16>,
    pub(super) tls: bool,
    pub(super) login: Login,
}

#[derive(Clone)]
pub(super) struct Login {
    user: String,
    password: String,
}

impl Address {
    pub(super) fn parse(url: &str, default_password: Option<String>) -> Result<Self, String> {
        let rest = url.strip_prefix("doris://").ok_or("it does not start with doris://")?;
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        // A password may hold any character, so only what follows it is a well-formed URI.
        let uri = format!("doris://{rest}").parse::<Uri>().ok().filter(|_| !rest.contains('#'));
        let uri = uri.ok_or("its host or port is not valid, or it has a character to escape")?;
        let mut address = Self {
            front_end: uri
                .authority()
                .and_then(with_port)
                .ok_or("its host or port is not valid")?,
            database: decoded(uri.path().trim_matches('/'))?,
            table_prefix: String::new(),
            replicas: None,
            tls: false,
            login: Login::parse(login, default_password)?,
        };
        if !is_name(&address.database) {
            return Err(format!("it needs a database name of {NAME_RULE}"));
        }
        for (option, value) in form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
            address.set(&option, value.into_owned())?;
        }
        Ok(address)
    }

    fn set(&mut self, option: &str, value: String) -> Result<(), String> {
        match option {
            "table_prefix" if value.is_empty() || is_name(&value) => self.table_prefix = value,
            "table_prefix" => return Err(format!("table_prefix must be {NAME_RULE}")),
            "replicas" => {
                let count = value.parse().ok().filter(|&count| count > 0);
                self.replicas = Some(count.ok_or("replicas must be a number from 1")?);
            }
            "tls" => self.tls = value.parse().map_err(|_| "tls must be true or false")?,
            _ => return Err("it has an option other than table_prefix, replicas and tls".into()),
        }
        Ok(())
    }

    /// Says where the tables are, and nothing of how they are reached.
    pub(super) fn destination(&self) -> String {
        let place = format!("doris://{}/{}", self.front_end, self.database);
        match self.table_prefix.as_str() {
            "" => place,
            prefix => format!("{place}?table_prefix={prefix}"),
        }
    }

    pub(super) fn url_of(&self, path: &str) -> String {
        format!("{}://{}{path}", if self.tls { "https" } else { "http" }, self.front_end)
    }
}

impl Login {
    fn parse(login: &str, default_password: Option<String>) -> Result<Self, String> {
        let (user, password) = match login.split_once(':') {
            Some((user, password)) => (user, decoded(password)?),
            None => (login, default_password.unwrap_or_default()),
        };
        Ok(Self { user: if user.is_empty() { "root".into() } else { decoded(user)? }, password })
    }

    /// What follows `Basic` in the `Authorization` header.
    pub(super) fn token(&self) -> String {
        STANDARD.encode(format!("{}:{}", self.user, self.password))
    }

    /// A server's `text` without the password, however a URL in it may spell it.
    pub(super) fn hidden_in(&self, text: &str) -> String {
        let mut text = text.replace(&self.token(), "***");
        if !self.password.is_empty() {
            text = text.replace(&self.password, "***");
        }
        let without_login = |word: &str| match (word.split_once("://"), word.rsplit_once('@')) {
            (Some((scheme, rest)), Some((_, place))) if rest.contains('@') => {
                format!("{scheme}://{place}")
            }
            _ => word.to_owned(),
        };
        text.split(' ').map(without_login).collect::<Vec<_>>().join(" ")
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").finish_non_exhaustive()
    }
}

/// Whether Doris takes this as a database's or table's name. Such a name needs no escaping.
pub(super) fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
}

fn with_port(authority: &Authority) -> Option<String> {
    let host = Some(authority.host()).filter(|host| !host.is_empty())?;
    let port = if host == authority.as_str() { DEFAULT_PORT } else { authority.port_u16()? };
    Some(format!("{}:{port}", host.to_ascii_lowercase()))
}

fn decoded(text: &str) -> Result<String, &'static str> {
    let text = percent_decode_str(text).decode_utf8();
    text.map(String::from).map_err(|_| "a %-escape in it is not UTF-8")
}
