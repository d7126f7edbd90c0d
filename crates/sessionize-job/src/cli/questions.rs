//! The flags of `query`, `export` and `report`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::shared::DEFAULT_OUT;
use super::{OutputArgs, ResourceArgs, wrong_usage};

/// Which rows count.
#[derive(Args)]
pub(crate) struct RowArgs {
    /// NAME=VALUE or NAME!=VALUE, where NAME is a column and * matches any text (repeatable)
    #[arg(long, value_name = "FILTER")]
    pub filter: Vec<String>,

    /// Start here: a date, a time, or a duration before now, as in 7d [default: the first hit]
    #[arg(long, value_name = "TIME")]
    pub since: Option<String>,

    /// Stop before this date or time [default: after the last hit]
    #[arg(long, value_name = "TIME")]
    pub until: Option<String>,

    /// today, yesterday, this-week, last-month, last-30-days and the like
    #[arg(long, value_name = "NAME", conflicts_with_all = ["since", "until"])]
    pub period: Option<String>,

    /// The zone of dates and times [default: the output's]
    #[arg(long, value_name = "TZ")]
    pub timezone: Option<String>,
}

fn named<'a>(
    name: &'a str,
    values: impl IntoIterator<Item = &'a String>,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    values.into_iter().map(move |value| (name, value.as_str()))
}

impl RowArgs {
    /// The flags as a question's parameters.
    pub(crate) fn words(&self) -> impl Iterator<Item = (&str, &str)> {
        let period = [
            ("since", &self.since),
            ("until", &self.until),
            ("period", &self.period),
            ("timezone", &self.timezone),
        ];
        named("filter", &self.filter)
            .chain(period.into_iter().flat_map(|(name, value)| named(name, value)))
    }
}

#[derive(Args)]
pub(crate) struct QueryArgs {
    /// What to count
    #[arg(value_parser = ["visits", "hits", "funnel"])]
    pub question: String,

    /// A row for each value of this column, or each minute, hour, day, week or month [default: the totals]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,

    /// A funnel's next step: a path, perhaps with a method and a status, as in 'POST /join 3xx' (repeatable)
    #[arg(long, value_name = "STEP")]
    step: Vec<String>,

    #[command(flatten)]
    rows: RowArgs,

    /// Add each row's figures for the period before
    #[arg(long)]
    compare: bool,

    /// Rank by this measure, or by value [default: visits or hits]
    #[arg(long, value_name = "MEASURE")]
    sort: Option<String>,

    /// How many values to show [default: 25]
    #[arg(long, value_name = "N")]
    limit: Option<String>,

    /// Work out only these measures, with commas between them [default: all]
    #[arg(long, value_name = "LIST")]
    measures: Option<String>,

    /// Print the rows as CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,

    #[command(flatten)]
    pub output: OutputArgs,

    #[command(flatten)]
    pub resources: ResourceArgs,
}

impl QueryArgs {
    pub(crate) fn words(&self) -> impl Iterator<Item = (&str, &str)> {
        let own = [
            ("by", &self.by),
            ("sort", &self.sort),
            ("limit", &self.limit),
            ("measures", &self.measures),
        ];
        let own = own.into_iter().flat_map(|(name, value)| named(name, value));
        own.chain(named("step", &self.step))
            .chain(self.compare.then_some(("compare", "")))
            .chain(self.rows.words())
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ExportFormat {
    Csv,
    Jsonl,
    Parquet,
}

#[derive(Args)]
pub(crate) struct ExportArgs {
    /// sessions, users, hits, rejects, traffic or top
    pub table: String,

    #[command(flatten)]
    pub rows: RowArgs,

    /// The columns to write, with commas between them [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub columns: Vec<String>,

    /// The form of the rows
    #[arg(long, default_value = "csv")]
    pub format: ExportFormat,

    /// In CSV, put no ' before text that a spreadsheet would take for a formula
    #[arg(long)]
    pub raw: bool,

    /// The directory that holds the tables
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    pub out: PathBuf,

    #[command(flatten)]
    pub resources: ResourceArgs,
}

#[derive(Args)]
pub(crate) struct ReportArgs {
    #[command(flatten)]
    pub output: OutputArgs,

    /// Where to write the page, or - for standard output [default: report.html in --out]
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,

    #[command(flatten)]
    pub rows: RowArgs,

    /// Show addresses in full, and the tokens and emails in paths
    #[arg(long)]
    pub show_addresses: bool,

    /// Do not say where the page went; warnings and errors remain
    #[arg(long, short)]
    pub quiet: bool,

    #[command(flatten)]
    pub resources: ResourceArgs,
}

impl ReportArgs {
    pub(crate) fn is_to_stdout(&self) -> bool {
        self.html.as_deref() == Some(Path::new("-"))
    }

    /// Exits with status 2 on flags that contradict each other.
    pub(crate) fn check(&self) {
        if self.output.json && self.is_to_stdout() {
            wrong_usage("--json and --html - both need standard output; give --html a file");
        }
    }
}
