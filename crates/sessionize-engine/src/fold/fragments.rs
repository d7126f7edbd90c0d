//! Folds hits into session fragments in a table small enough to stay in the cache.
//!
//! A fragment takes any hit of its user that is within the gap of it, so it always lies within one
//! session. The oldest fragment leaves for the shuffle when room is needed. Whenever a session ends
//! up in several fragments, the merge joins them.

use std::hash::BuildHasher;

use access_log::{Agent, Config, Event, User};
use sessionize_core::codec::{self, Codec, DecodeError, Decoder};
use sessionize_core::key;
use sessionize_core::time::{Gap, Span, Timestamp};
use sessionize_model::tables::hits::SenderNumbers;
use sessionize_model::{Activity, AgentClass, Hit, PathHash, Requested, Sender};
use smallvec::SmallVec;
use twox_hash::XxHash3_64;
use window_engine::Accumulator;

use super::known_agents::KnownAgents;
use super::periods::OpenPeriods;
use super::stored_hits::ClientFacts;
use crate::error::Result;
use crate::repeats;
use crate::settings::{Places, Rules};
use crate::shuffle::ShuffleWriter;
use sessionize_core::memory::prefetch;

/// A fragment that holds more text than this leaves at once, which bounds the table's memory.
const MOST_HEAP_BYTES: usize = 2 << 10;

/// One fragment in this many has its start noted.
pub(crate) const SAMPLE_EVERY: usize = 256;

/// The hashes by which a hit's open fragment, its agent and the kind of its path are found.
#[derive(Clone, Copy, Default)]
pub(super) struct Hashes {
    /// It is fixed, as it goes into the hit's hash.
    user_hash: u64,
    agent_hash: u64,
    pub path_hash: PathHash,
}

impl Hashes {
    #[inline(always)]
    pub(super) fn of(event: &Event<'_>) -> Self {
        let agent_hash = XxHash3_64::oneshot(event.user_agent);
        let (name, own_agent) = user_of(event, agent_hash);
        Self {
            user_hash: XxHash3_64::oneshot(name) ^ own_agent.unwrap_or(0).rotate_left(1),
            agent_hash,
            path_hash: PathHash::of(event),
        }
    }

    /// The hash by which the repeats of `event` are found.
    #[inline(always)]
    pub(super) fn of_hit(self, event: &Event<'_>) -> u64 {
        repeats::hit_hash(event, self.user_hash, self.path_hash)
    }
}

#[derive(Default)]
#[repr(align(64))]
struct Slot {
    user_hash: u64,
    /// The fixed hash of `user_id`, with which its keys start.
    group_hash: u64,
    /// A fragment keeps to one local day, so that its client can be counted once for all its hits.
    day: i32,
    /// The last window in which the user was counted as a visitor.
    visited_window: Option<Timestamp>,
    /// For a user who is a client and an agent.
    agent_hash: Option<u64>,
    /// The length of the name or the client at the start of `user_id`.
    name_length: usize,
    user_id: SmallVec<[u8; 64]>,
    /// The last hit's agent, which spares the next hit a look-up. As in a user's id, its hash
    /// stands for it.
    class: Option<AgentClass>,
    packed_agent: Vec<u8>,
    client: KnownClient,
    numbers: SenderNumbers,
    span: Span,
    activity: Activity,
}

/// What was found out about the last hit's client.
#[derive(Default)]
struct KnownClient {
    /// A hash of the client, unless that is part of the user's id, the country that its line gave, and
    /// whether that named its user.
    key: Option<(u64, Option<[u8; 2]>, bool)>,
    facts: ClientFacts,
}

const SLOT_LINES: usize = size_of::<Slot>() / 64;

/// The user's name, or the client and the agent's hash.
#[inline]
fn user_of<'a>(event: &Event<'a>, agent_hash: u64) -> (&'a [u8], Option<u64>) {
    match event.user {
        User::Named(name) => (name, None),
        User::ClientAndAgent => (event.client_ip, Some(agent_hash)),
    }
}

pub(super) struct OpenFragments {
    gap: Gap,
    hasher: foldhash::fast::RandomState,
    agents: KnownAgents,
    config: Config,
    places: Places,
    /// The slot last opened for each range of hashes. It forgets on a collision, and then a
    /// fragment is merely split.
    index: Vec<u16>,
    /// A ring, in which the oldest fragment makes room for the next.
    slots: Vec<Slot>,
    oldest: usize,
    closed: ClosedFragments,
    key: Vec<u8>,
    value: Vec<u8>,
}

/// Records of (user, start) and (length, [`Activity`]), partitioned by user.
pub(super) struct ClosedFragments {
    pub records: ShuffleWriter,
    pub sampled_starts: Vec<Timestamp>,
    count: usize,
}

