//! Maps and reduces a few rows in memory, and prints their sessions as text YSON.

use std::error::Error;
use std::io;
use std::time::Duration;

use sessionize_ytsaurus::yson::{Reader, Record, Value};
use sessionize_ytsaurus::{Decoder, Sites, map_yson, reduce};

fn main() -> Result<(), Box<dyn Error>> {
    // The shuffle would group the rows by user, as they are here.
    let hits = [("ann", 1, "/"), ("ann", 5, "/tea"), ("ann", 90, "/cart"), ("bob", 2, "/tea")];
    let rows = String::from_iter(hits.map(|(user, minute, url): (_, i64, _)| {
        format!(
            r#"{{user_id={user}; timestamp={}; url="{url}"; user_agent=""; status=200;
                bytes_sent=512u; is_mobile=%false; latency_ms=2.5}};"#,
            minute * 60_000_000
        )
    }));

    let (mut events, mut sessions) = (Vec::new(), Vec::new());
    map_yson(rows.as_bytes(), Decoder::Typed, &Sites::default(), &mut events, None)?;
    let counts = reduce(&events[..], Duration::from_secs(1800), &mut sessions, &mut io::sink())?;

    let (mut reader, mut scratch) = (Reader::new(&sessions[..], 1 << 20), Vec::new());
    while let Some(Record::Whole(row)) = reader.next_record()? {
        println!("{}", Value::parse(row, &mut scratch).map_err(|_| "a row is malformed")?);
    }
    println!("{counts}");
    Ok(())
}
