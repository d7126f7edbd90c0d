//! From the Parquet tables to a [`TrafficReport`], in bounded memory and without the job's state.

mod clients;
mod period;
mod privacy;
mod sessions;
mod sources;
mod sums;
mod tables;
mod top;
mod traffic;

use std::io;
use std::path::Path;
use std::thread;
use std::time::Duration;

use self::period::Periods;
pub(crate) use self::tables::FileListing;
use self::tables::Tables;
use crate::error::{Error, Result};
use crate::figures::{NamedCount, PeriodTotals, Span, TrafficReport};

/// How often to start over when a commit takes a file away.
const ATTEMPTS: u32 = 8;

/// What to report on. The default is all rows, with addresses masked, read on one thread.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The first second to count, since the epoch. It is moved back to the start of its window.
    pub since: Option<i64>,
    /// The first second to leave out. It is moved on to the end of its window.
    pub until: Option<i64>,
    /// Whether to show addresses in full, and the tokens and email addresses in paths.
    pub show_addresses: bool,
    /// How many files to read at once; 0 counts as 1. Each thread takes memory for its own sums.
    pub threads: usize,
}

/// Reads the tables in the output directory `out`. It takes no lock, so it works during a write.
pub fn read(out: &Path, options: Options) -> Result<TrafficReport> {
    if options.since.zip(options.until).is_some_and(|(since, until)| since >= until) {
        return Err(Error::EmptyPeriod);
    }
    let mut attempt = 1;
    loop {
        match Tables::open(out).and_then(|tables| read_tables(&tables, options)) {
            Err(error) if attempt < ATTEMPTS && is_missing_file(&error) => {
                thread::sleep(Duration::from_millis(5) * attempt);
                attempt += 1;
            }
            outcome => return outcome,
        }
    }
}

fn is_missing_file(error: &Error) -> bool {
    matches!(error, Error::NoTable { source, .. } | Error::Open { source, .. }
        if source.kind() == io::ErrorKind::NotFound)
}

fn read_tables(tables: &Tables, options: Options) -> Result<TrafficReport> {
    let mut report = TrafficReport {
        narrowed: options.since.is_some() || options.until.is_some(),
        masked: !options.show_addresses,
        ..TrafficReport::default()
    };
    report.quality.rejects = rejects(tables)?;
    let periods = Periods::find(&tables.traffic, options)?;
    report.period = periods.shown;

    // One for each of the periods' spans, the report's own first.
    let mut totals = vec![PeriodTotals::default(); periods.spans.len()];
    traffic::gather(&tables.traffic, &periods, &mut totals, &mut report)?;
    let site = top::gather(&tables.top, periods.own(), &totals[0], &mut report)?;
    sessions::gather(&tables.sessions, &periods, &site, options.threads, &mut totals, &mut report)?;

    let mut figures = periods.spans.iter().copied().zip(totals);
    report.totals = figures.next().unwrap_or_default().1;
    match <[(Span, PeriodTotals); 2]>::try_from(Vec::from_iter(figures)) {
        Ok(pair) => report.trend = Some(pair),
        Err(mut alone) => report.before = alone.pop().filter(|(_, totals)| totals.hits > 0),
    }
    Ok(report)
}

fn rejects(tables: &Tables) -> Result<Vec<NamedCount>> {
    let mut reasons = sums::SumsByName::<u64>::default();
    tables::scan(&tables.rejects, &["reason"], None, |batch| {
        batch.texts("reason")?.iter().flatten().for_each(|reason| reasons.add(reason, &1));
        Ok(())
    })?;
    Ok(reasons.counts().rows)
}
