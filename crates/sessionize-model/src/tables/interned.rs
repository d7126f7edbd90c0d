//! Columns of text that a sink gets as dictionaries, so that a repeated value is copied once.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;
use std::sync::Arc;

use arrow_array::{ArrayRef, DictionaryArray, Int32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{DataType, Field};

use sessionize_core::memory::prefetch;

use super::cells::{Cells, Run};
use super::columns::ColumnType;
use super::text::Text;

/// The number of a row's value, with its text if no earlier row had it. An empty text is null.
/// Numbers count up from 0, and start again there when the values are forgotten.
#[derive(Clone, Copy)]
pub(super) struct Numbered<'a> {
    pub(super) number: i32,
    pub(super) first_use: Option<&'a [u8]>,
}

impl Numbered<'_> {
    /// A value that its column has [learnt](NumberedText::learn).
    #[inline]
    pub(super) fn known(number: i32) -> Self {
        Self { number, first_use: None }
    }
}

/// Text whose values the caller has numbered.
#[derive(Default)]
pub(super) struct NumberedText<const IS_NULLABLE: bool = true> {
    numbers: Cells<i32>,
    /// What is absent is empty here, as a sink unpacks a dictionary that has a null.
    values: Text,
    pub(super) is_present: Vec<bool>,
    /// The array of `values`, unless those have grown. A sink knows an array that it has seen.
    dictionary: Option<ArrayRef>,
}

impl<const IS_NULLABLE: bool> NumberedText<IS_NULLABLE> {
    /// Takes in a value ahead of its rows, and returns the length of its text if that is new.
    #[inline]
    pub(super) fn learn(&mut self, Numbered { number, first_use }: Numbered<'_>) -> usize {
        let Some(text) = first_use else { return 0 };
        if number == 0 {
            self.values.clear();
            self.is_present.clear();
        }
        self.values.push(text);
        self.is_present.push(!text.is_empty());
        self.dictionary = None;
        text.len()
    }
}

impl<const IS_NULLABLE: bool> ColumnType for NumberedText<IS_NULLABLE> {
    type Value<'a> = Numbered<'a>;

    fn field(name: &str) -> Field {
        Field::new(name, DataType::Utf8, IS_NULLABLE)
    }

    #[inline]
    fn push(&mut self, value: Numbered<'_>) {
        self.learn(value);
        self.numbers.push(value.number);
    }

    #[inline]
    fn extend<'a>(&mut self, values: impl Run<Numbered<'a>>) {
        values.clone().for_each(|value| _ = self.learn(value));
        self.numbers.extend(values.map(|value| value.number));
    }

    fn finish(&mut self) -> ArrayRef {
        let numbers = self.numbers.take();
        let is_present = |row: usize| self.is_present[numbers[row] as usize];
        let bits = || match self.is_present.contains(&true) {
            true => BooleanBuffer::collect_bool(numbers.len(), is_present),
            false => BooleanBuffer::new_unset(numbers.len()),
        };
        let has_nulls = IS_NULLABLE && self.is_present.contains(&false);
        let nulls = has_nulls.then(|| NullBuffer::new(bits()));
        let dictionary = self.dictionary.get_or_insert_with(|| self.values.clone().finish());
        let keys = Int32Array::new(numbers.into(), nulls);
        Arc::new(DictionaryArray::new(keys, Arc::clone(dictionary)))
    }
}

const NUMBER_BITS: u32 = 18;
/// No batch has more rows.
pub(super) const MOST_NUMBERS: usize = 1 << NUMBER_BITS;

/// Numbers the texts of one batch. It keeps one text for each of `CELLS` ranges of hashes, so after a
/// collision a text may get a second number, and no input makes it slow.
///
/// A text is known by 54 or more bits of a hash with a random seed, and not compared.
pub(super) struct Interner<const CELLS: usize> {
    cells: Box<[u64; CELLS]>,
    hasher: foldhash::quality::RandomState,
    count: i32,
}

