//! The flags of `report`.

use std::path::{Path, PathBuf};

use clap::Args;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use sessionize_engine::values;

use super::{OutputArgs, wrong_usage};

#[derive(Args)]
pub(crate) struct ReportArgs {
    #[command(flatten)]
    pub output: OutputArgs,

    /// Where to write the page, or - for standard output [default: report.html in --out]
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,

    /// Start here: a date in UTC, an RFC 3339 time, or a duration before now, as in 7d [default: the first hit]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub since: Option<i64>,

    /// Stop before this date or time [default: after the last hit]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub until: Option<i64>,

    /// Show addresses in full, and the tokens and emails in paths
    #[arg(long)]
    pub show_addresses: bool,

    /// Do not say where the page went; warnings and errors remain
    #[arg(long, short)]
    pub quiet: bool,
}

impl ReportArgs {
    pub(crate) fn is_to_stdout(&self) -> bool {
        self.html.as_deref() == Some(Path::new("-"))
    }

    /// Exits with status 2 on flags that contradict each other.
    pub(crate) fn check(&self) {
        if self.since.zip(self.until).is_some_and(|(since, until)| since >= until) {
            wrong_usage("--since must be before --until, which is the first moment left out");
        }
        if self.output.json && self.is_to_stdout() {
            wrong_usage("--json and --html - both need standard output; give --html a file");
        }
    }
}

/// Seconds since the epoch.
fn parse_time(text: &str) -> Result<i64, String> {
    if let Ok(back) = values::parse_duration(text) {
        return Ok(Timestamp::now().as_second() - back.as_secs() as i64);
    }
    let in_utc = |_| TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?);
    let time = text.parse::<Timestamp>().or_else(in_utc).map_err(|_| {
        "give a date as in 2026-03-02, a time as in 2026-03-02T10:00:00+01:00, or a duration as in 7d"
    })?;
    Ok(time.as_second())
}
