//! Cursors move only on the right acknowledgement, and a destination must continue from them.

use std::sync::{Arc, Mutex};
use std::{fs, thread};

use table_sink::*;

use crate::support::*;

/// Keeps the first token, and answers the next window with it.
#[derive(Default)]
struct Forgetful(Mutex<Option<Token>>);

#[async_trait::async_trait]
impl TableSink for Forgetful {
    fn destination(&self) -> &str {
        "forgetful"
    }

    async fn probe(&self, _: &Table) -> Result<Held, SinkError> {
        Ok(Held::Nothing)
    }

    async fn apply(&self, _: &Window, token: Token) -> Result<Ack, SinkError> {
        let earlier = self.0.lock().unwrap().replace(token);
        Ok(earlier.ok_or(SinkError::destination_failed("down"))?.acknowledge(Loaded::default()))
    }

    async fn replace(&self, _: &Window, token: ReloadToken) -> Result<Ack, SinkError> {
        Ok(token.acknowledge(Loaded::default()))
    }
}

#[test]
fn refusals_leave_the_cursor() {
    let dir = tempfile::tempdir().unwrap();
    let (delivery, sink) = (Delivery::open(dir.path()).unwrap(), Forgetful::default());
    let refusal = |window| block_on(delivery.deliver(&sink, &window)).unwrap_err();
    let empty = |from, to| window(from, to, &[], &[]);
    assert!(matches!(refusal(empty(0, 1)), SinkError::Destination(_)));
    assert!(matches!(refusal(empty(0, 2)), SinkError::WrongAck { .. }));
    assert!(matches!(refusal(empty(1, 2)), SinkError::WrongStart { .. }));
    assert!(matches!(refusal(empty(2, 1)), SinkError::Invalid { .. }));
    let error = refusal(empty(0, 1).with_full_reload_needed());
    assert!(matches!(error, SinkError::NeedsFullReload { .. }));
    assert_eq!(delivery.cursors().unwrap(), []);

    block_on(delivery.reload_table(&sink, &empty(0, 3))).unwrap();
    assert_eq!(Delivery::open(dir.path()).unwrap().cursors().unwrap()[0].snapshot, at(3));
}

#[test]
fn a_full_reload_window_is_refused_unread() {
    struct Unreadable;
    impl Rows for Unreadable {
        fn shards(&self) -> usize {
            panic!("read")
        }
        fn upserts(&self, _: usize) -> Batches<'_> {
            panic!("read")
        }
        fn deletes(&self) -> Batches<'_> {
            panic!("read")
        }
    }
    let dir = tempfile::tempdir().unwrap();
    let sink = ParquetSink::new(dir.path(), &dir.path().join(".staging"));
    let window = Window::new(table(), at(0), at(1), Arc::new(Unreadable)).with_full_reload_needed();
    let outcome = block_on(Delivery::open(dir.path()).unwrap().deliver(&sink, &window));
    assert!(matches!(outcome, Err(SinkError::NeedsFullReload { .. })));
}

