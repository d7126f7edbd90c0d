//! The `rejects` table. A row is final from the start, unless a format that is added can read its line.
//!
//! A row's record is an encoded [`Reject`]. A stored value is the revision that added it, and then
//! the value of that record. The revision alone stands for a row that it deleted.

use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use sessionize_core::codec::{self, DecodeError, Decoder};
use sessionize_core::key;
use sessionize_core::state::{self, Space, StateReader, StateStore, StateWriter};
use sessionize_core::time::Timestamp;
use sessionize_model::tables::rejects::{Keys, Reject, SCHEMA, Values};
use sessionize_model::tables::{PublishedRows, TableSchema};
use table_sink::{Rows, Sieve, StoredRows};
use window_engine::Freed;

use super::published;
use super::rows::{BatchBuilder, KeysThen, RowWriter};
use super::table::{Context, Merged, Pending, Purge, SealedDeletes, Since, Stage, Table};
use crate::error::{Error, Result};
use crate::shuffle::ShuffleWriter;
use crate::state::{Head, Store};

const SPACE: Space = Space(6);
/// When rejects were read, which their rows do not say. A key is the end of an hour and a source, and its
/// value the offset before which that source's rejects were read by then. Those that have expired are at 0.
const MARKS: Space = Space(13);
const HOUR: i64 = 3_600_000_000;

pub(super) struct Rejects;

impl Table for Rejects {
    fn schema(&self) -> &'static TableSchema {
        &SCHEMA
    }

    fn stage(&self) -> Stage {
        Stage::Users
    }

    /// Gives each reject its source's path and its line number there.
    fn merge(&self, context: &Context<'_>, pending: &mut Pending<'_>) -> Result<Merged> {
        let found = std::mem::take(&mut pending.partials.rejects);
        let mut cursor = found.cursor()?;
        let mut writer = context.store.writer(SPACE);
        let mut rows = context.small_rows();
        let mut more_rows = 0;
        let (mut stored, mut ends) = (Vec::new(), BTreeMap::new());
        while let Some((key, value)) = cursor.next()? {
            let mut reject = Reject::decode(key, value)?;
            let place = pending.positions.locate(reject.source_id, reject.byte_offset);
            let (path, earlier_lines) =
                place.ok_or_else(|| Error::Bug("a rejected line has no source".into()))?;
            ends.insert(reject.source_id, reject.byte_offset + 1);
            reject.source = path;
            reject.line_number += earlier_lines;
            let (_, value) = reject.encode();
            upsert(&mut rows, key, &value)?;
            stored.clear();
            codec::put_u64(&mut stored, context.head.revision);
            stored.extend_from_slice(&value);
            writer.put(key, &stored)?;
            more_rows += 1;
        }
        writer.finish()?;
        mark_read(context.store, context.head.committed_at, ends)?;

        let taken_up = std::mem::take(&mut pending.partials.taken_up);
        let (mut cursor, mut writer) = (taken_up.cursor()?, context.store.writer(SPACE));
        stored.clear();
        codec::put_u64(&mut stored, context.head.revision);
        while let Some((key, _)) = cursor.next()? {
            writer.put(key, &stored)?;
            delete(&mut rows, key)?;
            more_rows -= 1;
        }
        writer.finish()?;
        Ok(Merged { writers: vec![rows], more_rows, incoming: None })
    }

    fn changes_since(&self, context: &Context<'_>, since: Since) -> Result<Vec<RowWriter>> {
        let mut rows = context.small_rows();
        state::scan_bytes(context.store, SPACE, |key, value| {
            let mut value = Decoder::new(value);
            match (value.u64()? > since.revision, value.rest()) {
                (false, _) => Ok(()),
                (true, []) => delete(&mut rows, key),
                (true, value) => upsert(&mut rows, key, value),
            }
        })?;
        Ok(vec![rows])
    }

    fn upserts(&self, _: &Head) -> Result<Box<dyn BatchBuilder>> {
        Ok(Box::new(KeysThen::<Keys, Values>::default()))
    }

    fn deletes(&self) -> Box<dyn BatchBuilder> {
        Box::new(Keys::default())
    }

    fn sealed_deletes(&self) -> SealedDeletes {
        SealedDeletes::Unknown
    }

    fn spaces(&self) -> &'static [Space] {
        &[SPACE, MARKS]
    }

    fn copy_state(&self, context: &Context<'_>, to: &Store, purge: &mut Purge) -> Result<Freed> {
        let (expired, mut writer) = (read_before(context.store, purge.floor)?, to.writer(SPACE));
        state::scan_bytes(context.store, SPACE, |key, stored| {
            let (source_id, byte_offset) = Reject::decode_key(key)?;
            let mut value = Decoder::new(stored);
            let raw = match (value.u64()?, value.rest()) {
                (_, []) => &[],
                (_, value) => Reject::decode(key, value)?.raw,
            };
            let goes = Some(&byte_offset) < expired.get(&source_id) || purge.erased.is_in(raw);
            if goes { Ok(()) } else { writer.put(key, stored) }
        })?;
        writer.finish()?;
        let mut writer = to.writer(MARKS);
        expired.into_iter().try_for_each(|(source_id, end)| {
            writer.put(&mark_key(0, source_id), &end.to_be_bytes())
        })?;
        state::scan_bytes(context.store, MARKS, |key, end| {
            if key::split_u64(key)?.0.cast_signed() > purge.floor.micros() {
                writer.put(key, end)
            } else {
                Ok(())
            }
        })?;
        Ok(writer.finish().map(|()| Freed::default())?)
    }

    fn sieve(&self, context: &Context<'_>, since: u64) -> Result<Option<Sieve>> {
        let privacy = &context.head.privacy;
        let floor = privacy.floor().filter(|_| privacy.expired_at > Some(since));
        let expired =
            floor.map(|floor| read_before(context.store, floor)).transpose()?.unwrap_or_default();
        let erased = privacy.erased_after(Some(since));
        Ok((!expired.is_empty() || !erased.is_empty()).then(|| {
            published::sieve(&["source_id", "byte_offset", "raw"], move |rows, row| {
                let [source_id, byte_offset] = [0, 1].map(|at| rows.number(at, row).unsigned_abs());
                Some(&byte_offset) < expired.get(&source_id) || erased.is_in(&rows.text(2, row))
            })
        }))
    }

    fn count_expired(&self, store: &Store, _: Timestamp) -> Result<u64> {
        let mut count = 0;
        state::scan_bytes(store, SPACE, |_, _| {
            count += 1;
            Ok::<_, Error>(())
        })?;
        Ok(count)
    }

    fn free_expired(&self, context: &Context<'_>, _: Timestamp, limit: usize) -> Result<Freed> {
        let mut reader = context.store.reader(SPACE)?;
        let mut writer = context.store.writer(SPACE);
        let mut freed = Freed::default();
        reader.seek(b"")?;
        for _ in 0..limit {
            let Some((key, value)) = reader.entry() else { break };
            freed.last_revision = freed.last_revision.max(Decoder::new(value).u64()?);
            freed.bytes += value.len() as u64;
            writer.delete(key)?;
            reader.advance()?;
        }
        writer.finish()?;
        Ok(freed)
    }
}

