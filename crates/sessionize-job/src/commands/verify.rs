//! `sessionize verify`.

use std::fmt;
use std::sync::Arc;

use anyhow::{Error, Result, anyhow};
use serde::Serialize;
use sessionize_engine::{Damaged, Job, Output};

use crate::advice;
use crate::cli::VerifyArgs;
use crate::console::{self, Bar};

#[derive(Serialize)]
struct Verified {
    damaged: Vec<Damaged>,
    repaired: bool,
}

pub(crate) fn verify(args: &VerifyArgs) -> Result<Vec<Error>> {
    let bar = Arc::new(Bar::new(args.quiet));
    let verified = check_and_repair(args, &bar);
    bar.clear();
    let verified = verified?;
    console::print_result(&verified, args.output.json, args.quiet)?;
    let unrepaired = verified.damaged.iter().filter(|_| !verified.repaired);
    let failure = |Damaged { path, problem, .. }: &Damaged| {
        anyhow!("{} {problem}; restore it from a backup, or try --repair", path.display())
    };
    Ok(unrepaired.map(failure).collect())
}

fn check_and_repair(args: &VerifyArgs, bar: &Arc<Bar>) -> Result<Verified> {
    let damaged = sessionize_engine::verify(&Output::at(&args.output.out), &**bar)?;
    let repaired = args.repair && !damaged.is_empty();
    if repaired {
        let output = Output::existing(&args.output.out)?;
        let mut job = Job::repair(output, args.resources.get(), bar.clone(), args.force)?;
        advice::say(job.take_notices());
    }
    Ok(Verified { damaged, repaired })
}

impl fmt::Display for Verified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files = console::counted(self.damaged.len() as u64, "damaged file");
        match (self.damaged.is_empty(), self.repaired) {
            (true, _) => write!(f, "Nothing is damaged"),
            (false, false) => write!(f, "Found {files}"),
            (false, true) => {
                write!(f, "Repaired {files}")?;
                self.damaged.iter().try_for_each(|file| write!(f, "\n  {}", file.path.display()))
            }
        }
    }
}
