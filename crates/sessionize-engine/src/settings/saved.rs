//! The settings that give the tables their meaning. They are saved with the output.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sessionize_core::time::{Gap, Width};
use sessionize_model::Patterns;

use super::setting::{Change, Holds, Setting, SettingValue, settings};
use super::values::{self, DateOrder, Forwarded};
use crate::error::{Error, Result};

settings! {
    /// The settings that give the tables their meaning. [`Settings::ALL`] describes them.
    #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct Settings {
        /// A longer pause starts a new session, as in 90s, 30m or 2h [default: 30m]
        gap_ms: u64 = 30 * 60 * 1000 => {
            "gap" "DURATION", Recomputed,
            u64: values::parse_millis, values::show_millis
        }
        /// The width of a traffic row: whole minutes that divide a day [default: 5m]
        window_minutes: u32 = 5 => {
            "window" "DURATION", Recomputed,
            u32: values::parse_window_minutes, values::show_minutes
        }
        /// Where a day of the top table starts, and the zone of times that carry none, as in Europe/Paris [default: UTC]
        timezone: String = values::UTC.into() => {
            "timezone" "ZONE", Recomputed,
            String: values::parse_timezone, String::clone
        }
        /// Who a user is: auto, ip, ip+agent, or a field such as remote_user or cookie_sid [default: auto]
        user_key: String = "auto".into() => {
            "user-key" "KEY", Recomputed,
            String: values::parse_user_key, String::clone
        }
        /// Keep a user apart on each host, whose name then ends the user_id after an @
        split_hosts: bool => {
            "split-hosts" "", Recomputed,
            bool: values::parse_switch, values::show_switch
        }
        /// Take the client from X-Forwarded-For by position: first, or the Nth from the right. none takes the peer, and auto the nearest address that is no proxy [default: auto]
        forwarded: Forwarded => {
            "forwarded" "N" [values::FIRST], Refused,
            Forwarded: Forwarded::parse, Forwarded::show
        }
        /// A network of your own proxies, besides private ones, Cloudflare's and Fastly's (repeatable)
        proxies: BTreeSet<String> => {
            "proxy" "CIDR", Refused,
            String: values::parse_network, String::clone
        }
        /// Whether a date like 01/02/2026 starts with its day (dmy) or its month (mdy), if no line of the log tells (may be added later)
        date_order: Option<DateOrder> => {
            "date-order" "ORDER", MayAdd,
            DateOrder: DateOrder::parse, DateOrder::show
        }
        /// Where a JSON or CSV log keeps an event field, as in user_id=account.id (repeatable)
        fields: BTreeMap<String, String> => {
            "field" "NAME=PATH", Refused,
            (String, String): values::parse_field, |(name, path)| format!("{name}={path}")
        }
        /// Paths that match are pages, unless --not-page matches too (repeatable)
        page: BTreeSet<String> => {
            "page" "REGEX", Recomputed,
            String: values::parse_pattern, String::clone
        }
        /// Paths that match are assets, not pages (repeatable)
        not_page: BTreeSet<String> => {
            "not-page" "REGEX", Recomputed,
            String: values::parse_pattern, String::clone
        }
        /// Agents that match are bots (repeatable)
        bots: BTreeSet<String> => {
            "bot" "REGEX", Recomputed,
            String: values::parse_pattern, String::clone
        }
        /// Lines that match are skipped, such as health checks (repeatable)
        exclude: BTreeSet<String> => {
            "exclude" "REGEX", Refused,
            String: values::parse_pattern, String::clone
        }
        /// Lines for other hosts are skipped (repeatable)
        only_hosts: BTreeSet<String> => {
            "only-host" "HOST", Refused,
            String: values::parse_host, String::clone
        }
        /// An nginx log_format or Apache LogFormat string, as in the config (repeatable; may be added later)
        log_formats: Vec<String> => {
            "log-format" "STRING", MayAdd,
            String: values::parse_log_format, String::clone
        }
        /// Referers from this host and its subdomains are internal (repeatable; may change) [default: none, which finds them in the log]
        sites: BTreeSet<String> => {
            "site" "HOST", Allowed,
            String: values::parse_host, String::clone
        }
        /// A MaxMind-format database of countries, cities or networks (repeatable; may change; none clears)
        geoip: BTreeSet<String> => {
            "geoip" "FILE", Allowed,
            String: values::parse_path, String::clone
        }
        /// Keep a row for each hit, as a new output does. Turned on later, the table starts then
        hits: Option<bool> => {
            "hits" "", Allowed,
            bool: values::parse_switch, values::show_switch
        }
        /// Reject lines that are this much older than the newest, and free the state behind them (may change, but final rows stay final)
        lateness_ms: Option<u64> => {
            "lateness" "DURATION", Allowed,
            u64: values::parse_millis, values::show_millis
        }
        /// Keep no whole address, user name or query string; needs SESSIONIZE_SECRET or --secret-file
        anonymize: bool => {
            "anonymize" "", Recomputed,
            bool: values::parse_switch, values::show_switch
        }
        /// The file with the key of --anonymize, outside the output; it is made if that is new (may change)
        secret_file: Option<String> => {
            "secret-file" "FILE", Allowed,
            String: values::parse_path, String::clone
        }
        /// Delete rows that are this old, as in 90d, and skip such lines; traffic stays (may change)
        keep_ms: Option<u64> => {
            "keep" "DURATION", Allowed,
            u64: values::parse_keep, values::show_millis
        }
    }
}

