//! A connection at work on one table.

use tokio_postgres::types::{FromSqlOwned, ToSql, Type};
use tokio_postgres::{Error, Row};

use super::connect::{Connection, Target, printable};
use super::layout::{Layout, quote};
use crate::error::{Result, SinkError};

const IS_TABLE: &str = "
    SELECT c.relkind IN ('r', 'p')
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = $1 AND c.relname = $2";

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Probe,
    Load,
}

/// A transaction left open by an error ends with the connection, which is never used again.
pub(super) struct Session<'a> {
    pub(super) client: &'a Connection,
    pub(super) target: &'a Target,
    pub(super) layout: &'a Layout,
    /// Not quoted. It may not exist yet.
    pub(super) schema: String,
    action: String,
    isolation: &'static str,
}

impl<'a> Session<'a> {
    /// Begins a transaction, settles the schema, and refuses a database that some load would fail in.
    pub(super) async fn open(
        client: &'a Connection,
        target: &'a Target,
        layout: &'a Layout,
        purpose: Purpose,
    ) -> Result<Self> {
        let (verb, isolation) = match purpose {
            // One view of the rows and the record, though a load may commit meanwhile.
            Purpose::Probe => ("probe", "REPEATABLE READ READ ONLY"),
            // A load sees what the one it waited for did.
            Purpose::Load => ("load", "READ COMMITTED"),
        };
        let action = format!("{verb} table {}", layout.name);
        let mut session = Self { client, target, layout, schema: String::new(), action, isolation };
        session.begin().await?;
        let query = "SELECT current_setting('server_encoding'), current_schema()::text,
                has_database_privilege(current_database(), 'TEMP'),
                format('GRANT TEMP ON DATABASE %I TO %I', current_database(), current_user)";
        let row = session.row(query, &[]).await?;
        let (encoding, current): (String, Option<String>) =
            (session.get(&row, 0)?, session.get(&row, 1)?);
        // SQL_ASCII stores whatever bytes it is given.
        if !matches!(encoding.as_str(), "UTF8" | "SQL_ASCII") {
            return Err(session.refuse(&format!(
                "its encoding, {encoding}, cannot hold all text; \
                 use a database created with ENCODING 'UTF8'"
            )));
        }
        // Only changes need it, so without this the second load would be the first to fail.
        if !session.get::<bool>(&row, 2)? {
            let grant: String = session.get(&row, 3)?;
            return Err(session.refuse(&format!(
                "the user may not create temporary tables, which changes go through; \
                 have the database's owner run this, and try again: {}",
                printable(&grant)
            )));
        }
        session.schema = target.schema().map(str::to_owned).or(current).ok_or_else(|| {
            session.refuse("no schema of its search_path exists; name a schema in the URL")
        })?;
        Ok(session)
    }

    /// Commits, and begins another transaction.
    pub(super) async fn start_over(&self) -> Result<()> {
        self.run("COMMIT").await?;
        self.begin().await
    }

    async fn begin(&self) -> Result<()> {
        self.client.begin(self.isolation).await.map_err(|error| self.failed(error))
    }

    /// The table's name as SQL.
    pub(super) fn table(&self) -> String {
        format!("{}.{}", quote(&self.schema), quote(&self.layout.name))
    }

    /// The bookkeeping table's name as SQL.
    pub(super) fn records(&self) -> String {
        format!("{}.{}", quote(&self.schema), quote(&self.layout.records))
    }

    /// Whether the relation of this name in the session's schema is a table, if there is one.
    pub(super) async fn is_table(&self, name: &str) -> Result<Option<bool>> {
        let rows = self.rows(IS_TABLE, &[&self.schema, name]).await?;
        rows.first().map(|row| self.get(row, 0)).transpose()
    }

    pub(super) async fn run(&self, statements: &str) -> Result<()> {
        self.client.batch_execute(statements).await.map_err(|error| self.failed(error))
    }

    /// Runs a statement, and returns how many rows it changed.
    pub(super) async fn count(&self, statement: &str) -> Result<u64> {
        self.client.execute_typed(statement, &[]).await.map_err(|error| self.failed(error))
    }

    /// Runs a query whose parameters are all text, in one round trip.
    pub(super) async fn rows(&self, query: &str, texts: &[&str]) -> Result<Vec<Row>> {
        let typed: Vec<_> =
            texts.iter().map(|text| (text as &(dyn ToSql + Sync), Type::TEXT)).collect();
        self.client.query_typed(query, &typed).await.map_err(|error| self.failed(error))
    }

    /// Like [`rows`](Self::rows), for a query that always yields one.
    pub(super) async fn row(&self, query: &str, texts: &[&str]) -> Result<Row> {
        let row = self.rows(query, texts).await?.pop();
        row.ok_or_else(|| self.refuse("a query went unanswered; check that it is PostgreSQL"))
    }

    pub(super) fn get<T: FromSqlOwned>(&self, row: &Row, at: usize) -> Result<T> {
        row.try_get(at).map_err(|error| self.failed(error))
    }

    pub(super) fn failed(&self, error: Error) -> SinkError {
        self.target.failed(&self.action, error)
    }

    pub(super) fn refuse(&self, why: &str) -> SinkError {
        let (action, place) = (&self.action, self.target.name());
        SinkError::destination_failed(format!("cannot {action} in {place}: {why}"))
    }
}
