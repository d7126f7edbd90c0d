//! The kinds of source, and how each is opened as text, whatever it is packed in.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::fingerprint::hash;
use crate::live_pipe::Batch;
use crate::options::Progress;
use crate::pipe::Pipe;
use crate::stream::{self, Stream, moved};

/// Something to read lines from.
#[derive(Clone)]
pub(crate) struct Source {
    pub path: PathBuf,
    pub kind: Kind,
    pub origin: Origin,
}

#[derive(Clone)]
pub(crate) enum Kind {
    File(FileStat),
    /// Its stat stands for its version; see [`FileStat::of_blob`].
    Blob(FileStat, Arc<dyn Blob>),
    Pipe(Pipe),
    LivePipe(Batch),
}

/// Bytes that never change and can be read from their start again: an archive's member, or an object.
pub(crate) trait Blob: Send + Sync {
    fn open(&self) -> io::Result<Stream>;

    /// Whether opening it mostly waits, so that many should be opened at once.
    fn is_remote(&self) -> bool {
        false
    }
}

/// How a source came to be looked at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The user gave this very path. Only then may text be shown of what is no log.
    Named,
    /// It is a link in a directory that was named.
    Link,
    /// It is anything else in a directory or a bucket.
    Found,
    /// It is in an archive.
    Member,
    /// It has a name like a rotated copy of this named file or link.
    Sibling(PathBuf),
    /// It only lies near this named file or link, which was replaced.
    Near(PathBuf),
}

impl Source {
    pub(crate) fn named(path: &Path, kind: Kind) -> Self {
        Self { path: path.to_owned(), kind, origin: Origin::Named }
    }

    pub(crate) fn stat(&self) -> Option<&FileStat> {
        match &self.kind {
            Kind::File(stat) | Kind::Blob(stat, _) => Some(stat),
            Kind::Pipe(_) | Kind::LivePipe(_) => None,
        }
    }

    /// For a file that was not given: the one whose rotation it may be.
    pub(crate) fn sibling_of(&self) -> Option<&Path> {
        match &self.origin {
            Origin::Sibling(path) | Origin::Near(path) => Some(path),
            _ => None,
        }
    }

    /// Whether it is a file whose rotation is followed.
    pub(crate) fn is_anchor(&self) -> bool {
        matches!((&self.kind, &self.origin), (Kind::File(_), Origin::Named | Origin::Link))
    }

    /// Whether it is a file that something may still be writing to.
    pub(crate) fn is_recent(&self) -> bool {
        matches!(&self.kind, Kind::File(stat) if stat.age() < QUIET_TIME)
    }

    pub(crate) fn size(&self) -> u64 {
        self.stat().map_or(0, |stat| stat.size)
    }
}

/// Whether a source's name is that of a bucket or an object.
pub(crate) fn is_url(path: &Path) -> bool {
    ["s3://", "gs://", "az://"]
        .iter()
        .any(|scheme| path.as_os_str().as_bytes().starts_with(scheme.as_bytes()))
}

/// A file that has not changed for this long is taken to be finished.
const QUIET_TIME: Duration = Duration::from_secs(60);
pub(crate) const DAY: Duration = Duration::from_hours(24);

/// What the file system says of a file. Times are nanoseconds since the epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct FileStat {
    pub device: u64,
    pub inode: u64,
    /// Tells a new file from a deleted one whose inode it got; 0 where the system does not say.
    pub born: i64,
    pub size: u64,
    pub modified: i64,
}

fn nanos(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

impl FileStat {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            born: metadata.created().map_or(0, nanos),
            size: metadata.len(),
            modified: metadata.modified().map_or(0, nanos),
        }
    }

    /// The stat of a [`Blob`] of `size` bytes at `path`. `version` changes whenever its bytes do.
    pub(crate) fn of_blob(path: &Path, version: &[u8], size: u64) -> Self {
        let (inode, born) = (hash(path.as_os_str().as_bytes()), hash(version).cast_signed());
        Self { device: u64::MAX, inode, born, size, modified: 0 }
    }

    /// Devices are not compared, as their numbers may change when the machine restarts.
    pub(crate) fn is_same_file(&self, other: &Self) -> bool {
        (self.inode, self.born) == (other.inode, other.born)
    }

    pub(crate) fn is_unchanged(&self, other: &Self) -> bool {
        self.is_same_file(other) && (self.size, self.modified) == (other.size, other.modified)
    }

    pub(crate) fn age(&self) -> Duration {
        Duration::from_nanos(nanos(SystemTime::now()).abs_diff(self.modified))
    }
}

/// An open source.
pub(crate) enum Content {
    /// Text as it stands in the file, so that threads can read different parts at once.
    Plain(File),
    /// A file in UTF-16, with old line ends or with a JSON array, which is converted as it is read, and may still grow.
    Converted(Stream),
    /// A compressed file, or a pipe that is read to its end.
    Stream(Stream),
    /// Text from a live pipe, of which the start may be gone.
    LivePipe(Batch),
}

impl Content {
    /// Opens `source`. A pipe can be opened again later only if there is a `temp_dir` to keep it in.
    pub(crate) fn open(
        source: &Source,
        temp_dir: Option<&Path>,
        progress: Option<&Arc<dyn Progress>>,
    ) -> io::Result<Self> {
        let counted = |packed: Stream| match progress {
            Some(progress) => Box::new(Counted { stream: packed, progress: Arc::clone(progress) }),
            None => packed,
        };
        match &source.kind {
            Kind::File(stat) => {
                let is_gone = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
                let mut file =
                    File::open(&source.path).map_err(|e| if is_gone(&e) { moved() } else { e })?;
                if !FileStat::of(&file.metadata()?).is_same_file(stat) {
                    return Err(moved());
                }
                let (packing, _) = stream::sniff(&mut file)?;
                file.rewind()?;
                match packing {
                    None => Ok(Self::Plain(file)),
                    Some(packing) if packing.can_grow() => {
                        stream::unpack(counted(Box::new(file.take(stat.size)))).map(Self::Converted)
                    }
                    Some(_) => stream::unpack(counted(Box::new(file))).map(Self::Stream),
                }
            }
            Kind::Blob(_, blob) => stream::unpack(counted(blob.open()?)).map(Self::Stream),
            Kind::LivePipe(batch) => Ok(Self::LivePipe(batch.clone())),
            Kind::Pipe(pipe) => {
                stream::unpack(counted(Box::new(pipe.replay(temp_dir)?))).map(Self::Stream)
            }
        }
    }

    pub(crate) fn into_stream(self) -> Stream {
        match self {
            Self::Plain(file) => Box::new(file),
            Self::Converted(stream) | Self::Stream(stream) => stream,
            Self::LivePipe(batch) => {
                batch.read_from(batch.checkpoint().map_or(0, |(_, start)| start))
            }
        }
    }

    /// The file of a source that was plain a moment ago.
    pub(crate) fn into_plain(self) -> io::Result<File> {
        match self {
            Self::Plain(file) => Ok(file),
            _ => Err(moved()),
        }
    }
}

/// Reports the stored bytes that are read as progress.
struct Counted {
    stream: Stream,
    progress: Arc<dyn Progress>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer).inspect(|read| self.progress.advance(*read as u64))
    }
}
