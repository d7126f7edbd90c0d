//! The steps that read sources. Each reports on the items of its partition by their numbers.

use std::io;

use access_log::Parser;
use anyhow::{Context, Result};
use log_source::{ChunkRange, LineConsumer, Outline};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sessionize_engine::stages;

use super::task::Task;
use super::write;

/// Something to do with one source.
#[derive(Deserialize)]
struct Item<T> {
    number: u64,
    location: String,
    #[serde(flatten)]
    details: T,
}

#[derive(Deserialize)]
struct Listed {
    size: u64,
    is_recent: bool,
    #[serde(default)]
    is_named: bool,
}

#[derive(Deserialize)]
struct Beginning {
    outline: Outline,
    limit: Option<u64>,
}

#[derive(Deserialize)]
struct Split {
    source_id: u64,
    outline: Outline,
    piece: ChunkRange,
    /// The header that is taken to be in force at its start.
    header: Vec<u8>,
}

/// Reports what was `found`, or why the source is of no use.
fn report(task: &Task, number: u64, found: io::Result<impl Serialize>) -> Result<()> {
    task.report(&match found {
        Ok(found) => json!({ "number": number, "found": found }),
        Err(error) => json!({ "number": number, "failure": error.to_string() }),
    })
}

/// Finds each source's outline.
pub(super) fn survey(task: &Task, engine: &stages::Task) -> Result<()> {
    let mut parser = Parser::with_config(engine.rules().config());
    for Item { number, location, details } in task.items()? {
        let Listed { size, is_recent, is_named } = details;
        let open = |offset| task.host.open(&location, offset);
        report(task, number, Outline::of(&open, size, is_recent, is_named, &mut parser))?;
    }
    Ok(())
}

/// Hashes sources that may be copies of each other.
pub(super) fn digest(task: &Task) -> Result<()> {
    for Item { number, location, details } in task.items()? {
        let Beginning { outline, limit } = details;
        report(task, number, outline.digest(&|offset| task.host.open(&location, offset), limit))?;
    }
    Ok(())
}

/// Reads one source's splits in order, for the header that each really leaves in force.
pub(super) fn headers(task: &Task, engine: &stages::Task) -> Result<()> {
    let mut parser = Parser::with_config(engine.rules().config());
    for split in task.items()? {
        read_split(task, &split, &mut parser)?;
    }
    Ok(())
}

/// Folds splits into partials, and sends those to the shuffle. It writes `hits` as it goes.
pub(super) fn fold(task: &Task, engine: &stages::Task, staging: &str) -> Result<()> {
    let mut folder = engine.start_fold()?;
    let mut has_first_split = false;
    for split in task.items::<Item<Split>>()? {
        has_first_split |= split.number == 0;
        folder
            .parser()
            .set_header(engine.rules().config().header_from_bytes(&split.details.header));
        read_split(task, &split, &mut folder)?;
    }
    let (folded, written) = engine.finish_fold(folder, has_first_split, task)?;
    task.report(&json!({ "folded": folded, "written": write::store(task, written, staging)? }))
}

fn read_split<C: LineConsumer<Error: Into<anyhow::Error>>>(
    task: &Task,
    split: &Item<Split>,
    consumer: &mut C,
) -> Result<()> {
    let Item { number, location, details: Split { source_id, outline, piece, .. } } = split;
    let open = |offset| task.host.open(location, offset);
    match outline.read(&open, *source_id, piece, consumer).map_err(Into::into)? {
        // The file could be read a moment ago, so another attempt may fare better.
        Err(error) if error.raw_os_error().is_some() => {
            Err(error).with_context(|| format!("cannot read {location}"))
        }
        lines => {
            let header = consumer.parser().header().to_bytes();
            report(task, *number, lines.map(|lines| json!({ "lines": lines, "header": header })))
        }
    }
}
