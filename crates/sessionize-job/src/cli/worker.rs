//! The modes of the YTsaurus worker. Those that are seldom typed are listed under `map --help`.

use std::time::Duration;

use clap::{Args, Subcommand};
use sessionize_engine::{Settings, values};
use sessionize_ytsaurus::Sites;

#[derive(Subcommand)]
pub(crate) enum WorkerMode {
    /// Print the spec of a YTsaurus MapReduce operation that runs map and reduce
    #[command(after_help = "Example:
  sessionize yt-spec --input //logs/raw --sessions //stats/sessions --users //stats/users \\
    --rejects //stats/rejects --binary //bin/sessionize --site example.com")]
    YtSpec(SpecArgs),

    /// YTsaurus job: check YSON rows; write events to table 0 and rejects to table 1
    #[command(after_help = "Example:
  sessionize map --site example.com <rows.yson >events.yson 4>rejects.yson

Variants, which take the same options:
  map-one            Write table 0 only
  map-frames         Stop after framing
  map-parse          Stop after decoding
  map-one-dynamic    map-one through an untyped YSON value
  map-parse-dynamic  map-parse through an untyped YSON value
  map-one-skiff      map-one in Skiff
  map-parse-skiff    map-parse in Skiff")]
    Map(MapArgs),

    /// YTsaurus job: turn events grouped by user into sessions (table 0) and users (table 1)
    #[command(after_help = "Example:
  sessionize reduce --gap 1h <grouped.yson >sessions.yson 4>users.yson")]
    Reduce(ReduceArgs),

    /// YTsaurus job: map, with table 0 only
    #[command(hide = true)]
    #[command(after_help = "Example:\n  sessionize map-one <rows.yson >events.yson")]
    MapOne(MapArgs),

    /// YTsaurus job: find where each YSON row ends, and write nothing
    #[command(hide = true)]
    #[command(after_help = "Example:\n  sessionize map-frames <rows.yson")]
    MapFrames(MapArgs),

    /// YTsaurus job: decode YSON rows, and write nothing
    #[command(hide = true)]
    #[command(after_help = "Example:\n  sessionize map-parse <rows.yson")]
    MapParse(MapArgs),

    /// YTsaurus job: map-parse through an untyped YSON value
    #[command(hide = true)]
    #[command(after_help = "Example:\n  sessionize map-parse-dynamic <rows.yson")]
    MapParseDynamic(MapArgs),

    /// YTsaurus job: map-one through an untyped YSON value
    #[command(hide = true)]
    #[command(after_help = "Example:\n  sessionize map-one-dynamic <rows.yson >events.yson")]
    MapOneDynamic(MapArgs),

    /// YTsaurus job: map-parse in Skiff
    #[command(hide = true)]
    #[command(after_help = "Example:\n  sessionize map-parse-skiff <rows.skiff")]
    MapParseSkiff(MapArgs),

    /// YTsaurus job: map-one in Skiff
    #[command(hide = true)]
    #[command(after_help = "Example:\n  sessionize map-one-skiff <rows.skiff >events.skiff")]
    MapOneSkiff(MapArgs),
}

#[derive(Args)]
pub(crate) struct MapArgs {
    /// Referers from this host and its subdomains are internal (repeatable)
    #[arg(long, value_name = "HOST", value_parser = values::parse_host)]
    site: Vec<String>,
}

impl MapArgs {
    pub(crate) fn sites(&self) -> Sites {
        Sites::new(self.site.iter().filter(|host| *host != values::NONE))
    }
}

#[derive(Args)]
pub(crate) struct ReduceArgs {
    /// A longer pause starts a new session, as in 90s, 30m or 2h [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = values::parse_duration)]
    pub gap: Option<Duration>,
}

impl ReduceArgs {
    pub(crate) fn gap(&self) -> Duration {
        let default = || Duration::from_micros(Settings::default().gap().micros().unsigned_abs());
        self.gap.unwrap_or_else(default)
    }
}

#[derive(Args)]
pub(crate) struct SpecArgs {
    /// A table of rows to read (repeatable)
    #[arg(long, value_name = "PATH", default_value = "//path/to/input")]
    pub input: Vec<String>,

    /// The table of sessions to write
    #[arg(long, value_name = "PATH", default_value = "//path/to/sessions")]
    pub sessions: String,

    /// The table of users to write
    #[arg(long, value_name = "PATH", default_value = "//path/to/users")]
    pub users: String,

    /// The table of rejected rows to write
    #[arg(long, value_name = "PATH", default_value = "//path/to/rejects")]
    pub rejects: String,

    /// Where this binary was uploaded
    #[arg(long, value_name = "PATH", default_value = "//path/to/sessionize")]
    pub binary: String,

    #[command(flatten)]
    pub map: MapArgs,

    #[command(flatten)]
    pub reduce: ReduceArgs,
}
