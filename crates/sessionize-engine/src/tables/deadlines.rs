//! When state may expire. Threads note it as they merge, and one of them writes it all in order.

use sessionize_core::codec::Decoder;
use sessionize_core::key;
use sessionize_core::state::StateError;
use sessionize_core::time::Timestamp;
use window_engine::{ExpiryIndex, HighWaterMarks};

use super::table::Context;
use crate::error::Result;
use crate::shuffle::{Partition, ShuffleWriter};
use crate::state::Store;

/// A batch of deadlines holds its keys in memory.
const BATCH_KEY_BYTES: usize = 8 << 20;

/// One thread's deadlines, each for a group or for one window of a group.
pub(super) struct Deadlines {
    records: ShuffleWriter,
    key: Vec<u8>,
}

impl Deadlines {
    pub(super) fn new(context: &Context<'_>) -> Self {
        let records = ShuffleWriter::new(1, context.resources.row_bytes / 16, context.temp_dir);
        Self { records, key: Vec::new() }
    }

    /// Without lateness, nothing expires and no deadline is written.
    pub(super) fn if_sealing(context: &Context<'_>) -> Option<Self> {
        context.head.settings.lateness().map(|_| Self::new(context))
    }

    pub(super) fn push(
        &mut self,
        group: &[u8],
        window: Option<Timestamp>,
        due: Timestamp,
    ) -> Result<()> {
        self.key.clear();
        key::push_group(&mut self.key, group);
        window.into_iter().for_each(|start| key::push_time(&mut self.key, start));
        self.records.push(0, &self.key, &[&due.micros().to_le_bytes()]);
        self.records.spill_if_full()
    }

    pub(super) fn finish(self) -> Partition {
        self.records.into_partition()
    }
}

/// Stages deadlines of which each key's earliest counts.
pub(super) fn bring_forward(
    index: &ExpiryIndex,
    store: &Store,
    deadlines: &Partition,
) -> Result<()> {
    in_batches(
        deadlines,
        || index.batch(store),
        |batch, group, window, due| batch.bring_forward(group, window, due),
        |batch| batch.finish(),
    )
}

/// Stages the removal of whatever deadlines these keys have.
pub(super) fn clear(index: &ExpiryIndex, store: &Store, deadlines: &Partition) -> Result<()> {
    in_batches(
        deadlines,
        || index.batch(store),
        |batch, group, window, _| batch.clear(group, window),
        |batch| batch.finish(),
    )
}

/// Stages deadlines of which each group's latest counts.
pub(super) fn put_off(marks: &HighWaterMarks, store: &Store, deadlines: &Partition) -> Result<()> {
    in_batches(
        deadlines,
        || marks.batch(store),
        |batch, group, _, due| batch.raise(group, due).map(drop),
        |batch| batch.finish(),
    )
}

/// Passes on the records in order, and keeps those of one key in one batch.
fn in_batches<B>(
    records: &Partition,
    begin: impl Fn() -> Result<B, StateError>,
    note: impl Fn(&mut B, &[u8], Option<Timestamp>, Timestamp) -> Result<(), StateError>,
    finish: impl Fn(B) -> Result<(), StateError>,
) -> Result<()> {
    if records.is_empty() {
        return Ok(());
    }
    let mut cursor = records.cursor()?;
    let mut batch = begin()?;
    let mut last_key = Vec::new();
    let mut key_bytes = 0;
    while let Some((key, value)) = cursor.next()? {
        if key != last_key {
            if key_bytes > BATCH_KEY_BYTES {
                finish(std::mem::replace(&mut batch, begin()?))?;
                key_bytes = 0;
            }
            key.clone_into(&mut last_key);
            key_bytes += key.len();
        }
        let (group, rest) = key::split_group(key)?;
        let window = key::split_time(rest).ok().map(|(start, _)| start);
        note(&mut batch, group, window, Decoder::new(value).time()?)?;
    }
    Ok(finish(batch)?)
}
