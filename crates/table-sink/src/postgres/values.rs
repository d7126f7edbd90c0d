//! Arrow values as the fields of a binary COPY: a big-endian length, then the bytes.

use std::fmt::Display;
use std::iter::repeat_n;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayAccessor};
use arrow_schema::{DataType, TimeUnit};

const NULL: [u8; 4] = (-1i32).to_be_bytes();
/// The server allocates less than 1 GiB at a time.
const MAX_VALUE_BYTES: usize = 1_000_000_000;

const DAY_MILLIS: i64 = 86_400_000;
const DAY_MICROS: i64 = DAY_MILLIS * 1000;
/// PostgreSQL counts from 2000-01-01.
const EPOCH_DAYS: i64 = 10_957;
const DATES: Range<i64> = -2_451_545..2_145_031_949;
const TIMESTAMPS: Range<i64> = DATES.start * DAY_MICROS..106_751_983 * DAY_MICROS;
const TIMES: Range<i64> = 0..DAY_MICROS + 1;

/// What a column holds that cannot be stored, and what to do about it.
pub(super) type Refusal = &'static str;
const NULL_KEY: Refusal = "a null, which a PostgreSQL key cannot; give every row a key";
const NUL_IN_KEY: Refusal = "a NUL, which PostgreSQL text cannot; escape it, or use a binary key";
const NEGATIVE_ZERO_KEY: Refusal = "-0.0, which PostgreSQL takes for the key 0.0; use 0.0";
const FINE_KEY: Refusal = "a key finer than PostgreSQL's dates and microseconds; round it";
const OUT_OF_RANGE: Refusal = "a date or time outside PostgreSQL's range; correct it";
const TOO_LONG: Refusal = "a value of more than 1 GB, which PostgreSQL cannot; shorten it";
const UNSUPPORTED: Refusal = "a type that the PostgreSQL sink cannot store; cast it";

type Written = Result<(), Refusal>;
/// Appends the field of the given row.
pub(super) type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Written + 'a>;

/// Writes `array` as the type that [`SqlType::of`](super::layout::SqlType::of) gives it.
pub(super) fn writer(array: &dyn Array, in_key: bool) -> Result<Writer<'_>, Refusal> {
    use DataType::*;
    use TimeUnit::*;
    if in_key && array.null_count() > 0 {
        return Err(NULL_KEY);
    }
    let source = Source { array, in_key };
    Ok(match *array.data_type() {
        Boolean => each(array.as_boolean(), |bit, out| fixed(out, [u8::from(bit)])),
        Int8 => source.plain::<Int8Type, _>(|n| i16::from(n).to_be_bytes()),
        Int16 => source.plain::<Int16Type, _>(i16::to_be_bytes),
        Int32 => source.plain::<Int32Type, _>(i32::to_be_bytes),
        Int64 => source.plain::<Int64Type, _>(i64::to_be_bytes),
        UInt8 => source.plain::<UInt8Type, _>(|n| i16::from(n).to_be_bytes()),
        UInt16 => source.plain::<UInt16Type, _>(|n| i32::from(n).to_be_bytes()),
        UInt32 => source.plain::<UInt32Type, _>(|n| i64::from(n).to_be_bytes()),
        UInt64 => source.decimals::<UInt64Type>(0),
        Float16 => source.floats::<Float16Type, _>(|x| x.to_f32().to_be_bytes()),
        Float32 => source.floats::<Float32Type, _>(f32::to_be_bytes),
        Float64 => source.floats::<Float64Type, _>(f64::to_be_bytes),
        Decimal32(_, scale) => source.decimals::<Decimal32Type>(scale),
        Decimal64(_, scale) => source.decimals::<Decimal64Type>(scale),
        Decimal128(_, scale) => source.decimals::<Decimal128Type>(scale),
        Decimal256(_, scale) => source.decimals::<Decimal256Type>(scale),
        Utf8 => each(array.as_string::<i32>(), move |s, out| text(out, s, in_key)),
        LargeUtf8 => each(array.as_string::<i64>(), move |s, out| text(out, s, in_key)),
        Utf8View => each(array.as_string_view(), move |s, out| text(out, s, in_key)),
        Binary => each(array.as_binary::<i32>(), bytes),
        LargeBinary => each(array.as_binary::<i64>(), bytes),
        BinaryView => each(array.as_binary_view(), bytes),
        FixedSizeBinary(_) => each(array.as_fixed_size_binary(), bytes),
        Date32 => each(array.as_primitive::<Date32Type>(), |days, out| date(out, days.into())),
        Date64 => each(array.as_primitive::<Date64Type>(), move |millis, out| {
            date(out, coarser(millis, DAY_MILLIS, in_key)?)
        }),
        Time32(Second) => source.micros::<Time32SecondType>(Second, time),
        Time32(Millisecond) => source.micros::<Time32MillisecondType>(Millisecond, time),
        Time64(Microsecond) => source.micros::<Time64MicrosecondType>(Microsecond, time),
        Time64(Nanosecond) => source.micros::<Time64NanosecondType>(Nanosecond, time),
        Timestamp(unit, _) => match unit {
            Second => source.micros::<TimestampSecondType>(unit, timestamp),
            Millisecond => source.micros::<TimestampMillisecondType>(unit, timestamp),
            Microsecond => source.micros::<TimestampMicrosecondType>(unit, timestamp),
            Nanosecond => source.micros::<TimestampNanosecondType>(unit, timestamp),
        },
        Duration(unit) => match unit {
            Second => source.micros::<DurationSecondType>(unit, interval),
            Millisecond => source.micros::<DurationMillisecondType>(unit, interval),
            Microsecond => source.micros::<DurationMicrosecondType>(unit, interval),
            Nanosecond => source.micros::<DurationNanosecondType>(unit, interval),
        },
        Dictionary(..) => source.looked_up()?,
        _ => return Err(UNSUPPORTED),
    })
}

