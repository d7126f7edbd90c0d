//! `sessionize erase`.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{Error, Result};
use serde::Serialize;
use sessionize_engine::{Erasure, Job, Mode, Output, Overrides, Sent, Status, Whom};

use super::run::{KEEPS_ROWS, update_mirrors};
use super::summary::SentLine;
use crate::advice;
use crate::cli::EraseArgs;
use crate::console::{self, Bar, counted};

#[derive(Serialize)]
struct Erased {
    dry_run: bool,
    #[serde(flatten)]
    erasure: Erasure,
    mirrors: Vec<Sent>,
    /// The mirrors that keep the rows until their next update.
    mirrors_to_follow: Vec<String>,
}

pub(crate) fn erase(args: &EraseArgs) -> Result<Vec<Error>> {
    let (mirrors, output) = (args.mirrors.open(), Output::existing(&args.output.out)?);
    let mut job = Job::open(output.clone(), &Overrides::default(), args.resources.get())?;
    if args.force {
        job.force();
    }
    let user = args.user.as_ref().map(|id| sessionize_engine::unescape(id)).unwrap_or_default();
    let bar = Arc::new(Bar::new(args.quiet));
    job.set_progress(bar.clone());
    let erasure = job.erase(args.client.map_or(Whom::User(&user), Whom::Client), args.dry_run);
    bar.clear();
    advice::say(job.take_notices());
    let (erasure, mut failures) = (erasure?, Vec::new());
    if erasure.users == 0 && args.user.as_ref().is_some_and(|id| id.parse::<IpAddr>().is_ok()) {
        console::warn("no user has that id; --client finds the users of an address");
    }
    let mirrors = update_mirrors(
        &job,
        if args.dry_run { &[] } else { &mirrors },
        Mode::Apply,
        &mut failures,
    )?;
    let lagging = Status::read(&output)?.mirrors.into_iter();
    let lagging = lagging.filter(|mirror| args.dry_run || mirror.commits_behind != Some(0));
    let erased = Erased {
        dry_run: args.dry_run,
        erasure,
        mirrors,
        mirrors_to_follow: lagging.map(|it| it.destination).collect(),
    };
    failures.extend(console::print_result(&erased, args.output.json, args.quiet).err());
    Ok(failures)
}

impl fmt::Display for Erased {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}",
            if self.dry_run { "Would erase" } else { "Erased" },
            counted(self.erasure.users, "user")
        )?;
        for (table, rows) in self.erasure.rows.iter().filter(|(_, rows)| **rows > 0) {
            write!(f, "\n  {table:<9} {}", counted(*rows, "row"))?;
        }
        self.erasure
            .not_searched
            .iter()
            .try_for_each(|place| write!(f, "\nNot searched: {place}"))?;
        self.mirrors.iter().try_for_each(|sent| write!(f, "\n{}", SentLine(sent)))?;
        self.mirrors_to_follow.iter().try_for_each(|mirror| write!(f, "\n{mirror} {KEEPS_ROWS}"))
    }
}
