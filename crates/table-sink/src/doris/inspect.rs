//! Finds out what Doris has of a table, without changing anything.

use super::columns::{Column, Layout, SEQUENCE, canonical};
use super::failure::Attempt;
use super::record::{self, Record};
use super::{DorisSink, query, sql};
use crate::added_columns::{AddedColumn, AddedColumns, refuse_own};
use crate::error::{Result, SinkError};
use crate::{Held, Table};

/// In a table's comment, this is followed by its mark.
pub(super) const MARK_START: &str = "table-sink:";

pub(super) struct Found {
    pub(super) has_database: bool,
    pub(super) has_bookkeeping: bool,
    pub(super) table: Option<Stored>,
    /// May be about an earlier table of this name.
    pub(super) record: Option<Record>,
}

pub(super) struct Stored {
    /// Empty for a table that the sink did not create.
    pub(super) mark: String,
    pub(super) has_rows: bool,
    /// The first reason why it cannot take the rows.
    pub(super) difference: Option<String>,
    pub(super) added: AddedColumns,
    /// The user's own columns that have the names of added ones.
    own_columns: Vec<String>,
}

impl Found {
    /// Refuses a table that has a column of its own where an added one belongs.
    pub(super) fn in_doris(sink: &DorisSink, layout: &Layout) -> Result<Self> {
        let look = || {
            let tables = query::tables(sink)?;
            let has = |name| tables.iter().flatten().any(|table| table == name);
            let (name, has_bookkeeping) = (layout.name.as_str(), has(record::TABLE));
            let record = if has_bookkeeping { Record::read(sink, name)? } else { None };
            let table =
                has(name).then(|| Stored::read(sink, layout, record.as_ref())).transpose()?;
            Attempt::Ok(Self { has_database: tables.is_some(), has_bookkeeping, table, record })
        };
        let found = look()
            .map_err(|failure| failure.into_error(sink, &format!("read table {}", layout.name)))?;
        let own = found.usable().into_iter().flat_map(|stored| &stored.own_columns);
        let own = Vec::from_iter(own.map(String::as_str));
        if own.is_empty() {
            return Ok(found);
        }
        Err(refuse_own(&sink.destination, &layout.table, &own, |old, new| {
            sql::rename_column(&sink.address, &layout.name, old, new)
        }))
    }

    /// The stored table, unless it has to be created.
    pub(super) fn usable(&self) -> Option<&Stored> {
        self.table.as_ref().filter(|stored| stored.difference.is_none())
    }

    pub(super) fn held(&self, sink: &DorisSink, table: &Table) -> Result<Held> {
        let Some(stored) = &self.table else { return Ok(Held::Nothing) };
        if let Some(difference) = stored.difference.clone().or_else(|| stored.added.dropped()) {
            return Err(SinkError::misfit(&sink.destination, table, difference));
        }
        Ok(match self.record.as_ref().filter(|record| record.mark == stored.mark) {
            Some(record) if record.has_rows && !stored.has_rows => Held::Nothing,
            Some(record) => record.held,
            None if stored.has_rows => Held::Unknown,
            None => Held::Nothing,
        })
    }
}

