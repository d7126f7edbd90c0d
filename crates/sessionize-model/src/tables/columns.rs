//! How a table declares its columns, and the types that a column can have.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, DictionaryArray, Float64Array, Int32Array, Int64Array,
    RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{ArrowError, DataType, Field, Schema, TimeUnit};
use sessionize_core::time::Timestamp;

use super::cells::{Cells, Run, extend, take};
use crate::vocabulary::Vocabulary;

/// A table's name, columns and key.
#[derive(Debug)]
#[non_exhaustive]
pub struct TableSchema {
    /// The name of its directory, and of its table in a database.
    pub name: &'static str,
    /// The columns that tell its rows apart.
    pub key: &'static [&'static str],
    /// The column by whose ranges its files are cut, if any.
    pub cut_by: Option<&'static str>,
    /// How many columns the table had when it was first released. Later ones follow those, and may
    /// be null.
    pub original_columns: usize,
    /// The columns that a record's key gives, and then the others.
    pub(super) groups: [&'static [Column]; 2],
}

impl TableSchema {
    /// Its columns, in order.
    pub fn columns(&self) -> impl Iterator<Item = &'static Column> {
        self.groups.into_iter().flatten()
    }

    /// Its columns as Arrow describes them.
    pub fn arrow(&self) -> Schema {
        Schema::new(Vec::from_iter(self.columns().map(|column| (column.field)(column.name))))
    }

    /// A batch of its first columns, of which one of text may come as a dictionary.
    pub fn batch(&self, arrays: Vec<ArrayRef>) -> Result<RecordBatch, ArrowError> {
        let typed = |(column, array): (&Column, &ArrayRef)| {
            (column.field)(column.name).with_data_type(array.data_type().clone())
        };
        let schema = Schema::new(Vec::from_iter(self.columns().zip(&arrays).map(typed)));
        RecordBatch::try_new(Arc::new(schema), arrays)
    }
}

/// One column of a table.
#[derive(Debug)]
pub struct Column {
    pub(super) name: &'static str,
    pub(super) meaning: &'static str,
    pub(super) field: fn(&str) -> Field,
    pub(super) words: &'static [&'static str],
}

impl Column {
    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// All the values that it can have, or none if there is no such list.
    pub fn words(&self) -> &'static [&'static str] {
        self.words
    }

    /// What its values say, in a sentence.
    pub fn meaning(&self) -> &'static str {
        self.meaning.trim()
    }
}

