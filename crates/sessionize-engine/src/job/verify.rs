//! Finds damage in an output, and mends what the state can give again.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use table_sink::{Damage, Delivery, ParquetSink, Snapshot};

use super::notice::{Notice, Progress};
use super::open::{Job, Writer};
use crate::deliver::{Durability, Mode, sink_table, window};
use crate::error::{Error, Result};
use crate::output::Output;
use crate::settings::{Resources, Rules};
use crate::state::State;
use crate::tables::{self, TABLES, Table, table_names};

/// A file that is damaged or missing.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Damaged {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it, as the rest of a sentence that starts with its path.
    pub problem: String,
}

/// Checks every part of every table, the cursors and the state. It takes no lock and changes nothing,
/// and it takes Spark's outputs too.
pub fn verify(output: &Output, progress: &dyn Progress) -> Result<Vec<Damaged>> {
    let is_there = |name: &str| output.root().join(name).is_dir();
    if !output.has_state() && !table_names().any(is_there) {
        return Err(Error::NoOutput { out: output.root().to_owned() });
    }
    let head =
        output.has_state().then(|| State::open_read_only(output).ok()).flatten().map(|it| it.head);
    let is_wanted =
        |table: &dyn Table| head.as_ref().map_or(!table.only_grows(), |head| table.is_on(head));
    let mut found = Vec::new();
    for (table, damage) in damaged_tables(output, progress)? {
        found.extend(
            damage.into_iter().map(|Damage { path, problem, .. }| Damaged { path, problem }),
        );
        if is_wanted(table) && !is_there(table.name()) {
            found.push(Damaged {
                path: output.root().join(table.name()),
                problem: "is missing".into(),
            });
        }
    }
    if output.has_state() {
        found.extend(damaged_cursor(output)?);
        progress.start("checking the state");
        match State::open_read_only(output).and_then(|state| state.verify()) {
            Err(error) if error.is_damaged_state() => {
                let problem = "is damaged, and cannot be repaired".into();
                found.push(Damaged { path: output.state_file(), problem });
            }
            checked => checked?,
        }
    }
    Ok(found)
}

fn damaged_tables(
    output: &Output,
    progress: &dyn Progress,
) -> Result<Vec<(&'static dyn Table, Vec<Damage>)>> {
    progress.start("checking the tables");
    progress.restart();
    let files =
        table_names().filter_map(|name| fs::read_dir(output.root().join(name)).ok()).flatten();
    progress.add_total(files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum());
    let sink = ParquetSink::new(output.root(), &output.staging_dir());
    let check =
        |table| Ok((table, sink.verify(&sink_table(table)?, &|bytes| progress.advance(bytes))?));
    TABLES.into_iter().map(check).collect()
}

fn damaged_cursor(output: &Output) -> Result<Option<Damaged>> {
    match Delivery::open(&output.cursor_dir())?.cursors().map_err(Error::from) {
        Err(Error::DamagedFile { path, problem }) => Ok(Some(Damaged { path, problem })),
        read => read.map(|_| None),
    }
}

impl Job {
    /// Opens a damaged output, and writes again whatever the state still has the rows of. It fails for
    /// files that held sealed rows, once the others are mended, unless it is forced to drop those rows.
    pub fn repair(
        output: Output,
        resources: Resources,
        progress: Arc<dyn Progress>,
        is_forced: bool,
    ) -> Result<Self> {
        let mut writer = Writer::new(output, resources)?;
        writer.progress = progress;
        let state = State::open(&writer.output)?;
        state.verify()?;
        let settings = state.head.settings.clone();
        let rules = Rules::new(&settings)?;
        let mut job = Self { writer, state, settings, rules, forced_at: None };
        if is_forced {
            job.force();
        }

        // Each destination itself says what it holds, so no cursor is needed to go on.
        while let Some(Damaged { path, .. }) = damaged_cursor(&job.writer.output)? {
            fs::remove_file(&path).map_err(Error::io("delete", &path, "check its permissions"))?;
        }
        let found = damaged_tables(&job.writer.output, &*job.writer.progress)?;
        if job.is_old() {
            job.upgrade()?;
        }
        job.writer.progress.start("repairing");
        let mut left = Vec::new();
        let head = job.state.head.clone();
        for (table, damage) in found.into_iter().filter(|(table, _)| table.is_on(&head)) {
            left.extend(job.repair_table(table, &damage)?);
        }
        if !left.is_empty() {
            return Err(Error::RepairWouldLose(left));
        }
        job.upgrade_if_old()?;
        job.catch_up().map(|()| job)
    }

    /// Returns the files that it has left, because only force may drop their rows.
    fn repair_table(
        &mut self,
        table: &'static dyn Table,
        damage: &[Damage],
    ) -> Result<Vec<PathBuf>> {
        let dir = self.writer.output.root().join(table.name());
        let is_behind_freed = damage.is_empty()
            && matches!(
                self.starting_point(table),
                Err(Error::SealedRowsMissing { .. } | Error::HitsMissing { .. })
            );
        if damage.is_empty() && !is_behind_freed {
            return self.publish_if_behind(table).map(|()| Vec::new());
        }
        if !self.state.head.table(table.name()).has_freed_since(0) {
            return self.write_anew(table).map(|()| Vec::new());
        }
        // No row that starts at the watermark or later is sealed.
        let watermark = self.state.head.watermark().map(|watermark| watermark.micros());
        let lossy = damage.iter().filter(|file| {
            table.only_grows() || file.least_cut.is_none() || file.least_cut < watermark
        });
        let mut lossy = Vec::from_iter(lossy.map(|file| file.path.clone()));
        lossy.extend(is_behind_freed.then_some(dir));
        if !lossy.is_empty() && self.forced_at.is_none() {
            return Ok(lossy);
        }

        if is_behind_freed || damage.iter().any(|file| file.rows.is_none()) {
            // Without a manifest, the parts that are whole cannot be placed in the history.
            let old_output = self.writer.output.keep_old_copy(table_names())?;
            self.writer.notices.push(Notice::Rebuilt(old_output));
            self.write_anew(table)?;
        } else {
            // The commit comes first: whatever happens then, the table is known to lack rows.
            let mut next = self.state.next(&self.settings);
            next.republish_all(table.name());
            self.state.commit(next)?;
            self.writer.publisher.parquet().drop_parts(&sink_table(table)?, damage)?;
            self.publish_if_behind(table)?;
        }
        self.note_lost_rows(table).map(|()| Vec::new())
    }

    fn write_anew(&self, table: &'static dyn Table) -> Result<()> {
        let rows = tables::changes_since(table, &self.context(), 0)?;
        let whole = window(rows, Snapshot::ORIGIN, &self.state.head, &Durability::settled())?;
        self.writer.publisher.publish(vec![(whole, Mode::Replace)])
    }

    fn note_lost_rows(&mut self, table: &dyn Table) -> Result<()> {
        let left = self.writer.publisher.parquet().count_rows(&sink_table(table)?)?.cast_signed();
        let mut head = self.state.head.clone();
        let lost = std::mem::replace(&mut head.table_mut(table.name()).rows, left) - left;
        if lost > 0 {
            let since = table.only_grows().then(|| jiff::Timestamp::now().as_second());
            head.table_mut(table.name()).whole_since = since;
            self.writer
                .notices
                .push(Notice::RowsLost { table: table.name(), rows: lost.unsigned_abs() });
        }
        self.state.commit(head)
    }
}
