//! Follows sources over many reads: keeps pipes open, and tells cheaply whether anything changed.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use sessionize_core::parallel::lock;

use crate::discover::Sources;
use crate::error::SourceError;
use crate::live_pipe::LivePipe;
use crate::options::Options;
use crate::scratch::Scratch;
use crate::source::{FileStat, Kind};

/// The [`Sources`] of a program that reads them again and again.
///
/// Each pipe is spooled by a thread of its own, and a read takes the whole lines that have come so
/// far. A turn of the loop calls [`open_pipes`](Self::open_pipes), reads
/// [`sources`](Self::sources) if [`change_hash`](Self::change_hash) has changed, commits, and then
/// calls [`confirm`](Self::confirm).
pub struct Watch {
    sources: Sources,
    options: Options,
    /// Names that may yet turn out to be pipes.
    unopened: Vec<PathBuf>,
}

impl Watch {
    /// Once `skip_files` is set, as for a quick shutdown, reads drop their work on files and take
    /// only the pipes, whose lines would otherwise be lost.
    pub fn new(names: &[PathBuf], options: &Options, skip_files: Arc<AtomicBool>) -> Self {
        Self {
            sources: Sources::new(names.to_vec(), skip_files),
            options: options.clone(),
            unopened: names.to_vec(),
        }
    }

    /// The sources to give to a [`LogReader`](crate::LogReader).
    pub fn sources(&self) -> &Sources {
        &self.sources
    }

    /// Starts to read the pipes that have appeared.
    pub fn open_pipes(&mut self) {
        let Self { sources, options, unopened } = self;
        sources.unopened_pipes.clear();
        unopened.retain(|path| {
            if path != Path::new("-") {
                match fs::metadata(path) {
                    Ok(found) if found.is_dir() || found.is_file() => return false,
                    Ok(_) => {}
                    Err(_) => return true,
                }
            }
            if sources.live_pipes.iter().all(|(name, _)| name != path) {
                match LivePipe::open(path, &options.temp_dir) {
                    Ok(pipe) => sources.live_pipes.push((path.clone(), pipe)),
                    Err(error) => {
                        sources.unopened_pipes.push(SourceError::unreadable(path, error));
                        return true;
                    }
                }
            }
            sources.paths.retain(|name| name != path);
            false
        });
    }

    /// A hash that changes whenever any source does. It opens no file.
    pub fn change_hash(&self) -> u64 {
        let (mut hasher, scratch) = (DefaultHasher::new(), Scratch::new(&self.options.temp_dir));
        let failures = self.sources.discover(&*self.options.skip_dir, &scratch, &mut |source| {
            (source.path.as_os_str(), source.stat()).hash(&mut hasher);
            if let Kind::LivePipe(batch) = &source.kind {
                (batch.end, batch.is_last).hash(&mut hasher);
            }
        });
        for path in lock(&self.sources.rotated).iter() {
            fs::metadata(path).ok().map(|found| FileStat::of(&found)).hash(&mut hasher);
        }
        failures.iter().for_each(|failure| failure.to_string().hash(&mut hasher));
        hasher.finish()
    }

    fn live_pipes(&self) -> impl Iterator<Item = &LivePipe> {
        self.sources.live_pipes.iter().map(|(_, pipe)| pipe)
    }

    /// Frees the piped lines of the last read, whose positions must be durable.
    pub fn confirm(&self) {
        self.live_pipes().for_each(LivePipe::confirm);
    }

    /// Whether there are only pipes, and none will bring more.
    pub fn has_ended(&self) -> bool {
        self.sources.paths.is_empty() && self.pipes_have_ended()
    }

    /// Whether the next read should not wait, because the pipes have ended or one is full. The
    /// thread that opened the pipes is unparked when that happens.
    pub fn is_urgent(&self) -> bool {
        self.has_ended() || self.live_pipes().any(LivePipe::is_urgent)
    }

    /// Makes the pipes end within about a second.
    pub fn close_pipes(&mut self) {
        self.unopened.clear();
        self.live_pipes().for_each(LivePipe::close);
    }

    /// Whether no open pipe will bring more.
    pub fn pipes_have_ended(&self) -> bool {
        self.live_pipes().all(LivePipe::has_ended)
    }

    /// Whether any of the names has turned out to be a pipe.
    pub fn has_pipes(&self) -> bool {
        !self.sources.live_pipes.is_empty()
    }

    /// Whether lines have been taken from a pipe that no confirmed read has dealt with.
    pub fn holds_piped_lines(&self) -> bool {
        self.live_pipes().any(LivePipe::has_unseen_lines)
    }
}
