//! `SELECT` from one table, with simple filters, an order and a limit.

use super::Answer;
use super::tokens::Tokens;
use crate::doris::cluster::Cluster;
use crate::doris::table::Table;
use crate::doris::types::{Type, Value};

enum Item {
    All,
    Count,
    Constant(u64),
    Column(String),
}

pub(super) fn run(
    cluster: &mut Cluster,
    current: &str,
    tokens: &mut Tokens,
) -> Result<Answer, String> {
    let items = tokens.list(item)?;
    let no_table = Table::default();
    let (table, mut rows) = if tokens.eat("FROM") {
        let (database, name) = tokens.table_name(current)?;
        let table = &*cluster.table(&database, &name)?;
        // Doris promises no order, so a client must not get used to the key's.
        (table, table.rows().rev().collect())
    } else {
        (&no_table, vec![&[][..]])
    };
    let mut joint = "WHERE";
    while tokens.eat(joint) {
        let at = table.position(&tokens.name()?)?;
        if tokens.eat("IS NOT NULL") {
            rows.retain(|row| row[at] != Value::Null);
        } else {
            tokens.expect("=")?;
            let wanted = table.columns[at].kind.parse(&tokens.literal()?, 0);
            rows.retain(|row| Some(&row[at]) == wanted.as_ref());
        }
        joint = "AND";
    }
    if tokens.eat("ORDER BY") {
        let order = tokens.list(|tokens| {
            Ok((table.position(&tokens.name()?)?, !tokens.eat("ASC") && tokens.eat("DESC")))
        })?;
        for (at, descending) in order.into_iter().rev() {
            rows.sort_by(|a, b| if descending { b[at].cmp(&a[at]) } else { a[at].cmp(&b[at]) });
        }
    }
    let mut answer = project(table, &items, &rows)?;
    if tokens.eat("LIMIT") {
        let limit = tokens.number()? as usize;
        let offset = if tokens.eat("OFFSET") { tokens.number()? as usize } else { 0 };
        answer.rows = answer.rows.into_iter().skip(offset).take(limit).collect();
    }
    Ok(answer)
}

fn item(tokens: &mut Tokens) -> Result<Item, String> {
    if tokens.eat("*") {
        Ok(Item::All)
    } else if tokens.eat("COUNT ( * )") {
        Ok(Item::Count)
    } else {
        tokens.number().map(Item::Constant).or_else(|_| tokens.name().map(Item::Column))
    }
}

fn project(table: &Table, items: &[Item], rows: &[&[Value]]) -> Result<Answer, String> {
    let number = |name: String| (name, Type::Integer(64).driver_name());
    if let [Item::Count] = items {
        let columns = vec![number("count(*)".into())];
        return Ok(Answer { columns, rows: vec![vec![rows.len().into()]] });
    }
    let mut answer = Answer { columns: Vec::new(), rows: vec![Vec::new(); rows.len()] };
    for item in items {
        let positions = match item {
            Item::All => 0..table.columns.len(),
            Item::Column(name) => table.position(name).map(|at| at..at + 1)?,
            Item::Count => return Err("the stand-in takes COUNT(*) only on its own".into()),
            Item::Constant(value) => {
                answer.columns.push(number(value.to_string()));
                answer.rows.iter_mut().for_each(|row| row.push((*value).into()));
                continue;
            }
        };
        for at in positions {
            let column = &table.columns[at];
            answer.columns.push((column.name.clone(), column.kind.driver_name()));
            for (output, row) in answer.rows.iter_mut().zip(rows) {
                output.push(column.kind.to_json(&row[at]));
            }
        }
    }
    Ok(answer)
}
