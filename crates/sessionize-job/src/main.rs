//! The `sessionize` binary. [`cli`] defines the flags, and [`commands`] acts on them by calling
//! `sessionize-engine` and the other libraries.

// The layers stand from the ground up, and none imports from a later one.

mod allocator;
mod console;

mod advice;
mod watch;

mod cli;
mod outcome;
mod reading;

mod follow;
mod spark;

mod commands;

use std::process::ExitCode;

use crate::cli::Command;

fn main() -> ExitCode {
    quiet_storage_panics();
    let cli = cli::parse();
    console::log_events(cli.verbose);
    let problems = match cli.command {
        Command::Run(args) => commands::run(&args),
        Command::Follow(args) => commands::follow(&args),
        Command::Watch(args) => commands::watch(&args),
        Command::Serve(args) => commands::serve(&args),
        Command::Query(args) => commands::query(&args),
        Command::Export(args) => commands::export(&args),
        Command::Report(args) => commands::report(&args),
        Command::Recompute(args) => commands::recompute(&args),
        Command::Erase(args) => commands::erase(&args),
        Command::Status(args) => commands::status(&args),
        Command::Sources(args) => commands::sources(&args),
        Command::Reap(args) => commands::reap(&args),
        Command::Verify(args) => commands::verify(&args),
        Command::Reload(args) => commands::reload(&args),
        Command::Inspect(args) => commands::inspect(&args),
        Command::Spark(args) => commands::spark(&args),
        Command::SparkTask => commands::spark_task(),
        Command::Worker(mode) => commands::worker(&mode),
        Command::Completions { shell } => cli::manual::completions(shell).map(|()| Vec::new()),
        Command::Man => cli::manual::man().map(|()| Vec::new()),
    };
    let problems = problems.unwrap_or_else(|fatal| vec![fatal]);
    for problem in &problems {
        console::error(advice::explain(problem));
    }
    if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// redb panics on some damaged files. `state-store` catches that, and reports the damage by name.
fn quiet_storage_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|place| place.file().contains("/redb-")) {
            report(panic);
        }
    }));
}
