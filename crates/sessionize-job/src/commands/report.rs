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
    replace(&path, html.as_bytes(), args.show_addresses)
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
    use sessionize_report::Error::{BadFile, Damaged, NoTable, Open};
    let advice = match error {
        NoTable { .. } => "check --out, or start with sessionize run",
        BadFile { .. } => "check --out, or move the file away",
        Damaged { .. } => "restore it from a backup, or run sessionize verify --repair",
        Open { .. } => "check its permissions, and try again",
        _ => return error.into(),
    };
    anyhow!("{:#}; {advice}", Error::new(error))
}

/// A web server that serves the file sees the old page or the new one, whole. One that
/// `is_closed` is never open to other users.
fn replace(path: &Path, content: &[u8], is_closed: bool) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|old| !old.is_file()) {
        // A device or a pipe is written to, never replaced.
        return fs::write(path, content);
    }
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let mut draft = tempfile::Builder::new()
        .prefix(".report-")
        .permissions(Permissions::from_mode(if is_closed { 0o600 } else { 0o666 }))
        .tempfile_in(path.parent().unwrap_or(&path))?;
    sessionize_engine::inherit_access(draft.as_file(), &path)?;
    if is_closed {
        // The page that was there may have been open because it showed no address.
        let mode = draft.as_file().metadata()?.permissions().mode();
        let _ = draft.as_file().set_permissions(Permissions::from_mode(mode & !0o007));
    }
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    Ok(())
}
