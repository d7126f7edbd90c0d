//! What one accepted line counts as.

use access_log::{Agent, Event};

/// An accepted line, classified.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Hit<'a> {
    /// The line's fields.
    pub event: &'a Event<'a>,
    pub(crate) packed_agent: &'a [u8],
    /// Whether it asks for a style sheet, an image or the like.
    pub is_asset: bool,
    /// Whether it is a successful GET of a page, by no bot.
    pub is_pageview: bool,
    /// Whether the line or its agent says so.
    pub is_mobile: bool,
    /// Whether its agent is a bot's.
    pub is_bot: bool,
}

impl<'a> Hit<'a> {
    /// Classifies an event. Agents repeat, so the caller keeps each one's class and
    /// [packed form](crate::packed_agent) and passes them in.
    #[inline]
    pub fn new(event: &'a Event<'a>, is_asset: bool, agent: Agent, packed_agent: &'a [u8]) -> Self {
        let is_get = event.method == b"GET" || event.method.is_empty();
        let succeeded = matches!(event.status, 200..=299 | 304);
        Self {
            event,
            packed_agent,
            is_asset,
            is_pageview: is_get & succeeded & !is_asset & !agent.is_bot(),
            is_mobile: event.is_mobile.unwrap_or(agent.is_mobile()),
            is_bot: agent.is_bot(),
        }
    }
}
