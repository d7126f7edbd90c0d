//! One reading of the tables within the memory: the values of its groups, and its share of the users.
//!
//! A question whose groups or visits do not fit is read again in shares, by their hashes.

use std::collections::{BTreeMap, HashSet};
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use hashbrown::HashTable;
use sessionize_core::parallel::{self, lock};

use super::plan::{By, Plan};
use crate::error::Result;
use crate::period::{Period, Unit};
use crate::tables::{Coded, RowGroup, Selection, Table};

/// The group of a row that this reading leaves out.
pub(super) const LEFT_OUT: u32 = u32::MAX;
const UNSEEN: u32 = u32::MAX - 1;
const SHARDS: usize = 64;
/// Stands for null among the values. It is not UTF-8.
const NULL: &[u8] = b"\xFF";

/// One of so many equal shares of all hashes.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub number: u64,
    pub of: u64,
}

impl Share {
    #[inline]
    pub(crate) fn has(self, hash: u64) -> bool {
        ((hash >> 16) as u32 as u64 * self.of) >> 32 == self.number
    }
}

/// Memory that threads take as they go.
pub(super) struct Budget {
    most: usize,
    taken: AtomicUsize,
    is_over: AtomicBool,
}

impl Budget {
    pub(super) fn new(most: usize) -> Self {
        Self { most, taken: 0.into(), is_over: false.into() }
    }

    pub(super) fn take(&self, bytes: usize) {
        if self.taken.fetch_add(bytes, Relaxed) + bytes > self.most {
            self.is_over.store(true, Relaxed);
        }
    }

    pub(super) fn free_all(&self) {
        self.taken.store(0, Relaxed);
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }
}

#[derive(Default)]
struct Shard {
    /// Each value's place in `texts`, and its group.
    groups: HashTable<(Range<u32>, u32)>,
    texts: Vec<u8>,
}

pub(super) struct Reading<'a> {
    pub plan: &'a Plan<'a>,
    pub period: &'a Period,
    /// For the groups, which last through all shares of the users.
    pub group_budget: Budget,
    /// For the visits of one such share.
    pub visit_budget: Budget,
    values: Share,
    only: Option<&'a HashSet<Option<String>>>,
    hasher: foldhash::quality::FixedState,
    shards: [Mutex<Shard>; SHARDS],
    count: AtomicU32,
    /// What a group takes besides its value.
    group_bytes: usize,
}

impl<'a> Reading<'a> {
    /// It takes the groups in the share `values`, and of those `only` some if they are given.
    pub(super) fn new(
        plan: &'a Plan<'a>,
        period: &'a Period,
        (values, seed): (Share, u64),
        only: Option<&'a HashSet<Option<String>>>,
        [group_budget, visit_budget]: [usize; 2],
        sums_bytes: usize,
    ) -> Self {
        Self {
            plan,
            period,
            group_budget: Budget::new(group_budget),
            visit_budget: Budget::new(visit_budget),
            values,
            only,
            hasher: foldhash::quality::FixedState::with_seed(seed),
            shards: std::array::from_fn(|_| Mutex::default()),
            count: 0.into(),
            group_bytes: 64 + 2 * sums_bytes * plan.tables.reader.options.threads,
        }
    }

    pub(super) fn is_over(&self) -> bool {
        self.group_budget.is_over() || self.visit_budget.is_over()
    }

    pub(super) fn threads(&self) -> usize {
        self.plan.tables.reader.options.threads
    }

