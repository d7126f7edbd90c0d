//! The record of the last commit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sessionize_core::time::{Span, Timestamp};
use sessionize_model::tables::hits;
use sessionize_model::{Coverage, Doubt, Evidence, Sites};
use table_sink::Snapshot;
use window_engine::Freed;

use super::privacy::Privacy;
use super::watermark::Newest;
use crate::settings::Settings;

/// The format that this release writes.
pub(crate) const FORMAT: u32 = 2;

/// What holds for the whole output as of its last commit. It is JSON, so that it can gain fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    pub format: u32,
    pub settings: Settings,
    /// Counts the commits that changed a table. Records carry the one that last changed them.
    pub revision: u64,
    /// Drawn at random each time the state is opened for writing; see [`commit_id`].
    pub(super) epoch: u128,
    /// In seconds since the epoch.
    pub committed_at: i64,
    /// When the output was last upgraded, in seconds since the epoch.
    pub upgraded_at: Option<i64>,
    pub(super) tables: BTreeMap<String, TableHead>,
    /// How many of the sessions are visits.
    pub visits: i64,
    /// How many of those are people's.
    pub person_visits: i64,
    /// Whether the visits are still those of an earlier release, here and in the records.
    pub needs_recount: bool,
    pub evidence: Evidence,
    pub lines: LineTraits,
    /// The times of the first hit and the last, in microseconds.
    pub(super) span: Option<(i64, i64)>,
    /// The sources before this one were begun before hits were hashed.
    pub first_hashed_source: u64,
    pub(super) newest: Newest,
    pub(super) watermark: Option<i64>,
    /// How much has been freed since the file was last written anew.
    pub(super) freed_bytes: u64,
    /// The revision whose tables take the place of those of an earlier state, after a rebuild.
    pub replaces_tables_at: Option<u64>,
    pub privacy: Privacy,
    /// The starts that a recompute gave to sessions whose first hits had expired. `traffic` counts
    /// each where it really began.
    #[serde(default)]
    pub moved_starts: Vec<i64>,
    /// The files that must still go once the tables are published.
    pub scrub: Option<Scrub>,
}

/// Which files may hold rows that were deleted for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Scrub {
    /// Earlier versions of the tables.
    Tables,
    /// Old copies of the output and its report too.
    Everything,
}

/// What some line has had, and a recompute must know.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct LineTraits {
    /// A time without a zone.
    pub have_local_times: bool,
    /// A user of its own, which `hits` has.
    pub have_names: bool,
    /// A user of its own, which the user key passed over.
    pub names_were_dropped: bool,
}

/// What holds for one table.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TableHead {
    pub rows: i64,
    /// How many columns the table has in this output.
    pub columns: usize,
    /// The last revision of which some rows are no longer in the state.
    pub freed_through: u64,
    /// The last revision that changed every unsealed row, through a setting or a new column.
    pub republished_at: u64,
    /// The watermark before that revision. The rows that it had sealed were left as they were.
    pub(super) sealed_before_republishing: Option<i64>,
    /// The last revision that made the table anew. What a destination held before is of no use.
    pub replaced_at: u64,
    /// The last revision that took rows out by a rule that no mirror can apply. One that holds an earlier
    /// revision is filled again.
    pub purged_at: u64,
    /// The last revision that made the rows anew from some time on, and that time.
    pub cleared_from: Option<(u64, i64)>,
    /// For a table without state: the name of the parts that revision `freed_through` added, and the
    /// revision that added parts before it.
    pub incoming: Option<(u64, u64)>,
    /// When it was turned on or lost rows, in seconds since the epoch, if it lacks earlier lines.
    pub whole_since: Option<i64>,
}

impl TableHead {
    /// The revision before which what a mirror holds is of no use.
    pub(crate) fn refilled_at(&self) -> u64 {
        self.replaced_at.max(self.purged_at)
    }

    /// Whether some row that changed after `revision` is now only in the table's files.
    pub(crate) fn has_freed_since(&self, revision: u64) -> bool {
        self.freed_through > revision
    }

    pub(crate) fn sealed_before_republishing(&self) -> Option<Timestamp> {
        self.sealed_before_republishing.map(Timestamp::from_micros)
    }
}

impl Head {
    /// The head of an output without a commit.
    pub(crate) fn new(settings: Settings) -> Self {
        Self { format: FORMAT, settings, ..Self::default() }
    }

    /// Starts the next revision.
    pub(super) fn next(&self, settings: &Settings, epoch: u128) -> Self {
        Self {
            settings: settings.clone(),
            revision: self.revision + 1,
            epoch,
            committed_at: jiff::Timestamp::now().as_second(),
            ..self.clone()
        }
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        if self.revision == 0 {
            return Snapshot::ORIGIN;
        }
        Snapshot { number: self.revision, id: commit_id(self.epoch, self.revision) }
    }

    pub(crate) fn table(&self, name: &str) -> TableHead {
        self.tables.get(name).copied().unwrap_or_default()
    }

