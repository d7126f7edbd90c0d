//! Measures `sessionize follow`: how soon lines show under load, and what grows over months.

mod delay;
mod feed;
mod follower;
mod keep;
mod months;
mod parts;

use anyhow::{Result, ensure};
use clap::value_parser;

use super::{Bench, machine};

#[derive(clap::Args)]
#[group(id = "follow")]
#[command(next_help_heading = "For follow")]
pub(super) struct Args {
    /// Lines to write each second
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u64).range(100..=10_000_000))]
    rate: u64,
    /// For how long; 0 leaves this part out
    #[arg(long, default_value_t = 120)]
    seconds: u32,
    /// Seconds between commits meanwhile
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    interval: u32,
    /// Days of event time to replay, an hour a commit; 0 leaves this part out
    #[arg(long, default_value_t = 90, value_parser = value_parser!(u32).range(..=3650))]
    days: u32,
    /// Days to keep while a year is replayed; 0 leaves this part out
    #[arg(long, default_value_t = 30)]
    keep: u32,
}

pub(super) fn run(bench: &Bench<'_>) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "this scenario reads /proc; run it on Linux");
    let args = &bench.args.follow;
    if args.seconds > 0 {
        delay::run(bench, args)?;
    }
    if args.days > 0 {
        months::run(bench, args.days)?;
    }
    if args.keep > 0 {
        keep::run(bench, args.keep)?;
    }
    println!("{}.\n{}.", machine::describe(), bench.version()?);
    Ok(())
}
