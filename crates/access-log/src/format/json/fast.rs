//! A JSON line laid out like the one before it, read in one pass that also finds its end.
//!
//! Invariant: where this gives an answer, the general reader gives the same.

use std::hint::select_unpredictable;

use super::syntax::Cursor;
use super::{Leaves, read_value};
use crate::format::dialects::Dialect;
use crate::format::line_end;
use crate::format::names::Key;
use crate::format::record::Record;
use crate::role::Role;
use crate::scan::{Lanes, WINDOW_BYTES, Window, chunk, word};
use crate::scratch::Scratch;
use crate::settings::Settings;
use crate::text::is_withheld;
use crate::value::latency::{Latency, Unit};
use crate::value::time;

/// Bounds the memory that one strange line can take.
const MAX_STEPS: usize = 256;

/// A line with its values cut out: the keys and punctuation that the next is likely to repeat.
#[derive(Debug, Default)]
pub(crate) struct Layout {
    steps: Vec<Step>,
    /// Whether the steps reach the end of a well-formed line.
    is_whole: bool,
    /// Whether [`Record::finish`] has work to do.
    has_pieces: bool,
    dialect: &'static Dialect,
    leaves: Leaves,
}

/// Fixed text, and then perhaps a value.
#[derive(Debug)]
struct Step {
    text: Window,
    len: usize,
    /// A bit for each of the first `len` bytes.
    mask: u32,
    /// What the value mostly is, if there is one.
    usual: Option<Role>,
    key: Key,
    /// How many objects stand around the value.
    depth: usize,
}

impl Layout {
    /// Forgets the last line, and lends the room to note the next one's values.
    pub(super) fn start(&mut self) -> &mut Leaves {
        self.is_whole = false;
        self.leaves.keys.clear();
        self.leaves.spans.clear();
        self.leaves.path.clear();
        &mut self.leaves
    }

    /// Cuts the values that were noted out of `line`.
    pub(super) fn learn(&mut self, line: &[u8], dialect: &'static Dialect) {
        self.dialect = dialect;
        self.steps.clear();
        let mut value_end = 0;
        for index in 0..self.leaves.keys.len() {
            let (key, (span, depth)) = (self.leaves.keys[index], self.leaves.spans[index].clone());
            self.push(&line[value_end..span.start], Some(key), depth);
            value_end = span.end;
        }
        self.push(&line[value_end..], None, 0);
        let roles = || self.leaves.keys.iter().map(|key| key.role);
        self.has_pieces = dialect.has_rules()
            || roles().any(|role| {
                matches!(role, Role::Query | Role::Clock | Role::Forwarded | Role::Headers)
            });
        self.is_whole = self.steps.len() < MAX_STEPS && roles().all(|role| role != Role::Log);
    }

    /// Adds the text between two values, and what the second of them means.
    fn push(&mut self, between: &[u8], key: Option<Key>, depth: usize) {
        let mut pieces = between.chunks(WINDOW_BYTES);
        while self.steps.len() < MAX_STEPS
            && let Some(piece) = pieces.next()
        {
            let mut text = [0; WINDOW_BYTES];
            text[..piece.len()].copy_from_slice(piece);
            let mask = u32::MAX >> (WINDOW_BYTES - piece.len());
            let key = key.filter(|_| pieces.len() == 0);
            // A user key has two meanings, which only `Record::store` knows.
            let usual = key.map(|key| if key.is_user { Role::Cookies } else { key.role });
            let key = key.unwrap_or(Key::of(Role::Unused));
            self.steps.push(Step { text, len: piece.len(), mask, usual, key, depth });
        }
    }
}

/// Reads the line that `text` starts with, and says where its line feed is.
#[inline(always)]
pub(crate) fn read<'a>(
    lanes: impl Lanes,
    text: &'a [u8],
    layout: &Layout,
    record: &mut Record<'a>,
    settings: &Settings,
    scratch: &mut Scratch<'a>,
) -> Option<usize> {
    if !layout.is_whole {
        return None;
    }
    let mut at = 0;
    for step in &layout.steps {
        if !lanes.equal(chunk(text, at)?, &step.text) & step.mask != 0 {
            return None;
        }
        at += step.len;
        let Some(role) = step.usual else { continue };
        at = match usual_value(lanes, text, at, role, &step.key, record, settings) {
            Some(end) => end,
            None => {
                let mut cursor = Cursor { text, at };
                read_value(&mut cursor, step.key, step.depth, record, settings, scratch).ok()?;
                cursor.at
            }
        };
    }
    if layout.has_pieces {
        record.finish(layout.dialect, settings, scratch).ok()?;
    }
    line_end(text, at)
}

