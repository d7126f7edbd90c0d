//! The state traits on a B-tree in memory.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Mutex, PoisonError};

use super::{Claims, Space, StateError, StateReader, StateStore, StateWriter};

type Entries = BTreeMap<Vec<u8>, Vec<u8>>;
type Writes = Vec<(Vec<u8>, Option<Vec<u8>>)>;

/// A store that lasts as long as the process.
#[derive(Debug, Default)]
pub struct MemoryStore {
    spaces: BTreeMap<Space, Entries>,
    staged: Mutex<Vec<(Space, Writes)>>,
    claims: Claims,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn take_staged(&mut self) -> Vec<(Space, Writes)> {
        self.claims = Claims::default();
        std::mem::take(self.staged.get_mut().unwrap_or_else(PoisonError::into_inner))
    }
}

impl StateStore for MemoryStore {
    fn reader(&self, space: Space) -> Result<impl StateReader, StateError> {
        Ok(Reader { entries: self.spaces.get(&space), at: None, has_ended: false })
    }

    fn writer(&self, space: Space) -> impl StateWriter {
        Writer { store: self, space, writes: Vec::new() }
    }

    fn commit(&mut self) -> Result<(), StateError> {
        for (space, writes) in self.take_staged() {
            let entries = self.spaces.entry(space).or_default();
            for (key, value) in writes {
                match value {
                    Some(value) => entries.insert(key, value),
                    None => entries.remove(&key),
                };
            }
        }
        Ok(())
    }

    fn rollback(&mut self) -> Result<(), StateError> {
        self.take_staged();
        Ok(())
    }

    fn claims(&self) -> Option<&Claims> {
        Some(&self.claims)
    }
}

struct Reader<'a> {
    entries: Option<&'a Entries>,
    at: Option<(&'a [u8], &'a [u8])>,
    has_ended: bool,
}

impl Reader<'_> {
    fn move_to(&mut self, from: Bound<&[u8]>) {
        let next =
            self.entries.and_then(|all| all.range::<[u8], _>((from, Bound::Unbounded)).next());
        self.at = next.map(|(key, value)| (&key[..], &value[..]));
        self.has_ended = self.at.is_none();
    }
}

impl StateReader for Reader<'_> {
    fn seek(&mut self, key: &[u8]) -> Result<(), StateError> {
        if !self.has_ended && self.at.is_none_or(|(at, _)| at < key) {
            self.move_to(Bound::Included(key));
        }
        Ok(())
    }

    fn entry(&self) -> Option<(&[u8], &[u8])> {
        self.at
    }

    fn advance(&mut self) -> Result<(), StateError> {
        if let Some((key, _)) = self.at {
            self.move_to(Bound::Excluded(key));
        }
        Ok(())
    }

    fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, StateError> {
        self.move_to(Bound::Included(key));
        Ok(self.at.and_then(|(found, value)| (found == key).then_some(value)))
    }
}

struct Writer<'a> {
    store: &'a MemoryStore,
    space: Space,
    writes: Writes,
}

impl Writer<'_> {
    fn push(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), StateError> {
        if self.writes.last().is_some_and(|(last, _)| &last[..] >= key) {
            return Err(StateError::OutOfOrder);
        }
        self.writes.push((key.to_vec(), value.map(<[u8]>::to_vec)));
        Ok(())
    }
}

impl StateWriter for Writer<'_> {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<(), StateError> {
        self.push(key, Some(value))
    }

    fn delete(&mut self, key: &[u8]) -> Result<(), StateError> {
        self.push(key, None)
    }

    fn finish(self) -> Result<(), StateError> {
        let mut staged = self.store.staged.lock().unwrap_or_else(PoisonError::into_inner);
        staged.push((self.space, self.writes));
        Ok(())
    }
}