/// Splits a record of [`ClosedFragments`] into the user, the span and the encoded [`Activity`].
#[inline]
pub(crate) fn parse_fragment<'a>(
    key: &'a [u8],
    value: &'a [u8],
) -> Result<(&'a [u8], Span, &'a [u8]), DecodeError> {
    let (user_id, start) = key::split_group(key)?;
    let (start, mut value) = (key::split_time(start)?.0, Decoder::new(value));
    let end = Timestamp::from_micros(start.micros().wrapping_add_unsigned(value.u64()?));
    Ok((user_id, Span::new(start, end), value.rest()))
}

impl OpenFragments {
    pub(super) fn new(gap: Gap, rules: &Rules, capacity: usize, records: ShuffleWriter) -> Self {
        Self {
            gap,
            hasher: foldhash::fast::RandomState::default(),
            agents: KnownAgents::new(rules.patterns.clone()),
            config: rules.config.clone(),
            places: rules.places.clone(),
            index: vec![0; (capacity * 8).next_power_of_two()],
            slots: Vec::from_iter((0..capacity).map(|_| Slot::default())),
            oldest: 0,
            closed: ClosedFragments { records, sampled_starts: Vec::new(), count: 0 },
            key: Vec::new(),
            value: Vec::new(),
        }
    }

    /// Hashes an event, and starts to load its cell of the index. A batch takes three passes, of
    /// which this is the first, so that its cache misses overlap.
    #[inline(always)]
    pub(super) fn hash(&self, event: &Event<'_>) -> Hashes {
        let hashes = Hashes::of(event);
        prefetch(&self.index[self.cell(hashes.user_hash)], 1);
        self.agents.prefetch(hashes.agent_hash);
        hashes
    }

    /// Starts to load the slot that the index names. This is the second pass.
    #[inline]
    pub(super) fn prefetch(&self, hashes: &Hashes) {
        prefetch(&self.slots[usize::from(self.index[self.cell(hashes.user_hash)])], SLOT_LINES);
    }

    #[inline]
    fn cell(&self, hash: u64) -> usize {
        hash as usize & (self.index.len() - 1)
    }

