//! Times `sessionize spark` beside the same job with Spark's own `session_window`.

mod events;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::events::Work;
use super::totals::Totals;
use super::{Bench, machine, print_heading};
use crate::logs::LargeLog;
use crate::measure::Cost;
use crate::venv::Venv;
use crate::{process, spark, table};

const TARGET_RATIO: f64 = 3.0;
/// The same for both jobs. Everything stays on loopback.
const SETTINGS: [&str; 8] = [
    "spark.master=local[*]",
    "spark.driver.memory=4g",
    "spark.driver.host=127.0.0.1",
    "spark.ui.enabled=false",
    "spark.log.level=ERROR",
    "spark.eventLog.enabled=true",
    "spark.eventLog.compress=false",
    "spark.eventLog.rolling.enabled=false",
];

/// One job's runs.
#[derive(Default)]
struct Runs(Vec<(Cost, BTreeMap<u64, Work>)>);

impl Runs {
    /// Runs the job that `command` builds from the output's path and spark-submit's arguments.
    fn add(
        &mut self,
        bench: &Bench<'_>,
        venv: &Venv<'_>,
        command: impl FnOnce(&Path, &[String]) -> Command,
    ) -> Result<Totals> {
        let scratch = bench.scratch()?;
        let (out, events) = (scratch.path().join("out"), scratch.path().join("events"));
        fs::create_dir(&events)?;
        let mut settings = Vec::from(SETTINGS.map(String::from));
        settings.push(format!("spark.eventLog.dir={}", events.display()));
        let args = Vec::from_iter(settings.into_iter().flat_map(|pair| ["--conf".into(), pair]));
        let mut command = command(&out, &args);
        spark::select(venv, command.env("SPARK_LOCAL_DIRS", scratch.path()))?;
        self.0.push((Cost::of(&command)?, events::stages(&events)?));
        Totals::read(venv, &out)
    }

    fn median_seconds(&self) -> f64 {
        Cost::summarize(&Vec::from_iter(self.0.iter().map(|(cost, _)| *cost))).seconds
    }

    /// The stages of the run with the median time.
    fn stages(&self) -> &BTreeMap<u64, Work> {
        let mut runs = Vec::from_iter(&self.0);
        runs.sort_by(|a, b| a.0.seconds.total_cmp(&b.0.seconds));
        &runs[runs.len() / 2].1
    }

    fn total(&self) -> Work {
        self.stages().values().copied().fold(Work::default(), Work::plus)
    }
}

pub(super) fn run(bench: &Bench<'_>) -> Result<()> {
    ensure!(spark::JAVA.is_installed(), spark::JAVA.install_advice());
    let venv = Venv::provision(bench.workspace, "spark")?;
    for log in bench.logs() {
        compare(bench, &venv, log)?;
    }
    let (version, spark) = (bench.version()?, venv.version("pyspark")?);
    println!("{}.\n{version}, Spark {spark} as local[*] with 4 GiB.", machine::describe());
    println!(
        "Median wall-clock time of {} interleaved runs, Spark's start included, with the log in \
         the page cache.\nTasks are those of the median run, from Spark's event log. \
         xtask/peers/job.py lists what the peer leaves out.",
        bench.args.runs
    );
    Ok(())
}

fn compare(bench: &Bench<'_>, venv: &Venv<'_>, log: LargeLog) -> Result<()> {
    let path = log.cached(bench.workspace)?;
    let (mut ours, mut theirs, mut counts) = (Runs::default(), Runs::default(), String::new());
    // Untimed: it brings the log into the page cache.
    process::read(Command::new("wc").arg("-l").arg(&path))?;

    for round in 1..=bench.args.runs {
        eprintln!("Run {round} of {} on {}", bench.args.runs, path.display());
        let expected = ours.add(bench, venv, |out, args| {
            let mut command = bench.workspace.command(&bench.binary);
            command
                .args(["spark", "--no-hits"])
                .arg(&path)
                .arg("--out")
                .arg(out)
                .args(["--quiet", "--"])
                .args(args);
            command
        })?;
        let found = theirs.add(bench, venv, |out, args| {
            let mut command = bench.workspace.command("spark-submit");
            command.args(args).arg("xtask/peers/with_spark.py").arg(&path).arg(out);
            command
        })?;
        found.check(&expected).with_context(|| {
            format!("session_window disagrees with sessionize on {}", path.display())
        })?;
        counts =
            format!("{} sessions of {} users", expected.get("sessions"), expected.get("users"));
    }

    print_heading(log, &path)?;
    let [our_time, their_time] = [&ours, &theirs].map(Runs::median_seconds);
    let row = |name: &str, seconds: f64| {
        [name.into(), format!("{seconds:.1}"), format!("{:.2}", seconds / our_time)]
    };
    let rows = [row("sessionize spark", our_time), row("session_window", their_time)];
    println!("{}", table::markdown(["job", "seconds", "ratio to ours"], &rows));
    let verdict = if their_time >= TARGET_RATIO * our_time { "met" } else { "missed" };
    println!("The target ratio of {TARGET_RATIO} is {verdict}.");
    println!("Both find {counts}, with equal hits, bytes, errors and duration.\n");
    println!("{}", work_table(&ours, &theirs, log.lines as f64));
    Ok(())
}

fn work_table(ours: &Runs, theirs: &Runs, lines: f64) -> String {
    let row = |name: String, Work { tasks, seconds, shuffle_bytes }| {
        [
            name,
            tasks.to_string(),
            format!("{seconds:.2}"),
            format!("{:.0}", lines / seconds),
            format!("{:.1}", shuffle_bytes as f64 / lines),
        ]
    };
    let stages = ours.stages().iter();
    let mut rows =
        Vec::from_iter(stages.map(|(id, work)| row(format!("sessionize, stage {id}"), *work)));
    rows.push(row("sessionize, all stages".into(), ours.total()));
    rows.push(row("session_window, all stages".into(), theirs.total()));
    let header = ["executors", "tasks", "task seconds", "lines/s per core", "shuffle bytes/line"];
    table::markdown(header, &rows)
}
