//! Any stream, through the Skiff reader and writer, beside a naive reader.

#![no_main]

// Linking the library would build and instrument all of its dependencies too.
#[path = "../../src/skiff.rs"]
mod skiff;

use sessionize_ytsaurus_fuzz::{LIMITS, Trickle};

use self::skiff::{Cell, Reader, Row, Wire};

const SCHEMA: [Wire; 6] = [
    Wire::String32,
    Wire::Int64,
    Wire::OptionalString32,
    Wire::Uint64,
    Wire::Boolean,
    Wire::Double,
];

/// Takes a row off `rest`, and returns it as the writer would: for table 0, and with no tags.
fn naive_row(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let mut take = |len: usize| rest.split_off(..len);
    take(2)?;
    let mut row = vec![0, 0];
    for wire in SCHEMA {
        let flag = match wire {
            Wire::Boolean | Wire::OptionalString32 => Some(take(1)?[0]).filter(|flag| *flag < 2)?,
            _ => 1,
        };
        match wire {
            Wire::Boolean => row.push(flag),
            Wire::Int64 | Wire::Uint64 | Wire::Double => row.extend(take(8)?),
            Wire::OptionalString32 if flag == 0 => {}
            Wire::String32 | Wire::OptionalString32 => {
                let len = take(4)?;
                row.extend(len);
                row.extend(take(u32::from_le_bytes(len.try_into().ok()?) as usize)?);
            }
        }
    }
    Some(row)
}

fn check(stream: &[u8], step: usize, limit: usize) {
    let (mut reader, mut rest) =
        (Reader::new(Trickle { rest: stream, step }, SCHEMA, limit), stream);
    while !rest.is_empty() {
        let (before, expected) = (rest.len(), naive_row(&mut rest));
        let is_too_long = before - rest.len() > limit;
        match (reader.next_row(), expected) {
            (Ok(Some(Row::TooLong)), Some(_)) if is_too_long => {}
            (Ok(Some(Row::Whole(cells))), Some(expected)) if !is_too_long => {
                assert!(matches!(cells, [_, Cell::Int64(_), _, Cell::Uint64(_), _, _]));
                let mut written = Vec::new();
                skiff::write_row(&mut written, cells);
                assert_eq!(written, expected);
            }
            (Err(_), None) => return,
            (found, expected) => panic!("read {found:?}, and not {expected:?}"),
        }
    }
    assert!(matches!(reader.next_row(), Ok(None)));
    assert_eq!(reader.bytes_read(), stream.len() as u64);
}

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    for limit in LIMITS {
        check(stream, usize::MAX, limit);
        check(stream, 1 + stream.len() % 7, limit);
    }
});
