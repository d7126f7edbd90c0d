//! Why a job fails. A bad row is no failure: it is rejected and counted.

use std::io;

use crate::{skiff, yson};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job stopped before the end of its input.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The YSON input cannot be read on.
    #[error(transparent)]
    Yson(#[from] yson::StreamError),
    /// The Skiff input cannot be read on.
    #[error(transparent)]
    Skiff(#[from] skiff::StreamError),
    /// An output table's writer failed.
    #[error("cannot write the table of {table}")]
    Write {
        /// `events`, `rejects`, `sessions` or `users`.
        table: &'static str,
        /// The writer's error.
        source: io::Error,
    },
}
