//! Hands the driver and this binary to `spark-submit`, and waits for the outcome.

use std::ffi::{OsStr, OsString};
use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use sessionize_engine::{Rules, Settings, table_names};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use sysinfo::{Pid, ProcessesToUpdate, Signal, System};

use super::outcome::DriverReport;
use crate::cli::SparkArgs;
use crate::console;
use crate::outcome::Outcome;

const START: &str = include_str!("start.py");
const TASK: &str = include_str!("Task.java");
const PROGRAM: &str = "spark-submit";
/// Starts the line of the driver's output that holds the [`DriverReport`].
const OUTCOME_MARK: &str = "sessionize outcome: ";
/// What `spark-submit` logs of an application that YARN saw succeed.
const YARN_SUCCESS: &str = "final status: SUCCEEDED";

/// Returns nothing if the job succeeded with a driver on another machine.
pub(crate) fn submit(args: &SparkArgs) -> Result<Option<Outcome>> {
    let settings = Settings::default().overridden_by(&args.settings.overrides);
    // A bad setting should not have to wait for a cluster.
    Rules::new(&settings)?;
    ensure!(
        !args.sources.iter().chain([&args.out]).any(|location| has_password(location)),
        "a password in a URI would end up in logs and tables; put it in Hadoop's configuration"
    );
    let id = format!("{:016x}", rand::random::<u64>());
    let binary_name = format!("sessionize-{id}");
    let job = json!({
        "id": id,
        "sources": args.sources,
        "out": args.out,
        "split_size": args.split_size,
        "partitions": args.partitions,
        "memory": args.memory,
        "settings": settings,
        "secret_check": sessionize_engine::stages::secret_check(&settings, args.out.as_ref())?,
        "tables": Vec::from_iter(table_names()),
        "binary": binary_name,
        "driver_sources": {
            "__init__.py": include_str!("sessionize_driver/__init__.py"),
            "plan.py": include_str!("sessionize_driver/plan.py"),
            "stages.py": include_str!("sessionize_driver/stages.py"),
            "storage.py": include_str!("sessionize_driver/storage.py"),
        },
        "task_source": TASK,
        "outcome_mark": OUTCOME_MARK,
    });

    let dir = tempfile::tempdir().context("cannot make a temporary directory; check TMPDIR")?;
    let (driver, binary) = (dir.path().join("sessionize.py"), dir.path().join(binary_name));
    // As part of the script, the job needs no quoting by whatever starts the driver.
    let mut script = format!("{START}\n\nstart(\"");
    job.to_string().bytes().try_for_each(|byte| write!(script, "{byte:02x}"))?;
    fs::write(&driver, script + "\")\n")
        .and_then(|()| fs::copy(env::current_exe()?, &binary))
        .context("cannot prepare the job's files; check TMPDIR")?;

    let mut words = with_file(&args.submit_args, &binary);
    words.push(driver.into());
    let signals = Signals::new([SIGINT, SIGTERM]).context("cannot listen for signals")?;
    let mut child = start(&words)?;
    pass_on(signals, &child)?;
    let messages = child.stderr.take();
    let (outcome, yarn_succeeded) = thread::scope(|scope| {
        let relay = scope.spawn(|| messages.is_some_and(relay_messages));
        (relay_output(&mut child), relay.join().unwrap_or(false))
    });
    let status = child.wait()?;
    match outcome? {
        Some(outcome) => outcome.into_outcome(&settings).map(Some),
        None => {
            ensure!(
                status.success(),
                "{PROGRAM} failed ({status}); its messages above say why. In cluster mode, make \
                 sure that the driver has stopped before you run again"
            );
            // On Kubernetes its status is 0 even if the driver failed. The master may come from
            // files and scripts that only Spark reads, so the status counts only on known YARN.
            ensure!(
                yarn_succeeded || master(&args.submit_args) == Some("yarn"),
                "{PROGRAM} does not say whether the job succeeded, as on Kubernetes; look for \
                 \"{OUTCOME_MARK}\" in the driver's log. On YARN, pass --master yarn after --"
            );
            Ok(None)
        }
    }
}

/// The last `--master`, which overrides every other way to name one.
fn master(words: &[OsString]) -> Option<&str> {
    words.iter().enumerate().rev().find_map(|(at, word)| match word.to_str()? {
        "--master" => words.get(at + 1)?.to_str(),
        word => word.strip_prefix("--master="),
    })
}

fn has_password(location: &str) -> bool {
    let authority = location.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    authority.and_then(|all| all.rsplit_once('@')).is_some_and(|(user, _)| user.contains(':'))
}

/// Adds `file` to those that `words` ship, since Spark heeds only one list of them.
fn with_file(words: &[OsString], file: &Path) -> Vec<OsString> {
    let (mut files, mut others) = (OsString::from(file), Vec::new());
    let mut words = words.iter().peekable();
    while let Some(word) = words.next() {
        let after = |word: &OsStr, prefix| Some(word.to_str()?.strip_prefix(prefix)?.into());
        let listed: Option<OsString> = if word == "--files" {
            words.next().cloned()
        } else if word == "--conf" || word == "-c" {
            let listed = words.peek().and_then(|next| after(next, "spark.files="));
            words.next_if(|_| listed.is_some());
            listed
        } else {
            after(word, "--files=").or_else(|| after(word, "--conf=spark.files="))
        };
        match listed {
            Some(listed) => files.extend([OsStr::new(","), &listed]),
            None => others.push(word.clone()),
        }
    }
    [vec!["--files".into(), files], others].concat()
}

fn start(words: &[OsString]) -> Result<Child> {
    let in_home = env::var_os("SPARK_HOME").map(|home| Path::new(&home).join("bin").join(PROGRAM));
    for program in [PROGRAM.into()].into_iter().chain(in_home) {
        let mut command = Command::new(&program);
        command.args(words).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        match command.spawn() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            child => return child.with_context(|| format!("cannot start {}", program.display())),
        }
    }
    bail!(
        "cannot find {PROGRAM}; put Spark's bin directory on PATH or set SPARK_HOME (pip install \
         pyspark provides one), or use sessionize run on this machine"
    )
}

/// Otherwise a driver on this machine would go on, and publish, after this process was told to stop.
fn pass_on(mut signals: Signals, child: &Child) -> Result<()> {
    let pid = Pid::from_u32(child.id());
    thread::Builder::new().name("signals".into()).spawn(move || {
        for _ in signals.forever() {
            let Ok(mut system) = System::new() else { continue };
            system.refresh_processes(ProcessesToUpdate::Some(&[pid]), true);
            system.process(pid).and_then(|child| child.kill_with(Signal::Term));
        }
    })?;
    Ok(())
}

/// Spark's messages quote the names of files as they are. Returns whether they tell of a success
/// on YARN.
fn relay_messages(messages: impl io::Read) -> bool {
    let mut yarn_succeeded = false;
    for line in BufReader::new(messages).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        yarn_succeeded |= line.trim() == YARN_SUCCESS;
        console::relay(&line);
    }
    yarn_succeeded
}

/// Passes all but the outcome to standard error, which leaves standard output to the summary.
fn relay_output(child: &mut Child) -> Result<Option<DriverReport>> {
    let mut outcome = None;
    for line in child.stdout.take().into_iter().flat_map(|out| BufReader::new(out).split(b'\n')) {
        let line = line?;
        match line.strip_prefix(OUTCOME_MARK.as_bytes()) {
            Some(json) => outcome = Some(serde_json::from_slice(json)),
            None => console::relay(&String::from_utf8_lossy(&line)),
        }
    }
    outcome.transpose().context("cannot understand the driver's outcome")
}
