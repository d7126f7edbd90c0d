//! What there is to say about the sources of a run.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Error, anyhow};

#[derive(Default)]
pub(crate) struct Report {
    /// Last lines that may be half written, and wait for the next run.
    pub pending: u64,
    /// Sources that are only the beginning of a known one.
    pub old_copies: Vec<PathBuf>,
    /// Whether lines that could be read are left for later, which holds the watermark.
    pub has_waiting: bool,
    pub warnings: Vec<String>,
    /// Warnings that an earlier run gave too. `--quiet` drops them, so that cron mails each once.
    pub reminders: Vec<String>,
    /// Sources that contributed nothing, and why.
    pub failures: Vec<Error>,
    /// How many of the given sources are access logs, or may become one.
    pub logs: usize,
    pub(super) other_files: usize,
}

impl Report {
    /// The warnings to print. A run that fails gives all its reasons.
    pub(crate) fn to_say(&self, is_quiet: bool) -> Vec<String> {
        let reminders = self.reminders.iter().filter(|_| !is_quiet || self.logs == 0);
        self.warnings.iter().chain(reminders).cloned().collect()
    }

    pub(super) fn not_a_log(&mut self, path: &Path, description: &str, was_said: bool) {
        self.other_files += 1;
        let list = if was_said { &mut self.reminders } else { &mut self.warnings };
        list.push(format!("{} is not an access log; {description}", path.display()));
    }

    pub(super) fn edited(&mut self, path: &Path) {
        self.has_waiting = true;
        self.failures.push(anyhow!(
            "{} was edited after it was counted, so none of it was read; restore it, or count \
             everything afresh with --rebuild",
            path.display()
        ));
    }
}

pub(super) fn unreadable(path: &Path, error: &io::Error) -> Error {
    let next_step = match error.kind() {
        io::ErrorKind::NotFound => "check the path",
        io::ErrorKind::PermissionDenied => "run as a user who may read it",
        io::ErrorKind::StorageFull => "free some space under --out and run again",
        // The zstd crate gives its errors no kind.
        _ if error.to_string().contains("Frame requires too much memory") => {
            "its window is over 128 MiB, so pipe it in through zstd -dc --long=31"
        }
        _ => "none of it was counted, so repair or replace it and run again",
    };
    anyhow!("cannot read {}: {error}; {next_step}", path.display())
}
