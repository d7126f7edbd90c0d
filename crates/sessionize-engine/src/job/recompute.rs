//! Makes all tables again from `hits`, under other settings. It is a first pass with the stored hits
//! as its source, into a new state that takes the old one's place and goes on with its history.

use std::sync::Arc;

use log_source::Positions;
use sessionize_core::parallel;
use sessionize_core::state::{self, StateStore, StateWriter};
use table_sink::Rows;

use super::commit::Totals;
use super::notice::Notice;
use super::open::{Job, Writer};
use crate::error::{Error, Result};
use crate::fold::{FoldSummary, LineFolder, Partials, Restatement};
use crate::repeats;
use crate::settings::{Overrides, Rules, Settings};
use crate::state::{self as saved, Head, State};
use crate::tables::{HITS, REJECTS, REJECTS_SPACE, TABLES, table_names};

impl Job {
    /// Makes every table what a run with these settings would have made of the same lines, and returns
    /// what they now hold. It needs no logs. After a crash the output is the old one or the new.
    pub fn recompute(mut self, overrides: &Overrides) -> Result<(Self, Totals)> {
        let old = self.state.head.clone();
        let settings = old.settings.overridden_by(overrides);
        check(&old, &settings)?;
        self.rules = Rules::new(&settings)?;
        self.rules.places.refresh(&settings.geoip)?;
        let restatement = Restatement::new(&old.settings, &settings, &self.rules.places);

        let mut fresh = State::create(&self.writer.output, settings.clone())?;
        let hashes = (!restatement.changes_users()).then_some(repeats::SPACE);
        for space in saved::HISTORY_SPACES.into_iter().chain([REJECTS_SPACE]).chain(hashes) {
            let mut writer = fresh.store.writer(space);
            state::scan_bytes(&self.state.store, space, |key, value| writer.put(key, value))?;
            writer.finish()?;
        }
        fresh.commit_positions()?;
        fresh.head = old.emptied(&settings, REJECTS.name());
        (self.state, self.settings) = (fresh, settings);

        let (partials, mut folded) = self.fold_stored_hits(&restatement)?;
        let old_output = self.writer.output.keep_old_copy(table_names())?;
        self.writer.notices.push(Notice::Rebuilt(old_output));
        let mut next = self.state.next(&self.settings);
        for table in TABLES.into_iter().filter(|table| table.name() != REJECTS.name()) {
            next.replace(table.name());
        }
        next.lines.names_were_dropped |= old.lines.have_names && restatement.changes_users();
        // The watermark has seen these hits.
        folded.newest = Default::default();
        self.writer.progress.start("writing");
        self.write(next, partials, &Positions::default(), &folded, false)?;
        let totals = Totals::of(&self.state.head);
        Ok((self, totals))
    }

    fn fold_stored_hits(&self, restatement: &Restatement) -> Result<(Partials, FoldSummary)> {
        let Writer { output, resources, publisher, progress, .. } = &self.writer;
        let (head, temp_dir, stored) = (&self.state.head, output.temp_dir(), publisher.read(HITS)?);
        progress.start("reading hits");
        progress.restart();
        progress.add_total((0..stored.shards()).map(|shard| stored.file_bytes(shard)).sum());
        let intake = self.intake()?;
        let new_folder = |_| {
            let folder = LineFolder::new(head, &self.rules, intake.clone(), resources, temp_dir);
            match restatement.changes_users() {
                true => folder.keeping_hashes(&Arc::default(), resources, temp_dir),
                false => folder,
            }
        };
        let mut folders = Vec::from_iter((0..resources.threads).map(new_folder));
        parallel::map(&mut folders, (0..stored.shards()).collect(), |folder, shard| {
            stored.upserts(shard).try_for_each(|rows| folder.take_stored(&rows?, restatement))?;
            progress.advance(stored.file_bytes(shard));
            Ok::<_, Error>(())
        })?;
        let (mut partials, folded) = LineFolder::gather(folders)?;
        partials.seal_hits(intake.as_deref())?;
        Ok((partials, folded))
    }
}

/// Refuses what the stored hits cannot give.
fn check(head: &Head, settings: &Settings) -> Result<()> {
    if !HITS.is_on(head) || !head.keeps_hits(settings) {
        return Err(Error::NoHits);
    }
    if let Some(since) = head.table(HITS.name()).whole_since {
        return Err(Error::HitsIncomplete {
            since: jiff::Timestamp::from_second(since).unwrap_or_default(),
        });
    }
    settings.check_can_recompute(&head.settings)?;
    let needs_lines = |name, why| Err(Error::NeedsLines { name, why });
    if settings.timezone != head.settings.timezone && head.lines.have_local_times {
        return needs_lines("timezone", "some lines had times without a zone");
    }
    let was_by_client = ["ip", "ip+agent"].contains(&&*head.settings.user_key);
    match &*settings.user_key {
        key if key == head.settings.user_key => Ok(()),
        "ip" | "ip+agent" => Ok(()),
        "auto" if was_by_client && !head.lines.names_were_dropped => Ok(()),
        _ => needs_lines("user-key", "the hits do not keep that field"),
    }
}
