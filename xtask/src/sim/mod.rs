//! `cargo xtask sim`: seeded histories of logs and runs of the real binary, with faults.
//!
//! A seed fixes the logs, the commands and the number of the call that fails. Which call has that
//! number also depends on how the binary's threads interleave, so a failure names the call too.
#![cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    allow(dead_code, reason = "only the tracer uses the details of a fault")
)]

mod actions;
mod case;
mod fault;
mod history;
mod ledger;
mod lines;
mod logs;
mod mirror;
mod output;
mod step;
mod tables;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod trace;
mod trial;

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod trace {
    use super::fault::{Ending, Launch, Unsynced};

    pub(super) const IS_SUPPORTED: bool = false;

    pub(super) fn run(_: &Launch<'_>, _: &mut Unsynced) -> anyhow::Result<Ending> {
        Err(super::Unsupported.into())
    }
}

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, thread};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use self::case::{Case, Sweep};
use self::fault::FaultKind;
use self::trial::Tally;
use crate::workspace::Workspace;

type Random = rand::rngs::Xoshiro256PlusPlus;

const QUICK_SEEDS: u64 = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The sessionize to test [default: build one with optimisations]
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// The first seed; an odd one adds --lateness and a mirror
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// How many seeds to run [default: 20, or 1 with --seed or --every-fault]
    #[arg(long, value_name = "N")]
    seeds: Option<u64>,
    /// Fail every call of one run in turn, instead of a few calls of every run [default: each RUN]
    #[arg(long, value_name = "RUN", num_args = 0..)]
    every_fault: Option<Vec<Sweep>>,
    /// Sweep with only these faults [default: each]
    #[arg(long, value_name = "KIND", num_args = 1.., requires = "every_fault")]
    fault: Vec<FaultKind>,
}

/// The error on a system where faults cannot be injected.
#[derive(Debug)]
pub(crate) struct Unsupported;

impl fmt::Display for Unsupported {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("faults are injected with ptrace; run this on x86-64 or AArch64 Linux")
    }
}

impl std::error::Error for Unsupported {}

pub(crate) fn run(workspace: &Workspace, args: &Args) -> Result<()> {
    ensure!(trace::IS_SUPPORTED, Unsupported);
    let binary = args.binary.clone().map_or_else(|| workspace.release_binary(), Ok)?;
    let is_narrow = args.seed.is_some() || args.every_fault.is_some();
    let count = args.seeds.unwrap_or(if is_narrow { 1 } else { 20 });
    let mut cases = Vec::new();
    for seed in (0..count).map(|index| args.seed.unwrap_or(0).wrapping_add(index)) {
        let Some(sweeps) = &args.every_fault else {
            cases.push(Case { seed, sweep: None, stride: 1 });
            continue;
        };
        for &sweep in or_all(sweeps) {
            let case = |&kind| Case { seed, sweep: Some((sweep, kind)), stride: 1 };
            cases.extend(or_all(&args.fault).iter().map(case));
        }
    }
    run_cases(&binary, &cases).map(drop)
}

/// The batch in `test-all`: a sweep of each kind of run, and a few seeds. The longest sweeps take only some
/// of the calls, as a debug build needs over ten minutes for all those of an upgrade.
pub(crate) fn quick(workspace: &Workspace) -> Result<()> {
    ensure!(trace::IS_SUPPORTED, Unsupported);
    let sweeps = [
        (Sweep::Rebuild, FaultKind::PowerCut, 1),
        (Sweep::Incremental, FaultKind::FullDisk, 1),
        (Sweep::First, FaultKind::Kill, 1),
        (Sweep::Upgrade, FaultKind::PowerCut, 7),
        (Sweep::Anonymize, FaultKind::Kill, 3),
        (Sweep::Keep, FaultKind::FullDisk, 3),
        (Sweep::Erase, FaultKind::PowerCut, 3),
    ];
    let sweeps = sweeps.into_iter().map(|(sweep, kind, stride)| Case {
        seed: 0,
        sweep: Some((sweep, kind)),
        stride,
    });
    let cases: Vec<_> =
        sweeps.chain((0..QUICK_SEEDS).map(|seed| Case { seed, sweep: None, stride: 1 })).collect();
    let tally = run_cases(&workspace.debug_binary()?, &cases)?;
    ensure!(tally.frees > 0 && tally.outages > 0, "these seeds miss the reaper or the outage");
    Ok(())
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> &[T] {
    if chosen.is_empty() { T::value_variants() } else { chosen }
}

fn run_cases(binary: &Path, cases: &[Case]) -> Result<Tally> {
    let binary =
        binary.canonicalize().with_context(|| format!("cannot find {}", binary.display()))?;
    let (next, failed) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        let mut total = Tally::default();
        while let Some(case) = cases.get(next.fetch_add(1, Ordering::Relaxed)) {
            match case.play(&binary) {
                Ok(tally) => {
                    println!("{case}: passed, {tally}");
                    total += tally;
                }
                Err(error) => {
                    failed.fetch_add(1, Ordering::Relaxed);
                    let replay = format!("cargo xtask sim {case} --binary {}", binary.display());
                    println!("{case}: FAILED\n{error:#}\nreplay with: {replay}\n");
                }
            }
        }
        total
    };
    let mut total = Tally::default();
    thread::scope(|scope| {
        let threads = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        // One more, since a run and its tracer often wait for each other.
        for worker in Vec::from_iter((0..=threads).map(|_| scope.spawn(work))) {
            total += worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
    });
    println!("in all: {total}");
    let failed = failed.into_inner();
    ensure!(
        failed == 0,
        "{failed} of {} simulations failed; each is shown with its replay",
        cases.len()
    );
    Ok(total)
}
