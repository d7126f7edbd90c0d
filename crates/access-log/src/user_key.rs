//! Which of a line's fields are its user and its client.

use std::num::NonZeroUsize;

use crate::config::Settings;
use crate::fields::Fields;
use crate::format::names::{self, Role};
use crate::url::{client_address, is_address};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum UserKey {
    #[default]
    Auto,
    Client,
    ClientAndAgent,
    /// A lower-cased name.
    Field(String),
}

/// Which address of `X-Forwarded-For` is the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hop {
    /// The first, which a client can make up.
    First,
    /// The nth from the right, which the outermost of n proxies wrote.
    FromRight(NonZeroUsize),
}

impl Settings {
    /// The lower-cased name of the field that identifies users, if one is chosen.
    pub(crate) fn wanted_field(&self) -> Option<&str> {
        match &self.user_key {
            UserKey::Field(name) => Some(name),
            _ => None,
        }
    }

    /// Whether [`Settings::identify`] changes nothing.
    pub(crate) fn is_plain(&self) -> bool {
        self.forwarded.is_none() && self.user_key == UserKey::Auto
    }

    /// Whether the user depends on more than the client and the agent of an NCSA line.
    pub(crate) fn needs_rare_fields(&self) -> bool {
        self.forwarded.is_some() || matches!(self.user_key, UserKey::Field(_))
    }

    /// Settles the client and the user.
    pub(crate) fn identify(&self, fields: &mut Fields<'_>) {
        if let Some(client) = self.forwarded.and_then(|hop| hop.pick(fields.forwarded_for)) {
            fields.client_ip = client;
        }
        match &self.user_key {
            UserKey::Auto => {}
            UserKey::Client if !fields.client_ip.is_empty() => {
                fields.user_id = Some(fields.client_ip)
            }
            UserKey::Client | UserKey::ClientAndAgent => {
                fields.user_id = fields.user_id.map(|_| &[][..])
            }
            UserKey::Field(_) if fields.user_id.is_some_and(|id| !id.is_empty()) => {}
            UserKey::Field(name) => {
                fields.user_id = Some(match names::event_field(name) {
                    Some(Role::Client) => fields.client_ip,
                    Some(Role::Agent) => fields.user_agent,
                    Some(Role::Host) => fields.host,
                    Some(Role::Referer) => fields.referer,
                    Some(Role::Method) => fields.method,
                    Some(Role::Url) => fields.url.unwrap_or_default(),
                    _ => b"",
                });
            }
        }
    }
}

impl Hop {
    fn pick(self, list: &[u8]) -> Option<&[u8]> {
        // IIS writes the space after a comma as a plus.
        let mut hops = list.split(|byte| b", +".contains(byte)).filter(|hop| !hop.is_empty());
        let hop = match self {
            Self::First => hops.next()?,
            Self::FromRight(nth) => hops.nth_back(nth.get() - 1)?,
        };
        is_address(hop).then(|| client_address(hop))
    }
}

/// Whether a field's name is the wanted one, which may be written with `-` or `:` for `_`.
pub(crate) fn is_named(name: &[u8], wanted: &str) -> bool {
    let plain =
        |byte: u8| if matches!(byte, b'-' | b':') { b'_' } else { byte.to_ascii_lowercase() };
    name.len() == wanted.len()
        && name.iter().zip(wanted.bytes()).all(|(&a, b)| plain(a) == plain(b))
}

/// Whether the wanted field is the name that a client logged in with.
pub(crate) fn is_login(wanted: &str) -> bool {
    matches!(wanted, "user" | "remote_user")
}

/// The cookie that `cookie_NAME` or `cookie:NAME` asks for.
pub(crate) fn cookie_name(wanted: &str) -> Option<&str> {
    wanted.strip_prefix("cookie")?.strip_prefix(['_', ':'])
}
