//! What guards a key space: its header, and the claims of its batches.
//!
//! The header is the record under the empty key, which sorts before every window. Its value is
//! three varints: 0 for sessions or 1 for tumbling windows, the gap or width in microseconds, and
//! the last batch's revision. A space without a header takes that of its next batch.

use std::fmt;
use std::time::Duration;

use sessionize_core::codec::{self, DecodeError, Decoder};
use sessionize_core::state::{
    Claims, KeySet, Space, StateError, StateReader, StateStore, StateWriter,
};
use sessionize_core::time::{Gap, Width};

const HEADER_KEY: &[u8] = b"";

/// A streaming batch remembers this many keys one by one, and beyond that only their range.
const EXACT_KEYS: usize = 1024;

/// An empty set for the keys of a batch that may be of any size.
pub(crate) fn streamed_keys() -> KeySet {
    KeySet::exact_up_to(EXACT_KEYS)
}

/// Claims the keys of a call that stamps nothing with a revision.
pub(crate) fn claim(
    claims: Option<&Claims>,
    space: Space,
    read: &[KeySet],
    changed: KeySet,
) -> Result<(), StateError> {
    claims.map_or(Ok(()), |claims| claims.add(space, read, vec![changed], |_| Ok(())))
}

/// The kind of windows in a space, with the gap or width in microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    Sessions(u64),
    Tumbling(u64),
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, micros) = match *self {
            Self::Sessions(gap) => ("sessions with a gap", gap),
            Self::Tumbling(width) => ("tumbling windows with a width", width),
        };
        write!(f, "{name} of {:?}", Duration::from_micros(micros))
    }
}

/// A space, and the windows that the caller takes it to hold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WindowSpace {
    pub id: Space,
    shape: Shape,
}

impl WindowSpace {
    pub(crate) fn of_sessions(id: Space, gap: Gap) -> Self {
        Self { id, shape: Shape::Sessions(gap.micros().unsigned_abs()) }
    }

    pub(crate) fn of_tumbling(id: Space, width: Width) -> Self {
        Self { id, shape: Shape::Tumbling(width.micros().unsigned_abs()) }
    }

    /// A reader of the space, unless it holds other windows.
    pub(crate) fn reader<S: StateStore>(
        self,
        store: &S,
    ) -> Result<impl StateReader + use<'_, S>, StateError> {
        let mut reader = store.reader(self.id)?;
        self.last_revision(reader.get(HEADER_KEY)?)?;
        Ok(reader)
    }

    /// A writer that has put the header of `from` into `to`, where the space must be empty.
    pub(crate) fn copy_header<'s, F: StateStore, S: StateStore>(
        self,
        from: &F,
        to: &'s S,
    ) -> Result<impl StateWriter + use<'s, F, S>, StateError> {
        let mut there = to.reader(self.id)?;
        there.seek(HEADER_KEY)?;
        if there.entry().is_some() {
            return Err(StateError::Mismatch {
                space: self.id,
                stored: "windows".into(),
                asked: "an empty space".into(),
            });
        }
        let (mut reader, mut writer) = (from.reader(self.id)?, to.writer(self.id));
        reader.get(HEADER_KEY)?.map_or(Ok(()), |header| writer.put(HEADER_KEY, header))?;
        Ok(writer)
    }

    /// Begins a batch, unless the space holds other windows or has reached `revision` already.
    pub(crate) fn begin<S: StateStore>(
        self,
        store: &S,
        revision: u64,
    ) -> Result<(impl StateReader + use<'_, S>, BatchGuard<'_>), StateError> {
        let mut reader = store.reader(self.id)?;
        let last = self.last_revision(reader.get(HEADER_KEY)?)?;
        if revision <= last {
            return Err(StateError::StaleRevision { space: self.id, last, given: revision });
        }
        Ok((reader, BatchGuard { space: self, revision, store }))
    }

    /// The revision in `header`, or 0 without one. A header of other windows is an error.
    fn last_revision(self, header: Option<&[u8]>) -> Result<u64, StateError> {
        let Some(mut header) = header.map(Decoder::new) else { return Ok(0) };
        let stored = match (header.u64()?, header.u64()?) {
            (0, gap) => Shape::Sessions(gap),
            (1, width) => Shape::Tumbling(width),
            _ => return Err(DecodeError.into()),
        };
        if stored != self.shape {
            let (stored, asked) = (stored.to_string(), self.shape.to_string());
            return Err(StateError::Mismatch { space: self.id, stored, asked });
        }
        Ok(header.u64()?)
    }

    fn header(self, revision: u64) -> Vec<u8> {
        let numbers = match self.shape {
            Shape::Sessions(gap) => [0, gap, revision],
            Shape::Tumbling(width) => [1, width, revision],
        };
        let mut header = Vec::new();
        numbers.into_iter().for_each(|number| codec::put_u64(&mut header, number));
        header
    }
}

/// Admits a batch of windows to the next commit.
pub(crate) struct BatchGuard<'s> {
    space: WindowSpace,
    revision: u64,
    store: &'s dyn HeaderStore,
}

impl BatchGuard<'_> {
    /// Claims the batch's keys, and stages the header unless an earlier batch has done so.
    pub(crate) fn admit(self, changed: Vec<KeySet>) -> Result<(), StateError> {
        let Self { space, revision, store } = self;
        let stage_header = |staged: &mut Vec<u8>| {
            if space.last_revision((!staged.is_empty()).then_some(&staged[..]))? < revision {
                let header = space.header(revision);
                store.put_header(space.id, &header)?;
                *staged = header;
            }
            Ok(())
        };
        match store.batch_claims() {
            Some(claims) => claims.add(space.id, &[], changed, stage_header),
            None => stage_header(&mut Vec::new()),
        }
    }
}

/// What a [`BatchGuard`] needs of a store, so that batches need not name the store's type.
trait HeaderStore: Sync {
    fn batch_claims(&self) -> Option<&Claims>;
    fn put_header(&self, space: Space, header: &[u8]) -> Result<(), StateError>;
}

impl<S: StateStore> HeaderStore for S {
    fn batch_claims(&self) -> Option<&Claims> {
        self.claims()
    }

    /// The header has a writer of its own, so that the batches' ranges of keys stay disjoint.
    fn put_header(&self, space: Space, header: &[u8]) -> Result<(), StateError> {
        let mut writer = self.writer(space);
        writer.put(HEADER_KEY, header)?;
        writer.finish()
    }
}
