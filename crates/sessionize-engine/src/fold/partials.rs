//! What the threads of a fold leave: records for the tables to merge, and sums.

use std::collections::{BTreeMap, BTreeSet};

use sessionize_core::time::{Span, Timestamp};
use sessionize_model::Evidence;
use table_sink::{FinishedPart, Incoming, Intake};

use super::counts::LineCounts;
use super::hints::Sample;
use crate::error::Result;
use crate::repeats::Digest;
use crate::shuffle::Partition;
use crate::state::Newest;

/// The sessions whose first hits have expired, by their user and their first remaining hit. `traffic` has
/// counted their starts already.
pub(crate) type Continued = foldhash::HashMap<Vec<u8>, Timestamp>;

/// The records that all threads made of their lines, for the tables to merge.
#[derive(Default)]
pub(crate) struct Partials {
    /// Parts of sessions, partitioned by user.
    pub fragments: Vec<Partition>,
    /// The starts of one fragment in [`SAMPLE_EVERY`](super::SAMPLE_EVERY).
    pub sampled_starts: Vec<Timestamp>,
    pub continued: Continued,
    pub rejects: Partition,
    pub windows: Partition,
    pub days: Partition,
    pub hashes: Partition,
    /// The keys of the rejects that have become hits.
    pub taken_up: Partition,
    pub(super) hit_parts: Vec<FinishedPart>,
    /// Those parts, once they are durable.
    pub hits: Option<Incoming>,
}

impl Partials {
    /// Makes the parts of `hits` durable, in the intake that the folders were given.
    pub(crate) fn seal_hits(&mut self, intake: Option<&Intake>) -> Result<()> {
        let sealed = intake.map(|intake| intake.seal(std::mem::take(&mut self.hit_parts)));
        self.hits = sealed.transpose()?.flatten();
        Ok(())
    }
}

/// What all threads learnt of their lines, besides the [`Partials`].
#[derive(Default)]
pub(crate) struct FoldSummary {
    pub counts: LineCounts,
    pub sample: Sample,
    pub evidence: Evidence,
    /// Whether any line names its user.
    pub has_names: bool,
    pub span: Option<Span>,
    pub newest: Newest,
    /// The lines that were left out by the [`Skips`](crate::repeats::Skips).
    pub skipped: Digest,
    /// The sources that have lines which are too late.
    pub too_late_in: BTreeSet<u64>,
    /// How many lines of each source were rejected for any other reason.
    pub unreadable_in: BTreeMap<u64, u64>,
}

impl FoldSummary {
    pub(super) fn merge(&mut self, other: Self) {
        self.counts.merge(&other.counts);
        self.sample.merge(other.sample);
        self.has_names |= other.has_names;
        self.span = cover(self.span, other.span);
        self.newest.merge(&other.newest);
        self.skipped.merge(other.skipped);
        self.too_late_in.extend(other.too_late_in);
        for (source_id, lines) in other.unreadable_in {
            *self.unreadable_in.entry(source_id).or_default() += lines;
        }
    }
}

pub(super) fn cover(one: Option<Span>, other: Option<Span>) -> Option<Span> {
    one.into_iter().chain(other).reduce(Span::cover)
}
