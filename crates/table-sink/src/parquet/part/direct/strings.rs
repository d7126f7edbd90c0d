//! Encodes a chunk's strings, always through a dictionary: fastparquet 2026.11 reads nulls from a
//! column that is plain in one file and has a dictionary in another. Once looking values up no
//! longer pays, each is simply appended to the dictionary, which may hold a value twice.

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, Int32DictionaryArray, StringArray};
use parquet::basic::Encoding;

use super::bits;
use super::dictionary::Dictionary;

/// How many values show whether a column repeats itself.
const SAMPLE: usize = 1024;
const UNSEEN: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Strings {
    dictionary: Dictionary,
    /// Whether a page refers to the dictionary.
    referred_to: bool,
    only_appends: bool,
    sampled: usize,
    /// The values of the source's latest dictionary, and the index of each in ours.
    given: Option<ArrayRef>,
    index_of_given: Vec<u32>,
}

impl Strings {
    /// Appends the values of a plain or dictionary column that are not null. If the chunk `is_whole`,
    /// all its pages are slices of one column, whose dictionary can serve.
    pub(super) fn encode(
        &mut self,
        column: &dyn Array,
        is_whole: bool,
        indices: &mut Vec<u64>,
        out: &mut Vec<u8>,
    ) -> Encoding {
        let packed = column.as_dictionary_opt::<Int32Type>();
        let values = packed.map_or(column, |packed| packed.values()).as_string::<i32>();
        self.only_appends |= !self.dictionary.has_room_for(column.len());
        if !self.only_appends && packed.is_none() && column.null_count() < column.len() {
            self.sample(values);
        }
        indices.clear();
        let value = |row| bytes(values, row);
        match (packed, column.nulls()) {
            _ if column.null_count() == column.len() => {}
            (Some(packed), _) if is_whole => {
                let missing = self.dictionary.len()..values.len();
                missing.for_each(|row| _ = self.dictionary.append(value(row)));
                let keys = packed.keys().values();
                match column.nulls() {
                    Some(nulls) => {
                        indices.extend(nulls.valid_indices().map(|row| keys[row] as u64))
                    }
                    None => indices.extend(keys.iter().map(|key| *key as u64)),
                }
            }
            (Some(packed), _) => self.map_keys(packed, values, indices),
            (None, _) if self.only_appends => {
                each_valid(column, |row| indices.push(self.dictionary.append(value(row)).into()))
            }
            (None, Some(nulls)) => {
                self.dictionary.intern_all(nulls.valid_indices().map(value), indices)
            }
            (None, None) => self.dictionary.intern_all((0..column.len()).map(value), indices),
        }
        self.referred_to = true;
        bits::indices(indices, out);
        Encoding::RLE_DICTIONARY
    }

    /// The dictionary page and the number of its values, if the chunk needs one.
    pub(super) fn dictionary(&self) -> Option<(&[u8], usize)> {
        self.referred_to.then(|| (self.dictionary.page(), self.dictionary.len()))
    }

    /// Whether its values were found to be nearly all distinct.
    pub(super) fn is_distinct(&self) -> bool {
        self.only_appends
    }

    /// Starts another chunk in the same memory.
    pub(super) fn clear(&mut self) {
        self.dictionary.clear();
        (self.referred_to, self.only_appends, self.sampled, self.given) = (false, false, 0, None);
    }

    /// Stops looking values up if over seven in eight of the chunk's first values are distinct.
    fn sample(&mut self, values: &StringArray) {
        if self.sampled == SAMPLE {
            return;
        }
        for value in values.iter().flatten().take(SAMPLE - self.sampled) {
            self.dictionary.intern(value.as_bytes());
            self.sampled += 1;
        }
        self.only_appends = self.sampled == SAMPLE && self.dictionary.len() > SAMPLE / 8 * 7;
        if self.only_appends && !self.referred_to {
            self.dictionary.clear();
        }
    }

    /// Interns each given value when a row first uses it, so that no unused one is stored.
    fn map_keys(
        &mut self,
        packed: &Int32DictionaryArray,
        values: &StringArray,
        out: &mut Vec<u64>,
    ) {
        if !self.given.as_ref().is_some_and(|given| given.to_data().ptr_eq(&values.to_data())) {
            self.given = Some(packed.values().clone());
            self.index_of_given.clear();
            self.index_of_given.resize(values.len(), UNSEEN);
        }
        let keys = packed.keys().values();
        each_valid(packed, |row| {
            let key = keys[row] as usize;
            let index = &mut self.index_of_given[key];
            if *index == UNSEEN {
                *index = match self.only_appends {
                    true => self.dictionary.append(bytes(values, key)),
                    false => self.dictionary.intern(bytes(values, key)).into(),
                };
            }
            out.push(u64::from(*index));
        });
    }
}

#[inline]
fn each_valid(column: &dyn Array, visit: impl FnMut(usize)) {
    match column.nulls() {
        Some(nulls) => nulls.valid_indices().for_each(visit),
        None => (0..column.len()).for_each(visit),
    }
}

#[inline]
fn bytes(values: &StringArray, row: usize) -> &[u8] {
    values.value(row).as_bytes()
}
