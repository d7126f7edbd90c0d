//! The bookkeeping table, which says what each table holds.

use serde_json::{Map, Value};

use super::chunks::Chunk;
use super::columns::Column;
use super::failure::{Attempt, Kind, retry};
use super::{DorisSink, nonce, query, sql, stream_load};
use crate::{Held, Snapshot};

/// One per database, for every prefix.
pub(super) const TABLE: &str = "table_sink_state";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Record {
    /// [`Held::Unknown`] during a replacement. Never [`Held::Nothing`].
    pub(super) held: Held,
    /// The mark in the table's comment, which tells it from others that had its name.
    pub(super) mark: String,
    /// How many of the schema's columns the sink has loaded. It is stored after the mark, as
    /// `<mark>/<count>`. A record with only a mark gives 0.
    pub(super) loaded_columns: usize,
    /// Goes into labels, and changes whenever rows may have been lost.
    pub(super) incarnation: u128,
    /// The highest sequence value that a row may have.
    pub(super) row_sequence: i64,
    /// If so, an empty table has been truncated.
    pub(super) has_rows: bool,
    /// This record's own sequence value.
    pub(super) version: i64,
}

/// Numbers are text, so that none is rounded on its way through JSON.
fn columns() -> Vec<Column> {
    let values =
        ["state", "snapshot", "target", "table_mark", "incarnation", "row_sequence", "has_rows"];
    let values = values.map(|name| Column::value(name, "VARCHAR(64)"));
    let key = Column::key("table_name", "VARCHAR(256)", false);
    [key].into_iter().chain(values).chain([Column::sequence()]).collect()
}

pub(super) fn create_table(sink: &DorisSink) -> Attempt<()> {
    let comment = "Which snapshot each table of table-sink holds";
    query::run(sink, &sql::create_table(&sink.address, TABLE, &columns(), comment, "1")).map(drop)
}

impl Record {
    pub(super) fn read(sink: &DorisSink, table: &str) -> Attempt<Option<Self>> {
        let rows = query::run(sink, &sql::row_named(&sink.address, TABLE, &columns(), table))?;
        Ok(rows.first().map(|row| Self::from_row(row)))
    }

    /// Returns once a query sees the record. Doris may commit a load and show it later, and
    /// the next step must not be taken while a probe would still find the last one.
    pub(super) fn write(&mut self, sink: &DorisSink, table: &str) -> Attempt<()> {
        // The clock outranks a record that was not yet visible, or has been deleted.
        let now = std::time::UNIX_EPOCH.elapsed().map_or(0, |now| now.as_micros() as i64);
        self.version = self.version.saturating_add(1).max(now);
        let names = columns().into_iter().map(|column| column.name);
        let row: Map<_, _> = names.zip(self.to_row(table)).collect();
        let label = format!("{TABLE}_{:032x}", nonce()?);
        stream_load::send(sink, TABLE, &label, &Chunk::of_row(&row.into()))?;
        retry(sink, || match Self::read(sink, table) {
            Ok(found) if found.as_ref() == Some(self) => Ok(Ok(())),
            Ok(_) => Err(Kind::Pending.because(
                format!("its record in {TABLE} is committed, but Doris does not show it"),
                "check the back ends, and that nothing else delivers this table, and try again",
            )),
            // Reading has had its own attempts.
            Err(failure) => Ok(Err(failure)),
        })?
    }

    fn to_row(&self, table: &str) -> [Value; 9] {
        let text = |at: Snapshot| Value::from(format!("{}:{:x}", at.number, at.id));
        let (state, snapshot, target) = match self.held {
            Held::Snapshot(held) => ("complete", text(held), Value::Null),
            Held::Between { from, to } => ("loading", text(from), text(to)),
            Held::Nothing | Held::Unknown => ("replacing", Value::Null, Value::Null),
        };
        [
            table.into(),
            state.into(),
            snapshot,
            target,
            format!("{}/{}", self.mark, self.loaded_columns).into(),
            format!("{:032x}", self.incarnation).into(),
            self.row_sequence.to_string().into(),
            self.has_rows.to_string().into(),
            self.version.into(),
        ]
    }

    /// A record that makes no sense holds [`Held::Unknown`], which a reload puts right.
    fn from_row(row: &[String]) -> Self {
        let text = |at: usize| row.get(at).map_or("", String::as_str);
        let snapshot = |at| {
            let (number, id) = text(at).split_once(':')?;
            Some(Snapshot { number: number.parse().ok()?, id: u128::from_str_radix(id, 16).ok()? })
        };
        let (incarnation, row_sequence) = (u128::from_str_radix(text(5), 16), text(6).parse());
        let held = match (text(1), snapshot(2), snapshot(3)) {
            _ if incarnation.is_err() || row_sequence.is_err() => Held::Unknown,
            ("complete", Some(held), _) => Held::Snapshot(held),
            ("loading", Some(from), Some(to)) => Held::Between { from, to },
            _ => Held::Unknown,
        };
        let (mark, loaded_columns) = text(4).split_once('/').unwrap_or((text(4), ""));
        Self {
            held,
            mark: mark.into(),
            loaded_columns: loaded_columns.parse().unwrap_or(0),
            incarnation: incarnation.unwrap_or(0),
            row_sequence: row_sequence.unwrap_or(0),
            has_rows: text(7) != "false",
            version: text(8).parse().unwrap_or(0),
        }
    }
}
