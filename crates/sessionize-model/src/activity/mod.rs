//! What a session keeps of its hits, and a user of all sessions.
//!
//! Every field is a sum, or the least or greatest hit by a total order, so the result does not
//! depend on the order in which hits and fragments arrive.

mod encoding;

use std::cmp::Ordering;

use access_log::{Event, User};
use sessionize_core::codec::{self, Decoder};
use window_engine::{Accumulator, Totals};

use crate::{Hit, packed_agent};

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
    /// Hits that are pageviews.
    pub pageviews: u64,
    /// Hits for assets.
    pub assets: u64,
    pub(crate) timed_hits: u64,
    pub(crate) latency_us: u64,
    /// Whether any hit is from a mobile device.
    pub is_mobile: bool,
}

impl Counts {
    #[inline]
    fn of(hit: Hit<'_>) -> Self {
        Self {
            hits: 1,
            bytes_sent: hit.event.bytes_sent,
            errors: u64::from(hit.event.status >= 400),
            server_errors: u64::from(hit.event.status >= 500),
            pageviews: u64::from(hit.is_pageview),
            assets: u64::from(hit.is_asset),
            timed_hits: u64::from(hit.event.latency_us.is_some()),
            latency_us: hit.event.latency_us.unwrap_or(0),
            is_mobile: hit.is_mobile,
        }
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
    }

    /// Whether the session is a visit, which takes a pageview.
    #[inline]
    pub fn is_visit(&self) -> bool {
        self.pageviews > 0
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

/// The landing hit's texts, in the order in which they break ties. Empty is absent.
#[derive(Clone, Copy)]
pub struct Landing<'a> {
    /// The url as logged.
    pub url: &'a [u8],
    /// The referer as logged.
    pub referer: &'a [u8],
    /// The host that was asked.
    pub host: &'a [u8],
    /// Nothing if it is the start of the user's id, as it mostly is.
    pub(crate) client_ip: Option<&'a [u8]>,
    /// The agent in its [packed form](crate::packed_agent).
    pub packed_agent: &'a [u8],
}

impl<'a> Landing<'a> {
    #[inline]
    fn of(hit: Hit<'a>) -> Self {
        let Event { url, referer, host, client_ip, .. } = *hit.event;
        let client_ip = (hit.event.user != User::ClientAndAgent).then_some(client_ip);
        Self { url, referer, host, client_ip, packed_agent: hit.packed_agent }
    }

    /// The client's address, given the id of the session's user.
    #[inline]
    pub fn client_ip(&self, user_id: &'a [u8]) -> &'a [u8] {
        let suffix = if self.packed_agent.is_empty() { 0 } else { "#0123456789abcdef".len() };
        self.client_ip.unwrap_or(&user_id[..user_id.len().saturating_sub(suffix)])
    }

    fn compare(self, other: Landing<'_>) -> Ordering {
        let agent = |packed| {
            let mut agent = Vec::new();
            packed_agent::unpack(packed, &mut agent);
            agent
        };
        let mine = (self.url, self.referer, self.host, self.client_ip);
        match mine.cmp(&(other.url, other.referer, other.host, other.client_ip)) {
            Ordering::Equal if self.packed_agent != other.packed_agent => {
                agent(self.packed_agent).cmp(&agent(other.packed_agent))
            }
            order => order,
        }
    }

    fn pack(self, out: &mut Vec<u8>) {
        out.clear();
        for field in [self.url, self.referer, self.host, self.packed_agent] {
            codec::put_bytes(out, field);
        }
        if let Some(client_ip) = self.client_ip {
            codec::put_bytes(out, client_ip);
        }
    }

    #[inline]
    fn unpack(packed: &'a [u8]) -> Self {
        let mut input = Decoder::new(packed);
        let mut next = || input.bytes().unwrap_or_default();
        let (url, referer, host, packed_agent) = (next(), next(), next(), next());
        Self { url, referer, host, packed_agent, client_ip: input.bytes().ok() }
    }
}

/// The hits of a session, or of a part of one.
#[derive(Debug)]
pub struct Activity {
    counts: Counts,
    /// The least hit by (timestamp, is asset, url), ranked as twice the time, plus one for an asset.
    entry: Pick,
    /// The least hit by (not pageview, timestamp, [`Landing`]), ranked as the time, plus
    /// [`NOT_PAGEVIEW`].
    landing: Pick,
    /// The greatest pageview by (timestamp, path), ranked as the time, or 0 if there is none.
    exit: Pick,
}

impl Default for Activity {
    fn default() -> Self {
        let last = || Pick { rank: u64::MAX, text: Vec::new() };
        Self { counts: Counts::default(), entry: last(), landing: last(), exit: Pick::default() }
    }
}

/// What an [`Activity`] comes to.
#[non_exhaustive]
pub struct Facts<'a> {
    /// The sums.
    pub counts: Counts,
    /// The url of the least hit by (timestamp, is asset, url).
    pub entry_url: &'a [u8],
    /// The first pageview, or the first hit if there is none.
    pub landing: Landing<'a>,
    /// The landing and exit paths, if there is a pageview.
    pub paths: Option<(&'a [u8], &'a [u8])>,
}

impl<'a> Facts<'a> {
    #[inline]
    pub(crate) fn new(
        counts: Counts,
        entry_url: &'a [u8],
        landing: Landing<'a>,
        exit_path: &'a [u8],
    ) -> Self {
        let paths = counts.is_visit().then(|| (access_log::path_of(landing.url), exit_path));
        Self { counts, entry_url, landing, paths }
    }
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
        self.entry.text.capacity() + self.landing.text.capacity() + self.exit.text.capacity()
    }

    #[inline]
    fn offer_entry(&mut self, rank: u64, url: &[u8]) {
        if rank.cmp(&self.entry.rank).then_with(|| url.cmp(&self.entry.text)).is_lt() {
            self.entry.set(rank, url);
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
        self.offer_entry(2 * time + u64::from(hit.is_asset), event.url);
        let rank = time + u64::from(!hit.is_pageview) * NOT_PAGEVIEW;
        if self.lands_first(rank, || Landing::of(hit)) {
            self.landing.rank = rank;
            Landing::of(hit).pack(&mut self.landing.text);
        }
        if hit.is_pageview {
            self.offer_exit(time, event.path());
        }
        self.counts.merge(&Counts::of(hit));
    }

    fn merge(&mut self, other: &Self) {
        if other.is_empty() {
            return;
        }
        self.offer_entry(other.entry.rank, &other.entry.text);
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
        Facts::new(
            self.counts,
            &self.entry.text,
            Landing::unpack(&self.landing.text),
            &self.exit.text,
        )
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
}

impl Totals<Activity> for UserTotals {
    #[inline]
    fn add(&mut self, fragment: &Activity) {
        let Counts { hits, bytes_sent, errors, .. } = fragment.counts;
        self.merge(&Self { hits, bytes_sent, errors });
    }

    #[inline]
    fn merge(&mut self, other: &Self) {
        self.hits += other.hits;
        self.bytes_sent = self.bytes_sent.saturating_add(other.bytes_sent);
        self.errors += other.errors;
    }
}
