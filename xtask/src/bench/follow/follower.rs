//! A running `sessionize follow`, and what it and the system say about it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::parts::HitCounter;
use crate::bench::Bench;
use crate::process;

/// It is killed when dropped.
pub(super) struct Follower {
    child: Child,
    out: PathBuf,
    stderr: PathBuf,
    address: String,
}

/// Since the start.
#[derive(Default)]
pub(super) struct Commits {
    pub(super) count: u64,
    pub(super) seconds: f64,
}

pub(super) struct Usage {
    pub(super) resident_bytes: u64,
    pub(super) peak_bytes: u64,
    pub(super) open_files: usize,
}

impl Follower {
    /// A follower that shows no progress for this long is stuck.
    pub(super) const PATIENCE: Duration = Duration::from_secs(60);

    pub(super) fn start(
        bench: &Bench<'_>,
        logs: &Path,
        out: &Path,
        options: &[&str],
    ) -> Result<Self> {
        let stderr = out.with_extension("stderr");
        let mut command = Command::new(&bench.binary);
        command.arg("follow").arg(logs).arg("--out").arg(out).args(options);
        command.args(["--serve", "127.0.0.1:0"]).stdin(Stdio::null()).stdout(Stdio::null());
        command.stderr(File::create(&stderr)?);
        let child = command.spawn().with_context(|| process::cannot_start(&command))?;
        let mut follower = Self { child, out: out.to_owned(), stderr, address: String::new() };
        follower.address = follower.wait_for("its address", |follower| {
            let said = fs::read_to_string(&follower.stderr)?;
            let address = said.split_once("http://").and_then(|(_, url)| url.split_once('/'));
            Ok(address.map(|(address, _)| address.to_owned()))
        })?;
        Ok(follower)
    }

    pub(super) fn check_is_running(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        bail!("follow ended ({status}): {}", fs::read_to_string(&self.stderr)?.trim())
    }

    /// Returns once every table has that many lines.
    pub(super) fn wait_for_lines(&mut self, lines: u64) -> Result<Commits> {
        self.wait_for("all lines", |follower| {
            let mut stream = TcpStream::connect(&follower.address)?;
            stream.set_read_timeout(Some(Self::PATIENCE))?;
            stream.write_all(
                b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n",
            )?;
            let page = io::read_to_string(stream)?;
            let value = |name| number_after(&page, &format!("sessionize_{name} "));
            let commits = Commits {
                count: value("commits_total")? as u64,
                seconds: value("commit_seconds_total")?,
            };
            Ok((value(r#"lines_total{outcome="accepted"}"#)? >= lines as f64).then_some(commits))
        })
    }

    fn wait_for<T>(&mut self, what: &str, look: impl Fn(&Self) -> Result<Option<T>>) -> Result<T> {
        let started = Instant::now();
        while started.elapsed() < Self::PATIENCE {
            self.check_is_running()?;
            if let Some(found) = look(self)? {
                return Ok(found);
            }
            thread::sleep(Duration::from_millis(5));
        }
        bail!("follow does not report {what}: {}", fs::read_to_string(&self.stderr)?.trim())
    }

    pub(super) fn usage(&self) -> Result<Usage> {
        let dir = PathBuf::from(format!("/proc/{}", self.child.id()));
        let status = fs::read_to_string(dir.join("status"))?;
        let bytes = |name| number_after(&status, name).map(|kib| kib as u64 * 1024);
        let open_files = fs::read_dir(dir.join("fd"))?.count();
        Ok(Usage { resident_bytes: bytes("VmRSS:")?, peak_bytes: bytes("VmHWM:")?, open_files })
    }

    /// A follower that is quick or small because it misses lines must not give a figure.
    pub(super) fn stop_with_hits(mut self, lines: u64) -> Result<()> {
        process::run(Command::new("/bin/sh").args(["-c", &format!("kill {}", self.child.id())]))?;
        let (status, said) = (self.child.wait()?, fs::read_to_string(&self.stderr)?);
        ensure!(status.success(), "follow did not stop cleanly ({status}): {}", said.trim());
        said.lines().filter(|line| !line.contains("http://")).for_each(|line| eprintln!("{line}"));
        for table in ["traffic", "sessions", "users"] {
            let hits = HitCounter::new(&self.out, table).read()?.unwrap_or_default();
            ensure!(hits == lines, "{table} holds {hits} hits of {lines} lines");
        }
        Ok(())
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        // Both fail only if it is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// From the line of `text` that starts with `label`.
fn number_after(text: &str, label: &str) -> Result<f64> {
    let word = text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    Ok(word.with_context(|| format!("follow has no figure for {label}"))?.parse()?)
}
