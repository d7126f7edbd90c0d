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
    /// `scheme://host:port`, to which loads go in place of the node that the front end would name.
    back_end: Option<String>,
    pub(super) login: Login,
}

/// How the sink came by a node's address.
#[derive(Clone, Copy)]
pub(super) enum Peer {
    FrontEnd,
    /// The URL's `back_end`.
    BackEnd,
    Redirected,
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
                .and_then(|authority| with_port(authority, DEFAULT_PORT))
                .ok_or("its host or port is not valid")?,
            database: decoded(uri.path().trim_matches('/'))?,
            table_prefix: String::new(),
            replicas: None,
            tls: false,
            back_end: None,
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
            "back_end" => {
                let rule = "back_end must be like http://host:8040 or https://host:443";
                self.back_end = Some(origin(&value).ok_or(rule)?);
            }
            _ => {
                return Err(
                    "it has an option other than table_prefix, replicas, tls and back_end".into()
                );
            }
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

    pub(super) fn uses_tls(&self) -> bool {
        self.tls || self.back_end.as_ref().is_some_and(|origin| origin.starts_with("https:"))
    }

    /// Where a request for `path` goes first.
    pub(super) fn route(&self, path: &str) -> (Peer, String) {
        let scheme = if self.tls { "https" } else { "http" };
        match &self.back_end {
            Some(origin) if path.ends_with("/_stream_load") => {
                (Peer::BackEnd, format!("{origin}{path}"))
            }
            _ => (Peer::FrontEnd, format!("{scheme}://{}{path}", self.front_end)),
        }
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

fn origin(url: &str) -> Option<String> {
    let uri = url.parse::<Uri>().ok().filter(|uri| uri.path() == "/" && uri.query().is_none())?;
    let (scheme, default_port) = [("http", 80), ("https", 443)]
        .into_iter()
        .find(|known| Some(known.0) == uri.scheme_str())?;
    Some(format!("{scheme}://{}", with_port(uri.authority()?, default_port)?))
}

fn with_port(authority: &Authority, default_port: u16) -> Option<String> {
    let host = Some(authority.host()).filter(|host| !host.is_empty())?;
    let port = if host == authority.as_str() { default_port } else { authority.port_u16()? };
    Some(format!("{}:{port}", host.to_ascii_lowercase()))
}

fn decoded(text: &str) -> Result<String, &'static str> {
    let text = percent_decode_str(text).decode_utf8();
    text.map(String::from).map_err(|_| "a %-escape in it is not UTF-8")
}
