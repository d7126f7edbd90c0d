//! How far each group has got in event time.

use sessionize_core::key;
use sessionize_core::state::{Space, StateError, StateReader, StateStore, StateWriter};
use sessionize_core::time::Timestamp;

use crate::timeline::{Timeline, TimelineBatch};

/// The latest instant of each group. It outlasts the group's windows, so a caller can still tell a
/// late event from a new one after they are reaped.
#[derive(Debug)]
pub struct HighWaterMarks(Timeline);

/// One pass that reads and raises marks; see [`HighWaterMarks::batch`].
///
/// Groups must come as [`key::push_group`] orders them. It holds up to two keys
/// for each raised mark until it is finished; dropping it unfinished leaves the store as it was.
pub struct HighWaterBatch<'s, R, W>(TimelineBatch<'s, R, W>);

impl HighWaterMarks {
    /// Marks that have `space` to themselves.
    pub fn new(space: Space) -> Self {
        Self(Timeline(space))
    }

    /// Starts a batch, which sees the store's last commit. Several may run at once or go into one
    /// commit, each with its own range of groups. One that raises a group that an earlier one
    /// raised fails to finish, with a [`StateError::Conflict`].
    pub fn batch<'s, S: StateStore>(
        &self,
        store: &'s S,
    ) -> Result<
        HighWaterBatch<'s, impl StateReader + use<'s, S>, impl StateWriter + use<'s, S>>,
        StateError,
    > {
        self.0.batch(store).map(HighWaterBatch)
    }

    /// How many committed marks are strictly below `threshold`.
    pub fn count_below(
        &self,
        store: &impl StateStore,
        threshold: Timestamp,
    ) -> Result<u64, StateError> {
        self.0.count(store, |mark| mark < threshold)
    }

    /// Drops up to `limit` marks that are strictly below `threshold`, oldest first, and returns their
    /// groups. It sees the last commit, so commit any batch or earlier sweep before calling it:
    /// a mark with uncommitted changes is a [`StateError::Conflict`].
    pub fn sweep(
        &self,
        store: &impl StateStore,
        threshold: Timestamp,
        limit: usize,
    ) -> Result<Vec<Vec<u8>>, StateError> {
        let swept = self.0.drain(store, |mark| mark < threshold, limit)?;
        swept.iter().map(|(_, slot)| Ok(key::split_group(slot)?.0.to_vec())).collect()
    }
}

impl<R: StateReader, W: StateWriter> HighWaterBatch<'_, R, W> {
    /// The group's mark, if it has one.
    pub fn get(&mut self, group: &[u8]) -> Result<Option<Timestamp>, StateError> {
        self.0.move_to(group, None)
    }

    /// Raises the group's mark to `time` unless it is there or higher, and returns the mark. If an
    /// uncommitted [`sweep`](HighWaterMarks::sweep) has dropped a mark that was high enough, the
    /// batch fails to finish.
    pub fn raise(&mut self, group: &[u8], time: Timestamp) -> Result<Timestamp, StateError> {
        match self.get(group)? {
            Some(mark) if mark >= time => self.0.keep().map(|()| mark),
            _ => self.0.assign(Some(time)).map(|()| time),
        }
    }

    /// Hands the writes to the store for its next commit.
    pub fn finish(self) -> Result<(), StateError> {
        self.0.finish()
    }
}
