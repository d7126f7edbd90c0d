//! The flags of `follow`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use sessionize_engine::values;

use super::serve::parse_address;
use super::{AccessArgs, MirrorArgs, OutputArgs, ResourceArgs, SettingArgs};

#[derive(Args)]
#[command(mut_arg("json", |json| json.help("Print one JSON object for each commit on standard output")))]
pub(crate) struct FollowArgs {
    /// Log files, directories to search, named pipes, or - for standard input; they need not exist yet
    #[arg(required = true, value_name = "SOURCE")]
    pub sources: Vec<PathBuf>,

    #[command(flatten)]
    pub output: OutputArgs,

    /// How often to commit; stretched if commits would take over a quarter of the time
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_interval)]
    pub interval: Duration,

    /// Serve the dashboard, /metrics and /healthz at a port, an address, or both [default: 127.0.0.1:9464]
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "localhost", value_parser = parse_address)]
    pub serve: Option<SocketAddr>,

    #[command(flatten)]
    pub access: AccessArgs,

    /// Print no line for each commit; warnings and errors remain
    #[arg(long, short)]
    pub quiet: bool,

    /// Count the changed lines of an edited file as new; delete the rows that the settings no longer keep
    #[arg(long)]
    pub force: bool,

    #[command(flatten)]
    pub mirrors: MirrorArgs,

    #[command(flatten)]
    pub resources: ResourceArgs,

    #[command(flatten, next_help_heading = super::settings::SAVED)]
    pub settings: SettingArgs,
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    let interval = values::parse_duration(text)?;
    let sensible = Duration::from_millis(1)..=Duration::from_secs(86_400);
    Ok(sensible
        .contains(&interval)
        .then_some(interval)
        .ok_or("give between 1ms and 1d, as in 5s")?)
}
