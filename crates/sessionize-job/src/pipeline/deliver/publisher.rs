//! Hands changed rows to the Parquet sink, all tables at once.

use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use table_sink::{Delivery, Held, ParquetSink, SinkError, Snapshot, Table, TableSink, Window};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use super::Mode;
use crate::config::resources::Resources;
use crate::output::Output;
use crate::system::parallel;

pub(crate) const PARQUET: &str = "parquet";

pub(crate) struct Publisher {
    runtime: Runtime,
    delivery: Arc<Delivery>,
    parquet: ParquetSink,
    changing: Mutex<()>,
}

impl Publisher {
    pub(crate) fn open(output: &Output, resources: &Resources) -> Result<Self> {
        let parquet = ParquetSink::new(output.root(), &output.staging_dir())
            .with_destination(PARQUET)
            .with_threads(resources.threads)
            .with_memory(resources.sink_bytes);
        Ok(Self {
            runtime: tokio::runtime::Builder::new_current_thread().build()?,
            delivery: Arc::new(Delivery::open(&output.cursor_dir())?),
            parquet,
            changing: Mutex::default(),
        })
    }

    pub(crate) fn delivery(&self) -> &Delivery {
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
    pub(crate) fn held(&self, table: &Table) -> Result<Held> {
        Ok(self.runtime.block_on(self.parquet.probe(table))?)
    }

    /// Damage does not stand in the way of a replacement, but other people's files do.
    pub(crate) fn check_replaceable(&self, table: &Table) -> Result<()> {
        match self.runtime.block_on(self.parquet.probe(table)) {
            Ok(_) | Err(SinkError::Damaged { .. } | SinkError::Misfit { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// The last commit that the table acknowledged.
    pub(crate) fn cursor(&self, table: &Table) -> Result<Snapshot> {
        Ok(self.delivery.cursor(PARQUET, table.name())?)
    }

    /// Applies a window to what the table was found to hold, whatever its cursor says.
    pub(crate) fn resume(&self, window: &Window, held: Held) -> Result<()> {
        self.runtime.block_on(self.delivery.resume(&self.parquet, window, held))?;
        Ok(())
    }

    pub(crate) fn publish(&self, windows: Vec<Window>, mode: Mode) -> Result<()> {
        let mut deliveries = JoinSet::new();
        for window in windows {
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
