//! What the keys of JSON lines and the columns of tables mean.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};

use super::dialects::DIALECTS;
use crate::client::Source;
use crate::role::{Hint, Role};
use crate::settings::Settings;
use crate::user_key::{self, UserKey};
use crate::value::latency::Unit;

/// A longer name, with those of the objects around it, means nothing.
pub(crate) const MAX_NAME_BYTES: usize = 128;

/// Of several names for one field, the highest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    /// A word that may mean something else, so a value that does not fit is passed over.
    Vague,
    Lesser,
    Usual,
    Better,
    Own,
    /// That of a request within a record about it.
    Inner,
    Chosen,
}

/// What a name means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key {
    pub(crate) role: Role,
    pub(crate) rank: Rank,
    /// The place in [`DIALECTS`] of the server that the name gives away.
    pub(crate) dialect: u8,
    /// Whether the value is the chosen user key, whatever else it is.
    pub(crate) is_user: bool,
}

/// Keeps what is known of a chosen name: `request_time` is in seconds, whoever points at it.
pub(crate) fn refine(role: Role, name: &str) -> Role {
    match (role, built_in(name.as_bytes())) {
        (Role::Url, Key { role: Role::Request, .. }) => Role::Request,
        (Role::Latency(Unit::Millis), Key { role: known @ Role::Latency(_), rank, .. })
            if rank > Rank::Vague =>
        {
            known
        }
        _ => role,
    }
}

/// Names are compared in lower case, with underscores for spaces and hyphens.
#[inline]
pub(crate) fn normalize(byte: u8) -> u8 {
    if matches!(byte, b' ' | b'-') { b'_' } else { byte.to_ascii_lowercase() }
}

pub(crate) fn normalized(name: &str) -> String {
    name.to_ascii_lowercase().replace([' ', '-'], "_")
}

impl Key {
    pub(crate) const fn of(role: Role) -> Self {
        Self { role, rank: Rank::Vague, dialect: 0, is_user: false }
    }

    /// The meaning of a normalised name.
    pub(crate) fn named(name: &[u8], settings: &Settings) -> Self {
        let mut key = built_in(name);
        let mut is_user_id = key.role == Role::UserId;
        if is_user_id && settings.fields.iter().any(|(_, role)| *role == Role::UserId) {
            (key.role, is_user_id) = (Role::Unused, false);
        }
        for (_, role) in settings.fields.iter().filter(|(path, _)| path.as_bytes() == name) {
            match role {
                Role::UserId => (key.is_user, is_user_id) = (true, true),
                _ => (key.role, key.rank) = (*role, Rank::Chosen),
            }
        }
        if let UserKey::Field(wanted) = &settings.user_key
            && !(is_user_id && wanted == "user_id")
        {
            key.is_user = is_wanted(name, wanted);
            if key.role == Role::UserId {
                key.role = Role::Unused;
            }
        }
        key
    }
}

fn is_wanted(name: &[u8], wanted: &str) -> bool {
    let is = |name| user_key::is_named(name, wanted);
    let is_login = matches!(
        name,
        b"user" | b"remote_user" | b"clientusername" | b"user.name" | b"nginx.access.user_name"
    );
    is(name) || header_name(name).is_some_and(is) || is_login && user_key::is_login(wanted)
}

/// The request header that a name stands for.
fn header_name(name: &[u8]) -> Option<&[u8]> {
    ["request.headers.", "http.request.headers.", "req.headers.", "headers.", "http_", "request_"]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix.as_bytes()))
}

/// The role of a request header, however it is spelled.
#[inline]
pub(crate) fn header_role(name: &[u8]) -> Role {
    let is = |known: &[u8]| name.iter().map(|&byte| normalize(byte)).eq(known.iter().copied());
    match name.len() {
        4 if is(b"host") => Role::Host,
        6 if is(b"cookie") => Role::Cookies,
        7 if is(b"referer") => Role::Referer,
        8 if is(b"referrer") => Role::Referer,
        10 if is(b"user_agent") => Role::Agent,
        15 if is(b"x_forwarded_for") => Role::Forwarded,
        9 if is(b"x_real_ip") => Role::Hint(Hint::Client(Source::RealIp)),
        14 if is(b"true_client_ip") => Role::Hint(Hint::Client(Source::TrueClientIp)),
        16 if is(b"cf_connecting_ip") => Role::Hint(Hint::Client(Source::CfConnectingIp)),
        14 if is(b"sec_fetch_dest") => Role::Hint(Hint::Destination),
        11 if is(b"sec_purpose") => Role::Hint(Hint::Purpose),
        12 if is(b"cf_ipcountry") => Role::Hint(Hint::Country),
        25 if is(b"cloudfront_viewer_country") => Role::Hint(Hint::Country),
        _ => Role::Unused,
    }
}

/// The role of a response header.
#[inline]
pub(crate) fn response_header_role(name: &[u8]) -> Role {
    let is_type = name.iter().map(|&byte| normalize(byte)).eq(*b"content_type");
    if is_type { Role::Hint(Hint::ContentType) } else { Role::Unused }
}

/// How to treat an object called `name`: `None` to look at each of its members.
pub(crate) fn object_role(name: &[u8], settings: &Settings) -> Option<Role> {
    let leads_inside = |(path, _): &(String, Role)| path.as_bytes().starts_with(name);
    if settings.wanted_field().is_some() || settings.fields.iter().any(leads_inside) {
        return None;
    }
    match name {
        b"request.headers" | b"http.request.headers" | b"req.headers" | b"headers" => {
            Some(Role::Headers)
        }
        b"resp_headers" | b"res.headers" | b"response.headers" | b"http.response.headers" => {
            Some(Role::ResponseHeaders)
        }
        _ => (!OBJECTS.contains(name)).then_some(Role::Object),
    }
}

static KEYS: LazyLock<HashMap<&[u8], Key>> = LazyLock::new(|| {
    let mut keys = HashMap::default();
    for &(role, rank, names) in DIALECTS.iter().flat_map(|dialect| dialect.names) {
        keys.extend(names.split(' ').map(|name| (name.as_bytes(), Key { rank, ..Key::of(role) })));
    }
    for (number, dialect) in (0..).zip(DIALECTS) {
        for mark in dialect.marks.split_whitespace() {
            keys.entry(mark.as_bytes()).or_insert(Key::of(Role::Unused)).dialect = number;
        }
    }
    keys
});

/// Those that hold a known name.
static OBJECTS: LazyLock<HashSet<&[u8]>> = LazyLock::new(|| {
    KEYS.keys().flat_map(|name| memchr::memchr_iter(b'.', name).map(|dot| &name[..dot])).collect()
});

fn built_in(name: &[u8]) -> Key {
    KEYS.get(name).copied().unwrap_or_else(|| {
        let role = match (header_name(name), header_role(name)) {
            (Some(header), _) => header_role(header),
            (None, hint @ Role::Hint(_)) => hint,
            (None, _) => Role::Unused,
        };
        Key { rank: Rank::Lesser, ..Key::of(role) }
    })
}
