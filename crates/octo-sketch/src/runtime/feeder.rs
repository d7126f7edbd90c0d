//! A worker on the caller's own thread, which reports to a runtime's aggregator.

use std::sync::Arc;

use crossbeam_channel::Sender;

use super::shared::Shared;
use super::threads::Report;
use crate::{Error, Plan, Threshold, Worker};

/// So many deltas make a report, which bounds the memory of the aggregator's queue.
const REPORT_DELTAS: usize = 1024;

/// Counts on the thread that has the items, so nothing is copied and no one thread sees them all. It
/// follows the runtime's threshold. Dropping it loses what it holds back, so [`flush`](Self::flush) first.
pub struct Feeder<P: Plan> {
    plan: P,
    worker: P::Worker,
    outbox: Outbox<P>,
}

struct Outbox<P: Plan> {
    deltas: Vec<P::Delta>,
    reports: Sender<Option<Report<P::Delta>>>,
    shared: Arc<Shared<P::Parent>>,
    threshold: Threshold,
}

impl<P: Plan> Outbox<P> {
    #[inline]
    fn push(&mut self, delta: P::Delta) -> Result<(), Error> {
        self.deltas.push(delta);
        if self.deltas.len() < REPORT_DELTAS { Ok(()) } else { self.send() }
    }

    fn send(&mut self) -> Result<(), Error> {
        let deltas = std::mem::replace(&mut self.deltas, Vec::with_capacity(REPORT_DELTAS));
        let sent = self.reports.send(Some(Report { deltas, weight: 0, flushed: false }));
        self.threshold = self.shared.threshold();
        self.shared.check().and(sent.map_err(|_| Error::Closed))
    }
}

impl<P: Plan> Feeder<P> {
    pub(super) fn new(
        plan: P,
        index: usize,
        reports: Sender<Option<Report<P::Delta>>>,
        shared: Arc<Shared<P::Parent>>,
    ) -> Self {
        let outbox = Outbox { deltas: Vec::new(), reports, threshold: shared.threshold(), shared };
        Self { worker: plan.worker(index), plan, outbox }
    }

    /// Counts `item` as `weight` occurrences. Blocks while the aggregator's queue is full.
    #[inline]
    pub fn insert(&mut self, item: &P::Item, weight: u64) -> Result<(), Error> {
        let Self { plan, worker, outbox } = self;
        worker.insert(plan.prepare(item, weight), outbox.threshold, &mut |delta| outbox.push(delta))
    }

    /// Sends off all that it holds. The parent has that once the runtime's next flush returns.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.worker.flush(&mut |delta| self.outbox.push(delta))?;
        self.outbox.send()
    }
}
