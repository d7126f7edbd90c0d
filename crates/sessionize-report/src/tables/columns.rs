//! Columns in the forms that questions work on.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Float64Type, Int32Type, TimestampMicrosecondType};
use arrow_array::{Array, Int64Array, StringArray};
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use jiff::tz::TimeZone;

use crate::period::{self, DAY};

/// Numbers below this are their own keys.
const SMALL: i64 = 1024;

/// A column as a key for each row, and a text for each key. Filters and groups look at each text
/// once. A text may have several keys, and the last key is null's.
pub(crate) struct Coded {
    pub keys: ScalarBuffer<i32>,
    values: StringArray,
}

impl Coded {
    pub(crate) fn of(column: &dyn Array) -> Self {
        let (keys, values) = match column.data_type() {
            DataType::Dictionary(..) => {
                let packed = column.as_dictionary::<Int32Type>();
                (packed.keys().values().clone(), packed.values().as_string().clone())
            }
            DataType::Boolean => {
                let flags = column.as_boolean().values().iter();
                (flags.map(i32::from).collect(), StringArray::from(vec!["false", "true"]))
            }
            DataType::Float64 => {
                let bits =
                    column.as_primitive::<Float64Type>().values().iter().map(|it| it.to_bits());
                number(bits, |bits| f64::from_bits(bits).to_string())
            }
            DataType::Null => (vec![0; column.len()].into(), StringArray::new_null(0)),
            other => {
                let all = as_int64(column);
                let numbers = all.values().iter().copied();
                let bound = numbers.clone().fold(0, |all, number| all | number);
                match other {
                    DataType::Timestamp(..) => {
                        number(numbers, |at| period::rfc_3339(at, &TimeZone::UTC))
                    }
                    DataType::Date32 => {
                        number(numbers, |day| period::word_for(day * DAY, &TimeZone::UTC))
                    }
                    _ if (0..SMALL).contains(&bound) => {
                        let texts =
                            StringArray::from_iter_values((0..=bound).map(|it| it.to_string()));
                        (numbers.map(|number| number as i32).collect(), texts)
                    }
                    _ => number(numbers, |number| number.to_string()),
                }
            }
        };
        let Some(nulls) = column.nulls().filter(|nulls| nulls.null_count() > 0) else {
            return Self { keys, values };
        };
        let or_null =
            |(key, is_valid): (&i32, bool)| if is_valid { *key } else { values.len() as i32 };
        Self { keys: keys.iter().zip(nulls.iter()).map(or_null).collect(), values }
    }

    /// Makes a column of a key for each row, and their texts.
    pub(crate) fn new(keys: Vec<i32>, values: Vec<String>) -> Self {
        Self { keys: keys.into(), values: values.into() }
    }

    /// How many keys there are.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.values.len() + 1
    }

    #[inline]
    pub(crate) fn value(&self, key: usize) -> Option<&str> {
        (key < self.values.len()).then(|| self.values.value(key))
    }

    #[inline]
    pub(crate) fn at(&self, row: usize) -> Option<&str> {
        self.value(self.keys[row] as usize)
    }

    pub(crate) fn is_ascii(&self) -> bool {
        self.values.value_data().is_ascii()
    }

    pub(super) fn change_values(&mut self, change: impl Fn(&str) -> Cow<'_, str>) {
        let texts = (0..self.values.len()).map(|key| change(self.values.value(key)));
        self.values = StringArray::from_iter_values(texts);
    }

    pub(super) fn bytes(&self) -> usize {
        4 * self.keys.len() + self.values.get_array_memory_size()
    }
}

/// Gives each distinct value a key and a text.
fn number<T: Copy + Eq + Hash>(
    values: impl Iterator<Item = T>,
    show: impl Fn(T) -> String,
) -> (ScalarBuffer<i32>, StringArray) {
    let (mut known, mut texts) = (foldhash::HashMap::default(), Vec::new());
    let key = |value| {
        *known.entry(value).or_insert_with(|| {
            texts.push(show(value));
            texts.len() as i32 - 1
        })
    };
    (values.map(key).collect(), texts.into())
}

/// The values of a column of counts, times or dates. Any other is null.
pub(super) fn as_int64(column: &dyn Array) -> Int64Array {
    match column.data_type() {
        DataType::Int64 => column.as_primitive().clone(),
        DataType::Timestamp(..) => {
            column.as_primitive::<TimestampMicrosecondType>().reinterpret_cast()
        }
        DataType::Date32 => column.as_primitive::<Date32Type>().unary(i64::from),
        _ => Int64Array::new_null(column.len()),
    }
}

/// A column of users, each known by a hash whose seed no visitor can know.
pub(crate) struct Users {
    pub keys: ScalarBuffer<i32>,
    pub hashes: Vec<u64>,
}

impl Users {
    pub(super) fn of(ids: Coded) -> Self {
        static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
        let hasher = &*HASHER;
        let hash = |key| hasher.hash_one(ids.value(key).unwrap_or_default().as_bytes());
        Self { hashes: (0..ids.len()).map(hash).collect(), keys: ids.keys }
    }

    #[inline]
    pub(crate) fn at(&self, row: usize) -> u64 {
        self.hashes[self.keys[row] as usize]
    }
}
