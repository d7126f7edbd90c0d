//! Stands between the parser and the fold if a privacy setting is on. It drops the lines that are too
//! old or were erased, and anonymises the rest, so that nothing behind it sees an address.

use std::io::Write;

use access_log::{Config, Event, Line, User};
use sessionize_core::time::Timestamp;
use sessionize_model::{Requested, UrlClassifier, anonymous, mask};

use super::counts::LineCounts;
use super::stored_hits::ClientFacts;
use crate::settings::{Places, Rules, Secret};
use crate::state::{Erased, ErasedValues, Head};

pub(super) struct Screen {
    cutoff: Timestamp,
    erased: ErasedValues,
    splits_hosts: bool,
    secret: Option<Secret>,
    pub is_anonymizing: bool,
    config: Config,
    places: Places,
    urls: UrlClassifier,
    id: Vec<u8>,
    pseudonym: Vec<u8>,
}

/// What an anonymised event borrows.
#[derive(Default)]
pub(super) struct Anonymised {
    user: Vec<u8>,
    client: Vec<u8>,
    url: Vec<u8>,
    referer: Vec<u8>,
}

impl Screen {
    /// Nothing if it would let every line pass as it is.
    pub(super) fn new(head: &Head, rules: &Rules) -> Option<Self> {
        let privacy = &head.privacy;
        let is_needed =
            head.settings.anonymize || privacy.cutoff.is_some() || !privacy.erasures.is_empty();
        is_needed.then(|| Self {
            cutoff: Timestamp::from_micros(privacy.cutoff.unwrap_or(0)),
            erased: privacy.erased_after(None),
            splits_hosts: head.settings.split_hosts,
            secret: rules.secret.clone(),
            is_anonymizing: head.settings.anonymize,
            config: rules.config.clone(),
            places: rules.places.clone(),
            urls: UrlClassifier::new(rules.patterns.clone()),
            id: Vec::new(),
            pseudonym: Vec::new(),
        })
    }

    /// Whether the line `raw` is to be skipped. If so, it counts why.
    pub(super) fn drops(&mut self, raw: &[u8], line: &Line<'_>, counts: &mut LineCounts) -> bool {
        let count = match line {
            Line::Event(event) if event.timestamp < self.cutoff => &mut counts.expired,
            Line::Event(event) if !self.erased.is_empty() && self.is_erased(event) => {
                &mut counts.erased
            }
            Line::Rejected(_) if self.erased.is_in(raw) => &mut counts.erased,
            _ => return false,
        };
        *count += 1;
        true
    }

    /// Whether a line that is too late holds an erased value, though its own user was not erased.
    pub(super) fn hides(&self, raw: &[u8]) -> bool {
        self.is_anonymizing || self.erased.is_in(raw)
    }

    fn host_bytes(&self, event: &Event<'_>) -> usize {
        if self.splits_hosts && !event.host.is_empty() { 1 + event.host.len() } else { 0 }
    }

    fn is_erased(&mut self, event: &Event<'_>) -> bool {
        self.id.clear();
        event.write_user_id(&mut self.id);
        let host_bytes = self.host_bytes(event);
        let stem = &self.id[..self.id.len().saturating_sub(host_bytes)];
        let values = [
            (Erased::User, &self.id[..], host_bytes),
            (Erased::User, stem, 0),
            (Erased::Client, event.client_ip, 0),
        ];
        values.into_iter().any(|(kind, value, host_bytes)| {
            let keyed = self.secret.as_ref().and_then(|secret| {
                self.pseudonym.clear();
                secret.write_id(value, host_bytes, &mut self.pseudonym);
                self.erased.until(kind, &self.pseudonym)
            });
            keyed.max(self.erased.until(kind, value)) >= Some(event.timestamp)
        })
    }

    /// Looks up what needs the whole address.
    pub(super) fn look_up(&self, event: &Event<'_>, facts: &mut ClientFacts) {
        facts.is_proxy = self.config.is_proxy(event.client_ip);
        self.places.find(event.client_ip, event.country, &mut facts.packed_place);
    }

    /// The event without what is personal. It leaves in `facts` what the whole url asked for.
    pub(super) fn anonymize<'a>(
        &mut self,
        event: &Event<'a>,
        room: &'a mut Anonymised,
        facts: &mut ClientFacts,
    ) -> Event<'a> {
        facts.requested = Some(Requested::without_path(self.urls.classify(event)));
        let Anonymised { user, client, url, referer } = room;
        [&mut self.id, user, client, url, referer].into_iter().for_each(Vec::clear);
        event.write_user_id(&mut self.id);
        let secret =
            self.secret.as_ref().expect("the secret is loaded before any line is anonymised");
        secret.write_id(&self.id, self.host_bytes(event), user);
        let _ = mask::network(event.client_ip).map(|network| write!(client, "{network}"));
        anonymous::write_url(event.url, url);
        anonymous::write_referer(event.referer, event.host, referer);
        let mut anonymised = event.with_url(url);
        (anonymised.user, anonymised.client_ip, anonymised.referer) =
            (User::Named(user), client, referer);
        anonymised
    }
}
