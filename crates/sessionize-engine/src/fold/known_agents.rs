//! Each agent's class and packed form, found by the hash that stands for it, as in a user's id.
//!
//! An entry is one cache line at a place that follows from the hash, so it can be loaded ahead of
//! its use. A library's table would cost every fragment two misses.

use sessionize_model::{AgentClass, Patterns, packed_agent};
use smallvec::SmallVec;

use sessionize_core::memory::prefetch;

const FEWEST_CELLS: usize = 1 << 8;
/// At either limit the table starts afresh; common agents are back within moments.
const MOST_CELLS: usize = 1 << 15;
const MOST_PACKED_BYTES: usize = 1 << 20;
/// Agents that were made to collide are classified each time, rather than searched for.
const MOST_PROBES: usize = 64;

#[derive(Clone)]
#[repr(align(64))]
struct KnownAgent {
    class: AgentClass,
    packed: SmallVec<[u8; 32]>,
}

pub(super) struct KnownAgents {
    /// A power of two of them, at most half in use, probed linearly.
    cells: Vec<Option<KnownAgent>>,
    used: usize,
    packed_bytes: usize,
    patterns: Patterns,
}

impl KnownAgents {
    pub(super) fn new(patterns: Patterns) -> Self {
        Self { cells: vec![None; FEWEST_CELLS], used: 0, packed_bytes: 0, patterns }
    }

    #[inline]
    pub(super) fn prefetch(&self, hash: u64) {
        prefetch(&self.cells[hash as usize & (self.cells.len() - 1)], 1);
    }

    /// Classifies `text`, which has this hash, and replaces `packed` with its packed form.
    #[inline]
    pub(super) fn look_up(&mut self, hash: u64, text: &[u8], packed: &mut Vec<u8>) -> AgentClass {
        packed.clear();
        let Some(known) = self.cell_for(hash).and_then(|at| self.cells[at].as_ref()) else {
            return self.learn(text, packed);
        };
        packed.extend_from_slice(&known.packed);
        known.class
    }

    /// The cell that holds the agent with this hash, or else the free one that would.
    #[inline]
    fn cell_for(&self, hash: u64) -> Option<usize> {
        let mask = self.cells.len() - 1;
        (0..MOST_PROBES).map(|step| (hash as usize).wrapping_add(step) & mask).find(|&at| {
            self.cells[at].as_ref().is_none_or(|known| known.class.agent.hash() == hash)
        })
    }

    #[cold]
    fn learn(&mut self, text: &[u8], packed: &mut Vec<u8>) -> AgentClass {
        if 2 * self.used == MOST_CELLS || self.packed_bytes > MOST_PACKED_BYTES {
            self.cells.fill(None);
            (self.used, self.packed_bytes) = (0, 0);
        } else if 2 * self.used == self.cells.len() {
            let smaller = std::mem::replace(&mut self.cells, vec![None; 4 * self.used]);
            (self.used, self.packed_bytes) = (0, 0);
            smaller.into_iter().flatten().for_each(|known| self.keep(known));
        }
        let class = self.patterns.agent(text);
        packed_agent::pack(text, packed);
        self.keep(KnownAgent { class, packed: SmallVec::from_slice(packed) });
        class
    }

    fn keep(&mut self, known: KnownAgent) {
        if let Some(at) = self.cell_for(known.class.agent.hash()) {
            (self.used, self.packed_bytes) =
                (self.used + 1, self.packed_bytes + known.packed.len());
            self.cells[at] = Some(known);
        }
    }
}

#[cfg(test)]
mod tests {
    use twox_hash::XxHash3_64;

    use super::*;

    #[test]
    fn every_agent_gets_its_own_answer_in_bounded_memory() {
        assert_eq!(size_of::<Option<KnownAgent>>(), 64);
        let (mut agents, mut packed, mut unpacked) =
            (KnownAgents::new(Patterns::default()), vec![], vec![]);
        for (count, width) in [(20_000, 1), (600, 2_000)] {
            for n in (0..count).flat_map(|n| [n, n / 2]) {
                let text = format!("{}/{n:0width$}", ["curl", "Firefox"][n % 2]).into_bytes();
                let agent = agents.look_up(XxHash3_64::oneshot(&text), &text, &mut packed);
                packed_agent::unpack(&packed, &mut unpacked);
                assert_eq!((agent.is_bot(true), &unpacked), (n % 2 == 0, &text));
            }
            let held: usize = agents.cells.iter().flatten().map(|known| known.packed.len()).sum();
            assert!(agents.cells.len() <= MOST_CELLS && held < MOST_PACKED_BYTES + 2 * width);
        }
    }
}
