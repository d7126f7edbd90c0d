//! Corrects the totals of stored groups.

use sessionize_core::codec::Codec;
use sessionize_core::key;
use sessionize_core::state::{KeySet, StateError, StateReader, StateStore, StateWriter};

use super::record::{Kind, Record};
use super::{Group, SessionWindows};
use crate::accumulator::{decode, undecodable};
use crate::{Accumulator, Totals, space};

impl<A: Accumulator, T: Totals<A>> SessionWindows<A, T> {
    /// Shows `revise` the totals of every group, in the order of a batch, and keeps what it makes of
    /// them. Their revisions stay, so the caller must deliver the groups again by itself.
    ///
    /// It takes effect at the next commit. A batch before that commit is a [`StateError::Conflict`].
    pub fn revise_totals<E: From<StateError>>(
        &self,
        store: &impl StateStore,
        mut revise: impl FnMut(&[u8], &mut T) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut reader, mut writer) = (self.space.reader(store)?, store.writer(self.space.id));
        let (mut group, mut summary, mut value) = (Group::<T>::default(), Vec::new(), Vec::new());
        let mut claimed: KeySet = space::streamed_keys();
        reader.seek(&0u64.to_be_bytes())?;
        while let Some((key, stored)) = reader.entry() {
            let (name, suffix) = key::split_group(key).map_err(undecodable)?;
            let record = Record::parse(suffix, stored).map_err(undecodable)?;
            if let Kind::Head(before) = record.kind {
                decode::<E>(&mut group, before)?;
                revise(name, &mut group.totals)?;
                summary.clear();
                group.encode(&mut summary);
                value.clear();
                Record { kind: Kind::Head(&summary), ..record }.encode(&mut value);
                claimed.push(&key[..key.len() - suffix.len()])?;
                writer.put(key, &value)?;
            }
            reader.advance()?;
        }
        space::claim(store.claims(), self.space.id, &[], claimed)?;
        Ok(writer.finish()?)
    }
}