/// Declares a run of columns, each with its meaning, name, [type](ColumnType) and value, and makes
/// the struct that builds their arrays: a row at a time, or with a row in square brackets, several.
macro_rules! columns {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $builder:ident($($row:ident: $row_type:ty),+) {
            $($(#[doc = $meaning:literal])+ $name:ident: $type:ty = $value:expr,)+
        }
    ) => {
        columns!(@declare $(#[$attribute])* $visibility $builder { $([$($meaning)+] $name: $type,)+ });

        impl $builder {
            /// Adds a row.
            #[inline]
            $visibility fn push(&mut self, $($row: $row_type),+) {
                $($crate::tables::columns::ColumnType::push(&mut self.$name, $value);)+
            }
        }
    };
    (
        $visibility:vis struct $builder:ident[$row:ident: $row_type:ty] {
            $($(#[doc = $meaning:literal])+ $name:ident: $type:ty = $value:expr,)+
        }
    ) => {
        columns!(@declare $visibility $builder { $([$($meaning)+] $name: $type,)+ });

        impl $builder {
            /// Adds rows a column at a time, in loops that are a few instructions long.
            $visibility fn extend(&mut self, rows: &[$row_type]) {
                $(
                    let values = rows.iter().map(|$row| $value);
                    $crate::tables::columns::ColumnType::extend(&mut self.$name, values);
                )+
            }
        }
    };
    (
        @declare $(#[$attribute:meta])*
        $visibility:vis $builder:ident { $([$($meaning:literal)+] $name:ident: $type:ty,)+ }
    ) => {
        $(#[$attribute])*
        #[derive(Default)]
        $visibility struct $builder {
            $($name: $type,)+
        }

        impl $builder {
            const COLUMNS: &[$crate::tables::Column] = &[$($crate::tables::Column {
                name: stringify!($name),
                meaning: concat!($($meaning),+),
                field: <$type as $crate::tables::columns::ColumnType>::field,
                words: <$type as $crate::tables::columns::ColumnType>::WORDS,
            }),+];

            /// Takes the rows so far, as an array for each column.
            $visibility fn finish(&mut self) -> Vec<arrow_array::ArrayRef> {
                vec![$($crate::tables::columns::ColumnType::finish(&mut self.$name)),+]
            }
        }
    };
}
pub(super) use columns;

/// The type of a column, as the builder of its arrays.
pub(super) trait ColumnType: Default {
    type Value<'a>;

    const WORDS: &[&str] = &[];

    fn field(name: &str) -> Field;

    fn push(&mut self, value: Self::Value<'_>);

    #[inline]
    fn extend<'a>(&mut self, values: impl Run<Self::Value<'a>>) {
        values.for_each(|value| self.push(value));
    }

    /// Takes the values so far.
    fn finish(&mut self) -> ArrayRef;
}

/// An int64, which saturates.
#[derive(Default)]
pub(super) struct Count(Cells<i64>);

impl ColumnType for Count {
    type Value<'a> = u64;

    fn field(name: &str) -> Field {
        Field::new(name, DataType::Int64, false)
    }

    #[inline]
    fn push(&mut self, count: u64) {
        self.0.push(saturated(count));
    }

    #[inline]
    fn extend<'a>(&mut self, counts: impl Run<Self::Value<'a>>) {
        self.0.extend(counts.map(saturated));
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(Int64Array::from(self.0.take()))
    }
}

#[inline]
fn saturated(count: u64) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}

/// The rows that have a value, of a column that may be null.
#[derive(Default)]
pub(super) struct Presence(Cells<bool>);

impl Presence {
    #[inline]
    pub(super) fn push(&mut self, is_present: bool) {
        self.0.push(is_present);
    }

    #[inline]
    fn extend<T>(&mut self, values: impl Run<Option<T>>) {
        self.0.extend(values.map(|value| value.is_some()));
    }

    pub(super) fn finish(&mut self) -> Option<NullBuffer> {
        Some(NullBuffer::new(take_bits(&mut self.0))).filter(|nulls| nulls.null_count() > 0)
    }
}

/// An int64, or null.
#[derive(Default)]
pub(super) struct OptionalCount(Count, Presence);

impl ColumnType for OptionalCount {
    type Value<'a> = Option<u64>;

    fn field(name: &str) -> Field {
        Field::new(name, DataType::Int64, true)
    }

    #[inline]
    fn push(&mut self, count: Option<u64>) {
        self.0.push(count.unwrap_or(0));
        self.1.push(count.is_some());
    }

    #[inline]
    fn extend<'a>(&mut self, counts: impl Run<Self::Value<'a>>) {
        self.0.extend(counts.clone().map(|count| count.unwrap_or(0)));
        self.1.extend(counts);
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(Int64Array::new(self.0.0.take().into(), self.1.finish()))
    }
}

/// One of a few words, or null. A sink gets it as a dictionary.
pub(super) struct Word<V> {
    indices: Cells<i32>,
    presence: Presence,
    words: ArrayRef,
    of: PhantomData<V>,
}

impl<V: Vocabulary> Default for Word<V> {
    fn default() -> Self {
        let words = Arc::new(StringArray::from_iter_values(V::WORDS));
        Self { indices: Cells::default(), presence: Presence::default(), words, of: PhantomData }
    }
}

impl<V: Vocabulary> ColumnType for Word<V> {
    type Value<'a> = Option<V>;

    const WORDS: &[&str] = V::WORDS;

    fn field(name: &str) -> Field {
        Field::new(name, DataType::Utf8, true)
    }

    #[inline]
    fn push(&mut self, word: Option<V>) {
        self.indices.push(word.map_or(0, V::index) as i32);
        self.presence.push(word.is_some());
    }

    #[inline]
    fn extend<'a>(&mut self, words: impl Run<Self::Value<'a>>) {
        self.indices.extend(words.clone().map(|word| word.map_or(0, V::index) as i32));
        self.presence.extend(words);
    }

    fn finish(&mut self) -> ArrayRef {
        let keys = Int32Array::new(self.indices.take().into(), self.presence.finish());
        Arc::new(DictionaryArray::new(keys, Arc::clone(&self.words)))
    }
}

/// An instant, in microseconds and UTC.
#[derive(Default)]
pub(super) struct Time(Vec<i64>);

impl ColumnType for Time {
    type Value<'a> = Timestamp;

    fn field(name: &str) -> Field {
        Field::new(name, DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())), false)
    }

    #[inline]
    fn push(&mut self, time: Timestamp) {
        self.0.push(time.micros());
    }

    #[inline]
    fn extend<'a>(&mut self, times: impl Run<Self::Value<'a>>) {
        extend(&mut self.0, times.map(Timestamp::micros));
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(TimestampMicrosecondArray::from(take(&mut self.0)).with_timezone("UTC"))
    }
}

