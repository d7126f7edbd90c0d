#![doc = include_str!("../README.md")]

mod access;
#[cfg(any(feature = "doris", feature = "postgres"))]
mod added_columns;
mod cursor;
mod delivery;
mod dictionaries;
mod disk;
#[cfg(feature = "doris")]
mod doris;
mod error;
mod keys;
mod label;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "postgres")]
mod postgres;
mod removal;
mod rows;
mod sink;
mod snapshot;
mod table;
mod threads;
mod token;
mod window;

#[cfg(feature = "doris")]
pub use self::doris::DorisSink;
#[cfg(feature = "parquet")]
pub use self::parquet::{
    Damage, FinishedPart, Incoming, Intake, IntakePart, Leftover, LeftoverKind, ParquetSink,
    ParquetStream, StoredRows, check_part,
};
#[cfg(feature = "postgres")]
pub use self::postgres::PostgresSink;
pub use access::inherit_access;
pub use cursor::Cursor;
pub use delivery::Delivery;
pub use error::SinkError;
pub use label::LoadLabels;
pub use removal::Sieve;
pub use rows::{Batches, MemoryRows, Rows};
pub use sink::{Held, TableSink};
pub use snapshot::Snapshot;
pub use table::Table;
pub use token::{Ack, Loaded, ReloadToken, Token};
pub use window::Window;
pub use {arrow_array, arrow_schema};
