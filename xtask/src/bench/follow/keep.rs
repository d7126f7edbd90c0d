//! A year of event time under `--keep`, to see the disk level off.
//!
//! The clock stands still, so each day's run shortens `--keep` by a day. That moves the cut-off as a day would.

use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::feed::Feed;
use super::months::{AUDIENCE, Disk, LINES_PER_MINUTE};
use super::parts;
use crate::bench::{Bench, MIB};
use crate::{process, table};

const DAYS: i64 = 365;
const HEADER: [&str; 7] =
    ["day", "hits", "users", "tables MiB", "of it traffic", "beyond MiB", "run ms"];

pub(super) fn run(bench: &Bench<'_>, kept_days: u32) -> Result<()> {
    let scratch = bench.scratch()?;
    let (logs, out) = (scratch.path().join("logs"), scratch.path().join("out"));
    let mut feed = Feed::create(&logs, AUDIENCE, bench.args.seed)?;
    let (mut time, mut rows) =
        (Timestamp::now() - SignedDuration::from_hours(24 * DAYS), Vec::new());
    for day in 1..=DAYS {
        for _ in 0..24 * 60 {
            feed.prepare(LINES_PER_MINUTE, time)?;
            time += SignedDuration::from_mins(1);
        }
        feed.write()?;
        let (keep, started) =
            (format!("--keep={}d", DAYS - day + i64::from(kept_days)), Instant::now());
        let mut command = Command::new(&bench.binary);
        process::run(
            command.args(["run", "--quiet", "--force", &keep]).arg(&logs).arg("--out").arg(&out),
        )?;
        let millis = started.elapsed().as_millis();
        feed.rotate(feed.lines)?;
        if day % 45 == 5 {
            let (disk, mib) = (Disk::of(&out), |bytes: u64| format!("{:.1}", bytes as f64 / MIB));
            rows.push([
                day.to_string(),
                parts::count_rows(&out, "hits")?.to_string(),
                parts::count_rows(&out, "users")?.to_string(),
                mib(disk.tables),
                mib(Disk::of(&out.join("traffic")).tables),
                mib(disk.beyond),
                millis.to_string(),
            ]);
        }
    }
    println!("### {DAYS} days, {} lines, a run each day that keeps {kept_days} days\n", feed.lines);
    println!("{}\n", table::markdown(HEADER, &rows));
    Ok(())
}
