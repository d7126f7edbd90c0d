//! The Parquet sink under the contract, and the files it leaves.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::{Arc, Barrier};

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, record_batch};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder as Reader;
use table_sink::{LeftoverKind, MemoryRows, ParquetSink, SinkError, Table, TableSink, Window};
use tempfile::TempDir;

use crate::contract::{Destination, Rig, suite};
use crate::support::*;

struct Parquet<const MEMORY: usize = { 64 << 20 }>(TempDir, ParquetSink);

impl<const MEMORY: usize> Parquet<MEMORY> {
    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn parts(&self) -> Vec<PathBuf> {
        let paths = fs::read_dir(self.path("t")).unwrap().map(|entry| entry.unwrap().path());
        let mut parts: Vec<_> = paths.filter(|path| !path.ends_with(".manifest")).collect();
        parts.sort();
        parts
    }

    fn batches(&self) -> impl Iterator<Item = RecordBatch> {
        let read = |part| Reader::try_new(File::open(part).unwrap()).unwrap().build().unwrap();
        self.parts().into_iter().flat_map(read).map(Result::unwrap)
    }
}

impl<const MEMORY: usize> Destination for Parquet<MEMORY> {
    fn create() -> Self {
        let dir = TempDir::new().unwrap();
        let sink = ParquetSink::new(dir.path(), &dir.path().join(".staging"));
        Self(dir, sink.with_threads(2).with_memory(MEMORY))
    }

    fn sink(&self) -> &dyn TableSink {
        &self.1
    }

    fn rows(&self) -> Vec<Row> {
        let mut rows: Vec<_> = self.batches().flat_map(|batch| unbatch(&batch)).collect();
        rows.sort();
        rows
    }

    fn tags(&self) -> Vec<Option<String>> {
        let mut tags = BTreeMap::new();
        for batch in self.batches() {
            let values = batch["tag"].as_string::<i32>().iter().map(|tag| tag.map(String::from));
            tags.extend(unbatch(&batch).into_iter().zip(values));
        }
        tags.into_values().collect()
    }

    fn drop_table(&self) {
        fs::remove_dir_all(self.path("t")).unwrap();
    }
}

suite!(Parquet);

#[test]
fn only_parts_that_lose_rows_are_read_and_rewritten() {
    let rig = Rig::<Parquet>::holding(&rows(0..51_000, "a"));
    let before = rig.destination.parts();
    rig.deliver(&window(1, 2, &[], &[])).unwrap();
    assert_eq!((before.len(), rig.destination.parts()), (3, before.clone()));
    assert_eq!(rig.destination.1.leftovers().unwrap(), []);

    // The wrong cut value points away from row 50,000, which shows that its part is not searched.
    let deletes = [(5, 5, String::new()), (50_000, 5, String::new())];
    rig.deliver(&window(2, 3, &[], &deletes).with_exact_deletes()).unwrap();
    assert_eq!(rig.destination.parts().iter().filter(|part| before.contains(part)).count(), 2);
    assert_eq!(rig.destination.rows(), rows((0..51_000).filter(|&id| id != 5), "a"));
    assert_eq!(rig.destination.1.leftovers().unwrap()[0].kind, LeftoverKind::Superseded);
}

#[test]
fn a_table_that_gains_a_cut_keeps_its_rows_and_gets_parts_of_the_size_that_it_asks_for() {
    let rig = Rig::<Parquet>::empty();
    let deliver = |table: Table, from, upserts: &[Row], deletes: &[Row]| {
        let rows = if from == 0 {
            MemoryRows::new().with_upserts([batch(upserts)])
        } else {
            changes(upserts, deletes)
        };
        let window = Window::new(table, at(from), at(from + 1), Arc::new(rows));
        rig.deliver(&window.with_exact_deletes()).unwrap();
    };
    deliver(Table::new("t", batch(&[]).schema(), &["id"]).unwrap(), 0, &rows(0..4001, "a"), &[]);
    deliver(table().with_full_part_rows(250), 1, &[], &rows([4000], ""));
    assert_eq!(rig.destination.rows(), rows(0..4000, "a"));
    assert!(rig.destination.batches().map(|batch| batch.num_rows()).eq([1000; 4]));
}

#[test]
fn small_commits_leave_few_files_and_an_empty_table_one() {
    let rig = Rig::<Parquet>::holding(&[]);
    for n in 0..80 {
        rig.deliver(&window(n as u64 + 1, n as u64 + 2, &rows(n * 50..n * 50 + 50, "a"), &[]))
            .unwrap();
        assert!(rig.destination.parts().len() <= 5);
    }
    assert_eq!(rig.destination.rows(), rows(0..4000, "a"));
    rig.deliver(&window(81, 82, &[], &rows(0..4000, ""))).unwrap();
    assert_eq!((rig.destination.parts().len(), rig.destination.rows()), (1, Vec::new()));
}

