//! Times sessionize beside the same job in DuckDB, Polars and ClickHouse (`xtask/peers`).

use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use super::totals::Totals;
use super::{Bench, cost_table, count_lines, machine, print_heading};
use crate::logs::{Format, LargeLog};
use crate::measure::Cost;
use crate::process;
use crate::venv::Venv;

struct Peer {
    name: &'static str,
    package: &'static str,
    script: &'static str,
}

const PEERS: [Peer; 3] = [
    Peer { name: "DuckDB", package: "duckdb", script: "xtask/peers/with_duckdb.py" },
    Peer { name: "Polars", package: "polars", script: "xtask/peers/with_polars.py" },
    Peer { name: "ClickHouse", package: "chdb-core", script: "xtask/peers/with_clickhouse.py" },
];

pub(super) fn run(bench: &Bench<'_>) -> Result<()> {
    let venv = Venv::provision(bench.workspace, "peers")?;
    for log in bench.logs() {
        bench.args.hits.iter().try_for_each(|has_hits| compare(bench, &venv, log, *has_hits))?;
    }
    let mut versions = bench.version()?;
    for Peer { name, package, .. } in PEERS {
        versions += &format!(", {name} ({package} {})", venv.version(package)?);
    }
    println!("{}.\n{versions}.", machine::describe());
    println!(
        "Median wall-clock time and highest peak of {} interleaved runs, each after a pause, with the \
         log in the page cache.\nThe peers' times include starting Python; xtask/peers/job.py lists what they \
         leave out.",
        bench.args.runs
    );
    Ok(())
}

fn compare(bench: &Bench<'_>, venv: &Venv<'_>, log: LargeLog, has_hits: bool) -> Result<()> {
    let path = log.cached(bench.workspace)?;
    let rested = |command: &Command| {
        process::run(&mut Command::new("sync"))?;
        thread::sleep(Duration::from_secs(bench.args.pause));
        Cost::of(command)
    };
    let (mut ours, mut floor) = (Vec::new(), Vec::new());
    let mut theirs = PEERS.map(|_| Vec::new());
    let mut counts = String::new();
    // Untimed: it brings the log into the page cache.
    count_lines(&path)?;

    // Taking turns spreads any drift in the machine's speed over all engines.
    for round in 1..=bench.args.runs {
        eprintln!("Run {round} of {} on {}", bench.args.runs, path.display());
        floor.push(count_lines(&path)?);
        let scratch = bench.scratch()?;
        let out = scratch.path().join("sessionize");
        ours.push(rested(bench.sessionize(&path, &out).arg(if has_hits {
            "--hits"
        } else {
            "--no-hits"
        }))?);
        let expected = Totals::read(venv, &out)?;
        for (peer, costs) in PEERS.iter().zip(&mut theirs) {
            let out = scratch.path().join(peer.name);
            costs.push(rested(
                venv.python()
                    .arg(peer.script)
                    .arg(&path)
                    .arg(&out)
                    .args(has_hits.then_some("hits")),
            )?);
            Totals::read(venv, &out)?.check(&expected).with_context(|| {
                format!("{} disagrees with sessionize on {}", peer.name, path.display())
            })?;
        }
        counts =
            format!("{} sessions of {} users", expected.get("sessions"), expected.get("users"));
    }

    let goaccess = goaccess(bench, log, &path)?;
    let mut rows = vec![("sessionize", &ours[..])];
    rows.extend(PEERS.iter().zip(&theirs).map(|(peer, costs)| (peer.name, &costs[..])));
    rows.extend(goaccess.iter().map(|cost| ("GoAccess", std::slice::from_ref(cost))));
    rows.push(("`wc -l` (the floor)", &floor));
    print_heading(log, &path)?;
    println!("{} a row for each hit:\n", if has_hits { "With" } else { "Without" });
    println!("{}", cost_table("engine", "ratio to ours", &rows));
    println!("All find {counts}, with equal hits, bytes, errors and duration.\n");
    Ok(())
}

/// Once, as it is slow, and only if asked. It writes a report, so no totals are compared.
fn goaccess(bench: &Bench<'_>, log: LargeLog, path: &Path) -> Result<Option<Cost>> {
    if !bench.args.goaccess || !matches!(log.format, Format::Combined) {
        return Ok(None);
    }
    let (scratch, mut command) = (bench.scratch()?, Command::new("goaccess"));
    command.arg(path).args(["--log-format=COMBINED", "--no-progress", "--no-global-config", "-o"]);
    Cost::of(command.arg(scratch.path().join("report.json"))).map(Some)
}
