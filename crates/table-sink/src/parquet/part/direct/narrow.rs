//! Writes a page of 64-bit numbers as a Zstandard frame that keeps only their low bytes.
//!
//! Offsets, times and sizes mostly share their high bytes with the number before. In RFC 8878 that
//! is one sequence, repeated, and a repeated sequence takes no bits. So nothing is searched or
//! entropy-coded, which is where the library spends its time.

/// A match has at least three bytes.
const WIDEST: usize = 5;
/// About what it takes to end one run of numbers that share their high bytes, and to start the next.
const BREAK_BYTES: usize = 20;
const SHORTEST_RUN: usize = 8;
const SAMPLE: usize = 256;
const BLOCK_BYTES: usize = 128 << 10;

/// The magic number, and the mark of one segment whose size follows in four bytes.
const FRAME_START: [u8; 5] = [0x28, 0xB5, 0x2F, 0xFD, 0xA0];
const LAST: usize = 1;
const RAW: usize = 0;
const COMPRESSED: usize = 2 << 1;
const RAW_LITERALS_WITH_LONG_SIZE: usize = 3 << 2;
const ONE_SYMBOL_EACH: u8 = 0b0101_0100;

type Number = [u8; 8];

/// How many low bytes to keep of each of the numbers that make up `values`, unless few share the rest.
pub(super) fn width(values: &[u8]) -> Option<usize> {
    let pairs = values.as_chunks().0.array_windows().take(SAMPLE);
    let bytes = |width: usize| {
        let breaks = pairs.clone().filter(|[one, other]| !share_the_rest(one, other, width));
        width * pairs.len() + BREAK_BYTES * breaks.count()
    };
    let (bytes, width) = (1..=WIDEST).map(|width| (bytes(width), width)).min()?;
    (bytes < (WIDEST + 1) * pairs.len()).then_some(width)
}

#[inline]
fn share_the_rest(one: &Number, other: &Number, width: usize) -> bool {
    (u64::from_le_bytes(*one) ^ u64::from_le_bytes(*other)) >> (8 * width) == 0
}

/// Appends a frame of `page`, whose numbers start at `first`.
pub(super) fn frame(page: &[u8], first: usize, out: &mut Vec<u8>) {
    out.extend(FRAME_START);
    out.extend((page.len() as u32).to_le_bytes());
    let (mut written, mut run_start, mut knows_distance) = (0, first, false);
    if let Some(width) = width(&page[first..]) {
        let numbers = page[first..].as_chunks().0;
        for run in numbers.chunk_by(|one, other| share_the_rest(one, other, width)) {
            if run.len() >= SHORTEST_RUN {
                raw_blocks(&page[written..run_start + size_of::<Number>()], out);
                let (naming, rest) = run[1..].split_at(usize::from(!knows_distance));
                naming.chunks(1).for_each(|one| sequences(one, width, false, out));
                for numbers in rest.chunks(BLOCK_BYTES / size_of::<Number>()) {
                    sequences(numbers, width, true, out);
                }
                (written, knows_distance) = (run_start + size_of_val(run), true);
            }
            run_start += size_of_val(run);
        }
    }
    raw_blocks(&page[written..], out);
    put_three(RAW | LAST, out);
}

fn raw_blocks(bytes: &[u8], out: &mut Vec<u8>) {
    for block in bytes.chunks(BLOCK_BYTES) {
        put_three(RAW | block.len() << 3, out);
        out.extend_from_slice(block);
    }
}

/// A block in which each number is `width` literal bytes, and a match with the one before it.
fn sequences(numbers: &[Number], width: usize, knows_distance: bool, out: &mut Vec<u8>) {
    // A frame starts with 8 as the third of its recent distances. One use makes it the first.
    let (distance_code, bits_and_end_mark) = if knows_distance { (0, 0b1) } else { (1, 0b11) };
    let (count, literals) = (numbers.len(), numbers.len() * width);
    let count = [(count >> 8) as u8 | 0x80, count as u8];
    let count = &count[usize::from(numbers.len() < 0x80)..];
    let match_code = (WIDEST - width) as u8;
    let codes = [ONE_SYMBOL_EACH, width as u8, distance_code, match_code, bits_and_end_mark];
    put_three(COMPRESSED | (3 + literals + count.len() + codes.len()) << 3, out);
    put_three(RAW_LITERALS_WITH_LONG_SIZE | literals << 4, out);
    let start = out.len();
    out.resize(start + literals + size_of::<Number>(), 0);
    for (at, number) in (start..).step_by(width).zip(numbers) {
        out[at..at + size_of::<Number>()].copy_from_slice(number);
    }
    out.truncate(start + literals);
    out.extend_from_slice(count);
    out.extend(codes);
}

fn put_three(number: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&number.to_le_bytes()[..3]);
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_library_reads_every_frame_back() {
        let rng = &mut StdRng::seed_from_u64(1);
        for case in 0..400 {
            let count = *[0, 1, 8, 9, 10, 129, 130, 131, 3000, 40_000].choose(rng).unwrap();
            let (shift, strays) = (16 + case % 48, *[0.0, 0.002, 0.05, 1.0].choose(rng).unwrap());
            let first = rng.random_range(0..12);
            let (mut page, base) = (vec![7; first], rng.random::<u64>());
            for at in 0..count {
                let is_stray = at > SAMPLE / 2 * (case % 3) && rng.random_bool(strays);
                let number = base ^ rng.random::<u64>() >> if is_stray { 0 } else { shift };
                page.extend(number.to_le_bytes());
            }
            let mut packed = Vec::new();
            frame(&page, first, &mut packed);
            assert!(zstd::bulk::decompress(&packed, page.len()).unwrap() == page, "case {case}");
            if strays == 0.0 && shift >= 24 {
                assert!(packed.len() <= count * (64 - shift).div_ceil(8) + 100, "case {case}");
            }
        }
    }
}
