//! The store on a fake disk: what it writes, and what a crash or a failure at any step leaves.

use std::io;
use std::ops::Bound;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};
use redb::{BackendError, ReadableTable, ReadableTableMetadata};

use super::*;
use crate::page::checksum;
use crate::snapshot::{MANIFEST, PAGES};

type Outcome<T> = Result<T, BackendError>;
type Model = BTreeMap<Vec<u8>, Vec<u8>>;

const SECTOR: usize = 512;

#[derive(Debug)]
enum Change {
    Resize(usize),
    Write(usize, Vec<u8>),
}

impl Change {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::Resize(len) if *len <= file.len() => file.truncate(*len),
            Self::Resize(len) => file.extend_from_slice(&vec![0; len - file.len()]),
            Self::Write(at, data) => {
                if let Some(target) = file.get_mut(*at..at + data.len()) {
                    target.copy_from_slice(data);
                }
            }
        }
    }
}

#[derive(Debug, Default)]
struct Medium {
    written: Vec<u8>,
    synced: Vec<u8>,
    unsynced: Vec<Change>,
    /// The writes, resizes and syncs left before the disk is full.
    budget: usize,
    /// How many of the next syncs fail, though the disk is not full.
    failing_syncs: usize,
    bytes_read: usize,
    bytes_written: usize,
}

impl Medium {
    fn spend(&mut self) -> io::Result<&mut Self> {
        self.budget = self.budget.checked_sub(1).ok_or(io::ErrorKind::StorageFull)?;
        Ok(self)
    }

    fn change(&mut self, change: Change) {
        change.apply(&mut self.written);
        self.unsynced.push(change);
    }

    /// The file after a power cut that each unsynced sector survives with `chance`.
    fn after_power_cut(&self, chance: f64, random: &mut impl Rng) -> Vec<u8> {
        let mut file = self.synced.clone();
        for change in self.unsynced.iter().filter(|_| random.random_bool(chance)) {
            change.apply(&mut file);
        }
        file
    }
}

#[derive(Clone, Debug)]
struct Disk(Arc<Mutex<Medium>>);

impl Disk {
    fn holding(file: Vec<u8>, budget: usize) -> Self {
        let medium = Medium { written: file.clone(), synced: file, budget, ..Medium::default() };
        Self(Arc::new(medium.into()))
    }

    fn open(&self) -> Result<DiskStore, DiskError> {
        DiskStore::named("fake".as_ref(), || Parts::recover(backend::writable(self.clone())?))
    }

    fn open_read_only(&self) -> Result<DiskStore, DiskError> {
        let open = || Parts::load(&backend::read_only(self.clone())?, Access::ReadOnly);
        DiskStore::named("fake".as_ref(), open)
    }
}

