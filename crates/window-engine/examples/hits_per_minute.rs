//! Counts hits by the minute, takes one back, and frees the minutes that are over.

use std::error::Error;
use std::time::Duration;

use sessionize_core::state::{MemoryStore, Space, StateStore};
use sessionize_core::time::{Timestamp, Width};
use window_engine::TumblingEvent::{Add, Remove};
use window_engine::{Count, ExpiryIndex, TumblingChange, TumblingWindows};

const SECOND: i64 = 1_000_000;

fn main() -> Result<(), Box<dyn Error>> {
    let minute = Width::new(Duration::from_secs(60)).ok_or("a window needs a width")?;
    let windows = TumblingWindows::<Count>::new(Space(0), minute);
    let expiry = ExpiryIndex::new(Space(1));
    let mut store = MemoryStore::new();
    let at = |second: i64| Timestamp::from_micros(second * SECOND);

    let batches = [
        vec![(5, Add(())), (70, Add(())), (130, Add(()))],
        vec![(20, Add(())), (70, Remove(())), (200, Remove(()))],
    ];
    for (revision, events) in (1..).zip(batches) {
        println!("batch {revision}");
        let events = events.into_iter().map(|(second, event)| ("/home", at(second), event));
        let mut deadlines = expiry.batch(&store)?;
        let dropped = windows.apply(&store, revision, events, |change| match change {
            TumblingChange::Insert(now) => {
                println!("  row {} is new, with {}", now.row, now.value.0);
                deadlines.set(now.group, Some(now.span.start()), now.span.end())
            }
            TumblingChange::Update { prior, now, .. } => {
                println!(
                    "  row {} goes from {} to {}",
                    now.row,
                    prior.map_or(0, |p| p.0),
                    now.value.0
                );
                Ok(())
            }
            TumblingChange::Remove(last) => {
                println!("  row {} is gone", last.row);
                deadlines.clear(last.group, Some(last.span.start()))
            }
            _ => Ok(()),
        })?;
        println!("  retractions dropped: {dropped}");
        deadlines.finish()?;
        store.commit()?;
    }

    let over = expiry.expire(&store, at(120), 1000)?;
    windows.forget(&store, over.iter().filter_map(|entry| Some((&entry.group, entry.window?))))?;
    store.commit()?;
    println!("windows freed at 120 s: {}", over.len());
    if let Some(next) = expiry.earliest_expiry(&store)? {
        println!("the next is due at {} s", next.micros() / SECOND);
    }
    Ok(())
}
