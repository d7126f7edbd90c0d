//! Runs a child under ptrace, counts its changes to a directory, and makes one of them go wrong.
//!
//! Tracing needs no hooks in the binary, and unlike `LD_PRELOAD` it sees raw system calls.
//! Sleeps end at once, so that the pauses between tries at a mirror take no time.

mod calls;
mod launcher;

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::libc;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use self::calls::{Effect, Registers};
use super::fault::{Ending, FaultKind, Launch, Unsynced};

pub(super) const IS_SUPPORTED: bool = true;

/// A run takes a fraction of a second; one that takes this long hangs.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn run(launch: &Launch<'_>, unsynced: &mut Unsynced) -> Result<Ending> {
    // The shell holds the binary back until the tracer is attached and sends a line.
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", r#"read -r go && exec "$0" "$@""#]).arg(launch.binary).args(launch.args);
    shell.current_dir(launch.dir).process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = launcher::spawn(shell)?;
    let pid = Pid::from_raw(child.id().cast_signed());
    let (mut stdin, stderr) = child.stdin.take().zip(child.stderr.take()).context("no pipes")?;
    let options = Options::PTRACE_O_TRACESECCOMP
        | Options::PTRACE_O_TRACESYSGOOD
        | Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_EXITKILL;
    ptrace::seize(pid, options).context("cannot trace a child; this system must allow ptrace")?;

    thread::scope(|scope| {
        // A child that ends early closes the pipe, which is no error.
        scope.spawn(move || stdin.write_all(&[b"\n", launch.input].concat()).ok());
        let stderr = scope.spawn(|| io::read_to_string(stderr));
        let (running, ended) = mpsc::channel::<()>();
        let watchdog = scope.spawn(move || {
            ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout)
                && kill(pid, Signal::SIGKILL).is_ok()
        });
        let (inside, renamed_into, ending) = Default::default();
        let mut tracer = Tracer { launch, unsynced, pid, inside, renamed_into, ending };
        let followed = tracer.follow();
        drop(running);
        followed?;
        let hung = watchdog.join().unwrap_or(true);
        let struck = tracer.ending.struck.as_deref().unwrap_or("none");
        ensure!(!hung, "it hung for {PATIENCE:?} (the call that failed: {struck})");
        let unsynced = &tracer.renamed_into;
        ensure!(
            tracer.ending.code != Some(0) || unsynced.is_empty(),
            "it succeeded, but never synced {unsynced:?} after a rename (the call that failed: {struck})"
        );
        let stderr = stderr.join().ok().context("cannot read the child's errors")??;
        Ok(Ending { stderr, ..tracer.ending })
    })
}

/// What is left to do when a thread returns from its call.
enum OnReturn {
    /// Give this result for a call that was spoiled.
    Answer(Box<Registers>, i64),
    NoteSync(PathBuf),
}

struct Tracer<'a> {
    launch: &'a Launch<'a>,
    unsynced: &'a mut Unsynced,
    pid: Pid,
    /// The threads that will stop again when their call returns.
    inside: HashMap<Pid, OnReturn>,
    /// The directories, bar those for staging, that have not been synced since a rename into them.
    renamed_into: BTreeSet<PathBuf>,
    ending: Ending,
}

