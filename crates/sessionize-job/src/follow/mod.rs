//! The pipeline in a loop. Once it has started, only a signal or the end of its pipes stops it.

mod cadence;
mod metrics;
mod mirrors;
mod notices;
mod stop;

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use log_source::Watch;
use sessionize_core::parallel::lock;
use sessionize_engine::{Audit, Job, Output, Pace, Reaper, Suspended};
use sessionize_report::Reader;

use self::cadence::Cadence;
use self::metrics::Metrics;
use self::mirrors::Mirrors;
use self::notices::{Notices, Outage};
use self::stop::Stop;
use crate::cli::FollowArgs;
use crate::outcome::Outcome;
use crate::{advice, reading};

/// Sources that fail but do not change get one part in this many of the time.
const RETRY_SHARE: u32 = 100;
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// How often the tables are looked at while the sources are quiet.
const CHECK_EVERY: Duration = Duration::from_secs(10);

/// The job, or what is left of it after a failure.
type Slot = Result<Job, Box<Suspended>>;

/// Follows the sources, and calls `on_commit` with each pass that commits and the time it took.
pub(crate) fn follow(
    args: &FollowArgs,
    on_commit: &mut dyn FnMut(&Outcome, Duration),
) -> Result<Vec<Error>> {
    let (mirrors, stop) = (args.mirrors.open(), Stop::on_signals()?);
    let metrics = Arc::new(Mutex::new(Metrics::new(args.interval)));
    if let Some(address) = args.serve {
        // The job needs most of the memory.
        let mut options =
            reading::options(args.resources.get(), reading::exposure(args.access.show_addresses));
        options.memory /= 4;
        let reader = Reader::new(&args.output.out, options);
        reading::serve(
            address,
            "--serve",
            &args.access,
            reader,
            metrics::Served(Arc::clone(&metrics)),
        )?;
    }
    let mut job =
        Job::open(Output::at(&args.output.out), &args.settings.overrides, args.resources.get())?;
    advice::say(job.take_notices());
    if args.force {
        job.force();
    }
    job.check_deletions()?;
    let upstream = job.upstream(mirrors.len());
    lock(&metrics).note_commit(job.last_commit());
    let follower = Follower {
        watch: Watch::new(&args.sources, &job.source_options(), Arc::clone(&stop.hurry)),
        mirrors: Mirrors::start(mirrors, &upstream, &metrics)?,
        cadence: Cadence::new(args.interval, Instant::now()),
        notices: Notices::default(),
        outage: Outage::default(),
        reaper: Reaper::new(Pace::Follow { interval: args.interval }),
        reaper_outage: Outage::default(),
        unreaped: None,
        last_look: None,
        checked_at: Instant::now(),
        source_failures: Vec::new(),
        is_quiet: args.quiet,
        metrics,
        stop,
        on_commit,
    };
    Ok(follower.run(Ok(job)))
}

struct Follower<'a> {
    watch: Watch,
    mirrors: Mirrors,
    cadence: Cadence,
    notices: Notices,
    outage: Outage,
    reaper: Reaper,
    reaper_outage: Outage,
    /// The bucket whose cycle failed last.
    unreaped: Option<String>,
    last_look: Option<Look>,
    checked_at: Instant,
    source_failures: Vec<Error>,
    is_quiet: bool,
    metrics: metrics::Shared,
    stop: Stop,
    on_commit: &'a mut dyn FnMut(&Outcome, Duration),
}

/// The sources before a pass that succeeded.
struct Look {
    change_hash: u64,
    /// When to try again though nothing changes, if the pass left something unread.
    retry_at: Option<Instant>,
}

