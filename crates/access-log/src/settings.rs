//! The part of a configuration that every format reads its lines by.

use crate::fields::Fields;
use crate::role::{self, Role};
use crate::user_key::{Hop, UserKey};
use crate::value::calendar::Locale;

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) locale: Locale,
    pub(crate) user_key: UserKey,
    pub(crate) forwarded: Option<Hop>,
    /// Normalised paths, and what is kept there.
    pub(crate) fields: Vec<(String, Role)>,
}

impl Settings {
    /// The lower-cased name of the field that identifies users, if one is chosen.
    pub(crate) fn wanted_field(&self) -> Option<&str> {
        match &self.user_key {
            UserKey::Field(name) => Some(name),
            _ => None,
        }
    }

    /// Whether [`Settings::identify`] changes nothing.
    pub(crate) fn is_plain(&self) -> bool {
        self.forwarded.is_none() && self.user_key == UserKey::Auto
    }

    /// Whether the user depends on more than the client and the agent of an NCSA line.
    pub(crate) fn needs_rare_fields(&self) -> bool {
        self.forwarded.is_some() || matches!(self.user_key, UserKey::Field(_))
    }

    /// Settles the client and the user.
    pub(crate) fn identify(&self, fields: &mut Fields<'_>) {
        if let Some(client) = self.forwarded.and_then(|hop| hop.pick(fields.forwarded_for)) {
            fields.client_ip = client;
        }
        match &self.user_key {
            UserKey::Auto => {}
            UserKey::Client if !fields.client_ip.is_empty() => {
                fields.user_id = Some(fields.client_ip)
            }
            UserKey::Client | UserKey::ClientAndAgent => {
                fields.user_id = fields.user_id.map(|_| &[][..])
            }
            UserKey::Field(_) if fields.user_id.is_some_and(|id| !id.is_empty()) => {}
            UserKey::Field(name) => {
                fields.user_id = Some(match role::event_field(name) {
                    Some(Role::Client) => fields.client_ip,
                    Some(Role::Agent) => fields.user_agent,
                    Some(Role::Host) => fields.host,
                    Some(Role::Referer) => fields.referer,
                    Some(Role::Method) => fields.method,
                    Some(Role::Url) => fields.url.unwrap_or_default(),
                    _ => b"",
                });
            }
        }
    }
}
