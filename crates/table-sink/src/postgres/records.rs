//! The bookkeeping table, which says what snapshot each table holds.
//!
//! A record names its table by `regclass`. That is the table's OID, so a table created anew does
//! not inherit the record; yet a dump spells it as a name, so a restored table keeps it.
//!
//! Each added column that the sink has loaded has a row too, named `<table>/<column>`. Rows need
//! no right to alter the bookkeeping table, as another column in it would.

use super::layout::quote;
use super::session::Session;
use crate::error::Result;
use crate::{Held, Snapshot};

/// The advisory lock under which schemas and bookkeeping tables are created.
const SETUP_LOCK: i64 = i64::from_be_bytes(*b"tbl-sink");

async fn exist(session: &Session<'_>) -> Result<bool> {
    Ok(session.is_table(&session.layout.records).await?.is_some())
}

/// Creates the schema and the bookkeeping table in a transaction of their own, so that first loads
/// do not wait for each other.
///
/// `IF NOT EXISTS` would not do: it races, and needs the right to create what is already there.
pub(super) async fn set_up(session: &Session<'_>) -> Result<()> {
    if exist(session).await? {
        return Ok(());
    }
    session.start_over().await?;
    session.run(&format!("SELECT pg_advisory_xact_lock({SETUP_LOCK})")).await?;
    let schema = "SELECT FROM pg_namespace WHERE nspname = $1";
    if session.rows(schema, &[&session.schema]).await?.is_empty() {
        session.run(&format!("CREATE SCHEMA {}", quote(&session.schema))).await?;
    }
    if !exist(session).await? {
        let create = format!(
            "CREATE TABLE {} (
                table_name text PRIMARY KEY,
                relation regclass,
                snapshot_number numeric(20,0),
                snapshot_id uuid,
                has_rows boolean,
                loaded_at timestamptz)",
            session.records()
        );
        session.run(&create).await?;
    }
    session.start_over().await
}

/// Waits for any other load of the table, and keeps the next one waiting until the transaction
/// ends. A first load locks a blank record.
pub(super) async fn lock(session: &Session<'_>) -> Result<()> {
    let lock = format!(
        "INSERT INTO {} (table_name) VALUES ($1)
         ON CONFLICT (table_name) DO UPDATE SET table_name = excluded.table_name",
        session.records()
    );
    session.rows(&lock, &[&session.layout.name]).await.map(drop)
}

/// What the table, which exists, holds.
pub(super) async fn held(session: &Session<'_>) -> Result<Held> {
    let table = session.table();
    let row = session.row(&format!("SELECT EXISTS (SELECT FROM {table})"), &[]).await?;
    let has_rows: bool = session.get(&row, 0)?;
    let unrecorded = if has_rows { Held::Unknown } else { Held::Nothing };
    if !exist(session).await? {
        return Ok(unrecorded);
    }
    let query = format!(
        "SELECT snapshot_number::text, replace(snapshot_id::text, '-', '') FROM {}
         WHERE table_name = $1 AND relation = $2::regclass AND has_rows = {has_rows}",
        session.records()
    );
    let Some(record) = session.rows(&query, &[&session.layout.name, &table]).await?.pop() else {
        return Ok(unrecorded);
    };
    let (number, id): (Option<String>, Option<String>) =
        (session.get(&record, 0)?, session.get(&record, 1)?);
    let number = number.and_then(|number| number.parse().ok());
    let id = id.and_then(|id| u128::from_str_radix(&id, 16).ok());
    Ok(number.zip(id).map_or(unrecorded, |(number, id)| Held::Snapshot(Snapshot { number, id })))
}

/// The added columns that the sink has loaded into the table, or `None` if it has never loaded
/// this table.
pub(super) async fn loaded_columns(session: &Session<'_>) -> Result<Option<Vec<String>>> {
    if !exist(session).await? {
        return Ok(None);
    }
    let query =
        format!("SELECT table_name FROM {} WHERE relation = $1::regclass", session.records());
    let rows = session.rows(&query, &[&session.table()]).await?;
    let names: Vec<String> = rows.iter().map(|row| session.get(row, 0)).collect::<Result<_>>()?;
    let prefix = format!("{}/", session.layout.name);
    let columns = names.iter().filter_map(|name| name.strip_prefix(&prefix)).map(String::from);
    Ok(names.contains(&session.layout.name).then(|| columns.collect()))
}

/// Records that the sink has loaded all the added columns.
pub(super) async fn write_columns(session: &Session<'_>) -> Result<()> {
    let upsert = format!(
        "INSERT INTO {} (table_name, relation) VALUES ($1, $2::regclass)
         ON CONFLICT (table_name) DO UPDATE SET relation = excluded.relation",
        session.records()
    );
    for column in session.layout.added() {
        let name = format!("{}/{}", session.layout.name, column.name);
        session.rows(&upsert, &[&name, &session.table()]).await?;
    }
    Ok(())
}

/// Fills in the record that [`lock`] locked.
pub(super) async fn write(session: &Session<'_>, snapshot: Snapshot) -> Result<()> {
    let table = session.table();
    let update = format!(
        "UPDATE {} SET relation = $2::regclass, snapshot_number = $3::numeric,
             snapshot_id = $4::uuid, has_rows = EXISTS (SELECT FROM {table}),
             loaded_at = clock_timestamp()
         WHERE table_name = $1",
        session.records()
    );
    let (number, id) = (snapshot.number.to_string(), format!("{:032x}", snapshot.id));
    session.rows(&update, &[&session.layout.name, &table, &number, &id]).await.map(drop)
}
