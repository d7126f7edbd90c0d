//! The job's reaper: the buckets of files, and the bucket of expired state.

use std::time::Duration;

use reaper_fsm::{Candidate, KeyClass, Outcome};
use sessionize_core::time::Timestamp;

use super::notice::Notice;
use super::open::Job;
use super::retention::GATHERING;
use crate::deliver::Publisher;
use crate::error::Result;
use crate::fold::DAY_MICROS;
use crate::output::Output;
use crate::reap::{
    Audit, AuditFile, FileReaper, Keys, Machine, Place, SUPERSEDED_GRACE, unlimited,
};
use crate::repeats;
use crate::settings::Resources;
use crate::state::State;
use crate::tables::{Context, TABLES};

/// The watermark has done the waiting.
const EXPIRED: KeyClass = KeyClass::Tombstone { since: Duration::ZERO };

/// Freeing state is a commit, so a job that follows its sources lets some gather.
const INTERVALS_PER_STATE_CYCLE: u32 = 12;
/// A throttled cycle is spread over this many ticks, or seconds if ticks come faster. The rate
/// follows the backlog, so the reaper keeps up with any log.
const STEPS_PER_CYCLE: usize = 6;

/// How much a [`Reaper`] does at a tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pace {
    /// A whole cycle.
    Run,
    /// A whole cycle, with no grace for readers of the tables' earlier versions.
    AtOnce,
    /// Files at each tick; state now and then, and a share of it per tick.
    Follow {
        /// The time between ticks.
        interval: Duration,
    },
}

/// Deletes debris, superseded files, week-old copies of the output, the state of sealed rows, and the rows
/// that are too old to keep.
pub struct Reaper {
    is_throttled: bool,
    files: FileReaper,
    state: Machine<u64>,
    rows: Machine<i64>,
    /// By how much rows must be overdue.
    gathering: i64,
    saved: AuditFile,
}

impl Reaper {
    /// A reaper that has not ticked yet.
    pub fn new(pace: Pace) -> Self {
        let grace = if pace == Pace::AtOnce { Duration::ZERO } else { SUPERSEDED_GRACE };
        let mut policy = unlimited(Duration::ZERO);
        if let Pace::Follow { interval } = pace {
            policy.interval = interval.saturating_mul(INTERVALS_PER_STATE_CYCLE);
        }
        Self {
            is_throttled: matches!(pace, Pace::Follow { .. }),
            files: FileReaper::new(grace),
            rows: Machine::new("expired_rows", policy),
            gathering: if pace == Pace::AtOnce { 1 } else { GATHERING },
            state: Machine::new("expired_state", policy),
            saved: AuditFile::default(),
        }
    }

    /// Does what is due, without ever waiting, and returns the records of the cycles that ended.
    /// A deletion that fails is in its record. The first tick also answers for what went when the
    /// job was opened.
    pub fn tick(&mut self, job: &mut Job) -> Result<Vec<Audit>> {
        job.state.check_in_place()?;
        let mut audits = self.files.tick(Place {
            output: &job.writer.output,
            publisher: &job.writer.publisher,
            // Until its first commit, a state lives in the file that is otherwise debris.
            is_state_new: job.state.head.revision == 0,
            is_dry_run: false,
        })?;
        for (audit, opening) in audits.iter_mut().zip(job.writer.opening_audits.drain(..)) {
            audit.include(opening);
        }
        if job.state.head.settings.keep_ms.is_some() {
            let (is_throttled, gathering) = (self.is_throttled, self.gathering);
            audits.extend(self.rows.tick(&mut Floors { job, is_throttled, gathering })?);
        }
        audits.extend(self.state.tick(&mut Batches { job, is_throttled: self.is_throttled })?);
        let saved = self.saved.update(&job.writer.output, &audits);
        job.writer.notices.extend(saved.err().map(Notice::AuditNotSaved));
        Ok(audits)
    }

