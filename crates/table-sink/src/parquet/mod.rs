//! Tables as directories of Parquet files, changed by copy-on-write.
//!
//! Invariant: a published part is never written to, and a table's directory changes only by one
//! rename, made once everything it exposes is durable.

mod budget;
mod inspect;
mod intake;
mod load;
mod manifest;
mod part;
mod staging;
mod stored_rows;
mod verify;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use self::budget::Budget;
pub use self::intake::{FinishedPart, Incoming, Intake, IntakePart};
pub use self::part::{ParquetStream, check_part};
pub use self::staging::{Leftover, LeftoverKind};
pub use self::stored_rows::StoredRows;
pub use self::verify::Damage;
use crate::error::Result;
use crate::threads::{Claims, unblocked};
use crate::{Ack, Held, ReloadToken, Snapshot, Table, TableSink, Token, Window};

const DEFAULT_MEMORY: usize = 512 << 20;

/// Keeps each table as `root/<table>/*.parquet`: exactly its current rows, for a plain glob.
///
/// A reader that overlaps a load sees one whole version or a missing file, and so does the next
/// run after a crash. The [crate's page](crate#the-parquet-sink) describes the files. One
/// process at a time may write. Clones share their threads and memory.
#[derive(Clone, Debug)]
pub struct ParquetSink {
    root: PathBuf,
    staging: PathBuf,
    destination: String,
    budget: Arc<Budget>,
    /// Tables being loaded, and their directories under `staging`.
    in_use: Claims,
    /// Keeps a probe from seeing a directory while it is being swapped.
    swapping: Arc<Mutex<()>>,
}

impl ParquetSink {
    /// Writes tables under `root`, preparing them in `staging`, which must be on the same file
    /// system and used by nothing else. Both are created by the first load.
    pub fn new(root: &Path, staging: &Path) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            root: root.to_owned(),
            staging: staging.to_owned(),
            destination: "parquet".into(),
            budget: Arc::new(Budget::new(cores, DEFAULT_MEMORY)),
            in_use: Claims::default(),
            swapping: Arc::default(),
        }
    }

    /// Limits the threads that read rows and encode at once, over all tables. Default: all cores.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self { budget: Arc::new(Budget::new(threads, self.budget.memory)), ..self }
    }

    /// Limits the memory for keys and row groups, over all tables. Default: 512 MiB.
    ///
    /// Less memory means fewer threads, smaller row groups and more passes over stored keys.
    /// The batches that [`Rows`](crate::Rows) yields, and one bit per stored row, come on top.
    #[must_use]
    pub fn with_memory(self, bytes: usize) -> Self {
        Self { budget: Arc::new(Budget::new(self.budget.threads, bytes)), ..self }
    }

    /// Sets the name of its cursors, for several Parquet sinks under one
    /// [`Delivery`](crate::Delivery). The default, `parquet`, holds no path, so that tables and
    /// cursors can be moved or copied together.
    #[must_use]
    pub fn with_destination(self, name: &str) -> Self {
        Self { destination: name.to_owned(), ..self }
    }

    /// The directories under `staging` that no table needs, oldest first, for the caller to
    /// delete. Those of this sink's loads under way are left out.
    pub fn leftovers(&self) -> Result<Vec<Leftover>> {
        staging::leftovers(self)
    }

    /// The table's rows that may have changed after snapshot `since`, as a source for another
    /// sink, or `None` if there is no table. From [`Snapshot::ORIGIN`] these are all its rows.
    ///
    /// Later loads do not affect them, but one that is under way makes this call fail. So do files
    /// that [lack columns](Self::lacks_columns). Blocks.
    pub fn read(&self, table: &Table, since: Snapshot) -> Result<Option<StoredRows>> {
        StoredRows::pin(self, table, since)
    }

    /// Lets a source write parts of `table` for the snapshot with this number, in `dir`. That is new, on
    /// the tables' file system, and the caller's to delete once its parts are delivered.
    pub fn intake(&self, table: &Table, number: u64, dir: &Path) -> Intake {
        Intake::new(self, table, number, dir)
    }

    /// Makes a table that this sink wrote a [leftover](Self::leftovers). Any other directory stays. Blocks.
    pub fn remove(&self, table: &Table) -> Result<()> {
        staging::remove(self, table)
    }

    /// Whether the table's files lack some of its [added columns](Table::with_added_columns). If
    /// so, the next window rewrites them all, even one without rows. Blocks.
    pub fn lacks_columns(&self, table: &Table) -> Result<bool> {
        Ok(inspect::stored(self, table)?.is_some_and(|stored| stored.lacks_columns))
    }

    /// The latest [properties](Window::with_properties) that a window gave the table. There are
    /// none if there is no table. Blocks.
    pub fn properties(&self, table_name: &str) -> Result<BTreeMap<String, String>> {
        inspect::properties(self, table_name)
    }

    /// Reads every part of a table, and returns what is missing or damaged. It changes nothing, and
    /// works beside a load in another process. `on_read` hears the size of each part. Blocks.
    pub fn verify(&self, table: &Table, on_read: &dyn Fn(u64)) -> Result<Vec<Damage>> {
        verify::verify(self, table, on_read)
    }

    /// Takes parts that [`verify`](Self::verify) found out of a table, which stays at its snapshot.
    /// Their rows are lost unless a later window upserts them. Blocks.
    pub fn drop_parts(&self, table: &Table, damage: &[Damage]) -> Result<()> {
        verify::drop_parts(self, table, damage)
    }

    /// How many rows the table's files hold. Blocks.
    pub fn count_rows(&self, table: &Table) -> Result<u64> {
        verify::count_rows(self, table)
    }

    fn dir_of(&self, table: &Table) -> PathBuf {
        self.root.join(table.name())
    }
}

#[async_trait]
impl TableSink for ParquetSink {
    fn destination(&self) -> &str {
        &self.destination
    }

    async fn probe(&self, table: &Table) -> Result<Held> {
        let (sink, table) = (self.clone(), table.clone());
        let stored = unblocked(move || inspect::stored(&sink, &table)).await?;
        Ok(stored.map_or(Held::Nothing, |stored| Held::Snapshot(stored.manifest.snapshot())))
    }

    async fn apply(&self, window: &Window, token: Token) -> Result<Ack> {
        let (sink, window) = (self.clone(), window.clone());
        Ok(token.acknowledge(unblocked(move || load::apply(&sink, &window)).await?))
    }

    async fn replace(&self, window: &Window, token: ReloadToken) -> Result<Ack> {
        let (sink, window) = (self.clone(), window.clone());
        Ok(token.acknowledge(unblocked(move || load::replace(&sink, &window)).await?))
    }
}
