//! The flags of `sessionize watch`.

use std::path::PathBuf;

use clap::Args;

use super::SettingArgs;
use crate::watch::Column;

#[derive(Args)]
pub(crate) struct WatchArgs {
    /// Log files (plain or compressed), directories, or - for standard input
    #[arg(value_name = "SOURCE", required = true)]
    pub sources: Vec<PathBuf>,

    /// Count only hits with NAME=VALUE or NAME!=VALUE, where NAME is one of those of --by
    #[arg(long, value_name = "FILTER")]
    pub filter: Vec<String>,

    /// Read to the end, and print one list
    #[arg(long)]
    pub once: bool,

    /// The list to print
    #[arg(long, value_name = "NAME", default_value = "path", requires = "once")]
    pub by: Column,

    /// Print it as JSON
    #[arg(long, requires = "once")]
    pub json: bool,

    #[command(flatten, next_help_heading = "How lines are read (as for run)")]
    pub settings: SettingArgs<true>,
}
