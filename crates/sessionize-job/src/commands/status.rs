//! `sessionize status`. It takes no lock, and so works while another process writes.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Error, Result};
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;
use sessionize_engine::{Audit, MirrorLag, Output, SettingValue, TableStatus};

use crate::cli::OutputArgs;
use crate::console::{self, counted};

const SOURCES_SHOWN: usize = 10;

#[derive(Serialize)]
struct Status {
    out: String,
    commit: u64,
    committed_at: String,
    upgraded_at: Option<String>,
    watermark: Option<String>,
    settings: BTreeMap<&'static str, SettingValue>,
    tables: Vec<TableStatus>,
    visits: u64,
    person_visits: u64,
    /// The hosts whose referers are internal, given or found.
    sites: Vec<String>,
    mirrors: Vec<MirrorLag>,
    /// The last cycle of each bucket.
    reaper: Vec<Audit>,
    sources: Vec<SourceStatus>,
}

#[derive(Serialize)]
struct SourceStatus {
    id: u64,
    path: String,
    lines: u64,
    bytes: u64,
}

pub(crate) fn status(args: &OutputArgs) -> Result<Vec<Error>> {
    let found = sessionize_engine::Status::read(&Output::existing(&args.out)?)?;
    let commit = found.commit;
    let settings =
        commit.settings.values().into_iter().map(|(setting, value)| (setting.name, value));
    let sources = found.sources.iter().map(|source| SourceStatus {
        id: source.id,
        path: source.path.display().to_string(),
        lines: source.lines,
        bytes: source.bytes,
    });
    let status = Status {
        out: args.out.display().to_string(),
        commit: commit.revision,
        committed_at: commit.made_at.to_string(),
        upgraded_at: commit.upgraded_at.map(|at| at.to_string()),
        watermark: commit.watermark.map(|at| at.to_string()),
        settings: settings.collect(),
        tables: found.tables,
        visits: commit.totals.visits,
        person_visits: commit.totals.person_visits,
        sites: commit.sites,
        mirrors: found.mirrors,
        reaper: found.audits,
        sources: sources.collect(),
    };
    console::print_result(&status, args.json, false)?;
    Ok(Vec::new())
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{}: commit {}, made at {}\n\nSettings",
            self.out, self.commit, self.committed_at
        )?;
        for (flag, value) in self.settings.iter().filter(|(flag, value)| {
            !value.texts().iter().all(|text| text == "off" && **flag != "hits")
        }) {
            writeln!(f, "  --{flag:<11} {value}")?;
        }
        if !self.sites.is_empty() {
            writeln!(f, "\nReferers from {} are internal", self.sites.join(", "))?;
        }
        if let Some(at) = &self.upgraded_at {
            writeln!(
                f,
                "\nUpgraded at {at}. Lines read since then are counted by this release's rules, \
                 and --rebuild corrects the rest"
            )?;
        }
        if let Some(watermark) = &self.watermark {
            writeln!(f, "\nLines from before {watermark} are too late")?;
        }
        writeln!(f, "\nTables")?;
        for TableStatus { name, rows, commits_behind, since, .. } in &self.tables {
            write!(f, "  {name:<12} {}", counted(*rows, "row"))?;
            since.iter().try_for_each(|since| write!(f, ", of the lines read since {since}"))?;
            if *commits_behind > 0 {
                write!(
                    f,
                    "; the files are {} behind, until a run publishes them",
                    counted(*commits_behind, "commit")
                )?;
            }
            writeln!(f)?;
        }
        if !self.mirrors.is_empty() {
            writeln!(f, "\nMirrors")?;
        }
        for MirrorLag { destination, commits_behind, is_empty, .. } in &self.mirrors {
            let lag = match commits_behind {
                _ if *is_empty => "has never taken a table".into(),
                None => "holds another history, until sessionize reload".into(),
                Some(0) => "up to date".into(),
                Some(commits) => format!("{} behind", counted(*commits, "commit")),
            };
            writeln!(f, "  {destination}: {lag}")?;
        }
        if !self.reaper.is_empty() {
            writeln!(f, "\nLast reaped")?;
        }
        for Audit { bucket, scanned, reaped, error, ended_at, .. } in &self.reaper {
            let (reaped, scanned) = (HumanCount(*reaped), HumanCount(*scanned));
            let failure =
                error.as_ref().map(|error| format!("; failed: {error}")).unwrap_or_default();
            writeln!(f, "  {bucket:<14} {reaped} of {scanned}, at {ended_at}{failure}")?;
        }
        let lines = self.sources.iter().map(|source| source.lines).sum();
        write!(
            f,
            "\n{}, {}",
            counted(self.sources.len() as u64, "source"),
            counted(lines, "line")
        )?;
        let hidden = self.sources.len().saturating_sub(SOURCES_SHOWN);
        if hidden > 0 {
            write!(f, "\n  ({} older ones are listed by --json)", HumanCount(hidden as u64))?;
        }
        for SourceStatus { id, path, lines, bytes } in &self.sources[hidden..] {
            write!(f, "\n  {id}: {path} ({}, {})", counted(*lines, "line"), HumanBytes(*bytes))?;
        }
        Ok(())
    }
}