/// A date, given in days since 1970-01-01.
#[derive(Default)]
pub(super) struct Date(Vec<i32>);

impl ColumnType for Date {
    type Value<'a> = i32;

    fn field(name: &str) -> Field {
        Field::new(name, DataType::Date32, false)
    }

    fn push(&mut self, day: i32) {
        self.0.push(day);
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(Date32Array::from(take(&mut self.0)))
    }
}

/// A boolean.
#[derive(Default)]
pub(super) struct Flag(Cells<bool>);

impl ColumnType for Flag {
    type Value<'a> = bool;

    fn field(name: &str) -> Field {
        Field::new(name, DataType::Boolean, false)
    }

    #[inline]
    fn push(&mut self, is_set: bool) {
        self.0.push(is_set);
    }

    #[inline]
    fn extend<'a>(&mut self, flags: impl Run<Self::Value<'a>>) {
        self.0.extend(flags);
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(BooleanArray::from(take_bits(&mut self.0)))
    }
}

/// Packs eight flags by one multiplication.
fn take_bits(flags: &mut Cells<bool>) -> BooleanBuffer {
    let mut flags = match flags.take_if_same() {
        Some((true, count)) => return BooleanBuffer::new_set(count),
        Some((false, count)) => return BooleanBuffer::new_unset(count),
        None => flags.take(),
    };
    let length = flags.len();
    flags.resize(length.next_multiple_of(8), false);
    let pack = |eight: &[bool; 8]| {
        (u64::from_le_bytes(eight.map(u8::from)).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
    };
    let bytes = Vec::from_iter(flags.as_chunks().0.iter().map(pack));
    BooleanBuffer::new(bytes.into(), 0, length)
}

/// A float64, or null.
#[derive(Default)]
pub(super) struct OptionalFloat(Cells<f64>, Presence);

impl ColumnType for OptionalFloat {
    type Value<'a> = Option<f64>;

    fn field(name: &str) -> Field {
        Field::new(name, DataType::Float64, true)
    }

    #[inline]
    fn push(&mut self, number: Option<f64>) {
        self.0.push(number.unwrap_or(0.0));
        self.1.push(number.is_some());
    }

    #[inline]
    fn extend<'a>(&mut self, numbers: impl Run<Self::Value<'a>>) {
        self.0.extend(numbers.clone().map(|number| number.unwrap_or(0.0)));
        self.1.extend(numbers);
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(Float64Array::new(self.0.take().into(), self.1.finish()))
    }
}
