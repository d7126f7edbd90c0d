//! Named values become fields: the step that JSON lines and tables share.

use super::dialects::Dialect;
use super::names::{Key, Rank};
use crate::client::{Source, last_hop};
use crate::fields::{Fields, country};
use crate::role::{Hint, Role};
use crate::scratch::Scratch;
use crate::settings::Settings;
use crate::text;
use crate::url::{client_address, is_address};
use crate::user_key::cookie_name;
use crate::value::cookie;
use crate::value::decimal::Decimal;
use crate::value::latency::{Latency, caddy, with_units};
use crate::value::percent;

/// A line's fields, and the pieces that are joined at its end.
#[derive(Default)]
pub(crate) struct Record<'a> {
    pub(crate) fields: Fields<'a>,
    query: &'a [u8],
    date: &'a [u8],
    clock: &'a [u8],
    has_status_key: bool,
}

impl<'a> Record<'a> {
    /// Stores the unescaped text of a value (`None` for null), or says what was expected of it.
    #[inline]
    pub(super) fn store(
        &mut self,
        key: Key,
        text: Option<&'a [u8]>,
        settings: &Settings,
    ) -> Result<(), &'static str> {
        let text = text.map(|text| match (trim_spaces(text), key.role, key.rank) {
            // Logstash's patterns keep the quotes of an NCSA line.
            ([b'"', inner @ .., b'"'], Role::Referer, Rank::Usual)
            | ([b'"', inner @ .., b'"'], Role::Agent, Rank::Vague) => inner,
            (text, ..) => text,
        });
        // A server that quotes every value writes one of these where it has none.
        let given = text.filter(|text| !matches!(*text, b"" | b"-") && !text::is_withheld(text));
        let word = given.unwrap_or_default();
        let fields = &mut self.fields;
        if key.is_user && (given.is_some() || fields.user_id.is_none()) {
            fields.user_id = Some(word);
        }
        match key.role {
            Role::UserId => fields.user_id = text.and(Some(word)),
            Role::Url => (fields.url, fields.path_len) = (text, None),
            Role::Request | Role::MethodOfRequest => {
                let (method, url) = split_request(word);
                if fields.method.is_empty() {
                    fields.method = method;
                }
                if key.role == Role::Request {
                    (fields.url, fields.path_len) = (text.and(Some(url)), None);
                }
            }
            Role::Query => self.query = word.strip_prefix(b"?").unwrap_or(word),
            Role::Date => self.date = word,
            Role::Clock => self.clock = word,
            Role::Referer => fields.referer = word,
            Role::Agent => fields.user_agent = word,
            Role::Method => fields.method = word,
            Role::HostOrClient if is_address(word) => fields.client_ip = client_address(word),
            Role::Host | Role::HostOrClient => fields.host = text::host(word),
            Role::Forwarded => fields.forwarded_for = word,
            Role::Client => {
                fields.client_ip = given.map_or(b"", client_address);
                if fields.client_ip.len() < word.len() {
                    fields.claim.offer(Source::List, word);
                }
            }
            Role::Hint(Hint::Country) if key.rank == Rank::Chosen => {
                fields.country = country(word).or(fields.country);
            }
            Role::Hint(hint) => fields.note(hint, word),
            Role::Time => {
                fields.micros = given.map(|text| settings.locale.time(text)).transpose()?
            }
            Role::Status => {
                fields.status =
                    given.map(|text| status(text).ok_or("a whole number")).transpose()?;
                self.has_status_key = true;
            }
            Role::Bytes => fields.bytes_sent = given.and_then(size).unwrap_or(0),
            Role::Mobile => fields.is_mobile = given.and_then(flag),
            Role::Latency(unit) => {
                fields.latency =
                    Latency::parse(word, unit).or_else(|| with_units(word)).unwrap_or_default()
            }
            Role::Duration => fields.latency = caddy(word).unwrap_or_default(),
            Role::Elapsed => fields.latency = with_units(word).unwrap_or_default(),
            Role::Cookies => {
                let name = settings.wanted_field().and_then(cookie_name);
                fields.user_id = name.and_then(|name| cookie(word, name)).or(fields.user_id);
            }
            // These repeat the request and status of a line in the access log.
            Role::Logger
                if word.starts_with(b"http.log.error") || word.starts_with(b"http.handlers.") =>
            {
                return Err("a record of the access log, not of another of Caddy's logs");
            }
            Role::Headers
            | Role::ResponseHeaders
            | Role::Log
            | Role::Logger
            | Role::Object
            | Role::Unused => {}
        }
        Ok(())
    }

    /// Joins a path to its query and a date to its time, finds a client if a user needs one, and applies
    /// the dialect's rules.
    pub(super) fn finish(
        &mut self,
        dialect: &Dialect,
        settings: &Settings,
        scratch: &mut Scratch<'a>,
    ) -> Result<(), &'static str> {
        if let (Some(path @ [_, ..]), [_, ..]) = (self.fields.url, self.query)
            && !path.contains(&b'?')
        {
            self.fields.url = Some(scratch.join(path, b'?', self.query));
            self.fields.path_len = None;
        }
        let fields = &mut self.fields;
        if dialect.has_rules() && (self.has_status_key || dialect.omits_zeros) {
            fields.status.get_or_insert(0);
        }
        fields.no_status = dialect.no_status;
        if dialect.is_encoded {
            (fields.url, fields.path_len) =
                (fields.url.map(|url| percent::decode(url, scratch)), None);
            fields.user_agent = percent::decode_agent(fields.user_agent, scratch);
            fields.referer = percent::decode(fields.referer, scratch);
            fields.forwarded_for = percent::decode(fields.forwarded_for, scratch);
        }
        if dialect.appends_peer && fields.client_ip.is_empty() {
            fields.client_ip = last_hop(fields.forwarded_for);
        }
        // ingress-nginx's sample format has only the list, unless the PROXY protocol is on.
        if self.fields.client_ip.is_empty() && self.fields.user_id.is_none_or(<[u8]>::is_empty) {
            let list = self.fields.forwarded_for;
            self.fields.client_ip = if is_address(list) { client_address(list) } else { b"" };
            self.fields.claim.offer(Source::List, list);
        }
        if !self.clock.is_empty() {
            let joined = settings.locale.time(scratch.join(self.date, b' ', self.clock));
            let is_whole = self.clock.len() > "00:00:00".len() && self.clock.get(2) != Some(&b':');
            let alone =
                |problem| if is_whole { settings.locale.time(self.clock) } else { Err(problem) };
            self.fields.micros = Some(joined.or_else(alone)?);
        }
        Ok(())
    }
}

#[inline]
fn trim_spaces(mut text: &[u8]) -> &[u8] {
    while let [b' ', rest @ ..] | [rest @ .., b' '] = text {
        text = rest;
    }
    text
}

/// The method and url of a request line. Some logs keep only the url under that name.
fn split_request(request: &[u8]) -> (&[u8], &[u8]) {
    if request.starts_with(b"/") { (b"", request) } else { text::split_request(request) }
}

/// A negative status is as far out of range as 0.
fn status(text: &[u8]) -> Option<u64> {
    let number = Decimal::parse(text)?;
    number.whole_magnitude().map(|status| if number.is_negative { 0 } else { status })
}

fn size(text: &[u8]) -> Option<u64> {
    let number = Decimal::parse(text)?;
    number.whole_magnitude().filter(|&size| size == 0 || !number.is_negative)
}

fn flag(text: &[u8]) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|w| text.eq_ignore_ascii_case(w.as_bytes()));
    let is_true = is_among(["true", "1", "t", "yes", "y"]);
    (is_true || is_among(["false", "0", "f", "no", "n"])).then_some(is_true)
}
