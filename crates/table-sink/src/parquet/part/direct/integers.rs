//! Encodes a chunk's 64-bit integers: through a dictionary while they are small, and plainly from
//! then on. The dictionary counts up from zero, so a value is its own index and needs no look-up.

use parquet::basic::Encoding;

use super::bits;

const MOST_ENTRIES: u64 = 1 << 12;

#[derive(Default)]
pub(super) struct Integers {
    entries: usize,
    gone_plain: bool,
}

impl Integers {
    pub(super) fn encode(
        &mut self,
        values: &[i64],
        indices: &mut Vec<u64>,
        out: &mut Vec<u8>,
    ) -> Encoding {
        let bound = || values.iter().fold(0, |all, value| all | value.cast_unsigned());
        // A dictionary is of no use to fewer values than it has entries.
        let most = MOST_ENTRIES.min(values.len() as u64).max(self.entries as u64);
        if let Some(bound) = (!self.gone_plain).then(bound).filter(|bound| *bound < most) {
            let entries = bound as usize + 1;
            self.entries = self.entries.max(entries);
            indices.clear();
            indices.extend(values.iter().map(|value| value.cast_unsigned()));
            bits::indices(indices, entries, out);
            return Encoding::RLE_DICTIONARY;
        }
        self.gone_plain = true;
        out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        Encoding::PLAIN
    }

    /// The dictionary page, made in `page`, and the number of its values, if the chunk needs one.
    pub(super) fn dictionary<'a>(&self, page: &'a mut Vec<u8>) -> Option<(&'a [u8], usize)> {
        page.clear();
        page.extend((0..self.entries as u64).flat_map(u64::to_le_bytes));
        (self.entries > 0).then_some((page, self.entries))
    }
}
