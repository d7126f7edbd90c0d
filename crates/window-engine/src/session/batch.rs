//! Merges sorted fragments with stored sessions, as two streams ordered by start.

use std::mem;

use sessionize_core::codec::{DecodeError, Decoder};
use sessionize_core::state::{KeySet, StateError, StateReader, StateWriter};
use sessionize_core::time::{Gap, Span, Timestamp};

use super::joiner::Joiner;
use super::record::{Kind, Record, StoredSession};
use super::{Group, SessionChange};
use crate::accumulator::{decode, undecodable};
use crate::space::{BatchGuard, streamed_keys};
use crate::{Accumulator, Totals};

/// One pass over some groups' sessions; see [`SessionWindows::batch`](super::SessionWindows::batch).
///
/// Fragments must come ordered by group, as [`sessionize_core::key::push_group`] orders them, and
/// within a group by start. Dropping a batch unfinished leaves the store as it was, and is the
/// thing to do after an error.
pub struct SessionBatch<'s, A, T, R, W> {
    guard: BatchGuard<'s>,
    /// The keys of the groups so far.
    groups: KeySet,
    reader: R,
    /// The sessions of the record being read, how far they are read, and the next one's index.
    stored: Vec<u8>,
    stored_at: usize,
    stored_index: u64,
    /// Whether the group has records that are still to be read.
    more_records: bool,
    /// The group's figures before the batch, once its head has been read.
    before: Option<Group<T>>,
    /// The span of the group's fragments; `None` between groups.
    incoming: Option<Span>,
    last_start: Timestamp,
    spare: A,
    joiner: Joiner<A, T, W>,
}

