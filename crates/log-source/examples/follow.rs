//! Counts the new hits in files, directories or `-` once a second, until its pipes end.
//!
//! `cargo run -p log-source --example follow -- /var/log/nginx`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use access_log::{Line, Parser};
use log_source::{Error, LineConsumer, Lines, LogReader, Options, Spaces, Watch};
use sessionize_core::state::{MemoryStore, Space, StateStore};

const SPACES: Spaces = Spaces::new(Space(0), Space(1), Space(2));

struct HitCounter {
    parser: Parser,
    hits: u64,
}

impl LineConsumer for HitCounter {
    type Error = Error;

    fn consume(&mut self, lines: Lines<'_>) -> Result<u64, Error> {
        let mut count = 0;
        for line in lines.iter() {
            self.hits += u64::from(matches!(self.parser.parse(line), Line::Event(_)));
            count += 1;
        }
        Ok(count)
    }

    fn parser(&mut self) -> &mut Parser {
        &mut self.parser
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let names = Vec::from_iter(env::args_os().skip(1).map(PathBuf::from));
    if names.is_empty() {
        eprintln!("name some logs, directories of logs, or - for standard input");
    }
    let temp_dir = tempfile::tempdir()?;
    let options = Options::new(SPACES, temp_dir.path());
    let mut store = MemoryStore::default();
    let mut watch = Watch::new(&names, &options, Arc::default());
    loop {
        watch.open_pipes();
        let is_last = watch.has_ended();
        let (counters, positions, summary) = LogReader::new(&store, watch.sources(), &options)
            .read(|| HitCounter { parser: Parser::new(), hits: 0 })?;
        positions.save(&store)?;
        store.commit()?;
        watch.sources().confirm(&positions);
        watch.confirm();

        summary.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        summary.failures.iter().for_each(|failure| eprintln!("error: {failure}"));
        if !counters.is_empty() {
            println!("{} new hits", counters.iter().map(|counter| counter.hits).sum::<u64>());
        }
        if is_last {
            return Ok(());
        }
        thread::park_timeout(Duration::from_secs(1));
    }
}
