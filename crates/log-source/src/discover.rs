//! Expands the names that the user gave into files and pipes.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use sessionize_core::parallel::lock;
use tracing::debug;
use walkdir::WalkDir;

use crate::catalog::Positions;
use crate::error::SourceError;
use crate::lines::each_line;
use crate::live_pipe::LivePipe;
use crate::pipe::Pipe;
use crate::scratch::Scratch;
use crate::source::{Content, FileStat, Kind, Origin, Source, is_url};
use crate::{archive, bucket, probe, spool};

/// Tells whether a directory is never searched for logs.
pub(crate) type SkipDir<'a> = &'a dyn Fn(&Path) -> bool;

/// The files, directory trees and pipes to read, as the user named them.
///
/// A named file also covers the files into which it is rotated. A tar or zip archive stands for its
/// members, and `s3://`, `gs://` or `az://` for the objects under a prefix.
pub struct Sources {
    pub(crate) paths: Vec<PathBuf>,
    pipes: Vec<Source>,
    pub(crate) live_pipes: Vec<(PathBuf, LivePipe)>,
    /// Why each pipe that should be live could not be opened.
    pub(crate) unopened_pipes: Vec<SourceError>,
    skip_files: Arc<AtomicBool>,
    pub(crate) with_rotated_siblings: bool,
    /// The hashes of the paths that reads have dealt with since the last one that left no file out.
    pub(crate) done: Mutex<HashSet<u64>>,
    /// Files outside the names that continue a replaced one, as of the last read.
    pub(crate) rotated: Mutex<Vec<PathBuf>>,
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
            done: Mutex::default(),
            rotated: Mutex::default(),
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

