//! What a parser cannot tell from the lines themselves.

use std::sync::Arc;
use std::{error, fmt};

use jiff::tz::TimeZone;

use crate::format::custom::Template;
use crate::format::names;
use crate::role::{self, Role};
use crate::settings::Settings;
use crate::user_key::UserKey;
use crate::{Hop, proxy};

/// How to read logs. The default suits most, and a clone is cheap.
///
/// ```
/// use access_log::{Config, Line, Parser, User};
///
/// let config = Config::default()
///     .with_log_format("$msec|$remote_addr|$cookie_sid|$request_uri|$status")?
///     .with_user_key("cookie:sid")?;
/// let mut parser = Parser::with_config(&config);
/// let Line::Event(event) = parser.parse(b"1772445600.000|192.0.2.7|s1|/a|200") else { panic!() };
/// assert_eq!(event.user, User::Named(b"s1"));
/// # Ok::<(), access_log::ConfigError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub(crate) settings: Arc<Settings>,
    pub(crate) templates: Vec<Arc<Template>>,
}

/// A setting that cannot be used. Its message names the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError(String);

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl error::Error for ConfigError {}

impl Config {
    /// Sets the zone of times that carry none, which is otherwise UTC. It is a `jiff` 1 zone.
    #[must_use]
    pub fn with_timezone(self, zone: TimeZone) -> Self {
        self.with(|settings| settings.locale.zone = Some(zone))
    }

    /// Whether a parser with this configuration, or a clone of it, has read a time that had no zone.
    pub fn has_read_local_time(&self) -> bool {
        self.settings.locale.has_read_local_time.is_set()
    }

    /// Whether such a parser has passed over a line's own `user_id`, because of the user key.
    pub fn has_dropped_user_id(&self) -> bool {
        self.settings.has_dropped_name.is_set()
    }

    /// Says whether `01/02/2026` is in February. Until then, such a date is malformed.
    #[must_use]
    pub fn with_day_first(self, day_first: bool) -> Self {
        self.with(|settings| settings.locale.day_first = Some(day_first))
    }

    /// Chooses what identifies a user: `auto`, `ip`, `ip+agent`, or the name of a field.
    pub fn with_user_key(self, key: &str) -> Result<Self, ConfigError> {
        let user_key = match key.trim().to_ascii_lowercase().as_str() {
            "auto" => UserKey::Auto,
            "ip" => UserKey::Client,
            "ip+agent" => UserKey::ClientAndAgent,
            name if name.is_empty() || name.contains('+') || name == "cookie:" => {
                return Err(ConfigError(format!(
                    "{key:?} is no user key; give auto, ip, ip+agent, cookie:NAME or one field's name"
                )));
            }
            name => UserKey::Field(name.trim_start_matches('$').to_owned()),
        };
        Ok(self.with(|settings| settings.user_key = user_key))
    }

    /// Takes the client from `X-Forwarded-For` by position, whoever the peer is. A line without
    /// that address keeps its own client.
    #[must_use]
    pub fn with_forwarded(self, hop: Hop) -> Self {
        self.with(|settings| settings.forwarded = Some(hop))
    }

    /// Adds a network such as `192.0.2.0/24`, or one address, to the proxies whose headers count.
    pub fn with_proxy(self, cidr: &str) -> Result<Self, ConfigError> {
        let network = proxy::network(cidr.trim()).ok_or_else(|| {
            ConfigError(format!(
                "{cidr:?} is no network; give an address, or one with a prefix length as in 192.0.2.0/24"
            ))
        })?;
        Ok(self.with(|settings| settings.proxies.add(network)))
    }

    /// Whether `client` is a private, loopback or link-local address, one of Cloudflare's or
    /// Fastly's, or in a network given to [`Config::with_proxy`].
    #[inline]
    pub fn is_proxy(&self, client: &[u8]) -> bool {
        self.settings.proxies.contains(client)
    }

    /// Keeps a user apart on each host: its id ends with `@` and the host, if the line has one.
    #[must_use]
    pub fn with_split_hosts(self) -> Self {
        self.with(|settings| settings.splits_hosts = true)
    }

    /// Says where JSON and CSV lines keep the event's field `name`. Dots in `path` lead into
    /// nested objects.
    pub fn with_field(self, name: &str, path: &str) -> Result<Self, ConfigError> {
        let role = role::event_field(name.trim()).ok_or_else(|| {
            let known = role::EVENT_FIELDS.map(|(name, _)| name).join(", ");
            ConfigError(format!("an event has no field {name:?}; choose one of {known}"))
        })?;
        let path = names::normalized(path.trim());
        if path.is_empty() || path.len() > names::MAX_NAME_BYTES {
            return Err(ConfigError(format!(
                "the place of {name} is empty or too long; give a key or column, as in {name}=request.id"
            )));
        }
        let role = names::refine(role, &path);
        let is_rival = |other: Role| (other == Role::UserId) == (role == Role::UserId);
        if self
            .settings
            .fields
            .iter()
            .any(|(at, other)| *at == path && *other != role && is_rival(*other))
        {
            return Err(ConfigError(format!(
                "{path:?} already holds another field; give {name} a key or column of its own"
            )));
        }
        Ok(self.with(|settings| settings.fields.push((path, role))))
    }

    /// Adds an nginx `log_format` or Apache `LogFormat` string. They are tried in the order
    /// given, before the formats that are detected.
    pub fn with_log_format(mut self, format: &str) -> Result<Self, ConfigError> {
        let template = Template::compile(format).map_err(ConfigError)?;
        self.templates.push(Arc::new(template));
        Ok(self)
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.settings));
        self
    }
}
