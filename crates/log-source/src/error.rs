//! What a read has to say: errors that end it, failures of single sources, and warnings.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sessionize_core::parallel::SpawnError;
use sessionize_core::state::StateError;

/// Why a whole read failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The saved positions cannot be read.
    #[error(transparent)]
    State(#[from] StateError),
    /// The state is damaged: it knows a source, but not its content.
    #[error("the state has no fingerprint of source {id}")]
    MissingFingerprint {
        /// The source's id.
        id: u64,
    },
    /// The system refused a thread, so fewer may work.
    #[error(transparent)]
    Thread(#[from] SpawnError),
}

/// Why a source contributed nothing. The other sources are read all the same.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SourceError {
    /// The source cannot be listed, opened or read to its end.
    #[error("cannot read {path}: {cause}; {}", next_step(cause))]
    Unreadable {
        /// The source.
        path: PathBuf,
        /// What the system or the decompressor said.
        cause: Arc<io::Error>,
    },
    /// The temporary directory has no room for a pipe's bytes.
    #[error(
        "cannot read {path}: {cause}; free some space in the temporary directory and run again"
    )]
    NoSpace {
        /// The pipe.
        path: PathBuf,
        /// What the system said.
        cause: Arc<io::Error>,
    },
    /// A pipe of a [`Watch`](crate::Watch) ended in an error. Its earlier lines do count.
    #[error("cannot read the rest of {path}: {cause}; send it again")]
    PipeFailed {
        /// The pipe.
        path: PathBuf,
        /// What the system or the decompressor said.
        cause: Arc<io::Error>,
    },
    /// The piped lines that a killed process left cannot be read. They stay for the next read.
    #[error(
        "cannot read the piped lines that wait in {path}: {cause}; make it readable, or delete it to give them up"
    )]
    UnreadableSpool {
        /// The directory that holds them.
        path: PathBuf,
        /// What the system said.
        cause: Arc<io::Error>,
    },
    /// The file starts as the source known at its path did, but differs in lines that were counted.
    #[error("{path} was edited after it was counted, so none of it was read; restore it")]
    Edited {
        /// The file.
        path: PathBuf,
    },
    /// Its dates can be read in two ways, and none of its lines settles which is meant.
    #[error(
        "no line of {path} tells whether its dates start with the day or the month, so none of it was read"
    )]
    DateOrder {
        /// The source.
        path: PathBuf,
    },
    /// A directory was named that [`Options::skip_dir`](crate::Options::skip_dir) passes over.
    #[error("{path} is never searched for logs; name the files")]
    SkippedDirectory {
        /// The directory.
        path: PathBuf,
    },
    /// A directory was named where one file is needed.
    #[error("{path} is a directory; name one file in it")]
    NotAFile {
        /// The directory.
        path: PathBuf,
    },
    /// There are files, but none of them is an access log.
    #[error("none of the sources is an access log; check the paths")]
    NoAccessLog,
}

impl SourceError {
    pub(crate) fn unreadable(path: &Path, cause: io::Error) -> Self {
        let path = path.to_owned();
        match cause.kind() {
            io::ErrorKind::StorageFull => Self::NoSpace { path, cause: Arc::new(cause) },
            _ => Self::Unreadable { path, cause: Arc::new(cause) },
        }
    }
}

/// A cause that knows its own next step.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
struct Advised {
    cause: String,
    next_step: &'static str,
}

pub(crate) fn advised(cause: impl Into<String>, next_step: &'static str) -> io::Error {
    io::Error::other(Advised { cause: cause.into(), next_step })
}

fn next_step(cause: &io::Error) -> &'static str {
    if let Some(advised) = cause.get_ref().and_then(|cause| cause.downcast_ref::<Advised>()) {
        return advised.next_step;
    }
    match cause.kind() {
        io::ErrorKind::NotFound => "check the path",
        io::ErrorKind::PermissionDenied => "run as a user who may read it",
        // The zstd crate gives its errors no kind.
        _ if cause.to_string().contains("Frame requires too much memory") => {
            "its window is over 128 MiB, so pipe it in through zstd -dc --long=31"
        }
        _ => "none of it was counted, so repair or replace it and run again",
    }
}

