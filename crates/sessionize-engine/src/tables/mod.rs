//! Each table's state and its changed rows. A table is one module that implements [`Table`], and
//! one line of [`TABLES`].

mod carry;
mod cuts;
mod deadlines;
mod hits;
mod published;
mod recount;
mod rejects;
mod rows;
mod sessions;
mod table;
mod top;
mod traffic;
mod user_records;
mod users;

use std::path::{Path, PathBuf};

use table_sink::Incoming;

pub(crate) use self::carry::carry_totals;
pub(crate) use self::published::scan;
pub(crate) use self::recount::recount;
pub(crate) use self::rejects::{carry_rejects, has_rejects_read_before, mark_read};
pub(crate) use self::rows::{BatchBuilder, RowWriter};
use self::table::Since;
pub(crate) use self::table::{Backfill, Context, Pending, Purge, SealedDeletes, Stage, Table};
pub(crate) use self::top::{each_ranked_value, take_deadlines_from};
pub(crate) use self::user_records::span_of_all_hits;
use crate::error::{Error, Result};
use crate::output::Output;
use crate::settings::Resources;
use crate::state::{Head, Store};

/// The tables, in the order of their merges. A merge may leave work for a later one in [`Pending`].
pub(crate) static TABLES: [&dyn Table; 6] = [
    &sessions::Sessions,
    &users::Users,
    &rejects::Rejects,
    &traffic::TrafficTable,
    &top::Top,
    &hits::Hits,
];

pub(crate) static HITS: &dyn Table = &hits::Hits;
pub(crate) static SESSIONS: &dyn Table = &sessions::Sessions;
pub(crate) static USERS: &dyn Table = &users::Users;
pub(crate) static TRAFFIC: &dyn Table = &traffic::TrafficTable;
pub(crate) static TOP: &dyn Table = &top::Top;
pub(crate) static REJECTS: &dyn Table = &rejects::Rejects;

/// The tables that an output has as of `head`.
pub(crate) fn tables_of(head: &Head) -> impl Iterator<Item = &'static dyn Table> + use<> {
    TABLES.map(|table| table.is_on(head).then_some(table)).into_iter().flatten()
}

/// The names of the tables that an output may have.
pub fn table_names() -> impl Iterator<Item = &'static str> {
    TABLES.iter().map(|table| table.name())
}

/// A table's changed rows, as the threads found them.
pub(crate) struct ChangedRows {
    pub table: &'static dyn Table,
    pub writers: Vec<RowWriter>,
    pub incoming: Option<Incoming>,
}

/// Stages the state of a stage's tables for revision `next`, and brings their totals there up to date.
pub(crate) fn merge(
    stage: Stage,
    store: &Store,
    next: &mut Head,
    pending: &mut Pending<'_>,
    resources: &Resources,
    temp_dir: &Path,
) -> Result<Vec<ChangedRows>> {
    let mut changed = Vec::new();
    for table in tables_of(next).filter(|table| table.stage() == stage) {
        let merged = table.merge(&Context { store, head: next, resources, temp_dir }, pending)?;
        let totals = next.table_mut(table.name());
        totals.rows += merged.more_rows;
        totals.columns = table.schema().columns().count();
        if let Some(incoming) = &merged.incoming {
            next.add_parts(table.name(), incoming_name(incoming.dir())?);
        }
        changed.push(ChangedRows { table, writers: merged.writers, incoming: merged.incoming });
    }
    next.visits += std::mem::take(&mut pending.more_visits);
    next.person_visits += std::mem::take(&mut pending.more_person_visits);
    Ok(changed)
}

/// The floor that a copy of `table` must apply if it holds the revision `since`.
pub(crate) fn floor_since(
    table: &dyn Table,
    head: &Head,
    since: u64,
) -> Result<Option<(&'static str, i64)>> {
    let floor = head.privacy.floor().filter(|_| head.privacy.expired_at > Some(since));
    floor.map_or(Ok(None), |floor| table.expiry(head, floor))
}

/// The directory of the incoming parts by this name.
pub(crate) fn incoming_dir(output: &Output, name: u64) -> PathBuf {
    output.incoming_dir().join(name.to_string())
}

fn incoming_name(dir: &Path) -> Result<u64> {
    let name = dir.file_name().and_then(|name| name.to_str()?.parse().ok());
    name.ok_or_else(|| Error::Bug("incoming parts have no number".into()))
}

/// Derives from the state what has changed in a table after `revision`.
pub(crate) fn changes_since(
    table: &'static dyn Table,
    context: &Context<'_>,
    revision: u64,
) -> Result<ChangedRows> {
    let totals = context.head.table(table.name());
    let since = if revision < totals.republished_at {
        // A destination that lags further may lack rows that are sealed by now.
        let is_last_change = revision + 1 == totals.republished_at;
        Since {
            revision: 0,
            sealed: totals.sealed_before_republishing().filter(|_| is_last_change),
        }
    } else {
        Since { revision, sealed: None }
    };
    Ok(ChangedRows { table, writers: table.changes_since(context, since)?, incoming: None })
}
