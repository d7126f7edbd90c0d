//! `cargo xtask bench`: one module per scenario, over the helpers of [`Bench`].

mod follow;
mod formats;
mod gzip;
mod increment;
mod machine;
mod mirror;
mod peers;
mod query;
mod scale;
mod sketch;
mod spark;
mod totals;
mod watch;
mod worker;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use serde::Deserialize;
use tempfile::TempDir;

use crate::logs::{Format, LargeLog, Shape};
use crate::measure::Cost;
use crate::workspace::Workspace;
use crate::{process, table};

const MIB: f64 = (1 << 20) as f64;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scenario {
    /// The same job in DuckDB, Polars and ClickHouse, checked to agree
    Peers,
    /// Questions beside DuckDB on the same files, and whole views of the dashboard
    Query,
    /// Later runs beside the first: 100 more lines, 1% more, nothing new, and 20,000 archives already read
    Increment,
    /// One thread and two, ten times the lines (12 GB of disk), and those under --memory 512M
    Scale,
    /// One large gzip file and a month of rotated ones, beside decompressing alone
    Gzip,
    /// A PostgreSQL mirror's first load beside `psql \copy`, and the rows that 1% more lines send
    Mirror,
    /// The same hits in every log format, checked to agree: cost per byte beside combined's
    Formats,
    /// `follow`: the delay from write to table under load, and what grows over 90 days
    Follow,
    /// `watch` beside `run --no-hits`, and its lists beside exact counts
    Watch,
    /// Each sketch beside a mutex, periodic merging and asap_sketchlib: speed and live error
    Sketch,
    /// Each mode of the YTsaurus worker on one core, beside the crate ytsaurus-job
    Worker,
    /// `sessionize spark` beside Spark's own session_window, checked to agree
    Spark,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to measure
    #[arg(default_value = "peers")]
    scenario: Scenario,
    /// Lines in each log, or items for each sketch; for `formats` and `worker` the default is 1000000
    #[arg(long, default_value_t = 5_000_000, value_parser = value_parser!(u64).range(1..))]
    #[arg(default_value_if("scenario", "formats", "1000000"))]
    #[arg(default_value_if("scenario", "worker", "1000000"))]
    lines: u64,
    /// Runs of each command; the median time is reported
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// Threads that feed each sketch
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u32).range(1..=1024))]
    threads: u32,
    /// Who visits
    #[arg(long, value_delimiter = ',', default_value = "site")]
    shape: Vec<Shape>,
    /// How lines are written; for `mirror`, `query`, `watch` and `spark` the default is combined
    #[arg(long, value_delimiter = ',', default_value = "combined,json")]
    #[arg(default_value_if("scenario", "mirror", "combined"))]
    #[arg(default_value_if("scenario", "query", "combined"))]
    #[arg(default_value_if("scenario", "watch", "combined"))]
    #[arg(default_value_if("scenario", "spark", "combined"))]
    format: Vec<Format>,
    /// Another seed gives other logs of the same kind
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Whether each engine of `peers` also writes a row for each hit
    #[arg(long, value_delimiter = ',', default_value = "false,true")]
    hits: Vec<bool>,
    /// Seconds of rest before each timed run of `peers`, in which free memory goes cold as under cron
    #[arg(long, default_value_t = 6)]
    pause: u64,
    /// Add one run of GoAccess, which must be installed, to `peers` or `watch`
    #[arg(long)]
    goaccess: bool,
    /// Time this executable instead of building one
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    #[command(flatten)]
    follow: follow::Args,
}

/// What every scenario starts from.
struct Bench<'a> {
    workspace: &'a Workspace,
    args: &'a Args,
    binary: PathBuf,
}

