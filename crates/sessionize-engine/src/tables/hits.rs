//! The `hits` table. It has no state: the fold writes its new parts, and a commit only names those.

use sessionize_core::time::Timestamp;
use sessionize_model::tables::TableSchema;
use sessionize_model::tables::hits::SCHEMA;
use table_sink::Sieve;
use window_engine::Freed;

use super::rows::{BatchBuilder, NoRows, RowWriter};
use super::table::{Context, Merged, Pending, Since, Stage, Table};
use super::user_records;
use crate::error::Result;
use crate::fold::PART_ROWS;
use crate::state::{Head, Store};

pub(super) struct Hits;

impl Table for Hits {
    fn schema(&self) -> &'static TableSchema {
        &SCHEMA
    }

    fn is_on(&self, head: &Head) -> bool {
        head.keeps_hits(&head.settings)
    }

    fn only_grows(&self) -> bool {
        true
    }

    fn full_part_rows(&self, _: usize) -> Option<usize> {
        Some(PART_ROWS / 2)
    }

    fn stage(&self) -> Stage {
        Stage::Users
    }

    fn merge(&self, _: &Context<'_>, pending: &mut Pending<'_>) -> Result<Merged> {
        let incoming = pending.partials.hits.take();
        let more_rows = incoming.as_ref().map_or(0, |parts| parts.rows().cast_signed());
        Ok(Merged { writers: Vec::new(), more_rows, incoming })
    }

    fn changes_since(&self, _: &Context<'_>, _: Since) -> Result<Vec<RowWriter>> {
        Ok(Vec::new())
    }

    fn upserts(&self, _: &Head) -> Result<Box<dyn BatchBuilder>> {
        Ok(Box::new(NoRows))
    }

    fn deletes(&self) -> Box<dyn BatchBuilder> {
        Box::new(NoRows)
    }

    fn expiry(&self, _: &Head, floor: Timestamp) -> Result<Option<(&'static str, i64)>> {
        Ok(Some(("timestamp", floor.micros())))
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