impl Follower<'_> {
    fn run(mut self, mut slot: Slot) -> Vec<Error> {
        let problems = loop {
            let is_stopping = self.stop.is_asked();
            if is_stopping {
                self.close_pipes();
            }
            self.watch.open_pipes();
            if self.watch.has_pipes() {
                self.stop.never_abandon_a_commit();
            }
            let has_ended = self.watch.has_ended();
            let failure;
            (slot, failure) = self.turn(slot, is_stopping || has_ended);
            match failure {
                Some(error) if is_stopping && self.watch.holds_piped_lines() => {
                    break vec![error.context("lines from a pipe may be lost; send them again")];
                }
                _ if is_stopping => break Vec::new(),
                None if has_ended => break self.source_failures,
                _ => self.wait(),
            }
        };
        // The job's lock covers what the mirrors still write.
        self.mirrors.finish();
        drop(slot);
        problems
    }

    fn close_pipes(&mut self) {
        self.watch.close_pipes();
        while !self.watch.pipes_have_ended() {
            thread::park();
        }
    }

    fn wait(&self) {
        while let Some(time) = self.cadence.due().checked_duration_since(Instant::now())
            && !self.stop.is_asked()
            && (self.cadence.is_failing() || !self.watch.is_urgent())
        {
            thread::park_timeout(time);
        }
    }

    /// Returns the job for the next turn, and why this one failed.
    fn turn(&mut self, slot: Slot, is_last: bool) -> (Slot, Option<Error>) {
        let started = Instant::now();
        let resumed = slot.or_else(Suspended::resume).map_err(|(job, error)| (job, error.into()));
        let outcome = resumed.and_then(|mut job| match self.pass(&mut job) {
            Ok(commit_time) => Ok((job, commit_time)),
            Err(error) => Err((job.suspend(), error)),
        });
        match outcome {
            Ok((job, commit_time)) => {
                self.outage.ended("the tables are up to date again");
                self.cadence.succeeded(started, commit_time, Instant::now());
                self.mirrors.announce(job.last_commit().map_or(0, |commit| commit.revision));
                let mut metrics = lock(&self.metrics);
                metrics.note_commit(job.last_commit());
                (metrics.current_at, metrics.is_failing) = (started, false);
                metrics.period = self.cadence.period();
                drop(metrics);
                (if is_last { Ok(job) } else { self.reap(job) }, None)
            }
            Err((suspended, error)) => {
                // The output that is opened next may be a copy that lacks lines.
                self.last_look = None;
                self.outage.failed(&error);
                self.cadence.failed(Instant::now());
                let mut metrics = lock(&self.metrics);
                metrics.pass_failures += 1;
                metrics.is_failing = true;
                (Err(suspended), Some(error))
            }
        }
    }

    /// Makes a pass unless it would find nothing, and returns how long its commit took.
    fn pass(&mut self, job: &mut Job) -> Result<Option<Duration>> {
        if self.checked_at.elapsed() >= CHECK_EVERY {
            self.checked_at = Instant::now();
            job.check()?;
        }
        let (started, change_hash) = (Instant::now(), self.watch.change_hash());
        self.last_look.take_if(|last| {
            last.change_hash != change_hash || last.retry_at.is_some_and(|at| at <= started)
        });
        if self.last_look.is_some() {
            return Ok(None);
        }
        let pass = Outcome::of_pass(job, self.watch.sources(), self.is_quiet)?;
        self.watch.confirm();
        lock(&self.metrics).note_pass(&pass);
        self.notices.update(&pass.failures, &pass.warnings);
        if pass.commit_time.is_some() {
            (self.on_commit)(&pass, started.elapsed());
        }
        let is_unfinished = pass.pending > 0 || !pass.failures.is_empty() || pass.has_news;
        let looking = started.elapsed().saturating_sub(pass.commit_time.unwrap_or_default());
        let retry_at = is_unfinished.then(|| started + (RETRY_SHARE * looking).min(LONGEST_RETRY));
        self.last_look = Some(Look { change_hash, retry_at });
        self.source_failures = pass.failures;
        Ok(pass.commit_time)
    }

    /// The tables are right whatever becomes of this, so it is no failure of the pass.
    fn reap(&mut self, mut job: Job) -> Slot {
        let outcome = self.reaper.tick(&mut job);
        advice::say(job.take_notices());
        self.mirrors.announce(job.last_commit().map_or(0, |commit| commit.revision));
        let audits = outcome.as_deref().unwrap_or_default();
        lock(&self.metrics).note_audits(audits);
        for audit in audits.iter().filter(|audit| audit.error.is_none()) {
            if self.unreaped.take_if(|bucket| *bucket == audit.bucket).is_some() {
                self.reaper_outage.ended("the reaper works again");
            }
        }
        let failed = audits.iter().find(|audit| audit.error.is_some());
        self.unreaped = failed.map(|audit| audit.bucket.clone()).or(self.unreaped.take());
        let failure = audits.iter().find_map(Audit::failure);
        let Some(error) = outcome.err().or(failure) else { return Ok(job) };
        lock(&self.metrics).reap_failures += 1;
        self.reaper_outage.failed(&error.into());
        self.last_look = None;
        // Freeing state is a commit, which may have got half way.
        Err(job.suspend())
    }
}
