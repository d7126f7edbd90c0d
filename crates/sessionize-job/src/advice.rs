//! Puts what the libraries report into words, with the flag or the command that helps.

use std::fmt::Write;
use std::path::PathBuf;

use log_source::SourceError;
use sessionize_engine::{Doubt, Error, Hint, Notice};

use crate::console::{self, counted};

/// An error with its causes, and the next step.
pub(crate) fn explain(error: &anyhow::Error) -> String {
    let words = error.chain().map(|link| match (link.downcast_ref(), link.downcast_ref()) {
        (Some(error), _) => engine_error(error),
        (_, Some(error)) => source_error(error),
        _ => link.to_string(),
    });
    Vec::from_iter(words).join(": ")
}

fn engine_error(error: &Error) -> String {
    match error {
        Error::BadSetting { name, problem } => format!("--{name}: {problem}"),
        Error::SettingChanged { name, saved, asked, can_recompute } => format!(
            "this output was made with --{name} {saved}, not {asked}; {}leave the flag out, or start \
             afresh with --rebuild and all the logs",
            if *can_recompute {
                "change it with sessionize recompute, which needs no logs. Or "
            } else {
                ""
            }
        ),
        Error::NeedsLines { name, why } => format!(
            "another --{name} needs the lines themselves: {why}; give all the logs to sessionize run --rebuild"
        ),
        Error::NoHits => format!(
            "{error}; sessionize run --hits starts one, and with --rebuild and all the logs makes it whole"
        ),
        Error::HitsIncomplete { .. } => format!(
            "{error}, as after a late --hits; give all the logs to sessionize run --rebuild"
        ),
        Error::WouldDelete { .. } | Error::TooManyUsers(_) | Error::NothingToErase => {
            format!("{error}; add --force to go on")
        }
        Error::NoSecret => format!("{error}, or give --secret-file"),
        Error::HitsMissing { .. } => format!(
            "{error}, go on without them after sessionize verify --repair --force, or drop the table \
             with --no-hits --force"
        ),
        Error::SettingRemoved { name } => {
            format!("a --{name} can be added, but only --rebuild takes one away")
        }
        Error::Unwritable { out, cause } => {
            format!("cannot write to {}; choose another --out: {cause}", out.display())
        }
        Error::NoOutput { .. } => format!("{error}; check --out, or start with sessionize run"),
        Error::TablesWithoutState { .. } => {
            format!("{error}; choose another --out, or replace them with --rebuild --force")
        }
        Error::DamagedFile { .. } => format!("{error}, or run sessionize verify --repair"),
        Error::RepairWouldLose(_) => format!("{error}, or add --force to drop those rows"),
        Error::DamagedState { .. } | Error::SealedRowsMissing { .. } => {
            format!("{error}, or start afresh with --rebuild")
        }
        Error::Source(log_source::Error::MissingFingerprint { .. }) => {
            format!("{error}; start afresh with --rebuild")
        }
        Error::SourcesNotGiven(paths) => {
            format!("{}\ngive them too, or add --force to drop their rows", not_given(paths))
        }
        Error::UnknownLoss(cause) => format!(
            "cannot tell which sources a rebuild would lose ({}); add --force to go on",
            engine_error(cause)
        ),
        Error::MirrorBehind { cause, .. } if matches!(**cause, Error::ForeignMirror { .. }) => {
            format!(
                "{error}; replace it with sessionize reload, or add another table_prefix to the URL"
            )
        }
        Error::Spill { .. } => format!("{error}, or raise --memory"),
        Error::Thread(_) | Error::Source(log_source::Error::Thread(_)) => {
            format!("{error}; try fewer --threads")
        }
        _ => error.to_string(),
    }
}

fn source_error(error: &SourceError) -> String {
    match error {
        SourceError::Edited { .. } => format!(
            "{error}, count its changed lines as new with --force, or count everything afresh with --rebuild"
        ),
        SourceError::DateOrder { .. } => {
            format!("{error}; add --date-order dmy or --date-order mdy")
        }
        SourceError::NoAccessLog => format!(
            "{error}, or see why with sessionize inspect and describe the format with --log-format"
        ),
        SourceError::NoSpace { path, cause } => format!(
            "cannot read {}: {cause}; free some space under --out and run again",
            path.display()
        ),
        SourceError::SkippedDirectory { path } => format!(
            "{} is an output or a part of one, which is never searched for logs; choose another \
             --out, or name the files",
            path.display()
        ),
        _ => error.to_string(),
    }
}

