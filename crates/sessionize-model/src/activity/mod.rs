//! What a session keeps of its hits, and a user of all sessions.
//!
//! Every field is a sum, or the least or greatest hit by a total order, so the result does not
//! depend on the order in which hits and fragments arrive.

mod encoding;
mod landing;

use std::cmp::Reverse;

use sessionize_core::time::Span;
use window_engine::{Accumulator, Totals};

pub(crate) use self::landing::AGENT_SUFFIX_BYTES;
pub use self::landing::Landing;
use crate::kind::Target;
use crate::verdict::{Conduct, EARLIER, RENDERED};
use crate::{BotReason, Hit, Patterns, Verdict};

/// The sums over a session's hits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// All hits.
    pub hits: u64,
    /// The sizes of the responses, up to `u64::MAX`.
    pub bytes_sent: u64,
    /// Hits with status 400 or more.
    pub errors: u64,
    /// Hits with status 500 or more.
    pub server_errors: u64,
    /// Hits that are pageviews, each judged alone.
    pub pageviews: u64,
    /// Hits for assets.
    pub assets: u64,
    pub(crate) timed_hits: u64,
    pub(crate) latency_us: u64,
    /// Whether any hit is from a mobile device.
    pub is_mobile: bool,
    pub(crate) conduct: Conduct,
}

impl Counts {
    #[inline(always)]
    fn add(&mut self, hit: Hit<'_>) {
        let event = hit.event;
        self.hits += 1;
        self.bytes_sent = self.bytes_sent.saturating_add(event.bytes_sent);
        self.errors += u64::from(event.status >= 400);
        self.server_errors += u64::from(event.status >= 500);
        self.pageviews += u64::from(hit.is_pageview);
        self.assets += u64::from(hit.is_asset());
        self.timed_hits += u64::from(event.latency_us.is_some());
        self.latency_us = self.latency_us.saturating_add(event.latency_us.unwrap_or(0));
        self.is_mobile |= hit.is_mobile;
        self.conduct.add(hit);
    }

    #[inline]
    fn merge(&mut self, other: &Self) {
        self.hits += other.hits;
        self.bytes_sent = self.bytes_sent.saturating_add(other.bytes_sent);
        self.errors += other.errors;
        self.server_errors += other.server_errors;
        self.pageviews += other.pageviews;
        self.assets += other.assets;
        self.timed_hits += other.timed_hits;
        self.latency_us = self.latency_us.saturating_add(other.latency_us);
        self.is_mobile |= other.is_mobile;
        self.conduct.merge(&other.conduct);
    }

    /// Why the conduct of a session that lasts for `span` makes it a bot's, if it does.
    #[inline]
    pub fn fault(&self, span: Span) -> Option<BotReason> {
        self.conduct.fault(self.pageviews, span)
    }

    /// The verdict on a session that lasts for `span`, if it is a visit. A bot's agent has no
    /// pageviews, so only conduct is left to judge.
    #[inline]
    pub fn visit(&self, span: Span) -> Option<Verdict> {
        let verdict =
            if self.conduct.has(RENDERED) { Verdict::Person } else { Verdict::Unconfirmed };
        (self.pageviews > 0 && self.fault(span).is_none()).then_some(verdict)
    }

    /// Judges the counts of the first release, by all that it kept: the agent, the landing hit, and
    /// whether there was any asset.
    #[cold]
    pub(crate) fn judge_earlier(&mut self, landing: &Landing<'_>) {
        if Patterns::default().agent(&landing.agent()).is_bot(landing.has_own_user) {
            self.pageviews = 0;
        }
        let target = Target::of_path(&access_log::path_of(landing.url).to_ascii_lowercase());
        self.conduct.marks = EARLIER | (u8::from(self.assets > 0) * RENDERED);
        self.conduct.probes =
            u32::from(matches!(target, Target::Login | Target::Probe) && self.pageviews <= 1);
    }

    /// The mean over the hits that have a latency.
    #[inline]
    pub fn mean_latency_ms(&self) -> Option<f64> {
        (self.timed_hits > 0).then(|| self.latency_us as f64 / (self.timed_hits as f64 * 1000.0))
    }
}

/// The least or greatest hit so far by some order: its rank, and the text that breaks ties.
///
/// A rank is one number, so that the usual hit, which changes nothing, costs one comparison.
/// Timestamps are positive and take under 60 bits.
#[derive(Debug, Default)]
struct Pick {
    rank: u64,
    text: Vec<u8>,
}

impl Pick {
    #[inline]
    fn set(&mut self, rank: u64, text: &[u8]) {
        self.rank = rank;
        self.text.clear();
        self.text.extend_from_slice(text);
    }
}

const NOT_PAGEVIEW: u64 = 1 << 62;

/// The hits of a session, or of a part of one.
#[derive(Debug)]
pub struct Activity {
    counts: Counts,
    /// The least hit by (timestamp, is asset, url), ranked as twice the time, plus one for an asset.
    entry: Pick,
    /// The referer of that hit, if it is a redirect. Of hits that tie, the greatest counts.
    redirect_referer: Vec<u8>,
    /// The least hit by (not pageview, timestamp, [`Landing`]), ranked as the time, plus
    /// [`NOT_PAGEVIEW`].
    landing: Pick,
    /// The greatest pageview by (timestamp, path), ranked as the time, or 0 if there is none.
    exit: Pick,
}