#[test]
fn little_memory_means_more_passes_and_row_groups() {
    let rig = Rig::<Parquet<0>>::holding(&rows(0..3000, "a"));
    let ack = rig.deliver(&window(1, 2, &rows(1000..4000, "b"), &rows(0..1500, ""))).unwrap();
    assert_eq!((ack.loaded().rows_deleted, rig.destination.rows()), (1000, rows(1000..4000, "b")));

    let rig = Rig::<Parquet<0>>::holding(&rows(0..9, &"x".repeat(1 << 20)));
    for part in rig.destination.parts() {
        let reader = Reader::try_new(File::open(part).unwrap()).unwrap();
        assert!(reader.metadata().row_groups().iter().all(|group| group.num_rows() == 1));
    }
}

#[test]
fn key_columns_may_stand_anywhere() {
    let rig = Rig::<Parquet>::holding(&[]);
    let batch = record_batch!(("n", Int16, [1, 1, 2]), ("s", Utf8, ["a", "b", "a"])).unwrap();
    let table = Table::new("u", batch.schema(), &["s", "n"]).unwrap();
    let all = MemoryRows::new().with_upserts([batch.clone()]);
    rig.deliver(&Window::new(table.clone(), at(0), at(1), Arc::new(all))).unwrap();
    let last = MemoryRows::new().with_deletes([batch.slice(2, 1).project(&[1, 0]).unwrap()]);
    let ack = rig.deliver(&Window::new(table, at(1), at(2), Arc::new(last))).unwrap();
    assert_eq!(ack.loaded().rows_deleted, 1);
}

#[test]
fn waiting_tables_hold_no_thread_and_are_no_leftovers() {
    let rig = Rig::<Parquet<0>>::holding(&[]);
    let all_staged = Arc::new(Barrier::new(3));
    std::thread::scope(|scope| {
        for name in ["a", "b", "c"] {
            let (all_staged, sink, rig) = (all_staged.clone(), rig.destination.1.clone(), &rig);
            let source = Committing(changes(&rows(0..9, name), &[]), move || {
                all_staged.wait();
                assert_eq!(sink.leftovers()?, []);
                Ok(())
            });
            let table = Table::new(name, table().schema(), &["id"]).unwrap();
            let window = Window::new(table, at(0), at(1), Arc::new(source));
            scope.spawn(move || rig.deliver(&window).unwrap());
        }
    });
    assert_eq!(rig.delivery.cursors().unwrap().len(), 4);
}

#[test]
fn a_crash_between_two_renames_loses_nothing() {
    let rig = Rig::<Parquet>::holding(&rows(0..3, "a"));
    let out = &rig.destination;
    fs::rename(out.path("t"), out.path(".staging/aside-t")).unwrap();
    fs::create_dir(out.path(".staging/unfinished-5-00ff-t")).unwrap();
    rig.deliver(&window(1, 2, &rows([3], "a"), &[])).unwrap();
    assert_eq!(out.rows(), rows(0..4, "a"));
    let kinds: Vec<_> = out.1.leftovers().unwrap().iter().map(|left| left.kind).collect();
    assert_eq!(kinds, [LeftoverKind::Unfinished, LeftoverKind::Superseded]);
}

