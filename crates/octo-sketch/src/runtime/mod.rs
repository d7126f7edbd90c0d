//! Threads for a plan: the caller dispatches batches to workers, which report to one aggregator.
//!
//! Invariant: no call waits on a thread that has died. A send fails once its receiver is gone,
//! and a flush is woken by the failure.

mod adaptive;
mod batch;
mod config;
mod feeder;
mod shared;
mod threads;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

pub use adaptive::Adaptive;
use batch::Batch;
pub use config::{Config, Routing};
pub use feeder::Feeder;
pub use shared::ReadHandle;
use shared::Shared;
use threads::{AGGREGATOR, Context, Event, Order, Report};

use crate::hash::{reduce, remix};
use crate::{Error, Plan};

/// No sketch uses this lane, so the choice of a worker says nothing about a key's cells.
const ROUTING_LANE: u64 = 0x726f_7574_696e_6721;

/// One worker's queue, and the batch that is being filled for it.
struct Lane {
    orders: Sender<Order>,
    pending: Batch,
}

/// Feeds a sketch through worker threads. Dropping it is [`close`](Self::close) without the result.
pub struct Runtime<P: Plan> {
    plan: P,
    routing: Routing,
    batch_items: usize,
    /// Empty once the runtime has stopped.
    lanes: Vec<Lane>,
    turn: usize,
    events: Receiver<Event>,
    /// `None` ends the aggregator, though there may still be feeders.
    reports: Sender<Option<Report<P::Delta>>>,
    /// How many workers and feeders there have been.
    workers_made: usize,
    shared: Arc<Shared<P::Parent>>,
    threads: Vec<JoinHandle<()>>,
}

impl<P: Plan> Runtime<P> {
    /// Starts the workers and the aggregator.
    pub fn start(plan: P, config: &Config) -> Result<Self, Error>
    where
        P::Delta: Send + 'static,
        P::Worker: Send + 'static,
        P::Parent: Send + Sync + 'static,
    {
        config.check()?;
        let shared = Arc::new(Shared::new(&plan, config));
        // At most one event for each worker's flush and one for each thread's failure.
        let (event_sender, events) = unbounded();
        let cores = config.pin_cores.then(core_affinity::get_core_ids).flatten();
        let mut cores = cores.into_iter().flatten().cycle();
        let mut context = || Context {
            shared: Arc::clone(&shared),
            events: event_sender.clone(),
            core: cores.next(),
        };

        let (report_sender, reports) = bounded(config.report_capacity());
        let (mut lanes, mut threads) = (Vec::new(), Vec::new());
        for index in 0..config.workers {
            let (orders, inbox) = bounded(config.queue_batches);
            let (mut worker, outbox) = (plan.worker(index), report_sender.clone());
            let work = move |context: &Context<_>| context.work(&mut worker, &inbox, &outbox);
            threads.push(context().spawn(format!("octo-worker-{index}"), work)?);
            lanes.push(Lane { orders, pending: Batch::default() });
        }
        let Config { routing, batch_items, adaptive, .. } = *config;
        let aggregate = move |context: &Context<P::Parent>| context.aggregate(&reports, adaptive);
        threads.push(context().spawn(AGGREGATOR.to_owned(), aggregate)?);
        Ok(Self {
            plan,
            routing,
            batch_items,
            lanes,
            turn: 0,
            events,
            reports: report_sender,
            workers_made: config.workers,
            shared,
            threads,
        })
    }

    /// A handle for live queries.
    pub fn reader(&self) -> ReadHandle<P::Parent> {
        ReadHandle(Arc::clone(&self.shared))
    }

    /// A worker for another thread of yours. [`ReadHandle::lag`] does not cover its items.
    pub fn feeder(&mut self) -> Feeder<P>
    where
        P: Clone,
    {
        self.workers_made += 1;
        Feeder::new(
            self.plan.clone(),
            self.workers_made - 1,
            self.reports.clone(),
            Arc::clone(&self.shared),
        )
    }

    /// Counts `item` as `weight` occurrences. Blocks while its worker's queue is full.
    #[inline]
    pub fn insert(&mut self, item: &P::Item, weight: u64) -> Result<(), Error> {
        let (input, workers) = (self.plan.prepare(item, weight), self.lanes.len());
        let index = match self.routing {
            Routing::ByKey => reduce(remix(input.hash, ROUTING_LANE), workers),
            Routing::RoundRobin => {
                self.turn = if self.turn + 1 < workers { self.turn + 1 } else { 0 };
                self.turn
            }
        };
        let Some(lane) = self.lanes.get_mut(index) else { return self.check_open() };
        lane.pending.push(input);
        // This thread is the only writer, so it needs no locked instruction.
        let accepted = &self.shared.accepted.0;
        accepted.store(accepted.load(Relaxed).saturating_add(input.weight), Relaxed);
        if lane.pending.is_full(self.batch_items) {
            let batch = lane.pending.take();
            self.send(index, Order::Count(batch))?;
        }
        Ok(())
    }

    /// Sends off the batches that are not full, without waiting for them to be counted. Call it
    /// when the stream pauses, to keep live reads fresh for less than a flush costs.
    pub fn dispatch(&mut self) -> Result<(), Error> {
        self.check_open()?;
        for index in 0..self.lanes.len() {
            if !self.lanes[index].pending.is_empty() {
                let batch = self.lanes[index].pending.take();
                self.send(index, Order::Count(batch))?;
            }
        }
        Ok(())
    }

    /// Returns once the parent holds everything inserted so far.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.dispatch()?;
        // In the second round, the keys that workers name are judged by complete counters.
        self.flush_workers()?;
        self.flush_workers()?;
        self.shared.mark_flushed();
        Ok(())
    }

    /// Flushes and ends the threads. Read handles keep working; closing again changes nothing.
    pub fn close(&mut self) -> Result<(), Error> {
        let flushed = if self.lanes.is_empty() { Ok(()) } else { self.flush() };
        self.lanes.clear();
        self.reports.send(None).ok();
        for thread in self.threads.drain(..) {
            // A thread records its own panic.
            thread.join().ok();
        }
        flushed.and(self.shared.check())
    }

    /// Closes the runtime and takes the parent, after which read handles fail.
    pub fn finish(mut self) -> Result<P::Parent, Error> {
        self.close()?;
        let mut parent = self.shared.parent.write().map_err(|_| self.shared.cause())?;
        parent.take().ok_or(Error::Closed)
    }

    fn flush_workers(&mut self) -> Result<(), Error> {
        let workers = self.lanes.len();
        (0..workers).try_for_each(|index| self.send(index, Order::Flush))?;
        let flushed = |_| matches!(self.events.recv(), Ok(Event::WorkerFlushed));
        if (0..workers).all(flushed) { Ok(()) } else { Err(self.abandon()) }
    }

    fn send(&mut self, index: usize, order: Order) -> Result<(), Error> {
        let sent = self.shared.check().is_ok() && self.lanes[index].orders.send(order).is_ok();
        if sent { Ok(()) } else { Err(self.abandon()) }
    }

    /// Lets the surviving threads end, and returns why.
    #[cold]
    fn abandon(&mut self) -> Error {
        self.lanes.clear();
        self.shared.cause()
    }

    fn check_open(&self) -> Result<(), Error> {
        self.shared.check()?;
        if self.lanes.is_empty() { Err(Error::Closed) } else { Ok(()) }
    }
}

impl<P: Plan> Drop for Runtime<P> {
    fn drop(&mut self) {
        self.close().ok();
    }
}
