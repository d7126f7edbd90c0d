//! The state that the reaper may delete. Callers free it only while the job
//! [is published](Job::is_published), so that the Parquet files have the rows.

use anyhow::Result;

use super::Job;
use crate::state::Head;
use crate::state::seal::{self, ExpiredState};

impl Job {
    /// The record of the last commit.
    pub(crate) fn head(&self) -> &Head {
        &self.state.head
    }

    /// What has expired, and how many batches that makes.
    pub(crate) fn expired_state(&self) -> Result<(ExpiredState, u64)> {
        let expired = ExpiredState::count(&self.state.store, &self.state.head)?;
        Ok((expired, expired.batches(self.resources.expiry_batch())))
    }

    /// Durably frees the oldest batch.
    pub(crate) fn free_expired_batch(&mut self) -> Result<()> {
        let mut head = self.state.head.clone();
        seal::free_batch(&self.state.store, &mut head, self.resources.expiry_batch())?;
        self.state.commit(head)
    }

    /// After the last batch, gives the space back to the file system if that is worth it.
    pub(crate) fn shrink_state(&mut self) -> Result<()> {
        self.state.shrink_if_sparse(&self.output)
    }
}
