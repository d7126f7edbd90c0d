//! `sessionize report`.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::thread;

use anyhow::{Context, Error, Result, anyhow};
use sessionize_report::Options;

use crate::cli::ReportArgs;
use crate::console::{self, counted};

/// Each thread has its own sums, so this bounds the memory.
const MOST_THREADS: usize = 4;

pub(crate) fn report(args: &ReportArgs) -> Result<Vec<Error>> {
    args.check();
    let mut options = Options::default();
    options.since = args.since;
    options.until = args.until;
    options.show_addresses = args.show_addresses;
    options.threads =
        thread::available_parallelism().map_or(1, NonZeroUsize::get).min(MOST_THREADS);
    let report = sessionize_report::read(&args.output.out, options).map_err(with_advice)?;
    if report.narrowed && report.period.is_none() {
        console::warn("no hit falls in this period; widen --since or --until, or leave them out");
    }
    let html = report.to_html();
    if args.is_to_stdout() {
        return console::print_document(html.as_bytes()).map(|()| Vec::new());
    }
    let path = args.html.clone().unwrap_or_else(|| args.output.out.join("report.html"));
    replace(&path, html.as_bytes())
        .with_context(|| format!("cannot write {}; choose another --html", path.display()))?;
    if args.output.json {
        console::print_json(&report)?;
    } else if !args.quiet {
        let visits = counted(report.totals.visits, "visit");
        console::print(format_args!("Wrote the report on {visits} to {}", path.display()))?;
    }
    Ok(Vec::new())
}

fn with_advice(error: sessionize_report::Error) -> Error {
    use sessionize_report::Error::{BadFile, NoTable, Open};
    let advice = match error {
        NoTable { .. } => "check --out, or start with sessionize run",
        BadFile { .. } => "check --out, or move the file away",
        Open { .. } => "check its permissions, and try again",
        _ => return error.into(),
    };
    anyhow!("{:#}; {advice}", Error::new(error))
}

/// A web server that serves the file sees the old page or the new one, whole.
fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // A device or a pipe is written to, never replaced.
        return fs::write(path, content);
    }
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let mut draft = tempfile::Builder::new()
        .prefix(".report-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(&path))?;
    if let Some(old) = old {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    Ok(())
}