fn not_given(paths: &[PathBuf]) -> String {
    const MOST_NAMED: usize = 20;
    let mut text =
        format!("the tables hold {} not given now:", counted(paths.len() as u64, "source"));
    for path in paths.iter().take(MOST_NAMED) {
        let _ = write!(text, "\n  {}", path.display());
    }
    if let more @ 1.. = paths.len().saturating_sub(MOST_NAMED) {
        let _ = write!(text, "\n  and {more} more (status --json lists all sources)");
    }
    text
}

/// Prints the notices that are news of the output, and returns the others as warnings.
pub(crate) fn sort_out(notices: Vec<Notice>) -> Vec<String> {
    let kept = |news: &str, path: PathBuf| {
        let path = path.display();
        console::note(format_args!("{news}the old output stays usable for seven days at {path}"));
        None
    };
    let warning = |notice| match notice {
        Notice::Upgraded(path) => kept("the output was upgraded for this release; ", path),
        Notice::Rebuilt(path) => kept("", path),
        Notice::CopyDeleted(path) => {
            console::note(format_args!("deleted {}, which held the earlier rows", path.display()));
            None
        }
        Notice::SourcesDropped(paths) => Some(not_given(&paths)),
        Notice::SettingsLost => {
            Some("no saved settings can be read, so those not given now have their defaults".into())
        }
        Notice::RowsStayFinal(watermark) => Some(format!(
            "rows from before {watermark} are final, so lines that old stay too late under the new \
             --lateness; to count them, add --rebuild and give all the logs"
        )),
        Notice::TooLate { lines, watermark } => Some(format!(
            "{} from before the watermark, {watermark}, went to rejects as too late; only \
             --rebuild counts them, as no --lateness moves the watermark back",
            counted(lines, "line")
        )),
        Notice::MostlyRejected { path, lines, rejected } => Some(format!(
            "{} of {} were rejected, of {lines} that are new; see why with sessionize inspect. A \
             --log-format that is added takes up those that it can read",
            counted(rejected, "line"),
            path.display()
        )),
        Notice::RowsLost { table, rows } => Some(format!(
            "{table} has lost {}; to get them back, restore a backup or give all the logs to run --rebuild",
            counted(rows, "row")
        )),
        Notice::AuditNotSaved(error) => Some(error.to_string()),
        other => Some(format!("{other:?}")),
    };
    notices.into_iter().filter_map(warning).collect()
}

/// Prints the notices.
pub(crate) fn say(notices: Vec<Notice>) {
    console::warn_of_some(&sort_out(notices));
}

/// Why people cannot be counted, and what would help.
pub(crate) fn doubt(doubt: Doubt) -> String {
    let help = match doubt {
        Doubt::ClientsAreProxies => "; have the server log X-Forwarded-For",
        _ => "",
    };
    format!("{}{help}", doubt.reason())
}

/// The news that the site's hosts were found, or are no longer known.
pub(crate) fn found_sites(hosts: &[String]) -> String {
    match hosts {
        [] => "No host now stands out as this site's own; --site names it".into(),
        _ => format!("Took {} for this site's own; --site names others", hosts.join(", ")),
    }
}

pub(crate) fn hint(hint: &Hint) -> String {
    match hint {
        Hint::Future(hits) => format!(
            "the log has {} stamped in the future. Check the clocks, and --timezone if its times have no offset",
            crate::console::counted(*hits, "hit")
        ),
        Hint::ManyRejects { percent, example } => {
            let example = example
                .as_ref()
                .map(|(format, lacked)| format!(" (as {format}, one lacks {lacked})"));
            format!(
                "{percent}% of the lines were rejected{}. `sessionize inspect FILE` shows why; \
                 --log-format or --field describes another format",
                example.unwrap_or_default()
            )
        }
        Hint::NoHosts => {
            "these lines name no host, so --only-host skips none. Log the host, or use --exclude"
                .into()
        }
        Hint::NoUserField(field) => format!(
            "the first lines have no {field}, so their users are ip+agent. `sessionize inspect \
             FILE --user-key KEY` tries another field"
        ),
        Hint::SeveralSites(sites) => format!(
            "these lines are of several sites ({}), whose visitors are counted together. \
             --split-hosts keeps them apart, and --only-host takes one",
            sites.join(", ")
        ),
        other => format!("{other:?}"),
    }
}
