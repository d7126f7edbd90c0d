//! One simulation, as the command line selects it.

use std::fmt;
use std::path::Path;

use anyhow::{Result, anyhow};
use clap::ValueEnum;

use super::fault::FaultKind;
use super::history::History;
use super::output::Bench;
use super::tables::Reader;
use super::trial::Tally;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Sweep {
    First,
    Incremental,
    Rebuild,
    Recompute,
    Anonymize,
    /// The run that sets `--keep`.
    Keep,
    Erase,
    /// The first write to the pinned output of format 1.
    Upgrade,
}

pub(super) struct Case {
    pub(super) seed: u64,
    pub(super) sweep: Option<(Sweep, FaultKind)>,
    /// A sweep fails one call in so many.
    pub(super) stride: usize,
}

/// The options that select this case.
impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "--seed {}", self.seed)?;
        let values = self
            .sweep
            .and_then(|(sweep, kind)| sweep.to_possible_value().zip(kind.to_possible_value()));
        values.map_or(Ok(()), |(sweep, kind)| {
            write!(formatter, " --every-fault {} --fault {}", sweep.get_name(), kind.get_name())
        })
    }
}

impl Case {
    /// An error tells the history that led to it, and keeps the files.
    pub(super) fn play(&self, binary: &Path) -> Result<Tally> {
        // Syncs cost nothing in memory, and the tracer stands in for the disk.
        let mut builder = tempfile::Builder::new();
        builder.prefix("sessionize-sim-");
        let scratch = builder.tempdir_in("/dev/shm").or_else(|_| builder.tempdir())?;
        let dir = &scratch.path().canonicalize()?;
        let reader = &Reader::default();
        let mut history = History::new(Bench { binary, dir, reader }, self.seed)?;
        history.stride = self.stride;
        let played = match self.sweep {
            None => history.sample(),
            Some((Sweep::Upgrade, kind)) => history.sweep_upgrade(kind),
            Some((sweep, kind)) => history.sweep(sweep, kind),
        };
        played.map(|()| history.tally).map_err(|error| {
            let (journal, kept) = (history.journal.join("\n"), scratch.keep());
            anyhow!("{journal}\n{error:#}\nthe files are kept in {}", kept.display())
        })
    }
}