    pub(crate) fn table_mut(&mut self, name: &str) -> &mut TableHead {
        self.tables.entry(name.to_owned()).or_default()
    }

    /// Makes this revision change every unsealed row of a table. Call it before the watermark moves.
    pub(crate) fn republish(&mut self, name: &str) {
        let (revision, watermark) = (self.revision, self.watermark);
        let table = self.table_mut(name);
        (table.republished_at, table.sealed_before_republishing) = (revision, watermark);
    }

    /// Like [`republish`](Self::republish), for the sealed rows that the state still has too.
    pub(crate) fn republish_all(&mut self, name: &str) {
        self.republish(name);
        self.table_mut(name).sealed_before_republishing = None;
    }

    /// The hosts whose referers are internal: those given, or else those found.
    pub(crate) fn sites(&self) -> Sites {
        match self.settings.sites.is_empty() {
            true => self.evidence.sites(),
            false => Sites::new(&self.settings.sites),
        }
    }

    /// Why the tables cannot tell how many people came, unless they can.
    pub(crate) fn doubt(&self) -> Option<Doubt> {
        let has_nobody = self.visits > 0 && self.person_visits == 0;
        self.evidence.doubt().or(has_nobody.then_some(Doubt::NoAssets))
    }

    /// What the files record.
    pub(crate) fn coverage(&self) -> Coverage {
        let mut coverage = Coverage::new(&self.settings.timezone, self.sites(), self.span());
        coverage.doubt = self.evidence.doubt();
        let time = |seconds: i64| Timestamp::from_micros(seconds.saturating_mul(1_000_000));
        coverage.hits_since = self.table(hits::SCHEMA.name).whole_since.map(time);
        coverage.kept_from = self.privacy.floor();
        coverage.upgraded_at = self.upgraded_at.map(time);
        coverage
    }

    /// Makes this revision write a table from nothing.
    pub(crate) fn replace(&mut self, name: &str) {
        *self.table_mut(name) = TableHead { replaced_at: self.revision, ..TableHead::default() };
    }

    /// Makes this revision add the parts by this name to a table.
    pub(crate) fn add_parts(&mut self, name: &str, parts: u64) {
        let revision = self.revision;
        let table = self.table_mut(name);
        table.incoming = Some((parts, std::mem::replace(&mut table.freed_through, revision)));
    }

    /// This head with nothing counted but the table `kept`, for a state that starts again.
    pub(crate) fn emptied(&self, settings: &Settings, kept: &str) -> Self {
        Self {
            settings: settings.clone(),
            tables: [(kept.to_owned(), self.table(kept))].into(),
            visits: 0,
            person_visits: 0,
            evidence: Evidence::default(),
            span: None,
            freed_bytes: 0,
            ..self.clone()
        }
    }

    /// Whether there is a `hits` table under `settings`. An upgraded output has none unless asked to.
    pub(crate) fn keeps_hits(&self, settings: &Settings) -> bool {
        settings.hits.unwrap_or(self.format == FORMAT && self.upgraded_at.is_none())
    }

    /// From the first hit to the last.
    pub(crate) fn span(&self) -> Option<Span> {
        let (first, last) = self.span?;
        Some(Span::new(Timestamp::from_micros(first), Timestamp::from_micros(last)))
    }

    /// Widens the span to cover hits at these times.
    pub(crate) fn cover(&mut self, hits: Option<Span>) {
        let all = self.span().into_iter().chain(hits).reduce(Span::cover);
        self.span = all.map(|all| (all.start().micros(), all.end().micros()));
    }

    /// Lines before it are too late.
    pub(crate) fn watermark(&self) -> Option<Timestamp> {
        self.watermark.map(Timestamp::from_micros)
    }

    pub(crate) fn watermark_to_show(&self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_microsecond(self.watermark?).ok()
    }

    /// The watermark stays if some source has lines left that could have been read.
    pub(crate) fn note_accepted(&mut self, newest: &Newest, has_read_all: bool) {
        self.newest.forget_after(jiff::Timestamp::now());
        self.newest.merge(newest);
        if let Some(lateness) = self.settings.lateness().filter(|_| has_read_all) {
            let reached = self.newest.watermark(jiff::Timestamp::now(), lateness);
            self.watermark = self.watermark.max(reached);
        }
    }

    pub(crate) fn note_freed(&mut self, name: &str, freed: Freed) {
        let table = self.table_mut(name);
        table.freed_through = table.freed_through.max(freed.last_revision);
        self.note_freed_bytes(freed.bytes);
    }

    pub(crate) fn note_freed_bytes(&mut self, bytes: u64) {
        self.freed_bytes += bytes;
    }
}

/// As good as random, but one record of an epoch vouches for all of its commits. Two copies of an
/// output that go on apart do so in different epochs.
pub(super) fn commit_id(epoch: u128, revision: u64) -> u128 {
    twox_hash::XxHash3_128::oneshot_with_seed(revision, &epoch.to_le_bytes())
}
