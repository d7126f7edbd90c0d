//! What can go wrong. A message names the cause, and the next step unless that depends on how the
//! program is started.

use std::io;
use std::path::{Path, PathBuf};

use sessionize_core::codec::DecodeError;
use sessionize_core::parallel::SpawnError;
use sessionize_core::state::StateError;
use state_store::DiskError;
use table_sink::SinkError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A message includes its cause, so printing it with `Display` is enough. Match
/// on the variant: the wording may change in any release.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting has a value that it cannot take, or there is none by that name.
    #[error("{name}: {problem}")]
    BadSetting {
        /// The setting.
        name: String,
        /// What to give in its place.
        problem: String,
    },
    /// Another value would mix two meanings in one table, so only a rebuild can change the setting.
    #[error("this output was made with {name} {saved}, not {asked}")]
    SettingChanged {
        /// The setting.
        name: &'static str,
        /// The output's value.
        saved: String,
        /// The value that was given.
        asked: String,
        /// Whether a recompute can change it, which needs no logs.
        can_recompute: bool,
    },
    /// A recompute cannot change a setting, which only a rebuild can.
    #[error("another {name} needs the lines themselves: {why}")]
    NeedsLines {
        /// The setting.
        name: &'static str,
        /// What the hits lack.
        why: &'static str,
    },
    /// The output keeps no `hits`.
    #[error("this output has no hits table")]
    NoHits,
    /// A recompute would lose the hits that the table lacks.
    #[error("the hits table lacks lines that were read before {since}")]
    HitsIncomplete {
        /// When it was turned on, or last lost rows.
        since: jiff::Timestamp,
    },
    /// The settings would delete rows, which only a [forced](crate::Job::force) job does.
    #[error("{cause} would delete {}", Vec::from_iter(rows.iter().map(|(table, rows)| format!("{rows} rows of {table}"))).join(", "))]
    WouldDelete {
        /// What has changed.
        cause: String,
        /// The tables, and how many rows each would lose.
        rows: Vec<(&'static str, u64)>,
    },
    /// An erasure that is not forced has found more users than one person is likely to be.
    #[error("that is {0} users, as of an address that many people share")]
    TooManyUsers(u64),
    /// An erasure that is not forced has found nothing, as after a typing error.
    #[error("no row has that value, but erasing would delete the old copies of the output")]
    NothingToErase,
    /// The output is anonymised, and the environment and the settings have no secret.
    #[error("anonymising needs a secret; set SESSIONIZE_SECRET")]
    NoSecret,
    /// The secret is not the one that made the output's pseudonyms.
    #[error("this output was anonymised with another secret; give that one")]
    OtherSecret,
    /// The files of `hits` are missing or older than the state, which has no copy of their rows.
    #[error("{dir} lacks rows that are kept nowhere else; restore it from a backup")]
    HitsMissing {
        /// The table's directory.
        dir: PathBuf,
    },
    /// A setting that may only gain values would lose one.
    #[error("a {name} can be added, but only a rebuild takes one away")]
    SettingRemoved {
        /// The setting.
        name: &'static str,
    },
    /// The output's directory cannot be created or locked.
    #[error("cannot write to {out}: {cause}")]
    Unwritable {
        /// The output.
        out: PathBuf,
        /// What the system answered.
        cause: io::Error,
    },
    /// Another process is the output's writer.
    #[error("another sessionize is writing to {out}; wait for it, or stop it")]
    Locked {
        /// The output.
        out: PathBuf,
    },
    /// The output was moved or replaced while the job had it open.
    #[error(
        "{out} was moved or replaced while it was being written; put an output there, or start again"
    )]
    OutputMoved {
        /// Where the output was.
        out: PathBuf,
    },
    /// A repair that is not forced would lose rows, so it has left them.
    #[error("{} held sealed rows, which the state no longer has; restore from a backup", Vec::from_iter(.0.iter().map(|path| path.display().to_string())).join(", "))]
    RepairWouldLose(Vec<PathBuf>),
    /// The directory is no output.
    #[error("{out} holds no finished run")]
    NoOutput {
        /// The directory.
        out: PathBuf,
    },
    /// The output's first commit is still to come.
    #[error(
        "{out} holds no finished run; wait for its first run to end, or repeat that if it was stopped"
    )]
    FirstRunUnfinished {
        /// The output.
        out: PathBuf,
    },
    /// The directory has tables that no state accounts for. A forced rebuild replaces them.
    #[error("{out} holds tables but not their state")]
    TablesWithoutState {
        /// The output.
        out: PathBuf,
    },
    /// The record of the last commit cannot be read.
    #[error("{path} is damaged; restore it")]
    DamagedState {
        /// The state's file.
        path: PathBuf,
    },
    /// A later release wrote the output.
    #[error(
        "{path} has format {found}, from a newer sessionize; this one reads up to {supported}, so upgrade it"
    )]
    NewerFormat {
        /// The state's file.
        path: PathBuf,
        /// Its format.
        found: u32,
        /// The newest format that this release reads.
        supported: u32,
    },
    /// A file of a table, or a cursor, is damaged. [`Job::repair`](crate::Job::repair) mends what it can.
    #[error("{path} {problem}; restore it from a backup")]
    DamagedFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A table is older than the state, which has freed some of the rows since.
    #[error("{dir} lacks sealed rows, which the state no longer has; restore it from a backup")]
    SealedRowsMissing {
        /// The table's directory.
        dir: PathBuf,
    },
    /// A table holds a commit that is not in the state's history.
    #[error("{dir} was not written from the state beside it; {}", if *has_sealed_rows {
        "keep that directory, which alone has its sealed rows, and restore the state that wrote it"
    } else {
        "restore both from one backup, or delete that directory to have it written again"
    })]
    ForeignTable {
        /// The table's directory.
        dir: PathBuf,
        /// Whether the state has freed some of the table's rows.
        has_sealed_rows: bool,
    },
    /// A rebuild that is not forced would drop the rows of these sources.
    #[error("the tables hold {} sources that were not given now", .0.len())]
    SourcesNotGiven(Vec<PathBuf>),
    /// A rebuild that is not forced cannot read the old state.
    #[error("cannot tell which sources a rebuild would lose ({0})")]
    UnknownLoss(Box<Error>),
    /// Files moved during each of many reads, so which hits are repeated never settled.
    #[error("the sources kept changing while they were read; run again")]
    SourcesKeepChanging,
    /// A URL names no kind of database that this build can reach.
    #[error("give a URL that starts with postgres:// or doris://")]
    UnknownMirror,
    /// A mirror's URL names a table that there is not.
    #[error("its option tables takes some of {0}, with commas between them")]
    UnknownTable(String),
    /// A mirror's table is not this output's. A reload replaces it.
    #[error("its table {table} {problem}")]
    ForeignMirror {
        /// The table.
        table: &'static str,
        /// What it holds, or how it differs.
        problem: String,
    },
    /// An update of a mirror failed. The local tables are not affected.
    #[error("the mirror {destination} is behind the local tables: {cause}")]
    MirrorBehind {
        /// The mirror, without a password.
        destination: String,
        /// Why the update failed.
        cause: Box<Error>,
    },
    /// A reload of a mirror failed.
    #[error("the reload of {destination} did not finish: {cause}")]
    ReloadUnfinished {
        /// The mirror, without a password.
        destination: String,
        /// Why the reload failed.
        cause: Box<Error>,
    },
    /// A mirror needs rows that only a table's files have, and those lag behind the state.
    #[error("the files of table {0} are not up to date; run again")]
    TableNotPublished(&'static str),
    /// A cycle of the reaper failed.
    #[error("reaping {bucket}: {problem}")]
    Reap {
        /// The kind of thing that was being deleted.
        bucket: String,
        /// Why that failed.
        problem: String,
    },
    /// The reaper cannot tell the age of anything.
    #[error("the system's clock is before 1970; set it")]
    ClockBeforeEpoch,
    /// Records that do not fit in memory cannot be written to disk. More memory may spare that.
    #[error("cannot spill to {dir}: {cause}; free some space there")]
    Spill {
        /// The temporary directory.
        dir: PathBuf,
        /// What the system answered.
        cause: io::Error,
    },
    /// Some other file operation failed.
    #[error("cannot {action}: {cause}; {next_step}")]
    Io {
        /// What was tried, and on what.
        action: String,
        /// What the system answered.
        cause: io::Error,
        /// What to do about it.
        next_step: &'static str,
    },
    /// The system refused a thread, so fewer may work.
    #[error(transparent)]
    Thread(#[from] SpawnError),
    /// The sources' positions cannot be used.
    #[error(transparent)]
    Source(#[from] log_source::Error),
    /// The state cannot be read or written.
    #[error(transparent)]
    State(#[from] StateError),
    /// A table cannot be delivered.
    #[error(transparent)]
    Sink(Box<SinkError>),
    /// Something that this crate rules out has happened.
    #[error("{0}; please report this bug")]
    Bug(String),
}

impl Error {
    /// Whether the state's file is damaged, as opposed to unreadable for now.
    pub fn is_damaged_state(&self) -> bool {
        match self {
            Self::State(StateError::Storage(cause)) => {
                matches!(cause.downcast_ref(), Some(DiskError::Damaged { .. }))
            }
            other => {
                matches!(other, Self::State(StateError::Decode(_)) | Self::DamagedState { .. })
            }
        }
    }

    /// For `map_err`, after a failure to do `verb` to `path`.
    pub(crate) fn io(
        verb: &'static str,
        path: &Path,
        next_step: &'static str,
    ) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action: format!("{verb} {}", path.display()), cause, next_step }
    }
}

impl From<SinkError> for Error {
    fn from(error: SinkError) -> Self {
        match error {
            SinkError::Damaged { path, problem, .. } => Self::DamagedFile { path, problem },
            other => Self::Sink(Box::new(other)),
        }
    }
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        Self::State(error.into())
    }
}

impl From<DiskError> for Error {
    fn from(error: DiskError) -> Self {
        Self::State(error.into())
    }
}
