//! Compares a stored table with the one that is wanted.

use super::key::{self, KeyIndex};
use super::layout::{Column, Layout, list, quote};
use super::records;
use super::session::Session;
use crate::added_columns::{AddedColumn, AddedColumns, refuse_own, refuse_unalterable};
use crate::error::{Result, SinkError};

const MAY_ALTER: &str =
    "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = $1::regclass";

const COLUMNS: &str = "
    SELECT a.attname::text, format_type(a.atttypid, a.atttypmod), a.attnotnull,
           a.atthasdef OR a.attidentity <> '', a.attgenerated <> '' OR a.attidentity = 'a',
           coalesce(c.collisdeterministic, true)
    FROM pg_attribute a LEFT JOIN pg_collation c ON c.oid = a.attcollation
    WHERE a.attrelid = $1::regclass AND a.attnum > 0 AND NOT a.attisdropped
    ORDER BY a.attnum";

const UNIQUE_INDEXES: &str = "
    SELECT c.relname::text, i.indisprimary, i.indimmediate, ARRAY(
        SELECT coalesce(a.attname::text, pg_get_indexdef(i.indexrelid, k, true))
        FROM generate_series(1, i.indnkeyatts) k
        LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[k - 1]
        ORDER BY k)
    FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
    WHERE i.indrelid = $1::regclass AND i.indisunique AND i.indisvalid AND i.indpred IS NULL";

/// What stands under a table's name.
pub(super) enum Found {
    Missing,
    Fitting(Fitting),
    /// With the first difference, in words.
    Misfit(String),
}

/// A table that takes the rows once it has all added columns.
pub(super) struct Fitting {
    pub(super) index: KeyIndex,
    pub(super) added: AddedColumns,
}

impl Found {
    /// The table, if there is one, provided that changes can bring it up to date.
    pub(super) fn unless_misfit(self, session: &Session<'_>) -> Result<Option<Fitting>> {
        let difference = match self {
            Self::Missing => return Ok(None),
            Self::Fitting(table) => match table.added.dropped() {
                None => return Ok(Some(table)),
                Some(difference) => difference,
            },
            Self::Misfit(difference) => difference,
        };
        Err(SinkError::misfit(session.target.name(), &session.layout.table, difference))
    }
}

struct StoredColumn {
    name: String,
    sql_type: String,
    not_null: bool,
    has_default: bool,
    generated: bool,
    compares_bytes: bool,
}

struct UniqueIndex {
    name: String,
    primary: bool,
    immediate: bool,
    terms: Vec<String>,
}

/// Refuses a table that cannot get its added columns.
pub(super) async fn inspect(session: &Session<'_>) -> Result<Found> {
    let layout = session.layout;
    match session.is_table(&layout.name).await? {
        None => return Ok(Found::Missing),
        Some(false) => return Ok(Found::Misfit("it is not a table".into())),
        Some(true) => {}
    }
    let (mut columns, mut indexes) = (Vec::new(), Vec::new());
    for row in session.rows(COLUMNS, &[&session.table()]).await? {
        columns.push(StoredColumn {
            name: session.get(&row, 0)?,
            sql_type: session.get(&row, 1)?,
            not_null: session.get(&row, 2)?,
            has_default: session.get(&row, 3)?,
            generated: session.get(&row, 4)?,
            compares_bytes: session.get(&row, 5)?,
        });
    }
    let loaded = match layout.added() {
        [] => None,
        _ => records::loaded_columns(session).await?,
    };
    if let Some(difference) =
        column_difference(layout, &columns, loaded.as_deref().unwrap_or_default())
    {
        return Ok(Found::Misfit(difference));
    }
    for row in session.rows(UNIQUE_INDEXES, &[&session.table()]).await? {
        indexes.push(UniqueIndex {
            name: session.get(&row, 0)?,
            primary: session.get(&row, 1)?,
            immediate: session.get(&row, 2)?,
            terms: session.get(&row, 3)?,
        });
    }
    let index = match key_index(layout, &indexes) {
        Ok(index) => index,
        Err(difference) => return Ok(Found::Misfit(difference)),
    };
    let added = added_columns(session, &columns, loaded.as_deref()).await?;
    Ok(Found::Fitting(Fitting { index, added }))
}

