//! Finds the hits that come again in another source, so that each counts once.
//!
//! The fold keeps five bytes of hash for every hit ([`hashes`]). Before the merge, [`search`] compares
//! those of sources that overlap in time, and [`runs`] finds the spans in which one source repeats
//! another. If there are any, the pass starts over with the [`skips`] that follow from them.

mod hashes;
mod runs;
mod search;
mod skips;

use std::collections::BTreeSet;
use std::path::Path;

use log_source::Doubt;
use sessionize_core::codec::Decoder;
use sessionize_core::state::{Space, StateReader, StateStore, StateWriter};
use sessionize_core::time::Timestamp;
use window_engine::Freed;

pub(crate) use self::hashes::{HitHashes, Marks, hit_hash, millis};
use self::hashes::{Record, key_at};
use self::runs::{Member, Repeats};
pub(crate) use self::skips::{Digest, Skips};
use crate::error::Result;
use crate::shuffle::{Partition, ShuffleWriter};
use crate::state::Store;

pub(crate) const SPACE: Space = Space(12);

/// What the comparison of a pass's hits has shown.
#[derive(Default)]
pub(crate) struct Review {
    pub skips: Skips,
    /// For each doubt, whether the file is what it was suspected to be.
    pub is_confirmed: Vec<bool>,
}

/// Compares the `new` hashes with each other and with the stored ones.
pub(crate) fn review(
    store: &Store,
    new: &Partition,
    doubts: &[Doubt],
    budget: usize,
    temp_dir: &Path,
) -> Result<Review> {
    let mut shared = ShuffleWriter::new(1, budget, temp_dir);
    let mut repeats = search::search(store.reader(SPACE)?, new, &mut shared)?;
    if repeats.is_empty() && doubts.is_empty() {
        return Ok(Review::default());
    }
    // A file that starts as a known source does needs no further proof.
    for doubt in doubts.iter().filter(|doubt| doubt.starts_alike) {
        repeats.add_always(doubt.id, doubt.known_id);
    }

    let mut skipped = ShuffleWriter::new(1, budget, temp_dir);
    let mut found_again = vec![FoundAgain::default(); doubts.len()];
    search::each_shared(&shared.into_partition(), |time, members| {
        for (doubt, found) in doubts.iter().zip(&mut found_again) {
            found.note(doubt, time, members);
        }
        for (source, offset) in surplus(&repeats, time, members) {
            skipped.push(0, [source, offset].map(u64::to_be_bytes).as_flattened(), &[]);
        }
        skipped.spill_if_full()
    })?;
    let skips = Skips::write(&skipped.into_partition(), temp_dir)?;
    let judge = |(doubt, found): (&Doubt, _)| match doubt.starts_alike {
        true => is_confirmed(store, doubt, found, new, &skips),
        false => is_rewritten(store, doubt, new),
    };
    let is_confirmed = doubts.iter().zip(found_again).map(judge).collect::<Result<_>>()?;
    Ok(Review { skips, is_confirmed })
}

/// The new copies of one hit that must not count. Among sources that repeat each other, a hit counts
/// as often as the source that has it most.
fn surplus(repeats: &Repeats, time: i64, members: &[Member]) -> Vec<(u64, u64)> {
    let mut surplus = Vec::new();
    for mut sources in repeats.groups(time, members) {
        let count = |copies: &[Member], is: fn(&Member) -> bool| {
            copies.iter().filter(|copy| is(copy)).count()
        };
        // A copy that was skipped stands for one that was counted, perhaps outside this group.
        let stood_for =
            sources.iter().map(|copies| count(copies, |copy| copy.offset.is_none())).max();
        let counted: usize =
            sources.iter().map(|copies| count(copies, |copy| copy.is_counted)).sum();
        sources.sort_by_key(|copies| std::cmp::Reverse(copies.len()));
        let wanted = sources[0].len().saturating_sub(counted.max(stood_for.unwrap_or_default()));
        let new = sources.iter().flat_map(|copies| copies.iter().rev());
        surplus.extend(new.filter_map(|copy| Some((copy.source, copy.offset?))).skip(wanted));
    }
    surplus
}

/// How far a doubted file has hits of the known source.
#[derive(Clone, Copy, Default)]
struct FoundAgain {
    last_offset: u64,
    /// How many of the hits that have the known source's newest time.
    at_end: usize,
}

impl FoundAgain {
    fn note(&mut self, doubt: &Doubt, time: i64, members: &[Member]) {
        let of = |source| members.iter().filter(move |member| member.source == source);
        let copies = of(doubt.known_id).count().min(of(doubt.id).count());
        if copies > 0 {
            let last = of(doubt.id).filter_map(|member| member.offset).max();
            self.last_offset = self.last_offset.max(last.unwrap_or_default());
            self.at_end += if time == known_end(doubt) { copies } else { 0 };
        }
    }
}

fn known_end(doubt: &Doubt) -> i64 {
    doubt.known_span.map_or(i64::MAX, |span| millis(span.end()))
}

/// How many stored hits of the known source have its newest time.
fn count_at_end(store: &Store, doubt: &Doubt) -> Result<usize> {
    let (end, mut reader, mut hits) = (known_end(doubt), store.reader(SPACE)?, Vec::new());
    let prefix = [key_at(end), doubt.known_id.to_be_bytes()].concat();
    reader.seek(&prefix)?;
    while let Some((key, value)) = reader.entry().filter(|(key, _)| key.starts_with(&prefix)) {
        Record::stored(key, value)?.decode(&mut hits)?;
        reader.advance()?;
    }
    Ok(hits.iter().filter(|hit| hit.time == end).count())
}

