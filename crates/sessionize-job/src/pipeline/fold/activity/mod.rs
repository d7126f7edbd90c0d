//! What a session keeps of its hits.
//!
//! Every field is a sum, or the least or greatest hit by a total order, so the result does not
//! depend on the order in which hits and fragments arrive.

mod encoding;
mod user_totals;

use std::cmp::Ordering;

use access_log::{Agent, Event, User};
use sessionize_core::codec::{self, Decoder};
use window_engine::Accumulator;

pub(crate) use self::user_totals::UserTotals;
use super::packed_agent;
use crate::system::prefetch::prefetch;

/// An accepted line, classified.
#[derive(Clone, Copy)]
pub(crate) struct Hit<'a> {
    pub event: &'a Event<'a>,
    packed_agent: &'a [u8],
    pub is_asset: bool,
    pub is_pageview: bool,
    pub is_mobile: bool,
    pub is_bot: bool,
}

impl<'a> Hit<'a> {
    #[inline]
    pub(crate) fn new(
        event: &'a Event<'a>,
        is_asset: bool,
        agent: Agent,
        packed_agent: &'a [u8],
    ) -> Self {
        let is_get = event.method == b"GET" || event.method.is_empty();
        let succeeded = matches!(event.status, 200..=299 | 304);
        Self {
            event,
            packed_agent,
            is_asset,
            is_pageview: is_get & succeeded & !is_asset & !agent.is_bot(),
            is_mobile: event.is_mobile.unwrap_or(agent.is_mobile()),
            is_bot: agent.is_bot(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub hits: u64,
    pub bytes_sent: u64,
    pub errors: u64,
    pub server_errors: u64,
    pub pageviews: u64,
    pub assets: u64,
    timed_hits: u64,
    latency_us: u64,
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

    pub(crate) fn mean_latency_ms(&self) -> Option<f64> {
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
pub(crate) struct Landing<'a> {
    pub url: &'a [u8],
    pub referer: &'a [u8],
    pub host: &'a [u8],
    /// Nothing if it is the start of the user's id, as it mostly is.
    client_ip: Option<&'a [u8]>,
    pub packed_agent: &'a [u8],
}

impl<'a> Landing<'a> {
    fn of(hit: Hit<'a>) -> Self {
        let Event { url, referer, host, client_ip, .. } = *hit.event;
        let client_ip = (hit.event.user != User::ClientAndAgent).then_some(client_ip);
        Self { url, referer, host, client_ip, packed_agent: hit.packed_agent }
    }

    pub(crate) fn client_ip(&self, user_id: &'a [u8]) -> &'a [u8] {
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
pub(crate) struct Activity {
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
pub(crate) struct Facts<'a> {
    pub counts: Counts,
    pub entry_url: &'a [u8],
    pub landing: Landing<'a>,
    /// The landing and exit paths, if there is a pageview.
    pub paths: Option<(&'a [u8], &'a [u8])>,
}

impl<'a> Facts<'a> {
    #[inline]
    fn new(counts: Counts, entry_url: &'a [u8], landing: &'a [u8], exit_path: &'a [u8]) -> Self {
        let landing = Landing::unpack(landing);
        let paths = (counts.pageviews > 0).then(|| (access_log::path_of(landing.url), exit_path));
        Self { counts, entry_url, landing, paths }
    }
}

impl Activity {
    pub(crate) fn counts(&self) -> &Counts {
        &self.counts
    }

    /// Forgets the hits and keeps the buffers.
    pub(super) fn clear(&mut self) {
        self.counts = Counts::default();
        (self.entry.rank, self.landing.rank, self.exit.rank) = (u64::MAX, u64::MAX, 0);
    }

    pub(super) fn prefetch(&self) {
        prefetch(&self.entry.text[..], 1);
        prefetch(&self.landing.text[..], 3);
        prefetch(&self.exit.text[..], 1);
    }

    pub(super) fn heap_bytes(&self) -> usize {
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
        Facts::new(self.counts, &self.entry.text, &self.landing.text, &self.exit.text)
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.counts.hits == 0
    }
}
