//! Times later runs beside the first, to show that a run costs what is new and not what is known.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::Command;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::{Bench, cost_table, machine, print_heading};
use crate::logs::{Format, LargeLog, Shape};
use crate::measure::Cost;

const FEW_LINES: u64 = 100;
const ARCHIVES: u64 = 20_000;
const LINES_PER_ARCHIVE: u64 = 5;
const RATIO: &str = "ratio to the first";

pub(super) fn run(bench: &Bench<'_>) -> Result<()> {
    for log in bench.logs() {
        growing_log(bench, log)?;
    }
    many_archives(bench)?;
    println!("{}.\n{}.", machine::describe(), bench.version()?);
    println!(
        "Median wall-clock time and highest peak of {} runs, with the logs in the page cache.",
        bench.args.runs
    );
    Ok(())
}

/// The first run reads 100 parts in 101 of the log, the second a few lines, and the third the rest.
fn growing_log(bench: &Bench<'_>, log: LargeLog) -> Result<()> {
    let path = log.cached(bench.workspace)?;
    let (mut first, mut more, mut nothing) = (Vec::new(), Vec::new(), Vec::new());
    let (mut few, mut report, mut most_written) = (Vec::new(), Vec::new(), None);
    for round in 1..=bench.args.runs {
        eprintln!("Run {round} of {} on {}", bench.args.runs, path.display());
        let scratch = bench.scratch()?;
        let (live, out) = (scratch.path().join("access.log"), scratch.path().join("out"));
        let (mut whole, mut file) = (BufReader::new(File::open(&path)?), File::create(&live)?);
        let run = bench.sessionize(&live, &out);

        io::copy(&mut whole.by_ref().take(path.metadata()?.len() / 101 * 100), &mut file)?;
        copy_lines(&mut whole, &mut file, 1)?;
        // Otherwise the run's own syncs would wait for the log to be written back.
        file.sync_all()?;
        first.push(Cost::of(&run)?);
        copy_lines(&mut whole, &mut file, FEW_LINES)?;
        let before = bytes_written();
        few.push(Cost::of(&run)?);
        most_written =
            most_written.max(bytes_written().zip(before).map(|(now, before)| now - before));
        io::copy(&mut whole, &mut file)?;
        file.sync_all()?;
        more.push(Cost::of(&run)?);
        nothing.push(Cost::of(&run)?);
        bench.check_counted(&out, log.lines)?;
        report.push(Cost::of(Command::new(&bench.binary).args(["report", "--out"]).arg(&out))?);
    }
    print_heading(log, &path)?;
    let rows = [
        ("first", &first[..]),
        ("a few more lines", &few),
        ("1% more", &more),
        ("nothing new", &nothing),
        ("report", &report),
    ];
    println!("{}", cost_table("run", RATIO, &rows));
    if let Some(bytes) = most_written {
        println!("{FEW_LINES} more lines write {:.1} MB.\n", bytes as f64 / 1e6);
    }
    Ok(())
}

/// By this process and the children that it has waited for. Only Linux tells.
fn bytes_written() -> Option<u64> {
    let counts = fs::read_to_string("/proc/self/io").ok()?;
    counts.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse().ok())
}

fn many_archives(bench: &Bench<'_>) -> Result<()> {
    let (lines, seed) = (ARCHIVES * LINES_PER_ARCHIVE, bench.args.seed);
    let log = LargeLog { lines, seed, shape: Shape::Site, format: Format::Combined };
    let mut whole = BufReader::new(File::open(log.cached(bench.workspace)?)?);
    let scratch = bench.scratch()?;
    let dir = scratch.path().join("logs");
    eprintln!("Writing {ARCHIVES} archives in {}", dir.display());
    fs::create_dir(&dir)?;
    for number in 0..ARCHIVES {
        let mut archive = GzEncoder::new(Vec::new(), Compression::fast());
        copy_lines(&mut whole, &mut archive, LINES_PER_ARCHIVE)?;
        fs::write(dir.join(format!("{number:05}.log.gz")), archive.finish()?)?;
    }

    let (mut first, mut again) = (Vec::new(), Vec::new());
    for round in 1..=bench.args.runs {
        let out = scratch.path().join(format!("out-{round}"));
        first.push(Cost::of(&bench.sessionize(&dir, &out))?);
        again.push(Cost::of(&bench.sessionize(&dir, &out))?);
        bench.check_counted(&out, lines)?;
    }
    println!("### {ARCHIVES} gzip files of {LINES_PER_ARCHIVE} lines in one directory\n");
    println!("{}", cost_table("run", RATIO, &[("first", &first), ("nothing new", &again)]));
    Ok(())
}

fn copy_lines(from: &mut impl BufRead, to: &mut impl Write, count: u64) -> io::Result<()> {
    let mut lines = Vec::new();
    for _ in 0..count {
        from.read_until(b'\n', &mut lines)?;
    }
    to.write_all(&lines)
}
