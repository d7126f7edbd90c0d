//! The store that the tables work on: the output's, or none for a job that saves no state.

use sessionize_core::state::{Claims, Space, StateError, StateReader, StateStore, StateWriter};
use state_store::DiskStore;

/// Without a disk store it is always empty, and forgets what it is given. It is one type, and no
/// generic parameter, so that the tables can stand in one list.
pub(crate) struct Store(pub Option<DiskStore>);

impl Store {
    /// Stages a whole space in another store.
    pub(crate) fn copy_space(&self, space: Space, to: &Self) -> Result<(), StateError> {
        let mut writer = to.writer(space);
        sessionize_core::state::scan_bytes(self, space, |key, value| writer.put(key, value))?;
        writer.finish()
    }
}

/// A reader or a writer of a [`Store`].
struct IfStored<T>(Option<T>);

impl StateStore for Store {
    fn reader(&self, space: Space) -> Result<impl StateReader, StateError> {
        self.0.as_ref().map(|store| store.reader(space)).transpose().map(IfStored)
    }

    fn writer(&self, space: Space) -> impl StateWriter {
        IfStored(self.0.as_ref().map(|store| store.writer(space)))
    }

    fn commit(&mut self) -> Result<(), StateError> {
        self.0.as_mut().map_or(Ok(()), DiskStore::commit)
    }

    fn rollback(&mut self) -> Result<(), StateError> {
        self.0.as_mut().map_or(Ok(()), DiskStore::rollback)
    }

    fn claims(&self) -> Option<&Claims> {
        self.0.as_ref()?.claims()
    }
}

impl<R: StateReader> StateReader for IfStored<R> {
    #[inline]
    fn seek(&mut self, key: &[u8]) -> Result<(), StateError> {
        self.0.as_mut().map_or(Ok(()), |reader| reader.seek(key))
    }

    #[inline]
    fn entry(&self) -> Option<(&[u8], &[u8])> {
        self.0.as_ref()?.entry()
    }

    #[inline]
    fn advance(&mut self) -> Result<(), StateError> {
        self.0.as_mut().map_or(Ok(()), R::advance)
    }

    #[inline]
    fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, StateError> {
        self.0.as_mut().map_or(Ok(None), |reader| reader.get(key))
    }
}

impl<W: StateWriter> StateWriter for IfStored<W> {
    #[inline]
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<(), StateError> {
        self.0.as_mut().map_or(Ok(()), |writer| writer.put(key, value))
    }

    #[inline]
    fn delete(&mut self, key: &[u8]) -> Result<(), StateError> {
        self.0.as_mut().map_or(Ok(()), |writer| writer.delete(key))
    }

    fn finish(self) -> Result<(), StateError> {
        self.0.map_or(Ok(()), W::finish)
    }
}
