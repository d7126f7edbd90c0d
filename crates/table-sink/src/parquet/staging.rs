//! The staging directory: a table's next version, its publication, and what that leaves behind.

use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::ParquetSink;
use super::manifest::{MANIFEST, Manifest, Part, Properties, is_part_path, part_name};
use crate::access::{give_owner, inherit_access};
use crate::error::{IoContext, Result, SinkError};
use crate::threads::{Claim, lock};
use crate::{Snapshot, Table, disk};

/// A directory under `staging` that no table needs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leftover {
    /// The directory. Its files may be hard links to live parts: remove them, never edit them.
    pub path: PathBuf,
    /// The name of the table whose files these are.
    pub table: String,
    /// How it came to be left.
    pub kind: LeftoverKind,
    /// When it was superseded or begun, to the second.
    pub since: SystemTime,
}

/// Why a [`Leftover`] is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LeftoverKind {
    /// An earlier version of a table, which a reader may still be listing.
    Superseded,
    /// The files of a load that a crash ended.
    Unfinished,
}

impl LeftoverKind {
    fn prefix(self) -> &'static str {
        match self {
            Self::Superseded => "superseded",
            Self::Unfinished => "unfinished",
        }
    }

    pub(super) fn new_path(self, sink: &ParquetSink, table: &Table) -> PathBuf {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        sink.staging.join(format!("{}-{now}-{:016x}-{}", self.prefix(), random(), table.name()))
    }
}

pub(super) fn leftovers(sink: &ParquetSink) -> Result<Vec<Leftover>> {
    let recognise = |path: PathBuf| {
        let mut words = path.file_name()?.to_str()?.splitn(4, '-');
        let (prefix, seconds) = (words.next()?, words.next()?.parse().ok()?);
        let table = words.nth(1)?.to_owned();
        let kinds = [LeftoverKind::Superseded, LeftoverKind::Unfinished];
        let kind = kinds.into_iter().find(|kind| kind.prefix() == prefix)?;
        let since = UNIX_EPOCH.checked_add(Duration::from_secs(seconds))?;
        let _unused = sink.in_use.claim(&path)?;
        path.exists().then_some(Leftover { path, table, kind, since })
    };
    let mut leftovers: Vec<_> =
        disk::list(&sink.staging)?.into_iter().filter_map(recognise).collect();
    leftovers.sort_by_key(|leftover| leftover.since);
    Ok(leftovers)
}

/// Where a table waits between two renames. It is no leftover: it may be the only copy.
pub(super) fn aside(sink: &ParquetSink, table_name: &str) -> PathBuf {
    sink.staging.join(format!("aside-{table_name}"))
}

/// Ends a swap by two renames: the old version is superseded, or put back if no new one came.
pub(super) fn recover(sink: &ParquetSink, table: &Table) -> Result<()> {
    let (aside, live) = (aside(sink, table.name()), sink.dir_of(table));
    if !aside.try_exists().or_cannot("read", &aside)? {
        return Ok(());
    }
    if live.try_exists().or_cannot("read", &live)? {
        disk::sync_dir(&sink.root)?;
        rename(&aside, &LeftoverKind::Superseded.new_path(sink, table))
    } else {
        rename(&aside, &live)?;
        disk::sync_dir(&sink.root)
    }
}

pub(super) fn remove(sink: &ParquetSink, table: &Table) -> Result<()> {
    recover(sink, table)?;
    let live = sink.dir_of(table);
    if live.join(MANIFEST).exists() {
        disk::create_inner_dir(&sink.staging)?;
        rename(&live, &LeftoverKind::Superseded.new_path(sink, table))?;
        disk::sync_dir(&sink.root)?;
    }
    Ok(())
}

/// Makes a hard link. If the file system has none, copies the file and returns the unsynced copy.
pub(super) fn link_or_copy(old: &Path, new: &Path) -> Result<Option<File>> {
    if fs::hard_link(old, new).is_ok() {
        return Ok(None);
    }
    let mut copy = File::create_new(new).or_cannot("create", new)?;
    let mut original = File::open(old).or_cannot("open", old)?;
    io::copy(&mut original, &mut copy).or_cannot("write", new)?;
    Ok(Some(copy))
}