impl Settings {
    /// These settings, but for those that `overrides` has.
    pub fn overridden_by(&self, overrides: &Overrides) -> Self {
        let mut settings = self.clone();
        for (name, texts) in &overrides.0 {
            settings.take(name, texts).expect("an override is checked when it is added");
        }
        settings
    }

    /// Refuses a change from `saved` that would mix two meanings in one table.
    pub(crate) fn check_can_follow(&self, saved: &Self) -> Result<()> {
        for ((setting, asked), (_, saved)) in self.values().into_iter().zip(saved.values()) {
            let name = setting.name;
            match setting.change {
                Change::Refused | Change::Recomputed if asked != saved => {
                    let (saved, asked) = (saved.to_string(), asked.to_string());
                    let can_recompute = matches!(setting.change, Change::Recomputed);
                    return Err(Error::SettingChanged { name, saved, asked, can_recompute });
                }
                Change::MayAdd if !asked.texts().starts_with(saved.texts()) => {
                    return Err(Error::SettingRemoved { name });
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Refuses a change from `saved` in how lines are read.
    pub(crate) fn check_can_recompute(&self, saved: &Self) -> Result<()> {
        for ((setting, asked), (_, saved)) in self.values().into_iter().zip(saved.values()) {
            if matches!(setting.change, Change::Refused | Change::MayAdd) && asked != saved {
                return Err(Error::NeedsLines {
                    name: setting.name,
                    why: "it decides how they are read",
                });
            }
        }
        Ok(())
    }

    /// The longest pause that does not end a session.
    pub fn gap(&self) -> Gap {
        Gap::new(Duration::from_millis(self.gap_ms))
    }

    /// Whether the site's hosts are given, and so not found in the log.
    pub fn names_sites(&self) -> bool {
        !self.sites.is_empty()
    }

    /// Whether addresses and names are left out.
    pub fn anonymizes(&self) -> bool {
        self.anonymize
    }

    pub(crate) fn patterns(&self) -> Result<Patterns> {
        let patterns = Patterns::new(&self.page, &self.not_page, &self.bots);
        patterns.map_err(|error| Error::Bug(format!("a saved pattern is no longer valid: {error}")))
    }

    pub(crate) fn window(&self) -> Width {
        let minutes = u64::from(self.window_minutes.max(1));
        Width::new(Duration::from_mins(minutes)).expect("a window is at least a minute wide")
    }

    pub(crate) fn keep_micros(&self) -> Option<i64> {
        self.keep_ms.map(|millis| millis.cast_signed().saturating_mul(1000))
    }

    pub(crate) fn lateness(&self) -> Option<Duration> {
        self.lateness_ms.map(Duration::from_millis)
    }
}

/// The settings that a run is given. Any other has its saved value, or else its default.
#[derive(Clone, Debug, Default)]
pub struct Overrides(BTreeMap<String, Vec<String>>);

impl Overrides {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Adds a value, as it would be typed, for one of [`Settings::ALL`]. A repeatable setting keeps
    /// all its values, and any other the last.
    pub fn with(mut self, name: &str, value: &str) -> Result<Self> {
        let refuse = |problem| Error::BadSetting { name: name.to_owned(), problem };
        Settings::default().take(name, &[value.to_owned()]).map_err(refuse)?;
        self.0.entry(name.to_owned()).or_default().push(value.to_owned());
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(saved: &Settings, pairs: &[(&str, &str)]) -> Settings {
        let add = |all: Overrides, (name, value): &(&str, &str)| all.with(name, value).unwrap();
        saved.overridden_by(&pairs.iter().fold(Overrides::default(), add))
    }

    #[test]
    fn every_setting_shows_what_it_would_take() {
        let examples = [
            ("gap", "90m"),
            ("window", "1h"),
            ("timezone", "Asia/Tokyo"),
            ("user-key", "ip"),
            ("split-hosts", "on"),
            ("forwarded", "none"),
            ("proxy", "192.0.2.0/24"),
            ("date-order", "mdy"),
            ("field", "url=request.uri"),
            ("page", "^/app"),
            ("not-page", "^/api"),
            ("bot", "^Lynx"),
            ("exclude", "healthz"),
            ("only-host", "a.example"),
            ("log-format", "$remote_addr $msec $request_uri $status"),
            ("site", "b.example"),
            ("geoip", "/srv/city.mmdb"),
            ("hits", "off"),
            ("lateness", "2d"),
            ("anonymize", "on"),
            ("secret-file", "/srv/key"),
            ("keep", "90d"),
        ];
        let shown = given(&Settings::default(), &examples).values();
        let shown = shown.iter().map(|(setting, value)| (setting.name, &*value.texts()[0]));
        assert_eq!(Vec::from_iter(shown), examples);
    }

    #[test]
    fn only_some_settings_may_change() {
        let format = ("log-format", "$remote_addr $msec $request_uri $status");
        let saved = given(&Settings::default(), &[format, ("site", "a.example")]);
        let follows = |pair| given(&saved, &[pair]).check_can_follow(&saved);
        for pair in [("site", "none"), ("lateness", "1h"), ("gap", "1800s"), format] {
            follows(pair).unwrap();
        }
        assert!(matches!(follows(("gap", "1h")), Err(Error::SettingChanged { name: "gap", .. })));
        assert!(matches!(follows(("log-format", "none")), Err(Error::SettingRemoved { .. })));
        assert!(Overrides::default().with("gaps", "1h").is_err());
    }
}
