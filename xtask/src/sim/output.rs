//! An output directory, as something to copy, run the binary on, and search for debris.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;
use walkdir::WalkDir;

use super::fault::{Ending, Fault, Launch, Unsynced};
use super::mirror::Mirror;
use super::tables::{Reader, Tables};
use super::trace;
use crate::process;

/// Where the binary runs.
#[derive(Clone, Copy)]
pub(super) struct Bench<'a> {
    pub(super) binary: &'a Path,
    pub(super) dir: &'a Path,
    pub(super) reader: &'a Reader,
}

#[derive(Clone, Default)]
pub(super) struct Invocation {
    pub(super) args: Vec<String>,
    pub(super) input: String,
}

impl Invocation {
    pub(super) fn with(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(|&arg| arg.to_owned()));
        self
    }

    pub(super) fn has(&self, word: &str) -> bool {
        self.args.iter().any(|arg| arg == word)
    }
}

pub(super) struct Output<'a> {
    pub(super) bench: Bench<'a>,
    name: &'static str,
    pub(super) path: PathBuf,
    pub(super) unsynced: Unsynced,
    /// A copy does not share it.
    pub(super) mirror: Option<Mirror>,
}

impl<'a> Output<'a> {
    /// Removes what had this name before.
    pub(super) fn absent(bench: Bench<'a>, name: &'static str) -> Result<Self> {
        let path = bench.dir.join(name);
        if path.exists() {
            fs::remove_dir_all(&path)?;
        }
        Ok(Self { bench, name, path, unsynced: Unsynced::default(), mirror: None })
    }

    /// The pinned output that the first release wrote.
    pub(super) fn of_format_1(bench: Bench<'a>) -> Result<Self> {
        let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/state-format-1.tar.gz");
        process::run(Command::new("tar").args(["-xzf", archive]).current_dir(bench.dir))?;
        let (name, unsynced) = ("sessionize-out", Unsynced::default());
        Ok(Self { bench, name, path: bench.dir.join(name), unsynced, mirror: None })
    }

    pub(super) fn copy(&self, name: &'static str) -> Result<Self> {
        let copy = Self::absent(self.bench, name)?;
        if self.path.exists() {
            for entry in WalkDir::new(&self.path) {
                let entry = entry?;
                let to = copy.path.join(entry.path().strip_prefix(&self.path)?);
                if entry.file_type().is_dir() {
                    fs::create_dir(to)?;
                } else {
                    fs::copy(entry.path(), to)?;
                }
            }
        }
        Ok(copy)
    }

    pub(super) fn run(&mut self, invocation: &Invocation, fault: Option<Fault>) -> Result<Ending> {
        let Invocation { args, input } = &invocation.clone().with(&["--out", self.name]);
        let Bench { binary, dir, .. } = self.bench;
        let launch =
            Launch { binary, args, dir, input: input.as_bytes(), watched: &self.path, fault };
        trace::run(&launch, &mut self.unsynced)
    }

    pub(super) fn tables(&self) -> Result<Tables> {
        self.bench.reader.read(&self.path)
    }

    pub(super) fn has_state(&self) -> bool {
        self.path.join(".sessionize/state.redb").exists()
    }

    /// The reaper's record of its last cycle over expired state, if that freed any.
    pub(super) fn last_freeing(&self) -> Option<Value> {
        let json = fs::read(self.path.join(".sessionize/reaper.json")).ok()?;
        let audits: Vec<Value> = serde_json::from_slice(&json).ok()?;
        audits.into_iter().find(|audit| audit["bucket"] == "expired_state" && audit["reaped"] != 0)
    }

    /// With `in_grace`, each table may keep one superseded version for its readers.
    pub(super) fn check_no_debris(&self, in_grace: bool) -> Result<()> {
        let own = self.path.join(".sessionize");
        let staged = fs::read_dir(own.join("staging")).into_iter().flatten().flatten();
        let unfinished = ["state.new", "old.new"].map(|name| own.join(name));
        let mut tables = BTreeSet::new();
        let mut is_spared = |name: &str| {
            let table = name.strip_prefix("superseded-").and_then(|rest| rest.rsplit('-').next());
            in_grace && table.is_some_and(|table| tables.insert(table.to_owned()))
        };
        let debris: Vec<_> = staged
            .filter(|entry| !is_spared(&entry.file_name().to_string_lossy()))
            .map(|entry| entry.path())
            .chain(unfinished)
            .filter(|path| path.exists())
            .collect();
        ensure!(debris.is_empty(), "debris is left: {debris:?}");
        Ok(())
    }
}