/// Creates the directory for a version of the table at `live`. A new table is closed to other users.
pub(super) fn create_version_dir(dir: &Path, live: &Path) -> Result<()> {
    let create = || {
        DirBuilder::new().mode(0o700).create(dir)?;
        inherit_access(&File::open(dir)?, live)
    };
    create().or_cannot("create", dir)
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).or_cannot("move", from)
}

fn random() -> u64 {
    RandomState::new().hash_one((SystemTime::now(), std::process::id()))
}

/// Encoding waits for the disk once this many files are being synced, and as many are waiting.
const MAX_UNSYNCED_FILES: usize = 12;

/// Syncs files in groups, so that small ones wait for the disk together.
fn sync_all(queue: &Receiver<(PathBuf, File)>) -> Result<()> {
    while let Ok(first) = queue.recv() {
        let group =
            Vec::from_iter([first].into_iter().chain(queue.try_iter()).take(MAX_UNSYNCED_FILES));
        // This starts to write a file. Pages that are being written stay in the cache.
        #[cfg(target_os = "linux")]
        for (_, file) in &group[1..] {
            let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
        }
        group.iter().try_for_each(|(path, file)| file.sync_data().or_cannot("sync", path))?;
    }
    Ok(())
}

/// A table's next version while it is written. Dropped unpublished, it removes itself, which
/// gives a full disk its space back.
pub(super) struct Draft {
    sink: ParquetSink,
    table: Table,
    snapshot: Snapshot,
    properties: Properties,
    dir: PathBuf,
    /// The mode of its files.
    permissions: Permissions,
    nonce: u64,
    parts_named: AtomicUsize,
    syncer: Option<Syncer>,
    /// Whether its directory holds the old version by now, or is for someone else to remove.
    must_stay: bool,
    _claim: Option<Claim>,
}

/// A thread that syncs files, so that the encoding threads do not wait for the disk.
struct Syncer {
    files: SyncSender<(PathBuf, File)>,
    thread: JoinHandle<Result<()>>,
}

impl Draft {
    pub(super) fn begin(
        sink: &ParquetSink,
        table: &Table,
        snapshot: Snapshot,
        properties: Properties,
    ) -> Result<Self> {
        let dir = LeftoverKind::Unfinished.new_path(sink, table);
        Self::begin_at(dir, sink, table, snapshot, properties)
    }

    pub(super) fn begin_at(
        dir: PathBuf,
        sink: &ParquetSink,
        table: &Table,
        snapshot: Snapshot,
        properties: Properties,
    ) -> Result<Self> {
        disk::create_dir(&sink.root)?;
        dir.parent().map_or(Ok(()), disk::create_inner_dir)?;
        let (files, queue) = sync_channel::<(PathBuf, File)>(MAX_UNSYNCED_FILES);
        let sync = move || sync_all(&queue);
        let thread = thread::Builder::new().spawn(sync).or_cannot("start a thread for", &dir)?;
        let _claim = sink.in_use.claim(&dir);
        let live = sink.dir_of(table);
        // The directory alone keeps others out, so that one chmod opens a table whatever the umask.
        let old_part = disk::list(&live)?.into_iter().find(|path| is_part_path(path));
        let old_part = old_part.and_then(|path| fs::metadata(path).ok());
        let permissions = old_part.map_or(Permissions::from_mode(0o644), |old| old.permissions());
        create_version_dir(&dir, &live)?;
        Ok(Self {
            sink: sink.clone(),
            table: table.clone(),
            snapshot,
            properties,
            dir,
            permissions,
            nonce: random(),
            parts_named: AtomicUsize::new(0),
            syncer: Some(Syncer { files, thread }),
            must_stay: false,
            _claim,
        })
    }

    pub(super) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(super) fn table(&self) -> &Table {
        &self.table
    }

    /// Keeps the directory as it is.
    pub(super) fn leave(mut self) {
        self.must_stay = true;
    }

    pub(super) fn properties(&self) -> &Properties {
        &self.properties
    }

    pub(super) fn next_part_name(&self) -> String {
        part_name(self.snapshot, self.nonce, self.parts_named.fetch_add(1, Ordering::Relaxed))
    }

