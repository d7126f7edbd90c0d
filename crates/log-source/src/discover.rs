//! Expands the names that the user gave into files and pipes.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::debug;
use walkdir::WalkDir;

use crate::error::SourceError;
use crate::lines::each_line;
use crate::live_pipe::LivePipe;
use crate::pipe::Pipe;
use crate::source::{Content, FileStat, Kind, Source};

/// Tells whether a directory is never searched for logs.
pub(crate) type SkipDir<'a> = &'a dyn Fn(&Path) -> bool;

/// The files, directory trees and pipes to read, as the user named them.
///
/// A named file also covers its rotated siblings (`NAME.*` and `NAME-*`) that continue a known
/// source.
pub struct Sources {
    pub(crate) paths: Vec<PathBuf>,
    pipes: Vec<Source>,
    pub(crate) live_pipes: Vec<(PathBuf, LivePipe)>,
    /// Why each pipe that should be live could not be opened.
    pub(crate) unopened_pipes: Vec<SourceError>,
    skip_files: Arc<AtomicBool>,
    with_rotated_siblings: bool,
}

impl Sources {
    pub(crate) fn new(paths: Vec<PathBuf>, skip_files: Arc<AtomicBool>) -> Self {
        Self {
            paths,
            pipes: Vec::new(),
            live_pipes: Vec::new(),
            unopened_pipes: Vec::new(),
            skip_files,
            with_rotated_siblings: true,
        }
    }

    /// Opens the pipes among `names`, where `-` is standard input. A pipe is read to its end, once.
    /// Files and directories are looked up anew by each read.
    pub fn open(names: &[PathBuf]) -> Result<Self, SourceError> {
        let (mut paths, mut pipes) = (Vec::new(), Vec::<Source>::new());
        for name in names {
            let pipe = if pipes.iter().any(|pipe| pipe.path == *name) {
                continue;
            } else if name == Path::new("-") {
                Pipe::new(io::stdin())
            } else if fs::metadata(name).is_ok_and(|found| !found.is_dir() && !found.is_file()) {
                Pipe::new(File::open(name).map_err(|error| SourceError::unreadable(name, error))?)
            } else {
                paths.push(name.clone());
                continue;
            };
            pipes.push(Source::named(name, Kind::Pipe(pipe)));
        }
        Ok(Self { pipes, ..Self::new(paths, Arc::default()) })
    }

    /// Sets whether a named file covers its rotated siblings. By default it does.
    #[must_use]
    pub fn with_rotated_siblings(self, with_rotated_siblings: bool) -> Self {
        Self { with_rotated_siblings, ..self }
    }

    /// Whether the process is about to end, so that files are left for the next one.
    pub(crate) fn skips_files(&self) -> bool {
        self.skip_files.load(Ordering::SeqCst)
    }

