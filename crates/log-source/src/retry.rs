//! Decides what follows from a source that fails, and remembers it from one attempt to the next.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use tracing::debug;

use crate::error::{ReadSummary, SourceError, Warning};
use crate::source::Source;
use crate::stream;

/// After this many attempts, a file that keeps changing while it is read is a failure.
const ATTEMPTS_FOR_MOVES: usize = 4;

/// The sources that later attempts leave out, and why.
#[derive(Default)]
pub(crate) struct RetryState {
    pub attempts: usize,
    pub left_out: HashSet<PathBuf>,
    /// Files whose header changes, so that their chunks cannot be cut blindly.
    pub read_in_order: HashSet<PathBuf>,
    pub logs_with_siblings_left_out: Vec<PathBuf>,
    pub summary: ReadSummary,
}

impl RetryState {
    /// Notes that `source` failed, and returns whether listing the sources again may help. A
    /// rotated sibling is not known to be wanted until its start has been read.
    pub(crate) fn note(&mut self, source: &Source, error: io::Error, is_wanted: bool) -> bool {
        if stream::has_moved(&error) && self.attempts < ATTEMPTS_FOR_MOVES {
            debug!(path = ?source.path, "the file changed while it was read");
            return true;
        }
        debug!(path = ?source.path, %error, "leaving out an unreadable source");
        self.left_out.insert(source.path.clone());
        self.logs_with_siblings_left_out.extend(source.sibling_of.clone());
        if error.kind() == io::ErrorKind::UnexpectedEof && source.is_recent() {
            self.summary.logs += 1;
            self.summary.has_waiting = true;
            self.summary.warnings.push(Warning::StillWritten { path: source.path.clone() });
        } else if is_wanted {
            self.summary.failures.push(SourceError::unreadable(&source.path, error));
        } else {
            let error = SourceError::unreadable(&source.path, error);
            self.summary.warnings.push(Warning::UnreadableSibling(error));
        }
        false
    }
}
