//! The names that each server gives its fields, in JSON, logfmt or a table's header.
//!
//! A name means the same in every line. A dialect adds the rules that only its own lines follow.

use super::names::Rank::{self, Better, Lesser, Own, Usual, Vague};
use crate::fields::NoStatus;
use crate::role::Hint::{ContentType, Country};
use crate::role::Role::{self, *};
use crate::value::latency::Unit::{Micros, Millis, Nanos, Seconds};

/// One server's way to write a line.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    /// As a format of JSON.
    pub(super) name: &'static str,
    /// The names that give it away. These and those below are normalised, with spaces between them.
    pub(super) marks: &'static str,
    pub(super) names: &'static [(Role, Rank, &'static str)],
    /// What a [`Role::Duration`] is here.
    pub(super) duration: Role,
    /// What a key called `host` is.
    pub(super) host: Role,
    pub(super) no_status: NoStatus,
    /// Whether it leaves out a key whose value is 0.
    pub(super) omits_zeros: bool,
    /// Whether it percent-encodes whole values.
    pub(super) is_encoded: bool,
    /// Whether it adds its peer to the `X-Forwarded-For` that it logs.
    pub(super) appends_peer: bool,
}

const ANY: Dialect = Dialect {
    name: "JSON",
    marks: "",
    names: &[
        (UserId, Own, "user_id"),
        (UserId, Usual, "userid"),
        (Time, Own, "timestamp"),
        (Time, Lesser, "ts datetime date_time time_stamp"),
        (Time, Vague, "time"),
        (Date, Vague, "date"),
        (Url, Own, "url"),
        (Url, Better, "request_url request.url req.url"),
        (Url, Lesser, "uri path request_path"),
        (Query, Vague, "args query_string request_query"),
        (Referer, Own, "referer"),
        (Referer, Usual, "referrer"),
        (Agent, Own, "user_agent"),
        (Agent, Usual, "useragent"),
        (Agent, Vague, "ua agent"),
        (Status, Own, "status"),
        (Status, Usual, "status_code statuscode http_status response_status response_code"),
        (Status, Usual, "response.status res.statuscode"),
        (Bytes, Better, "bytes_sent"),
        (Bytes, Usual, "body_bytes response_size"),
        (Bytes, Vague, "size bytes"),
        (Mobile, Own, "is_mobile"),
        (Latency(Millis), Own, "latency_ms latency_(ms)"),
        (Latency(Millis), Better, "duration_ms request_time_ms response_time_ms"),
        (Latency(Micros), Better, "latency_us duration_us"),
        (Duration, Lesser, "duration"),
        (Elapsed, Vague, "response_time resp_time latency elapsed"),
        (Method, Own, "method"),
        (Method, Usual, "request_method http_method req.method"),
        (Client, Own, "client_ip"),
        (Client, Usual, "remote_addr remote_ip clientip"),
        (Client, Lesser, "req.remoteaddress"),
        (Client, Vague, "ip ip_address client"),
        (HostOrClient, Better, "host"),
        (Host, Vague, "vhost server_name"),
        (Forwarded, Usual, "forwarded_for x_forwarded_for x_forward_for xff"),
        (Cookies, Vague, "cookie"),
        (
            Hint(ContentType),
            Lesser,
            "response_content_type res.headers.content_type response.headers.content_type",
        ),
        (Hint(Country), Vague, "country country_code"),
        // Docker and Fluent Bit; journald, Vector and CloudWatch; Loki; Google Cloud.
        (Log, Vague, "log message @message line textpayload"),
    ],
    duration: Elapsed,
    host: Host,
    no_status: NoStatus::Rejected,
    omits_zeros: false,
    is_encoded: false,
    appends_peer: false,
};

