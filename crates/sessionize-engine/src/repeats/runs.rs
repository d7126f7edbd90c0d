//! Tells a source that repeats another from two servers that now and then log an equal line.
//!
//! Hits come from the newest to the oldest. For two sources that share one, a *run* follows how many
//! of the first's hits the second has too. It becomes a repeat once that is nine in ten, with enough
//! evidence among them, and it ends when too many are missing.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};

use super::hashes::HashedHit;

/// A repeat has so many distinct hits that are not a monitor's, for so many urls.
pub(super) const LEAST_HITS: u32 = 8;
const LEAST_URLS: u32 = 3;
/// A hit that the other source lacks takes back so many that it has.
const MISS: i64 = 9;
/// However long a repeat was, it ends after about twenty misses.
const MOST_SCORE: i64 = 200;
/// Up to so many sources that share a hit are all compared with each other.
const FEW_SOURCES: usize = 16;
/// Of more, each is compared with only the busiest few, so that the cost follows the lines and not the
/// pairs. A log is at least as busy as anything that was taken from it.
const HUBS: usize = 4;
/// A run ends after this many milliseconds without a shared hit.
pub(super) const LONGEST_PAUSE: i64 = 7 * 86_400_000;

/// One copy of a hit that several sources have.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub source: u64,
    /// Where it stands, if it is new and may yet be counted.
    pub offset: Option<u64>,
    /// Whether an earlier pass has counted this very copy.
    pub is_counted: bool,
}

/// The pairs of places among `count` sources that are compared.
fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    let hubs = if count <= FEW_SOURCES { count } else { HUBS };
    (0..hubs).flat_map(move |hub| (hub + 1..count).map(move |other| (hub, other)))
}

/// What a second source has of a first one's hits at one time, or over a run.
#[derive(Clone, Copy, Default)]
struct Shared {
    copies: i64,
    evidence: u32,
    urls: u128,
    has_new: bool,
}

#[derive(Default)]
struct Run {
    newest: i64,
    oldest: i64,
    score: i64,
    shared: Shared,
    is_repeat: bool,
}

/// The sorted times of each source's hits, in the stretch that is in hand.
pub(super) type Times = HashMap<u64, Vec<i64>>;

fn count_within(times: &Times, source: u64, range: RangeInclusive<i64>) -> i64 {
    let times = times.get(&source).map_or(&[][..], Vec::as_slice);
    let before = times.partition_point(|time| time < range.start());
    times.partition_point(|time| time <= range.end()).saturating_sub(before) as i64
}

/// The runs that are open, and the repeats found so far.
#[derive(Default)]
pub(super) struct Runs {
    open: HashMap<(u64, u64), Run>,
    now: HashMap<(u64, u64), Shared>,
    found: Repeats,
}

impl Runs {
    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Whether older hits may yet show that some new ones are repeated.
    pub(super) fn is_undecided(&self) -> bool {
        self.open.values().any(|run| run.shared.has_new && !run.is_repeat)
    }

    /// Takes the copies of one hit, in the order of their sources.
    pub(super) fn add(&mut self, copies: &[HashedHit], times: &Times) {
        let mut sources =
            smallvec::SmallVec::<[_; 8]>::from_iter(copies.chunk_by(|a, b| a.source == b.source));
        if sources.len() > FEW_SOURCES {
            sources
                .sort_by_cached_key(|copies| Reverse(times.get(&copies[0].source).map(Vec::len)));
        }
        let has_new = copies.iter().any(HashedHit::is_new);
        for (one, other) in pairs(sources.len())
            .flat_map(|(a, b)| [(sources[a], sources[b]), (sources[b], sources[a])])
        {
            let shared = self.now.entry((one[0].source, other[0].source)).or_default();
            shared.copies += one.len() as i64;
            shared.has_new |= has_new;
            if let Some(url) = one[0].evidence() {
                (shared.evidence, shared.urls) = (shared.evidence + 1, shared.urls | 1 << url);
            }
        }
    }

