//! Writes a table's rows as CSV, JSON lines or Parquet, a few row groups at a time.

use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, UInt32Array, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::take::take;
use jiff::tz::TimeZone;
use sessionize_core::parallel;
use sessionize_model::tables::{TableSchema, hits, rejects, sessions, top, traffic, users};

use crate::csv;
use crate::error::{Error, Result, bad, unknown};
use crate::filter::Filters;
use crate::period::{self, DAY, Period, PeriodWords};
use crate::privacy::Exposure;
use crate::query::join::{self, Index, SESSION_BYTES, Scattered};
use crate::query::{Share, check_values};
use crate::tables::{Coded, Reader, RowGroup, Selection, Tables};

/// Each table, and the column that a period goes by.
static TABLES: [(&TableSchema, Option<&str>); 6] = [
    (&sessions::SCHEMA, Some("started_at")),
    (&users::SCHEMA, Some("last_seen")),
    (&rejects::SCHEMA, None),
    (&traffic::SCHEMA, Some("window_start")),
    (&top::SCHEMA, Some("day")),
    (&hits::SCHEMA, Some("timestamp")),
];

/// The column that `hits` gets from `sessions`.
const SESSION_INDEX: &str = "session_index";

/// The form of exported rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// For a spreadsheet: times are in the output's zone, and no text is a formula.
    #[default]
    Csv,
    /// The same, but with text as it is.
    RawCsv,
    /// A JSON object on each line, with times in RFC 3339.
    JsonLines,
    /// One Parquet file.
    Parquet,
}

/// Which rows to write, and how.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Export {
    /// The table.
    pub table: String,
    /// Conditions on its own columns.
    pub filters: Filters,
    /// The period of its rows.
    pub period: PeriodWords,
    /// The columns to write, or none for all.
    pub columns: Vec<String>,
    /// The form.
    pub format: Format,
}

struct Job<'a> {
    export: &'a Export,
    period: Period,
    time: Option<&'static str>,
    schema: SchemaRef,
}

impl Reader {
    /// Writes rows to `out`, roughly in the order of their times. They are never masked.
    pub fn export(&self, export: &Export, out: &mut (dyn Write + Send)) -> Result<()> {
        let Some(&(schema, time)) = TABLES.iter().find(|(it, _)| it.name == export.table) else {
            return unknown("table", &export.table, TABLES.iter().map(|(it, _)| it.name));
        };
        let tables = self.tables()?;
        let job = Job::new(export, schema, time, &tables)?;
        let table = tables.get(schema)?;
        let range = if schema.cut_by == time { job.period.range() } else { i64::MIN..i64::MAX };
        let mut groups = table.groups(&range, Exposure::Raw);
        groups.sort_by_key(|group| group.range);

        let is_joined =
            schema.name == hits::SCHEMA.name && job.schema.index_of(SESSION_INDEX).is_ok();
        let sessions = tables.get(&sessions::SCHEMA)?;
        let sessions = sessions.groups(&(i64::MIN..range.end), Exposure::Raw);
        let bytes = sessions.iter().map(|group| group.rows * SESSION_BYTES).sum::<usize>();
        let shares =
            if is_joined { bytes.div_ceil(self.options.memory / 2 + 1).max(1) as u64 } else { 1 };

        let mut sink = Sink::start(&job, &groups, out)?;
        let mut threads = vec![(); self.options.threads];
        for share in (0..shares).map(|number| Share { number, of: shares }) {
            let index =
                is_joined.then(|| job.index(&sessions, share, threads.len())).transpose()?;
            for some in groups.chunks(threads.len()) {
                let rows =
                    |(): &mut (), group| job.rows(group, index.as_ref().map(|it| (it, share)));
                parallel::map(&mut threads, some.to_vec(), rows)?
                    .into_iter()
                    .try_for_each(|it| sink.write(it))?;
            }
        }
        sink.finish()
    }
}

/// A row group's rows, as far as threads can prepare them.
enum Rows {
    Text(Vec<u8>),
    Batch(RecordBatch),
}

impl<'a> Job<'a> {
    fn new(
        export: &'a Export,
        table: &TableSchema,
        time: Option<&'static str>,
        tables: &Tables<'_>,
    ) -> Result<Self> {
        let (period, own) = (export.period.resolve(&tables.zone)?, table.arrow());
        if time.is_none() && !period.is_all() {
            return bad(format!("{} has no time; leave the period out", table.name));
        }
        let field = |fields: &[Arc<Field>], name: &str| {
            let known =
                || unknown("column", name, fields.iter().map(|field| field.name().as_str()));
            fields.iter().find(|field| field.name() == name).cloned().map_or_else(known, Ok)
        };
        for clause in &export.filters.0 {
            check_values(clause, field(own.fields(), &clause.name)?.data_type(), Exposure::Raw)?;
        }
        let mut fields = own.fields().to_vec();
        if table.name == hits::SCHEMA.name {
            fields.insert(
                own.index_of("method").unwrap_or_default(),
                Field::new(SESSION_INDEX, DataType::Int64, true).into(),
            );
        }
        if !export.columns.is_empty() {
            fields = export
                .columns
                .iter()
                .map(|name| field(&fields, name.trim()))
                .collect::<Result<_>>()?;
        }
        Ok(Self { export, period, time, schema: Arc::new(Schema::new(fields)) })
    }

