//! Makes stored hits the events that a run under other settings would have read.

use access_log::{Event, User};
use sessionize_model::Requested;
use sessionize_model::tables::hits::StoredHit;

use super::fragments::Hashes;
use crate::error::{Error, Result};
use crate::repeats;
use crate::settings::{Places, Settings};

/// A batch of events is as long as the parser's.
pub(super) const BATCH: usize = 32;

/// What is known of a client, where its address no longer tells or need not be asked again.
#[derive(Clone, Default)]
pub(super) struct ClientFacts {
    pub is_proxy: bool,
    pub packed_place: Vec<u8>,
    /// What the hit asked for, if its url no longer tells all of that.
    pub requested: Option<Requested<'static>>,
}

/// The change from the settings under which hits were stored to those of a recompute.
#[derive(Clone)]
pub(crate) struct Restatement {
    /// The user key, if it is another than before.
    new_key: Option<String>,
    is_keyed_by_ip: bool,
    was_split: bool,
    is_split: bool,
    pub(crate) starts_anonymizing: bool,
    /// The databases, if they are others than before.
    new_places: Option<Places>,
}

impl Restatement {
    pub(crate) fn new(before: &Settings, after: &Settings, places: &Places) -> Self {
        Self {
            new_key: (before.user_key != after.user_key).then(|| after.user_key.clone()),
            is_keyed_by_ip: after.user_key == "ip",
            was_split: before.split_hosts,
            is_split: after.split_hosts,
            starts_anonymizing: after.anonymize && !before.anonymize,
            new_places: (before.geoip != after.geoip).then(|| places.clone()),
        }
    }

    /// Whether any user gets another id.
    pub(crate) fn changes_users(&self) -> bool {
        self.new_key.is_some() || self.was_split != self.is_split || self.starts_anonymizing
    }

    /// The event of `stored`, whose user's id is made in `buffer` if need be.
    #[inline]
    pub(super) fn event<'a>(
        &self,
        stored: &StoredHit<'a>,
        buffer: &'a mut Vec<u8>,
        facts: &mut ClientFacts,
    ) -> Result<Event<'a>> {
        let mut event = stored.event;
        facts.is_proxy = stored.is_proxy;
        match &self.new_places {
            Some(places) => places.find(event.client_ip, event.country, &mut facts.packed_place),
            None => stored.place.pack(&mut facts.packed_place),
        }
        let has_host = !event.host.is_empty();
        if let (User::Named(id), true) = (event.user, self.was_split && has_host) {
            event.user = User::Named(&id[..id.len().saturating_sub(1 + event.host.len())]);
        }
        match (&self.new_key, event.user) {
            (Some(_), _) if event.client_ip.is_empty() => {
                return Err(Error::NeedsLines {
                    name: "user-key",
                    why: "some hits have no client",
                });
            }
            (Some(_), _) => {
                event.user = User::ClientAndAgent;
                event.has_own_user = false;
                if self.is_keyed_by_ip {
                    event.user = User::Named(event.client_ip);
                }
            }
            (None, User::Named(id)) if !self.is_keyed_by_ip && is_client_and_agent(id, &event) => {
                event.user = User::ClientAndAgent;
            }
            (None, _) => {}
        }
        if self.is_split && has_host {
            buffer.clear();
            event.write_user_id(buffer);
            buffer.push(b'@');
            buffer.extend_from_slice(event.host);
            event.user = User::Named(buffer);
        }
        Ok(event)
    }
}

/// The millisecond and the hash by which a stored hit's repeats are found.
pub(crate) fn hash_of_stored(
    stored: &StoredHit<'_>,
    unchanged: &Restatement,
) -> Result<(i64, u64)> {
    let mut buffer = Vec::new();
    let event = unchanged.event(stored, &mut buffer, &mut ClientFacts::default())?;
    Ok((repeats::millis(event.timestamp), Hashes::of(&event).of_hit(&event)))
}

#[inline]
fn is_client_and_agent(id: &[u8], event: &Event<'_>) -> bool {
    let suffix = id.strip_prefix(event.client_ip).filter(|_| !event.has_own_user);
    suffix.is_some_and(|suffix| {
        if event.user_agent.is_empty() { suffix.is_empty() } else { suffix.starts_with(b"#") }
    })
}
