//! The one place that deletes rows for good, be they expired or erased.
//!
//! One step puts a state without them in the old one's place, so no free page keeps them. Its head says what
//! went. From that, catching up takes the rows out of the files, after a crash too, and each mirror follows.

use std::collections::BTreeMap;
use std::fs;

use sessionize_model::tables::PublishedRows;
use table_sink::Sieve;

use super::notice::Notice;
use super::open::Job;
use crate::error::{Error, Result};
use crate::state::{Head, Scrub};
use crate::tables::{self, Context, Purge, SESSIONS, TABLES, Table};
use crate::{reap, repeats};

/// The rows that a purge takes.
#[derive(Default)]
pub(super) struct Losses {
    pub rows: BTreeMap<&'static str, u64>,
    visits: i64,
    person_visits: i64,
}

impl Job {
    /// Counts the rows of some `tables` that the revision `next` would take out of their files.
    pub(super) fn losses(
        &self,
        next: &Head,
        tables: impl Iterator<Item = &'static dyn Table>,
    ) -> Result<Losses> {
        const VISIT: [&str; 2] = ["pageviews", "verdict"];
        let (context, mut losses) = (Context { head: next, ..self.context() }, Losses::default());
        for table in tables {
            let since = self.state.head.revision;
            let (floor, sieve) =
                (tables::floor_since(table, next, since)?, table.sieve(&context, since)?);
            let mut columns = Vec::from_iter(
                sieve.iter().flat_map(Sieve::columns).copied().chain(floor.map(|it| it.0)),
            );
            if columns.is_empty() {
                continue;
            }
            let is_sessions = table.name() == SESSIONS.name();
            columns.extend(VISIT.into_iter().filter(|_| is_sessions));
            let (stored, threads) = (self.writer.publisher.read(table)?, context.resources.threads);
            let counts = tables::scan(
                &stored,
                &columns,
                threads,
                |[gone, visits, people]: &mut [i64; 3], batch| {
                    let stays = sieve.as_ref().map(|sieve| sieve.stays(batch));
                    let rows = PublishedRows::of(
                        batch,
                        &[floor.map_or("", |it| it.0), VISIT[0], VISIT[1]],
                    );
                    for row in 0..batch.num_rows() {
                        if floor.is_some_and(|(_, least)| rows.number(0, row) < least)
                            || stays.as_ref().is_some_and(|it| !it[row])
                        {
                            *gone += 1;
                            *visits += i64::from(rows.number(1, row) > 0);
                            *people += i64::from(*rows.text(2, row) == *b"person");
                        }
                    }
                    Ok(())
                },
            )?;
            for [gone, visits, people] in counts {
                *losses.rows.entry(table.name()).or_default() += gone.unsigned_abs();
                (losses.visits, losses.person_visits) =
                    (losses.visits + visits, losses.person_visits + people);
            }
        }
        Ok(losses)
    }

    /// Commits `next`, which says what goes, and carries that out. `losses` has those of `sessions`.
    pub(super) fn purge(
        &mut self,
        mut next: Head,
        mut purge: Purge,
        losses: &Losses,
    ) -> Result<()> {
        let publisher = std::sync::Arc::clone(&self.writer.publisher);
        let _no_mirror_looks = publisher.exclusively();
        self.writer.progress.start("deleting");
        (next.visits, next.person_visits) =
            (next.visits - losses.visits, next.person_visits - losses.person_visits);
        next.scrub = next.scrub.max(Some(Scrub::Tables));
        let spaces = Vec::from_iter(
            TABLES.iter().flat_map(|table| table.spaces()).copied().chain([repeats::SPACE]),
        );
        let (fresh, context) = (self.state.copy_but(&spaces)?, self.context());
        for table in TABLES {
            let freed = table.copy_state(&context, &fresh, &mut purge)?;
            next.note_freed(table.name(), freed);
        }
        repeats::copy_some(context.store, &fresh, purge.floor, &purge.hit_hashes)?;
        self.state.replace_with(fresh, next)?;
        self.catch_up()?;
        self.scrub()
    }

    /// Ends a purge, a recompute or a rebuild whose tables are published: deletes the files that still have
    /// the old rows, and counts the rows that are left.
    pub(super) fn scrub(&mut self) -> Result<()> {
        let Some(scrub) = self.state.head.scrub else { return Ok(()) };
        let (output, publisher) = (&self.writer.output, &self.writer.publisher);
        let mut doomed =
            Vec::from_iter(publisher.parquet().leftovers()?.into_iter().map(|it| it.path));
        if scrub == Scrub::Everything {
            let list =
                |dir| fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
            let is_report = |path: &std::path::PathBuf| {
                path.ends_with("report.html")
                    || path
                        .file_name()
                        .is_some_and(|name| name.as_encoded_bytes().starts_with(b".report-"))
            };
            let copies = Vec::from_iter(
                list(output.old_outputs_dir()).chain(list(output.root().into()).filter(is_report)),
            );
            self.writer.notices.extend(copies.iter().cloned().map(Notice::CopyDeleted));
            doomed.extend(copies);
        }
        doomed.iter().try_for_each(|path| reap::remove(path).map(drop))?;
        for dir in [output.staging_dir(), output.old_outputs_dir(), output.root().into()]
            .iter()
            .filter(|dir| dir.is_dir())
        {
            fs::File::open(dir).and_then(|dir| dir.sync_all()).map_err(Error::io(
                "sync",
                dir,
                "check the disk",
            ))?;
        }
        let mut head = self.state.head.clone();
        head.scrub = None;
        for table in self.tables() {
            head.table_mut(table.name()).rows =
                publisher.parquet().count_rows(&crate::deliver::sink_table(table)?)?.cast_signed();
        }
        self.state.commit(head)
    }
}
