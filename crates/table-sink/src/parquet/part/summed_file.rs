//! A part's file while it is written: in large blocks, which are added to its checksum on the way.

use std::fs::File;
use std::hash::Hasher;
use std::io::{self, Write};

use twox_hash::XxHash3_64;

const BLOCK_BYTES: usize = 256 << 10;

pub(super) struct SummedFile {
    file: File,
    hasher: XxHash3_64,
    unwritten: Vec<u8>,
    is_in_footer: bool,
}

impl SummedFile {
    pub(super) fn new(file: File) -> Self {
        let unwritten = Vec::with_capacity(BLOCK_BYTES);
        Self { file, hasher: XxHash3_64::new(), unwritten, is_in_footer: false }
    }

    /// Holds back all that follows, for [`finish`](Self::finish).
    pub(super) fn start_footer(&mut self) {
        self.is_in_footer = true;
    }

    /// Lets `amend` change the file's end, writes that, and returns the file and its checksum.
    pub(super) fn finish(
        &mut self,
        amend: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<(File, u64)> {
        amend(&mut self.unwritten)?;
        self.write_block()?;
        Ok((self.file.try_clone()?, self.hasher.finish()))
    }

    fn write_block(&mut self) -> io::Result<()> {
        self.hasher.write(&self.unwritten);
        self.file.write_all(&self.unwritten).map(|()| self.unwritten.clear())
    }
}

impl Write for SummedFile {
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<usize> {
        if !self.is_in_footer {
            if self.unwritten.len() == BLOCK_BYTES {
                self.write_block()?;
            }
            bytes = &bytes[..bytes.len().min(BLOCK_BYTES - self.unwritten.len())];
        }
        self.unwritten.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    /// Nothing reads the file before it is finished.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
