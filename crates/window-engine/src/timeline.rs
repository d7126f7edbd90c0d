//! One instant for each slot, found by slot or in time order: what expiry and high-water marks share.
//!
//! | record | key | value |
//! | --- | --- | --- |
//! | by slot | `00`, slot | the instant |
//! | by time | `01`, the instant, slot | nothing |
//!
//! A slot is a group, or a group and a window's start. Invariant: each slot has both records or none.

use std::mem;
use std::ops::Range;

use sessionize_core::codec::{self, Decoder};
use sessionize_core::key;
use sessionize_core::state::{
    Claims, KeySet, Space, StateError, StateReader, StateStore, StateWriter,
};
use sessionize_core::time::Timestamp;

use crate::space::{claim, streamed_keys};

const BY_SLOT: u8 = 0;
const BY_TIME: u8 = 1;
/// A drain claims its slots under this prefix, which no record has. A batch may then set a drained
/// slot in the same commit, but not rely on the slot's committed instant.
const DRAINED: u8 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timeline(pub Space);

impl Timeline {
    pub(crate) fn batch<'s, S: StateStore>(
        self,
        store: &'s S,
    ) -> Result<
        TimelineBatch<'s, impl StateReader + use<'s, S>, impl StateWriter + use<'s, S>>,
        StateError,
    > {
        Ok(TimelineBatch {
            space: self.0,
            claims: store.claims(),
            changed: streamed_keys(),
            must_not_be_drained: streamed_keys(),
            reader: store.reader(self.0)?,
            writer: store.writer(self.0),
            key: Vec::new(),
            stored: None,
            assigned: None,
            time_keys: Vec::new(),
            time_edits: Vec::new(),
            buffer: Vec::new(),
        })
    }

    pub(crate) fn earliest(self, store: &impl StateStore) -> Result<Option<Timestamp>, StateError> {
        let mut reader = store.reader(self.0)?;
        reader.seek(&[BY_TIME])?;
        Ok(time_entry(&reader)?.map(|(time, _)| time))
    }

    pub(crate) fn count(
        self,
        store: &impl StateStore,
        is_due: impl Fn(Timestamp) -> bool,
    ) -> Result<u64, StateError> {
        let (mut reader, mut count) = (store.reader(self.0)?, 0);
        reader.seek(&[BY_TIME])?;
        while time_entry(&reader)?.is_some_and(|(time, _)| is_due(time)) {
            count += 1;
            reader.advance()?;
        }
        Ok(count)
    }

    /// Deletes up to `limit` of the oldest entries while they are due, and returns each one's
    /// instant and encoded slot.
    pub(crate) fn drain(
        self,
        store: &impl StateStore,
        is_due: impl Fn(Timestamp) -> bool,
        limit: usize,
    ) -> Result<Vec<(Timestamp, Vec<u8>)>, StateError> {
        let (mut reader, mut due) = (store.reader(self.0)?, Vec::new());
        reader.seek(&[BY_TIME])?;
        while due.len() < limit
            && let Some((time, slot)) = time_entry(&reader)?
            && is_due(time)
        {
            due.push((time, slot.to_vec()));
            reader.advance()?;
        }

        let mut slots = Vec::from_iter(due.iter().map(|(_, slot)| slot));
        slots.sort_unstable();
        slots.dedup();
        let (mut writer, mut key) = (store.writer(self.0), vec![BY_SLOT]);
        let (mut read, mut drained) = (KeySet::exact(), KeySet::exact());
        for slot in slots {
            key.truncate(1);
            key.extend_from_slice(slot);
            writer.delete(&key)?;
            read.push(&key)?;
            push_drained(&mut drained, &mut key)?;
        }
        for (time, slot) in &due {
            key.clear();
            push_time_key(&mut key, *time, slot);
            writer.delete(&key)?;
        }
        claim(store.claims(), self.0, &[read], drained)?;
        writer.finish()?;
        Ok(due)
    }
}

/// Visits slots in ascending order, each any number of times in a row.
pub(crate) struct TimelineBatch<'s, R, W> {
    space: Space,
    claims: Option<&'s Claims>,
    changed: KeySet,
    must_not_be_drained: KeySet,
    reader: R,
    writer: W,
    /// The current slot's key, its committed instant, and what it was set to, if it was.
    key: Vec<u8>,
    stored: Option<Timestamp>,
    assigned: Option<Option<Timestamp>>,
    /// Records by time arise out of order, so they wait here: where each key is, and whether to put it.
    time_keys: Vec<u8>,
    time_edits: Vec<(Range<usize>, bool)>,
    buffer: Vec<u8>,
}

