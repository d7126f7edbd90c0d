//! The part of a configuration that every format reads its lines by.

use crate::Line;
use crate::client::{self, Hop};
use crate::fields::{self, Fields};
use crate::proxy::Proxies;
use crate::role::{self, Role};
use crate::scratch::Scratch;
use crate::user_key::UserKey;
use crate::value::calendar::Locale;

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) locale: Locale,
    pub(crate) user_key: UserKey,
    pub(crate) forwarded: Option<Hop>,
    pub(crate) proxies: Proxies,
    pub(crate) splits_hosts: bool,
    pub(crate) has_dropped_name: crate::latch::Latch,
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

    /// Whether [`Settings::find_client`] is all that a line needs before it is judged.
    pub(crate) fn is_plain(&self) -> bool {
        !self.splits_hosts && self.user_key == UserKey::Auto
    }

    /// Whether the user depends on more than the client and the agent of an NCSA line.
    pub(crate) fn needs_rare_fields(&self) -> bool {
        matches!(self.user_key, UserKey::Field(_))
    }

    /// Replaces a proxy with the client that it names.
    #[inline(always)]
    pub(crate) fn find_client(&self, fields: &mut Fields<'_>) {
        let Fields { client_ip, forwarded_for, claim, .. } = *fields;
        if !forwarded_for.is_empty() || !claim.text.is_empty() {
            fields.client_ip =
                client::find(client_ip, forwarded_for, claim, self.forwarded, &self.proxies);
        }
    }

    /// Settles the client and the user, and judges the line.
    pub(crate) fn judge<'a>(&self, fields: &mut Fields<'a>, scratch: &mut Scratch<'a>) -> Line<'a> {
        self.find_client(fields);
        self.find_user(fields);
        match fields.judge(scratch) {
            Line::Event(event) if self.splits_hosts => fields::on_its_host(event, scratch),
            line => line,
        }
    }

    fn find_user(&self, fields: &mut Fields<'_>) {
        fields.is_user_borrowed = match &self.user_key {
            UserKey::Auto => false,
            UserKey::Client | UserKey::ClientAndAgent => true,
            UserKey::Field(name) => {
                role::event_field(name).is_some_and(|role| role != Role::UserId)
            }
        };
        if fields.is_user_borrowed && fields.user_id.is_some_and(|name| !name.is_empty()) {
            self.has_dropped_name.set();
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
