//! The command line: every command and flag, defined once.

mod follow;
mod inspect;
pub(crate) mod manual;
mod questions;
mod run;
mod serve;
mod settings;
mod shared;
mod size;
mod spark;
#[cfg(test)]
mod surface;
mod upkeep;
mod watch;
mod words;
mod worker;

use clap::{Parser, Subcommand};

pub(crate) use self::follow::FollowArgs;
pub(crate) use self::inspect::InspectArgs;
pub(crate) use self::questions::{ExportArgs, ExportFormat, QueryArgs, ReportArgs};
pub(crate) use self::run::RunArgs;
pub(crate) use self::serve::{AccessArgs, ServeArgs};
pub(crate) use self::settings::SettingArgs;
pub(crate) use self::shared::{MirrorArgs, OutputArgs, ResourceArgs};
pub(crate) use self::spark::SparkArgs;
pub(crate) use self::upkeep::{EraseArgs, ReapArgs, RecomputeArgs, ReloadArgs, VerifyArgs};
pub(crate) use self::watch::WatchArgs;
pub(crate) use self::words::parse;
pub(crate) use self::words::wrong_usage;
pub(crate) use self::worker::{SpecArgs, WorkerMode};

/// Turns web access logs into exact session tables.
#[derive(Parser)]
#[command(name = "sessionize", version, arg_required_else_help = true, max_term_width = 100)]
#[command(
    bin_name = "sessionize",
    after_help = "Examples:
  sessionize run /var/log/nginx
  sessionize serve
  sessionize help run"
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// Log each decision about a source on standard error; -vv adds unchanged files and each stage's time
    #[arg(long, short, global = true, action = clap::ArgAction::Count, display_order = 100)]
    pub verbose: u8,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Read what is new in the logs, update the tables, and exit
    #[command(after_help = "Examples:
  sessionize run /var/log/nginx
  zcat old/*.gz | sessionize run - --out stats --gap 1h")]
    Run(RunArgs),

    /// Keep the tables up to date as the logs grow, until SIGINT or SIGTERM
    #[command(after_help = "Examples:
  sessionize follow /var/log/nginx --lateness 1h --serve
  tail -n +1 -F access.log | sessionize follow - --interval 1s")]
    Follow(FollowArgs),

    /// Show who is hitting the server right now, in the terminal and with no output
    #[command(
        after_help = "Examples:\n  sessionize watch /var/log/nginx/access.log\n  sessionize watch access.log --once --by client_ip --filter status=5xx"
    )]
    Watch(WatchArgs),

    /// Show an output as a dashboard, in which every row is a filter
    #[command(after_help = "Examples:
  sessionize serve --out stats
  SESSIONIZE_PASSWORD=... sessionize serve --listen 8080 --allow-host stats.example.com")]
    Serve(ServeArgs),

    /// Count visits or hits, or follow visits through a funnel
    #[command(after_help = "Examples:
  sessionize query visits --by source --filter verdict=person --period last-week --compare
  sessionize query hits --by path --filter status=5xx --since 2h
  sessionize query funnel --step '/shop/*' --step /cart --step 'POST /pay 3xx' --by channel")]
    Query(QueryArgs),

    /// Write a table's rows to standard output as CSV, JSON lines or Parquet
    #[command(after_help = "Examples:
  sessionize export sessions --filter verdict=person --period last-month >visits.csv
  sessionize export hits --filter status=5xx --columns timestamp,path,client_ip --format jsonl")]
    Export(ExportArgs),

    /// Write one offline HTML page about visits, sources, bots and errors, from the tables
    #[command(after_help = "Examples:
  sessionize report --out stats --since 7d --filter 'channel=Paid Search'
  sessionize report --since 2026-03-01 --until 2026-04-01 --html march.html")]
    Report(ReportArgs),

    /// Make all tables again from the stored hits, under other settings and with no logs
    #[command(
        after_help = "Example:\n  sessionize recompute --out stats --gap 1h --not-page '^/internal/'"
    )]
    Recompute(RecomputeArgs),

    /// Remove a user, or the users of an address, from every table, copy and mirror, for good
    #[command(after_help = "Examples:
  sessionize erase --client 203.0.113.77 --dry-run
  sessionize erase --user ann --to postgres://web@db/stats")]
    Erase(EraseArgs),

    /// Show an output's settings, tables and sources; works during a write
    #[command(after_help = "Example:\n  sessionize status --out stats --json")]
    Status(OutputArgs),

    /// List every file met, and whether it is read, waiting, a copy, refused or not a log
    #[command(after_help = "Example:\n  sessionize sources --out stats --json")]
    Sources(OutputArgs),

    /// Show a log's format and how its first lines parse, or where and why they fail
    #[command(
        after_help = "Example:\n  sessionize inspect access.log --log-format '$remote_addr $msec $request_uri $status'"
    )]
    Inspect(InspectArgs),

    /// Delete superseded files, debris, week-old outputs, expired state and rows beyond --keep now
    #[command(after_help = "Example:\n  sessionize reap --out stats --dry-run")]
    Reap(ReapArgs),

    /// Check every part and the state against their checksums, and name what is damaged
    #[command(after_help = "Examples:
  sessionize verify --out stats
  sessionize verify --out stats --repair")]
    Verify(VerifyArgs),

    /// Replace whatever a mirror's tables hold with this output's rows
    #[command(mut_arg("to", |to| to.required(true)))]
    #[command(
        after_help = "Example:\n  sessionize reload --out stats --to postgres://web@db/stats"
    )]
    Reload(ReloadArgs),

    /// Write the same tables on a Spark cluster, in one go and without saved state
    #[command(after_help = "Example:
  sessionize spark hdfs:///logs/2026-03 --out hdfs:///stats/2026-03 -- --master yarn")]
    Spark(SparkArgs),

    /// One task of `spark`, on an executor
    #[command(hide = true)]
    SparkTask,

    #[command(flatten)]
    Worker(WorkerMode),

    /// Print the script that completes commands and flags in a shell
    #[command(after_help = "Examples:
  sessionize completions bash >~/.local/share/bash-completion/completions/sessionize
  sessionize completions fish >~/.config/fish/completions/sessionize.fish
  sessionize completions zsh >/usr/local/share/zsh/site-functions/_sessionize")]
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },

    /// Print the man page
    #[command(after_help = "Examples:
  sessionize man | man -l -
  sessionize man >/usr/local/share/man/man1/sessionize.1")]
    Man,
}
