//! `sessionize report`.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Error, Result};
use sessionize_report::Reader;

use crate::cli::ReportArgs;
use crate::console::{self, counted};
use crate::reading::{self, with_advice};

pub(crate) fn report(args: &ReportArgs) -> Result<Vec<Error>> {
    args.check();
    let options = reading::options(args.resources.get(), reading::exposure(args.show_addresses));
    let report =
        Reader::new(&args.output.out, options).report(args.rows.words()).map_err(with_advice)?;
    if report.hits == Some(0) && args.rows.words().next().is_some() {
        console::warn(
            "no hit falls in this period and passes these filters; widen them, or leave them out",
        );
    }
    if args.is_to_stdout() {
        return console::print_document(report.html.as_bytes()).map(|()| Vec::new());
    }
    let path = args.html.clone().unwrap_or_else(|| args.output.out.join("report.html"));
    replace(&path, report.html.as_bytes(), args.show_addresses)
        .with_context(|| format!("cannot write {}; choose another --html", path.display()))?;
    if args.output.json {
        console::print_json(&report)?;
    } else if !args.quiet {
        let visits = counted(report.visits, "visit");
        console::print(format_args!("Wrote the report on {visits} to {}", path.display()))?;
    }
    Ok(Vec::new())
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
