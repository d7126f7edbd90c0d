//! Session windows: a group's fragments, joined wherever the gap bridges them.
//!
//! Invariant: after each batch a group's neighbouring sessions are too far apart to join, they are
//! numbered in time order, and every replaced session has been retracted exactly once.

mod batch;
mod copy;
mod joiner;
mod open;
mod pages;
mod record;
mod replay;
mod revise;
mod seal;

use std::marker::PhantomData;

pub use batch::SessionBatch;
pub use open::OpenSessions;
use sessionize_core::key;
use sessionize_core::state::{Space, StateError, StateReader, StateStore, StateWriter};
use sessionize_core::time::{Gap, Span};

use crate::space::WindowSpace;
use crate::{Accumulator, Totals};

/// Sessions that accumulate an `A` each, in groups that keep totals `T`.
#[derive(Debug)]
pub struct SessionWindows<A, T = ()> {
    space: WindowSpace,
    gap: Gap,
    kept: PhantomData<fn() -> (A, T)>,
}

/// One session of a group.
#[derive(Debug)]
#[non_exhaustive]
pub struct Session<'a, A> {
    /// Whose session it is.
    pub group: &'a [u8],
    /// Its place among the group's sessions, from 0 in time order.
    pub index: u64,
    /// From its first event to its last. The group and the start identify it.
    pub span: Span,
    /// What it accumulated.
    pub value: &'a A,
    /// `value`, encoded.
    pub encoded: &'a [u8],
}

/// What is known of a group as a whole.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Group<T> {
    /// How many sessions it has.
    pub sessions: u64,
    /// The most sessions that it had after any batch: no higher index was ever reported.
    pub most_sessions: u64,
    /// From its first event to its last.
    pub span: Span,
    /// The lengths of its sessions together, in microseconds.
    pub active_micros: u64,
    /// The revision of the last batch that changed it.
    pub revision: u64,
    /// The caller's own totals.
    pub totals: T,
}

/// An effect of a batch. To keep a table by (group, index), apply a batch's retractions first.
#[derive(Debug)]
#[non_exhaustive]
pub enum SessionChange<'a, A, T> {
    /// A stored session, as it was before it grew, was joined or got another index.
    Retract(Session<'a, A>),
    /// A session that is new, or that replaces retracted ones.
    Add(Session<'a, A>),
    /// The last change of each group that the batch touched.
    #[non_exhaustive]
    Group {
        /// The group.
        group: &'a [u8],
        /// Whether this batch is the first to mention it.
        is_new: bool,
        /// Its span before the batch, unless it is new or is only being reported again.
        span_before: Option<Span>,
        /// Its figures after the batch.
        summary: &'a Group<T>,
    },
}

impl<A: Accumulator, T: Totals<A>> SessionWindows<A, T> {
    /// Sessions that are kept in `space`, which remembers the `gap` of its first batch: a call
    /// with another is a [`StateError::Mismatch`].
    pub fn new(space: Space, gap: Gap) -> Self {
        Self { space: WindowSpace::of_sessions(space, gap), gap, kept: PhantomData }
    }

    /// Starts a batch that stamps what it changes with `revision`, which must be above 0 and above
    /// that of every committed batch.
    ///
    /// A batch sees the store's last commit. Several may run at once or go into one commit, each
    /// with its own range of groups. One that shares a group with an earlier one fails to finish,
    /// with a [`StateError::Conflict`].
    pub fn batch<'s, S: StateStore>(
        &self,
        store: &'s S,
        revision: u64,
    ) -> Result<
        SessionBatch<
            's,
            A,
            T,
            impl StateReader + use<'s, A, T, S>,
            impl StateWriter + use<'s, A, T, S>,
        >,
        StateError,
    > {
        let (reader, guard) = self.space.begin(store, revision)?;
        Ok(SessionBatch::new(reader, store.writer(self.space.id), guard, self.gap, revision))
    }

    /// Runs one batch over `(group, span, accumulator)` fragments in any order.
    pub fn apply<E: From<StateError>>(
        &self,
        store: &impl StateStore,
        revision: u64,
        fragments: impl IntoIterator<Item = (impl AsRef<[u8]>, Span, A)>,
        mut report: impl FnMut(SessionChange<'_, A, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut fragments = Vec::from_iter(fragments);
        fragments.sort_by_cached_key(|(group, span, _)| {
            let mut key = Vec::new();
            key::push_group(&mut key, group.as_ref());
            (key, span.start())
        });
        let mut batch = self.batch(store, revision)?.claiming_exactly();
        for (group, span, value) in fragments {
            batch.push(group.as_ref(), span, value, &mut report)?;
        }
        batch.finish(&mut report)
    }
}
