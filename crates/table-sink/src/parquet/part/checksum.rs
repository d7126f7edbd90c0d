//! A part's checksum: the XXH3-64 of all its bytes, which ends its name. Any reader can thus check a
//! part, wherever it was copied to.

use std::fs::File;
use std::hash::Hasher;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use twox_hash::XxHash3_64;

use crate::error::{IoContext, Result, SinkError};

const MARK: &str = "-xxh3-";
const EXTENSION: &str = ".parquet";

/// The name of a file with this checksum, which was written as `name`.
pub(super) fn named(name: &str, checksum: u64) -> String {
    format!("{}{MARK}{checksum:016x}{EXTENSION}", name.trim_end_matches(EXTENSION))
}

/// Splits a name into what stands before its checksum or extension, and that checksum.
pub(crate) fn split(name: &str) -> Option<(&str, Option<u64>)> {
    let stem = name.strip_suffix(EXTENSION)?;
    let Some((stem, digits)) = stem.rsplit_once(MARK) else { return Some((stem, None)) };
    Some((stem, Some(u64::from_str_radix(digits, 16).ok()?)))
}

/// Reads `file`, which was opened at `path`, and fails with [`SinkError::Damaged`] if it lacks the
/// checksum that its name has. It returns whether the name has one.
pub fn check_part(path: &Path, file: &File) -> Result<bool> {
    let name = path.file_name().and_then(|name| name.to_str());
    let Some((_, Some(expected))) = name.and_then(split) else { return Ok(false) };
    if of(file).or_cannot("read", path)? == expected {
        return Ok(true);
    }
    Err(SinkError::damaged_part(path, "is damaged: it does not have its checksum"))
}

fn of(file: &File) -> io::Result<u64> {
    let (mut hasher, mut block, mut offset) = (XxHash3_64::new(), vec![0; 128 << 10], 0);
    loop {
        match file.read_at(&mut block, offset)? {
            0 => return Ok(hasher.finish()),
            read => {
                hasher.write(&block[..read]);
                offset += read as u64;
            }
        }
    }
}
