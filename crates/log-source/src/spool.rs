//! Keeps the bytes of a live pipe in files, so that they outlast the process.
//!
//! Each pipe has a directory under `pipes`. In it, `name` holds the pipe's path, each segment is
//! named by the offset of its first byte, and `ended` says that the last line is whole. Nothing is
//! synced: the files outlast a kill, but a power cut may shorten them.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::UNIX_EPOCH;

const SPOOLS: &str = "pipes";
const NAME: &str = "name";
const ENDED: &str = "ended";
/// How much waits in memory while the disk takes nothing.
const MOST_UNWRITTEN_BYTES: usize = 4 << 20;
/// A segment goes on until it has this much, so that a slow pipe keeps few files open.
const LEAST_SEGMENT_BYTES: u64 = 1 << 20;

/// The bytes of a pipe that may be needed again. Offsets count from the pipe's first byte.
#[derive(Default)]
pub(crate) struct Spool {
    temp_dir: PathBuf,
    /// The name of its directory, which no other spool has had.
    pub id: String,
    /// The pipe's path.
    pub name: PathBuf,
    /// The directory, once it is made. Its lock tells other readers that the pipe is alive.
    held: Option<File>,
    /// Each file with the offset of its first byte. One ends where the next starts.
    segments: VecDeque<(u64, File)>,
    /// Whether the last segment takes more bytes. A segment is only ever freed whole.
    is_last_open: bool,
    written: u64,
    unwritten: Vec<u8>,
    /// Whether it was found with a gap, after which nothing is read.
    pub has_gap: bool,
}

/// The ids of the spools in `temp_dir`, oldest first.
pub(crate) fn list(temp_dir: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(temp_dir.join(SPOOLS)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?.collect::<io::Result<Vec<_>>>()?,
    };
    let dirs = entries.iter().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut ids = Vec::from_iter(dirs.filter_map(|entry| entry.file_name().into_string().ok()));
    ids.sort_unstable();
    Ok(ids)
}

/// Whether `temp_dir` holds bytes of a pipe, which the next read takes up unless that is alive.
pub fn has_spools(temp_dir: &Path) -> bool {
    list(temp_dir).is_ok_and(|ids| !ids.is_empty())
}

/// The directory of a spool, or with an empty `id` that of them all.
pub(crate) fn dir_of(temp_dir: &Path, id: &str) -> PathBuf {
    temp_dir.join(SPOOLS).join(id)
}

/// Deletes a spool's directory. What cannot be deleted is found to be counted by the next read.
pub(crate) fn remove(dir: &Path) {
    // The name goes first, so that half a spool never passes for a whole one.
    let _ = fs::remove_file(dir.join(NAME));
    let _ = fs::remove_dir_all(dir);
    let _ = dir.parent().map(fs::remove_dir);
}

impl Spool {
    /// An empty spool, which makes no file before its first byte.
    pub(crate) fn new(temp_dir: &Path, name: &Path) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let nanos = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let id = format!("{nanos}-{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        Self { temp_dir: temp_dir.into(), id, name: name.into(), ..Self::default() }
    }

