//! What the targets share.

use std::io::{self, Read};

/// A row limit that short inputs pass, and one that they do not reach.
pub const LIMITS: [usize; 2] = [48, 1 << 16];

/// Hands out `rest` a few bytes at a time, as a pipe may.
pub struct Trickle<'a> {
    pub rest: &'a [u8],
    pub step: usize,
}

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.step.min(buffer.len());
        self.rest.read(&mut buffer[..len])
    }
}
