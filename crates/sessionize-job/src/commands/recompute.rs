//! `sessionize recompute`.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Error, Result};
use sessionize_engine::{Job, Output, Overrides};

use super::run::{finish, warn_of_mirrors_with_addresses};
use super::summary::Summary;
use crate::cli::RecomputeArgs;
use crate::console::{self, Bar};
use crate::outcome::Outcome;

pub(crate) fn recompute(args: &RecomputeArgs) -> Result<Vec<Error>> {
    let started = Instant::now();
    let (mirrors, output) = (args.mirrors.open(), Output::existing(&args.output.out)?);
    let mut job = Job::open(output, &Overrides::default(), args.resources.get())?;
    if args.force {
        job.force();
    }
    let bar = Arc::new(Bar::new(args.quiet));
    job.set_progress(bar.clone());
    let recomputed = job.recompute(&args.settings.overrides);
    bar.clear();
    let (mut job, totals) = recomputed?;
    let mut outcome = Outcome { totals: Some(totals), ..Outcome::default() };
    let sent = finish(&mut job, &mirrors, &mut outcome)?;
    warn_of_mirrors_with_addresses(&job, &args.output.out)?;
    let summary = Summary::new(&outcome, sent, &args.output.out, started.elapsed()).of_recompute();
    outcome.failures.extend(console::print_result(&summary, args.output.json, args.quiet).err());
    Ok(outcome.failures)
}
