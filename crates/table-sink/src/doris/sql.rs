//! Every statement that the sink sends to `POST /api/query/internal/{database}`.

use super::address::Address;
use super::columns::{Column, SEQUENCE};

/// Statements run in a database, so the one that creates ours runs in this one.
pub(super) const SYSTEM_DATABASE: &str = "information_schema";
pub(super) const SHOW_TABLES: &str = "SHOW TABLES";

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn qualified(address: &Address, table: &str) -> String {
    format!("{}.{}", quoted(&address.database), quoted(table))
}

pub(super) fn create_database(address: &Address) -> String {
    format!("CREATE DATABASE IF NOT EXISTS {}", quoted(&address.database))
}

fn definition(column: &Column) -> String {
    let null = if column.nullable { "NULL" } else { "NOT NULL" };
    format!("{} {} {null}", quoted(&column.name), column.sql_type)
}

pub(super) fn add_columns(address: &Address, table: &str, columns: &[&Column]) -> String {
    let definitions = Vec::from_iter(columns.iter().copied().map(definition)).join(", ");
    format!("ALTER TABLE {} ADD COLUMN ({definitions})", qualified(address, table))
}

pub(super) fn rename_column(address: &Address, table: &str, old: &str, new: &str) -> String {
    let table = qualified(address, table);
    format!("ALTER TABLE {table} RENAME COLUMN {} {}", quoted(old), quoted(new))
}

/// `columns` has the key first. `comment` holds no quote or backslash.
pub(super) fn create_table(
    address: &Address,
    table: &str,
    columns: &[Column],
    comment: &str,
    buckets: &str,
) -> String {
    let definitions: Vec<_> = columns.iter().map(definition).collect();
    let key = columns.iter().filter(|column| column.in_key).map(|column| quoted(&column.name));
    let key = key.collect::<Vec<_>>().join(", ");
    let replicas = address.replicas.map(|count| format!(r#", "replication_num" = "{count}""#));
    format!(
        "CREATE TABLE IF NOT EXISTS {} ({}) UNIQUE KEY({key}) COMMENT '{comment}' \
         DISTRIBUTED BY HASH({key}) BUCKETS {buckets} \
         PROPERTIES (\"enable_unique_key_merge_on_write\" = \"true\", {}{})",
        qualified(address, table),
        definitions.join(", "),
        sequence_property(),
        replicas.unwrap_or_default(),
    )
}

/// As it is written, and as `SHOW CREATE TABLE` prints it.
pub(super) fn sequence_property() -> String {
    format!(r#""function_column.sequence_col" = "{SEQUENCE}""#)
}

pub(super) fn drop_table(address: &Address, table: &str) -> String {
    format!("DROP TABLE IF EXISTS {}", qualified(address, table))
}

pub(super) fn truncate(address: &Address, table: &str) -> String {
    format!("TRUNCATE TABLE {}", qualified(address, table))
}

/// `least` is a date or a time.
pub(super) fn delete_below(address: &Address, table: &str, column: &str, least: &str) -> String {
    format!("DELETE FROM {} WHERE {} < '{least}'", qualified(address, table), quoted(column))
}

pub(super) fn describe(address: &Address, table: &str) -> String {
    format!("DESC {}", qualified(address, table))
}

pub(super) fn show_create(address: &Address, table: &str) -> String {
    format!("SHOW CREATE TABLE {}", qualified(address, table))
}

pub(super) fn any_row(address: &Address, table: &str) -> String {
    format!("SELECT 1 FROM {} LIMIT 1", qualified(address, table))
}

pub(super) fn any_value(address: &Address, table: &str, column: &str) -> String {
    let table = qualified(address, table);
    format!("SELECT 1 FROM {table} WHERE {} IS NOT NULL LIMIT 1", quoted(column))
}

/// The row of `table` whose first column is `name`, which holds no quote or backslash.
pub(super) fn row_named(address: &Address, table: &str, columns: &[Column], name: &str) -> String {
    let names: Vec<_> = columns.iter().map(|column| quoted(&column.name)).collect();
    let table = qualified(address, table);
    format!("SELECT {} FROM {table} WHERE {} = '{name}'", names.join(", "), names[0])
}
