//! `sessionize watch`: the live view, or one of its lists.

use std::fmt::Write;
use std::io::{self, IsTerminal};

use anyhow::{Error, Result};
use log_source::Sources;
use serde_json::json;
use sessionize_engine::{Rules, Settings};
use sessionize_report::Filters;

use crate::cli::{WatchArgs, wrong_usage};
use crate::console::{self, counted};
use crate::reading::with_advice;
use crate::watch::{self, Column, Feed};

/// How many rows are printed for a person.
const ROWS: usize = 20;

pub(crate) fn watch(args: &WatchArgs) -> Result<Vec<Error>> {
    let (filters, names) =
        (Filters::parse(&args.filter).map_err(with_advice)?, Column::ALL.map(Column::name));
    if let Some(name) = filters.names().find(|name| !names.contains(name)) {
        wrong_usage(format!("watch cannot filter by {name:?}; it has {}", names.join(", ")));
    }
    if !args.once && !io::stdout().is_terminal() {
        wrong_usage("the view needs a terminal; add --once to print a list");
    }
    let mut feed = Feed::new(
        Rules::new(&Settings::default().overridden_by(&args.settings.overrides))?,
        filters,
    )?;
    if !args.once {
        return watch::show(feed, &args.sources).map(|()| Vec::new());
    }
    let summary = feed.read(&Sources::open(&args.sources)?)?;
    console::warn_of_some(&Vec::from_iter(summary.warnings.iter().map(ToString::to_string)));
    for (lines, why) in [
        (feed.rejected(), "unreadable; `sessionize inspect FILE` shows why"),
        (summary.pending, "not whole yet"),
    ] {
        if lines > 0 {
            console::warn(format!("left out {} as {why}", counted(lines, "line")));
        }
    }
    let figures = watch::totals(&feed)?;
    let rows = &figures.lists[args.by as usize];
    if args.json {
        let row = |(value, hits): &(Vec<u8>, u64)| json!({"value": (!value.is_empty()).then(|| String::from_utf8_lossy(value)), "hits": hits});
        console::print_json(
            &json!({"hits": figures.hits(), "rows": Vec::from_iter(rows.iter().map(row))}),
        )?;
    } else {
        let mut text = format!(
            "{}. The heaviest by {}, as estimates:",
            counted(figures.hits(), "hit"),
            args.by.name()
        );
        for (value, hits) in rows.iter().take(ROWS) {
            write!(text, "\n{hits:>12}  {}", watch::shown(value))?;
        }
        console::print(text)?;
    }
    let no_log = (summary.logs == 0 && summary.failures.is_empty())
        .then(|| anyhow::anyhow!("there is no access log; `sessionize inspect FILE` shows why"));
    Ok(summary.failures.into_iter().map(Error::from).chain(no_log).collect())
}
