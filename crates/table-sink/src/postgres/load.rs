//! Takes a table through one window, in one transaction.

use tokio_postgres::error::SqlState;

use super::catalog::{self, Fitting, Found};
use super::copy::{Feed, Until};
use super::key::{self, KeyIndex};
use super::layout::{Column, list, names};
use super::records;
use super::session::Session;
use crate::added_columns::refuse_unalterable;
use crate::error::{Result, SinkError};
use crate::threads::unblocked;
use crate::{Held, Loaded, Snapshot, Window};

const STAGED_UPSERTS: &str = "pg_temp.table_sink_upserts";
const STAGED_DELETES: &str = "pg_temp.table_sink_deletes";

#[derive(Clone, Copy)]
pub(super) enum Mode {
    Apply,
    Replace,
}

pub(super) async fn run(session: &Session<'_>, window: &Window, mode: Mode) -> Result<Loaded> {
    records::set_up(session).await?;
    records::lock(session).await?;
    let loaded = match (mode, catalog::inspect(session).await?) {
        (Mode::Apply, found) => apply(session, window, found.unless_misfit(session)?).await?,
        (Mode::Replace, Found::Missing) => create(session, window).await?,
        (Mode::Replace, Found::Fitting(table)) => {
            add_columns(session, &table).await?;
            refill(session, window, table.index).await?
        }
        (Mode::Replace, Found::Misfit(_)) => {
            session.run(&format!("DROP TABLE {}", session.table())).await?;
            create(session, window).await?
        }
    };
    records::write(session, window.to()).await?;
    let window = window.clone();
    unblocked(move || window.wait_until_durable()).await?;
    session.run("COMMIT").await?;
    Ok(loaded)
}

async fn apply(session: &Session<'_>, window: &Window, table: Option<Fitting>) -> Result<Loaded> {
    let (from, to) = (window.from(), window.to());
    let held = if table.is_some() { records::held(session).await? } else { Held::Nothing };
    if !held.is_within(window) {
        return Err(SinkError::diverged(session.target.name(), window.table(), held, from));
    }
    let Some(table) = table else { return create(session, window).await };
    if held == Held::Snapshot(to) && table.added.are_loaded() {
        return replay(window.clone()).await;
    }
    add_columns(session, &table).await?;
    match from {
        Snapshot::ORIGIN => refill(session, window, table.index).await,
        _ => merge(session, window, table.index).await,
    }
}

/// Gives the table the added columns that it lacks, and records them all as the sink's.
async fn add_columns(session: &Session<'_>, table: &Fitting) -> Result<()> {
    if let Some(statement) = catalog::add_columns(session, &table.added) {
        session.client.batch_execute(&statement).await.map_err(|error| {
            if error.code() != Some(&SqlState::INSUFFICIENT_PRIVILEGE) {
                return session.failed(error);
            }
            let (place, why) = (session.target.name(), "the server does not allow it");
            refuse_unalterable(place, &session.layout.table, why, &statement)
        })?;
    }
    if table.added.are_loaded() { Ok(()) } else { records::write_columns(session).await }
}

async fn replay(window: Window) -> Result<Loaded> {
    unblocked(move || Loaded::of_replay(&window)).await
}

/// Indexes the key last, since one sort is faster than an insertion per row.
async fn create(session: &Session<'_>, window: &Window) -> Result<Loaded> {
    let (table, layout) = (session.table(), session.layout);
    let mut upserts = Feed::upserts(layout, window);
    let columns = list(&layout.columns, Column::definition);
    session.run(&format!("CREATE TABLE {table} ({columns})")).await?;
    // Frozen rows spare the first reader and the first vacuum from rewriting every page.
    let copy = format!("COPY {table} FROM STDIN (FORMAT binary, FREEZE)");
    let rows_loaded = upserts.copy(session, &copy, Until::End).await?;
    let add_index = match upserts.long_key() {
        None => key::add_primary(&table, layout),
        Some(long) => key::add_digests(&table, layout, long),
    };
    session.run(&add_index).await?;
    records::write_columns(session).await?;
    Ok(Loaded { rows_loaded, ..Loaded::default() })
}

