//! Tells bots from people, and names a person's browser and system.
//!
//! The lists in `data/` decide; this module only applies them.

mod category;
mod pattern;
mod rules;

use std::fmt;

pub use category::BotCategory;
use rules::{RuleId, Verdict};
use twox_hash::XxHash3_64;

/// What a user agent says about its sender.
///
/// A bot has no browser and no system, even if it imitates one. The lists of names are updated
/// between releases.
#[derive(Clone, Copy)]
pub struct Agent {
    hash: u64,
    verdict: Verdict,
    is_mobile: bool,
}

const _: () = assert!(size_of::<Agent>() == 16);

impl Agent {
    /// Classifies an unescaped agent, which need not be UTF-8, in time linear in its length.
    ///
    /// That takes longer than parsing a line, so keep the answers for agents that repeat.
    ///
    /// ```
    /// use access_log::Agent;
    ///
    /// assert_eq!(Agent::classify(b"curl/8.9.1").bot(), Some("curl"));
    ///
    /// let agent = Agent::classify(b"Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0");
    /// assert_eq!((agent.browser(), agent.os()), (Some("Firefox"), Some("Linux")));
    /// ```
    pub fn classify(text: &[u8]) -> Self {
        Self {
            hash: XxHash3_64::oneshot(text),
            verdict: Verdict::of(text),
            is_mobile: memchr::memmem::find(text, b"Mobi").is_some(),
        }
    }

    /// The XXH3-64 hash of the agent, with seed 0.
    #[inline]
    pub fn hash(&self) -> u64 {
        self.hash
    }

    /// Whether the agent contains `Mobi`.
    #[inline]
    pub fn is_mobile(&self) -> bool {
        self.is_mobile
    }

    /// Whether the agent names a crawler, a monitor or an HTTP library. An empty agent does not.
    #[inline]
    pub fn is_bot(&self) -> bool {
        self.verdict.category.is_some()
    }

    /// The bot's name, such as `Googlebot` or `curl`; `Other bot` for an agent that calls itself
    /// a crawler but is on no list.
    pub fn bot(&self) -> Option<&'static str> {
        self.verdict.name.filter(|_| self.is_bot()).map(RuleId::name)
    }

    /// What the bot comes for. There is a category exactly if [`is_bot`](Self::is_bot).
    #[inline]
    pub fn bot_category(&self) -> Option<BotCategory> {
        self.verdict.category
    }

    /// Whether the agent is a health check's or a monitor's, whose hits repeat by design.
    #[inline]
    pub fn is_monitor(&self) -> bool {
        matches!(self.verdict.category, Some(BotCategory::Monitor))
    }

    /// The browser's family, without a version, such as `Firefox`.
    pub fn browser(&self) -> Option<&'static str> {
        self.verdict.name.filter(|_| !self.is_bot()).map(RuleId::name)
    }

    /// The operating system's family, without a version, such as `Linux`.
    pub fn os(&self) -> Option<&'static str> {
        self.verdict.os.map(RuleId::name)
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("hash", &format_args!("{:016x}", self.hash))
            .field("is_mobile", &self.is_mobile)
            .field("bot", &self.bot())
            .field("bot_category", &self.bot_category())
            .field("browser", &self.browser())
            .field("os", &self.os())
            .finish()
    }
}
