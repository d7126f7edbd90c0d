//! Turns a listing into sources, and fetches the very version of each object that was listed.

use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use futures_util::stream::{BoxStream, StreamExt};
use object_store::path::Path as Key;
use object_store::{Error, GetOptions, ObjectMeta, ObjectStoreExt};
use sessionize_core::parallel::lock;

use super::client::Client;
use super::{failure, without_secrets};
use crate::error::advised;
use crate::scratch::{Kept, Scratch};
use crate::source::{Blob, FileStat, Kind, Origin, Source};
use crate::stream::{Stream, moved};

/// A source is opened several times. An object up to this size is fetched only the first time.
const KEPT_BYTES: u64 = 16 << 20;

/// Shows `visit` each object that `url` names or that lies under it, unless it is empty.
pub(crate) fn list(
    url: &Path,
    scratch: &Arc<Scratch>,
    visit: &mut dyn FnMut(Source),
) -> io::Result<()> {
    let (scheme, bucket, prefix) = split(url).ok_or_else(|| {
        advised(
            "it is not of the form SCHEME://BUCKET/PREFIX",
            "correct it, and give any keys in the environment",
        )
    })?;
    let client = Client::of(scheme, bucket)?;
    let fail = |error: Error| {
        if failure::is_refusal(&error) {
            // Keys in a file may have been renewed by the next listing.
            Client::forget(scheme, bucket);
        }
        failure::explain(scheme, &error)
    };
    let mut show = |meta: ObjectMeta| {
        // Consoles mark a folder with an empty object, which cannot be fetched by its listed name.
        if meta.size > 0 {
            let path = PathBuf::from(format!("{scheme}://{bucket}/{}", meta.location));
            let stat = FileStat::of_blob(&path, version(&meta).as_bytes(), meta.size);
            let (client, scratch) = (Arc::clone(&client), Arc::clone(scratch));
            let object = Object { client, scratch, meta, kept: Mutex::default() };
            visit(Source { path, kind: Kind::Blob(stat, Arc::new(object)), origin: Origin::Found });
        }
    };

    let is_root = prefix.as_ref().is_empty();
    let (mut has_any, mut refusal) = (false, None);
    let mut listing = client.store.list(Some(&prefix));
    while let Some(meta) = client.wait(listing.next()) {
        match meta {
            Ok(meta) => show(meta),
            // Keys may open one object without the right to list.
            Err(error) if !has_any && failure::is_refusal(&error) => {
                refusal = Some(error);
                break;
            }
            Err(error) => return Err(fail(error)),
        }
        has_any = true;
    }
    if !is_root && !url.to_string_lossy().ends_with('/') {
        match client.wait(client.store.head(&prefix)) {
            Ok(meta) if meta.size > 0 || refusal.is_none() => {
                show(meta);
                return Ok(());
            }
            Ok(_) | Err(Error::NotFound { .. }) => {}
            Err(error) if failure::is_refusal(&error) && (has_any || refusal.is_some()) => {}
            Err(error) => return Err(fail(error)),
        }
    }
    match refusal {
        Some(error) => Err(fail(error)),
        None if has_any || is_root => Ok(()),
        None => Err(io::Error::new(io::ErrorKind::NotFound, "no object is at or under it")),
    }
}

/// The scheme, the bucket and the prefix, which is taken as it stands, with no percent-decoding.
fn split(url: &Path) -> Option<(&str, &str, Key)> {
    let (scheme, rest) = url.to_str()?.split_once("://")?;
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    let is_name = bucket.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '$')
        && bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._$".contains(c));
    (is_name && without_secrets(url) == url).then_some((scheme, bucket, Key::parse(prefix).ok()?))
}

/// Azure quotes a tag in a header, but not in a listing.
fn tag(meta: &ObjectMeta) -> Option<&str> {
    meta.e_tag.as_deref().map(|tag| tag.trim_matches('"')).filter(|tag| !tag.is_empty())
}

fn version(meta: &ObjectMeta) -> String {
    tag(meta).map_or_else(|| meta.last_modified.timestamp().to_string(), str::to_owned)
}

struct Object {
    client: Arc<Client>,
    scratch: Arc<Scratch>,
    meta: ObjectMeta,
    kept: Mutex<Option<Kept>>,
}

impl Object {
    fn fetch(&self) -> io::Result<Download> {
        let Self { client, meta, .. } = self;
        let if_match = tag(meta).and(meta.e_tag.clone());
        let options = GetOptions { if_match, ..GetOptions::default() };
        let answer = client
            .wait(client.store.get_opts(&meta.location, options))
            .map_err(|error| failure::of_fetch(&client.scheme, &error))?;
        // Not every server heeds the condition.
        let has_new_tag = tag(meta).zip(tag(&answer.meta)).is_some_and(|(old, new)| old != new);
        if has_new_tag || answer.meta.size != meta.size {
            return Err(moved());
        }
        let (client, pieces) = (Arc::clone(client), answer.into_stream());
        Ok(Download { client, pieces, piece: Bytes::new(), left: meta.size })
    }

    /// Only reserves the room under the scratch file's lock, and fills it as the bytes arrive. So
    /// downloads neither wait for each other nor pile up in memory.
    fn keep(&self) -> io::Result<Kept> {
        let mut download = self.fetch()?;
        let mut room = None;
        let kept = self.scratch.keep(|mut file| {
            room = Some((file.try_clone()?, file.stream_position()?));
            file.seek_relative(self.meta.size.cast_signed())
        })?;
        let (file, mut at) = room.expect("`keep` has run the closure");
        while let Some(piece) = download.next_piece()? {
            file.write_all_at(&piece, at)?;
            at += piece.len() as u64;
        }
        Ok(kept)
    }
}

impl Blob for Object {
    fn open(&self) -> io::Result<Stream> {
        if self.meta.size > KEPT_BYTES {
            return Ok(Box::new(self.fetch()?));
        }
        let mut slot = lock(&self.kept);
        match &*slot {
            Some(kept) => kept.open(),
            None => slot.insert(self.keep()?).open(),
        }
    }

    fn is_remote(&self) -> bool {
        true
    }
}

/// An object's bytes as they arrive: exactly as many as were listed, or an error.
struct Download {
    client: Arc<Client>,
    pieces: BoxStream<'static, object_store::Result<Bytes>>,
    piece: Bytes,
    left: u64,
}

impl Download {
    fn next_piece(&mut self) -> io::Result<Option<Bytes>> {
        if self.left == 0 {
            return Ok(None);
        }
        let piece = self.client.wait(self.pieces.next()).ok_or_else(moved)?.map_err(|error| {
            // A decompressor may read again, and a stream that has ended must not be polled.
            self.pieces = futures_util::stream::empty().boxed();
            failure::of_fetch(&self.client.scheme, &error)
        })?;
        self.left = self.left.checked_sub(piece.len() as u64).ok_or_else(moved)?;
        Ok(Some(piece))
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() {
            let Some(piece) = self.next_piece()? else { return Ok(0) };
            self.piece = piece;
        }
        let count = self.piece.len().min(buffer.len());
        self.piece.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}
