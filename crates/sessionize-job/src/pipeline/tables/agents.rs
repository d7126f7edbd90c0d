//! The columns that follow from a session's agent. Agents repeat, so each is unpacked, classified
//! and copied once, into dictionaries that serve one batch after another.

use std::sync::Arc;

use access_log::Agent;
use arrow_array::{ArrayRef, DictionaryArray, Int32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use smallvec::SmallVec;

use super::columns::Texts;
use crate::pipeline::fold::packed_agent;

/// Dictionaries that hold more bytes of agents than this end with their batch.
const MOST_BYTES: usize = 512 << 10;

/// `user_agent`, `bot`, `browser` and `os`.
#[derive(Default)]
pub(super) struct AgentColumns {
    key_of_packed: foldhash::HashMap<SmallVec<[u8; 32]>, i32>,
    keys: Vec<i32>,
    /// What is absent is empty here, as a sink unpacks a dictionary that has a null.
    values: [Texts; 4],
    is_present: Vec<[bool; 4]>,
    /// The arrays of `values`, unless those have grown. A sink knows an array that it has seen.
    arrays: Option<[ArrayRef; 4]>,
    agent_bytes: usize,
    text: Vec<u8>,
}

impl AgentColumns {
    #[inline]
    pub(super) fn push(&mut self, packed: &[u8]) {
        let key = self.key_of_packed.get(packed).copied().unwrap_or_else(|| self.learn(packed));
        self.keys.push(key);
    }

    #[cold]
    fn learn(&mut self, packed: &[u8]) -> i32 {
        packed_agent::unpack(packed, &mut self.text);
        let agent = Agent::classify(&self.text);
        let [bot, browser, os] =
            [agent.bot(), agent.browser(), agent.os()].map(|name| name.unwrap_or("").as_bytes());
        let texts = [&self.text[..], bot, browser, os];
        self.values.iter_mut().zip(texts).for_each(|(values, text)| values.push(text));
        self.is_present.push(texts.map(|text| !text.is_empty()));
        (self.arrays, self.agent_bytes) = (None, self.agent_bytes + 64.max(self.text.len()));
        let key = self.key_of_packed.len() as i32;
        self.key_of_packed.insert(SmallVec::from_slice(packed), key);
        key
    }

    pub(super) fn finish(&mut self) -> [ArrayRef; 4] {
        let keys = ScalarBuffer::from(self.keys.clone());
        self.keys.clear();
        let arrays = self.arrays.get_or_insert_with(|| self.values.clone().map(|mut v| v.finish()));
        let columns = std::array::from_fn(|column| {
            let is_present = |row: usize| self.is_present[keys[row] as usize][column];
            let nulls = NullBuffer::new(BooleanBuffer::collect_bool(keys.len(), is_present));
            let keys = Int32Array::new(keys.clone(), Some(nulls));
            Arc::new(DictionaryArray::new(keys, Arc::clone(&arrays[column]))) as ArrayRef
        });
        if self.agent_bytes > MOST_BYTES {
            *self = Self::default();
        }
        columns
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
        let mut columns = AgentColumns::default();
        for numbers in [0..3, 0..3, 2..6, 0..14_000, 1..4] {
            let name = |n: usize| [format!("curl/{n}"), format!("Firefox/{n}"), "".into()];
            let agents = Vec::from_iter(numbers.map(|n| name(n)[n % 3].clone()));
            agents.iter().for_each(|agent| columns.push(agent.as_bytes()));
            let [user_agent, bot, ..] = columns.finish();
            let texts = |column: &ArrayRef| {
                let texts = column.as_dictionary::<Int32Type>().downcast_dict::<StringArray>();
                Vec::from_iter(texts.unwrap().into_iter().map(|text| text.map(str::to_owned)))
            };
            for ((agent, text), bot) in agents.iter().zip(texts(&user_agent)).zip(texts(&bot)) {
                assert_eq!(text.as_ref(), Some(agent).filter(|agent| !agent.is_empty()));
                assert_eq!(bot.as_deref(), agent.starts_with("curl").then_some("curl"));
            }
        }
        assert_eq!(columns.key_of_packed.len(), 3);
    }
}