    /// Shares among the workers the row groups of a table that have times in `range`.
    pub(super) fn scan<W: Send>(
        &self,
        table: &Table,
        range: &Range<i64>,
        workers: &mut [W],
        work: impl Fn(&mut W, RowGroup<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        let mut groups = table.groups(range, self.plan.tables.reader.options.exposure);
        // Threads that start far apart check different files.
        groups = (0..4).flat_map(|first| groups.iter().skip(first).step_by(4).copied()).collect();
        parallel::map(
            workers,
            groups,
            |worker, group| if self.is_over() { Ok(()) } else { work(worker, group) },
        )?;
        Ok(())
    }

    /// How many groups there are so far.
    pub(super) fn len(&self) -> usize {
        self.count.load(Relaxed) as usize
    }

    /// The number of the group that has this value. They count up from 0.
    pub(super) fn group(&self, value: Option<&str>) -> u32 {
        let search = &self.plan.question.search;
        let (text, is_found) =
            (value.map_or(NULL, str::as_bytes), |it: &str| it.to_lowercase().contains(search));
        let hash = self.hasher.hash_one(text);
        if !self.values.has(hash)
            || !search.is_empty() && !value.is_some_and(is_found)
            || self.only.is_some_and(|only| !only.contains(&value.map(String::from)))
        {
            return LEFT_OUT;
        }
        let Shard { groups, texts } = &mut *lock(&self.shards[(hash >> 50) as usize % SHARDS]);
        let text_at = |range: &Range<u32>| range.start as usize..range.end as usize;
        if let Some((_, group)) = groups.find(hash, |(range, _)| texts[text_at(range)] == *text) {
            return *group;
        }
        let (start, group) = (texts.len() as u32, self.count.fetch_add(1, Relaxed));
        texts.extend_from_slice(text);
        let rehash = |(range, _): &(Range<u32>, u32)| self.hasher.hash_one(&texts[text_at(range)]);
        groups.insert_unique(hash, (start..texts.len() as u32, group), rehash);
        self.group_budget.take(2 * text.len() + self.group_bytes);
        group
    }

    /// The group of each selected row, by a column of its own or a unit of its `time`. Rows that this
    /// reading leaves out are dropped.
    pub(super) fn groups_of(&self, selected: &mut Selection<'_>, time: &str) -> Result<Vec<u32>> {
        let column = match self.plan.by {
            _ if selected.rows.is_empty() => return Ok(Vec::new()),
            By::Nothing => return Ok(vec![0; selected.rows.len()]),
            By::Column(_, name, _) => selected.group.coded(name)?,
            By::Time(unit) => Arc::new(self.units(unit, selected.group.integers(time)?.values())),
        };
        let (mut of_key, mut groups) =
            (vec![UNSEEN; column.len()], Vec::with_capacity(selected.rows.len()));
        selected.keep(|row| {
            let key = column.keys[row] as usize;
            if of_key[key] == UNSEEN {
                of_key[key] = self.group(column.value(key));
            }
            groups.push(of_key[key]);
            of_key[key] != LEFT_OUT
        });
        if groups.len() > selected.rows.len() {
            groups.retain(|group| *group != LEFT_OUT);
        }
        Ok(groups)
    }

    fn units(&self, unit: Unit, times: &[i64]) -> Coded {
        let (zone, mut starts, mut values) = (&self.period.zone, BTreeMap::new(), Vec::new());
        let mut last = (0..0, 0);
        let key = |&time: &i64| {
            if !last.0.contains(&time) {
                let known = starts.range(..=time).next_back().filter(|(_, (end, _))| time < *end);
                last = known.map(|(start, (end, key))| (*start..*end, *key)).unwrap_or_else(|| {
                    let [start, end] = [0, 1].map(|steps| unit.start(time, steps, zone));
                    values.push(unit.value(start, zone));
                    starts.insert(start, (end, values.len() as i32 - 1));
                    (start..end, values.len() as i32 - 1)
                });
            }
            last.1
        };
        Coded::new(times.iter().map(key).collect(), values)
    }

    /// Shows `visit` each group's number and value.
    pub(super) fn each_group(&self, mut visit: impl FnMut(usize, Option<&str>)) {
        for shard in &self.shards {
            let Shard { groups, texts } = &*lock(shard);
            for (range, group) in groups {
                visit(
                    *group as usize,
                    str::from_utf8(&texts[range.start as usize..range.end as usize]).ok(),
                );
            }
        }
    }
}
