//! Reads some columns of a table's files.

use arrow_array::RecordBatch;
use sessionize_core::parallel;
use sessionize_model::tables::PublishedRows;
use table_sink::{Rows, Sieve, StoredRows};

use crate::error::{Error, Result};

/// Shows `visit` every batch, on so many threads, and returns what each thread has made of its share.
pub(crate) fn scan<W: Default + Send>(
    stored: &StoredRows,
    columns: &[&str],
    threads: usize,
    visit: impl Fn(&mut W, &RecordBatch) -> Result<()> + Sync,
) -> Result<Vec<W>> {
    let mut workers = Vec::from_iter((0..threads).map(|_| W::default()));
    parallel::map(&mut workers, (0..stored.shards()).collect(), |worker, shard| {
        stored
            .columns(shard, columns)
            .try_for_each(|rows| visit(worker, &rows.map_err(Error::from)?))
    })?;
    Ok(workers)
}

/// A sieve that judges one row at a time.
pub(super) fn sieve(
    columns: &'static [&'static str],
    goes: impl Fn(&PublishedRows<'_>, usize) -> bool + Send + Sync + 'static,
) -> Sieve {
    Sieve::new(columns, move |batch| {
        let rows = PublishedRows::of(batch, columns);
        (0..batch.num_rows()).map(|row| !goes(&rows, row)).collect()
    })
}
