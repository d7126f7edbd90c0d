//! JSON lines: one object a line, with fields under the names that servers give them.

pub(crate) mod fast;
mod syntax;

use std::ops::Range;

use self::fast::Layout;
use self::syntax::{Cursor, MAX_DEPTH, Value};
use super::Failure;
use super::choice::choose;
use super::names::{self, Key, MAX_NAME_BYTES};
use super::record::Record;
use crate::fields::Fields;
use crate::role::Role;
use crate::scratch::Scratch;
use crate::settings::Settings;
use crate::value::escape::{Escape, unescape};

/// What a line's object turns out to be.
#[expect(clippy::large_enum_variant, reason = "a box would allocate for every line")]
pub(super) enum Object<'a> {
    /// With the name of its format.
    Request(Fields<'a>, &'static str),
    /// Another line, whose escaped text starts at `at`. If the object has a url or a status of its own, the
    /// text may be a mere remark.
    Carrier { log: &'a [u8], at: usize, may_be_request: bool },
}

/// The values of a line, at any depth, that are not looked into.
#[derive(Debug, Default)]
struct Leaves {
    keys: Vec<Key>,
    /// Where each stands, and inside how many objects.
    spans: Vec<(Range<usize>, usize)>,
    /// The normalised names that lead to the value at hand, joined by dots.
    path: Vec<u8>,
}

impl Leaves {
    fn collect<'a>(
        &mut self,
        cursor: &mut Cursor<'a>,
        depth: usize,
        settings: &Settings,
        scratch: &mut Scratch<'a>,
    ) -> Result<(), Failure> {
        let parent_len = self.path.len();
        cursor.object(|cursor, name| {
            let name = unescape(name, Escape::json, scratch);
            self.path.truncate(parent_len);
            self.path.extend(name.iter().take(MAX_NAME_BYTES + 1).map(|&b| names::normalize(b)));
            let key = if cursor.is_at(b'{') {
                let may_enter = depth < MAX_DEPTH && self.path.len() < MAX_NAME_BYTES;
                match names::object_role(&self.path, settings) {
                    None if may_enter => {
                        self.path.push(b'.');
                        return self.collect(cursor, depth + 1, settings, scratch);
                    }
                    role => Key::of(role.unwrap_or(Role::Object)),
                }
            } else {
                Key::named(&self.path, settings)
            };
            let start = cursor.at;
            cursor.value(depth)?;
            self.keys.push(key);
            self.spans.push((start..cursor.at, depth));
            Ok(())
        })
    }
}

/// Reads a line, and leaves its layout in `layout`.
pub(super) fn read<'a>(
    line: &'a [u8],
    layout: &mut Layout,
    settings: &Settings,
    scratch: &mut Scratch<'a>,
) -> Result<Object<'a>, Failure> {
    let leaves = layout.start();
    let mut cursor = Cursor { text: line, at: 0 };
    leaves.collect(&mut cursor, 1, settings, scratch)?;
    if cursor.at < line.len() {
        return Err(Failure::at(cursor.at, "the end of the line"));
    }
    let dialect = choose(&mut leaves.keys);
    let values = || leaves.keys.iter().zip(&leaves.spans);
    if let Some((_, (span, _))) = values().find(|(key, _)| key.role == Role::Log)
        && let [b'"', log @ .., b'"'] = &line[span.clone()]
    {
        let may_be_request = leaves
            .keys
            .iter()
            .any(|key| matches!(key.role, Role::Url | Role::Request | Role::Status));
        return Ok(Object::Carrier {
            log: unescape(log, Escape::json, scratch),
            at: span.start + 1,
            may_be_request,
        });
    }
    let mut record = Record::default();
    for (&key, (span, depth)) in
        values().filter(|(key, _)| key.is_user || !matches!(key.role, Role::Unused | Role::Object))
    {
        cursor.at = span.start;
        read_value(&mut cursor, key, *depth, &mut record, settings, scratch)?;
    }
    record
        .finish(dialect, settings, scratch)
        .map_err(|expected| Failure::at(line.len(), expected))?;
    layout.learn(line, dialect);
    Ok(Object::Request(record.fields, dialect.name))
}

/// Reads the value at the cursor, inside `depth` objects, into the field that `key` means.
fn read_value<'a>(
    cursor: &mut Cursor<'a>,
    key: Key,
    depth: usize,
    record: &mut Record<'a>,
    settings: &Settings,
    scratch: &mut Scratch<'a>,
) -> Result<(), Failure> {
    let start = cursor.at;
    let is_headers = matches!(key.role, Role::Headers | Role::ResponseHeaders);
    if cursor.is_at(b'{') != (is_headers || key.role == Role::Object) {
        return Err(Failure::at(start, "a string or a number"));
    }
    if is_headers {
        let role_of = |name| match key.role {
            Role::Headers => names::header_role(name),
            _ => names::response_header_role(name),
        };
        return cursor.object(|cursor, name| match role_of(name) {
            Role::Host if !record.fields.host.is_empty() => cursor.value(depth + 1).map(drop),
            role if role == Role::Unused || cursor.is_at(b'{') => cursor.value(depth + 1).map(drop),
            role => read_value(cursor, Key::of(role), depth + 1, record, settings, scratch),
        });
    }
    let text = match cursor.value(depth)? {
        _ if matches!(key.role, Role::Unused | Role::Object) && !key.is_user => return Ok(()),
        Value::Null => None,
        Value::String(escaped) => Some(unescape(escaped, Escape::json, scratch)),
        Value::Bare(word) => Some(word),
        Value::Nested => match key.role {
            Role::Forwarded | Role::Cookies => {
                Some(join_strings(&cursor.text[start..cursor.at], key.role, scratch))
            }
            Role::Referer
            | Role::Agent
            | Role::Client
            | Role::Host
            | Role::Hint(_)
            | Role::Unused => {
                let first = strings(&cursor.text[start..cursor.at]).next();
                first.map(|escaped| unescape(escaped, Escape::json, scratch))
            }
            Role::Bytes | Role::Mobile | Role::Latency(_) | Role::Duration | Role::Elapsed => None,
            _ if key.rank == names::Rank::Vague => None,
            _ => return Err(Failure::at(start, "a string or a number")),
        },
    };
    record.store(key, text, settings).map_err(|expected| Failure::at(start, expected))
}

/// The strings that a well-formed array starts with, still escaped.
fn strings(array: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut cursor = Cursor { text: array, at: 0 };
    std::iter::from_fn(move || {
        (cursor.eat(b'[') || cursor.eat(b',')).then(|| cursor.string().ok()).flatten()
    })
}

/// The values of a header that was sent several times, as one list.
fn join_strings<'a>(array: &'a [u8], role: Role, scratch: &mut Scratch<'a>) -> &'a [u8] {
    let separator = if role == Role::Cookies { b';' } else { b',' };
    let joined = scratch.keep(|room| {
        let mut len = 0;
        for string in strings(array) {
            room[len..][..string.len()].copy_from_slice(string);
            room[len + string.len()] = separator;
            len += string.len() + 1;
        }
        len.saturating_sub(1)
    });
    unescape(joined, Escape::json, scratch)
}
