//! `sessionize reap`.

use std::fmt;

use anyhow::{Error, Result};
use indicatif::HumanCount;
use serde::Serialize;
use sessionize_engine::{Audit, Job, Output, Overrides, Pace, Reaper};

use crate::cli::ReapArgs;
use crate::{advice, console};

#[derive(Serialize)]
struct Reaped {
    dry_run: bool,
    buckets: Vec<Audit>,
}

pub(crate) fn reap(args: &ReapArgs) -> Result<Vec<Error>> {
    let (output, resources) = (Output::existing(&args.output.out)?, args.resources.get());
    let buckets = if args.dry_run {
        Reaper::dry_run(&output, &resources)?
    } else {
        let mut job = Job::open(output, &Overrides::default(), resources)?;
        let audits = Reaper::new(Pace::AtOnce).tick(&mut job);
        advice::say(job.take_notices());
        audits?
    };
    let mut failures = Vec::from_iter(buckets.iter().filter_map(Audit::failure).map(Error::new));
    let reaped = Reaped { dry_run: args.dry_run, buckets };
    failures.extend(console::print_result(&reaped, args.output.json, args.quiet).err());
    Ok(failures)
}

impl fmt::Display for Reaped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", if self.dry_run { "Would reap" } else { "Reaped" })?;
        for Audit { bucket, scanned, reaped, paths, .. } in &self.buckets {
            write!(f, "\n  {bucket:<14} {} of {}", HumanCount(*reaped), HumanCount(*scanned))?;
            paths.iter().try_for_each(|path| write!(f, "\n    {path}"))?;
        }
        Ok(())
    }
}
