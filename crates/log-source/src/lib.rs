#![doc = include_str!("../README.md")]

// The groups stand from the ground up, and no module imports from a later group.

// What the caller gives and gets.
mod error;
mod lines;
mod options;

// Bytes: their hashes, their packing, and where they come from.
mod fingerprint;
mod json_records;
mod live_pipe;
mod pipe;
mod scratch;
mod source;
mod spool;
mod stream;

// Sources that hold others.
mod archive;
mod bucket;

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
mod rotation;

// The ways to drive those steps.
mod advance;
mod attempt;
mod files_met;
mod outline;
mod reader;
mod watch;

pub use catalog::{Doubt, KnownSource, Positions, known_sources, next_source_id};
pub use discover::{Sources, visit_first_lines};
pub use error::{Error, ReadSummary, SourceError, Warning};
pub use files_met::{FileMet, Standing, files_met};
pub use lines::{LineConsumer, Lines, SourceLabel};
pub use options::{Options, Progress, Spaces};
pub use outline::{ChunkRange, Opener, Outline};
pub use probe::LINES_TO_TRY;
pub use reader::LogReader;
pub use spool::has_spools;
pub use stat_cache::remove_saved_text;
pub use watch::Watch;