    /// What a cycle at [`Pace::AtOnce`] would reap. It takes the writer's lock, and changes nothing.
    pub fn dry_run(output: &Output, resources: &Resources) -> Result<Vec<Audit>> {
        let _lock = output.lock()?;
        let State { store, head, .. } = &State::open_read_only(output)?;
        let batches =
            count_batches(&Context { store, head, resources, temp_dir: output.temp_dir() })?;
        let publisher = &Publisher::open(output, resources)?;
        let mut reaper = Self::new(Pace::AtOnce);
        let mut audits = reaper.files.tick(Place {
            output,
            publisher,
            is_state_new: false,
            is_dry_run: true,
        })?;
        if head.settings.keep_ms.is_some() {
            let mut rows = Machine::new("expired_rows", unlimited(Duration::ZERO));
            audits
                .extend(rows.tick(&mut CountedBatches(Job::due_floor(head, 1).is_some().into()))?);
        }
        audits.extend(reaper.state.tick(&mut CountedBatches(batches))?);
        Ok(audits)
    }
}

/// How many commits it takes to free the state behind the watermark.
fn count_batches(context: &Context<'_>) -> Result<u64> {
    let Some(watermark) = context.head.watermark() else { return Ok(0) };
    let mut most = repeats::count_expired(context.store, watermark)?;
    for table in TABLES {
        most = most.max(table.count_expired(context.store, watermark)?);
    }
    Ok(most.div_ceil(context.resources.expiry_batch() as u64))
}

/// The bucket of expired state, whose keys are batches, numbered from the oldest.
struct Batches<'a> {
    job: &'a mut Job,
    is_throttled: bool,
}

impl Batches<'_> {
    /// After a pass that committed but failed to publish, the state has the only copy of some rows.
    fn class(&self) -> Result<KeyClass> {
        Ok(if self.job.is_published()? { EXPIRED } else { KeyClass::Live })
    }

    fn free_oldest(&mut self) -> Result<()> {
        let (context, mut head) = (self.job.context(), self.job.state.head.clone());
        let Some(watermark) = head.watermark() else { return Ok(()) };
        for table in TABLES {
            let freed =
                table.free_expired(&context, watermark, context.resources.expiry_batch())?;
            head.note_freed(table.name(), freed);
        }
        let hashes =
            repeats::free_expired(context.store, watermark, context.resources.expiry_batch())?;
        head.note_freed_bytes(hashes.bytes);
        self.job.state.commit(head)
    }
}

impl Keys for Batches<'_> {
    type Key = u64;

    const ARE_INDEPENDENT: bool = false;

    fn scan(&mut self) -> Result<Vec<(u64, KeyClass)>> {
        let batches = count_batches(&self.job.context())?;
        if batches == 0 {
            return Ok(Vec::new());
        }
        let class = self.class()?;
        Ok((0..batches).map(|batch| (batch, class)).collect())
    }

    fn delete(&mut self, candidate: &Candidate<u64>) -> Result<Outcome> {
        let outcome = candidate.verdict(Some(self.class()?));
        if outcome == Outcome::Deleted {
            self.free_oldest()?;
        }
        Ok(outcome)
    }

    fn rate(&self, found: usize) -> Option<u32> {
        u32::try_from(found.div_ceil(STEPS_PER_CYCLE)).ok().filter(|_| self.is_throttled)
    }

    /// It runs after an empty cycle too, since a crash may have come just after the last batch.
    fn settle(&mut self) -> Result<()> {
        if self.job.state.head.watermark().is_some() && self.job.is_published()? {
            self.job.state.shrink_if_sparse()?;
        }
        Ok(())
    }
}

/// The bucket of rows that `keep` no longer keeps. Its keys are the floors to which they go, in turn.
struct Floors<'a> {
    job: &'a mut Job,
    is_throttled: bool,
    gathering: i64,
}

impl Keys for Floors<'_> {
    type Key = i64;

    const ARE_INDEPENDENT: bool = false;

    /// A job that follows its sources takes a long backlog in steps, and makes passes in between.
    fn scan(&mut self) -> Result<Vec<(i64, KeyClass)>> {
        let head = &self.job.state.head;
        let Some(due) = Job::due_floor(head, self.gathering) else { return Ok(Vec::new()) };
        self.job.check_deletions()?;
        let oldest =
            head.privacy.floor.max(head.span().map(|hits| hits.start().micros())).unwrap_or(due);
        let steps = if self.is_throttled {
            ((due - oldest) / (30 * DAY_MICROS)).clamp(1, STEPS_PER_CYCLE as i64)
        } else {
            1
        };
        let floor = |left| {
            head.settings
                .window()
                .window_of(Timestamp::from_micros(due - (due - oldest) / steps * left))
                .start()
        };
        let class = if self.job.is_published()? { EXPIRED } else { KeyClass::Live };
        Ok((0..steps).rev().map(|left| (floor(left).micros(), class)).collect())
    }

    fn delete(&mut self, candidate: &Candidate<i64>) -> Result<Outcome> {
        let outcome = candidate.verdict(Some(if self.job.is_published()? {
            EXPIRED
        } else {
            KeyClass::Live
        }));
        if outcome == Outcome::Deleted {
            self.job.expire(candidate.key)?;
        }
        Ok(outcome)
    }

    fn rate(&self, _: usize) -> Option<u32> {
        self.is_throttled.then_some(1)
    }
}

