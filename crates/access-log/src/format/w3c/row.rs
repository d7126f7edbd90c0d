//! One row, read by its columns.

use super::Columns;
use crate::client::Claim;
use crate::fields::{Fields, NoStatus};
use crate::format::Failure;
use crate::format::positional::{Role, Values};
use crate::scratch::Scratch;
use crate::settings::Settings;
use crate::text::{find, present, seconds, size, whole, whole_or_none};
use crate::url::client_address;
use crate::user_key::{cookie_name, is_login, is_named};
use crate::value::cookie;
use crate::value::latency::Latency;
use crate::value::percent::{decode, decode_agent, decode_into};

impl Columns {
    pub(crate) fn read<'a>(
        &self,
        line: &'a [u8],
        settings: &Settings,
        scratch: &mut Scratch<'a>,
    ) -> Result<Fields<'a>, Failure> {
        if let Some(expected) = self.missing {
            return Err(Failure::at(0, expected));
        }
        let mut row = Row::new(line);
        let mut values = Values::new(line);
        for &role in &self.roles[..self.used] {
            let too_few = Failure::at(line.len(), "a value for each column of the #Fields line");
            values.set(role, row.next().ok_or(too_few)?);
        }
        let value = |role| values.get(role);

        let date = match (value(Role::Date), self.date) {
            ([], Some(date)) if !self.has(Role::Date) => date,
            _ => values.parse(Role::Date, "a date like 2026-03-02", |date| date.try_into().ok())?,
        };
        let micros =
            values.parse(Role::Time, "a valid date, and a time like 10:00:00", |time| {
                utc(&date, time, settings)
            })?;
        let status = values.parse(
            Role::Status,
            "a status",
            if self.is_cloudfront { whole_or_none } else { whole },
        )?;
        let bytes_sent = values.parse(Role::Size, "a size", size)?;
        let latency = self.latency(value(Role::TimeTaken)).unwrap_or_default();

        let is_encoded = self.is_cloudfront;
        let is_quoted = |role| line[..values.offset(role)].ends_with(b"\"");
        let user_agent = match value(Role::Agent) {
            agent if is_encoded => decode_agent(agent, scratch),
            agent if agent.is_empty() || row.separator == b'\t' || is_quoted(Role::Agent) => agent,
            agent => plus_to_space(agent, scratch),
        };
        let mut text = |role| if is_encoded { decode(value(role), scratch) } else { value(role) };
        let (referer, forwarded_for) = (text(Role::Referer), text(Role::ForwardedFor));
        let url = url(value(Role::Url), value(Role::Query), is_encoded, scratch);
        // IIS writes the spaces of a list as `+` too.
        let forwarded_for = plus_to_space(forwarded_for, scratch);
        let user_id = match settings.wanted_field() {
            None if value(Role::Client).is_empty() => value(Role::Login),
            None => b"",
            Some(wanted) if is_login(wanted) => value(Role::Login),
            Some(wanted) => match cookie_name(wanted) {
                Some(name) => self.cookie(value(Role::Cookies), name, scratch),
                None => self.named(line, wanted),
            },
        };
        let mut fields = Fields {
            user_id: Some(user_id),
            micros: Some(micros),
            url: Some(url),
            referer,
            user_agent,
            method: value(Role::Method),
            client_ip: client_address(value(Role::Client)),
            forwarded_for,
            host: value(Role::Host),
            status: Some(status),
            no_status: if self.is_cloudfront { NoStatus::CLIENT_LEFT } else { NoStatus::Rejected },
            bytes_sent,
            latency,
            claim: Claim::of_client(value(Role::Client)),
            ..Fields::default()
        };
        values.note_hints(&mut fields);
        Ok(fields)
    }

    /// The standard and CloudFront count seconds, with a fraction; IIS counts whole milliseconds.
    fn latency(&self, text: &[u8]) -> Option<Latency> {
        match whole(text) {
            _ if text.is_empty() => Some(Latency::Absent),
            Some(micros) if self.is_oracle => Some(Latency::Micros(micros)),
            Some(millis) if !self.is_cloudfront => {
                Some(Latency::Micros(millis.saturating_mul(1000)))
            }
            _ => seconds(text),
        }
    }

    fn cookie<'a>(&self, header: &'a [u8], name: &str, scratch: &mut Scratch<'a>) -> &'a [u8] {
        let header = if self.is_cloudfront { decode(header, scratch) } else { header };
        cookie(header, name).unwrap_or_default()
    }

    /// The value in the column called `wanted`, or `cs(wanted)`.
    fn named<'a>(&self, line: &'a [u8], wanted: &str) -> &'a [u8] {
        let column = self.names.iter().position(|name| {
            let header = name.strip_prefix("cs(").and_then(|name| name.strip_suffix(')'));
            header.into_iter().chain([name.as_str()]).any(|name| is_named(name.as_bytes(), wanted))
        });
        present(column.and_then(|at| Row::new(line).nth(at)).unwrap_or_default())
    }
}

