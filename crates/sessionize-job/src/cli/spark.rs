//! The flags of `spark`.

use std::ffi::OsString;

use clap::Args;

use super::SettingArgs;
use super::size::parse_size;

#[derive(Args)]
pub(crate) struct SparkArgs {
    /// Log files (plain or compressed), directories or globs, wherever Spark can reach
    #[arg(required = true, value_name = "SOURCE", value_parser = parse_location)]
    pub sources: Vec<String>,

    /// The directory for the tables, wherever Spark can reach; an earlier job's are replaced
    #[arg(long, value_name = "DIR", value_parser = parse_location)]
    pub out: String,

    /// Print the result as one JSON object on standard output
    #[arg(long)]
    pub json: bool,

    /// Print no summary; warnings, errors and Spark's own messages remain
    #[arg(long, short)]
    pub quiet: bool,

    /// How much text one task reads [default: 128M, or less so that all cores work]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub split_size: Option<u64>,

    /// How many tasks share the users [default: one per 256M of text, at least one per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub partitions: Option<u32>,

    /// Memory for each task to use, outside the JVM, before spilling to disk
    #[arg(long, value_name = "SIZE", default_value = "256M", value_parser = parse_size)]
    pub memory: u64,

    /// Passed on to spark-submit, as in -- --master yarn --num-executors 20
    #[arg(last = true, value_name = "SPARK-SUBMIT-ARGS")]
    pub submit_args: Vec<OsString>,

    #[command(flatten, next_help_heading = "Settings (those of run; --lateness has no effect)")]
    pub settings: SettingArgs,
}

fn parse_location(text: &str) -> Result<String, &'static str> {
    match text {
        "" => Err("give a path or a URI"),
        "-" => Err("executors cannot share a pipe; give a path or a URI"),
        _ => Ok(text.to_owned()),
    }
}
