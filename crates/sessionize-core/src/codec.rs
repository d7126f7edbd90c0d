//! The value encoding: LEB128 numbers and length-prefixed bytes, with no tags and no padding.

use crate::time::{Span, Timestamp};

/// The bytes end early or hold an impossible value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a stored value is cut short or malformed")]
pub struct DecodeError;

/// A value that can be stored.
pub trait Codec {
    /// Appends the value to `out`.
    fn encode(&self, out: &mut Vec<u8>);

    /// Overwrites `self` with the next value of `input`. Decoding in place lets a value keep its
    /// buffers, so a loop over millions of records need not allocate. After an error, what `self`
    /// holds is unspecified.
    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError>;
}

/// The bit of each byte that says that another follows.
const MORE: u64 = 0x8080_8080_8080_8080;

/// Appends an unsigned number, in one byte if it is below 128.
///
/// Sums and durations have any length at random, so up to eight bytes take no branch on it.
#[inline]
pub fn put_u64(out: &mut Vec<u8>, number: u64) {
    if number >> 56 != 0 {
        return put_bytewise(out, number);
    }
    let bits = (number & 0x0fff_ffff) | (number & 0x00ff_ffff_f000_0000) << 4;
    let bits = (bits & 0x0000_3fff_0000_3fff) | (bits & 0x0fff_c000_0fff_c000) << 2;
    let bits = (bits & 0x007f_007f_007f_007f) | (bits & 0x3f80_3f80_3f80_3f80) << 1;
    let spare_bytes = (bits | 1).leading_zeros() / 8;
    out.extend_from_slice(&(bits | MORE >> 8 >> (8 * spare_bytes)).to_le_bytes());
    out.truncate(out.len() - spare_bytes as usize);
}

#[inline(never)]
fn put_bytewise(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// The same as [`put_u64`] for each number, and faster if they are mostly below 128.
#[inline(always)]
pub fn put_small_u64s<const N: usize>(out: &mut Vec<u8>, numbers: [u64; N]) {
    if numbers.iter().fold(0, |all, number| all | number) < 0x80 {
        out.extend_from_slice(&numbers.map(|number| number as u8));
    } else {
        numbers.into_iter().for_each(|number| put_bytewise(out, number));
    }
}

/// Appends a signed number, in one byte if it is near zero.
#[inline]
pub fn put_i64(out: &mut Vec<u8>, number: i64) {
    put_u64(out, ((number << 1) ^ (number >> 63)).cast_unsigned());
}

/// Appends bytes behind their length.
#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_small_u64s(out, [bytes.len() as u64]);
    out.extend_from_slice(bytes);
}

/// Appends an instant, in eight bytes: today's would take as many as a varint, and decode slower.
#[inline]
pub fn put_time(out: &mut Vec<u8>, time: Timestamp) {
    out.extend_from_slice(&time.micros().to_le_bytes());
}

/// Appends a span as its start and its length.
#[inline]
pub fn put_span(out: &mut Vec<u8>, span: Span) {
    put_time(out, span.start());
    put_u64(out, span.micros());
}

/// Appends any serde value, in bincode 2's standard encoding. That has no field names, so adding
/// or moving a field changes the format.
#[cfg(feature = "serde")]
pub fn put_serde(
    out: &mut Vec<u8>,
    value: &impl serde::Serialize,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    bincode::serde::encode_into_std_write(value, out, bincode::config::standard())?;
    Ok(())
}

/// Reads back, in the same order, what the `put_` functions wrote.
#[derive(Clone, Debug)]
pub struct Decoder<'a>(&'a [u8]);

