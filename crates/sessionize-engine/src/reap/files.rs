//! The buckets whose keys are files and directories.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use reaper_fsm::{Candidate, KeyClass, Outcome};
use table_sink::{Leftover, LeftoverKind};

use super::audit::{Audit, AuditFile};
use super::machine::{Keys, Machine, unlimited};
use crate::deliver::Publisher;
use crate::error::{Error, Result};
use crate::output::{Output, WriterLock};

/// How long a reader may go on listing the version of a table that was just replaced.
pub(crate) const SUPERSEDED_GRACE: Duration = Duration::from_secs(10);
/// How long the output from before a rebuild or an upgrade is kept.
const OLD_OUTPUT_LIFE: Duration = Duration::from_hours(7 * 24);

const CHECK_PERMISSIONS: &str = "check its permissions";

/// A machine for each bucket of files.
pub(crate) struct FileReaper([(FileBucket, Machine<PathBuf>); 3]);

impl FileReaper {
    pub(crate) fn new(superseded_grace: Duration) -> Self {
        let ages = [
            (FileBucket::Debris, Duration::ZERO),
            (FileBucket::Superseded, superseded_grace),
            (FileBucket::OldOutputs, OLD_OUTPUT_LIFE),
        ];
        Self(ages.map(|(bucket, age)| (bucket, Machine::new(bucket.name(), unlimited(age)))))
    }

    /// Runs a cycle of each bucket.
    pub(crate) fn tick(&mut self, place: Place<'_>) -> Result<Vec<Audit>> {
        let mut audits = Vec::new();
        for (bucket, machine) in &mut self.0 {
            let mut files = Files { bucket: *bucket, place, gone: Vec::new() };
            let audit = machine.tick(&mut files)?;
            audits.extend(audit.map(|audit| Audit { paths: files.gone, ..audit }));
        }
        Ok(audits)
    }
}

/// The output whose files are reaped. Without the lock, a writer's files would pass for debris.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub output: &'a Output,
    pub publisher: &'a Publisher,
    /// Whether the job's own state is still in `state.new`.
    pub is_state_new: bool,
    pub is_dry_run: bool,
}

/// Reaps files before a job writes anything, since the disk may be full of them. What will not go
/// is left for the job's own cycle to report, unless it is in the job's way.
pub(crate) fn make_room(
    output: &Output,
    publisher: &Publisher,
    _: &WriterLock,
) -> Result<Vec<Audit>> {
    let place = Place { output, publisher, is_state_new: false, is_dry_run: false };
    let audits = FileReaper::new(SUPERSEDED_GRACE).tick(place)?;
    if audits.iter().any(|audit| audit.reaped > 0 || audit.error.is_some()) {
        // The job's own cycle saves these records again, and reports a failure to.
        let _ = AuditFile::default().update(output, &audits);
    }
    let is_blocked = output.new_state_file().exists() || output.unfinished_copy_dir().exists();
    audits.iter().find_map(Audit::failure).filter(|_| is_blocked).map_or(Ok(audits), Err)
}

#[derive(Clone, Copy)]
enum FileBucket {
    /// What a crash left unfinished.
    Debris,
    /// Earlier versions of the tables.
    Superseded,
    /// Outputs from before a rebuild or an upgrade.
    OldOutputs,
}

impl FileBucket {
    fn name(self) -> &'static str {
        match self {
            Self::Debris => "debris",
            Self::Superseded => "superseded",
            Self::OldOutputs => "old_outputs",
        }
    }
}

type Found = Vec<(PathBuf, KeyClass)>;

/// Only the writer makes or revives these, so nothing changes between a scan and its deletions.
struct Files<'a> {
    bucket: FileBucket,
    place: Place<'a>,
    /// What was deleted, from the output's root.
    gone: Vec<String>,
}

