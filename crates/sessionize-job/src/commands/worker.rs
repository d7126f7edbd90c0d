//! The YTsaurus modes: rows on standard input, tables on descriptors, counts on standard error.

use std::env;
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};

use anyhow::{Context, Error, Result, ensure};
use rustix::fs::{OFlags, fcntl_getfl};
use sessionize_engine::values;
use sessionize_ytsaurus::Decoder::{Dynamic, Typed};
use sessionize_ytsaurus::{
    Operation, decode_skiff, decode_yson, frame_yson, map_skiff, map_yson, reduce,
};

use crate::cli::{SpecArgs, WorkerMode};
use crate::console;

const FIRST_DESCRIPTOR: &str = "YT_FIRST_OUTPUT_TABLE_FD";
/// Set in every job. Elsewhere, descriptor 5 may be open for something else.
const JOB_ID: &str = "YT_JOB_ID";
const STATISTICS_DESCRIPTOR: RawFd = 5;
/// What a shell reports for a program that SIGPIPE has ended.
const CLOSED_PIPE_STATUS: i32 = 141;

pub(crate) fn worker(mode: &WorkerMode) -> Result<Vec<Error>> {
    let rows = || {
        ensure!(
            !io::stdin().is_terminal(),
            "this is a YTsaurus job, which reads rows on standard input; see sessionize yt-spec --help"
        );
        Ok(io::stdin().lock())
    };
    let events = || OutputTable::open(0, "events");
    let counts = match mode {
        WorkerMode::Map(args) => {
            let (rows, mut events) = (rows()?, events()?);
            let mut rejects = OutputTable::open(1, "rejects")?;
            map_yson(rows, Typed, &args.sites(), &mut events, Some(&mut rejects))
        }
        WorkerMode::MapOne(args) => map_yson(rows()?, Typed, &args.sites(), &mut events()?, None),
        WorkerMode::MapOneDynamic(args) => {
            map_yson(rows()?, Dynamic, &args.sites(), &mut events()?, None)
        }
        WorkerMode::MapOneSkiff(args) => map_skiff(rows()?, &args.sites(), &mut events()?),
        WorkerMode::MapParse(_) => decode_yson(rows()?, Typed),
        WorkerMode::MapParseDynamic(_) => decode_yson(rows()?, Dynamic),
        WorkerMode::MapParseSkiff(_) => decode_skiff(rows()?),
        WorkerMode::MapFrames(_) => frame_yson(rows()?),
        WorkerMode::Reduce(args) => {
            let (rows, mut sessions) = (rows()?, OutputTable::open(0, "sessions")?);
            reduce(rows, args.gap(), &mut sessions, &mut OutputTable::open(1, "users")?)
        }
        WorkerMode::YtSpec(args) => {
            return console::print(operation(args).spec()).map(|()| Vec::new());
        }
    }?;
    console::relay(&counts.to_string());
    if env::var_os(JOB_ID).is_some()
        && let Some(mut file) = inherited(STATISTICS_DESCRIPTOR)
    {
        file.write_all(counts.statistics().as_bytes())
            .context("cannot write the job's statistics")?;
    }
    Ok(Vec::new())
}

fn operation(args: &SpecArgs) -> Operation {
    let mut operation = Operation::default();
    operation.inputs = args.input.clone();
    operation.sessions = args.sessions.clone();
    operation.users = args.users.clone();
    operation.rejects = args.rejects.clone();
    operation.binary = args.binary.clone();
    operation.mapper = "./sessionize map".into();
    for site in args.map.sites().hosts() {
        operation.mapper += &format!(" --site={}", shell_word(site));
    }
    operation.reducer = "./sessionize reduce".into();
    if let Some(gap) = args.reduce.gap {
        operation.reducer += &format!(" --gap={}", values::show_duration(gap));
    }
    operation
}

/// A job's command is run by a shell.
fn shell_word(word: &str) -> String {
    if word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// A descriptor that the job was started with, if it is open for writing.
fn inherited(descriptor: RawFd) -> Option<ManuallyDrop<File>> {
    // Opening /dev/fd/N instead is refused for a socket, and for another user's pipe.
    #[allow(unsafe_code)]
    // SAFETY: a worker opens no file and starts no thread, so nothing else in the process owns
    // the descriptor or can come to. It is never closed, and is checked before any other use.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
    fcntl_getfl(&*file).ok()?.intersects(OFlags::WRONLY | OFlags::RDWR).then_some(file)
}

/// One of the descriptors that the job was started with.
struct OutputTable(ManuallyDrop<File>);

impl OutputTable {
    fn open(index: u8, rows: &str) -> Result<Self> {
        let descriptor = RawFd::from(first_descriptor()?) + 3 * RawFd::from(index);
        let name = format!("output table {index} ({rows}) on descriptor {descriptor}");
        let file = inherited(descriptor).with_context(|| {
            format!(
                "{name} is not open for writing; give the operation that table (see sessionize \
                 yt-spec), or in a shell add {descriptor}>FILE"
            )
        })?;
        ensure!(
            !file.is_terminal(),
            "{name} is a terminal, and rows are binary; add {descriptor}>FILE"
        );
        Ok(Self(file))
    }
}

impl Write for OutputTable {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let descriptor = self.0.as_raw_fd();
        self.0.write(bytes).map_err(|error| {
            // As under `| head`: there is nothing to say, but rows are lost, so it is no success.
            if error.kind() == ErrorKind::BrokenPipe && descriptor == 1 {
                std::process::exit(CLOSED_PIPE_STATUS);
            }
            io::Error::new(error.kind(), format!("descriptor {descriptor}: {error}"))
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn first_descriptor() -> Result<u16> {
    let Some(text) = env::var_os(FIRST_DESCRIPTOR) else { return Ok(1) };
    // Standard input and standard error are taken.
    let number = text.to_str().and_then(|text| text.parse().ok()).filter(|n| !matches!(n, 0 | 2));
    number.with_context(|| {
        format!(
            "{FIRST_DESCRIPTOR} is {text:?}; set it to a descriptor such as 1 or 4, or unset it"
        )
    })
}
