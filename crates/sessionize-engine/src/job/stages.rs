//! The job as three stages without saved state, for a cluster that puts its own shuffles between them.
//!
//! Tasks of the first stage [fold](Task::finish_fold) lines. Those of the second
//! [merge the users](Task::merge_users), and those of the third [the periods](Task::merge_periods).
//! What crosses a shuffle is private to a release: a byte for the kind of record, then many keys and
//! values behind their lengths. A key alone decides where its record goes, so whichever attempt of a
//! task the cluster keeps, each partition gets the same share of the lines.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use access_log::Reason;
use log_source::Positions;
use serde::{Deserialize, Serialize};
use sessionize_core::codec::{self, Decoder};
use sessionize_core::key;
use sessionize_core::time::{Span, Timestamp};
use sessionize_model::Evidence;
use table_sink::{Intake, Snapshot};

use super::commit::Totals;
use crate::deliver::{Durability, Mode, Publisher, window};
use crate::error::{Error, Result};
pub use crate::fold::LineFolder;
use crate::fold::{self, Hint, LineCounts, Partials, SAMPLE_EVERY, Sample};
use crate::output::Output;
use crate::settings::{Resources, Rules, Secret, Settings};
use crate::shuffle::{self, Partition, ShuffleWriter};
use crate::state::{Head, Store};
use crate::tables::{self, HITS, Pending, Stage};

const BLOB_BYTES: usize = 256 << 10;
/// Rejects from within 2 to this power bytes of a source stay together.
const REJECT_RANGE_BITS: u32 = 26;

/// A task's way to the cluster's shuffles.
pub trait Shuffle {
    /// The next blob of this task's partition, if there is one.
    fn receive(&self) -> io::Result<Option<Vec<u8>>>;

    /// How many partitions the next shuffle has.
    fn partitions(&self) -> usize;

    /// Sends a blob to one of those.
    fn send(&self, partition: usize, blob: &[u8]) -> io::Result<()>;
}

/// One task of any stage.
pub struct Task {
    /// Of a first commit.
    head: Head,
    rules: Rules,
    resources: Resources,
    temp_dir: PathBuf,
    /// Where the fold writes `hits`, if they are kept.
    intake: Option<Arc<Intake>>,
}

/// What became of the lines of one task of the first stage, or of all of them.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Folded {
    accepted: u64,
    skipped: u64,
    expired: u64,
    rejected: BTreeMap<String, u64>,
    /// The times of the first hit and the last, in microseconds.
    span: Option<(i64, i64)>,
    /// What the lines tell of their site.
    pub evidence: Evidence,
    /// An encoded [`Sample`], from one task only.
    sample: Vec<u8>,
}

/// The share of the tables that one task wrote.
#[derive(Debug)]
#[non_exhaustive]
pub struct Written {
    /// What it holds.
    pub totals: Totals,
    /// Each table's files, in the temporary directory. A table without rows has one.
    pub files: BTreeMap<&'static str, Vec<PathBuf>>,
}

impl Task {
    /// A task that keeps its files in `temp_dir`. `all` is the sum of what the first stage
    /// [folded](Folded), once that is known.
    pub fn new(
        settings: Settings,
        all: Folded,
        resources: Resources,
        temp_dir: PathBuf,
    ) -> Result<Self> {
        let rules = Rules::new(&settings)?;
        let mut head = Head::new(settings);
        head.revision = 1;
        head.privacy.cutoff = super::retention::cutoff_now(&head.settings);
        let time = Timestamp::from_micros;
        head.evidence = all.evidence;
        head.cover(all.span.map(|(first, last)| Span::new(time(first), time(last))));
        let output = Output::at(temp_dir.join("fold"));
        let intake = || Publisher::open(&output, &resources)?.intake(HITS, &head, &output);
        let intake = HITS.is_on(&head).then(intake).transpose()?;
        Ok(Self { head, rules, resources, temp_dir, intake })
    }

    /// Refuses to fold under any secret but the one with this [check](secret_check).
    #[must_use]
    pub fn with_secret_check(mut self, check: Option<u64>) -> Self {
        self.head.privacy.key_check = check;
        self
    }

    /// How its lines are parsed.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// What takes its lines, from a [`log_source::Outline`].
    pub fn start_fold(&self) -> Result<LineFolder> {
        let mut rules = self.rules.clone();
        rules.places.refresh(&self.head.settings.geoip)?;
        let Head { settings, privacy, .. } = &self.head;
        let secret = || Secret::load(settings, privacy.key_check, &self.temp_dir.join("out"));
        rules.secret = settings.anonymize.then(secret).transpose()?;
        Ok(LineFolder::new(
            &self.head,
            &rules,
            self.intake.clone(),
            &self.resources,
            &self.temp_dir,
        ))
    }

