//! One task on an executor: its orders, and the step that they name.

use std::io;
use std::num::NonZeroUsize;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sessionize_engine::{Settings, stages};

use super::host::Host;
use super::{read, write};
use crate::allocator;

/// The host starts a task in a directory of its own, and removes that afterwards.
const TEMP_DIR: &str = ".";

#[derive(Deserialize)]
struct Orders {
    settings: Settings,
    secret_check: Option<u64>,
    /// What the fold found, once it is over.
    folded: Option<stages::Folded>,
    memory: u64,
    /// Of the shuffle that follows. One more comes after these, for reports to the driver.
    partitions: usize,
    step: Step,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Step {
    Survey,
    Digest,
    Headers,
    Fold { staging: String },
    Users(write::UsersOrders),
    Periods { staging: String },
}

/// A task's way to the cluster.
pub(super) struct Task {
    pub host: Host,
    partitions: usize,
}

impl stages::Shuffle for Task {
    fn receive(&self) -> io::Result<Option<Vec<u8>>> {
        self.host.next_input()
    }

    fn partitions(&self) -> usize {
        self.partitions
    }

    fn send(&self, partition: usize, blob: &[u8]) -> io::Result<()> {
        self.host.emit(partition, blob)
    }
}

impl Task {
    /// The items that the driver dealt to this task.
    pub(super) fn items<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        Ok(serde_json::from_slice(&self.host.next_input()?.unwrap_or_default())?)
    }

    /// Sends the driver a few facts.
    pub(super) fn report(&self, facts: &impl Serialize) -> Result<()> {
        Ok(self.host.emit(self.partitions, &serde_json::to_vec(facts)?)?)
    }
}

/// Does what the host on standard input and output orders.
pub(crate) fn run_task() -> Result<()> {
    let host = Host::connect()?;
    let orders = || -> Result<Orders> {
        Ok(serde_json::from_slice(&host.next_input()?.unwrap_or_default())?)
    };
    let Orders { settings, secret_check, folded, memory, partitions, step } =
        orders().context("no orders came; only sessionize spark starts this command")?;
    let resources = allocator::resources(Some(NonZeroUsize::MIN), Some(memory));
    let engine =
        stages::Task::new(settings, folded.unwrap_or_default(), resources, TEMP_DIR.into())?
            .with_secret_check(secret_check);
    let task = Task { host, partitions };
    let needs_shuffle = matches!(step, Step::Fold { .. } | Step::Users(_));
    anyhow::ensure!(partitions > 0 || !needs_shuffle, "this step needs a shuffle to send to");
    match step {
        Step::Survey => read::survey(&task, &engine),
        Step::Digest => read::digest(&task),
        Step::Headers => read::headers(&task, &engine),
        Step::Fold { staging } => read::fold(&task, &engine, &staging),
        Step::Users(orders) => write::users(&task, engine, orders),
        Step::Periods { staging } => write::periods(&task, engine, &staging),
    }
}
