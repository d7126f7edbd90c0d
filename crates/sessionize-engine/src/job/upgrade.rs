//! Takes an output of an earlier release to today's format and columns, with no logs at hand.
//!
//! The upgrade is one commit, so a crash leaves either the old state or the new one. The tables then
//! lag by that commit, and catching up rewrites them with their new columns.

use sessionize_core::state::Space;

use super::notice::Notice;
use super::open::Job;
use crate::error::Result;
use crate::state::{FORMAT, Head};
use crate::tables::{self, TABLES, Table, table_names};

/// Format 1 kept the deadlines of users and of days in one index.
const SHARED_DEADLINES: Space = Space(9);

impl Job {
    pub(super) fn upgrade_if_old(&mut self) -> Result<()> {
        let head = &self.state.head;
        let lacks_columns = |table: &&dyn Table| {
            head.table(table.name()).columns < table.schema().columns().count()
        };
        if head.revision == 0 || head.format == FORMAT && !TABLES.iter().any(lacks_columns) {
            return Ok(());
        }
        // An output that could not catch up afterwards stays one that its own release can open.
        for table in TABLES {
            self.starting_point(table).map_err(|error| self.with_way_out_of_damage(error))?;
        }
        self.writer.progress.start("upgrading");
        let old_output = self.writer.output.keep_old_copy(table_names())?;

        let mut next = self.state.next(&head.settings);
        (next.format, next.upgraded_at) = (FORMAT, Some(next.committed_at));
        for table in TABLES.into_iter().filter(lacks_columns) {
            next.republish(table.name());
            next.table_mut(table.name()).columns = table.schema().columns().count();
        }
        if head.replaces_tables_at == Some(head.revision) {
            next.replaces_tables_at = Some(next.revision);
        }
        if head.format == 1 {
            self.leave_format_1(&mut next)?;
        }
        self.state.commit(next)?;
        self.writer.notices.push(Notice::Upgraded(old_output));
        Ok(())
    }

    /// Stages the step from format 1 to format 2.
    fn leave_format_1(&self, next: &mut Head) -> Result<()> {
        let context = self.context();
        next.cover(tables::span_of_all_hits(&context)?);
        if next.settings.lateness().is_some() || next.watermark().is_some() {
            tables::take_deadlines_from(SHARED_DEADLINES, &context)?;
        }
        Ok(())
    }
}
