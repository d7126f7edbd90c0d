//! The test that reads from a real S3 server.

use std::process::Command;

use anyhow::Result;

use crate::process::{self, Program};
use crate::workspace::{EVERYTHING, Workspace};

pub(super) const RCLONE_OR_MICROMAMBA: Program = Program {
    name: "rclone 1.65 or later (or micromamba, to fetch it)",
    probe: "rclone serve s3 --help | grep -q auth-key || micromamba --version",
    ..RCLONE
};
// Debian 12's rclone cannot serve S3 yet.
const RCLONE: Program = Program {
    name: "rclone",
    probe: "rclone serve s3 --help | grep -q auth-key",
    apt: "rclone",
    brew: "rclone",
};

/// `--all-targets` leaves this target out, so it is linted here too.
pub(super) fn run(workspace: &Workspace) -> Result<()> {
    let target = format!("{EVERYTHING} --test buckets");
    process::run(&mut workspace.cargo(&format!("clippy {target} -- -D warnings")))?;
    let mut test = workspace.cargo(&format!("test {target}"));
    if !RCLONE.is_installed() {
        let prefix = workspace.cache("conda")?.join("rclone");
        let rclone = prefix.join("bin/rclone");
        if !rclone.exists() {
            let create = "create --yes --quiet --channel conda-forge rclone=1.73 --prefix";
            process::run(Command::new("micromamba").args(create.split(' ')).arg(&prefix))?;
        }
        test.env("RCLONE", rclone);
    }
    process::run(&mut test)
}
