//! Columns that follow from an agent alone. Agents repeat, so each is unpacked, classified and
//! copied once, into dictionaries that serve one batch after another.

use std::sync::Arc;

use access_log::Agent;
use arrow_array::{ArrayRef, DictionaryArray, Int32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::Field;
use smallvec::SmallVec;

use super::columns::{ColumnType, take};
use super::text::{OptionalText, Text};
use crate::packed_agent;

/// Dictionaries that hold more bytes of agents than this end with their batch.
const MOST_BYTES: usize = 512 << 10;

/// Numbers the agents of the rows in the order of their first use.
#[derive(Default)]
pub(super) struct AgentNumbers {
    number_of_packed: foldhash::HashMap<SmallVec<[u8; 32]>, i32>,
    agent_bytes: usize,
    text: Vec<u8>,
}

/// A row's agent: its number, and at its first use its text and class.
#[derive(Clone, Copy)]
pub(super) struct NumberedAgent<'a> {
    number: i32,
    first_use: Option<(&'a [u8], Agent)>,
}

impl AgentNumbers {
    #[inline]
    pub(super) fn look_up(&mut self, packed: &[u8]) -> NumberedAgent<'_> {
        match self.number_of_packed.get(packed) {
            Some(&number) => NumberedAgent { number, first_use: None },
            None => self.learn(packed),
        }
    }

    #[cold]
    fn learn(&mut self, packed: &[u8]) -> NumberedAgent<'_> {
        packed_agent::unpack(packed, &mut self.text);
        self.agent_bytes += self.text.len().max(64);
        let number = self.number_of_packed.len() as i32;
        self.number_of_packed.insert(SmallVec::from_slice(packed), number);
        NumberedAgent { number, first_use: Some((&self.text, Agent::classify(&self.text))) }
    }

    /// Starts the numbers afresh if there are many. Call it only between batches.
    pub(super) fn end_batch(&mut self) {
        if self.agent_bytes > MOST_BYTES {
            *self = Self::default();
        }
    }
}

impl<'a> NumberedAgent<'a> {
    /// The agent's own text, as the value of a column.
    #[inline]
    pub(super) fn text(self) -> AgentValue<'a> {
        AgentValue { number: self.number, first_use: self.first_use.map(|(text, _)| text) }
    }

    /// A name that follows from the agent's class, as the value of a column.
    #[inline]
    pub(super) fn name(self, of: impl Fn(Agent) -> Option<&'static str>) -> AgentValue<'a> {
        let name = |(_, agent)| of(agent).unwrap_or_default().as_bytes();
        AgentValue { number: self.number, first_use: self.first_use.map(name) }
    }
}

/// An agent's number, and at its first use a column's text for it, of which an empty one is null.
pub(super) struct AgentValue<'a> {
    number: i32,
    first_use: Option<&'a [u8]>,
}

/// Text or null that depends on the agent alone, given to a sink as a dictionary.
#[derive(Default)]
pub(super) struct AgentText {
    numbers: Vec<i32>,
    /// What is absent is empty here, as a sink unpacks a dictionary that has a null.
    values: Text,
    is_present: Vec<bool>,
    /// The array of `values`, unless those have grown. A sink knows an array that it has seen.
    dictionary: Option<ArrayRef>,
}

impl AgentText {
    #[cold]
    fn learn(&mut self, number: i32, text: &[u8]) {
        if number == 0 {
            (self.values, self.is_present) = Default::default();
        }
        self.values.push(text);
        self.is_present.push(!text.is_empty());
        self.dictionary = None;
    }
}

impl ColumnType for AgentText {
    type Value<'a> = AgentValue<'a>;

    fn field(name: &str) -> Field {
        OptionalText::field(name)
    }

    #[inline]
    fn push(&mut self, AgentValue { number, first_use }: AgentValue<'_>) {
        if let Some(text) = first_use {
            self.learn(number, text);
        }
        self.numbers.push(number);
    }

    fn finish(&mut self) -> ArrayRef {
        let numbers = take(&mut self.numbers);
        let is_present = |row: usize| self.is_present[numbers[row] as usize];
        let nulls = NullBuffer::new(BooleanBuffer::collect_bool(numbers.len(), is_present));
        let dictionary = self.dictionary.get_or_insert_with(|| self.values.clone().finish());
        let keys = Int32Array::new(numbers.into(), Some(nulls));
        Arc::new(DictionaryArray::new(keys, Arc::clone(dictionary)))
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::StringArray;
    use arrow_array::cast::AsArray;
    use arrow_array::types::Int32Type;

    use super::*;

    #[test]
    fn rows_keep_their_agents_while_the_dictionaries_grow_and_start_afresh() {
        let mut numbers = AgentNumbers::default();
        let (mut user_agent, mut bot) = (AgentText::default(), AgentText::default());
        for batch in [0..3, 0..3, 2..6, 0..14_000, 1..4] {
            let name = |n: usize| [format!("curl/{n}"), format!("Firefox/{n}"), "".into()];
            let agents = Vec::from_iter(batch.map(|n| name(n)[n % 3].clone()));
            for agent in &agents {
                let agent = numbers.look_up(agent.as_bytes());
                user_agent.push(agent.text());
                bot.push(agent.name(|agent| agent.bot()));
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
