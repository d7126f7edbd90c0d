//! Folds sorted input into stored windows, holding one window at a time.

use std::mem;

use sessionize_core::codec;
use sessionize_core::state::{KeySet, StateError, StateReader, StateWriter};
use sessionize_core::time::{Span, Timestamp, Width};

use super::record::{self, Contents, Record};
use super::{TumblingChange, Window};
use crate::accumulator::{decode, undecodable};
use crate::space::{BatchGuard, streamed_keys};
use crate::{Accumulator, Retractable};

/// One pass over tumbling windows; see [`TumblingWindows::batch`](super::TumblingWindows::batch).
///
/// Input must come ordered by group, as [`sessionize_core::key::push_group`] orders them, and
/// within a group by window. A window is reported when the input moves past it. Dropping a batch
/// unfinished leaves the store as it was, and is the thing to do after an error.
pub struct TumblingBatch<'s, A, R, W> {
    guard: BatchGuard<'s>,
    /// The keys of the windows so far.
    windows: KeySet,
    /// Stays at the open window's record, which is therefore never copied.
    reader: R,
    writer: W,
    width: Width,
    revision: u64,
    first_new_row: u64,
    next_row: u64,
    dropped_retractions: u64,
    /// The window that is taking input, with its group, its key and its value.
    open: Option<Span>,
    group: Vec<u8>,
    key: Vec<u8>,
    value: A,
    held: Held,
    encoded: Vec<u8>,
    spare: A,
    buffer: Vec<u8>,
}

/// Which fields hold the open window's value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Held {
    /// None: the window is empty, and `value` is left over from another for the sake of its buffers.
    Nothing,
    Value,
    ValueAndEncoded,
}

impl<'s, A: Accumulator, R: StateReader, W: StateWriter> TumblingBatch<'s, A, R, W> {
    pub(super) fn new(
        reader: R,
        writer: W,
        guard: BatchGuard<'s>,
        width: Width,
        revision: u64,
        next_row: u64,
    ) -> Self {
        Self {
            guard,
            windows: streamed_keys(),
            reader,
            writer,
            width,
            revision,
            first_new_row: next_row,
            next_row,
            dropped_retractions: 0,
            open: None,
            group: Vec::new(),
            key: Vec::new(),
            value: A::default(),
            held: Held::Nothing,
            encoded: Vec::new(),
            spare: A::default(),
            buffer: Vec::new(),
        }
    }

    /// Makes a new batch remember each of its windows, for input that is in memory anyway.
    pub(super) fn claiming_exactly(self) -> Self {
        Self { windows: KeySet::exact(), ..self }
    }

