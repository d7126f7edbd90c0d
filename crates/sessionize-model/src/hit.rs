//! What one accepted line counts as.

use access_log::Event;

use crate::kind::{Kind, Target};
use crate::{AgentClass, Requested};

/// What is known of whoever sent a hit. It repeats from hit to hit, so the caller keeps it.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Sender<'a> {
    /// The agent's class.
    pub class: AgentClass,
    /// The agent in its [packed form](crate::packed_agent).
    pub packed_agent: &'a [u8],
    /// Whether the client is still a proxy, so that its hits may be those of many people.
    pub is_proxy: bool,
    /// The client's [packed place](crate::Place::pack).
    pub packed_place: &'a [u8],
}

impl<'a> Sender<'a> {
    /// A client that is no proxy, at no known place.
    #[inline]
    pub fn new(class: AgentClass, packed_agent: &'a [u8]) -> Self {
        Self { class, packed_agent, is_proxy: false, packed_place: b"" }
    }
}

/// An accepted line, classified.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Hit<'a> {
    /// The line's fields.
    pub event: &'a Event<'a>,
    /// Its [normal path](crate::normal_path).
    pub path: &'a [u8],
    pub(crate) path_hash: u64,
    pub(crate) target: Target,
    pub(crate) packed_agent: &'a [u8],
    pub(crate) packed_place: &'a [u8],
    pub(crate) is_from_proxy: bool,
    /// Whether the client got what it asked for, or had it already.
    pub(crate) has_succeeded: bool,
    /// Whether it is a successful GET of a page, by no bot's agent.
    pub is_pageview: bool,
    /// Whether the line or its agent says so.
    pub is_mobile: bool,
    /// Whether its agent is a bot's.
    pub is_bot: bool,
}

impl<'a> Hit<'a> {
    /// Joins an event with what it asks for and who sent it.
    #[inline]
    pub fn new(event: &'a Event<'a>, requested: Requested<'a>, sender: Sender<'a>) -> Self {
        let is_get = event.method == b"GET" || event.method.is_empty();
        let is_whole = (event.status.wrapping_sub(200) <= 3) | (event.status == 304);
        let is_bot = sender.class.is_bot(event.has_own_user);
        Self {
            event,
            path: requested.path,
            path_hash: requested.path_hash,
            target: requested.target,
            packed_agent: sender.packed_agent,
            packed_place: sender.packed_place,
            is_from_proxy: sender.is_proxy,
            has_succeeded: is_whole | (event.status == 206),
            is_pageview: is_get & is_whole & (requested.target == Target::Page) & !is_bot,
            is_mobile: event.is_mobile.unwrap_or(sender.class.agent.is_mobile()),
            is_bot,
        }
    }

    /// A hit of which nothing is known but whether it is for an asset, as in the YTsaurus modes.
    #[inline]
    pub fn plain(event: &'a Event<'a>, is_asset: bool) -> Self {
        Self {
            event,
            path: b"",
            path_hash: 0,
            target: if is_asset { Target::OtherAsset } else { Target::Api },
            packed_agent: b"",
            packed_place: b"",
            is_from_proxy: false,
            has_succeeded: false,
            is_pageview: false,
            is_mobile: event.is_mobile.unwrap_or(false),
            is_bot: false,
        }
    }

    /// What it asks for.
    #[inline]
    pub fn kind(&self) -> Kind {
        self.target.kind()
    }

    #[inline]
    pub(crate) fn is_asset(&self) -> bool {
        matches!(self.target, Target::Style | Target::Image | Target::Icon | Target::OtherAsset)
    }
}
