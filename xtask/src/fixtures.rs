//! `cargo xtask fixtures`: the small logs under `fixtures/`, and large ones on demand.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

use crate::logs::{self, Format, LargeLog, Plan, Shape, Traffic};
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Write a log of this many lines under the target directory, and print its path
    #[arg(long)]
    lines: Option<u64>,
    /// Another seed gives another log of the same kind
    #[arg(long, requires = "lines", default_value_t = 1)]
    seed: u64,
    /// Who visits
    #[arg(long, requires = "lines", default_value = "site")]
    shape: Shape,
    /// How lines are written
    #[arg(long, requires = "lines", default_value = "combined")]
    format: Format,
}

/// Each fixture's name and content.
fn fixtures() -> Result<[(&'static str, Vec<u8>); 4]> {
    Ok([
        ("access.log", shop_log(Format::Combined, 1, 2_000, 0..2)?),
        ("access.log.gz", shop_log(Format::Combined, 2, 5_000, 2..7)?),
        ("events.jsonl", shop_log(Format::Json, 3, 1_000, 1..2)?),
        ("shop.jsonl.gz", logs::showcase().into()),
    ])
}

fn shop_log(format: Format, seed: u64, lines: u64, days: Range<u64>) -> Result<Vec<u8>> {
    let plan =
        Plan { seed, lines, days, robot_percent: 15, one_hit_clients: false, damage_one_in: 300 };
    let (site, mut text) = (logs::shop(), Vec::new());
    format.write(&site, Traffic::new(&site, plan), &mut text)?;
    Ok(text)
}

/// Compares by content, as compressed bytes vary with the compressor's version and the CPU.
fn is_current(path: &Path, text: &[u8]) -> bool {
    read(path).is_ok_and(|stored| stored == text)
}

pub(crate) fn run(workspace: &Workspace, args: &Args) -> Result<()> {
    if let Args { lines: Some(lines), seed, shape, format } = *args {
        println!("{}", LargeLog { lines, seed, shape, format }.cached(workspace)?.display());
        return Ok(());
    }
    let dir = workspace.root.join("fixtures");
    for (name, text) in fixtures()? {
        let path = dir.join(name);
        if is_current(&path, &text) {
            println!("{} is up to date", path.display());
        } else {
            write(&path, &text).with_context(|| format!("cannot write {}", path.display()))?;
            println!("Wrote {}", path.display());
        }
    }
    Ok(())
}

fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz")
}

fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    if !is_gzip(path) {
        return fs::read(path);
    }
    let mut text = Vec::new();
    MultiGzDecoder::new(File::open(path)?).read_to_end(&mut text)?;
    Ok(text)
}

fn write(path: &Path, text: &[u8]) -> std::io::Result<()> {
    if !is_gzip(path) {
        return fs::write(path, text);
    }
    let mut encoder = GzEncoder::new(File::create(path)?, Compression::best());
    encoder.write_all(text)?;
    encoder.try_finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn committed_fixtures_are_what_the_generator_writes() -> Result<()> {
        let dir = Workspace::locate()?.root.join("fixtures");
        for (name, text) in fixtures()? {
            assert!(
                is_current(&dir.join(name), &text),
                "{name} is stale: run `cargo xtask fixtures`"
            );
        }
        Ok(())
    }
}
