//! `sessionize run`.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Error, Result};
use log_source::Sources;
use sessionize_engine::{Audit, Job, Mirror, Mode, Output, Pace, Reaper, Sent, Status};

use super::summary::Summary;
use crate::advice;
use crate::cli::RunArgs;
use crate::console::{self, Bar};
use crate::outcome::Outcome;

pub(crate) fn run(args: &RunArgs) -> Result<Vec<Error>> {
    let started = Instant::now();
    let (output, resources) = (Output::at(&args.output.out), args.resources.get());
    let (mirrors, overrides) = (args.mirrors.open(), &args.settings.overrides);
    let sources = Sources::open(&args.sources)?.with_rotated_siblings(!args.rebuild);
    if !output.has_state() {
        sources.check_any_exists()?;
    }
    let mut job = if args.rebuild {
        Job::rebuild(output, overrides, resources, &sources, args.force)?
    } else {
        Job::open(output, overrides, resources)?
    };
    advice::say(job.take_notices());
    if args.force {
        job.force();
    }

    let bar = Arc::new(Bar::new(args.quiet));
    job.set_progress(bar.clone());
    let outcome = Outcome::of_pass(&mut job, &sources, args.quiet);
    bar.clear();
    let mut outcome = outcome?;
    console::warn_of_some(&outcome.warnings);
    if args.quiet {
        outcome.warn_of_proxies();
    }
    if outcome.totals.is_some() {
        let sent = finish(&mut job, &mirrors, &mut outcome)?;
        if args.rebuild {
            warn_of_mirrors_with_addresses(&job, &args.output.out)?;
        }
        let summary = Summary::new(&outcome, sent, &args.output.out, started.elapsed());
        outcome
            .failures
            .extend(console::print_result(&summary, args.output.json, args.quiet).err());
    }
    Ok(outcome.failures)
}

/// Names the mirrors that an anonymised output has not replaced the rows of.
pub(super) fn warn_of_mirrors_with_addresses(job: &Job, out: &Path) -> Result<()> {
    if job.last_commit().is_some_and(|commit| commit.settings.anonymizes()) {
        let mirrors = Status::read(&Output::existing(out)?)?.mirrors;
        for mirror in mirrors.iter().filter(|mirror| mirror.commits_behind != Some(0)) {
            console::warn(format!("{} {KEEPS_ROWS}", mirror.destination));
        }
    }
    Ok(())
}

/// What is said of a mirror that still has personal data which the output has lost.
pub(super) const KEEPS_ROWS: &str =
    "keeps the old rows until its next update with --to, or its reload if it is refused";

/// What follows a commit: the mirrors, and then the reaper. If that deletes rows, the mirrors follow again.
pub(super) fn finish(
    job: &mut Job,
    mirrors: &[Mirror],
    outcome: &mut Outcome,
) -> Result<Vec<Sent>> {
    let (failures, before) =
        (&mut outcome.failures, job.last_commit().map(|commit| commit.revision));
    let mut sent = update_mirrors(job, mirrors, Mode::Apply, failures)?;
    let audits = Reaper::new(Pace::Run).tick(job)?;
    advice::say(job.take_notices());
    failures.extend(audits.iter().filter_map(Audit::failure).map(Error::new));
    if let Some(commit) = job.last_commit().filter(|commit| Some(commit.revision) != before) {
        let reached =
            mirrors.iter().filter(|mirror| sent.iter().any(|it| it.destination == mirror.name()));
        for mirror in Vec::from_iter(reached) {
            sent.extend(update_mirrors(job, std::slice::from_ref(mirror), Mode::Apply, failures)?);
        }
        outcome.totals = Some(commit.totals);
    }
    Ok(sent)
}

/// Returns what each mirror was sent, and adds those that failed to `failures`.
pub(super) fn update_mirrors(
    job: &Job,
    mirrors: &[Mirror],
    mode: Mode,
    failures: &mut Vec<Error>,
) -> Result<Vec<Sent>> {
    let updates = Mirror::update_all(mirrors, &job.upstream(mirrors.len()), mode)?.into_iter();
    Ok(updates.filter_map(|sent| sent.map_err(|error| failures.push(error.into())).ok()).collect())
}
