//! One pass from sources to published tables.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use access_log::Reason;
use anyhow::Result;
use indicatif::ProgressBar;

use super::Job;
use crate::config::settings::Settings;
use crate::pipeline::deliver::{Durability, Mode, window};
use crate::pipeline::fold::{LineFolder, Partials, Tally};
use crate::pipeline::merge::{self, ChangedRows, Periods};
use crate::pipeline::source::{Intake, Names, Positions, Report};
use crate::state::{Head, Totals};
use crate::system::console;
use crate::system::parallel;

/// What a pass did.
pub(crate) struct Pass {
    pub tally: Tally,
    pub report: Report,
    pub hints: Vec<String>,
    /// Nothing if there are no tables, because there was no log to make them from.
    pub totals: Option<Totals>,
    /// Where the output from before a rebuild is kept.
    pub old_output: Option<PathBuf>,
    /// How long it took to merge, commit and publish, if any table changed.
    pub commit_time: Option<Duration>,
}

impl Job {
    /// Counts what is new in the sources, commits, and publishes.
    pub(crate) fn pass(&mut self, names: &Names, progress: &ProgressBar) -> Result<Pass> {
        let (output, resources, scratch) = (&self.output, &self.resources, self.output.own_dir());
        let (store, head) = (&self.state.store, &self.state.head);
        progress.set_message("reading");
        let rules = &self.rules;
        let intake = Intake { store, names, output, rules, resources, progress };
        let (folders, positions, mut report) =
            intake.read(|| LineFolder::new(head, rules, resources, &scratch))?;
        let partials = LineFolder::gather(folders)?;
        let tally = partials.tally.clone();
        report.warnings.extend(loosening_warning(&self.settings, head));
        report.warnings.extend(too_late_warning(&tally, head));
        let hints = partials.sample.hints(&tally, &self.settings);
        let mut pass =
            Pass { hints, tally, report, totals: None, old_output: None, commit_time: None };

        let is_first = head.revision == 0;
        if is_first
            && !pass.report.failures.is_empty()
            && (pass.report.logs == 0 || head.replaces_tables && !self.is_forced)
        {
            return Ok(pass);
        }
        positions.save(store)?;
        if is_first || self.settings != head.settings || pass.tally.changes_tables() {
            progress.set_message("writing");
            let started = Instant::now();
            let written = self.write(partials, &positions, &mut pass);
            written.map_err(|error| self.with_way_out_of_damage(error))?;
            pass.commit_time = Some(started.elapsed());
        } else {
            self.state.commit_positions()?;
        }
        pass.totals = Some(self.state.head.totals);
        Ok(pass)
    }

    /// Makes the next revision.
    fn write(&mut self, partials: Partials, positions: &Positions, pass: &mut Pass) -> Result<()> {
        let (resources, scratch) = (&self.resources, &self.output.own_dir());
        let (store, head) = (&self.state.store, &self.state.head);
        let mut next = self.state.next(&self.settings);
        next.note_accepted(&partials.newest, !pass.report.has_waiting);
        let (changed, mut periods) =
            merge::merge_users(store, &mut next, partials, positions, resources, scratch)?;
        if head.settings.lateness().is_none() && next.settings.lateness().is_some() {
            periods.add_stored_deadlines(store, &next, resources, scratch)?;
        }
        let is_rebuild = head.revision == 0 && head.replaces_tables;
        if is_rebuild {
            pass.old_output = Some(self.output.keep_old_copy()?);
        }

        let publisher = Arc::clone(&self.publisher);
        let _no_mirror_looks = publisher.exclusively();
        if next.settings.sites == head.settings.sites {
            let mode = if is_rebuild { Mode::Replace } else { Mode::Apply };
            return self.commit_and_publish(next, changed, periods, mode);
        }
        // Every unsealed session is published again, which only the state can supply.
        drop(changed);
        merge::merge_periods(store, &mut next, periods, resources, scratch)?;
        self.state.commit(next)?;
        self.catch_up()
    }

    /// The sink encodes the rows while the state is written, and shows them once that is durable.
    fn commit_and_publish(
        &mut self,
        mut next: Head,
        changed: Vec<ChangedRows>,
        periods: Periods,
        mode: Mode,
    ) -> Result<()> {
        let Self { state, publisher, resources, output, .. } = self;
        let (durability, from, to) =
            (Arc::new(Durability::default()), state.head.snapshot(), next.clone());
        let publish = |changed: Vec<ChangedRows>| {
            let window =
                |changed| Ok(window(changed, from, &to, &durability)?.with_exact_deletes());
            publisher.publish(changed.into_iter().map(window).collect::<Result<_>>()?, mode)
        };
        let commit = || {
            let changed = merge::merge_periods(
                &state.store,
                &mut next,
                periods,
                resources,
                &output.own_dir(),
            )?;
            state.commit(next).map(|()| changed)
        };
        thread::scope(|scope| {
            let rest = scope.spawn(|| publish(durability.depend_on(commit)?));
            let published = publish(changed);
            parallel::join(rest).and(published)
        })
    }
}

/// Whoever lengthens or clears `--lateness` is likely about to send older lines.
fn loosening_warning(settings: &Settings, head: &Head) -> Option<String> {
    let (before, watermark) = (head.settings.lateness()?, head.watermark_to_show()?);
    settings.lateness().is_none_or(|now| now > before).then(|| {
        format!(
            "rows from before {watermark} are final, so lines that old stay too late under the new \
             --lateness; to count them, add --rebuild and give all the logs"
        )
    })
}

fn too_late_warning(tally: &Tally, head: &Head) -> Option<String> {
    let lines = console::counted(*tally.rejected.get(&Reason::TooLate)?, "line");
    let watermark = head.watermark_to_show()?;
    Some(format!(
        "{lines} from before the watermark, {watermark}, went to rejects as too late; only \
         --rebuild counts them, as no --lateness moves the watermark back"
    ))
}
