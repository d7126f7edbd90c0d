//! Becomes an output's one writer, and stays it through failures.

use std::num::NonZeroUsize;
use std::sync::Arc;

use table_sink::Held;

use super::commit::Commit;
use super::notice::{Notice, Progress};
use crate::deliver::{Publisher, Upstream};
use crate::error::{Error, Result};
use crate::output::{FileId, Output, WriterLock};
use crate::reap::{self, Audit};
use crate::settings::{Overrides, Resources, Rules, Secret, Settings};
use crate::state::{Promises, SOURCE_SPACES, State};
use crate::tables::{Context, HITS, TABLES, table_names};

/// An output that is open for writing. Each [`pass`](Self::pass) counts what is new in some sources.
pub struct Job {
    pub(super) writer: Writer,
    pub(super) state: State,
    /// What the next commit will have.
    pub(super) settings: Settings,
    pub(super) rules: Rules,
    /// When the operator accepted what would otherwise be refused, in microseconds.
    pub(super) forced_at: Option<i64>,
}

/// The right to write to an output that has been cleared of debris, and the means to.
pub(super) struct Writer {
    pub output: Output,
    pub resources: Resources,
    pub publisher: Arc<Publisher>,
    pub progress: Arc<dyn Progress>,
    pub notices: Vec<Notice>,
    /// The records of that clearing, until the job's reaper takes them.
    pub opening_audits: Vec<Audit>,
    lock: WriterLock,
}

impl Writer {
    pub(super) fn new(output: Output, resources: Resources) -> Result<Self> {
        let lock = output.lock()?;
        let publisher = Arc::new(Publisher::open(&output, &resources)?);
        let opening_audits = reap::make_room(&output, &publisher, &lock)?;
        let (progress, notices) = (Arc::new(()), Vec::new());
        Ok(Self { output, resources, publisher, progress, notices, opening_audits, lock })
    }

    pub(super) fn has_tables(&self) -> Result<bool> {
        let mut has_any = false;
        // A directory by the name of a table that may be off need not be ours.
        for table in TABLES.into_iter().filter(|table| !table.only_grows()) {
            has_any |= self.publisher.held(table)? != Held::Nothing;
        }
        Ok(has_any)
    }

    pub(super) fn source_options(&self, rules: &Rules) -> log_source::Options {
        let mut options = log_source::Options::new(SOURCE_SPACES, self.output.temp_dir());
        let root = self.output.root().to_owned();
        // Another output's rejects and state hold lines of logs, and must not pass for one.
        options.skip_dir = Arc::new(move |dir| {
            Output::is_part_of_any(dir, table_names())
                || FileId::at(dir).is_some_and(|dir| Some(dir) == FileId::at(&root))
        });
        options.threads = NonZeroUsize::new(self.resources.threads).unwrap_or(NonZeroUsize::MIN);
        options.thread_bytes = self.resources.fragment_bytes;
        options.most_files = self.resources.most_files();
        options.config = rules.config.clone();
        options.formats_tag = rules.formats_tag;
        options
    }
}

impl Job {
    /// Opens or creates the output, upgrades it if an earlier release wrote it, and finishes whatever
    /// an earlier run left undone.
    pub fn open(output: Output, overrides: &Overrides, resources: Resources) -> Result<Self> {
        let writer = Writer::new(output, resources)?;
        let state = if writer.output.has_state() {
            State::open(&writer.output)?
        } else if writer.has_tables()? {
            return Err(Error::TablesWithoutState { out: writer.output.root().into() });
        } else {
            let promises = Promises::read(&writer.output)?;
            State::create(
                &writer.output,
                promises.settings().overridden_by(overrides),
                promises.privacy,
            )?
        };
        let settings = state.head.settings.overridden_by(overrides);
        settings.check_can_follow(&state.head.settings).map_err(|mut error| {
            if let Error::SettingChanged { can_recompute, .. } = &mut error {
                *can_recompute &=
                    HITS.is_on(&state.head) && state.head.table(HITS.name()).whole_since.is_none();
            }
            error
        })?;
        let rules = Rules::new(&settings)?;
        let mut job = Self { writer, state, settings, rules, forced_at: None };
        job.upgrade_if_old()?;
        job.catch_up()?;
        job.scrub()?;
        Ok(job)
    }

