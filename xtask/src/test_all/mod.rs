//! `cargo xtask test-all`: runs the suites in turn and sums them up.

mod buckets;
mod clusters;
mod logrotate;
mod output;
mod postgres;
mod python;
mod suites;

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;

use self::suites::SUITES;
use crate::process::Program;
use crate::table;
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only these suites
    #[arg(value_name = "SUITE")]
    #[arg(value_parser = PossibleValuesParser::new(SUITES.iter().map(|suite| suite.name)))]
    only: Vec<String>,
    /// Run nothing; print the Debian packages that the suites need and this system lacks
    #[arg(long)]
    missing_packages: bool,
}

struct Suite {
    name: &'static str,
    /// Without one of these the suite is skipped, or fails if `CI=true`.
    needs: &'static [Program],
    run: fn(&Workspace) -> Result<()>,
}

enum Outcome {
    Passed,
    Skipped(String),
    Failed(String),
}

impl Suite {
    fn missing(&self) -> impl Iterator<Item = &Program> {
        self.needs.iter().filter(|program| !program.is_installed())
    }

    fn attempt(&self, workspace: &Workspace) -> Outcome {
        let advice: Vec<String> = self.missing().map(Program::install_advice).collect();
        if !advice.is_empty() {
            return Outcome::Skipped(advice.join("; "));
        }
        match (self.run)(workspace) {
            Ok(()) => Outcome::Passed,
            Err(error) if error.is::<crate::sim::Unsupported>() => {
                Outcome::Skipped(error.to_string())
            }
            Err(error) => Outcome::Failed(format!("{error:#}")),
        }
    }
}

pub(crate) fn run(workspace: &Workspace, args: &Args) -> Result<()> {
    let chosen = SUITES
        .iter()
        .filter(|suite| args.only.is_empty() || args.only.iter().any(|name| name == suite.name));
    if args.missing_packages {
        let missing = chosen.flat_map(Suite::missing).map(|program| program.apt);
        for package in missing.collect::<BTreeSet<_>>() {
            println!("{package}");
        }
        return Ok(());
    }

    let (mut rows, mut notes, mut failed, mut skipped) = (Vec::new(), String::new(), 0, 0);
    for suite in chosen {
        let name = suite.name;
        eprintln!("==> {name}");
        let started = Instant::now();
        let result = match suite.attempt(workspace) {
            Outcome::Passed => "passed",
            Outcome::Skipped(advice) => {
                skipped += 1;
                notes += &format!("Skipped {name}: {advice}\n");
                "skipped"
            }
            Outcome::Failed(cause) => {
                failed += 1;
                notes += &format!("Failed {name}: {cause}\n");
                "FAILED"
            }
        };
        rows.push([name.into(), result.into(), format!("{:.1}", started.elapsed().as_secs_f64())]);
    }
    print!("{notes}\n{}", table::markdown(["suite", "result", "seconds"], &rows));

    ensure!(failed == 0, "{failed} failed; rerun one suite with `cargo xtask test-all SUITE`");
    let in_ci = std::env::var("CI").is_ok_and(|value| value == "true");
    ensure!(skipped == 0 || !in_ci, "{skipped} skipped, and with CI=true every suite must run");
    Ok(())
}
