//! Parquet's bit-level encodings: packed runs and repeated runs.

use arrow_buffer::BooleanBuffer;

/// Values are packed eight at a time, into as many bytes as each has bits.
const GROUP: usize = 8;

/// Appends the bits, lowest first, with zeros up to a whole byte.
pub(super) fn bitmap(bits: &BooleanBuffer, out: &mut Vec<u8>) {
    let end = out.len() + bits.len().div_ceil(8);
    bits.bit_chunks().iter_padded().for_each(|word| out.extend(word.to_le_bytes()));
    out.truncate(end);
}

/// Appends the definition levels of `rows` rows, of which those in `valid` (or all) have a value,
/// behind their length.
pub(super) fn levels(rows: usize, nulls: usize, valid: Option<&BooleanBuffer>, out: &mut Vec<u8>) {
    out.extend([0; 4]);
    let start = out.len();
    match valid {
        Some(valid) if 0 < nulls && nulls < rows => {
            packed_run_header(rows, out);
            bitmap(valid, out);
        }
        _ => repeated_run(rows, u64::from(nulls == 0), 1, out),
    }
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

/// Appends indices into a dictionary as `RLE_DICTIONARY`, in as few bits as these need. Pads `indices`.
pub(super) fn indices(indices: &mut Vec<u64>, out: &mut Vec<u8>) {
    let (any, all) =
        indices.iter().fold((0, u64::MAX), |(any, all), index| (any | index, all & index));
    let width = width(any).max(1);
    out.push(width);
    if indices.is_empty() {
        return;
    } else if any == all {
        return repeated_run(indices.len(), all, width, out);
    }
    packed_run_header(indices.len(), out);
    indices.resize(indices.len().next_multiple_of(GROUP), 0);
    pack(indices, width, out);
}

fn width(value: u64) -> u8 {
    (u64::BITS - value.leading_zeros()) as u8
}

fn packed_run_header(values: usize, out: &mut Vec<u8>) {
    varint((values.div_ceil(GROUP) as u64) << 1 | 1, out);
}

fn repeated_run(count: usize, value: u64, width: u8, out: &mut Vec<u8>) {
    varint((count as u64) << 1, out);
    out.extend(&value.to_le_bytes()[..usize::from(width).div_ceil(8)]);
}

pub(super) fn varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Appends whole groups of values that fit in `width` bits, which is at most 24.
fn pack(values: &[u64], width: u8, out: &mut Vec<u8>) {
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => pack_as::<$width>(values, out),)*
                _ => {}
            }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24);
}

/// With a constant width, the inner loop unrolls into shifts without branches.
fn pack_as<const WIDTH: usize>(values: &[u64], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + values.len() / GROUP * WIDTH, 0);
    let packed = out[start..].as_chunks_mut::<WIDTH>().0;
    for (group, packed) in values.as_chunks::<GROUP>().0.iter().zip(packed) {
        let mut words = [0u64; 3];
        for (at, value) in group.iter().enumerate() {
            let (word, shift) = (at * WIDTH / 64, at * WIDTH % 64);
            words[word] |= value << shift;
            if shift + WIDTH > 64 {
                words[word + 1] |= value >> (64 - shift);
            }
        }
        for (bytes, word) in packed.chunks_mut(8).zip(words) {
            bytes.copy_from_slice(&word.to_le_bytes()[..bytes.len()]);
        }
    }
}
