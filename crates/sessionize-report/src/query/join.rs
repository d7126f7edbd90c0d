//! Sessions in memory, by user and time, so that a hit finds its own.

use std::ops::Range;

use sessionize_core::parallel;

use super::groups::Share;
use crate::error::{Error, Result};
use crate::tables::Selection;

/// Each is sorted within the cache, by a thread of its own.
pub(super) const BUCKETS: usize = 64;

#[derive(Clone, Copy, Default)]
pub(crate) struct Session {
    pub user: u64,
    pub start: i64,
    pub end: i64,
    /// What the caller wants back: a group, or an index.
    pub tag: u32,
    /// Twice its pageviews, plus one for a person.
    pub figures: u32,
}

/// What a session takes, while it is gathered and once it is found by user.
pub(crate) const SESSION_BYTES: usize = 2 * size_of::<Session>() + 24;

#[inline]
pub(super) fn bucket_of(user: u64) -> usize {
    (user >> 50) as usize % BUCKETS
}

/// One thread's items, by the buckets of their users.
pub(crate) struct Scattered<T>(pub(super) Vec<Vec<T>>);

impl<T> Default for Scattered<T> {
    fn default() -> Self {
        Self((0..BUCKETS).map(|_| Vec::new()).collect())
    }
}

impl<T> Scattered<T> {
    /// Each bucket's pieces from all threads.
    pub(super) fn by_bucket(threads: Vec<Self>) -> Vec<Vec<Vec<T>>> {
        let mut buckets = Scattered::default().0;
        for thread in threads {
            buckets.iter_mut().zip(thread.0).for_each(|(all, piece)| all.push(piece));
        }
        buckets
    }
}

impl Scattered<Session> {
    #[inline]
    pub(crate) fn push(&mut self, session: Session) {
        self.0[bucket_of(session.user)].push(session);
    }
}

pub(super) struct Bucket {
    /// By user and then start.
    pub sessions: Vec<Session>,
    of_user: foldhash::HashMap<u64, Range<u32>>,
}

pub(crate) struct Index {
    pub(super) buckets: Vec<Bucket>,
    /// From the first hit of these sessions to after the last.
    pub span: Range<i64>,
}

impl Index {
    /// Unless it `is_searched`, it only sorts the sessions.
    pub(crate) fn new(gathered: Vec<Scattered<Session>>, is_searched: bool) -> Result<Self> {
        let mut threads = vec![(); gathered.len()];
        let buckets = parallel::map(&mut threads, Scattered::by_bucket(gathered), |(), pieces| {
            let (mut sessions, mut of_user, mut at) =
                (pieces.concat(), foldhash::HashMap::default(), 0);
            sessions.sort_unstable_by_key(|session| (session.user, session.start));
            if is_searched {
                of_user.reserve(sessions.len());
                for own in sessions.chunk_by(|a, b| a.user == b.user) {
                    of_user.insert(own[0].user, at..at + own.len() as u32);
                    at += own.len() as u32;
                }
            }
            Ok::<_, Error>(Bucket { sessions, of_user })
        })?;
        let all = buckets.iter().flat_map(|bucket| &bucket.sessions);
        let (start, end) = all
            .fold((i64::MAX, i64::MIN), |(start, end), it| (start.min(it.start), end.max(it.end)));
        Ok(Self { buckets, span: start..end.saturating_add(1) })
    }

    /// Keeps the selected hits that belong to one of the sessions, and returns each one's bucket and
    /// place there.
    pub(crate) fn find(&self, hits: &mut Selection<'_>) -> Result<Vec<(u32, u32)>> {
        const UNSEEN: Range<u32> = u32::MAX..u32::MAX;
        if hits.rows.is_empty() {
            return Ok(Vec::new());
        }
        let users = hits.group.users()?;
        let mut of_key = vec![UNSEEN; users.hashes.len()];
        hits.keep(|row| {
            let key = users.keys[row] as usize;
            if of_key[key] == UNSEEN {
                let user = users.hashes[key];
                of_key[key] =
                    self.buckets[bucket_of(user)].of_user.get(&user).cloned().unwrap_or(0..0);
            }
            !of_key[key].is_empty()
        });
        if hits.rows.is_empty() {
            return Ok(Vec::new());
        }
        let (times, mut found) =
            (hits.group.integers("timestamp")?, Vec::with_capacity(hits.rows.len()));
        let times = times.values();
        hits.keep(|row| {
            let (range, bucket) = (&of_key[users.keys[row] as usize], bucket_of(users.at(row)));
            let own = &self.buckets[bucket].sessions[range.start as usize..range.end as usize];
            let at = own.partition_point(|session| session.end < times[row]);
            let is_within = own.get(at).is_some_and(|session| session.start <= times[row]);
            found.extend(is_within.then_some((bucket as u32, range.start + at as u32)));
            is_within
        });
        Ok(found)
    }

    #[inline]
    pub(crate) fn tag(&self, (bucket, at): (u32, u32)) -> u32 {
        self.buckets[bucket as usize].sessions[at as usize].tag
    }
}

/// Keeps the selected rows whose users are in `share`.
pub(crate) fn keep_share(selected: &mut Selection<'_>, share: Share) -> Result<()> {
    if share.of > 1 && !selected.rows.is_empty() {
        let users = selected.group.users()?;
        selected.keep(|row| share.has(users.at(row)));
    }
    Ok(())
}

/// Adds the selected sessions to `into`, each with its tag.
pub(crate) fn gather(
    selected: &Selection<'_>,
    tags: impl Iterator<Item = u32>,
    into: &mut Scattered<Session>,
) -> Result<()> {
    if !selected.rows.is_empty() {
        let group = selected.group;
        let (users, starts, ends) =
            (group.users()?, group.integers("started_at")?, group.integers("ended_at")?);
        for (row, tag) in selected.iter().zip(tags) {
            into.push(Session {
                user: users.at(row),
                start: starts.value(row),
                end: ends.value(row),
                tag,
                figures: 0,
            });
        }
    }
    Ok(())
}