    fn index(&self, sessions: &[RowGroup<'_>], share: Share, threads: usize) -> Result<Index> {
        let mut gathered = Vec::from_iter((0..threads).map(|_| Scattered::default()));
        parallel::map(&mut gathered, sessions.to_vec(), |into, group| {
            let mut selected = Selection::all(group);
            selected.within("ended_at", &(self.period.range().start..i64::MAX))?;
            join::keep_share(&mut selected, share)?;
            let indexes = group.integers(SESSION_INDEX)?;
            join::gather(&selected, selected.iter().map(|row| indexes.value(row) as u32), into)
        })?;
        Index::new(gathered, true)
    }

    fn select<'g>(&self, group: RowGroup<'g>) -> Result<Selection<'g>> {
        let (mut selected, range) = (Selection::all(group), self.period.range());
        match self.time {
            Some("day") => {
                let (days, zone) = (group.integers("day")?, &self.period.zone);
                let midnight = |day: i64| {
                    period::parse_time(&period::word_for(day * DAY, &TimeZone::UTC), zone)
                };
                selected.keep(|row| {
                    let day = days.value(row);
                    self.period.is_all()
                        || midnight(day).is_ok_and(|start| start >= range.start)
                            && midnight(day + 1).is_ok_and(|end| end <= range.end)
                });
            }
            Some(time) => selected.within(time, &range)?,
            None => {}
        }
        selected.filter(&self.export.filters.0).map(|()| selected)
    }

    fn rows(&self, group: RowGroup<'_>, sessions: Option<(&Index, Share)>) -> Result<Rows> {
        let mut selected = self.select(group)?;
        let mut indexes = vec![None; sessions.map_or(0, |_| group.rows)];
        if let Some((index, share)) = sessions {
            join::keep_share(&mut selected, share)?;
            let mut joined = Selection { group, rows: selected.rows.clone() };
            let found = index.find(&mut joined)?;
            joined
                .iter()
                .zip(found)
                .for_each(|(row, at)| indexes[row] = Some(i64::from(index.tag(at))));
        }
        if selected.rows.is_empty() {
            return Ok(Rows::Text(Vec::new()));
        }
        let (rows, indexes) =
            (UInt32Array::from(selected.rows), Arc::new(Int64Array::from(indexes)) as ArrayRef);
        let column = |field: &Arc<Field>| {
            let is_joined = sessions.is_some() && field.name() == SESSION_INDEX;
            match if is_joined { Arc::clone(&indexes) } else { group.array(field.name())? } {
                absent if absent.data_type() == &DataType::Null => {
                    Ok(new_null_array(field.data_type(), rows.len()))
                }
                stored => take(&stored, &rows, None).map_err(unwritable),
            }
        };
        let columns: Vec<ArrayRef> =
            self.schema.fields().iter().map(column).collect::<Result<_>>()?;
        Ok(match self.export.format {
            Format::Parquet => {
                let plain = |column: ArrayRef| match column.as_dictionary_opt::<Int32Type>() {
                    Some(packed) => take(packed.values(), packed.keys(), None),
                    None => Ok(column),
                };
                let columns =
                    columns.into_iter().map(plain).collect::<Result<_, _>>().map_err(unwritable)?;
                Rows::Batch(
                    RecordBatch::try_new(Arc::clone(&self.schema), columns).map_err(unwritable)?,
                )
            }
            Format::JsonLines => Rows::Text(self.json_lines(&columns, rows.len())),
            _ => Rows::Text(self.csv(&columns, rows.len())),
        })
    }

    fn csv(&self, columns: &[ArrayRef], rows: usize) -> Vec<u8> {
        let (mut writer, mut buffer) = (csv::writer(), Vec::new());
        let mut cells = Vec::from_iter(columns.iter().map(|column| Cells::of(column)));
        let time =
            |micros| period::zoned(micros, &self.period.zone).strftime("%F %T%.f").to_string();
        for row in 0..rows {
            for cells in &mut cells {
                let _ = match cells.get(row, time, &mut buffer) {
                    Cell::Null => writer.write_field(""),
                    Cell::Text(text) if self.export.format == Format::Csv => {
                        writer.write_field(&*csv::as_text(text))
                    }
                    Cell::Text(text) => writer.write_field(text),
                    Cell::Bare => writer.write_field(&buffer),
                };
            }
            let _ = writer.write_record(None::<&[u8]>);
        }
        csv::finish(writer)
    }

    fn json_lines(&self, columns: &[ArrayRef], rows: usize) -> Vec<u8> {
        let (mut out, mut buffer) = (Vec::new(), Vec::new());
        let mut cells = Vec::from_iter(columns.iter().map(|column| Cells::of(column)));
        let time = |micros| period::rfc_3339(micros, &self.period.zone);
        for row in 0..rows {
            for (at, (cells, field)) in cells.iter_mut().zip(self.schema.fields()).enumerate() {
                out.extend(if at == 0 { b"{\"" } else { b",\"" });
                out.extend(field.name().bytes().chain(*b"\":"));
                match cells.get(row, time, &mut buffer) {
                    Cell::Null => out.extend(b"null"),
                    Cell::Text(text) => _ = serde_json::to_writer(&mut out, text),
                    Cell::Bare => out.extend(&buffer),
                }
            }
            out.extend(b"}\n");
        }
        out
    }
}

