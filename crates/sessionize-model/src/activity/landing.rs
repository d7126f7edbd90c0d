//! What a session keeps of its landing hit.

use std::cmp::Ordering;

use access_log::{Event, User};
use sessionize_core::codec::{self, Decoder};

use crate::{Hit, packed_agent};

/// What follows the client in the id of a user who is a client and an agent.
pub(crate) const AGENT_SUFFIX_BYTES: usize = "#0123456789abcdef".len();

const HAS_CLIENT: u8 = 1;
const HAS_OWN_USER: u8 = 2;

/// The landing hit's texts, in the order in which they break ties. Empty is absent.
#[derive(Clone, Copy)]
pub struct Landing<'a> {
    /// The url as logged.
    pub url: &'a [u8],
    /// The referer as logged.
    pub referer: &'a [u8],
    /// The host that was asked.
    pub host: &'a [u8],
    /// Nothing if it is the start of the user's id, as it mostly is.
    pub(crate) client_ip: Option<&'a [u8]>,
    /// The agent in its [packed form](crate::packed_agent).
    pub packed_agent: &'a [u8],
    pub(crate) has_own_user: bool,
    pub(crate) packed_place: &'a [u8],
}

impl<'a> Landing<'a> {
    #[inline]
    pub(super) fn of(hit: Hit<'a>) -> Self {
        let Event { url, referer, host, client_ip, has_own_user, .. } = *hit.event;
        let client_ip = (hit.event.user != User::ClientAndAgent).then_some(client_ip);
        let Hit { packed_agent, packed_place, .. } = hit;
        Self { url, referer, host, client_ip, packed_agent, has_own_user, packed_place }
    }

    /// The client's address, given the id of the session's user.
    #[inline]
    pub fn client_ip(&self, user_id: &'a [u8]) -> &'a [u8] {
        let suffix = if self.packed_agent.is_empty() { 0 } else { AGENT_SUFFIX_BYTES };
        self.client_ip.unwrap_or(&user_id[..user_id.len().saturating_sub(suffix)])
    }

    pub(super) fn agent(&self) -> Vec<u8> {
        let mut agent = Vec::new();
        packed_agent::unpack(self.packed_agent, &mut agent);
        agent
    }

    pub(super) fn compare(self, other: Landing<'_>) -> Ordering {
        let mine = (self.url, self.referer, self.host, self.client_ip);
        match mine.cmp(&(other.url, other.referer, other.host, other.client_ip)) {
            Ordering::Equal if self.packed_agent != other.packed_agent => {
                self.agent().cmp(&other.agent())
            }
            Ordering::Equal => (self.has_own_user, self.packed_place)
                .cmp(&(other.has_own_user, other.packed_place)),
            order => order,
        }
    }

    /// The usual landing ends after its agent, or after its client if its line names a user.
    pub(super) fn pack(self, out: &mut Vec<u8>) {
        out.clear();
        for field in [self.url, self.referer, self.host, self.packed_agent] {
            codec::put_bytes(out, field);
        }
        let has_client = self.client_ip.is_some();
        let is_unusual = has_client != self.has_own_user || !self.packed_place.is_empty();
        if has_client || is_unusual {
            codec::put_bytes(out, self.client_ip.unwrap_or_default());
        }
        if is_unusual {
            out.push(
                u8::from(has_client) * HAS_CLIENT + u8::from(self.has_own_user) * HAS_OWN_USER,
            );
            out.extend_from_slice(self.packed_place);
        }
    }

    #[inline]
    pub(super) fn unpack(packed: &'a [u8]) -> Self {
        let mut input = Decoder::new(packed);
        let mut next = || input.bytes().unwrap_or_default();
        let (url, referer, host, packed_agent) = (next(), next(), next(), next());
        let client_ip = if input.rest().is_empty() { None } else { input.bytes().ok() };
        let (client_ip, has_own_user, packed_place) = match input.rest() {
            [] => (client_ip, client_ip.is_some(), &b""[..]),
            [flags, place @ ..] => {
                (client_ip.filter(|_| flags & HAS_CLIENT != 0), flags & HAS_OWN_USER != 0, place)
            }
        };
        Self { url, referer, host, packed_agent, client_ip, has_own_user, packed_place }
    }
}
