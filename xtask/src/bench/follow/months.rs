//! Months of event time through one follower, to see which of its needs level off.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use walkdir::WalkDir;

use super::feed::{Audience, Feed};
use super::follower::{Commits, Follower};
use super::parts::{self, HitCounter};
use crate::bench::{Bench, MIB};
use crate::table;

pub(super) const LINES_PER_MINUTE: u64 = 5;
pub(super) const AUDIENCE: Audience = Audience { crowd: 10, lines_per_visit: 10, regulars: 2000 };
const OPTIONS: [&str; 4] = ["--interval", "10ms", "--lateness", "1h"];
const POLL: Duration = Duration::from_millis(2);
const HEADER: [&str; 11] = [
    "day",
    "commits",
    "resident MiB",
    "open files",
    "commit ms",
    "tables MiB",
    "beyond MiB",
    "of it state",
    "users",
    "state B/user",
    "seconds",
];

pub(super) fn run(bench: &Bench<'_>, days: u32) -> Result<()> {
    let scratch = bench.scratch()?;
    let (logs, out) = (scratch.path().join("logs"), scratch.path().join("out"));
    let mut feed = Feed::create(&logs, AUDIENCE, bench.args.seed)?;
    let mut follower = Follower::start(bench, &logs, &out, &OPTIONS)?;
    let mut traffic = HitCounter::new(&out, "traffic");

    // The watermark never passes the clock.
    let hours = i64::from(days) * 24;
    let mut time = Timestamp::now() - SignedDuration::from_hours(hours);
    let (started, mut rows, mut earlier) = (Instant::now(), Vec::new(), Commits::default());
    for hour in 1..=hours {
        for _ in 0..60 {
            feed.prepare(LINES_PER_MINUTE, time)?;
            time += SignedDuration::from_mins(1);
        }
        feed.write()?;
        let written = Instant::now();
        while traffic.read()?.is_none_or(|hits| hits < feed.lines) {
            follower.check_is_running()?;
            ensure!(written.elapsed() < Follower::PATIENCE, "the lines of hour {hour} never show");
            thread::sleep(POLL);
        }
        if hour % 24 == 0 {
            feed.rotate(feed.lines)?;
        }
        if hour * 10 / hours > (hour - 1) * 10 / hours {
            eprintln!("Hour {hour} of {hours}");
            // The other tables of this commit may be a moment behind `traffic`.
            let commits = follower.wait_for_lines(feed.lines)?;
            let (usage, disk) = (follower.usage()?, Disk::of(&out));
            let users = parts::count_rows(&out, "users")?;
            let mean = (commits.seconds - earlier.seconds) / (commits.count - earlier.count) as f64;
            let mib = |bytes: u64| format!("{:.1}", bytes as f64 / MIB);
            rows.push([
                format!("{:.1}", hour as f64 / 24.0),
                commits.count.to_string(),
                mib(usage.resident_bytes),
                usage.open_files.to_string(),
                format!("{:.1}", mean * 1000.0),
                mib(disk.tables),
                mib(disk.beyond),
                mib(disk.state),
                users.to_string(),
                (disk.state / users.max(1)).to_string(),
                started.elapsed().as_secs().to_string(),
            ]);
            earlier = commits;
        }
    }
    follower.stop_with_hits(feed.lines)?;
    println!("### {days} days, {} lines, daily rotation, {}\n", feed.lines, OPTIONS.join(" "));
    println!("{}", table::markdown(HEADER, &rows));
    println!("A commit's time is the mean since the row before. The hits equal the lines.\n");
    Ok(())
}

/// Bytes in use. A file that a table shares with a superseded version counts as the table's.
#[derive(Default)]
pub(super) struct Disk {
    pub(super) tables: u64,
    pub(super) beyond: u64,
    state: u64,
}

impl Disk {
    pub(super) fn of(out: &Path) -> Self {
        let own = out.join(".sessionize");
        let tables = WalkDir::new(out).into_iter().filter_entry(|entry| entry.path() != own);
        let (mut disk, mut inodes) = (Self::default(), HashSet::new());
        // What the reaper deletes meanwhile is left out.
        for entry in tables.chain(WalkDir::new(&own)).flatten() {
            let Some(file) = entry.path().metadata().ok().filter(|file| inodes.insert(file.ino()))
            else {
                continue;
            };
            let bytes = file.blocks() * 512;
            *if entry.path().starts_with(&own) { &mut disk.beyond } else { &mut disk.tables } +=
                bytes;
            if entry.file_name() == "state.redb" {
                disk.state = bytes;
            }
        }
        disk
    }
}
