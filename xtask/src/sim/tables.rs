//! Reads whatever tables an output holds, and says how two versions of one differ.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use jiff::Timestamp;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;

/// Sorted, each a list of `column=value`.
pub(super) type Rows = Vec<Vec<String>>;
pub(super) type Tables = BTreeMap<String, Rc<Rows>>;

type Columns = &'static [&'static str];

/// Those that depend on the lines alone, and not on the files or runs they came in, if not all do.
fn compared_columns(table: &str) -> Option<Columns> {
    match table {
        "rejects" => Some(&["reason", "raw"]),
        "hits" => Some(&[
            "timestamp",
            "user_id",
            "path",
            "query",
            "status",
            "bytes_sent",
            "referer",
            "client_ip",
            "user_agent",
            "kind",
            "is_pageview",
            "bot",
        ]),
        _ => None,
    }
}

/// Nothing if `found` may stand for `wanted`.
pub(super) fn difference(
    table: &str,
    found: Option<&Rc<Rows>>,
    wanted: Option<&Rc<Rows>>,
) -> Option<String> {
    let (found, wanted) = match (found, wanted) {
        _ if found == wanted => return None,
        (Some(found), Some(wanted)) => (found, wanted),
        (None, _) => return Some(format!("{table} is missing")),
        (_, None) => return Some(format!("{table} exists")),
    };
    let index = found.iter().zip(wanted.iter()).take_while(|(a, b)| a == b).count();
    Some(format!(
        "{table} has {} rows against {}, and first differs in\n    found  {}\n    wanted {}",
        found.len(),
        wanted.len(),
        in_contrast(found.get(index), wanted.get(index)),
        in_contrast(wanted.get(index), found.get(index)),
    ))
}

/// A row's first two cells, which tell it apart, and a few that `other` lacks.
fn in_contrast(row: Option<&Vec<String>>, other: Option<&Vec<String>>) -> String {
    let Some(row) = row else { return "no row".to_owned() };
    let differing =
        row.iter().skip(2).filter(|cell| other.is_none_or(|other| !other.contains(cell)));
    row.iter().take(2).chain(differing.take(4)).cloned().collect::<Vec<_>>().join(" ")
}

/// The chosen columns' names, unless there is no row, and the rows.
type Table = (Vec<String>, Rc<Rows>);

/// The columns chosen, if not all, and the content of the files.
type Reading = (Option<Columns>, Vec<Bytes>);

/// Reads every file each time, but decodes equal bytes only once: most runs write what some
/// earlier run wrote.
#[derive(Default)]
pub(super) struct Reader {
    decoded: RefCell<BTreeMap<Reading, Table>>,
}

impl Reader {
    pub(super) fn read(&self, out: &Path) -> Result<Tables> {
        let mut tables = Tables::new();
        if !out.exists() {
            return Ok(tables);
        }
        for entry in fs::read_dir(out)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if !name.starts_with('.') {
                let (_, rows) = self
                    .read_table(&entry.path(), compared_columns(&name))
                    .with_context(|| format!("cannot read the table {name}"))?;
                tables.insert(name, rows);
            }
        }
        Ok(tables)
    }

    pub(super) fn read_table(&self, dir: &Path, chosen: Option<Columns>) -> Result<Table> {
        let mut parts = Vec::new();
        for entry in fs::read_dir(dir)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "parquet") {
                parts.push(Bytes::from(fs::read(path)?));
            }
        }
        ensure!(!parts.is_empty(), "it has no Parquet file");
        parts.sort_unstable();
        Ok(match self.decoded.borrow_mut().entry((chosen, parts)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                let table = decode(&new.key().1, chosen)?;
                new.insert(table).clone()
            }
        })
    }
}

fn decode(parts: &[Bytes], chosen: Option<Columns>) -> Result<Table> {
    let is_chosen = |column: &str| chosen.is_none_or(|chosen| chosen.contains(&column));
    let (mut names, mut rows) = (Vec::new(), Rows::new());
    for part in parts {
        for row in SerializedFileReader::new(part.clone())?.get_row_iter(None)? {
            let row = row?;
            let columns = || row.get_column_iter().filter(|(column, _)| is_chosen(column));
            if names.is_empty() {
                names.extend(columns().map(|(column, _)| column.clone()));
            }
            rows.push(
                columns().map(|(column, value)| cell(column, text(value).as_deref())).collect(),
            );
        }
    }
    rows.sort_unstable();
    Ok((names, Rc::new(rows)))
}

pub(super) fn cell(column: &str, value: Option<&str>) -> String {
    value.map_or_else(|| format!("{column}=null"), |value| format!("{column}={value:?}"))
}

/// A value as the mirror spells it.
fn text(value: &Field) -> Option<String> {
    let time = |micros, format| {
        let time = Timestamp::from_microsecond(micros);
        time.map_or_else(|_| micros.to_string(), |time| time.strftime(format).to_string())
    };
    Some(match value {
        Field::Null => return None,
        Field::Str(text) => text.clone(),
        Field::Double(number) if number.is_finite() => serde_json::json!(number).to_string(),
        Field::Date(days) => time(i64::from(*days).saturating_mul(86_400_000_000), "%F"),
        Field::TimestampMicros(micros) => time(*micros, "%F %T%.6f"),
        other => other.to_string(),
    })
}
