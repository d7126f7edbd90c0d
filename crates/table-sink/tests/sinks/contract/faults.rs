//! Loads that break off, and cursors that disagree with their destination.

use std::sync::{Arc, Mutex};

use table_sink::*;

use super::{Destination, Rig};
use crate::support::*;

/// Rows that end in an error.
struct BreakingOff(MemoryRows);

impl Rows for BreakingOff {
    fn shards(&self) -> usize {
        self.0.shards() + 1
    }

    fn upserts(&self, shard: usize) -> Batches<'_> {
        if shard < self.0.shards() {
            return self.0.upserts(shard);
        }
        Box::new(std::iter::once(Err(SinkError::source_failed("broke off"))))
    }

    fn deletes(&self) -> Batches<'_> {
        self.0.deletes()
    }
}

fn load_half<D: Destination>(rig: &Rig<D>, from: u64) {
    let source = BreakingOff(changes(&rows(10..400, "ghost"), &[]));
    // A check of the keys would meet the error before any row is loaded.
    let window = Window::new(table(), at(from), at(2), Arc::new(source)).with_unique_keys();
    let error = rig.deliver(&window).unwrap_err();
    assert_eq!((error.to_string(), rig.cursor()), ("broke off".into(), from));
}

pub(crate) fn a_half_loaded_window_leaves_no_ghosts<D: Destination>() {
    let rig = Rig::<D>::holding(&rows(0..3, "a"));
    load_half(&rig, 1);
    rig.deliver(&window(1, 3, &rows([10], "a"), &rows(11..400, ""))).unwrap();
    assert_eq!(rig.destination.rows(), rows([0, 1, 2, 10], "a"));
}

pub(crate) fn a_half_loaded_first_window_leaves_no_ghosts<D: Destination>() {
    let rig = Rig::<D>::empty();
    load_half(&rig, 0);
    rig.deliver(&window(0, 3, &rows([10], "a"), &[])).unwrap();
    assert_eq!(rig.destination.rows(), rows([10], "a"));
}

/// Loads each window, but answers with the acknowledgement of the one before.
struct OneLate<'a>(&'a dyn TableSink, Mutex<Option<Ack>>);

#[async_trait::async_trait]
impl TableSink for OneLate<'_> {
    fn destination(&self) -> &str {
        self.0.destination()
    }

    async fn probe(&self, table: &Table) -> Result<Held, SinkError> {
        self.0.probe(table).await
    }

    async fn apply(&self, window: &Window, token: Token) -> Result<Ack, SinkError> {
        let ack = self.0.apply(window, token).await?;
        self.1.lock().unwrap().replace(ack).ok_or(SinkError::destination_failed("no answer"))
    }

    async fn replace(&self, window: &Window, token: ReloadToken) -> Result<Ack, SinkError> {
        self.0.replace(window, token).await
    }
}

pub(crate) fn a_wrong_acknowledgement_moves_no_cursor<D: Destination>() {
    let rig = Rig::<D>::holding(&rows(0..3, "a"));
    let sink = OneLate(rig.destination.sink(), Mutex::default());
    let up_to = |to| window(1, to, &rows(3..2 + to as i64, "a"), &[]);
    block_on(rig.delivery.deliver(&sink, &up_to(2))).unwrap_err();
    let error = block_on(rig.delivery.deliver(&sink, &up_to(3))).unwrap_err();
    assert!(matches!(error, SinkError::WrongAck { .. }), "{error}");
    assert_eq!(rig.cursor(), 1);
    rig.deliver(&up_to(4)).unwrap();
    assert_eq!((rig.destination.rows(), rig.cursor()), (rows(0..6, "a"), 4));
}

pub(crate) fn a_table_behind_its_cursor_is_resumed<D: Destination>() {
    let rig = Rig::<D>::holding(&rows(0..3, "a"));
    let (sink, second) = (rig.destination.sink(), window(1, 2, &rows([3], "a"), &[]));
    rig.deliver(&second).unwrap();
    let (elsewhere, backup) = (tempfile::tempdir().unwrap(), window(0, 1, &rows(0..3, "a"), &[]));
    block_on(Delivery::open(elsewhere.path()).unwrap().reload_table(sink, &backup)).unwrap();
    assert!(matches!(rig.deliver(&second), Err(SinkError::Diverged { .. })));

    let resume = |window, held| block_on(rig.delivery.resume(sink, window, Held::Snapshot(held)));
    assert!(matches!(resume(&second, at(2)), Err(SinkError::Diverged { .. })));
    resume(&second, at(1)).unwrap();
    assert_eq!(rig.destination.rows(), rows(0..4, "a"));
    let whole = window(0, 3, &rows([9], "b"), &[]);
    resume(&whole, at(2)).unwrap();
    assert_eq!((rig.destination.rows(), rig.cursor()), (rows([9], "b"), 3));
}