/// A file is an old copy if all its hits were counted, and edited if one that was not stands among them.
fn is_confirmed(
    store: &Store,
    doubt: &Doubt,
    found: FoundAgain,
    new: &Partition,
    skips: &Skips,
) -> Result<bool> {
    // A new hit that is no later than a missing last one may be that one, changed.
    let lacks_end = found.at_end < count_at_end(store, doubt)?.max(1);
    let (mut cursor, mut hits, mut skipped) = (new.cursor()?, Vec::new(), Vec::new());
    while let Some((key, value)) = cursor.next()? {
        let record = Record::new(key, value)?;
        if record.source != doubt.id {
            continue;
        }
        hits.clear();
        record.decode(&mut hits)?;
        let offsets = || hits.iter().filter_map(|hit| hit.member().offset);
        let (Some(first), Some(last)) = (offsets().min(), offsets().max()) else { continue };
        skips.within(doubt.id, first..last + 1, &mut skipped)?;
        for hit in &hits {
            let is_new = |offset: &u64| skipped.binary_search(offset).is_err();
            let Some(offset) = hit.member().offset.filter(is_new) else { continue };
            let is_among_counted =
                offset < found.last_offset || lacks_end && hit.time <= known_end(doubt);
            if doubt.may_be_edited && is_among_counted {
                return Ok(true);
            } else if !doubt.may_be_edited && doubt.open_line_at != Some(offset) {
                return Ok(false);
            }
        }
    }
    Ok(!doubt.may_be_edited)
}

/// Whether a file has as many hits as the known source at each of its times, but not the same hits.
fn is_rewritten(store: &Store, doubt: &Doubt, new: &Partition) -> Result<bool> {
    let Some(span) = doubt.known_span else { return Ok(false) };
    // More hits may have come in the last instant.
    let times = millis(span.start())..millis(span.end());
    let (mut known, mut found, mut hits) = (Default::default(), Default::default(), Vec::new());
    let mut add =
        |record: Record, source, (count, at, what): &mut (u64, Digest, Digest)| -> Result<()> {
            if record.source == source {
                hits.clear();
                record.decode(&mut hits)?;
                for hit in hits.iter().filter(|hit| times.contains(&hit.time)) {
                    *count += 1;
                    at.add(0, hit.time.cast_unsigned());
                    what.add(0, hit.hash());
                }
            }
            Ok(())
        };
    let mut reader = store.reader(SPACE)?;
    reader.seek(&key_at(times.end))?;
    while let Some((key, value)) = reader.entry()
        && Record::newest_in(key)? >= times.start
    {
        add(Record::stored(key, value)?, doubt.known_id, &mut known)?;
        reader.advance()?;
    }
    let mut cursor = new.cursor()?;
    while let Some((key, value)) = cursor.next()? {
        add(Record::new(key, value)?, doubt.id, &mut found)?;
    }
    Ok(known.0 >= runs::LEAST_HITS.into() && known.1 == found.1 && known.2 != found.2)
}

/// Stages the `new` hashes, but for those of a time that is sealed.
pub(crate) fn save(store: &Store, new: &Partition, watermark: Option<Timestamp>) -> Result<()> {
    let sealed = watermark.map(first_sealed_key);
    let (mut cursor, mut writer) = (new.cursor()?, store.writer(SPACE));
    while let Some((key, value)) = cursor.next()?
        && sealed.is_none_or(|sealed| key < &sealed[..])
    {
        writer.put(key, Decoder::new(value).bytes()?)?;
    }
    Ok(writer.finish()?)
}

/// Stages in `to` the hashes from `floor` on, but for those that are `erased`, by millisecond and hash.
pub(crate) fn copy_some(
    from: &Store,
    to: &Store,
    floor: Timestamp,
    erased: &BTreeSet<(i64, u64)>,
) -> Result<()> {
    let (mut reader, mut writer) = (from.reader(SPACE)?, to.writer(SPACE));
    reader.seek(b"")?;
    while let Some((key, value)) = reader.entry()
        && let newest = Record::newest_in(key)?
        && newest >= millis(floor)
    {
        let mut value = value.to_vec();
        let oldest = newest - hashes::MOST_SPAN;
        if oldest < millis(floor) || erased.range((oldest, 0)..(newest + 1, 0)).next().is_some() {
            hashes::scramble(key, &mut value, |time, hash| {
                time < millis(floor) || erased.contains(&(time, hash))
            })?;
        }
        writer.put(key, &value)?;
        reader.advance()?;
    }
    Ok(writer.finish()?)
}

fn first_sealed_key(watermark: Timestamp) -> [u8; 8] {
    key_at(millis(watermark) - 1)
}

/// How many records hold only hits from before `watermark`.
pub(crate) fn count_expired(store: &Store, watermark: Timestamp) -> Result<u64> {
    let (mut reader, mut count) = (store.reader(SPACE)?, 0);
    reader.seek(&first_sealed_key(watermark))?;
    while reader.entry().is_some() {
        count += 1;
        reader.advance()?;
    }
    Ok(count)
}

/// Stages the deletion of up to `limit` of those.
pub(crate) fn free_expired(store: &Store, watermark: Timestamp, limit: usize) -> Result<Freed> {
    let (mut reader, mut writer) = (store.reader(SPACE)?, store.writer(SPACE));
    let mut freed = Freed::default();
    reader.seek(&first_sealed_key(watermark))?;
    for _ in 0..limit {
        let Some((key, value)) = reader.entry() else { break };
        freed.bytes += value.len() as u64;
        writer.delete(key)?;
        reader.advance()?;
    }
    writer.finish()?;
    Ok(freed)
}
