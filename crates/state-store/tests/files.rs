//! The store as a file: sharing it, its size, and damage to it.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::thread;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use sessionize_core::state::{Space, StateError, StateReader, StateStore, StateWriter};
use state_store::{DiskError, DiskStore};
use tempfile::TempDir;

const SPACE: Space = Space(0);

fn new_store() -> (TempDir, PathBuf, DiskStore) {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("state");
    let store = DiskStore::create(&path).unwrap();
    (directory, path, store)
}

/// Bytes that do not compress, and differ by key and revision.
fn value(key: u32, revision: u32) -> [u8; 200] {
    let mut bytes = [0; 200];
    let seed = u64::from(key) << 32 | u64::from(revision);
    Xoshiro256PlusPlus::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

fn put(
    store: &mut DiskStore,
    keys: impl IntoIterator<Item = u32>,
    revision: u32,
) -> Result<(), StateError> {
    let mut writer = store.writer(SPACE);
    keys.into_iter().try_for_each(|key| writer.put(&key.to_be_bytes(), &value(key, revision)))?;
    writer.finish()?;
    store.commit()
}

fn holds(store: &DiskStore, key: u32, revision: u32) -> bool {
    store.reader(SPACE).unwrap().get(&key.to_be_bytes()).unwrap() == Some(&value(key, revision))
}

fn size(path: &Path) -> u64 {
    fs::metadata(path).unwrap().len()
}

fn disk_error(error: StateError) -> DiskError {
    let StateError::Storage(error) = error else { panic!("{error:?}") };
    *error.downcast().unwrap()
}

#[test]
fn create_needs_a_new_file_and_open_an_old_one() {
    let (directory, path, _store) = new_store();
    let kind = |opened| match opened {
        Err(DiskError::Io { error, .. }) => error.kind(),
        other => panic!("{other:?}"),
    };
    assert_eq!(kind(DiskStore::create(&path)), ErrorKind::AlreadyExists);
    assert_eq!(kind(DiskStore::open(directory.path().join("none"))), ErrorKind::NotFound);
    assert!(DiskStore::open_read_only(&path).is_ok());
}

#[test]
fn a_store_goes_on_after_its_file_is_renamed() {
    let (directory, _, mut store) = new_store();
    let path = directory.path().join("renamed");
    store.rename(&path).unwrap();
    put(&mut store, [1], 1).unwrap();
    drop(store);
    assert!(holds(&DiskStore::open(&path).unwrap(), 1, 1));
}

/// A store beside the one of [`new_store`], in which key 1 has revision 2.
fn newer_store(directory: &TempDir) -> DiskStore {
    let mut store = DiskStore::create(directory.path().join("newer")).unwrap();
    put(&mut store, [1], 2).unwrap();
    store
}

#[test]
fn a_rename_replaces_no_store_that_is_open_for_writing() {
    let (directory, path, mut old) = new_store();
    let mut new = newer_store(&directory);
    assert!(matches!(new.rename(&path), Err(DiskError::InUse { path: used, .. }) if used == path));
    put(&mut old, [1], 1).unwrap();
    drop(old);
    let has_not_written = DiskStore::open(&path).unwrap();
    assert!(matches!(new.rename(&path), Err(DiskError::InUse { .. })));
    drop(has_not_written);

    let status = DiskStore::open_read_only(&path).unwrap();
    new.rename(&path).unwrap();
    new.rename(&path).unwrap();
    assert!(holds(&status, 1, 1) && holds(&DiskStore::open_read_only(&path).unwrap(), 1, 2));
}

#[test]
fn a_writer_replaces_its_own_store_beside_a_reader() {
    let (directory, path, mut store) = new_store();
    put(&mut store, [1], 1).unwrap();
    let status = DiskStore::open_read_only(&path).unwrap();
    store.replace_with(newer_store(&directory)).unwrap();
    assert!(matches!(DiskStore::open(&path), Err(DiskError::InUse { .. })));
    put(&mut store, [2], 3).unwrap();
    drop(store);
    let store = DiskStore::open(&path).unwrap();
    assert!(holds(&status, 1, 1) && holds(&store, 1, 2) && holds(&store, 2, 3));
}

#[test]
fn a_read_only_handle_moves_and_replaces_nothing() {
    let (directory, path, _writer) = new_store();
    let mut status = DiskStore::open_read_only(&path).unwrap();
    let moved = status.rename(directory.path().join("moved"));
    for refused in [moved, status.replace_with(newer_store(&directory))] {
        assert!(matches!(refused, Err(DiskError::ReadOnly { .. })));
    }
}

#[test]
fn one_handle_writes_at_a_time() {
    let (_directory, path, store) = new_store();
    assert!(matches!(DiskStore::open(&path), Err(DiskError::InUse { .. })));
    drop(store);
    let _has_not_written = DiskStore::open(&path).unwrap();
    assert!(matches!(DiskStore::open(&path), Err(DiskError::InUse { .. })));
    let refused = put(&mut DiskStore::open_read_only(&path).unwrap(), [1], 1).unwrap_err();
    assert!(matches!(disk_error(refused), DiskError::ReadOnly { .. }));
}

#[test]
fn reading_leaves_the_file_as_it_is() {
    let (_directory, path, mut store) = new_store();
    put(&mut store, 0..10, 1).unwrap();
    drop(store);
    let before = fs::read(&path).unwrap();
    let mut store = DiskStore::open(&path).unwrap();
    assert!(holds(&store, 3, 1));
    store.commit().unwrap();
    drop(store);
    assert!(fs::read(&path).unwrap() == before);
}

#[test]
fn a_reader_of_a_killed_writers_file_keeps_its_commit_while_the_next_writer_runs() {
    let (directory, path, mut store) = new_store();
    put(&mut store, 0..1000, 1).unwrap();
    let killed = directory.path().join("killed");
    fs::copy(&path, &killed).unwrap();

    let reader = DiskStore::open_read_only(&killed).unwrap();
    let mut writer = DiskStore::open(&killed).unwrap();
    (2..10).for_each(|revision| put(&mut writer, 0..1000, revision).unwrap());
    assert!(holds(&DiskStore::open_read_only(&killed).unwrap(), 999, 9));
    drop(writer);
    assert!((0..1000).step_by(50).all(|key| holds(&reader, key, 1)));
}

#[test]
fn readers_and_writers_come_and_go_without_failing_each_other() {
    let (_directory, path, mut store) = new_store();
    put(&mut store, [0, 1], 0).unwrap();
    drop(store);
    thread::scope(|scope| {
        let writers = scope.spawn(|| {
            (1..30).for_each(|n| put(&mut DiskStore::open(&path).unwrap(), [0, 1], n).unwrap());
        });
        while !writers.is_finished() {
            let reader = DiskStore::open_read_only(&path).unwrap();
            assert!((0..30).any(|n| holds(&reader, 0, n) && holds(&reader, 1, n)));
        }
    });
}

#[test]
fn the_file_follows_the_live_data() {
    let (_directory, path, mut store) = new_store();
    put(&mut store, 0..2000, 0).unwrap();
    let live = 2000 * 204;
    for revision in 1..1000 {
        put(&mut store, (revision % 100..2000).step_by(100), revision).unwrap();
        assert!(size(&path) < 12 * live, "{} bytes at commit {revision}", size(&path));
    }
    assert!(holds(&store, 99, 999));
}

#[test]
fn deleted_entries_make_room() {
    let (_directory, path, mut store) = new_store();
    for round in 0..40 {
        let keys = round * 1000..(round + 1) * 1000;
        put(&mut store, keys.clone(), 0).unwrap();
        let mut writer = store.writer(SPACE);
        keys.for_each(|key| writer.delete(&key.to_be_bytes()).unwrap());
        writer.finish().unwrap();
        store.commit().unwrap();
    }
    assert!(size(&path) < 10 * 1000 * 204, "{} bytes", size(&path));
}

#[test]
fn a_newer_format_of_redb_is_told_from_damage() {
    let (_directory, path, store) = new_store();
    drop(store);
    let mut bytes = fs::read(&path).unwrap();
    let refusals = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        [DiskStore::open(&path), DiskStore::open_read_only(&path)].map(Result::unwrap_err)
    };
    // The first commit slot: a format number, and at its end a checksum.
    bytes[64] = 200;
    assert!(refusals(&bytes).iter().all(|error| matches!(error, DiskError::Damaged { .. })));
    let checksum = twox_hash::XxHash3_128::oneshot(&bytes[64..176]);
    bytes[176..192].copy_from_slice(&checksum.to_le_bytes());
    for error in refusals(&bytes) {
        assert!(error.to_string().contains("newer release (format 200 of redb)"), "{error}");
    }
    assert!(fs::read(&path).unwrap() == bytes);
}