    /// Fails if there is nothing at all behind the names, which is likely a typo.
    pub fn check_any_exists(&self) -> Result<(), SourceError> {
        let mut lookups = self
            .paths
            .iter()
            .map(|path| fs::metadata(path).map_err(|error| SourceError::unreadable(path, error)));
        match lookups.next() {
            Some(Err(error)) if self.pipes.is_empty() && lookups.all(|lookup| lookup.is_err()) => {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// The sources as they are now, each once, and what could not be listed.
    pub(crate) fn discover(&self, skip_dir: SkipDir<'_>) -> (Vec<Source>, Vec<SourceError>) {
        let mut found = Listing::default();

        let mut files = Vec::new();
        for path in &self.paths {
            match fs::metadata(path) {
                Ok(metadata) if metadata.is_dir() && skip_dir(path) => {
                    found.failures.push(SourceError::SkippedDirectory { path: path.clone() });
                    continue;
                }
                Ok(metadata) if metadata.is_dir() => {
                    found.add_tree(path, skip_dir);
                    continue;
                }
                Ok(metadata) => found.add_file(path.clone(), &metadata, None),
                Err(error) => found.failures.push(SourceError::unreadable(path, error)),
            }
            files.push(path.as_path());
        }
        if self.with_rotated_siblings {
            files.sort_by_key(|file| file.parent());
            files
                .chunk_by(|a, b| a.parent() == b.parent())
                .for_each(|files| found.add_siblings(files));
        }
        let named: HashSet<_> = files.into_iter().collect();
        found.sources.iter_mut().for_each(|file| file.is_named = named.contains(&*file.path));
        found.sources.extend(self.pipes.iter().cloned());
        for (path, pipe) in &self.live_pipes {
            let kind = Kind::LivePipe(pipe.batch());
            found.sources.push(Source::named(path, kind));
            found.failures.extend(
                pipe.failure().map(|cause| SourceError::PipeFailed { path: path.clone(), cause }),
            );
        }
        found.failures.extend(self.unopened_pipes.iter().cloned());
        (found.sources, found.failures)
    }
}

#[derive(Default)]
struct Listing {
    sources: Vec<Source>,
    /// Each file's place among `sources`, by device and inode.
    seen: HashMap<(u64, u64), usize>,
    failures: Vec<SourceError>,
}

impl Listing {
    fn add_tree(&mut self, root: &Path, skip_dir: SkipDir<'_>) {
        let is_searched = |entry: &walkdir::DirEntry| {
            let is_skipped = entry.file_type().is_dir() && skip_dir(entry.path());
            if is_skipped {
                debug!(path = ?entry.path(), "passing over a directory");
            }
            !is_skipped
        };
        for entry in WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_searched) {
            match entry {
                // A link to a file counts, as Kubernetes offers logs that way.
                Ok(entry) => match fs::metadata(entry.path()) {
                    Ok(metadata) => self.add_file(entry.into_path(), &metadata, None),
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    Err(error) => self.failures.push(SourceError::unreadable(entry.path(), error)),
                },
                Err(error) => {
                    let path = error.path().unwrap_or(root).to_owned();
                    self.failures.extend(
                        error.into_io_error().map(|error| SourceError::unreadable(&path, error)),
                    );
                }
            }
        }
    }

    /// Adds the `NAME.*` and `NAME-*` of `files`, which are in one directory.
    fn add_siblings(&mut self, files: &[&Path]) {
        let Some(dir) = files.first().and_then(|file| file.parent()) else { return };
        let names: HashSet<_> =
            files.iter().filter_map(|file| Some(file.file_name()?.as_bytes())).collect();
        let entries = fs::read_dir(Path::new(".").join(dir)).into_iter().flatten().flatten();
        let mut entries = Vec::from_iter(entries.map(|entry| entry.file_name()));
        entries.sort_unstable();
        for entry in entries {
            let mut stems = memchr::memchr2_iter(b'.', b'-', entry.as_bytes())
                .rev()
                .map(|at| &entry.as_bytes()[..at]);
            let Some(name) = stems.find(|stem| names.contains(stem)) else { continue };
            let path = dir.join(&entry);
            if let Ok(metadata) = fs::metadata(&path) {
                self.add_file(path, &metadata, Some(dir.join(std::ffi::OsStr::from_bytes(name))));
            }
        }
    }

    fn add_file(&mut self, path: PathBuf, metadata: &Metadata, sibling_of: Option<PathBuf>) {
        if !metadata.is_file() {
            return;
        }
        match self.seen.entry((metadata.dev(), metadata.ino())) {
            Entry::Occupied(first) if self.sources[*first.get()].path == path => {}
            Entry::Occupied(first) => {
                debug!(?path, same_as = ?self.sources[*first.get()].path, "skipping another name of a listed file")
            }
            Entry::Vacant(place) => {
                place.insert(self.sources.len());
                self.sources.push(Source {
                    path,
                    kind: Kind::File(FileStat::of(metadata)),
                    sibling_of,
                    is_named: false,
                });
            }
        }
    }
}

/// Shows `visit` the lines of the one file or pipe at `path`, until it breaks. A line that is too
/// long to be parsed is cut short.
pub fn visit_first_lines(
    path: &Path,
    mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
) -> Result<(), SourceError> {
    if path.is_dir() {
        return Err(SourceError::NotAFile { path: path.to_owned() });
    }
    let named = Sources::open(&[path.to_owned()])?.with_rotated_siblings(false);
    let (sources, failures) = named.discover(&|_| false);
    failures.into_iter().next().map_or(Ok(()), Err)?;
    for source in sources {
        let lines = Content::open(&source, None, None)
            .and_then(|content| each_line(content.into_stream(), |line| visit(line.text())));
        let last = lines.map_err(|error| SourceError::unreadable(path, error))?;
        if let Some((line, _)) = last.filter(|(line, _)| !line.text().is_empty()) {
            let _ = visit(line.text());
        }
    }
    Ok(())
}
