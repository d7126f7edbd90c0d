//! What a job tells the program that runs it, besides results and errors.

use std::path::PathBuf;

use crate::error::Error;

/// Hears how far a job has got. `()` ignores it all.
pub trait Progress: log_source::Progress {
    /// The job turns to another activity, such as `reading` or `writing`.
    fn start(&self, activity: &'static str);
}

impl Progress for () {
    fn start(&self, _: &'static str) {}
}

/// Something that the owner of an output should know, though nothing failed.
#[derive(Debug)]
#[non_exhaustive]
pub enum Notice {
    /// The output was upgraded from an earlier release. It stays at this path as it was, for seven days.
    Upgraded(PathBuf),
    /// The output was rebuilt. It stays at this path as it was, for seven days.
    Rebuilt(PathBuf),
    /// An old copy of the output, or its report, was deleted since it held what was erased or anonymised.
    CopyDeleted(PathBuf),
    /// A forced rebuild drops the rows of these sources.
    SourcesDropped(Vec<PathBuf>),
    /// A rebuild found no saved settings, so those not given have their defaults.
    SettingsLost,
    /// `lateness` was lengthened or cleared, but lines from before this watermark stay too late.
    RowsStayFinal(jiff::Timestamp),
    /// Lines were rejected as too late.
    TooLate {
        /// How many.
        lines: u64,
        /// What they are older than.
        watermark: jiff::Timestamp,
    },
    /// Most of a source's 100 or more new lines were rejected.
    MostlyRejected {
        /// The source.
        path: PathBuf,
        /// Its new lines.
        lines: u64,
        /// Those that were rejected.
        rejected: u64,
    },
    /// A forced repair has dropped rows that the state cannot give again.
    RowsLost {
        /// The table.
        table: &'static str,
        /// How many.
        rows: u64,
    },
    /// The reaper's records could not be saved.
    AuditNotSaved(Error),
}
