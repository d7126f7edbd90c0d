//! The workspace's chores, run as `cargo xtask COMMAND`.

mod bench;
mod dist;
mod fixtures;
mod logs;
mod measure;
mod packages;
mod process;
mod profile_guided;
mod record;
mod sim;
mod spark;
mod table;
mod test_all;
mod venv;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

use crate::workspace::Workspace;

/// Checks, fixtures and benchmarks for the sessionize workspace.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every formatter check, linter and test
    TestAll(test_all::Args),
    /// Rewrite the logs under fixtures/, or with --lines write a large one for benchmarks
    Fixtures(fixtures::Args),
    /// Have real servers write the logs under crates/access-log/tests/recorded again
    RecordLogs,
    /// Time the release binary
    Bench(bench::Args),
    /// Run the binary through seeded rotations, crashes and full disks
    Sim(sim::Args),
    /// Build the archive for users, with its checksum, and try it
    Dist(dist::Args),
    /// Package the crates, and run each library's README in a new project (takes minutes)
    CheckPackages(packages::Args),
    /// Run a command, then print its time and peak memory as JSON
    #[command(hide = true)]
    Measure(measure::Args),
}

fn run(task: Task) -> anyhow::Result<()> {
    match task {
        Task::TestAll(args) => test_all::run(&Workspace::locate()?, &args),
        Task::Fixtures(args) => fixtures::run(&Workspace::locate()?, &args),
        Task::RecordLogs => record::run(&Workspace::locate()?),
        Task::Bench(args) => bench::run(&Workspace::locate()?, &args),
        Task::Sim(args) => sim::run(&Workspace::locate()?, &args),
        Task::Dist(args) => dist::run(&Workspace::locate()?, &args),
        Task::CheckPackages(args) => packages::run(&Workspace::locate()?, &args),
        Task::Measure(args) => measure::run(&args),
    }
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
