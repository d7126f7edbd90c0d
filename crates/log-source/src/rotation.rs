//! Finds where a file has gone that was replaced.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::discover::SkipDir;
use crate::source::{FileStat, Kind, Origin, Source};

/// A compressor may round the time of the file that it packs down to this.
const ROUNDING_NANOS: i64 = 2_000_000_000;

/// The path itself, and its target if it is a link.
fn with_target(anchor: &Path) -> impl Iterator<Item = PathBuf> {
    let target = || {
        anchor.canonicalize().ok().or_else(|| Some(anchor.parent()?.join(anchor.read_link().ok()?)))
    };
    [anchor.to_owned()].into_iter().chain(anchor.is_symlink().then(target).flatten())
}

/// The files that were written since `modified`, in the directory of `anchor` or of its target, or one
/// below.
pub(crate) fn files_near(anchor: &Path, modified: i64, skip_dir: SkipDir<'_>) -> Vec<Source> {
    let (mut found, mut listings) = (Vec::new(), Listings::default());
    for path in with_target(anchor) {
        let dir = path.parent().filter(|dir| *dir != Path::new("")).unwrap_or(Path::new("."));
        let entries =
            WalkDir::new(dir).follow_links(true).max_depth(2).sort_by_file_name().into_iter();
        for entry in
            entries.filter_entry(|entry| entry.depth() != 1 || !skip_dir(entry.path())).flatten()
        {
            let Some(metadata) = entry.path().metadata().ok().filter(|found| found.is_file())
            else {
                continue;
            };
            let stat = FileStat::of(&metadata);
            if stat.modified >= modified - ROUNDING_NANOS {
                let is_rotated = is_rotated_name(entry.path(), anchor)
                    && !is_of_another_log(entry.path(), &path, entry.depth() > 1, &mut listings);
                let origin = if is_rotated { Origin::Sibling } else { Origin::Near };
                let path = entry.path().strip_prefix(".").unwrap_or(entry.path()).to_owned();
                found.push(Source {
                    path,
                    kind: Kind::File(stat),
                    origin: origin(anchor.to_owned()),
                });
            }
        }
    }
    found
}

/// The names in each directory that was asked about, so that thousands of rotations cost one listing.
#[derive(Default)]
struct Listings(HashMap<PathBuf, BTreeSet<Vec<u8>>>);

impl Listings {
    fn of(&mut self, dir: &Path) -> &BTreeSet<Vec<u8>> {
        self.0.entry(dir.to_owned()).or_insert_with(|| {
            let entries = dir.read_dir().into_iter().flatten().flatten();
            entries.map(|entry| entry.file_name().into_encoded_bytes()).collect()
        })
    }
}

/// Whether a file whose name passes for a rotation of `live` is another site's: it lies in a folder
/// `is_below` that has its own live log, or it is rotated itself, as `access_8080.log` may be.
fn is_of_another_log(path: &Path, live: &Path, is_below: bool, listings: &mut Listings) -> bool {
    let (Some(name), Some(live_name)) = (path.file_name(), live.file_name()) else { return false };
    let has_own_live = || {
        let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        identity(&path.with_file_name(live_name)).is_some_and(|own| Some(own) != identity(live))
    };
    let mut is_rotated_itself = || {
        let (name, names) = (name.as_bytes(), listings.of(path.parent().unwrap_or(path)));
        let mut longer = names.range(name.to_vec()..).take_while(|other| other.starts_with(name));
        longer.any(|other| is_rotation_of(other, name))
    };
    is_below && has_own_live() || path.extension() == live.extension() && is_rotated_itself()
}

/// Whether `path` has the name of `anchor`, or of its target, with only a number or a date added, and
/// perhaps a compression's ending.
pub(crate) fn is_rotated_name(path: &Path, anchor: &Path) -> bool {
    let name_of = |path: &Path| path.file_name().unwrap_or_default().as_bytes().to_vec();
    with_target(anchor).any(|live| is_rotation_of(&name_of(path), &name_of(&live)))
}

fn is_rotation_of(name: &[u8], live: &[u8]) -> bool {
    let endings: [&[u8]; 4] = [b".gz", b".zst", b".bz2", b".xz"];
    let name = endings.iter().find_map(|ending| name.strip_suffix(*ending)).unwrap_or(name);
    let is_stamp = |added: &[u8]| {
        // Caddy adds why it rotated.
        let added = added.strip_suffix(b"-size").or(added.strip_suffix(b"-time")).unwrap_or(added);
        matches!(added, [b'.' | b'-' | b'_', b'0'..=b'9', ..])
            && added.iter().all(|byte| byte.is_ascii_digit() || b".-_:TZ".contains(byte))
    };
    let places = [live.len()].into_iter().chain(memchr::memrchr(b'.', live));
    places.map(|at| live.split_at(at)).any(|(stem, extension)| {
        name.strip_prefix(stem).and_then(|rest| rest.strip_suffix(extension)).is_some_and(is_stamp)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rotated_name_adds_only_a_number_or_a_date() {
        let is_rotated = |name: &str| is_rotation_of(name.as_bytes(), b"access.log");
        for name in [
            "access.log.1",
            "access.log-20260302.xz",
            "access.2.log.gz",
            "access-2026-03-02T10-00-00.000-size.log.gz",
        ] {
            assert!(is_rotated(name), "{name}");
        }
        for name in [
            "access.log",
            "access.log.gz",
            "access.log.bak",
            "access-shop.log",
            "access2.log",
            "other.log.1",
        ] {
            assert!(!is_rotated(name), "{name}");
        }
    }
}
