//! Which of a line's addresses is its client.

use std::num::NonZeroUsize;

use crate::proxy::Proxies;
use crate::url::{client_address, is_address};

/// Which address of `X-Forwarded-For`, or of a list in the client's place, is the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hop {
    /// The first, which a client can make up.
    First,
    /// The nth from the right, which the outermost of n proxies wrote.
    FromRight(NonZeroUsize),
    /// None of them: the client is the peer, even if that is a proxy.
    Peer,
}

/// Where else than in `X-Forwarded-For` a line names its client, the best last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    #[default]
    RealIp,
    TrueClientIp,
    CfConnectingIp,
    /// A list in the client's place.
    List,
}

/// The best of a line's other words on its client.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Claim<'a> {
    pub(crate) text: &'a [u8],
    source: Source,
}

impl<'a> Claim<'a> {
    /// What the text in the client's place says beyond its first address.
    #[inline]
    pub(crate) fn of_client(text: &'a [u8]) -> Self {
        let mut claim = Self::default();
        claim.offer(Source::List, text);
        claim
    }

    #[inline]
    pub(crate) fn offer(&mut self, source: Source, text: &'a [u8]) {
        let fits = || if source == Source::List { text.contains(&b',') } else { is_address(text) };
        if !text.is_empty() && source >= self.source && fits() {
            *self = Self { text, source };
        }
    }
}

/// The client of a line whose client's place starts with `peer`.
#[inline(never)]
pub(crate) fn find<'a>(
    peer: &'a [u8],
    forwarded_for: &'a [u8],
    claim: Claim<'a>,
    hop: Option<Hop>,
    proxies: &Proxies,
) -> &'a [u8] {
    let (list, header) = match claim.source {
        Source::List => (claim.text, &[][..]),
        _ => (&[][..], claim.text),
    };
    if let Some(hop) = hop {
        let pick = |list| match hop {
            Hop::First => address(hops(list).next()?),
            Hop::FromRight(nth) => address(hops(list).nth_back(nth.get() - 1)?),
            Hop::Peer => None,
        };
        return pick(if forwarded_for.is_empty() { list } else { forwarded_for }).unwrap_or(peer);
    }
    let addresses = |list| hops(list).filter_map(address);
    let is_client = |address: &&[u8]| !proxies.contains(address);
    if let Some(client) = addresses(list).find(is_client) {
        return client;
    }
    let peer = addresses(list).next().unwrap_or(peer);
    if peer.is_empty() {
        return addresses(header).next().unwrap_or(peer);
    }
    if !proxies.contains(peer) {
        return peer;
    }
    addresses(forwarded_for)
        .rfind(is_client)
        .or_else(|| addresses(forwarded_for).next())
        .or_else(|| addresses(header).next())
        .unwrap_or(peer)
}

/// The address that the last proxy added, or nothing.
pub(crate) fn last_hop(list: &[u8]) -> &[u8] {
    hops(list).next_back().and_then(address).unwrap_or_default()
}

fn hops(list: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    // IIS writes the space after a comma as a plus.
    list.split(|byte| matches!(byte, b',' | b' ' | b'+' | b'"')).filter(|hop| !hop.is_empty())
}

#[inline]
fn address(hop: &[u8]) -> Option<&[u8]> {
    if hop.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.')) {
        return (hop.iter().filter(|&&byte| byte == b'.').count() == 3).then_some(hop);
    }
    is_address(hop).then(|| client_address(hop))
}
