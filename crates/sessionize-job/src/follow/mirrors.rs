//! A thread for each mirror, so that one that is slow or down delays nothing else.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use sessionize_core::parallel::lock;
use sessionize_engine::{Mirror, Mode, Upstream};

use super::metrics::{MirrorMetrics, Shared};
use super::notices::Outage;
use crate::console;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const TIME_TO_FINISH: Duration = Duration::from_secs(4);

pub(super) struct Mirrors {
    /// Each holds at most one call, since an update takes all commits so far.
    wakers: Vec<mpsc::SyncSender<()>>,
    /// Disconnects when the last thread ends.
    finished: Receiver<()>,
    metrics: Shared,
    announced: u64,
}

impl Mirrors {
    pub(super) fn start(
        mirrors: Vec<Mirror>,
        upstream: &Upstream,
        metrics: &Shared,
    ) -> Result<Self> {
        let ((running, finished), mut wakers) = (mpsc::channel(), Vec::new());
        for (index, mirror) in mirrors.into_iter().enumerate() {
            lock(metrics).mirrors.push(MirrorMetrics::of(mirror.name()));
            let (waker, calls) = mpsc::sync_channel(1);
            let (upstream, metrics, _running) =
                (upstream.clone(), metrics.clone(), running.clone());
            let worker = Worker { mirror, index, upstream, metrics, _running };
            let spawned =
                thread::Builder::new().name("mirror".into()).spawn(move || worker.run(&calls));
            spawned.context("cannot start a thread for a mirror")?;
            wakers.push(waker);
        }
        Ok(Self { wakers, finished, metrics: metrics.clone(), announced: 0 })
    }

    /// Sets the mirrors going if `revision` is a new one.
    pub(super) fn announce(&mut self, revision: u64) {
        if std::mem::replace(&mut self.announced, revision) == revision {
            return;
        }
        for mirror in &mut lock(&self.metrics).mirrors {
            mirror.wanted = revision;
            mirror.oldest_waiting.get_or_insert_with(Instant::now);
        }
        for waker in &self.wakers {
            let _ = waker.try_send(());
        }
    }

    /// Gives them a few seconds to catch up.
    pub(super) fn finish(self) {
        drop(self.wakers);
        let _ = self.finished.recv_timeout(TIME_TO_FINISH);
        for mirror in lock(&self.metrics).mirrors.iter().filter(|m| m.held < m.wanted) {
            console::warn(format_args!(
                "the mirror {} is left behind; the next run with that --to catches it up",
                mirror.name
            ));
        }
    }
}

struct Worker {
    mirror: Mirror,
    index: usize,
    upstream: Upstream,
    metrics: Shared,
    _running: Sender<()>,
}

impl Worker {
    fn run(self, calls: &Receiver<()>) {
        let mut outage = Outage::default();
        while calls.recv().is_ok() {
            let mut wait = FIRST_RETRY;
            while let Err(error) = self.update() {
                outage.failed(&error);
                if !sleep_unless_closed(calls, wait) {
                    let _ = self.update();
                    return;
                }
                wait = (2 * wait).min(LONGEST_RETRY);
            }
            outage.ended(format_args!("the mirror {} has caught up", self.mirror.name()));
        }
    }

    fn update(&self) -> Result<()> {
        let wanted = lock(&self.metrics).mirrors[self.index].start_update();
        let outcome = self.mirror.update(&self.upstream, Mode::Apply);
        let metrics = &mut lock(&self.metrics).mirrors[self.index];
        match outcome {
            Ok(_) => (metrics.held, metrics.oldest_in_update) = (wanted, None),
            Err(_) => metrics.failures += 1,
        }
        metrics.is_up = outcome.is_ok();
        Ok(outcome.map(drop)?)
    }
}

/// Returns whether it slept the whole time. New commits do not cut it short.
fn sleep_unless_closed(calls: &Receiver<()>, time: Duration) -> bool {
    let until = Instant::now() + time;
    loop {
        match calls.recv_timeout(until.saturating_duration_since(Instant::now())) {
            Ok(()) => {}
            Err(error) => return error == RecvTimeoutError::Timeout,
        }
    }
}