impl<const CELLS: usize> Default for Interner<CELLS> {
    fn default() -> Self {
        Self { cells: Box::new([0; _]), hasher: Default::default(), count: 0 }
    }
}

impl<const CELLS: usize> Interner<CELLS> {
    #[inline]
    pub(super) fn number<'a>(&mut self, text: &'a [u8]) -> Numbered<'a> {
        self.number_by(self.hash(text), text)
    }

    /// Also starts to load the text's cell.
    #[inline(always)]
    fn hash(&self, text: &[u8]) -> u64 {
        let hash = self.hasher.hash_one(text);
        prefetch(&self.cells[hash as usize % CELLS], 1);
        hash
    }

    /// For a text that `hash` stands for.
    #[inline]
    pub(super) fn number_by<'a>(&mut self, hash: u64, text: &'a [u8]) -> Numbered<'a> {
        let (number, is_new) = self.look_up(hash);
        Numbered { number, first_use: is_new.then_some(text) }
    }

    /// It has no branch, so that many look-ups can wait for memory together.
    #[inline(always)]
    fn look_up(&mut self, hash: u64) -> (i32, bool) {
        let (cell, tag) = (&mut self.cells[hash as usize % CELLS], hash >> NUMBER_BITS);
        let is_new = *cell >> NUMBER_BITS != tag;
        *cell = select_unpredictable(is_new, tag << NUMBER_BITS | self.count as u64, *cell);
        self.count += i32::from(is_new);
        ((*cell % MOST_NUMBERS as u64) as i32, is_new)
    }

    pub(super) fn clear(&mut self) {
        self.cells.fill(0);
        self.count = 0;
    }
}

/// Text that numbers its own values, afresh for each batch. An empty text is null.
#[derive(Default)]
pub(super) struct InternedText<const CELLS: usize, const IS_NULLABLE: bool = true> {
    interner: Interner<CELLS>,
    column: NumberedText<IS_NULLABLE>,
    /// The length of the texts that have numbers.
    pub(super) bytes: usize,
}

impl<const CELLS: usize, const IS_NULLABLE: bool> ColumnType for InternedText<CELLS, IS_NULLABLE> {
    type Value<'a> = &'a [u8];

    fn field(name: &str) -> Field {
        NumberedText::<IS_NULLABLE>::field(name)
    }

    fn push(&mut self, text: &[u8]) {
        self.extend(std::iter::once(text));
    }

    /// Hashing, looking up and copying each take a loop, so that a wrong guess in one holds up no other.
    #[inline]
    fn extend<'a>(&mut self, mut texts: impl Run<&'a [u8]>) {
        const GROUP: usize = 32;
        // Most queries and hosts are empty, and one look-up serves all those.
        let empty = self.interner.number(b"");
        self.column.learn(empty);
        while let count @ 1.. = texts.len().min(GROUP) {
            let (mut filled, mut used) = ([(&b""[..], 0); GROUP], 0);
            for (row, text) in texts.by_ref().take(count).enumerate() {
                filled[used % GROUP] = (text, row);
                used += usize::from(!text.is_empty());
            }
            let (mut hashes, mut numbers) = ([0; GROUP], [empty.number; GROUP]);
            for (hash, (text, _)) in hashes.iter_mut().zip(&filled[..used]) {
                *hash = self.interner.hash(text);
            }
            let mut new = 0;
            for (at, hash) in hashes[..used].iter().enumerate() {
                let (number, is_new) = self.interner.look_up(*hash);
                numbers[filled[at].1 % GROUP] = number;
                filled[new % GROUP] = filled[at];
                new += usize::from(is_new);
            }
            for &(text, row) in &filled[..new] {
                let number = numbers[row % GROUP];
                self.bytes += self.column.learn(Numbered { number, first_use: Some(text) });
            }
            self.column.numbers.extend(numbers[..count].iter().copied());
        }
    }

    fn finish(&mut self) -> ArrayRef {
        self.interner.clear();
        self.bytes = 0;
        self.column.finish()
    }
}
