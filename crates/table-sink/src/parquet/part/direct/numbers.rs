//! Encodes a chunk's 64-bit numbers: through a dictionary while they repeat, and plainly from then on.

use parquet::basic::Encoding;

use super::bits;
use super::numbering::Numbering;

/// After so many values it looks whether they still repeat.
const STEP: usize = 256;

#[derive(Default)]
pub(super) struct Numbers {
    numbering: Numbering,
    /// How many of its keys the pages so far refer to.
    entries: usize,
    seen: usize,
    pub(super) gone_plain: bool,
}

impl Numbers {
    /// Floats come as their bits.
    pub(super) fn encode(
        &mut self,
        values: &[i64],
        indices: &mut Vec<u64>,
        out: &mut Vec<u8>,
    ) -> Encoding {
        self.gone_plain = self.gone_plain || !self.look_up(values, indices);
        if self.gone_plain {
            out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
            return Encoding::PLAIN;
        }
        self.entries = self.numbering.keys().len();
        bits::indices(indices, out);
        Encoding::RLE_DICTIONARY
    }

    /// Fills `indices`, unless too many values are distinct for a dictionary to be of use.
    fn look_up(&mut self, values: &[i64], indices: &mut Vec<u64>) -> bool {
        indices.clear();
        for step in values.chunks(STEP) {
            let mut index =
                |value: &i64| self.numbering.index_of(value.cast_unsigned(), || ()).into();
            if step.iter().fold(0, |bits, value| bits | (value ^ step[0])) == 0 {
                indices.resize(indices.len() + step.len(), index(&step[0]));
            } else {
                indices.extend(step.iter().map(index));
            }
            self.seen += step.len();
            if self.numbering.keys().len() > (STEP + self.seen / 3).min(Numbering::MOST - STEP) {
                return false;
            }
        }
        self.numbering.keys().len() < self.seen / 2
    }

    /// The dictionary page, made in `page`, and the number of its values, if the chunk needs one.
    pub(super) fn dictionary<'a>(&self, page: &'a mut Vec<u8>) -> Option<(&'a [u8], usize)> {
        page.clear();
        page.extend(self.numbering.keys()[..self.entries].iter().flat_map(|key| key.to_le_bytes()));
        (self.entries > 0).then_some((page, self.entries))
    }

    /// Starts another chunk in the same memory.
    pub(super) fn clear(&mut self) {
        self.numbering.clear();
        (self.entries, self.seen, self.gone_plain) = (0, 0, false);
    }
}