#[test]
fn refusals_name_the_file_and_the_next_step() {
    let harms: [fn(&Parquet) -> std::io::Result<()>; 5] = [
        |out| fs::write(out.path("t/mine.csv"), ""),
        |out| fs::remove_file(&out.parts()[0]),
        |out| fs::remove_file(out.path("t/.manifest")),
        |out| {
            let manifest = out.path("t/.manifest");
            fs::write(&manifest, fs::read_to_string(&manifest)?.replace("\"rows\":3", "\"rows\":4"))
        },
        |out| fs::write(out.path("t/.manifest"), "table-sink 2 0\n"),
    ];
    let refusals = harms.map(|harm| {
        let rig = Rig::<Parquet>::holding(&rows(0..3, "a"));
        let (out, part) = (&rig.destination, rig.destination.parts().remove(0));
        harm(out).unwrap();
        let error = block_on(out.1.probe(&table())).unwrap_err().to_string();
        let reloads = block_on(rig.delivery.reload_table(&out.1, &window(0, 2, &[], &[]))).is_ok();
        let error = error.replace(part.to_str().unwrap(), "PART");
        format!("{} [reloads: {reloads}]", error.replace(out.path("").to_str().unwrap(), ""))
    });
    insta::assert_snapshot!(refusals.join("\n"), @r"
    t/mine.csv is in the way of table t and is no part of it; move it elsewhere, or choose another directory [reloads: false]
    PART is missing; restore it from a backup, or delete t if the source can deliver its rows again [reloads: true]
    t/.manifest is missing; restore it from a backup, or delete t if the source can deliver its rows again [reloads: true]
    t/.manifest is damaged; restore it from a backup, or delete t if the source can deliver its rows again [reloads: true]
    t/.manifest has format version 2, and this release reads up to 1; upgrade to use it [reloads: false]
    ");
}

#[test]
fn stored_rows_outlast_later_loads_and_leave_out_older_parts() {
    let rig = Rig::<Parquet>::holding(&rows(0..51_000, "a"));
    let sink = &rig.destination.1;
    let read = |stored: table_sink::StoredRows| {
        let window = Window::new(table(), at(0), stored.snapshot(), Arc::new(stored));
        let batches = (0..window.shards()).flat_map(|shard| window.upserts(shard));
        let mut rows = Vec::from_iter(batches.flat_map(|batch| unbatch(&batch.unwrap())));
        rows.sort();
        rows
    };
    let first = sink.read(&table(), at(0)).unwrap().unwrap();
    rig.deliver(&window(1, 2, &rows([7], "b"), &[])).unwrap();
    sink.leftovers().unwrap().iter().for_each(|old| fs::remove_dir_all(&old.path).unwrap());
    assert_eq!(read(first), rows(0..51_000, "a"));

    let changed = read(sink.read(&table(), at(1)).unwrap().unwrap());
    assert!(changed.contains(&rows([7], "b")[0]) && changed.len() < 20_000);
    assert_eq!(fs::read_dir(rig.destination.path(".staging")).unwrap().count(), 0);
}

#[test]
fn a_window_without_rows_backfills_every_part() {
    for to in [1, 2] {
        let rig = Rig::<Parquet>::holding(&rows(0..51_000, "a"));
        let (sink, wide) = (&rig.destination.1, wide_table(2));
        assert!(sink.lacks_columns(&wide).unwrap() && !sink.lacks_columns(&table()).unwrap());
        assert!(sink.read(&wide, at(0)).unwrap_err().to_string().contains("lack added columns"));

        let backfill = |stored: &RecordBatch| {
            assert_eq!(stored.schema(), table().schema());
            Ok(widened(stored, 2))
        };
        rig.deliver(&wide_window(2, 1, to, &[]).with_backfill(Arc::new(backfill))).unwrap();
        assert!(
            rig.destination.tags().into_iter().eq((0..51_000).map(|id| Some(format!("a{id}"))))
        );
        assert!(!sink.lacks_columns(&wide).unwrap());
    }
}

#[test]
fn an_empty_table_gains_columns_too() {
    let rig = Rig::<Parquet>::holding(&[]);
    rig.deliver(&wide_window(2, 1, 2, &[])).unwrap();
    assert!(!rig.destination.1.lacks_columns(&wide_table(2)).unwrap());
}

#[test]
fn a_faulty_backfill_leaves_the_old_version() {
    type Backfill = fn(&RecordBatch) -> Result<RecordBatch, SinkError>;
    let faults: [(Backfill, _); 3] = [
        (|stored| Ok(widened(&stored.slice(0, 1), 2)), "made 1 rows of 3"),
        (|stored| Ok(widened(stored, 1)), "column rank is missing"),
        (|_| Err(SinkError::source_failed("no luck")), "no luck"),
    ];
    let rig = Rig::<Parquet>::holding(&rows(0..3, "a"));
    let before = rig.destination.parts();
    for (backfill, words) in faults {
        let window = wide_window(2, 1, 2, &[]).with_backfill(Arc::new(backfill));
        let error = rig.deliver(&window).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        assert_eq!((rig.destination.parts(), rig.cursor()), (before.clone(), 1));
    }
}

#[test]
fn properties_last_until_a_window_has_others() {
    let rig = Rig::<Parquet>::holding(&rows(0..3, "a"));
    let zone = |zone: &str| BTreeMap::from([("zone".to_owned(), zone.to_owned())]);
    let kept = || rig.destination.1.properties("t").unwrap();
    assert!(kept().is_empty() && rig.destination.1.properties("missing").unwrap().is_empty());
    for (from, to, name) in [(1, 2, "UTC"), (2, 2, "CET")] {
        rig.deliver(&window(from, to, &[], &[]).with_properties(zone(name))).unwrap();
        assert_eq!(kept(), zone(name));
    }
    rig.deliver(&window(2, 3, &rows([1], "b"), &[])).unwrap();
    assert_eq!(kept(), zone("CET"));
    let part = Reader::try_new(File::open(&rig.destination.parts()[0]).unwrap()).unwrap();
    assert_eq!(part.schema().metadata()["zone"], "CET");

    let reserved = BTreeMap::from([("ARROW:schema".to_owned(), String::new())]);
    assert!(rig.deliver(&window(3, 4, &[], &[]).with_properties(reserved)).is_err());
}

#[test]
fn a_repeated_key_is_found_in_little_memory() {
    let rig = Rig::<Parquet<0>>::holding(&[]);
    for id in 0..6 {
        let twice = rig.deliver(&window(1, 2, &rows((0..9000).chain([id]), "a"), &[]));
        assert!(matches!(twice, Err(SinkError::Invalid { .. })), "{twice:?}");
    }
    rig.deliver(&window(1, 2, &rows(0..9000, "a"), &[])).unwrap();
}
