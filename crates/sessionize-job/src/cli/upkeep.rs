//! The flags of `reap`, `verify`, `reload`, `recompute` and `erase`.

use std::net::IpAddr;

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};

use super::{MirrorArgs, OutputArgs, ResourceArgs, SettingArgs};

#[derive(Args)]
pub(crate) struct ReapArgs {
    /// Say what would be deleted, and change nothing
    #[arg(long)]
    pub dry_run: bool,

    #[command(flatten)]
    pub output: OutputArgs,

    /// Print no summary; errors remain
    #[arg(long, short)]
    pub quiet: bool,

    #[command(flatten)]
    pub resources: ResourceArgs,
}

#[derive(Args)]
pub(crate) struct ReloadArgs {
    #[command(flatten)]
    pub mirrors: MirrorArgs,

    #[command(flatten)]
    pub output: OutputArgs,

    /// Print no summary; errors remain
    #[arg(long, short)]
    pub quiet: bool,

    #[command(flatten)]
    pub resources: ResourceArgs,
}

#[derive(Args)]
pub(crate) struct VerifyArgs {
    /// Write again what is damaged, from the state
    #[arg(long)]
    pub repair: bool,

    /// Repair even if that drops sealed rows, which only the damaged files held
    #[arg(long, requires = "repair")]
    pub force: bool,

    #[command(flatten)]
    pub output: OutputArgs,

    /// Print no progress and no summary; errors remain
    #[arg(long, short)]
    pub quiet: bool,

    #[command(flatten)]
    pub resources: ResourceArgs,
}

#[derive(Args)]
pub(crate) struct RecomputeArgs {
    /// Delete the rows that a shorter --keep no longer keeps
    #[arg(long)]
    pub force: bool,

    #[command(flatten)]
    pub output: OutputArgs,

    /// Print no progress and no summary; errors remain
    #[arg(long, short)]
    pub quiet: bool,

    #[command(flatten)]
    pub mirrors: MirrorArgs,

    #[command(flatten)]
    pub resources: ResourceArgs,

    #[command(
        flatten,
        next_help_heading = "Settings (those of run; one that decides how lines are read cannot change)"
    )]
    pub settings: SettingArgs,
}

#[derive(Args)]
#[command(group(ArgGroup::new("whom").required(true)))]
pub(crate) struct EraseArgs {
    /// The user_id to erase; under --anonymize, the real one
    #[arg(long, value_name = "ID", group = "whom", value_parser = NonEmptyStringValueParser::new())]
    pub user: Option<String>,

    /// Erase the users whose id or rows hold this address
    #[arg(long, value_name = "ADDRESS", group = "whom")]
    pub client: Option<IpAddr>,

    /// Say what would be erased, and erase nothing
    #[arg(long)]
    pub dry_run: bool,

    /// Erase more than 20 users
    #[arg(long)]
    pub force: bool,

    #[command(flatten)]
    pub output: OutputArgs,

    /// Print no progress and no summary; errors remain
    #[arg(long, short)]
    pub quiet: bool,

    #[command(flatten)]
    pub mirrors: MirrorArgs,

    #[command(flatten)]
    pub resources: ResourceArgs,
}
