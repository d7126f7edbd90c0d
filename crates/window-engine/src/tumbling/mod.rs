//! Tumbling windows: a group's events, bucketed into spans of one width.
//!
//! Invariant: a window has a record exactly while it has a row, and no two rows ever have the same
//! number. When a window should give up its state is for the caller to say.

mod batch;
mod record;

use std::marker::PhantomData;

pub use batch::TumblingBatch;
use record::Record;
use sessionize_core::codec::Decoder;
use sessionize_core::state::{KeySet, Space, StateError, StateReader, StateStore, StateWriter};
use sessionize_core::time::{Span, Timestamp, Width};

use crate::accumulator::{decode, undecodable};
use crate::space::{self, WindowSpace};
use crate::{Accumulator, Freed, Retractable};

/// Windows of one width that accumulate an `A` each.
#[derive(Debug)]
pub struct TumblingWindows<A> {
    space: WindowSpace,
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
    /// empty or reclaimed. It is fastest when asked in the order of a batch.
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
    /// Windows that are kept in `space`, which remembers the `width` of its first batch: a call
    /// with another is a [`StateError::Mismatch`].
    pub fn new(space: Space, width: Width) -> Self {
        Self { space: WindowSpace::of_tumbling(space, width), width, kept: PhantomData }
    }

    /// Starts a batch that stamps what it changes with `revision`, which must be above 0 and above
    /// that of every committed batch.
    ///
    /// A batch sees the store's last commit, and numbers new rows from there. So a commit takes
    /// **one batch for each space**: a second fails to finish, with a [`StateError::Conflict`].
    pub fn batch<'s, S: StateStore>(
        &self,
        store: &'s S,
        revision: u64,
    ) -> Result<
        TumblingBatch<'s, A, impl StateReader + use<'s, A, S>, impl StateWriter + use<'s, A, S>>,
        StateError,
    > {
        let (reader, guard) = self.space.begin(store, revision)?;
        let next_row = match store.reader(self.space.id)?.get(record::NEXT_ROW_KEY)? {
            Some(stored) => Decoder::new(stored).u64()?,
            None => 0,
        };
        let writer = store.writer(self.space.id);
        Ok(TumblingBatch::new(reader, writer, guard, self.width, revision, next_row))
    }

    /// A reader of the last commit, for joining these windows to others that come in the same order.
    pub fn reader<'s, S: StateStore>(
        &self,
        store: &'s S,
    ) -> Result<TumblingReader<A, impl StateReader + use<'s, A, S>>, StateError> {
        let reader = self.space.reader(store)?;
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
        let (mut reader, mut value) = (self.space.reader(store)?, A::default());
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

    /// Frees the accumulators of the windows that hold each `(group, time)`, and keeps their row
    /// numbers. Such a window starts again from empty, and its next value is an update.
    ///
    /// It takes effect at the next commit. Of two calls before that commit which touch the same
    /// window, be they batches or not, the second is a [`StateError::Conflict`].
    pub fn reclaim(
        &self,
        store: &impl StateStore,
        windows: impl IntoIterator<Item = (impl AsRef<[u8]>, Timestamp)>,
    ) -> Result<Freed, StateError> {
        self.free(store, windows, true)
    }

    /// Like [`reclaim`](Self::reclaim), and frees the row numbers too. It is for windows that no
    /// event can reach any more: one that did would be inserted again, under a new number.
    pub fn forget(
        &self,
        store: &impl StateStore,
        windows: impl IntoIterator<Item = (impl AsRef<[u8]>, Timestamp)>,
    ) -> Result<Freed, StateError> {
        self.free(store, windows, false)
    }

    /// Stages in `to`, whose space is empty, the windows that `keeps` takes, as it leaves their values. The
    /// others are [forgotten](Self::forget) there, with no trace. Revisions stay.
    pub fn copy_some(
        &self,
        from: &impl StateStore,
        to: &impl StateStore,
        mut keeps: impl FnMut(&[u8], Span, &mut A) -> bool,
    ) -> Result<Freed, StateError> {
        let (mut reader, mut writer) =
            (self.space.reader(from)?, self.space.copy_header(from, to)?);
        let (mut freed, mut value, [mut encoded, mut buffer]) =
            (Freed::default(), A::default(), <[Vec<u8>; 2]>::default());
        reader.seek(record::FIRST_WINDOW_KEY)?;
        while let Some((key, stored)) = reader.entry() {
            let window = record::split_window_key(key)?;
            match window.zip(window.map(|_| Record::parse(stored)).transpose()?) {
                Some(((group, start), Record { row, contents: Some(contents) })) => {
                    decode::<StateError>(&mut value, contents.encoded)?;
                    if keeps(group, self.width.window_of(start), &mut value) {
                        encoded.clear();
                        value.encode(&mut encoded);
                        let contents = Some(record::Contents { encoded: &encoded, ..contents });
                        writer.put(key, Record { row, contents }.encode(&mut buffer))?;
                    } else {
                        freed.add(contents.revision, contents.encoded);
                    }
                }
                _ => writer.put(key, stored)?,
            }
            reader.advance()?;
        }
        writer.finish().map(|()| freed)
    }

    fn free(
        &self,
        store: &impl StateStore,
        windows: impl IntoIterator<Item = (impl AsRef<[u8]>, Timestamp)>,
        keeps_rows: bool,
    ) -> Result<Freed, StateError> {
        let (mut reader, mut writer) = (self.space.reader(store)?, store.writer(self.space.id));
        let (mut freed, mut buffer) = (Freed::default(), Vec::new());
        let mut claimed = KeySet::exact();
        for key in self.sorted_keys(windows) {
            claimed.push(&key)?;
            let Some(stored) = reader.get(&key)? else { continue };
            let Record { row, contents } = Record::parse(stored)?;
            contents.inspect(|contents| freed.add(contents.revision, contents.encoded));
            if !keeps_rows {
                writer.delete(&key)?;
            } else if contents.is_some() {
                writer.put(&key, Record { row, contents: None }.encode(&mut buffer))?;
            }
        }
        space::claim(store.claims(), self.space.id, &[], claimed)?;
        writer.finish().map(|()| freed)
    }

    fn sorted_keys(
        &self,
        windows: impl IntoIterator<Item = (impl AsRef<[u8]>, Timestamp)>,
    ) -> Vec<Vec<u8>> {
        let keys = windows.into_iter().map(|(group, time)| self.key_of(group.as_ref(), time));
        let mut keys = Vec::from_iter(keys);
        keys.sort_unstable();
        keys.dedup();
        keys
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
        let (mut batch, report) = (self.batch(store, revision)?.claiming_exactly(), &mut report);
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
