//! `CREATE DATABASE`, `CREATE TABLE` and `ALTER TABLE`, with the checks that Doris makes.

use super::tokens::Tokens;
use crate::doris::BACK_ENDS;
use crate::doris::cluster::Cluster;
use crate::doris::table::{Column, Table};
use crate::doris::types::{Type, Value};

const PLAIN_TYPES: [(&str, Type); 13] = [
    ("BOOLEAN", Type::Boolean),
    ("TINYINT", Type::Integer(8)),
    ("SMALLINT", Type::Integer(16)),
    ("INT", Type::Integer(32)),
    ("INTEGER", Type::Integer(32)),
    ("BIGINT", Type::Integer(64)),
    ("LARGEINT", Type::Integer(128)),
    ("FLOAT", Type::Float),
    ("DOUBLE", Type::Double),
    ("DATE", Type::Date),
    ("DATEV2", Type::Date),
    ("STRING", Type::String),
    ("TEXT", Type::String),
];

pub(super) fn database(cluster: &mut Cluster, tokens: &mut Tokens) -> Result<(), String> {
    let if_missing = tokens.eat("IF NOT EXISTS");
    let name = tokens.name()?;
    tokens.end()?;
    check_name("database", &name)?;
    if !if_missing && cluster.databases.contains_key(&name) {
        return Err(format!("Can't create database '{name}'; database exists"));
    }
    cluster.databases.entry(name).or_default();
    Ok(())
}

pub(super) fn table(
    cluster: &mut Cluster,
    current: &str,
    tokens: &mut Tokens,
) -> Result<(), String> {
    let if_missing = tokens.eat("IF NOT EXISTS");
    let (database, name) = tokens.table_name(current)?;
    check_name("table", &name)?;
    let columns = tokens.bracketed(column)?;
    let mut table = Table { id: cluster.next_id(), name, columns, ..Table::default() };
    tokens.eat("ENGINE = OLAP");
    tokens.expect("UNIQUE KEY")?;
    let keys = tokens.bracketed(Tokens::name)?;
    table.key_len = keys.len();
    table.comment = comment(tokens)?;
    tokens.expect("DISTRIBUTED BY HASH")?;
    table.bucket_columns = tokens.bracketed(Tokens::name)?;
    table.buckets = match tokens.eat("BUCKETS") {
        true if tokens.eat("AUTO") => None,
        true => Some(tokens.number()?),
        false => Some(10),
    };
    let properties = if tokens.eat("PROPERTIES") { tokens.bracketed(property)? } else { vec![] };
    tokens.end()?;

    check_layout(&table, &keys)?;
    let defaults = [("enable_unique_key_merge_on_write", "true"), ("replication_num", "3")];
    let defaults = defaults.map(|(key, value)| (key.to_owned(), value.to_owned()));
    for (key, value) in defaults.into_iter().chain(properties) {
        set_property(&mut table, &key, &value)?;
    }
    let tables = cluster.database(&database)?;
    if !if_missing && tables.contains_key(&table.name) {
        return Err(format!("Table '{}' already exists", table.name));
    }
    tables.entry(table.name.clone()).or_insert(table);
    Ok(())
}

/// Adds or renames columns at once, as with `light_schema_change`.
pub(super) fn alter_table(
    cluster: &mut Cluster,
    current: &str,
    tokens: &mut Tokens,
) -> Result<(), String> {
    let (database, name) = tokens.table_name(current)?;
    if cluster.denies_alter {
        return Err(format!("ALTER TABLE command denied to user for table '{name}'"));
    }
    let mut table = cluster.table(&database, &name)?.clone();
    if cluster.has_unpublished(table.id) {
        return Err("the stand-in alters no table that has commits still to show".into());
    }
    if tokens.eat("RENAME COLUMN") {
        let at = table.position(&tokens.name()?)?;
        table.columns[at].name = tokens.name()?;
    } else {
        tokens.expect("ADD COLUMN")?;
        for column in tokens.bracketed(column)? {
            let value = match &column.default {
                Some(text) => column.kind.parse(text, 0),
                None => column.nullable.then_some(Value::Null),
            };
            let value =
                value.ok_or(format!("Field '{}' doesn't have a default value", column.name))?;
            table.stored.values_mut().for_each(|row| row.values.push(value.clone()));
            table.columns.push(column);
        }
    }
    tokens.end()?;
    check_distinct_names(&table)?;
    *cluster.table(&database, &name)? = table;
    Ok(())
}

fn check_name(what: &str, name: &str) -> Result<(), String> {
    let valid = name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if valid { Ok(()) } else { Err(format!("Incorrect {what} name '{name}'")) }
}

