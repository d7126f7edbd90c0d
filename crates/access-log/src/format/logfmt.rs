//! `key=value` pairs, as Heroku's router and many Go programs write them.

use std::ops::Range;

use super::Failure;
use super::choice::choose;
use super::dialects::Dialect;
use super::names::{Key, MAX_NAME_BYTES, normalize};
use super::ncsa::quotes;
use super::record::Record;
use crate::fields::Fields;
use crate::role::Role;
use crate::scratch::Scratch;
use crate::settings::Settings;
use crate::text::find;
use crate::value::escape::{Escape, unescape};

/// The keys of the last line, which the next is likely to have too.
#[derive(Debug, Default)]
pub(crate) struct Layout {
    names: Vec<u8>,
    keys: Vec<Key>,
    dialect: &'static Dialect,
    /// Of the line in hand.
    new_names: Vec<u8>,
    values: Vec<Range<usize>>,
}

fn name_len(text: &[u8]) -> usize {
    text.iter()
        .take_while(|byte| {
            byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-' | b'@')
        })
        .count()
}

pub(super) fn starts_with_a_key(line: &[u8]) -> bool {
    line.first().is_some_and(|first| !first.is_ascii_digit())
        && line.get(name_len(line)) == Some(&b'=')
}

impl Layout {
    pub(super) fn read<'a>(
        &mut self,
        line: &'a [u8],
        settings: &Settings,
        scratch: &mut Scratch<'a>,
    ) -> Result<Fields<'a>, Failure> {
        self.split(line)?;
        if self.new_names != self.names {
            self.names.clone_from(&self.new_names);
            self.keys.clear();
            for name in self.new_names.split_inclusive_mut(|byte| *byte == b'=') {
                name.iter_mut().for_each(|byte| *byte = normalize(*byte));
                self.keys
                    .push(Key::named(&name[..(name.len() - 1).min(MAX_NAME_BYTES + 1)], settings));
            }
            self.dialect = choose(&mut self.keys);
        }
        let mut record = Record::default();
        for (key, span) in self
            .keys
            .iter()
            .zip(&self.values)
            .filter(|(key, _)| key.role != Role::Unused || key.is_user)
        {
            let text = match &line[span.clone()] {
                [b'"', escaped @ .., b'"'] => unescape(escaped, Escape::json, scratch),
                bare => bare,
            };
            record
                .store(*key, Some(text), settings)
                .map_err(|expected| Failure::at(span.start, expected))?;
        }
        record
            .finish(self.dialect, settings, scratch)
            .map_err(|expected| Failure::at(line.len(), expected))?;
        Ok(record.fields)
    }

    /// Notes the names, each with its `=`, and where their values are. A word without a value is passed over.
    fn split(&mut self, line: &[u8]) -> Result<(), Failure> {
        self.new_names.clear();
        self.values.clear();
        let mut at = 0;
        while at < line.len() {
            let start = at + name_len(&line[at..]) + 1;
            let word_end =
                |from: usize| find(b' ', &line[from..]).map_or(line.len(), |len| from + len);
            if line.get(start - 1) != Some(&b'=') {
                at = word_end(start - 1) + 1;
                continue;
            }
            let end = match line.get(start) {
                Some(b'"') => {
                    1 + quotes(line, start + 1)
                        .next()
                        .ok_or(Failure::at(line.len(), "a closing quote"))?
                }
                _ => word_end(start),
            };
            self.new_names.extend_from_slice(&line[at..start]);
            self.values.push(start..end);
            at = end + 1;
        }
        Ok(())
    }
}
