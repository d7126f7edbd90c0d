//! Whole spaces and single records, for state that needs no batching of its own.

#[cfg(feature = "serde")]
use serde::{Serialize, de::DeserializeOwned};

#[cfg(feature = "serde")]
use super::StateWriter;
use super::{Space, StateError, StateReader, StateStore};
#[cfg(feature = "serde")]
use crate::codec::{self, Decoder};

/// Visits every record of a space, in key order.
pub fn scan_bytes<E: From<StateError>>(
    store: &impl StateStore,
    space: Space,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let mut reader = store.reader(space)?;
    reader.seek(b"")?;
    while let Some((key, value)) = reader.entry() {
        visit(key, value)?;
        reader.advance()?;
    }
    Ok(())
}

/// Visits every record that [`put_all`] wrote into a space, in key order.
#[cfg(feature = "serde")]
pub fn scan<T: DeserializeOwned, E: From<StateError>>(
    store: &impl StateStore,
    space: Space,
    mut visit: impl FnMut(&[u8], T) -> Result<(), E>,
) -> Result<(), E> {
    scan_bytes(store, space, |key, value| {
        visit(key, Decoder::new(value).serde().map_err(StateError::from)?)
    })
}

/// Reads one record that [`put_all`] wrote.
#[cfg(feature = "serde")]
pub fn get<T: DeserializeOwned>(
    store: &impl StateStore,
    space: Space,
    key: &[u8],
) -> Result<Option<T>, StateError> {
    Ok(store.reader(space)?.get(key)?.map(|value| Decoder::new(value).serde()).transpose()?)
}

/// Stages records that come in key order, for the store's next commit.
#[cfg(feature = "serde")]
pub fn put_all<'v, T: Serialize + 'v>(
    store: &impl StateStore,
    space: Space,
    records: impl IntoIterator<Item = (impl AsRef<[u8]>, &'v T)>,
) -> Result<(), StateError> {
    let (mut writer, mut encoded) = (store.writer(space), Vec::new());
    for (key, value) in records {
        encoded.clear();
        codec::put_serde(&mut encoded, value).map_err(StateError::Storage)?;
        writer.put(key.as_ref(), &encoded)?;
    }
    writer.finish()
}
