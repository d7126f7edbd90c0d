//! Whole spaces, for state that needs no batching of its own.

#[cfg(feature = "serde")]
use serde::Serialize;

#[cfg(feature = "serde")]
use super::StateWriter;
use super::{Space, StateError, StateReader, StateStore};
#[cfg(feature = "serde")]
use crate::codec;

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