/// Stands for this many batches in a dry run.
struct CountedBatches(u64);

impl Keys for CountedBatches {
    type Key = u64;

    const ARE_INDEPENDENT: bool = false;

    fn scan(&mut self) -> Result<Vec<(u64, KeyClass)>> {
        Ok((0..self.0).map(|batch| (batch, EXPIRED)).collect())
    }

    fn delete(&mut self, _: &Candidate<u64>) -> Result<Outcome> {
        Ok(Outcome::Deleted)
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;
    use std::fs;

    use log_source::Sources;
    use tempfile::TempDir;

    use super::*;
    use crate::settings::Overrides;

    /// A job that has not yet read its log, most of which will be sealed at once.
    fn job(dir: &TempDir) -> (Job, Sources) {
        let (log, mut lines) = (dir.path().join("access.log"), String::new());
        for user in 0..400 {
            let second = 1_600_000_000 + user * 3600;
            writeln!(
                lines,
                r#"{{"user_id":"u{user}","timestamp":{second},"url":"/","status":200}}"#
            )
            .unwrap();
        }
        fs::write(&log, lines).unwrap();
        let overrides = Overrides::default().with("lateness", "1h").unwrap();
        let resources = Resources::new(None, Some(128 << 10));
        let job = Job::open(Output::at(dir.path().join("out")), &overrides, resources).unwrap();
        (job, Sources::open(&[log]).unwrap())
    }

    fn batches(job: &Job) -> u64 {
        count_batches(&job.context()).unwrap()
    }

    fn state_audit(audits: Vec<Audit>) -> Option<Audit> {
        audits.into_iter().find(|audit| audit.bucket == "expired_state")
    }

    #[test]
    fn a_state_before_its_first_commit_is_no_debris() {
        let dir = TempDir::new().unwrap();
        let (mut job, _) = job(&dir);
        let debris = &Reaper::new(Pace::AtOnce).tick(&mut job).unwrap()[0];
        assert_eq!((debris.scanned, debris.reaped), (1, 0));
        assert!(job.writer.output.new_state_file().exists());
    }

    #[test]
    fn follow_frees_a_share_per_tick_and_then_rests() {
        let dir = TempDir::new().unwrap();
        let (mut job, sources) = job(&dir);
        job.pass(&sources).unwrap();
        let mut reaper = Reaper::new(Pace::Follow { interval: Duration::from_secs(3600) });
        let (all, mut left) = (batches(&job), batches(&job));
        assert!(all > 6, "{all}");
        let audit = loop {
            let audit = state_audit(reaper.tick(&mut job).unwrap());
            assert!(left - batches(&job) <= all.div_ceil(6));
            left = batches(&job);
            match audit {
                Some(audit) => break audit,
                None => std::thread::sleep(Duration::from_millis(200)),
            }
        };
        assert_eq!((audit.reaped, audit.error, left), (all, None, 0));
        assert!(state_audit(reaper.tick(&mut job).unwrap()).is_none());
    }

    #[test]
    fn state_stays_while_a_table_lacks_its_rows() {
        let dir = TempDir::new().unwrap();
        let (mut job, sources) = job(&dir);
        fs::write(job.writer.output.staging_dir(), "in the way").unwrap();
        assert!(job.pass(&sources).is_err());
        let all = batches(&job);
        let audit = state_audit(Reaper::new(Pace::AtOnce).tick(&mut job).unwrap()).unwrap();
        assert!(all > 0);
        assert_eq!((audit.scanned, audit.reaped, batches(&job)), (all, 0, all));
    }
}
