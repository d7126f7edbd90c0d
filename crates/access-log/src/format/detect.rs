//! Finds the format of a line by trying each in turn.

use std::sync::Arc;

use super::custom::Template;
use super::json::fast::Layout;
use super::json::{self, Object};
use super::{Failure, balancer, ncsa, table, wrapper};
use crate::fields::Fields;
use crate::header::{Columns, Header};
use crate::scratch::Scratch;
use crate::settings::Settings;
use crate::{Line, MAX_LINE_BYTES, Reason, trim};

/// How many wrappers may stand around a line.
pub(crate) const MAX_WRAPPERS: usize = 2;
const NCSA: &str = "NCSA";

/// What is kept from one line to the next.
#[derive(Debug, Default)]
pub(crate) struct Reader {
    /// The custom formats, which are tried first.
    pub(crate) templates: Vec<Arc<Template>>,
    pub(crate) header: Header,
    pub(crate) layout: Layout,
    /// The format of the last line read.
    pub(crate) found: Found,
}

/// A format, and the outermost wrapper around it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Found {
    format: &'static str,
    wrapper: Option<Wrapper>,
}

#[derive(Clone, Copy, Debug)]
enum Wrapper {
    Prefix(&'static str),
    Docker,
}

impl Found {
    pub(crate) fn describe(self, fields: Option<&Fields<'_>>) -> String {
        let variant = match fields.filter(|_| self.format == NCSA) {
            Some(fields) if fields.user_agent.is_empty() && fields.referer.is_empty() => " common",
            Some(_) => " combined",
            None => "",
        };
        let format = self.format;
        match self.wrapper {
            None => format!("{format}{variant}"),
            Some(Wrapper::Prefix(name)) => format!("{format}{variant} behind a {name} prefix"),
            Some(Wrapper::Docker) => format!("{format}{variant} in Docker's JSON"),
        }
    }

    pub(crate) fn is_table(self, table: &table::Table) -> bool {
        self.format == table.name()
    }

    /// Whether the line's format has a mark of its own at the end.
    pub(crate) fn is_json(self) -> bool {
        self.format.ends_with("JSON") || matches!(self.wrapper, Some(Wrapper::Docker))
    }
}

/// The failure that tells most: the furthest, of the formats that the line resembles.
#[derive(Default)]
struct Best(Option<(usize, Failure, Found)>);

impl Best {
    fn offer(&mut self, progress: usize, failure: Failure, found: Found) {
        if self.0.is_none_or(|(best, ..)| progress > best) {
            self.0 = Some((progress, failure, found));
        }
    }
}

impl Reader {
    /// The verdict on a line that is not to be read as a request. `raw` trims to `line`.
    #[inline]
    pub(crate) fn screen(
        &mut self,
        raw: &[u8],
        line: &[u8],
        settings: &Settings,
    ) -> Option<Line<'static>> {
        if line.is_empty() || self.header.observe(raw, line, settings) {
            Some(Line::Skipped)
        } else if line.len() > MAX_LINE_BYTES {
            Some(Line::Rejected(Reason::LineTooLong))
        } else {
            table::is_filler(line).then_some(Line::Skipped)
        }
    }

    /// Reads a line that has passed [`Reader::screen`].
    pub(crate) fn read<'a>(
        &mut self,
        raw: &[u8],
        line: &'a [u8],
        settings: &Settings,
        scratch: &mut Scratch<'a>,
    ) -> Result<Fields<'a>, Failure> {
        self.read_within(0, table::leading_tabs(raw), line, settings, scratch)
    }

    fn read_within<'a>(
        &mut self,
        wrappers: usize,
        leading_tabs: usize,
        line: &'a [u8],
        settings: &Settings,
        scratch: &mut Scratch<'a>,
    ) -> Result<Fields<'a>, Failure> {
        let mut best = Best::default();
        // Returns the fields of a complete reading, and otherwise notes how far it got.
        macro_rules! attempt {
            ($reading:expr, $found:expr, $progress:expr) => {{
                let reading = $reading;
                self.found = $found;
                let failure = match &reading {
                    Ok(fields) => missing(fields).map(|field| Failure::at(line.len(), field)),
                    Err(failure) => Some(*failure),
                };
                let Some(failure) = failure else { return reading };
                best.offer($progress(failure.offset), failure, self.found);
            }};
        }
        let plain = |format| Found { format, wrapper: None };
        let (as_far, surely) = (|offset: usize| offset, |_| usize::MAX);

        for template in &self.templates {
            attempt!(template.read(line, settings, scratch), plain("a custom format"), as_far);
        }
        let may_unwrap = wrappers < MAX_WRAPPERS;
        if line.starts_with(b"{") {
            match json::read(line, &mut self.layout, settings, scratch) {
                Ok(Object::Docker { log, at }) if may_unwrap => attempt!(
                    self.read_within(wrappers + 1, 0, trim(log), settings, scratch)
                        .map_err(|failure| Failure::at(at + failure.offset, failure.expected)),
                    Found { wrapper: Some(Wrapper::Docker), ..self.found },
                    surely
                ),
                Ok(Object::Docker { at, .. }) => {
                    best.offer(at, Failure::at(at, "fewer wrappers"), plain("JSON"));
                }
                Ok(Object::Request(fields, format)) => attempt!(Ok(fields), plain(format), surely),
                Err(failure) => best.offer(usize::MAX - 1, failure, plain("JSON")),
            }
        }
        // Below a header nearly every line is a row, so the formats that follow are spared.
        match self.header.0.as_deref().filter(|_| wrappers == 0) {
            Some(Columns::Table(table)) => attempt!(
                table.read(line, leading_tabs, settings, scratch),
                plain(table.name()),
                |_| line.len()
            ),
            Some(Columns::W3c(columns)) => {
                attempt!(columns.read(line, settings, scratch), plain("W3C extended"), |_| line
                    .len())
            }
            None => {}
        }
        if line.starts_with(b"{") {
            // Its strings may hold what looks like the rest of an NCSA line.
        } else if let Some((inner, name)) = wrapper::strip(line) {
            let prefix_len = (inner.as_ptr().addr()).saturating_sub(line.as_ptr().addr());
            if may_unwrap {
                attempt!(
                    self.read_within(wrappers + 1, 0, inner, settings, scratch).map_err(
                        |failure| { Failure::at(prefix_len + failure.offset, failure.expected) }
                    ),
                    Found { wrapper: Some(Wrapper::Prefix(name)), ..self.found },
                    as_far
                );
            }
        } else {
            let has_time = || memchr::memchr(b'[', line).is_some();
            let if_timed = |offset| if has_time() { offset } else { 0 };
            attempt!(ncsa::read(line, settings, scratch), plain(NCSA), if_timed);
            // Its first two fields are all that any line gets through.
            let if_begun = |offset| if offset > 27 { offset } else { 0 };
            attempt!(balancer::read(line, settings, scratch), plain("AWS load balancer"), if_begun);
        }
        let (_, failure, found) =
            best.0.unwrap_or((0, Failure::at(0, "fewer wrappers"), plain("unknown")));
        self.found = found;
        Err(failure)
    }
}

/// The first field that every line needs and this one lacks.
#[inline]
fn missing(fields: &Fields<'_>) -> Option<&'static str> {
    match fields {
        Fields { micros: None, .. } => Some("a time (--field timestamp=NAME says where it is)"),
        Fields { url: None, .. } => Some("a url (--field url=NAME says where it is)"),
        Fields { status: None, .. } => Some("a status (--field status=NAME says where it is)"),
        _ => None,
    }
}