impl<'s, A: Accumulator, T: Totals<A>, R: StateReader, W: StateWriter>
    SessionBatch<'s, A, T, R, W>
{
    pub(super) fn new(
        reader: R,
        writer: W,
        guard: BatchGuard<'s>,
        gap: Gap,
        revision: u64,
    ) -> Self {
        Self {
            guard,
            groups: streamed_keys(),
            reader,
            stored: Vec::new(),
            stored_at: 0,
            stored_index: 0,
            more_records: false,
            before: None,
            incoming: None,
            last_start: Timestamp::default(),
            spare: A::default(),
            joiner: Joiner::new(writer, gap, revision),
        }
    }

    /// Makes a new batch remember each of its groups, for input that is in memory anyway.
    pub(super) fn claiming_exactly(self) -> Self {
        Self { groups: KeySet::exact(), ..self }
    }

    /// Adds a fragment: events within `span` that no pause longer than the gap divides.
    /// An empty one is ignored.
    pub fn push<E: From<StateError>>(
        &mut self,
        group: &[u8],
        span: Span,
        value: A,
        report: &mut impl FnMut(SessionChange<'_, A, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.spare = value;
        self.push_spare(group, span, None, report)
    }

    /// Like [`push`](Self::push), for an encoded accumulator. It reuses the batch's buffers.
    pub fn push_encoded<E: From<StateError>>(
        &mut self,
        group: &[u8],
        span: Span,
        encoded: &[u8],
        report: &mut impl FnMut(SessionChange<'_, A, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        decode::<E>(&mut self.spare, encoded)?;
        self.push_spare(group, span, Some(encoded), report)
    }

    /// Reports the last group's changes, and hands the writes to the store for its next commit.
    pub fn finish<E: From<StateError>>(
        mut self,
        report: &mut impl FnMut(SessionChange<'_, A, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.end_group(report)?;
        self.guard.admit(vec![self.groups])?;
        Ok(self.joiner.pages.finish()?)
    }

    fn push_spare<E: From<StateError>>(
        &mut self,
        group: &[u8],
        span: Span,
        encoded: Option<&[u8]>,
        report: &mut impl FnMut(SessionChange<'_, A, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.spare.is_empty() {
            return Ok(());
        }
        if self.incoming.is_none() || self.joiner.group != group {
            self.end_group(report)?;
            self.begin_group(group)?;
        } else if span.start() < self.last_start {
            return Err(StateError::OutOfOrder.into());
        }
        self.last_start = span.start();
        self.incoming = Some(self.incoming.unwrap_or(span).cover(span));
        self.joiner.totals.add(&self.spare);
        self.take_stored(Some(span.start()), report)?;
        self.joiner.take_fragment(span, &mut self.spare, encoded, report)
    }

    fn begin_group(&mut self, group: &[u8]) -> Result<(), StateError> {
        self.joiner.group.clear();
        self.joiner.group.extend_from_slice(group);
        let pages = &mut self.joiner.pages;
        pages.begin_group(group);
        self.groups.push(pages.group_key())?;
        self.reader.seek(pages.group_key())?;
        let first = record_at(&self.reader, pages.group_key())?;
        self.more_records = first.is_some();
        pages.continue_at(first.map_or(0, |record| record.first_index));
        Ok(())
    }

    fn end_group<E: From<StateError>>(
        &mut self,
        report: &mut impl FnMut(SessionChange<'_, A, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(span) = self.incoming.take() else { return Ok(()) };
        self.take_stored(None, report)?;
        let joiner = &mut self.joiner;
        joiner.close(report)?;

        let span_before = self.before.as_ref().map(|before| before.span);
        let mut summary = self.before.take().unwrap_or_else(|| Group { span, ..Group::default() });
        summary.sessions = joiner.pages.next_index();
        summary.most_sessions = summary.most_sessions.max(summary.sessions);
        summary.span = summary.span.cover(span);
        summary.active_micros =
            summary.active_micros.wrapping_add(mem::take(&mut joiner.active_change));
        summary.revision = joiner.revision;
        summary.totals.merge(&mem::take(&mut joiner.totals));
        joiner.pages.end_group(&summary)?;
        let (group, is_new) = (&joiner.group[..], span_before.is_none());
        report(SessionChange::Group { group, is_new, span_before, summary: &summary })
    }

    /// Passes the joiner the stored sessions that start by `next_fragment`, or all of them.
    fn take_stored<E: From<StateError>>(
        &mut self,
        next_fragment: Option<Timestamp>,
        report: &mut impl FnMut(SessionChange<'_, A, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            while self.stored_at < self.stored.len() {
                let mut input = Decoder::new(&self.stored[self.stored_at..]);
                let session = StoredSession::parse(&mut input).map_err(undecodable)?;
                if next_fragment.is_some_and(|next| next < session.span.start()) {
                    return Ok(());
                }
                self.stored_at = self.stored.len() - input.rest().len();
                self.joiner.take_stored(self.stored_index, &session, report)?;
                self.stored_index += 1;
            }
            if !self.more_records {
                return Ok(());
            }
            self.next_record(next_fragment, report)?;
        }
    }

    /// Loads the group's next record, or steps over it if it is a page that nothing changes.
    fn next_record<E: From<StateError>>(
        &mut self,
        next_fragment: Option<Timestamp>,
        report: &mut impl FnMut(SessionChange<'_, A, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let joiner = &mut self.joiner;
        let record = record_at(&self.reader, joiner.pages.group_key())?;
        let record = record.ok_or(DecodeError).map_err(undecodable)?;
        match record.kind {
            Kind::Page(span) => {
                let reached =
                    next_fragment.is_some_and(|next| joiner.gap.bridges(span.end(), next));
                if !reached && joiner.can_keep(record.first_index, span.start()) {
                    joiner.close(report)?;
                    joiner.pages.end_page()?;
                    self.reader.advance()?;
                    let next = record_at(&self.reader, joiner.pages.group_key())?;
                    joiner
                        .pages
                        .continue_at(next.ok_or(DecodeError).map_err(undecodable)?.first_index);
                    return Ok(());
                }
                joiner.pages.replace(span.start());
            }
            Kind::Head(summary) => {
                decode::<E>(self.before.insert(Group::default()), summary)?;
                self.more_records = false;
            }
        }
        self.stored.clear();
        self.stored.extend_from_slice(record.sessions);
        (self.stored_at, self.stored_index) = (0, record.first_index);
        if self.more_records {
            self.reader.advance()?;
        }
        Ok(())
    }
}

/// The record at the reader, if it is one of the group whose key is `group_key`.
fn record_at<'r>(
    reader: &'r impl StateReader,
    group_key: &[u8],
) -> Result<Option<Record<'r>>, StateError> {
    let found = reader.entry().and_then(|(key, value)| Some((key.strip_prefix(group_key)?, value)));
    Ok(found.map(|(suffix, value)| Record::parse(suffix, value)).transpose()?)
}
