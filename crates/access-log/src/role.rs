//! What a named value of a line can stand for.

use crate::client::Source;
use crate::value::latency::Unit;

/// What a value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    UserId,
    Time,
    /// A date, and a time of day in another column.
    Date,
    Clock,
    Url,
    Query,
    /// `GET /a HTTP/1.1`.
    Request,
    /// The same, where a better url stands elsewhere.
    MethodOfRequest,
    Referer,
    Agent,
    Status,
    Bytes,
    Mobile,
    Latency(Unit),
    /// A latency whose unit depends on the server.
    Duration,
    /// One that counts only if it names its unit, as `12ms` does.
    Elapsed,
    Method,
    Client,
    Host,
    /// The client if it is an address, as Fluent Bit has it.
    HostOrClient,
    Forwarded,
    Cookies,
    Hint(Hint),
    /// An object of request headers, in any order.
    Headers,
    ResponseHeaders,
    /// A whole line, inside the JSON of Docker or a log shipper.
    Log,
    /// Which of Caddy's logs a line belongs to.
    Logger,
    /// An object that holds nothing of use.
    Object,
    Unused,
}

/// A header that few logs have, and whose value is passed over if it makes no sense.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hint {
    Client(Source),
    Destination,
    Purpose,
    ContentType,
    Country,
}

/// The fields that a configuration can place.
pub(crate) const EVENT_FIELDS: [(&str, Role); 17] = [
    ("user_id", Role::UserId),
    ("timestamp", Role::Time),
    ("url", Role::Url),
    ("referer", Role::Referer),
    ("user_agent", Role::Agent),
    ("status", Role::Status),
    ("bytes_sent", Role::Bytes),
    ("is_mobile", Role::Mobile),
    ("latency_ms", Role::Latency(Unit::Millis)),
    ("latency_s", Role::Latency(Unit::Seconds)),
    ("latency_us", Role::Latency(Unit::Micros)),
    ("latency_ns", Role::Latency(Unit::Nanos)),
    ("method", Role::Method),
    ("client_ip", Role::Client),
    ("host", Role::Host),
    ("forwarded_for", Role::Forwarded),
    ("country", Role::Hint(Hint::Country)),
];

pub(crate) fn event_field(name: &str) -> Option<Role> {
    EVENT_FIELDS.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|&(_, role)| role)
}
