//! The steps that merge a partition and write its rows.
//!
//! Each attempt stores its files under names of its own, and reports them. The driver publishes
//! only those of the attempts that Spark kept.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use log_source::Positions;
use serde::Deserialize;
use serde_json::{Value, json};
use sessionize_engine::stages::{self, Written};

use super::task::Task;

#[derive(Deserialize)]
pub(super) struct UsersOrders {
    staging: String,
    /// How many tasks share the users.
    tasks: usize,
    sources: Vec<SourceLines>,
}

#[derive(Deserialize)]
struct SourceLines {
    id: u64,
    name: String,
    /// Where each split starts, and how many lines came before it.
    splits: Vec<(u64, u64)>,
}

pub(super) fn users(task: &Task, engine: stages::Task, orders: UsersOrders) -> Result<()> {
    let mut positions = Positions::default();
    for SourceLines { id, name, splits } in orders.sources {
        positions.add_chunks(id, name.into_bytes(), splits);
    }
    task.report(&store(task, engine.merge_users(orders.tasks, &positions, task)?, &orders.staging)?)
}

pub(super) fn periods(task: &Task, engine: stages::Task, staging: &str) -> Result<()> {
    task.report(&store(task, engine.merge_periods(task)?, staging)?)
}

/// Moves the files from the executor's disk to `staging`, and returns their names there by table.
pub(super) fn store(task: &Task, written: Written, staging: &str) -> Result<Value> {
    let mut files = BTreeMap::<_, Vec<String>>::new();
    for (table, parts) in written.files {
        let (attempt, names) = (rand::random::<u64>(), files.entry(table).or_default());
        for part in parts {
            // The part's own name has its checksum.
            let name =
                format!("spark-{attempt:016x}-{}", part.file_name().unwrap_or_default().display());
            task.host.store(&part, &format!("{staging}/{name}")).with_context(|| {
                format!("cannot write to {staging}; every executor must be able to")
            })?;
            names.push(name);
        }
    }
    Ok(json!({ "totals": written.totals, "files": files }))
}
