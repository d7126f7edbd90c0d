//! What log formats and W3C logs share: a list of names says what each value of a line is.

use super::Failure;
use crate::client::Source;
use crate::fields::Fields;
use crate::role::Hint;
use crate::text::present;

/// What a value means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Client,
    ForwardedFor,
    CfConnectingIp,
    TrueClientIp,
    RealIp,
    Destination,
    Purpose,
    ContentType,
    Country,
    UserId,
    Login,
    Cookies,
    Request,
    Method,
    Url,
    Path,
    Query,
    Status,
    Size,
    Referer,
    Agent,
    Host,
    Seconds,
    Millis,
    Micros,
    /// A latency whose unit depends on the server.
    TimeTaken,
    /// A whole time, or the time of day beside a date.
    Time,
    Date,
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
    Fraction,
    Zone,
    Other,
}

/// The names of each role, the best first.
pub(super) type Names = [(Role, &'static [&'static str])];

/// The role of each of `given`. Only the best name for a role gets it, and a name that is the best
/// for two roles gets the later.
pub(super) fn roles(known: &Names, given: &[impl AsRef<str>]) -> Vec<Role> {
    let mut roles = vec![Role::Other; given.len()];
    let place = |known: &&str| given.iter().position(|name| name.as_ref() == *known);
    for (role, names) in known {
        if let Some(at) = names.iter().find_map(place) {
            roles[at] = *role;
        }
    }
    roles
}

/// A line's values by role, as they stand in it.
pub(super) struct Values<'a> {
    line: &'a [u8],
    by_role: [&'a [u8]; Role::Other as usize + 1],
}

impl<'a> Values<'a> {
    #[inline]
    pub(super) fn new(line: &'a [u8]) -> Self {
        Self { line, by_role: [&line[..0]; _] }
    }

    /// `value` is a part of the line, even if it is empty.
    #[inline]
    pub(super) fn set(&mut self, role: Role, value: &'a [u8]) {
        self.by_role[role as usize] = value;
    }

    /// Empty if the value is absent.
    #[inline]
    pub(super) fn get(&self, role: Role) -> &'a [u8] {
        present(self.by_role[role as usize])
    }

    /// Adds what the rarer headers say to `fields`.
    #[inline]
    pub(super) fn note_hints(&self, fields: &mut Fields<'a>) {
        for (role, hint) in [
            (Role::CfConnectingIp, Hint::Client(Source::CfConnectingIp)),
            (Role::TrueClientIp, Hint::Client(Source::TrueClientIp)),
            (Role::RealIp, Hint::Client(Source::RealIp)),
            (Role::Destination, Hint::Destination),
            (Role::Purpose, Hint::Purpose),
            (Role::ContentType, Hint::ContentType),
            (Role::Country, Hint::Country),
        ] {
            if let text @ [_, ..] = self.get(role) {
                fields.note(hint, text);
            }
        }
    }

    /// Where the value starts in the line.
    pub(super) fn offset(&self, role: Role) -> usize {
        self.by_role[role as usize].as_ptr().addr() - self.line.as_ptr().addr()
    }

    pub(super) fn failure(&self, role: Role, expected: &'static str) -> Failure {
        Failure::at(self.offset(role), expected)
    }

    #[inline(always)]
    pub(super) fn parse<T>(
        &self,
        role: Role,
        expected: &'static str,
        read: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<T, Failure> {
        read(self.get(role)).ok_or_else(|| self.failure(role, expected))
    }
}
