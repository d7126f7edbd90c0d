//! Decides what follows from a source that fails, and remembers it from one attempt to the next.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;

use tracing::debug;

use crate::error::{ReadSummary, SourceError, Warning};
use crate::source::{Origin, Source};
use crate::stat_cache::Problem;
use crate::stream;

/// After this many attempts, a file that keeps changing while it is read is a failure.
const ATTEMPTS_FOR_MOVES: usize = 4;

/// The sources that later attempts leave out, and why.
#[derive(Default)]
pub(crate) struct RetryState {
    pub attempts: usize,
    pub left_out: HashMap<PathBuf, Problem>,
    /// Files whose header changes or whose records span lines, so that their chunks cannot be cut blindly.
    pub read_in_order: HashSet<PathBuf>,
    /// Where the last record starts in files that are still to gain its rest.
    pub open_records: HashMap<PathBuf, u64>,
    /// The named files of which a rotation that is wanted was left out.
    pub anchors_left_open: Vec<PathBuf>,
    pub summary: ReadSummary,
}

impl RetryState {
    /// Notes that `source` failed, and returns whether listing the sources again may help.
    pub(crate) fn note(&mut self, source: &Source, error: io::Error, is_wanted: bool) -> bool {
        if stream::has_moved(&error) && self.attempts < ATTEMPTS_FOR_MOVES {
            debug!(path = ?source.path, "the file changed while it was read");
            return true;
        }
        debug!(path = ?source.path, %error, "leaving out an unreadable source");
        let is_waiting = error.kind() == io::ErrorKind::UnexpectedEof && source.is_recent();
        self.left_out
            .insert(source.path.clone(), Problem { is_waiting, reason: error.to_string() });
        if is_wanted || is_waiting {
            self.anchors_left_open.extend(source.sibling_of().map(PathBuf::from));
        }
        if is_waiting {
            self.summary.logs += 1;
            self.summary.has_waiting = true;
            self.summary.warnings.push(Warning::StillWritten { path: source.path.clone() });
        } else if is_wanted {
            self.summary.failures.push(SourceError::unreadable(&source.path, error));
        } else if let Origin::Sibling(_) = source.origin {
            let error = SourceError::unreadable(&source.path, error);
            self.summary.warnings.push(Warning::UnreadableSibling(error));
        }
        false
    }
}