#[derive(Clone, Copy)]
struct Source<'a> {
    array: &'a dyn Array,
    /// A key is refused where another value is rounded, since two keys could become one.
    in_key: bool,
}

impl<'a> Source<'a> {
    fn plain<T: ArrowPrimitiveType, const N: usize>(
        self,
        encode: impl Fn(T::Native) -> [u8; N] + 'a,
    ) -> Writer<'a> {
        each(self.array.as_primitive::<T>(), move |value, out| fixed(out, encode(value)))
    }

    fn floats<T: ArrowPrimitiveType, const N: usize>(
        self,
        encode: impl Fn(T::Native) -> [u8; N] + 'a,
    ) -> Writer<'a> {
        each(self.array.as_primitive::<T>(), move |value, out| {
            let bytes = encode(value);
            if self.in_key && bytes[0] == 0x80 && value == T::Native::default() {
                return Err(NEGATIVE_ZERO_KEY);
            }
            fixed(out, bytes)
        })
    }

    fn decimals<T: ArrowPrimitiveType<Native: Display>>(self, scale: i8) -> Writer<'a> {
        each(self.array.as_primitive::<T>(), move |value, out| {
            write_numeric(out, &value.to_string(), scale);
            Ok(())
        })
    }

    fn micros<T: ArrowPrimitiveType<Native: Into<i64>>>(
        self,
        unit: TimeUnit,
        write: impl Fn(&mut Vec<u8>, i64) -> Written + 'a,
    ) -> Writer<'a> {
        each(self.array.as_primitive::<T>(), move |value, out| {
            let value: i64 = value.into();
            let micros = match unit {
                TimeUnit::Second => value.checked_mul(1_000_000).ok_or(OUT_OF_RANGE)?,
                TimeUnit::Millisecond => value.checked_mul(1000).ok_or(OUT_OF_RANGE)?,
                TimeUnit::Microsecond => value,
                TimeUnit::Nanosecond => coarser(value, 1000, self.in_key)?,
            };
            write(out, micros)
        })
    }

    fn looked_up(self) -> Result<Writer<'a>, Refusal> {
        let dictionary = self.array.as_any_dictionary();
        let values = writer(dictionary.values(), self.in_key)?;
        // Without values every row is null, and Arrow refuses to normalize the keys.
        let keys =
            if dictionary.values().is_empty() { Vec::new() } else { dictionary.normalized_keys() };
        Ok(Box::new(move |row, out| match keys.get(row) {
            Some(&key) if dictionary.is_valid(row) => values(key, out),
            _ => null(out),
        }))
    }
}

