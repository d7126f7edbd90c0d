//! Finds the stored rows that a window replaces or removes.
//!
//! Keys that do not fit in memory are taken one range of hashes at a time, and each pass adds
//! to a bitmap per part.

use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_array::{Array, RecordBatch};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};

use super::key_set::{HashFile, KeySet, Role};
use crate::error::{Result, SinkError};
use crate::parquet::budget::Budget;
use crate::parquet::manifest::Part;
use crate::parquet::part::PartReader;
use crate::parquet::part::measure::as_int64;
use crate::removal::Floor;
use crate::threads::lock;
use crate::{Sieve, Table, Window, keys};

/// A search of the stored parts for the keys of a window.
pub(super) struct Search<'a> {
    pub(super) window: &'a Window,
    /// Whether the deletes alone name every displaced row, with its cut value.
    pub(super) exact: bool,
    pub(super) stored_dir: &'a Path,
    pub(super) stored: &'a [Part],
    /// The upserts, read back from where they went, which is cheaper than making them again.
    pub(super) draft_dir: &'a Path,
    pub(super) written: &'a [Part],
    pub(super) unwritten: &'a [RecordBatch],
}

pub(super) struct Displaced {
    /// For each stored part that loses rows, those that it keeps.
    pub(super) kept: Vec<Option<BooleanBuffer>>,
    /// Rows lost and not upserted.
    pub(super) deleted: u64,
}

impl Search<'_> {
    pub(super) fn run(&self, budget: &Budget) -> Result<Displaced> {
        if self.stored.is_empty() {
            return Ok(Displaced { kept: Vec::new(), deleted: 0 });
        }
        let found = Matches {
            kept: self.stored.iter().map(|_| Mutex::default()).collect(),
            deleted: AtomicU64::new(0),
        };
        let (_memory, bytes) = budget.key_set();
        let mut set = KeySet::within(bytes);
        let candidates = self.window_keys(budget, |role, keys| {
            keys.into_iter().for_each(|key| set.add(role, key));
            Ok(())
        })?;
        if set.is_partial() {
            self.search_by_ranges(budget, &candidates, set, &found)?;
        } else if !set.is_empty() {
            budget.run(candidates.len(), |task| {
                let (part, mut kept) =
                    (&self.stored[candidates[task]], lock(&found.kept[candidates[task]]));
                PartReader::open(self.stored_dir, part)?.keys(
                    self.window.table(),
                    |first_row, keys| {
                        (first_row..).zip(keys).for_each(|(row, key)| {
                            found.note(&mut kept, part, row, set.is_upserted(key))
                        });
                        Ok(())
                    },
                )
            })?;
        }
        if self.window.floor.is_some() || self.window.sieve.is_some() {
            budget.run(self.stored.len(), |at| {
                self.apply_rules(&self.stored[at], &mut lock(&found.kept[at]), &found)
            })?;
        }
        let kept =
            found.kept.iter().map(|kept| lock(kept).as_mut().map(|bits| bits.finish())).collect();
        Ok(Displaced { kept, deleted: found.deleted.into_inner() })
    }

    /// Takes out of a part the rows that are below the window's floor, or that its sieve does not keep.
    fn apply_rules(
        &self,
        part: &Part,
        kept: &mut Option<BooleanBufferBuilder>,
        found: &Matches,
    ) -> Result<()> {
        let (Window { floor, sieve, .. }, table) = (self.window, self.window.table());
        let is_above = |floor: &Floor| {
            table.cut() == Some(floor.column)
                && part.range.is_none_or(|range| range.0 >= floor.least)
        };
        let schema = table.schema();
        let floor = floor
            .filter(|floor| !is_above(floor))
            .map(|floor| (schema.field(floor.column).name().as_str(), floor.least));
        let mut names = sieve.as_ref().map_or(&[][..], Sieve::columns).to_vec();
        names.extend(floor.map(|floor| floor.0));
        if names.is_empty() {
            return Ok(());
        }
        let mut first_row = 0;
        for batch in PartReader::open(self.stored_dir, part)?.columns(table, &names)? {
            let batch = batch?;
            let mut stays = sieve
                .as_ref()
                .map_or_else(|| vec![true; batch.num_rows()], |sieve| sieve.stays(&batch));
            if stays.len() != batch.num_rows() {
                return Err(SinkError::invalid(table.name(), "the sieve must judge each row once"));
            }
            if let Some((name, least)) = floor {
                let values = as_int64(&batch[name]);
                stays
                    .iter_mut()
                    .zip(&values)
                    .for_each(|(stays, value)| *stays &= value.is_none_or(|value| value >= least));
            }
            for (row, _) in (first_row..).zip(stays).filter(|(_, stays)| !stays) {
                if kept.as_ref().is_none_or(|kept| kept.get_bit(row)) {
                    found.note(kept, part, row, Some(false));
                }
            }
            first_row += batch.num_rows();
        }
        Ok(())
    }

    /// Searches in a pass per range of hashes, when the keys of the window do not all fit in `set`.
    fn search_by_ranges(
        &self,
        budget: &Budget,
        candidates: &[usize],
        mut set: KeySet,
        found: &Matches,
    ) -> Result<()> {
        let (file, mut end) = (HashFile::new(self.draft_dir)?, 0);
        let mut window_places: Vec<(Role, Range<usize>)> = Vec::new();
        self.window_keys(budget, |role, keys| {
            file.write(end, &keys)?;
            let start = window_places
                .pop_if(|(last, _)| *last == role)
                .map_or(end, |(_, places)| places.start);
            end += keys.len();
            window_places.push((role, start..end));
            Ok(())
        })?;
        let part_places = Vec::from_iter(candidates.iter().map(|&part| {
            end += self.stored[part].rows;
            end - self.stored[part].rows..end
        }));
        budget.run(candidates.len(), |task| {
            let (part, start) = (&self.stored[candidates[task]], part_places[task].start);
            PartReader::open(self.stored_dir, part)?
                .keys(self.window.table(), |first_row, keys| file.write(start + first_row, &keys))
        })?;
        loop {
            budget.run(candidates.len(), |task| {
                let (part, mut kept) =
                    (&self.stored[candidates[task]], lock(&found.kept[candidates[task]]));
                file.read(part_places[task].clone(), |row, key| {
                    found.note(&mut kept, part, row, set.is_upserted(key))
                })
            })?;
            if !set.next_range() {
                return Ok(());
            }
            for (role, places) in &window_places {
                file.read(places.clone(), |_, key| set.add(*role, key))?;
            }
        }
    }

    /// Visits the keys of the deletes and then of the upserts, and returns the stored parts that
    /// may hold one of them.
    fn window_keys(
        &self,
        budget: &Budget,
        mut visit: impl FnMut(Role, Vec<u128>) -> Result<()>,
    ) -> Result<Vec<usize>> {
        let (_worker, table) = (budget.worker(), self.window.table());
        let mut is_candidate = vec![!self.exact; self.stored.len()];
        for batch in self.window.deletes() {
            let batch = batch?;
            visit(Role::Deleted, keys::of_deletes(table, &batch))?;
            if self.exact {
                mark_candidates(table, &batch, self.stored, &mut is_candidate);
            }
        }
        if !is_candidate.contains(&true) {
            return Ok(Vec::new());
        }
        let role = if self.exact { Role::UpsertedAndAmongDeletes } else { Role::Upserted };
        self.upserted_keys(|keys| visit(role, keys))?;
        Ok((0..is_candidate.len()).filter(|&part| is_candidate[part]).collect())
    }

    fn upserted_keys(&self, mut visit: impl FnMut(Vec<u128>) -> Result<()>) -> Result<()> {
        let table = self.window.table();
        for part in self.written {
            PartReader::open(self.draft_dir, part)?.keys(table, |_, keys| visit(keys))?;
        }
        self.unwritten.iter().try_for_each(|batch| visit(keys::of_upserts(table, batch)))
    }

    /// Refuses a window that upserts a key twice.
    pub(super) fn check_unique_keys(&self, budget: &Budget) -> Result<()> {
        let (_memory, bytes) = budget.key_set();
        let _worker = budget.worker();
        keys::check_unique(self.window.table(), bytes, |visit| self.upserted_keys(visit))
    }
}

