//! Keeps a table's key unique and indexed, however long it is.
//!
//! A B-tree entry has a size limit and a key has none. Digests from the start would slow every load
//! and cost every table its primary key, so a table turns to them when it meets its first long key.

use super::layout::{Column, Layout, SqlType, list, names, quote};

const BTREE_ENTRY_BYTES: usize = 2704;
/// Covers the entry's own header, and a column's header and alignment.
const OVERHEAD_BYTES: usize = 16;

/// How many bytes of COPY fields are sure to fit in a B-tree, even if they do not compress.
pub(super) fn room(key_columns: usize) -> usize {
    BTREE_ENTRY_BYTES.saturating_sub(OVERHEAD_BYTES * (key_columns + 1))
}

/// What keeps a stored table's key unique.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum KeyIndex {
    /// A primary key with this name.
    Primary(String),
    /// A unique index in which SHA-256 digests stand for the text and binary columns.
    Digests,
}

impl KeyIndex {
    /// The index's columns or expressions. `row` is empty, or an alias with its dot.
    pub(super) fn terms(&self, layout: &Layout, row: &str) -> String {
        list(layout.key(), |column| {
            let value = format!("{row}{}", column.quoted);
            match (self, column.sql_type) {
                // An index may not call `convert_to`, which is not immutable.
                (Self::Digests, SqlType::Text) => {
                    format!(r"sha256(decode(replace({value}, E'\\', E'\\\\'), 'escape'))")
                }
                (Self::Digests, SqlType::Bytea) => format!("sha256({value})"),
                _ => value,
            }
        })
    }
}

/// Whether an index's term, a column's name or else an expression, is the one for `column` among
/// [digests](KeyIndex::Digests).
pub(super) fn is_digest_term(term: &str, column: &Column) -> bool {
    if !column.sql_type.is_unbounded() {
        return term == column.name;
    }
    term.starts_with("sha256(") && term.contains(&column.name.replace('"', "\"\""))
}

pub(super) fn add_primary(table: &str, layout: &Layout) -> String {
    format!("ALTER TABLE {table} ADD PRIMARY KEY ({})", names(layout.key()))
}

/// Also gives readers a hash index on the `long` column, and logical replication a way to name a
/// row, without which a published table refuses updates.
pub(super) fn add_digests(table: &str, layout: &Layout, long: usize) -> String {
    let (terms, long) = (KeyIndex::Digests.terms(layout, ""), &layout.columns[long].quoted);
    format!(
        "CREATE UNIQUE INDEX ON {table} ({terms});
         CREATE INDEX ON {table} USING hash ({long});
         ALTER TABLE {table} REPLICA IDENTITY FULL"
    )
}

pub(super) fn drop_primary(table: &str, name: &str) -> String {
    format!("ALTER TABLE {table} DROP CONSTRAINT {}", quote(name))
}
