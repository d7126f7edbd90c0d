//! What every sink must do. A sink joins by implementing [`Destination`] and calling [`suite`].

mod faults;
mod text;

use std::sync::Arc;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use table_sink::{Ack, Delivery, Held, MemoryRows, SinkError, Table, TableSink, Window};
use tempfile::TempDir;

pub(crate) use self::faults::*;
pub(crate) use self::text::*;
use crate::support::*;

pub(crate) trait Destination {
    fn create() -> Self;
    fn sink(&self) -> &dyn TableSink;
    /// The rows of [`table`] in key order, read without the sink's help.
    fn rows(&self) -> Vec<Row>;
    /// Likewise, the column `tag` of [`wide_table`].
    fn tags(&self) -> Vec<Option<String>>;
    fn drop_table(&self);
}

macro_rules! suite {
    ($(#[$attribute:meta])? $destination:ident) => {
        $crate::contract::suite!([$($attribute)?] $destination: follows_the_model,
            replays_change_nothing, a_failed_commit_shows_nothing, a_dropped_table_starts_over,
            other_histories_need_a_reload, a_misfit_is_refused, a_half_loaded_window_leaves_no_ghosts,
            a_half_loaded_first_window_leaves_no_ghosts, a_wrong_acknowledgement_moves_no_cursor,
            a_table_behind_its_cursor_is_resumed, odd_text_stays_as_it_is, the_longest_key_fits,
            a_key_upserted_twice_is_refused, changes_add_columns, a_reload_adds_columns,
            a_window_that_is_held_already_adds_columns);
    };
    ($attributes:tt $destination:ident: $($test:ident),*) => {
        $($crate::contract::suite!($attributes $destination => $test);)*
    };
    ([$($attribute:meta)?] $destination:ident => $test:ident) => {
        #[test]
        $(#[$attribute])?
        fn $test() {
            $crate::contract::$test::<$destination>();
        }
    };
}
pub(crate) use suite;

pub(crate) struct Rig<D> {
    pub(crate) destination: D,
    pub(crate) delivery: Delivery,
    pub(crate) cursors: TempDir,
}

impl<D: Destination> Rig<D> {
    pub(crate) fn empty() -> Self {
        let cursors = TempDir::new().unwrap();
        let delivery = Delivery::open(cursors.path()).unwrap();
        Self { destination: D::create(), delivery, cursors }
    }

    pub(crate) fn holding(rows: &[Row]) -> Self {
        let rig = Self::empty();
        rig.deliver(&window(0, 1, rows, &[])).unwrap();
        rig
    }

    pub(crate) fn deliver(&self, window: &Window) -> Result<Ack, SinkError> {
        block_on(self.delivery.deliver(self.destination.sink(), window))
    }

    /// Delivers to whatever the destination holds.
    pub(crate) fn resume(&self, window: &Window) -> Result<Ack, SinkError> {
        let sink = self.destination.sink();
        let held = block_on(sink.probe(window.table()))?;
        block_on(self.delivery.resume(sink, window, held))
    }

    /// Delivers as if the process died just before the cursor moved.
    fn deliver_unacknowledged(&self, window: &Window) {
        let cursor = std::fs::read_dir(&self.cursors).unwrap().next().unwrap().unwrap().path();
        let before = std::fs::read(&cursor).unwrap();
        self.deliver(window).unwrap();
        std::fs::write(cursor, before).unwrap();
    }

    pub(crate) fn cursor(&self) -> u64 {
        self.delivery.cursor(self.destination.sink().destination(), "t").unwrap().number
    }
}

pub(crate) fn follows_the_model<D: Destination>() {
    let step = (btree_map(0..40i64, prop::option::of(0..50i64), 0..12), any::<(bool, bool)>());
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(7), None);
    let config = ProptestConfig { cases: 16, rng_seed, failure_persistence, ..Default::default() };
    let outcome = TestRunner::new(config).run(&vec(step, 1..8), |steps| {
        let rig = Rig::<D>::holding(&[]);
        let (mut model, mut acknowledged, mut touched) = (Model::new(), Model::new(), Model::new());
        for (to, (edits, (exact, ack_lost))) in (2..).zip(steps) {
            for (id, cut) in edits {
                touched.insert(id, acknowledged.get(&id).cloned().unwrap_or((id, -1, "".into())));
                match cut {
                    Some(cut) => model.insert(id, (id, cut, format!("v{to}"))),
                    None => model.remove(&id),
                };
            }
            let upserts: Vec<_> = touched.keys().filter_map(|id| model.get(id)).cloned().collect();
            let deleted = |id| !model.contains_key(id) || exact && acknowledged.contains_key(id);
            let deletes: Vec<_> = touched.values().filter(|row| deleted(&row.0)).cloned().collect();
            let window = window(rig.cursor(), to, &upserts, &deletes);
            let window = if exact { window.with_exact_deletes() } else { window };
            if ack_lost {
                rig.deliver_unacknowledged(&window);
            } else {
                rig.deliver(&window).unwrap();
                (acknowledged, touched) = (model.clone(), Model::new());
            }
            prop_assert_eq!(rig.destination.rows(), model.values().cloned().collect::<Vec<_>>());
        }
        Ok(())
    });
    outcome.unwrap();
}

pub(crate) fn replays_change_nothing<D: Destination>() {
    let rig = Rig::<D>::holding(&rows(0..3, "a"));
    let first = window(1, 2, &rows([1], "b"), &rows(0..2, ""));
    let loaded = rig.deliver(&first).unwrap().loaded().clone();
    assert_eq!((loaded.rows_loaded, loaded.rows_deleted), (1, 1));
    let second = window(2, 3, &rows([2], "b"), &[]);
    rig.deliver_unacknowledged(&second);
    let loaded = rig.deliver(&second).unwrap().loaded().clone();
    assert_eq!((loaded.rows_loaded, loaded.rows_already_seen), (0, 1));
    assert_eq!((rig.destination.rows(), rig.cursor()), (rows(1..3, "b"), 3));
}

pub(crate) fn a_failed_commit_shows_nothing<D: Destination>() {
    let rig = Rig::<D>::holding(&rows(0..3, "a"));
    for upserts in [rows(2..5, "b"), Vec::new()] {
        let source = Committing(changes(&upserts, &[]), || Err(SinkError::source_failed("lost")));
        let error = rig.deliver(&Window::new(table(), at(1), at(2), Arc::new(source))).unwrap_err();
        assert_eq!(error.to_string(), "lost");
        assert_eq!((rig.destination.rows(), rig.cursor()), (rows(0..3, "a"), 1));
        assert_eq!(
            block_on(rig.destination.sink().probe(&table())).unwrap(),
            Held::Snapshot(at(1))
        );
    }
}

pub(crate) fn a_dropped_table_starts_over<D: Destination>() {
    let rig = Rig::<D>::holding(&rows(0..3, "a"));
    rig.destination.drop_table();
    let position = block_on(rig.delivery.position(rig.destination.sink(), &table()));
    assert!(matches!(position, Err(SinkError::Diverged { .. })), "{position:?}");
    for from in [0, 1] {
        let delta = rig.deliver(&window(from, 2, &rows([3], "a"), &[]));
        assert!(matches!(delta, Err(SinkError::Diverged { .. })), "{delta:?}");
    }
    rig.resume(&window(0, 2, &rows(0..4, "a"), &[])).unwrap();
    assert_eq!((rig.destination.rows(), rig.cursor()), (rows(0..4, "a"), 2));
}

pub(crate) fn a_key_upserted_twice_is_refused<D: Destination>() {
    let (empty, rig) = (Rig::<D>::empty(), Rig::<D>::holding(&rows(0..3, "a")));
    let twice = |from| window(from, 2, &rows([7, 8, 9, 7], "b"), &[]);
    let reloaded = block_on(rig.delivery.reload_table(rig.destination.sink(), &twice(0)));
    for outcome in [empty.deliver(&twice(0)), rig.deliver(&twice(1)), reloaded] {
        let error = outcome.unwrap_err();
        assert!(error.to_string().contains("upserts a key twice"), "{error}");
    }
    assert_eq!((rig.destination.rows(), rig.cursor()), (rows(0..3, "a"), 1));
    assert_eq!(block_on(empty.destination.sink().probe(&table())).unwrap(), Held::Nothing);
}

pub(crate) fn changes_add_columns<D: Destination>() {
    let rig = Rig::<D>::holding(&rows(0..3, "a"));
    let probe = |table| block_on(rig.destination.sink().probe(&table));
    assert_eq!(probe(wide_table(2)).unwrap(), Held::Snapshot(at(1)));
    assert_eq!(probe(table()).unwrap(), Held::Snapshot(at(1)));
    let undeclared = wide_table(2).with_added_columns(1).unwrap();
    assert!(matches!(probe(undeclared), Err(SinkError::Misfit { .. })));

    rig.deliver(&wide_window(1, 1, 2, &rows([1], "b"))).unwrap();
    rig.deliver(&wide_window(2, 2, 3, &[])).unwrap();
    rig.deliver(&wide_window(2, 3, 4, &rows([3], "c"))).unwrap();
    assert_eq!(rig.destination.tags(), tags(["", "b1", "", "c3"]));
}

pub(crate) fn a_reload_adds_columns<D: Destination>() {
    let rig = Rig::<D>::holding(&rows(0..3, "a"));
    let whole = wide_window(2, 0, 2, &rows(1..3, "a"));
    block_on(rig.delivery.reload_table(rig.destination.sink(), &whole)).unwrap();
    rig.deliver(&wide_window(2, 2, 3, &rows([3], "b"))).unwrap();
    assert_eq!(rig.destination.tags(), tags(["a1", "a2", "b3"]));
}

pub(crate) fn a_window_that_is_held_already_adds_columns<D: Destination>() {
    let rig = Rig::<D>::holding(&rows(0..2, "a"));
    rig.resume(&wide_window(2, 0, 1, &rows(0..2, "a"))).unwrap();
    assert_eq!(rig.destination.tags(), tags(["a0", "a1"]));
}

pub(crate) fn other_histories_need_a_reload<D: Destination>() {
    let rig = Rig::<D>::holding(&rows(0..3, "a"));
    rig.deliver_unacknowledged(&window(1, 9, &rows([7], "a"), &[]));
    assert!(matches!(rig.deliver(&window(1, 2, &[], &[])), Err(SinkError::Diverged { .. })));
    let whole = window(0, 2, &rows([5], "b"), &[]).with_full_reload_needed();
    block_on(rig.delivery.reload_table(rig.destination.sink(), &whole)).unwrap();
    assert_eq!((rig.destination.rows(), rig.cursor()), (rows([5], "b"), 2));
}

pub(crate) fn a_misfit_is_refused<D: Destination>() {
    let rig = Rig::<D>::holding(&rows(0..3, "a"));
    let narrower = Table::new("t", table().delete_schema(), &["id"]).unwrap();
    for other in [narrower, Table::new("t", table().schema(), &["note"]).unwrap()] {
        let probed = block_on(rig.destination.sink().probe(&other));
        assert!(matches!(probed, Err(SinkError::Misfit { .. })), "{probed:?}");
        let window = Window::new(other, at(1), at(2), Arc::new(MemoryRows::new()));
        assert!(matches!(rig.deliver(&window), Err(SinkError::Misfit { .. })));
    }
    assert_eq!((rig.destination.rows(), rig.cursor()), (rows(0..3, "a"), 1));
}