impl Default for Activity {
    fn default() -> Self {
        let last = || Pick { rank: u64::MAX, text: Vec::new() };
        let (counts, redirect_referer, exit) = Default::default();
        Self { counts, entry: last(), redirect_referer, landing: last(), exit }
    }
}

/// What an [`Activity`] comes to.
#[non_exhaustive]
pub struct Facts<'a> {
    /// The sums.
    pub counts: Counts,
    /// The url of the least hit by (timestamp, is asset, url).
    pub entry_url: &'a [u8],
    /// The referer of that hit, if it is a redirect.
    pub redirect_referer: &'a [u8],
    /// The first pageview, or the first hit if there is none.
    pub landing: Landing<'a>,
    /// The path of the last pageview, if there is one.
    pub exit_path: &'a [u8],
}

impl Activity {
    /// The sums so far.
    #[inline]
    pub fn counts(&self) -> &Counts {
        &self.counts
    }

    /// Forgets the hits and keeps the buffers.
    #[inline]
    pub fn clear(&mut self) {
        self.counts = Counts::default();
        (self.entry.rank, self.landing.rank, self.exit.rank) = (u64::MAX, u64::MAX, 0);
    }

    /// The buffers of the entry, landing and exit hits, for a caller that loads memory ahead.
    #[inline]
    pub fn buffers(&self) -> [&[u8]; 3] {
        [&self.entry.text, &self.landing.text, &self.exit.text]
    }

    /// The memory that its buffers take.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.redirect_referer.capacity()
            + self.entry.text.capacity()
            + self.landing.text.capacity()
            + self.exit.text.capacity()
    }

    #[inline]
    fn offer_entry(&mut self, rank: u64, url: &[u8], redirect_referer: &[u8]) {
        let held = (&self.entry.text[..], Reverse(&self.redirect_referer[..]));
        if rank
            .cmp(&self.entry.rank)
            .then_with(|| (url, Reverse(redirect_referer)).cmp(&held))
            .is_lt()
        {
            self.entry.set(rank, url);
            self.redirect_referer.clear();
            self.redirect_referer.extend_from_slice(redirect_referer);
        }
    }

    #[inline]
    fn lands_first<'a>(&self, rank: u64, landing: impl FnOnce() -> Landing<'a>) -> bool {
        let by_texts = || landing().compare(Landing::unpack(&self.landing.text));
        rank.cmp(&self.landing.rank).then_with(by_texts).is_lt()
    }

    #[inline]
    fn offer_exit(&mut self, rank: u64, path: &[u8]) {
        if rank.cmp(&self.exit.rank).then_with(|| path.cmp(&self.exit.text)).is_gt() {
            self.exit.set(rank, path);
        }
    }
}

impl Accumulator for Activity {
    type Input<'a> = Hit<'a>;
    type Output<'a> = Facts<'a>;

    #[inline(always)]
    fn add(&mut self, hit: Hit<'_>) {
        let (event, time) = (hit.event, hit.event.timestamp.micros().unsigned_abs());
        let entry_rank = 2 * time + u64::from(hit.is_asset());
        if entry_rank <= self.entry.rank {
            let is_redirect = matches!(event.status, 301..=303 | 307 | 308);
            self.offer_entry(entry_rank, event.url, if is_redirect { event.referer } else { b"" });
        }
        let rank = time + u64::from(!hit.is_pageview) * NOT_PAGEVIEW;
        if self.lands_first(rank, || Landing::of(hit)) {
            self.landing.rank = rank;
            Landing::of(hit).pack(&mut self.landing.text);
        }
        if hit.is_pageview {
            self.offer_exit(time, hit.path);
        }
        self.counts.add(hit);
    }

    fn merge(&mut self, other: &Self) {
        if other.is_empty() {
            return;
        }
        self.offer_entry(other.entry.rank, &other.entry.text, &other.redirect_referer);
        if self.lands_first(other.landing.rank, || Landing::unpack(&other.landing.text)) {
            self.landing.set(other.landing.rank, &other.landing.text);
        }
        if other.counts.pageviews > 0 {
            self.offer_exit(other.exit.rank, &other.exit.text);
        }
        self.counts.merge(&other.counts);
    }

    #[inline]
    fn finalize(&self) -> Facts<'_> {
        Facts {
            counts: self.counts,
            entry_url: &self.entry.text,
            redirect_referer: &self.redirect_referer,
            landing: Landing::unpack(&self.landing.text),
            exit_path: &self.exit.text,
        }
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.counts.hits == 0
    }
}

/// A user's sums over all sessions.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct UserTotals {
    /// All hits.
    pub hits: u64,
    /// The sizes of the responses, up to `u64::MAX`.
    pub bytes_sent: u64,
    /// Hits with status 400 or more.
    pub errors: u64,
    /// The sessions that are people's visits. The totals of one batch may take some back.
    pub person_visits: i64,
}

impl Totals<Activity> for UserTotals {
    #[inline]
    fn add(&mut self, fragment: &Activity) {
        let Counts { hits, bytes_sent, errors, .. } = fragment.counts;
        self.merge(&Self { hits, bytes_sent, errors, person_visits: 0 });
    }

    #[inline]
    fn count_session(&mut self, span: Span, session: &Activity, change: i64) {
        self.person_visits +=
            change * i64::from(session.counts.visit(span) == Some(Verdict::Person));
    }

    #[inline]
    fn merge(&mut self, other: &Self) {
        self.hits += other.hits;
        self.bytes_sent = self.bytes_sent.saturating_add(other.bytes_sent);
        self.errors += other.errors;
        self.person_visits += other.person_visits;
    }
}
