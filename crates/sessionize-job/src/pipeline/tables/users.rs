//! The `users` table. A record's key is the user, and an upsert's value is the encoded [`Group`].

use std::sync::Arc;

use anyhow::Result;
use arrow_array::ArrayRef;
use arrow_schema::Schema;
use sessionize_core::codec::{Codec, DecodeError, Decoder};
use sessionize_core::key;
use table_sink::Table;
use window_engine::Group;

use super::columns::{Counts, Texts, Times, count_field, text_field, time_field};
use super::rows::{Columns, KeysThen, Layout, RowWriter};
use crate::pipeline::fold::UserTotals;

pub(super) fn layout(name: &str) -> Result<Layout> {
    let mut fields = vec![text_field("user_id")];
    fields
        .extend(["sessions", "hits", "bytes_sent", "errors", "total_duration_us"].map(count_field));
    fields.extend(["first_seen", "last_seen"].map(time_field));
    Ok(Layout {
        table: Table::new(name, Arc::new(Schema::new(fields)), &["user_id"])?,
        upserts: |_| Box::new(KeysThen::<Keys, Values>::default()),
        deletes: || Box::new(Keys::default()),
    })
}

#[inline]
pub(crate) fn upsert(
    rows: &mut RowWriter,
    user_id: &[u8],
    summary: &Group<UserTotals>,
) -> Result<()> {
    key::push_group(&mut rows.key, user_id);
    summary.encode(&mut rows.value);
    rows.upsert(key::partition(&rows.key, rows.slices()), &[])
}

pub(crate) fn delete(rows: &mut RowWriter, user_id: &[u8]) -> Result<()> {
    key::push_group(&mut rows.key, user_id);
    rows.delete()
}

#[derive(Default)]
struct Keys(Texts);

impl Columns for Keys {
    fn push(&mut self, key: &[u8], _: &[u8]) -> Result<(), DecodeError> {
        self.0.push(key::split_group(key)?.0);
        Ok(())
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        vec![self.0.finish()]
    }
}

#[derive(Default)]
struct Values {
    counts: [Counts; 5],
    first_seen: Times,
    last_seen: Times,
}

impl Columns for Values {
    fn push(&mut self, _: &[u8], value: &[u8]) -> Result<(), DecodeError> {
        let mut user = Group::<UserTotals>::default();
        user.decode(&mut Decoder::new(value))?;
        let UserTotals { hits, bytes_sent, errors } = user.totals;
        for (column, count) in self.counts.iter_mut().zip([
            user.sessions,
            hits,
            bytes_sent,
            errors,
            user.active_micros,
        ]) {
            column.push(count);
        }
        self.first_seen.push(user.span.start());
        self.last_seen.push(user.span.end());
        Ok(())
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        let mut columns = Vec::from_iter(self.counts.iter_mut().map(Counts::finish));
        columns.extend([self.first_seen.finish(), self.last_seen.finish()]);
        columns
    }
}
