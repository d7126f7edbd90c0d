//! The built-in lists, and one pass over an agent that finds every rule it matches.
//!
//! Rules are indexed by the first three bytes of their patterns. An Aho-Corasick automaton would
//! do the same search, but building it takes milliseconds, which every short run would pay.

use std::num::NonZeroU16;
use std::sync::LazyLock;

use super::BotCategory;
use super::pattern::{KEY_BYTES, Pattern, head};

const LISTS: [(Kind, &str); 7] = [
    (Kind::Bot, include_str!("../../data/bots.tsv")),
    (Kind::Bot, include_str!("../../data/extra-bots.tsv")),
    (Kind::UnlistedBot, include_str!("../../data/unlisted-bots.tsv")),
    (Kind::BotHint, include_str!("../../data/bot-hints.tsv")),
    (Kind::App, include_str!("../../data/apps.tsv")),
    (Kind::Browser, include_str!("../../data/browsers.tsv")),
    (Kind::System, include_str!("../../data/systems.tsv")),
];
/// Mostly empty buckets let a search pass most positions with one load.
const BUCKET_BITS: u32 = 15;

static INDEX: LazyLock<Index> = LazyLock::new(Index::build);

#[derive(Clone, Copy)]
enum Kind {
    Bot,
    UnlistedBot,
    BotHint,
    App,
    Browser,
    System,
}

/// A line of the lists, counted from 1.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RuleId(NonZeroU16);

struct Rule {
    kind: Kind,
    name: &'static str,
    /// Left as text, so that start-up need not look each one up.
    category: &'static str,
    pattern: Pattern,
    /// The previous rule of the same bucket.
    next: Option<RuleId>,
}

struct Index {
    rules: Vec<Rule>,
    /// The last rule of each bucket.
    buckets: Vec<Option<RuleId>>,
}

/// What the text of an agent says. A bot has neither browser nor system.
#[derive(Clone, Copy, Default)]
pub(super) struct Verdict {
    /// The bot if there is a category, else the browser.
    pub(super) name: Option<RuleId>,
    pub(super) category: Option<BotCategory>,
    pub(super) os: Option<RuleId>,
    pub(super) is_browser_or_app: bool,
    pub(super) is_mobile: bool,
}

impl RuleId {
    pub(super) fn name(self) -> &'static str {
        INDEX.rule(self).name
    }
}

impl Verdict {
    /// Of bots, the leftmost and then longest match wins: a bot names itself before those it
    /// claims to be like. Otherwise the first listed wins: Edge also says Chrome and Safari.
    pub(super) fn of(agent: &[u8]) -> Self {
        let index = &*INDEX;
        let (mut bot, mut hint, mut browser, mut os) = (None, None, None, None);
        let (mut calls_itself_bot, mut is_app) = (false, false);
        index.for_each_match(agent, |at, id, rule| match rule.kind {
            Kind::Bot => keep_least(&mut bot, (at, usize::MAX - rule.pattern.text().len(), id)),
            Kind::UnlistedBot => calls_itself_bot = true,
            Kind::BotHint => keep_least(&mut hint, id),
            Kind::Browser => keep_least(&mut browser, id),
            Kind::App => is_app = true,
            Kind::System => keep_least(&mut os, id),
        });
        let is_browser_or_app =
            browser.is_some() || is_app || matches!(agent.trim_ascii(), b"" | b"-");
        let is_mobile = memchr::memmem::find(agent, b"Mobi").is_some();
        let name = bot.map(|(_, _, id)| id);
        if name.is_some() || calls_itself_bot || hint.is_some() && !is_browser_or_app {
            let category = name.or(hint).and_then(|id| BotCategory::named(index.rule(id).category));
            Self {
                name,
                category: category.or(Some(BotCategory::Other)),
                is_mobile,
                ..Self::default()
            }
        } else {
            Self { name: browser, category: None, os, is_browser_or_app, is_mobile }
        }
    }
}

/// Whether a phrase of a bot's agent holds a word by which bots give themselves away.
pub(super) fn gives_away(phrase: &[u8]) -> bool {
    let mut found = phrase.ends_with(b"bot");
    INDEX.for_each_match(phrase, |_, _, rule| {
        found |= matches!(rule.kind, Kind::UnlistedBot | Kind::BotHint);
    });
    found
}

fn keep_least<T: Ord + Copy>(least: &mut Option<T>, new: T) {
    *least = Some(least.map_or(new, |old| old.min(new)));
}

impl Index {
    fn build() -> Self {
        let mut rules = Vec::new();
        let mut buckets = vec![None; 1 << BUCKET_BITS];
        let lines =
            (LISTS.iter()).flat_map(|&(kind, list)| list.lines().map(move |line| (kind, line)));
        for (number, (kind, line)) in (1..).zip(lines) {
            let mut columns = line.split('\t');
            let mut column = || columns.next().unwrap_or_default();
            let (name, category) = match kind {
                Kind::Bot => (column(), column()),
                Kind::BotHint => ("", column()),
                Kind::Browser | Kind::System => (column(), ""),
                Kind::UnlistedBot | Kind::App => ("", ""),
            };
            let pattern = Pattern::new(column(), column() == "i");
            let bucket = &mut buckets[bucket_of(head(pattern.text()))];
            let next = std::mem::replace(bucket, NonZeroU16::new(number).map(RuleId));
            rules.push(Rule { kind, name, category, pattern, next });
        }
        Self { rules, buckets }
    }

    fn for_each_match(&self, agent: &[u8], mut found: impl FnMut(usize, RuleId, &Rule)) {
        for at in 0..agent.len().saturating_sub(KEY_BYTES - 1) {
            let head = head(&agent[at..]);
            let mut next = self.buckets[bucket_of(head)];
            while let Some(id) = next {
                let rule = self.rule(id);
                if rule.pattern.may_match(head) && rule.pattern.matches_at(agent, at) {
                    found(at, id, rule);
                }
                next = rule.next;
            }
        }
    }

    fn rule(&self, id: RuleId) -> &Rule {
        &self.rules[usize::from(id.0.get()) - 1]
    }
}

#[inline]
fn bucket_of(head: u64) -> usize {
    let key = head & ((1 << (8 * KEY_BYTES)) - 1);
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKET_BITS)) as usize
}
