//! Tumbling windows: a group's events, bucketed into spans of one width.
//!
//! Invariant: a window has a record exactly while it has a row, and no two rows ever have the same
//! number. When a window should give up its state is for the caller to say.

mod batch;
mod reap;
mod record;

use std::marker::PhantomData;

pub use batch::TumblingBatch;
use record::Record;
use sessionize_core::codec::Decoder;
use sessionize_core::state::{Space, StateError, StateReader, StateStore, StateWriter};
use sessionize_core::time::{Span, Timestamp, Width};

use crate::decode::{decode, undecodable};
use crate::{Accumulator, Retractable};

/// Windows of one width that accumulate an `A` each.
#[derive(Debug)]
pub struct TumblingWindows<A> {
    space: Space,
    width: Width,
    kept: PhantomData<fn() -> A>,
}

/// One tumbling window of a group.
#[derive(Debug)]
#[non_exhaustive]
pub struct Window<'a, A> {
    /// Whose window it is.
    pub group: &'a [u8],
    /// From its start, which it includes, to its end, which it does not.
    pub span: Span,
    /// The same from its insertion to its removal, and never given to another row of the space.
    pub row: u64,
    /// What it accumulated.
    pub value: &'a A,
    /// `value`, encoded.
    pub encoded: &'a [u8],
}

/// What a batch did to a window. A window that ends the batch as it began is not reported.
#[derive(Debug)]
#[non_exhaustive]
pub enum TumblingChange<'a, A> {
    /// A window without a row got one.
    Insert(Window<'a, A>),
    /// A window with a row got another value.
    #[non_exhaustive]
    Update {
        /// Its value before the batch, unless that was reclaimed or the change is a replay.
        prior: Option<&'a A>,
        /// The window after the batch.
        now: Window<'a, A>,
    },
    /// A window emptied and lost its row. The value is the one it had before the batch.
    Remove(Window<'a, A>),
}

/// An input of [`TumblingWindows::apply`].
#[non_exhaustive]
pub enum TumblingEvent<'a, A: Accumulator> {
    /// One event.
    Add(A::Input<'a>),
    /// The retraction of one event.
    Remove(A::Input<'a>),
    /// A partial accumulator.
    Merge(A),
    /// The retraction of a partial accumulator.
    Unmerge(A),
}

/// Looks up committed windows in one forward pass; see [`TumblingWindows::reader`].
pub struct TumblingReader<A, R> {
    reader: R,
    width: Width,
    key: Vec<u8>,
    value: A,
}

impl<A: Accumulator, R: StateReader> TumblingReader<A, R> {
    /// The committed accumulator of the group's window that holds `time`, unless that window is
    /// empty or reclaimed. Ask in the order of a batch; the same window may be asked for again.
    pub fn get(&mut self, group: &[u8], time: Timestamp) -> Result<Option<&A>, StateError> {
        self.key.clear();
        record::push_window_key(&mut self.key, group, self.width.window_of(time).start());
        let Some(stored) = self.reader.get(&self.key)? else { return Ok(None) };
        let Some(contents) = Record::parse(stored)?.contents else { return Ok(None) };
        decode::<StateError>(&mut self.value, contents.encoded)?;
        Ok(Some(&self.value))
    }
}

impl<A: Accumulator> TumblingWindows<A> {
    /// Windows that are kept in `space`, which must always be used with the same `width`.
    pub fn new(space: Space, width: Width) -> Self {
        Self { space, width, kept: PhantomData }
    }

    /// Starts a batch that stamps what it changes with `revision`, which should count commits from 1.
    ///
    /// A batch sees the store's last commit, and numbers new rows from there. So a commit takes
    /// **one batch for each space**: two would give out the same numbers.
    pub fn batch<'s, S: StateStore>(
        &self,
        store: &'s S,
        revision: u64,
    ) -> Result<
        TumblingBatch<A, impl StateReader + use<'s, A, S>, impl StateWriter + use<'s, A, S>>,
        StateError,
    > {
        let next_row = match store.reader(self.space)?.get(record::NEXT_ROW_KEY)? {
            Some(stored) => Decoder::new(stored).u64()?,
            None => 0,
        };
        let (reader, writer) = (store.reader(self.space)?, store.writer(self.space));
        Ok(TumblingBatch::new(reader, writer, self.width, revision, next_row))
    }

    /// A reader of the last commit, for joining these windows to others that come in the same order.
    pub fn reader<'s, S: StateStore>(
        &self,
        store: &'s S,
    ) -> Result<TumblingReader<A, impl StateReader + use<'s, A, S>>, StateError> {
        let reader = store.reader(self.space)?;
        Ok(TumblingReader { reader, width: self.width, key: Vec::new(), value: A::default() })
    }

    /// Reports the windows that batches after `revision` changed, as they are now: each as an
    /// [`Update`](TumblingChange::Update) with no prior value, in the order of a batch.
    ///
    /// Windows that were since removed, reclaimed or forgotten have no value, and are left out.
    pub fn changes_since<E: From<StateError>>(
        &self,
        store: &impl StateStore,
        revision: u64,
        mut report: impl FnMut(TumblingChange<'_, A>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut reader, mut value) = (store.reader(self.space)?, A::default());
        reader.seek(record::FIRST_WINDOW_KEY)?;
        while let Some((key, stored)) = reader.entry()
            && let Some((group, start)) = record::split_window_key(key).map_err(undecodable)?
        {
            let Record { row, contents } = Record::parse(stored).map_err(undecodable)?;
            if let Some(contents) = contents.filter(|contents| contents.revision > revision) {
                decode::<E>(&mut value, contents.encoded)?;
                let span = self.width.window_of(start);
                let now = Window { group, span, row, value: &value, encoded: contents.encoded };
                report(TumblingChange::Update { prior: None, now })?;
            }
            reader.advance()?;
        }
        Ok(())
    }

    fn key_of(&self, group: &[u8], time: Timestamp) -> Vec<u8> {
        let mut key = Vec::new();
        record::push_window_key(&mut key, group, self.width.window_of(time).start());
        key
    }
}

impl<A: Retractable> TumblingWindows<A> {
    /// Runs one [`batch`](Self::batch) over `(group, time, event)` in any order, and returns how
    /// many retractions it dropped. Each window takes its events in the order given.
    pub fn apply<'a, E: From<StateError>>(
        &self,
        store: &impl StateStore,
        revision: u64,
        events: impl IntoIterator<Item = (impl AsRef<[u8]>, Timestamp, TumblingEvent<'a, A>)>,
        mut report: impl FnMut(TumblingChange<'_, A>) -> Result<(), E>,
    ) -> Result<u64, E> {
        let mut events = Vec::from_iter(events);
        events.sort_by_cached_key(|(group, time, _)| self.key_of(group.as_ref(), *time));
        let (mut batch, report) = (self.batch(store, revision)?, &mut report);
        for (group, time, event) in events {
            let group = group.as_ref();
            match event {
                TumblingEvent::Add(input) => batch.add(group, time, input, report),
                TumblingEvent::Remove(input) => batch.remove(group, time, input, report),
                TumblingEvent::Merge(partial) => batch.push(group, time, &partial, report),
                TumblingEvent::Unmerge(partial) => batch.unmerge(group, time, &partial, report),
            }?;
        }
        let dropped = batch.dropped_retractions();
        batch.finish(report)?;
        Ok(dropped)
    }
}
