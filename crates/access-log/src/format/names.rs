//! What the keys of JSON lines and the columns of tables mean.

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
    Chosen,
}

/// The server that a name gives away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Any,
    Nginx,
    Caddy,
    Traefik,
    Ecs,
}

/// What a name means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key {
    pub(crate) role: Role,
    pub(crate) rank: Rank,
    pub(crate) dialect: Dialect,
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
        Self { role, rank: Rank::Vague, dialect: Dialect::Any, is_user: false }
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
        b"request" | b"req" | b"res" | b"response" | b"url" | b"user_agent" | b"user" => None,
        b"client" | b"source" | b"event" | b"http" | b"http.request" | b"http.response" => None,
        b"http.response.body" | b"destination" | b"network" => None,
        _ => Some(Role::Object),
    }
}

fn built_in(name: &[u8]) -> Key {
    use Dialect::{Any, Caddy, Ecs, Nginx, Traefik};
    use Rank::{Better, Lesser, Own, Usual, Vague};
    let (role, rank, dialect) = match name {
        b"user_id" => (Role::UserId, Own, Any),
        b"userid" | b"user.id" => (Role::UserId, Usual, Any),

        b"timestamp" => (Role::Time, Own, Any),
        b"msec" | b"startutc" => (Role::Time, Better, Any),
        b"@timestamp" | b"time_iso8601" | b"time_local" | b"startlocal" => (Role::Time, Usual, Any),
        b"ts" | b"datetime" | b"date_time" | b"time_stamp" => (Role::Time, Lesser, Any),
        b"time" => (Role::Time, Vague, Any),
        b"date" => (Role::Date, Vague, Any),

        b"url" => (Role::Url, Own, Any),
        b"request_uri" => (Role::Url, Better, Nginx),
        b"request.uri" => (Role::Url, Better, Caddy),
        b"requestpath" => (Role::Url, Better, Traefik),
        b"url.original" | b"url.full" => (Role::Url, Better, Ecs),
        b"request_url" | b"request.url" | b"req.url" => (Role::Url, Better, Any),
        b"request" => (Role::Request, Usual, Nginx),
        b"url.path" => (Role::Url, Lesser, Ecs),
        b"uri" | b"path" | b"request_path" => (Role::Url, Lesser, Any),
        b"args" | b"query_string" | b"request_query" | b"url.query" => (Role::Query, Vague, Any),

        b"referer" => (Role::Referer, Own, Any),
        b"referrer" | b"http.request.referrer" => (Role::Referer, Usual, Any),
        b"user_agent" => (Role::Agent, Own, Any),
        b"useragent" | b"user_agent.original" => (Role::Agent, Usual, Any),
        b"ua" | b"agent" => (Role::Agent, Vague, Any),

        b"status" => (Role::Status, Own, Any),
        b"downstreamstatus" | b"http.response.status_code" => (Role::Status, Better, Any),
        b"status_code" | b"statuscode" | b"http_status" | b"response_status" | b"response_code"
        | b"response.status" | b"res.statuscode" => (Role::Status, Usual, Any),

        // nginx's own `bytes_sent` counts the headers too.
        b"body_bytes_sent" | b"downstreamcontentsize" | b"http.response.body.bytes" => {
            (Role::Bytes, Own, Any)
        }
        b"bytes_sent" => (Role::Bytes, Better, Any),
        b"body_bytes" | b"response_size" | b"http.response.bytes" => (Role::Bytes, Usual, Any),
        b"size" | b"bytes" => (Role::Bytes, Vague, Any),
        b"is_mobile" => (Role::Mobile, Own, Any),

        b"latency_ms" | b"latency_(ms)" => (Role::Latency(Unit::Millis), Own, Any),
        b"duration_ms" | b"request_time_ms" | b"response_time_ms" => {
            (Role::Latency(Unit::Millis), Better, Any)
        }
        b"request_time" => (Role::Latency(Unit::Seconds), Usual, Any),
        b"event.duration" => (Role::Latency(Unit::Nanos), Usual, Any),
        b"response_time" | b"resp_time" => (Role::Latency(Unit::Seconds), Vague, Any),
        b"duration" => (Role::Duration, Lesser, Any),

        b"method" => (Role::Method, Own, Any),
        b"request_method"
        | b"request.method"
        | b"requestmethod"
        | b"http.request.method"
        | b"http_method"
        | b"req.method" => (Role::Method, Usual, Any),

        b"client_ip" => (Role::Client, Own, Any),
        b"request.client_ip" | b"clienthost" | b"client.ip" => (Role::Client, Better, Any),
        b"remote_addr" | b"remote_ip" | b"clientip" | b"request.remote_ip" | b"source.ip"
        | b"client.address" => (Role::Client, Usual, Any),
        b"request.remote_addr" | b"clientaddr" | b"source.address" | b"req.remoteaddress" => {
            (Role::Client, Lesser, Any)
        }
        b"ip" | b"ip_address" | b"client" => (Role::Client, Vague, Any),

        b"request.host" | b"requesthost" | b"url.domain" => (Role::Host, Own, Any),
        b"host" => (Role::Host, Better, Any),
        b"vhost" | b"server_name" | b"destination.domain" => (Role::Host, Vague, Any),

        b"forwarded_for" | b"x_forwarded_for" | b"x_forward_for" | b"xff" => {
            (Role::Forwarded, Usual, Any)
        }
        b"network.forwarded_ip" => (Role::Forwarded, Lesser, Any),
        b"cookie" => (Role::Cookies, Vague, Any),
        b"log" => (Role::Log, Vague, Any),
        b"logger" => (Role::Logger, Vague, Any),

        // nginx's `content_type` is the request's.
        b"sent_http_content_type"
        | b"upstream_http_content_type"
        | b"downstream_content_type"
        | b"response_content_type"
        | b"sc_content_type"
        | b"resp_headers.content_type"
        | b"res.headers.content_type"
        | b"response.headers.content_type"
        | b"http.response.headers.content_type"
        | b"http.response.mime_type" => (Role::Hint(Hint::ContentType), Lesser, Any),
        b"country"
        | b"country_code"
        | b"c_country"
        | b"geoip_country_code"
        | b"geoip_city_country_code"
        | b"geoip2_country_code"
        | b"geoip2_data_country_code"
        | b"geoip2_data_country_iso_code" => (Role::Hint(Hint::Country), Vague, Any),
        _ => match (header_name(name), header_role(name)) {
            (Some(header), _) => (header_role(header), Lesser, Any),
            (None, hint @ Role::Hint(_)) => (hint, Lesser, Any),
            (None, _) => (Role::Unused, Lesser, Any),
        },
    };
    Key { role, rank, dialect, is_user: false }
}
