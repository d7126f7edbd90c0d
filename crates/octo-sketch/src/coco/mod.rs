//! CocoSketch: counts by full key, and answers for any part of the key.

mod table;

use std::collections::BTreeMap;

use sessionize_core::codec::{Codec, DecodeError, Decoder, put_bytes, put_u64};

use self::table::Table;
use crate::traits::gather;
use crate::{Aggregator, Error, Input, KeyDelta, Merge, Plan, PlanId, Threshold, Worker, hash_key};

/// Builds a [`Coco`] and its workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CocoPlan {
    rows: usize,
    columns: usize,
    seed: u64,
    worker_columns: Option<usize>,
}

impl CocoPlan {
    /// A plan with 1 to 8 `rows` (2 is usual) of 1 to 2^24 buckets each.
    pub fn new(rows: usize, columns: usize, seed: u64) -> Result<Self, Error> {
        Error::require((1..=8).contains(&rows), "rows", "from 1 to 8")?;
        Error::require((1..=1 << 24).contains(&columns), "columns", "from 1 to 2^24")?;
        Ok(Self { rows, columns, seed, worker_columns: None })
    }

    /// Gives workers fewer columns than the parent, so that their keys fit a cache and a flush is quick.
    pub fn with_worker_columns(self, columns: usize) -> Result<Self, Error> {
        Error::require(
            (1..=self.columns).contains(&columns),
            "worker columns",
            "from 1 to the parent's",
        )?;
        Ok(Self { worker_columns: Some(columns), ..self })
    }

    #[inline]
    fn id(&self) -> PlanId {
        PlanId::of([self.rows as u64, self.columns as u64, self.seed])
    }
}

impl Plan for CocoPlan {
    type Item = [u8];
    type Delta = KeyDelta;
    type Worker = CocoWorker;
    type Parent = Coco;

    #[inline]
    fn prepare<'a>(&self, key: &'a [u8], weight: u64) -> Input<'a> {
        Input { hash: hash_key(self.seed, key), key, weight }
    }

    fn worker(&self, index: usize) -> CocoWorker {
        CocoWorker(
            Table::new(
                Self { columns: self.worker_columns.unwrap_or(self.columns), ..*self },
                (index as u64).wrapping_add(1) << 48,
            ),
            self.id(),
        )
    }

    fn parent(&self) -> Coco {
        Coco(Table::new(Self { worker_columns: None, ..*self }, 0))
    }
}

/// The worker of a [`CocoPlan`].
#[derive(Clone, Debug)]
pub struct CocoWorker(Table<u8>, PlanId);

impl Worker for CocoWorker {
    type Delta = KeyDelta;

    #[inline]
    fn count(
        &mut self,
        input: Input<'_>,
        threshold: Threshold,
        promote: &mut impl FnMut(KeyDelta),
    ) {
        let (resident, counter) = self.0.claim(input.hash, input.key, input.weight);
        if let Some(weight) = gather(counter, input.weight, threshold) {
            promote(KeyDelta(self.1, resident.clone(), weight));
        }
    }

    fn release(&mut self, promote: &mut impl FnMut(KeyDelta)) {
        for (resident, counter) in self.0.buckets.iter_mut().filter(|bucket| bucket.1 > 0) {
            promote(KeyDelta(self.1, resident.clone(), std::mem::take(counter).into()));
        }
    }
}

/// Unbiased weights of keys, and of groups of keys that need not be chosen until the query.
///
/// Count by `address + path`, say, and ask later by address or by path. The weights held always
/// add up to the stream's. Which light keys are held depends on the order of arrival.
///
/// # Encoding
///
/// Varints: rows, columns, seed and the state of the random numbers. Then, row after row, each
/// bucket's weight as a varint and its key behind its length.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Coco(Table<u64>);

impl Coco {
    /// Adds `weight` to a key.
    pub fn insert(&mut self, key: &[u8], weight: u64) {
        let (_, count) = self.0.claim(hash_key(self.0.plan.seed, key), key, weight);
        *count = count.saturating_add(weight);
    }

    /// The weight of a full key.
    pub fn estimate(&self, key: &[u8]) -> u64 {
        let candidates = self.0.candidates(hash_key(self.0.plan.seed, key));
        let own = candidates.map(|at| &self.0.buckets[at]).find(|bucket| *bucket.0 == *key);
        own.map_or(0, |bucket| bucket.1)
    }

    /// The weight of each partial key, which `part` derives from a full one.
    pub fn group_by<'a, P: Ord>(&'a self, mut part: impl FnMut(&'a [u8]) -> P) -> BTreeMap<P, u64> {
        let mut groups = BTreeMap::new();
        for (key, weight) in self.iter() {
            let sum: &mut u64 = groups.entry(part(key)).or_default();
            *sum = sum.saturating_add(weight);
        }
        groups
    }

    /// The keys held and their weights, in no promised order.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.0.buckets.iter().filter(|bucket| bucket.1 > 0).map(|(key, weight)| (&**key, *weight))
    }
}

impl Aggregator for Coco {
    type Delta = KeyDelta;

    fn apply(&mut self, KeyDelta(plan, key, weight): KeyDelta) -> Result<(), Error> {
        self.0.plan.id().check(plan).map(|()| self.insert(&key, weight))
    }
}

impl Merge for Coco {
    fn merge(&mut self, other: &Self) -> Result<(), Error> {
        Error::check_geometry(&self.0.plan, &other.0.plan)?;
        other.iter().for_each(|(key, weight)| self.insert(key, weight));
        Ok(())
    }
}

impl Codec for Coco {
    fn encode(&self, out: &mut Vec<u8>) {
        let Table { plan, buckets, draws } = &self.0;
        for number in [plan.rows as u64, plan.columns as u64, plan.seed, *draws] {
            put_u64(out, number);
        }
        for (key, weight) in buckets {
            put_u64(out, *weight);
            put_bytes(out, key);
        }
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        let [rows, columns] = [input.u64()?, input.u64()?].map(|size| size.try_into().unwrap_or(0));
        let plan = CocoPlan::new(rows, columns, input.u64()?);
        let (plan, draws) = (plan.map_err(|_| DecodeError)?, input.u64()?);
        let buckets = (0..plan.rows * plan.columns)
            .map(|_| input.u64().and_then(|weight| Ok((input.bytes()?.into(), weight))))
            .collect::<Result<_, _>>()?;
        self.0 = Table { plan, buckets, draws };
        Ok(())
    }
}