    /// Folds an event, and shows `make_row` its hit, its user's id and its sender. Unless the `facts` of
    /// its client are given, they are looked up.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        event: &Event<'_>,
        requested: Requested<'_>,
        facts: Option<&ClientFacts>,
        hashes: Hashes,
        periods: &mut OpenPeriods,
        make_row: impl FnOnce(Hit<'_>, (&[u8], &Sender<'_>), &mut SenderNumbers),
    ) -> Agent {
        let day = periods.day_of(event.timestamp);
        let at = self.fragment_for(event, hashes, day, periods);
        let slot = &mut self.slots[at];
        slot.span = slot.span.cover(Span::at(event.timestamp));
        let is_last = |class: &AgentClass| class.agent.hash() == hashes.agent_hash;
        let class = slot.class.filter(is_last).unwrap_or_else(|| {
            let (hash, packed) = (hashes.agent_hash, &mut slot.packed_agent);
            slot.numbers = SenderNumbers::default();
            *slot.class.insert(self.agents.look_up(hash, event.user_agent, packed))
        });
        let is_named = slot.agent_hash.is_none() && !event.client_ip.is_empty();
        let client_hash = if is_named { self.hasher.hash_one(event.client_ip) } else { 0 };
        let (client, key) =
            (&mut slot.client, Some((client_hash, event.country, event.has_own_user)));
        if client.key != key {
            (client.key, slot.numbers) = (key, SenderNumbers::default());
            if facts.is_none() {
                client.facts.is_proxy = self.config.is_proxy(event.client_ip);
                self.places.find(event.client_ip, event.country, &mut client.facts.packed_place);
            }
        }
        let (mut sender, facts) =
            (Sender::new(class, &slot.packed_agent), facts.unwrap_or(&client.facts));
        (sender.is_proxy, sender.packed_place) = (facts.is_proxy, &facts.packed_place);
        let hit = Hit::new(event, requested, sender);
        make_row(hit, (&slot.user_id, &sender), &mut slot.numbers);
        slot.activity.add(hit);
        let (window, traffic) = periods.add(hit, day);
        if hit.is_pageview && slot.visited_window.replace(window) != Some(window) {
            traffic.add_visitor(slot.group_hash);
        }
        if is_named {
            periods.count_client(day, event.client_ip, 1);
        }
        if slot.activity.heap_bytes() + slot.packed_agent.capacity() > MOST_HEAP_BYTES {
            self.close(at, periods);
            self.slots[at] = Slot::default();
        }
        class.agent
    }

    /// The agent of an event that is not added.
    pub(super) fn agent_of(&mut self, event: &Event<'_>, hashes: Hashes) -> Agent {
        self.agents.look_up(hashes.agent_hash, event.user_agent, &mut self.value).agent
    }

    #[inline(always)]
    fn fragment_for(
        &mut self,
        event: &Event<'_>,
        hashes: Hashes,
        day: i32,
        periods: &mut OpenPeriods,
    ) -> usize {
        let ((name, own_agent), time) = (user_of(event, hashes.agent_hash), event.timestamp);
        let is_users = |slot: &Slot| {
            (slot.user_hash, slot.agent_hash) == (hashes.user_hash, own_agent)
                && &slot.user_id[..slot.name_length] == name
                && !slot.activity.is_empty()
        };
        let is_near = |slot: &Slot| {
            (slot.day == day)
                & self.gap.bridges(slot.span.end(), time)
                & self.gap.bridges(time, slot.span.start())
        };
        let mut cell = self.cell(hashes.user_hash);
        let latest = usize::from(self.index[cell]);
        if is_users(&self.slots[latest]) {
            if is_near(&self.slots[latest]) {
                return latest;
            }
            // Out of order, a busy user has many fragments open: one per slice of time a gap wide.
            if time < self.slots[latest].span.start() {
                let slice = time.micros() / self.gap.micros().max(1);
                cell = self.cell(self.hasher.hash_one((hashes.user_hash, slice)));
                let earlier = usize::from(self.index[cell]);
                if is_users(&self.slots[earlier]) && is_near(&self.slots[earlier]) {
                    return earlier;
                }
            }
        }
        let at = self.open(event, hashes, day, periods);
        self.index[cell] = at as u16;
        at
    }

    #[inline(never)]
    fn open(
        &mut self,
        event: &Event<'_>,
        hashes: Hashes,
        day: i32,
        periods: &mut OpenPeriods,
    ) -> usize {
        let at = self.oldest;
        self.oldest = if at + 1 == self.slots.len() { 0 } else { at + 1 };
        // The slots that leave next have long been out of the cache.
        if let Some([next, after_next]) = self.slots.get(at + 1..at + 3) {
            let [entry, landing, exit] = next.activity.buffers();
            prefetch(entry, 1);
            prefetch(landing, 3);
            prefetch(exit, 1);
            prefetch(&next.packed_agent[..], 1);
            let records = &self.closed.records;
            records.prefetch(key::partition(&next.group_hash.to_be_bytes(), records.partitions()));
            prefetch(after_next, SLOT_LINES);
        }
        self.close(at, periods);
        self.key.clear();
        event.write_user_id(&mut self.key);
        let slot = &mut self.slots[at];
        slot.user_id.clear();
        slot.user_id.extend_from_slice(&self.key);
        slot.group_hash = key::group_hash(&self.key);
        let (name, own_agent) = user_of(event, hashes.agent_hash);
        (slot.user_hash, slot.agent_hash) = (hashes.user_hash, own_agent);
        (slot.name_length, slot.span) = (name.len(), Span::at(event.timestamp));
        (slot.day, slot.visited_window) = (day, None);
        at
    }

    fn close(&mut self, at: usize, periods: &mut OpenPeriods) {
        let slot = &mut self.slots[at];
        if slot.activity.is_empty() {
            return;
        }
        if slot.agent_hash.is_some() {
            periods.count_client(
                slot.day,
                &slot.user_id[..slot.name_length],
                slot.activity.counts().hits,
            );
        }
        self.key.clear();
        key::push_group(&mut self.key, &slot.user_id);
        key::push_time(&mut self.key, slot.span.start());
        self.value.clear();
        codec::put_u64(&mut self.value, slot.span.micros());
        slot.activity.encode(&mut self.value);
        slot.activity.clear();
        (slot.class, slot.client.key) = (None, None);

        let closed = &mut self.closed;
        closed.records.push(
            key::partition(&self.key, closed.records.partitions()),
            &self.key,
            &[&self.value],
        );
        if closed.count.is_multiple_of(SAMPLE_EVERY) {
            closed.sampled_starts.push(slot.span.start());
        }
        closed.count += 1;
    }

    pub(super) fn spill_if_full(&mut self) -> Result<()> {
        self.closed.records.spill_if_full()
    }

    pub(super) fn close_all(&mut self, periods: &mut OpenPeriods) {
        (0..self.slots.len()).for_each(|at| self.close(at, periods));
    }

    /// Call it after [`close_all`](Self::close_all).
    pub(super) fn finish(self) -> ClosedFragments {
        self.closed
    }
}
