//! Times questions beside DuckDB on the same files, and whole views of the dashboard.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Bench, machine, print_heading};
use crate::measure::Cost;
use crate::venv::Venv;
use crate::{process, table};

/// Each question's words. `xtask/peers/questions.py` has its SQL under the same name.
const QUESTIONS: [(&str, &str); 7] = [
    ("visits", "visits"),
    ("visits by landing page", "visits --by landing_path"),
    ("visits with a path", "visits --by browser --filter path=/"),
    ("hits by path", "hits --by path"),
    (
        "an hour's failing clients",
        "hits --by client_ip --filter status=5xx --since 2026-11-04T12:00 --until 2026-11-04T13:00",
    ),
    ("hits of people", "hits --by status --filter verdict=person"),
    ("funnel", "funnel --step / --step /catalog/*"),
];

const VIEWS: [&str; 6] = [
    "view=people",
    "view=people&since=2026-11-05&until=2026-11-08&filter=channel%3DReferral",
    "view=people&tab=pages",
    "view=funnels&step=/&step=/catalog/*",
    "view=health",
    "view=bots",
];

pub(super) fn run(bench: &Bench<'_>) -> Result<()> {
    let venv = Venv::provision(bench.workspace, "peers")?;
    for log in bench.logs() {
        let (path, out) = (log.cached(bench.workspace)?, bench.scratch()?);
        process::run(&mut bench.sessionize(&path, out.path()))?;
        let mut rows = Vec::new();
        for (name, words) in QUESTIONS {
            let mut ours = Command::new(&bench.binary);
            ours.arg("query").args(words.split(' ')).args(["--json", "--out"]).arg(out.path());
            let runs = (0..bench.args.runs).map(|_| Cost::of(&ours)).collect::<Result<Vec<_>>>()?;
            let mut theirs = venv.python();
            theirs
                .arg("xtask/peers/questions.py")
                .arg(out.path())
                .args([name, &bench.args.runs.to_string()]);
            let (seconds, expected): (f64, u64) =
                serde_json::from_str(&process::read(&mut theirs)?)?;
            let answer: Value = serde_json::from_str(&process::read(&mut ours)?)?;
            let ranked = answer["rows"].as_array().into_iter().flatten();
            let found: u64 =
                ranked.filter_map(|row| row.get("visits").or(row.get("hits"))?.as_u64()).sum();
            ensure!(
                found == expected,
                "the rows of {name} add up to {found}, and DuckDB's to {expected}"
            );
            let own = Cost::summarize(&runs).seconds;
            rows.push([
                name.into(),
                format!("{own:.3}"),
                format!("{seconds:.3}"),
                format!("{:.2}", own / seconds),
            ]);
        }
        print_heading(log, &path)?;
        println!(
            "{}",
            table::markdown(["question", "seconds", "DuckDB", "ratio to DuckDB"], &rows)
        );
        println!(
            "{}",
            table::markdown(
                ["view", "seconds at first", "seconds again"],
                &views(bench, out.path())?
            )
        );
    }
    println!("{}.\nOur times include starting the program; DuckDB's do not.", machine::describe());
    Ok(())
}

/// Asks one server for each view in turn, as a reader would.
fn views(bench: &Bench<'_>, out: &Path) -> Result<Vec<[String; 3]>> {
    let mut serve = Command::new(&bench.binary);
    serve.args(["serve", "--listen", "0", "--out"]).arg(out).env_remove("SESSIONIZE_PASSWORD");
    let mut server = serve.stderr(Stdio::piped()).spawn()?;
    let said = server.stderr.take().and_then(|stderr| BufReader::new(stderr).lines().next()?.ok());
    let time = |view: &str| -> Result<String> {
        let address = said
            .as_ref()
            .and_then(|said| said.split('/').nth(2))
            .context("the server did not start")?;
        let (started, mut page, mut stream) =
            (Instant::now(), String::new(), TcpStream::connect(address)?);
        stream.write_all(format!("GET /?{view} HTTP/1.0\r\n\r\n").as_bytes())?;
        stream.read_to_string(&mut page)?;
        ensure!(page.starts_with("HTTP/1.0 200"), "{view} was refused");
        Ok(format!("{:.3}", started.elapsed().as_secs_f64()))
    };
    let rows =
        VIEWS.into_iter().map(|view| Ok([format!("`{view}`"), time(view)?, time(view)?])).collect();
    server.kill().and_then(|()| server.wait())?;
    rows
}