/// Refuses a table that has a column of its own in the way, or lacks some and may not be altered.
async fn added_columns(
    session: &Session<'_>,
    stored: &[StoredColumn],
    loaded: Option<&[String]>,
) -> Result<AddedColumns> {
    let (place, layout, table) = (session.target.name(), session.layout, session.table());
    let describe = |wanted: &Column| {
        let found = stored.iter().find(|found| found.name == wanted.name);
        AddedColumn {
            name: wanted.name.clone(),
            fits: found.map(|found| problem_with(found, wanted).is_none()),
            is_loaded: loaded.is_some_and(|loaded| loaded.contains(&wanted.name)),
        }
    };
    let added = AddedColumns(layout.added().iter().map(describe).collect());

    let unloaded = Vec::from_iter(added.unloaded().into_iter().map(quote)).join(", ");
    let have_values = loaded.is_some() && !unloaded.is_empty() && {
        let query =
            format!("SELECT EXISTS (SELECT FROM {table} WHERE num_nonnulls({unloaded}) > 0)");
        session.get(&session.row(&query, &[]).await?, 0)?
    };
    let own = added.in_the_way(loaded.is_some(), have_values);
    if !own.is_empty() {
        return Err(refuse_own(place, &layout.table, &own, |old, new| {
            format!("ALTER TABLE {table} RENAME COLUMN {} TO {}", quote(old), quote(new))
        }));
    }
    if let Some(statement) = add_columns(session, &added)
        && !session.get::<bool>(&session.row(MAY_ALTER, &[&table]).await?, 0)?
    {
        let why = "the user does not own the table";
        return Err(refuse_unalterable(place, &layout.table, why, &statement));
    }
    Ok(added)
}

/// The statement that adds the missing columns, if there are any.
pub(super) fn add_columns(session: &Session<'_>, added: &AddedColumns) -> Option<String> {
    let missing = added.missing();
    let columns = session.layout.added().iter().filter(|column| missing.contains(&&*column.name));
    let clauses = list(columns, |column| format!("ADD COLUMN {}", column.definition()));
    (!missing.is_empty()).then(|| format!("ALTER TABLE {} {clauses}", session.table()))
}

fn problem_with(found: &StoredColumn, wanted: &Column) -> Option<String> {
    if !wanted.sql_type.fits(&found.sql_type) {
        Some(format!("is {}, not {}", found.sql_type, wanted.sql_type))
    } else if found.not_null && wanted.nullable {
        Some("takes no nulls".into())
    } else if found.generated {
        Some("is generated".into())
    } else if wanted.in_key && !found.compares_bytes {
        Some("has a collation that takes different keys for the same".into())
    } else {
        None
    }
}

/// Passes over the added columns that are missing or that the sink has not `loaded`.
fn column_difference(
    layout: &Layout,
    stored: &[StoredColumn],
    loaded: &[String],
) -> Option<String> {
    let of_wanted = layout.columns.iter().enumerate().find_map(|(at, wanted)| {
        let is_added = layout.table.added_columns().contains(&at);
        let problem = match stored.iter().find(|found| found.name == wanted.name) {
            None if !is_added => "is missing".into(),
            Some(found) if !is_added || loaded.contains(&wanted.name) => {
                problem_with(found, wanted)?
            }
            _ => return None,
        };
        Some(format!("column {} {problem}", wanted.name))
    });
    of_wanted.or_else(|| {
        let is_wanted = |name| layout.columns.iter().any(|wanted| &wanted.name == name);
        let mut required = stored.iter().filter(|found| found.not_null && !found.has_default);
        let extra = required.find(|found| !is_wanted(&found.name))?;
        Some(format!("column {:?} is not expected, and needs a value", extra.name))
    })
}

/// The index that keeps the key unique, or else the difference in words.
fn key_index(layout: &Layout, indexes: &[UniqueIndex]) -> Result<KeyIndex, String> {
    let key = layout.key();
    let wanted = key.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ");
    let is_key = |terms: &[String]| {
        terms.len() == key.len() && key.iter().all(|column| terms.contains(&column.name))
    };
    let is_digests = |UniqueIndex { terms, .. }: &UniqueIndex| {
        terms.len() == key.len()
            && !is_key(terms)
            && terms.iter().zip(&key).all(|(term, column)| key::is_digest_term(term, column))
    };
    match indexes.iter().find(|index| index.primary) {
        Some(index) if !is_key(&index.terms) => {
            let found = index.terms.join(", ");
            Err(format!("its primary key is ({}), not ({wanted})", found.escape_debug()))
        }
        Some(index) if !index.immediate => Err("its primary key is deferrable".into()),
        Some(index) => Ok(KeyIndex::Primary(index.name.clone())),
        None if indexes.iter().any(is_digests) => Ok(KeyIndex::Digests),
        None => Err(format!("it lacks the primary key ({wanted})")),
    }
}
