//! The fast paths for a line behind a prefix, or under a configuration that picks its user.
//!
//! This is compiled apart from the main loop, which stays small.

use super::identify_and_judge;
use crate::Line;
use crate::fields::Fields;
use crate::format::detect::Reader;
use crate::format::record::Record;
use crate::format::{json, ncsa, wrapper};
use crate::scan::{self, Job, Lanes};
use crate::scratch::Scratch;
use crate::settings::Settings;

pub(super) struct Retry<'a, 'r> {
    /// From the line on.
    pub(super) text: &'a [u8],
    /// The length of the line.
    pub(super) len: usize,
    /// Whether the fast paths have declined the line as it stands.
    pub(super) was_tried: bool,
    pub(super) day: &'r mut ncsa::fast::Day,
    pub(super) reader: &'r Reader,
    pub(super) settings: &'r Settings,
}

impl<'a> Retry<'a, '_> {
    #[inline(never)]
    pub(super) fn parse(mut self, scratch: &mut Scratch<'a>) -> Option<Line<'a>> {
        let settings = self.settings;
        if self.reader.header.0.is_some() || !self.reader.templates.is_empty() {
            return None;
        }
        let (line, mut prefix) = (crate::trim(self.text.get(..self.len)?), &[][..]);
        match line.first()? {
            b'#' => return None,
            b'{' if self.was_tried => return None,
            b'{' => {}
            _ => match wrapper::strip(line) {
                Some(([first, ..], _)) => {
                    (prefix, self.text) = self.text.split_at(self.text.element_offset(first)?)
                }
                None if !self.was_tried => {}
                _ => return None,
            },
        }
        let mut fields = None;
        scan::run(Attempt { retry: self, scratch, fields: &mut fields });
        let mut fields = fields?;
        fields.micros = fields.micros.or_else(|| wrapper::stamp(prefix));
        Some(identify_and_judge(fields, settings, scratch))
    }
}

struct Attempt<'a, 'r, 's> {
    retry: Retry<'a, 'r>,
    scratch: &'s mut Scratch<'a>,
    fields: &'s mut Option<Fields<'a>>,
}

impl Job for Attempt<'_, '_, '_> {
    #[inline(always)]
    fn run(self, lanes: impl Lanes) {
        let Retry { text, day, reader, settings, .. } = self.retry;
        if text.starts_with(b"{") {
            let mut record = Record::default();
            let end =
                json::fast::read(lanes, text, &reader.layout, &mut record, settings, self.scratch);
            *self.fields = end.map(|_| record.fields);
        } else if !settings.needs_rare_fields() {
            *self.fields = ncsa::fast::read(lanes, text, day).map(|(fields, _)| fields);
        }
    }
}