impl Bench<'_> {
    /// Each chosen shape in each chosen format.
    fn logs(&self) -> impl Iterator<Item = LargeLog> {
        let Args { lines, seed, shape, format, .. } = self.args;
        shape.iter().flat_map(move |&shape| {
            format.iter().map(move |&format| LargeLog { lines: *lines, seed: *seed, shape, format })
        })
    }

    /// An empty directory, removed when dropped. It is not under `/tmp`, which may be in memory.
    fn scratch(&self) -> Result<TempDir> {
        Ok(tempfile::tempdir_in(self.workspace.cache("scratch")?)?)
    }

    /// `sessionize run LOG --out OUT`, with default settings.
    fn sessionize(&self, log: &Path, out: &Path) -> Command {
        let mut command = Command::new(&self.binary);
        command.arg("run").arg(log).arg("--out").arg(out).arg("--quiet");
        command
    }

    /// A run that is fast because it misses lines must not give a figure.
    fn check_counted(&self, out: &Path, expected: u64) -> Result<()> {
        #[derive(Deserialize)]
        struct Status {
            sources: Vec<Source>,
        }
        #[derive(Deserialize)]
        struct Source {
            lines: u64,
        }
        let json =
            process::read(Command::new(&self.binary).args(["status", "--json", "--out"]).arg(out))?;
        let Status { sources } = serde_json::from_str(&json)?;
        let counted: u64 = sources.iter().map(|source| source.lines).sum();
        ensure!(counted == expected, "sessionize counted {counted} lines of {expected}");
        Ok(())
    }

    fn version(&self) -> Result<String> {
        process::read(Command::new(&self.binary).arg("--version"))
    }
}

/// The floor of any job, which also brings the log into the page cache.
fn count_lines(log: &Path) -> Result<Cost> {
    Cost::of(Command::new("wc").arg("-l").arg(log))
}

/// Prints the heading of the figures for `log`, which is at `path`.
fn print_heading(log: LargeLog, path: &Path) -> Result<()> {
    let LargeLog { lines, seed, shape, format } = log;
    let (format, size) = (format.description(), path.metadata()?.len() as f64 / MIB);
    println!("### {format}: {lines} lines, {size:.0} MiB, shape {shape}, seed {seed}\n");
    Ok(())
}

/// A table of what each of `runs` cost, with times also as ratios to the first.
fn cost_table(subject: &str, ratio: &str, runs: &[(&str, &[Cost])]) -> String {
    let costs = Vec::from_iter(runs.iter().map(|(name, runs)| (*name, Cost::summarize(runs))));
    let row = |(name, Cost { seconds, peak_bytes }): &(&str, Cost)| {
        [
            (*name).to_owned(),
            format!("{seconds:.3}"),
            format!("{:.3}", seconds / costs[0].1.seconds),
            format!("{:.0}", *peak_bytes as f64 / MIB),
        ]
    };
    table::markdown([subject, "seconds", ratio, "peak MiB"], &Vec::from_iter(costs.iter().map(row)))
}

pub(crate) fn run(workspace: &Workspace, args: &Args) -> Result<()> {
    let bench = || -> Result<Bench<'_>> {
        let binary = match &args.binary {
            Some(path) => {
                path.canonicalize().with_context(|| format!("cannot find {}", path.display()))?
            }
            None => workspace.release_binary()?,
        };
        Ok(Bench { workspace, args, binary })
    };
    match args.scenario {
        Scenario::Peers => peers::run(&bench()?),
        Scenario::Query => query::run(&bench()?),
        Scenario::Increment => increment::run(&bench()?),
        Scenario::Mirror => mirror::run(&bench()?),
        Scenario::Scale => scale::run(&bench()?),
        Scenario::Gzip => gzip::run(&bench()?),
        Scenario::Formats => formats::run(&bench()?),
        Scenario::Follow => follow::run(&bench()?),
        Scenario::Watch => watch::run(&bench()?),
        Scenario::Sketch => sketch::run(workspace, args),
        Scenario::Worker => worker::run(&bench()?),
        Scenario::Spark => spark::run(&bench()?),
    }
}
