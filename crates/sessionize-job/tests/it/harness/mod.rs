//! A scratch directory, the binary, logs to give it, and the tables it writes.

mod hit;
mod log;
mod tables;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::thread;
use std::time::{Duration, SystemTime};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) use hit::{Hit, SECOND, START};
pub(crate) use log::{Log, gzip};
pub(crate) use tables::{IN_THE_STATE, Row, TABLES, property, rows, schema, table_files};

/// The path of a log under `fixtures/`.
pub(crate) fn fixture(name: &str) -> String {
    format!("{}/../../fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The binary's working directory, so that tests and messages use short relative paths.
pub(crate) struct Scratch(TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Where the tables go without `--out`.
    pub(crate) fn out(&self) -> PathBuf {
        self.path("sessionize-out")
    }

    /// Writes a file and the directories above it.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap_or(Path::new("."))).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap_or(Path::new("."))).unwrap();
        let mut file = File::options().append(true).create(true).open(path).unwrap();
        file.write_all(content.as_ref()).unwrap();
    }

    pub(crate) fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub(crate) fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    /// Replaces a file with `NAME.gz`.
    pub(crate) fn compress(&self, name: &str) {
        self.write(&format!("{name}.gz"), gzip(&fs::read(self.path(name)).unwrap()));
        self.remove(name);
    }

    pub(crate) fn copy_tree(&self, from: &str, to: &str) {
        let copied = Command::new("cp").arg("-R").args([self.path(from), self.path(to)]).status();
        assert!(copied.unwrap().success());
    }

    /// Makes a file look as if it was last written an hour ago.
    pub(crate) fn age(&self, name: &str) {
        self.age_by(name, 3600);
    }

    pub(crate) fn age_by(&self, name: &str, seconds: u64) {
        let file = File::options().write(true).open(self.path(name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sessionize"));
        command.args(args).current_dir(self.0.path()).stdin(Stdio::null());
        command
            .env_remove("COLUMNS")
            .env_remove("CLICOLOR_FORCE")
            .env_remove("SESSIONIZE_SECRET")
            .env_remove("SESSIONIZE_PASSWORD");
        command
    }

    pub(crate) fn sessionize(&self, args: &[&str]) -> Outcome {
        self.command(args).output().unwrap().into()
    }

    /// `sessionize run --json ARGS`.
    pub(crate) fn run(&self, args: &[&str]) -> Outcome {
        self.sessionize(&[&["run", "--json"], args].concat())
    }

    /// `sessionize run --json -`.
    pub(crate) fn run_piped(&self, input: impl AsRef<[u8]>) -> Outcome {
        self.pipe(input.as_ref(), &["run", "--json", "-"])
    }

    /// Runs with `input` piped to standard input.
    pub(crate) fn pipe(&self, input: &[u8], args: &[&str]) -> Outcome {
        let mut command = self.command(args);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        thread::scope(|scope| {
            // A run that fails stops reading; its outcome says more than the broken pipe would.
            scope.spawn(move || stdin.write_all(input).ok());
            child.wait_with_output().unwrap().into()
        })
    }
}

/// How a run ended.
#[derive(Debug)]
pub(crate) struct Outcome {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Outcome {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    /// Asserts that standard error holds each of `parts`.
    #[track_caller]
    pub(crate) fn says(self, parts: &[&str]) -> Self {
        for part in parts {
            assert!(self.stderr.contains(part), "no {part:?} in {self:#?}");
        }
        self
    }

    /// Asserts success, with this many new lines and none left for later.
    #[track_caller]
    pub(crate) fn counts(self, lines: usize) -> Self {
        self.counts_and_leaves(lines, 0)
    }

    #[track_caller]
    pub(crate) fn counts_and_leaves(self, lines: usize, pending: usize) -> Self {
        let outcome = self.exits(0);
        let summary = outcome.summary();
        assert!(
            summary["lines"] == lines && summary["pending"] == pending,
            "not {lines} lines and {pending} pending: {outcome:#?}"
        );
        outcome
    }

    #[track_caller]
    pub(crate) fn warns_of_nothing(self) -> Self {
        assert_eq!(self.stderr, "");
        self
    }

    /// What `--json` printed.
    #[track_caller]
    pub(crate) fn summary(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
