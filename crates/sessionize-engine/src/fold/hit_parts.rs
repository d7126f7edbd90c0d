//! Writes one thread's hits as parts of their table, while it folds them.

use std::sync::Arc;

use sessionize_core::time::Span;
use sessionize_model::Coverage;
use sessionize_model::tables::hits::{Row, Rows, SCHEMA};
use table_sink::{FinishedPart, Intake, IntakePart};

use crate::error::{Error, Result};
use crate::settings::{Resources, Rules};
use crate::state::Head;

/// A part this long is a small share of a large log's time, and its files are still few.
pub(crate) const PART_ROWS: usize = 1 << 18;
const GROUP_ROWS: usize = 1 << 16;
/// About what a row takes until it is written: as numbers, as text, and encoded.
const ROW_BYTES: usize = 384;

pub(super) struct HitParts {
    pub rows: Rows,
    intake: Arc<Intake>,
    group_rows: usize,
    open: Option<IntakePart>,
    rows_in_part: usize,
    /// That of the open part.
    coverage: Coverage,
    finished: Vec<FinishedPart>,
}

impl HitParts {
    pub(super) fn new(
        intake: Arc<Intake>,
        head: &Head,
        rules: &Rules,
        resources: &Resources,
    ) -> Self {
        Self {
            rows: Rows::new(rules.patterns.clone()),
            intake,
            // No changed rows exist during the fold, so their memory is free.
            group_rows: (resources.row_bytes / 2 / ROW_BYTES).clamp(GROUP_ROWS / 16, GROUP_ROWS),
            open: None,
            rows_in_part: 0,
            coverage: Coverage::new(&head.settings.timezone, head.sites(), None),
            finished: Vec::new(),
        }
    }

    /// Adds the rows of a batch of hits, which have this span.
    #[inline]
    pub(super) fn extend(&mut self, rows: &[Row<'_>], span: Span) -> Result<()> {
        self.rows.extend(rows);
        self.coverage.span = Some(self.coverage.span.unwrap_or(span).cover(span));
        let (rows, bytes) = self.rows.size();
        if rows < self.group_rows && bytes < self.group_rows * ROW_BYTES / 4 {
            return Ok(());
        }
        // Long rows end a part as early as many short ones would.
        self.rows_in_part += self.group_rows;
        self.write_row_group()?;
        if self.rows_in_part >= PART_ROWS { self.finish_part() } else { Ok(()) }
    }

    #[inline(never)]
    fn write_row_group(&mut self) -> Result<()> {
        let batch =
            SCHEMA.batch(self.rows.finish()).map_err(|error| Error::Bug(error.to_string()))?;
        match &mut self.open {
            Some(part) => part.write(batch)?,
            None => self.open = Some(self.intake.start(batch)?),
        }
        Ok(())
    }

    fn finish_part(&mut self) -> Result<()> {
        if let Some(part) = self.open.take() {
            self.finished.push(part.finish(&self.coverage.to_properties())?);
        }
        (self.rows_in_part, self.coverage.span) = (0, None);
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Vec<FinishedPart>> {
        if self.rows.size().0 > 0 {
            self.write_row_group()?;
        }
        self.finish_part().map(|()| self.finished)
    }
}
