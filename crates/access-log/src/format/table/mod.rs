//! CSV and TSV: a header of names, then the rows.

mod cells;
mod number;

use self::cells::Cells;
use super::Failure;
use super::choice::choose;
use super::dialects::Dialect;
use super::names::{self, Key, Rank};
use super::record::Record;
use crate::fields::Fields;
use crate::role::Role;
use crate::scratch::Scratch;
use crate::settings::Settings;

/// A line that names fewer of an event's fields is no header.
const MIN_KNOWN_COLUMNS: usize = 3;
/// Bounds what a row costs however short it is.
const MAX_COLUMNS: usize = 1024;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// The columns that a header names.
#[derive(Debug)]
pub(crate) struct Table {
    separator: u8,
    keys: Vec<Key>,
    dialect: &'static Dialect,
    /// The header as it was written.
    source: Vec<u8>,
}

/// How a line of a table ends.
pub(crate) enum Quoting {
    Closed,
    /// Within the quotes of the last of so many cells.
    Open(usize),
    /// It is no part of a row.
    Broken,
}

impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        (self.separator, &self.keys, self.dialect) == (other.separator, &other.keys, other.dialect)
    }
}

impl Eq for Table {}

impl Table {
    /// The table that `raw` heads, if it is a header. It trims to `line`.
    #[inline]
    pub(crate) fn from_header(raw: &[u8], line: &[u8], settings: &Settings) -> Option<Self> {
        match line {
            // Spreadsheets call the column of row numbers `#`.
            [b'#', b',' | b';' | b'\t', ..] => {}
            [] | [b'0'..=b'9' | b'{' | b'#', ..] => return None,
            _ => {}
        }
        if has_number(line) {
            return None;
        }
        let tabs = leading_tabs(raw);
        [b',', b';', b'\t'].into_iter().find_map(|by| Self::split(line, tabs, by, settings))
    }

    fn split(line: &[u8], tabs: usize, separator: u8, settings: &Settings) -> Option<Self> {
        let tabs = if separator == b'\t' { tabs } else { 0 };
        let keys = || {
            let cells = Cells::new(line, separator).map_while(Result::ok);
            cells.map(|cell| key_of(cell.text.trim_ascii(), settings))
        };
        let is_used = |key: &Key| key.role != Role::Unused || key.is_user;
        keys().filter(is_used).nth(MIN_KNOWN_COLUMNS - 1)?;
        let unused = Key::of(Role::Unused);
        let mut keys = Vec::from_iter(std::iter::repeat_n(unused, tabs).chain(keys()));
        if keys.len() > MAX_COLUMNS {
            return None;
        }
        let dialect = choose(&mut keys);
        keys.iter().filter(|key| is_used(key)).nth(MIN_KNOWN_COLUMNS - 1)?;
        keys.iter_mut().filter(|key| !is_used(key)).for_each(|key| *key = unused);
        Some(Self { separator, keys, dialect, source: [&vec![b'\t'; tabs], line].concat() })
    }

    pub(crate) fn source(&self) -> &[u8] {
        &self.source
    }