fn column(tokens: &mut Tokens) -> Result<Column, String> {
    let name = tokens.name()?;
    let lower = name.to_lowercase();
    let valid = name.len() <= 256
        && name.starts_with(|c: char| c.is_ascii_alphanumeric() || "_@".contains(c))
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._+,-/><?@#$%^&*".contains(c))
        && !["__doris_", "mv_", "mva_"].iter().any(|prefix| lower.starts_with(prefix));
    if !valid {
        return Err(format!("Incorrect column name '{name}'"));
    }
    let kind = column_type(tokens)?;
    let nullable = tokens.eat("NULL") || !tokens.eat("NOT NULL");
    let no_default = nullable && tokens.eat("DEFAULT NULL");
    let default = if !no_default && tokens.eat("DEFAULT") { Some(tokens.literal()?) } else { None };
    if default.as_ref().is_some_and(|text| kind.parse(text, 0).is_none()) {
        return Err(format!("Invalid default value for '{name}'"));
    }
    Ok(Column { name, kind, nullable, default, comment: comment(tokens)? })
}

fn column_type(tokens: &mut Tokens) -> Result<Type, String> {
    if let Some((_, kind)) = PLAIN_TYPES.iter().find(|(name, _)| tokens.eat(name)) {
        return Ok(*kind);
    }
    if tokens.eat("DECIMAL") {
        return match tokens.bracketed(Tokens::number)?[..] {
            [precision @ 1..=38] => Ok(Type::Decimal(precision as u32, 0)),
            [precision @ 1..=38, scale] if scale <= precision => {
                Ok(Type::Decimal(precision as u32, scale as u32))
            }
            _ => Err("DECIMAL takes a precision of 1 to 38, and a scale no larger".into()),
        };
    }
    let name = ["VARCHAR", "CHAR", "DATETIME", "DATETIMEV2"].into_iter().find(|n| tokens.eat(n));
    let name = name.ok_or_else(|| tokens.unexpected("a type"))?;
    let mut size = None;
    if tokens.eat("(") {
        size = Some(tokens.number()? as usize);
        tokens.expect(")")?;
    }
    match (name, size) {
        ("VARCHAR", None | Some(1..=65533)) => Ok(Type::Varchar(size.unwrap_or(65533))),
        ("CHAR", None | Some(1..=255)) => Ok(Type::Char(size.unwrap_or(1))),
        ("DATETIME" | "DATETIMEV2", None | Some(0..=6)) => {
            Ok(Type::DateTime(size.unwrap_or(0) as u32))
        }
        _ => Err(format!("{name} size is out of range: {}", size.unwrap_or(0))),
    }
}

fn comment(tokens: &mut Tokens) -> Result<String, String> {
    if tokens.eat("COMMENT") { tokens.text() } else { Ok(String::new()) }
}

fn property(tokens: &mut Tokens) -> Result<(String, String), String> {
    let key = tokens.text()?;
    tokens.expect("=")?;
    Ok((key, tokens.text()?))
}

fn check_distinct_names(table: &Table) -> Result<(), String> {
    for (index, column) in table.columns.iter().enumerate() {
        if table.position(&column.name)? != index {
            return Err(format!("Duplicate column name '{}'", column.name));
        }
    }
    Ok(())
}

fn check_layout(table: &Table, keys: &[String]) -> Result<(), String> {
    check_distinct_names(table)?;
    for (index, key) in keys.iter().enumerate() {
        if table.position(key)? != index {
            return Err(format!("Key columns should be a ordered prefix of the schema: {key}"));
        }
        let kind = table.columns[index].kind;
        if matches!(kind, Type::String | Type::Float | Type::Double) {
            return Err(format!("Type {kind} should not be used in key column[{key}]"));
        }
    }
    for name in &table.bucket_columns {
        if table.position(name)? >= keys.len() {
            return Err(format!("Distribution column[{name}] is not key column"));
        }
    }
    if table.buckets == Some(0) {
        return Err("Number of hash distribution should be greater than zero".into());
    }
    Ok(())
}

fn set_property(table: &mut Table, key: &str, value: &str) -> Result<(), String> {
    match key {
        "replication_num" | "replication_allocation" => {
            let count = match key {
                "replication_num" => Some(value),
                _ => value.strip_prefix("tag.location.default:"),
            };
            let count = count.and_then(|count| count.trim().parse::<u64>().ok());
            let count =
                count.filter(|&count| count > 0).ok_or(format!("Invalid {key}: {value}"))?;
            if count > BACK_ENDS {
                return Err(format!(
                    "replication num should be less than the number of available backends. \
                     replication num is {count}, available backend num is {BACK_ENDS}"
                ));
            }
            // Doris shows both forms as an allocation.
            let allocation = format!("tag.location.default: {count}");
            table.properties.insert("replication_allocation".into(), allocation);
            return Ok(());
        }
        "function_column.sequence_col" => {
            let at = table.position(value)?;
            if !matches!(table.columns[at].kind, Type::Integer(_) | Type::Date | Type::DateTime(_))
            {
                return Err("sequence type only support integer types and date types".into());
            }
            table.sequence = Some(at);
        }
        "enable_unique_key_merge_on_write"
        | "light_schema_change"
        | "store_row_column"
        | "disable_auto_compaction" => {
            value.parse::<bool>().map_err(|_| format!("{key} must be `true` or `false`"))?;
        }
        _ => return Err(format!("Unknown properties: [{key}={value}]")),
    }
    table.properties.insert(key.to_owned(), value.to_owned());
    Ok(())
}