    /// Sends what was folded to the shuffle, and returns its sums and its share of `hits`. The hints
    /// will come from the task that `is_first`.
    pub fn finish_fold(
        &self,
        folder: LineFolder,
        is_first: bool,
        to: &impl Shuffle,
    ) -> Result<(Folded, Written)> {
        let (mut partials, summary) = LineFolder::gather(vec![folder])?;
        for fragments in std::mem::take(&mut partials.fragments) {
            send(to, Kind::Fragments, &fragments)?;
        }
        send(to, Kind::Rejects, &partials.rejects)?;
        send_periods(to, &partials)?;

        let LineCounts { accepted, skipped, expired, rejected, .. } = summary.counts;
        let mut sample = Vec::new();
        if is_first {
            codec::put_serde(&mut sample, &summary.sample)
                .map_err(|error| Error::Bug(error.to_string()))?;
        }
        partials.seal_hits(self.intake.as_deref())?;
        let (mut head, mut files) = (Head::new(self.head.settings.clone()), BTreeMap::new());
        if let Some(hits) = partials.hits {
            head.table_mut(HITS.name()).rows = hits.rows().cast_signed();
            files.insert(HITS.name(), hits.paths().collect());
        }
        let folded = Folded {
            accepted,
            skipped,
            expired,
            rejected: rejected.iter().map(|(reason, count)| (reason.to_string(), *count)).collect(),
            span: summary.span.map(|span| (span.start().micros(), span.end().micros())),
            evidence: summary.evidence,
            sample,
        };
        Ok((folded, Written { totals: Totals::of(&head), files }))
    }

    /// Writes one of so many `tasks`' shares of the tables that go by user or by source. It passes on
    /// the partials of periods, and adds to them where its sessions start.
    pub fn merge_users(
        self,
        tasks: usize,
        positions: &Positions,
        shuffle: &impl Shuffle,
    ) -> Result<Written> {
        let mut pending = Pending::new(self.receive(tasks, shuffle)?, positions, false);
        let written = self.write(Stage::Users, &mut pending)?;
        send_periods(shuffle, &pending.partials)?;
        Ok(written)
    }

    /// Writes a share of the tables that go by time.
    pub fn merge_periods(self, shuffle: &impl Shuffle) -> Result<Written> {
        let positions = Positions::default();
        let mut pending = Pending::new(self.receive(1, shuffle)?, &positions, false);
        self.write(Stage::Periods, &mut pending)
    }

    fn receive(&self, tasks: usize, from: &impl Shuffle) -> Result<Partials> {
        let (eighth, shares) = (self.resources.fragment_bytes / 8, self.resources.partitions());
        let mut fragments = ShuffleWriter::new(shares, 6 * eighth, &self.temp_dir);
        let mut others = ShuffleWriter::new(Kind::Fragments as usize, 2 * eighth, &self.temp_dir);
        let (mut sampled_starts, mut count) = (Vec::new(), 0usize);
        while let Some(blob) = from.receive().map_err(shuffle_failed)? {
            let kind = blob.first().and_then(|kind| Kind::ALL.get(usize::from(*kind)));
            let kind =
                *kind.ok_or_else(|| Error::Bug("the shuffle holds what no task sent".into()))?;
            let mut rest = &blob[1..];
            while !rest.is_empty() {
                let mut record = Decoder::new(rest);
                let (key, value) = (record.bytes()?, record.bytes()?);
                rest = record.rest();
                if kind != Kind::Fragments {
                    others.push(kind as usize, key, &[value]);
                    continue;
                }
                if count.is_multiple_of(SAMPLE_EVERY) {
                    sampled_starts.push(fold::parse_fragment(key, value)?.1.start());
                }
                count += 1;
                // The task has one range of hashes, which is cut further.
                fragments.push(key::partition(key, tasks * shares) % shares, key, &[value]);
            }
            fragments.spill_if_full()?;
            others.spill_if_full()?;
        }
        let mut others = shuffle::gather([others]).into_iter();
        let [windows, days, rejects] = [(); 3].map(|()| others.next().unwrap_or_default());
        let mut partials = Partials::default();
        (partials.fragments, partials.sampled_starts) =
            (shuffle::gather([fragments]), sampled_starts);
        (partials.rejects, partials.windows, partials.days) = (rejects, windows, days);
        Ok(partials)
    }