    /// Tells `progress` how far each pass has got.
    pub fn set_progress(&mut self, progress: Arc<dyn Progress>) {
        self.writer.progress = progress;
    }

    /// Makes later passes count the changed lines of an edited file as new, and delete the rows that
    /// the settings no longer keep. They refuse both otherwise.
    pub fn force(&mut self) {
        self.forced_at = Some(jiff::Timestamp::now().as_microsecond());
    }

    /// What there has been to say since the last call.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.writer.notices)
    }

    /// The last commit, if there has been one.
    pub fn last_commit(&self) -> Option<Commit> {
        (self.state.head.revision > 0).then(|| Commit::of(&self.state.head))
    }

    /// How this job reads its sources, which a [`log_source::Watch`] needs to know.
    pub fn source_options(&self) -> log_source::Options {
        let mut options = self.writer.source_options(&self.rules);
        options.comparable_from = Some(self.state.head.first_hashed_source);
        options
    }

    /// What each of so many `mirrors` reads from. They share a part of the job's memory.
    pub fn upstream(&self, mirrors: usize) -> Upstream {
        Upstream {
            output: self.writer.output.clone(),
            resources: self.writer.resources.for_mirror(mirrors),
            publisher: Arc::clone(&self.writer.publisher),
        }
    }

    /// Closes the state after a failure, which may have left it half changed, but keeps the lock.
    pub fn suspend(self) -> Box<Suspended> {
        let Self { writer, settings, rules, forced_at, .. } = self;
        Box::new(Suspended { writer, settings, rules, forced_at })
    }

    /// Loads the secret, if the settings or the record of erasures need one. The next commit saves its check.
    pub(super) fn load_secret(&mut self) -> Result<()> {
        let privacy = &mut self.state.head.privacy;
        if self.rules.secret.is_none()
            && (self.settings.anonymize || privacy.erasures.iter().any(|it| it.is_keyed))
        {
            self.rules.secret =
                Some(Secret::load(&self.settings, privacy.key_check, self.writer.output.root())?);
        }
        privacy.key_check = privacy.key_check.or(self.rules.secret.as_ref().map(Secret::check));
        Ok(())
    }

    /// What the tables work with, as of the last commit.
    pub(super) fn context(&self) -> Context<'_> {
        let State { store, head, .. } = &self.state;
        let Writer { resources, output, .. } = &self.writer;
        Context { store, head, resources, temp_dir: output.temp_dir() }
    }
}

/// A job without its state. No other writer can get in meanwhile.
pub struct Suspended {
    writer: Writer,
    settings: Settings,
    rules: Rules,
    forced_at: Option<i64>,
}

impl Suspended {
    /// Starts again from what is on disk, and publishes whatever the tables lack.
    pub fn resume(mut self: Box<Self>) -> Result<Job, (Box<Self>, Error)> {
        let publisher = Arc::clone(&self.writer.publisher);
        let _no_mirror_looks = publisher.exclusively();
        let state = match self.open_state() {
            Ok(state) => state,
            Err(error) => return Err((self, error)),
        };
        let Self { writer, settings, rules, forced_at } = *self;
        let mut job = Job { writer, state, settings, rules, forced_at };
        match job.upgrade_if_old().and_then(|()| job.catch_up()).and_then(|()| job.scrub()) {
            Ok(()) => Ok(job),
            Err(error) => Err((job.suspend(), error)),
        }
    }

    fn open_state(&mut self) -> Result<State> {
        let Writer { output, publisher, lock, opening_audits, .. } = &mut self.writer;
        if !lock.is_current() {
            // Without a state there, all that the sources still hold would be counted afresh.
            if !output.has_state() {
                return Err(Error::OutputMoved { out: output.root().to_owned() });
            }
            *lock = output.lock()?;
        }
        *opening_audits = reap::make_room(output, publisher, lock)?;
        if output.has_state() {
            State::open(output)
        } else {
            State::create(output, self.settings.clone(), Promises::read(output)?.privacy)
        }
    }
}
