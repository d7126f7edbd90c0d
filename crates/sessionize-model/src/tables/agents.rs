//! Columns that follow from an agent alone. Agents repeat, so each is unpacked, classified and
//! copied once, into dictionaries that serve one batch after another.

use access_log::BotCategory;
use smallvec::SmallVec;

use super::interned::Numbered;
use crate::{BotReason, Patterns, packed_agent};

/// Dictionaries that hold more bytes of agents than this end with their batch.
const MOST_BYTES: usize = 512 << 10;

type ByPackedAgent<T> = foldhash::HashMap<SmallVec<[u8; 32]>, T>;

/// Numbers the agents of the rows in the order of their first use.
#[derive(Default)]
pub(super) struct AgentNumbers {
    patterns: Patterns,
    /// For lines without a user of their own, and for those with one.
    known: [ByPackedAgent<(i32, Option<BotReason>)>; 2],
    agent_bytes: usize,
    text: Vec<u8>,
}

/// A row's agent.
#[derive(Clone, Copy)]
pub(super) struct NumberedAgent<'a> {
    number: i32,
    /// Why it is a bot's, if it is.
    pub(super) reason: Option<BotReason>,
    first_use: Option<AgentNames<'a>>,
}

/// The values of an agent's columns. Empty is null.
#[derive(Clone, Copy)]
pub(super) struct AgentNames<'a> {
    pub(super) text: &'a [u8],
    pub(super) bot: &'a [u8],
    pub(super) bot_category: &'a [u8],
    pub(super) browser: &'a [u8],
    pub(super) os: &'a [u8],
}

impl AgentNumbers {
    pub(super) fn new(patterns: Patterns) -> Self {
        Self { patterns, ..Self::default() }
    }

    #[inline]
    pub(super) fn look_up(&mut self, packed: &[u8], has_own_user: bool) -> NumberedAgent<'_> {
        match self.known[usize::from(has_own_user)].get(packed) {
            Some(&(number, reason)) => NumberedAgent { number, reason, first_use: None },
            None => self.learn(packed, has_own_user),
        }
    }

    #[cold]
    fn learn(&mut self, packed: &[u8], has_own_user: bool) -> NumberedAgent<'_> {
        packed_agent::unpack(packed, &mut self.text);
        self.agent_bytes += self.text.len().max(64);
        let (text, class) = (&self.text[..], self.patterns.agent(&self.text));
        let category = class.bot_category(has_own_user);
        let unless_bot = |name: Option<&'static str>| {
            name.filter(|_| category.is_none()).unwrap_or_default().as_bytes()
        };
        let names = AgentNames {
            text,
            bot: category.map_or(&b""[..], |_| self.patterns.bot_name(class, text)),
            bot_category: category.map_or("", BotCategory::as_str).as_bytes(),
            browser: unless_bot(class.agent.browser()),
            os: unless_bot(class.agent.os()),
        };
        let reason =
            category.map(|_| class.agent.bot().map_or(BotReason::Agent, |_| BotReason::Named));
        let number = (self.known[0].len() + self.known[1].len()) as i32;
        self.known[usize::from(has_own_user)]
            .insert(SmallVec::from_slice(packed), (number, reason));
        NumberedAgent { number, reason, first_use: Some(names) }
    }

    /// Starts the numbers afresh if there are many. Call it only between batches.
    pub(super) fn end_batch(&mut self) {
        if self.agent_bytes > MOST_BYTES {
            *self = Self::new(std::mem::take(&mut self.patterns));
        }
    }
}

impl<'a> NumberedAgent<'a> {
    /// One of the agent's names, as the value of a column.
    #[inline]
    pub(super) fn name(&self, of: impl Fn(&AgentNames<'a>) -> &'a [u8]) -> Numbered<'a> {
        Numbered { number: self.number, first_use: self.first_use.as_ref().map(of) }
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::cast::AsArray;
    use arrow_array::types::Int32Type;
    use arrow_array::{ArrayRef, StringArray};

    use super::*;
    use crate::tables::columns::ColumnType;
    use crate::tables::interned::NumberedText;

    #[test]
    fn rows_keep_their_agents_while_the_dictionaries_grow_and_start_afresh() {
        let mut numbers = AgentNumbers::default();
        let (mut user_agent, mut bot) = (<NumberedText>::default(), <NumberedText>::default());
        for batch in [0..3, 0..3, 2..6, 0..14_000, 1..4] {
            let name = |n: usize| [format!("curl/{n}"), format!("Firefox/{n}"), "".into()];
            let agents = Vec::from_iter(batch.map(|n| name(n)[n % 3].clone()));
            for agent in &agents {
                let agent = numbers.look_up(agent.as_bytes(), true);
                user_agent.push(agent.name(|names| names.text));
                bot.push(agent.name(|names| names.bot));
            }
            numbers.end_batch();
            let texts = |column: ArrayRef| {
                let texts = column.as_dictionary::<Int32Type>().downcast_dict::<StringArray>();
                Vec::from_iter(texts.unwrap().into_iter().map(|text| text.map(str::to_owned)))
            };
            let found = texts(user_agent.finish()).into_iter().zip(texts(bot.finish()));
            for (agent, (text, bot)) in agents.iter().zip(found) {
                assert_eq!(text.as_ref(), Some(agent).filter(|agent| !agent.is_empty()));
                assert_eq!(bot.as_deref(), agent.starts_with("curl").then_some("curl"));
            }
        }
        assert_eq!(bot.is_present.len(), 3);
    }
}
