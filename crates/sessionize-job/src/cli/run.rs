//! The flags of `run`.

use std::path::PathBuf;

use clap::Args;

use super::{MirrorArgs, OutputArgs, ResourceArgs, SettingArgs};

#[derive(Args)]
pub(crate) struct RunArgs {
    /// Log files (plain or compressed), archives, directories to search, s3://, gs:// or az:// prefixes, or - for standard input
    #[arg(required = true, value_name = "SOURCE")]
    pub sources: Vec<PathBuf>,

    #[command(flatten)]
    pub output: OutputArgs,

    /// Print no progress and no summary; warnings and errors remain
    #[arg(long, short)]
    pub quiet: bool,

    /// Start afresh from the given sources; the old output is kept for seven days
    #[arg(long)]
    pub rebuild: bool,

    /// Count the changed lines of an edited file as new; delete the rows that the settings no longer keep; rebuild even if that drops the rows of sources that are not given
    #[arg(long)]
    pub force: bool,

    #[command(flatten)]
    pub mirrors: MirrorArgs,

    #[command(flatten)]
    pub resources: ResourceArgs,

    #[command(flatten, next_help_heading = super::settings::SAVED)]
    pub settings: SettingArgs,
}
