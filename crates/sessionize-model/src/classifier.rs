//! Applies the lists, and the patterns that a site adds to them, to urls and agents.

use access_log::{Agent, BotCategory, Event, Served};
use regex::bytes::Regex;
use twox_hash::XxHash3_64;

use crate::kind::{Kind, Target};
use crate::normal_path;

const CACHED_PATHS: usize = 1 << 12;
const MOST_NAME_BYTES: usize = 64;

/// A site's own corrections of the lists. The default has none.
#[derive(Clone, Debug, Default)]
pub struct Patterns {
    page: Vec<Regex>,
    not_page: Vec<Regex>,
    bot: Vec<Regex>,
}

impl Patterns {
    /// Paths that match `page` are pages, unless they match `not_page`, which makes them assets.
    /// Agents that match `bot` are bots'.
    pub fn new<'a, I: IntoIterator<Item = &'a String>>(
        page: I,
        not_page: I,
        bot: I,
    ) -> Result<Self, regex::Error> {
        let all =
            |texts: I| texts.into_iter().map(|text| Regex::new(text)).collect::<Result<_, _>>();
        Ok(Self { page: all(page)?, not_page: all(not_page)?, bot: all(bot)? })
    }

    /// Classifies an agent. That is slow, so keep the answers for those that repeat.
    pub fn agent(&self, text: &[u8]) -> AgentClass {
        let agent = Agent::classify(text);
        let is_bot = agent.is_bot() || self.bot.iter().any(|pattern| pattern.is_match(text));
        AgentClass { agent, is_bot }
    }

    /// The name of the bot that has this agent: the list's, what a pattern matched, or its first word.
    pub fn bot_name<'a>(&self, class: AgentClass, text: &'a [u8]) -> &'a [u8] {
        let patterns = self.bot.iter().filter(|_| !class.agent.is_bot());
        let mut matches = patterns.filter_map(|pattern| Some(pattern.find(text)?.as_bytes()));
        let name = matches.find(|name| (1..=MOST_NAME_BYTES).contains(&name.len()));
        match name.unwrap_or_else(|| class.agent.name_in(text)) {
            [] => b"(no agent)",
            name => name,
        }
    }
}

/// What an agent says about its sender, under some [`Patterns`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct AgentClass {
    /// What the lists say.
    pub agent: Agent,
    is_bot: bool,
}

impl AgentClass {
    /// Whether it is a bot's. On a line that names its user, a program may be that user's own app.
    #[inline]
    pub fn is_bot(&self, has_own_user: bool) -> bool {
        self.is_bot | !(has_own_user | self.agent.is_browser_or_app())
    }

    /// What it comes for, if it is a bot's.
    pub fn bot_category(&self, has_own_user: bool) -> Option<BotCategory> {
        self.agent.bot_category().or(self.is_bot(has_own_user).then_some(BotCategory::Other))
    }
}

/// What a hit asks for.
#[derive(Clone, Copy, Debug)]
pub struct Requested<'a> {
    pub(crate) target: Target,
    pub(crate) path: &'a [u8],
    /// A fixed hash of the path as it was logged.
    pub(crate) path_hash: u64,
}

impl Requested<'_> {
    /// Its kind.
    pub fn kind(&self) -> Kind {
        self.target.kind()
    }

    /// Only what kind of thing it is.
    pub fn without_path(self) -> Requested<'static> {
        Requested { target: self.target, path: b"", path_hash: 0 }
    }

    /// This path, as the kind of thing that `other` is.
    #[inline]
    #[must_use]
    pub fn of_kind(self, other: Requested<'_>) -> Self {
        Self { target: other.target, ..self }
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct KnownPath {
    hash: u64,
    target: Target,
    /// A pattern has decided, so neither a query nor a header does.
    is_chosen: bool,
    is_normal: bool,
}

/// Classifies the urls of one thread's hits. Paths repeat, so it keeps its latest answers by their hash.
pub struct UrlClassifier {
    patterns: Patterns,
    known: Box<[KnownPath]>,
    normal: Vec<u8>,
    lower: Vec<u8>,
}

impl UrlClassifier {
    /// A classifier that has seen no path yet.
    pub fn new(patterns: Patterns) -> Self {
        let known = vec![KnownPath::default(); CACHED_PATHS].into();
        Self { patterns, known, normal: Vec::new(), lower: Vec::new() }
    }

    /// What `event` asks for.
    #[inline(always)]
    pub fn classify<'a>(&'a mut self, event: &Event<'a>) -> Requested<'a> {
        let logged = event.path();
        let path_hash = XxHash3_64::oneshot(logged);
        let at = path_hash as usize % CACHED_PATHS;
        if self.known[at].hash != path_hash {
            self.known[at] = self.learn(logged, path_hash);
        }
        let KnownPath { mut target, is_chosen, is_normal, .. } = self.known[at];
        if (logged.len() < event.url.len()) & (target == Target::Page) & !is_chosen {
            target = Target::of_query(&event.url[logged.len() + 1..]);
        }
        if event.served != Served::Unknown && (!is_chosen || event.served == Served::Prefetch) {
            target = target.as_served(event.served);
        }
        let path = if is_normal { logged } else { normal_path(logged, &mut self.normal) };
        Requested { target, path, path_hash }
    }

    #[inline(never)]
    fn learn(&mut self, logged: &[u8], hash: u64) -> KnownPath {
        let path = normal_path(logged, &mut self.normal);
        path.clone_into(&mut self.lower);
        self.lower.make_ascii_lowercase();
        let listed = Target::of_path(&self.lower);
        let matches = |patterns: &[Regex]| {
            patterns.iter().any(|pattern| pattern.is_match(path) || pattern.is_match(logged))
        };
        let chosen = if matches(&self.patterns.not_page) {
            Some(if listed.kind() == Kind::Asset { listed } else { Target::OtherAsset })
        } else {
            matches(&self.patterns.page).then_some(Target::Page)
        };
        let is_normal = std::ptr::eq(path, logged) || path == logged;
        KnownPath { hash, target: chosen.unwrap_or(listed), is_chosen: chosen.is_some(), is_normal }
    }
}
