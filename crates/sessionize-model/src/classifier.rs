//! Applies the lists, and the patterns that a site adds to them, to urls and agents.

use access_log::{Agent, BotCategory, Event, Served};
use regex::bytes::Regex;
use twox_hash::XxHash3_64;

use crate::kind::{Folders, Kind, Target, is_polled, split_name};
use crate::normal_path;

const CACHED_PATHS: usize = 1 << 15;
const CACHED_FOLDERS: usize = 1 << 8;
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
    is_polled: bool,
}

impl Requested<'_> {
    /// Its kind.
    pub fn kind(&self) -> Kind {
        self.target.kind()
    }

    /// Whether it is a path that monitors ask every server for, whatever their agent.
    #[inline]
    pub fn is_polled(&self) -> bool {
        self.is_polled
    }

    /// Only what kind of thing it is.
    pub fn without_path(self) -> Requested<'static> {
        Requested { path: b"", path_hash: 0, ..self }
    }

    /// This path, as the kind of thing that `other` is.
    #[inline]
    #[must_use]
    pub fn of_kind(self, other: Requested<'_>) -> Self {
        Self { target: other.target, ..self }
    }
}

/// A fixed hash of a path as it was logged.
#[derive(Clone, Copy, Debug, Default)]
pub struct PathHash(u64);

impl PathHash {
    /// That of the path of `event`.
    #[inline(always)]
    pub fn of(event: &Event<'_>) -> Self {
        Self(XxHash3_64::oneshot(event.path()))
    }

    /// The number.
    #[inline]
    pub fn get(self) -> u64 {
        self.0
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
struct KnownPath {
    /// The bits of the hash that its place does not tell, bar one.
    tag: [u8; 6],
    target: Target,
    marks: u8,
}

/// A pattern has decided, so neither a query nor a header does.
const IS_CHOSEN: u8 = 1;
const IS_NORMAL: u8 = 2;
const IS_POLLED: u8 = 4;

/// Classifies the urls of one thread's hits. Paths repeat, and their folders even more, so it keeps its
/// latest answers by their hashes.
pub struct UrlClassifier {
    patterns: Patterns,
    known: Box<[KnownPath; CACHED_PATHS]>,
    known_folders: Box<[(u64, Folders); CACHED_FOLDERS]>,
    normal: Vec<u8>,
    lower: Vec<u8>,
}

impl UrlClassifier {
    /// A classifier that has seen no path yet.
    pub fn new(patterns: Patterns) -> Self {
        let (known, known_folders) =
            (Box::new([KnownPath::default(); _]), Box::new([Default::default(); _]));
        Self { patterns, known, known_folders, normal: Vec::new(), lower: Vec::new() }
    }

    /// What `event` asks for.
    #[inline(always)]
    pub fn classify<'a>(&'a mut self, event: &Event<'a>) -> Requested<'a> {
        self.classify_hashed(event, PathHash::of(event))
    }

    /// The memory that the path with this hash will need, for a caller that loads it ahead.
    #[inline]
    pub fn cell(&self, hash: PathHash) -> &(impl Sized + use<>) {
        &self.known[hash.0 as usize % CACHED_PATHS]
    }

    /// Like [`classify`](Self::classify), for a caller that has the event's hash.
    #[inline(always)]
    pub fn classify_hashed<'a>(&'a mut self, event: &Event<'a>, hash: PathHash) -> Requested<'a> {
        let (logged, at) = (event.path(), hash.0 as usize % CACHED_PATHS);
        let [_, _, tag @ ..] = hash.0.to_le_bytes();
        let mut known = self.known[at];
        if known.tag != tag {
            let (target, marks) = self.learn(logged);
            known = KnownPath { tag, target, marks };
            self.known[at] = known;
        }
        let (mut target, is_chosen) = (known.target, known.marks & IS_CHOSEN != 0);
        if (logged.len() < event.url.len()) & (target == Target::Page) & !is_chosen {
            target = Target::of_query(&event.url[logged.len() + 1..]);
        }
        if event.served != Served::Unknown && (!is_chosen || event.served == Served::Prefetch) {
            target = target.as_served(event.served);
        }
        let is_normal = known.marks & IS_NORMAL != 0;
        let path = if is_normal { logged } else { normal_path(logged, &mut self.normal) };
        Requested { target, path, path_hash: hash.0, is_polled: known.marks & IS_POLLED != 0 }
    }

    #[inline(never)]
    fn learn(&mut self, logged: &[u8]) -> (Target, u8) {
        let mut path = normal_path(logged, &mut self.normal);
        let is_normal = std::ptr::eq(path, logged) || path == logged;
        let matches = |patterns: &[Regex]| {
            patterns.iter().any(|pattern| pattern.is_match(path) || pattern.is_match(logged))
        };
        let (is_not_page, is_page) =
            (matches(&self.patterns.not_page), matches(&self.patterns.page));
        if path.iter().fold(false, |any, byte| any | byte.is_ascii_uppercase()) {
            path.clone_into(&mut self.lower);
            self.lower.make_ascii_lowercase();
            path = &self.lower;
        }
        let (folders, name) = split_name(path);
        let hash = XxHash3_64::oneshot(folders);
        let known = &mut self.known_folders[hash as usize % CACHED_FOLDERS];
        if known.0 != hash {
            *known = (hash, Folders::of(folders));
        }
        let target = match Target::of_name(known.1, name, path.ends_with(b"/")) {
            listed if is_not_page && listed.kind() != Kind::Asset => Target::OtherAsset,
            _ if is_page && !is_not_page => Target::Page,
            listed => listed,
        };
        let marks = u8::from(is_page | is_not_page) * IS_CHOSEN
            + u8::from(is_normal) * IS_NORMAL
            + u8::from(is_polled(name)) * IS_POLLED;
        (target, marks)
    }
}
