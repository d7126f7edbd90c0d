//! Requests that come as typed fields, not as lines.

use crate::fields::Fields;
use crate::scratch::Scratch;
use crate::value::latency::Latency;
use crate::{Event, Line, Reason};

/// A request that is not yet checked, such as a row of a table. Empty text is absent.
///
/// ```
/// use access_log::{Reason, Request};
///
/// let mut request = Request::new(b"ann", 1_700_000_000_000_000, b"https://Example.com/a", 200);
/// let mut scratch = Vec::new();
/// assert_eq!(request.check(&mut scratch).unwrap().host, b"example.com");
/// request.latency_ms = Some(f64::NAN);
/// assert_eq!(request.check(&mut scratch), Err(Reason::BadLatency));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Request<'a> {
    /// Who made it.
    pub user_id: &'a [u8],
    /// When, in microseconds since the epoch.
    pub micros: i64,
    /// What was asked for, with or without a scheme and host.
    pub url: &'a [u8],
    /// The HTTP status.
    pub status: i64,
    /// The `Referer` header; `-` is absent too.
    pub referer: &'a [u8],
    /// The `User-Agent` header.
    pub user_agent: &'a [u8],
    /// The size of the response.
    pub bytes_sent: u64,
    /// Whether the client is a mobile device, if that is known.
    pub is_mobile: Option<bool>,
    /// How long it took, if that is known.
    pub latency_ms: Option<f64>,
}

impl<'a> Request<'a> {
    /// A request with only the fields that every one needs.
    #[inline]
    pub fn new(user_id: &'a [u8], micros: i64, url: &'a [u8], status: i64) -> Self {
        Self { user_id, micros, url, status, ..Self::default() }
    }

    /// The event, or the first reason against it, by the rules that hold for a line.
    ///
    /// `scratch` is room for a normalised host and url; reuse it.
    #[inline]
    pub fn check(self, scratch: &'a mut Vec<u8>) -> Result<Event<'a>, Reason> {
        let fields = Fields {
            user_id: Some(self.user_id),
            micros: Some(self.micros),
            url: Some(self.url),
            referer: if self.referer == b"-" { b"" } else { self.referer },
            user_agent: self.user_agent,
            status: Some(self.status.try_into().unwrap_or(0)),
            bytes_sent: self.bytes_sent,
            is_mobile: self.is_mobile,
            latency: self.latency_ms.map_or(Latency::Absent, Latency::from_millis),
            ..Fields::default()
        };
        match fields.judge(&mut Scratch::with_room(scratch, self.url.len())) {
            // A typed latency is no stamp that was taken for one.
            Line::Event(event) => match fields.latency {
                Latency::Micros(micros) => Ok(Event { latency_us: Some(micros), ..event }),
                _ => Ok(event),
            },
            Line::Rejected(reason) => Err(reason),
            Line::Skipped => Err(Reason::Malformed),
        }
    }
}
