//! Reads a partition in order, by merging its records in memory with its spilled runs.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::segments::{self, FRAME, Sorted};
use crate::error::{Error, Result};

const ALL_BUFFERS: usize = 2 << 20;

fn unreadable(cause: io::Error) -> Error {
    let action = "read back a spill file".into();
    Error::Io { action, cause, next_step: "check the disk and run again" }
}

pub(crate) struct Cursor<'a> {
    held: Sorted<'a>,
    /// Boxed, as the heap moves them about.
    runs: BinaryHeap<Box<RunReader>>,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(held: Sorted<'a>, spilled: &[SpilledRun]) -> Result<Self> {
        let mut runs = BinaryHeap::new();
        for run in spilled {
            let mut reader =
                RunReader::new(run, (ALL_BUFFERS / spilled.len()).clamp(1 << 10, 64 << 10));
            if reader.read_key().map_err(unreadable)? {
                runs.push(Box::new(reader));
            }
        }
        Ok(Self { held, runs, key: Vec::new(), value: Vec::new() })
    }

    /// The next key and value.
    #[inline]
    pub(crate) fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        let held = self.held.peek().map(|record| record.key_and_value());
        match self.runs.peek_mut() {
            Some(mut run) if held.is_none_or(|(key, _)| &run.key[..] < key) => {
                std::mem::swap(&mut self.key, &mut run.key);
                run.read_value(&mut self.value).map_err(unreadable)?;
                if !run.read_key().map_err(unreadable)? {
                    PeekMut::pop(run);
                }
                Ok(Some((&self.key, &self.value)))
            }
            _ => {
                self.held.advance();
                Ok(held)
            }
        }
    }
}

/// Sorted records in a spill file.
#[derive(Clone)]
pub(super) struct SpilledRun {
    pub file: Arc<File>,
    pub range: Range<u64>,
}

impl Read for SpilledRun {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.range.end - self.range.start).min(buffer.len() as u64) as usize;
        let read = self.file.read_at(&mut buffer[..wanted], self.range.start)?;
        self.range.start += read as u64;
        Ok(read)
    }
}

/// Holds only its next record's key, so that merging many runs of huge values takes little memory.
struct RunReader {
    input: BufReader<SpilledRun>,
    prefix: (u64, u64),
    key: Vec<u8>,
    value_length: usize,
}

impl RunReader {
    fn new(run: &SpilledRun, buffer_bytes: usize) -> Self {
        let input = BufReader::with_capacity(buffer_bytes, run.clone());
        Self { input, prefix: (0, 0), key: Vec::new(), value_length: 0 }
    }

    /// Returns false at the end of the run.
    fn read_key(&mut self) -> io::Result<bool> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(false);
        }
        let mut frame = [0; FRAME];
        self.input.read_exact(&mut frame)?;
        let (key_length, value_length) = segments::lengths(frame);
        self.key.resize(key_length, 0);
        self.input.read_exact(&mut self.key)?;
        (self.prefix, self.value_length) = (segments::prefix(&self.key), value_length);
        Ok(true)
    }

    fn read_value(&mut self, value: &mut Vec<u8>) -> io::Result<()> {
        value.resize(self.value_length, 0);
        self.input.read_exact(value)
    }
}

/// The reader with the least key is the greatest, and so on top of a heap.
impl Ord for RunReader {
    fn cmp(&self, other: &Self) -> Ordering {
        other.prefix.cmp(&self.prefix).then_with(|| other.key.cmp(&self.key))
    }
}

impl PartialOrd for RunReader {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for RunReader {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for RunReader {}
