//! Counts what is new in some logs: `cargo run -p sessionize-engine --example count -- OUT LOG...`

use std::error::Error;
use std::path::PathBuf;

use sessionize_engine::{Job, Output, Overrides, Pace, Reaper, Resources, Sources, table_names};

fn main() -> Result<(), Box<dyn Error>> {
    let paths = Vec::from_iter(std::env::args_os().skip(1).map(PathBuf::from));
    let (out, logs) = paths.split_first().ok_or("give an output directory, and then some logs")?;

    let mut job = Job::open(Output::at(out), &Overrides::default(), Resources::default())?;
    let pass = job.pass(&Sources::open(logs)?)?;
    Reaper::new(Pace::Run).tick(&mut job)?;

    pass.sources.failures.iter().for_each(|failure| eprintln!("{failure}"));
    println!("{} new lines", pass.counts.lines());
    let totals = pass.totals.unwrap_or_default();
    table_names().for_each(|name| println!("{name}: {} rows", totals.rows(name)));
    Ok(())
}
