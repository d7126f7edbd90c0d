//! Columns of text that a sink gets as dictionaries, so that a repeated value is copied once.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow_array::{ArrayRef, DictionaryArray, Int32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{DataType, Field};

use super::cells::Cells;
use super::columns::ColumnType;
use super::text::Text;

/// The number of a row's value, with its text if no earlier row had it. An empty text is null.
/// Numbers count up from 0, and start again there when the values are forgotten.
pub(super) struct Numbered<'a> {
    pub(super) number: i32,
    pub(super) first_use: Option<&'a [u8]>,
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
    #[inline]
    fn learn(&mut self, number: i32, text: &[u8]) {
        if number == 0 {
            self.values.clear();
            self.is_present.clear();
        }
        self.values.push(text);
        self.is_present.push(!text.is_empty());
        self.dictionary = None;
    }
}

impl<const IS_NULLABLE: bool> ColumnType for NumberedText<IS_NULLABLE> {
    type Value<'a> = Numbered<'a>;

    fn field(name: &str) -> Field {
        Field::new(name, DataType::Utf8, IS_NULLABLE)
    }

    #[inline]
    fn push(&mut self, Numbered { number, first_use }: Numbered<'_>) {
        if let Some(text) = first_use {
            self.learn(number, text);
        }
        self.numbers.push(number);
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
    cells: Box<[u64]>,
    hasher: foldhash::quality::RandomState,
    count: i32,
    /// The length of the texts that have numbers.
    pub(super) bytes: usize,
}

impl<const CELLS: usize> Default for Interner<CELLS> {
    fn default() -> Self {
        Self { cells: vec![0; CELLS].into(), hasher: Default::default(), count: 0, bytes: 0 }
    }
}

impl<const CELLS: usize> Interner<CELLS> {
    #[inline]
    pub(super) fn number<'a>(&mut self, text: &'a [u8]) -> Numbered<'a> {
        self.number_by(self.hash(text), text)
    }

    #[inline]
    pub(super) fn hash(&self, text: &[u8]) -> u64 {
        self.hasher.hash_one(text)
    }

    #[inline]
    pub(super) fn cell(&self, hash: u64) -> &u64 {
        &self.cells[hash as usize % CELLS]
    }

    /// For a text that `hash` stands for.
    #[inline]
    pub(super) fn number_by<'a>(&mut self, hash: u64, text: &'a [u8]) -> Numbered<'a> {
        let (cell, tag) = (&mut self.cells[hash as usize % CELLS], hash >> NUMBER_BITS);
        if *cell >> NUMBER_BITS == tag {
            return Numbered { number: (*cell % MOST_NUMBERS as u64) as i32, first_use: None };
        }
        *cell = tag << NUMBER_BITS | self.count as u64;
        (self.count, self.bytes) = (self.count + 1, self.bytes + text.len());
        Numbered { number: self.count - 1, first_use: Some(text) }
    }

    pub(super) fn clear(&mut self) {
        self.cells.fill(0);
        (self.count, self.bytes) = (0, 0);
    }
}
