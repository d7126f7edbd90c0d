//! Frees the sessions that no event can change any more.

use sessionize_core::codec::Decoder;
use sessionize_core::key;
use sessionize_core::state::{KeySet, StateError, StateReader, StateStore, StateWriter};
use sessionize_core::time::{Span, Timestamp};

use super::SessionWindows;
use super::record::{self, Kind, Record, StoredSession};
use crate::{Accumulator, Freed, Totals, space};

impl<A: Accumulator, T: Totals<A>> SessionWindows<A, T> {
    /// The first instant at which an event no longer joins a session with this span.
    pub fn sealed_at(&self, span: Span) -> Timestamp {
        let end = span.end().micros();
        Timestamp::from_micros(end.saturating_add(self.gap.micros()).saturating_add(1))
    }

    /// Frees the sessions of `groups` that are [sealed](Self::sealed_at) by `watermark`. The caller
    /// promises that no later fragment starts before it. A group keeps its figures, and its later
    /// sessions their indexes.
    ///
    /// `next` is told, in the order of a batch, when each group's oldest remaining session will be
    /// sealed. It takes effect at the next commit. Of two calls before that commit which touch the
    /// same group, be they batches or not, the second is a [`StateError::Conflict`].
    pub fn free_sealed(
        &self,
        store: &impl StateStore,
        groups: impl IntoIterator<Item = impl AsRef<[u8]>>,
        watermark: Timestamp,
        mut next: impl FnMut(&[u8], Timestamp) -> Result<(), StateError>,
    ) -> Result<Freed, StateError> {
        let mut group_keys = Vec::from_iter(groups.into_iter().map(|group| {
            let mut key = Vec::new();
            key::push_group(&mut key, group.as_ref());
            key
        }));
        group_keys.sort_unstable();
        group_keys.dedup();

        let (mut reader, mut writer) = (self.space.reader(store)?, store.writer(self.space.id));
        let (mut freed, mut value) = (Freed::default(), Vec::new());
        let mut claimed = KeySet::exact();
        for group_key in group_keys {
            claimed.push(&group_key)?;
            reader.seek(&group_key)?;
            while let Some((key, stored)) = reader.entry()
                && let Some(suffix) = key.strip_prefix(&group_key[..])
            {
                let mut record = Record::parse(suffix, stored)?;
                let first_index = record.first_index;
                let open = self.drop_sealed(&mut record, watermark, &mut freed)?;
                if record.first_index > first_index {
                    value.clear();
                    record.encode(&mut value);
                    if let Kind::Head(_) = record.kind {
                        writer.put(key, &value)?;
                    } else {
                        writer.delete(key)?;
                        if let Some(open) = open {
                            let mut key = group_key.clone();
                            record::push_page_suffix(&mut key, open.start());
                            writer.put(&key, &value)?;
                        }
                    }
                }
                if let Some(open) = open {
                    next(key::split_group(&group_key)?.0, self.sealed_at(open))?;
                    break;
                }
                reader.advance()?;
            }
        }
        space::claim(store.claims(), self.space.id, &[], claimed)?;
        writer.finish().map(|()| freed)
    }

    /// Returns the span of the first session that stays.
    fn drop_sealed(
        &self,
        record: &mut Record<'_>,
        watermark: Timestamp,
        freed: &mut Freed,
    ) -> Result<Option<Span>, StateError> {
        while !record.sessions.is_empty() {
            let mut input = Decoder::new(record.sessions);
            let session = StoredSession::parse(&mut input)?;
            if watermark < self.sealed_at(session.span) {
                return Ok(Some(session.span));
            }
            freed.add(session.revision, session.encoded);
            (record.first_index, record.sessions) = (record.first_index + 1, input.rest());
        }
        Ok(None)
    }
}
