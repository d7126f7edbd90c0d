//! A directory of logs, and a model of the lines that the tables should hold.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;

pub(super) const LIVE_NAME: &str = "access.log";

/// What was written to the live log between two rotations.
#[derive(Default)]
pub(super) struct Log {
    /// Whole lines only.
    pub(super) text: String,
    /// How much of `text` a run is known to have counted.
    pub(super) counted: usize,
    pub(super) path: PathBuf,
    pub(super) copies: Vec<PathBuf>,
}

pub(super) struct Logs {
    dir: PathBuf,
    pub(super) live: Log,
    /// Oldest first.
    pub(super) rotated: Vec<Log>,
    /// It is never rotated.
    second_server: Log,
    /// The live log's unfinished last line, and how much of it is written.
    half_line: Option<(String, usize)>,
    /// Lines that are in the tables but in no file: piped, or deleted since.
    pub(super) only_in_tables: String,
    names_used: usize,
}

impl Logs {
    pub(super) fn create(dir: PathBuf) -> Result<Self> {
        fs::create_dir_all(dir.join("copies"))?;
        let live = Log { path: dir.join(LIVE_NAME), ..Log::default() };
        File::create(&live.path)?;
        let second_server = Log { path: dir.join("second.log"), ..Log::default() };
        File::create(&second_server.path)?;
        Ok(Self {
            dir,
            second_server,
            live,
            rotated: Vec::new(),
            half_line: None,
            only_in_tables: String::new(),
            names_used: 0,
        })
    }

    pub(super) fn all_lines(&self) -> String {
        let in_files = self
            .rotated
            .iter()
            .chain([&self.live, &self.second_server])
            .map(|log| log.text.as_str());
        in_files.chain([self.only_in_tables.as_str()]).collect()
    }

    pub(super) fn mark_counted(&mut self) {
        for log in self.rotated.iter_mut().chain([&mut self.live, &mut self.second_server]) {
            log.counted = log.text.len();
        }
    }

    /// Whether naming the live log is enough, as every rotated one continues a known source.
    pub(super) fn live_name_covers_all(&self) -> bool {
        self.second_server.counted == self.second_server.text.len()
            && self.rotated.iter().all(|log| log.counted > 0 || log.text.is_empty())
    }

    pub(super) fn append(&mut self, lines: &str) -> Result<()> {
        self.finish_line()?;
        self.live.text += lines;
        append(&self.live.path, lines)
    }

    pub(super) fn append_to_second_server(&mut self, lines: &str) -> Result<()> {
        self.second_server.text += lines;
        append(&self.second_server.path, lines)
    }

    pub(super) fn begin_line(&mut self, line: String, written: usize) -> Result<()> {
        self.finish_line()?;
        append(&self.live.path, &line[..written])?;
        self.half_line = Some((line, written));
        Ok(())
    }

    pub(super) fn finish_line(&mut self) -> Result<()> {
        let Some((line, written)) = self.half_line.take() else { return Ok(()) };
        self.live.text += &line;
        append(&self.live.path, &line[written..])
    }

    /// Half a line counts after a quiet minute, which a slow machine must not bring about.
    pub(super) fn keep_half_line_recent(&self) -> Result<()> {
        if self.half_line.is_some() {
            File::open(&self.live.path)?.set_modified(SystemTime::now())?;
        }
        Ok(())
    }

    /// Moves the live log's content away with `transfer`, and leaves an empty one.
    pub(super) fn rotate(
        &mut self,
        transfer: fn(&Path, &Path) -> std::io::Result<()>,
    ) -> Result<()> {
        self.finish_line()?;
        // As logrotate does, give each older log the name of the one before it.
        let count = self.rotated.len();
        for (index, log) in self.rotated.iter_mut().enumerate() {
            let suffix = if is_compressed(&log.path) { ".gz" } else { "" };
            let path = self.dir.join(format!("{LIVE_NAME}.{}{suffix}", count - index + 1));
            fs::rename(&log.path, &path)?;
            log.path = path;
        }
        let path = self.dir.join(format!("{LIVE_NAME}.1"));
        transfer(&self.live.path, &path)?;
        File::create(&self.live.path)?;
        let empty = Log { path: self.live.path.clone(), ..Log::default() };
        self.rotated.push(Log { path, ..std::mem::replace(&mut self.live, empty) });
        Ok(())
    }

    /// Compresses the rotated logs, bar the newest `spared`.
    pub(super) fn compress(&mut self, spared: usize) -> Result<()> {
        for log in
            self.rotated.iter_mut().rev().skip(spared).filter(|log| !is_compressed(&log.path))
        {
            let path = log.path.with_added_extension("gz");
            let mut encoder = GzEncoder::new(File::create(&path)?, Compression::fast());
            encoder.write_all(log.text.as_bytes())?;
            encoder.finish()?;
            fs::remove_file(std::mem::replace(&mut log.path, path))?;
        }
        Ok(())
    }

    pub(super) fn new_copy_path(&mut self) -> PathBuf {
        self.names_used += 1;
        self.dir.join(format!("copies/{}.log", self.names_used))
    }

    /// Deletes the oldest log and its copies, if all of it is counted.
    pub(super) fn delete_oldest(&mut self) -> Result<()> {
        if self.rotated.first().is_some_and(|log| log.counted == log.text.len()) {
            let log = self.rotated.remove(0);
            log.copies.iter().chain([&log.path]).try_for_each(fs::remove_file)?;
            self.only_in_tables += &log.text;
        }
        Ok(())
    }
}

fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz")
}

fn append(path: &Path, text: &str) -> Result<()> {
    Ok(File::options().append(true).open(path)?.write_all(text.as_bytes())?)
}
