//! A store with windows, deadlines and marks in it, which restarts after every commit.

use std::path::Path;
use std::time::Duration;

use proptest::test_runner::{Config as ProptestConfig, RngSeed};
use sessionize_core::key;
use sessionize_core::state::{MemoryStore, Space, StateError, StateReader, StateStore};
use sessionize_core::time::{Gap, Span, Timestamp, Width};
use state_store::DiskStore;
use tempfile::TempDir;
use window_engine::{
    Accumulator, Count, ExpiryIndex, HighWaterMarks, SessionChange, SessionWindows, TumblingChange,
    TumblingEvent, TumblingWindows, Window,
};

use crate::spy::Spy;

pub(crate) const GAP: i64 = 5;
pub(crate) const WIDTH: i64 = 10;
pub(crate) const WINDOWS: Space = Space(0);
pub(crate) const EXPIRY: Space = Space(1);
pub(crate) const MARKS: Space = Space(2);

pub(crate) type Event = TumblingEvent<'static, Count>;
pub(crate) const ADD: Event = TumblingEvent::Add(());
pub(crate) const REMOVE: Event = TumblingEvent::Remove(());

pub(crate) fn at(micros: i64) -> Timestamp {
    Timestamp::from_micros(micros)
}

pub(crate) fn width() -> Width {
    Width::new(Duration::from_micros(WIDTH as u64)).unwrap()
}

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

pub(crate) fn gap() -> Gap {
    Gap::new(Duration::from_micros(GAP as u64))
}

pub(crate) fn sessions() -> SessionWindows<Count> {
    SessionWindows::new(WINDOWS, gap())
}

pub(crate) fn click(group: &str, time: i64) -> (&str, Span, Count) {
    (group, Span::at(at(time)), Count(1))
}

pub(crate) fn ignore<A>(_: SessionChange<'_, A, ()>) -> Result<(), StateError> {
    Ok(())
}

pub(crate) fn windows() -> TumblingWindows<Count> {
    TumblingWindows::new(WINDOWS, width())
}

pub(crate) fn expiry() -> ExpiryIndex {
    ExpiryIndex::new(EXPIRY)
}

pub(crate) fn marks() -> HighWaterMarks {
    HighWaterMarks::new(MARKS)
}

/// What sorts groups as batches take them.
pub(crate) fn group_key(group: &str) -> Vec<u8> {
    let mut key = Vec::new();
    key::push_group(&mut key, group.as_bytes());
    key
}

/// A report that writes each change to `log`, as in `update a@10 #0 1 -> 2`.
pub(crate) fn log_to(
    log: &mut Vec<String>,
) -> impl FnMut(TumblingChange<'_, Count>) -> Result<(), StateError> {
    let name = |window: &Window<'_, Count>| {
        assert_eq!(window.span.micros(), WIDTH as u64);
        assert_eq!(window.encoded, [window.value.0 as u8]);
        let (group, start) = (window.group.escape_ascii(), window.span.start().micros());
        format!("{group}@{start} #{}", window.row)
    };
    move |change| {
        log.push(match change {
            TumblingChange::Insert(now) => {
                format!("insert {} {}", name(&now), now.value.finalize())
            }
            TumblingChange::Remove(last) => format!("remove {} {}", name(&last), last.value.0),
            TumblingChange::Update { prior, now, .. } => {
                let prior = prior.map_or("?".to_owned(), |prior| prior.0.to_string());
                format!("update {} {prior} -> {}", name(&now), now.value.0)
            }
            other => panic!("unexpected {other:?}"),
        });
        Ok(())
    }
}

pub(crate) trait Backend: StateStore + Sized {
    fn restart(self, directory: &Path) -> Self;
}

impl Backend for MemoryStore {
    fn restart(self, _: &Path) -> Self {
        self
    }
}

impl Backend for DiskStore {
    fn restart(self, directory: &Path) -> Self {
        drop(self);
        Self::open(directory.join("state")).unwrap()
    }
}

pub(crate) struct Rig<S> {
    /// `None` only during a restart.
    store: Option<S>,
    directory: TempDir,
    pub revision: u64,
    pub dropped: u64,
}

impl Rig<MemoryStore> {
    pub(crate) fn in_memory() -> Self {
        Self::new(|_| MemoryStore::new())
    }
}

impl Rig<DiskStore> {
    pub(crate) fn on_disk() -> Self {
        Self::new(|directory| DiskStore::create(directory.join("state")).unwrap())
    }
}

