//! The three roles of a sketch: many workers count, one aggregator answers, a plan matches them.

use crate::Error;

/// How much a worker's counter gathers before it is promoted: from 1 to 127, so that a signed
/// byte holds whatever stays behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Threshold(u8);

impl Threshold {
    /// Every change is promoted at once.
    pub const MIN: Self = Self(1);
    /// The fewest deltas, and the longest lag.
    pub const MAX: Self = Self(127);

    /// The threshold nearest to `value`.
    #[inline]
    pub const fn new(value: u8) -> Self {
        Self(match value {
            0 => 1,
            1..=127 => value,
            _ => 127,
        })
    }

    /// The threshold `epsilon * norm / reach`, whose lag stays within an error of `epsilon * norm`.
    ///
    /// `norm` is the stream's total weight for Count-Min, and half its L2 norm for Count sketch.
    /// `reach` is how many workers one key can go to: 1 if routed by key, otherwise all of them.
    pub fn for_error(epsilon: f64, norm: f64, reach: usize) -> Self {
        Self::new((epsilon * norm / reach.max(1) as f64) as u8)
    }

    /// The threshold as a number.
    #[inline]
    pub const fn get(self) -> u8 {
        self.0
    }
}

impl Default for Threshold {
    fn default() -> Self {
        Self(31)
    }
}

/// One item, hashed once and ready for any worker of the plan that prepared it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Input<'a> {
    /// The key's hash under the plan's seed. A sketch of numbers puts the number's bits here.
    pub hash: u64,
    /// The key, which may be empty if the sketch keeps no keys.
    pub key: &'a [u8],
    /// How many times the item occurred.
    pub weight: u64,
}

impl<'a> Input<'a> {
    /// An input for a plan of your own, or for a key whose hash is already known. The plans of
    /// this crate hash a key by [`hash_key`](crate::hash_key) with their seed, or 0 if they have none.
    #[inline]
    pub const fn new(hash: u64, key: &'a [u8], weight: u64) -> Self {
        Self { hash, key, weight }
    }
}

/// The promotion rule of an unsigned one-byte counter: adds `weight`, and if that reaches
/// `threshold`, zeroes the counter and returns the amount to promote.
#[inline]
pub(crate) fn gather(counter: &mut u8, weight: u64, threshold: Threshold) -> Option<u64> {
    let amount = weight.saturating_add(u64::from(*counter));
    let due = amount >= u64::from(threshold.get());
    *counter = if due { 0 } else { amount as u8 };
    due.then_some(amount)
}

/// What a closure that takes a worker's deltas may return: `()`, or `Result<(), E>`.
pub trait Outcome {
    /// The outcome of promoting nothing.
    const OK: Self;

    /// Takes on `later`, unless `self` is an error already.
    fn keep_first_error(&mut self, later: Self);
}

impl Outcome for () {
    const OK: Self = ();

    #[inline]
    fn keep_first_error(&mut self, (): ()) {}
}

impl<E> Outcome for Result<(), E> {
    const OK: Self = Ok(());

    #[inline]
    fn keep_first_error(&mut self, later: Self) {
        if later.is_err() && self.is_ok() {
            *self = later;
        }
    }
}

/// The part of a sketch that one thread owns: one-byte counters that fit its cache.
///
/// Call [`insert`](Self::insert) and [`flush`](Self::flush). A worker of your own implements
/// [`count`](Self::count) and [`release`](Self::release), which have no errors to pass on.
pub trait Worker {
    /// A change to the parent.
    type Delta;

    /// Does the work of [`insert`](Self::insert).
    fn count(
        &mut self,
        input: Input<'_>,
        threshold: Threshold,
        promote: &mut impl FnMut(Self::Delta),
    );

    /// Does the work of [`flush`](Self::flush).
    fn release(&mut self, promote: &mut impl FnMut(Self::Delta));

    /// Counts `input`, and hands `promote` a delta for each counter that reaches `threshold`.
    /// The threshold may differ from call to call. Returns the first error of `promote`, if any.
    #[inline]
    fn insert<R: Outcome>(
        &mut self,
        input: Input<'_>,
        threshold: Threshold,
        promote: &mut impl FnMut(Self::Delta) -> R,
    ) -> R {
        let mut outcome = R::OK;
        self.count(input, threshold, &mut |delta| outcome.keep_first_error(promote(delta)));
        outcome
    }

    /// Promotes everything held back, and returns the first error of `promote`, if any. The worker
    /// stays usable.
    ///
    /// With several workers of a top-k sketch or of UnivMon, flush all of them and then all of them
    /// again, so that the parent judges each candidate key by complete counters.
    fn flush<R: Outcome>(&mut self, promote: &mut impl FnMut(Self::Delta) -> R) -> R {
        let mut outcome = R::OK;
        self.release(&mut |delta| outcome.keep_first_error(promote(delta)));
        outcome
    }
}

/// The parent: the full-width sketch that answers queries.
pub trait Aggregator {
    /// A change promoted by a worker.
    type Delta;

    /// Applies a delta. One from a worker of a plan with other dimensions or another seed is
    /// refused with [`Error::ForeignDelta`], and leaves the parent as it was.
    fn apply(&mut self, delta: Self::Delta) -> Result<(), Error>;
}

/// A sketch that can absorb another.
pub trait Merge {
    /// Makes `self` the sketch of both streams. If their dimensions or seeds differ, returns
    /// [`Error::GeometryMismatch`] and leaves `self` as it was.
    fn merge(&mut self, other: &Self) -> Result<(), Error>;
}

/// A sketch's dimensions and seed, from which workers and a parent that agree are built.
///
/// Other crates may implement it, [`Worker`] and [`Aggregator`]: any method added later will have
/// a default.
pub trait Plan {
    /// What is counted: `[u8]` for keys, `f64` for measurements.
    type Item: ?Sized;
    /// What workers send to the parent.
    type Delta;
    /// The per-thread part.
    type Worker: Worker<Delta = Self::Delta>;
    /// The part that answers queries.
    type Parent: Aggregator<Delta = Self::Delta>;

    /// Hashes `item`, which occurred `weight` times.
    fn prepare<'a>(&self, item: &'a Self::Item, weight: u64) -> Input<'a>;

    /// An empty worker. Workers that make random choices seed them with `index`.
    fn worker(&self, index: usize) -> Self::Worker;

    /// An empty parent.
    fn parent(&self) -> Self::Parent;

    /// The most that one worker withholds from one counter, if no threshold since its last flush
    /// exceeded `threshold`.
    fn lag(&self, threshold: Threshold) -> u64 {
        u64::from(threshold.get()) - 1
    }
}
