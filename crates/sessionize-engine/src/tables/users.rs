//! The `users` table, in order of `last_seen`. Its state is in the users' records, and never expires.
//!
//! A row's record has the last hit's time and the user as its key, and the encoded [`Group`] as an
//! upsert's value.

use arrow_array::ArrayRef;
use sessionize_core::codec::{Codec, DecodeError, Decoder};
use sessionize_core::key;
use sessionize_core::time::Timestamp;
use sessionize_model::UserTotals;
use sessionize_model::tables::TableSchema;
use sessionize_model::tables::users::{Deletes, Keys, SCHEMA, Values};
use table_sink::Sieve;
use window_engine::{Freed, Group, SessionChange};

use super::cuts::Cuts;
use super::rows::{BatchBuilder, KeysThen, RowWriter};
use super::table::{Context, Merged, Pending, Since, Stage, Table};
use super::user_records;
use crate::error::Result;
use crate::state::{Head, Store};

pub(super) struct Users;

impl Table for Users {
    fn schema(&self) -> &'static TableSchema {
        &SCHEMA
    }

    /// Any user may come back, and then a part is rewritten. With parts that grow as the root of the
    /// table does, that costs about as much as carrying the other parts over.
    fn full_part_rows(&self, rows: usize) -> Option<usize> {
        Some((rows.isqrt() / 5).max(384))
    }

    fn stage(&self) -> Stage {
        Stage::Users
    }

    /// The merge of the sessions has found these rows.
    fn merge(&self, _: &Context<'_>, pending: &mut Pending<'_>) -> Result<Merged> {
        Ok(std::mem::take(&mut pending.users))
    }

    fn changes_since(&self, context: &Context<'_>, since: Since) -> Result<Vec<RowWriter>> {
        let cuts = Cuts::of_changes(context, since.revision, |change| match change {
            SessionChange::Group { summary, .. } => Some(summary.span.end()),
            _ => None,
        })?;
        let mut writers = user_records::row_writers(context, cuts.shards);
        user_records::replay(context, since.revision, &mut writers, |rows, change| match change {
            SessionChange::Group { group, summary, .. } => upsert(rows, &cuts, group, summary),
            _ => Ok(()),
        })?;
        Ok(writers)
    }

    fn upserts(&self, _: &Head) -> Result<Box<dyn BatchBuilder>> {
        Ok(Box::new(KeysThen::<Keys, Values>::default()))
    }

    fn deletes(&self) -> Box<dyn BatchBuilder> {
        Box::new(Deletes::default())
    }

    fn expiry(&self, _: &Head, floor: Timestamp) -> Result<Option<(&'static str, i64)>> {
        Ok(Some(("last_seen", floor.micros())))
    }

    fn sieve(&self, context: &Context<'_>, since: u64) -> Result<Option<Sieve>> {
        Ok(user_records::sieve(context, since))
    }

    fn count_expired(&self, _: &Store, _: Timestamp) -> Result<u64> {
        Ok(0)
    }

    fn free_expired(&self, _: &Context<'_>, _: Timestamp, _: usize) -> Result<Freed> {
        Ok(Freed::default())
    }
}

fn put_identity(rows: &mut RowWriter, user_id: &[u8], last_seen: Timestamp) {
    key::push_time(&mut rows.key, last_seen);
    rows.key.extend_from_slice(user_id);
}

#[inline]
pub(super) fn upsert(
    rows: &mut RowWriter,
    cuts: &Cuts,
    user_id: &[u8],
    user: &Group<UserTotals>,
) -> Result<()> {
    put_identity(rows, user_id, user.span.end());
    user.encode(&mut rows.value);
    rows.upsert(cuts.slice_of(user.span.end()), &[])
}

pub(super) fn delete(rows: &mut RowWriter, user_id: &[u8], last_seen: Timestamp) -> Result<()> {
    put_identity(rows, user_id, last_seen);
    rows.delete()
}

impl BatchBuilder for Deletes {
    fn push(&mut self, key: &[u8], _: &[u8]) -> Result<(), DecodeError> {
        key::split_time(key).map(|(last_seen, user_id)| self.push(user_id, last_seen))
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        self.finish()
    }
}

impl BatchBuilder for Keys {
    fn push(&mut self, key: &[u8], _: &[u8]) -> Result<(), DecodeError> {
        key::split_time(key).map(|(_, user_id)| self.push(user_id))
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        self.finish()
    }
}

impl BatchBuilder for Values {
    fn push(&mut self, _: &[u8], value: &[u8]) -> Result<(), DecodeError> {
        let mut user = Group::default();
        user.decode(&mut Decoder::new(value)).map(|()| self.push(&user))
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        self.finish()
    }
}
