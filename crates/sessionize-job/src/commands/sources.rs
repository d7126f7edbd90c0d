//! `sessionize sources`. It takes no lock, and so works while another process writes.

use std::fmt;

use anyhow::{Error, Result};
use log_source::FileMet;
use serde::Serialize;
use sessionize_engine::Output;

use crate::cli::OutputArgs;
use crate::console::{self, counted};

#[derive(Serialize)]
struct Listing {
    sources: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    path: String,
    state: &'static str,
    reason: Option<String>,
    id: Option<u64>,
    lines: Option<u64>,
    format: Option<String>,
    first_hit: Option<String>,
    last_hit: Option<String>,
}

impl From<FileMet> for Row {
    fn from(FileMet { path, standing, reason, source, .. }: FileMet) -> Self {
        let (id, known) = source.unzip();
        let span = known.as_ref().and_then(|known| known.span());
        let time = |micros| Some(jiff::Timestamp::from_microsecond(micros).ok()?.to_string());
        Self {
            path: path.display().to_string(),
            state: standing.as_str(),
            reason,
            id,
            lines: known.as_ref().map(|known| known.lines()),
            format: known
                .map(|known| known.format().to_owned())
                .filter(|format| !format.is_empty()),
            first_hit: span.and_then(|span| time(span.start().micros())),
            last_hit: span.and_then(|span| time(span.end().micros())),
        }
    }
}

pub(crate) fn sources(args: &OutputArgs) -> Result<Vec<Error>> {
    let files = sessionize_engine::files_met(&Output::existing(&args.out)?)?;
    let listing = Listing { sources: files.into_iter().map(Row::from).collect() };
    console::print_result(&listing, args.json, false).map(|()| Vec::new())
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for row in &self.sources {
            writeln!(f, "{:<10} {}", row.state, row.path)?;
            let span = row.first_hit.as_ref().zip(row.last_hit.as_ref());
            let details = [
                row.lines.map(|lines| counted(lines, "line")),
                row.format.clone(),
                span.map(|(first, last)| format!("from {first} to {last}")),
                row.reason.clone(),
            ];
            writeln!(f, "{:<10} {}", "", Vec::from_iter(details.into_iter().flatten()).join("; "))?;
        }
        write!(f, "{} in all", counted(self.sources.len() as u64, "file"))
    }
}
