//! Takes an output of an earlier release to today's format and columns, with no logs at hand.
//!
//! One commit changes the format, so a crash leaves either the old state or the new one. `sessions` is
//! then rewritten with its new columns, which judges the old sessions, and a second commit counts the
//! visits of users and windows from those. The other tables wait for that, so none shows a wrong count.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use log_source::Positions;
use sessionize_core::state::Space;

use super::notice::Notice;
use super::open::Job;
use crate::error::Result;
use crate::fold::Partials;
use crate::state::{FORMAT, Head, SOURCE_SPACES};
use crate::tables::{self, Context, Pending, REJECTS, SESSIONS, Stage, Table, USERS, table_names};

/// Format 1 kept the deadlines of users and of days in one index.
const SHARED_DEADLINES: Space = Space(9);

fn lacks_columns(head: &Head, table: &dyn Table) -> bool {
    head.table(table.name()).columns < table.schema().columns().count()
}

impl Job {
    pub(super) fn is_old(&self) -> bool {
        let head = &self.state.head;
        head.revision > 0
            && (head.format < FORMAT
                || tables::tables_of(head).any(|table| lacks_columns(head, table)))
    }

    pub(super) fn upgrade_if_old(&mut self) -> Result<()> {
        if self.is_old() {
            // An output that could not catch up afterwards stays one that its own release can open.
            self.tables().try_for_each(|table| self.starting_point(table).map(drop))?;
            self.upgrade()?;
        }
        if self.state.head.needs_recount {
            self.publish_if_behind(SESSIONS)?;
            self.recount()?;
        }
        Ok(())
    }

    /// The tables that a rebuild has yet to replace are still its to replace afterwards.
    fn next_of_upgrade(&self) -> Head {
        let head = &self.state.head;
        let mut next = self.state.next(&head.settings);
        if head.replaces_tables_at == Some(head.revision) {
            next.replaces_tables_at = Some(next.revision);
        }
        next
    }

    fn recount(&mut self) -> Result<()> {
        let (context, positions) = (self.context(), Positions::default());
        let mut next = self.next_of_upgrade();
        let mut pending =
            Pending::new(Partials::default(), &positions, next.settings.lateness().is_some());
        let sessions = self.writer.publisher.read(SESSIONS)?;
        let all = tables::recount(&sessions, &context, &mut pending)?;
        for stage in [Stage::Users, Stage::Periods] {
            let Context { store, resources, temp_dir, .. } = context;
            tables::merge(stage, store, &mut next, &mut pending, resources, temp_dir)?;
        }
        (next.visits, next.person_visits) =
            (all.visits.cast_signed(), all.person_visits.cast_signed());
        next.needs_recount = false;
        next.republish(USERS.name());
        self.state.commit(next)
    }

    pub(super) fn upgrade(&mut self) -> Result<()> {
        let head = &self.state.head;
        self.writer.progress.start("upgrading");
        if head.format == 1 {
            self.close_to_others()?;
        }
        let old_output = self.writer.output.keep_old_copy(table_names())?;

        let mut next = self.next_of_upgrade();
        (next.format, next.upgraded_at) = (FORMAT, Some(next.committed_at));
        for table in tables::tables_of(head).filter(|table| lacks_columns(head, *table)) {
            next.republish(table.name());
            next.table_mut(table.name()).columns = table.schema().columns().count();
        }
        if head.format == 1 {
            self.leave_format_1(&mut next)?;
        }
        self.state.commit(next)?;
        self.writer.notices.push(Notice::Upgraded(old_output));
        Ok(())
    }

    /// Format 1 left everything open. Its tables stay so only if anyone can read the logs anyway.
    fn close_to_others(&self) -> Result<()> {
        let lacks =
            |path: &Path, bit: u32| path.metadata().is_ok_and(|found| found.mode() & bit == 0);
        let is_closed =
            |log: &Path| lacks(log, 0o004) || log.ancestors().skip(1).any(|dir| lacks(dir, 0o001));
        let sources = log_source::known_sources(&self.state.store, SOURCE_SPACES)?;
        let has_closed_source = sources.values().any(|source| is_closed(source.last_path()));
        self.writer.output.close(table_names().filter(|_| has_closed_source))
    }

    /// Stages the step from format 1 to format 2.
    fn leave_format_1(&self, next: &mut Head) -> Result<()> {
        let context = self.context();
        log_source::remove_saved_text(context.store, SOURCE_SPACES)?;
        if context.head.table(REJECTS.name()).rows > 0 {
            let sources = log_source::known_sources(context.store, SOURCE_SPACES)?;
            tables::mark_read(
                context.store,
                context.head.committed_at,
                sources.iter().map(|(id, it)| (*id, it.bytes())).collect(),
            )?;
        }
        next.first_hashed_source = log_source::next_source_id(context.store, SOURCE_SPACES)?;
        next.cover(tables::span_of_all_hits(&context)?);
        if next.settings.lateness().is_some() || next.watermark().is_some() {
            tables::take_deadlines_from(SHARED_DEADLINES, &context)?;
        }
        Ok(())
    }
}
