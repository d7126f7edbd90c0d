//! When each window or group falls due. What becomes of it then is for the caller to say.

use sessionize_core::key;
use sessionize_core::state::{Space, StateError, StateReader, StateStore, StateWriter};
use sessionize_core::time::Timestamp;

use crate::timeline::{Timeline, TimelineBatch};

/// Deadlines in time order, so that finding the few that are due never scans the rest.
///
/// An entry names a group and either the start of one of its windows or, with `None`, the group as
/// a whole. The index knows nothing else of them, and holds only what the caller sets.
#[derive(Debug)]
pub struct ExpiryIndex(Timeline);

/// An entry that fell due.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Expired {
    /// The group.
    pub group: Vec<u8>,
    /// The window's start, or `None` for the group as a whole.
    pub window: Option<Timestamp>,
    /// The deadline that was set.
    pub due: Timestamp,
}

/// One pass that sets and clears deadlines; see [`ExpiryIndex::batch`].
///
/// Entries must come ordered by group, as [`key::push_group`] orders them, and then by window,
/// `None` first. That is the order in which batches report changes. It holds up to two keys for
/// each entry until it is finished; dropping it unfinished leaves the store as it was.
pub struct ExpiryBatch<'s, R, W>(TimelineBatch<'s, R, W>);

impl ExpiryIndex {
    /// An index that has `space` to itself.
    pub fn new(space: Space) -> Self {
        Self(Timeline(space))
    }

    /// Starts a batch, which sees the store's last commit. Several may run at once or go into one
    /// commit, each with its own range of entries. One that shares an entry with an earlier one
    /// fails to finish, with a [`StateError::Conflict`].
    pub fn batch<'s, S: StateStore>(
        &self,
        store: &'s S,
    ) -> Result<
        ExpiryBatch<'s, impl StateReader + use<'s, S>, impl StateWriter + use<'s, S>>,
        StateError,
    > {
        self.0.batch(store).map(ExpiryBatch)
    }

    /// The earliest committed deadline: when [`expire`](Self::expire) next has work.
    pub fn earliest_expiry(
        &self,
        store: &impl StateStore,
    ) -> Result<Option<Timestamp>, StateError> {
        self.0.earliest(store)
    }

    /// How many committed entries are due at or before `threshold`.
    pub fn count_due(
        &self,
        store: &impl StateStore,
        threshold: Timestamp,
    ) -> Result<u64, StateError> {
        self.0.count(store, |due| due <= threshold)
    }

    /// Drops and returns up to `limit` entries that are due at or before `threshold`, oldest first.
    ///
    /// It sees the last commit, so commit any batch before calling it, and commit again before
    /// calling it for more: an entry with uncommitted changes is a [`StateError::Conflict`].
    ///
    /// The entries are dropped before they are returned: a deadline that the caller then
    /// [sets](ExpiryBatch::set) for one of them stands, and reaping can go into the same commit.
    pub fn expire(
        &self,
        store: &impl StateStore,
        threshold: Timestamp,
        limit: usize,
    ) -> Result<Vec<Expired>, StateError> {
        let drained = self.0.drain(store, |due| due <= threshold, limit)?;
        let expired = drained.into_iter().map(|(due, slot)| {
            let (group, start) = key::split_group(&slot)?;
            let window = if start.is_empty() { None } else { Some(key::split_time(start)?.0) };
            Ok(Expired { group: group.to_vec(), window, due })
        });
        expired.collect()
    }
}

impl<R: StateReader, W: StateWriter> ExpiryBatch<'_, R, W> {
    /// Sets a deadline, in place of any that the window or group had.
    pub fn set(
        &mut self,
        group: &[u8],
        window: Option<Timestamp>,
        due: Timestamp,
    ) -> Result<(), StateError> {
        self.0.move_to(group, window).and_then(|_| self.0.assign(Some(due)))
    }

    /// Sets a deadline, unless the window or group has one that is no later. If an uncommitted
    /// [`expire`](ExpiryIndex::expire) has dropped that one, the batch fails to finish.
    pub fn bring_forward(
        &mut self,
        group: &[u8],
        window: Option<Timestamp>,
        due: Timestamp,
    ) -> Result<(), StateError> {
        if self.0.move_to(group, window)?.is_none_or(|set| due < set) {
            self.0.assign(Some(due))
        } else {
            self.0.keep()
        }
    }

    /// Removes a deadline, if there is one.
    pub fn clear(&mut self, group: &[u8], window: Option<Timestamp>) -> Result<(), StateError> {
        self.0.move_to(group, window).and_then(|_| self.0.assign(None))
    }

    /// Hands the writes to the store for its next commit.
    pub fn finish(self) -> Result<(), StateError> {
        self.0.finish()
    }
}
