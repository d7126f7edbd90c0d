//! Flags that several commands have, and that may vary from run to run.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;

use sessionize_engine::{Mirror, Resources};

use super::size::parse_size;
use super::wrong_usage;
use crate::allocator;

pub(super) const DEFAULT_OUT: &str = "sessionize-out";

#[derive(Args)]
pub(crate) struct MirrorArgs {
    /// A database that mirrors the tables: postgres://USER@HOST/DATABASE or doris://USER@HOST:8030/DATABASE (repeatable)
    #[arg(long, value_name = "URL")]
    to: Vec<String>,
}

impl MirrorArgs {
    /// Exits with status 2 on a bad URL. It is not left to clap, which would print the password.
    pub(crate) fn open(&self) -> Vec<Mirror> {
        let mut mirrors = Vec::<Mirror>::new();
        for url in &self.to {
            let mirror =
                Mirror::at(url).unwrap_or_else(|error| wrong_usage(format_args!("--to: {error}")));
            if mirrors.iter().all(|other| other.name() != mirror.name()) {
                mirrors.push(mirror);
            }
        }
        mirrors
    }
}

#[derive(Args)]
pub(crate) struct OutputArgs {
    /// The directory that holds the tables
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    pub out: PathBuf,

    /// Print the result as one JSON object on standard output
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub(crate) struct ResourceArgs {
    /// How many threads to use [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// Memory to use before spilling to disk, as in 512M or 4G [default: a quarter of what there is]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
}

impl ResourceArgs {
    pub(crate) fn get(&self) -> Resources {
        allocator::resources(self.threads, self.memory)
    }
}
