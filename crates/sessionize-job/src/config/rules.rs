//! The settings, made ready for use on lines.

use access_log::{Config, Event, Hop, Line};
use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use regex::bytes::RegexSet;

use crate::config::settings::{DateOrder, Settings};

#[derive(Clone)]
pub(crate) struct Rules {
    pub config: Config,
    pub zone: TimeZone,
    /// Changes whenever a file that was no access log may have become one.
    pub formats_tag: u64,
    exclude: Option<RegexSet>,
    not_page: Option<RegexSet>,
    only_hosts: Vec<String>,
}

impl Rules {
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        let zone = settings.zone()?;
        let mut config =
            Config::default().with_timezone(zone.clone()).with_user_key(&settings.user_key)?;
        if let Some(from_right) = settings.forwarded {
            config =
                config.with_forwarded(from_right.try_into().map_or(Hop::First, Hop::FromRight));
        }
        if let Some(order) = settings.date_order {
            config = config.with_day_first(order == DateOrder::Dmy);
        }
        for (name, path) in &settings.fields {
            config = config.with_field(name, path)?;
        }
        for format in &settings.log_formats {
            config = config.with_log_format(format)?;
        }
        let any_of = |patterns: &[String]| {
            (!patterns.is_empty())
                .then(|| RegexSet::new(patterns))
                .transpose()
                .context("the patterns are too large together; shorten them")
        };
        let formats = format!("{} {:?}", env!("CARGO_PKG_VERSION"), settings.log_formats);
        Ok(Self {
            config,
            zone,
            formats_tag: twox_hash::XxHash3_64::oneshot(formats.as_bytes()),
            exclude: any_of(&settings.exclude)?,
            not_page: any_of(&settings.not_page)?,
            only_hosts: settings.only_hosts.clone(),
        })
    }

    #[inline]
    pub(crate) fn has_filters(&self) -> bool {
        self.exclude.is_some() || !self.only_hosts.is_empty()
    }

    /// A line that names no host is not for another one.
    pub(crate) fn skips(&self, raw: &[u8], line: &Line<'_>) -> bool {
        let is_elsewhere = |host: &[u8]| {
            !host.is_empty()
                && !self.only_hosts.is_empty()
                && self.only_hosts.iter().all(|only| only.as_bytes() != host)
        };
        matches!(line, Line::Event(event) if is_elsewhere(event.host))
            || self
                .exclude
                .as_ref()
                .is_some_and(|patterns| patterns.is_match(access_log::trim(raw)))
    }

    #[inline(always)]
    pub(crate) fn is_asset(&self, event: &Event<'_>) -> bool {
        match &self.not_page {
            None => event.is_asset(),
            Some(patterns) => event.is_asset() || patterns.is_match(event.path()),
        }
    }
}