impl StorageBackend for Disk {
    fn len(&self) -> Outcome<u64> {
        Ok(lock(&self.0).written.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
        let (mut medium, range) = (lock(&self.0), offset as usize..offset as usize + out.len());
        medium.bytes_read += out.len();
        let bytes = medium.written.get(range).ok_or(io::Error::from(io::ErrorKind::UnexpectedEof));
        out.copy_from_slice(bytes?);
        Ok(())
    }

    fn set_len(&self, len: u64) -> Outcome<()> {
        lock(&self.0).spend()?.change(Change::Resize(len as usize));
        Ok(())
    }

    fn sync_data(&self) -> Outcome<()> {
        let mut medium = lock(&self.0);
        let Medium { unsynced, synced, failing_syncs, .. } = medium.spend()?;
        if *failing_syncs > 0 {
            // As on Linux: the data is given up, and the next sync knows nothing of it.
            *failing_syncs -= 1;
            unsynced.clear();
            return Err(io::Error::from(io::ErrorKind::StorageFull).into());
        }
        unsynced.drain(..).for_each(|change| change.apply(synced));
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Outcome<()> {
        let mut medium = lock(&self.0);
        medium.spend()?.bytes_written += data.len();
        for (at, sector) in (offset as usize..).step_by(SECTOR).zip(data.chunks(SECTOR)) {
            medium.change(Change::Write(at, sector.to_vec()));
        }
        Ok(())
    }

    fn try_lock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Outcome<bool> {
        Ok(true)
    }

    fn try_lock_shared_range(&self, _: Bound<u64>, _: Bound<u64>) -> Outcome<bool> {
        Ok(true)
    }

    fn lock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Outcome<()> {
        Ok(())
    }

    fn lock_shared_range(&self, _: Bound<u64>, _: Bound<u64>) -> Outcome<()> {
        Ok(())
    }

    fn unlock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Outcome<()> {
        Ok(())
    }

    fn query_lock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Outcome<bool> {
        Ok(false)
    }
}

fn empty_file() -> Vec<u8> {
    let disk = Disk::holding(Vec::new(), usize::MAX);
    drop(Parts::create(disk.clone()).unwrap());
    lock(&disk.0).synced.clone()
}

fn commit(store: &mut DiskStore, batch: &Model) -> Result<(), StateError> {
    let mut writer = store.writer(Space(0));
    batch.iter().try_for_each(|(key, value)| writer.put(key, value))?;
    writer.finish()?;
    store.commit()
}

fn scan(store: &DiskStore) -> Model {
    let (mut reader, mut found) = (store.reader(Space(0)).unwrap(), Model::new());
    reader.seek(&[]).unwrap();
    while let Some((key, value)) = reader.entry() {
        found.insert(key.to_vec(), value.to_vec());
        reader.advance().unwrap();
    }
    found
}

fn assert_disk_full(error: StateError) {
    let StateError::Storage(error) = error else { panic!("{error:?}") };
    let Some(DiskError::Io { error, .. }) = error.downcast_ref() else { panic!("{error:?}") };
    assert_eq!(error.kind(), io::ErrorKind::StorageFull);
}

#[test]
fn a_failure_at_any_step_leaves_a_whole_commit() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    // The fourth commit merges the first three.
    let batches = [0..9, 5..14, 10..19, 0..1].map(|keys| {
        let entry = |key| (vec![key], (0..8000).map(|_| random.random()).collect());
        keys.map(entry).collect::<Model>()
    });
    let state_after = |count| batches.iter().take(count).flat_map(Model::clone).collect::<Model>();
    let empty = empty_file();

    for budget in 0.. {
        let (disk, mut done) = (Disk::holding(empty.clone(), budget), 0);
        let outcome = disk.open().map_err(StateError::from).and_then(|mut store| {
            for batch in &batches {
                if let Err(error) = commit(&mut store, batch) {
                    assert_disk_full(commit(&mut store, batch).unwrap_err());
                    return Err(error);
                }
                done += 1;
            }
            Ok(())
        });
        outcome.unwrap_or_else(assert_disk_full);

        // If every sector survives, the process was killed or merely ran out of space.
        let medium = lock(&disk.0);
        for chance in [0.0, 0.5, 1.0] {
            let after = Disk::holding(medium.after_power_cut(chance, &mut random), usize::MAX);
            let allowed = [state_after(done), state_after(done + 1)];
            let seen = scan(&after.open_read_only().unwrap());
            let mut store = after.open().unwrap();
            let mut found = scan(&store);
            assert!(allowed.contains(&found) && seen == found, "step {budget}");

            let more = Model::from([(vec![99], vec![1])]);
            commit(&mut store, &more).unwrap();
            found.extend(more);
            assert!(scan(&store) == found, "step {budget}");
        }
        if medium.budget > 0 {
            assert_eq!(done, batches.len());
            break;
        }
    }
}

/// Entries of 8,000 bytes that do not compress.
fn noise(entries: u16) -> Model {
    let mut value = vec![0; 8000];
    let mut random = Xoshiro256PlusPlus::seed_from_u64(2);
    Model::from_iter((0..entries).map(|key| {
        random.fill_bytes(&mut value);
        (key.to_be_bytes().to_vec(), value.clone())
    }))
}

#[test]
fn a_read_after_a_failed_write_names_the_full_disk() {
    let disk = Disk::holding(empty_file(), usize::MAX);
    let mut store = disk.open().unwrap();
    commit(&mut store, &noise(700)).unwrap();
    lock(&disk.0).budget = 0;
    assert_disk_full(commit(&mut store, &noise(1)).unwrap_err());
    // The cache cannot hold them all.
    let seek = |key: u16| store.reader(Space(0))?.seek(&key.to_be_bytes());
    assert_disk_full((0..700).step_by(7).try_for_each(seek).unwrap_err());
}

#[test]
fn a_sync_that_fails_in_the_background_fails_the_commit() {
    let disk = Disk::holding(empty_file(), usize::MAX);
    let mut store = disk.open().unwrap();
    let mut writer = store.writer(Space(0));
    lock(&disk.0).failing_syncs = 1;
    let staged = noise(1400).iter().try_for_each(|(key, value)| writer.put(key, value));
    let finished = staged.and(writer.finish());
    assert!(lock(&disk.0).bytes_written > 8 << 20, "enough to start a sync");
    assert_disk_full(finished.and_then(|()| store.commit()).unwrap_err());
    drop(store);
    let after_power_cut = Disk::holding(lock(&disk.0).synced.clone(), usize::MAX);
    assert!(scan(&after_power_cut.open().unwrap()).is_empty());
}

#[test]
fn commits_write_only_their_changes_and_the_cache_stays_small() {
    let disk = Disk::holding(empty_file(), usize::MAX);
    let mut store = disk.open().unwrap();
    let mut bytes_written_by = |batch: &Model| {
        lock(&disk.0).bytes_written = 0;
        commit(&mut store, batch).unwrap();
        lock(&disk.0).bytes_written
    };
    let all = noise(1000);
    assert!(bytes_written_by(&all) < 11_000_000, "8 MB in padded pages, each written once");
    let scattered = Model::from_iter(all.clone().into_iter().step_by(50));
    assert!(bytes_written_by(&scattered) < 400_000, "20 of the entries");
    let zeros = Model::from_iter((0..250).map(|key| (vec![9, key], vec![0; 8000])));
    assert!(bytes_written_by(&zeros) < 200_000, "2 MB that compress");

    scan(&store);
    lock(&disk.0).bytes_read = 0;
    scan(&store);
    assert!(lock(&disk.0).bytes_read > 8_000_000 - (4 << 20));
}

#[test]
fn the_records_are_those_of_format_1() {
    let disk = Disk::holding(empty_file(), usize::MAX);
    let mut store = disk.open().unwrap();
    let mut writer = store.writer(Space(7));
    writer.put(b"a", b"xy").and_then(|()| writer.delete(b"b")).unwrap();
    writer.finish().and_then(|()| store.commit()).unwrap();
    drop(store);

    let sum = |bytes: &[u8]| twox_hash::XxHash3_64::oneshot(bytes).to_le_bytes();
    let data = b"\x01b\x00\x08\x01\x03axy\x01\x00b".to_vec();
    let index = [&[1][..], &sum(&data), b"\x01b"].concat();
    let body = [&b"SZNSTATE\x01\0\0\0\x03\x07\x02"[..], &sum(&index), &[12, 1, 1]].concat();
    let manifest = [&body[..], &sum(&body)].concat();

    let transaction = backend::read_only(disk).unwrap().begin_read().unwrap();
    let pages = transaction.open_table(PAGES).unwrap();
    let page = |id: u64| pages.get(id).unwrap().unwrap().value().to_vec();
    assert_eq!([0, 1, 2].map(page), [sum(&manifest).to_vec(), data, index]);
    assert_eq!(
        transaction.open_table(MANIFEST).unwrap().get(()).unwrap().unwrap().value(),
        manifest
    );
}

#[test]
fn a_commit_of_nothing_touches_nothing() {
    let disk = Disk::holding(empty_file(), usize::MAX);
    let mut store = disk.open().unwrap();
    let before = lock(&disk.0).budget;
    commit(&mut store, &Model::new()).unwrap();
    assert_eq!(lock(&disk.0).budget, before);
}

#[test]
fn pages_of_unfinished_writers_are_removed() {
    let disk = Disk::holding(empty_file(), usize::MAX);
    let mut store = disk.open().unwrap();
    let mut unfinished = store.writer(Space(0));
    (0..5).for_each(|n| unfinished.put(&[n; 70_000], b"").unwrap());
    drop(unfinished);
    commit(&mut store, &Model::from([(vec![1], vec![1])])).unwrap();
    drop(store);

    let transaction = backend::read_only(disk).unwrap().begin_read().unwrap();
    // The seal, one data page and its index.
    assert_eq!(transaction.open_table(PAGES).unwrap().len().unwrap(), 3);
}

fn with_manifest(record: &[u8]) -> Disk {
    let disk = Disk::holding(empty_file(), usize::MAX);
    let transaction = backend::writable(disk.clone()).unwrap().begin_write().unwrap();
    transaction.open_table(MANIFEST).unwrap().insert((), record).unwrap();
    transaction.commit().unwrap();
    disk
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let body = b"SZNSTATE\x02\0\0\0 whatever comes next";
    let disk = with_manifest(&[&body[..], &checksum(body).to_le_bytes()].concat());
    for opened in [disk.open(), disk.open_read_only()] {
        assert_eq!(
            opened.unwrap_err().to_string(),
            "the state in \"fake\" is from a newer release (format 2, and this one reads format \
             1); upgrade to use it"
        );
    }
}

#[test]
fn an_intact_manifest_of_another_commit_is_damage() {
    let other = Manifest { next_page_id: 7, ..Manifest::empty() };
    assert!(matches!(with_manifest(&other.encode()).open(), Err(DiskError::Damaged { .. })));
}