/// Something about a source that its owner should know, though nothing failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Warning {
    /// None of the source's lines is an access-log line.
    #[error("{path} is not an access log; {description}")]
    NotALog {
        /// The source, which is left unread.
        path: PathBuf,
        /// What it looks like, with the start of its first line only if it was named and just read.
        description: String,
    },
    /// A compressed file seems to be still being written.
    #[error("{path} ends early and has just changed, so it waits for the next run")]
    StillWritten {
        /// The file.
        path: PathBuf,
    },
    /// A rotated sibling cannot be read, and may or may not hold new lines.
    #[error(transparent)]
    UnreadableSibling(SourceError),
    /// A rotated sibling is a log with recent lines, but continues no known source.
    #[error("{path} does not continue {named}, so it was not read; name it to count it")]
    UnrelatedSibling {
        /// The sibling.
        path: PathBuf,
        /// The file that was named.
        named: PathBuf,
    },
    /// A last line that was counted without its line end has gone on.
    #[error("line {line} of {path} grew after it was counted; the rest of it is ignored")]
    LineGrew {
        /// The source.
        path: PathBuf,
        /// The line's number, from 1.
        line: u64,
    },
    /// A killed process left piped lines that have a gap, or that continue another state.
    #[error(
        "lines from the pipe {path} were left uncommitted, and do not all follow on from what is counted; those are dropped, so send them again unless another source has them"
    )]
    PipedLinesLost {
        /// The pipe.
        path: PathBuf,
    },
    /// Files are of a kind that servers keep beside their access logs.
    #[error("{} not read, as no {kind} is an access log", match more {
        0 => format!("{} was", first.display()),
        _ => format!("{} and {more} more were", first.display()),
    })]
    OtherLogs {
        /// Such as `error log`.
        kind: &'static str,
        /// One of the files.
        first: PathBuf,
        /// How many others there are.
        more: usize,
    },
    /// A file was replaced, and the lines that it gained since it was last read cannot be found.
    #[error(
        "{path} was replaced, and no file near it continues what was read of it; lines written to \
         the old file since then are missing until you name that file too"
    )]
    NotContinued {
        /// The file.
        path: PathBuf,
    },
}

/// What there is to say about the sources of one read.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct ReadSummary {
    /// How many last lines may be half written, and wait for the next read.
    pub pending: u64,
    /// The sources that are only the beginning of a known one.
    pub old_copies: Vec<PathBuf>,
    /// Whether lines that could be read are left for later, so that older lines may yet come. The
    /// files that [`has_more`](Self::has_more) stands for are not among them.
    pub has_waiting: bool,
    /// Whether changed files were left for the next read, which should follow this one's commit at once.
    pub has_more: bool,
    /// The warnings that are news.
    pub warnings: Vec<Warning>,
    /// The warnings that an earlier read gave too.
    pub reminders: Vec<Warning>,
    /// The sources that contributed nothing, and why.
    pub failures: Vec<SourceError>,
    /// How many of the given sources are access logs, or may become one.
    pub logs: usize,
    /// How many of the given sources are something else.
    pub(crate) other_files: usize,
}

impl ReadSummary {
    /// Takes in the summary of the read before, which [left files](Self::has_more) for this one.
    pub fn follow(&mut self, earlier: Self) {
        self.pending += earlier.pending;
        self.logs += earlier.logs;
        self.has_waiting |= earlier.has_waiting;
        self.old_copies.splice(..0, earlier.old_copies);
        self.warnings.splice(..0, earlier.warnings);
        self.reminders.splice(..0, earlier.reminders);
        self.failures.splice(..0, earlier.failures);
    }

    /// Warns of a source that is no log. Files of a well-known kind share one warning, unless named.
    pub(crate) fn note_no_log(
        &mut self,
        path: &Path,
        description: String,
        is_named: bool,
        was_said: bool,
    ) {
        const KINDS: [(&str, &str); 5] = [
            ("error.log", "error log"),
            ("error_log", "error log"),
            ("conn_log", "connection log"),
            ("health_check_log", "health check log"),
            ("AccessLogTestFile", "balancer's test file"),
        ];
        let list = if was_said { &mut self.reminders } else { &mut self.warnings };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some(&(_, wanted)) = KINDS.iter().find(|(part, _)| !is_named && name.contains(part))
        else {
            return list.push(Warning::NotALog { path: path.to_owned(), description });
        };
        let same = list.iter_mut().find_map(|warning| match warning {
            Warning::OtherLogs { kind, more, .. } if *kind == wanted => Some(more),
            _ => None,
        });
        match same {
            Some(more) => *more += 1,
            None => list.push(Warning::OtherLogs { kind: wanted, first: path.to_owned(), more: 0 }),
        }
    }
}
