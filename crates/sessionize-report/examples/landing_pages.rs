//! Prints the pages on which visits start, from the output directory given as the argument.

use std::env;
use std::path::Path;

use sessionize_report::text::counted;
use sessionize_report::{Error, Options, read};

fn main() -> Result<(), Error> {
    let Some(out) = env::args_os().nth(1) else {
        println!("Give the directory that `sessionize run` wrote, as in sessionize-out.");
        return Ok(());
    };
    let report = read(Path::new(&out), Options::default())?;
    println!("{}", counted(report.totals.visits, "visit"));
    for page in &report.landings.rows {
        println!("{:>8} {} ({})", page.visits, page.name, counted(page.bounces, "bounce"));
    }
    Ok(())
}