/// The rows that a search has found so far, shared by its workers.
struct Matches {
    kept: Vec<Mutex<Option<BooleanBufferBuilder>>>,
    deleted: AtomicU64,
}

impl Matches {
    #[inline]
    fn note(
        &self,
        kept: &mut Option<BooleanBufferBuilder>,
        part: &Part,
        row: usize,
        is_upserted: Option<bool>,
    ) {
        let Some(is_upserted) = is_upserted else { return };
        kept.get_or_insert_with(|| all_set(part.rows)).set_bit(row, false);
        if !is_upserted {
            self.deleted.fetch_add(1, Relaxed);
        }
    }
}

fn all_set(rows: usize) -> BooleanBufferBuilder {
    let mut bits = BooleanBufferBuilder::new(rows);
    bits.append_n(rows, true);
    bits
}

/// Marks the parts whose range holds a cut value of `deletes`: all, if one is not known.
fn mark_candidates(
    table: &Table,
    deletes: &RecordBatch,
    parts: &[Part],
    is_candidate: &mut [bool],
) {
    let key = table.key();
    let column = table.cut().map(|cut| key.iter().position(|&at| at == cut).unwrap_or(key.len()));
    let values = column.map(|column| as_int64(deletes.column(column)));
    let Some(values) = values.filter(|values| values.null_count() == 0) else {
        return is_candidate.fill(true);
    };
    let mut values = values.values().to_vec();
    values.sort_unstable();
    for (part, is_candidate) in parts.iter().zip(is_candidate) {
        *is_candidate |= part.range.is_some_and(|(least, greatest)| {
            let first_inside = values.get(values.partition_point(|&value| value < least));
            first_inside.is_some_and(|&value| value <= greatest)
        });
    }
}
