//! The record of a cycle, and the file that keeps each bucket's last one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::output::Output;

/// How often records that differ only in their times are saved, so that an idle `follow` leaves
/// the disk alone.
const REFRESH: Duration = Duration::from_secs(60);

/// One cycle of one bucket.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Audit {
    /// The kind of thing that the cycle deletes.
    pub bucket: String,
    /// How many it found.
    pub scanned: u64,
    /// How many it deleted.
    pub reaped: u64,
    /// How long it took.
    pub seconds: f64,
    /// Why it failed, if it did.
    pub error: Option<String>,
    /// When it ended, in RFC 3339.
    pub ended_at: String,
    /// What was reaped, from the output's root, if the keys are paths. They are not saved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
}

impl Audit {
    pub(super) fn ending_now(record: reaper_fsm::Audit) -> Self {
        let reaper_fsm::Audit { bucket, scanned, reaped, duration, error, .. } = record;
        let (seconds, ended_at) =
            (duration.as_secs_f64(), format!("{:.0}", jiff::Timestamp::now()));
        Self { bucket, scanned, reaped, seconds, error, ended_at, paths: Vec::new() }
    }

    /// Adds what an earlier cycle reaped. What that one left, or failed on, this one met again.
    pub(crate) fn include(&mut self, earlier: Self) {
        self.scanned += earlier.reaped;
        self.reaped += earlier.reaped;
        self.seconds += earlier.seconds;
        self.paths.splice(..0, earlier.paths);
    }

    /// Its error.
    pub fn failure(&self) -> Option<Error> {
        Some(Error::Reap { bucket: self.bucket.clone(), problem: self.error.clone()? })
    }
}

/// Nothing depends on the file, so one that is missing or damaged just has no records.
pub(crate) fn last_audits(output: &Output) -> Vec<Audit> {
    let json = fs::read(output.audit_file()).unwrap_or_default();
    // The end of a longer text may follow, until the writer has cut it off.
    Vec::deserialize(&mut serde_json::Deserializer::from_slice(&json)).unwrap_or_default()
}

#[derive(Default)]
pub(crate) struct AuditFile {
    audits: Vec<Audit>,
    saved_at: Option<Instant>,
}

impl AuditFile {
    pub(crate) fn update(&mut self, output: &Output, audits: &[Audit]) -> Result<()> {
        if self.saved_at.is_none() {
            self.audits = last_audits(output);
        }
        let mut is_due = self.saved_at.is_none_or(|saved| saved.elapsed() >= REFRESH);
        for audit in audits {
            let new = Audit { paths: Vec::new(), ..audit.clone() };
            match self.audits.iter_mut().find(|old| old.bucket == new.bucket) {
                Some(old) => {
                    is_due |= new.reaped > 0
                        || (old.scanned, old.reaped, &old.error) != (new.scanned, 0, &new.error);
                    *old = new;
                }
                None => {
                    is_due = true;
                    self.audits.push(new);
                }
            }
        }
        if !is_due {
            return Ok(());
        }
        self.saved_at = Some(Instant::now());
        let next_step = "until it can be, status will not show the last reap";
        self.save(output).map_err(Error::io("write", &output.audit_file(), next_step))
    }

    /// In place: replacing a file, by a rename or from length zero, makes ext4 flush it.
    fn save(&self, output: &Output) -> io::Result<()> {
        let json = serde_json::to_vec(&self.audits)?;
        let mut file =
            File::options().write(true).create(true).truncate(false).open(output.audit_file())?;
        if file.metadata()?.len() == 0 {
            table_sink::inherit_access(&file, &output.state_file())?;
        }
        file.write_all(&json)?;
        file.set_len(json.len() as u64)
    }
}