/// Says that it holds what it is told to, and acknowledges anything.
struct Obliging(&'static str, Held);

#[async_trait::async_trait]
impl TableSink for Obliging {
    fn destination(&self) -> &str {
        self.0
    }

    async fn probe(&self, _: &Table) -> Result<Held, SinkError> {
        Ok(self.1)
    }

    async fn apply(&self, window: &Window, token: Token) -> Result<Ack, SinkError> {
        window.wait_until_durable()?;
        Ok(token.acknowledge(Loaded::default()))
    }

    async fn replace(&self, _: &Window, token: ReloadToken) -> Result<Ack, SinkError> {
        Ok(token.acknowledge(Loaded::default()))
    }
}

/// Sets the cursor of a destination and table.
fn reload(delivery: &Delivery, destination: &'static str, name: &str, to: u64) {
    let table = Table::new(name, table().schema(), &["id"]).unwrap();
    let window = Window::new(table, at(0), at(to), Arc::new(MemoryRows::new()));
    block_on(delivery.reload_table(&Obliging(destination, Held::Unknown), &window)).unwrap();
}

fn between(from: u64, to: u64) -> Held {
    Held::Between { from: at(from), to: at(to) }
}

#[test]
fn the_position_follows_from_the_cursor_and_what_is_held() {
    let dir = tempfile::tempdir().unwrap();
    let delivery = Delivery::open(dir.path()).unwrap();
    reload(&delivery, "d", "t", 3);
    let position = |held| block_on(delivery.position(&Obliging("d", held), &table()));
    for (held, expected) in
        [(Held::Snapshot(at(3)), 3), (Held::Snapshot(at(4)), 3), (between(3, 5), 3)]
    {
        assert_eq!(position(held).unwrap(), at(expected), "{held}");
    }
    let beside = Held::Snapshot(Snapshot { number: 3, id: 0xab });
    let refusals =
        [Held::Snapshot(at(2)), beside, between(2, 5), Held::Unknown, Held::Nothing, between(0, 5)]
            .map(|held| position(held).unwrap_err().to_string().replace(&"0".repeat(25), ""));
    insta::assert_snapshot!(refusals.join("\n"), @r"
    table t in d holds snapshot 2 (id 2), which does not continue from snapshot 3 (id 3); reload the table to replace its contents
    table t in d holds snapshot 3 (id ab), which does not continue from snapshot 3 (id 3); reload the table to replace its contents
    table t in d holds snapshot 2 (id 2) and part of snapshot 5 (id 5), which does not continue from snapshot 3 (id 3); reload the table to replace its contents
    table t in d holds rows of unknown origin, which does not continue from snapshot 3 (id 3); reload the table to replace its contents
    table t in d holds nothing, which does not continue from snapshot 3 (id 3); reload the table to replace its contents
    table t in d holds snapshot 0 (id 0) and part of snapshot 5 (id 5), which does not continue from snapshot 3 (id 3); reload the table to replace its contents
    ");
}

#[test]
fn only_a_window_that_covers_what_is_held_resumes() {
    let dir = tempfile::tempdir().unwrap();
    let delivery = Delivery::open(dir.path()).unwrap();
    let resume = |found, vouched, from, to| {
        block_on(delivery.resume(&Obliging("d", found), &window(from, to, &[], &[]), vouched))
    };
    let held = between(2, 4);
    for refused in [
        resume(held, held, 3, 4),
        resume(held, held, 2, 3),
        resume(between(2, 3), held, 2, 4),
        resume(Held::Unknown, Held::Unknown, 0, 4),
    ] {
        assert!(matches!(refused, Err(SinkError::Diverged { .. })), "{refused:?}");
    }
    let unready = window(2, 4, &[], &[]).with_full_reload_needed();
    let refused = block_on(delivery.resume(&Obliging("d", held), &unready, held));
    assert!(matches!(refused, Err(SinkError::NeedsFullReload { .. })));
    let refused = block_on(delivery.reload_table(&Obliging("d", held), &unready));
    assert!(matches!(refused, Err(SinkError::WrongStart { .. })));
    assert_eq!(delivery.cursors().unwrap(), []);
    assert_eq!(resume(held, held, 1, 5).unwrap().snapshot(), delivery.cursor("d", "t").unwrap());
}

#[test]
fn a_table_has_one_delivery_at_a_time_in_each_destination() {
    let dir = tempfile::tempdir().unwrap();
    let delivery = Arc::new(Delivery::open(dir.path()).unwrap());
    let rival = delivery.clone();
    let meanwhile = move || {
        let deliver = |name| {
            block_on(rival.resume(
                &Obliging(name, Held::Nothing),
                &window(0, 9, &[], &[]),
                Held::Nothing,
            ))
        };
        let outcomes = thread::scope(|scope| scope.spawn(|| ["d", "e"].map(deliver)).join());
        assert!(matches!(outcomes.unwrap(), [Err(SinkError::Busy { .. }), Ok(_)]));
        Ok(())
    };
    let source = Arc::new(Committing(MemoryRows::new(), meanwhile));
    let window = Window::new(table(), at(0), at(1), source);
    for _ in 0..2 {
        block_on(delivery.resume(&Obliging("d", Held::Nothing), &window, Held::Nothing)).unwrap();
    }
    assert_eq!(["d", "e"].map(|name| delivery.cursor(name, "t").unwrap()), [at(1), at(9)]);
}

#[test]
fn each_destination_and_table_has_its_own_cursor() {
    let dir = tempfile::tempdir().unwrap();
    let delivery = Delivery::open(dir.path()).unwrap();
    let cursors = [("a", "bc", 1), ("a", "t", 2), ("ab", "c", 3), ("ab", "t", 4)];
    cursors.iter().for_each(|&(destination, name, to)| reload(&delivery, destination, name, to));
    fs::write(dir.path().join("crashed.draft"), "table-si").unwrap();
    let found = delivery.cursors().unwrap();
    let found = found.iter().map(|it| (&*it.destination, &*it.table, it.snapshot.number));
    assert_eq!(Vec::from_iter(found), cursors);
}

#[test]
fn a_cursor_keeps_its_name_and_its_bytes() {
    let dir = tempfile::tempdir().unwrap();
    let delivery = Delivery::open(dir.path()).unwrap();
    reload(&delivery, "parquet", "t", 3);
    let file = fs::read_dir(&dir).unwrap().next().unwrap().unwrap();
    let text = fs::read_to_string(file.path()).unwrap();
    insta::assert_snapshot!(format!("{}\n{text}", file.file_name().display()), @r#"
    33d8af6cfa22321e7cdb2e6e7d06676a.cursor
    table-sink 1 fb2fd7f2a1fff14d
    {"destination":"parquet","table":"t","number":3,"id":3802951800684688204490109616128}
    "#);

    fs::write(file.path(), text.replace(":3,", ":4,")).unwrap();
    assert!(matches!(delivery.cursor("parquet", "t"), Err(SinkError::Damaged { .. })));
}
