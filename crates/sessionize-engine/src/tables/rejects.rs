//! The `rejects` table. A row is final from the start, unless a format that is added can read its line.
//!
//! A row's record is an encoded [`Reject`]. A stored value is the revision that added it, and then
//! the value of that record. The revision alone stands for a row that it deleted.

use arrow_array::ArrayRef;
use sessionize_core::codec::{self, DecodeError, Decoder};
use sessionize_core::state::{self, Space, StateReader, StateStore, StateWriter};
use sessionize_core::time::Timestamp;
use sessionize_model::tables::TableSchema;
use sessionize_model::tables::rejects::{Keys, Reject, SCHEMA, Values};
use window_engine::Freed;

use super::rows::{BatchBuilder, KeysThen, RowWriter};
use super::table::{Context, Merged, Pending, SealedDeletes, Since, Stage, Table};
use crate::error::{Error, Result};
use crate::state::{Head, Store};

pub(crate) const SPACE: Space = Space(6);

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
        let mut stored = Vec::new();
        while let Some((key, value)) = cursor.next()? {
            let mut reject = Reject::decode(key, value)?;
            let place = pending.positions.locate(reject.source_id, reject.byte_offset);
            let (path, earlier_lines) =
                place.ok_or_else(|| Error::Bug("a rejected line has no source".into()))?;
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