    /// Gives a new file the owner of the table, and the mode of its parts.
    pub(super) fn adopt(&self, file: &File) -> io::Result<()> {
        let _ = file.set_permissions(self.permissions.clone());
        give_owner(file, &fs::metadata(&self.dir)?)
    }

    pub(super) fn sync_later(&self, path: PathBuf, file: File) {
        if let Some(syncer) = &self.syncer {
            // This fails only after a sync has, which `seal` reports.
            let _ = syncer.files.send((path, file));
        }
    }

    /// Carries an unchanged part over, by a hard link where the file system has them.
    pub(super) fn keep(&self, from: &Path, part: &Part) -> Result<()> {
        let (old, new) = (from.join(&part.name), self.dir.join(&part.name));
        if let Some(copy) = link_or_copy(&old, &new)? {
            self.adopt(&copy).or_cannot("create", &new)?;
            self.sync_later(new, copy);
        }
        Ok(())
    }

    /// Writes the manifest, and waits until the contents of every file are durable.
    pub(super) fn seal(&mut self, parts: Vec<Part>) -> Result<()> {
        let path = self.dir.join(MANIFEST);
        let manifest = Manifest::new(&self.table, self.snapshot, parts, self.properties.clone());
        let file = disk::write_record(&path, &path, &manifest)?;
        self.adopt(&file).or_cannot("create", &path)?;
        file.sync_data().or_cannot("sync", &path)?;
        let Some(Syncer { files, thread }) = self.syncer.take() else { return Ok(()) };
        drop(files);
        thread.join().map_err(|_| SinkError::destination_failed("the syncing thread panicked"))?
    }

    /// Publishes a version whose parts are all in the table's directory already.
    pub(super) fn publish_manifest(self) -> Result<()> {
        let live = self.sink.dir_of(&self.table);
        rename(&self.dir.join(MANIFEST), &live.join(MANIFEST))?;
        disk::sync_dir(&live)
    }

    /// Makes this the table's directory.
    pub(super) fn publish(self) -> Result<()> {
        self.publish_with(exchange)
    }

    fn publish_with(mut self, exchange: fn(&Path, &Path) -> io::Result<()>) -> Result<()> {
        let (sink, table, live) = (&self.sink, &self.table, self.sink.dir_of(&self.table));
        let swapping = lock(&sink.swapping);
        match disk::if_found(fs::metadata(&live)).or_cannot("read", &live)? {
            None => rename(&self.dir, &live)?,
            Some(_) => {
                // File systems refuse an exchange with various codes; a real fault recurs below.
                self.must_stay = exchange(&self.dir, &live).is_ok();
                if !self.must_stay {
                    rename(&live, &aside(sink, table.name()))?;
                    let renamed = rename(&self.dir, &live);
                    return renamed.and(recover(sink, table));
                }
            }
        }
        drop(swapping);
        disk::sync_dir(&sink.root)?;
        if self.must_stay {
            rename(&self.dir, &LeftoverKind::Superseded.new_path(sink, table))?;
        }
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.must_stay {
            // What cannot be removed is listed as a leftover.
            let _ = fs::remove_dir_all(&self.dir);
        }
    }
}

#[cfg(any(target_os = "linux", target_vendor = "apple"))]
fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?)
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_renames_stand_in_for_an_exchange() {
        let out = tempfile::tempdir().unwrap();
        let sink = ParquetSink::new(out.path(), &out.path().join(".staging"));
        let schema = arrow_array::record_batch!(("id", Int64, [1])).unwrap().schema();
        let table = Table::new("t", schema, &["id"]).unwrap();
        for version in ["old", "new"] {
            let draft = Draft::begin(&sink, &table, Snapshot::ORIGIN, Properties::new()).unwrap();
            fs::write(draft.dir().join("version"), version).unwrap();
            draft.publish_with(|_, _| Err(io::ErrorKind::Unsupported.into())).unwrap();
        }
        let version = |dir: &Path| fs::read_to_string(dir.join("version")).unwrap();
        assert_eq!(version(&sink.dir_of(&table)), "new");
        assert_eq!(version(&sink.leftovers().unwrap()[0].path), "old");
    }
}
