//! Fills another store with some of the sessions, so that the others leave no trace.

use sessionize_core::codec::{Codec, Decoder};
use sessionize_core::key;
use sessionize_core::state::{StateError, StateReader, StateStore, StateWriter};
use sessionize_core::time::{Span, Timestamp};

use super::record::{self, Kind, Record, StoredSession};
use super::{Group, SessionWindows};
use crate::accumulator::{decode, undecodable};
use crate::{Accumulator, Totals};

impl<A: Accumulator, T: Totals<A>> SessionWindows<A, T> {
    /// Stages in `to`, whose space is empty, the groups that `keeps` takes and that last until `floor`,
    /// less their sessions that end before it. Such a group keeps its figures, and its other sessions
    /// their indexes. `kept` hears each of those, in the order of a batch.
    pub fn copy_some<E: From<StateError>>(
        &self,
        from: &impl StateStore,
        to: &impl StateStore,
        floor: Timestamp,
        mut keeps: impl FnMut(&[u8]) -> bool,
        mut kept: impl FnMut(&[u8], Span) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut reader, mut writer) =
            (self.space.reader(from)?, self.space.copy_header(from, to)?);
        let (mut summary, mut new_key, mut value) = (Group::<T>::default(), Vec::new(), Vec::new());
        reader.seek(&0u64.to_be_bytes())?;
        while let Some((key, stored)) = reader.entry() {
            let (group, suffix) = key::split_group(key).map_err(undecodable)?;
            let mut record = Record::parse(suffix, stored).map_err(undecodable)?;
            let last = match record.kind {
                Kind::Page(span) => span.end(),
                Kind::Head(encoded) => {
                    decode::<E>(&mut summary, encoded).map(|()| summary.span.end())?
                }
            };
            if last >= floor && keeps(group) {
                let (mut sessions, mut first_start) = (Decoder::new(record.sessions), None);
                while !sessions.rest().is_empty() {
                    let span = StoredSession::parse(&mut sessions).map_err(undecodable)?.span;
                    if span.end() < floor {
                        (record.first_index, record.sessions) =
                            (record.first_index + 1, sessions.rest());
                    } else {
                        first_start.get_or_insert(span.start());
                        kept(group, span)?;
                    }
                }
                new_key.clear();
                key::push_group(&mut new_key, group);
                match (&record.kind, first_start) {
                    (Kind::Page(_), Some(start)) => record::push_page_suffix(&mut new_key, start),
                    _ => record::push_head_suffix(&mut new_key),
                }
                value.clear();
                record.encode(&mut value);
                writer.put(&new_key, &value)?;
            }
            reader.advance()?;
        }
        Ok(writer.finish()?)
    }

    /// Stages in an empty space groups whose sessions so far are gone. `groups` gives them in the order of
    /// a batch. Their later sessions count on from these figures. Commit before the first batch.
    pub fn seed<E: From<StateError>>(
        &self,
        store: &impl StateStore,
        groups: impl IntoIterator<Item = Result<(Vec<u8>, Group<T>), E>>,
    ) -> Result<(), E> {
        let mut writer = store.writer(self.space.id);
        for found in groups {
            let ((group, figures), [mut key, mut summary, mut value]) =
                (found?, <[Vec<u8>; 3]>::default());
            key::push_group(&mut key, &group);
            record::push_head_suffix(&mut key);
            figures.encode(&mut summary);
            Record { first_index: figures.sessions, kind: Kind::Head(&summary), sessions: &[] }
                .encode(&mut value);
            writer.put(&key, &value)?;
        }
        Ok(writer.finish()?)
    }
}