impl<'a> Decoder<'a> {
    /// A decoder at the start of `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// What has not been read yet.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    /// Reads what [`put_u64`] wrote.
    #[inline(always)]
    pub fn u64(&mut self) -> Result<u64, DecodeError> {
        let word = self.0.first_chunk().map_or(MORE, |bytes| u64::from_le_bytes(*bytes));
        let ends = !word & MORE;
        if ends == 0 {
            return self.bytewise();
        }
        self.0 = &self.0[ends.trailing_zeros() as usize / 8 + 1..];
        let bits = word & (ends ^ (ends - 1));
        let bits = (bits & 0x007f_007f_007f_007f) | (bits & 0x7f00_7f00_7f00_7f00) >> 1;
        let bits = (bits & 0x0000_3fff_0000_3fff) | (bits & 0x3fff_0000_3fff_0000) >> 2;
        Ok((bits & 0x0fff_ffff) | (bits & 0x0fff_ffff_0000_0000) >> 4)
    }

    /// Reads what [`put_small_u64s`] wrote.
    #[inline(always)]
    pub fn small_u64s<const N: usize>(&mut self) -> Result<[u64; N], DecodeError> {
        if let Some((bytes, rest)) = self.0.split_first_chunk::<N>()
            && bytes.iter().fold(0, |all, byte| all | byte) < 0x80
        {
            self.0 = rest;
            return Ok(bytes.map(u64::from));
        }
        let mut numbers = [0; N];
        for number in &mut numbers {
            *number = self.bytewise()?;
        }
        Ok(numbers)
    }

    #[inline(never)]
    fn bytewise(&mut self) -> Result<u64, DecodeError> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let (&byte, rest) = self.0.split_first().ok_or(DecodeError)?;
            self.0 = rest;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                // A tenth byte has room for one bit.
                return if shift == 63 && byte > 1 { Err(DecodeError) } else { Ok(number) };
            }
        }
        Err(DecodeError)
    }

    /// Reads what [`put_i64`] wrote.
    #[inline]
    pub fn i64(&mut self) -> Result<i64, DecodeError> {
        let zigzag = self.u64()?;
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    /// Reads what [`put_bytes`] wrote.
    #[inline(always)]
    pub fn bytes(&mut self) -> Result<&'a [u8], DecodeError> {
        let length = usize::try_from(self.small_u64s::<1>()?[0]).map_err(|_| DecodeError)?;
        self.0.split_off(..length).ok_or(DecodeError)
    }

    /// Reads what [`put_serde`] wrote, if that takes at most 1 GiB in memory.
    #[cfg(feature = "serde")]
    pub fn serde<T: serde::Deserialize<'a>>(&mut self) -> Result<T, DecodeError> {
        // Without a limit, bincode allocates whatever a damaged length asks for.
        let config = bincode::config::standard().with_limit::<{ 1 << 30 }>();
        let decoded = bincode::serde::borrow_decode_from_slice(self.0, config);
        let (value, length) = decoded.map_err(|_| DecodeError)?;
        self.0 = &self.0[length..];
        Ok(value)
    }

    /// Reads `N` bytes that were appended as they are.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(DecodeError)?;
        self.0 = rest;
        Ok(*bytes)
    }

    /// Reads what [`put_time`] wrote.
    #[inline]
    pub fn time(&mut self) -> Result<Timestamp, DecodeError> {
        Ok(Timestamp::from_micros(i64::from_le_bytes(self.array()?)))
    }

    /// Reads what [`put_span`] wrote.
    #[inline]
    pub fn span(&mut self) -> Result<Span, DecodeError> {
        let start = self.time()?;
        let end = start.micros().checked_add_unsigned(self.u64()?).ok_or(DecodeError)?;
        Ok(Span::new(start, Timestamp::from_micros(end)))
    }
}

impl Codec for u64 {
    fn encode(&self, out: &mut Vec<u8>) {
        put_u64(out, *self);
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        *self = input.u64()?;
        Ok(())
    }
}

impl Codec for () {
    fn encode(&self, _: &mut Vec<u8>) {}

    fn decode(&mut self, _: &mut Decoder<'_>) -> Result<(), DecodeError> {
        Ok(())
    }
}