fn each<'a, A: ArrayAccessor + 'a>(
    array: A,
    write: impl Fn(A::Item, &mut Vec<u8>) -> Written + 'a,
) -> Writer<'a> {
    Box::new(
        move |row, out| if array.is_null(row) { null(out) } else { write(array.value(row), out) },
    )
}

fn null(out: &mut Vec<u8>) -> Written {
    out.extend_from_slice(&NULL);
    Ok(())
}

fn fixed<const N: usize>(out: &mut Vec<u8>, value: [u8; N]) -> Written {
    out.extend_from_slice(&(N as i32).to_be_bytes());
    out.extend_from_slice(&value);
    Ok(())
}

fn bytes(value: &[u8], out: &mut Vec<u8>) -> Written {
    if value.len() > MAX_VALUE_BYTES {
        return Err(TOO_LONG);
    }
    out.extend_from_slice(&(value.len() as i32).to_be_bytes());
    out.extend_from_slice(value);
    Ok(())
}

fn text(out: &mut Vec<u8>, value: &str, in_key: bool) -> Written {
    match value.as_bytes().contains(&0) {
        false => bytes(value.as_bytes(), out),
        true if in_key => Err(NUL_IN_KEY),
        true => bytes(value.replace('\0', "\u{fffd}").as_bytes(), out),
    }
}

fn coarser(value: i64, divisor: i64, in_key: bool) -> Result<i64, Refusal> {
    if in_key && value % divisor != 0 { Err(FINE_KEY) } else { Ok(value.div_euclid(divisor)) }
}

fn within(range: Range<i64>, value: i64) -> Result<i64, Refusal> {
    if range.contains(&value) { Ok(value) } else { Err(OUT_OF_RANGE) }
}

fn date(out: &mut Vec<u8>, days: i64) -> Written {
    fixed(out, (within(DATES, days - EPOCH_DAYS)? as i32).to_be_bytes())
}

fn time(out: &mut Vec<u8>, micros: i64) -> Written {
    fixed(out, within(TIMES, micros)?.to_be_bytes())
}

fn timestamp(out: &mut Vec<u8>, micros: i64) -> Written {
    fixed(out, within(TIMESTAMPS, micros.saturating_sub(EPOCH_DAYS * DAY_MICROS))?.to_be_bytes())
}

/// Microseconds, then no days and no months.
fn interval(out: &mut Vec<u8>, micros: i64) -> Written {
    fixed(out, (i128::from(micros) << 64).to_be_bytes())
}

/// Appends the field for `integer / 10^scale`, given the integer in decimal. The binary form of
/// `numeric` is four 16-bit words, then digits in base 10,000.
fn write_numeric(out: &mut Vec<u8>, integer: &str, scale: i8) {
    const NEGATIVE: i16 = 0x4000;
    let (sign, digits) = integer.strip_prefix('-').map_or((0, integer), |rest| (NEGATIVE, rest));
    // Zeros after the digits put the point between two groups, and zeros before fill the first.
    let scale = i16::from(scale);
    let fraction_groups = (scale.max(0) + 3) / 4;
    let after = (fraction_groups * 4 - scale) as usize;
    let groups = (digits.len() + after).div_ceil(4);
    let before = groups * 4 - digits.len() - after;

    out.extend_from_slice(&(8 + 2 * groups as i32).to_be_bytes());
    for word in [groups as i16, groups as i16 - fraction_groups - 1, sign, scale.max(0)] {
        out.extend_from_slice(&word.to_be_bytes());
    }
    let digits = digits.bytes().map(|digit| i16::from(digit - b'0'));
    let mut digits = repeat_n(0, before).chain(digits).chain(repeat_n(0, after));
    for _ in 0..groups {
        let group = digits.by_ref().take(4).fold(0, |group, digit| group * 10 + digit);
        out.extend_from_slice(&group.to_be_bytes());
    }
}
