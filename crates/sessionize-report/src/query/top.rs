//! What the `top` table gives: the days' rankings, added up.

use foldhash::HashSet;

use super::privacy;
use super::sums::{SumsByName, grow};
use super::tables::{self, DAY, Part, text};
use crate::error::Result;
use crate::figures::{NamedCount, PeriodTotals, Ranking, Span, TrafficReport};

/// What the site serves, by which a referer can be told to be its own.
pub(super) struct Site {
    pub pages: HashSet<String>,
    pub hosts: HashSet<String>,
}

#[derive(Default)]
struct Dimension {
    values: SumsByName<u64>,
    hits: u64,
}

impl Dimension {
    fn add(&mut self, value: &str, hits: u64) {
        self.values.add(value, &hits);
        grow(&mut self.hits, hits);
    }

    /// A ranking never counts too much, so it is exact if it adds up to what `traffic` says.
    fn list(&self, true_hits: u64) -> Ranking<NamedCount> {
        let mut list = self.values.counts();
        list.approximate |= !list.rows.is_empty() && self.hits != true_hits;
        list
    }

    fn names(&self) -> HashSet<String> {
        self.values.iter().map(|(name, _)| name.to_owned()).collect()
    }
}

pub(super) fn gather(
    parts: &[Part],
    period: Span,
    totals: &PeriodTotals,
    report: &mut TrafficReport,
) -> Result<Site> {
    let days = Span { start: period.start - period.start.rem_euclid(DAY), ..period };
    let [mut pages, mut client_errors, mut server_errors, mut statuses, mut hosts] =
        <[Dimension; 5]>::default();
    tables::scan(parts, &["day", "dimension", "value", "hits"], Some(days), |batch| {
        let (day, hits) = (batch.midnights("day")?, batch.counts("hits")?);
        let (dimensions, values) = (batch.texts("dimension")?, batch.texts("value")?);
        for row in batch.rows().filter(|row| totals.hits > 0 && days.holds(day(*row))) {
            let (value, hits) = (text(values, row).unwrap_or_default(), hits(row));
            match text(dimensions, row).unwrap_or_default() {
                "path" => pages.add(&privacy::path(value, report.masked), hits),
                "error_path" => client_errors.add(&privacy::path(value, report.masked), hits),
                "server_error_path" => {
                    server_errors.add(&privacy::path(value, report.masked), hits);
                }
                "status" => statuses.add(value, hits),
                "host" => hosts.add(&privacy::host(value, report.masked), hits),
                _ => {}
            }
        }
        Ok(())
    })?;
    report.pages = pages.list(totals.pageviews);
    report.client_error_paths = client_errors.list(totals.client_errors);
    report.server_error_paths = server_errors.list(totals.server_errors);
    report.statuses = statuses.list(totals.hits);
    report.hosts = hosts.list(totals.hits);
    Ok(Site { pages: pages.names(), hosts: hosts.names() })
}
