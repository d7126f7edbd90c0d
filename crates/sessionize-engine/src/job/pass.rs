//! One pass from sources to published tables: read and fold, merge, commit, deliver.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use access_log::Reason;
use log_source::{Positions, ReadSummary, Sources};
use sessionize_core::parallel;
use table_sink::Snapshot;
use tracing::trace;

use super::commit::Totals;
use super::notice::Notice;
use super::open::{Job, Writer};
use super::read::Read;
use crate::deliver::{Durability, Mode, window};
use crate::error::Result;
use crate::fold::{FoldSummary, Hint, LineCounts, Partials};
use crate::repeats;
use crate::state::{Head, Scrub};
use crate::tables::{self, ChangedRows, Pending, Stage, TABLES, table_names};

/// Fewer new lines say too little about a source.
const FEWEST_TELLING_LINES: u64 = 100;

/// What a pass did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Pass {
    /// What became of the new lines.
    pub counts: LineCounts,
    /// What became of the sources. One that failed contributed nothing, and the others did.
    pub sources: ReadSummary,
    /// Settings that would make the tables better.
    pub hints: Vec<Hint>,
    /// What the tables hold now. There are none if there was no log to make them from.
    pub totals: Option<Totals>,
    /// The site's own hosts as the log shows them, if this pass changed them.
    pub found_sites: Option<Vec<String>>,
    /// Whether this pass changed the totals' [`doubt`](Totals::doubt).
    pub has_new_doubt: bool,
    /// How long it took to merge, commit and publish, if any table changed.
    pub commit_time: Option<Duration>,
}

impl Job {
    /// Counts what is new in the sources, commits, and publishes. After an error, drop the job or
    /// [suspend](Self::suspend) it.
    pub fn pass(&mut self, sources: &Sources) -> Result<Pass> {
        let mut pass = self.commit_some(sources, ReadSummary::default())?;
        // More files than the memory has room for take several commits.
        while pass.sources.has_more && pass.totals.is_some() {
            let mut later = self.commit_some(sources, pass.sources)?;
            later.counts.merge(&pass.counts);
            later.commit_time = later.commit_time.or(pass.commit_time);
            later.found_sites = later.found_sites.or(pass.found_sites);
            later.has_new_doubt |= pass.has_new_doubt;
            pass = Pass { hints: pass.hints, ..later };
        }
        Ok(pass)
    }

    /// What the `earlier` commits of this pass left waiting holds the watermark in this one too.
    fn commit_some(&mut self, given: &Sources, earlier: ReadSummary) -> Result<Pass> {
        self.state.check_in_place()?;
        self.check_deletions()?;
        self.load_secret()?;
        self.move_cutoff();
        self.rules.places.refresh(&self.settings.geoip)?;
        let Read { partials, folded, positions, mut sources } = self.read(given)?;
        sources.follow(earlier);
        self.note_late_lines(&folded.counts);
        self.note_mostly_rejected(&folded, &positions);
        let hints = folded.sample.hints(&folded.counts, &self.settings);
        let counts = folded.counts.clone();
        let mut pass = Pass {
            counts,
            sources,
            hints,
            totals: None,
            found_sites: None,
            has_new_doubt: false,
            commit_time: None,
        };

        let head = &self.state.head;
        let is_first = head.revision == 0;
        let would_lose = head.replaces_tables_at.is_some() && self.forced_at.is_none();
        let has_no_log = pass.sources.logs == 0 && !pass.sources.has_more;
        if is_first && !pass.sources.failures.is_empty() && (has_no_log || would_lose) {
            return Ok(pass);
        }
        positions.save(&self.state.store)?;
        if is_first || self.settings != head.settings || pass.counts.changes_tables() {
            self.writer.progress.start("writing");
            let started = Instant::now();
            let (sites, doubt) = (head.sites(), head.doubt());
            let has_read_all = !pass.sources.has_waiting && !pass.sources.has_more;
            self.write(self.next_head(), partials, &positions, &folded, has_read_all)?;
            pass.commit_time = Some(started.elapsed());
            let head = &self.state.head;
            pass.found_sites = Some(head.sites())
                .filter(|now| *now != sites && head.settings.sites.is_empty())
                .map(|found| found.hosts().to_vec());
            pass.has_new_doubt = head.doubt() != doubt;
            trace!(seconds = started.elapsed().as_secs_f64(), "merged, committed and published");
        } else {
            repeats::save(&self.state.store, &partials.hashes, head.watermark())?;
            self.state.commit_positions()?;
        }
        given.confirm(&positions);
        pass.totals = Some(Totals::of(&self.state.head));
        Ok(pass)
    }

    fn note_mostly_rejected(&mut self, folded: &FoldSummary, positions: &Positions) {
        for (&source_id, &rejected) in &folded.unreadable_in {
            let Some((path, lines)) = positions.new_lines(source_id) else { continue };
            if lines >= FEWEST_TELLING_LINES && rejected > lines / 2 {
                self.writer.notices.push(Notice::MostlyRejected {
                    path: path.to_owned(),
                    lines,
                    rejected,
                });
            }
        }
    }