/// The values of a row, without their quotes. Each is a part of the line, even if empty.
struct Row<'a> {
    rest: &'a [u8],
    separator: u8,
}

impl<'a> Row<'a> {
    fn new(line: &'a [u8]) -> Self {
        let first = &line[..find(b' ', &line[..line.len().min(64)]).unwrap_or(line.len())];
        Self { rest: line, separator: if find(b'\t', first).is_some() { b'\t' } else { b' ' } }
    }

    /// The length of the quoted value that comes next, with its quotes.
    #[cold]
    fn quoted_len(&self) -> Option<usize> {
        let mut end = 1;
        loop {
            end += find(b'"', &self.rest[end..])? + 1;
            match self.rest.get(end) {
                Some(b'"') => end += 1,
                Some(&next) if next != self.separator => return None,
                _ => return Some(end),
            }
        }
    }
}

impl<'a> Iterator for Row<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        while let [b' ', rest @ ..] = self.rest {
            self.rest = rest;
        }
        let quoted = if *self.rest.first()? == b'"' { self.quoted_len() } else { None };
        let len = quoted.or_else(|| find(self.separator, self.rest)).unwrap_or(self.rest.len());
        let value = if quoted.is_some() { &self.rest[1..len - 1] } else { &self.rest[..len] };
        self.rest = self.rest.get(len + 1..).unwrap_or_default();
        Some(value)
    }
}

fn utc(date: &[u8; 10], time: &[u8], settings: &Settings) -> Option<i64> {
    let mut stamp = *b"0000-00-00T00:00:00ZZZZZZZZZZZ";
    stamp[..10].copy_from_slice(date);
    // The standard lets the seconds out.
    if !matches!(time.len(), 5 | 8..=18) {
        return None;
    }
    stamp[11..][..time.len()].copy_from_slice(time);
    settings.locale.time(&stamp[..12 + time.len().max(8)]).ok()
}

fn url<'a>(stem: &'a [u8], query: &[u8], is_encoded: bool, scratch: &mut Scratch<'a>) -> &'a [u8] {
    // A `cs-uri` has its query already.
    if query.is_empty() || stem.is_empty() || find(b'?', stem).is_some() {
        return if is_encoded { decode(stem, scratch) } else { stem };
    }
    let write = |text: &[u8], room: &mut [u8]| {
        if is_encoded {
            return decode_into(text, room);
        }
        room[..text.len()].copy_from_slice(text);
        text.len()
    };
    scratch.keep(|room| {
        let len = write(stem, room);
        room[len] = b'?';
        len + 1 + write(query, &mut room[len + 1..])
    })
}

fn plus_to_space<'a>(text: &'a [u8], scratch: &mut Scratch<'a>) -> &'a [u8] {
    if find(b'+', text).is_none() {
        return text;
    }
    scratch.keep(|room| {
        for (to, &from) in room.iter_mut().zip(text) {
            *to = if from == b'+' { b' ' } else { from };
        }
        text.len()
    })
}