/// Of several whose marks a line has, the last counts.
pub(super) const DIALECTS: &[Dialect] = &[
    ANY,
    Dialect {
        name: "nginx JSON",
        marks: "request request_uri",
        names: &[
            (Time, Better, "msec"),
            (Time, Usual, "time_iso8601 time_local"),
            (Url, Better, "request_uri"),
            (Request, Usual, "request"),
            // Its `bytes_sent` counts the headers too, and its `content_type` is the request's.
            (Bytes, Own, "body_bytes_sent"),
            (Latency(Seconds), Usual, "request_time"),
            (Hint(ContentType), Lesser, "sent_http_content_type upstream_http_content_type"),
            (
                Hint(Country),
                Vague,
                "geoip_country_code geoip_city_country_code geoip2_country_code",
            ),
            (Hint(Country), Vague, "geoip2_data_country_code geoip2_data_country_iso_code"),
        ],
        ..ANY
    },
    Dialect {
        name: "Fluent Bit JSON",
        marks: "code",
        names: &[(Status, Vague, "code"), (Client, Vague, "remote")],
        host: HostOrClient,
        ..ANY
    },
    Dialect {
        name: "Logstash JSON",
        marks: "verb",
        names: &[(Method, Lesser, "verb"), (Status, Vague, "response")],
        // That is the machine that shipped the line.
        host: Unused,
        ..ANY
    },
    Dialect {
        name: "ECS JSON",
        marks: "url.original url.full url.path",
        names: &[
            (UserId, Usual, "user.id"),
            (Time, Usual, "@timestamp"),
            (Url, Better, "url.original url.full"),
            (Url, Lesser, "url.path"),
            (Query, Vague, "url.query"),
            (Referer, Usual, "http.request.referrer"),
            (Agent, Usual, "user_agent.original"),
            (Status, Better, "http.response.status_code"),
            (Bytes, Own, "http.response.body.bytes"),
            (Bytes, Usual, "http.response.bytes"),
            (Latency(Nanos), Usual, "event.duration"),
            (Method, Usual, "http.request.method"),
            (Client, Better, "client.ip"),
            (Client, Usual, "source.ip client.address"),
            (Client, Lesser, "source.address"),
            (Host, Own, "url.domain"),
            (Host, Vague, "destination.domain"),
            (Forwarded, Lesser, "network.forwarded_ip"),
            (
                Hint(ContentType),
                Lesser,
                "http.response.headers.content_type http.response.mime_type",
            ),
        ],
        ..ANY
    },
    Dialect {
        name: "Caddy JSON",
        marks: "request.uri",
        names: &[
            (Url, Better, "request.uri"),
            (Method, Usual, "request.method"),
            (Client, Better, "request.client_ip"),
            (Client, Usual, "request.remote_ip"),
            (Client, Lesser, "request.remote_addr"),
            (Host, Own, "request.host"),
            (Logger, Vague, "logger"),
            (Hint(ContentType), Lesser, "resp_headers.content_type"),
        ],
        duration: Duration,
        // No handler wrote a response, so Go sent an empty one.
        no_status: NoStatus::Means(200),
        ..ANY
    },
    Dialect {
        name: "Traefik JSON",
        marks: "requestpath",
        names: &[
            (Time, Better, "startutc"),
            (Time, Usual, "startlocal"),
            (Url, Better, "requestpath"),
            (Status, Better, "downstreamstatus"),
            (Bytes, Own, "downstreamcontentsize"),
            (Method, Usual, "requestmethod"),
            (Client, Better, "clienthost"),
            (Client, Lesser, "clientaddr"),
            (Host, Own, "requesthost"),
            (Hint(ContentType), Lesser, "downstream_content_type"),
        ],
        duration: Latency(Nanos),
        no_status: NoStatus::Unknown,
        ..ANY
    },
    Dialect {
        name: "Envoy JSON",
        marks: "response_flags",
        names: &[
            (Time, Usual, "start_time"),
            (Url, Usual, "x_envoy_origin_path"),
            (Client, Usual, "downstream_remote_address"),
            (Host, Better, "authority :authority"),
        ],
        duration: Latency(Millis),
        no_status: NoStatus::CLIENT_LEFT,
        appends_peer: true,
        ..ANY
    },
    Dialect {
        name: "Cloudflare JSON",
        marks: "edgeresponsestatus",
        names: &[
            (Time, Better, "edgestarttimestamp"),
            (Time, Usual, "edgeendtimestamp"),
            (Url, Better, "clientrequesturi"),
            (Url, Lesser, "clientrequestpath"),
            (Referer, Usual, "clientrequestreferer"),
            (Agent, Usual, "clientrequestuseragent"),
            (Status, Better, "edgeresponsestatus"),
            (Bytes, Own, "edgeresponsebodybytes"),
            (Bytes, Better, "edgeresponsebytes"),
            (Method, Usual, "clientrequestmethod"),
            (Host, Own, "clientrequesthost"),
            (Hint(ContentType), Lesser, "edgeresponsecontenttype"),
            (Hint(Country), Vague, "clientcountry"),
        ],
        no_status: NoStatus::Unknown,
        ..ANY
    },
    Dialect {
        name: "CloudFront JSON",
        marks: "x_edge_location x_edge_request_id x_edge_result_type x_host_header distributionid",
        names: &[
            (Time, Own, "timestamp(ms)"),
            (Url, Lesser, "cs_uri_stem"),
            (Query, Vague, "cs_uri_query"),
            (Referer, Usual, "cs(referer)"),
            (Agent, Usual, "cs(user_agent)"),
            (Status, Better, "sc_status"),
            (Bytes, Better, "sc_bytes"),
            (Duration, Lesser, "time_taken"),
            (Method, Usual, "cs_method"),
            (Client, Better, "c_ip"),
            (Host, Own, "x_host_header"),
            (Cookies, Vague, "cs(cookie)"),
            (Hint(ContentType), Lesser, "sc_content_type"),
            (Hint(Country), Vague, "c_country"),
        ],
        duration: Latency(Seconds),
        no_status: NoStatus::CLIENT_LEFT,
        is_encoded: true,
        ..ANY
    },
    Dialect {
        name: "Google Cloud JSON",
        marks: "httprequest.requesturl",
        names: &[
            (Url, Own, "httprequest.requesturl"),
            (Referer, Own, "httprequest.referer"),
            (Agent, Own, "httprequest.useragent"),
            (Status, Own, "httprequest.status"),
            (Bytes, Own, "httprequest.responsesize"),
            (Elapsed, Own, "httprequest.latency"),
            (Method, Own, "httprequest.requestmethod"),
            (Client, Own, "httprequest.remoteip"),
        ],
        no_status: NoStatus::Unknown,
        omits_zeros: true,
        ..ANY
    },
    Dialect {
        name: "Azure JSON",
        // The first generation of Application Gateway has neither, and counts milliseconds.
        marks: "properties.originalrequesturiwithargs properties.trackingreference",
        names: &[
            (Url, Own, "properties.originalrequesturiwithargs"),
            (Url, Lesser, "properties.requesturi"),
            (Referer, Own, "properties.referer"),
            (Agent, Own, "properties.useragent"),
            (Status, Own, "properties.httpstatus properties.httpstatuscode"),
            (Bytes, Own, "properties.sentbytes properties.responsebytes"),
            (Duration, Lesser, "properties.timetaken"),
            (Method, Own, "properties.httpmethod"),
            (Client, Own, "properties.clientip"),
            (Host, Own, "properties.originalhost properties.hostname"),
        ],
        duration: Latency(Seconds),
        no_status: NoStatus::Unknown,
        ..ANY
    },
    Dialect {
        name: "Vercel JSON",
        marks: "proxy.path",
        names: &[
            (Time, Rank::Inner, "proxy.timestamp"),
            (Url, Own, "proxy.path"),
            (Referer, Own, "proxy.referer"),
            (Agent, Own, "proxy.useragent"),
            (Status, Own, "proxy.statuscode"),
            (Bytes, Own, "proxy.responsebytesize"),
            (Method, Own, "proxy.method"),
            (Client, Own, "proxy.clientip"),
            (Host, Own, "proxy.host"),
        ],
        ..ANY
    },
    Dialect {
        name: "Heroku JSON",
        marks: "dyno",
        names: &[(Forwarded, Usual, "fwd"), (Elapsed, Vague, "service")],
        no_status: NoStatus::Unknown,
        appends_peer: true,
        ..ANY
    },
];

impl Default for &'static Dialect {
    fn default() -> Self {
        &DIALECTS[0]
    }
}

impl Dialect {
    /// Whether a line's fields may need changing once all are read.
    pub(super) fn has_rules(&self) -> bool {
        self.no_status != NoStatus::Rejected
    }
}
