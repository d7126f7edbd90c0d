//! The settings, made ready for use on lines.

use std::collections::BTreeSet;

use access_log::{Config, ConfigError, Line};
use jiff::tz::TimeZone;
use regex::bytes::RegexSet;
use sessionize_model::Patterns;

use super::values::{DateOrder, UTC};
use super::{Places, Secret, Settings};
use crate::error::{Error, Result};

/// How lines are parsed and filtered under some [`Settings`].
#[derive(Clone)]
pub struct Rules {
    pub(crate) config: Config,
    pub(crate) zone: TimeZone,
    /// Changes whenever a file that was no access log may have become one.
    pub(crate) formats_tag: u64,
    pub(crate) patterns: Patterns,
    /// Empty until they are refreshed, as only a pass needs them.
    pub(crate) places: Places,
    /// Nothing until it is loaded, for the same reason.
    pub(crate) secret: Option<Secret>,
    exclude: Option<RegexSet>,
    only_hosts: Vec<String>,
}

impl Rules {
    /// Fails if this system cannot use one of the settings.
    pub fn new(settings: &Settings) -> Result<Self> {
        let zone = settings.zone()?;
        // Raise the number with each new built-in format, so that files which were no logs get another look.
        let formats = format!("{} 2 {:?}", env!("CARGO_PKG_VERSION"), settings.log_formats);
        Ok(Self {
            config: config(settings, zone.clone())?,
            zone,
            formats_tag: twox_hash::XxHash3_64::oneshot(formats.as_bytes()),
            exclude: any_of("exclude", &settings.exclude)?,
            patterns: settings.patterns()?,
            places: Places::default(),
            secret: None,
            only_hosts: settings.only_hosts.iter().cloned().collect(),
        })
    }

    /// What a parser needs.
    pub fn config(&self) -> &Config {
        &self.config
    }

    #[inline]
    pub(crate) fn has_filters(&self) -> bool {
        self.exclude.is_some() || !self.only_hosts.is_empty()
    }

    /// Whether the line `raw`, which parses as `line`, is filtered out. A line that names no host
    /// is not for another one.
    pub fn skips(&self, raw: &[u8], line: &Line<'_>) -> bool {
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
}

fn bad_setting(name: &str, problem: impl ToString) -> Error {
    Error::BadSetting { name: name.to_owned(), problem: problem.to_string() }
}

impl Settings {
    pub(crate) fn zone(&self) -> Result<TimeZone> {
        let name = &self.timezone;
        // The default needs no look at the zone database.
        if name == UTC {
            return Ok(TimeZone::UTC);
        }
        let unknown = format!("this system does not know the saved zone {name}; update its tzdata");
        TimeZone::get(name).map_err(|_| bad_setting("timezone", unknown))
    }
}

fn config(settings: &Settings, zone: TimeZone) -> Result<Config> {
    let refuse = |name| move |error: ConfigError| bad_setting(name, error);
    let config = Config::default().with_timezone(zone);
    let mut config = config.with_user_key(&settings.user_key).map_err(refuse("user-key"))?;
    if let Some(hop) = settings.forwarded.hop() {
        config = config.with_forwarded(hop);
    }
    for network in &settings.proxies {
        config = config.with_proxy(network).map_err(refuse("proxy"))?;
    }
    if settings.split_hosts {
        config = config.with_split_hosts();
    }
    if let Some(order) = settings.date_order {
        config = config.with_day_first(order == DateOrder::Dmy);
    }
    for (name, path) in &settings.fields {
        config = config.with_field(name, path).map_err(refuse("field"))?;
    }
    for format in &settings.log_formats {
        config = config.with_log_format(format).map_err(refuse("log-format"))?;
    }
    Ok(config)
}

fn any_of(name: &str, patterns: &BTreeSet<String>) -> Result<Option<RegexSet>> {
    let set = (!patterns.is_empty()).then(|| RegexSet::new(patterns)).transpose();
    set.map_err(|_| bad_setting(name, "the patterns are too large together; shorten them"))
}
