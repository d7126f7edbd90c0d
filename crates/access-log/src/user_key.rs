//! Which of a line's fields are its user and its client.

use std::num::NonZeroUsize;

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
    /// None of them: the client is the peer, even if that is a proxy.
    Peer,
}

impl Hop {
    pub(crate) fn pick(self, list: &[u8]) -> Option<&[u8]> {
        // IIS writes the space after a comma as a plus.
        let mut hops = list.split(|byte| b", +".contains(byte)).filter(|hop| !hop.is_empty());
        let hop = match self {
            Self::First => hops.next()?,
            Self::FromRight(nth) => hops.nth_back(nth.get() - 1)?,
            Self::Peer => return None,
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
