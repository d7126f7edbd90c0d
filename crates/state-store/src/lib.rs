#![doc = include_str!("../README.md")]

mod backend;
mod compaction;
mod error;
mod file;
mod layer;
mod manifest;
mod page;
mod reader;
mod snapshot;
mod staging;
mod store;
mod write_behind;
mod writer;
mod written;

pub use error::DiskError;
pub use store::DiskStore;
