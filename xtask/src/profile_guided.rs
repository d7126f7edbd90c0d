//! Builds `sessionize` twice: once to count which way its branches go, and once laid out for that.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::logs::{Format, LargeLog, Shape};
use crate::process;
use crate::workspace::Workspace;

const TRAINING_LINES: u64 = 500_000;
/// Not a seed of the benchmarks, so that they time other logs than it was trained on.
const TRAINING_SEED: u64 = 1000;

pub(crate) fn binary(workspace: &Workspace, host: &str) -> Result<PathBuf> {
    let libraries = process::read(workspace.command("rustc").arg("--print=target-libdir"))?;
    let merger = Path::new(&libraries).with_file_name("bin/llvm-profdata");
    ensure!(merger.exists(), "llvm-profdata is missing; run `rustup component add llvm-tools`");
    let target = workspace.cache("profile-guided")?;
    let build = |flag: &str, path: &Path| -> Result<PathBuf> {
        // With a target named, build scripts and macros are built without the flag.
        let mut cargo = workspace.cargo(&format!("build --release --locked --target {host}"));
        cargo.env("CARGO_ENCODED_RUSTFLAGS", format!("-C{flag}={}", path.display()));
        cargo.env("CARGO_PROFILE_RELEASE_LTO", "fat");
        process::run(cargo.env("CARGO_TARGET_DIR", &target))?;
        Ok(target.join(host).join("release/sessionize"))
    };

    let counts = tempfile::tempdir_in(&target)?;
    train(workspace, &build("profile-generate", counts.path())?)?;
    let profile = counts.path().join("merged.profdata");
    let raw = fs::read_dir(counts.path())?.map(|entry| Ok(entry?.path()));
    let raw: Vec<_> = raw.collect::<Result<_>>()?;
    process::run(Command::new(merger).args(["merge", "-o"]).arg(&profile).args(raw))?;
    build("profile-use", &profile)
}

/// Code that no run here reaches is built to be small, so each kind of heavy work has a turn.
fn train(workspace: &Workspace, binary: &Path) -> Result<()> {
    let log = |lines, shape, format| {
        LargeLog { lines, seed: TRAINING_SEED, shape, format }.cached(workspace)
    };
    let mut logs = vec![
        log(TRAINING_LINES, Shape::Site, Format::Combined)?,
        log(TRAINING_LINES, Shape::Site, Format::Json)?,
        log(TRAINING_LINES / 10, Shape::Scan, Format::Combined)?,
        workspace.root.join("fixtures/shop.jsonl.gz"),
    ];
    for entry in fs::read_dir(workspace.root.join("crates/access-log/tests/recorded"))? {
        logs.extend(Some(entry?.path()).filter(|path| path.extension() == Some("log".as_ref())));
    }
    for log in logs {
        let home = tempfile::tempdir()?;
        fs::copy(log, home.path().join("log"))?;
        for words in [
            "run log --no-hits --out lean",
            "run log",
            "report",
            "recompute --gap 1h",
            "watch log --once",
        ] {
            let mut command = Command::new(binary);
            process::read(command.args(words.split(' ')).current_dir(home.path()))?;
        }
    }
    Ok(())
}
