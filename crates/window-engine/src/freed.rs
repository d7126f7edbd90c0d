//! How much state a call freed, and which revisions it belonged to.

/// The windows whose accumulators one call freed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Freed {
    /// How many.
    pub windows: u64,
    /// The size of their encoded accumulators.
    pub bytes: u64,
    /// The last revision that changed any of them. The changes since an earlier revision can no
    /// longer be told in full.
    pub last_revision: u64,
}

impl Freed {
    pub(crate) fn add(&mut self, revision: u64, encoded: &[u8]) {
        self.windows += 1;
        self.bytes += encoded.len() as u64;
        self.last_revision = self.last_revision.max(revision);
    }
}
