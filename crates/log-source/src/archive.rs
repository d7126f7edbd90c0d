//! Opens tar and zip archives, in which each file is a source.
//!
//! A source is read up to three times, and a compressed tar archive can only be read from its start.
//! So the members are copied out once, under the fastest compression.

use std::ffi::OsStr;
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};
use std::sync::Arc;

use crate::scratch::Scratch;
use crate::source::{Content, FileStat, Kind, Origin, Source};
use crate::stream::Archive;

const FASTEST_ZSTD_LEVEL: i32 = 1;

/// The files in `source`, each with the path that it would have if the archive were a directory.
pub(crate) fn members(
    source: &Source,
    archive: Archive,
    temp_dir: &Path,
    scratch: &Scratch,
) -> io::Result<Vec<Source>> {
    let mut members = Vec::new();
    let mut add = |name: &[u8], content: &mut dyn Read| {
        let name = Path::new(OsStr::from_bytes(name));
        // macOS adds a file of attributes for each real one.
        if name.file_name().is_some_and(|name| name.as_bytes().starts_with(b"._")) {
            return Ok(());
        }
        let mut path = source.path.clone();
        path.extend(name.components().filter(|part| matches!(part, Component::Normal(_))));
        let kept =
            scratch.keep(|file| zstd::stream::copy_encode(content, file, FASTEST_ZSTD_LEVEL))?;
        // No member is taken for unchanged, so its version only has to differ from a namesake's.
        let stat = FileStat::of_blob(&path, &members.len().to_le_bytes(), kept.len());
        members.push(Source {
            path,
            kind: Kind::Blob(stat, Arc::new(kept)),
            origin: Origin::Member,
        });
        io::Result::Ok(())
    };
    match (archive, Content::open(source, Some(temp_dir), None)?) {
        (Archive::Tar, content) => {
            let mut tar = tar::Archive::new(BufReader::new(content.into_stream()));
            // Archives that were joined have blocks of zeros between them. Reading on to the end
            // also checks a compressed one's checksum.
            tar.set_ignore_zeros(true);
            for entry in tar.entries()? {
                let mut entry = entry?;
                let kind = entry.header().entry_type();
                if kind.is_file() || kind.is_gnu_sparse() {
                    let name = entry.path_bytes().into_owned();
                    add(&name, &mut entry)?;
                }
            }
        }
        (_, content) => {
            // A zip archive's directory is at its end.
            let file = match content {
                Content::Plain(file) => file,
                other => {
                    let mut file = tempfile::tempfile_in(temp_dir)?;
                    io::copy(&mut other.into_stream(), &mut file)?;
                    file
                }
            };
            let mut zip = zip::ZipArchive::new(BufReader::new(file))?;
            for index in 0..zip.len() {
                let mut entry = zip.by_index(index)?;
                if entry.is_file() {
                    let name = entry.name_raw().to_vec();
                    add(&name, &mut entry)?;
                }
            }
        }
    }
    Ok(members)
}
