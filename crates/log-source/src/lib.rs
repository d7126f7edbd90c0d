#![doc = include_str!("../README.md")]

// The groups stand from the ground up, and no module imports from a later group.

// What the caller gives and gets.
mod error;
mod lines;
mod options;

// Bytes: their hashes, their packing, and where they come from.
mod fingerprint;
mod live_pipe;
mod pipe;
mod source;
mod spool;
mod stream;

// What is saved between reads.
mod catalog;
mod record;
mod stat_cache;

// The steps of a read.
mod chunk;
mod discover;
mod identify;
mod leftovers;
mod probe;
mod retry;

// The ways to drive those steps.
mod attempt;
mod outline;
mod reader;
mod watch;

pub use catalog::{KnownSource, Positions, known_sources};
pub use discover::{Sources, visit_first_lines};
pub use error::{Error, ReadSummary, SourceError, Warning};
pub use lines::{LineConsumer, Lines, SourceLabel};
pub use options::{Options, Progress, Spaces};
pub use outline::{ChunkRange, Opener, Outline};
pub use probe::LINES_TO_TRY;
pub use reader::LogReader;
pub use stat_cache::remove_saved_text;
pub use watch::Watch;