impl Tracer<'_> {
    /// Returns once the child is gone, also after an error.
    fn follow(&mut self) -> Result<()> {
        let (group, mut outcome) = (Pid::from_raw(-self.pid.as_raw()), Ok(()));
        loop {
            let step = match waitpid(group, Some(WaitPidFlag::__WALL))? {
                WaitStatus::Exited(thread, code) if thread == self.pid => {
                    self.ending.code = Some(code);
                    return outcome;
                }
                WaitStatus::Signaled(thread, ..) if thread == self.pid => return outcome,
                WaitStatus::Exited(thread, _) | WaitStatus::Signaled(thread, ..) => {
                    self.inside.remove(&thread);
                    Ok(())
                }
                WaitStatus::PtraceEvent(..) | WaitStatus::PtraceSyscall(_) if self.is_killed() => {
                    Ok(())
                }
                WaitStatus::PtraceEvent(thread, _, libc::PTRACE_EVENT_SECCOMP) => {
                    self.on_call(thread)
                }
                WaitStatus::PtraceSyscall(thread) => self.on_return(thread),
                WaitStatus::PtraceEvent(thread, ..) => {
                    ptrace::cont(thread, None).map_err(Into::into)
                }
                WaitStatus::Stopped(thread, signal) => {
                    ptrace::cont(thread, signal).map_err(Into::into)
                }
                WaitStatus::Continued(_) | WaitStatus::StillAlive => Ok(()),
            };
            // A stopped thread vanishes when another one ends the process.
            if let Err(error) = step
                && error.downcast_ref() != Some(&Errno::ESRCH)
            {
                kill(self.pid, Signal::SIGKILL)?;
                outcome = outcome.and(Err(error.context("cannot follow the child")));
            }
        }
    }

    fn on_call(&mut self, thread: Pid) -> Result<()> {
        let Some(on_return) = self.enter(thread)? else { return Ok(ptrace::cont(thread, None)?) };
        self.inside.insert(thread, on_return);
        Ok(ptrace::syscall(thread, None)?)
    }

    fn on_return(&mut self, thread: Pid) -> Result<()> {
        match self.inside.remove(&thread).context("a thread returns from an unknown call")? {
            OnReturn::Answer(registers, result) => {
                ptrace::setregs(thread, registers.returning(result))?
            }
            OnReturn::NoteSync(file) => unless_gone(self.unsynced.after_sync(&file))?,
        }
        Ok(ptrace::cont(thread, None)?)
    }

    fn is_killed(&self) -> bool {
        self.ending.struck.is_some() && !self.fills_disk()
    }

    fn fills_disk(&self) -> bool {
        self.launch.fault.is_some_and(|fault| fault.kind == FaultKind::FullDisk)
    }

    fn enter(&mut self, thread: Pid) -> Result<Option<OnReturn>> {
        let registers = Registers(ptrace::getregs(thread)?);
        let answer = |result| {
            ptrace::setregs(thread, registers.spoiled())?;
            Ok(Some(OnReturn::Answer(Box::new(registers), result)))
        };
        if registers.is_sleep() {
            return answer(0);
        }
        let call =
            registers.change(thread).filter(|call| call.path.starts_with(self.launch.watched));
        let Some(call) = call else { return Ok(None) };
        self.ending.calls += 1;
        self.ending.spilled |= call.effect == Effect::CreateUnnamed;

        let strikes = self.launch.fault.is_some_and(|fault| fault.call == self.ending.calls);
        if strikes {
            let path = call.path.strip_prefix(self.launch.dir).unwrap_or(&call.path);
            self.ending.struck = Some(format!("{:?} {}", call.effect, path.display()));
        }
        if strikes && !self.fills_disk() {
            kill(self.pid, Signal::SIGKILL)?;
        } else if strikes || self.ending.struck.is_some() && call.effect.takes_space() {
            return answer(-i64::from(libc::ENOSPC));
        } else if call.effect == Effect::Sync {
            self.renamed_into.remove(&call.path);
            return Ok(Some(OnReturn::NoteSync(call.handle)));
        } else if must_be_synced(call.effect, &call.path) {
            self.renamed_into.extend(call.path.parent().map(PathBuf::from));
        } else if matches!(call.effect, Effect::Write | Effect::Resize) {
            unless_gone(self.unsynced.before_write(&call.handle))?;
        }
        Ok(None)
    }
}

/// Whether the directory of `path` must be synced after this call. Incoming parts count only once they
/// have a manifest, as a read that starts over throws them away.
fn must_be_synced(effect: Effect, path: &Path) -> bool {
    let lies_in = |name, depth| path.ancestors().nth(depth).is_some_and(|dir| dir.ends_with(name));
    if lies_in("incoming", 2) {
        effect == Effect::Create && path.ends_with(".manifest")
    } else {
        effect == Effect::Rename && !lies_in("staging", 1)
    }
}

fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    result
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::sim::fault::Fault;

    /// Creates and writes `out/a`, then `out/b`; returns the exit code and the files.
    fn write_two_files(kind: FaultKind, call: usize) -> (Option<i32>, [Option<String>; 2]) {
        let scratch = tempfile::tempdir().unwrap();
        let dir = &scratch.path().canonicalize().unwrap();
        let watched = &dir.join("out");
        fs::create_dir(watched).unwrap();
        let args = &["-c", "printf 0 >unwatched; printf 1 >out/a; printf 2 >out/b || exit 7"]
            .map(String::from);
        let (binary, fault) = (Path::new("/bin/sh"), Some(Fault { kind, call }));
        let launch = Launch { binary, args, dir, input: b"", watched, fault };
        let ending = run(&launch, &mut Unsynced::default()).unwrap();
        (ending.code, ["a", "b"].map(|name| fs::read_to_string(watched.join(name)).ok()))
    }

    #[test]
    fn a_fault_stops_exactly_the_chosen_call() {
        let text = |text: &str| Some(text.to_owned());
        assert_eq!(write_two_files(FaultKind::Kill, 1), (None, [None, None]));
        assert_eq!(write_two_files(FaultKind::Kill, 4), (None, [text("1"), text("")]));
        assert_eq!(write_two_files(FaultKind::Kill, 5), (Some(0), [text("1"), text("2")]));
        assert_eq!(write_two_files(FaultKind::FullDisk, 2), (Some(7), [text(""), None]));
    }
}