fn mark_key(micros: i64, source_id: u64) -> Vec<u8> {
    [micros.to_be_bytes(), source_id.to_be_bytes()].concat()
}

/// Stages that each source's rejects before its offset in `ends` were read by this second.
pub(crate) fn mark_read(store: &Store, second: i64, ends: BTreeMap<u64, u64>) -> Result<()> {
    let (hour_end, mut writer) = ((second * 1_000_000 / HOUR + 1) * HOUR, store.writer(MARKS));
    ends.into_iter().try_for_each(|(source_id, end)| {
        writer.put(&mark_key(hour_end, source_id), &end.to_be_bytes())
    })?;
    Ok(writer.finish()?)
}

/// For each source, the offset before which its rejects were read before `floor`.
fn read_before(store: &Store, floor: Timestamp) -> Result<BTreeMap<u64, u64>> {
    let (mut reader, mut ends) = (store.reader(MARKS)?, BTreeMap::<_, u64>::new());
    reader.seek(b"")?;
    while let Some((key, end)) =
        reader.entry().filter(|(key, _)| **key <= *mark_key(floor.micros(), u64::MAX))
    {
        let known = ends.entry(key::split_u64(key::split_u64(key)?.1)?.0).or_default();
        *known = key::split_u64(end)?.0.max(*known);
        reader.advance()?;
    }
    Ok(ends)
}

/// Whether some rejects that were read before `floor` have not expired yet.
pub(crate) fn has_rejects_read_before(store: &Store, floor: Timestamp) -> Result<bool> {
    let mut reader = store.reader(MARKS)?;
    reader.seek(&mark_key(1, 0))?;
    Ok(reader.entry().is_some_and(|(key, _)| *key <= *mark_key(floor.micros(), u64::MAX)))
}

/// Stages the rejects of `from` in the context's store, for a recompute. If they are `published`, it takes
/// them from there, without their text, as new rows of the context's revision.
pub(crate) fn carry_rejects(
    from: &Store,
    published: Option<&StoredRows>,
    context: &Context<'_>,
) -> Result<()> {
    from.copy_space(MARKS, context.store)?;
    let Some(published) = published else { return Ok(from.copy_space(SPACE, context.store)?) };
    let columns = ["source_id", "byte_offset", "line_number", "source", "reason"];
    let mut records = ShuffleWriter::new(1, context.resources.row_bytes, context.temp_dir);
    let mut revision = Vec::new();
    codec::put_u64(&mut revision, context.head.revision);
    for batch in (0..published.shards()).flat_map(|shard| published.columns(shard, &columns)) {
        let batch = batch?;
        let rows = PublishedRows::of(&batch, &columns);
        for row in 0..batch.num_rows() {
            let [source_id, byte_offset, line_number] =
                [0, 1, 2].map(|at| rows.number(at, row).unsigned_abs());
            let (source, reason) = (&rows.text(3, row), &rows.text(4, row));
            let (key, value) =
                Reject { source_id, byte_offset, source, line_number, reason, raw: b"" }.encode();
            records.push(0, &key, &[&revision, &value]);
        }
        records.spill_if_full()?;
    }
    let records = records.into_partition();
    let (mut cursor, mut writer) = (records.cursor()?, context.store.writer(SPACE));
    while let Some((key, value)) = cursor.next()? {
        writer.put(key, value)?;
    }
    Ok(writer.finish()?)
}

fn upsert(rows: &mut RowWriter, key: &[u8], value: &[u8]) -> Result<()> {
    rows.key.extend_from_slice(key);
    rows.upsert(0, value)
}

fn delete(rows: &mut RowWriter, key: &[u8]) -> Result<()> {
    rows.key.extend_from_slice(key);
    rows.delete()
}

impl BatchBuilder for Keys {
    fn push(&mut self, key: &[u8], _: &[u8]) -> Result<(), DecodeError> {
        Reject::decode_key(key).map(|(source_id, byte_offset)| self.push(source_id, byte_offset))
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        self.finish()
    }
}

impl BatchBuilder for Values {
    fn push(&mut self, key: &[u8], value: &[u8]) -> Result<(), DecodeError> {
        Reject::decode(key, value).map(|reject| self.push(&reject))
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        self.finish()
    }
}
