//! The memory in which a column's values gather.

use sessionize_core::memory::prefetch;

/// The values of several rows in one column, which can be gone through twice.
pub(super) trait Run<T>: ExactSizeIterator<Item = T> + Clone {}

impl<T, I: ExactSizeIterator<Item = T> + Clone> Run<T> for I {}

/// Also starts to load the memory that as many again will take. The processor follows fewer columns than
/// a table has.
#[inline]
pub(super) fn extend<T>(values: &mut Vec<T>, more: impl Run<T>) {
    let lines = (more.len() * size_of::<T>()).div_ceil(64);
    values.extend(more);
    prefetch(&values[values.len()..], lines);
}

/// Takes a column's values, and leaves room for as many again, or for what a full batch took.
pub(super) fn take<T>(values: &mut Vec<T>) -> Vec<T> {
    const MOST_KEPT_BYTES: usize = 256 << 10;
    let kept = values.capacity().min(MOST_KEPT_BYTES / size_of::<T>());
    let room = Vec::with_capacity(kept.max(values.len() + values.len() / 8));
    std::mem::replace(values, room)
}

/// Values that are only counted while they are all the same. In most logs half the columns never vary, and
/// writing to so many places at once is more than the processor can prefetch.
#[derive(Default)]
pub(super) struct Cells<T> {
    /// It has no capacity while they are.
    values: Vec<T>,
    first: T,
    same: usize,
}

impl<T: Copy + PartialEq> Cells<T> {
    #[inline(always)]
    pub(super) fn push(&mut self, value: T) {
        if self.values.len() < self.values.capacity() {
            self.values.push(value);
        } else if self.values.is_empty() & (value == self.first) {
            self.same += 1;
        } else {
            self.push_other(value);
        }
    }

    #[inline]
    pub(super) fn extend(&mut self, values: impl Run<T>) {
        if self.values.capacity() > 0 {
            extend(&mut self.values, values);
        } else if values.clone().all(|value| value == self.first) {
            self.same += values.len();
        } else {
            values.for_each(|value| self.push(value));
        }
    }

    #[cold]
    fn push_other(&mut self, value: T) {
        if self.values.is_empty() && self.same == 0 {
            (self.first, self.same) = (value, 1);
        } else {
            self.values.extend(std::iter::repeat_n(self.first, std::mem::take(&mut self.same)));
            self.values.push(value);
        }
    }

    /// Takes the one value and its count, unless the values have varied.
    pub(super) fn take_if_same(&mut self) -> Option<(T, usize)> {
        (self.values.capacity() == 0).then(|| (self.first, std::mem::take(&mut self.same)))
    }

    pub(super) fn take(&mut self) -> Vec<T> {
        match self.take_if_same() {
            Some((value, count)) => vec![value; count],
            None => take(&mut self.values),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_come_back_whether_they_vary_or_not() {
        let (mut cells, mut by_runs) = (Cells::default(), Cells::default());
        for batch in [&[][..], &[0, 0], &[7, 7, 7], &[5], &[5, 5, 6, 5, 5, 5, 5], &[], &[1, 1]] {
            batch.iter().for_each(|value| cells.push(*value));
            assert_eq!(cells.take(), batch);
            batch.chunks(2).for_each(|run| by_runs.extend(run.iter().copied()));
            assert_eq!(by_runs.take(), batch);
        }
    }
}