/// Stores the value at `at` and returns its end, if it has the form that `role` mostly has.
#[inline(always)]
fn usual_value<'a>(
    lanes: impl Lanes,
    text: &'a [u8],
    at: usize,
    role: Role,
    key: &Key,
    record: &mut Record<'a>,
    settings: &Settings,
) -> Option<usize> {
    let fields = &mut record.fields;
    let end;
    match role {
        Role::UserId => {
            let id;
            (id, end) =
                trimmed(lanes, text, at).filter(|(id, _)| *id != b"-" && !is_withheld(id))?;
            fields.user_id = Some(id);
        }
        Role::Url => {
            let url;
            (url, end) = trimmed(lanes, text, at)?;
            fields.url = Some(url);
            fields.path_len =
                if url.starts_with(b"/") { lanes.path_len(text, at + 1, end - 1) } else { None };
        }
        Role::Referer => (fields.referer, end) = header(lanes, text, at)?,
        Role::Agent => (fields.user_agent, end) = header(lanes, text, at)?,
        Role::Time if text.get(at) != Some(&b'"') => {
            let count;
            (count, end) = whole_number(text, at)?;
            // Sixteen digits are too few for nanoseconds.
            let shift = usize::try_from(time::shift_to_micros(count.into())).ok()?;
            fields.micros = Some((count * word::POWERS_OF_TEN[shift]) as i64);
        }
        Role::Status if text.get(at) != Some(&b'"') => {
            (fields.status, end) = whole_number(text, at).map(|(code, end)| (Some(code), end))?;
        }
        Role::Bytes if text.get(at) != Some(&b'"') => {
            (fields.bytes_sent, end) = whole_number(text, at)?;
        }
        Role::Latency(Unit::Millis) if text.get(at) != Some(&b'"') => {
            (fields.latency, end) = millis(text, at)?
        }
        Role::Mobile => {
            let word = u64::from_le_bytes(*chunk(text, at)?);
            let is_true = word as u32 == u32::from_le_bytes(*b"true");
            let expected =
                select_unpredictable(is_true, word << 24, u64::from_le_bytes(*b"\0\0\0false"));
            if word << 24 != expected {
                return None;
            }
            (fields.is_mobile, end) = (Some(is_true), at + 5 - usize::from(is_true));
        }
        Role::Headers | Role::ResponseHeaders | Role::Object => return None,
        Role::Unused => {
            (_, end) = string(lanes, text, at)
                .or_else(|| whole_number(text, at).map(|(_, end)| (&[][..], end)))?
        }
        _ => {
            let value;
            (value, end) = string(lanes, text, at)?;
            store(record, key, value, settings)?;
        }
    }
    Some(end)
}

#[inline(never)]
fn store<'a>(
    record: &mut Record<'a>,
    key: &Key,
    value: &'a [u8],
    settings: &Settings,
) -> Option<()> {
    record.store(*key, Some(value), settings).ok()
}

/// A string without escapes, and its end.
#[inline(always)]
fn string(lanes: impl Lanes, text: &[u8], at: usize) -> Option<(&[u8], usize)> {
    if *text.get(at)? != b'"' {
        return None;
    }
    let quote = lanes.plain_text_end(text, at + 1)?;
    (text[quote] == b'"').then(|| (&text[at + 1..quote], quote + 1))
}

/// The same, if it has no space at either end.
#[inline(always)]
fn trimmed(lanes: impl Lanes, text: &[u8], at: usize) -> Option<(&[u8], usize)> {
    string(lanes, text, at).filter(|(_, end)| (text[at + 1] != b' ') & (text[end - 2] != b' '))
}

#[inline(always)]
fn header(lanes: impl Lanes, text: &[u8], at: usize) -> Option<(&[u8], usize)> {
    if chunk(text, at)? == b"null" {
        return Some((b"", at + 4));
    }
    let (value, end) = trimmed(lanes, text, at)?;
    Some((if value == b"-" { b"" } else { value }, end))
}

#[inline(always)]
fn whole_number(text: &[u8], at: usize) -> Option<(u64, usize)> {
    word::number(text, at).filter(|&(_, end)| ends_value(text, end))
}

/// Milliseconds with up to three decimals.
#[inline(always)]
fn millis(text: &[u8], at: usize) -> Option<(Latency, usize)> {
    let (whole, len @ 1..) = word::digits(text, at)? else { return None };
    let (mut micros, mut end) = (whole * 1000, at + len);
    if *text.get(end)? == b'.' {
        let (fraction, len @ 1..=3) = word::digits(text, end + 1)? else { return None };
        micros += fraction * word::POWERS_OF_TEN[3 - len];
        end += 1 + len;
    }
    ends_value(text, end).then_some((Latency::Micros(micros), end))
}

#[inline(always)]
fn ends_value(text: &[u8], at: usize) -> bool {
    matches!(text.get(at), Some(b',' | b'}'))
}
