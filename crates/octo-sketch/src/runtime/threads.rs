//! The loops of the workers and of the aggregator. Each sleeps on its channel, and ends when the
//! channel before it or after it does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use core_affinity::CoreId;
use crossbeam_channel::{Receiver, Sender};

use super::adaptive::{Adaptive, Controller};
use super::batch::Batch;
use super::shared::Shared;
use crate::{Aggregator, Error, Worker};

pub(super) const AGGREGATOR: &str = "octo-aggregator";

pub(super) enum Order {
    Count(Batch),
    Flush,
}

/// A worker's answer to one order.
pub(super) struct Report<D> {
    pub(super) deltas: Vec<D>,
    pub(super) weight: u64,
    pub(super) flushed: bool,
}

/// What a flush waits for.
pub(super) enum Event {
    WorkerFlushed,
    ThreadFailed,
}

/// What every thread starts with.
pub(super) struct Context<A> {
    pub(super) shared: Arc<Shared<A>>,
    pub(super) events: Sender<Event>,
    pub(super) core: Option<CoreId>,
}

impl<A: Send + Sync + 'static> Context<A> {
    /// Runs `body` on a new thread. It keeps its channels open until a panic has been recorded,
    /// so whoever finds them closed also finds the cause.
    pub(super) fn spawn(
        self,
        name: String,
        mut body: impl FnMut(&Self) + Send + 'static,
    ) -> Result<JoinHandle<()>, Error> {
        let thread = name.clone();
        let spawned = thread::Builder::new().name(name.clone()).spawn(move || {
            if let Some(core) = self.core {
                core_affinity::set_for_current(core);
            }
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| body(&self))) {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("it panicked");
                self.fail(Error::ThreadFailed { thread, cause: cause.into() });
            }
        });
        spawned.map_err(|error| Error::ThreadFailed { thread: name, cause: error.to_string() })
    }

    /// Records why this thread is about to end, and wakes a flush that waits for it.
    fn fail(&self, error: Error) {
        self.shared.failure.get_or_init(|| error);
        self.events.send(Event::ThreadFailed).ok();
    }

    pub(super) fn work<W: Worker>(
        &self,
        worker: &mut W,
        orders: &Receiver<Order>,
        reports: &Sender<Option<Report<W::Delta>>>,
    ) {
        let mut expected = 0;
        for order in orders {
            let mut deltas = Vec::with_capacity(expected);
            let mut weight = 0_u64;
            let flushed = matches!(order, Order::Flush);
            if let Order::Count(batch) = order {
                let threshold = self.shared.threshold();
                for input in batch.inputs() {
                    weight = weight.saturating_add(input.weight);
                    worker.insert(input, threshold, &mut |delta| deltas.push(delta));
                }
                expected = deltas.len() + deltas.len() / 4;
            } else {
                worker.flush(&mut |delta| deltas.push(delta));
            }
            if reports.send(Some(Report { deltas, weight, flushed })).is_err() {
                return;
            }
        }
    }

    pub(super) fn aggregate(
        &self,
        reports: &Receiver<Option<Report<A::Delta>>>,
        adaptive: Option<Adaptive>,
    ) where
        A: Aggregator,
    {
        let shared = &*self.shared;
        let mut controller = adaptive.map(|settings| Controller::new(settings, Instant::now()));
        let mut applied = 0_u64;
        while let Ok(Some(Report { deltas, weight, flushed })) = reports.recv() {
            if let Ok(Some(parent)) = shared.parent.write().as_deref_mut()
                && let Err(error) = deltas.into_iter().try_for_each(|delta| parent.apply(delta))
            {
                return self.fail(error);
            }
            applied = applied.saturating_add(weight);
            shared.applied.store(applied, SeqCst);
            if flushed {
                self.events.send(Event::WorkerFlushed).ok();
            } else if let Some(controller) = &mut controller {
                let next = controller.step(Instant::now(), reports.len(), shared.threshold());
                shared.set_threshold(next);
            }
        }
    }
}
