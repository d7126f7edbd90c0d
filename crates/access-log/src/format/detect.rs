//! Finds the format of a line by trying each in turn.

use std::sync::Arc;

use super::custom::Template;
use super::json::fast::Layout;
use super::json::{self, Object};
use super::server::FORMATS;
use super::{Failure, logfmt, ncsa, table, wrapper};
use crate::fields::Fields;
use crate::header::{Columns, Header};
use crate::scratch::Scratch;
use crate::settings::Settings;
use crate::{Line, MAX_LINE_BYTES, Reason, trim};

/// How many wrappers may stand around a line.
pub(crate) const MAX_WRAPPERS: usize = 3;
const NCSA: &str = "NCSA";

/// What is kept from one line to the next.
#[derive(Debug, Default)]
pub(crate) struct Reader {
    /// The custom formats, which are tried first.
    pub(crate) templates: Vec<Arc<Template>>,
    pub(crate) header: Header,
    pub(crate) layout: Layout,
    pub(crate) pairs: logfmt::Layout,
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
    Json,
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
            Some(Wrapper::Json) => format!("{format}{variant} inside JSON"),
        }
    }

    pub(crate) fn is_table(self, table: &table::Table) -> bool {
        self.format == table.name()
    }

    /// Whether the line's format has a mark of its own at the end.
    pub(crate) fn is_json(self) -> bool {
        self.format.ends_with("JSON") || matches!(self.wrapper, Some(Wrapper::Json))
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
        self.read_within(0, raw, line, settings, scratch)
    }

    /// `before` is the prefix of a wrapped line, and otherwise the line as it stood.
    fn read_within<'a>(
        &mut self,
        wrappers: usize,
        before: &[u8],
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

        let timed = |fields: Fields<'a>| Fields {
            micros: fields.micros.or_else(|| wrapper::stamp(before).filter(|_| wrappers > 0)),
            ..fields
        };

        for template in &self.templates {
            attempt!(template.read(line, settings, scratch), plain("a custom format"), as_far);
        }
        let may_unwrap = wrappers < MAX_WRAPPERS;
        if line.starts_with(b"{") {
            match json::read(line, &mut self.layout, settings, scratch) {
                Ok(Object::Carrier { log, at, may_be_request }) if may_unwrap => {
                    if may_be_request {
                        let expected = "a url and a status (--field url=NAME and --field status=NAME say where they are)";
                        best.offer(usize::MAX, Failure::at(line.len(), expected), plain("JSON"));
                    }
                    attempt!(
                        self.read_within(wrappers + 1, b"", trim(log), settings, scratch)
                            .map_err(|failure| Failure::at(at + failure.offset, failure.expected)),
                        Found { wrapper: Some(Wrapper::Json), ..self.found },
                        surely
                    )
                }
                Ok(Object::Carrier { at, .. }) => {
                    best.offer(at, Failure::at(at, "fewer wrappers"), plain("JSON"))
                }
                Ok(Object::Request(fields, format)) => {
                    attempt!(Ok(timed(fields)), plain(format), surely)
                }
                Err(failure) => best.offer(usize::MAX - 1, failure, plain("JSON")),
            }
        }
        // Below a header nearly every line is a row, so the formats that follow are spared.
        match self.header.0.as_deref().filter(|_| wrappers == 0) {
            Some(Columns::Table(table)) => attempt!(
                table.read(line, table::leading_tabs(before), settings, scratch),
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
        } else if logfmt::starts_with_a_key(line) {
            attempt!(self.pairs.read(line, settings, scratch).map(timed), plain("logfmt"), as_far);
        } else if let Some((inner, name)) =
            wrapper::strip(line).or_else(|| wrapper::undress(line, scratch))
        {
            let prefix = &line[..line.len().saturating_sub(inner.len())];
            if may_unwrap {
                attempt!(
                    self.read_within(wrappers + 1, prefix, trim(inner), settings, scratch).map_err(
                        |failure| Failure::at(prefix.len() + failure.offset, failure.expected)
                    ),
                    Found { wrapper: Some(Wrapper::Prefix(name)), ..self.found },
                    as_far
                );
            }
        } else {
            // Any line may get through a time and a word or two.
            let if_begun = |offset| if offset > 27 { offset } else { 0 };
            let mut other = None;
            for format in FORMATS.iter().filter(|format| (format.resembles)(line)) {
                self.found = plain(format.name);
                match (format.read)(line, settings, scratch) {
                    Ok(fields) => return Ok(fields),
                    Err(failure) => other = other.or(Some((failure, self.found))),
                }
            }
            let if_timed = |offset| if memchr::memchr(b'[', line).is_some() { offset } else { 0 };
            attempt!(ncsa::read(line, settings, scratch), plain(NCSA), if_timed);
            if let Some((failure, found)) = other {
                best.offer(if_begun(failure.offset), failure, found);
            }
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
