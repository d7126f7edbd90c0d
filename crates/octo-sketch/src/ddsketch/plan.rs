//! DDSketch across threads: a byte for each bucket, promoted at the threshold.

use super::{DdSketch, FRACTION_BITS};
use crate::traits::gather;
use crate::{Aggregator, Error, Input, Plan, Threshold, Worker};

/// Builds a [`DdSketch`] and its workers.
///
/// Until a flush the parent lacks the buckets that few values fell in, which pulls tail quantiles
/// towards the middle.
#[derive(Clone, Debug, Default)]
pub struct DdSketchPlan(DdSketch);

impl DdSketchPlan {
    /// A plan for the sketch that [`DdSketch::new`] builds.
    pub fn new(relative_error: f64) -> Result<Self, Error> {
        DdSketch::new(relative_error).map(Self)
    }
}

impl Plan for DdSketchPlan {
    type Item = f64;
    type Delta = DdSketchDelta;
    type Worker = DdSketchWorker;
    type Parent = DdSketch;

    #[inline]
    fn prepare<'a>(&self, item: &'a f64, weight: u64) -> Input<'a> {
        Input { hash: item.to_bits(), key: &[], weight }
    }

    fn worker(&self, _: usize) -> DdSketchWorker {
        let shift = FRACTION_BITS - self.0.precision;
        DdSketchWorker { shift, counters: vec![0; 1 << (64 - shift)], occupied: Vec::new() }
    }

    fn parent(&self) -> DdSketch {
        self.0.clone()
    }
}

/// A change to a [`DdSketch`]: a value that stands for a bucket, and a count.
#[derive(Clone, Copy, Debug)]
pub struct DdSketchDelta {
    /// The worker's, which tells its precision.
    shift: u8,
    value: f64,
    count: u64,
}

/// The worker of a [`DdSketchPlan`].
#[derive(Clone, Debug)]
pub struct DdSketchWorker {
    shift: u8,
    /// By the top bits of the value, sign included. Only the few pages in use are ever touched.
    counters: Vec<u8>,
    /// The counters marked `LISTED`, so that a flush need not scan them all.
    occupied: Vec<u32>,
}

/// The bit of a counter that no threshold reaches.
const LISTED: u8 = 0x80;

impl Worker for DdSketchWorker {
    type Delta = DdSketchDelta;

    #[inline]
    fn count(
        &mut self,
        input: Input<'_>,
        threshold: Threshold,
        promote: &mut impl FnMut(DdSketchDelta),
    ) {
        let value = f64::from_bits(input.hash);
        if value.is_nan() {
            return;
        }
        let bucket = (input.hash >> self.shift) as u32;
        let counter = &mut self.counters[bucket as usize];
        if *counter == 0 {
            self.occupied.push(bucket);
        }
        *counter &= !LISTED;
        if let Some(count) = gather(counter, input.weight, threshold) {
            promote(DdSketchDelta { shift: self.shift, value, count });
        }
        *counter |= LISTED;
    }

    fn release(&mut self, promote: &mut impl FnMut(DdSketchDelta)) {
        for bucket in self.occupied.drain(..) {
            let count = std::mem::take(&mut self.counters[bucket as usize]) & !LISTED;
            if count > 0 {
                let value = f64::from_bits(u64::from(bucket) << self.shift);
                promote(DdSketchDelta { shift: self.shift, value, count: count.into() });
            }
        }
    }
}

impl Aggregator for DdSketch {
    type Delta = DdSketchDelta;

    #[inline]
    fn apply(&mut self, delta: DdSketchDelta) -> Result<(), Error> {
        if delta.shift != FRACTION_BITS - self.precision {
            return Err(Error::ForeignDelta);
        }
        self.insert_many(delta.value, delta.count);
        Ok(())
    }
}