async fn refill(session: &Session<'_>, window: &Window, index: KeyIndex) -> Result<Loaded> {
    let (table, layout) = (session.table(), session.layout);
    let mut upserts = Feed::upserts(layout, window);
    // TRUNCATE would keep readers waiting for the whole load, or show them an empty table.
    session.run(&format!("DELETE FROM {table}")).await?;
    let copy = format!("COPY {table} ({}) FROM STDIN (FORMAT binary)", names(&layout.columns));
    let mut rows_loaded = upserts.copy(session, &copy, Until::LongKey).await?;
    if upserts.has_more().await? {
        make_room(session, index, &upserts).await?;
        rows_loaded += upserts.copy(session, &copy, Until::End).await?;
    }
    Ok(Loaded { rows_loaded, ..Loaded::default() })
}

/// COPY can neither update nor delete, so the changes go through temporary tables.
async fn merge(session: &Session<'_>, window: &Window, index: KeyIndex) -> Result<Loaded> {
    let (table, layout) = (session.table(), session.layout);
    let mut deletes = Feed::deletes(window);
    let mut rows_deleted = stage(session, STAGED_DELETES, layout.key(), &mut deletes).await?;
    if rows_deleted > 0 {
        // Without statistics, the planner may read the whole table to delete a row.
        session.run(&format!("ANALYZE {STAGED_DELETES}")).await?;
        let (stored, gone) = (index.terms(layout, "stored."), index.terms(layout, "gone."));
        let delete = format!(
            "DELETE FROM {table} stored USING {STAGED_DELETES} gone WHERE ({stored}) = ({gone})"
        );
        rows_deleted = session.count(&delete).await?;
    }
    if let Some(floor) = window.floor {
        // A date and a time without a zone ignore the offset.
        let (column, least) = (&layout.columns[floor.column].quoted, floor.text(window.table()));
        rows_deleted +=
            session.count(&format!("DELETE FROM {table} WHERE {column} < '{least} +00'")).await?;
    }

    let mut upserts = Feed::upserts(layout, window);
    let columns = layout.columns.iter().collect();
    let rows_loaded = stage(session, STAGED_UPSERTS, columns, &mut upserts).await?;
    if rows_loaded > 0 {
        let key = make_room(session, index, &upserts).await?.terms(layout, "");
        let values = layout.columns.iter().filter(|column| !column.in_key);
        let set = list(values, |column| format!("{0} = excluded.{0}", column.quoted));
        let action = if set.is_empty() { "NOTHING".into() } else { format!("UPDATE SET {set}") };
        let upsert = format!(
            "INSERT INTO {table} AS stored ({}) SELECT * FROM {STAGED_UPSERTS}
             ON CONFLICT ({key}) DO {action}",
            names(&layout.columns)
        );
        session.run(&upsert).await?;
    }
    Ok(Loaded { rows_loaded, rows_deleted, ..Loaded::default() })
}

/// Copies the rows into a temporary table, if there are any, and counts them.
async fn stage(
    session: &Session<'_>,
    name: &str,
    columns: Vec<&Column>,
    feed: &mut Feed,
) -> Result<u64> {
    if !feed.has_more().await? {
        return Ok(0);
    }
    // With no collation of their own, these columns compare as the table's index does.
    let columns = list(columns, |column| format!("{} {}", column.quoted, column.sql_type));
    session.run(&format!("CREATE TEMP TABLE {name} ({columns}) ON COMMIT DROP")).await?;
    feed.copy(session, &format!("COPY {name} FROM STDIN (FORMAT binary)"), Until::End).await
}

/// Gives the table an index that takes every key that `upserts` has come to.
async fn make_room(session: &Session<'_>, index: KeyIndex, upserts: &Feed) -> Result<KeyIndex> {
    let (KeyIndex::Primary(name), Some(long)) = (&index, upserts.long_key()) else {
        return Ok(index);
    };
    let table = session.table();
    // Building first lets readers in for longer.
    session.run(&key::add_digests(&table, session.layout, long)).await?;
    session.run(&key::drop_primary(&table, name)).await?;
    Ok(KeyIndex::Digests)
}
