//! What each variable means, and how the end of its value is found.

use crate::format::positional::{Names, Role};

pub(super) const NAMES: &Names = &[
    (Role::CfConnectingIp, &["http_cf_connecting_ip"]),
    (Role::TrueClientIp, &["http_true_client_ip"]),
    (Role::RealIp, &["http_x_real_ip"]),
    (Role::Destination, &["http_sec_fetch_dest"]),
    (Role::Purpose, &["http_sec_purpose"]),
    (Role::ContentType, &["sent_http_content_type", "upstream_http_content_type"]),
    (
        Role::Country,
        &[
            "http_cf_ipcountry",
            "http_cloudfront_viewer_country",
            "geoip_country_code",
            "geoip_city_country_code",
            "geoip2_country_code",
            "geoip2_data_country_code",
            "geoip2_data_country_iso_code",
            "%geoip_country_code",
        ],
    ),
    (
        Role::Client,
        &[
            "remote_addr",
            "%remote_host",
            "http_cf_connecting_ip",
            "http_true_client_ip",
            "http_x_real_ip",
            "the_real_ip",
            "proxy_protocol_addr",
            "realip_remote_addr",
        ],
    ),
    (Role::ForwardedFor, &["http_x_forwarded_for", "proxy_add_x_forwarded_for"]),
    (Role::UserId, &["user_id", "%user_id"]),
    (Role::Login, &["remote_user"]),
    (Role::Cookies, &["http_cookie"]),
    (Role::Request, &["request"]),
    (Role::Method, &["request_method"]),
    (Role::Url, &["request_uri"]),
    (Role::Path, &["uri", "document_uri"]),
    (Role::Query, &["args", "query_string", "%query"]),
    (Role::Status, &["status", "%first_status"]),
    (Role::Size, &["body_bytes_sent", "bytes_sent"]),
    (Role::Referer, &["http_referer", "http_referrer"]),
    (Role::Agent, &["http_user_agent"]),
    (Role::Host, &["host", "http_host", "server_name"]),
    (Role::Seconds, &["request_time"]),
    (Role::Millis, &["%millis_taken"]),
    (Role::Micros, &["%micros_taken"]),
    (Role::Time, &["msec", "time_iso8601", "time_local"]),
    (Role::Year, &["%year", "%short_year"]),
    (Role::Month, &["%month", "%month_name"]),
    (Role::Day, &["%day"]),
    (Role::Hour, &["%hour"]),
    (Role::Minute, &["%minute"]),
    (Role::Second, &["%second"]),
    (Role::Fraction, &["%usec_frac", "%msec_frac"]),
    (Role::Zone, &["%offset", "%zone"]),
];

/// How far a value reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extent {
    /// To the text that follows it in the format.
    Plain,
    /// The same, but over `, ` and ` : `.
    List,
    /// The same, but over the spaces of a request line.
    Request,
    /// The same, but over the colons of an IPv6 address.
    Address,
    Bytes(usize),
    /// To a byte that the next value starts with, or else as far as that could reach.
    Before(u8),
    /// To its delimiter, after which that byte comes this many times more.
    FromEnd(usize),
}

pub(super) fn extent(name: &str) -> Extent {
    match name {
        "time_local" => Extent::Bytes(26),
        "time_iso8601" => Extent::Bytes(25),
        "%usec_frac" => Extent::Bytes(6),
        "%offset" => Extent::Bytes(5),
        "%year" => Extent::Bytes(4),
        "%msec_frac" => Extent::Bytes(3),
        "%short_year" | "%month" | "%day" | "%hour" | "%minute" | "%second" => Extent::Bytes(2),
        "request" => Extent::Request,
        "remote_addr" | "%remote_host" | "server_addr" => Extent::Address,
        _ if name.starts_with("upstream_") || name.ends_with("forwarded_for") => Extent::List,
        _ => Extent::Plain,
    }
}