    /// Merges a stage, and writes its tables as an output in the temporary directory.
    fn write(self, stage: Stage, pending: &mut Pending<'_>) -> Result<Written> {
        let Self { mut head, resources, temp_dir, .. } = self;
        let changed =
            tables::merge(stage, &Store(None), &mut head, pending, &resources, &temp_dir)?;
        let output = Output::at(temp_dir.join("out"));
        let names = Vec::from_iter(changed.iter().map(|rows| rows.table.name()));
        let whole = |rows| {
            window(rows, Snapshot::ORIGIN, &head, &Durability::settled())
                .map(|it| (it, Mode::Apply))
        };
        let windows = changed.into_iter().map(whole).collect::<Result<_>>()?;
        Publisher::open(&output, &resources)?.publish(windows)?;

        let mut files = BTreeMap::new();
        for name in names {
            let dir = output.root().join(name);
            let list = || fs::read_dir(&dir)?.map(|entry| Ok(entry?.path())).collect();
            let listed: io::Result<Vec<PathBuf>> = list();
            let mut parts = listed.map_err(Error::io("read", &dir, "check the disk"))?;
            parts.retain(|path| path.extension().is_some_and(|end| end == "parquet"));
            parts.sort_unstable();
            files.insert(name, parts);
        }
        Ok(Written { totals: Totals::of(&head), files })
    }
}

/// What tells the secret of a job that writes to `out` from any other, if its settings need one. Tasks
/// that made pseudonyms under different secrets would split users.
pub fn secret_check(settings: &Settings, out: &Path) -> Result<Option<u64>> {
    settings.anonymize.then(|| Ok(Secret::load(settings, None, out)?.check())).transpose()
}

impl Folded {
    /// The counts, and what they suggest for a job under these settings.
    pub fn counts_and_hints(&self, settings: &Settings) -> Result<(LineCounts, Vec<Hint>)> {
        let count = |reason: Reason| Some((reason, *self.rejected.get(reason.as_str())?));
        let rejected = Reason::ALL.iter().copied().filter_map(count).collect();
        let counts = LineCounts {
            accepted: self.accepted,
            skipped: self.skipped,
            expired: self.expired,
            rejected,
            ..LineCounts::default()
        };
        let sample: Sample = match &self.sample[..] {
            [] => Sample::default(),
            encoded => Decoder::new(encoded).serde()?,
        };
        let hints = sample.hints(&counts, settings);
        Ok((counts, hints))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Windows,
    Days,
    Rejects,
    Fragments,
}

impl Kind {
    const ALL: [Self; 4] = [Self::Windows, Self::Days, Self::Rejects, Self::Fragments];

    fn partition(self, key: &[u8], partitions: usize) -> Result<usize> {
        let hash = match self {
            Self::Fragments => return Ok(key::partition(key, partitions)),
            Self::Windows | Self::Days => {
                let suffix = fold::parse_period_key(key)?.2;
                key::group_hash(&key[..key.len() - suffix.len()])
            }
            Self::Rejects => {
                let (source_id, offset) = key::split_u64(key)?;
                source_id.wrapping_add(key::split_u64(offset)?.0 >> REJECT_RANGE_BITS)
            }
        };
        Ok((hash % partitions as u64) as usize)
    }
}

fn shuffle_failed(cause: io::Error) -> Error {
    Error::Io { action: "reach the shuffle".into(), cause, next_step: "see the executor's log" }
}

/// A blob ends where the partition changes.
fn send(to: &impl Shuffle, kind: Kind, records: &Partition) -> Result<()> {
    let (mut cursor, mut blob, mut bound_for) = (records.cursor()?, vec![kind as u8], 0);
    while let Some((key, value)) = cursor.next()? {
        let partition = kind.partition(key, to.partitions())?;
        if blob.len() >= BLOB_BYTES || partition != bound_for && blob.len() > 1 {
            to.send(bound_for, &blob).map_err(shuffle_failed)?;
            blob.truncate(1);
        }
        bound_for = partition;
        codec::put_bytes(&mut blob, key);
        codec::put_bytes(&mut blob, value);
    }
    if blob.len() > 1 {
        to.send(bound_for, &blob).map_err(shuffle_failed)?;
    }
    Ok(())
}

fn send_periods(to: &impl Shuffle, partials: &Partials) -> Result<()> {
    send(to, Kind::Windows, &partials.windows)?;
    send(to, Kind::Days, &partials.days)
}
