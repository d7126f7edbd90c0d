//! Tells a bot's session from a person's by what its hits did. `docs/tables.md` states the rules.

use access_log::Event;
use sessionize_core::time::Span;

use crate::Hit;
use crate::kind::Target;
use crate::vocabulary::vocabulary;

vocabulary! {
    /// Whose a session is.
    #[non_exhaustive]
    pub enum Verdict {
        /// A program's, by its agent or its conduct.
        Bot = "bot",
        /// A visit that loaded a style sheet, script, image or font.
        Person = "person",
        /// The log does not tell.
        Unconfirmed = "unconfirmed",
    }
}

vocabulary! {
    /// Why a session is a bot's.
    #[non_exhaustive]
    pub enum BotReason {
        /// The list names its agent.
        Named = "named",
        /// Its agent is no browser's, calls itself a bot, or matches a pattern.
        Agent = "agent",
        /// It tried scanners' paths.
        Probe = "probe",
        /// Most of the pages that it asked for were refused or do not exist.
        Errors = "errors",
        /// It took more pages than anyone reads in the time.
        Rate = "rate",
    }
}

/// It loaded a style sheet, script, image or font.
pub(crate) const RENDERED: u8 = 1;
/// A hit came from a proxy, so the session may be many people's.
pub(crate) const PROXIED: u8 = 2;
/// It posted to a login and was sent on, as after the right password.
pub(crate) const LOGGED_IN: u8 = 4;
/// Some of its hits were counted by the first release, whose pageviews include API calls.
pub(crate) const EARLIER: u8 = 8;

/// Wikimedia's limits for a reader: 30 pages a minute from ten pages on, and 800 a day.
const MICROS_A_PAGE: u64 = 2_000_000;
const PAGES_A_DAY: u64 = 800;
const DAY_MICROS: u64 = 86_400_000_000;

/// What a session's hits did, as sums and marks that merge in any order.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Conduct {
    pub(crate) marks: u8,
    /// Hits for secrets and holes, and for logins that the site does not have.
    pub(crate) probes: u32,
    /// Hits for logins that it has.
    pub(crate) logins: u32,
    /// Pages and downloads that were refused or not found.
    pub(crate) misses: u32,
}

impl Conduct {
    #[inline(always)]
    pub(crate) fn add(&mut self, hit: Hit<'_>) {
        let renders = matches!(hit.target, Target::Style | Target::Image | Target::Icon);
        self.marks |= u8::from(renders & hit.has_succeeded) * RENDERED;
        self.marks |= u8::from(hit.is_from_proxy) * PROXIED;
        if (hit.event.status >= 400) | matches!(hit.target, Target::Login | Target::Probe) {
            self.add_unusual(hit.event, hit.target);
        }
    }

    fn add_unusual(&mut self, event: &Event<'_>, target: Target) {
        let is_miss = matches!(event.status, 400 | 403..=405 | 410 | 444);
        let is_sent_on = event.method == b"POST" && matches!(event.status, 302 | 303);
        let count = match target {
            Target::Login if is_sent_on => return self.marks |= LOGGED_IN,
            Target::Login if event.status >= 500 => return,
            Target::Login if !is_miss => &mut self.logins,
            Target::Login | Target::Probe => &mut self.probes,
            Target::Page | Target::Download if is_miss => &mut self.misses,
            _ => return,
        };
        *count = count.saturating_add(1);
    }

    #[inline]
    pub(crate) fn merge(&mut self, other: &Self) {
        self.marks |= other.marks;
        self.probes = self.probes.saturating_add(other.probes);
        self.logins = self.logins.saturating_add(other.logins);
        self.misses = self.misses.saturating_add(other.misses);
    }

    #[inline]
    pub(crate) fn has(&self, mark: u8) -> bool {
        self.marks & mark != 0
    }

    #[inline]
    pub(crate) fn has_counts(&self) -> bool {
        self.probes | self.logins | self.misses != 0
    }

    /// What gives away a session with so many `pageviews`, if anything. One that renders its pages
    /// needs three times the evidence.
    #[inline]
    pub(crate) fn fault(&self, pageviews: u64, span: Span) -> Option<BotReason> {
        if !self.has_counts() & (pageviews < 10) || self.has(PROXIED) {
            return None;
        }
        let scale = if self.has(RENDERED) { 3 } else { 1 };
        let only_knocks = self.logins >= if pageviews == 0 { 1 } else { 10 };
        let is_faster = |micros_a_page: u64| span.micros() / micros_a_page < pageviews;
        let is_too_fast = pageviews >= 10 * u64::from(scale) && is_faster(MICROS_A_PAGE)
            || pageviews > PAGES_A_DAY && is_faster(DAY_MICROS / PAGES_A_DAY);
        if self.probes >= scale || only_knocks && !self.has(RENDERED | LOGGED_IN) {
            Some(BotReason::Probe)
        } else if self.misses >= 10 * scale && u64::from(self.misses) > pageviews {
            Some(BotReason::Errors)
        } else {
            (is_too_fast && !self.has(EARLIER)).then_some(BotReason::Rate)
        }
    }
}
