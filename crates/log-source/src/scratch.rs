//! One nameless file for the bytes that a read must have at hand more than once: the members of
//! archives, and small objects.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use sessionize_core::parallel::lock;

use crate::source::Blob;
use crate::stream::Stream;

pub(crate) struct Scratch {
    dir: PathBuf,
    /// It is created when it is first needed.
    file: Mutex<Option<Arc<File>>>,
}

/// Some bytes of a [`Scratch`].
#[derive(Clone)]
pub(crate) struct Kept {
    file: Arc<File>,
    range: Range<u64>,
}

impl Scratch {
    pub(crate) fn new(dir: &Path) -> Arc<Self> {
        Arc::new(Self { dir: dir.to_owned(), file: Mutex::default() })
    }

    /// Keeps what `write` writes. Other threads wait meanwhile.
    pub(crate) fn keep(&self, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<Kept> {
        let mut slot = lock(&self.file);
        let file = match &*slot {
            Some(file) => file,
            None => slot.insert(Arc::new(tempfile::tempfile_in(&self.dir)?)),
        };
        let start = (&**file).stream_position()?;
        write(file)?;
        Ok(Kept { file: Arc::clone(file), range: start..(&**file).stream_position()? })
    }
}

impl Kept {
    pub(crate) fn len(&self) -> u64 {
        self.range.end - self.range.start
    }
}

impl Read for Kept {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.len().min(buffer.len() as u64) as usize;
        let read = self.file.read_at(&mut buffer[..wanted], self.range.start)?;
        self.range.start += read as u64;
        Ok(read)
    }
}

impl Blob for Kept {
    fn open(&self) -> io::Result<Stream> {
        Ok(Box::new(self.clone()))
    }
}
