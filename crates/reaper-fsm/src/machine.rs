//! The transitions.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;
use std::time::Duration;

use crate::throttle::TokenBucket;
use crate::{Action, Audit, Candidate, Event, KeyClass, Outcome, Partition, Policy, State};

/// Decides which keys of one bucket to delete, and when. The caller scans, deletes and keeps time.
#[derive(Clone, Debug)]
pub struct Reaper<K> {
    bucket: String,
    policy: Policy,
    partitions: Vec<Partition>,
    /// It outlives a cycle, so that short cycles cannot beat the rate.
    throttle: Option<TokenBucket>,
    state: State,
    is_shut_down: bool,
    /// Of the cycle under way, or else of the last one.
    started_at: Option<Duration>,
    cycle: Cycle<K>,
}

#[derive(Clone, Debug)]
struct Cycle<K> {
    partitions_begun: usize,
    scanned: u64,
    reaped: u64,
    condemned: BTreeMap<K, KeyClass>,
    /// The unreported keys of the batch that is out, if one is.
    batch: Option<BTreeSet<K>>,
}

impl<K> Cycle<K> {
    fn new() -> Self {
        Self { partitions_begun: 0, scanned: 0, reaped: 0, condemned: BTreeMap::new(), batch: None }
    }
}

impl<K: Ord + Clone> Reaper<K> {
    /// An idle reaper that scans `partitions` in their order. Its first tick starts a cycle.
    ///
    /// With no partition, or with one whose first token is above its last, every cycle fails at
    /// once, and its [`Audit`] says why.
    pub fn new(
        bucket: impl Into<String>,
        policy: Policy,
        partitions: impl IntoIterator<Item = Partition>,
    ) -> Self {
        Self {
            bucket: bucket.into(),
            policy,
            partitions: partitions.into_iter().collect(),
            throttle: policy.deletions_per_second.map(TokenBucket::full),
            state: State::Idle,
            is_shut_down: false,
            started_at: None,
            cycle: Cycle::new(),
        }
    }

    /// Where it is in its cycle.
    pub fn state(&self) -> State {
        self.state
    }

    /// Changes [`Policy::deletions_per_second`], and starts again from a full token bucket.
    pub fn set_rate(&mut self, deletions_per_second: Option<u32>) {
        self.throttle = deletions_per_second.map(TokenBucket::full);
    }

    /// Takes an event that happened at `now`, and returns what to do about it, in order.
    ///
    /// `now` counts from any fixed origin, the same as that of the keys' times.
    #[must_use = "the cycle stalls unless its actions are carried out"]
    pub fn handle(&mut self, event: Event<K>, now: Duration) -> Vec<Action<K>> {
        let has_batch_out = self.cycle.batch.is_some();
        match (self.state, event) {
            (State::Idle, Event::Tick) if !self.is_shut_down => self.start_if_due(now),
            (State::Scanning, Event::KeyScanned(key, class)) => {
                self.consider(key, class, now);
                Vec::new()
            }
            (State::Scanning, Event::SegmentDone) => self.scan_on(now),
            (State::Reaping, Event::Tick) if !has_batch_out => vec![self.next_batch(now)],
            (State::Reaping, Event::KeyReaped(key, outcome)) => {
                let was_out = self.cycle.batch.as_mut().is_some_and(|batch| batch.remove(&key));
                self.cycle.reaped += u64::from(was_out && outcome != Outcome::Revived);
                Vec::new()
            }
            (State::Reaping, Event::BatchAcknowledged) if has_batch_out => {
                self.cycle.batch = None;
                // Even with tokens in hand: the caller decides what else to do between batches.
                if self.cycle.condemned.is_empty() {
                    self.finish(None, now)
                } else {
                    vec![self.wait_for_token(now)]
                }
            }
            (State::Scanning | State::Reaping, Event::CycleError(error)) => {
                self.finish(Some(error), now)
            }
            (state, Event::Shutdown) => {
                self.is_shut_down = true;
                if state == State::Idle {
                    return Vec::new();
                }
                self.finish(Some("shut down".into()), now)
            }
            _ => Vec::new(),
        }
    }

    fn start_if_due(&mut self, now: Duration) -> Vec<Action<K>> {
        let due = self.next_cycle_at(now);
        if now < due {
            return vec![Action::WakeAt(due)];
        }
        (self.state, self.started_at) = (State::Scanning, Some(now));
        match self.partition_error() {
            Some(error) => self.finish(Some(error), now),
            None => self.scan_on(now),
        }
    }

    /// Why a cycle would miss keys that the caller means it to find, if it would.
    fn partition_error(&self) -> Option<String> {
        if self.partitions.is_empty() {
            let error = "there is no partition to scan; if they come from a ring, check that this \
                         peer has a token in it and that there is at least one replica";
            return Some(error.to_owned());
        }
        let Partition { first, last } = self.partitions.iter().find(|p| p.first > p.last)?;
        Some(format!(
            "the partition from {first} to {last} holds no token; give a range that wraps as two"
        ))
    }

    /// A clock that has stepped back to before the last cycle does not put the next one off.
    fn next_cycle_at(&self, now: Duration) -> Duration {
        let last = self.started_at.filter(|started| *started <= now);
        last.map_or(now, |started| started.saturating_add(self.policy.interval).max(now))
    }

    fn consider(&mut self, key: K, class: KeyClass, now: Duration) {
        let Cycle { scanned, condemned, .. } = &mut self.cycle;
        *scanned += 1;
        condemned.remove(&key);
        let has_room = self.policy.keys_per_cycle.is_none_or(|cap| condemned.len() < cap);
        if has_room && self.policy.condemns(class, now) {
            condemned.insert(key, class);
        }
    }

    fn scan_on(&mut self, now: Duration) -> Vec<Action<K>> {
        if let Some(partition) = self.partitions.get(self.cycle.partitions_begun) {
            self.cycle.partitions_begun += 1;
            return vec![Action::Scan(*partition)];
        }
        if self.cycle.condemned.is_empty() {
            return self.finish(None, now);
        }
        self.state = State::Reaping;
        vec![self.next_batch(now)]
    }

    fn next_batch(&mut self, now: Duration) -> Action<K> {
        let waiting = self.cycle.condemned.len();
        let allowed = self.throttle.as_mut().map_or(waiting, |tokens| tokens.take(waiting, now));
        if allowed == 0 {
            return self.wait_for_token(now);
        }
        let batch: Vec<_> = iter::from_fn(|| self.cycle.condemned.pop_first())
            .take(allowed)
            .map(|(key, class)| Candidate { key, class })
            .collect();
        self.cycle.batch = Some(batch.iter().map(|candidate| candidate.key.clone()).collect());
        Action::Delete(batch)
    }

    fn wait_for_token(&mut self, now: Duration) -> Action<K> {
        Action::WakeAt(self.throttle.as_mut().map_or(now, |tokens| tokens.ready_at(now)))
    }

    /// The only way back to idle, which is why every cycle has exactly one record.
    fn finish(&mut self, error: Option<String>, now: Duration) -> Vec<Action<K>> {
        let Cycle { scanned, reaped, .. } = std::mem::replace(&mut self.cycle, Cycle::new());
        self.state = State::Idle;
        let duration = now.saturating_sub(self.started_at.unwrap_or(now));
        let audit = Audit { bucket: self.bucket.clone(), scanned, reaped, duration, error };
        let timer = (!self.is_shut_down).then(|| Action::WakeAt(self.next_cycle_at(now)));
        iter::once(Action::Record(audit)).chain(timer).collect()
    }
}