impl Stored {
    pub(super) fn read(
        sink: &DorisSink,
        layout: &Layout,
        record: Option<&Record>,
    ) -> Attempt<Self> {
        let (address, name) = (&sink.address, &layout.name);
        let definition = query::run(sink, &sql::show_create(address, name))?.concat().concat();
        let mark = definition.rsplit_once(MARK_START).map_or("", |(_, rest)| rest);
        let mark: String = mark.chars().take_while(char::is_ascii_hexdigit).take(32).collect();
        let record = record.filter(|record| record.mark == mark);
        let loaded = record.map_or(0, |record| record.loaded_columns);

        let columns = described_columns(sink, name)?;
        let describe = |(at, wanted): (usize, &Column)| {
            // Doris ignores the case of a column's name, but a load's JSON does not.
            let found = columns.iter().find(|found| found.name.eq_ignore_ascii_case(&wanted.name));
            let fits =
                |found: &Column| found.name == wanted.name && problem_with(found, wanted).is_none();
            AddedColumn { name: wanted.name.clone(), fits: found.map(fits), is_loaded: at < loaded }
        };
        let added = layout.table.added_columns().zip(layout.added());
        let added = AddedColumns(added.map(describe).collect());
        let mut have_values = false;
        for column in added.unloaded() {
            have_values |= !query::run(sink, &sql::any_value(address, name, column))?.is_empty();
        }
        let own_columns = added.in_the_way(record.is_some(), have_values);
        Ok(Self {
            mark,
            has_rows: query::has_rows(sink, name)?,
            difference: column_difference(&columns, layout, loaded)
                .or_else(|| model_difference(&definition)),
            own_columns: own_columns.into_iter().map(String::from).collect(),
            added,
        })
    }
}

pub(super) fn described_columns(sink: &DorisSink, table: &str) -> Attempt<Vec<Column>> {
    let rows = query::run(sink, &sql::describe(&sink.address, table))?;
    Ok(rows.iter().map(|row| described_column(row)).collect())
}

/// `DESC` gives the field, type, null and key, in that order.
fn described_column(row: &[String]) -> Column {
    let text = |at: usize| row.get(at).map_or("", String::as_str);
    let yes = |at| ["yes", "true"].contains(&text(at).to_lowercase().as_str());
    Column { name: text(0).into(), sql_type: canonical(text(1)), nullable: yes(2), in_key: yes(3) }
}

/// Before 2.1, `DESC` leaves out the precision of some decimals.
fn is_type(found: &str, wanted: &str) -> bool {
    found == wanted || found == "DECIMAL" && wanted.starts_with("DECIMAL(")
}

fn problem_with(found: &Column, wanted: &Column) -> Option<String> {
    if found.in_key != wanted.in_key {
        Some(if found.in_key { "should not be in the key" } else { "is not in the key" }.into())
    } else if !is_type(&found.sql_type, &wanted.sql_type) {
        Some(format!("is {}, not {}", found.sql_type.escape_debug(), wanted.sql_type))
    } else if wanted.nullable && !found.nullable {
        Some("does not take nulls".into())
    } else {
        None
    }
}

/// Loads name their columns, so the order does not matter. This passes over the added columns that
/// are missing, or not among the first `loaded` of the schema.
fn column_difference(found: &[Column], layout: &Layout, loaded: usize) -> Option<String> {
    let differs = |(at, wanted): (usize, &Column)| {
        let is_added = layout.table.added_columns().contains(&at);
        let problem = match found.iter().find(|found| found.name == wanted.name) {
            None if !is_added => "is missing".into(),
            Some(found) if !is_added || at < loaded => problem_with(found, wanted)?,
            _ => return None,
        };
        Some(format!("column {} {problem}", wanted.name))
    };
    layout.columns.iter().enumerate().find_map(differs).or_else(|| {
        // A user's nullable column may stay, but not one that a wider schema has loaded.
        let was_wider = loaded > layout.table.schema().fields().len();
        let is_wanted =
            |name: &str| layout.columns.iter().any(|wanted| wanted.name.eq_ignore_ascii_case(name));
        let mut extras = found.iter().filter(|found| !is_wanted(&found.name));
        let extra = extras.find(|extra| was_wider || extra.in_key || !extra.nullable)?;
        Some(format!("column {} is not expected", extra.name.escape_debug()))
    })
}

fn model_difference(definition: &str) -> Option<String> {
    if !definition.contains("UNIQUE KEY") {
        Some("it is not a Unique Key table".into())
    } else if !definition.contains(&sql::sequence_property()) {
        Some(format!("its sequence column is not {SEQUENCE}"))
    } else {
        None
    }
}
