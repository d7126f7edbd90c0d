//! Hands changed rows to the Parquet sink, all tables at once.

use std::sync::{Arc, Mutex, MutexGuard};

use sessionize_core::parallel;
use table_sink::{
    Delivery, Held, Intake, ParquetSink, SinkError, Snapshot, StoredRows, TableSink, Window,
};
use tokio::runtime::{self, Runtime};
use tokio::task::JoinSet;

use super::window::sink_table;
use crate::error::{Error, Result};
use crate::output::Output;
use crate::settings::Resources;
use crate::state::Head;
use crate::tables::{self, Table};

/// The destination under which the Parquet files' cursors are kept.
pub(crate) const PARQUET: &str = "parquet";

/// Whether rows are applied to what a table holds, or take its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// The table gets the changes that it lacks.
    Apply,
    /// Whatever the table holds is dropped, even rows from elsewhere.
    Replace,
}

pub(crate) struct Publisher {
    runtime: Runtime,
    delivery: Arc<Delivery>,
    parquet: ParquetSink,
    changing: Mutex<()>,
}

pub(super) fn start(runtime: &mut runtime::Builder) -> Result<Runtime> {
    let (action, next_step) = ("start a runtime".into(), "raise the limit on open files");
    runtime.build().map_err(|cause| Error::Io { action, cause, next_step })
}

impl Publisher {
    pub(crate) fn open(output: &Output, resources: &Resources) -> Result<Self> {
        let parquet = ParquetSink::new(output.root(), &output.staging_dir())
            .with_destination(PARQUET)
            .with_threads(resources.threads)
            .with_memory(resources.sink_bytes);
        Ok(Self {
            runtime: start(&mut runtime::Builder::new_current_thread())?,
            delivery: Arc::new(Delivery::open(&output.cursor_dir())?),
            parquet,
            changing: Mutex::default(),
        })
    }

    pub(super) fn delivery(&self) -> &Delivery {
        &self.delivery
    }

    pub(crate) fn parquet(&self) -> &ParquetSink {
        &self.parquet
    }

    /// Held from a commit until it is published, and by whoever needs state and files to agree.
    pub(crate) fn exclusively(&self) -> MutexGuard<'_, ()> {
        parallel::lock(&self.changing)
    }

    /// What the table's files say they hold.
    pub(crate) fn held(&self, table: &dyn Table) -> Result<Held> {
        Ok(self.runtime.block_on(self.parquet.probe(&sink_table(table)?))?)
    }

    /// All the rows in the table's files.
    pub(crate) fn read(&self, table: &dyn Table) -> Result<StoredRows> {
        let stored = self.parquet.read(&sink_table(table)?, Snapshot::ORIGIN)?;
        stored.ok_or(Error::TableNotPublished(table.name()))
    }

    /// Damage does not stand in the way of a replacement, but other people's files do.
    pub(crate) fn check_replaceable(&self, table: &dyn Table) -> Result<()> {
        match self.runtime.block_on(self.parquet.probe(&sink_table(table)?)) {
            Ok(_) | Err(SinkError::Damaged { .. } | SinkError::Misfit { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// The last commit that the table acknowledged.
    pub(crate) fn cursor(&self, table: &dyn Table) -> Result<Snapshot> {
        Ok(self.delivery.cursor(PARQUET, table.name())?)
    }

    /// Applies a window to what the table was found to hold, whatever its cursor says.
    pub(crate) fn resume(&self, window: &Window, held: Held) -> Result<()> {
        self.runtime.block_on(self.delivery.resume(&self.parquet, window, held))?;
        Ok(())
    }

    /// Where the fold writes its parts of `table` for the revision after `head`.
    pub(crate) fn intake(
        &self,
        table: &dyn Table,
        head: &Head,
        output: &Output,
    ) -> Result<Arc<Intake>> {
        let dir = tables::incoming_dir(output, rand::random());
        Ok(Arc::new(self.parquet.intake(&sink_table(table)?, head.revision + 1, &dir)))
    }

    pub(crate) fn publish(&self, windows: Vec<(Window, Mode)>) -> Result<()> {
        let mut deliveries = JoinSet::new();
        for (window, mode) in windows {
            let (delivery, parquet) = (Arc::clone(&self.delivery), self.parquet.clone());
            let deliver = async move {
                match mode {
                    Mode::Apply => delivery.deliver(&parquet, &window).await,
                    Mode::Replace => delivery.reload_table(&parquet, &window).await,
                }
            };
            deliveries.spawn_on(deliver, self.runtime.handle());
        }
        for outcome in self.runtime.block_on(deliveries.join_all()) {
            outcome?;
        }
        Ok(())
    }
}
