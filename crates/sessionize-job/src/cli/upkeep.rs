//! The flags of `reap`, `verify`, `reload` and `recompute`.

use clap::Args;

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
