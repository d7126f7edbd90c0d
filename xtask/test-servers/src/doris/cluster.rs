//! What the cluster remembers: tables, labels, and commits that are not visible yet.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::DATABASE;
use super::fault::{Faults, Load};
use super::table::{Change, Table};

/// A commit that timed out in publishing shows at this many front-end requests after it.
const PUBLISH_DELAY: usize = 4;

pub(super) struct Shared(Mutex<Cluster>);

impl Shared {
    pub(super) fn new() -> Self {
        let databases = [DATABASE, "information_schema"].map(|name| (name.into(), BTreeMap::new()));
        Self(Mutex::new(Cluster { databases: databases.into(), ..Cluster::default() }))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Cluster> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A database and a label in it: labels are shared by its tables, and outlive them.
pub(super) type Label = (String, String);

pub(super) enum LabelState {
    /// The body is still arriving.
    Receiving,
    /// Held open for `tries` more requests, then committed if there is a batch.
    Running {
        tries: usize,
        batch: Option<Batch>,
    },
    Precommitted,
    Finished,
}

/// The rows of one load.
pub(super) struct Batch {
    pub(super) table_id: u64,
    pub(super) changes: Vec<Change>,
}

#[derive(Default)]
pub(super) struct Cluster {
    pub(super) databases: BTreeMap<String, BTreeMap<String, Table>>,
    pub(super) labels: BTreeMap<Label, LabelState>,
    pub(super) faults: Faults,
    pub(super) log: Vec<Load>,
    /// `string_type_length_soft_limit_bytes`, if it has been set.
    pub(super) string_limit: Option<usize>,
    pub(super) denies_alter: bool,
    pub(super) demands_admin: bool,
    pub(super) denies_local_login: bool,
    /// What redirects name in place of the back end's address.
    pub(super) advertised: Option<SocketAddr>,
    pub(super) down: bool,
    pub(super) stopped: bool,
    /// Commits in order, each with the count of requests at which it shows.
    unpublished: Vec<(usize, Batch)>,
    requests: usize,
    last_id: u64,
}

impl Cluster {
    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn database(&mut self, name: &str) -> Result<&mut BTreeMap<String, Table>, String> {
        self.databases.get_mut(name).ok_or_else(|| format!("Unknown database '{name}'"))
    }

    pub(super) fn table(&mut self, database: &str, name: &str) -> Result<&mut Table, String> {
        self.database(database)?.get_mut(name).ok_or_else(|| format!("Unknown table '{name}'"))
    }

    pub(super) fn tables_mut(&mut self) -> impl Iterator<Item = &mut Table> {
        self.databases.values_mut().flat_map(BTreeMap::values_mut)
    }

    /// A copy of the table as it will be when all its commits are visible.
    pub(super) fn once_published(&mut self, database: &str, name: &str) -> Result<Table, String> {
        let mut table = self.table(database, name)?.clone();
        for (_, batch) in &self.unpublished {
            if batch.table_id == table.id {
                table.apply(batch.changes.clone());
            }
        }
        Ok(table)
    }

    pub(super) fn has_unpublished(&self, table_id: u64) -> bool {
        self.unpublished.iter().any(|(_, batch)| batch.table_id == table_id)
    }

    /// Time passes by requests, so that tests need no clock.
    pub(super) fn count_request(&mut self) {
        self.requests += 1;
        let now = self.requests;
        self.publish(|due, _| due <= now);
    }

    fn publish(&mut self, is_due: impl Fn(usize, &Batch) -> bool) {
        let due = self.unpublished.extract_if(.., |(due, batch)| is_due(*due, batch));
        for (_, batch) in due.collect::<Vec<_>>() {
            if let Some(table) = self.tables_mut().find(|table| table.id == batch.table_id) {
                table.apply(batch.changes);
            }
        }
    }

    /// Takes a label, or returns the `ExistingJobStatus` of the load that holds it.
    pub(super) fn begin(&mut self, label: &Label) -> Result<(), &'static str> {
        if let Some(LabelState::Running { tries: 0, .. }) = self.labels.get(label)
            && let Some(LabelState::Running { batch: Some(batch), .. }) = self.labels.remove(label)
        {
            self.commit(label, batch, true);
        }
        match self.labels.get_mut(label) {
            None => {
                self.labels.insert(label.clone(), LabelState::Receiving);
                Ok(())
            }
            Some(LabelState::Receiving) => Err("RUNNING"),
            Some(LabelState::Running { tries, .. }) => {
                *tries -= 1;
                Err("RUNNING")
            }
            Some(LabelState::Precommitted) => Err("PRECOMMITTED"),
            Some(LabelState::Finished) => Err("FINISHED"),
        }
    }

    /// Returns false, and frees the label, if the table was dropped or truncated meanwhile.
    pub(super) fn commit(&mut self, label: &Label, batch: Batch, visible: bool) -> bool {
        let table_id = batch.table_id;
        if !self.tables_mut().any(|table| table.id == table_id) {
            self.labels.remove(label);
            return false;
        }
        self.labels.insert(label.clone(), LabelState::Finished);
        self.unpublished.push((self.requests + PUBLISH_DELAY, batch));
        if visible {
            // A table's versions show in order, so its earlier commits show too.
            self.publish(|_, batch| batch.table_id == table_id);
        }
        true
    }

    pub(super) fn forget_labels(&mut self) {
        self.labels.clear();
    }
}
