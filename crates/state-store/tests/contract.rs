//! What every store must do, checked against a map.

use std::collections::BTreeMap;
use std::thread;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};
use sessionize_core::state::{
    MemoryStore, Space, StateError, StateReader, StateStore, StateWriter,
};
use state_store::DiskStore;
use tempfile::TempDir;

type Model = BTreeMap<Vec<u8>, Vec<u8>>;
type Random = Xoshiro256PlusPlus;

trait Subject: StateStore + Send + Sized {
    fn create(directory: &TempDir) -> Self;
    /// The store as the next process finds it.
    fn reopen(self, directory: &TempDir) -> Self;
}

impl Subject for MemoryStore {
    fn create(_: &TempDir) -> Self {
        Self::new()
    }

    fn reopen(mut self, _: &TempDir) -> Self {
        self.rollback().unwrap();
        self
    }
}

impl Subject for DiskStore {
    fn create(directory: &TempDir) -> Self {
        Self::create(directory.path().join("state")).unwrap()
    }

    fn reopen(self, directory: &TempDir) -> Self {
        drop(self);
        Self::open(directory.path().join("state")).unwrap()
    }
}

fn noise(random: &mut Random, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    random.fill_bytes(&mut bytes);
    bytes
}

/// Decimal keys differ in length and are prefixes of each other; the first is empty.
fn key(number: u32) -> Vec<u8> {
    if number == 0 { Vec::new() } else { number.to_string().into_bytes() }
}

fn put_all(store: &impl StateStore, space: Space, entries: &Model) {
    let mut writer = store.writer(space);
    entries.iter().for_each(|(key, value)| writer.put(key, value).unwrap());
    writer.finish().unwrap();
}

fn scan(store: &impl StateStore, space: Space) -> Model {
    let (mut reader, mut found) = (store.reader(space).unwrap(), Model::new());
    reader.advance().unwrap();
    assert_eq!(reader.entry(), None);
    reader.seek(&[]).unwrap();
    while let Some((key, value)) = reader.entry() {
        assert!(found.last_key_value().is_none_or(|(last, _)| &last[..] < key));
        found.insert(key.to_vec(), value.to_vec());
        reader.advance().unwrap();
    }
    found
}

/// Mixes steps with seeks, some of them backward.
fn check_walk(store: &impl StateStore, space: Space, model: &Model, random: &mut Random) {
    let mut targets: Vec<_> = (0..30).map(|_| key(random.random_range(0..1100))).collect();
    targets.sort();
    targets.swap(10, 5);
    let (mut reader, mut expected) = (store.reader(space).unwrap(), model.iter().peekable());
    for target in targets {
        reader.seek(&target).unwrap();
        while expected.next_if(|(key, _)| **key < target).is_some() {}
        for _ in 0..random.random_range(0..3) {
            reader.advance().unwrap();
            expected.next();
        }
        assert!(reader.entry() == expected.peek().map(|(key, value)| (&key[..], &value[..])));
    }
}

/// Gets keys in any order, between seeks and steps.
fn check_gets(store: &impl StateStore, space: Space, model: &Model, random: &mut Random) {
    let mut reader = store.reader(space).unwrap();
    for _ in 0..20 {
        let target = key(random.random_range(0..1100));
        for _ in 0..2 {
            assert!(reader.get(&target).unwrap() == model.get(&target).map(Vec::as_slice));
            let next = model.range(target.clone()..).next();
            assert_eq!(reader.entry().map(|(key, _)| key), next.map(|(key, _)| &key[..]));
            match random.random_range(0..4) {
                0 => reader.advance().unwrap(),
                1 => reader.seek(&key(random.random_range(0..1100))).unwrap(),
                _ => {}
            }
        }
    }
}

fn write_randomly(store: &impl StateStore, models: &mut [Model; 2], random: &mut Random) {
    let space = random.random_range(0..2u8);
    let (start, finishes) = (random.random_range(0..1000), random.random_bool(0.8));
    let deletes = [0.0, 0.2, 1.0][random.random_range(0..3)];
    let mut keys: Vec<_> = (0..1000).map(key).collect();
    keys.sort();
    keys.rotate_left(start);
    keys.truncate([0, 1, 30, 600][random.random_range(0..4)]);
    keys.sort();

    let mut writer = store.writer(Space(space));
    for key in keys {
        let len = if random.random_bool(0.05) { 6000 } else { random.random_range(0..40) };
        let value = (!random.random_bool(deletes)).then(|| noise(random, len));
        match &value {
            Some(value) => writer.put(&key, value).unwrap(),
            None => writer.delete(&key).unwrap(),
        }
        match value {
            _ if !finishes => None,
            Some(value) => models[usize::from(space)].insert(key, value),
            None => models[usize::from(space)].remove(&key),
        };
    }
    if finishes {
        writer.finish().unwrap();
    }
}

