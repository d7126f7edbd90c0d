//! Reads the head of format 1. Every other record of that format is read as it is.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::head::{Head, TableHead};
use super::watermark::Newest;
use crate::settings::Settings;

/// The tables of format 1, and how many columns each had.
const TABLES: [(&str, usize); 5] =
    [("sessions", 25), ("users", 8), ("rejects", 6), ("traffic", 14), ("top", 5)];

#[derive(Deserialize)]
struct OldHead {
    settings: Settings,
    revision: u64,
    epoch: u128,
    committed_at: i64,
    /// The rows of each table, and `visits`.
    totals: BTreeMap<String, i64>,
    all_sessions_changed_at: u64,
    sealed_before_site_change: Option<i64>,
    newest: Newest,
    watermark: Option<i64>,
    freed_through: BTreeMap<String, u64>,
    freed_bytes: u64,
    replaces_tables: bool,
}

/// The head in today's shape. It keeps its format, which only an upgrade changes.
pub(super) fn read_head(json: &[u8]) -> serde_json::Result<Head> {
    let old: OldHead = serde_json::from_slice(json)?;
    let total = |name: &str| old.totals.get(name).copied().unwrap_or_default();
    let table = |(name, columns): (&str, usize)| {
        let freed_through = old.freed_through.get(name).copied().unwrap_or_default();
        let mut table =
            TableHead { rows: total(name), columns, freed_through, ..TableHead::default() };
        if name == "sessions" {
            table.republished_at = old.all_sessions_changed_at;
            table.sealed_before_republishing = old.sealed_before_site_change;
        }
        (name.to_owned(), table)
    };
    Ok(Head {
        format: 1,
        tables: TABLES.map(table).into(),
        visits: total("visits"),
        person_visits: 0,
        needs_recount: true,
        lines: Default::default(),
        evidence: Default::default(),
        settings: old.settings,
        revision: old.revision,
        epoch: old.epoch,
        committed_at: old.committed_at,
        upgraded_at: None,
        span: None,
        privacy: Default::default(),
        moved_starts: Vec::new(),
        scrub: None,
        first_hashed_source: u64::MAX,
        newest: old.newest,
        watermark: old.watermark,
        freed_bytes: old.freed_bytes,
        replaces_tables_at: old.replaces_tables.then_some(1),
    })
}
