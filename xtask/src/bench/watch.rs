//! `watch` beside `run --no-hits` and GoAccess, and its lists beside exact counts.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::{Bench, cost_table, count_lines, machine, print_heading};
use crate::measure::Cost;
use crate::{process, table};

#[derive(Deserialize)]
struct List {
    rows: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    value: serde_json::Value,
    hits: u64,
}

pub(super) fn run(bench: &Bench<'_>) -> Result<()> {
    for log in bench.logs() {
        let (path, scratch) = (log.cached(bench.workspace)?, bench.scratch()?);
        let out = scratch.path().join("out");
        let watch = || {
            let mut command = Command::new(&bench.binary);
            command.args(["watch", "--once", "--json"]).arg(&path);
            command
        };
        count_lines(&path)?;
        let (mut watched, mut ran) = (Vec::new(), Vec::new());
        for _ in 0..bench.args.runs {
            watched.push(Cost::of(&watch())?);
            ran.push(Cost::of(bench.sessionize(&path, &out).arg("--no-hits"))?);
            fs::remove_dir_all(&out)?;
        }
        let mut goaccess = Command::new("goaccess");
        goaccess
            .arg(&path)
            .args(["--no-global-config", "--no-progress", "--log-format=COMBINED", "-o"])
            .arg(scratch.path().join("report.json"));
        let goaccess =
            Vec::from_iter(bench.args.goaccess.then(|| Cost::of(&goaccess)).transpose()?);
        let mut costs = vec![("watch --once", &watched[..]), ("run --no-hits", &ran)];
        costs.extend(bench.args.goaccess.then_some(("GoAccess", &goaccess[..])));
        print_heading(log, &path)?;
        println!("{}", cost_table("command", "ratio to watch", &costs));

        process::run(&mut bench.sessionize(&path, &out))?;
        let mut rows = Vec::new();
        for by in ["path", "client_ip", "user_agent", "status"] {
            let list = |command: &mut Command| {
                anyhow::Ok(
                    serde_json::from_str::<List>(&process::read(command.args(["--by", by]))?)?.rows,
                )
            };
            let text =
                |row: &Row| row.value.as_str().map_or_else(|| row.value.to_string(), String::from);
            let exact = list(
                Command::new(&bench.binary)
                    .args(["query", "hits", "--json", "--limit=10", "--out"])
                    .arg(&out),
            )?;
            let found: HashMap<_, _> =
                list(&mut watch())?.iter().map(|row| (text(row), row.hits)).collect();
            let error = |row: &Row| {
                found.get(&text(row)).unwrap_or(&0).abs_diff(row.hits) as f64 / row.hits as f64
            };
            let worst = exact.iter().map(error).reduce(f64::max).context("there are no hits")?;
            rows.push([
                by.to_owned(),
                exact[exact.len() - 1].hits.to_string(),
                format!("{:.2}%", 100.0 * worst),
            ]);
        }
        println!(
            "{}",
            table::markdown(["ten heaviest by", "hits of the lightest", "largest error"], &rows)
        );
    }
    println!("{}.\n{}.", machine::describe(), bench.version()?);
    Ok(())
}