/// Even keys below 400 are present, and every fourth of them was rewritten.
fn read_and_write_damaged(path: &Path) -> Result<(), StateError> {
    let check = |store: &DiskStore| {
        let mut reader = store.reader(SPACE)?;
        for key in (0..410u32).step_by(7) {
            let expected = (key % 2 == 0 && key < 400).then(|| value(key, u32::from(key % 8 == 0)));
            assert_eq!(reader.get(&key.to_be_bytes())?, expected.as_ref().map(|v| &v[..]));
        }
        Ok::<(), StateError>(())
    };
    check(&DiskStore::open_read_only(path)?)?;
    let mut store = DiskStore::open(path)?;
    put(&mut store, [1000], 0)?;
    check(&store)
}

#[test]
fn damage_gives_the_right_answer_or_says_so() {
    let (_directory, path, mut store) = new_store();
    put(&mut store, (0..400).step_by(2), 0).unwrap();
    put(&mut store, (0..400).step_by(8), 1).unwrap();
    drop(store);
    let intact = fs::read(&path).unwrap();
    let file = File::options().write(true).open(&path).unwrap();

    let mut noticed = 0;
    let mut try_out = |bytes: &[u8], what: String| {
        file.write_all_at(bytes, 0).unwrap();
        file.set_len(bytes.len() as u64).unwrap();
        if let Err(error) = read_and_write_damaged(&path).map_err(disk_error) {
            assert!(matches!(error, DiskError::Damaged { .. }), "{what}: {error:?}");
            assert!(error.to_string().contains(path.to_str().unwrap()));
            noticed += 1;
        }
    };
    // redb's structure is at the start of its 4 KiB pages.
    let in_use = |at: &usize| intact[at / 4096 * 4096..][..8] != [0; 8];
    let structure = (0..intact.len()).filter(|at| at % 4096 < 160).filter(in_use).step_by(13);
    for at in (0..32).chain(structure).chain((0..intact.len()).step_by(4999)) {
        let mut bytes = intact.clone();
        bytes[at] ^= [0x01, 0x10, 0x80, 0xff][at / 3 % 4];
        try_out(&bytes, format!("byte {at}"));
    }
    for len in [1, 9, 319, 4096].into_iter().chain((0..intact.len()).step_by(10_240)) {
        try_out(&intact[..len], format!("length {len}"));
    }
    assert!(noticed > 50, "{noticed}");
}
