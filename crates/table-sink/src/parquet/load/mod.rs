//! Takes a table through one window: write the upserts, rewrite what they displace, publish.

mod builder;
mod displace;
mod key_set;

use std::sync::Mutex;

use arrow_array::RecordBatch;
use parquet::arrow::ARROW_SCHEMA_META_KEY;

use self::builder::Builder;
use self::displace::Search;
use super::inspect::Stored;
use super::manifest::Properties;
use super::staging::Draft;
use super::{ParquetSink, inspect};
use crate::error::{Result, SinkError};
use crate::threads::{Claim, lock};
use crate::{Held, Loaded, Snapshot, Window, disk};

pub(super) fn apply(sink: &ParquetSink, window: &Window) -> Result<Loaded> {
    let _claim = claim(sink, window)?;
    let (from, to) = (window.from(), window.to());
    let diverged = |held| SinkError::diverged(&sink.destination, window.table(), held, from);
    let Some(stored) = inspect::stored(sink, window.table())? else {
        return match from {
            Snapshot::ORIGIN => load(sink, window, None),
            _ => Err(diverged(Held::Nothing)),
        };
    };
    match stored.manifest.snapshot() {
        held if held == to && !stored.is_outdated() => replay(sink, window, &stored),
        held if !Held::Snapshot(held).is_within(window) => Err(diverged(Held::Snapshot(held))),
        _ => load(sink, window, Some(&stored)),
    }
}

pub(super) fn replace(sink: &ParquetSink, window: &Window) -> Result<Loaded> {
    let _claim = claim(sink, window)?;
    inspect::check_replaceable(sink, window.table())?;
    load(sink, window, None)
}

/// Keeps other loads of the table out. Delivery's claim is not enough: it ends if its future is
/// dropped, while this load goes on.
fn claim(sink: &ParquetSink, window: &Window) -> Result<Claim> {
    let claim = sink.in_use.claim(&sink.dir_of(window.table()));
    claim.ok_or_else(|| SinkError::busy(window.table()))
}

fn replay(sink: &ParquetSink, window: &Window, stored: &Stored) -> Result<Loaded> {
    let seen = Mutex::new(0);
    sink.budget.run(window.shards(), |shard| {
        for batch in window.packed_upserts(shard) {
            let rows = batch?.num_rows() as u64;
            *lock(&seen) += rows;
        }
        Ok(())
    })?;
    window.wait_until_durable()?;
    let properties = properties(window, Some(stored))?;
    if properties != stored.manifest.properties {
        let mut draft = Draft::begin(sink, window.table(), window.to(), properties)?;
        draft.seal(stored.manifest.parts.clone())?;
        draft.publish_manifest()?;
    }
    // The earlier attempt may have died between its rename and its sync.
    disk::sync_dir(&sink.dir_of(window.table()))?;
    disk::sync_dir(&sink.root)?;
    Ok(Loaded { rows_already_seen: *lock(&seen), ..Loaded::default() })
}

/// The window's properties, or else those that the table has.
fn properties(window: &Window, stored: Option<&Stored>) -> Result<Properties> {
    if window.properties().contains_key(ARROW_SCHEMA_META_KEY) {
        let problem = format!("Parquet files use the property {ARROW_SCHEMA_META_KEY}; rename it");
        return Err(SinkError::invalid(window.table().name(), problem));
    }
    let kept = stored.filter(|_| window.properties().is_empty());
    Ok(kept.map_or(window.properties(), |stored| &stored.manifest.properties).clone())
}

fn load(sink: &ParquetSink, window: &Window, earlier: Option<&Stored>) -> Result<Loaded> {
    let mut draft = Draft::begin(sink, window.table(), window.to(), properties(window, earlier)?)?;
    // A window from the origin is the whole table.
    let earlier = earlier.filter(|_| window.from() != Snapshot::ORIGIN);
    let stored = earlier.map_or(&[][..], |earlier| &earlier.manifest.parts);
    let is_outdated = earlier.is_some_and(Stored::is_outdated);
    let exact = window.has_exact_deletes()
        && earlier.is_some_and(|earlier| earlier.manifest.snapshot() == window.from());

    let builder = Builder::new(sink, window, &draft);
    let (mut parts, unwritten) = builder.write_upserts()?;
    let incoming = window.incoming.iter().flat_map(|incoming| &incoming.parts);
    let rows_loaded =
        parts.iter().chain(incoming).map(|part| part.rows).sum::<usize>() + unwritten.rows;
    let search = Search {
        window,
        exact,
        stored_dir: &sink.dir_of(window.table()),
        stored,
        draft_dir: draft.dir(),
        written: &parts,
        unwritten: &unwritten.batches,
    };
    if !window.has_unique_keys() {
        search.check_unique_keys(&sink.budget)?;
    }
    let displaced = search.run(&sink.budget)?;

    if rows_loaded == 0 && displaced.deleted == 0 && !stored.is_empty() && !is_outdated {
        drop(builder);
        draft.seal(stored.to_vec())?;
        window.wait_until_durable()?;
        draft.publish_manifest()?;
        return Ok(Loaded::default());
    }
    parts.extend(builder.write_rest(stored, is_outdated, displaced.kept, unwritten)?);
    if parts.is_empty() {
        let _worker = sink.budget.worker();
        parts = builder.write(&[RecordBatch::new_empty(window.table().schema())])?;
    }
    // The encoders' memory is not held while waiting for the disk and the source.
    drop(builder);
    parts.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    draft.seal(parts)?;
    disk::sync_dir(draft.dir())?;
    window.wait_until_durable()?;
    draft.publish()?;
    Ok(Loaded {
        rows_loaded: rows_loaded as u64,
        rows_deleted: displaced.deleted,
        ..Loaded::default()
    })
}
