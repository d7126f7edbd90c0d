//! Opens redb on a file, and settles who may use the file at the same time.

use std::fs::File;
use std::io::Read;
use std::ops::Bound;
use std::path::Path;

use redb::backends::FileBackend;
use redb::{BackendError, Builder, ConcurrencyMode, Database, ReadOnlyDatabase, StorageBackend};
use twox_hash::XxHash3_128;

use crate::error::{Fault, guarded};
use crate::write_behind::WriteBehind;

/// Covers redb's read cache and its write buffer together.
const CACHE_BYTES: usize = 4 << 20;

/// The offset from which redb's locking protocol counts its lock bytes.
const LOCK_BASE: u64 = 1 << 62;
/// A live redb writer holds this byte to tell readers that the open file is consistent.
const CONSISTENT_BYTE: Bound<u64> = Bound::Included(LOCK_BASE + 4);
/// Held by the one store that may write. It is the last of the bytes that redb leaves to backends.
const OWNER_BYTE: Bound<u64> = Bound::Included(LOCK_BASE + 1023);

/// Where redb's header keeps its flags.
const FLAGS_OFFSET: usize = 9;
/// Sends readers to the previous commit while the newest is being synced. The write that clears
/// the flag is not synced, so a power cut can bring it back.
const PRIMARY_UNFLUSHED: u8 = 8;
/// The header ends in two commit slots. Each begins with a format number and ends in a checksum.
const HEADER_BYTES: usize = 320;
const SLOT_BYTES: usize = 128;

fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(CACHE_BYTES).set_concurrency_mode(ConcurrencyMode::SingleWriter);
    builder
}

/// Takes the lock that one writer of a file holds, until the result is closed or dropped.
pub(crate) fn lock_for_writing(backend: FileBackend) -> Result<FileBackend, Fault> {
    let is_ours = backend.try_lock_range(OWNER_BYTE, OWNER_BYTE).map_err(redb::Error::from)?;
    is_ours.then_some(backend).ok_or(Fault::InUse)
}

/// Opens for writing: starts a database in empty storage, and recovers one that was not closed.
pub(crate) fn writable(backend: impl StorageBackend) -> Result<Database, Fault> {
    guarded(|| Ok(builder().create_with_backend(WriteBehind::new(backend))?))
}

/// Opens for reading if the last writer closed the file, and returns `None` if it did not.
pub(crate) fn if_closed(path: &Path) -> Result<Option<ReadOnlyDatabase>, Fault> {
    guarded(|| match builder().open_read_only(path) {
        Err(redb::DatabaseError::RepairAborted) => Ok(None),
        other => Ok(Some(other?)),
    })
}

/// Opens for reading, whatever became of the last writer.
pub(crate) fn read_only(backend: impl StorageBackend) -> Result<ReadOnlyDatabase, Fault> {
    guarded(|| Ok(builder().open_read_only_with_backend(AsRecovered(backend))?))
}

/// The format of a file that redb refused as corrupt only because it does not know that format.
///
/// redb looks at the number before the checksum, and so cannot tell a newer file from a damaged one.
pub(crate) fn newer_format(path: &Path, refusal: &Fault) -> Option<Fault> {
    if !matches!(refusal, Fault::Damaged(why) if why.contains("Expected file format version")) {
        return None;
    }
    let mut header = [0; HEADER_BYTES];
    File::open(path).ok()?.read_exact(&mut header).ok()?;
    let mut newest = 0;
    for slot in header.rchunks_exact(SLOT_BYTES) {
        let (body, checksum) = slot.split_last_chunk()?;
        if XxHash3_128::oneshot(body) != u128::from_le_bytes(*checksum) {
            return None;
        }
        newest = slot[0].max(newest);
    }
    Some(Fault::Newer(format!("format {newest} of redb")))
}

/// Storage that shows a dead writer's file as recovery would leave it.
///
/// redb refuses to read a killed writer's file, because a one-phase commit may be torn. Every
/// commit here has two phases, so the header names a whole one at all times. Repairing the file
/// instead would take the writer's lock, and make a writer that starts just then fail.
#[derive(Debug)]
struct AsRecovered<B>(B);

pub(crate) type Outcome<T> = Result<T, BackendError>;

impl<B: StorageBackend> StorageBackend for AsRecovered<B> {
    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        let is_consistent_byte = (start, end) == (CONSISTENT_BYTE, CONSISTENT_BYTE);
        Ok(is_consistent_byte || self.0.query_lock_range(start, end)?)
    }

    fn len(&self) -> Outcome<u64> {
        self.0.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
        self.0.read(offset, out)?;
        // Recovery keeps a marked commit, and the pages of the one before it may be reused already.
        if offset == 0
            && let Some(flags) = out.get_mut(FLAGS_OFFSET)
            && *flags & PRIMARY_UNFLUSHED != 0
            && !self.0.query_lock_range(CONSISTENT_BYTE, CONSISTENT_BYTE)?
        {
            *flags &= !PRIMARY_UNFLUSHED;
        }
        Ok(())
    }

    fn set_len(&self, _: u64) -> Outcome<()> {
        Err(BackendError::Unsupported)
    }

    fn sync_data(&self) -> Outcome<()> {
        self.0.sync_data()
    }

    fn write(&self, _: u64, _: &[u8]) -> Outcome<()> {
        Err(BackendError::Unsupported)
    }

    fn close(&self) -> Outcome<()> {
        self.0.close()
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.0.try_lock_shared_range(start, end)
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.0.lock_shared_range(start, end)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.0.unlock_range(start, end)
    }
}