    /// Call it after all the shared hits of a time.
    pub(super) fn end_time(&mut self, time: i64, times: &Times) {
        for (pair, now) in self.now.drain() {
            let fresh = || Run { newest: time, oldest: time, ..Run::default() };
            let run = self.open.entry(pair).or_insert_with(fresh);
            run.score -= MISS * count_within(times, pair.0, time + 1..=run.oldest - 1);
            if run.score < -MISS || run.oldest - time > LONGEST_PAUSE {
                self.found.add(pair, &std::mem::replace(run, fresh()));
            }
            let misses = count_within(times, pair.0, time..=time) - now.copies;
            run.score = MOST_SCORE.min(run.score + i64::from(now.evidence) - MISS * misses);
            run.oldest = time;
            if run.score < -MISS {
                // A repeat may end or begin within this time, so the time belongs to both sides.
                self.found.add(pair, &std::mem::replace(run, fresh()));
            } else {
                run.shared.evidence = run.shared.evidence.saturating_add(now.evidence);
                run.shared.urls |= now.urls;
            }
            run.shared.has_new |= now.has_new;
            run.is_repeat |= run.score >= 0
                && run.shared.evidence >= LEAST_HITS
                && run.shared.urls.count_ones() >= LEAST_URLS;
        }
    }

    /// Call it at the end of a stretch, after which only hits of `next` or before will come.
    pub(super) fn end_stretch(&mut self, times: &Times, next: i64) {
        self.open.retain(|pair, run| {
            run.score -= MISS * count_within(times, pair.0, i64::MIN..=run.oldest - 1);
            let goes_on = run.score >= -MISS && run.oldest.saturating_sub(next) <= LONGEST_PAUSE;
            if !goes_on {
                self.found.add(*pair, run);
            }
            goes_on
        });
    }

    /// Call it when stored hits are passed over. A run with new hits goes on after the gap, or else the
    /// last few hits of a sparse extract would have too little evidence of their own.
    pub(super) fn pass_gap(&mut self) {
        let ended = self.open.extract_if(|_, run| !run.shared.has_new);
        ended.for_each(|(pair, run)| self.found.add(pair, &run));
    }

    pub(super) fn finish(mut self) -> Repeats {
        self.open.drain().for_each(|(pair, run)| self.found.add(pair, &run));
        self.found
    }
}

/// The spans in which one source's hits are another's.
#[derive(Default)]
pub(super) struct Repeats {
    /// For each pair, from the newest span to the oldest.
    spans: HashMap<(u64, u64), Vec<RangeInclusive<i64>>>,
    always: HashSet<(u64, u64)>,
    /// The sources that are in any of those pairs.
    involved: HashSet<u64>,
}

impl Repeats {
    fn add(&mut self, pair: (u64, u64), run: &Run) {
        if run.is_repeat {
            self.spans.entry(pair).or_default().push(run.oldest..=run.newest);
            self.involved.extend([pair.0, pair.1]);
        }
    }

    pub(super) fn add_always(&mut self, one: u64, other: u64) {
        self.always.insert((one, other));
        self.involved.extend([one, other]);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    fn covers(&self, pair: (u64, u64), time: i64) -> bool {
        let spans = self.spans.get(&pair).map_or(&[][..], Vec::as_slice);
        spans
            .get(spans.partition_point(|span| *span.start() > time))
            .is_some_and(|span| span.contains(&time))
            || self.always.contains(&pair)
    }

    /// Each source's copies of a hit, gathered by the sources that repeat each other at its time.
    pub(super) fn groups<'m>(&self, time: i64, members: &'m [Member]) -> Vec<Vec<&'m [Member]>> {
        let mut sources = Vec::from_iter(members.chunk_by(|a, b| a.source == b.source));
        sources.retain(|copies| self.involved.contains(&copies[0].source));
        let id = |at: usize| sources[at][0].source;
        let mut group_of = Vec::from_iter(0..sources.len());
        for (a, b) in (0..sources.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let (kept, joined) = (group_of[a], group_of[b]);
            if kept != joined
                && (self.covers((id(a), id(b)), time) || self.covers((id(b), id(a)), time))
            {
                group_of
                    .iter_mut()
                    .filter(|group| **group == joined)
                    .for_each(|group| *group = kept);
            }
        }
        let mut groups = vec![Vec::new(); sources.len()];
        sources.iter().zip(group_of).for_each(|(copies, group)| groups[group].push(*copies));
        groups.retain(|group| group.len() > 1);
        groups
    }
}