impl<R: StateReader, W: StateWriter> TimelineBatch<'_, R, W> {
    /// Makes a slot the current one, and returns its instant.
    pub(crate) fn move_to(
        &mut self,
        group: &[u8],
        window: Option<Timestamp>,
    ) -> Result<Option<Timestamp>, StateError> {
        self.buffer.clear();
        self.buffer.push(BY_SLOT);
        key::push_group(&mut self.buffer, group);
        if let Some(start) = window {
            key::push_time(&mut self.buffer, start);
        }
        if self.buffer < self.key {
            return Err(StateError::OutOfOrder);
        }
        if self.buffer > self.key {
            self.write_slot()?;
            mem::swap(&mut self.key, &mut self.buffer);
            let stored = self.reader.get(&self.key)?;
            self.stored = stored.map(|value| Decoder::new(value).time()).transpose()?;
        }
        Ok(self.assigned.unwrap_or(self.stored))
    }

    /// Sets or clears the current slot's instant.
    pub(crate) fn assign(&mut self, time: Option<Timestamp>) -> Result<(), StateError> {
        self.assigned = Some(time);
        self.changed.push(&self.key)
    }

    /// Leaves the current slot's instant as it is, where the caller would otherwise have set it.
    pub(crate) fn keep(&mut self) -> Result<(), StateError> {
        if self.assigned.is_none() {
            push_drained(&mut self.must_not_be_drained, &mut self.key)?;
        }
        self.changed.push(&self.key)
    }

    pub(crate) fn finish(mut self) -> Result<(), StateError> {
        self.write_slot()?;
        let key = |range: &Range<usize>| &self.time_keys[range.clone()];
        self.time_edits.sort_unstable_by_key(|(range, _)| key(range));
        for (range, put) in &self.time_edits {
            if *put { self.writer.put(key(range), &[]) } else { self.writer.delete(key(range)) }?;
        }
        claim(self.claims, self.space, &[self.must_not_be_drained], self.changed)?;
        self.writer.finish()
    }

    fn write_slot(&mut self) -> Result<(), StateError> {
        let Some(assigned) = self.assigned.take() else { return Ok(()) };
        if let Some(old) = self.stored.filter(|old| Some(*old) != assigned) {
            self.edit_time_key(old, false);
        }
        match assigned {
            // Written even if it is the committed instant, which a drain may just have deleted.
            Some(time) => {
                self.edit_time_key(time, true);
                // The buffer holds the next slot's key, so the value borrows room behind that.
                let end = self.buffer.len();
                codec::put_time(&mut self.buffer, time);
                let written = self.writer.put(&self.key, &self.buffer[end..]);
                self.buffer.truncate(end);
                written
            }
            None if self.stored.is_some() => self.writer.delete(&self.key),
            None => Ok(()),
        }
    }

    fn edit_time_key(&mut self, time: Timestamp, put: bool) {
        let start = self.time_keys.len();
        push_time_key(&mut self.time_keys, time, &self.key[1..]);
        self.time_edits.push((start..self.time_keys.len(), put));
    }
}

/// Adds the key under which a drain claims the slot whose record has `slot_key`.
fn push_drained(keys: &mut KeySet, slot_key: &mut [u8]) -> Result<(), StateError> {
    slot_key[0] = DRAINED;
    let pushed = keys.push(slot_key);
    slot_key[0] = BY_SLOT;
    pushed
}

fn push_time_key(key: &mut Vec<u8>, time: Timestamp, slot: &[u8]) {
    key.push(BY_TIME);
    key::push_time(key, time);
    key.extend_from_slice(slot);
}

/// The instant and the encoded slot at the reader, if it is at a record by time.
fn time_entry(reader: &impl StateReader) -> Result<Option<(Timestamp, &[u8])>, StateError> {
    let Some(([BY_TIME, rest @ ..], _)) = reader.entry() else { return Ok(None) };
    Ok(Some(key::split_time(rest)?))
}