    fn note_late_lines(&mut self, counts: &LineCounts) {
        let (head, notices) = (&self.state.head, &mut self.writer.notices);
        let Some(watermark) = head.watermark_to_show() else { return };
        // Whoever lengthens or clears the lateness is likely about to send older lines.
        let is_longer = |before| self.settings.lateness().is_none_or(|now| now > before);
        if head.settings.lateness().is_some_and(is_longer) {
            notices.push(Notice::RowsStayFinal(watermark));
        }
        let too_late = counts.rejected.get(&Reason::TooLate);
        notices.extend(too_late.map(|&lines| Notice::TooLate { lines, watermark }));
    }

    /// The head of the next revision, in which a table that is turned on or off starts from nothing.
    fn next_head(&self) -> Head {
        let (head, mut next) = (&self.state.head, self.state.next(&self.settings));
        for table in TABLES {
            if table.is_on(head) != table.is_on(&next) {
                next.replace(table.name());
                next.table_mut(table.name()).whole_since = head.span().map(|_| next.committed_at);
            }
        }
        next
    }

    /// Makes the `next` revision.
    pub(super) fn write(
        &mut self,
        mut next: Head,
        partials: Partials,
        positions: &Positions,
        folded: &FoldSummary,
        has_read_all: bool,
    ) -> Result<()> {
        let (store, head) = (&self.state.store, &self.state.head);
        let (resources, temp_dir) = (&self.writer.resources, self.writer.output.temp_dir());
        next.lines.have_names |= folded.has_names;
        next.lines.have_local_times |= self.rules.config.has_read_local_time();
        next.lines.names_were_dropped |= self.rules.config.has_dropped_user_id();
        next.evidence.merge(&folded.evidence);
        let mut republishes = false;
        for table in TABLES {
            let has_rows =
                head.revision > 0 && next.table(table.name()).replaced_at < next.revision;
            if has_rows && table.is_changed_by(head, &next) {
                next.republish(table.name());
            }
            republishes |=
                next.table(table.name()).republished_at == next.revision && head.revision > 0;
        }
        next.cover(folded.span);
        next.note_accepted(&folded.newest, has_read_all);

        let starts_sealing =
            head.settings.lateness().is_none() && next.settings.lateness().is_some();
        let mut pending = Pending::new(partials, positions, starts_sealing);
        let (hashes, watermark) = (std::mem::take(&mut pending.partials.hashes), next.watermark());
        let changed = thread::scope(|scope| {
            // The hashes go first, so that the rows can take their memory.
            let saved = scope.spawn(move || repeats::save(store, &hashes, watermark));
            let changed =
                tables::merge(Stage::Users, store, &mut next, &mut pending, resources, temp_dir);
            parallel::join(saved).and(changed)
        })?;
        let is_rebuild = head.revision == 0 && head.replaces_tables_at.is_some();
        if is_rebuild && next.scrub != Some(Scrub::Everything) {
            let old_output = self.writer.output.keep_old_copy(table_names())?;
            self.writer.notices.push(Notice::Rebuilt(old_output));
        }

        let publisher = Arc::clone(&self.writer.publisher);
        let _no_mirror_looks = publisher.exclusively();
        if !republishes {
            let mode = if is_rebuild { Mode::Replace } else { Mode::Apply };
            self.commit_and_publish(next, changed, pending, mode)?;
            return self.clear_away().and_then(|()| self.scrub());
        }
        // Only the state can supply the rows that no new line has touched.
        drop(changed);
        tables::merge(Stage::Periods, store, &mut next, &mut pending, resources, temp_dir)?;
        self.state.commit(next)?;
        self.catch_up().and_then(|()| self.scrub())
    }

    /// The sink encodes the rows while the state is written, and shows them once that is durable.
    fn commit_and_publish(
        &mut self,
        mut next: Head,
        changed: Vec<ChangedRows>,
        mut pending: Pending<'_>,
        mode: Mode,
    ) -> Result<()> {
        let Self { state, writer: Writer { publisher, resources, output, .. }, .. } = self;
        let (durability, from, to) =
            (Arc::new(Durability::default()), state.head.snapshot(), next.clone());
        let publish = |changed: Vec<ChangedRows>| {
            let window = |changed: ChangedRows| {
                let is_replaced = to.table(changed.table.name()).replaced_at == to.revision;
                let (from, mode) =
                    if is_replaced { (Snapshot::ORIGIN, Mode::Replace) } else { (from, mode) };
                Ok((window(changed, from, &to, &durability)?.with_exact_deletes(), mode))
            };
            publisher.publish(changed.into_iter().map(window).collect::<Result<_>>()?)
        };
        let commit = || {
            let (store, temp_dir) = (&state.store, output.temp_dir());
            let changed =
                tables::merge(Stage::Periods, store, &mut next, &mut pending, resources, temp_dir)?;
            state.commit(next).map(|()| changed)
        };
        thread::scope(|scope| {
            let rest = scope.spawn(|| publish(durability.depend_on(commit)?));
            let published = publish(changed);
            parallel::join(rest).and(published)
        })
    }
}
