//! Reads pipes, and keeps their bytes for as long as they may be needed again.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use sessionize_core::parallel::lock;
use tempfile::SpooledTempFile;

const KEPT_IN_MEMORY: usize = 4 << 20;

/// A pipe that can be read from its start more than once, by keeping the bytes that have passed.
#[derive(Clone)]
pub(crate) struct Pipe(Arc<Mutex<Shared>>);

struct Shared {
    live: Box<dyn Read + Send>,
    kept: Option<SpooledTempFile>,
    kept_bytes: u64,
    /// Whether bytes have passed that were not kept.
    spent: bool,
}

impl Pipe {
    pub(crate) fn new(live: impl Read + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(Shared {
            live: Box::new(live),
            kept: None,
            kept_bytes: 0,
            spent: false,
        })))
    }

    /// Reads from the start. New bytes are kept for another replay if there is a `temp_dir`.
    pub(crate) fn replay(&self, temp_dir: Option<&Path>) -> io::Result<impl Read + Send + use<>> {
        let mut shared = lock(&self.0);
        if shared.spent {
            return Err(io::Error::other("a pipe cannot be read twice"));
        }
        if let Some(dir) = temp_dir {
            shared.kept.get_or_insert_with(|| SpooledTempFile::new_in(KEPT_IN_MEMORY, dir));
        }
        Ok(Replay { pipe: self.clone(), offset: 0, keep: temp_dir.is_some() })
    }
}

struct Replay {
    pipe: Pipe,
    offset: u64,
    keep: bool,
}

impl Read for Replay {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let shared = &mut *lock(&self.pipe.0);
        let read = match &mut shared.kept {
            Some(kept) if self.offset < shared.kept_bytes => {
                kept.seek(SeekFrom::Start(self.offset))?;
                kept.read(buffer)?
            }
            Some(kept) if self.keep => {
                let read = shared.live.read(buffer)?;
                kept.seek(SeekFrom::End(0))?;
                kept.write_all(&buffer[..read])?;
                shared.kept_bytes += read as u64;
                read
            }
            _ => {
                shared.spent = true;
                shared.live.read(buffer)?
            }
        };
        self.offset += read as u64;
        Ok(read)
    }
}

/// How often a silent pipe's reader looks whether it should stop.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long the rest of a line may take to arrive once the reader is told to stop.
const LAST_LINE_WAIT: Duration = Duration::from_secs(1);

/// Reads a pipe in a way that can be stopped, at a line end if possible.
pub(crate) struct PipeReader {
    file: File,
    /// The path of a named pipe, which outlives its writers.
    name: Option<PathBuf>,
    closing: Arc<AtomicBool>,
    closed_at: Option<Instant>,
    is_mid_line: bool,
    /// Whether the bytes are lines as they stand.
    pub is_text: bool,
}

fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)
}

impl PipeReader {
    pub(crate) fn open(path: &Path, closing: Arc<AtomicBool>) -> io::Result<Self> {
        let is_stdin = path == Path::new("-");
        let file = match is_stdin {
            true => io::stdin().as_fd().try_clone_to_owned()?.into(),
            false => open_without_waiting(path)?,
        };
        let is_inherited =
            ["-", "/dev/stdin", "/dev/fd", "/proc"].iter().any(|at| path.starts_with(at));
        let is_named = !is_inherited && file.metadata()?.file_type().is_fifo();
        let (name, is_text) = (is_named.then(|| path.to_owned()), false);
        Ok(Self { file, name, closing, closed_at: None, is_mid_line: false, is_text })
    }

    /// Reads once, or returns `None` if the pipe is silent for [`POLL_INTERVAL`].
    fn read_soon(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        use io::ErrorKind::{Interrupted, WouldBlock};
        let timeout = Timespec { tv_sec: 0, tv_nsec: POLL_INTERVAL.subsec_nanos().into() };
        let read = match poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&timeout)) {
            Ok(0) => return Ok(None),
            Ok(_) => self.file.read(buffer),
            Err(error) => Err(error.into()),
        };
        match read {
            Err(error) if matches!(error.kind(), Interrupted | WouldBlock) => Ok(None),
            read => read.map(Some),
        }
    }

    /// A server may delete its named pipe and make another when it restarts.
    fn reopen_if_replaced(&mut self) {
        let (Some(name), Ok(held)) = (&self.name, self.file.metadata()) else { return };
        if fs::metadata(name).is_ok_and(|now| now.file_type().is_fifo() && now.ino() != held.ino())
            && let Ok(file) = open_without_waiting(name)
        {
            self.file = file;
        }
    }
}

impl Read for PipeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() {
            let is_mid_line = self.is_mid_line && self.is_text;
            // Once closing, it takes what is waiting, and then single bytes up to a line end.
            let most = match self.closed_at {
                Some(at) if !is_mid_line || at.elapsed() > LAST_LINE_WAIT => break,
                Some(_) => 1,
                None => buffer.len(),
            };
            if self.closing.load(Ordering::Relaxed) {
                self.closed_at.get_or_insert_with(Instant::now);
            }
            match self.read_soon(&mut buffer[..most])? {
                Some(0) if self.name.is_none() => break,
                // The next writer starts a line of its own.
                Some(0) if is_mid_line => {
                    (buffer[0], self.is_mid_line) = (b'\n', false);
                    return Ok(1);
                }
                Some(0) => thread::sleep(POLL_INTERVAL),
                Some(read) => {
                    self.is_mid_line = buffer[read - 1] != b'\n';
                    return Ok(read);
                }
                None => {}
            }
            self.reopen_if_replaced();
        }
        Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pipe_is_replayed_until_bytes_pass_that_are_not_kept() {
        let temp_dir = tempfile::tempdir().unwrap();
        let pipe = Pipe::new(&b"one two"[..]);
        let start = pipe.replay(Some(temp_dir.path())).unwrap().take(3);
        assert_eq!(io::read_to_string(start).unwrap(), "one");
        assert_eq!(io::read_to_string(pipe.replay(None).unwrap()).unwrap(), "one two");
        assert!(pipe.replay(None).is_err());
    }
}
