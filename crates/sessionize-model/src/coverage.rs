//! What a table's files record of the output that they belong to.

use std::collections::BTreeMap;

use sessionize_core::time::{Span, Timestamp};

use crate::{Doubt, Sites};

const TIMEZONE: &str = "sessionize.timezone";
const SITES: &str = "sessionize.sites";
const DOUBT: &str = "sessionize.doubt";
const FIRST_HIT: &str = "sessionize.first_hit";
const LAST_HIT: &str = "sessionize.last_hit";
const KEPT_FROM: &str = "sessionize.kept_from";
const HITS_SINCE: &str = "sessionize.hits_since";
const UPGRADED_AT: &str = "sessionize.upgraded_at";

/// The zone, the sites and the span of time that a table covers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Coverage {
    /// The IANA name of the zone in which days start.
    pub timezone: Option<String>,
    /// The hosts whose referers are internal.
    pub sites: Sites,
    /// From the first hit to the last, if there is one.
    pub span: Option<Span>,
    /// Why the log cannot tell how many people came, unless it can.
    pub doubt: Option<Doubt>,
    /// The time before which rows are no longer kept.
    pub kept_from: Option<Timestamp>,
    /// When `hits` was started, if it lacks the lines read before.
    pub hits_since: Option<Timestamp>,
    /// When the output was upgraded, if it holds lines that an earlier release counted.
    pub upgraded_at: Option<Timestamp>,
}

impl Coverage {
    /// The coverage of a table that is being written.
    pub fn new(timezone: &str, sites: Sites, span: Option<Span>) -> Self {
        Self { timezone: Some(timezone.to_owned()), sites, span, ..Self::default() }
    }

    /// The key-value metadata that stands for it. Times are in RFC 3339, and commas part the sites.
    pub fn to_properties(&self) -> BTreeMap<String, String> {
        // jiff's range ends a day short of the year 9999's.
        let text = |time: Timestamp| {
            let time = jiff::Timestamp::from_microsecond(time.micros());
            time.unwrap_or(jiff::Timestamp::MAX).to_string()
        };
        let properties = [
            (TIMEZONE, self.timezone.clone()),
            (SITES, Some(self.sites.hosts().join(","))),
            (DOUBT, self.doubt.map(|doubt| doubt.as_str().to_owned())),
            (KEPT_FROM, self.kept_from.map(text)),
            (HITS_SINCE, self.hits_since.map(text)),
            (UPGRADED_AT, self.upgraded_at.map(text)),
            (FIRST_HIT, self.span.map(|span| text(span.start()))),
            (LAST_HIT, self.span.map(|span| text(span.end()))),
        ];
        properties.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }

    /// Reads what [`to_properties`](Self::to_properties) wrote. What is missing stays unknown.
    pub fn from_properties(properties: &BTreeMap<String, String>) -> Self {
        let time = |key| {
            let time: jiff::Timestamp = properties.get(key)?.parse().ok()?;
            Some(Timestamp::from_micros(time.as_microsecond()))
        };
        let hosts = properties.get(SITES).into_iter().flat_map(|all| all.split_terminator(','));
        Self {
            timezone: properties.get(TIMEZONE).cloned(),
            sites: Sites::new(hosts),
            doubt: properties.get(DOUBT).and_then(|word| Doubt::named(word)),
            kept_from: time(KEPT_FROM),
            hits_since: time(HITS_SINCE),
            upgraded_at: time(UPGRADED_AT),
            span: time(FIRST_HIT).zip(time(LAST_HIT)).map(|(first, last)| Span::new(first, last)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_coverage_comes_back_from_its_properties() {
        let span = Span::new(Timestamp::from_micros(1), Timestamp::from_micros(1 << 50));
        let full = Coverage::new("Asia/Tokyo", Sites::new(["a.example", "b.example"]), Some(span));
        assert_eq!(full.to_properties()[FIRST_HIT], "1970-01-01T00:00:00.000001Z");
        for coverage in [full, Coverage::new("UTC", Sites::default(), None), Coverage::default()] {
            assert_eq!(Coverage::from_properties(&coverage.to_properties()), coverage);
        }
    }
}
