//! Makes all tables again from `hits`, under other settings. It is a first pass with the stored hits
//! as its source, into a new state that takes the old one's place and goes on with its history.

use std::sync::Arc;

use log_source::Positions;
use sessionize_core::parallel;
use sessionize_core::time::Timestamp;
use table_sink::Rows;

use super::commit::Totals;
use super::notice::Notice;
use super::open::{Job, Writer};
use crate::error::{Error, Result};
use crate::fold::{Continued, FoldSummary, LineFolder, Partials, Restatement};
use crate::repeats;
use crate::settings::{Overrides, Rules, Settings};
use crate::state::{self as saved, Head, Privacy, Scrub, State};
use crate::tables::{self, Context, HITS, REJECTS, TABLES, TRAFFIC, USERS, table_names};

impl Job {
    /// Makes every table what a run with these settings would have made of the same lines, and returns
    /// what they now hold. It needs no logs. After a crash the output is the old one or the new.
    pub fn recompute(mut self, overrides: &Overrides) -> Result<(Self, Totals)> {
        let old = self.state.head.clone();
        let settings = old.settings.overridden_by(overrides);
        check(&old, &settings)?;
        self.check_deletions_under(&settings)?;
        (self.rules, self.settings) = (Rules::new(&settings)?, settings.clone());
        self.rules.places.refresh(&settings.geoip)?;
        self.load_secret()?;
        let restatement = Restatement::new(&old.settings, &settings, &self.rules.places);
        let (mut next, continued) = self.start_afresh(&restatement)?;

        let (mut partials, mut folded) = self.fold_stored_hits(&restatement)?;
        partials.continued = continued;
        if !restatement.starts_anonymizing {
            let old_output = self.writer.output.keep_old_copy(table_names())?;
            self.writer.notices.push(Notice::Rebuilt(old_output));
        }
        next.lines.names_were_dropped |=
            old.lines.have_names && settings.user_key != old.settings.user_key;
        // The watermark has seen these hits.
        folded.newest = Default::default();
        self.writer.progress.start("writing");
        self.write(next, partials, &Positions::default(), &folded, false)?;
        let totals = Totals::of(&self.state.head);
        Ok((self, totals))
    }

    /// Takes a new state with all that no hit can give again, and returns the head of its first revision.
    fn start_afresh(&mut self, restatement: &Restatement) -> Result<(Head, Continued)> {
        let (old, Writer { output, publisher, resources, .. }) = (&self.state, &self.writer);
        let mut fresh = State::create(output, self.settings.clone(), Privacy::default())?;
        let hashes = (!restatement.changes_users()).then_some(repeats::SPACE);
        saved::HISTORY_SPACES
            .into_iter()
            .chain(hashes)
            .try_for_each(|space| old.store.copy_space(space, &fresh.store))?;
        fresh.head = old.head.emptied(&self.settings, REJECTS.name());
        let mut next = fresh.next(&self.settings);
        TABLES
            .into_iter()
            .filter(|table| table.name() != REJECTS.name())
            .for_each(|table| next.replace(table.name()));

        let context =
            Context { store: &fresh.store, head: &next, resources, temp_dir: output.temp_dir() };
        let rejects =
            restatement.starts_anonymizing.then(|| publisher.read(REJECTS)).transpose()?;
        tables::carry_rejects(&old.store, rejects.as_ref(), &context)?;
        let mut continued = Continued::default();
        if let Some(floor) = expired_before(&old.head) {
            let new_id = |id: &[u8], out: &mut Vec<u8>| match self
                .rules
                .secret
                .as_ref()
                .filter(|_| restatement.starts_anonymizing)
            {
                Some(secret) => {
                    let at = id
                        .iter()
                        .rposition(|byte| *byte == b'@')
                        .filter(|_| self.settings.split_hosts);
                    secret.write_id(id, at.map_or(0, |at| id.len() - at), out);
                }
                None => out.extend_from_slice(id),
            };
            (next.table_mut(USERS.name()).rows, continued) = tables::carry_totals(
                &|table| publisher.read(table),
                floor,
                &old.head.moved_starts,
                new_id,
                &context,
            )?;
            next.moved_starts = continued.values().map(|start| start.micros()).collect();
            let (revision, traffic) = (next.revision, next.table_mut(TRAFFIC.name()));
            *traffic = old.head.table(TRAFFIC.name());
            (traffic.freed_through, traffic.purged_at) = (old.head.revision, revision);
            traffic.cleared_from = Some((revision, floor.micros()));
            next.republish_all(TRAFFIC.name());
            next.cover(old.head.span());
            next.scrub = Some(Scrub::Tables);
        }
        if restatement.starts_anonymizing {
            next.replace(REJECTS.name());
            next.republish_all(REJECTS.name());
            next.scrub = Some(Scrub::Everything);
        }
        fresh.commit_positions()?;
        self.state = fresh;
        Ok((next, continued))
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

/// The time before which hits were deleted, if any were.
fn expired_before(head: &Head) -> Option<Timestamp> {
    head.privacy.floor().filter(|floor| head.span().is_some_and(|hits| hits.start() < *floor))
}

/// Refuses what the stored hits cannot give.
fn check(head: &Head, settings: &Settings) -> Result<()> {
    if !HITS.is_on(head) {
        return Err(Error::NoHits);
    } else if !head.keeps_hits(settings) {
        let problem = "recompute works from that table; run --no-hits --force deletes it".into();
        return Err(Error::BadSetting { name: "no-hits".into(), problem });
    }
    if let Some(since) = head.table(HITS.name()).whole_since {
        return Err(Error::HitsIncomplete {
            since: jiff::Timestamp::from_second(since).unwrap_or_default(),
        });
    }
    settings.check_can_recompute(&head.settings)?;
    let needs_lines = |name, why| Err(Error::NeedsLines { name, why });
    let before = &head.settings;
    let changed = [
        ("user-key", settings.user_key != before.user_key),
        ("split-hosts", settings.split_hosts != before.split_hosts),
        ("window", settings.window_minutes != before.window_minutes),
    ];
    if let Some((name, _)) = changed.into_iter().find(|it| it.1 && expired_before(head).is_some()) {
        return needs_lines(name, "the totals of expired hits were counted by the old one");
    } else if before.anonymize && (changed[0].1 || !settings.anonymize) {
        return needs_lines(
            if changed[0].1 { "user-key" } else { "anonymize" },
            "the hits are anonymised",
        );
    }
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
