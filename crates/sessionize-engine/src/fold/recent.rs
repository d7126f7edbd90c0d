//! The periods that a thread has open: a few at a time in an ordered log, all in a shuffled one.

/// While periods come in order, no more than this many stay open, so that few buffers serve all.
const IN_ORDER: usize = 32;

/// A bounded map from a period's number to a value whose buffers are reused.
pub(super) struct Recent<T> {
    entries: Vec<(i64, T)>,
    used: usize,
    capacity: usize,
    last: usize,
    newest: i64,
    /// How many of those in use were opened after a newer one.
    out_of_order: usize,
    index: foldhash::HashMap<i64, usize>,
}

impl<T: Default> Recent<T> {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            entries: Vec::new(),
            used: 0,
            capacity: capacity.max(1),
            last: 0,
            newest: i64::MIN,
            out_of_order: 0,
            index: Default::default(),
        }
    }

    /// If there is no room for `period`, all others are first passed to `take`, which empties them.
    #[inline]
    pub(super) fn get(&mut self, period: i64, take: impl FnMut(i64, &mut T)) -> &mut T {
        if self.entries[..self.used].get(self.last).is_none_or(|(last, _)| *last != period) {
            self.switch_to(period, take);
        }
        &mut self.entries[self.last].1
    }

    #[inline(never)]
    fn switch_to(&mut self, period: i64, take: impl FnMut(i64, &mut T)) {
        if let Some(&at) = self.index.get(&period) {
            self.last = at;
            return;
        }
        let is_ordered = self.used >= IN_ORDER && self.out_of_order <= self.used / 2;
        if self.used == self.capacity || is_ordered {
            self.drain(take);
        }
        self.out_of_order += usize::from(period < self.newest);
        self.newest = self.newest.max(period);
        match self.entries.get_mut(self.used) {
            Some((number, _)) => *number = period,
            None => self.entries.push((period, T::default())),
        }
        self.index.insert(period, self.used);
        (self.last, self.used) = (self.used, self.used + 1);
    }

    /// All values that hold buffers, in use or not.
    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().map(|(_, value)| value)
    }

    fn drain(&mut self, mut take: impl FnMut(i64, &mut T)) {
        self.entries[..self.used].iter_mut().for_each(|(period, value)| take(*period, value));
        (self.used, self.out_of_order) = (0, 0);
        self.index.clear();
    }

    /// Like [`drain`](Self::drain), and frees the buffers.
    pub(super) fn release(&mut self, take: impl FnMut(i64, &mut T)) {
        self.drain(take);
        self.entries.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many buffers and how many partials it takes to count each of `periods` once.
    fn cost(periods: impl Iterator<Item = i64>) -> (usize, usize) {
        let (mut recent, mut taken, mut count) = (Recent::<u64>::new(1000), Vec::new(), 0);
        for period in periods {
            *recent.get(period, |_, hits| taken.push(std::mem::take(hits))) += 1;
            count += 1;
        }
        let buffers = recent.values().count();
        recent.release(|_, hits| taken.push(*hits));
        assert_eq!(taken.iter().sum::<u64>(), count);
        (buffers, taken.len())
    }

    #[test]
    fn an_ordered_log_takes_few_buffers_and_a_shuffled_one_few_partials() {
        assert_eq!(cost((0..10_000).map(|n| n / 20)), (IN_ORDER, 500));
        assert_eq!(cost((0..10_000).map(|n| n * 317 % 500)), (500, 500));
    }
}