fn random_batches_match_a_map<S: Subject>(mut store: S, directory: &TempDir) {
    let mut random = Random::seed_from_u64(1);
    let mut committed = [Model::new(), Model::new()];
    for round in 0..150 {
        let mut staged = committed.clone();
        for _ in 0..random.random_range(0..5) {
            write_randomly(&store, &mut staged, &mut random);
        }
        check_walk(&store, Space(0), &committed[0], &mut random);
        match random.random_range(0..8) {
            0 => store.rollback().unwrap(),
            1 => store = store.reopen(directory),
            _ => {
                store.commit().unwrap();
                committed = staged;
            }
        }
        for (space, model) in (0..).map(Space).zip(&committed) {
            assert!(scan(&store, space) == *model, "round {round}");
            check_walk(&store, space, model, &mut random);
            check_gets(&store, space, model, &mut random);
        }
    }
}

fn keys_out_of_order_are_refused<S: Subject>(mut store: S, _: &TempDir) {
    let mut writer = store.writer(Space(0));
    writer.put(b"", b"").unwrap();
    assert!(matches!(writer.put(b"", b"x"), Err(StateError::OutOfOrder)));
    writer.put(b"b", &[7; 20_000]).unwrap();
    assert!(matches!(writer.delete(b"b"), Err(StateError::OutOfOrder)));
    assert!(matches!(writer.put(b"a", b"x"), Err(StateError::OutOfOrder)));
    writer.finish().unwrap();
    store.commit().unwrap();
    assert!(scan(&store, Space(0)).keys().eq([&b""[..], b"b"]));
}

fn the_writer_that_finishes_last_wins<S: Subject>(mut store: S, _: &TempDir) {
    let (mut first, mut second) = (store.writer(Space(0)), store.writer(Space(0)));
    first.put(b"k", b"started first").unwrap();
    second.put(b"k", b"started second").unwrap();
    second.finish().unwrap();
    first.finish().unwrap();
    store.commit().unwrap();
    assert_eq!(store.reader(Space(0)).unwrap().get(b"k").unwrap(), Some(&b"started first"[..]));
}

fn huge_keys_and_values_survive<S: Subject>(mut store: S, directory: &TempDir) {
    let mut random = Random::seed_from_u64(2);
    let model = Model::from([
        (key(1), vec![1]),
        (key(2), noise(&mut random, 3 << 20)),
        (key(3), vec![0; 5 << 20]),
        (vec![b'4'; 100_000], vec![4]),
        (key(5), Vec::new()),
    ]);
    put_all(&store, Space(255), &model);
    store.commit().unwrap();
    assert!(scan(&store.reopen(directory), Space(255)) == model);
}

fn threads_write_side_by_side<S: Subject>(mut store: S, directory: &TempDir) {
    let mut random = Random::seed_from_u64(3);
    let mut part = |part| (0..200).map(|n| (vec![part, n], noise(&mut random, 1000))).collect();
    let parts: Vec<Model> = (0..16).map(&mut part).collect();
    thread::scope(|scope| {
        for part in &parts {
            scope.spawn(|| put_all(&store, Space(0), part));
        }
    });
    store.commit().unwrap();
    assert!(scan(&store.reopen(directory), Space(0)) == parts.into_iter().flatten().collect());
}

macro_rules! on_both_stores {
    ($($check:ident),* $(,)?) => {$(
        mod $check {
            use super::*;

            #[test]
            fn in_memory() {
                let directory = TempDir::new().unwrap();
                $check(<MemoryStore as Subject>::create(&directory), &directory);
            }

            #[test]
            fn on_disk() {
                let directory = TempDir::new().unwrap();
                $check(<DiskStore as Subject>::create(&directory), &directory);
            }
        }
    )*};
}

on_both_stores!(
    random_batches_match_a_map,
    keys_out_of_order_are_refused,
    the_writer_that_finishes_last_wins,
    huge_keys_and_values_survive,
    threads_write_side_by_side,
);
