//! Carries out what a machine asks for, up to its next timer.

use std::collections::VecDeque;
use std::time::{Duration, UNIX_EPOCH};

use reaper_fsm::{Action, Candidate, Event, KeyClass, Outcome, Partition, Policy, Reaper};

use super::audit::Audit;
use crate::error::{Error, Result};

/// Where a bucket's keys are.
pub(crate) trait Keys {
    type Key: Ord + Clone;

    /// Whether the keys after one that cannot be deleted are still worth trying.
    const ARE_INDEPENDENT: bool;

    fn scan(&mut self) -> Result<Vec<(Self::Key, KeyClass)>>;

    fn delete(&mut self, candidate: &Candidate<Self::Key>) -> Result<Outcome>;

    /// The deletions per second for a cycle that found this many keys, if they are limited.
    fn rate(&self, _found: usize) -> Option<u32> {
        None
    }

    /// Called after a cycle without an error.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }
}

pub(crate) struct Machine<K> {
    reaper: Reaper<K>,
    actions: VecDeque<Action<K>>,
}

impl<K: Ord + Clone> Machine<K> {
    pub(crate) fn new(bucket: &str, policy: Policy) -> Self {
        Self { reaper: Reaper::new(bucket, policy, [Partition::WHOLE]), actions: VecDeque::new() }
    }

    /// Returns the record of the cycle, if one ended.
    pub(crate) fn tick(&mut self, keys: &mut impl Keys<Key = K>) -> Result<Option<Audit>> {
        let mut ended = None;
        self.send(Event::Tick)?;
        while let Some(action) = self.actions.pop_front() {
            let done = match action {
                Action::Scan(_) => self.scan(keys),
                Action::Delete(batch) => self.delete(keys, batch),
                // The next tick comes when it comes, and the machine knows if it is early.
                Action::WakeAt(_) => continue,
                Action::Record(mut record) => {
                    if record.error.is_none() {
                        let started = now()?;
                        record.error = keys.settle().err().map(|error| error.to_string());
                        record.duration += now()?.saturating_sub(started);
                    }
                    ended = Some(Audit::ending_now(record));
                    continue;
                }
            };
            self.send(done.unwrap_or_else(|error| Event::CycleError(error.to_string())))?;
        }
        Ok(ended)
    }

    fn send(&mut self, event: Event<K>) -> Result<()> {
        self.actions.extend(self.reaper.handle(event, now()?));
        Ok(())
    }

    fn scan(&mut self, keys: &mut impl Keys<Key = K>) -> Result<Event<K>> {
        let found = keys.scan()?;
        self.reaper.set_rate(keys.rate(found.len()));
        for (key, class) in found {
            self.send(Event::KeyScanned(key, class))?;
        }
        Ok(Event::SegmentDone)
    }

    fn delete<S: Keys<Key = K>>(
        &mut self,
        keys: &mut S,
        batch: Vec<Candidate<K>>,
    ) -> Result<Event<K>> {
        let mut first_error = None;
        for candidate in batch {
            match keys.delete(&candidate) {
                Ok(outcome) => self.send(Event::KeyReaped(candidate.key, outcome))?,
                Err(error) if S::ARE_INDEPENDENT => first_error = first_error.or(Some(error)),
                Err(error) => return Err(error),
            }
        }
        first_error.map_or(Ok(Event::BatchAcknowledged), Err)
    }
}

/// A cycle at every tick, which takes all that is due: there are only ever a few directories, and
/// a run must not wait.
pub(crate) fn unlimited(tombstone_age: Duration) -> Policy {
    let mut policy = Policy::default();
    policy.tombstone_age = tombstone_age;
    policy.sibling_age = Duration::ZERO;
    policy.interval = Duration::ZERO;
    policy.keys_per_cycle = None;
    policy.deletions_per_second = None;
    policy
}

fn now() -> Result<Duration> {
    UNIX_EPOCH.elapsed().map_err(|_| Error::ClockBeforeEpoch)
}