    /// Adds one event to the window that holds `time`.
    pub fn add<E: From<StateError>>(
        &mut self,
        group: &[u8],
        time: Timestamp,
        input: A::Input<'_>,
        report: &mut impl FnMut(TumblingChange<'_, A>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.move_to(group, time, report).map(|()| self.value_mut().add(input))
    }

    /// Merges a partial accumulator into the window that holds `time`.
    pub fn push<E: From<StateError>>(
        &mut self,
        group: &[u8],
        time: Timestamp,
        partial: &A,
        report: &mut impl FnMut(TumblingChange<'_, A>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.move_to(group, time, report).map(|()| self.value_mut().merge(partial))
    }

    /// Like [`push`](Self::push), for an encoded accumulator. It reuses the batch's buffers.
    pub fn push_encoded<E: From<StateError>>(
        &mut self,
        group: &[u8],
        time: Timestamp,
        encoded: &[u8],
        report: &mut impl FnMut(TumblingChange<'_, A>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.move_to(group, time, report)?;
        if self.held == Held::Nothing {
            decode::<E>(&mut self.value, encoded)?;
            encoded.clone_into(&mut self.encoded);
            self.held = Held::ValueAndEncoded;
        } else {
            decode::<E>(&mut self.spare, encoded)?;
            self.value.merge(&self.spare);
            self.held = Held::Value;
        }
        Ok(())
    }

    /// How many retractions so far met an empty window, and were dropped.
    pub fn dropped_retractions(&self) -> u64 {
        self.dropped_retractions
    }

    /// Reports the last window's change, and hands the writes to the store for its next commit.
    pub fn finish<E: From<StateError>>(
        mut self,
        report: &mut impl FnMut(TumblingChange<'_, A>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.close(report)?;
        if self.next_row != self.first_new_row {
            self.buffer.clear();
            codec::put_u64(&mut self.buffer, self.next_row);
            self.writer.put(record::NEXT_ROW_KEY, &self.buffer)?;
        }
        // Any batch with input claims the counter, so that a second fails whatever its input is.
        let mut counter = KeySet::exact();
        if !self.windows.is_empty() {
            counter.push(record::NEXT_ROW_KEY)?;
        }
        self.guard.admit(vec![self.windows, counter])?;
        Ok(self.writer.finish()?)
    }

    fn value_mut(&mut self) -> &mut A {
        if mem::replace(&mut self.held, Held::Value) == Held::Nothing {
            self.value = A::default();
        }
        &mut self.value
    }

    fn is_empty(&self) -> bool {
        self.held == Held::Nothing || self.value.is_empty()
    }

    /// Makes the window that holds `time` the open one.
    fn move_to<E: From<StateError>>(
        &mut self,
        group: &[u8],
        time: Timestamp,
        report: &mut impl FnMut(TumblingChange<'_, A>) -> Result<(), E>,
    ) -> Result<(), E> {
        let span = self.width.window_of(time);
        if self.open == Some(span) && self.group == group {
            return Ok(());
        }
        self.close(report)?;
        self.buffer.clear();
        record::push_window_key(&mut self.buffer, group, span.start());
        if self.buffer <= self.key {
            return Err(StateError::OutOfOrder.into());
        }
        mem::swap(&mut self.key, &mut self.buffer);
        self.windows.push(&self.key)?;
        group.clone_into(&mut self.group);

        self.held = Held::Nothing;
        if let Some(stored) = self.reader.get(&self.key)?
            && let Some(contents) = Record::parse(stored).map_err(undecodable)?.contents
        {
            decode::<E>(&mut self.value, contents.encoded)?;
            self.held = Held::Value;
        }
        self.open = Some(span);
        Ok(())
    }

    /// Writes and reports what became of the open window.
    fn close<E: From<StateError>>(
        &mut self,
        report: &mut impl FnMut(TumblingChange<'_, A>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(span) = self.open.take() else { return Ok(()) };
        let (group, is_empty) = (&self.group[..], self.is_empty());
        let stored = self.reader.entry().filter(|(key, _)| *key == self.key);
        let stored = stored.map(|(_, value)| Record::parse(value));
        let stored = stored.transpose().map_err(undecodable)?;
        let before = stored.as_ref().and_then(|record| record.contents).map(|was| was.encoded);
        let old_row = stored.map(|record| record.row);

        if is_empty {
            let Some((row, encoded)) = old_row.zip(before) else { return Ok(()) };
            self.writer.delete(&self.key)?;
            decode::<E>(&mut self.spare, encoded)?;
            let last = Window { group, span, row, value: &self.spare, encoded };
            return report(TumblingChange::Remove(last));
        }

        if self.held != Held::ValueAndEncoded {
            self.encoded.clear();
            self.value.encode(&mut self.encoded);
        }
        let encoded = &self.encoded[..];
        if before == Some(encoded) {
            return Ok(());
        }
        let row = old_row.unwrap_or(self.next_row);
        let contents = Some(Contents { revision: self.revision, encoded });
        self.writer.put(&self.key, Record { row, contents }.encode(&mut self.buffer))?;

        let now = Window { group, span, row, value: &self.value, encoded };
        if old_row.is_none() {
            self.next_row = row.saturating_add(1);
            return report(TumblingChange::Insert(now));
        }
        if let Some(before) = before {
            decode::<E>(&mut self.spare, before)?;
        }
        report(TumblingChange::Update { prior: before.map(|_| &self.spare), now })
    }
}

impl<A: Retractable, R: StateReader, W: StateWriter> TumblingBatch<'_, A, R, W> {
    /// Takes one event out of the window that holds `time`, unless that is empty.
    pub fn remove<E: From<StateError>>(
        &mut self,
        group: &[u8],
        time: Timestamp,
        input: A::Input<'_>,
        report: &mut impl FnMut(TumblingChange<'_, A>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.move_to(group, time, report).map(|()| self.retract(|value| value.remove(input)))
    }

    /// Takes a partial accumulator out of the window that holds `time`, unless that is empty.
    pub fn unmerge<E: From<StateError>>(
        &mut self,
        group: &[u8],
        time: Timestamp,
        partial: &A,
        report: &mut impl FnMut(TumblingChange<'_, A>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.move_to(group, time, report).map(|()| self.retract(|value| value.unmerge(partial)))
    }

    fn retract(&mut self, undo: impl FnOnce(&mut A)) {
        if self.is_empty() {
            self.dropped_retractions += 1;
            return;
        }
        undo(self.value_mut());
        // What an emptied value still holds, such as a rounding error, must not reach later events.
        if self.value.is_empty() {
            self.held = Held::Nothing;
        }
    }
}