impl<S: Backend> Rig<S> {
    fn new(create: impl FnOnce(&Path) -> S) -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { store: Some(create(directory.path())), directory, revision: 0, dropped: 0 }
    }

    pub(crate) fn store(&self) -> &S {
        self.store.as_ref().unwrap()
    }

    pub(crate) fn commit_and_restart(&mut self) {
        let mut store = self.store.take().unwrap();
        store.commit().unwrap();
        self.store = Some(store.restart(self.directory.path()));
    }

    pub(crate) fn rollback(&mut self) {
        self.store.as_mut().unwrap().rollback().unwrap();
    }

    /// Commits without a restart, which would hide what a store keeps in memory.
    pub(crate) fn commit(&mut self) {
        self.store.as_mut().unwrap().commit().unwrap();
    }

    pub(crate) fn header(&self) -> Option<Vec<u8>> {
        self.store().reader(WINDOWS).unwrap().get(&[]).unwrap().map(<[u8]>::to_vec)
    }

    /// The records after the space's header.
    pub(crate) fn records(&self, space: Space) -> Vec<(Vec<u8>, Vec<u8>)> {
        let (mut reader, mut records) = (self.store().reader(space).unwrap(), Vec::new());
        reader.seek(&[0]).unwrap();
        while let Some((key, value)) = reader.entry() {
            records.push((key.to_vec(), value.to_vec()));
            reader.advance().unwrap();
        }
        records
    }

    pub(crate) fn apply<'a>(
        &mut self,
        events: impl IntoIterator<Item = (&'a str, i64, Event)>,
    ) -> Vec<String> {
        self.revision += 1;
        let mut log = Vec::new();
        let events = events.into_iter().map(|(group, time, event)| (group, at(time), event));
        self.dropped =
            windows().apply(self.store(), self.revision, events, log_to(&mut log)).unwrap();
        self.commit_and_restart();
        log
    }

    /// Adds clicks to sessions, and returns how many records that wrote or deleted.
    pub(crate) fn click<'a>(&mut self, clicks: impl IntoIterator<Item = (&'a str, i64)>) -> usize {
        self.revision += 1;
        let spy = Spy::on(self.store());
        let clicks = clicks.into_iter().map(|(group, time)| click(group, time));
        sessions().apply(&spy, self.revision, clicks, ignore).unwrap();
        let writes = spy.writes();
        self.commit_and_restart();
        writes
    }

    pub(crate) fn changes_since(&self, revision: u64) -> Vec<String> {
        let mut log = Vec::new();
        windows().changes_since(self.store(), revision, log_to(&mut log)).unwrap();
        log
    }

    pub(crate) fn reclaim(&mut self, group: &str, time: i64) {
        windows().reclaim(self.store(), [(group, at(time))]).unwrap();
        self.commit_and_restart();
    }

    pub(crate) fn forget(&mut self, group: &str, time: i64) {
        windows().forget(self.store(), [(group, at(time))]).unwrap();
        self.commit_and_restart();
    }

    /// Sets the deadline of each group and window, or clears it.
    pub(crate) fn schedule(&mut self, deadlines: &[(&str, Option<i64>, Option<i64>)]) {
        let mut deadlines = deadlines.to_vec();
        deadlines.sort_by_key(|&(group, window, _)| (group_key(group), window));
        let mut batch = expiry().batch(self.store()).unwrap();
        for (group, window, due) in deadlines {
            match due {
                Some(due) => batch.set(group.as_bytes(), window.map(at), at(due)).unwrap(),
                None => batch.clear(group.as_bytes(), window.map(at)).unwrap(),
            }
        }
        batch.finish().unwrap();
        self.commit_and_restart();
    }

    /// The group, window and deadline of what expires.
    pub(crate) fn expire(&mut self, threshold: i64, limit: usize) -> Vec<String> {
        let expired = expiry().expire(self.store(), at(threshold), limit).unwrap();
        self.commit_and_restart();
        Vec::from_iter(expired.into_iter().map(|entry| {
            let window = entry.window.map(Timestamp::micros);
            deadline(str::from_utf8(&entry.group).unwrap(), window, entry.due.micros())
        }))
    }

    pub(crate) fn earliest_expiry(&self) -> Option<i64> {
        expiry().earliest_expiry(self.store()).unwrap().map(Timestamp::micros)
    }

    pub(crate) fn raise(&mut self, group: &str, times: &[i64]) -> Vec<i64> {
        let mut batch = marks().batch(self.store()).unwrap();
        let raise = |&time| batch.raise(group.as_bytes(), at(time)).unwrap().micros();
        let raised = times.iter().map(raise).collect();
        batch.finish().unwrap();
        self.commit_and_restart();
        raised
    }

    pub(crate) fn mark(&self, group: &str) -> Option<i64> {
        marks().batch(self.store()).unwrap().get(group.as_bytes()).unwrap().map(Timestamp::micros)
    }

    pub(crate) fn sweep(&mut self, threshold: i64, limit: usize) -> usize {
        let below = marks().count_below(self.store(), at(threshold)).unwrap() as usize;
        let swept = marks().sweep(self.store(), at(threshold), limit).unwrap();
        let mark = |group: &Vec<u8>| self.mark(str::from_utf8(group).unwrap());
        assert!(swept.iter().all(|group| mark(group).is_some_and(|mark| mark < threshold)));
        assert_eq!(swept.len(), below.min(limit));
        self.commit_and_restart();
        swept.len()
    }
}

pub(crate) fn deadline(group: &str, window: Option<i64>, due: i64) -> String {
    let window = window.map(|start| format!("@{start}")).unwrap_or_default();
    format!("{group}{window} due {due}")
}
