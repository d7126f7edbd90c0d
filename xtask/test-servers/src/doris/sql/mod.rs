//! The statements that the stand-in runs.

mod create;
mod select;
mod show;
mod tokens;

use serde_json::Value;

use super::cluster::Cluster;
use tokens::Tokens;

/// A result set.
pub(super) struct Answer {
    /// Names and types.
    pub(super) columns: Vec<(String, String)>,
    pub(super) rows: Vec<Vec<Value>>,
}

/// Runs one statement. Those that change the catalog have no result set.
pub(super) fn run(
    cluster: &mut Cluster,
    current: &str,
    statement: &str,
) -> Result<Option<Answer>, String> {
    // Doris connects to the database in the path first, so it must exist even for CREATE DATABASE.
    cluster.database(current)?;
    let tokens = &mut Tokens::new(statement)?;
    if tokens.eat("CREATE DATABASE") {
        create::database(cluster, tokens)?;
    } else if tokens.eat("CREATE TABLE") {
        create::table(cluster, current, tokens)?;
    } else if tokens.eat("ALTER TABLE") {
        create::alter_table(cluster, current, tokens)?;
    } else if tokens.eat("DROP TABLE") {
        drop_table(cluster, current, tokens)?;
    } else if tokens.eat("DELETE FROM") {
        delete(cluster, current, tokens)?;
    } else if tokens.eat("TRUNCATE TABLE") {
        let (database, name) = tokens.table_name(current)?;
        tokens.end()?;
        let id = cluster.next_id();
        let table = cluster.table(&database, &name)?;
        table.id = id;
        table.stored.clear();
    } else {
        let answer = if tokens.eat("SELECT") { select::run } else { show::run };
        let answer = answer(cluster, current, tokens)?;
        tokens.end()?;
        return Ok(Some(answer));
    }
    Ok(None)
}

fn delete(cluster: &mut Cluster, current: &str, tokens: &mut Tokens) -> Result<(), String> {
    let (database, name) = tokens.table_name(current)?;
    let table = cluster.table(&database, &name)?;
    tokens.expect("WHERE")?;
    let column = table.position(&tokens.name()?)?;
    tokens.expect("<")?;
    let least = table.columns[column].kind.parse(&tokens.text()?, 0).ok_or("Invalid literal")?;
    tokens.end()?;
    table.stored.values_mut().for_each(|row| row.deleted |= row.values[column] < least);
    Ok(())
}

fn drop_table(cluster: &mut Cluster, current: &str, tokens: &mut Tokens) -> Result<(), String> {
    let if_exists = tokens.eat("IF EXISTS");
    let (database, name) = tokens.table_name(current)?;
    let force = tokens.eat("FORCE");
    tokens.end()?;
    match cluster.database(&database)?.get(&name).map(|table| table.id) {
        None if !if_exists => Err(format!("Unknown table '{name}'")),
        Some(id) if !force && cluster.has_unpublished(id) => Err(format!(
            "The table [{name}] has transactions in the COMMITTED state; wait, or use FORCE"
        )),
        _ => {
            cluster.database(&database)?.remove(&name);
            Ok(())
        }
    }
}

/// Reads a name in a load's header, which Doris parses as SQL.
pub(super) fn column_name(text: &str) -> Result<String, String> {
    let mut tokens = Tokens::new(text)?;
    let name = tokens.name()?;
    tokens.end()?;
    Ok(name)
}