    /// Opens a spool that a process has left, or returns `None` if its pipe is still alive.
    pub(crate) fn reopen(temp_dir: &Path, id: &str) -> io::Result<Option<Self>> {
        let mut spool = Self { temp_dir: temp_dir.into(), id: id.into(), ..Self::default() };
        let dir = spool.dir();
        if matches!(File::open(&dir)?.try_lock(), Err(TryLockError::WouldBlock)) {
            return Ok(None);
        }
        spool.name = match fs::read(dir.join(NAME)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Some(spool)),
            name => OsString::from_vec(name?).into(),
        };
        let mut starts = Vec::new();
        for entry in fs::read_dir(&dir)? {
            starts.extend(entry?.file_name().to_str().and_then(|name| name.parse::<u64>().ok()));
        }
        starts.sort_unstable();
        for start in starts {
            spool.has_gap = !spool.segments.is_empty() && start > spool.written;
            if spool.has_gap {
                break;
            }
            let file = File::open(dir.join(start.to_string()))?;
            spool.written = start.saturating_add(file.metadata()?.len());
            spool.segments.push_back((start, file));
        }
        Ok(Some(spool))
    }

    pub(crate) fn dir(&self) -> PathBuf {
        dir_of(&self.temp_dir, &self.id)
    }

    /// The first offset that can be read.
    pub(crate) fn start(&self) -> u64 {
        self.start_of(0)
    }

    pub(crate) fn end(&self) -> u64 {
        self.written + self.unwritten.len() as u64
    }

    /// Adds bytes. What the disk does not take stays in memory.
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.unwritten.extend_from_slice(bytes);
        let _ = self.write();
    }

    /// Whether it can take more, after another try at writing what is in memory.
    pub(crate) fn has_room(&mut self) -> bool {
        self.unwritten.len() < MOST_UNWRITTEN_BYTES || self.write().is_ok()
    }

    fn write(&mut self) -> io::Result<()> {
        if !self.is_last_open {
            self.make_dir()?;
            let segment = self.create(&self.written.to_string())?;
            self.segments.push_back((self.written, segment));
            self.is_last_open = true;
        }
        if let Some((start, file)) = self.segments.back() {
            file.write_all_at(&self.unwritten, self.written - start)?;
            self.written = self.end();
            self.unwritten.clear();
        }
        Ok(())
    }

    fn make_dir(&mut self) -> io::Result<()> {
        if self.held.is_some() && self.dir().is_dir() {
            return Ok(());
        }
        for dir in [dir_of(&self.temp_dir, ""), self.dir()] {
            match DirBuilder::new().mode(0o700).create(&dir) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => self.hand_over(&File::open(dir)?),
            }
        }
        let dir = File::open(self.dir())?;
        // Not every file system can lock a directory, and this process knows its pipes anyway.
        let _ = dir.try_lock();
        self.create(NAME)?.write_all(self.name.as_os_str().as_bytes())?;
        self.held = Some(dir);
        Ok(())
    }

    fn create(&self, name: &str) -> io::Result<File> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(true).mode(0o600);
        let nofollow = rustix::fs::OFlags::NOFOLLOW.bits() as i32;
        let file = options.custom_flags(nofollow).open(self.dir().join(name));
        file.inspect(|file| self.hand_over(file))
    }

    /// What root leaves must be readable by the directory's owner. Others may not give files away.
    fn hand_over(&self, file: &File) {
        if let Ok(owner) = fs::metadata(&self.temp_dir) {
            let _ = fchown(file, Some(owner.uid()), Some(owner.gid()));
        }
    }

    /// Notes that the last line is whole, though it may have no line end.
    pub(crate) fn mark_ended(&self) {
        if self.held.is_some() && self.unwritten.is_empty() {
            let _ = self.create(ENDED);
        }
    }

    /// Where the last whole line of a reopened spool ends.
    pub(crate) fn lines_end(&self) -> io::Result<u64> {
        if !self.has_gap && self.dir().join(ENDED).try_exists()? {
            return Ok(self.end());
        }
        let mut block = vec![0; 64 << 10];
        for (index, (start, file)) in self.segments.iter().enumerate().rev() {
            let mut end = self.start_of(index + 1) - start;
            while end > 0 {
                let from = end.saturating_sub(block.len() as u64);
                let block = &mut block[..(end - from) as usize];
                file.read_exact_at(block, from)?;
                if let Some(at) = memchr::memrchr(b'\n', block) {
                    return Ok(start + from + at as u64 + 1);
                }
                end = from;
            }
        }
        Ok(self.start())
    }

    /// Fills the start of `buffer`, and returns how much.
    pub(crate) fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if let Some(skipped) = offset.checked_sub(self.written) {
            return io::Read::read(&mut &self.unwritten[skipped as usize..], buffer);
        }
        let next = self.segments.partition_point(|(start, _)| *start <= offset);
        let (start, file) = &self.segments[next - 1];
        let length = buffer.len().min((self.start_of(next) - offset) as usize);
        file.read_exact_at(&mut buffer[..length], offset - start).map(|()| length)
    }

    /// Frees the bytes before `offset`, which will not be read again.
    pub(crate) fn free_before(&mut self, offset: u64) {
        while self.start_of(1) <= offset
            && let Some((start, _)) = self.segments.pop_front()
        {
            let _ = fs::remove_file(self.dir().join(start.to_string()));
        }
        let last = self.segments.back();
        self.is_last_open &= last.is_some_and(|it| self.written - it.0 < LEAST_SEGMENT_BYTES);
        if offset > self.written {
            self.unwritten.drain(..(offset - self.written) as usize);
            self.written = offset;
        }
    }

    /// Takes the files' names away, once all is counted. This process can still read them.
    pub(crate) fn unlink(&mut self) {
        if self.held.take().is_some() {
            remove(&self.dir());
        }
    }

    fn start_of(&self, segment: usize) -> u64 {
        self.segments.get(segment).map_or(self.written, |(start, _)| *start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spool_frees_whole_segments_and_is_reopened_once_its_pipe_is_gone() {
        let temp_dir = tempfile::tempdir().unwrap();
        let mut spool = Spool::new(temp_dir.path(), Path::new("-"));
        let (id, edge, mut bytes) = (spool.id.clone(), LEAST_SEGMENT_BYTES, [0; 4]);
        spool.push(&vec![1; edge as usize]);
        spool.free_before(edge - 1);
        spool.push(b"a\nb");
        assert_eq!((spool.read_at(&mut bytes, edge - 1).unwrap(), bytes[0]), (1, 1));
        spool.free_before(edge + 1);
        assert!(Spool::reopen(temp_dir.path(), &id).unwrap().is_none());
        drop(spool);
        let left = Spool::reopen(temp_dir.path(), &id).unwrap().unwrap();
        assert_eq!((left.start(), left.lines_end().unwrap()), (edge, edge + 2));
    }

    #[test]
    fn bytes_wait_in_memory_until_the_disk_takes_them() {
        let parent = tempfile::tempdir().unwrap();
        let temp_dir = parent.path().join("later");
        let mut spool = Spool::new(&temp_dir, Path::new("-"));
        spool.push(&vec![7; MOST_UNWRITTEN_BYTES]);
        assert!(!spool.has_room());
        assert_eq!(spool.read_at(&mut [0; 4], 9).unwrap(), 4);
        fs::create_dir(temp_dir).unwrap();
        assert!(spool.has_room());
        assert_eq!(fs::read(spool.dir().join("0")).unwrap().len(), MOST_UNWRITTEN_BYTES);
    }
}