impl Keys for Files<'_> {
    type Key = PathBuf;

    const ARE_INDEPENDENT: bool = true;

    fn scan(&mut self) -> Result<Found> {
        match self.bucket {
            FileBucket::Debris => self.debris(),
            FileBucket::Superseded => self.superseded(),
            FileBucket::OldOutputs => self.old_outputs(),
        }
    }

    fn delete(&mut self, Candidate { key: path, .. }: &Candidate<PathBuf>) -> Result<Outcome> {
        let outcome = if self.place.is_dry_run { Outcome::Deleted } else { remove(path)? };
        self.gone.push(
            path.strip_prefix(self.place.output.root()).unwrap_or(path).display().to_string(),
        );
        Ok(outcome)
    }
}

impl Files<'_> {
    fn leftovers(&self, kind: LeftoverKind) -> Result<Vec<Leftover>> {
        let mut leftovers = self.place.publisher.parquet().leftovers()?;
        leftovers.retain(|leftover| leftover.kind == kind);
        Ok(leftovers)
    }

    fn debris(&self) -> Result<Found> {
        let orphan = KeyClass::OrphanedSibling { since: Duration::ZERO };
        let mut found = vec![
            (
                self.place.output.new_state_file(),
                if self.place.is_state_new { KeyClass::Live } else { orphan },
            ),
            (self.place.output.unfinished_copy_dir(), orphan),
        ];
        found.retain(|(path, _)| fs::symlink_metadata(path).is_ok());
        let unfinished = self.leftovers(LeftoverKind::Unfinished)?;
        found.extend(unfinished.into_iter().map(|leftover| (leftover.path, orphan)));
        Ok(found)
    }

    /// Only a table's newest has an age that counts, so no rate of commits can pile them up.
    fn superseded(&self) -> Result<Found> {
        let mut versions = self.leftovers(LeftoverKind::Superseded)?;
        // A name tells only the second.
        versions.sort_by_cached_key(|version| {
            (version.since, fs::metadata(&version.path).and_then(|found| found.modified()).ok())
        });
        let mut tables = HashSet::new();
        let classify = |version: Leftover| {
            let is_newest = tables.insert(version.table);
            let since = version.since.duration_since(UNIX_EPOCH).ok().filter(|_| is_newest);
            (version.path, KeyClass::Tombstone { since: since.unwrap_or_default() })
        };
        Ok(versions.into_iter().rev().map(classify).collect())
    }

    /// One that has been given another name is the operator's, and stays.
    fn old_outputs(&self) -> Result<Found> {
        let dir = self.place.output.old_outputs_dir();
        let unreadable = || Error::io("read", &dir, CHECK_PERMISSIONS);
        let entries = match fs::read_dir(&dir) {
            Err(error) if error.kind() == NotFound => return Ok(Vec::new()),
            entries => entries.map_err(unreadable())?,
        };
        let mut found = Vec::new();
        for entry in entries {
            let path = entry.map_err(unreadable())?.path();
            let class =
                made_at(&path).map_or(KeyClass::Live, |since| KeyClass::Tombstone { since });
            found.push((path, class));
        }
        Ok(found)
    }
}

/// Deletes a file or a tree, if it is there.
pub(crate) fn remove(path: &Path) -> Result<Outcome> {
    let removed = match fs::symlink_metadata(path) {
        Err(error) if error.kind() == NotFound => return Ok(Outcome::AlreadyGone),
        Err(error) => Err(error),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
    };
    removed.map_err(Error::io("delete", path, CHECK_PERMISSIONS))?;
    Ok(Outcome::Deleted)
}

/// From `<time>-<tag>`.
fn made_at(old_output: &Path) -> Option<Duration> {
    let (time, tag) = old_output.file_name()?.to_str()?.split_once('-')?;
    u16::from_str_radix(tag, 16).ok().filter(|_| tag.len() == 4)?;
    time.parse::<jiff::Timestamp>().ok()?.as_duration().try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_that_is_not_there_counts_as_gone() {
        let dir = tempfile::tempdir().unwrap();
        assert_eq!(remove(&dir.path().join("absent")).unwrap(), Outcome::AlreadyGone);
        let endless = dir.path().join("endless");
        std::os::unix::fs::symlink(&endless, &endless).unwrap();
        assert!(remove(&endless.join("inside")).is_err());
        assert_eq!(remove(&endless).unwrap(), Outcome::Deleted);
    }
}
