//! Any stream, through the YSON reader, both decoders and both writers.

#![no_main]

// Linking the library would build and instrument all of its dependencies too.
#[path = "../../src/yson/mod.rs"]
mod yson;

use sessionize_ytsaurus_fuzz::{LIMITS, Trickle};

use self::yson::{Reader, Record, Scalar, Value};

const NAMES: [&str; 4] = ["user_id", "timestamp", "a", "latency_ms"];

/// Each record and whether it is whole, then the error if there is one.
fn read(stream: &[u8], step: usize, limit: usize) -> (Vec<(Vec<u8>, bool)>, Option<String>) {
    let (mut reader, mut records) = (Reader::new(Trickle { rest: stream, step }, limit), vec![]);
    loop {
        match reader.next_record() {
            Ok(Some(Record::Whole(raw))) => records.push((raw.to_vec(), true)),
            Ok(Some(Record::TooLong(head))) => records.push((head.to_vec(), false)),
            Ok(None) => {
                assert_eq!(reader.bytes_read(), stream.len() as u64);
                return (records, None);
            }
            Err(error) => return (records, Some(error.to_string())),
        }
    }
}

/// Compares by `Debug`, under which NaN equals itself.
#[track_caller]
fn assert_same<T: std::fmt::Debug>(left: T, right: T) {
    assert_eq!(format!("{left:?}"), format!("{right:?}"));
}

fn check_record(raw: &[u8]) {
    let [first, second, third] = &mut [vec![], vec![], vec![]];
    let (typed, value) = (yson::columns(raw, &NAMES, first), Value::parse(raw, second));
    assert_same(typed, value.clone().and_then(|value| value.columns(&NAMES)));
    if let Ok(value) = value {
        assert_same(Value::parse(value.to_string().as_bytes(), third), Ok(value));
    }
    if let Ok(cells) = typed {
        let (cells, mut row) = (cells.map(|cell| cell.unwrap_or(Scalar::Entity)), vec![]);
        yson::write::row(&mut row, NAMES.into_iter().zip(cells));
        assert_eq!(row.pop(), Some(b';'));
        assert_same(yson::columns(&row, &NAMES, third), Ok(cells.map(Some)));
    }
}

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    for limit in LIMITS {
        let at_once = read(stream, usize::MAX, limit);
        assert_eq!(at_once, read(stream, 1 + stream.len() % 7, limit));
        for (raw, is_whole) in at_once.0 {
            assert!(raw.len() <= limit);
            if is_whole {
                check_record(&raw);
            }
        }
    }
});
