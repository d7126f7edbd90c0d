#![doc = include_str!("../README.md")]

#[cfg(any(feature = "doris", feature = "postgres"))]
mod added_columns;
mod claims;
mod cursor;
mod delivery;
mod dictionaries;
mod disk;
#[cfg(feature = "doris")]
mod doris;
mod error;
mod keys;
mod label;
mod memory_rows;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "postgres")]
mod postgres;
mod record;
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
pub use self::parquet::{Leftover, LeftoverKind, ParquetSink, StoredRows};
#[cfg(feature = "postgres")]
pub use self::postgres::PostgresSink;
pub use cursor::Cursor;
pub use delivery::Delivery;
pub use error::SinkError;
pub use label::LoadLabels;
pub use memory_rows::MemoryRows;
pub use rows::{Batches, Rows};
pub use sink::{Held, TableSink};
pub use snapshot::Snapshot;
pub use table::Table;
pub use token::{Ack, Loaded, ReloadToken, Token};
pub use window::Window;
pub use {arrow_array, arrow_schema};
