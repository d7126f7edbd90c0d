//! What a run says when it is done, for people and as JSON.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use indicatif::HumanCount;
use serde::Serialize;
use sessionize_engine::Sent;

use crate::advice;
use crate::console::counted;
use crate::outcome::Outcome;

#[derive(Serialize)]
pub(super) struct Summary {
    lines: u64,
    accepted: u64,
    rejected: u64,
    skipped: u64,
    /// Those of the skipped lines that another source has too.
    repeated: u64,
    /// Those that are older than `--keep`, and those of erased users.
    expired: u64,
    erased: u64,
    pending: u64,
    rejected_by_reason: BTreeMap<&'static str, u64>,
    /// Sources that are only the beginning of a known one.
    old_copies: Vec<String>,
    sessions: u64,
    visits: u64,
    person_visits: u64,
    /// Why the log cannot tell how many people came, unless it can.
    doubt: Option<String>,
    /// The site's own hosts as the log shows them, if this run changed them.
    found_sites: Option<Vec<String>>,
    users: u64,
    mirrors: Vec<Sent>,
    hints: Vec<String>,
    seconds: f64,
    out: String,
    #[serde(skip)]
    tables: Vec<&'static str>,
    #[serde(skip)]
    is_recompute: bool,
}

impl Summary {
    pub(super) fn new(
        outcome: &Outcome,
        mirrors: Vec<Sent>,
        out: &Path,
        elapsed: Duration,
    ) -> Self {
        let (counts, totals) = (&outcome.counts, outcome.totals.clone().unwrap_or_default());
        let by_reason = counts.rejected.iter().map(|(reason, count)| (reason.as_str(), *count));
        Self {
            lines: counts.lines(),
            accepted: counts.accepted,
            rejected: counts.all_rejected(),
            skipped: counts.skipped,
            repeated: counts.repeated,
            expired: counts.expired,
            erased: counts.erased,
            pending: outcome.pending,
            old_copies: outcome.old_copies.iter().map(|path| path.display().to_string()).collect(),
            rejected_by_reason: by_reason.collect(),
            sessions: totals.rows("sessions"),
            visits: totals.visits,
            person_visits: totals.person_visits,
            doubt: totals.doubt.map(advice::doubt),
            found_sites: outcome.found_sites.clone(),
            users: totals.rows("users"),
            mirrors,
            hints: outcome.hints.clone(),
            seconds: elapsed.as_millis() as f64 / 1000.0,
            out: out.display().to_string(),
            tables: totals.tables().collect(),
            is_recompute: false,
        }
    }

    pub(super) fn of_recompute(self) -> Self {
        Self { is_recompute: true, ..self }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [accepted, rejected, skipped] =
            [self.accepted, self.rejected, self.skipped].map(HumanCount);
        if self.is_recompute {
            writeln!(f, "Made the tables again in {:.2} s", self.seconds)?;
        } else {
            write!(f, "Read {} in {:.2} s: ", counted(self.lines, "new line"), self.seconds)?;
            writeln!(f, "{accepted} accepted, {rejected} rejected, {skipped} skipped")?;
        }
        for (reason, count) in &self.rejected_by_reason {
            writeln!(f, "  {:>9} {reason}", HumanCount(*count).to_string())?;
        }
        let skips = [
            (self.repeated, "that another source has too"),
            (self.expired, "before the cut-off of --keep, which never goes back"),
            (self.erased, "of erased users"),
        ];
        for (lines, why) in skips.into_iter().filter(|(lines, _)| *lines > 0) {
            writeln!(f, "Skipped {} {why}", counted(lines, "line"))?;
        }
        if self.pending > 0 {
            writeln!(
                f,
                "Left {} without a line end for the next run",
                counted(self.pending, "line")
            )?;
        }
        for path in &self.old_copies {
            writeln!(f, "Counted nothing of {path}, which is the beginning of a known source")?;
        }
        if let Some(hosts) = &self.found_sites {
            writeln!(f, "{}", advice::found_sites(hosts))?;
        }
        let unconfirmed = HumanCount(self.visits - self.person_visits);
        match &self.doubt {
            None => writeln!(
                f,
                "{} by people, and {unconfirmed} unconfirmed",
                counted(self.person_visits, "visit")
            )?,
            Some(doubt) => writeln!(
                f,
                "{}; people cannot be counted, as {doubt}",
                counted(self.visits, "visit")
            )?,
        }
        let (sessions, users) = (counted(self.sessions, "session"), counted(self.users, "user"));
        writeln!(f, "The tables hold {sessions} of {users}, bots included:")?;
        let tables = self.tables.join(",");
        write!(f, "  {}/{{{tables}}}/*.parquet", self.out.trim_end_matches('/'))?;
        self.mirrors.iter().try_for_each(|sent| write!(f, "\n{}", SentLine(sent)))?;
        self.hints.iter().try_for_each(|hint| write!(f, "\nHint: {hint}"))
    }
}

pub(super) struct SentLine<'a>(pub &'a Sent);

impl fmt::Display for SentLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Sent { destination, tables, .. } = self.0;
        let upserted = counted(tables.iter().map(|table| table.upserted).sum(), "row");
        let deleted = HumanCount(tables.iter().map(|table| table.deleted).sum());
        write!(f, "Wrote {upserted} to {destination}, and deleted {deleted}")
    }
}