    pub(super) fn name(&self) -> &'static str {
        if self.separator == b'\t' { "TSV" } else { "CSV" }
    }

    /// Whether a row has all its cells, and a quote closes the last.
    pub(crate) fn is_closed(&self, raw: &[u8], line: &[u8]) -> bool {
        let cells = Cells::new(line, self.separator).map_while(Result::ok);
        let skipped = if self.separator == b'\t' { leading_tabs(raw) } else { 0 };
        let last = cells.enumerate().last();
        last.is_some_and(|(index, cell)| cell.is_quoted && skipped + index + 1 == self.keys.len())
    }

    /// Looks at a line that starts a row, or goes on within the last of so many `open` cells.
    pub(crate) fn quoting(&self, line: &[u8], open: Option<usize>) -> Quoting {
        let text = [if open.is_some() { &b"\""[..] } else { b"" }, line].concat();
        let mut begun = open.map_or(0, |cells| cells - 1);
        // Much TSV knows no quoting, so a row with all its cells is whole.
        let is_whole = self.separator == b'\t'
            && open.is_none()
            && memchr::memchr_iter(b'\t', line).count() + 1 >= self.keys.len();
        for cell in Cells::strict(&text, self.separator) {
            begun += 1;
            match cell {
                Ok(cell) if begun <= self.keys.len() || cell.text.is_empty() => {}
                Err(failure)
                    if failure.offset == text.len() && begun <= self.keys.len() && !is_whole =>
                {
                    return Quoting::Open(begun);
                }
                _ => return Quoting::Broken,
            }
        }
        Quoting::Closed
    }

    /// Reads a row, from which trimming took `tabs` leading tabs.
    pub(super) fn read<'a>(
        &self,
        line: &'a [u8],
        tabs: usize,
        settings: &Settings,
        scratch: &mut Scratch<'a>,
    ) -> Result<Fields<'a>, Failure> {
        let is_tsv = self.separator == b'\t';
        let trimmed_cells = if is_tsv { tabs } else { 0 };
        let mut cells = Cells::new(line, self.separator);
        let mut record = Record::default();
        for (index, &key) in self.keys.iter().enumerate() {
            let cell = if index < trimmed_cells { None } else { cells.next().transpose()? };
            if key.role == Role::Unused && !key.is_user {
                continue;
            }
            let (start, text) = match cell {
                Some(cell) => (cell.start, self.value(key, cell.unquoted(scratch), scratch)),
                None if is_tsv => (line.len(), Ok(&b""[..])),
                None => return Err(Failure::at(line.len(), "as many cells as the header has")),
            };
            text.and_then(|text| record.store(key, Some(text), settings))
                .map_err(|expected| Failure::at(start, expected))?;
        }
        for cell in cells {
            let cell = cell?;
            if !cell.text.is_empty() {
                return Err(Failure::at(cell.start, "no more cells than the header has"));
            }
        }
        record
            .finish(self.dialect, settings, scratch)
            .map_err(|expected| Failure::at(0, expected))?;
        Ok(record.fields)
    }

    /// A cell's text as JSON would have it.
    #[inline]
    fn value<'a>(
        &self,
        key: Key,
        text: &'a [u8],
        scratch: &mut Scratch<'a>,
    ) -> Result<&'a [u8], &'static str> {
        let is_whole = match key.role {
            _ if text == b"\\N" => return Ok(b""),
            Role::Status | Role::Bytes => true,
            Role::Time | Role::Latency(_) | Role::Duration | Role::Mobile => false,
            _ => return Ok(text),
        };
        let text = text.trim_ascii();
        if key.role == Role::Time && number::is_day_count(text) {
            return Err(
                "a date and time (this is a spreadsheet's count of days; format the column as a date)",
            );
        }
        if text.iter().all(u8::is_ascii_digit) {
            return Ok(text);
        }
        if matches!(text, b"NULL" | b"null" | b"NA" | b"N/A" | b"None") {
            return Ok(b"");
        }
        if key.role == Role::Time && number::is_rounded(text) {
            return Err("a time with all its digits (a spreadsheet has rounded this one)");
        }
        Ok(number::plain(text, self.separator, is_whole, scratch).unwrap_or(text))
    }
}

fn key_of(name: &[u8], settings: &Settings) -> Key {
    let mut buffer = [0; names::MAX_NAME_BYTES];
    let Some(normal) = buffer.get_mut(..name.len()) else { return Key::of(Role::Unused) };
    normal.iter_mut().zip(name).for_each(|(out, &byte)| *out = names::normalize(byte));
    match Key::named(normal, settings) {
        key @ Key { role: Role::Log | Role::Logger, rank: Rank::Vague, .. } => {
            Key { role: Role::Unused, ..key }
        }
        key => key,
    }
}

/// Whether a word starts with three digits. Every request has such a word, mostly early on,
/// and no header does.
#[inline]
fn has_number(line: &[u8]) -> bool {
    line.array_windows().any(|[before, digits @ ..]: &[u8; 4]| {
        digits.iter().all(u8::is_ascii_digit) && !before.is_ascii_alphanumeric() && *before != b'_'
    })
}

/// The tabs that trimming drops from the start of a line: in TSV, each ends an empty cell.
#[inline]
pub(super) fn leading_tabs(raw: &[u8]) -> usize {
    let blanks = raw.iter().take_while(|byte| b"\0 \t".contains(byte) || BOM.contains(byte));
    blanks.filter(|&&byte| byte == b'\t').count()
}

/// Whether a line is an empty row, or a spreadsheet's note of the separator.
#[inline]
pub(super) fn is_filler(line: &[u8]) -> bool {
    match line {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator @ ..] => separator.len() <= 1,
        [b'"', b's', b'e', b'p', b'=', _, b'"'] => true,
        [b',' | b';', ..] | [b'"', b'"', _, ..] => {
            line.iter().all(|byte| b",;\t\" ".contains(byte))
        }
        _ => false,
    }
}