enum Cell<'a> {
    Null,
    Text(&'a str),
    /// A number or a flag, which is in the buffer.
    Bare,
}

/// A column's cells as text.
struct Cells<'a> {
    column: &'a dyn Array,
    /// The last time or date, which mostly repeats.
    last: (i64, String),
}

impl<'a> Cells<'a> {
    fn of(column: &'a dyn Array) -> Self {
        Self { column, last: (i64::MIN, String::new()) }
    }

    #[inline]
    fn get(&mut self, row: usize, time: impl Fn(i64) -> String, buffer: &mut Vec<u8>) -> Cell<'_> {
        let column = self.column;
        buffer.clear();
        let _ = match column.data_type() {
            _ if column.is_null(row) => return Cell::Null,
            DataType::Boolean => serde_json::to_writer(buffer, &column.as_boolean().value(row)),
            DataType::Int64 => {
                serde_json::to_writer(buffer, &column.as_primitive::<Int64Type>().value(row))
            }
            DataType::Float64 => {
                serde_json::to_writer(buffer, &column.as_primitive::<Float64Type>().value(row))
            }
            DataType::Dictionary(..) => {
                let packed = column.as_dictionary::<Int32Type>();
                return Cell::Text(
                    packed.values().as_string::<i32>().value(packed.keys().value(row) as usize),
                );
            }
            DataType::Date32 => {
                let day = i64::from(column.as_primitive::<Date32Type>().value(row));
                self.last.1 = period::word_for(day * DAY, &TimeZone::UTC);
                return Cell::Text(&self.last.1);
            }
            _ => {
                let micros = column.as_primitive::<TimestampMicrosecondType>().value(row);
                if self.last.0 != micros {
                    self.last = (micros, time(micros));
                }
                return Cell::Text(&self.last.1);
            }
        };
        Cell::Bare
    }
}

fn unwritable(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Write(std::io::Error::other(cause))
}

struct Sink<'a> {
    out: &'a mut (dyn Write + Send),
    parquet: Option<table_sink::ParquetStream>,
}

impl<'a> Sink<'a> {
    fn start(
        job: &Job<'_>,
        groups: &[RowGroup<'_>],
        out: &'a mut (dyn Write + Send),
    ) -> Result<Self> {
        let (mut sink, format) = (Self { out, parquet: None }, job.export.format);
        if format == Format::Parquet {
            sink.parquet =
                Some(table_sink::ParquetStream::new(Arc::clone(&job.schema)).map_err(unwritable)?);
        } else if format != Format::JsonLines {
            // Only text beyond ASCII needs the mark, which gets in the way of many scripts.
            if format == Format::Csv && has_other_than_ascii(job, groups)? {
                sink.write(Rows::Text(csv::BYTE_ORDER_MARK.into()))?;
            }
            let mut header = csv::writer();
            let _ = header.write_record(job.schema.fields().iter().map(|field| field.name()));
            sink.write(Rows::Text(csv::finish(header)))?;
        }
        Ok(sink)
    }

    fn write(&mut self, rows: Rows) -> Result<()> {
        let bytes = match (rows, &mut self.parquet) {
            (Rows::Batch(batch), Some(parquet)) => parquet.write(&batch).map_err(unwritable)?,
            (Rows::Text(text), _) => text,
            (Rows::Batch(_), None) => Vec::new(),
        };
        self.out.write_all(&bytes).map_err(Error::Write)
    }

    fn finish(self) -> Result<()> {
        let end =
            self.parquet.map(table_sink::ParquetStream::finish).transpose().map_err(unwritable)?;
        self.out
            .write_all(&end.unwrap_or_default())
            .and_then(|()| self.out.flush())
            .map_err(Error::Write)
    }
}

fn has_other_than_ascii(job: &Job<'_>, groups: &[RowGroup<'_>]) -> Result<bool> {
    for &group in groups {
        let selected = job.select(group)?;
        let texts = job.schema.fields().iter().filter(|field| field.data_type() == &DataType::Utf8);
        for field in texts.filter(|_| !selected.rows.is_empty()) {
            let column = Coded::of(&group.array(field.name())?);
            if !column.is_ascii()
                && selected.iter().any(|row| column.at(row).is_some_and(|it| !it.is_ascii()))
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