    /// Call it once the saved `positions` are durable. It deletes the files in which a killed
    /// [`Watch`](crate::Watch) had left piped lines, and lets the next read go on with the files that
    /// [were left](crate::ReadSummary::has_more).
    pub fn confirm(&self, positions: &Positions) {
        positions.spent_spools.iter().for_each(|dir| spool::remove(dir));
        let mut done = lock(&self.done);
        match &positions.done {
            Some(paths) => done.extend(paths),
            None => done.clear(),
        }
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
            Some(Err(error))
                if self.pipes.is_empty()
                    && !self.paths.iter().any(|path| is_url(path))
                    && lookups.all(|lookup| lookup.is_err()) =>
            {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// Shows `visit` the sources as they are now, each once, and returns what could not be listed.
    /// Objects may be kept in `scratch` once they are fetched.
    pub(crate) fn discover(
        &self,
        skip_dir: SkipDir<'_>,
        scratch: &Arc<Scratch>,
        visit: &mut dyn FnMut(Source),
    ) -> Vec<SourceError> {
        let named = self.paths.iter().map(PathBuf::as_path).collect();
        let mut found = Listing { visit, named, seen: HashSet::new(), failures: Vec::new() };
        let mut files = Vec::new();
        for path in &self.paths {
            if is_url(path) {
                let listed = bucket::list(path, scratch, found.visit);
                let path = &bucket::without_secrets(path);
                found
                    .failures
                    .extend(listed.err().map(|error| SourceError::unreadable(path, error)));
                continue;
            }
            match fs::metadata(path) {
                Ok(metadata) if metadata.is_dir() && skip_dir(path) => {
                    found.failures.push(SourceError::SkippedDirectory { path: path.clone() });
                    continue;
                }
                Ok(metadata) if metadata.is_dir() => {
                    found.add_tree(path, skip_dir);
                    continue;
                }
                Ok(metadata) => found.add_file(path.clone(), &metadata, Origin::Named),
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
        let Listing { visit, mut failures, .. } = found;
        self.pipes.iter().cloned().for_each(&mut *visit);
        for (path, pipe) in &self.live_pipes {
            visit(Source::named(path, Kind::LivePipe(pipe.batch())));
            failures.extend(
                pipe.failure().map(|cause| SourceError::PipeFailed { path: path.clone(), cause }),
            );
        }
        failures.extend(self.unopened_pipes.iter().cloned());
        failures
    }
}

struct Listing<'a> {
    visit: &'a mut dyn FnMut(Source),
    named: HashSet<&'a Path>,
    /// The devices and inodes of the files and directories so far.
    seen: HashSet<(u64, u64)>,
    failures: Vec<SourceError>,
}

impl Listing<'_> {
    fn is_first_sight(&mut self, path: &Path, metadata: &Metadata) -> bool {
        let is_first = self.seen.insert((metadata.dev(), metadata.ino()));
        if !is_first {
            debug!(?path, "skipping another name of what is listed already");
        }
        is_first
    }

    /// Links are followed, as Kubernetes offers logs that way.
    fn add_tree(&mut self, root: &Path, skip_dir: SkipDir<'_>) {
        let mut entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        while let Some(entry) = entries.next() {
            match entry.map(|entry| (fs::metadata(entry.path()), entry)) {
                Ok((Ok(metadata), entry)) if metadata.is_dir() => {
                    let real =
                        entry.path_is_symlink().then(|| entry.path().canonicalize().ok()).flatten();
                    if skip_dir(real.as_deref().unwrap_or(entry.path()))
                        || !self.is_first_sight(entry.path(), &metadata)
                    {
                        debug!(path = ?entry.path(), "passing over a directory");
                        entries.skip_current_dir();
                    }
                }
                Ok((Ok(metadata), entry)) => {
                    let origin = if entry.path_is_symlink() { Origin::Link } else { Origin::Found };
                    self.add_file(entry.into_path(), &metadata, origin);
                }
                Ok((Err(error), _)) if error.kind() == io::ErrorKind::NotFound => {}
                Ok((Err(error), entry)) => {
                    self.failures.push(SourceError::unreadable(entry.path(), error))
                }
                Err(error) => {
                    let path = error.path().unwrap_or(root).to_owned();
                    let cause = error
                        .into_io_error()
                        .filter(|cause| cause.kind() != io::ErrorKind::NotFound);
                    self.failures.extend(cause.map(|cause| SourceError::unreadable(&path, cause)));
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
            let (path, anchor) = (dir.join(&entry), dir.join(std::ffi::OsStr::from_bytes(name)));
            if let Ok(metadata) = fs::metadata(&path) {
                self.add_file(path, &metadata, Origin::Sibling(anchor));
            }
        }
    }

    fn add_file(&mut self, path: PathBuf, metadata: &Metadata, origin: Origin) {
        if metadata.is_file() && self.is_first_sight(&path, metadata) {
            let origin = if self.named.contains(&*path) { Origin::Named } else { origin };
            (self.visit)(Source { path, kind: Kind::File(FileStat::of(metadata)), origin });
        }
    }
}

/// Shows `visit` the lines of the one file or pipe at `path`, of a bucket's first object, or of an
/// archive's first log, until it breaks. A line that is too long to be parsed is cut short.
pub fn visit_first_lines(
    path: &Path,
    mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
) -> Result<(), SourceError> {
    if path.is_dir() {
        return Err(SourceError::NotAFile { path: path.to_owned() });
    }
    let named = Sources::open(&[path.to_owned()])?.with_rotated_siblings(false);
    let (mut first, scratch) = (None, Scratch::new(&std::env::temp_dir()));
    let failures =
        named.discover(&|_| false, &scratch, &mut |source| first = first.take().or(Some(source)));
    failures.into_iter().next().map_or(Ok(()), Err)?;
    if let Some(source) = first {
        let lines = first_log_in(source, &scratch)
            .and_then(|source| Content::open(&source, None, None))
            .and_then(|content| each_line(content.into_stream(), |line| visit(line.text())));
        let last = lines.map_err(|error| SourceError::unreadable(path, error))?;
        if let Some((line, _)) = last.filter(|(line, _)| !line.text().is_empty()) {
            let _ = visit(line.text());
        }
    }
    Ok(())
}

/// The source itself, unless it is an archive with members.
fn first_log_in(source: Source, scratch: &Scratch) -> io::Result<Source> {
    let look = |source: &Source| {
        probe::probe(source, Content::open(source, None, None)?, &mut access_log::Parser::new())
    };
    let packing = source.stat().map(|_| look(&source)).transpose()?.and_then(|it| it.archive);
    let Some(packing) = packing.filter(|packing| packing.can_be_opened()) else {
        return Ok(source);
    };
    let members = archive::members(&source, packing, &std::env::temp_dir(), scratch)?;
    let log = members.iter().find(|member| look(member).is_ok_and(|found| found.is_log));
    Ok(log.or(members.first()).cloned().unwrap_or(source))
}
