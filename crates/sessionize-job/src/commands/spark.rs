//! `sessionize spark`, and what it runs on the executors.

use std::path::Path;
use std::time::Instant;

use anyhow::{Error, Result};

use super::summary::Summary;
use crate::cli::SparkArgs;
use crate::console;
use crate::spark;

pub(crate) fn spark(args: &SparkArgs) -> Result<Vec<Error>> {
    let started = Instant::now();
    let Some(mut outcome) = spark::submit(args)? else {
        console::note("no driver ran on this machine, so look for the outcome in its log");
        return Ok(Vec::new());
    };
    console::warn_of_some(&outcome.warnings);
    if args.quiet {
        outcome.warn_of_proxies();
    }
    if outcome.totals.is_some() {
        let out = Path::new(&args.out);
        let summary = Summary::new(&outcome, Vec::new(), out, started.elapsed());
        let printed = console::print_result(&summary, args.json, args.quiet);
        outcome.failures.extend(printed.err());
    }
    Ok(outcome.failures)
}

pub(crate) fn spark_task() -> Result<Vec<Error>> {
    spark::run_task().map(|()| Vec::new())
}
