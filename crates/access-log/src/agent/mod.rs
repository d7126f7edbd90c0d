//! Tells bots from people, and names a person's browser and system.
//!
//! The lists in `data/` decide; this module only applies them.

mod category;
mod naming;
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
        Self { hash: XxHash3_64::oneshot(text), verdict: Verdict::of(text) }
    }

    /// The XXH3-64 hash of the agent, with seed 0.
    #[inline]
    pub fn hash(&self) -> u64 {
        self.hash
    }

    /// Whether the agent contains `Mobi`.
    #[inline]
    pub fn is_mobile(&self) -> bool {
        self.verdict.is_mobile
    }

    /// Whether the agent is a listed bot's or calls itself a bot. An empty agent is no bot's.
    #[inline]
    pub fn is_bot(&self) -> bool {
        self.verdict.category.is_some()
    }

    /// Whether the agent is a browser's or a phone app's. An empty agent counts as one, because
    /// many servers withhold it; a bot's never does.
    #[inline]
    pub fn is_browser_or_app(&self) -> bool {
        self.verdict.is_browser_or_app
    }

    /// A name for the program that sent `text`, the agent that was classified: the listed bot's,
    /// else the one that an unlisted bot gives itself, else the first word without its version.
    ///
    /// The name has at most 64 bytes, is UTF-8 if `text` is, and is empty only if `text` is blank.
    ///
    /// ```
    /// use access_log::Agent;
    ///
    /// let text = b"Mozilla/5.0 (compatible; UnheardOfBot/0.1)";
    /// assert_eq!(Agent::classify(text).name_in(text), b"UnheardOfBot");
    /// ```
    pub fn name_in<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        match self.bot() {
            Some(name) => name.as_bytes(),
            None if self.is_bot() => naming::own_name(text, rules::gives_away),
            None => naming::first_word(text),
        }
    }

    /// The listed bot's name, such as `Googlebot` or `curl`. A bot that is on no list has none
    /// here: [`name_in`](Self::name_in) names every bot.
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
            .field("is_mobile", &self.is_mobile())
            .field("is_browser_or_app", &self.is_browser_or_app())
            .field("bot", &self.bot())
            .field("bot_category", &self.bot_category())
            .field("browser", &self.browser())
            .field("os", &self.os())
            .finish()
    }
}
