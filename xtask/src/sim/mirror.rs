//! A mirror in the Doris stand-in, what goes wrong with it, and what it must hold.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, bail};
use rand::RngExt;
use test_servers::doris::{Doris, Fault};

use super::Random;
use super::tables::{self, Reader, Rows};

const TABLES: [&str; 6] = ["sessions", "users", "rejects", "traffic", "top", "hits"];
const FAULTS: [Fault; 4] =
    [Fault::Fail, Fault::DropBeforeCommit, Fault::DropAfterCommit, Fault::PublishTimeout];

/// In which steps of a history there is a mirror, and in which it is down.
pub(super) struct Schedule {
    pub(super) added_at: usize,
    pub(super) outage: Range<usize>,
}

impl Schedule {
    /// The outage is over by step 7.
    pub(super) fn draw(random: &mut Random) -> Self {
        let added_at = random.random_range(0..=3);
        let down_at = random.random_range(added_at + 1..=4);
        Self { added_at, outage: down_at..down_at + random.random_range(2..=3) }
    }
}

pub(super) struct Mirror {
    doris: Doris,
    is_down: bool,
    /// Whether runs are given its URL.
    pub(super) is_named: bool,
    /// Whether it may hold rows from before a rebuild.
    pub(super) may_be_foreign: bool,
    /// How many runs may yet fail over a spoiled load.
    spoiled_loads: usize,
}

impl Mirror {
    pub(super) fn empty() -> Self {
        let doris = Doris::start();
        Self { doris, is_down: false, is_named: true, may_be_foreign: false, spoiled_loads: 0 }
    }

    pub(super) fn url(&self) -> String {
        format!("{}?tables={}", self.doris.url(), TABLES.join(","))
    }

    pub(super) fn is_down(&self) -> bool {
        self.is_down
    }

    pub(super) fn set_down(&mut self, is_down: bool) {
        self.is_down = is_down;
        self.doris.set_down(is_down);
    }

    /// Returns what will go wrong.
    pub(super) fn spoil_a_load(&mut self, random: &mut Random) -> String {
        let table = TABLES[random.random_range(0..TABLES.len())];
        let fault = FAULTS[random.random_range(0..FAULTS.len())];
        self.doris.fail_load(table, random.random_range(0..2), fault);
        self.spoiled_loads += 1;
        format!("a load of {table} will meet {fault:?}")
    }

    /// Whether a run had cause to fail over this mirror with that message.
    pub(super) fn excuses(&mut self, stderr: &str) -> bool {
        if !stderr.contains("is behind the local tables") && !stderr.contains("did not finish") {
            return false;
        }
        if stderr.contains("sessionize reload") {
            return self.may_be_foreign;
        }
        if self.is_down {
            return true;
        }
        self.spoiled_loads.checked_sub(1).map(|left| self.spoiled_loads = left).is_some()
    }

    /// Every column of every table must be as in the Parquet files under `out`.
    pub(super) fn check_equals(&self, out: &Path, reader: &Reader) -> Result<()> {
        for table in TABLES {
            let (columns, local) = reader.read_table(&out.join(table), None)?;
            if let Err(message) = self.doris.sql(&format!("DESC `{table}`")) {
                bail!("the mirror lacks {table}: {message}");
            }
            let names = self.doris.columns(table);
            let cells = |row: Vec<Option<String>>| {
                let cell = |column: &String| {
                    let place = names.iter().position(|name| name == column)?;
                    Some(tables::cell(column, row[place].as_deref()))
                };
                columns.iter().filter_map(cell).collect()
            };
            let mut mirrored: Rows = self.doris.rows(table).into_iter().map(cells).collect();
            mirrored.sort_unstable();
            if let Some(difference) =
                tables::difference(table, Some(&mirrored.into()), Some(&local))
            {
                bail!("compared with the Parquet files, the mirror's {difference}");
            }
        }
        Ok(())
    }
}
