//! What is added up for a group.

use octo_sketch::DdSketch;

use super::answer::Figure;
use super::question::MOST_STEPS;

pub(super) trait Sums: Default + Send {
    fn merge(&mut self, other: Self);

    /// The figure of the measure in this place.
    fn figure(&self, at: usize) -> Figure;
}

/// One thread's sums, by the numbers of their groups.
#[derive(Default)]
pub(super) struct Tally<S>(pub Vec<S>);

impl<S: Sums> Tally<S> {
    pub(super) fn make_room(&mut self, groups: usize) {
        // A question without groups counts in the first.
        if self.0.len() < groups.max(1) {
            self.0.resize_with(groups.max(1), S::default);
        }
    }

    pub(super) fn merged(all: Vec<Self>, groups: usize) -> Vec<S> {
        let mut all = all.into_iter();
        let mut first = all.next().unwrap_or_default();
        first.make_room(groups);
        for other in all {
            first.0.iter_mut().zip(other.0).for_each(|(sums, more)| sums.merge(more));
        }
        first.0
    }
}

/// The measures of visits, or how many visits reached each step.
#[derive(Clone, Copy)]
pub(super) struct Counts<const N: usize>(pub [u64; N]);

pub(super) type VisitSums = Counts<5>;
pub(super) type StepSums = Counts<MOST_STEPS>;

impl<const N: usize> Default for Counts<N> {
    fn default() -> Self {
        Self([0; N])
    }
}

impl<const N: usize> Sums for Counts<N> {
    fn merge(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, more)| *sum = sum.saturating_add(more));
    }

    fn figure(&self, at: usize) -> Figure {
        Figure::Count(self.0[at])
    }
}

#[derive(Default)]
pub(super) struct HitSums {
    pub counts: Counts<5>,
    /// Most groups are small, so they keep their latencies until a sketch is smaller.
    few: Vec<f32>,
    many: Option<Box<DdSketch>>,
}

const MOST_KEPT: usize = 1024;

impl HitSums {
    /// Returns about how many bytes that took.
    #[inline]
    pub(super) fn add_latency(&mut self, millis: f64) -> usize {
        if let Some(sketch) = &mut self.many {
            sketch.insert(millis * 1000.0);
            return 0;
        }
        self.few.push(millis as f32);
        if self.few.len() == MOST_KEPT {
            let sketch = self.many.insert(Box::default());
            std::mem::take(&mut self.few)
                .into_iter()
                .for_each(|it| sketch.insert(f64::from(it) * 1000.0));
        }
        2 * size_of::<f32>()
    }
}

impl Sums for HitSums {
    fn merge(&mut self, mut other: Self) {
        self.counts.merge(other.counts);
        if self.many.is_none() && (other.many.is_some() || self.few.is_empty()) {
            std::mem::swap(&mut self.many, &mut other.many);
            std::mem::swap(&mut self.few, &mut other.few);
        }
        if let Some((sketch, more)) = self.many.as_mut().zip(other.many) {
            sketch.merge(&more).expect("all sketches have the default error");
        }
        other.few.into_iter().for_each(|millis| _ = self.add_latency(millis.into()));
    }

    fn figure(&self, at: usize) -> Figure {
        if at < self.counts.0.len() {
            return self.counts.figure(at);
        }
        let rank = |count: u64| Some(count.checked_sub(1)? * 95 / 100);
        let micros = match &self.many {
            Some(sketch) => rank(sketch.count()).and_then(|rank| sketch.at_rank(rank)),
            None => rank(self.few.len() as u64).map(|rank| {
                f64::from(*self.few.clone().select_nth_unstable_by(rank as usize, f32::total_cmp).1)
                    * 1000.0
            }),
        };
        micros.map_or(Figure::Null, |micros| Figure::Real(micros.round() / 1000.0))
    }
}
