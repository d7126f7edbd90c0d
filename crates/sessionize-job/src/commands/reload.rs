//! `sessionize reload`.

use anyhow::{Error, Result};
use sessionize_engine::{Job, Mode, Output, Overrides};

use super::run::update_mirrors;
use super::summary::SentLine;
use crate::cli::ReloadArgs;
use crate::{advice, console};

pub(crate) fn reload(args: &ReloadArgs) -> Result<Vec<Error>> {
    let (mirrors, output) = (args.mirrors.open(), Output::existing(&args.output.out)?);
    let mut job = Job::open(output, &Overrides::default(), args.resources.get())?;
    advice::say(job.take_notices());
    let mut failures = Vec::new();
    let sent = update_mirrors(&job, &mirrors, Mode::Replace, &mut failures)?;
    if args.output.json {
        failures.extend(console::print_json(&serde_json::json!({ "mirrors": sent })).err());
    } else if !args.quiet {
        failures.extend(sent.iter().try_for_each(|sent| console::print(SentLine(sent))).err());
    }
    Ok(failures)
}
