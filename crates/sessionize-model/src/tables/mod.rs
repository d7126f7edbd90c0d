//! The tables. Each module has what a table's rows are made from, and declares its columns.

mod agents;
mod cells;
mod columns;
pub mod hits;
mod interned;
mod published;
pub mod rejects;
pub mod sessions;
mod text;
pub mod top;
pub mod traffic;
pub mod users;

pub use columns::{Column, TableSchema};
pub use published::PublishedRows;
pub use text::unescape;

/// Sketches of one geometry always merge, and every sketch of a kind here has the same.
const SAME_GEOMETRY: &str = "every sketch of this state format has the default geometry";
