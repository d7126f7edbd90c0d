//! `sessionize follow`.

use anyhow::{Error, Result};

use super::summary::Summary;
use crate::advice;
use crate::cli::FollowArgs;
use crate::console::{self, counted};
use crate::outcome::Outcome;

pub(crate) fn follow(args: &FollowArgs) -> Result<Vec<Error>> {
    let mut has_hinted = false;
    crate::follow::follow(args, &mut |pass, elapsed| {
        pass.warn_of_proxies();
        // The tables matter more than the lines about them, so following goes on without.
        if args.output.json {
            let summary = Summary::new(pass, Vec::new(), &args.output.out, elapsed);
            let _ = console::print_json(&summary);
        } else if !args.quiet {
            let _ = console::print(commit_line(pass, elapsed.as_secs_f64()));
            if let Some(hosts) = &pass.found_sites {
                let _ = console::print(advice::found_sites(hosts));
            }
            if !has_hinted {
                let _ = pass
                    .hints
                    .iter()
                    .try_for_each(|hint| console::print(format_args!("Hint: {hint}")));
                has_hinted = !pass.hints.is_empty();
            }
        }
    })
}

fn commit_line(pass: &Outcome, seconds: f64) -> String {
    let totals = pass.totals.clone().unwrap_or_default();
    format!(
        "{:.0} {} ({} rejected) in {seconds:.2} s; {} of {}",
        jiff::Timestamp::now(),
        counted(pass.counts.lines(), "new line"),
        pass.counts.all_rejected(),
        counted(totals.rows("sessions"), "session"),
        counted(totals.rows("users"), "user"),
    )
}
