//! A view of a store that notes what is done to it.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sessionize_core::state::{Claims, Space, StateError, StateReader, StateStore, StateWriter};

pub(crate) struct Spy<'a, S> {
    store: &'a S,
    spaces: Mutex<BTreeSet<Space>>,
    writes: AtomicUsize,
}

impl<'a, S> Spy<'a, S> {
    pub(crate) fn on(store: &'a S) -> Self {
        Self { store, spaces: Mutex::default(), writes: AtomicUsize::new(0) }
    }

    /// The spaces that were opened, to read or to write.
    pub(crate) fn spaces(self) -> BTreeSet<Space> {
        self.spaces.into_inner().unwrap()
    }

    /// How many keys were put or deleted, besides headers.
    pub(crate) fn writes(&self) -> usize {
        self.writes.load(Relaxed)
    }
}

impl<S: StateStore> StateStore for Spy<'_, S> {
    fn reader(&self, space: Space) -> Result<impl StateReader, StateError> {
        self.spaces.lock().unwrap().insert(space);
        self.store.reader(space)
    }

    fn writer(&self, space: Space) -> impl StateWriter {
        self.spaces.lock().unwrap().insert(space);
        Counting(self.store.writer(space), &self.writes)
    }

    fn commit(&mut self) -> Result<(), StateError> {
        panic!("only the caller commits")
    }

    fn rollback(&mut self) -> Result<(), StateError> {
        panic!("only the caller rolls back")
    }

    fn claims(&self) -> Option<&Claims> {
        self.store.claims()
    }
}

struct Counting<'a, W>(W, &'a AtomicUsize);

impl<W: StateWriter> StateWriter for Counting<'_, W> {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<(), StateError> {
        self.1.fetch_add(usize::from(!key.is_empty()), Relaxed);
        self.0.put(key, value)
    }

    fn delete(&mut self, key: &[u8]) -> Result<(), StateError> {
        self.1.fetch_add(1, Relaxed);
        self.0.delete(key)
    }

    fn finish(self) -> Result<(), StateError> {
        self.0.finish()
    }
}
