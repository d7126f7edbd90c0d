//! What became of the lines.

use std::collections::BTreeMap;

use access_log::Reason;

/// How many lines were accepted, skipped and rejected. Every line is one of these.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LineCounts {
    /// Lines that became hits.
    pub accepted: u64,
    /// Blank lines, headers, lines that were filtered out, and repeated ones.
    pub skipped: u64,
    /// Those of the skipped lines that another source has too.
    pub repeated: u64,
    /// Those of the skipped lines that are older than the output keeps.
    pub expired: u64,
    /// Those of the skipped lines that are an erased user's.
    pub erased: u64,
    /// Lines that went to `rejects`, by their reason.
    pub rejected: BTreeMap<Reason, u64>,
}

impl LineCounts {
    /// The rejected lines, for all reasons together.
    pub fn all_rejected(&self) -> u64 {
        self.rejected.values().sum()
    }

    /// All lines.
    pub fn lines(&self) -> u64 {
        self.accepted + self.skipped + self.all_rejected()
    }

    /// Counts the lines of `other` too.
    pub fn merge(&mut self, other: &Self) {
        self.accepted += other.accepted;
        self.skipped += other.skipped;
        self.repeated += other.repeated;
        self.expired += other.expired;
        self.erased += other.erased;
        for (reason, count) in &other.rejected {
            *self.rejected.entry(*reason).or_default() += count;
        }
    }

    pub(crate) fn changes_tables(&self) -> bool {
        self.accepted > 0 || !self.rejected.is_empty()
    }
}
