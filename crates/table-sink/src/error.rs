//! The crate's error type. Each message gives the cause and the next step.

use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};

use crate::{Held, Snapshot, Table};

pub(crate) type Result<T, E = SinkError> = std::result::Result<T, E>;
type Cause = Box<dyn Error + Send + Sync>;

/// Why a table could not be described, probed or loaded. No error moves a cursor.
///
/// A message includes its cause, so printing it with `Display` is enough. Match on the variant:
/// the wording may change in any release.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SinkError {
    /// A table, a window or a batch breaks this crate's rules.
    #[error("table {table}: {problem}")]
    #[non_exhaustive]
    Invalid {
        /// The table's name.
        table: String,
        /// The rule that is broken.
        problem: String,
    },
    /// The window's [`Rows`](crate::Rows) failed.
    #[error(transparent)]
    Source(Cause),
    /// A sink failed for a reason of its own.
    #[error(transparent)]
    Destination(Cause),
    /// A file operation failed.
    #[error("cannot {action} {}: {cause}; {}", path.display(), next_step(cause))]
    #[non_exhaustive]
    Io {
        /// What was tried, as a verb.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// What the system answered.
        cause: io::Error,
    },
    /// The destination's table has another shape.
    #[error(
        "table {table} in {place} does not fit: {difference}; \
         reload the table, or deliver it elsewhere"
    )]
    #[non_exhaustive]
    Misfit {
        /// The table's name.
        table: String,
        /// Where it is stored.
        place: String,
        /// The first difference found.
        difference: String,
    },
    /// The destination's table cannot get its [added columns](Table::with_added_columns) until
    /// someone alters it. A reload does not help.
    #[error(
        "table {table} in {place} {problem}; have its owner run this, and try again: {statement}"
    )]
    #[non_exhaustive]
    NeedsAlter {
        /// The table's name.
        table: String,
        /// Where it is stored.
        place: String,
        /// What keeps the sink from adding the columns.
        problem: String,
        /// The SQL that puts it right.
        statement: String,
    },
    /// Someone else's file is where a table belongs.
    #[error(
        "{} is in the way of table {table} and is no part of it; \
         move it elsewhere, or choose another directory",
        path.display()
    )]
    #[non_exhaustive]
    Foreign {
        /// The table's name.
        table: String,
        /// The first such file.
        path: PathBuf,
    },
    /// A table's file or a cursor is missing or unreadable.
    #[error(
        "{} {problem}; restore it from a backup, or delete {} if the source can deliver its rows again",
        path.display(),
        discard.display()
    )]
    #[non_exhaustive]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
        /// What to delete in order to start over.
        discard: PathBuf,
    },
    /// A later release wrote this file.
    #[error(
        "{} has format version {found}, and this release reads up to {supported}; upgrade to use it",
        path.display()
    )]
    #[non_exhaustive]
    Newer {
        /// The file.
        path: PathBuf,
        /// Its format version.
        found: u32,
        /// The newest version that this release reads.
        supported: u32,
    },
    /// The destination holds rows from outside the history being delivered.
    #[error(
        "table {table} in {destination} holds {held}, which does not continue from {expected}; \
         reload the table to replace its contents"
    )]
    #[non_exhaustive]
    Diverged {
        /// The sink's [`destination`](crate::TableSink::destination).
        destination: String,
        /// The table's name.
        table: String,
        /// What it holds.
        held: Box<Held>,
        /// The snapshot it had to hold, or follow.
        expected: Snapshot,
    },
    /// The window does not start at the destination's position.
    #[error("the window for table {table} starts at {from}; build one that starts at {position}")]
    #[non_exhaustive]
    WrongStart {
        /// The table's name.
        table: String,
        /// Where the window starts.
        from: Snapshot,
        /// Where it has to start.
        position: Snapshot,
    },
    /// The sink answered with the acknowledgement of another delivery.
    #[error(
        "{destination} answered the delivery of table {table} with the acknowledgement of \
         another; fix the sink to consume the token that came with the window"
    )]
    #[non_exhaustive]
    WrongAck {
        /// The sink's [`destination`](crate::TableSink::destination).
        destination: String,
        /// The table's name.
        table: String,
    },
    /// The window's changes cannot be told as upserts and deletes.
    #[error("table {table} cannot be brought up to date by changes; reload the table")]
    #[non_exhaustive]
    NeedsFullReload {
        /// The table's name.
        table: String,
    },
    /// Another delivery of this table to this destination is under way.
    #[error("table {table} is already being delivered; wait for that to end")]
    #[non_exhaustive]
    Busy {
        /// The table's name.
        table: String,
    },
}

impl SinkError {
    /// For a file in a table's directory.
    #[cfg(feature = "parquet")]
    pub(crate) fn damaged_part(path: &Path, problem: impl Into<String>) -> Self {
        let discard = path.parent().unwrap_or(path).to_owned();
        Self::Damaged { path: path.to_owned(), problem: problem.into(), discard }
    }

    /// Wraps an error raised by an implementation of [`Rows`](crate::Rows).
    pub fn source_failed(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Source(cause.into())
    }

    /// Wraps an error raised by an implementation of [`TableSink`](crate::TableSink).
    pub fn destination_failed(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Destination(cause.into())
    }

    /// For a sink whose stored table, in `place`, has another shape than `table`.
    pub fn misfit(place: &str, table: &Table, difference: impl Into<String>) -> Self {
        let (table, place) = (table.name().to_owned(), place.to_owned());
        Self::Misfit { table, place, difference: difference.into() }
    }

    /// For a sink that holds something other than `expected` or what may follow it.
    pub fn diverged(destination: &str, table: &Table, held: Held, expected: Snapshot) -> Self {
        let (destination, table) = (destination.to_owned(), table.name().to_owned());
        Self::Diverged { destination, table, held: Box::new(held), expected }
    }

    #[cfg(any(feature = "doris", feature = "postgres"))]
    pub(crate) fn needs_alter(
        place: &str,
        table: &Table,
        problem: String,
        statement: String,
    ) -> Self {
        let (table, place) = (table.name().to_owned(), place.to_owned());
        Self::NeedsAlter { table, place, problem, statement }
    }

    pub(crate) fn busy(table: &Table) -> Self {
        Self::Busy { table: table.name().to_owned() }
    }

    pub(crate) fn invalid(table: &str, problem: impl ToString) -> Self {
        Self::Invalid { table: table.to_owned(), problem: problem.to_string() }
    }
}

fn next_step(cause: &io::Error) -> &'static str {
    use io::ErrorKind::*;
    match cause.kind() {
        StorageFull | QuotaExceeded => "free some space and try again",
        PermissionDenied | ReadOnlyFilesystem => "check its permissions and try again",
        CrossesDevices => "keep the tables and their staging directory on one file system",
        // The standard library gives EMFILE no kind.
        _ if cause.to_string().contains("Too many open files") => "raise ulimit -n and try again",
        _ => "check the path and its disk, and try again",
    }
}

/// Names the file that an I/O error is about.
pub(crate) trait IoContext<T> {
    fn or_cannot(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn or_cannot(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| SinkError::Io { action, path: path.to_owned(), cause })
    }
}
