//! One line, read by its template.

use super::paste::Escaping;
use super::{Template, time};
use crate::client::Claim;
use crate::fields::Fields;
use crate::format::Failure;
use crate::format::positional::{Role, Values};
use crate::scratch::Scratch;
use crate::settings::Settings;
use crate::text::{find, host, login, present, size, split_request, whole};
use crate::url::{client_address, is_address};
use crate::user_key::{cookie_name, is_login, is_named};
use crate::value::cookie;
use crate::value::escape::{Escape, unescape};

impl Template {
    pub(crate) fn read<'a>(
        &self,
        line: &'a [u8],
        settings: &Settings,
        scratch: &mut Scratch<'a>,
    ) -> Result<Fields<'a>, Failure> {
        let mut values = Values::new(line);
        let wanted_value = self.split(line, settings.wanted_field(), &mut values)?;
        let micros = time::timestamp(&values, settings)?;
        let status = values.parse(Role::Status, "a status", whole)?;
        let bytes_sent = values.parse(Role::Size, "a size", size)?;
        let latency = time::latency(&values);
        let client = match values.get(Role::Client) {
            [] => values.get(Role::ForwardedFor),
            client => client,
        };
        let client_ip = client_address(client);
        // A user may hold spaces, and would thus swallow the words of a prefix.
        let is_shifted = find(b' ', values.get(Role::Login)).is_some()
            && self.has(Role::Client)
            && !is_address(client);
        if is_shifted || find(b' ', client_ip).is_some() {
            return Err(values.failure(Role::Client, "a client's address"));
        }

        let escaping = if find(b'\\', line).is_some() { self.escaping } else { Escaping::None };
        let mut unescaped = |value| escaping.undo(value, scratch);
        let user_id = match (settings.wanted_field(), wanted_value) {
            (Some(_), Some(value)) => unescaped(present(value)),
            (Some(wanted), None) if is_login(wanted) => unescaped(login(values.get(Role::Login))),
            (Some(wanted), None) => cookie_name(wanted)
                .and_then(|name| cookie(unescaped(values.get(Role::Cookies)), name))
                .unwrap_or_default(),
            (None, _) => unescaped(match values.get(Role::UserId) {
                [] if client_ip.is_empty() => login(values.get(Role::Login)),
                user_id => user_id,
            }),
        };
        let mut text = |role| unescaped(values.get(role));
        let (referer, user_agent) = (text(Role::Referer), text(Role::Agent));
        let (method, url) = match (values.get(Role::Request), values.get(Role::Url)) {
            ([_, ..], _) => split_request(text(Role::Request)),
            (_, [_, ..]) => (values.get(Role::Method), text(Role::Url)),
            _ => (
                values.get(Role::Method),
                self.join(values.get(Role::Path), values.get(Role::Query), scratch),
            ),
        };
        let mut fields = Fields {
            user_id: Some(user_id),
            micros: Some(micros),
            url: Some(url),
            referer,
            user_agent,
            method,
            client_ip,
            forwarded_for: values.get(Role::ForwardedFor),
            host: host(values.get(Role::Host)),
            status: Some(status),
            bytes_sent,
            latency,
            claim: Claim::of_client(client),
            ..Fields::default()
        };
        values.note_hints(&mut fields);
        Ok(fields)
    }

    /// Fills `values`, and returns that of the `wanted` variable if there is one.
    #[inline]
    fn split<'a>(
        &self,
        line: &'a [u8],
        wanted: Option<&str>,
        values: &mut Values<'a>,
    ) -> Result<Option<&'a [u8]>, Failure> {
        let mut wanted_value = None;
        let mut rest = line
            .strip_prefix(&self.start[..])
            .ok_or(Failure::at(0, "the text that the log format starts with"))?;
        for (at, step) in self.steps.iter().enumerate() {
            // Values that are empty at the end of a line were trimmed with their spaces.
            let trimmed = || {
                let is_blank = |step: &super::Step| step.then.trim_ascii().is_empty();
                let len = rest.strip_suffix(step.then.trim_ascii_end())?.len();
                (self.escaping != Escaping::Default && self.steps[at + 1..].iter().all(is_blank))
                    .then_some(len)
            };
            let len = step.value_len(rest, self.escaping).or_else(trimmed);
            let len =
                len.ok_or_else(|| Failure::at(line.len() - rest.len(), step.expectation()))?;
            values.set(step.role, &rest[..len]);
            if wanted.is_some_and(|wanted| is_called(&step.name, wanted)) {
                wanted_value = Some(&rest[..len]);
            }
            rest = &rest[rest.len().min(len + step.then.len())..];
        }
        if !matches!(rest, [] | [b' ' | b'\t', ..]) {
            return Err(Failure::at(
                line.len() - rest.len(),
                "the end of the line, as in the log format",
            ));
        }
        Ok(wanted_value)
    }

    /// `path?query`, unescaped.
    fn join<'a>(&self, path: &'a [u8], query: &[u8], scratch: &mut Scratch<'a>) -> &'a [u8] {
        let query = query.strip_prefix(b"?").unwrap_or(query);
        if query.is_empty() || path.is_empty() {
            return self.escaping.undo(path, scratch);
        }
        let url = scratch.join(path, b'?', query);
        // There is room for two copies, and an absolute url may need the second for its host.
        if path.starts_with(b"/") { self.escaping.undo(url, scratch) } else { url }
    }
}

impl Escaping {
    #[inline]
    fn undo<'a>(self, text: &'a [u8], scratch: &mut Scratch<'a>) -> &'a [u8] {
        match self {
            Self::Default => unescape(text, Escape::ncsa, scratch),
            Self::Json => unescape(text, Escape::json, scratch),
            Self::None => text,
        }
    }
}

/// A variable goes by its name, with or without `$`, and a header by its own name too.
fn is_called(name: &str, wanted: &str) -> bool {
    let (name, wanted) = (name.trim_start_matches('%'), wanted.trim_start_matches('$'));
    let names = [name, name.strip_prefix("http_").unwrap_or(name)];
    name != "remote_user" && names.iter().any(|name| is_named(name.as_bytes(), wanted))
}
