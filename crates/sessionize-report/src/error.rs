//! Why a question cannot be answered, or the page served.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use sessionize_core::parallel::SpawnError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a question cannot be answered, or the page served.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A word of the question is wrong. The message says what to give in its place.
    #[error("{0}")]
    BadQuestion(String),
    /// A table's directory is missing, cannot be listed, or has no Parquet file.
    #[error("cannot read a {table} table in {}", dir.display())]
    NoTable {
        /// The table's name.
        table: &'static str,
        /// The output directory.
        dir: PathBuf,
        /// Why the table cannot be listed.
        source: io::Error,
    },
    /// A table's file cannot be opened or read.
    #[error("cannot open {}", path.display())]
    Open {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A file does not have its checksum.
    #[error("{} is damaged", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
    },
    /// A file is no Parquet file, or has other columns than its table.
    #[error("cannot read {} as a table of sessionize", path.display())]
    BadFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// Rows cannot be written.
    #[error("cannot write the rows")]
    Write(#[source] io::Error),
    /// A thread to read files on cannot be started.
    #[error(transparent)]
    Thread(#[from] SpawnError),
    /// The server cannot start.
    #[error("cannot serve on {address}")]
    Serve {
        /// The address that was asked for.
        address: SocketAddr,
        /// What the system said.
        source: io::Error,
    },
}

pub(crate) fn bad<T>(problem: impl Into<String>) -> Result<T> {
    Err(Error::BadQuestion(problem.into()))
}

/// The refusal of a word that is none of the `known` ones.
pub(crate) fn unknown<'a, T>(
    what: &str,
    word: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Result<T> {
    bad(format!("there is no {what} {word:?}; give one of {}", Vec::from_iter(known).join(", ")))
}
